"""A forecaster's fit from top to bottom: find the seasons and the telling inputs, fit the heads, and vote."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.errors import EchowellError
from echowell.forecast.evidence import fit_effects, fit_inputs
from echowell.forecast.inputs import Inputs, with_channels_as_inputs
from echowell.forecast.lags.choice import fit_lags
from echowell.forecast.lags.search import LagSettings
from echowell.forecast.memories.examples import LONGEST, MOST_VALUES
from echowell.forecast.memories.fit import fit_memories
from echowell.forecast.memories.head import LEARNT
from echowell.forecast.model import ForecastModel, Starts, require_forecast_memory
from echowell.forecast.panel import Panel
from echowell.forecast.seasons import choose_seasons
from echowell.forecast.smoothers.effects import Effects
from echowell.forecast.smoothers.fit import SmootherTrial, fit_smoothers
from echowell.forecast.timeline import Timeline, evenly, filled, naive_errors
from echowell.readout.voting import vote

NO_EFFECTS = Effects(np.zeros(0), np.zeros((2, 0)), np.zeros(0))
# The memories learn no further ahead than this.
LONGEST_REACH = 1000
VOTING_ROWS = 5000
# The usual logit of each head: the smoothers, those with inputs, and the memories. The vote is expected to
# stay within the spread of these.
USUAL_VOTE, VOTE_SPREAD = (0.0, 1.0, 2.0), 3.0
# The smoothers' readout has seen the voting rows. The memories' has not, and is one of several that are later
# averaged. So the odds of the memories are raised by this factor.
HANDICAP = 1.5
# A head with a smaller share of the vote is left out.
LEAST_SHARE = 0.1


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

    trials = []
    if not asked or settings.season is not None or settings.holidays:
        seasons = choose_seasons(settings.season, panel)
        inputs, prepared = fit_inputs(observed, seasons, panel.past, settings.holidays)
        trials = _smoothers(
            prepared.with_known(prepared.known.values[:, : len(inputs.telling)]), seasons, horizon
        )
        model = replace(model, inputs=inputs, smoothers=trials[0].head)
    known = Inputs(panel.past).without_past(observed)
    lags, shares = fit_lags(
        settings.lags, filled(known, model.seasons), known, trials[0].head.medians if trials else None
    )
    model = replace(model, lags=lags, shares=shares)
    if trials and (shares < 1).any():
        model = _with_other_heads(model, prepared, trials, None if asked else settings.lags.seed)
    ending = model.ending_of(observed)
    return replace(
        model, layout=panel.layout.latest(int(ending.timeline.values.lengths.max())), ending=ending
    )


def _smoothers(timeline: Timeline, seasons: tuple[int, ...], horizon: int) -> list[SmootherTrial]:
    """The smoothers that ignore the inputs and marks and, if there are any, those that read them."""
    timeline = timeline.by_channel()
    effects = (
        [NO_EFFECTS, fit_effects(timeline, min(seasons, default=1))] if timeline.columns else [NO_EFFECTS]
    )
    return [fit_smoothers(timeline, seasons, horizon, each) for each in effects]


def _with_other_heads(
    model: ForecastModel, prepared: Timeline, trials: list[SmootherTrial], seed: int | None
) -> ForecastModel:
    """Fit the memories unless `seed` is None, and let all heads' forecasts of recent steps decide the vote."""
    assert model.inputs
    timeline, usual, memories = (
        with_channels_as_inputs(prepared).by_channel(),
        list(USUAL_VOTE[: len(trials)]),
        None,
    )
    origins, ahead = _voting_rows(timeline, min(trials, key=lambda each: len(each.steps)))
    steps, shares = trials[0].steps[origins], np.exp(usual)
    if len(steps):
        quantiles = [
            each.medians[origins, ahead, None] + each.errors[origins, ahead, None] * each.head.factors(LEARNT)
            for each in trials
        ]
        reach = min(model.horizon, int(timeline.values.lengths.max()) // 2, LONGEST_REACH)
        shape = len(model.inputs.telling), model.seasons, reach
        if seed is not None and (
            fitted := fit_memories(timeline, *shape, np.array([steps, ahead + 1]), seed)
        ):
            memories, usual = fitted[0], [*usual, USUAL_VOTE[2]]
            quantiles.append(np.where(np.isnan(fitted[1]), quantiles[-1], fitted[1]))
        shares = _vote(timeline, np.array(quantiles), steps, ahead + 1, min(model.seasons, default=1), usual)
    shares[len(trials) :] *= HANDICAP
    shares /= shares.sum()
    votes = shares[1 : len(trials)].sum() / shares[: len(trials)].sum(), shares[len(trials) :].sum()
    by_inputs, by_memories = (round(each) if min(each, 1 - each) < LEAST_SHARE else each for each in votes)
    heads = trials[-1].head if by_inputs else None, memories if by_memories else None
    return replace(
        model, with_inputs=heads[0], memories=heads[1], votes=(float(by_inputs), float(by_memories))
    )


def _voting_rows(timeline: Timeline, trial: SmootherTrial) -> Integers:
    """(2, rows): places in the trial's forecasts whose outcomes were observed, in a sample of the series."""
    series = timeline.locate(trial.steps)[0]
    distinct, width = np.unique(series), min(int(timeline.values.lengths.max()), LONGEST)
    is_sampled = np.isin(series, distinct[evenly(len(distinct), MOST_VALUES // width // 2)])
    places = np.argwhere(
        np.isfinite(timeline.targets(trial.steps, trial.head.reach)[..., 0]) & is_sampled[:, None]
    )
    return np.asarray(np.random.default_rng(0).permutation(places)[:VOTING_ROWS].T)


def _vote(
    timeline: Timeline, quantiles: Floats, steps: Integers, ahead: Integers, period: int, usual: list[float]
) -> Floats:
    """Each head's share, from its (heads, rows, levels) quantiles.

    An error counts once as in the MASE, against its own series, and once as in the WAPE, against the panel.
    """
    batch, series = timeline.values, timeline.locate(steps)[0]
    floors = np.where(np.fmin.reduceat(batch.values, batch.offsets[:-1]) >= 0, 0, -np.inf)[series]
    errors = batch.values[steps + ahead] - np.maximum(quantiles, floors)
    scales = naive_errors(batch, period)[series]
    errors = np.nan_to_num(errors / scales + errors / (np.nan_to_num(scales).mean() or 1))
    # Forecasts that overlap share their errors, so only the stretches that they cover count as evidence.
    stretches = len(np.unique(steps + ahead)) / np.sqrt(ahead.max())
    return vote(list(errors), _QuantileLoss(), usual, VOTE_SPREAD * np.sqrt(stretches / len(steps)))


class _QuantileLoss:
    """The log of the mean quantile loss at `LEARNT`. It is given the errors themselves."""

    ignores_scale = False

    def __call__(self, errors: Floats) -> float:
        return self.with_slopes(errors)[0]

    def with_slopes(self, errors: Floats) -> tuple[float, Floats]:
        slopes = LEARNT - (errors < 0)
        total = float((slopes * errors).sum()) + 1e-12
        return float(np.log(total)), slopes / total


def _check_reach(settings: LagSettings, longest: int) -> None:
    """A forecast may run far beyond its series, but the work grows with every step."""
    for name, value, most in ("horizon", settings.horizon, 100_000), ("lags", settings.lags or 0, 10_000):
        if value > max(most, longest):
            raise EchowellError(
                f"{name} is {value:,}, and series has {longest:,} steps: use at most {max(most, longest):,}"
            )
