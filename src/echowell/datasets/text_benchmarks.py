"""The usual benchmarks of text classification, TREC, SST-2, IMDb and AG News: downloading and reading."""

import csv
import gzip
import hashlib
import os
import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.request import Request, urlopen

from echowell import __version__, checks
from echowell.errors import EchowellError, failing_as
from echowell.runtime import progress
from echowell.runtime.files import cache_folder, filling, is_filled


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
# Where each corpus is downloaded from, and the SHA-256 of each of its files there.
SITES = {
    "trec": "https://cogcomp.seas.upenn.edu/Data/QA/QC",
    "sst2": "https://dl.fbaipublicfiles.com/glue/data",
    "imdb": "https://ai.stanford.edu/~amaas/data/sentiment",
    "ag_news": "https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/master/data/ag_news_csv",
}
DIGESTS = {
    "trec": {
        "train_5500.label": "9e4c8bdcaffb96ed61041bd64b564183d52793a8e91d84fc3a8646885f466ec3",
        "TREC_10.label": "033f22c028c2bbba9ca682f68ffe204dc1aa6e1cf35dd6207f2d4ca67f0d0e8e",
    },
    "sst2": {"SST-2.zip": "d67e16fb55739c1b32cdce9877596db1c127dc322d93c082281f64057c16deaa"},
    "imdb": {"aclImdb_v1.tar.gz": "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe"},
    "ag_news": {
        "train.csv": "76a0a2d2f92b286371fe4d4044640910a04a803fdd2538e0f3f29a5c6f6b672e",
        "test.csv": "521465c2428ed7f02f8d6db6ffdd4b5447c1c701962353eb2c40d548c3c85699",
    },
}
AG_NEWS_TOPICS = {"1": "World", "2": "Sports", "3": "Business", "4": "Sci/Tech"}
IMDB_REVIEW = re.compile(r"aclImdb/(train|test)/(neg|pos)/(\d+)_\d+\.txt")
TIMEOUT_SECONDS, BLOCK_BYTES = 60, 2**18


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
    folder = _downloaded(corpus) if data_dir is None else Path(data_dir, corpus)
    splits: dict[str, Split | None] = {}
    for split, names in FILES[corpus].items():
        paths = [folder / f"{each}{suffix}" for each in names for suffix in ("", ".gz")]
        if path := next(filter(Path.is_file, paths), None):
            splits[split] = _read(path, fine=name == "trec50")
        if splits.get(split) is None and (corpus, split) != ("sst2", "test"):
            raise EchowellError(f"there is no labelled {folder / names[0]}, gzipped or not: check data_dir")
    assert splits["train"] is not None
    return TextDataset(splits["train"], splits.get("validation"), splits.get("test"))


def _read(path: Path, fine: bool) -> Split | None:
    """The file's texts and labels, or None if the labels are withheld."""
    is_trec, is_tsv = ".label" in path.suffixes, ".tsv" in path.suffixes
    opened = gzip.open if path.suffix == ".gz" else open
    encoding = "latin-1" if is_trec else "utf-8-sig"
    with failing_as(f"cannot read {path}"), opened(path, "rt", encoding=encoding, newline="") as file:
        if is_trec:
            rows = [_question(line, fine) for line in file if line.strip()]
        else:
            reader = csv.reader(file, "excel-tab", quoting=csv.QUOTE_NONE) if is_tsv else csv.reader(file)
            header, *rows = [row for row in reader if row] or [[]]
            if header == WITHHELD_HEADER:
                return None
            if header not in HEADERS:
                raise ValueError("it must begin with the column names text and label")
        for number, row in enumerate(rows or [[]], 1):
            if len(row) != 2 or not row[1]:
                raise ValueError(f"row {number} is not a text with a label; fetch the file again")
    return Split([text.rstrip(" ") if is_tsv else text for text, _ in rows], [label for _, label in rows])


def _question(line: str, fine: bool) -> list[str]:
    label, _, question = line.rstrip("\r\n").partition(" ")
    return [question, label if fine else label.partition(":")[0]] if ":" in label else []


def _downloaded(corpus: str) -> Path:
    """The folder of a corpus, downloaded if need be."""
    folder = cache_folder("datasets") / corpus
    unpack = {"sst2": _unpack_sst2, "imdb": _unpack_imdb, "ag_news": _unpack_ag_news}.get(corpus, shutil.move)
    if not is_filled(folder):
        with filling(folder) as staged:
            for name, digest in DIGESTS[corpus].items():
                unpack(_download(f"{SITES[corpus]}/{name}", staged.parent / name, digest), staged)
    return folder


def _unpack_sst2(archive: Path, folder: Path) -> None:
    """GLUE's test.tsv has no labels, and is left out."""
    with zipfile.ZipFile(archive) as files:
        for name in "train.tsv", "dev.tsv":
            (folder / name).write_bytes(files.read(f"SST-2/{name}"))


def _unpack_imdb(archive: Path, folder: Path) -> None:
    reviews: dict[str, list[tuple[int, str, str]]] = {"train": [], "test": []}
    with tarfile.open(archive, "r|gz") as files:
        for member in files:
            if (match := IMDB_REVIEW.fullmatch(member.name)) and (file := files.extractfile(member)):
                reviews[match[1]].append((int(match[3]), match[2], file.read().decode()))
    for split, found in reviews.items():
        _write(folder / f"{split}.csv.gz", ((text, label) for _, label, text in sorted(found)))


def _unpack_ag_news(table: Path, folder: Path) -> None:
    with table.open(encoding="utf-8", newline="") as file:
        rows = ((f"{title} {body}", AG_NEWS_TOPICS[topic]) for topic, title, body in csv.reader(file))
        _write(folder / f"{table.name}.gz", rows)


def _write(path: Path, rows: Iterable[Sequence[str]]) -> None:
    with gzip.open(path, "wt", compresslevel=1, encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


def _download(url: str, target: Path, sha256: str) -> Path:
    request, digest = Request(url, headers={"User-Agent": f"echowell/{__version__}"}), hashlib.sha256()
    with (
        failing_as(f"cannot download {url}, so try again or give its folder as data_dir (--data-dir)"),
        urlopen(request, timeout=TIMEOUT_SECONDS) as answer,
        progress.stage(f"Downloading {url}", answer.length) as advance,
        target.open("wb") as file,
    ):
        while block := answer.read(BLOCK_BYTES):
            digest.update(block)
            advance(file.write(block))
        if digest.hexdigest() != sha256:
            raise ValueError("it is cut short or has changed, as its SHA-256 differs")
    return target
