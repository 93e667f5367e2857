"""Lay out rows of texts as tables: where the titles end, and which rows are the header."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import zip_longest

from echowell.data import delimited
from echowell.data.delimited import Row, count_names, name_key
from echowell.data.source import Source, quote
from echowell.data.table import COUNTER_NAMES, MOST_TITLE_ROWS, NO_DATA, Table, fill_table

# As a share of the rows. Among many texts, one may well be the word "text".
MOST_DISTINCT_LABELS = 0.8
# As a share of the rows. Plain sentences seldom agree so well in their numbers of commas.
LEAST_FULL_ROWS = 0.7
# In fewer rows, a label that occurs once is nothing unusual.
LEAST_ROWS_TO_JUDGE = 10
# Up to two words that do not read as a sentence or a number.
COLUMN_NAME = re.compile(r"(?:[^\W\d][\w.:-]*(?: [\w()]+)?)?")
ROW_NAME = re.compile(r"[\w.-]*\d")

Layout = tuple[list[Row], Row | None, list[Row]]


def has_text_header(source: Source, names: Collection[str]) -> bool:
    """Whether text is a table with one of the keys `names` in its header, and not lines of prose."""
    first = [cell.strip(' "') for cell in re.split(f"[{delimited.DELIMITERS}]", source.lines[0])]
    if count_names(first, names) and _reads_as_names(first):
        return True
    rows = delimited.sample_rows(source.lines, delimited.find_delimiter(source, names))
    for index, cells in enumerate(rows[:MOST_TITLE_ROWS], 1):
        if len(cells) > 1 and count_names(cells, names):
            return sum(len(row) == len(cells) for row in rows[index:]) > LEAST_FULL_ROWS * len(rows[index:])
    return False


def lay_out(source: Source, batches: Iterator[list[Row]], names: Collection[str]) -> Iterator[Table]:
    """A table for each batch. `names` are the keys of names that mark a row as the header."""
    rows: list[Row] = []
    for batch in batches:
        rows += batch
        if len(rows) >= delimited.SAMPLE_ROWS:
            break
    if not rows:
        raise source.no_rows("every row is empty")
    above, header, body = (_as_given if source.options.header_row else _as_found)(source, rows, names)
    source.warn("rows above the table were skipped", [row.line for row in above])
    if header and _lacks_first_name(header, body):
        header = Row(header.line, ["index", *header.cells])
    top = header or body[0]
    if not (first := fill_table(source, top, body, has_header=bool(header))).lines:
        raise source.no_rows(NO_DATA)
    yield first
    for batch in batches:
        yield fill_table(source, top, batch, has_header=bool(header))


def _as_given(source: Source, rows: list[Row], names: Collection[str]) -> Layout:
    """Of several header rows, the one with the most known names leads; all join where it repeats a name."""
    if (given := set(source.options.header_row)) == {0}:
        return [], None, rows
    levels = [row.cells for row in rows if row.line in given]
    if len(levels) < len(given):
        raise source.error(f"--header-row names a {source.unit} on which no row begins. Count from 1.")
    lead = max(levels, key=lambda cells: count_names(cells, names))
    cells = [
        name if name and lead.count(name) == 1 else " ".join(filter(None, parts))
        for name, *parts in zip_longest(lead, *levels, fillvalue="")
    ]
    above = [row for row in rows if row.line < max(given) and row.line not in given]
    return above, Row(max(given), cells), [row for row in rows if row.line > max(given)]


def _as_found(source: Source, rows: list[Row], names: Collection[str]) -> Layout:
    """The rows above the table, its header and its body. A doubtful guess is reported."""
    named = _find_header(rows, names)
    full = (at for at, row in enumerate(rows[:MOST_TITLE_ROWS]) if not _is_title(row, rows[at + 1 :]))
    start = next(full, 0) if named is None else named
    top, *below = rows[start:]
    has_header = named is not None
    folded = [Row(line, list(map(str.casefold, cells))) for line, cells in below]
    if has_header and len(below) >= LEAST_ROWS_TO_JUDGE and _stands_out(folded[0], folded[2:]):
        fix = f"give --header-row both {top.line} and {below[0].line}"
        source.warn(f"a row was read as data; if it is part of the header, {fix}", [below[0].line])
    elif not has_header and below and not _recurs(top, below):
        has_header = len(top.cells) > 1 and _reads_as_names(top.cells)
        shown, role = ", ".join(map(quote, top.cells)), "the header" if has_header else "data"
        source.warn(f"{shown} was read as {role}; --header-row settles it", [top.line])
    return rows[:start], top if has_header else None, rows[start + has_header :]


def _find_header(rows: list[Row], names: Collection[str]) -> int | None:
    """The top row with the most of `names`, or else one of other names that stands out above the labels."""
    # One name is weak evidence: "question" or "review" is a label in many a file with no header.
    scores, is_past_data = {}, False
    for index, row in enumerate(rows[:MOST_TITLE_ROWS]):
        count, below = count_names(set(row.cells), names), rows[index + 1 :]
        is_past_data = is_past_data or (count < 2 and _recurs(row, below))
        if count > 1 and not (is_past_data and _recurs(row, rows[:index] + below)):
            scores[index] = count
        elif not is_past_data and (_reads_as_names(row.cells) or (count and not index)):
            is_judged = sum(map(bool, row.cells)) > 1 and (not index or len(below) >= LEAST_ROWS_TO_JUDGE)
            if count or (is_judged and _stands_out(row, below)):
                scores[index] = count
    return max(scores, key=scores.__getitem__, default=None)


def _reads_as_names(cells: list[str]) -> bool:
    return all(map(COLUMN_NAME.fullmatch, cells))


def _is_title(row: Row, below: list[Row]) -> bool:
    """Whether the row fills one cell, and that is no label."""
    return sum(map(bool, row.cells)) < 2 and not (len(row.cells) > 1 and _recurs(row, below))


def _columns_below(row: Row, below: list[Row]) -> Iterator[tuple[str, Counter[str]]]:
    """Each filled cell of the row, with the counts of the cells under it."""
    for index, cell in enumerate(row.cells):
        if cell:
            yield cell, Counter(later.cells[index] for later in below if index < len(later.cells))


def _recurs(row: Row, below: list[Row]) -> bool:
    """Whether one of the row's cells comes again in a column of labels, as a name would not."""
    return any(
        cell in column and len(column) <= MOST_DISTINCT_LABELS * (column.total() + 1)
        for cell, column in _columns_below(row, below)
    )


def _stands_out(row: Row, below: list[Row]) -> bool:
    """Whether the row holds no label, above a column in which every value occurs more than once."""
    has_labels = any(any(column) and min(column.values()) > 1 for _, column in _columns_below(row, below))
    return has_labels and not _recurs(row, below)


def _lacks_first_name(header: Row, body: list[Row]) -> bool:
    """Whether every row begins with a name of its own that the header does not count, as R writes them."""
    numbered = 2 if name_key(header.cells[0]) in COUNTER_NAMES else 1
    return any(row.cells[-1] for row in body) and all(
        len(row.cells) == len(header.cells) + 1 and all(map(ROW_NAME.fullmatch, row.cells[:numbered]))
        for row in body
    )
