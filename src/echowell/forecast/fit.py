"""A forecaster's fit from top to bottom: find the seasons and the telling inputs, fit the heads, and vote."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from echowell.errors import EchowellError
from echowell.forecast.evidence import fit_effects, fit_inputs
from echowell.forecast.inputs import Inputs, with_channels_as_inputs
from echowell.forecast.lags.choice import fit_lags
from echowell.forecast.lags.search import LagSettings
from echowell.forecast.memories.fit import fit_memories
from echowell.forecast.model import ForecastModel, Starts, require_forecast_memory
from echowell.forecast.panel import Panel
from echowell.forecast.seasons import choose_seasons
from echowell.forecast.smoothers.effects import Effects
from echowell.forecast.smoothers.fit import SmootherTrial, fit_smoothers
from echowell.forecast.timeline import Timeline, filled
from echowell.forecast.voting import Ballot

NO_EFFECTS = Effects(np.zeros(0), np.zeros((2, 0)), np.zeros(0))
# The memories learn no further ahead than this.
LONGEST_REACH = 1000


@dataclass(frozen=True)
class ForecastSettings:
    lags: LagSettings
    season: int | tuple[int, ...] | None
    """None means that the seasons are to be found."""
    nonnegative: bool | Literal["auto"]
    holidays: str | None


def fit_forecaster(settings: ForecastSettings, panel: Panel) -> ForecastModel:
    """If a setting of the lags is given there are no memories, and without a season no smoothers either."""
    observed, horizon, asked = panel.timeline, settings.lags.horizon, settings.lags.are_given
    lengths, channels = observed.values.lengths, observed.values.channels
    _check_reach(settings.lags, int(lengths.max()))
    require_forecast_memory(len(lengths) * channels, horizon)
    observed = observed if observed.dates is not None else panel.layout.dated(observed, 0)
    if settings.holidays and observed.dates is None:
        raise EchowellError("--holidays needs series with dates: give the dates, or leave it out")
    nowhere = Starts(observed, np.zeros(0, int), np.zeros(0), None)
    described = panel.names, panel.input_names, panel.layout, lengths, nowhere, Inputs(panel.past)
    model = ForecastModel(horizon, None, None, np.ones(channels), settings.nonnegative, *described)

    rival, trials = None, []
    if not asked or settings.season is not None or settings.holidays:
        seasons = choose_seasons(settings.season, panel)
        inputs, prepared = fit_inputs(observed, seasons, panel.past, settings.holidays)
        trials = _fit_smoothers(prepared, len(inputs.telling), seasons, horizon)
        model, rival = replace(model, inputs=inputs, smoothers=trials[0].head), trials[0].head.medians
    known = Inputs(panel.past).without_past(observed)
    lags, shares = fit_lags(settings.lags, filled(known, model.seasons), known, rival)

    if trials and (shares < 1).any():
        timeline = with_channels_as_inputs(prepared).by_channel()
        ballot, reach = Ballot.of(timeline, trials), min(horizon, int(lengths.max()) // 2, LONGEST_REACH)
        memories, quantiles = None, None
        if ballot.rows.size and not asked:
            fitted = fit_memories(
                timeline, len(inputs.telling), seasons, reach, ballot.rows, settings.lags.seed
            )
            memories, quantiles = fitted or (None, None)
        votes = ballot.votes(timeline, min(seasons, default=1), quantiles)
        with_inputs, memories = trials[-1].head if votes[0] else None, memories if votes[1] else None
        model = replace(model, with_inputs=with_inputs, memories=memories, votes=votes)

    ending = (model := replace(model, lags=lags, shares=shares)).ending_of(observed)
    layout = panel.layout.latest(int(ending.timeline.values.lengths.max()))
    return replace(model, layout=layout, ending=ending)


def _fit_smoothers(
    prepared: Timeline, inputs: int, seasons: tuple[int, ...], horizon: int
) -> list[SmootherTrial]:
    """The smoothers that ignore the marks and the first `inputs` and, if there are any, those that do not."""
    timeline, effects = prepared.with_known(prepared.known.values[:, :inputs]).by_channel(), [NO_EFFECTS]
    if timeline.columns:
        effects.append(fit_effects(timeline, min(seasons, default=1)))
    return [fit_smoothers(timeline, seasons, horizon, each) for each in effects]


def _check_reach(settings: LagSettings, longest: int) -> None:
    """A forecast may run far beyond its series, but the work grows with every step."""
    for name, value, most in ("horizon", settings.horizon, 100_000), ("lags", settings.lags or 0, 10_000):
        if value > max(most, longest):
            raise EchowellError(
                f"{name} is {value:,}, and series has {longest:,} steps: use at most {max(most, longest):,}"
            )
