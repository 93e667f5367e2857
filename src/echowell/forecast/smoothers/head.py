"""The average of all families of smoothers, corrected by one readout for the whole panel.

    forecast(h) = average(h) + scale · w · features(h)

The features say how parts of the bank disagree with the average, in units of the series' own scale. So
the readout learns such things as that this panel's trends last, or that its medians beat its means.

    limit(h) = forecast(h) + quantile · spread(h) · h^growth · swing(h)

The smoothers' equations give the spread. The quantiles and the growth are those of the panel's errors.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from echowell.arrays import Floats, Integers
from echowell.engine.smoothers import Windows
from echowell.forecast.smoothers.effects import Effects
from echowell.forecast.smoothers.families import (
    TRENDS,
    FamilyForecasts,
    counts,
    members,
    profiles,
    recency,
    repeated,
    run_family,
    slopes,
)
from echowell.forecast.timeline import Timeline
from echowell.forecast.windows import Shard, forecast_windows

LONGEST_SEASON = 100_000
# A window holds at least this many steps, cycles of the shortest season, and cycles of the longest.
WINDOW_STEPS, SHORTEST_CYCLES, LONGEST_CYCLES = 200, 20, 5
# A series comes to count as a slow seller between these shares of zeros, if they are scattered: if it
# switches to and from zero at between these shares of the rate that chance would give.
INTERMITTENT, SCATTERED = (0.1, 0.3), (0.2, 0.4)
# Between these shares of zeros even a slow level is too quick, and a mean that fades by the sale is used.
RARE, HALF_LIFE_SALES = (0.6, 0.85), 12
# Which of the disagreements is that of the slow levels.
SLOW_LEVELS = 3 + len(TRENDS)
# A window with fewer steps leans on the panel for the size of its errors.
STEPS_FOR_SPREAD = 8
# In expected errors. A series that the bank forecasts almost exactly has nothing to learn from the panel.
MOST_CORRECTION = 4.0
# A season that moves the series by less than this is no reason for intervals to narrow.
LEAST_SWING = 0.1
SEASON_PRICE, LOG_PRICE = 1.2, 1.0
# The log of a forecast may rise this far above the highest in its window.
MOST_LOG_RISE = 2.0
MOST_DISAGREEMENT = 8.0
# The evidence of a family that cannot run on a window. It is finite, so that it can be added to.
ABSENT = -1e12


class Outlook(NamedTuple):
    """The bank's forecast of each window before the readout corrects it, in the windows' own units."""

    forecasts: Floats
    """(windows, horizon)."""
    disagreements: Floats
    """(windows, horizon, alternatives): other forecasts less `forecasts`, divided by `scales`."""
    scales: Floats
    """(windows, 1): the recent mean change over a season."""
    spreads: Floats
    """(windows, horizon): the mean absolute error to expect, apart from the season."""
    swings: Floats
    """(windows, horizon): the factor by which the season raises the series, and its errors with it."""
    seasonal: Floats
    """(windows, horizon): the part of `forecasts` that is the seasons."""
    sizes: Floats
    """(windows, 1): the mean absolute value."""
    steps: Integers
    """(windows, 1): how many steps each holds."""


@dataclass(frozen=True)
class SmootherHead:
    seasons: tuple[int, ...]
    reach: int
    """The steps ahead that the readout learnt. Later steps get the last step's correction."""
    effects: Effects
    weights: Floats
    ridge: float
    usual_error: float
    """The panel's median error one step ahead, as a share of a series' size."""
    growth: float
    quantiles: Floats
    """Evenly spaced quantiles of the signed errors, each divided by its expected size."""
    fewest_cycles: float = 2.0
    """The cycles of a season that a window must hold. Below 2, a short window's ends count too."""

    @property
    def window(self) -> int:
        """The latest steps of a series that are read."""
        shortest, longest = min(self.seasons, default=1), max(self.seasons, default=1)
        return max(WINDOW_STEPS, SHORTEST_CYCLES * shortest, LONGEST_CYCLES * longest)

    @property
    def feature_count(self) -> int:
        """A height, and four for each alternative: the bank's parts, kinds of family, and naive rules."""
        seasons = len(self.seasons)
        return 4 * ((len(TRENDS) + 6) + (3 + seasons) + (3 + seasons)) + 1

    @property
    def shard_size(self) -> int:
        return len(members(len(self.seasons)).bank.level_rates) * (40 + sum(self.seasons) // 2)

    def medians(self, timeline: Timeline, steps: Integers, horizon: int) -> Floats:
        """(steps, horizon, channels)."""
        return np.asarray(self.predict(timeline, steps, horizon, np.array([0.5]))[1])

    def predict(self, timeline: Timeline, steps: Integers, horizon: int, levels: Floats) -> Floats:
        """(1 + levels, steps, horizon, channels): the mean, and the quantiles. The timeline has no gaps."""
        return self._over(partial(self._predicted, levels), timeline, steps, horizon)

    def season(self, timeline: Timeline, steps: Integers, horizon: int) -> Floats:
        """(steps, horizon, channels): the part of the bank's forecast that is its seasons."""
        return np.asarray(
            self._over(lambda shard: _outlook(shard, self).seasonal[None], timeline, steps, horizon)[0]
        )

    def factors(self, levels: Floats) -> Floats:
        """How many expected errors the quantiles lie from the median."""
        factors = np.interp(levels, np.linspace(0, 1, len(self.quantiles)), self.quantiles)
        return np.where(factors * (levels - 0.5) > 0, factors, 0)

    def look(self, shard: Shard) -> tuple[Outlook, Floats]:
        """The bank's outlook, and the readout's features: (windows, horizon, features)."""
        outlook = _outlook(shard, self)
        horizon = outlook.forecasts.shape[1]
        ahead = np.sqrt(np.minimum(np.arange(1, horizon + 1) / self.reach, 1), dtype=np.float32)
        gaps = outlook.disagreements.astype(np.float32)
        gaps = np.dstack([gaps, np.tanh(gaps)])
        # Only near zero does the height vary: there, an intermittent series' median lies below its mean.
        height = np.clip(outlook.forecasts / outlook.scales, -2, 2).astype(np.float32)
        return outlook, np.dstack([gaps, gaps * ahead[:, None], height])

    def finish(self, outlook: Outlook, features: Floats) -> tuple[Floats, Floats]:
        """The corrected forecasts, and their expected errors, which shrink only with the season."""
        ahead = np.arange(1, features.shape[1] + 1)
        own = np.minimum((outlook.steps - 1) / (STEPS_FOR_SPREAD - 1), 1)
        spreads = own * outlook.spreads + (1 - own) * self.usual_error * outlook.sizes * np.sqrt(ahead)
        most = MOST_CORRECTION * spreads
        forecasts = outlook.forecasts + np.clip(outlook.scales * (features @ self.weights), -most, most)
        spreads = np.maximum.accumulate(spreads * np.minimum(ahead, self.reach) ** self.growth, axis=1)
        is_seasonal = np.ptp(outlook.swings[:, : self.reach], axis=1, keepdims=True) > LEAST_SWING
        return forecasts, spreads * np.where(is_seasonal, outlook.swings, 1)

    def _over(
        self, function: Callable[[Shard], Floats], timeline: Timeline, steps: Integers, horizon: int
    ) -> Floats:
        return forecast_windows(
            function, timeline, steps, (self.window, horizon), self.shard_size + 200 * horizon
        )

    def _predicted(self, levels: Floats, shard: Shard) -> Floats:
        outlook, features = self.look(shard)
        medians, errors = self.finish(outlook, features)
        means = medians + errors * (self.quantiles.mean() - np.median(self.quantiles))
        quantiles = medians + np.multiply.outer(self.factors(levels), errors)
        return np.concatenate([_for_slow_sellers(means, shard.windows, outlook)[None], quantiles])


def _for_slow_sellers(means: Floats, windows: Floats, outlook: Outlook) -> Floats:
    """A slow seller's median says little of its mean, which slow levels and its rate of sales follow."""
    zeros = (windows == 0).sum(axis=1, keepdims=True) / outlook.steps
    switches = np.diff(windows == 0).sum(axis=1, keepdims=True) / outlook.steps
    scatter = np.interp(switches / (2 * zeros * (1 - zeros) + 1e-9), SCATTERED, (0, 1))
    weights = 0.5 ** (np.cumsum(windows[:, ::-1] > 0, axis=1)[:, ::-1] / HALF_LIFE_SALES)
    rates = np.nansum(weights * windows, axis=1) / np.nansum(weights + 0 * windows, axis=1)
    slow = outlook.forecasts + outlook.scales * outlook.disagreements[..., SLOW_LEVELS]
    slow += np.interp(zeros, RARE, (0, 1)) * (rates[:, None] - slow)
    return np.asarray(means + np.interp(zeros, INTERMITTENT, (0, 1)) * scatter * (slow - means))


def _outlook(shard: Shard, head: SmootherHead) -> Outlook:
    """Run and average the families."""
    windows, known, seasons, effects = shard.windows, shard.known, head.seasons, head.effects
    width, period = windows.shape[1], min(seasons, default=1)
    sizes = np.nansum(np.abs(windows) / counts(windows)[:, None], axis=1, keepdims=True)
    sizes[sizes == 0] = 1
    values = windows / sizes
    effect = effects.of(values, known, period, logged=False)
    positive = np.flatnonzero(np.nanmin(values, axis=1) > 0)
    families = list(_families(values, np.arange(len(values)), effect, head, logged=False))
    if len(positive):
        logs = np.log(values[positive])
        log_effect = effects.of(logs, known[positive], period, logged=True)
        families += _families(logs, positive, log_effect, head, logged=True)

    forecasts, evidence, spreads, cycles = _aligned(families, len(values))
    logged, seasonal = np.array([(family.logged, family.seasons) for family in families]).T
    swings = np.where(logged[:, None, None] & (cycles > 0), cycles, 1)
    cycles = np.where(logged[:, None, None], forecasts[:, :, 0] * (1 - 1 / swings), cycles)
    shares = softmax(evidence, axis=0)[..., None]
    averages = (shares * forecasts).sum(axis=0)
    others = list(averages.transpose(1, 0, 2)[1:])
    for kind in logged == 0, logged == 1, *(seasonal == count for count in range(len(seasons) + 1)):
        favoured = softmax(evidence[..., 0] + ABSENT / 1e3 * ~kind[:, None], axis=0)
        others.append((favoured[..., None] * forecasts[:, :, 0]).sum(axis=0))
    plain, average = values - effect[:, :width], averages[:, 0]
    others += [naive + effect[:, width:] for naive in _naive(plain, seasons, average.shape[1])]

    scales = _scales(plain, period)
    gaps = np.nan_to_num((np.stack(others, axis=2) - average[..., None]) / scales[..., None])
    return Outlook(
        average * sizes,
        np.clip(gaps, -MOST_DISAGREEMENT, MOST_DISAGREEMENT),
        scales * sizes,
        (shares[:, :, 0] * spreads).sum(axis=0) * sizes,
        (shares[:, :, 0] * swings).sum(axis=0),
        (shares[:, :, 0] * cycles).sum(axis=0) * sizes,
        sizes,
        counts(windows)[:, None],
    )


class _Family(NamedTuple):
    rows: Integers
    logged: bool
    seasons: int
    results: FamilyForecasts
    """In the series' units, even if `logged`, but then with `seasonal` as a factor."""


def _families(
    values: Floats, rows: Integers, effect: Floats, head: SmootherHead, *, logged: bool
) -> Iterator[_Family]:
    """Run a family without seasons, then one more for each season, on the windows that hold enough of it.

    The smoothers are judged one step ahead, and up to a season ahead.
    """
    seasons, lead = head.seasons, min([head.reach, *head.seasons])
    width, steps, horizon = values.shape[1], counts(values), effect.shape[1] - values.shape[1]
    weights = recency(values, min(seasons, default=1))
    plain, coming = values - effect[:, :width], effect[:, width:]
    # The kernel works in float32, so it is given departures from the last value, as shares of the range.
    last, ranges = plain[:, -1:], (np.nanmax(plain, axis=1) - np.nanmin(plain, axis=1))[:, None] + 1e-12
    plain, ceilings = (plain - last) / ranges, np.nanmax(values, axis=1) + MOST_LOG_RISE
    # Errors are compared in the series' own units: an error in the log counts times the value.
    mean_logs = np.nansum(values * weights, axis=1) / np.maximum(weights.sum(axis=1), 1)
    prices = np.log(ranges[:, 0]) + logged * (mean_logs + LOG_PRICE / steps)
    adjusted, profile, firsts = plain.copy(), np.zeros((len(values), sum(seasons))), width - steps
    for count, period in enumerate((0, *seasons)):
        held = np.flatnonzero(steps >= max(head.fewest_cycles * period, period + 2 * bool(period)))
        end = sum(seasons[:count])
        if not len(held):
            return
        if period:
            season, free_numbers = profiles(adjusted[held], period, to_ends=head.fewest_cycles < 2)
            profile[held, end - period : end] = season
            adjusted[held] -= repeated(season, width)
            prices[held] += SEASON_PRICE * free_numbers / steps[held]
        periods = np.array(seasons[:count], int)
        start = Windows(plain[held], firsts[held], slopes(adjusted[held]), periods, profile[held, :end])
        forecasts, evidence, spreads, seasonal = run_family(start, prices[held], weights[held], lead, horizon)
        forecasts = forecasts * ranges[held, None] + (last + coming)[held, None]
        spreads, seasonal = spreads * ranges[held], seasonal * ranges[held]
        if logged:
            forecasts = np.exp(np.minimum(forecasts, ceilings[held, None, None]))
            seasonal = np.exp(np.clip(seasonal, -MOST_LOG_RISE, MOST_LOG_RISE))
            spreads *= forecasts[:, 0] / seasonal
        yield _Family(rows[held], logged, count, FamilyForecasts(forecasts, evidence, spreads, seasonal))


def _aligned(families: list[_Family], windows: int) -> FamilyForecasts:
    """Every family's results on every window, with an axis in front for the family."""
    shapes = [(len(families), windows, *each.shape[1:]) for each in families[0].results]
    whole = FamilyForecasts(*map(np.zeros, shapes))
    whole.evidence[:] = ABSENT
    for place, family in enumerate(families):
        for all_windows, some in zip(whole, family.results, strict=True):
            all_windows[place, family.rows] = some
    return whole


def _naive(values: Floats, seasons: tuple[int, ...], horizon: int) -> Iterator[Floats]:
    """The last value, each last cycle, and the recent mean and median. NaN where a window is too short."""
    for period in 1, *seasons:
        last_cycle = values[:, np.maximum(np.arange(horizon) % period - period, -values.shape[1])]
        yield np.where(counts(values)[:, None] >= period, last_cycle, np.nan)
    period = min(seasons, default=1)
    yield np.nanmean(values[:, -max(period, 4) :], axis=1, keepdims=True)
    # NaN is sorted last. `nanmedian` would take the rows one at a time.
    ordered = np.sort(values[:, -max(3 * period, 8) :], axis=1)
    middles = (counts(ordered)[:, None] - np.arange(2)) // 2
    yield np.take_along_axis(ordered, middles, axis=1).mean(axis=1, keepdims=True)


def _scales(values: Floats, period: int) -> Floats:
    recent = values[:, -max(60, 5 * period) :]
    changes = [np.abs(recent[:, lag:] - recent[:, :-lag]) for lag in (1, period)]
    near, seasonal = (np.nansum(each, axis=1) / np.maximum(counts(each), 1) for each in changes)
    least = 1e-3 * (np.nanmax(values, axis=1) - np.nanmin(values, axis=1)) + 1e-12
    return np.asarray(np.where(counts(recent) > period + 3, seasonal, near) + least)[:, None]
