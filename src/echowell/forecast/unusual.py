"""Finding the steps that say nothing of a series' future: a spike, a launch, a closure, an unfinished period.

Such a step lies far from the running median and the season, and hardly anything like it has happened at other
times. A running median follows a shift of level, so a shift is not unusual once it has lasted two steps.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import binary_dilation, median_filter

from echowell.arrays import Booleans, Floats, Integers
from echowell.engine import Batch
from echowell.forecast.smoothers.families import by_cycle, repeated
from echowell.forecast.timeline import Timeline, per_series
from echowell.reservoir.inputs import interpolated

LATEST_STEPS, FEWEST_STEPS, WIDEST_MEDIAN, GROUP_VALUES = 2200, 3, 61, 100_000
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


def unusual_steps(timeline: Timeline, seasons: tuple[int, ...], origins: Integers) -> Booleans:
    """(steps, channels), up to each series' first origin. A step with a known cause is not unusual."""
    batch, found = timeline.values, np.zeros(timeline.values.values.shape, bool)
    lengths = (seen := timeline.until(origins)).lengths
    series, channels = np.nonzero(_are_suspect(seen.values, min(seasons, default=1)))
    stops, counts = batch.offsets[series] + lengths[series], np.minimum(lengths[series], LATEST_STEPS)
    after_launch = counts.copy()
    for rows, steps in _by_length(stops, counts):
        launches = _launch_steps(batch.values[steps, channels[rows, None]])
        found[steps, channels[rows, None]] = np.arange(steps.shape[1]) < launches[:, None]
        after_launch[rows] -= launches
    for rows, steps in _by_length(stops, after_launch):
        values = batch.values[steps, channels[rows, None]]
        is_unusual = _unusual(values, seasons)
        if (again := is_unusual.any(axis=1)).any():  # One huge spike may hide the others.
            is_unusual[again] |= _unusual(np.where(is_unusual, np.nan, values)[again], seasons)
        found[steps, channels[rows, None]] = is_unusual
    for own, channel in np.argwhere(per_series(np.logical_or, batch, found) & bool(timeline.columns)):
        times = np.arange(lengths[own])[-LATEST_STEPS:]
        marks, steps = timeline.dated(own[None], times[None])[0, :, 1:], batch.offsets[own] + times
        causes = np.nan_to_num(np.c_[marks, timeline.known.values[timeline.known.offsets[own] + times]])
        found[steps, channel] &= ~_has_cause(found[steps, channel], batch.values[steps, channel], causes)
    return found


def _by_length(stops: Integers, counts: Integers) -> Iterator[tuple[Integers, Integers]]:
    """Groups of equally long stretches, which are judged together: their places, and their steps."""
    for count in np.unique(counts):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count // GROUP_VALUES):
            yield rows, stops[rows, None] + np.arange(-count, 0)


def _are_suspect(batch: Batch, period: int) -> Booleans:
    """(series, channels): whether one jump, from the last step and the last cycle, dwarfs the others."""
    jumps, times = np.full(batch.values.shape, np.nan), batch.times[:, None]
    for lag in {1, period}:
        changes = np.abs(batch.values - np.roll(batch.values, lag, axis=0))
        np.fmin(jumps, changes, out=jumps, where=times >= lag)
    largest = per_series(np.fmax, batch, jumps * (jumps > OF_SIZE / 2 * np.abs(batch.values)))
    counts = per_series(np.add, batch, np.isfinite(jumps))
    others = per_series(np.add, batch, np.nan_to_num(jumps, copy=False)) - largest
    dwarfs = largest * (counts - 1) > np.interp(counts, SHORT_AND_LONG, SUSPECT) * others
    return np.asarray(dwarfs & (counts >= FEWEST_STEPS - 1))


def _launch_steps(values: Floats) -> Integers:
    """For each row, how many of its first steps are a launch."""
    counts, firsts = np.arange(1, values.shape[1] - 1), (values > 0).argmax(axis=1, keepdims=True)
    lowest, highest = (each.accumulate(values, axis=1)[:, :-2] for each in (np.fmin, np.fmax))
    padded = np.pad(values[:, 1:], ((0, 0), (0, AFTER_LAUNCH - 1)), constant_values=np.nan)
    following = np.fmin.reduce(sliding_window_view(padded, AFTER_LAUNCH, axis=1), axis=2)[:, :-1]
    is_launch = (lowest >= 0) & (highest < LAUNCH_SHARE * following)
    return np.asarray((counts * is_launch).max(axis=1, where=counts <= firsts + LAUNCH_STEPS, initial=0))


