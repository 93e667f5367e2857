"""One candidate for the head of lags: its readouts, and their forecasts of the folds that they never saw."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.core.stack import RANGE_MARGIN, extremes_of, widened
from echowell.forecast.lags.design import Design
from echowell.forecast.timeline import Timeline
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.readout.linear import Linear

FOLDS, WASHOUT, JITTERED_COPIES = 4, 20, 2
# A deterministic series often goes beyond the range seen so far. Its loop may too, by this many ranges.
EXACT_MARGIN = 1.5


class Trial:
    """A design with the statistics of each fold of a standardised `timeline`. `observed` has NaN in its gaps.

    If `exact`, the readouts learn the change from the last value, and QR lets their ridge be close to 0.
    """

    def __init__(
        self,
        design: Design,
        timeline: Timeline,
        observed: Timeline,
        exact: bool,
        ridge: float | None,
        seed: int,
    ) -> None:
        self.design, self._timeline, self._folds = design, timeline, folds_of(observed)
        channels, kind = design.channels, QRAccumulator if exact else accumulator_for(ridge)
        self._baseline, last = np.zeros(design.shape), design.stack.units + (design.plan.lags - 1) * channels
        self._baseline[last : last + channels] = exact * np.tile(np.eye(channels), design.plan.reach)
        self._parts, extremes = [kind.empty(*design.shape, intercept=True) for _ in range(FOLDS)], []
        for folds, features, targets, weights in self._rows(observed, seed):
            extremes.append(extremes_of(targets[:, :channels]))
            targets = targets - features @ self._baseline if exact else targets
            for fold, part in enumerate(self._parts):
                part.add(features[folds == fold], targets[folds == fold], weights[folds == fold])
        margin = EXACT_MARGIN if exact and not design.plan.square_root else RANGE_MARGIN
        self.bounds = widened(extremes_of(np.vstack(extremes or [np.zeros(channels)])), margin)
        self.rows = sum(part.weight for part in self._parts)

    def readouts(self, ridges: Sequence[float], without: int | None = None) -> list[Linear]:
        """For each ridge, the readout that learns from all the folds, or from all but one."""
        parts = [part for fold, part in enumerate(self._parts) if fold != without]
        solved = map(reduce(type(parts[0]).merged, parts).solve, ridges)
        return [replace(linear, weights=linear.weights + self._baseline) for linear in solved]

    def held_out(self, steps: Integers, horizon: int, ridges: Sequence[float]) -> Floats:
        """(ridges, steps, horizon, channels): forecasts by readouts that never saw their origin's fold."""
        design, folds = self.design, self._folds[steps]
        origins = design.origins(self._timeline, steps, horizon)
        forecasts = np.empty((len(ridges), len(steps), horizon, self._timeline.values.channels))
        for fold in np.unique(folds):
            run = design.forecaster(origins.select(np.resize(folds == fold, len(origins))), self.bounds)
            forecasts[:, folds == fold] = [run(each)[0][:, :horizon] for each in self.readouts(ridges, fold)]
        return design.warp.undo(forecasts)

    def _rows(self, observed: Timeline, seed: int) -> Iterator[tuple[Integers, Floats, Floats, Floats]]:
        """The rows whose origin and targets were observed, in blocks: folds, features, targets and weights.

        With jitter, noisy copies of the series teach the readout to steer back to the clean series.
        """
        design, plan, generator = self.design, self.design.plan, np.random.default_rng(seed)
        clean, truth = design.prepare(self._timeline), design.prepare(observed)
        lengths = np.repeat(clean.values.lengths, clean.values.lengths)
        warm_up = np.minimum(max(plan.lags - 1, WASHOUT if design.stack.layers else 0), lengths // 4)
        is_warm, copies = clean.values.times >= warm_up, 1 + JITTERED_COPIES * bool(plan.jitter)
        for copy in range(copies):
            read = clean.with_values(generator.normal(clean.values.values, plan.jitter)) if copy else clean
            blocks = design.stack.sweep(design.drive(read), noisy=True, other_columns=sum(design.shape))
            for steps, states in blocks:
                recent = read.behind(steps, plan.lags)
                targets = (truth.targets(steps, plan.reach) - design.level(recent)).reshape(len(steps), -1)
                features = design.features(states, recent, read.inputs(steps, plan.reach))
                if (kept := is_warm[steps] & np.isfinite(targets).all(axis=1)).any():
                    folds = self._folds[steps[kept] % len(self._folds)]
                    yield folds, features[kept], targets[kept], np.full(len(folds), 1 / copies)


def folds_of(observed: Timeline) -> Integers:
    """For each step, the quarter of its series' observed steps that it lies in; or -1 in a gap."""
    batch, seen = observed.values, np.isfinite(observed.values.values).any(axis=1)
    before = np.append(0, np.cumsum(seen))
    first, last = np.repeat(before[[batch.offsets[:-1], batch.offsets[1:]]], batch.lengths, axis=1)
    return np.where(seen, (before[:-1] - first) * FOLDS // np.maximum(last - first, 1), -1)


def sample_origins(observed: Timeline, count: int, first_fold: int) -> Integers:
    """Ascending steps, up to `count` in each fold. They are random, since a stride may match a season."""
    folds = folds_of(observed)
    folds[observed.values.offsets[1:] - 1] = folds[(folds == 0) & (observed.values.times < WASHOUT)] = -1
    steps = np.random.default_rng(0).permutation(len(folds))
    return np.sort(np.concatenate([steps[folds[steps] == fold][:count] for fold in range(first_fold, FOLDS)]))
