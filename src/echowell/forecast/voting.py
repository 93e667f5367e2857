"""How much each head of a forecaster counts, by the quantile loss of their forecasts of recent steps."""

from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.forecast.memories.examples import LONGEST, MOST_VALUES
from echowell.forecast.memories.head import LEARNT
from echowell.forecast.smoothers.fit import SmootherTrial
from echowell.forecast.timeline import Timeline, evenly, naive_errors
from echowell.readout.voting import vote

VOTING_ROWS = 5000
# The usual logit of each head: the smoothers, those with inputs, and the memories. The vote is expected to
# stay within the spread of these.
USUAL_VOTE, VOTE_SPREAD = np.array([0.0, 1.0, 2.0]), 3.0
# The smoothers' readout has seen the voting rows. The memories' has not, and is one of several that are later
# averaged. So the odds of the memories are raised by this factor.
HANDICAP = 1.5
# A head with a smaller share is left out.
LEAST_SHARE = 0.1


class Ballot(NamedTuple):
    """Observed steps that the smoothers have forecast, in a sample of the series of one channel."""

    rows: Integers
    """(2, rows): the origins, and the steps ahead."""
    quantiles: list[Floats]
    """For each head of smoothers, its (rows, levels) forecasts."""

    @classmethod
    def of(cls, timeline: Timeline, trials: list[SmootherTrial]) -> "Ballot":
        steps = min((each.steps for each in trials), key=len)
        distinct = np.unique(series := timeline.locate(steps)[0])
        most = MOST_VALUES // min(int(timeline.values.lengths.max()), LONGEST) // 2
        is_known = np.isfinite(timeline.targets(steps, trials[0].head.reach)[..., 0])
        is_known &= np.isin(series, distinct[evenly(len(distinct), most)])[:, None]
        origins, ahead = np.random.default_rng(0).permutation(np.argwhere(is_known))[:VOTING_ROWS].T
        quantiles: list[Floats] = [
            medians[origins, ahead, None] + errors[origins, ahead, None] * head.factors(LEARNT)
            for head, _, medians, errors in trials
        ]
        return cls(np.array([steps[origins], ahead + 1]), quantiles)

    def votes(self, timeline: Timeline, period: int, memories: Floats | None) -> tuple[float, float]:
        """`ForecastModel.votes`, given the memories' quantiles, which are NaN where they have none."""
        heads, quantiles, shares = list(range(len(self.quantiles))), self.quantiles, np.zeros(3)
        if memories is not None:
            heads = [*heads, 2]
            quantiles = [*quantiles, np.where(np.isnan(memories), quantiles[-1], memories)]
        shares[heads] = self._shares(timeline, period, quantiles, USUAL_VOTE[heads])
        plain, with_inputs, by_memories = shares * [1, 1, HANDICAP]
        votes = np.array(
            [with_inputs / (plain + with_inputs), by_memories / (plain + with_inputs + by_memories)]
        )
        first, second = np.where(np.minimum(votes, 1 - votes) < LEAST_SHARE, votes.round(), votes).tolist()
        return first, second

    def _shares(self, timeline: Timeline, period: int, quantiles: list[Floats], usual: Floats) -> Floats:
        """An error counts once against its own series, as in the MASE, and once against the whole panel."""
        if not self.rows.size:
            return np.exp(usual)
        batch, series, targets = timeline.values, timeline.locate(self.rows[0])[0], self.rows.sum(axis=0)
        floors = np.where(np.fmin.reduceat(batch.values, batch.offsets[:-1]) >= 0, 0, -np.inf)[series]
        errors = batch.values[targets] - np.maximum(quantiles, floors)
        scales = naive_errors(batch, period)[series]
        errors = np.nan_to_num(errors / scales + errors / (np.nan_to_num(scales).mean() or 1))
        # Forecasts that overlap share their errors, so only the stretches that they cover count as evidence.
        stretches = len(np.unique(targets)) / np.sqrt(self.rows[1].max())
        return vote(
            list(errors), _QuantileLoss(), usual.tolist(), VOTE_SPREAD * np.sqrt(stretches / len(targets))
        )


class _QuantileLoss:
    """The log of the quantile loss at `LEARNT`. It is given the errors themselves."""

    ignores_scale = False

    def __call__(self, errors: Floats) -> float:
        return self.with_slopes(errors)[0]

    def with_slopes(self, errors: Floats) -> tuple[float, Floats]:
        slopes = LEARNT - (errors < 0)
        total = float((slopes * errors).sum()) + 1e-12
        return float(np.log(total)), slopes / total
