"""Series and their known inputs, read at any step: backwards for lags, forwards for targets."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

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

    def restlessness(self) -> Floats:
        """(series, channels): the mean absolute change in a step."""
        return np.array(
            [np.abs(np.diff(each, axis=0, prepend=each[:1])).mean(axis=0) for each in self.values.sequences()]
        )

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=replace(self.values, values=values))

    def by_channel(self) -> Self:
        """Every channel as a series of its own: all of the first channel's, then the second's."""
        channels = self.values.channels
        return type(self)(
            Batch.of_lengths(self.values.values.T.reshape(-1, 1), np.tile(self.values.lengths, channels)),
            Batch.of_lengths(
                np.tile(self.known.values, (channels, 1)), np.tile(self.known.lengths, channels)
            ),
        )

    def tail(self, steps: int) -> Self:
        """About this many of the latest steps: the ends of as many series as it takes."""
        cut = np.maximum(self.values.lengths - steps, 0)
        count = int(np.searchsorted(np.cumsum(self.values.lengths - cut), steps)) + 1
        chosen = np.unique(np.linspace(0, len(self.values) - 1, count).astype(int))
        values, known = self.values.sequences(), self.known.sequences()
        return type(self)(
            *(Batch.of([each[index][cut[index] :] for index in chosen]) for each in (values, known))
        )
