"""Read a table of series to forecast. Its rows are sorted, and nothing is filled in."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from echowell.arrays import Booleans, Integers
from echowell.data import series_columns as roles
from echowell.data.calendars import Calendar, find_calendar
from echowell.data.cases import is_tagged
from echowell.data.cells import spelling_key, values_of
from echowell.data.dates import fiscal_form, read_dates
from echowell.data.delimited import name_key
from echowell.data.numbers import are_many, read_numbers
from echowell.data.opening import File
from echowell.data.schema import Field, Schema
from echowell.data.series_table import read_table
from echowell.data.settings import Settings
from echowell.data.source import Source, quote, some
from echowell.data.table import Table, distinct
from echowell.data.wide_tables import ID, VALUE, unfold
from echowell.errors import tell, warn
from echowell.runtime.limits import require_memory

IGNORE = "or pass --ignore-dates to take the rows in order"
NO_HISTORY = "has no values to forecast from: give it one, such as a guess of its level, or leave it out"


@dataclass(frozen=True)
class History:
    """Series to forecast, as `Data.read` gives them. Both frames are indexed by any ids, and then by time.

    Attributes:
        values: A column for each value, with NaN for what is missing.
        inputs: What is known in advance, which may go on beyond the values. None if there is nothing.
        schema: What the table holds.
        summary: How the table was read, as `--json` shows it under "data".
    """

    values: pd.DataFrame
    inputs: pd.DataFrame | None
    schema: Schema
    summary: dict[str, Any]
    source: Source
    lines: Integers
    """The line of each row of `values`."""
    calendar: Calendar | None

    def on_even_steps(self) -> list[pd.DataFrame]:
        """The values of a single series, and any inputs, with a row for each date that had none."""
        if self.values.index.nlevels > 1:
            raise self.source.error("the table holds several series, and only one can be given as steps.")
        frames = [self.values] if self.inputs is None else [self.values, self.inputs]
        fills = 0 if self.schema.absent == "zero" else np.nan, np.nan
        return list(map(_spread, frames, fills, [self.calendar] * 2)) if self.calendar else frames


def _spread(frame: pd.DataFrame, fill: float, calendar: Calendar) -> pd.DataFrame:
    steps = calendar.steps(frame.index)
    require_memory(50 * frame.shape[1] * int(np.ptp(steps)), "a row for every date", "correct the last date")
    every = np.arange(steps[0], steps[-1] + 1)
    return frame.groupby(steps).first().reindex(every, fill_value=fill).set_axis(calendar.dates(every))


@dataclass(frozen=True)
class _Columns:
    """The indices of a table's columns, by what they hold."""

    values: list[int]
    inputs: list[int]
    dates: list[int]
    ids: list[int]
    steps: list[int]
    """A column that numbers the steps, if there is one."""
    left_out: dict[int, str]
    names: dict[int, str]
    """Each column's name, made distinct."""
    words: list[int]
    """Those of the inputs that hold words."""

    @property
    def numbers(self) -> list[int]:
        return [at for at in self.values + self.inputs if at not in self.words]

    def named(self, columns: list[int]) -> list[str]:
        return [self.names[at] for at in columns]


def read_history(file: File, options: Settings) -> History:
    """Raises `EchowellError`, with the line, for a table that cannot be read or contradicts the schema."""
    table, skipped = read_table(file, options)
    table, options = _as_long_table(table, options)
    columns = _find_columns(table, options)
    roles.check_ids(table, columns.ids)
    numbers = read_numbers(table, columns.numbers)
    series = roles.group_numbers(table, columns.ids)
    times, date_order = _times(table, columns, series)
    if columns.ids and not (table.source.is_frame or "spellings" in options.literal):
        series = _joined_spellings(table, columns.ids, series, times)
    rows = _sorted_without_repeats(table, columns, series, times, numbers.values)
    frame = _frame(table, columns, series, times, numbers.values).iloc[rows]
    lines, series = np.array(table.lines)[rows], series[rows]

    is_past, is_known = _spans(table.source, columns, frame, series, lines)
    values, lines = frame.loc[is_past, columns.named(columns.values)], lines[is_past]
    inputs = frame.loc[is_known, columns.named(columns.inputs)] if columns.inputs else None
    dates = values.index.get_level_values(-1).unique()
    calendar = find_calendar(dates) if columns.dates and len(dates) > 1 else None

    summary = {
        "columns": columns.named(columns.values),
        "input_columns": columns.named(columns.inputs),
        "columns_left_out": {columns.names[at]: why for at, why in sorted(columns.left_out.items())},
        "date_columns": [table.names[at] for at in columns.dates],
        "frequency": calendar and calendar.name,
        "steps": int(np.ptp(calendar.steps(dates))) + 1 if calendar and not columns.ids else len(values),
        "rows_skipped": len(skipped) + len(table.lines) - int(is_known.sum()),
    } | ({"series": len(np.unique(series[is_past]))} if columns.ids else {})
    _announce(summary, table.cite(*columns.dates))
    schema = options.found(
        _fields(table, columns, numbers.units), decimal=numbers.decimal, date_order=date_order
    )
    schema = replace(schema, channels=len(columns.values), header=tuple(table.names))
    return History(values, inputs, schema, summary, table.source, lines, calendar)


