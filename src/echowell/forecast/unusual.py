"""Finding the steps that say nothing of a series' future: a spike, a launch, a closure, an unfinished period.

Such a step lies far from the running median and the season, and hardly anything like it has happened at other
times. A running median follows a shift of level, so a shift is not unusual once it has lasted two steps.
"""

import numpy as np
from scipy.ndimage import binary_dilation, label, median_filter

from echowell.arrays import Booleans, Floats, Integers
from echowell.engine import Batch
from echowell.forecast.timeline import Timeline

LATEST_STEPS, FEWEST_STEPS, WIDEST_MEDIAN = 2200, 3, 61
# Only a series whose largest jump is so many times its mean jump is looked at: for a short and a long one.
SHORT_AND_LONG, SUSPECT = (8, 200), (1.5, 6.0)
# An unusual step is off by this many standard deviations, by this share of its size, and by this share of
# the largest departure.
DEVIATIONS, OF_SIZE, OF_LARGEST = 4.5, 0.4, 0.2
# More episodes than these few are the way of the series.
MOST_EPISODES = 3
# A launch is zeros, and then up to so many steps that are under this share of each of the next few.
LAUNCH_STEPS, LAUNCH_SHARE, AFTER_LAUNCH = 3, 0.3, 12
# A slow seller with this many sales has a spike where one is this many times the third largest.
FEWEST_SALES, LARGE_SALE = 8, 4
# A season that is longer than this may return a step early or late, as a year does.
LONG_SEASON = 31
OFTEN = 0.1


def unusual_steps(timeline: Timeline, seasons: tuple[int, ...], lengths: Integers) -> Booleans:
    """(steps, channels), judged on the first `lengths` steps. One with a known cause is spared."""
    batch, found = timeline.values, np.zeros(timeline.values.values.shape, bool)
    for series, channel in np.argwhere(
        _are_suspect(batch.spans(batch.offsets[:-1], batch.offsets[:-1] + lengths), min(seasons, default=1))
    ):
        own = np.arange(lengths[series])[-LATEST_STEPS:]
        with np.errstate(all="ignore"):
            is_unusual = _launch(values := batch.values[batch.offsets[series] + own, channel])
            start = int(is_unusual.sum())
            for _ in range(2):  # One huge spike may hide the others.
                more = _unusual(np.where(is_unusual, np.nan, values)[start:], seasons)
                is_unusual[start:] |= more
                if not more.any():
                    break
        if is_unusual.any():
            marks = timeline.dated(np.array([series]), own[None])[0, :, 1:]
            causes = np.c_[marks, timeline.known.values[timeline.known.offsets[series] + own]]
            is_unusual &= ~_has_cause(is_unusual, values, np.nan_to_num(causes))
            found[batch.offsets[series] + own, channel] = is_unusual
    return found


def _are_suspect(batch: Batch, period: int) -> Booleans:
    """(series, channels): whether one jump, from the last step and the last cycle, dwarfs the others."""
    starts, jumps, times = batch.offsets[:-1], np.full(batch.values.shape, np.nan), batch.times[:, None]
    for lag in {1, period}:
        jumps = np.fmin(
            jumps, np.where(times < lag, np.nan, np.abs(batch.values - np.roll(batch.values, lag, 0)))
        )
    largest = np.fmax.reduceat(jumps * (jumps > OF_SIZE / 2 * np.abs(batch.values)), starts)
    counts = np.add.reduceat(np.isfinite(jumps), starts, dtype=int)
    others = np.add.reduceat(np.nan_to_num(jumps, copy=False), starts) - largest
    return np.asarray(
        (largest * (counts - 1) > np.interp(counts, SHORT_AND_LONG, SUSPECT) * others)
        & (counts >= FEWEST_STEPS - 1)
    )


