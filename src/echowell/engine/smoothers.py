"""A bank of exponential smoothers: linear reservoirs whose units are a level, a trend and seasons.

    e(t) = y(t) - (l + φ r + d + Σ s(t))        the error of one step ahead
    l   <- l + φ r + d + a e(t)                 the level
    r   <- φ r + b e(t)                         the trend
    s(t) <- s(t) + g e(t)                       for each season, the entry for this step of its cycle

y is the series, d a constant drift, φ the damping, and a, b and g the rates. Over the first n steps, a is
at least 1 / n, so that a slow level starts as a running mean. `reference` specifies `smooth`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.runtime.compiling import kernel, part

# A window's scratch space is one array, with a row for each of these.
LEVEL, TREND, NEAR, FAR, HELD_LEVEL, HELD_TREND, ERROR = ROWS = range(7)


class Bank(NamedTuple):
    """The fixed settings of K smoothers."""

    level_rates: Floats
    """(K,): a."""
    trend_rates: Floats
    """(K,): b. A negative rate makes a surprise fade, and a positive rate makes it grow."""
    dampings: Floats
    """(K,): φ."""
    drift_shares: Floats
    """(K,): the share of a series' slope that is d."""
    season_rates: Floats
    """(seasons, K): g."""


class Windows(NamedTuple):
    """N stretches of series that all end in the last column, and what the smoothers start from."""

    values: Floats
    """(N, steps). Columns before a window's first are not read."""
    firsts: Integers
    """(N,): the column in which each window begins."""
    slopes: Floats
    """(N,): the mean change in a step."""
    periods: Integers
    """(seasons,): the steps in each season."""
    profiles: Floats
    """(N, sum of periods): the seasons side by side, each beginning with the step after the window."""


class Smoothed(NamedTuple):
    """Each smoother's state after the last step, and the weighted sums of its absolute errors."""

    levels: Floats
    """(N, K)."""
    trends: Floats
    """(N, K)."""
    seasons: Floats
    """(N, sum of periods, K), laid out as `Windows.profiles`."""
    near_errors: Floats
    """(N, K): of forecasts one step ahead."""
    far_errors: Floats
    """(N, K): of forecasts that are renewed only every `lead` steps, counted back from the end."""


def reference(bank: Bank, windows: Windows, recency: Floats, lead: int) -> Smoothed:
    """Run every smoother over every window. `recency` weighs the error in each column."""
    steps, starts = windows.values.shape[1], np.cumsum(windows.periods) - windows.periods
    results = []
    for values, first, slope, profile in zip(
        windows.values, windows.firsts, windows.slopes, windows.profiles, strict=True
    ):
        level, near, far = np.zeros((3, len(bank.level_rates)))
        drift, trend = slope * bank.drift_shares, slope * (bank.trend_rates > 0)
        seasons = np.outer(profile, np.ones_like(level))
        for step in range(first, steps):
            slots = starts + (step - steps) % windows.periods
            adjusted = values[step] - seasons[slots].sum(axis=0)
            if step == first:
                level = adjusted
                continue
            if step == first + 1 or (steps - step) % lead == 0:
                held_level, held_trend = level, trend
            held_trend = bank.dampings * held_trend
            held_level = held_level + held_trend + drift
            expected = level + bank.dampings * trend + drift
            error = adjusted - expected
            near = near + recency[step] * np.abs(error)
            far = far + recency[step] * np.abs(adjusted - held_level)
            level = expected + np.maximum(bank.level_rates, 1 / (step - first + 1)) * error
            trend = bank.dampings * trend + bank.trend_rates * error
            seasons[slots] += bank.season_rates * error
        results.append((level, trend, seasons, near, far))
    return Smoothed(*map(np.array, zip(*results, strict=True)))


def smooth(bank: Bank, windows: Windows, recency: Floats, lead: int) -> Smoothed:
    """As `reference`, in float32. It uses one core and releases the GIL."""
    count, members = len(windows.values), len(bank.level_rates)
    single = partial(np.ascontiguousarray, dtype=np.float32)
    states = np.zeros((count, len(ROWS), members), np.float32)
    seasons = np.empty((*windows.profiles.shape, members), np.float32)
    seasons[:] = windows.profiles[..., None]
    firsts, periods = (np.ascontiguousarray(each, np.int64) for each in (windows.firsts, windows.periods))
    singles = Windows(single(windows.values), firsts, single(windows.slopes), periods, seasons)
    _run(Bank(*map(single, bank)), singles, single(recency), lead, np.cumsum(periods) - periods, states)
    return Smoothed(states[:, LEVEL], states[:, TREND], seasons, states[:, NEAR], states[:, FAR])


@kernel
def _run(bank: Bank, windows: Windows, recency: Floats, lead: int, starts: Integers, states: Floats) -> None:
    """The windows' `profiles` have an axis for the smoothers here, and change in place like the `states`.

    Each season begins at its place in `starts`. The innermost loops run across the bank, in vector registers.
    """
    level_rates, trend_rates, dampings, drift_shares, season_rates = bank
    values, firsts, slopes, periods, all_seasons = windows
    steps, members = values.shape[1], len(level_rates)
    for window in range(len(values)):
        first, slope, seasons, state = firsts[window], slopes[window], all_seasons[window], states[window]
        level, trend, near, far, error = state[LEVEL], state[TREND], state[NEAR], state[FAR], state[ERROR]
        held_level, held_trend = state[HELD_LEVEL], state[HELD_TREND]
        for step in range(first, steps):
            weight, least_rate = recency[step], np.float32(1 / (step - first + 1))
            error[:] = values[window, step]
            for place in range(len(periods)):
                season = seasons[starts[place] + (step - steps) % periods[place]]
                for k in range(members):
                    error[k] -= season[k]
            if step == first:
                for k in range(members):
                    level[k], trend[k] = error[k], slope * np.float32(trend_rates[k] > 0)
                continue
            if step == first + 1 or (steps - step) % lead == 0:
                for k in range(members):
                    held_level[k], held_trend[k] = level[k], trend[k]
            for k in range(members):
                held_trend[k] = _flushed(dampings[k] * held_trend[k])
                held_level[k] += held_trend[k] + slope * drift_shares[k]
                far[k] += weight * abs(error[k] - held_level[k])
                damped = _flushed(dampings[k] * trend[k])
                expected = level[k] + (damped + slope * drift_shares[k])
                error[k] -= expected
                near[k] += weight * abs(error[k])
                level[k] = _flushed(expected + max(level_rates[k], least_rate) * error[k])
                trend[k] = damped + trend_rates[k] * error[k]
            for place in range(len(periods)):
                season, rates = seasons[starts[place] + (step - steps) % periods[place]], season_rates[place]
                for k in range(members):
                    season[k] += rates[k] * error[k]


@part
def _flushed(value: float) -> float:
    """Over a run of zeros a state decays to subnormal numbers, which are a hundred times as slow."""
    return value if abs(value) > np.float32(1e-20) else np.float32(0)  # type: ignore[return-value]
