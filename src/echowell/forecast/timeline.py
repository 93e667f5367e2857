"""Series and their known inputs as one flat batch, read at any step, and the filling of their gaps.

A gap is NaN in the observed timeline. The heads run over a `filled` copy, which carries their state across
the gap, but they learn from and are scored on the observed timeline's `targets` alone.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from echowell.arrays import Booleans, Floats, Integers
from echowell.engine import Batch

# A gap of more steps than this is filled as roughly as the series runs. It is also the width of a local mean.
LONG_GAP = 13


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
    def marks(self) -> int:
        return 0 if self.dates is None else self.dates.shape[1] - 1

    @property
    def columns(self) -> int:
        """The marks and the inputs."""
        return self.marks + self.known.channels

    def known_so_far(self) -> Batch:
        """The inputs at the steps of `values`, without those that run on into the future."""
        starts = self.known.offsets[:-1]
        return self.known.spans(starts, starts + self.values.lengths)

    def dated(self, series: Integers, times: Integers) -> Floats:
        """(series, times, 1 + marks): the rows of `dates`."""
        rows = 0 * times if self.firsts is None else self.firsts[series, None] + np.maximum(times, 0)
        return np.take(
            np.full((1, 1), np.nan) if self.dates is None else self.dates, rows, axis=0, mode="clip"
        )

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
        series, _ = self.locate(steps)
        wanted, last = steps[:, None] + np.arange(1, horizon + 1), self.values.offsets[series + 1, None] - 1
        return np.where((wanted <= last)[..., None], self.values.values[np.minimum(wanted, last)], np.nan)

    def targets(self, steps: Integers, horizon: int) -> Floats:
        """As `ahead`, but NaN from an origin in a gap, whose filled value gives away the next observation."""
        return np.where(np.isnan(self.values.values[steps, None]), np.nan, self.ahead(steps, horizon))

    def inputs(self, steps: Integers, horizon: int) -> Floats:
        """(steps, 1 + horizon, inputs), from each step on. Beyond their end, inputs hold their last value."""
        series, times = self.locate(steps)
        wanted = (self.known.offsets[series] + times)[:, None] + np.arange(horizon + 1)
        return self.known.values[np.minimum(wanted, self.known.offsets[series + 1, None] - 1)]

    def select(self, channels: Integers) -> Self:
        """The timeline with only the given channels, which must be in ascending order."""
        whole = len(channels) == self.values.channels
        return self if whole else self.with_values(self.values.values[:, channels])

    def spans(self, series: Integers, starts: Integers, stops: Integers) -> Self:
        """Each of `series` from its start time to its stop time, with its inputs from the same start."""
        values, known = self.values.offsets[series], self.known.offsets
        return type(self)(
            self.values.spans(values + starts, values + stops),
            self.known.spans(known[series] + starts, known[series + 1]),
            self.dates,
            None if self.firsts is None else self.firsts[series] + starts,
        )

    def latest(self, steps: int) -> Self:
        """The end of every series, from where it has `steps` observed steps to come."""
        offsets, seen = self.values.offsets, np.flatnonzero(np.isfinite(self.values.values).all(axis=1))
        firsts = np.append(0, seen)[np.maximum(np.searchsorted(seen, offsets[1:]) - steps + 1, 0)]
        starts = np.maximum(firsts - offsets[:-1], 0)
        return self.spans(np.arange(len(starts)), starts, self.values.lengths) if starts.any() else self

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=replace(self.values, values=values))

    def with_known(self, known: Floats) -> Self:
        return replace(self, known=replace(self.known, values=known))

    def by_channel(self) -> Self:
        """Every channel as a series of its own: all of the first channel's, then the second's."""
        if (channels := self.values.channels) == 1:
            return self
        values = Batch.of_lengths(self.values.values.T.reshape(-1, 1), np.tile(self.values.lengths, channels))
        known = Batch.of_lengths(
            np.tile(self.known.values, (channels, 1)), np.tile(self.known.lengths, channels)
        )
        return type(self)(
            values, known, self.dates, None if self.firsts is None else np.tile(self.firsts, channels)
        )

    def steps_by_channel(self, steps: Integers) -> Integers:
        """The indices of `steps` in `by_channel`, for each channel in turn."""
        return np.asarray((steps + self.values.steps * np.arange(self.values.channels)[:, None]).ravel())

    def tail(self, steps: int) -> Self:
        """A sample of about `steps` steps in all, made of the ends of evenly spaced series."""
        lengths = self.values.lengths
        cut = np.maximum(lengths - steps, 0)
        chosen = evenly(len(lengths), int(np.searchsorted(np.cumsum(lengths - cut), steps)) + 1)
        return self.spans(chosen, cut[chosen], lengths[chosen])


def evenly(count: int, most: int) -> Integers:
    """Up to `most` evenly spaced indices below `count`."""
    return np.linspace(0, count - 1, max(1, min(count, most))).astype(int)[:count]


def runs(starts: Integers, counts: Integers) -> Integers:
    """`counts` consecutive numbers from each of `starts`, one run after another."""
    return np.asarray(np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts))


def means_of(batch: Batch, rows: Floats | Booleans) -> Floats:
    """For each series of the batch, the mean of its rows."""
    return np.asarray(np.add.reduceat(rows, batch.offsets[:-1], dtype=float) / batch.lengths[:, None])


def naive_errors(batch: Batch, period: int) -> Floats:
    """(series, channels): the mean absolute change over `period` steps, or one step in a shorter series.

    It is NaN in place of 0.
    """
    back = np.repeat(np.where(batch.lengths > period, period, 1), batch.lengths)
    changes = np.abs(batch.values - batch.values[np.arange(batch.steps) - back])
    changes[batch.times < back] = np.nan
    counts = np.add.reduceat(np.isfinite(changes), batch.offsets[:-1], dtype=int)
    means = np.add.reduceat(np.nan_to_num(changes, copy=False), batch.offsets[:-1]) / np.maximum(counts, 1)
    return np.where(means > 0, means, np.nan)


def filled(timeline: Timeline, seasons: tuple[int, ...]) -> Timeline:
    """The timeline without NaN. Inputs are joined by straight lines, and series keep their seasons."""
    values, known = timeline.values.values, _bridged(timeline.known)
    gappy = np.argwhere(np.logical_or.reduceat(np.isnan(values), timeline.values.offsets[:-1]))
    values, offsets = values.copy() if len(gappy) else values, timeline.values.offsets
    for series, channel in gappy:
        column = values[offsets[series] : offsets[series + 1], channel]
        _fill(column, seasons, known[timeline.known.offsets[series] :][: len(column)])
    return timeline.with_values(values).with_known(known)


def _bridged(batch: Batch) -> Floats:
    """The values with straight lines across their gaps, and flat beyond each series' first and last."""
    if not len(gappy := np.flatnonzero(np.isnan(batch.values).any(axis=0))):
        return batch.values
    values = batch.values.copy()
    steps = np.arange(batch.steps)
    starts, stops = batch.offsets[:-1], batch.offsets[1:]
    for column in (values[:, at] for at in gappy):
        seen = np.append(np.flatnonzero(~np.isnan(column)), batch.steps - 1)
        first, last = seen[np.searchsorted(seen, starts)], seen[np.searchsorted(seen[:-1], stops) - 1]
        column[starts], column[stops - 1] = (
            np.where(first < stops, np.nan_to_num(column[at]), 0) for at in (first, last)
        )
        column[:] = np.interp(steps, steps[~np.isnan(column)], column[~np.isnan(column)])
    return values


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
