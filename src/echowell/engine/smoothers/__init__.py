"""A bank of exponential smoothers: linear reservoirs whose units are a level, a trend and seasons.

    e(t) = y(t) - (l + φ r + d + Σ s(t))        the error of one step ahead
    l   <- l + φ r + d + a e(t)                 the level
    r   <- φ r + b e(t)                         the trend
    s(t) <- s(t) + g e(t)                       for each season, the entry for this step of its cycle

y is the series, d a constant drift, φ the damping, and a, b and g the rates. Over the first n steps, a is
at least 1 / n, so that a slow level starts as a running mean. `recurrence` specifies `compiled`.
"""

from typing import NamedTuple

from echowell.arrays import Floats, Integers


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
