"""Fitting the head of smoothers: its one readout, and its intervals.

The readout learns from the panel's own series, cut short at recent origins.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.forecast.evidence import CYCLES_TO_LEARN, fit_effects
from echowell.forecast.smoothers.families import members
from echowell.forecast.smoothers.head import Effects, Outlook, SmootherHead
from echowell.forecast.timeline import Timeline, evenly, filled
from echowell.readout.algebra import solve_shifted
from echowell.runtime import progress

# However large the panel, the readout learns from at most this many windows, forecast values and
# updates of one family's smoothers.
MOST_WINDOWS, MOST_ROWS, MOST_UPDATES = 8000, 150_000, 10**9
FEWEST_ORIGINS, MOST_ORIGINS = 4, 200
LONGEST_REACH = 256
FEWEST_STEPS = 6
# The ridge is this much for each row and for each step ahead. It is not searched for: held-out error is
# flat over a factor of 30, and a search on the few recent stretches chose worse than this.
RIDGE_PER_ROW, RIDGE_PER_STEP = 0.05, 30
REWEIGHTINGS, LEAST_RESIDUAL, MOST_TARGET = 4, 0.15, 30
USUAL_ERROR, CONSTANT = 0.1, 1e-9
# Errors usually follow a logistic law, and are somewhat larger than the smoothers expect from their own.
LEVELS = np.linspace(0.0005, 0.9995, 401)
USUAL_QUANTILES = 0.8 * np.log(LEVELS / (1 - LEVELS))
# The logistic law counts as this many stretches of the panel's own errors, each a horizon long.
PRIOR_STRETCHES = 20


class Trial(NamedTuple):
    """A head, and its (steps, reach) forecasts from recent origins."""

    head: SmootherHead
    steps: Integers
    medians: Floats
    errors: Floats
    """The expected size of each error."""


@progress.stage("Fitting the smoothers")
def fit_smoothers(prepared: Timeline, inputs: int, seasons: tuple[int, ...], horizon: int) -> list[Trial]:
    """The smoothers that ignore the marks and the first `inputs` and, if there are any, those that do not."""
    observed = prepared.with_known(prepared.known.values[:, :inputs]).by_channel()
    effects = [plain := Effects(np.zeros(0), np.zeros((2, 0)), np.zeros(0))]
    if observed.columns:
        effects.append(fit_effects(observed, min(seasons, default=1)))
    timeline, none = filled(observed, seasons), np.zeros(0)
    reach = min(horizon, LONGEST_REACH, max(1, int(timeline.lengths.max()) // 2))
    head = SmootherHead(seasons, reach, plain, none, 0.0, USUAL_ERROR, 0.0, USUAL_QUANTILES, CYCLES_TO_LEARN)
    head, steps = replace(head, weights=np.zeros(head.feature_count)), _origins(observed, head)
    return [_trained(replace(head, effects=each), observed, timeline, steps) for each in effects]


def _trained(head: SmootherHead, observed: Timeline, timeline: Timeline, steps: Integers) -> Trial:
    """`observed` has one channel and NaN in its gaps, and `timeline` is its filled copy."""
    reach, untrained = head.reach, Trial(head, steps[:0], *np.zeros((2, 0, head.reach)))
    if not len(steps):
        return untrained
    arrays = timeline.over_shards(head.look, steps, head.window, reach, head.shard_size)
    outlook = Outlook(*(each[..., 0] for each in arrays))
    # A window that has been constant teaches nothing.
    actuals, varied = observed.targets(steps, reach)[..., 0], outlook.scales > CONSTANT * outlook.sizes
    if not (usable := np.isfinite(actuals) & varied).any():
        return untrained
    targets = (actuals - outlook.forecasts)[usable] / (outlook.scales * usable)[usable]
    ridge = RIDGE_PER_ROW * len(targets) + RIDGE_PER_STEP * reach
    usual_error = float(np.median(outlook.spreads[:, :1][varied] / outlook.sizes[varied]))
    weights = _least_absolute(outlook.features[usable], np.clip(targets, -MOST_TARGET, MOST_TARGET), ridge)
    head = replace(head, weights=weights, ridge=ridge, usual_error=usual_error)

    def errors(head: SmootherHead) -> Floats:
        forecasts, expected = head.finish(outlook)
        return np.asarray((actuals - forecasts)[usable] / expected[usable])

    # The intervals follow the panel's errors as far as there is evidence, and the usual law otherwise.
    # Forecasts that overlap share their errors, so only the steps that they cover count as evidence.
    covered = len(np.unique((steps[:, None] + np.arange(reach))[usable]))
    trust = covered / (covered + PRIOR_STRETCHES * reach)
    if np.ptp(ahead := np.log1p(np.nonzero(usable)[1])):
        slope = np.polyfit(ahead, np.log(np.abs(errors(head)) + 1), 1)[0]
        head = replace(head, growth=float(2 * trust * slope))
    # A few wild series must not widen the intervals of all.
    most = 1 + 3 * np.abs(USUAL_QUANTILES)
    own = np.clip(np.quantile(errors(head), LEVELS), -most, most)
    head = replace(head, quantiles=trust * own + (1 - trust) * USUAL_QUANTILES)
    return Trial(head, steps, *head.finish(outlook))


def _origins(observed: Timeline, head: SmootherHead) -> Integers:
    """Observed steps to forecast from. Many series give a few recent steps each, and a few give many."""
    steps = np.flatnonzero(np.isfinite(observed.values.values))
    offsets = np.searchsorted(steps, observed.values.offsets)
    lengths = np.diff(offsets)
    smoothers = len(members(len(head.seasons))[0].level_rates)
    updates = min(head.window, observed.lengths.max()) * smoothers
    budget = min(MOST_WINDOWS, MOST_ROWS // head.reach, MOST_UPDATES // updates)
    series = np.flatnonzero(lengths > FEWEST_STEPS)
    series = series[evenly(len(series), budget // FEWEST_ORIGINS)]
    count = int(np.clip(budget // max(1, len(series)), FEWEST_ORIGINS, MOST_ORIGINS))
    spare = lengths[series] - np.maximum(FEWEST_STEPS, lengths[series] // 2)
    spans = np.minimum(spare, max(2 * head.reach, count**2 // 8))
    # Each series has its cuts at other places, so that together they meet every phase of a season.
    shifts = np.random.default_rng(0).random((len(series), count))
    cuts = 1 + ((np.arange(count) + shifts) / count * spans[:, None]).astype(int)
    return np.unique(steps[offsets[series + 1, None] - 1 - cuts])


def _least_absolute(rows: Floats, targets: Floats, ridge: float) -> Floats:
    """Median regression by iteratively reweighted ridge, which outliers do not move."""
    weights: Floats = np.zeros(rows.shape[1])
    for _ in range(REWEIGHTINGS):
        roots = np.maximum(np.abs(targets - rows @ weights.astype(rows.dtype)), LEAST_RESIDUAL) ** -0.5
        weighted = rows * roots.astype(rows.dtype)[:, None]
        cross = weighted.T @ (roots * targets).astype(rows.dtype)
        gram = (weighted.T @ weighted).astype(float)
        weights = solve_shifted(gram, cross.astype(float)[:, None], ridge)[:, 0]
    return weights
