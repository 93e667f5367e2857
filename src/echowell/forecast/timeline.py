"""Series and their known inputs as one flat batch, read at any step or in windows; and filling their gaps.

A gap is NaN in the observed timeline. The heads run over a `filled` copy, which carries their state across
the gap, but they learn from and are scored on the observed timeline's `targets` alone.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.engine import Batch
from echowell.reservoir.inputs import interpolated
from echowell.runtime import cluster, progress

# A gap of more steps than this is filled as roughly as the series runs. It is also the width of a local mean.
LONG_GAP = 13
# About how many numbers a shard needs while it is worked on.
SHARD_NUMBERS = 2**21


class Shard(NamedTuple):
    """Windows side by side, which one core works on. A window is the latest steps before an origin."""

    windows: Floats
    """(windows, steps): each ends in the last column, with NaN before it begins."""
    known: Floats
    """(windows, steps + horizon, columns): the marks of the calendar, and then the inputs."""
    days: Floats
    """(windows, steps + horizon): as in `Timeline.dates`."""


@dataclass(frozen=True)
class Timeline:
    """Series with their inputs. A step indexes the flat batch `values`, and a time indexes one series."""

    values: Batch
    known: Batch
    """For each series, its inputs, which may run on into the future. It has no channels if there are none."""
    dates: Floats | None = field(default=None, metadata={"saved": False})
    """A row for each date: its days since 1970 on the wall clock, and then any marks. Row 0 has no date."""
    firsts: Integers | None = field(default=None, metadata={"saved": False})
    """For each series, the row of `dates` at its time 0. It is far below 0 for a series without dates."""

    @property
    def lengths(self) -> Integers:
        return self.values.lengths

    @property
    def ends(self) -> Integers:
        """The last step of each series."""
        return self.values.offsets[1:] - 1

    @property
    def marks(self) -> int:
        return 0 if self.dates is None else self.dates.shape[1] - 1

    @property
    def columns(self) -> int:
        """The marks and the inputs."""
        return self.marks + self.known.channels

    @property
    def is_coming(self) -> Booleans:
        """For each row of `known`, whether it lies after its series' last value."""
        return self.known.times >= np.repeat(self.lengths, self.known.lengths)

    def known_so_far(self) -> Batch:
        """The inputs at the steps of `values`, without those that run on into the future."""
        return replace(self.values, values=self.known.values[~self.is_coming])

    def dated(self, series: Integers, times: Integers) -> Floats:
        """(series, times, 1 + marks): the rows of `dates`. An undated step has no day and no marks."""
        if self.dates is None or self.firsts is None:
            return np.tile([np.nan, *np.zeros(self.marks)], (*times.shape, 1))
        return self.dates.take(self.firsts[series, None] + np.maximum(times, 0), axis=0, mode="clip")

    def locate(self, steps: Integers) -> tuple[Integers, Integers]:
        """Each step's series, and its time within that."""
        series = np.searchsorted(self.values.offsets, steps, side="right") - 1
        return series, steps - self.values.offsets[series]

    def behind(self, steps: Integers, lags: int) -> Floats:
        """(steps, lags, channels), ending at each step. Before its start, a series holds its first value."""
        _, times = self.locate(steps)
        return self.values.values[steps[:, None] - np.minimum(np.arange(lags)[::-1], times[:, None])]

    def ahead(self, steps: Integers, horizon: int) -> Floats:
        """(steps, horizon, channels), after each step. NaN beyond the end of its series."""
        wanted, last = steps[:, None] + np.arange(1, horizon + 1), self.ends[self.locate(steps)[0], None]
        return np.where((wanted <= last)[..., None], self.values.values[np.minimum(wanted, last)], np.nan)

    def targets(self, steps: Integers, horizon: int) -> Floats:
        """As `ahead`, but NaN from an origin in a gap, whose filled value gives away the next observation."""
        return np.where(np.isnan(self.values.values[steps, None]), np.nan, self.ahead(steps, horizon))

    def inputs(self, steps: Integers, horizon: int) -> Floats:
        """(steps, 1 + horizon, inputs), from each step on. Beyond their end, inputs hold their last value."""
        series, times = self.locate(steps)
        wanted = (self.known.offsets[series] + times)[:, None] + np.arange(horizon + 1)
        return self.known.values[np.minimum(wanted, self.known.offsets[series + 1, None] - 1)]

    def shard(self, steps: Integers, width: int, horizon: int = 0) -> Shard:
        """The windows of `width` steps that end at each of `steps`. The timeline must have one channel."""
        series, times = self.locate(steps)
        wanted = times[:, None] + np.arange(1 - width, horizon + 1)
        windows = np.where(wanted[:, :width] >= 0, self.behind(steps, width)[..., 0], np.nan)
        starts, stops = self.known.offsets[series, None], self.known.offsets[series + 1, None]
        known = self.known.values[np.clip(starts + wanted, starts, stops - 1)]
        dates = self.dated(series, wanted)
        return Shard(windows, np.dstack([dates[..., 1:], known]), dates[..., 0])

    def over_shards(
        self, work: Callable[[Shard], Iterable[Array]], steps: Integers, window: int, horizon: int, size: int
    ) -> list[Array]:
        """Work on each channel's windows that end at `steps`, on all cores or on a cluster.

        `work` gives arrays of (windows, ...), which come back as (steps, ..., channels). It needs `size`
        numbers for each window, apart from those that grow with the steps behind and ahead.
        """
        timeline, origins, done = self.by_channel(), self.steps_by_channel(steps), []
        width = min(window, int(self.locate(steps)[1].max()) + 1)
        count = max(1, SHARD_NUMBERS // (size + 200 * horizon + 8 * width * (1 + self.columns)))
        groups = np.split(origins, range(count, len(origins), count))
        with progress.stage("Forecasting", len(origins)) as advance:
            for arrays in cluster.in_order(work, (timeline.shard(each, width, horizon) for each in groups)):
                done.append(list(arrays))
                advance(len(done[-1][0]))
        joined = map(np.concatenate, zip(*done, strict=True))
        return [np.moveaxis(each.reshape(-1, len(steps), *each.shape[1:]), 0, -1) for each in joined]

    def select(self, channels: Integers) -> Self:
        return self.with_values(self.values.values[:, channels])

    def spans(self, series: Integers, starts: Integers, stops: Integers) -> Self:
        """Each of `series` from its start time to its stop time, with its inputs from the same start."""
        offsets = self.values.offsets[series]
        values = self.values.spans(offsets + starts, offsets + stops)
        known = self.known.spans(self.known.offsets[series] + starts, self.known.offsets[series + 1])
        firsts = None if self.firsts is None else self.firsts[series] + starts
        return type(self)(values, known, self.dates, firsts)

    def until(self, steps: Integers) -> Self:
        """Each series up to the first of these origins, which is all that every forecast of it may know."""
        (series, times), stops = self.locate(steps), self.lengths
        np.minimum.at(stops, series, times + 1)
        return self if (stops == self.lengths).all() else self.spans(np.arange(len(stops)), 0 * stops, stops)

    def latest(self, steps: int) -> Self:
        """The end of every series, from where it has `steps` observed steps to come."""
        offsets, seen = self.values.offsets, np.flatnonzero(np.isfinite(self.values.values).all(axis=1))
        firsts = np.append(0, seen)[np.maximum(np.searchsorted(seen, offsets[1:]) - steps + 1, 0)]
        starts = np.maximum(firsts - offsets[:-1], 0)
        return self.spans(np.arange(len(starts)), starts, self.lengths) if starts.any() else self

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=replace(self.values, values=values))

    def with_known(self, known: Floats) -> Self:
        return replace(self, known=replace(self.known, values=known))

    def by_channel(self) -> Self:
        """Every channel as a series of its own: all of the first channel's, then the second's."""
        if (channels := self.values.channels) == 1:
            return self
        values = Batch.of_lengths(self.values.values.T.reshape(-1, 1), np.tile(self.lengths, channels))
        firsts = None if self.firsts is None else np.tile(self.firsts, channels)
        return type(self)(values, Batch.of(self.known.sequences() * channels), self.dates, firsts)

    def steps_by_channel(self, steps: Integers) -> Integers:
        """The indices of `steps` in `by_channel`, for each channel in turn."""
        return np.asarray((steps + self.values.steps * np.arange(self.values.channels)[:, None]).ravel())

    def tail(self, steps: int) -> Self:
        """A sample of about `steps` steps in all, made of the ends of evenly spaced series."""
        cut = np.maximum(self.lengths - steps, 0)
        chosen = evenly(len(cut), int(np.searchsorted(np.cumsum(self.lengths - cut), steps)) + 1)
        return self.spans(chosen, cut[chosen], self.lengths[chosen])


