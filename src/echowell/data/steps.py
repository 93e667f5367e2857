"""Put a file's rows on even steps: sort them, drop repeats and fill short gaps."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from echowell.data.calendars import MOST_JITTER, Calendar, find_calendar
from echowell.data.numbers import Numbers, interpolate
from echowell.data.series import Measurements, SeriesOptions, read_measurements
from echowell.data.source import quote
from echowell.data.wide_tables import ID, TIME

# A straight line across a longer gap would teach the model something that never happened.
LONGEST_GAP_STEPS, LONGEST_GAP_SHARE, MOST_FILLED_SHARE = 3, 0.02, 1 / 3
IGNORE = "or pass --ignore-dates to take the rows in order"


@dataclass(frozen=True)
class EvenSeries:
    """`values` is (time, channels), from the `calendar`'s step `first`. `inputs` may run on beyond them."""

    values: Numbers
    inputs: Numbers | None
    calendar: Calendar | None
    first: int
    read: Measurements


def read_series(path: str | Path, options: SeriesOptions | None = None) -> EvenSeries:
    """Read a file as one series, and warn of each repair. A panel's series become its channels."""
    return even_series(read_measurements(path, options := options or SeriesOptions()), options)


def even_series(read: Measurements, options: SeriesOptions) -> EvenSeries:
    read = _side_by_side(read, list(options.columns)) if ID in read.frame else read
    rows, warn = _sorted_without_repeats(read) if read.dates else read.frame, read.source.warn
    if not (known := np.flatnonzero(rows[read.names].notna().any(axis=1))).size:
        raise read.source.error(f"column {quote(read.names[0])} has no values. Choose another.")
    future = np.flatnonzero(rows[read.inputs].notna().all(axis=1) & bool(read.inputs))
    rows, past = rows.iloc[known[0] : future.max(initial=known[-1]) + 1], known[-1] + 1 - known[0]
    calendar, steps = _place(read, rows)
    history, inputs = rows[read.names].iloc[:past], rows[read.inputs]
    values, drivers = _fill(read, history, steps[:past]), _fill(read, inputs, steps) if read.inputs else None
    gappy = {line for part in (history, inputs) for line in part.index[part.isna().any(axis=1)]}
    warn("missing values were interpolated linearly", sorted(gappy))
    warn(f"dates missing from {read.dates} were interpolated", [*rows.index[1:][np.diff(steps) > 1]])
    ends = read.frame.index[~read.frame[TIME].isin(rows[TIME])]
    warn("rows without values at either end were dropped", [*ends.unique()])
    skipped = sorted([*read.skipped, *read.frame.index.difference(rows.index).tolist()])
    return EvenSeries(values, drivers, calendar, int(steps[0]), replace(read, skipped=skipped))


def _side_by_side(read: Measurements, wanted: list[str]) -> Measurements:
    rows = read.frame[read.frame[ID].isin(wanted)] if wanted else read.frame
    names = wanted or list(rows[ID].unique())
    if rows.duplicated([ID, TIME]).any() or not 0 < len(rows) == len(names) * rows[TIME].nunique():
        first = quote(read.frame[ID].iloc[0])
        raise read.source.error(f"choose series that share their dates with --column, such as {first}.")
    frame = rows.pivot(index=TIME, columns=ID, values=read.names[0]).reset_index()
    return replace(read, frame=frame.set_axis([rows.index[0]] * len(frame)), names=names)


def _sorted_without_repeats(read: Measurements) -> pd.DataFrame:
    rows, times, source = read.frame, read.frame[TIME], read.source
    if (again := times.duplicated()).any():
        # Clocks go back by an hour, in the small hours of a weekend in spring or autumn.
        again &= times.dt.month.isin([3, 4, 9, 10, 11]) & (times.dt.day_of_week > 4)
        again &= times.dt.hour.isin([23, 0, 1, 2, 3]) & (times.diff().abs().median() <= pd.Timedelta("1h"))
        source.warn(f"the hour that {read.dates} repeats as clocks go back was dropped", [*rows.index[again]])
        source.warn("exact repeats of earlier rows were dropped", [*rows.index[rows.duplicated() & ~again]])
        times = (rows := rows[~again].drop_duplicates())[TIME]
    for line, date in times[times.duplicated()].items():
        problem = f"{date} in {read.dates} is also on {source.unit} {(times == date).idxmax()}"
        fix = f"Keep one row for each date, name all its parts by --date-column, {IGNORE}"
        raise source.error(f"{problem}, with other values. {fix}.", line)
    source.warn(f"{read.dates} was out of order, so rows were sorted", [*rows.index[times < times.shift()]])
    return rows.sort_values(TIME)


def _place(read: Measurements, rows: pd.DataFrame) -> tuple[Calendar | None, NDArray[np.int64]]:
    if not read.dates:
        # With no dates, nothing shows whether an empty row stood for a step.
        empty = [line for above, below in pairwise(rows.index) for line in range(above + 1, below)]
        read.source.warn("empty rows were skipped; write NA for a missing value", empty)
        return None, np.arange(len(rows))
    if len(rows) < 2:
        raise read.source.error(f"{read.dates} has one date, which does not make a series. Add more rows.")
    calendar = find_calendar(dates := pd.Index(rows[TIME]))
    steps, errors = calendar.steps(dates), calendar.errors(dates)
    for row in np.flatnonzero((errors > MOST_JITTER) | (np.diff(steps, prepend=-2) == 0)):
        problem = f"{dates[row]} in {read.dates} falls between the steps of a series that runs"
        raise read.source.error(f"{problem} {calendar.name}. Resample it, {IGNORE}.", rows.index[row])
    read.source.warn(f"times in {read.dates} were moved to the nearest step", [*rows.index[errors > 0]])
    return calendar, steps


def _fill(read: Measurements, rows: pd.DataFrame, steps: NDArray[np.int64]) -> Numbers:
    """One row for every step from the first to the last, unless too many of them are missing."""
    longest, total = max(LONGEST_GAP_STEPS, int(LONGEST_GAP_SHARE * len(steps))), steps[-1] - steps[0] + 1
    for name, known in rows.notna().items():
        edges = np.r_[steps[0] - 1, steps[known], steps[-1] + 1]
        gaps = np.diff(edges) - 1
        if gaps.max() > longest or gaps.sum() > MOST_FILLED_SHARE * total:
            raise read.source.error(
                f"column {quote(name)} has a gap of {gaps.max()} steps, and lacks {gaps.sum()} of its "
                f"{total} steps; gaps of up to {longest} are filled, and a third in all. Supply the values"
                + (f" for the dates missing from {read.dates}, {IGNORE}." if total > len(steps) else "."),
                rows.index[min(np.searchsorted(steps, edges[gaps.argmax()], "right"), len(steps) - 1)],
            )
    return interpolate(rows.to_numpy(), steps)
