"""The smoothers, compiled. The innermost loops run across the bank, so they use the vector registers."""

import numpy as np

from echowell.arrays import Floats
from echowell.engine.smoothers import Bank, Smoothed, Windows
from echowell.runtime.compiling import kernel, part

# A window's scratch space is one array, with a row for each of these.
LEVEL, TREND, NEAR, FAR, HELD_LEVEL, HELD_TREND, ERROR = ROWS = range(7)


def smooth(bank: Bank, windows: Windows, recency: Floats, lead: int) -> Smoothed:
    """Run every smoother over every window, in float32. `recency` weighs the error in each column.

    It uses one core and releases the GIL, so callers give each thread its own windows.
    """
    count, members = len(windows.values), len(bank.level_rates)
    states = np.zeros((count, len(ROWS), members), np.float32)
    seasons = np.empty((*windows.profiles.shape, members), np.float32)
    seasons[:] = windows.profiles[..., None]
    firsts, periods = (np.ascontiguousarray(each, np.int64) for each in (windows.firsts, windows.periods))
    singles = Windows(_single(windows.values), firsts, _single(windows.slopes), periods, seasons)
    _run(Bank(*map(_single, bank)), singles, _single(recency), lead, states)
    return Smoothed(states[:, LEVEL], states[:, TREND], seasons, states[:, NEAR], states[:, FAR])


def _single(array: Floats) -> Floats:
    return np.ascontiguousarray(array, np.float32)


@kernel
def _run(bank: Bank, windows: Windows, recency: Floats, lead: int, states: Floats) -> None:
    """The windows' `profiles` have an axis for the smoothers here, and change in place like the `states`."""
    level_rates, trend_rates, dampings, drift_shares, season_rates = bank
    values, firsts, slopes, periods, all_seasons = windows
    steps, members = values.shape[1], len(level_rates)
    for window in range(len(values)):
        first, slope, seasons, state = firsts[window], slopes[window], all_seasons[window], states[window]
        level, trend, near, far, error = state[LEVEL], state[TREND], state[NEAR], state[FAR], state[ERROR]
        held_level, held_trend = state[HELD_LEVEL], state[HELD_TREND]
        for step in range(first, steps):
            value, weight = values[window, step], recency[step]
            least_rate = np.float32(1 / (step - first + 1))
            for k in range(members):
                error[k] = value
            start = 0
            for period in periods:
                season = seasons[start + (step - steps) % period]
                for k in range(members):
                    error[k] -= season[k]
                start += period
            if step == first:
                for k in range(members):
                    level[k], trend[k] = error[k], slope * np.float32(trend_rates[k] > 0)
                continue
            if step == first + 1 or (steps - step) % lead == 0:
                for k in range(members):
                    held_level[k], held_trend[k] = level[k], trend[k]
            # Short loops over few arrays: the compiler vectorises only if it can check them for overlap.
            for k in range(members):
                held_trend[k] = _flushed(dampings[k] * held_trend[k])
                held_level[k] += held_trend[k] + slope * drift_shares[k]
            for k in range(members):
                far[k] += weight * abs(error[k] - held_level[k])
            for k in range(members):
                trend[k] = _flushed(dampings[k] * trend[k])
                level[k] += trend[k] + slope * drift_shares[k]
            for k in range(members):
                error[k] -= level[k]
                near[k] += weight * abs(error[k])
            for k in range(members):
                level[k] = _flushed(level[k] + max(level_rates[k], least_rate) * error[k])
            for k in range(members):
                trend[k] += trend_rates[k] * error[k]
            start = 0
            for place in range(len(periods)):
                season, rates = seasons[start + (step - steps) % periods[place]], season_rates[place]
                for k in range(members):
                    season[k] += rates[k] * error[k]
                start += periods[place]


@part
def _flushed(value: float) -> float:
    """Over a run of zeros a state decays to subnormal numbers, which are a hundred times as slow."""
    return value if abs(value) > np.float32(1e-20) else np.float32(0)  # type: ignore[return-value]