def evenly(count: int, most: int) -> Integers:
    """Up to `most` evenly spaced indices below `count`."""
    return np.linspace(0, count - 1, max(1, min(count, most))).astype(int)[:count]


def runs(starts: Integers, counts: Integers) -> Integers:
    """`counts` consecutive numbers from each of `starts`, one run after another."""
    return np.asarray(np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts))


def per_series(operation: np.ufunc, batch: Batch, rows: Array | None = None) -> Array:
    """For each series of the batch, its values or `rows` reduced to one row. `np.add` counts booleans."""
    return np.asarray(operation.reduceat(batch.values if rows is None else rows, batch.offsets[:-1]))


def means_of(batch: Batch, rows: Floats | Booleans) -> Floats:
    """For each series of the batch, the mean of its rows."""
    return np.asarray(per_series(np.add, batch, rows) / batch.lengths[:, None])


def naive_errors(batch: Batch, period: int) -> Floats:
    """(series, channels): the mean absolute change over `period` steps, or one step in a short series."""
    back = np.repeat(np.where(batch.lengths > period, period, 1), batch.lengths)
    changes = np.abs(batch.values - batch.values[np.arange(batch.steps) - back])
    changes[batch.times < back] = np.nan
    counts = per_series(np.add, batch, np.isfinite(changes))
    return np.asarray(per_series(np.add, batch, np.nan_to_num(changes, copy=False)) / np.maximum(counts, 1))


