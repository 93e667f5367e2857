"""Scoring forecasts of the past: a backtest of a fitted model, or cross-validation with new fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from echowell.arrays import Booleans, Floats, Integers
from echowell.errors import EchowellError, warn
from echowell.forecast.answers import interval
from echowell.forecast.evidence import choose_seasons
from echowell.forecast.fit import fit_forecaster
from echowell.forecast.lags.search import Settings
from echowell.forecast.layout import ID, TIME, VALUE
from echowell.forecast.model import KEPT_STEPS, ForecastModel
from echowell.forecast.panel import Panel
from echowell.forecast.parts import TOTAL
from echowell.forecast.timeline import filled, naive_errors, runs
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


def backtest(model: ForecastModel, panel: Panel, start: int | None, stride: int, coverage: float) -> Backtest:
    timeline, horizon, levels = panel.timeline, model.horizon, interval(coverage)
    lengths, (trained, recognised) = timeline.lengths, _trained_steps(model, panel)
    if start is None and not recognised.all():
        label = panel.layout.label(recognised.argmin())
        raise EchowellError(f"series{label} does not begin with its training data: add that, or set start")
    firsts = trained if start is None else np.maximum(start - panel.skipped, 1)
    counts = np.maximum((lengths - horizon - firsts) // stride + 1, 0)
    if not counts.any():
        raise EchowellError(
            f"series has {lengths[0]} steps, too few to forecast {horizon} from step {firsts[0]}: "
            "pass the training series followed by later data, or set start"
        )
    series = np.repeat(np.arange(len(lengths)), counts)
    origins = firsts[series] + stride * runs(0 * counts, counts)
    steps = timeline.values.offsets[series] + origins - 1
    with progress.stage("Backtesting"):
        starts = model.starts(timeline, steps)
        forecasts, *limits = model.predict(starts, horizon, levels if model.has_intervals else ())
    actuals, covered = timeline.ahead(steps, horizon), None
    if limits:
        covered = float(((limits[0] <= actuals) & (actuals <= limits[1]))[np.isfinite(actuals)].mean())
    is_flat = panel.layout.forms[0].flat or panel.layout.container in ("wide", "long")
    shape = forecasts.shape[:2] if is_flat and forecasts.shape[2] == 1 else forecasts.shape
    if in_training := int((recognised[series] & (origins < trained[series])).sum()):
        warn(f"start={start} lies inside the training data, so the errors are too small: leave it out")
    origins = origins + panel.skipped[series]
    return Backtest(origins, forecasts.reshape(shape), actuals.reshape(shape), covered, series, in_training)


def _trained_steps(model: ForecastModel, panel: Panel) -> tuple[Integers, Booleans]:
    """For each series, the length of its counterpart in training, and whether their values agree."""
    place, tails = {key: at for at, key in enumerate(model.layout.keys)}, model.ending.timeline.values
    own = np.minimum(np.arange(len(panel.layout)), len(model.layout) - 1)
    own = np.array([place.get(key, 0) for key in panel.layout.keys]) if place and panel.layout.keys else own
    trained, stored, agree = model.trained_steps[own], tails.sequences(), []
    for series, source, steps in zip(panel.timeline.values.sequences(), own, trained, strict=True):
        given = series[steps - len(stored[source]) : steps]
        given, kept = given[-KEPT_STEPS:], stored[source][: len(given)][-KEPT_STEPS:]
        agree.append(len(kept) and not (abs(given - kept) > 1e-4 * np.ptp(kept, 0) + 1e-7 * abs(kept)).any())
    return trained, np.array(agree, bool)


def cross_validate(settings: Settings, panel: Panel, windows: int, stride: int, coverage: float) -> Any:
    """The table that `Forecaster.cross_validate` describes."""
    horizon, longest = settings.horizon, int(panel.timeline.lengths.max())
    if longest - horizon - stride * (windows - 1) < FEWEST_TRAINING_STEPS:
        raise EchowellError(
            f"series has {longest} steps, too few for {windows} window(s) of {horizon}, {stride} apart, and "
            f"{FEWEST_TRAINING_STEPS} steps before them: use fewer windows, or a shorter horizon"
        )
    tables = []
    with progress.stage("Cross-validating", windows) as advance:
        for window in reversed(range(windows)):
            tables.append(_window(settings, panel, horizon + stride * window, interval(coverage)))
            advance(1)
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def scores(table: pd.DataFrame) -> pd.DataFrame:
    """The figures of each series in a table of `cross_validate`, and then of all."""
    rows, names = table.dropna(subset=VALUE), [name for name in (ID, "column") if name in table]
    errors = rows.forecast - rows[VALUE]
    covered = rows[VALUE].between(rows.lower, rows.upper).mask(rows.lower.isna()) if "lower" in rows else None
    figures = {"mae": errors.abs(), "size": rows[VALUE].abs(), "bias": errors, "coverage": covered}
    each = rows[["mase", "seasonal_naive_mase"]].assign(**figures).astype(float)
    means = [each.groupby([rows[name] for name in names], sort=False).mean().reset_index()] if names else []
    total = each.mean().to_frame().T.assign(**dict.fromkeys(names, TOTAL))
    found = pd.concat([*means, total], ignore_index=True)
    sizes = found["size"].where(found["size"] > 0)
    found = found.assign(wape=found.mae / sizes, bias=found.bias / sizes)
    return found[[*names, "mae", "wape", "bias", "mase", "seasonal_naive_mase", "coverage"]]


def _window(settings: Settings, panel: Panel, held_out: int, levels: Sequence[float]) -> Any:
    """Fit without the last steps of each series, and forecast them. The table's index counts the series."""
    whole, layout, horizon = panel.timeline, panel.layout, settings.horizon
    series = np.flatnonzero(whole.lengths - held_out >= FEWEST_TRAINING_STEPS)
    lengths = whole.lengths[series] - held_out
    earlier = panel._replace(timeline=whole.spans(series, 0 * lengths, lengths))
    model = fit_forecaster(settings, earlier)
    parts = model.predict(model.ending, horizon, levels if model.has_intervals else ())
    actuals = whole.ahead(whole.values.offsets[series] + lengths - 1, horizon)
    # The seasonal naive repeats the last cycle, or the last value of a series that is no longer than that.
    seen, seasons = earlier.timeline, model.seasons if model.smoothers else choose_seasons(None, earlier)
    period, ahead, channels = min(seasons, default=1), np.arange(horizon), whole.values.channels
    periods = np.where(lengths > period, period, 1)[:, None]
    naive = filled(seen, seasons).values.values[seen.ends[:, None] + 1 - periods + ahead % periods]
    scales = naive_errors(seen.values, period)[:, None]
    scales[scales == 0] = np.nan

    columns = dict(zip((VALUE, "forecast", "lower", "upper"), (actuals, *parts), strict=False))
    columns |= {"seasonal_naive": naive, "mase": np.abs(parts[0] - actuals) / scales}
    columns["seasonal_naive_mase"] = np.abs(naive - actuals) / scales
    table = layout.labels(series, channels, ahead - held_out)
    table["cutoff"] = layout.labels(series, channels, np.full(horizon, -held_out - 1))[TIME]
    table |= {name: values.transpose(0, 2, 1).ravel() for name, values in columns.items()}
    return pd.DataFrame(table).set_axis(np.add.outer(series * channels, range(channels)).repeat(horizon))