def _as_long_table(table: Table, options: Settings) -> tuple[Table, Settings]:
    """Where time runs across the columns, the table with a row for each step. Others are unchanged."""
    wanted = options.column or options.schema.names("value")
    given = [*options.series_columns, *wanted]
    is_laid_out = any(name.isdigit() or table.find(name) is not None for name in given)
    unfolded = None if is_laid_out or is_tagged(table.source) else unfold(table)
    if not (long := table if is_tagged(table.source) else unfolded):
        return table, options
    if long.names[0] != ID:
        return long, replace(options, date_column=long.names[:-1])
    dates = long.names[1:-1]
    if list(wanted) in ([], [VALUE]):
        return long, replace(options, column=[VALUE], id_column=[ID], date_column=dates)

    # Series that are chosen by name stand side by side.
    rows = pd.DataFrame({"id": long.columns[0], "value": long.columns[-1]})
    rows["time"] = long.columns[1] if dates else rows.groupby("id").cumcount()
    for name in (name for name in wanted if name not in long.columns[0]):
        raise long.source.error(f"there is no series {quote(name)}. Choose among {some(rows.id.unique())}.")
    chosen = rows[rows.id.isin(wanted)]
    if chosen.duplicated(["id", "time"]).any():
        raise long.source.error("two of the chosen series have the same name. Rename one.")
    wide = chosen.pivot(index="time", columns="id", values="value").reindex(chosen.time.unique()).fillna("")
    columns = [wide.index.tolist()] * len(dates) + [wide[name].tolist() for name in wanted]
    lines = [long.lines[chosen.index[0]]] * len(wide)
    return Table(long.source, [*dates, *wanted], columns, lines), replace(options, date_column=dates)


def _find_columns(table: Table, options: Settings) -> _Columns:
    """The settings come first, then the model's schema, and then what the columns look like."""
    schema = options.schema
    given = options.column, options.input_column, options.date_column, options.id_column
    values, inputs, dates, ids = table.given(*given)
    values = values or (table.needed("value") if table.has_header else [])
    inputs = inputs or table.needed("input")
    ids = ids or table.known("id") or [at for at, name in enumerate(table.names) if name == "unique_id"]
    dated = [table.find(each.name) for each in schema.fields if each.type == "date"]
    dates = dates or [at for at in dated if at is not None and None not in dated]
    free = [at for at in range(len(table.names)) if at not in values + inputs + dates + ids]
    dates = dates or roles.find_date_columns(table, free, ids)
    reasons = {at: roles.why_left_out(table, at, ids) for at in free if at not in dates}
    unread = [at for at in reasons if reasons[at] == roles.UNREAD_DATES]
    for at in () if dates or options.ignore_dates else unread:
        problem = f"{quote(table.columns[at][0])} in {table.cite(at)} has no year, or is {reasons[at]}"
        raise table.source.error(f"{problem}. Write it like 2024-01-31, {IGNORE}.", table.lines[0])
    reasons |= {at: reasons[at] or "not in training" for at in table.known("unused") if at in reasons}
    counters = [at for at in reasons if reasons[at] == roles.COUNTER]
    if not (values := values or [at for at in reasons if not reasons[at]] or counters[-1:]):
        problem = f"there is no column of numbers to forecast among {table.listing()}"
        raise table.source.error(f"{problem}. Add one.")
    if not schema.names("series"):
        roles.check_channel_count(table, [quote(table.names[at]) for at in values], "column(s) to forecast")
    steps = [at for at in reasons if name_key(table.names[at]) in roles.STEP_NAMES][:1]
    if not (ids or schema.channels or options.has(["ignore_dates", "repeats"])):
        for at in roles.series_ids(table, free, dates or steps):
            return _find_columns(table, replace(options, id_column=[table.names[at]]))
    if options.ignore_dates:
        reasons, dates, steps = reasons | dict.fromkeys(dates, "ignored dates"), [], []
    left_out = {at: why or "not chosen" for at, why in reasons.items() if at not in values}
    # Of two columns with the same name, one that is used keeps it.
    order = dict.fromkeys([*values, *inputs, *ids, *dates, *range(len(table.names))])
    names = dict(zip(order, distinct([table.names[at] for at in order]), strict=True))
    types = {name_key(each.name): each.type for each in schema.fields if each.role == "input"}
    words = [
        at
        for at in inputs
        if types.get(name_key(table.names[at]), roles.type_of_input(table, at)) == "category"
    ]
    return _Columns(values, inputs, dates, ids, steps, left_out, names, words)


