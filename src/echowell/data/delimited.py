"""Split delimited text into rows of cells: which delimiter, and whether quote marks are syntax."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import count, islice
from typing import NamedTuple

from echowell.data import size_limits
from echowell.data.escaping import ESCAPE, restored
from echowell.data.source import Source, quote

# Ties go to the earliest: commas are the likeliest to stand inside texts and numbers.
DELIMITERS = "\t;|,"
# The delimiter of a single column. A source never holds this character.
NO_DELIMITER = "\0"
SAMPLE_ROWS = 100
# The most that csv.field_size_limit takes on every platform.
FIELD_SIZE_LIMIT = 2**31 - 1

EXCEL_HINT = re.compile(r'"?sep=([^\w\s"]|\t)"?[,;\t ]*', re.IGNORECASE)
CODE_FENCE = re.compile(r"```\w*\s*")
QUOTED_CELL = re.compile(r' *"(?:[^"]|"")*+"')


class Row(NamedTuple):
    """Cells without their padding, and the line on which they begin."""

    line: int
    cells: list[str]


def name_key(name: str) -> str:
    """The form in which column names are compared."""
    return " ".join(name.casefold().replace("_", " ").split())


def name_keys(*columns: str | None) -> set[str]:
    """The keys of the columns that are given by name. A number, taken as a name, would match data."""
    return {name_key(column) for column in columns if column and not column.isdigit()}


def count_names(cells: Iterable[str], names: Collection[str]) -> int:
    """How many of the cells are among `names`, which are keys."""
    return sum(name_key(cell) in names for cell in cells)


@contextmanager
def _parsing() -> Iterator[None]:
    """Lift the csv module's limit on a cell."""
    usual_limit = csv.field_size_limit(FIELD_SIZE_LIMIT)
    try:
        yield
    finally:
        csv.field_size_limit(usual_limit)


def find_delimiter(source: Source, names: Collection[str] = ()) -> str:
    """The delimiter that makes the best table. `names` are the keys of likely column names."""
    if hint := EXCEL_HINT.fullmatch(source.lines[0]):
        return hint[1]
    filled = [line for line in source.lines if line.strip()]
    if not filled or name_key(filled[0].strip('"')) in names:
        return NO_DELIMITER
    scores = {delimiter: _score(filled, delimiter, names) for delimiter in DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if any(scores[best]) else NO_DELIMITER


@_parsing()
def sample_rows(lines: Iterable[str], delimiter: str) -> list[list[str]]:
    """The cells of the first rows, however their quote marks are placed."""
    rows = csv.reader(filter(str.strip, lines), delimiter=delimiter, skipinitialspace=True)
    return list(islice(rows, SAMPLE_ROWS))


def stream_rows(blocks: Iterable[Source], delimiter: str) -> Iterator[list[Row]]:
    """For each block, the rows that end in it and hold something."""
    waiting: list[str] = []
    is_plain = had_quotes = False
    for block in blocks:
        if not waiting and block.text.isspace():
            continue
        lines, first = waiting + block.lines, block.first_line - len(waiting)
        if first == 1 and (EXCEL_HINT.fullmatch(lines[0]) or CODE_FENCE.fullmatch(lines[0])):
            lines[0] = ""
        if block.is_last and CODE_FENCE.fullmatch(lines[-1]):
            lines[-1] = ""
        if is_plain or (split := _split_quoted(block, lines, first, delimiter)) is None:
            if had_quotes and not is_plain:
                block.warn("quote marks were read as CSV's at first, and as text from here on", [first])
            cells = (list(map(str.strip, line.split(delimiter))) for line in lines)
            is_plain, split = True, (list(map(Row, count(first), cells)), [])
        rows, waiting = split
        if ESCAPE.search("".join(lines)):
            rows = [Row(line, list(map(restored, cells))) for line, cells in rows]
        had_quotes = had_quotes or any('"' in line for line in lines[: len(lines) - len(waiting)])
        # A lone "" is how CSV writers tell an empty cell from an empty line.
        yield [row for row in rows if any(row.cells) or lines[row.line - first] == '""']


def _score(lines: list[str], delimiter: str, names: Collection[str]) -> tuple[int, float]:
    """How many likely names the first row holds, and the share of rows with the commonest width."""
    sample = sample_rows(lines, delimiter)
    if delimiter == "\t" and _is_unquoted_tsv(lines[:SAMPLE_ROWS]):
        sample = [line.split("\t") for line in lines[:SAMPLE_ROWS]]
    widths = Counter(len(cells) for cells in sample if len(cells) > 1)
    named = count_names(sample[0], names) if len(sample[0]) > 1 else 0
    splits_most = widths.total() > len(sample) / 2
    return named, max(widths.values()) / len(sample) if splits_most else 0.0


def _is_unquoted_tsv(lines: list[str]) -> bool:
    """Whether tabs alone make a full table, with quote marks that no CSV writer would have left."""
    table = [line.split("\t") for line in lines if line.strip()]
    quoted = (cell for cells in table for cell in cells if '"' in cell)
    return len(set(map(len, table))) == 1 and not all(map(QUOTED_CELL.fullmatch, quoted))


@_parsing()
def _split_quoted(
    block: Source, lines: list[str], first: int, delimiter: str
) -> tuple[list[Row], list[str]] | None:
    """The rows, and the lines of one that goes on in the next block. None if quote marks are no syntax."""
    # A block's last line may open a cell that the next block closes.
    if delimiter == "\t" and '"' in block.text and _is_unquoted_tsv(lines if block.is_last else lines[:-1]):
        return None
    rows: list[Row] = []
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    done = 0
    try:
        for cells in reader:
            if cells:
                rows.append(Row(first + done, list(map(str.strip, cells))))
            done = reader.line_num
    except csv.Error:
        is_open = reader.line_num == len(lines) and not block.is_last
        if not is_open or sum(map(len, lines[done:])) + len(lines) - done > size_limits.LONGEST_CELL:
            # Where a comma is no delimiter, files are often written with no quoting at all.
            if delimiter in ("\t", NO_DELIMITER):
                return None
            otherwise = f" Or else {size_limits.TOO_LONG}" if is_open else ""
            raise block.error(
                f"a quote mark in {quote(lines[done])} is not closed at the end of its cell. "
                f'Put the whole cell in quotes and double the quote marks inside it ("").{otherwise}',
                first + done,
            ) from None
    if len(rows) < done and '"' in block.text and "quotes" not in block.options.literal:
        for line in _swallowing_lines(rows, delimiter):
            problem = "a quoted cell holds lines that look like rows. Remove the stray quote mark"
            raise block.error(f"{problem}, or pass --literal 'quotes' if they are one text.", line)
    return rows, lines[done:]


def _swallowing_lines(rows: list[Row], delimiter: str) -> Iterator[int]:
    """Where a cell's every line ends, or begins, as other rows do. Two stray quotes may have paired up."""
    beginnings, endings = ({row.cells[end] for row in rows if len(row.cells) > 1} - {""} for end in (0, -1))
    for row in rows:
        for inner in (cell.split("\n") for cell in row.cells if "\n" in cell and delimiter in cell):
            ends_as_rows = all(line.rpartition(delimiter)[2] in endings for line in inner[:-1])
            if ends_as_rows or all(line.partition(delimiter)[0] in beginnings for line in inner[1:]):
                yield row.line
