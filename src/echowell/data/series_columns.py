"""Tell a table's dates, values and row counters apart. Columns are given by their indices."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, islice, takewhile

import numpy as np
import pandas as pd

from echowell.arrays import Integers
from echowell.data.cells import Values
from echowell.data.dates import CLOCK, COMPACT, YEAR, is_date, is_written_date
from echowell.data.delimited import SAMPLE_ROWS, name_key
from echowell.data.numbers import YEARLESS, is_missing, is_number, is_truth
from echowell.data.series_table import DATE_NAMES, HAS_DIGIT, mostly
from echowell.data.source import quote, some
from echowell.data.table import COUNTER_NAMES, Table

# Under these, numbers that only rise are the time axis and no measurement.
STEP_NAMES = DATE_NAMES | {"t", "time", "step", "day", "week", "period", "hour"}
SPELLINGS = {"year": "yr yyyy yy jahr", "month": "mo mon mnth mm monat", "day": "dy dd tag", "hour": "hr hh"}
PARTS = {name: part for part, names in SPELLINGS.items() for name in names.split()}
# What marks a number as this part of a date, where it would pass for a month.
MARKERS = {"quarter": "q", "week": "w", "doy": "doy "}
GROUPS = [("year", "month", "day"), ("year", "month"), ("date", "time"), *(("year", key) for key in MARKERS)]
# Dates that are distinct in fewer of the rows than this are not the whole of the time axis.
DISTINCT_SHARE = 0.75
# The columns that tell series apart are sought among this many.
MOST_KEYS = 10
COUNTING_SHARE = 0.7  # Quarters start again in a fourth of the rows.
COUNTER, TRUE_OR_FALSE, UNREAD_DATES = "counts the rows", "true or false", "no known form of date"


def find_date_columns(table: Table, free: list[int], ids: list[int]) -> list[int]:
    """The likeliest column, or group of columns, whose dates tell the rows of a series apart; or none."""
    cells, keys = table.columns, {at: name_key(table.names[at]) for at in free}
    parts = {PARTS.get(key, key): at for at, key in keys.items()}
    days = [at for at in free if _holds_dates(keys[at], cells[at])]
    days.sort(key=lambda at: (is_number(cells[at][0]), keys[at] not in DATE_NAMES))
    groups = [[parts[key] for key in group] for group in GROUPS if set(group) <= set(parts)]
    groups += [[day] for day in days]
    times = [[at] for at in free if mostly(lambda cell: CLOCK.fullmatch(cell.lower()), cells[at])]
    times.sort(key=lambda time: keys[time[0]].startswith("end"))
    times += [[parts[key] for key in takewhile(parts.__contains__, ("hour", "minute", "second"))]]
    groups += [group + time for group in groups for time in times if time]
    sample = replace(table, columns=[each[:: len(each) // SAMPLE_ROWS + 1] for each in cells])
    groups = [group for group in groups if mostly(is_date, join_date_parts(sample, group))]
    if len(groups) == 1:
        return groups[0]
    enough = DISTINCT_SHARE * len(table.lines)
    return max(groups, key=lambda group: min(enough, _count_distinct(table, ids + group)), default=[])


def join_date_parts(table: Table, columns: list[int]) -> Sequence[str]:
    """Each row's date as one text: "2024 1 31 14:00" from a year, a month, a day and an hour."""
    first, *parts = (_whole(table.columns[at]) for at in columns)
    day = 1 if is_date(first[0]) and not YEAR.fullmatch(first[0]) else 3
    for place, (at, cells) in enumerate(zip(columns[1:], parts, strict=True), 1):
        before = ":" if place > day else " " + MARKERS.get(name_key(table.names[at]), "") * cells[0].isdigit()
        after = ":00" if place == day == len(parts) and cells[0].isdigit() else ""
        first = [f"{text}{before}{cell}{after}" for text, cell in zip(first, cells, strict=True)]
    return first


def check_one_row_each(table: Table, ids: list[int], axis: list[int]) -> None:
    """Refuse dates or step numbers that repeat in rows which further columns tell apart."""
    rows = len(table.lines)
    if not axis or _count_distinct(table, ids + axis) > DISTINCT_SHARE * rows:
        return
    free = (at for at in range(len(table.names)) if at not in ids + axis)
    keys = list(islice((at for at in free if 1 < _count_distinct(table, [at]) <= rows / 2), MOST_KEYS))
    keys.sort(key=lambda at: mostly(is_number, table.columns[at]))
    for more in (group for size in (1, 2, 3) for group in combinations(keys, size)):
        if _count_distinct(table, [*more, *ids, *axis]) == rows:
            names = " and ".join(quote(table.names[at]) for at in [*ids, *more])
            raise table.source.error(
                f"{table.cite(*axis)} repeats for each {names}, as in a long table; name each by "
                "--id-column, name all the date's parts by --date-column, or pass --ignore-dates."
            )