def filled(timeline: Timeline, seasons: tuple[int, ...]) -> Timeline:
    """The timeline without NaN. Inputs are joined by straight lines, and series keep their seasons."""
    if not (np.isnan(timeline.values.values).any() or np.isnan(timeline.known.values).any()):
        return timeline
    values, known = (replace(each, values=each.values.copy()) for each in (timeline.values, timeline.known))
    for inputs in known.sequences() if np.isnan(known.values).any() else ():
        interpolated(inputs)
    for series, channel in np.argwhere(per_series(np.logical_or, values, np.isnan(values.values))):
        column = values.part(series, series + 1).values[:, channel]
        _fill(column, seasons, known.values[known.offsets[series] :][: len(column)])
    return replace(timeline, values=values, known=known)


def _fill(values: Floats, seasons: tuple[int, ...], inputs: Floats) -> None:
    """Fill one channel in place. `inputs` are those of its series."""
    steps, seen, season = np.arange(len(values)), ~np.isnan(values), np.zeros(len(values))
    if not seen.any():
        values[:] = 0
        return

    def bridged() -> Floats:
        return np.asarray(np.interp(steps, steps[seen], (values - season)[seen]))

    gaps = np.flatnonzero(np.diff(seen, prepend=True, append=True)).reshape(-1, 2)
    long_gaps = gaps[gaps[:, 1] - gaps[:, 0] > LONG_GAP]
    # The first estimate of a season is bent by the straight line beside a long gap, so it is refined.
    for period in [period for period in seasons if seen.sum() >= 2 * period] * (3 if len(long_gaps) else 1):
        rest, phases = (bridged() - uniform_filter1d(bridged(), period))[seen], steps[seen] % period
        counts = np.maximum(np.bincount(phases, minlength=period), 1)
        season += (np.bincount(phases, rest, period) / counts)[steps % period]
    adjusted = bridged()
    if len(long_gaps):
        _roughen(adjusted, seen, long_gaps, inputs)
    values[~seen] = np.clip(adjusted + season, values[seen].min(), values[seen].max())[~seen]


def _roughen(values: Floats, seen: Booleans, gaps: Integers, inputs: Floats) -> None:
    """Give each (start, stop) gap the series' level, its inputs' effect, and the earlier noise, mirrored.

    The smoothers judge their rates and errors on whatever they run over, and would take a straight line for
    a series without noise, on which inputs have no effect.
    """
    observed, inputs = np.flatnonzero(seen), inputs - inputs[0]
    columns = np.column_stack([values, inputs, np.ones(len(values))])
    sums = uniform_filter1d(columns * seen[:, None], LONG_GAP, axis=0, mode="constant")[seen]
    means = sums[:, :-1] / sums[:, -1:]
    departures = columns[seen, :-1] - means
    # A smooth input hardly departs from its local mean, so a ridge keeps its effect from being mere chance.
    rows = np.vstack([departures[:, 1:], np.diag(inputs.std(axis=0))])
    effects = np.linalg.lstsq(rows, np.pad(departures[:, 0], (0, inputs.shape[1])))[0]
    levels, noise = (each[:, 0] - each[:, 1:] @ effects for each in (means, departures))
    smooth = np.interp(np.arange(len(values)), observed, levels) + inputs @ effects
    for start, stop in gaps:
        backwards = np.searchsorted(observed, start) - 1 - np.arange(stop - start)
        values[start:stop] = smooth[start:stop] + noise.take(backwards, mode="wrap")
