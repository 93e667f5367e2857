"""The average of all families of smoothers, and how parts of the bank disagree with it."""

from collections.abc import Iterator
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
    profiles,
    recency,
    repeated,
    run_family,
    slopes,
)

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
    """(windows, horizon, `alternative_count`): other forecasts less `forecasts`, divided by `scales`."""
    scales: Floats
    """(windows, 1): the recent mean change over a season."""
    spreads: Floats
    """(windows, horizon): the mean absolute error to expect, apart from the season."""
    swings: Floats
    """(windows, horizon): the factor by which the season raises the series, and its errors with it."""
    sizes: Floats
    """(windows, 1): the mean absolute value."""
    steps: Integers
    """(windows, 1): how many steps each holds."""


def alternative_count(seasons: int) -> int:
    return (len(TRENDS) + 6) + (2 + 1 + seasons) + (3 + seasons)


def outlook(windows: Floats, known: Floats, seasons: tuple[int, ...], lead: int, effects: Effects) -> Outlook:
    """`known` is (windows, steps + horizon, inputs). Errors are also judged up to `lead` steps ahead."""
    width, period = windows.shape[1], min(seasons, default=1)
    sizes = np.nansum(np.abs(windows) / counts(windows)[:, None], axis=1, keepdims=True)
    sizes[sizes == 0] = 1
    values = windows / sizes
    effect = effects.of(values, known, period, logged=False)
    positive = np.flatnonzero(np.nanmin(values, axis=1) > 0)
    families = list(_families(values, np.arange(len(values)), effect, seasons, lead, logged=False))
    if len(positive):
        logs = np.log(values[positive])
        log_effect = effects.of(logs, known[positive], period, logged=True)
        families += _families(logs, positive, log_effect, seasons, lead, logged=True)

    forecasts, evidence, spreads, swings = _aligned(families, len(values))
    logged, seasonal = np.array([(family.logged, family.seasons) for family in families]).T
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
        sizes,
        counts(windows)[:, None],
    )


class _Family(NamedTuple):
    rows: Integers
    logged: bool
    seasons: int
    results: FamilyForecasts
    """In the series' units, even if `logged`, and with `seasonal` as a factor."""


def _families(
    values: Floats, rows: Integers, effect: Floats, seasons: tuple[int, ...], lead: int, *, logged: bool
) -> Iterator[_Family]:
    """Run a family without seasons, then one more for each season, on the windows with two cycles of it."""
    width, steps, horizon = values.shape[1], counts(values), effect.shape[1] - values.shape[1]
    weights = recency(values, min(seasons, default=1))
    plain, coming = values - effect[:, :width], effect[:, width:]
    # The kernel works in float32, so it is given departures from the last value, as shares of the range.
    last, ranges = plain[:, -1:], (np.nanmax(plain, axis=1) - np.nanmin(plain, axis=1))[:, None] + 1e-12
    plain, ceilings = (plain - last) / ranges, np.nanmax(values, axis=1) + MOST_LOG_RISE
    # Errors are compared in the series' own units: an error in the log counts times the value.
    mean_logs = np.nansum(values * weights, axis=1) / np.maximum(weights.sum(axis=1), 1)
    prices = np.log(ranges[:, 0]) + logged * (mean_logs + LOG_PRICE / steps)
    adjusted, profile = plain.copy(), np.zeros((len(values), sum(seasons)))
    for count, period in enumerate((0, *seasons)):
        held, end = np.flatnonzero(steps >= 2 * period), sum(seasons[:count])
        if not len(held):
            return
        if period:
            season, free_numbers = profiles(adjusted[held], period)
            profile[held, end - period : end] = season
            adjusted[held] -= repeated(season, width)
            prices[held] += SEASON_PRICE * free_numbers / steps[held]
        periods = np.array(seasons[:count], int)
        start = Windows(
            plain[held], width - steps[held], slopes(adjusted[held]), periods, profile[held, :end]
        )
        forecasts, evidence, spreads, seasonal = run_family(start, prices[held], weights[held], lead, horizon)
        forecasts = forecasts * ranges[held, None] + (last + coming)[held, None]
        spreads, swings = spreads * ranges[held], np.ones(seasonal.shape)
        if logged:
            forecasts = np.exp(np.minimum(forecasts, ceilings[held, None, None]))
            swings = np.exp(np.clip(seasonal * ranges[held], -MOST_LOG_RISE, MOST_LOG_RISE))
            spreads *= forecasts[:, 0] / swings
        yield _Family(rows[held], logged, count, FamilyForecasts(forecasts, evidence, spreads, swings))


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
