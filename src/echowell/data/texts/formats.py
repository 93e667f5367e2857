"""Tell each file's format from its head, and read it as a stream of tables."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from echowell.data import size_limits
from echowell.data.delimited import NO_DELIMITER, find_delimiter, stream_rows
from echowell.data.opening import PARQUET_MAGIC, ZIP_MAGIC, Paths, name_of, open_bytes, suffix_of
from echowell.data.source import JSON_OPENING, NoRowsError, Notes, ReadOptions, Source, decode_blocks
from echowell.data.table import Table
from echowell.data.texts import containers, folders, lines
from echowell.data.texts.column_choice import Wanted
from echowell.data.texts.headers import has_text_header, lay_out
from echowell.data.texts.json_rows import json_tables

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def stream_tables(
    paths: Paths, wanted: Wanted, options: ReadOptions, notes: Notes
) -> Iterator[tuple[Table, bool]]:
    """Each table that has rows, and whether it is the first of its file. Warnings follow the last."""
    files, empty = list(folders.find_files(paths)), 0
    for path, partition in files:
        source, is_first = Source(name_of(path), suffix_of(path), notes=notes, options=options), True
        try:
            for table in filter(lambda table: table.lines, _tables(source, path, wanted)):
                yield _completed(table, partition), is_first
                is_first = False
            if is_first:
                raise source.no_rows()
        except NoRowsError:  # Spark and Dask write a file even for a partition with no rows.
            if (empty := empty + 1) == len(files):
                raise
            source.warn("the file has no rows of data", [1])
    notes.issue()


def _completed(table: Table, partition: dict[str, str]) -> Table:
    """With the columns that its folders' names give. Raises if a cell is too long."""
    for column in table.columns:
        if len(longest := max(column, key=len)) > size_limits.LONGEST_CELL:
            raise table.source.error(size_limits.TOO_LONG, table.lines[column.index(longest)])
    added = {name: [cell] * len(table.lines) for name, cell in partition.items() if name not in table.names}
    return replace(table, names=[*table.names, *added], columns=[*table.columns, *added.values()])


def _tables(source: Source, path: str, wanted: Wanted) -> Iterator[Table]:
    if folders.is_folder(path):
        yield from folders.class_tables(replace(source, unit="file"), Path(path))
        return
    with open_bytes(path) as stream:
        in_rows = replace(source, unit="row")
        if stream.peek().startswith(PARQUET_MAGIC):
            yield from containers.parquet_tables(in_rows, stream)
        elif stream.peek().startswith(ZIP_MAGIC):
            yield from lay_out(
                in_rows, containers.workbook_rows(in_rows, stream, wanted.text_keys), wanted.keys
            )
        elif head := next(blocks := decode_blocks(source, stream), None):
            yield from _text_tables(head, chain([head], blocks), wanted)


def _text_tables(head: Source, blocks: Iterator[Source], wanted: Wanted) -> Iterator[Table]:
    if head.suffix in JSON_SUFFIXES or JSON_OPENING.match(head.text):
        yield from json_tables(blocks)
        return
    blocks = map(_whole_lines, blocks)
    has_header = bool(head.options.header_rows) or has_text_header(head, wanted.text_keys)
    is_table = has_header or wanted.text is not None or head.suffix in TABLE_SUFFIXES
    if lines.is_trec(head):
        yield from map(lines.trec_table, blocks)
    elif not has_header and lines.is_fasttext(head, commas=not is_table):
        yield from map(lines.fasttext_table, blocks)
    elif not (is_table or wanted.is_labelled):
        yield from map(lines.plain_table, blocks)
    else:
        delimiter = find_delimiter(head, wanted.keys)
        for table in lay_out(head, stream_rows(blocks, delimiter), wanted.keys):
            yield replace(table, delimiter="," if delimiter == NO_DELIMITER else delimiter)


def _whole_lines(block: Source) -> Source:
    if not block.is_last and not block.text.endswith("\n"):
        raise block.error(size_limits.TOO_LONG, block.first_line + block.text.count("\n"))
    return block
