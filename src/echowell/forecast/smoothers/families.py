"""One family of smoothers: a grid of rates and trends, on a series or its log, with some of its seasons.

    weight(k) ∝ exp(-n (log error(k) + price(k)) / TEMPERATURE)

error is the geometric mean of smoother k's recent absolute errors one step and several steps ahead, and
n is the number of steps that count as recent. The price charges for a trend and for a season's free numbers.
"""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from echowell.arrays import Array, Booleans, Floats, Integers

if TYPE_CHECKING:
    from echowell.engine.smoothers import Bank, Windows

LEVEL_RATES = 0.02, 0.06, 0.12, 0.2, 0.3, 0.45, 0.7, 1.0
# The trend's rate as a share of the level's, its damping, and the share of the slope that is kept as drift.
# Under the last trend, most of an error fades away.
TRENDS = (0, 0, 0), (0, 0, 0.5), (0, 0, 1), (0.05, 0.98, 0), (0.2, 0.9, 0), (0.5, 0.8, 0), (-0.18, 0.8, 0)
# The rates for a single season. For several, pairs of the shortest season's rate and the others' rate.
SEASON_RATES = (0.0, 0.12, 0.3, 0.8)
SEASONS_RATES = (0.0, 0.0), (0.12, 0.12), (0.3, 0.0), (0.0, 0.4), (0.3, 0.4), (0.8, 0.0)
# The whole bank is averaged in four ways, and then each part of it.
AVERAGES, TEMPERATURE = 4 + len(TRENDS) + 3, 4.0
TREND_PRICE, DRIFT_PRICE = 1.5, 1.0
# Errors below this share of a window's range are the rounding of float32.
LEAST_ERROR = 1e-6
# Each cycle counts this much less than the next, since seasons change.
CYCLE_DECAY, SHORT_CYCLES = 0.85, 2.5
# Fewer steps than this say little of a slope, which is then scaled down.
STEPS_FOR_SLOPE = 6
TINY = 1e-30


class Family(NamedTuple):
    """A family's averages of its smoothers: of the whole bank first, and then of its parts."""

    forecasts: Floats
    """(windows, averages, horizon)."""
    evidence: Floats
    """(windows, averages): the log of the mean weight, by which families are compared."""
    spreads: Floats
    """(windows, horizon): the mean absolute error to expect of the first average."""
    seasonal: Floats
    """(windows, horizon): the part of the first average that is its seasons."""


@cache
def members(seasons: int) -> tuple["Bank", Booleans]:
    """The bank, and its (parts, K) parts: each kind of trend, slow levels, quick levels and quick seasons."""
    from echowell.engine.smoothers import Bank  # Numba is slow to import.

    season_rates: list[tuple[float, ...]] = [(own, *[other] * (seasons - 1)) for own, other in SEASONS_RATES]
    if seasons < 2:
        season_rates = [(rate,) for rate in SEASON_RATES] if seasons else [()]
    settings = [
        (kind, level, level * trend, damping, drift, *rates)
        for kind, (trend, damping, drift) in enumerate(TRENDS)
        for rates in season_rates
        for level in LEVEL_RATES
    ]
    grid = np.array(settings).T
    kinds, levels, rates = grid[0], grid[1], grid[5:]
    quick_seasons = rates.max(axis=0) > 0.2 if seasons else levels > 0
    parts = [*(kinds == kind for kind in range(len(TRENDS))), levels < 0.15, levels > 0.6, quick_seasons]
    # A quick level leaves less of each error for the seasons, or the two together would be unstable.
    return Bank(levels, grid[2], grid[3], grid[4], rates * (1 - 0.9 * levels)), np.array(parts)


