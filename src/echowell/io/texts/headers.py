"""Lay out rows of texts as tables: where the titles end, and whether there is a header."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from echowell.io.delimited import (
    DELIMITERS,
    SAMPLE_ROWS,
    Row,
    count_names,
    find_delimiter,
    name_key,
    no_rows,
    sample_rows,
)
from echowell.io.source import Source, quote
from echowell.io.table import MOST_TITLE_ROWS, Table, fill_table, no_data

# As a share of the rows. Among many texts, one may well be the word "text".
MOST_DISTINCT_LABELS = 0.8
# As a share of the rows. Plain sentences seldom agree so well in their numbers of commas.
LEAST_FULL_ROWS = 0.7
# Up to two words that do not read as a sentence or a number.
COLUMN_NAME = re.compile(r"(?:[^\W\d][\w.:-]*(?: [\w()]+)?)?")


def starts_with_header(source: Source, names: Collection[str]) -> bool:
    """Whether the first line is nothing but column names, one of them among `names`."""
    cells = [cell.strip(' "') for cell in re.split(f"[{DELIMITERS}]", source.lines[0])]
    return count_names(cells, names) > 0 and all(COLUMN_NAME.fullmatch(cell) for cell in cells)


def has_named_columns(source: Source, names: Collection[str]) -> bool:
    """Whether a row near the top holds one of `names`, and most rows below it have as many cells."""
    rows = sample_rows(source, find_delimiter(source, names))
    for index, cells in enumerate(rows[:MOST_TITLE_ROWS]):
        if len(cells) > 1 and count_names(cells, names):
            below = rows[index + 1 :]
            return sum(len(later) == len(cells) for later in below) > LEAST_FULL_ROWS * len(below)
    return False


def lay_out(source: Source, batches: Iterator[list[Row]], names: Collection[str]) -> Iterator[Table]:
    """A table for each batch. `names` are the keys of names that mark a row as the header."""
    rows: list[Row] = []
    for batch in batches:
        rows += batch
        if len(rows) >= SAMPLE_ROWS:
            break
    if not rows:
        raise no_rows(source)
    named = _named_header(rows, names)
    start = _first_full_row(rows) if named is None else named
    source.warn("rows above the table were skipped", [row.line for row in rows[:start]])
    top = rows[start]
    has_header = named is not None or _guess_header(source, top, rows[start + 1 :])
    first = fill_table(source, top, rows[start + has_header :], has_header=has_header)
    if not first.lines:
        raise no_data(source)
    yield first
    for batch in batches:
        yield fill_table(source, top, batch, has_header=has_header)


def _named_header(rows: list[Row], names: Collection[str]) -> int | None:
    """The top row that holds the most of `names`, unless data comes before it."""
    best, most = None, 0
    for index, row in enumerate(rows[:MOST_TITLE_ROWS]):
        count = count_names(row.cells, names)
        # One name is weak evidence: "question" or "review" is a label in many a file with no header.
        if count < 2 and _recurs(row, rows[index + 1 :]):
            break
        if count > most and (
            count > 1 or all(COLUMN_NAME.fullmatch(cell) for cell in row.cells) or not index
        ):
            best, most = index, count
    return best


def _first_full_row(rows: list[Row]) -> int:
    """The first row below any titles, which fill one cell and have no label."""
    for index, row in enumerate(rows[:MOST_TITLE_ROWS]):
        if sum(map(bool, row.cells)) > 1 or (len(row.cells) > 1 and _recurs(row, rows[index + 1 :])):
            return index
    return 0


def _recurs(row: Row, below: list[Row]) -> bool:
    """Whether one of the row's cells comes again in a column of labels, as a name would not."""
    for index, cell in enumerate(row.cells):
        column = [later.cells[index] for later in below if index < len(later.cells)]
        if cell and cell in column and len(set(column)) <= MOST_DISTINCT_LABELS * (len(column) + 1):
            return True
    return False


def _guess_header(source: Source, first: Row, below: list[Row]) -> bool:
    """Whether a first row that holds no known name is a header. A doubtful guess is reported."""
    if not below or _recurs(first, below):
        return False
    is_header = len(first.cells) > 1 and all(COLUMN_NAME.fullmatch(cell) for cell in first.cells)
    if not (is_header and _has_column_of_repeats(below)):
        role = "the header" if is_header else "data, not as a header"
        shown = ", ".join(map(quote, first.cells))
        source.warn(f"{shown} was read as {role}; a header that names 'text' settles it", [first.line])
    return is_header


def _has_column_of_repeats(rows: list[Row]) -> bool:
    """Whether some column has no value that occurs only once, so that a new one above it is a name."""
    columns = zip(*(row.cells for row in rows), strict=False)
    return any(any(column) and min(Counter(map(name_key, column)).values()) > 1 for column in columns)
