"""Tell a file's format from its head, and read it as a stream of tables."""

import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from echowell.io import size_limits
from echowell.io.delimited import NO_DELIMITER, find_delimiter, stream_rows
from echowell.io.opening import STANDARD_INPUT, Paths, expand, name_of, open_bytes, suffix_of
from echowell.io.source import (
    JSON_OPENING,
    PARQUET_MAGIC,
    ZIP_MAGIC,
    Notes,
    ReadOptions,
    Source,
    decode_blocks,
    nothing_to_read,
)
from echowell.io.table import Table
from echowell.io.texts import containers, folders, lines
from echowell.io.texts.column_choice import Wanted
from echowell.io.texts.headers import has_named_columns, lay_out, starts_with_header
from echowell.io.texts.json_rows import json_tables

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def find_files(paths: Paths) -> list[str]:
    """What to read one after another: files, and folders of texts."""
    return [
        file
        for path in expand(paths)
        for file in (_is_folder(path) and folders.shards_in(Path(path))) or [path]
    ]


def stream_tables(path: str, wanted: Wanted, options: ReadOptions, *, may_be_plain: bool) -> Iterator[Table]:
    """At least one table, each with rows and all with the same columns. Warnings come after the last."""
    notes, last = Notes(), None
    source = Source(name_of(path), suffix_of(path), notes=notes, options=options)
    for table in _tables(source, path, wanted, may_be_plain):
        if table.lines:
            _check_lengths(table)
            yield table
            last = table
    if last is None:
        raise nothing_to_read(source)
    notes.issue(source.name, last.source.unit)


def _is_folder(path: str) -> bool:
    return path != STANDARD_INPUT and Path(path).is_dir()


def _tables(source: Source, path: str, wanted: Wanted, may_be_plain: bool) -> Iterator[Table]:
    if _is_folder(path):
        yield from folders.folder_tables(replace(source, unit="file"), Path(path))
        return
    with open_bytes(path) as stream:
        opening = stream.peek()
        if not opening.startswith((PARQUET_MAGIC, ZIP_MAGIC)):
            yield from _text_tables(source, stream, wanted, may_be_plain)
            return
        source = replace(source, unit="row")
        with containers.seekable(path, stream) as file:
            if opening.startswith(PARQUET_MAGIC):
                yield from containers.parquet_tables(source, file)
            else:
                rows = containers.workbook_rows(source, file, wanted.text_keys)
                yield from lay_out(source, rows, wanted.keys)


def _text_tables(
    source: Source, stream: io.BufferedReader, wanted: Wanted, may_be_plain: bool
) -> Iterator[Table]:
    rest = decode_blocks(source, stream)
    head = next(rest, source)
    if not head.text:
        return
    if source.suffix in JSON_SUFFIXES or JSON_OPENING.match(head.text):
        yield from json_tables(chain([head], rest))
        return
    blocks = chain([_whole_lines(head)], map(_whole_lines, rest))
    has_header = starts_with_header(head, wanted.text_keys) or has_named_columns(head, wanted.text_keys)
    if lines.is_trec(head):
        yield from map(lines.trec_table, blocks)
    elif lines.is_fasttext(head) and not has_header:
        yield from map(lines.fasttext_table, blocks)
    elif may_be_plain and wanted.text is None and not has_header and source.suffix not in TABLE_SUFFIXES:
        yield from map(lines.plain_table, blocks)
    else:
        delimiter = find_delimiter(head, wanted.keys)
        for table in lay_out(source, stream_rows(blocks, delimiter), wanted.keys):
            yield replace(table, delimiter="," if delimiter == NO_DELIMITER else delimiter)


def _whole_lines(block: Source) -> Source:
    if not block.is_last and not block.text.endswith("\n"):
        raise block.error(size_limits.TOO_LONG, block.first_line + block.text.count("\n"))
    return block


def _check_lengths(table: Table) -> None:
    for column in table.columns:
        if len(longest := max(column, key=len)) > size_limits.LONGEST_CELL:
            raise table.source.error(size_limits.TOO_LONG, table.lines[column.index(longest)])
