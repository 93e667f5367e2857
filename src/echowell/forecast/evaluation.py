"""Scoring forecasts of the past: a backtest of a fitted model, or cross-validation with new fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from echowell.arrays import Booleans, Floats, Integers
from echowell.errors import EchowellError, warn
from echowell.forecast.fit import ForecastSettings, fit_forecaster
from echowell.forecast.layout import ID, TIME, VALUE
from echowell.forecast.model import KEPT_STEPS, ForecastModel
from echowell.forecast.panel import Panel
from echowell.forecast.seasons import choose_seasons
from echowell.forecast.timeline import Timeline, filled, naive_errors, runs
from echowell.forecast.totals import TOTAL
from echowell.runtime import progress

FEWEST_TRAINING_STEPS = 3


@dataclass(frozen=True)
class Backtest:
    """Forecasts from many origins, and the actual values. The arrays are (origins, horizon[, channels])."""

    origins: Integers
    """For each forecast, the steps that it had seen, which is the index of its first step."""
    forecasts: Floats
    actuals: Floats
    """A missing value is NaN, and is not scored."""
    coverage: float | None
    """The share of actual values inside their intervals; None if the model has no intervals."""
    series: Integers | None = None
    """For each forecast, the place of its series in the panel."""
    in_training: int = 0
    """How many forecasts begin inside the training data. Their errors are smaller than on new data."""

    @property
    def mse(self) -> float:
        return float(np.nanmean(np.square(self.forecasts - self.actuals)))

    @property
    def rmse(self) -> float:
        return float(np.sqrt(self.mse))

    @property
    def mae(self) -> float:
        return float(np.nanmean(np.abs(self.forecasts - self.actuals)))

    @property
    def wape(self) -> float:
        """The absolute errors, as a share of the actual values."""
        return float(self.mae / np.nanmean(np.abs(self.actuals)))

    @property
    def bias(self) -> float:
        """The errors, as a share of the actual values. It is above 0 if the forecasts were too high."""
        return float(np.nanmean(self.forecasts - self.actuals) / np.nanmean(np.abs(self.actuals)))


def backtest(
    model: ForecastModel, panel: Panel, start: int | None, stride: int, levels: Sequence[float]
) -> Backtest:
    timeline, horizon = panel.layout.dated(panel.timeline, 0), model.horizon
    lengths, (trained, recognised) = timeline.values.lengths, _trained_steps(model, panel, timeline)
    if start is None and not recognised.all():
        raise EchowellError(
            f"series{panel.layout.label(int(recognised.argmin()))} does not begin with a series that the "
            "model was fitted on: pass that followed by later data, or set start to the first step to score"
        )
    firsts = trained if start is None else np.maximum(start - panel.skipped, 1)
    counts = np.maximum((lengths - horizon - firsts) // stride + 1, 0)
    if not counts.any():
        raise EchowellError(
            f"series has {lengths[0]} steps, too few to forecast {horizon} from step {firsts[0]}: "
            "pass the training series followed by later data, or set start"
        )
    everyone = np.arange(len(lengths))
    series = np.repeat(everyone, counts)
    origins = firsts[series] + stride * runs(0 * counts, counts)
    steps, seen = timeline.values.offsets[series] + origins - 1, np.minimum(firsts, lengths)
    with progress.stage("Backtesting"):
        starts = model.starts(timeline, steps, timeline.spans(everyone, 0 * seen, seen))
        forecasts, *limits = model.predict(starts, horizon, levels if model.has_intervals else ())
    actuals, covered = panel.timeline.ahead(steps, horizon), None
    if limits:
        covered = float(((limits[0] <= actuals) & (actuals <= limits[1]))[np.isfinite(actuals)].mean())
    is_flat = panel.layout.forms[0].flat or panel.layout.container in ("wide", "long")
    shape = forecasts.shape[:2] if is_flat and forecasts.shape[2] == 1 else forecasts.shape
    if in_training := int((recognised[series] & (origins < trained[series])).sum()):
        warn(f"start={start} lies inside the training data, so the errors are too small: leave it out")
    origins = origins + panel.skipped[series]
    return Backtest(origins, forecasts.reshape(shape), actuals.reshape(shape), covered, series, in_training)


def _trained_steps(model: ForecastModel, panel: Panel, timeline: Timeline) -> tuple[Integers, Booleans]:
    """For each series, the length of its counterpart in training, and whether their values agree."""
    count, tails = len(timeline.values), model.ending.timeline
    place = {key: at for at, key in enumerate(model.layout.keys)}
    own = np.minimum(np.arange(count), len(model.layout) - 1)
    own = np.array([place.get(key, 0) for key in panel.layout.keys]) if place and panel.layout.keys else own
    trained = model.trained_steps[own]
    shared = np.minimum(trained, timeline.values.lengths)
    overlap = np.minimum(tails.values.lengths[own] - (trained - shared), KEPT_STEPS)
    given = panel.timeline.behind(timeline.values.offsets[:-1] + shared - 1, KEPT_STEPS)
    ends = np.maximum(tails.values.offsets[own + 1] - 1 - (trained - shared), tails.values.offsets[own])
    kept = tails.behind(ends, KEPT_STEPS)
    differs = np.abs(given - kept) > 1e-4 * np.ptp(kept, axis=1, keepdims=True) + 1e-7 * np.abs(kept)
    compared = np.arange(KEPT_STEPS)[::-1] < overlap[:, None]
    return trained, (overlap > 0) & ~(differs.any(axis=2) & compared).any(axis=1)


def cross_validate(
    settings: ForecastSettings, panel: Panel, windows: int, stride: int, levels: Sequence[float]
) -> Any:
    """The table that `Forecaster.cross_validate` describes."""
    horizon, longest = settings.lags.horizon, int(panel.timeline.values.lengths.max())
    if longest - horizon - stride * (windows - 1) < FEWEST_TRAINING_STEPS:
        raise EchowellError(
            f"series has {longest} steps, too few for {windows} window(s) of {horizon}, {stride} apart, and "
            f"{FEWEST_TRAINING_STEPS} steps before them: use fewer windows, or a shorter horizon"
        )
    panel, tables = panel._replace(timeline=panel.layout.dated(panel.timeline, 0)), []
    with progress.stage("Cross-validating", windows) as advance:
        for window in reversed(range(windows)):
            tables.append(_window(settings, panel, horizon + stride * window, levels))
            advance(1)
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def scores(table: pd.DataFrame) -> pd.DataFrame:
    """The figures of each series in a table of `cross_validate`, and then of all."""
    rows, names = table.dropna(subset=VALUE), [name for name in (ID, "column") if name in table]
    errors = rows.forecast - rows[VALUE]
    covered = (
        rows[VALUE].between(rows.lower, rows.upper).mask(rows.lower.isna()) if "lower" in rows else np.nan
    )
    each = pd.DataFrame(
        {"mae": errors.abs(), "size": rows[VALUE].abs(), "bias": errors, "coverage": covered}, dtype=float
    )
    each[["mase", "seasonal_naive_mase"]] = rows[["mase", "seasonal_naive_mase"]]
    means = [each.groupby([rows[name] for name in names], sort=False).mean().reset_index()] if names else []
    found = pd.concat(
        [*means, each.mean().to_frame().T.assign(**dict.fromkeys(names, TOTAL))], ignore_index=True
    )
    sizes = found["size"].where(found["size"] > 0)
    found = found.assign(wape=found.mae / sizes, bias=found.bias / sizes)
    return found[[*names, "mae", "wape", "bias", "mase", "seasonal_naive_mase", "coverage"]]


def _window(settings: ForecastSettings, panel: Panel, held_out: int, levels: Sequence[float]) -> Any:
    """Fit without the last steps of each series, and forecast them. The table's index counts the series."""
    whole, layout, horizon = panel.timeline, panel.layout, settings.lags.horizon
    series = np.flatnonzero(whole.values.lengths - held_out >= FEWEST_TRAINING_STEPS)
    lengths = whole.values.lengths[series] - held_out
    earlier = panel._replace(timeline=whole.spans(series, 0 * lengths, lengths))
    model = fit_forecaster(settings, earlier)
    parts = model.predict(model.ending, horizon, levels if model.has_intervals else ())
    actuals = whole.ahead(whole.values.offsets[series] + lengths - 1, horizon)
    seasons = model.seasons if model.smoothers else choose_seasons(None, earlier)
    naive, scales = _seasonal_naive(earlier.timeline, seasons, horizon)

    def column(values: Floats) -> Floats:
        return values.transpose(0, 2, 1).ravel()

    place, channel, ahead = np.indices((len(series), whole.values.channels, horizon)).reshape(3, -1)
    owner, table = series[place], {}
    if layout.container != "one":
        table[ID] = pd.Index(layout.keys or range(len(layout)), tupleize_cols=False)[owner]
    if whole.values.channels > 1:
        names = layout.forms[0].names or range(whole.values.channels)
        table["column"] = pd.Index(names, tupleize_cols=False)[channel]
    table[TIME] = layout.times(owner, ahead - held_out)
    table["cutoff"] = layout.times(owner, 0 * ahead - held_out - 1)
    table |= zip((VALUE, "forecast", "lower", "upper"), map(column, (actuals, *parts)), strict=False)
    table |= {"seasonal_naive": column(naive), "mase": column(np.abs(parts[0] - actuals) / scales)}
    table["seasonal_naive_mase"] = column(np.abs(naive - actuals) / scales)
    return pd.DataFrame(table).set_axis(owner * whole.values.channels + channel)


def _seasonal_naive(observed: Timeline, seasons: tuple[int, ...], horizon: int) -> tuple[Floats, Floats]:
    """Each series' last cycle, repeated; and the rule's mean absolute error on the series, or NaN for 0.

    A series no longer than the period repeats its last value.
    """
    batch, period = observed.values, min(seasons, default=1)
    periods = np.where(batch.lengths > period, period, 1)[:, None]
    last_cycles = batch.offsets[1:, None] - periods + np.arange(horizon) % periods
    return filled(observed, seasons).values.values[last_cycles], naive_errors(batch, period)[:, None]
