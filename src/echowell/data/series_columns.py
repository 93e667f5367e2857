"""Tell a table's dates, values, row counters and labels apart."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, combinations, islice, takewhile
from typing import Any

import numpy as np
import pandas as pd

from echowell.arrays import Integers
from echowell.data.cells import Values
from echowell.data.dates import CLOCK, COMPACT, YEAR, fiscal_form, is_date, is_written_date
from echowell.data.delimited import SAMPLE_ROWS, name_key
from echowell.data.numbers import YEARLESS, is_missing, is_number, is_truth
from echowell.data.schema import Field, Role, Schema, Type, label_field
from echowell.data.series_table import DATE_NAMES, mostly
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
HAS_DIGIT = re.compile(r"\d").search
# In order of preference. A column of one of these names is never a channel unless it is asked for.
LABEL_NAMES = ("label", "class", "target", "activity", "gesture", "anomaly", "is anomaly", "changepoint")
# A name that says time, with or without a unit; and one that does only if the column never falls.
TIME_NAME = re.compile(r"(?:elapsed )?(?:date ?)?time ?(?:stamp)?(?: ?[(\[]? ?(?:[mnuµ]?s|sec\w*)[)\]]?)?")
RISING_NAME = re.compile(r"\b(?:time\w*|ts?|elapsed|[mnu]s|sec(?:ond)?s?|millis|step|sample|frame|epoch)\b")
MOST_STEP_CLASSES = 100
OPTIONAL: tuple[Role, ...] = ("time", "id", "label")
TIME, LABELS = "the time", "labels"


@dataclass
class Roles:
    """The indices of a table's columns, by what they hold. Those `left_out` each have a reason."""

    table: Table
    values: list[int]
    times: list[int]
    ids: list[int]
    inputs: list[int]
    labels: list[int]
    left_out: dict[int, str] = field(default_factory=dict)
    steps: list[int] = field(default_factory=list)
    """In a forecast, the first free column whose name says that it may number the steps."""

    @staticmethod
    def given(table: Table) -> "Roles":
        """The roles that the settings name, or else the model's schema."""
        own, label = table.options, [table.options.label_column] if table.options.label_column else []
        given = table.given(own.column, own.input_column, own.date_column, own.id_column, label)
        is_named = table.has_header or table.schema.kind != "Forecaster"
        values = given[0] or (table.needed("value") if is_named else [])
        times, ids, labels = (
            columns or [at for at in table.known(role) if at not in chain(*given)]
            for columns, role in zip(given[2:], OPTIONAL, strict=True)
        )
        return Roles(table, values, times, ids, given[1] or table.needed("input"), labels)

    @property
    def used(self) -> list[int]:
        return [*self.values, *self.inputs, *self.ids, *self.times, *self.labels]

    @property
    def free(self) -> list[int]:
        return sorted(set(range(len(self.table.names))).difference(self.used))

    @property
    def reasons(self) -> dict[str, str]:
        return {self.table.names[at]: why for at, why in sorted(self.left_out.items())}

    def check_count(self, kind: str = "channel(s)") -> None:
        if (expected := self.table.schema.channels) not in (None, len(self.values)):
            found = f"there are {len(self.values)} {kind}, {some(map(quote, self.table.named(self.values)))}"
            fix = "Name them in the model's order with --column."
            raise self.table.error(f"{found}, and the model reads {expected}. {fix}")

    def schema(self, units: list[str], kind: Type, **facts: Any) -> Schema:
        """`units` are those of the values and then of the inputs of numbers. `kind` is that of the times."""
        table, names, unit = self.table, self.table.names, iter(units)
        fields = [Field(names[at], "id", "text") for at in self.ids]
        fields += [Field(names[at], "time", kind, fiscal_form(table.columns[at])) for at in self.times]
        fields += [Field(names[at], "value", unit=next(unit)) for at in self.values]
        for at in self.inputs:
            own = Field(names[at], "input", "category")
            fields.append(own if holds_words(table, at) else replace(own, type="number", unit=next(unit)))
        fields += [label_field(names[at], table.schema) for at in self.labels]
        fields += [Field(names[at], "unused", "text") for at in self.left_out]
        return table.options.found(fields, channels=len(self.values), **facts)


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
    groups = [own for own in groups if mostly(is_date, join_date_parts(sample.names, sample.columns, own))]
    if len(groups) == 1:
        return groups[0]
    enough = DISTINCT_SHARE * len(table.lines)
    return max(groups, key=lambda group: min(enough, _count_distinct(table, ids + group)), default=[])


