"""Read a table of series to forecast. Its rows are sorted, and nothing is filled in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from echowell.arrays import Booleans, Integers
from echowell.data import series_columns as columns
from echowell.data.calendars import Calendar, find_calendar
from echowell.data.cells import spelling_key, take, values_of
from echowell.data.dates import read_dates
from echowell.data.delimited import name_key
from echowell.data.numbers import are_many, read_numbers
from echowell.data.schema import Schema, Settings
from echowell.data.series_columns import Roles
from echowell.data.series_table import SKIPPED, as_long_table, read_table
from echowell.data.source import File, Notes, Source, quote, some
from echowell.data.table import Table, distinct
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


def read_history(file: File, options: Settings) -> History:
    """Raises `EchowellError`, with the line, for a table that cannot be read or contradicts the schema."""
    table = as_long_table(read_table(file, options, notes := Notes()))
    roles, header = _find_roles(table), tuple(table.names)
    order = list(dict.fromkeys(roles.used + roles.free))  # Of two with one name, a used column keeps it.
    names = dict(zip(order, distinct(table.named(order)), strict=True))
    table = roles.table = replace(table, names=[names[at] for at in range(len(header))])

    series = columns.series_numbers(table, roles.ids)
    words = [at for at in roles.inputs if columns.holds_words(table, at)]
    numeric = [at for at in roles.values + roles.inputs if at not in words]
    numbers, units, decimal = read_numbers(table, numeric)
    times, date_order = _times(roles, series)
    if roles.ids and not (table.source.is_frame or "spellings" in options.literal):
        series = _joined_spellings(table, roles.ids, series, times)
    rows = _sorted_without_repeats(roles, series, times, numbers)
    frame = pd.DataFrame(numbers, _index(roles, series, times), table.named(numeric))
    frame = frame.assign(**{names[at]: np.array(list(table.columns[at]), object) for at in words})
    frame = frame.iloc[rows][table.named(roles.values + roles.inputs)]
    is_past, is_known = _spans(roles, frame, series[rows], table.lines[rows])
    notes.issue()

    values = frame.loc[is_past, table.named(roles.values)]
    inputs = frame.loc[is_known, table.named(roles.inputs)] if roles.inputs else None
    dates = values.index.get_level_values(-1).unique()
    calendar = find_calendar(dates) if roles.times and len(dates) > 1 else None
    summary = {
        "columns": table.named(roles.values),
        "input_columns": table.named(roles.inputs),
        "columns_left_out": roles.reasons,
        "date_columns": table.named(roles.times),
        "frequency": calendar and calendar.name,
        "steps": int(np.ptp(calendar.steps(dates))) + 1 if calendar and not roles.ids else len(values),
        "rows_skipped": notes.counts()[SKIPPED] + len(table.lines) - int(is_known.sum()),
    } | ({"series": len(np.unique(series[rows][is_past]))} if roles.ids else {})
    _announce(summary, table.cite(*roles.times))
    schema = roles.schema(units, "date", decimal=decimal, date_order=date_order, header=header)
    source = replace(table.source, text="")
    return History(values, inputs, schema, summary, source, table.lines[rows][is_past], calendar)


def _find_roles(table: Table, ids: Sequence[int] = ()) -> Roles:
    """The settings come first, then the model's schema, and then what the columns look like."""
    roles, schema, options = Roles.given(table), table.schema, table.options
    usual_ids = [at for at, name in enumerate(table.names) if name.lower() == "unique_id"]
    roles.ids = roles.ids or [*ids] or usual_ids
    if not options.date_column and len(roles.times) != sum(each.type == "date" for each in schema.fields):
        roles.times = []  # The model's time was no date, or a part of its date is absent.
    free = roles.free
    roles.times = roles.times or columns.find_date_columns(table, free, roles.ids)
    reasons = {at: columns.why_left_out(table, at, roles.ids) for at in roles.free}
    unread = [at for at in reasons if reasons[at] == columns.UNREAD_DATES]
    for at in () if roles.times or options.ignore_dates else unread:
        raise table.bad_cell(at, 0, f"has no year, or is {reasons[at]}. Write it like 2024-01-31, {IGNORE}.")
    reasons |= {at: reasons[at] or "not in training" for at in table.known("unused") if at in reasons}
    counters = [at for at in reasons if reasons[at] == columns.COUNTER]
    roles.values = roles.values or [at for at in reasons if not reasons[at]] or counters[-1:]
    if not roles.values:
        raise table.error(f"there is no column of numbers to forecast among {table.listing()}. Add one.")
    if not schema.names("series"):
        roles.check_count("column(s) to forecast")
    steps = [at for at in reasons if name_key(table.names[at]) in columns.STEP_NAMES][:1]
    is_open = not (roles.ids or schema.channels or options.ignore_dates or options.repeats)
    if is_open and (found := columns.series_ids(table, free, roles.times or steps)):
        return _find_roles(table, found)
    if options.ignore_dates:
        reasons, roles.times, steps = reasons | dict.fromkeys(roles.times, "ignored dates"), [], []
    left_out = {at: why or "not chosen" for at, why in reasons.items() if at not in roles.values}
    return replace(roles, left_out=left_out, steps=steps)