def _launch(values: Floats) -> Booleans:
    steps, first = np.arange(len(values)), int((values > 0).argmax())
    for end in reversed(range(max(first, 1), min(first + LAUNCH_STEPS + 1, len(values) - 1))):
        if (
            0
            <= np.fmin.reduce(values[:end])
            <= np.fmax.reduce(values[:end])
            < LAUNCH_SHARE * np.fmin.reduce(values[end:][:AFTER_LAUNCH])
        ):
            return steps < end
    return steps < 0


def _unusual(values: Floats, seasons: tuple[int, ...]) -> Booleans:
    if len(ordered := np.sort(values[np.isfinite(values)])) <= FEWEST_STEPS:
        return np.zeros(len(values), bool)
    low, middle, high = ordered[len(ordered) * np.array([1, 5, 9]) // 10]
    if middle == 0:
        return np.asarray((values > LARGE_SALE * ordered[-3]) & ((ordered > 0).sum() >= FEWEST_SALES))
    values = values - (2 * low - high) * (low < 0)  # The season is a factor, so the series must be positive.
    expected = _expected(values, min(seasons, default=1))
    departures = np.where(np.isfinite(values - expected), values - expected, 0)
    sizes, noise = np.abs(departures), 1.48 * np.median(np.abs(departures[np.isfinite(values)]))
    is_far = sizes > max(DEVIATIONS * noise, OF_LARGEST * sizes.max())
    episodes, count = label(binary_dilation(is_far))
    if count > MOST_EPISODES:
        return np.zeros(len(values), bool)
    if sizes[-1] > OF_SIZE / 2 * abs(expected[-1]) and is_far[episodes == episodes[-1]].sum() > 1:
        is_far[episodes == episodes[-1]] = False
    for lag in (each + shift for each in seasons if each > LONG_SEASON for shift in (-1, 0, 1)):
        returns = (departures[lag:] / departures[:-lag] > 1 / 3) & (
            departures[:-lag] / departures[lag:] > 1 / 3
        )
        is_far[lag:] &= ~returns
        is_far[:-lag] &= ~returns
    return np.asarray(is_far & (sizes > OF_SIZE * np.fmax(np.abs(values), np.abs(expected))))


def _expected(values: Floats, period: int) -> Floats:
    """The running median times the median season. A flat season also votes, so a lone spike makes none."""
    steps, width = np.arange(len(values)), int(np.clip(len(values) // 4, 3, WIDEST_MEDIAN))

    def level(series: Floats, width: int) -> Floats:
        seen = np.isfinite(series)
        bridged = np.interp(steps, steps[seen], series[seen]) if seen.any() else np.zeros(len(steps))
        half = min(width, len(steps) - 1) // 2
        return np.asarray(median_filter(bridged, 2 * half + 1)[np.clip(steps, half, len(steps) - 1 - half)])

    season = np.ones(len(values))
    if 1 < period < len(values):
        factors = np.pad(
            values / level(values, max(width, period)), (0, -len(values) % period), constant_values=np.nan
        )
        ordered = np.sort(np.vstack([factors.reshape(-1, period), np.ones(period)]), axis=0)
        middles = (np.isfinite(ordered).sum(axis=0) - np.arange(2)[:, None]) // 2
        season = np.take_along_axis(ordered, middles, axis=0).mean(axis=0)[steps % period]
    return np.asarray(season * level(values / season, width))


def _has_cause(is_unusual: Booleans, values: Floats, columns: Floats) -> Booleans:
    """The steps at which a column stands out, if the series is often unusual when that column does.

    An input that is on half of the time never stands out. So with any input, common values have a cause too.
    """
    low, high = np.nanquantile(values, [OFTEN, 1 - OFTEN])
    is_common = (
        (values > (1 - OF_SIZE) * low) & (values * (1 - OF_SIZE) < high) & np.ptp(columns, axis=0).any()
    )
    departures = np.abs(columns - np.median(columns, axis=0))
    stands_out = departures > DEVIATIONS * 1.48 * np.median(departures, axis=0)
    is_cause = stands_out[is_unusual].sum(axis=0) >= OFTEN * stands_out.sum(axis=0)
    return np.asarray(stands_out[:, is_cause].any(axis=1) | is_common)
