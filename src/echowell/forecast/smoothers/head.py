"""The bank's average, corrected by one readout for the whole panel.

    forecast(h) = average(h) + scale · w · features(h)

The features say how parts of the bank disagree with the average, in units of the series' own scale. So
the readout learns such things as that this panel's trends last, or that its medians beat its means.

    limit(h) = forecast(h) + quantile · spread(h) · h^growth · swing(h)

The smoothers' equations give the spread. The quantiles and the growth are those of the panel's errors.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.forecast.smoothers.effects import Effects
from echowell.forecast.smoothers.families import members
from echowell.forecast.smoothers.outlook import Outlook, alternative_count, outlook
from echowell.forecast.timeline import Timeline
from echowell.runtime import cluster, progress

Result = TypeVar("Result")
LONGEST_SEASON = 100_000
# A window holds at least this many steps, cycles of the shortest season, and cycles of the longest.
WINDOW_STEPS, SHORTEST_CYCLES, LONGEST_CYCLES = 200, 20, 5
# About how many numbers a shard of windows needs while it is worked on.
SHARD_NUMBERS = 2**21
# A window with fewer steps leans on the panel for the size of its errors.
STEPS_FOR_SPREAD = 8
# In expected errors. A series that the bank forecasts almost exactly has nothing to learn from the panel.
MOST_CORRECTION = 4.0
# A season that moves the series by less than this is no reason for intervals to narrow.
LEAST_SWING = 0.1


class Shard(NamedTuple):
    windows: Floats
    known: Floats
    """(windows, steps + horizon, inputs)."""


class Prediction(NamedTuple):
    """The head's forecasts and their expected errors. Each array is (windows, horizon)."""

    forecasts: Floats
    spreads: Floats
    """The mean absolute error to expect, apart from the season."""
    swings: Floats
    """The factor by which the season raises the error."""


@dataclass(frozen=True)
class SmootherHead:
    seasons: tuple[int, ...]
    reach: int
    """The steps ahead that the readout learnt. Later steps get the last step's correction."""
    effects: Effects
    weights: Floats
    ridge: float
    usual_error: float
    """The panel's median error one step ahead, as a share of a series' size."""
    growth: float
    quantiles: Floats
    """Evenly spaced quantiles of the signed errors, each divided by its expected size."""

    @property
    def window(self) -> int:
        """The latest steps of a series that are read."""
        shortest, longest = min(self.seasons, default=1), max(self.seasons, default=1)
        return max(WINDOW_STEPS, SHORTEST_CYCLES * shortest, LONGEST_CYCLES * longest)

    @property
    def feature_count(self) -> int:
        return 4 * alternative_count(len(self.seasons)) + 1

    def predict(
        self,
        timeline: Timeline,
        steps: Integers,
        horizon: int,
        coverage: float | None,
        title: str = "Forecasting",
    ) -> Floats:
        """(parts, steps, horizon, channels): the forecast and, given a coverage, its two limits."""
        factors, each_step, done = np.zeros(1), timeline.steps_by_channel(steps), []
        if coverage is not None:
            levels = np.linspace(0, 1, len(self.quantiles))
            lower, upper = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], levels, self.quantiles)
            factors = np.array([0, min(lower, 0), max(upper, 0)])
        with progress.stage(title, len(each_step)) as advance:
            for part in self.over_shards(self._predicted, timeline.by_channel(), each_step, horizon):
                done.append(part.forecasts + np.multiply.outer(factors, part.spreads * part.swings))
                advance(len(part.forecasts))
        by_channel = np.concatenate(done, axis=1).reshape(len(factors), -1, len(steps), horizon)
        return by_channel.transpose(0, 2, 3, 1)

    def over_shards(
        self, function: Callable[[Shard], Result], timeline: Timeline, steps: Integers, horizon: int
    ) -> Iterator[Result]:
        """The function's result for the windows that end at these steps, on all cores or on a cluster.

        The timeline has one channel.
        """
        inputs = timeline.known.channels
        width = min(self.window, int(timeline.locate(steps)[1].max()) + 1)
        states = len(members(len(self.seasons)).bank.level_rates) * (40 + sum(self.seasons) // 2)
        count = max(1, SHARD_NUMBERS // (states + 200 * horizon + 8 * width * (1 + inputs)))
        shards = (
            shard_of(timeline, steps[first : first + count], width, horizon)
            for first in range(0, len(steps), count)
        )
        return cluster.in_order(function, shards)

    def look(self, shard: Shard) -> tuple[Outlook, Floats]:
        """The bank's outlook, and the readout's features: (windows, horizon, features)."""
        lead = min([self.reach, *self.seasons])
        seen = outlook(shard.windows, shard.known, self.seasons, lead, self.effects)
        horizon = seen.forecasts.shape[1]
        ahead = np.sqrt(np.minimum(np.arange(1, horizon + 1) / self.reach, 1), dtype=np.float32)
        gaps = seen.disagreements.astype(np.float32)
        gaps = np.dstack([gaps, np.tanh(gaps)])
        # Only near zero does the height vary: there, an intermittent series' median lies below its mean.
        height = np.clip(seen.forecasts / seen.scales, -2, 2).astype(np.float32)
        return seen, np.dstack([gaps, gaps * ahead[:, None], height])

    def finish(self, seen: Outlook, features: Floats) -> Prediction:
        """The outlook, corrected by the readout, with spreads that never shrink."""
        ahead = np.arange(1, features.shape[1] + 1)
        own = np.minimum((seen.steps - 1) / (STEPS_FOR_SPREAD - 1), 1)
        spreads = own * seen.spreads + (1 - own) * self.usual_error * seen.sizes * np.sqrt(ahead)
        most = MOST_CORRECTION * spreads
        forecasts = seen.forecasts + np.clip(seen.scales * (features @ self.weights), -most, most)
        spreads = np.maximum.accumulate(spreads * np.minimum(ahead, self.reach) ** self.growth, axis=1)
        is_seasonal = np.ptp(seen.swings[:, : self.reach], axis=1, keepdims=True) > LEAST_SWING
        return Prediction(forecasts, spreads, np.where(is_seasonal, seen.swings, 1))

    def _predicted(self, shard: Shard) -> Prediction:
        return self.finish(*self.look(shard))


def shard_of(timeline: Timeline, steps: Integers, width: int, horizon: int) -> Shard:
    """The windows of `width` steps that end at each of `steps`, in a timeline of one channel."""
    series, times = timeline.locate(steps)
    has_begun = np.arange(width)[::-1] <= times[:, None]
    windows = np.where(has_begun, timeline.behind(steps, width)[..., 0], np.nan)
    starts, ends = timeline.known.offsets[series, None], timeline.known.offsets[series + 1, None]
    places = np.clip(starts + times[:, None] + np.arange(1 - width, horizon + 1), starts, ends - 1)
    return Shard(windows, timeline.known.values[places])
