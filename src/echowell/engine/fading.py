"""Fading means: leaky units that skip missing steps, with one unit for each place in a cycle.

    m(t) = m(t - period) + (y(t) - m(t - period)) max(1 / timescale, 1 / n)

n counts the values that the unit has seen, so it starts as a running mean. Where y(t) is NaN, the unit keeps
its state, which is NaN before the first value. `reference` specifies `fading_means`.
"""

import numpy as np

from echowell.arrays import Floats
from echowell.runtime.compiling import kernel


def reference(series: Floats, timescale: float, period: int = 1) -> Floats:
    means = np.empty(series.shape)
    for phase in range(period):
        mean, count = np.zeros((2, len(series)))
        for step in range(phase, series.shape[1], period):
            count += (seen := ~np.isnan(series[:, step]))
            mean += np.where(seen, series[:, step] - mean, 0) / np.clip(count, 1, timescale)
            means[:, step] = np.where(count > 0, mean, np.nan)
    return means


def fading_means(series: Floats, timescale: float, period: int = 1) -> Floats:
    """The state after each step of the (series, steps), in float32. The timescale is in cycles."""
    means = np.array(series, np.float32, order="C")
    _fade(means, np.float32(1 / timescale), period)
    return means


@kernel
def _fade(series: Floats, rate: np.float32, period: int) -> None:
    zero, one = np.float32(0), np.float32(1)
    for values in series:
        for phase in range(period):
            mean, count = zero, zero
            for step in range(phase, len(values), period):
                if not np.isnan(values[step]):
                    count += one
                    mean += (values[step] - mean) * max(rate, one / count)
                    # Over a run of zeros a mean decays to subnormal numbers, which are far slower.
                    mean = mean if abs(mean) > 1e-20 else zero
                values[step] = mean if count else np.nan
