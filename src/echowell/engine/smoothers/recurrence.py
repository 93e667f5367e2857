"""The smoothers in plain NumPy. The tests hold the compiled kernel to this."""

import numpy as np

from echowell.arrays import Floats
from echowell.engine.smoothers import Bank, Smoothed, Windows


def smooth(bank: Bank, windows: Windows, recency: Floats, lead: int) -> Smoothed:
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