def _times(table: Table, columns: _Columns, series: Integers) -> tuple[pd.Index, str | None]:
    """Each row's date, or else its step from 1; and the order of day and month, if the dates show it."""
    if columns.dates:
        cells = roles.join_date_parts(table, columns.dates)
        return read_dates(table.source, table.cite(*columns.dates), cells, table.lines)
    if columns.ids and columns.steps and columns.left_out.get(columns.steps[0]) == roles.COUNTER:
        return pd.Index(read_numbers(table, columns.steps).values.ravel()), None
    roles.check_one_row_each(table, columns.ids, columns.steps)
    return pd.Index(pd.Series(series).groupby(series).cumcount().to_numpy() + 1), None


def _joined_spellings(table: Table, ids: list[int], series: Integers, times: pd.Index) -> Integers:
    """Series whose ids differ only in spelling become the first of them, unless they share a time."""
    firsts, seen = np.unique(series, return_index=True)[1].tolist(), dict[tuple[str, ...], int]()
    keys = (tuple(spelling_key(table.columns[at][row]) for at in ids) for row in firsts)
    joined = np.array([seen.setdefault(key, number) for number, key in enumerate(keys)])[series]
    is_shared = pd.Series(series).groupby([joined, times]).transform("nunique") > 1
    return np.where(np.isin(joined, joined[is_shared]), series, joined)


def _frame(table: Table, columns: _Columns, series: Integers, times: pd.Index, numbers: Any) -> pd.DataFrame:
    """The values and the inputs, indexed by any ids, as each series first spells them, and then by time."""
    firsts = pd.Series(range(len(series))).groupby(series).transform("first")
    ids = [pd.Index(values_of(table.columns[at]), name=columns.names[at])[firsts] for at in columns.ids]
    times = times.rename(columns.names[columns.dates[0]] if len(columns.dates) == 1 else None)
    index = pd.MultiIndex.from_arrays([*ids, times]) if ids else times
    frame = pd.DataFrame(numbers, index, columns.named(columns.numbers))
    words = {columns.names[at]: np.array(list(table.columns[at]), object) for at in columns.words}
    return frame.assign(**words)[columns.named(columns.values + columns.inputs)] if words else frame


def _sorted_without_repeats(
    table: Table, columns: _Columns, series: Integers, times: pd.Index, numbers: Any
) -> Integers:
    """The rows to keep, by series and then by time. Values that are to be added up are so in `numbers`."""
    source, lines, cited = table.source, np.array(table.lines), table.cite(*columns.dates)
    rows = pd.DataFrame(numbers).assign(series=series, time=times)
    if source.options.repeats == "add":
        added = rows.groupby(["series", "time"])[list(range(len(columns.values)))]
        numbers[:, : len(columns.values)] = added.transform("sum", min_count=1)
        rows = rows.drop_duplicates(["series", "time"])
    if columns.dates and (again := rows.duplicated(["series", "time"])).any():
        roles.check_one_row_each(table, columns.ids, columns.dates)
        # Clocks go back by an hour, in the small hours of a weekend in spring or autumn.
        again &= times.month.isin([3, 4, 9, 10, 11]) & (times.day_of_week > 4)
        again &= times.hour.isin([23, 0, 1, 2, 3])
        again &= rows.groupby("series").time.diff().abs().median() <= pd.Timedelta("1h")
        source.warn(f"the hour that {cited} repeats as clocks go back was dropped", lines[again].tolist())
        copies = lines[is_copy := rows.duplicated() & ~again].tolist()
        # A second order of the same day looks like a copy wherever its values are common.
        alike = rows[~is_copy].merge(rows[is_copy].drop(columns="time").drop_duplicates())
        if not source.options.repeats and are_many(max(len(copies), len(alike) - len(copies)), len(rows)):
            fix = "Pass --repeats 'add' to add up each date's rows, or --repeats 'drop' if they are copies"
            raise source.refuse(f"dates in {cited} repeat", copies, fix)
        source.warn("exact repeats of earlier rows were dropped", copies)
        rows = rows[~again].drop_duplicates()
        for row in rows.index[rows.duplicated(["series", "time"])]:
            first = lines[((series == series[row]) & (times == times[row])).argmax()]
            problem = f"{times[row]} in {cited} is also on {source.unit} {first}, with other values"
            fix = f"Pass --repeats 'add' to add them up, name all the date's parts by --date-column, {IGNORE}"
            raise source.error(f"{problem}. {fix}.", lines[row])
    if columns.dates and not columns.ids:
        early = rows.index[rows.time < rows.time.shift()]
        source.warn(f"{cited} was out of order, so rows were sorted", lines[early].tolist())
    return np.asarray(rows.sort_values(["series", "time"]).index)


