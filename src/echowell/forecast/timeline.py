"""Series and their known inputs as one flat batch, read at any step, and the filling of their gaps."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from echowell.arrays import Floats, Integers
from echowell.engine import Batch


@dataclass(frozen=True)
class Timeline:
    """A step is a place in the flat batch `values`."""

    values: Batch
    known: Batch
    """For each series, its inputs, which may run on into the future. It has no channels if there are none."""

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

    def inputs(self, steps: Integers, horizon: int) -> Floats:
        """(steps, 1 + horizon, inputs), from each step on. Beyond their end, inputs hold their last value."""
        series, times = self.locate(steps)
        wanted = (self.known.offsets[series] + times)[:, None] + np.arange(horizon + 1)
        return self.known.values[np.minimum(wanted, self.known.offsets[series + 1, None] - 1)]

    def select(self, channels: Integers) -> Self:
        """Only these ascending channels."""
        whole = len(channels) == self.values.channels
        return self if whole else self.with_values(self.values.values[:, channels])

    def spans(self, series: Integers, starts: Integers, stops: Integers) -> Self:
        """These series between these times, with their inputs from the same start."""
        values, known = self.values.offsets[series], self.known.offsets
        return type(self)(
            self.values.spans(values + starts, values + stops),
            self.known.spans(known[series] + starts, known[series + 1]),
        )

    def latest(self, steps: int) -> Self:
        """At most this many of the latest steps of every series."""
        lengths = self.values.lengths
        if lengths.max() <= steps:
            return self
        return self.spans(np.arange(len(lengths)), np.maximum(lengths - steps, 0), lengths)

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=replace(self.values, values=values))

    def by_channel(self) -> Self:
        """Every channel as a series of its own: all of the first channel's, then the second's."""
        if (channels := self.values.channels) == 1:
            return self
        return type(self)(
            Batch.of_lengths(self.values.values.T.reshape(-1, 1), np.tile(self.values.lengths, channels)),
            Batch.of_lengths(
                np.tile(self.known.values, (channels, 1)), np.tile(self.known.lengths, channels)
            ),
        )

    def steps_by_channel(self, steps: Integers) -> Integers:
        """Where these steps are in `by_channel`: once for each channel."""
        return np.asarray((steps + self.values.steps * np.arange(self.values.channels)[:, None]).ravel())

    def tail(self, steps: int) -> Self:
        """About this many of the latest steps: the ends of as many series as it takes."""
        lengths = self.values.lengths
        cut = np.maximum(lengths - steps, 0)
        chosen = evenly(len(lengths), int(np.searchsorted(np.cumsum(lengths - cut), steps)) + 1)
        return self.spans(chosen, cut[chosen], lengths[chosen])


def evenly(count: int, most: int) -> Integers:
    """At most this many of the places from 0 to `count`, evenly spread."""
    return np.linspace(0, count - 1, max(1, min(count, most))).astype(int)[:count]


def runs(starts: Integers, counts: Integers) -> Integers:
    """`counts` consecutive numbers from each of `starts`, one run after another."""
    return np.asarray(np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts))


def means_of(batch: Batch, rows: Floats) -> Floats:
    """For each series of the batch, the mean of its rows."""
    return np.asarray(np.add.reduceat(rows, batch.offsets[:-1]) / batch.lengths[:, None])


def filled(timeline: Timeline, seasons: tuple[int, ...]) -> Timeline:
    """The timeline without NaN. Inputs get no season."""
    return Timeline(_filled_batch(timeline.values, seasons), _filled_batch(timeline.known, ()))


def _filled_batch(batch: Batch, seasons: tuple[int, ...]) -> Batch:
    gappy = np.argwhere(np.logical_or.reduceat(np.isnan(batch.values), batch.offsets[:-1]))
    values = batch.values.copy() if len(gappy) else batch.values
    for series, channel in gappy:
        _fill(values[batch.offsets[series] : batch.offsets[series + 1], channel], seasons)
    return replace(batch, values=values)


def _fill(values: Floats, seasons: tuple[int, ...]) -> None:
    steps, seen, season = np.arange(len(values)), ~np.isnan(values), np.zeros(len(values))
    if not seen.any():
        values[:] = 0
        return

    def bridged() -> Floats:
        return np.asarray(np.interp(steps, steps[seen], (values - season)[seen]))

    for period in (period for period in seasons if seen.sum() >= 2 * period):
        rest, phases = (bridged() - uniform_filter1d(bridged(), period))[seen], steps[seen] % period
        counts = np.maximum(np.bincount(phases, minlength=period), 1)
        season += (np.bincount(phases, rest, period) / counts)[steps % period]
    values[~seen] = np.clip(bridged() + season, values[seen].min(), values[seen].max())[~seen]
