"""Tell each file's format from its head, and read it as a stream of tables."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from echowell.data import containers, size_limits
from echowell.data.cells import BATCH_ROWS, Values, as_cell
from echowell.data.delimited import NO_DELIMITER, SAMPLE_ROWS, find_delimiter, stream_rows
from echowell.data.json_rows import json_tables
from echowell.data.opening import PARQUET_MAGIC, ZIP_MAGIC, File, listing
from echowell.data.settings import Settings
from echowell.data.source import BLOCK_SIZE, NoRowsError, Notes, Source, decode_blocks, quote, read_source
from echowell.data.table import Table
from echowell.data.texts.column_choice import Wanted
from echowell.data.texts.headers import has_text_header, lay_out

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
FOLDER_COLUMNS = ["file", "text", "label"]

TREC_LINE = re.compile(r"(?P<fine>(?P<coarse>[A-Z]+):[a-z_]+)(?:[^\S\t]+(?P<text>[^\t]*))?")
TREC_COLUMNS = ["text", "coarse", "fine"]
TREC_CLASSES = ("ABBR:", "DESC:", "ENTY:", "HUM:", "LOC:", "NUM:")
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+?),?(?!\S)\s*")
# With a delimiter in it, as in __label__a,"some text", the word is rather two cells of a table.
CLEAR_FASTTEXT_LABEL = re.compile(r'(?<!\S)__label__[^\s,;|"]+(,?)(?!\S)')


def stream_tables(
    files: list[File], wanted: Wanted, options: Settings, notes: Notes
) -> Iterator[tuple[Table, bool]]:
    """Each table that has rows, and whether it is the first of its file. Warnings follow the last."""
    empty = 0
    for file in files:
        source, is_first = Source.of(file, options, notes), True
        try:
            for table in filter(lambda table: table.lines, _tables(source, file, wanted)):
                yield _completed(table, file.partition), is_first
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
    for column in (column for column in table.columns if not isinstance(column, Values)):
        if len(longest := max(column, key=len)) > size_limits.LONGEST_CELL:
            raise table.source.error(size_limits.TOO_LONG, table.lines[column.index(longest)])
    added = {name: [cell] * len(table.lines) for name, cell in partition.items() if name not in table.names}
    return replace(table, names=[*table.names, *added], columns=[*table.columns, *added.values()])


def _tables(source: Source, file: File, wanted: Wanted) -> Iterator[Table]:
    if file.is_typed:
        yield containers.typed_table(source, file.content)
        return
    if file.path and file.is_folder:
        yield from _class_tables(replace(source, unit="file"), file.path)
        return
    with file.open() as stream:
        in_rows = replace(source, unit="row")
        if stream.peek().startswith(PARQUET_MAGIC):
            yield from containers.parquet_tables(in_rows, stream)
        elif stream.peek().startswith(ZIP_MAGIC):
            rows = containers.workbook_rows(in_rows, stream, wanted.text_keys)
            yield from lay_out(in_rows, rows, wanted.keys)
        elif head := next(blocks := decode_blocks(source, stream), None):
            yield from _text_tables(head, chain([head], blocks), wanted)


def _text_tables(head: Source, blocks: Iterator[Source], wanted: Wanted) -> Iterator[Table]:
    if head.suffix in JSON_SUFFIXES or head.is_json:
        yield from json_tables(blocks)
        return
    blocks = map(_whole_lines, blocks)
    has_header = bool(head.options.header_row) or has_text_header(head, wanted.text_keys)
    is_table = has_header or wanted.text is not None or head.suffix in TABLE_SUFFIXES
    if _is_trec(head):
        yield from map(_trec_table, blocks)
    elif not has_header and _is_fasttext(head, commas=not is_table):
        yield from map(_fasttext_table, blocks)
    elif not (is_table or wanted.is_labelled):
        yield from map(_plain_table, blocks)
    else:
        delimiter = find_delimiter(head, wanted.keys)
        for table in lay_out(head, stream_rows(blocks, delimiter), wanted.keys):
            yield replace(table, delimiter="," if delimiter == NO_DELIMITER else delimiter)


def _whole_lines(block: Source) -> Source:
    if not block.is_last and not block.text.endswith("\n"):
        raise block.error(size_limits.TOO_LONG, block.first_line + block.text.count("\n"))
    return block


def _class_tables(source: Source, folder: Path) -> Iterator[Table]:
    """A row for each file. Its label is the name of the folder that it is in, below `folder`."""
    rows, size, numbers = {}, 0, count(1)
    for entry in listing(folder):
        for path in listing(entry) if entry.is_dir() else [entry]:
            if path.is_dir():
                raise source.error(
                    f"{path} is a folder inside a class's folder. "
                    f"Give the folder that holds the classes, which may be {entry}."
                )
            text = read_source(File.at(path), source.options).text
            label = "" if path == entry else entry.name
            rows[next(numbers)] = [as_cell(path.relative_to(folder).as_posix()), text.strip(), as_cell(label)]
            if (size := size + len(text)) > BLOCK_SIZE or len(rows) == BATCH_ROWS:
                yield Table.of_rows(source, FOLDER_COLUMNS, rows)
                rows, size = {}, 0
    yield Table.of_rows(source, FOLDER_COLUMNS, rows)


def _is_trec(source: Source) -> bool:
    """Whether most lines read `COARSE:fine question`."""
    sample = _sample(source)
    # A lone "URGENT:call me" is a text, not a pattern.
    if len(sample) == 1 and not sample[0].startswith(TREC_CLASSES):
        return False
    return sum(bool(TREC_LINE.fullmatch(line)) for line in sample) > len(sample) / 2


def _is_fasttext(source: Source, commas: bool) -> bool:
    """Whether most lines hold a word `__label__name`, which may end in a comma if `commas` is set."""
    found = [CLEAR_FASTTEXT_LABEL.findall(line) for line in _sample(source)]
    return sum(bool(ends) if commas else "" in ends for ends in found) >= max(1, len(found) / 2)


def _trec_table(block: Source) -> Table:
    rows = {}
    for number, line in block.numbered():
        if match := TREC_LINE.fullmatch(line.strip()):
            rows[number] = [match[name] or "" for name in TREC_COLUMNS]
        elif line.strip():
            raise block.error(f"{quote(line)} has no label. Write it as 'COARSE:fine question'.", number)
    return Table.of_rows(block, TREC_COLUMNS, rows, delimiter=None)


def _fasttext_table(block: Source) -> Table:
    rows = {}
    for number, line in block.numbered():
        parts = FASTTEXT_LABEL.split(line)
        own = list(dict.fromkeys(parts[1::2]))
        rows[number] = ["".join(parts[::2]).strip(), as_cell(own) if len(own) > 1 else "".join(own)]
    return Table.of_rows(block, ["text", "label"], rows, delimiter=None)


def _plain_table(block: Source) -> Table:
    if block.first_line == 1 and all("\t" in line for line in block.lines):
        block.warn("every line holds a tab but was read as one text; --text-column picks a column", [1])
    rows = {number: [line.strip()] for number, line in block.numbered()}
    return Table.of_rows(block, ["text"], rows, delimiter=None)


def _sample(source: Source) -> list[str]:
    return [line.strip() for line in source.lines[:SAMPLE_ROWS] if line.strip()]