def join_date_parts(
    names: Sequence[str], table: Sequence[Sequence[str]], columns: Sequence[int]
) -> Sequence[str]:
    """Each row's date as one text: "2024 1 31 14:00" from a year, a month, a day and an hour."""
    first, *parts = (_whole(table[at]) for at in columns)
    day = 1 if parts and is_date(first[0]) and not YEAR.fullmatch(first[0]) else 3
    for place, (at, cells) in enumerate(zip(columns[1:], parts, strict=True), 1):
        before = ":" if place > day else " " + MARKERS.get(name_key(names[at]), "") * cells[0].isdigit()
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
            raise table.error(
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
    return COUNTER if (_plain_numbers(cells).diff().iloc[1:] > 0).all() else None


def holds_words(table: Table, column: int) -> bool:
    """Whether an input is a category: as in the model, or else if half of its different cells are words."""
    for each in table.schema.fields:
        if each.role == "input" and name_key(each.name) == name_key(table.names[column]):
            return each.type == "category"
    cells = table.columns[column]
    if mostly(is_number, cells) and len(set(cells[:SAMPLE_ROWS])) > MOST_KEYS:
        return False
    is_word = [not is_reading(cell) for cell in set(cells) if not is_missing(cell)]
    return 2 * sum(is_word) >= len(is_word) > 0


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


def _plain_numbers(cells: Sequence[str]) -> pd.Series:
    """With either decimal mark, and NaN for any other cell."""
    texts = cells.texts() if isinstance(cells, Values) else cells
    return pd.to_numeric(pd.Series(texts).str.replace(",", "."), errors="coerce")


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
    return int(_group_numbers(table, columns).max(initial=-1)) + 1


def _group_numbers(table: Table, columns: list[int]) -> Integers:
    """For each row, the number of its combination of cells in these columns, in order of appearance."""
    numbers = np.zeros(len(table.lines), np.int64)
    for cells in (table.columns[at] for at in columns):
        codes, levels = pd.factorize(cells.array if isinstance(cells, Values) else np.array(cells, object))
        numbers = pd.factorize(numbers * (len(levels) + 1) + codes)[0]
    return numbers


def series_numbers(table: Table, ids: list[int]) -> Integers:
    """For each row, the number of its series or recording. Raises for a row without an id."""
    for at in (at for at in ids if not all(table.columns[at])):
        lines = table.lines[[not cell for cell in table.columns[at]]]
        fix = "Fill in every row's id: merged cells and pivot tables give it only on a group's first row"
        raise table.source.refuse(f"there is no id in {table.cite(at)}", lines, fix)
    return _group_numbers(table, ids)


def recording_roles(tables: Sequence[Table], labelled: bool, by_folder: bool) -> Roles:
    """The roles that are given, and for the other columns the roles that suit all these tables.

    With `by_folder`, the names of the folders are the labels unless a column of labels is given.
    """
    roles = Roles.given(first := tables[0])
    if labelled and not roles.labels and (roles.ids or not by_folder):
        roles.labels = _find_labels(first, roles.free, bool(roles.ids) or first.schema.reads_steps)
    each, reasons = [_reasons(table, roles) for table in tables], {}
    for at in roles.free:
        # A sensor may be dead, or may rise evenly, in one recording alone.
        own = [found.get(name_key(first.names[at]), "absent") for found in each]
        reasons[at] = own[0] if all(own) else None
    roles.times = roles.times or [at for at in reasons if reasons[at] == TIME]
    roles.values = roles.values or [at for at in reasons if not reasons[at]]
    if not roles.values:
        raise first.error(f"there is no column of readings among {first.listing()}. Pass --column.")
    roles.left_out = {at: reasons[at] or "not chosen" for at in roles.free}
    return roles


def _find_labels(table: Table, free: list[int], is_needed: bool) -> list[int]:
    """The column with a usual name for labels. If one `is_needed`, else the last that has a few values."""
    keys, schema = {name_key(table.names[at]): at for at in free}, table.schema
    if (usual := [keys[key] for key in LABEL_NAMES if key in keys]) or not is_needed:
        return usual[:1]
    fix = f"Pass --label-column, one of {table.listing()}."
    if known := schema.name("label"):
        raise table.error(f"there is no column {quote(known)}. {fix}")
    for at in () if schema.channels and schema.learns_numbers else reversed(free):
        values = {cell for cell in table.columns[at] if not is_missing(cell)}
        has_decimals = any(is_number(cell) and not re.fullmatch(r"-?\d+(\.0*)?", cell) for cell in values)
        is_plain = at == len(table.names) - 1 or not any(map(is_number, values))
        if is_plain and not has_decimals and 1 < len(values) <= min(MOST_STEP_CLASSES, len(table.lines) / 4):
            return [at]
    raise table.error(f"no column looks like labels. {fix}")


def _reasons(table: Table, roles: Roles) -> dict[str, str | None]:
    """Why each column that was not given is no channel, by its key. None for a channel."""
    ids, given = list(map(table.require, roles.table.named(roles.ids))), roles.table.named(roles.used)
    free = [at for at, name in enumerate(table.names) if name not in given]
    keys = {at: name_key(table.names[at]) for at in free}
    reasons = {at: why_left_out(table, at, ids) for at in free}
    reasons |= {at: None for at in free if reasons[at] == TRUE_OR_FALSE}
    clocks = [at for at in free if TIME_NAME.fullmatch(keys[at]) or _rises(table, at, ids)]
    reasons |= {at: reasons[at] or "another time" for at in clocks}
    clocks.sort(key=lambda at: not RISING_NAME.search(keys[at]))
    dates = find_date_columns(table, free, ids)
    reasons |= dict.fromkeys(dates or clocks[:1], TIME)
    return {keys[at]: LABELS if keys[at] in LABEL_NAMES else why for at, why in reasons.items()}


def roles_of_one_row(table: Table) -> Roles:
    """With one row to go by, a model that knows no names takes the numbers that are no time or label."""
    roles, keys = Roles.given(table), list(map(name_key, table.names))
    cells = [column[0] for column in table.columns]
    clocks = [at for at, key in enumerate(keys) if TIME_NAME.fullmatch(key) or is_written_date(cells[at])]
    free = [at for at in roles.free if at not in clocks and keys[at] not in LABEL_NAMES]
    values = roles.values or [at for at in free if is_reading(cells[at])]
    return replace(roles, values=values, times=roles.times or clocks[:1], labels=[])


def is_no_channel(name: str, numbers: pd.Series, may_be_labels: bool) -> bool:
    """Whether a frame's column is named as a time or as labels, or as a counter and does count."""
    if (key := name_key(name)) in STEP_NAMES | COUNTER_NAMES and key != "time":
        return bool(numbers.is_monotonic_increasing and numbers.is_unique)
    return bool(TIME_NAME.fullmatch(key)) or (may_be_labels and key in LABEL_NAMES)


def is_reading(cell: str) -> bool:
    return is_number(cell) or is_missing(cell) or is_truth(cell)


def _rises(table: Table, column: int, ids: list[int]) -> bool:
    """Whether a column rises through each recording: in even steps, or in any way under a name for time."""
    numbers = _plain_numbers(table.columns[column][:10_000])
    runs = numbers.groupby(_group_numbers(table, ids)[:10_000]) if ids else numbers
    steps = runs.diff().dropna()
    if len(steps) < 2 or steps.min() < 0 or not steps.any():
        return False
    return bool(RISING_NAME.search(name_key(table.names[column])) or np.ptp(steps) < 1e-3 * steps.mean())
