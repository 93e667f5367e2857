"""Folders: of tables, as Spark and Dask write them, or of classes with a file for each text."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from echowell.data.opening import STANDARD_INPUT, Paths, expand, listed
from echowell.data.source import BLOCK_SIZE, Source, read_text
from echowell.data.table import Table
from echowell.data.texts.cells import BATCH_ROWS, as_cell

COLUMNS = ["file", "text", "label"]
SHARD_NAME = re.compile(r"(?i)part-\d{5}.*|.*\.(csv|tsv|jsonl?|ndjson|parquet|xlsx|part)(\.gz)?")
LEFT_BY_SYSTEMS = re.compile(r"\..*|__MACOSX|Thumbs\.db|desktop\.ini|_SUCCESS|_(?:common_)?metadata")
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def find_files(paths: Paths) -> Iterator[tuple[str, dict[str, str]]]:
    """Each file or folder of classes to read, with the cells that folders named `column=value` give it."""
    given = {name for path in listed(paths) for name in Path(path).parts}
    for file in (file for path in expand(paths) for file in _shards(Path(path)) or [path]):
        pairs = (name.split("=", 1) for name in Path(file).parts[:-1] if "=" in name and name not in given)
        yield file, {unquote(column): unquote(value.replace(NULL_PARTITION, "")) for column, value in pairs}


def is_folder(path: str | Path) -> bool:
    return str(path) != STANDARD_INPUT and Path(path).is_dir()


def class_tables(source: Source, folder: Path) -> Iterator[Table]:
    """Tables of COLUMNS. A file's label is the name of the folder that it is in, below `folder`."""
    rows, size, numbers = {}, 0, count(1)
    for entry in _listing(folder):
        for path in _listing(entry) if entry.is_dir() else [entry]:
            if path.is_dir():
                raise source.error(
                    f"{path} is a folder inside a class's folder. "
                    f"Give the folder that holds the classes, which may be {entry}."
                )
            text, label = read_text(path, source.options), "" if path == entry else entry.name
            rows[next(numbers)] = [as_cell(path.relative_to(folder).as_posix()), text.strip(), as_cell(label)]
            if (size := size + len(text)) > BLOCK_SIZE or len(rows) == BATCH_ROWS:
                yield Table.of_rows(source, COLUMNS, rows)
                rows, size = {}, 0
    yield Table.of_rows(source, COLUMNS, rows)


def _shards(folder: Path) -> list[str]:
    """The files of a folder that holds nothing but tables and partitions, with `2.part` before `10.part`."""
    found: list[str] = []
    for path in _listing(folder) if is_folder(folder) else []:
        if path.is_dir() and "=" in path.name and (inner := _shards(path)):
            found += inner
        elif SHARD_NAME.fullmatch(path.name):
            found += _shards(path) or [str(path)]
        else:
            return []
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))


def _listing(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not LEFT_BY_SYSTEMS.fullmatch(path.name))
