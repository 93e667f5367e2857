"""A bank of exponential smoothers: linear reservoirs whose units are a level, a trend and seasons.

    e(t) = y(t) - (l + φ r + d + Σ s(t))        the error of one step ahead
    l   <- l + φ r + d + a e(t)                 the level
    r   <- φ r + b e(t)                         the trend
    s(t) <- s(t) + g e(t)                       for each season, the entry for this step of its cycle

y is the series, d a constant drift, φ the damping, and a, b and g the rates. Over the first n steps, a is
at least 1 / n, so that a slow level starts as a running mean. `recurrence` specifies `compiled`.
"""

from echowell.engine.smoothers.bank import Bank, Smoothed, Windows

__all__ = ["Bank", "Smoothed", "Windows"]
