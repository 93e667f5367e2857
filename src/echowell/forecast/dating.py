"""Putting the dated rows of many series on even steps, with as few time axes as they need.

A date without a row is zero if the user says so. Otherwise it is unknown, or refused if zero may be meant.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from echowell.arrays import Array, Booleans, Integers
from echowell.data.calendars import MOST_JITTER, find_calendar
from echowell.data.cells import as_cell
from echowell.data.history import IGNORE
from echowell.data.numbers import FEW, SMALL_SHARE, ZERO_OR_UNKNOWN, are_many
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.forecast.frames import Rows
from echowell.forecast.layout import FEWEST_DATES, KEPT_DATES, Layout, TimeAxis
from echowell.forecast.timeline import means_of
from echowell.runtime import limits

# A series may have this many steps for each row, and a few more. Beyond that, a date is likelier to be wrong.
MOST_STEPS_PER_ROW, SPARE_STEPS = 5, 100
# This many series that end together were collected together, and have not stopped.
ALIKE = 20
Grid = tuple[TimeAxis, Integers, Booleans]
"""An axis, the step of each of some ascending times, and which of them lie between two steps."""


class DateError(EchowellError):
    """A fault in the dates at `row`, among the rows of all series."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def date_rows(name: str, rows: Rows, horizon: int) -> tuple[Layout, Integers]:
    """The layout with its axes, and each row's place in its series once missing dates are put in.

    Raises `DateError` for times that repeat, go back, or lie between the steps.
    """
    places, counts = rows.batch.times, rows.batch.lengths
    axes, axis_of, nexts = list[TimeAxis](), rows.layout.axis_of.copy(), counts.copy()
    for block in range(len(rows.blocks)):
        for axis, series, steps in _axes(name, rows, block, int(np.clip(horizon, FEWEST_DATES, KEPT_DATES))):
            stops = np.cumsum(counts[series])
            places[rows.of(series)] = steps - np.repeat(steps[stops - counts[series]], counts[series])
            axis_of[series], nexts[series] = len(axes), steps[stops - 1] + 1
            axes.append(axis)
    return replace(rows.layout, axes=axes, axis_of=axis_of, nexts=nexts), places


def spread(rows: Batch, places: Integers, later: Integers | int = 0, fill: float = np.nan) -> Batch:
    """Each series' rows at their places, with `fill` between them and for `later` steps after them."""
    lengths = np.maximum.reduceat(places, rows.offsets[:-1]) + 1 + later
    size = 50 * int(lengths.sum()) * rows.channels
    limits.require_memory(size, f"a panel of {lengths.sum():,} steps", "use fewer series, or longer steps")
    batch = Batch.of_lengths(np.full((lengths.sum(), rows.channels), fill), lengths)
    batch.values[np.repeat(batch.offsets[:-1], rows.lengths) + places] = rows.values
    return batch


def settle_absent(rows: Batch, places: Integers, layout: Layout, absent: str | None) -> tuple[Batch, Layout]:
    """The series with a step for every date. Zeros run to the last date on their axis."""
    dated_axes = [at for at, axis in enumerate(layout.axes) if axis.kind != "numbers" or absent]
    is_dated = np.isin(layout.axis_of, dated_axes)
    ends = pd.Series(layout.nexts).groupby(layout.axis_of).transform("max").to_numpy()
    later = np.where(is_dated, ends - layout.nexts, 0)
    if absent == "zero":
        return spread(rows, places, later, 0.0), replace(layout, nexts=layout.nexts + later)
    values, counts = spread(rows, places), rows.lengths
    lacking = (values.lengths + later - counts) * is_dated
    if absent or lacking.max() < FEW:
        return values, layout

    # A table that leaves out its zeros has several gaps in a series, or one that ends before most others.
    series = np.repeat(np.arange(len(counts)), counts)
    strides = -pd.Series(places).groupby(series).diff(-1)
    is_doubtful = (strides > 1.5 * strides.groupby(series).transform("min")).to_numpy(copy=True)
    is_doubtful &= ((np.bincount(series, is_doubtful) >= FEW) & are_many(lacking, counts))[series]
    has_stopped = (later >= FEW) & (np.bincount(later)[later] < ALIKE) & (np.mean(later == 0) >= 0.5)
    is_doubtful[rows.offsets[1:] - 1] = has_stopped & (layout.container == "long")
    # A series that has zeros of its own, or is often negative, has not left them out.
    zeros, below = (means_of(values, each).max(axis=1) for each in (values.values == 0, values.values < 0))
    is_doubtful &= ((zeros == 0) & (below < SMALL_SHARE))[series]
    for row in np.flatnonzero(is_doubtful)[:1]:
        first = as_cell(layout.times(own := series[[row]], places[row] + 1 - values.lengths[own])[0])
        name = "" if layout.container == "one" else f" {layout.key(own[0])!r}"
        problem = f"the series{name} has no row for {lacking[own[0]]:,} of its dates, such as {first}"
        raise DateError(f"{problem}. {ZERO_OR_UNKNOWN}.", row)
    return values, layout