@np.errstate(all="ignore")
def _unusual(values: Floats, seasons: tuple[int, ...]) -> Booleans:
    """For (series, steps), which steps are unusual."""
    ordered, counts = np.sort(values, axis=1), np.isfinite(values).sum(axis=1, keepdims=True)
    ranks = np.c_[counts * [1, 5, 9] // 10, np.maximum(counts - 3, 0)]
    low, middle, high, third_largest = np.take_along_axis(ordered, ranks, axis=1).T[..., None]
    has_sold = (values > 0).sum(axis=1, keepdims=True) >= FEWEST_SALES
    is_large_sale = (values > LARGE_SALE * third_largest) & has_sold

    values = values - (2 * low - high) * (low < 0)  # The season is a factor, so the series must be positive.
    expected = _expected(values, min(seasons, default=1))
    departures = np.where(np.isfinite(values - expected), values - expected, 0)
    sizes = np.abs(departures)
    noise = 1.48 * np.nanmedian(np.where(np.isnan(values) & (counts > 0), np.nan, sizes), 1, keepdims=True)
    is_far = sizes > np.maximum(DEVIATIONS * noise, OF_LARGEST * sizes.max(axis=1, keepdims=True))
    is_near_one = binary_dilation(is_far, np.ones((1, 3)))
    episodes = np.cumsum(np.diff(is_near_one, prepend=False) & is_near_one, axis=1)
    goes_on = is_far & (episodes == episodes[:, -1:]) & is_near_one[:, -1:]
    is_shift = (goes_on.sum(axis=1) > 1) & (sizes[:, -1] > OF_SIZE / 2 * np.abs(expected[:, -1]))
    is_far &= (episodes[:, -1:] <= MOST_EPISODES) & ~(goes_on & is_shift[:, None])
    for lag in (each + shift for each in seasons if each > LONG_SEASON for shift in (-1, 0, 1)):
        ratios = departures[:, lag:] / departures[:, :-lag]
        returns = (ratios > 1 / 3) & (ratios < 3)
        is_far[:, lag:] &= ~returns
        is_far[:, :-lag] &= ~returns
    is_far &= sizes > OF_SIZE * np.fmax(np.abs(values), np.abs(expected))
    return np.asarray(np.where(middle == 0, is_large_sale, is_far) & (counts > FEWEST_STEPS))


def _expected(values: Floats, period: int) -> Floats:
    """The running median times the median season. A flat season also votes, so a lone spike makes none."""
    count, length = values.shape
    width, season = int(np.clip(length // 4, 3, WIDEST_MEDIAN)), np.ones_like(values)

    def level(rows: Floats, width: int) -> Floats:
        bridged = interpolated(np.where(np.isfinite(rows), rows, np.nan).T).T
        half = min(width, length - 1) // 2
        # SciPy is far quicker along a single axis. The ends, where the rows mix, are not used.
        medians = median_filter(bridged.ravel(), 2 * half + 1).reshape(rows.shape)
        return np.asarray(medians[:, np.clip(np.arange(length), half, length - 1 - half)])

    if 1 < period < length:
        factors = by_cycle(values / level(values, max(width, period)), period)
        factors = np.hstack([np.where(np.isinf(factors), np.nan, factors), np.ones((count, 1, period))])
        season = repeated(np.nanmedian(factors, axis=1), length)
    return np.asarray(season * level(values / season, width))


def _has_cause(is_unusual: Booleans, values: Floats, columns: Floats) -> Booleans:
    """The steps at which a column stands out, if the series is often unusual when that column does.

    An input that is on half of the time never stands out. So with any input, common values have a cause too.
    """
    low, high = np.nanquantile(values, [OFTEN, 1 - OFTEN])
    is_common = (values > (1 - OF_SIZE) * low) & (values * (1 - OF_SIZE) < high)
    departures = np.abs(columns - np.median(columns, axis=0))
    stands_out = departures > DEVIATIONS * 1.48 * np.median(departures, axis=0)
    is_cause = stands_out[is_unusual].sum(axis=0) >= OFTEN * stands_out.sum(axis=0)
    return np.asarray(stands_out[:, is_cause].any(axis=1) | (is_common & np.ptp(columns, axis=0).any()))
