"""Windows: the latest steps before each origin, side by side, in shards that cores or a cluster work on."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.forecast.timeline import Timeline
from echowell.runtime import cluster, progress

Result = TypeVar("Result")
# About how many numbers a shard needs while it is worked on.
SHARD_NUMBERS = 2**21


class Shard(NamedTuple):
    windows: Floats
    """(windows, steps): each ends in the last column, with NaN before it begins."""
    known: Floats
    """(windows, steps + horizon, columns): the marks of the calendar, and then the inputs."""
    days: Floats
    """(windows, steps + horizon): as in `Timeline.dates`."""


def shard_of(timeline: Timeline, steps: Integers, width: int, horizon: int) -> Shard:
    """The windows of `width` steps that end at each of `steps`, in a timeline of one channel."""
    series, times = timeline.locate(steps)
    wanted = times[:, None] + np.arange(1 - width, horizon + 1)
    windows = np.where(wanted[:, :width] >= 0, timeline.behind(steps, width)[..., 0], np.nan)
    starts, ends = timeline.known.offsets[series, None], timeline.known.offsets[series + 1, None]
    known = timeline.known.values[np.clip(starts + wanted, starts, ends - 1)]
    dates = timeline.dated(series, wanted)
    return Shard(windows, np.dstack([dates[..., 1:], known]), dates[..., 0])


def over_shards(
    function: Callable[[Shard], Result],
    timeline: Timeline,
    steps: Integers,
    shape: tuple[int, int],
    size: int,
) -> Iterator[Result]:
    """The function's result for the windows that end at `steps`, on all cores or on a cluster.

    The timeline has one channel. `shape` is the most steps behind and the steps ahead. The function needs
    `size` numbers for each window, apart from those that grow with its steps.
    """
    width, columns = min(shape[0], int(timeline.locate(steps)[1].max()) + 1), timeline.columns
    count = max(1, SHARD_NUMBERS // (size + 8 * width * (1 + columns)))
    firsts = range(0, len(steps), count)
    return cluster.in_order(
        function, (shard_of(timeline, steps[at : at + count], width, shape[1]) for at in firsts)
    )


def forecast_windows(
    function: Callable[[Shard], Floats],
    timeline: Timeline,
    steps: Integers,
    shape: tuple[int, int],
    size: int,
) -> Floats:
    """(parts, steps, horizon, channels), from a function that gives (parts, windows, horizon)."""
    each_step, done = timeline.steps_by_channel(steps), []
    with progress.stage("Forecasting", len(each_step)) as advance:
        for parts in over_shards(function, timeline.by_channel(), each_step, shape, size):
            done.append(parts)
            advance(parts.shape[1])
    return np.concatenate(done, axis=1).reshape(len(done[0]), -1, len(steps), shape[1]).transpose(0, 2, 3, 1)
