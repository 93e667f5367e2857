"""Read a table of measurements as one evenly spaced series, with its inputs and its dates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from echowell.errors import EchowellError
from echowell.io.calendar import Calendar
from echowell.io.dates import ORDERS, DateOrder, read_dates
from echowell.io.delimited import name_keys
from echowell.io.numbers import MARKS, DecimalMark, read_numbers
from echowell.io.series_table import (
    DATE_NAMES,
    find_date_columns,
    find_series_delimiter,
    find_value_columns,
    join_columns,
    read_series_table,
)
from echowell.io.source import quote, read_source
from echowell.io.steps import Observations, fill_gaps, place_on_calendar
from echowell.io.table import Table


@dataclass(frozen=True)
class SeriesTable:
    """`values` is (time, channels), with one of `names` for each channel.

    `inputs` is (time + future, input channels): it runs on for as long as the file gives inputs alone.
    Step 0 of `calendar` is the first row of both.
    """

    values: NDArray[np.float64]
    names: list[str]
    inputs: NDArray[np.float64] | None
    calendar: Calendar | None


def read_series(
    path: str | Path,
    columns: Sequence[str] = (),
    input_columns: Sequence[str] = (),
    date_column: str | None = None,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
) -> SeriesTable:
    """Read a CSV or TSV file, or standard input for "-". Columns are given by name or by number from 1.

    By default the values are every column of numbers that is not the date, an input or a row counter.
    `date_order` and `decimal` are needed only where the file itself leaves them open.
    """
    for flag, value, choices in (("--date-order", date_order, ORDERS), ("--decimal", decimal, MARKS)):
        if value is not None and value not in choices:
            raise EchowellError(f"{flag} is {value!r}. Pass {' or '.join(map(repr, choices))}.")
    source = read_source(path)
    likely_names = name_keys(*columns, *input_columns, date_column, *DATE_NAMES)
    delimiter = find_series_delimiter(source, likely_names, decimal)
    table = read_series_table(source, delimiter, likely_names)
    values, inputs, dates = _choose_columns(table, columns, input_columns, date_column)
    observed = Observations(
        source,
        names=[table.names[column] for column in values + inputs],
        numbers=read_numbers(table, values + inputs, decimal, comma_separated=delimiter == ","),
        steps=np.arange(len(table.lines)),
        lines=np.array(table.lines),
    )
    if not dates:
        # With no dates, nothing shows whether an empty row stood for a step.
        empty = [line for above, below in pairwise(table.lines) for line in range(above + 1, below)]
        source.warn("empty rows were skipped; write NA for a missing value", empty)
        return _assemble(observed, len(values), None)
    moments = read_dates(source, join_columns(table, dates), table.lines, date_order)
    observed, calendar = place_on_calendar(observed, moments)
    return _assemble(observed, len(values), calendar)


def _choose_columns(
    table: Table, columns: Sequence[str], input_columns: Sequence[str], date_column: str | None
) -> tuple[list[int], list[int], list[int]]:
    """The indices of the values, of the inputs and of the parts of the date."""
    values = [table.require(column) for column in columns]
    inputs = [table.require(column) for column in input_columns]
    dates = find_date_columns(table, values + inputs) if date_column is None else [table.require(date_column)]
    given = values + inputs + dates
    for column in given:
        if given.count(column) > 1:
            raise table.source.error(f"column {quote(table.names[column])} is given twice. Give it one role.")
    return values or find_value_columns(table, given), inputs, dates


def _assemble(observed: Observations, channels: int, calendar: Calendar | None) -> SeriesTable:
    """Split the columns into values, which come first, and inputs; cut off empty ends and fill gaps."""
    start, future, stop = _bounds(observed, channels)
    kept = observed.rows(slice(start, stop))
    history = observed.rows(slice(start, future)).columns(slice(channels))
    drivers = kept.columns(slice(channels, None))
    values = fill_gaps(history)
    inputs = fill_gaps(drivers) if drivers.names else None

    warn = observed.source.warn
    warn("rows without values at either end were dropped", [*observed.lines[:start], *observed.lines[stop:]])
    warn("missing values were interpolated linearly", sorted(history.gappy_lines() | drivers.gappy_lines()))
    warn("missing dates before these rows were interpolated", [*kept.lines[1:][np.diff(kept.steps) > 1]])
    if calendar:
        calendar = replace(calendar, start=calendar.date(int(kept.steps[0])))
    return SeriesTable(values, history.names, inputs, calendar)


def _bounds(observed: Observations, channels: int) -> tuple[int, int, int]:
    """The rows at which the values start, at which the future starts, and at which its inputs stop."""
    known = ~np.isnan(observed.numbers)
    with_values = np.flatnonzero(known[:, :channels].any(axis=1))
    if not with_values.size:
        raise observed.source.error(f"column {quote(observed.names[0])} has no values. Choose another.")
    has_inputs = len(observed.names) > channels
    with_inputs = np.flatnonzero(known[:, channels:].all(axis=1) & has_inputs)
    return with_values[0], with_values[-1] + 1, with_inputs.max(initial=with_values[-1]) + 1
