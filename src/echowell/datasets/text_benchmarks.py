"""The usual benchmarks of text classification: TREC, SST-2, IMDb and AG News."""

import csv
import gzip
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from echowell import checks
from echowell.errors import EchowellError


class Split(NamedTuple):
    texts: list[str]
    labels: list[str]


class TextDataset(NamedTuple):
    train: Split
    validation: Split | None
    test: Split | None


CORPORA = {"trec6": "trec", "trec50": "trec", "sst2": "sst2", "imdb": "imdb", "ag_news": "ag_news"}
# For each split, the names that its file may have, gzipped or not.
FILES: dict[str, dict[str, tuple[str, ...]]] = {
    "trec": {"train": ("train_5500.label",), "test": ("TREC_10.label",)},
    "sst2": {"train": ("train.tsv",), "validation": ("dev.tsv",), "test": ("test.tsv",)},
    "imdb": {"train": ("train.csv",), "test": ("test.csv",)},
    "ag_news": {"train": ("train.csv", "train_subset.csv"), "test": ("test.csv",)},
}
HEADERS = (["text", "label"], ["sentence", "label"])
WITHHELD_HEADER = ["index", "sentence"]


def load_texts(name: str, data_dir: str | os.PathLike[str] | None = None) -> TextDataset:
    """A public benchmark's `train`, `validation` and `test` splits, each a pair of `texts` and `labels`.

    Only SST-2 has a `validation` split. GLUE withholds its test labels, so its `test` is None unless
    `data_dir` has a labelled test.tsv.

    Args:
        name: "trec6", "trec50", "sst2", "imdb" or "ag_news".
        data_dir: A folder with the subfolders trec, sst2, imdb and ag_news. Without it, the data is
            downloaded once into echowell's cache.
    """
    corpus = CORPORA[checks.choice("name", name, CORPORA)]
    if data_dir is None:
        from echowell.datasets.text_sources import cached

        folder = cached(corpus)
    else:
        folder = Path(data_dir, corpus)
    if not folder.is_dir():
        raise EchowellError(
            f"there is no folder {folder}: give the folder that holds {corpus}, or none to download it"
        )
    splits: dict[str, Split | None] = {}
    for split, names in FILES[corpus].items():
        paths = [folder / f"{each}{suffix}" for each in names for suffix in ("", ".gz")]
        if path := next(filter(Path.is_file, paths), None):
            splits[split] = _read(path, fine=name == "trec50")
        if splits.get(split) is None and (corpus, split) != ("sst2", "test"):
            raise EchowellError(f"{folder} has no labelled {names[0]}, gzipped or not: add it")
    assert splits["train"] is not None
    return TextDataset(splits["train"], splits.get("validation"), splits.get("test"))


def _read(path: Path, fine: bool) -> Split | None:
    """None if the labels are withheld."""
    is_trec, is_tsv = ".label" in path.suffixes, ".tsv" in path.suffixes
    opened = gzip.open if path.suffix == ".gz" else open
    try:
        with opened(path, "rt", encoding="latin-1" if is_trec else "utf-8-sig", newline="") as file:
            if is_trec:
                rows = list(_questions(file, fine))
            else:
                reader = csv.reader(file, "excel-tab", quoting=csv.QUOTE_NONE) if is_tsv else csv.reader(file)
                header, *rows = [row for row in reader if row] or [[]]
                if header == WITHHELD_HEADER:
                    return None
                if header not in HEADERS:
                    raise EchowellError(f"{path} must begin with the column names text and label")
    except (gzip.BadGzipFile, zlib.error, EOFError, UnicodeDecodeError, csv.Error) as error:
        raise EchowellError(f"{path} is damaged ({error}): fetch it again") from error
    if not rows:
        raise EchowellError(f"{path} has no rows: fetch it again")
    for number, row in enumerate(rows, 1):
        if len(row) != 2 or not row[1]:
            raise EchowellError(f"{path}: row {number} is not a text with a label; fetch the file again")
    return Split([text.rstrip(" ") if is_tsv else text for text, _ in rows], [label for _, label in rows])


def _questions(lines: Iterator[str], fine: bool) -> Iterator[list[str]]:
    for line in filter(str.strip, lines):
        label, _, question = line.rstrip("\r\n").partition(" ")
        yield [question, label if fine else label.partition(":")[0]] if ":" in label else []
