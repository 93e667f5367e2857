"""Where the text benchmarks are published, and how those files become the layout that `texts` reads."""

import csv
import gzip
import re
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from echowell.datasets.download import Source, download
from echowell.runtime.files import cache_folder, filling, is_filled

_TREC = "https://cogcomp.seas.upenn.edu/Data/QA/QC"
_AG_NEWS = "https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/master/data/ag_news_csv"
# fmt: off
SOURCES = {
    "trec": (
        Source(f"{_TREC}/train_5500.label",
               "9e4c8bdcaffb96ed61041bd64b564183d52793a8e91d84fc3a8646885f466ec3"),
        Source(f"{_TREC}/TREC_10.label",
               "033f22c028c2bbba9ca682f68ffe204dc1aa6e1cf35dd6207f2d4ca67f0d0e8e"),
    ),
    "sst2": (
        Source("https://dl.fbaipublicfiles.com/glue/data/SST-2.zip",
               "d67e16fb55739c1b32cdce9877596db1c127dc322d93c082281f64057c16deaa"),
    ),
    "imdb": (
        Source("https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
               "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe"),
    ),
    "ag_news": (
        Source(f"{_AG_NEWS}/train.csv",
               "76a0a2d2f92b286371fe4d4044640910a04a803fdd2538e0f3f29a5c6f6b672e"),
        Source(f"{_AG_NEWS}/test.csv",
               "521465c2428ed7f02f8d6db6ffdd4b5447c1c701962353eb2c40d548c3c85699"),
    ),
}
# fmt: on
AG_NEWS_TOPICS = {"1": "World", "2": "Sports", "3": "Business", "4": "Sci/Tech"}
IMDB_REVIEW = re.compile(r"aclImdb/(train|test)/(neg|pos)/(\d+)_\d+\.txt")


def cached(corpus: str) -> Path:
    """The folder of a corpus, downloaded if need be."""
    folder = cache_folder("datasets") / corpus
    if not is_filled(folder):
        with filling(folder) as staged:
            for source in SOURCES[corpus]:
                _UNPACK[corpus](download(source, staged.parent), staged)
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
        writer = csv.writer(file)
        writer.writerow(("text", "label"))
        writer.writerows(rows)


_UNPACK: dict[str, Callable[[Path, Path], object]] = {
    "trec": shutil.move,
    "sst2": _unpack_sst2,
    "imdb": _unpack_imdb,
    "ag_news": _unpack_ag_news,
}