def _spans(
    source: Source, columns: _Columns, frame: pd.DataFrame, series: Integers, lines: Integers
) -> tuple[Booleans, Booleans]:
    """The rows from each series' first value to its last; and those with the later rows that have inputs."""
    is_filled = frame.notna().to_numpy()
    has_values = is_filled[:, : len(columns.values)].any(axis=1)
    if not has_values.any():
        raise source.error(f"column {quote(frame.columns[0])} has no values. Choose another.")
    has_begun = _seen(has_values, series)
    is_past = has_begun & _seen(has_values[::-1], series[::-1])[::-1]
    is_known = has_begun & _seen(is_filled.any(axis=1)[::-1], series[::-1])[::-1]
    if columns.ids:
        is_new = ~np.isin(series, series[has_values])
        for row in np.flatnonzero(is_new & is_filled.any(axis=1))[:1]:
            raise source.error(f"the series {frame.index.droplevel(-1)[row]!r} {NO_HISTORY}.", lines[row])
        for name in frame.index[is_new].droplevel(-1).unique():
            warn(f"{source.name}: the series {name!r} has no values, and was left out")
    if not (columns.dates or columns.ids or source.options.ignore_dates):
        between = (line for above, below in pairwise(lines[is_known]) for line in range(above + 1, below))
        empty = [line for line in between if not (source.text and source.lines[line - 1].strip(" ,;|\t"))]
        if 0 < len(empty) < is_known.sum() - 1:  # As many as the rows are the file's line spacing.
            raise source.refuse("an empty row may stand for a step", empty, f"Write NA in it, {IGNORE}")
    return is_past, is_known


def _seen(marked: Any, series: Integers) -> Booleans:
    """The rows from each series' first marked row on."""
    return np.asarray(pd.Series(marked).groupby(series).cumsum() > 0)


def _fields(table: Table, columns: _Columns, units: list[str]) -> list[Field]:
    names, unit_of = columns.names, dict(zip(columns.numbers, units, strict=True))
    return [
        *(Field(names[at], "id", "text") for at in columns.ids),
        *(Field(names[at], "time", "date", fiscal_form(table.columns[at])) for at in columns.dates),
        *(Field(names[at], "value", unit=unit_of[at]) for at in columns.values),
        *(
            Field(names[at], "input", "number" if at in unit_of else "category", unit_of.get(at, ""))
            for at in columns.inputs
        ),
        *(Field(names[at], "unused", "text") for at in columns.left_out),
    ]


def _announce(summary: dict[str, Any], dates: str) -> None:
    count = f"{summary['series']:,} series of " if "series" in summary else ""
    when = f"{summary['frequency']}, dated by {dates}" if summary["frequency"] else "with no dates"
    tell(f"Forecasting {count}{some(summary['columns'])} from {summary['steps']:,} steps, {when}")
    if summary["input_columns"]:
        tell(f"Inputs: {some(summary['input_columns'])}")
    if left_out := summary["columns_left_out"]:
        tell(f"Columns left out: {some(f'{name} ({why})' for name, why in left_out.items())}")
    if summary["rows_skipped"]:
        tell(f"Rows skipped: {summary['rows_skipped']:,}")
