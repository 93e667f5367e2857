"""A forecaster's fit from top to bottom: find the seasons and the telling inputs, fit the heads, and vote."""

from dataclasses import replace

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.errors import EchowellError
from echowell.forecast.evidence import choose_seasons, fit_inputs
from echowell.forecast.inputs import Inputs, with_channels_as_inputs
from echowell.forecast.lags.fit import fit_lags
from echowell.forecast.lags.search import Settings
from echowell.forecast.memories.fit import LONGEST, MOST_VALUES, fit_memories
from echowell.forecast.memories.head import LEARNT
from echowell.forecast.model import ForecastModel, Starts, require_forecast_memory
from echowell.forecast.panel import Panel
from echowell.forecast.smoothers.fit import Trial, fit_smoothers
from echowell.forecast.timeline import Timeline, evenly, naive_errors, per_series
from echowell.readout.voting import vote

# The memories learn no further ahead than this.
LONGEST_REACH = 1000
VOTING_ROWS = 5000
# The usual logit of each head: the smoothers, those with inputs, and the memories. The vote is expected to
# stay within the spread of these.
USUAL_VOTE, VOTE_SPREAD = np.array([0.0, 1.0, 2.0]), 3.0
# The smoothers' readout has seen the voting rows. The memories' has not, and is one of several that are later
# averaged. So the odds of the memories are raised by this factor.
HANDICAP = 1.5
# A head with a smaller share is left out.
LEAST_SHARE = 0.1


def fit_forecaster(settings: Settings, panel: Panel) -> ForecastModel:
    """If a setting of the lags is given there are no memories, and without a season no smoothers either."""
    observed, lengths = panel.timeline, panel.timeline.lengths
    horizon, given = settings.horizon, settings.given
    for name, value, most in ("horizon", horizon, 100_000), ("lags", given.get("lags", 0), 10_000):
        if value > (most := max(most, lengths.max())):  # The work grows with every step.
            raise EchowellError(f"{name} is {value:,}, far more than series has steps: use at most {most:,}")
    require_forecast_memory(len(lengths) * observed.values.channels, horizon)
    if settings.holidays and observed.dates is None:
        raise EchowellError("--holidays needs series with dates: give the dates, or leave it out")

    inputs, trials = Inputs(panel.past), []
    if not settings.ask_for_lags or "season" in given or settings.holidays:
        seasons = choose_seasons(given.get("season"), panel)
        inputs, prepared = fit_inputs(panel, seasons, settings.holidays)
        trials = fit_smoothers(prepared, len(inputs.telling), seasons, horizon)
    smoothers = trials[0].head if trials else None
    lags, shares = fit_lags(settings, inputs.without_past(observed), smoothers)
    nowhere = Starts(observed, np.zeros(0, int), np.zeros(0), None)
    described = panel.names, panel.input_names, panel.layout, lengths, nowhere, inputs
    model = ForecastModel(horizon, smoothers, lags, shares, given.get("nonnegative", "auto"), *described)

    if trials and (shares < 1).any():
        timeline, memories = with_channels_as_inputs(prepared).by_channel(), None
        rows, quantiles = _ballot(timeline, trials)
        if rows.size and not settings.ask_for_lags:
            reach = min(horizon, int(lengths.max()) // 2, LONGEST_REACH)
            if fitted := fit_memories(timeline, len(inputs.telling), seasons, reach, rows, settings.seed):
                memories, held_out = fitted
                quantiles[2] = np.where(np.isnan(held_out), quantiles[len(trials) - 1], held_out)
        votes = _votes(timeline, min(seasons, default=1), rows, quantiles)
        with_inputs, memories = trials[-1].head if votes[0] else None, memories if votes[1] else None
        model = replace(model, with_inputs=with_inputs, memories=memories, votes=votes)

    return replace(model, ending=model.ending_of(observed))


def _ballot(timeline: Timeline, trials: list[Trial]) -> tuple[Integers, dict[int, Floats]]:
    """Observed steps that the smoothers have forecast, in a sample of the series of one channel.

    Returns their (2, rows) origins and steps ahead, and each head's (rows, levels) quantiles by its place.
    """
    steps, quantiles = min((each.steps for each in trials), key=len), dict[int, Floats]()
    distinct = np.unique(series := timeline.locate(steps)[0])
    most = MOST_VALUES // min(int(timeline.lengths.max()), LONGEST) // 2
    is_known = np.isfinite(timeline.targets(steps, trials[0].head.reach)[..., 0])
    is_known &= np.isin(series, distinct[evenly(len(distinct), most)])[:, None]
    origins, ahead = np.random.default_rng(0).permutation(np.argwhere(is_known))[:VOTING_ROWS].T
    for place, (head, _, medians, errors) in enumerate(trials):
        quantiles[place] = medians[origins, ahead, None] + errors[origins, ahead, None] * head.factors(LEARNT)
    return np.array([steps[origins], ahead + 1]), quantiles


def _votes(timeline: Timeline, period: int, rows: Integers, heads: dict[int, Floats]) -> tuple[float, float]:
    """`ForecastModel.votes`. An error is scaled by its own series, as in the MASE, and by the panel."""
    batch, series, targets = timeline.values, timeline.locate(rows[0])[0], rows.sum(axis=0)
    usual, shares = USUAL_VOTE[list(heads)], np.zeros(3)
    shares[list(heads)] = np.exp(usual)
    if rows.size:
        floors = np.where(per_series(np.fmin, batch) >= 0, 0, -np.inf)[series]
        errors = batch.values[targets] - np.maximum(list(heads.values()), floors)
        scales = naive_errors(batch, period)[series]
        errors = np.nan_to_num(errors / np.where(scales, scales, np.nan) + errors / (scales.mean() or 1))
        # Forecasts that overlap share their errors, so only the stretches that they cover count as evidence.
        evidence = len(np.unique(targets)) / np.sqrt(rows[1].max()) / len(targets)
        shares[list(heads)] = vote(errors, _QuantileLoss(), usual.tolist(), VOTE_SPREAD * np.sqrt(evidence))
    shares[2] *= HANDICAP
    votes = shares[1:] / np.cumsum(shares)[1:]
    first, second = np.where(np.minimum(votes, 1 - votes) < LEAST_SHARE, votes.round(), votes).tolist()
    return first, second


class _QuantileLoss:
    """The log of the quantile loss at `LEARNT`. It is given the errors themselves."""

    ignores_scale = False

    def __call__(self, errors: Floats) -> float:
        return self.with_slopes(errors)[0]

    def with_slopes(self, errors: Floats) -> tuple[float, Floats]:
        slopes = LEARNT - (errors < 0)
        total = float((slopes * errors).sum()) + 1e-12
        return float(np.log(total)), slopes / total