def series_ids(table: Table, free: list[int], axis: list[int]) -> list[int]:
    """A column named "id", if the times repeat and it tells them apart without numbering the rows."""
    rows, named = len(table.lines), [at for at in free if name_key(table.names[at]) == "id"][:1]
    is_long = named and axis and _count_distinct(table, axis) < rows == _count_distinct(table, named + axis)
    return named if is_long and _count_distinct(table, named) <= rows / 2 else []


def why_left_out(table: Table, column: int, ids: list[int]) -> str | None:
    """Why a column is not forecast unless it is asked for. None for one of measurements."""
    cells, key = table.columns[column], name_key(table.names[column])
    if not mostly(is_number, cells):
        return _why_no_numbers(key, cells)
    if key in STEP_NAMES and _counts_by(-1, cells):
        return UNREAD_DATES
    if key not in STEP_NAMES | COUNTER_NAMES:
        if any(all(cell == str(row) for row, cell in enumerate(cells, first)) for first in (0, 1)):
            return COUNTER
        return "an id" if key.endswith(" id") else None
    if ids:
        return COUNTER if _count_distinct(table, [*ids, column]) == len(cells) else None
    return COUNTER if (plain_numbers(cells).diff().iloc[1:] > 0).all() else None


def type_of_input(table: Table, column: int) -> str:
    """An input is a "category" if half of its different cells are words, and otherwise a "number"."""
    cells = table.columns[column]
    if mostly(is_number, cells) and len(set(cells[:SAMPLE_ROWS])) > MOST_KEYS:
        return "number"
    is_word = [not (is_number(cell) or is_truth(cell)) for cell in set(cells) if not is_missing(cell)]
    return "category" if 2 * sum(is_word) >= len(is_word) > 0 else "number"


def _why_no_numbers(key: str, cells: Sequence[str]) -> str:
    if mostly(is_written_date, cells):
        return "other dates"
    if mostly(HAS_DIGIT if key in DATE_NAMES else YEARLESS.fullmatch, cells) or _counts_by(-1, cells):
        return UNREAD_DATES  # Periods that count down, as FY23 and FY22 do, cannot be taken in order.
    if not (filled := [cell for cell in set(cells) if not is_missing(cell)]):
        return "no values"
    if all(map(is_truth, filled)):
        return TRUE_OR_FALSE
    return "more text than numbers" if any(map(is_number, filled)) else "text"


def _counts_by(step: int, cells: Sequence[str]) -> bool:
    """Whether the first number in each cell is mostly this far from the one above."""
    firsts = pd.Series(list(cells[:SAMPLE_ROWS]), dtype=object).str.extract(r"([0-9]+)")[0].astype(float)
    return bool((firsts.diff() == step).sum() > max(2, COUNTING_SHARE * len(firsts)))


def plain_numbers(cells: Sequence[str]) -> pd.Series:
    """With either decimal mark, and NaN for any other cell."""
    return pd.to_numeric(pd.Series(list(cells)).str.replace(",", "."), errors="coerce")


def _holds_dates(key: str, cells: Sequence[str]) -> bool:
    if key in DATE_NAMES or not mostly(is_number, cells):
        return mostly(is_date, cells)
    may_be_years = PARTS.get(key) == "year" or key in ("time", "period", "time period")
    may_be_years |= key.endswith(("year", "fy", "season")) and (_counts_by(1, cells) or _counts_by(-1, cells))
    patterns = (COMPACT, YEAR) if may_be_years else (COMPACT,)
    return any(mostly(each.fullmatch, _whole(cells), 0.9) for each in patterns) and len(set(cells)) > 1


def _whole(cells: Sequence[str]) -> Sequence[str]:
    """2024 for the 2024.0 that pandas writes."""
    return [cell.removesuffix(".0") for cell in cells] if cells[0].endswith(".0") else cells


def _count_distinct(table: Table, columns: list[int]) -> int:
    return int(group_numbers(table, columns).max(initial=-1)) + 1


def group_numbers(table: Table, columns: list[int]) -> Integers:
    """For each row, the number of its combination of cells in these columns, in order of appearance."""
    numbers = np.zeros(len(table.lines), np.int64)
    for cells in (table.columns[at] for at in columns):
        codes, levels = pd.factorize(cells.array if isinstance(cells, Values) else np.array(cells, object))
        numbers = pd.factorize(numbers * (len(levels) + 1) + codes)[0]
    return numbers


def check_channel_count(table: Table, names: list[str], kind: str = "channel(s)") -> None:
    if (expected := table.schema.channels) not in (None, len(names)):
        problem = f"there are {len(names)} {kind}, {some(names)}, and the model reads {expected}"
        raise table.source.error(f"{problem}. Name them in the model's order with --column.")


def check_ids(table: Table, ids: list[int]) -> None:
    for at in (at for at in ids if not all(table.columns[at])):
        lines = [line for line, cell in zip(table.lines, table.columns[at], strict=True) if not cell]
        fix = "Fill in every row's id: merged cells and pivot tables give it only on a group's first row"
        raise table.source.refuse(f"there is no id in {table.cite(at)}", lines, fix)