def run_family(windows: "Windows", prices: Floats, weights: Floats, lead: int, horizon: int) -> Family:
    """Run the family over the windows. Errors count by their `weights`, and `prices` add to their logs."""
    from echowell.engine.smoothers import smooth

    bank, parts = members(len(windows.periods))
    smoothed = smooth(bank, windows, weights.max(axis=0), lead)
    mass, steps = np.maximum(weights.sum(axis=1, keepdims=True), 1), counts(windows.values)[:, None]
    price = prices[:, None] + (TREND_PRICE * (bank.dampings > 0) + DRIFT_PRICE * bank.drift_shares) / steps
    errors = np.array([smoothed.near_errors, smoothed.far_errors])
    near, far = ((np.log(errors / mass + LEAST_ERROR) + price) * mass / TEMPERATURE).astype(np.float32)
    both = (near + far) / 2
    # The whole bank; the same with more trust in its best; by each error alone; and each part.
    costs = np.stack([both, 4 * both, near, far, *(np.where(part, both, np.inf) for part in parts)], axis=1)
    least = costs.min(axis=2, keepdims=True)
    shares = np.exp(np.maximum(least - costs, -40, out=costs), out=costs)
    total = shares.sum(axis=2, keepdims=True)
    shares /= total
    evidence = (np.log(total / costs.shape[2]) - least)[..., 0]

    # Forecasts are linear in the states, so the states are averaged, whatever the horizon.
    ahead, dampings = np.arange(1, horizon + 1), np.unique(bank.dampings)
    has_damping = (bank.dampings[:, None] == dampings).astype(np.float32)
    reaches = np.cumsum(dampings[:, None] ** ahead, axis=1)  # How far a trend of 1 goes with each damping.
    drifts = (shares @ bank.drift_shares.astype(np.float32) * windows.slopes[:, None])[..., None]
    trends = shares @ (smoothed.trends[..., None] * has_damping)
    trended = shares @ smoothed.levels[..., None] + drifts * ahead + trends @ reaches
    seasonal = np.zeros(trended.shape)
    for start, period in zip(np.cumsum(windows.periods) - windows.periods, windows.periods, strict=True):
        coming = smoothed.seasons[:, start : start + min(period, horizon)]
        seasonal += (shares @ coming.transpose(0, 2, 1))[..., (ahead - 1) % period]

    # Errors grow with the steps ahead: each surprise moves later steps, and the slope is unsure.
    whole = shares[:, 0]
    carried = (whole @ bank.level_rates)[:, None] + (whole * bank.trend_rates) @ has_damping @ reaches
    drifting = carried**2 * (ahead - 1) ** 2 / steps
    for rates, period in zip(bank.season_rates, windows.periods, strict=True):
        carried += (whole @ rates)[:, None] * (ahead % period == 0)
    growth = np.sqrt(1 + np.cumsum(carried**2, axis=1) - carried**2 + drifting)
    error = (whole * smoothed.near_errors).sum(axis=1, keepdims=True) / mass
    return Family(trended + seasonal, evidence, error * growth, seasonal[:, 0])


def counts(windows: Floats) -> Integers:
    """The steps in each window."""
    return np.asarray(np.isfinite(windows).sum(axis=1))


def slopes(windows: Floats) -> Floats:
    """Averages the least-squares slope, which suits noise, and the mean step, which suits a random walk."""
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


def harmonics(
    windows: Floats, period: int, decay: float = 1.0, gaps: Booleans | None = None, *, to_ends: bool = False
) -> tuple[Array, Floats, Floats]:
    """The Fourier coefficients of each window's mean cycle, their variance, and how many cycles were seen.

    The cycles are taken about a centred moving average, outside `gaps`, and a window must hold more than one.
    With `to_ends`, a short window keeps the half cycles at its ends, where the average is held flat.
    """
    width, edge = windows.shape[1], period // 2
    sums = np.pad(np.nancumsum(windows, axis=1), ((0, 0), (1, 0)))
    means = (sums[:, period:] - sums[:, :-period]) / period
    if period % 2 == 0:
        means = (means[:, 1:] + means[:, :-1]) / 2
    rest = np.full(windows.shape, np.nan)
    # The product is NaN where the average reaches back before the window.
    rest[:, edge : width - edge] = windows[:, edge : width - edge] - means + 0 * windows[:, : means.shape[1]]
    if to_ends and len(short := np.flatnonzero(counts(windows) < SHORT_CYCLES * period)):
        nearest = np.clip(np.arange(width) - edge, width - counts(windows)[short, None], means.shape[1] - 1)
        rest[short] = windows[short] - np.take_along_axis(means[short], nearest, axis=1)
    cycles = by_cycle(rest if gaps is None else np.where(gaps, np.nan, rest), period)
    seen = np.isfinite(cycles)
    weights = seen * decay ** np.arange(cycles.shape[1])[::-1, None]
    mean = np.nansum(cycles * weights, axis=1) / np.maximum(weights.sum(axis=1), TINY)
    count = seen.sum(axis=(1, 2))[:, None] / period
    scatter = np.square(np.abs(np.fft.rfft(np.where(seen, cycles - mean[:, None], 0)))).sum(axis=1)
    return np.fft.rfft(mean), scatter / (np.maximum(count - 1, 1 / period) * count), count


def profiles(
    windows: Floats, period: int, gaps: Booleans | None = None, *, to_ends: bool = False
) -> tuple[Floats, Floats]:
    """Each window's season, (windows, period), and how many free numbers that amounts to.

    Every harmonic is shrunk by its own share of noise. So a long season comes out smooth unless it has
    peaks that really return, and no season at all comes out nearly flat.
    """
    coefficients, noise, _ = harmonics(windows, period, CYCLE_DECAY, gaps, to_ends=to_ends)
    noise = uniform_filter1d(noise[:, 1:], 3 + period // 24 * 2, axis=1)
    kept = np.clip(1 - noise / np.maximum(np.square(np.abs(coefficients[:, 1:])), TINY), 0, 1)
    shrunk = np.pad(coefficients[:, 1:] * kept, ((0, 0), (1, 0)))
    return np.fft.irfft(shrunk, period), kept.mean(axis=1) * (period - 1)


def repeated(profile: Floats, width: int) -> Floats:
    """(windows, width): a profile at each column of its window."""
    return profile[:, np.arange(-width, 0) % profile.shape[1]]