def _axes(name: str, rows: Rows, block: int, beyond: int) -> Iterator[tuple[TimeAxis, Integers, Integers]]:
    """Each axis that a block needs, the series that lie on it, and the steps of their rows."""
    members, times = rows.blocks[block]
    counts = rows.batch.lengths[members]
    codes, distinct = pd.factorize(times, sort=True)
    distinct = times if len(distinct) == len(times) and times.is_monotonic_increasing else distinct
    starts, remaining = np.cumsum(counts) - counts, np.ones(len(counts), bool)

    def refusal(row: int, fix: str) -> DateError:
        label = name + rows.layout.label(members[np.searchsorted(starts, row, side="right") - 1])
        problem = f"{times[row]} follows {times[row - 1]} in {label}, which must advance in even steps"
        return DateError(f"{problem}: {fix}, {IGNORE}", row)

    for row in np.setdiff1d(np.flatnonzero(np.diff(codes, prepend=0) <= 0), starts)[:1]:
        raise refusal(row, "sort it and drop or add up rows that repeat a date")
    while remaining.any():
        # The longest series leads. It shares an axis with all, or with those that share a date, or with none.
        lead = int(np.argmax(counts * remaining))
        if counts[lead] == 1 and isinstance(times, pd.DatetimeIndex) and not (times.freq or remaining.all()):
            label = name + rows.layout.label(members[lead])
            raise EchowellError(f"{label} has one date, which does not tell its frequency: add more rows")
        shares_a_date = np.logical_or.reduceat(np.isin(codes, codes[starts[lead] :][: counts[lead]]), starts)
        groups = [remaining] if remaining.all() else []
        for group in [*groups, remaining & shares_a_date, np.arange(len(counts)) == lead]:
            its_codes, fits = codes[np.repeat(group, counts)], group.copy()
            used = np.flatnonzero(np.bincount(its_codes))
            own = distinct if len(used) == len(distinct) else distinct[used]
            most, places = MOST_STEPS_PER_ROW * len(its_codes) + SPARE_STEPS, np.searchsorted(used, its_codes)
            axis, steps, astray = _grid(own.rename(times.name), most, beyond)
            steps, astray = steps[places], astray[places]
            fits[group] = _fitting(steps, astray, counts[group])
            if fits[lead] and np.ptp(steps) <= most:
                break
        else:
            wrong = astray[1:] | (np.diff(steps) < 1)
            row = starts[lead] + 1 + (wrong if wrong.any() else np.diff(steps)).argmax()
            raise refusal(row, "correct that date or resample the series")
        yield axis, members[fits], steps[np.repeat(fits[group], counts[group])]
        remaining = remaining & ~fits


def _fitting(steps: Integers, astray: Booleans, counts: Integers) -> Booleans:
    """Whether each series lies on the steps. A series that always skips steps has a lower frequency."""
    strides, firsts = np.diff(steps, prepend=0), np.cumsum(counts) - counts
    strides[firsts] = 0
    most = np.maximum.reduceat(strides, firsts)
    strides[firsts] = np.iinfo(int).max
    least = np.minimum.reduceat(strides, firsts)
    on_steps = ~np.logical_or.reduceat(astray, firsts) & (least > 0)
    return np.asarray(on_steps & ((len(counts) == 1) | (least == 1) | (counts < 3) | (most > 1.2 * least)))


def _grid(times: pd.Index, most: int, beyond: int) -> Grid:
    """A calendar's dates are written out to `beyond` steps past the times, unless those span over `most`."""
    label, none = None if times.name is None else str(times.name), np.zeros(0, int)
    if isinstance(times, pd.PeriodIndex):
        return _even_grid(TimeAxis("periods", none, label, times.freqstr), times.asi8, times.freq.n)
    if not isinstance(times, pd.DatetimeIndex):
        axis = TimeAxis("durations" if times.dtype.kind == "m" else "numbers", none, label)
        return _even_grid(axis, axis.places_of(times))
    zone = getattr(times.tz, "key", None) or getattr(times.tz, "zone", None) or times[-1].isoformat()[-6:]
    axis = TimeAxis("dates", none, label, times.unit, zone if times.tz else None)
    if len(times) > 1 and (times[1:] - times[:-1]).median() < pd.Timedelta(1, "s"):
        return _even_grid(axis, times.asi8)
    calendar = find_calendar(times)
    if np.ptp(steps := calendar.steps(times)) <= most:
        axis = replace(axis, places=axis.places_of(calendar.dates(np.arange(steps.max() + 1 + beyond))))
    return axis, steps, calendar.errors(times) > MOST_JITTER


def _even_grid(axis: TimeAxis, places: Array, step: float | None = None) -> Grid:
    """Step 0 follows the last of the places."""
    gaps = np.diff(places)
    usual = step or (np.sort(gaps)[(len(gaps) - 1) // 2].item() if len(gaps) else 1)
    strides = np.round(gaps / usual).astype(np.int64)
    steps = np.cumsum(np.r_[0, strides])
    if places.dtype.kind == "f" and steps[-1]:
        usual = (places[-1] - places[0]) / steps[-1]
    axis = replace(axis, places=places[-1].item() + usual * np.arange(1, FEWEST_DATES + 1))
    return axis, steps - steps[-1] - 1, np.r_[False, np.abs(gaps / usual - strides) > MOST_JITTER]
