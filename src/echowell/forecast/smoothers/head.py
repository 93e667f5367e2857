"""The average of all families of smoothers, corrected by one readout for the whole panel.

    forecast(h) = average(h) + scale · w · features(h)

The features say how parts of the bank disagree with the average, in units of the series' own scale. So
the readout learns such things as that this panel's trends last, or that its medians beat its means.

    limit(h) = forecast(h) + quantile · spread(h) · h^growth · swing(h)

The smoothers' equations give the spread. The quantiles and the growth are those of the panel's errors.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from echowell.arrays import Floats, Integers
from echowell.forecast.smoothers import families
from echowell.forecast.smoothers.families import AVERAGES, TRENDS, Family, counts
from echowell.forecast.timeline import Shard, Timeline

LONGEST_SEASON = 100_000
# A window holds at least this many steps, cycles of the shortest season, and cycles of the longest.
WINDOW_STEPS, SHORTEST_CYCLES, LONGEST_CYCLES = 200, 20, 5
# A series comes to count as a slow seller between these shares of zeros, if they are scattered: if it
# switches to and from zero at between these shares of the rate that chance would give.
INTERMITTENT, SCATTERED = (0.1, 0.3), (0.2, 0.4)
# Between these shares of zeros even a slow level is too quick, and a mean that fades by the sale is used.
RARE, HALF_LIFE_SALES = (0.6, 0.85), 12
# Which of the features is that of the slow levels.
SLOW_LEVELS = 3 + len(TRENDS)
# A window with fewer steps leans on the panel for the size of its errors.
STEPS_FOR_SPREAD = 8
# In expected errors. A series that the bank forecasts almost exactly has nothing to learn from the panel.
MOST_CORRECTION = 4.0
# A season that moves the series by less than this is no reason for intervals to narrow.
LEAST_SWING = 0.1
# Errors count half after this many steps, or cycles if that is longer.
HALF_LIFE, HALF_LIFE_CYCLES = 36, 4
SEASON_PRICE, LOG_PRICE = 1.2, 1.0
# The log of a forecast may rise this far above the highest in its window.
MOST_LOG_RISE = 2.0
MOST_DISAGREEMENT = 8.0
# The evidence of a family that cannot run on a window. It is finite, so that it can be added to.
ABSENT = -1e12
LEVEL_RATE, REACH = 0.3, 1.5


class Outlook(NamedTuple):
    """The bank's forecast of each window before the readout corrects it, in the windows' own units."""

    forecasts: Floats
    """(windows, horizon)."""
    features: Floats
    """(windows, horizon, features). The first are other forecasts less `forecasts`, divided by `scales`."""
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
class Effects:
    """What inputs that are known in advance, such as promotions and prices, do to each series.

        effect(t) = β · x(t),    β = β₀ + (XᵀX + Λ)⁻¹ Xᵀ(y - X β₀)

    x is the inputs, each divided by its largest size in the window, and then a bend of each, so that a mild
    day can beat a cold and a hot one. y is the series as a share of its mean size, or the log of that, so
    that effects are in proportion. X and y are surprises: departures from their own recent level and season.
    β₀ is the panel's usual β, to which Λ holds a series that has seen little of an input.
    """

    sizes: Floats
    """(inputs,): each input's usual size, for a series in whose window it was always 0."""
    usual: Floats
    """(2, 2 inputs): β₀ for series as they are, and for their logs."""
    stiffness: Floats
    """(2 inputs,): the diagonal of Λ."""
    reaches: Floats | None = None
    """(inputs,): the widest range of x in any series. An input is followed to half as far again."""

    def of(self, windows: Floats, known: Floats, period: int, logged: bool) -> Floats:
        """The (windows, steps + horizon) effect of the (windows, steps + horizon, inputs) `known` inputs."""
        if not len(self.sizes):
            return np.zeros(known.shape[:2])
        inputs = own_scale(known[..., : len(self.sizes)], windows, self.sizes, self.reaches)
        usual = self.usual[int(logged)]
        rows, targets = surprises(windows, inputs, period)
        gram = rows.transpose(0, 2, 1) @ rows + np.diag(self.stiffness)
        own = np.linalg.solve(gram, rows.transpose(0, 2, 1) @ (targets - rows @ usual)[..., None])
        return np.asarray((inputs @ (usual[:, None] + own))[..., 0])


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
        return 1 + 4 * (AVERAGES - 1 + 2 * (3 + len(self.seasons)))

    @property
    def shard_size(self) -> int:
        return len(families.members(len(self.seasons))[0].level_rates) * (40 + sum(self.seasons) // 2)

    def predict(self, timeline: Timeline, steps: Integers, horizon: int, levels: Floats) -> Floats:
        """(1 + levels, steps, horizon, channels): the mean, and the quantiles. The timeline has no gaps."""
        work = partial(self._predicted, levels)
        return np.array(timeline.over_shards(work, steps, self.window, horizon, self.shard_size))

    def season(self, timeline: Timeline, steps: Integers, horizon: int) -> Floats:
        """(steps, horizon, channels): the part of the bank's forecast that is its seasons."""
        shape = self.window, horizon, self.shard_size
        return timeline.over_shards(lambda shard: [self.look(shard).seasonal], steps, *shape)[0]

    def factors(self, levels: Floats) -> Floats:
        """How many expected errors the quantiles lie from the median."""
        factors = np.interp(levels, np.linspace(0, 1, len(self.quantiles)), self.quantiles)
        return np.where(factors * (levels - 0.5) > 0, factors, 0)

    def look(self, shard: Shard) -> Outlook:
        """Run the families and average them. A family that cannot run on a window has no evidence there."""
        windows, seasons, period = shard.windows, self.seasons, min(self.seasons, default=1)
        width, horizon = windows.shape[1], shard.known.shape[1] - windows.shape[1]
        sizes = np.nansum(np.abs(windows) / counts(windows)[:, None], axis=1, keepdims=True)
        sizes[sizes == 0] = 1
        values = windows / sizes
        effect = self.effects.of(values, shard.known, period, logged=False)
        forms = [(np.arange(len(values)), values, effect)]
        if len(positive := np.flatnonzero(np.nanmin(values, axis=1) > 0)):
            logs = np.log(values[positive])
            forms.append((positive, logs, self.effects.of(logs, shard.known[positive], period, logged=True)))

        # Each family is on the values or on their logs, and has the first few of the seasons.
        is_log, season_count = np.indices((len(forms), 1 + len(seasons))).reshape(2, -1)
        evidence = np.full((len(is_log), len(values), AVERAGES), ABSENT)
        forecasts = np.zeros((*evidence.shape, horizon))
        spreads, cycles = np.zeros((2, len(is_log), len(values), horizon))
        for logged, (rows, form, its_effect) in enumerate(forms):
            for count, (held, family) in enumerate(_families(self, form, its_effect, bool(logged))):
                place = logged * (1 + len(seasons)) + count, rows[held]
                forecasts[place], evidence[place], spreads[place], cycles[place] = family
        swings = np.where(is_log[:, None, None] & (cycles > 0), cycles, 1)
        cycles = np.where(is_log[:, None, None], forecasts[:, :, 0] * (1 - 1 / swings), cycles)
        shares = softmax(evidence, axis=0)[..., None]
        spread, swing, cycle = ((shares[:, :, 0] * each).sum(axis=0) for each in (spreads, swings, cycles))
        average, *others = (shares * forecasts).sum(axis=0).transpose(1, 0, 2)

        for kind in is_log == 0, is_log == 1, *(season_count == count for count in range(1 + len(seasons))):
            favoured = softmax(evidence[..., 0] + ABSENT / 1e3 * ~kind[:, None], axis=0)
            others.append((favoured[..., None] * forecasts[:, :, 0]).sum(axis=0))
        plain = values - effect[:, :width]
        others += [naive + effect[:, width:] for naive in _naive(plain, seasons, horizon)]
        scales, steps = _scales(plain, period), counts(windows)[:, None]
        features = _features(average / scales, np.stack(others, axis=2) / scales[..., None], self.reach)
        average, scales, spread, cycle = (each * sizes for each in (average, scales, spread, cycle))
        return Outlook(average, features, scales, spread, swing, cycle, sizes, steps)

    def finish(self, outlook: Outlook) -> tuple[Floats, Floats]:
        """The corrected forecasts, and their expected errors, which shrink only with the season."""
        ahead = np.arange(1, outlook.forecasts.shape[1] + 1)
        own = np.minimum((outlook.steps - 1) / (STEPS_FOR_SPREAD - 1), 1)
        spreads = own * outlook.spreads + (1 - own) * self.usual_error * outlook.sizes * np.sqrt(ahead)
        corrections, most = outlook.scales * (outlook.features @ self.weights), MOST_CORRECTION * spreads
        spreads = np.maximum.accumulate(spreads * np.minimum(ahead, self.reach) ** self.growth, axis=1)
        is_seasonal = np.ptp(outlook.swings[:, : self.reach], axis=1, keepdims=True) > LEAST_SWING
        spreads *= np.where(is_seasonal, outlook.swings, 1)
        return outlook.forecasts + np.clip(corrections, -most, most), spreads

    def _predicted(self, levels: Floats, shard: Shard) -> list[Floats]:
        outlook = self.look(shard)
        medians, errors = self.finish(outlook)
        means = medians + errors * (self.quantiles.mean() - np.median(self.quantiles))
        quantiles = medians + np.multiply.outer(self.factors(levels), errors)
        return [_for_slow_sellers(means, shard.windows, outlook), *quantiles]


def own_scale(known: Floats, windows: Floats, sizes: Floats, reaches: Floats | None = None) -> Floats:
    """x, centred: each input on the scale that it has within its window, and then the bends.

    A bend is an arch over the range in the window. So it is 0 for an input of two values, and beyond them.
    """
    past = np.where(np.isfinite(windows)[..., None], known[:, : windows.shape[1]], np.nan)
    largest = np.nanmax(np.abs(past), axis=1, keepdims=True)
    # Centred on the latest value, so that an input that never varies is exactly 0.
    scaled = (known - past[:, -1:]) / np.where(largest > 0, largest, sizes)
    seen = scaled[:, : past.shape[1]] + 0 * past
    least, most = np.nanmin(seen, axis=1, keepdims=True), np.nanmax(seen, axis=1, keepdims=True)
    if reaches is not None:
        furthest = REACH * reaches
        scaled = np.clip(scaled, np.minimum(least, most - furthest), np.maximum(most, least + furthest))
    bends = np.maximum((scaled - least) * (most - scaled), 0) / np.where(most > least, most - least, 1)
    centres = np.nanmean(np.dstack([seen, bends[:, : past.shape[1]] + 0 * past]), axis=1, keepdims=True)
    return np.asarray(np.dstack([scaled, bends]) - centres)


def surprises(windows: Floats, inputs: Floats, period: int) -> tuple[Floats, Floats]:
    """X, (windows, steps, inputs), and y, (windows, steps). Both are 0 before a window begins."""
    from scipy.signal import lfilter

    width, steps = windows.shape[1], counts(windows)
    both = np.dstack([inputs[:, :width], windows])
    changes = np.diff(both, axis=1, prepend=np.nan) + 0 * np.diff(windows, prepend=np.nan)[..., None]
    errors = lfilter([1], [1, LEVEL_RATE - 1], np.nan_to_num(changes), axis=1) + 0 * changes
    # Too short a window keeps its season, and loses only its mean.
    for length, applies in (1, steps > 2), (period, steps >= 3 * period):
        cycles = families.by_cycle(errors, length)
        means = np.nansum(cycles, axis=1) / np.maximum(np.isfinite(cycles).sum(axis=1), 1)
        errors = errors - applies[:, None, None] * means[:, np.arange(-width, 0) % length]
    errors = np.nan_to_num(errors)
    return errors[..., :-1], errors[..., -1]


def _features(average: Floats, others: Floats, reach: int) -> Floats:
    """The readout's features, from the average and the alternatives to it, both in units of the scale."""
    gaps = np.clip(np.nan_to_num(others - average[..., None]), -MOST_DISAGREEMENT, MOST_DISAGREEMENT)
    gaps = np.concatenate([gaps, np.tanh(gaps, dtype=np.float32)], axis=2, dtype=np.float32)
    ahead = np.sqrt(np.minimum(np.arange(1, average.shape[1] + 1) / reach, 1), dtype=np.float32)
    # Only near zero does the height vary: there, an intermittent series' median lies below its mean.
    return np.dstack([gaps, gaps * ahead[:, None], np.clip(average, -2, 2).astype(np.float32)])


def _for_slow_sellers(means: Floats, windows: Floats, outlook: Outlook) -> Floats:
    """A slow seller's median says little of its mean, which slow levels and its rate of sales follow."""
    zeros = (windows == 0).sum(axis=1, keepdims=True) / outlook.steps
    switches = np.diff(windows == 0).sum(axis=1, keepdims=True) / outlook.steps
    scatter = np.interp(switches / (2 * zeros * (1 - zeros) + 1e-9), SCATTERED, (0, 1))
    weights = 0.5 ** (np.cumsum(windows[:, ::-1] > 0, axis=1)[:, ::-1] / HALF_LIFE_SALES)
    rates = np.nansum(weights * windows, axis=1) / np.nansum(weights + 0 * windows, axis=1)
    slow = outlook.forecasts + outlook.scales * outlook.features[..., SLOW_LEVELS]
    slow += np.interp(zeros, RARE, (0, 1)) * (rates[:, None] - slow)
    return np.asarray(means + np.interp(zeros, INTERMITTENT, (0, 1)) * scatter * (slow - means))


def _families(
    head: SmootherHead, values: Floats, effect: Floats, logged: bool
) -> Iterator[tuple[Integers, Family]]:
    """Run a family without seasons, then one more for each season, on the windows that hold enough of it.

    Yields those windows and the results. If the values are `logged`, the results are not, and `seasonal` is
    a factor. The smoothers are judged one step ahead, and up to a season ahead.
    """
    from echowell.engine.smoothers import Windows

    seasons, lead = head.seasons, min([head.reach, *head.seasons])
    width, steps, horizon = values.shape[1], counts(values), effect.shape[1] - values.shape[1]
    half_life = max(HALF_LIFE, HALF_LIFE_CYCLES * min(seasons, default=1))
    weights = 0.5 ** (np.arange(width)[::-1] / half_life) * np.isfinite(np.diff(values, prepend=np.nan))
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
            season, free_numbers = families.profiles(adjusted[held], period, to_ends=head.fewest_cycles < 2)
            profile[held, end - period : end] = season
            adjusted[held] -= families.repeated(season, width)
            prices[held] += SEASON_PRICE * free_numbers / steps[held]
        periods, slopes = np.array(seasons[:count], int), families.slopes(adjusted[held])
        start = Windows(plain[held], firsts[held], slopes, periods, profile[held, :end])
        found = families.run_family(start, prices[held], weights[held], lead, horizon)
        forecasts = found.forecasts * ranges[held, None] + (last + coming)[held, None]
        spreads, seasonal = found.spreads * ranges[held], found.seasonal * ranges[held]
        if logged:
            forecasts = np.exp(np.minimum(forecasts, ceilings[held, None, None]))
            seasonal = np.exp(np.clip(seasonal, -MOST_LOG_RISE, MOST_LOG_RISE))
            spreads *= forecasts[:, 0] / seasonal
        yield held, Family(forecasts, found.evidence, spreads, seasonal)


def _naive(values: Floats, seasons: tuple[int, ...], horizon: int) -> Iterator[Floats]:
    """The last value, each last cycle, and the recent mean and median. NaN where a window is too short."""
    for period in 1, *seasons:
        last_cycle = values[:, np.maximum(np.arange(horizon) % period - period, -values.shape[1])]
        yield np.where(counts(values)[:, None] >= period, last_cycle, np.nan)
    period = min(seasons, default=1)
    yield np.nanmean(values[:, -max(period, 4) :], axis=1, keepdims=True)
    yield np.nanmedian(values[:, -max(3 * period, 8) :], axis=1, keepdims=True)


def _scales(values: Floats, period: int) -> Floats:
    recent = values[:, -max(60, 5 * period) :]
    changes = [np.abs(recent[:, lag:] - recent[:, :-lag]) for lag in (1, period)]
    near, seasonal = (np.nansum(each, axis=1) / np.maximum(counts(each), 1) for each in changes)
    least = 1e-3 * (np.nanmax(values, axis=1) - np.nanmin(values, axis=1)) + 1e-12
    return np.asarray(np.where(counts(recent) > period + 3, seasonal, near) + least)[:, None]
