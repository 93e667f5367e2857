"""One candidate for the head of lags: the rows that it learns from, and its forecasts of held-out folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.core.stack import RANGE_MARGIN, extremes_of, widened
from echowell.forecast.lags.design import Design
from echowell.forecast.timeline import Timeline
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.readout.linear import Linear

FOLDS, WASHOUT, JITTERED_COPIES = 4, 20, 2
# A deterministic series often goes beyond the range seen so far. Its loop may too, by this share of it.
EXACT_MARGIN = 0.5


@dataclass(frozen=True)
class Folds:
    """A standardised timeline, cut into contiguous quarters of each series' observed steps."""

    timeline: Timeline
    observed: Timeline
    """The same timeline, with NaN in its gaps."""

    @cached_property
    def of_step(self) -> Integers:
        """The fold of each step, or -1 in a gap."""
        batch, seen = self.observed.values, np.isfinite(self.observed.values.values).any(axis=1)
        before = np.append(0, np.cumsum(seen))
        firsts, lasts = (
            np.repeat(before[at], batch.lengths) for at in (batch.offsets[:-1], batch.offsets[1:])
        )
        return np.where(seen, (before[:-1] - firsts) * FOLDS // np.maximum(lasts - firsts, 1), -1)

    def origins(self, count: int, first_fold: int = 0) -> Integers:
        """Ascending steps, up to `count` in each fold. They are random, since a stride may match a season."""
        batch = self.timeline.values
        lengths = np.repeat(batch.lengths, batch.lengths)
        steps = np.flatnonzero(
            (batch.times >= np.minimum(WASHOUT, lengths // 4)) & (batch.times < lengths - 1)
        )
        steps = np.random.default_rng(0).permutation(steps)
        return np.sort(
            np.concatenate([steps[self.of_step[steps] == at][:count] for at in range(first_fold, FOLDS)])
        )


class Trial:
    """A design with the statistics of each fold.

    If `exact`, the readouts learn the change from the last value, and QR lets their ridge be close to 0.
    """

    def __init__(self, design: Design, folds: Folds, exact: bool, ridge: float | None, seed: int) -> None:
        self.design, self.folds, channels = design, folds, design.channels
        self._baseline, last = np.zeros(design.shape), design.stack.units + (design.plan.lags - 1) * channels
        self._baseline[last : last + channels] = exact * np.tile(np.eye(channels), design.plan.reach)
        kind = QRAccumulator if exact else accumulator_for(ridge)
        parts, extremes = [kind.empty(*design.shape, intercept=True) for _ in range(FOLDS)], []
        for steps, features, targets, weight in training_rows(design, folds, seed):
            extremes.append(extremes_of(targets[:, :channels]))
            targets = targets - features @ self._baseline if exact else targets
            for fold in np.unique(folds.of_step[steps]):
                rows = folds.of_step[steps] == fold
                parts[fold].add(features[rows], targets[rows], np.full(rows.sum(), weight))
        margin = EXACT_MARGIN if exact and not design.plan.square_root else RANGE_MARGIN
        self.bounds = widened(extremes_of(np.vstack(extremes or [np.zeros(channels)])), margin)
        self._parts, self.rows = parts, sum(part.weight for part in parts)

    def readouts(self, ridges: Sequence[float], without: int | None = None) -> list[Linear]:
        """For each ridge, the readout that learns from all the folds, or from all but one."""
        parts = [part for fold, part in enumerate(self._parts) if fold != without]
        solved = map(reduce(type(parts[0]).merged, parts).solve, ridges)
        return [replace(linear, weights=linear.weights + self._baseline) for linear in solved]

    def held_out(self, steps: Integers, horizon: int, ridges: Sequence[float]) -> Floats:
        """(ridges, steps, horizon, channels): forecasts by readouts that never saw their origin's fold."""
        design, timeline, of_step = self.design, self.folds.timeline, self.folds.of_step[steps]
        origins = design.origins(timeline, steps, horizon)
        forecasts = np.empty((len(ridges), len(steps), horizon, timeline.values.channels))
        for fold in np.unique(of_step):
            run = design.forecaster(origins.select(np.resize(of_step == fold, len(origins))), self.bounds)
            forecasts[:, of_step == fold] = [
                run(each)[0][:, :horizon] for each in self.readouts(ridges, fold)
            ]
        return design.warp.undo(forecasts)


def training_rows(
    design: Design, folds: Folds, seed: int
) -> Iterator[tuple[Integers, Floats, Floats, float]]:
    """The rows whose origin and targets were all observed, in blocks: steps, features, targets and weight.

    With jitter, noisy copies of the series teach the readout to steer back to the clean series.
    """
    plan, clean, generator = design.plan, design.prepare(folds.timeline), np.random.default_rng(seed)
    batch, observed = clean.values, folds.observed.by_channel() if plan.shared else folds.observed
    lengths, places = np.repeat(batch.lengths, batch.lengths), np.arange(batch.steps)
    warm_up = np.minimum(max(plan.lags - 1, WASHOUT if design.stack.layers else 0), lengths // 4)
    gaps = np.flatnonzero(np.isnan(observed.values.values).any(axis=1))
    usable = (batch.times >= warm_up) & (batch.times + plan.reach < lengths)
    usable &= places + plan.reach < np.append(gaps, batch.steps)[np.searchsorted(gaps, places)]
    noises = [0.0] + [plan.jitter] * JITTERED_COPIES * bool(plan.jitter)
    for noise in noises:
        read = clean.with_values(generator.normal(batch.values, noise)) if noise else clean
        for steps, states in design.stack.sweep(
            design.drive(read), noisy=True, other_columns=sum(design.shape)
        ):
            steps, states = steps[usable[steps]], states[usable[steps]]
            if len(steps):
                recent = read.behind(steps, plan.lags)
                targets = (clean.ahead(steps, plan.reach) - design.level(recent)).reshape(len(steps), -1)
                features = design.features(states, recent, read.inputs(steps, plan.reach))
                yield steps % folds.timeline.values.steps, features, targets, 1 / len(noises)
