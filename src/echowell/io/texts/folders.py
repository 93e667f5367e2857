"""A folder with a folder for each class, and in those a file for each text."""

from collections.abc import Iterator
from pathlib import Path

from echowell.io.opening import suffix_of
from echowell.io.source import BLOCK_SIZE, Source, read_text
from echowell.io.table import Table
from echowell.io.texts.cells import BATCH_ROWS, as_cell

COLUMNS = ["file", "text", "label"]
SHARD_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx")
LEFT_BY_SYSTEMS = ("__MACOSX", "_SUCCESS", "Thumbs.db", "desktop.ini")


def shards_in(folder: Path) -> list[str]:
    """The files of a folder that holds nothing but tables, as Spark and Dask write them."""
    names = _listing(folder)
    return [str(folder / name) for name in names] if set(map(suffix_of, names)) <= {*SHARD_SUFFIXES} else []


def folder_tables(source: Source, folder: Path) -> Iterator[Table]:
    rows, size, done = [], 0, 0
    for path, label in _files(source, folder):
        text = read_text(path, source.options).strip()
        rows.append((as_cell(path.relative_to(folder).as_posix()), text, label))
        size += len(text)
        if len(rows) == BATCH_ROWS or size > BLOCK_SIZE:
            yield _table(source, rows, done)
            rows, size, done = [], 0, done + len(rows)
    yield _table(source, rows, done)


def _files(source: Source, folder: Path) -> Iterator[tuple[Path, str]]:
    """Each file with its label. One that lies in the folder itself has none."""
    for name in _listing(folder):
        if not (folder / name).is_dir():
            yield folder / name, ""
            continue
        for inner in _listing(folder / name):
            if (path := folder / name / inner).is_dir():
                raise source.error(
                    f"{path} is a folder inside a class's folder. "
                    f"Give the folder that holds the classes, which may be {folder / name}."
                )
            yield path, as_cell(name)


def _listing(folder: Path) -> list[str]:
    names = (path.name for path in folder.iterdir())
    return sorted(name for name in names if not name.startswith(".") and name not in LEFT_BY_SYSTEMS)


def _table(source: Source, rows: list[tuple[str, str, str]], done: int) -> Table:
    columns = [[row[index] for row in rows] for index in range(len(COLUMNS))]
    return Table(source, COLUMNS, columns, list(range(done + 1, done + 1 + len(rows))))
