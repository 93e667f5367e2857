"""A forecaster's fit from top to bottom: find the seasons, fit each head, and weigh them."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from echowell.errors import EchowellError
from echowell.forecast.lags.choice import fit_lags
from echowell.forecast.lags.search import LagSettings
from echowell.forecast.model import ForecastModel, Starts, require_forecast_memory
from echowell.forecast.panel import Panel
from echowell.forecast.seasons import choose_seasons
from echowell.forecast.smoothers.fit import fit_smoothers
from echowell.forecast.timeline import filled


@dataclass(frozen=True)
class ForecastSettings:
    lags: LagSettings
    season: int | tuple[int, ...] | None
    """None means that the seasons are to be found."""
    nonnegative: bool | Literal["auto"]


def fit_forecaster(settings: ForecastSettings, panel: Panel) -> ForecastModel:
    """Fit both heads. If a setting of the lags is given and no season is, fit the lags alone."""
    lengths, channels = panel.timeline.values.lengths, panel.timeline.values.channels
    horizon, asked = settings.lags.horizon, settings.lags.are_given
    _check_reach(settings.lags, int(lengths.max()))
    require_forecast_memory(len(lengths) * channels, horizon)
    has_smoothers = not asked or settings.season is not None
    seasons = choose_seasons(settings.season, panel) if has_smoothers else ()
    observed, timeline, smoothers = panel.timeline, filled(panel.timeline, seasons), None
    if has_smoothers:
        smoothers = fit_smoothers(timeline.by_channel(), observed.by_channel(), seasons, horizon)
    lags, shares = fit_lags(settings.lags, timeline, observed, smoothers.medians if smoothers else None)

    nowhere = Starts(timeline, np.zeros(0, int), np.zeros(0), None)
    described = panel.names, panel.input_names, panel.layout.latest(), lengths
    model = ForecastModel(horizon, smoothers, lags, shares, settings.nonnegative, *described, nowhere)
    return replace(model, ending=model.ending_of(timeline))


def _check_reach(settings: LagSettings, longest: int) -> None:
    """A forecast may run far beyond its series, but the work grows with every step."""
    for name, value, most in ("horizon", settings.horizon, 100_000), ("lags", settings.lags or 0, 10_000):
        if value > max(most, longest):
            raise EchowellError(
                f"{name} is {value:,}, and series has {longest:,} steps: use at most {max(most, longest):,}"
            )
