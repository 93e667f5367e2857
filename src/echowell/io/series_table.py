"""Lay out a file of measurements as a table, and tell its dates, values and row counters apart."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise, zip_longest

from echowell.io.dates import is_date
from echowell.io.delimited import (
    NO_DELIMITER,
    SAMPLE_ROWS,
    Row,
    count_names,
    find_delimiter,
    name_key,
    split_rows,
)
from echowell.io.numbers import DecimalMark, is_missing, is_number
from echowell.io.source import Source, quote
from echowell.io.table import COUNTER_NAMES, Table, build_table

# Under these names even plain numbers, such as 2024 or 45322, are dates.
DATE_NAMES = frozenset({"date", "datetime", "date time", "timestamp", "ds", "datum", "year", "month"})
# Under these, numbers that only rise are the time axis and no measurement.
AXIS_NAMES = DATE_NAMES | COUNTER_NAMES | {"t", "time", "step", "day", "week", "period", "hour"}
SPLIT_DATES = (("year", "month", "day"), ("year", "month"), ("date", "time"))
SUMMARY = re.compile(r"(?:grand )?(?:totals?|sum|average|mean):?", re.IGNORECASE)
FAILED_VALUE = re.compile(r"[-+]?inf(?:inity)?|#\S+[!?]", re.IGNORECASE)
COMMA_NUMBER = re.compile(r"-?\d+(?:\.\d{3})*(?:,\d+)*")
PLAIN_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")


def find_series_delimiter(source: Source, names: Collection[str], decimal: DecimalMark | None) -> str:
    """As `find_delimiter`, but the commas in one column of numbers such as 1,5 split nothing."""
    delimiter = find_delimiter(source, names)
    lines = [line.strip() for line in source.lines if not is_missing(line.strip())]
    if delimiter != "," or not all(
        COMMA_NUMBER.fullmatch(line) and line.count(",") < 2 for line in lines[1:]
    ):
        return delimiter
    if not lines or "," not in lines[0]:
        return NO_DELIMITER
    if not COMMA_NUMBER.fullmatch(lines[0]) or decimal == ".":
        return delimiter
    if decimal is None:
        raise source.error(f"{quote(lines[0])} may be one number or two. Add a header, or pass --decimal.", 1)
    return NO_DELIMITER


def read_series_table(source: Source, delimiter: str, names: Collection[str]) -> Table:
    """The header and the data, less titles, units and totals. `names` are keys of likely column names."""
    rows = split_rows(source, delimiter)
    start = _first_data_row(source, rows)
    width = len(rows[start].cells)
    header = max(
        reversed(rows[:start]),
        key=lambda row: (min(width, sum(map(_is_word, row.cells))), count_names(row.cells, names)),
        default=None,
    )
    # A row of units has no values. One that has is data with a slip in it, to be refused later.
    while header and rows[start - 1] != header and any(map(_is_value, rows[start - 1].cells)):
        start -= 1
    stop = len(rows)
    while stop > start + 1 and any(SUMMARY.fullmatch(cell) for cell in rows[stop - 1].cells[:1]):
        stop -= 1
    skipped = [row.line for row in rows[:start] + rows[stop:] if row != header]
    source.warn("rows of titles, units or totals were skipped", skipped)
    return build_table(source, header, rows[start:stop])


def find_date_columns(table: Table, taken: Collection[int]) -> list[int]:
    """The column of dates, or those that make up a date together, or none."""
    free = [index for index in range(len(table.names)) if index not in taken]
    by_name = {name_key(table.names[index]): index for index in free}
    for parts in SPLIT_DATES:
        columns = [by_name[part] for part in parts if part in by_name]
        if len(columns) == len(parts) and _mostly(is_date, join_columns(table, columns)):
            return columns
    dated = [index for index in free if _mostly(is_date, table.columns[index])]
    written = [index for index in dated if not _mostly(is_number, table.columns[index])]
    named = [index for index in dated if name_key(table.names[index]) in DATE_NAMES]
    if written or named:
        return ([index for index in written if index in named] or written or named)[:1]
    for name, index in by_name.items():
        if name in DATE_NAMES and not _mostly(is_number, table.columns[index]):
            first = quote(table.columns[index][0])
            table.source.warn(
                f"{first} is not a known form of date, so rows were taken in order", table.lines
            )
    return []


def join_columns(table: Table, columns: Sequence[int]) -> list[str]:
    return [" ".join(cells) for cells in zip(*(table.columns[index] for index in columns), strict=True)]


def find_value_columns(table: Table, taken: Collection[int]) -> list[int]:
    """The columns of numbers, less those that only count the rows."""
    free = [index for index in range(len(table.names)) if index not in taken]
    numeric = [index for index in free if _mostly(is_number, table.columns[index])]
    if not numeric:
        raise table.source.error(
            f"there is no column of numbers to forecast among {table.listing()}. Add one."
        )
    empty = [quote(table.names[index]) for index in free if all(map(is_missing, table.columns[index]))]
    if empty:
        table.source.warn(f"columns with no values were left out: {', '.join(empty)}", table.lines)
    return [index for index in numeric if not _is_counter(table, index)] or numeric[-1:]


def _is_counter(table: Table, column: int) -> bool:
    cells = table.columns[column]
    if not all(PLAIN_NUMBER.fullmatch(cell) for cell in cells):
        return False
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    if name_key(table.names[column]) in AXIS_NAMES:
        return all(earlier < later for earlier, later in pairwise(numbers))
    return any(cells == [str(first + row) for row in range(len(cells))] for first in (0, 1))


def _first_data_row(source: Source, rows: list[Row]) -> int:
    """The first row to have a value in the first column that mostly holds values."""
    for column, cells in enumerate(zip_longest(*(row.cells for row in rows[-SAMPLE_ROWS:]), fillvalue="")):
        if _mostly(_is_value, cells[len(cells) // 2 :]):
            return next(
                index
                for index, row in enumerate(rows)
                if any(cell and not _is_word(cell) for cell in row.cells[column : column + 1])
            )
    line = rows[-1].line
    raise source.error(
        f"there are no rows of numbers; the last is {quote(source.lines[line - 1])}. "
        "Write one step a row, with commas, semicolons or tabs between columns.",
        line,
    )


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _is_word(cell: str) -> bool:
    return not (is_missing(cell) or _is_value(cell) or FAILED_VALUE.fullmatch(cell))


def _mostly(test: Callable[[str], bool], cells: Sequence[str]) -> bool:
    """Whether at least half of an even sample of the filled cells pass, so that a slip hides no column."""
    filled = [cell for cell in cells if not is_missing(cell)]
    sample = filled[:: len(filled) // SAMPLE_ROWS + 1]
    return bool(sample) and sum(map(test, sample)) >= len(sample) / 2