def _times(roles: Roles, series: Integers) -> tuple[pd.Index, str | None]:
    """Each row's date, or else its step from 1; and the order of day and month, if the dates show it."""
    table = roles.table
    if roles.times:
        written = columns.join_date_parts(table.names, table.columns, roles.times)
        found = read_dates(table, written, table.cite(*roles.times))
        return found[0], found[2]
    if roles.ids and roles.steps and roles.left_out.get(roles.steps[0]) == columns.COUNTER:
        return pd.Index(read_numbers(table, roles.steps).values.ravel()), None
    columns.check_one_row_each(table, roles.ids, roles.steps)
    return pd.Index(pd.Series(series).groupby(series).cumcount().to_numpy() + 1), None


def _joined_spellings(table: Table, ids: list[int], series: Integers, times: pd.Index) -> Integers:
    """Series whose ids differ only in spelling become the first of them, unless they share a time."""
    firsts, seen = np.unique(series, return_index=True)[1], dict[tuple[str, ...], int]()
    keys = zip(*(map(spelling_key, take(table.columns[at], firsts)) for at in ids), strict=True)
    joined = np.array([seen.setdefault(key, number) for number, key in enumerate(keys)])[series]
    is_shared = pd.Series(series).groupby([joined, times]).transform("nunique") > 1
    return np.where(np.isin(joined, joined[is_shared]), series, joined)


def _index(roles: Roles, series: Integers, times: pd.Index) -> pd.Index:
    """Any ids, as each series first spells them, and then the time."""
    _, firsts, places = np.unique(series, return_index=True, return_inverse=True)
    table = roles.table.take(firsts)
    ids = [pd.Index(values_of(table.columns[at]), name=table.names[at])[places] for at in roles.ids]
    times = times.rename(table.names[roles.times[0]] if len(roles.times) == 1 else None)
    return pd.MultiIndex.from_arrays([*ids, times]) if ids else times


def _sorted_without_repeats(roles: Roles, series: Integers, times: pd.Index, numbers: Any) -> Integers:
    """The rows to keep, by series and then by time. Values that are to be added up are so in `numbers`."""
    source, lines, cited = roles.table.source, roles.table.lines, roles.table.cite(*roles.times)
    rows = pd.DataFrame(numbers).assign(series=series, time=times)
    if source.options.repeats == "add":
        added = rows.groupby(["series", "time"])[list(range(len(roles.values)))]
        numbers[:, : len(roles.values)] = added.transform("sum", min_count=1)
        rows = rows.drop_duplicates(["series", "time"])
    if roles.times and (again := rows.duplicated(["series", "time"])).any():
        columns.check_one_row_each(roles.table, roles.ids, roles.times)
        # Clocks go back by an hour, in the small hours of a weekend in spring or autumn.
        again &= times.month.isin([3, 4, 9, 10, 11]) & (times.day_of_week > 4)
        again &= times.hour.isin([23, 0, 1, 2, 3])
        again &= rows.groupby("series").time.diff().abs().median() <= pd.Timedelta("1h")
        source.warn(f"the hour that {cited} repeats as clocks go back was dropped", lines[again])
        copies = lines[is_copy := rows.duplicated() & ~again]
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
    if roles.times and not roles.ids:
        early = rows.index[rows.time < rows.time.shift()]
        source.warn(f"{cited} was out of order, so rows were sorted", lines[early])
    return np.asarray(rows.sort_values(["series", "time"]).index)


def _spans(roles: Roles, frame: pd.DataFrame, series: Integers, lines: Integers) -> tuple[Booleans, Booleans]:
    """The rows from each series' first value to its last; and those with the later rows that have inputs."""
    source, is_filled = roles.table.source, frame.notna().to_numpy()
    has_values = is_filled[:, : len(roles.values)].any(axis=1)
    if not has_values.any():
        raise source.error(f"column {quote(frame.columns[0])} has no values. Choose another.")
    has_begun = _seen(has_values, series)
    is_past = has_begun & _seen(has_values[::-1], series[::-1])[::-1]
    is_known = has_begun & _seen(is_filled.any(axis=1)[::-1], series[::-1])[::-1]
    if roles.ids:
        is_new = ~np.isin(series, series[has_values])
        for row in np.flatnonzero(is_new & is_filled.any(axis=1))[:1]:
            raise source.error(f"the series {frame.index.droplevel(-1)[row]!r} {NO_HISTORY}.", lines[row])
        for name in frame.index[is_new].droplevel(-1).unique():
            warn(f"{source.name}: the series {name!r} has no values, and was left out")
    if not (roles.times or roles.ids or source.options.ignore_dates):
        between = (line for above, below in pairwise(lines[is_known]) for line in range(above + 1, below))
        empty = [line for line in between if not (source.text and source.lines[line - 1].strip(" ,;|\t"))]
        if 0 < len(empty) < is_known.sum() - 1:  # As many as the rows are the file's line spacing.
            raise source.refuse("an empty row may stand for a step", empty, f"Write NA in it, {IGNORE}")
    return is_past, is_known


def _seen(marked: Any, series: Integers) -> Booleans:
    """The rows from each series' first marked row on."""
    return np.asarray(pd.Series(marked).groupby(series).cumsum() > 0)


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
