"""What smoothers start from: a window's slope, and its profile over a season."""

from typing import NamedTuple

import numpy as np

from echowell.arrays import Array, Floats, Integers

# Each cycle counts this much less than the next, since seasons change.
CYCLE_DECAY = 0.85
# Fewer steps than this say little of a slope, which is then scaled down.
STEPS_FOR_SLOPE = 6
TINY = 1e-30


class Harmonics(NamedTuple):
    """The Fourier coefficients of each window's mean cycle, beside how much the cycles disagree on them."""

    coefficients: Array
    """(windows, period // 2 + 1), complex."""
    noise: Floats
    """The variance of each coefficient."""
    cycles: Floats
    """(windows, 1): how many were seen."""


def counts(windows: Floats) -> Integers:
    """The steps in each window."""
    return np.asarray(np.isfinite(windows).sum(axis=1))


def slopes(windows: Floats) -> Floats:
    """The mean of the least-squares slope, which suits noise, and the mean step, which suits a walk."""
    steps, width = counts(windows), windows.shape[1]
    times = (np.arange(width) - width + (steps[:, None] + 1) / 2) * np.isfinite(windows)
    fitted = np.nansum(times * windows, axis=1) / np.maximum(np.square(times).sum(axis=1), TINY)
    stepped = np.nansum(np.diff(windows), axis=1) / np.maximum(steps - 1, 1)
    return np.asarray((fitted + stepped) / 2 * np.clip((steps - 2) / (STEPS_FOR_SLOPE - 2), 0, 1))


def by_cycle(windows: Floats, period: int) -> Floats:
    """(windows, cycles, period, ...): each cycle begins at the phase of the step after the window."""
    padding = [(0, 0), (-windows.shape[1] % period, 0), *[(0, 0)] * (windows.ndim - 2)]
    padded = np.pad(windows, padding, constant_values=np.nan)
    return padded.reshape(len(windows), -1, period, *windows.shape[2:])


def harmonics(windows: Floats, period: int, decay: float = 1.0) -> Harmonics:
    """Of the departures from a centred moving average. Each window must hold two cycles."""
    width, edge = windows.shape[1], period // 2
    sums = np.pad(np.nancumsum(windows, axis=1), ((0, 0), (1, 0)))
    means = (sums[:, period:] - sums[:, :-period]) / period
    if period % 2 == 0:
        means = (means[:, 1:] + means[:, :-1]) / 2
    rest = np.full(windows.shape, np.nan)
    # The product is NaN where the average reaches back before the window.
    rest[:, edge : width - edge] = (
        windows[:, edge : width - edge] - means + 0 * windows[:, : width - 2 * edge]
    )
    cycles = by_cycle(rest, period)
    seen = np.isfinite(cycles)
    weights = seen * decay ** np.arange(cycles.shape[1])[::-1, None]
    mean = np.nansum(cycles * weights, axis=1) / np.maximum(weights.sum(axis=1), TINY)
    count = seen.sum(axis=(1, 2))[:, None] / period
    scatter = np.square(np.abs(np.fft.rfft(np.where(seen, cycles - mean[:, None], 0)))).sum(axis=1)
    return Harmonics(np.fft.rfft(mean), scatter / (np.maximum(count - 1, 1 / period) * count), count)


def profiles(windows: Floats, period: int) -> tuple[Floats, Floats]:
    """Each window's season, (windows, period), and how many free numbers that amounts to.

    Every harmonic is shrunk by its own share of noise. So a long season comes out smooth unless it has
    peaks that really return, and no season at all comes out nearly flat.
    """
    from scipy.ndimage import uniform_filter1d

    coefficients, noise, _ = harmonics(windows, period, CYCLE_DECAY)
    noise = uniform_filter1d(noise[:, 1:], 3 + period // 24 * 2, axis=1)
    kept = np.clip(1 - noise / np.maximum(np.square(np.abs(coefficients[:, 1:])), TINY), 0, 1)
    shrunk = np.pad(coefficients[:, 1:] * kept, ((0, 0), (1, 0)))
    return np.fft.irfft(shrunk, period), kept.mean(axis=1) * (period - 1)


def repeated(profile: Floats, width: int) -> Floats:
    """(windows, width): a profile at each column of its window."""
    return profile[:, np.arange(-width, 0) % profile.shape[1]]
