"""Scoring a design on contiguous folds of the training series, by the forecasts that it makes in each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine import Origins
from echowell.estimators.forecast.design import Design
from echowell.estimators.forecast.timeline import Timeline
from echowell.readout.accumulators import GramAccumulator
from echowell.readout.linear import Linear
from echowell.readout.ridge_path import RIDGES_PER_DECADE, RidgePath

FOLDS = 5
# Rolling origins begin in this fold: with less behind them, they would overstate the final model's errors.
FIRST_ROLLING_FOLD = 2
DECADES = (-11, 2)
REFINEMENTS = (10 ** (1 / 3), 10 ** (-1 / 3))
FEWEST_ORIGINS = 48


class Score(NamedTuple):
    loss: float
    ridge: float


@dataclass(frozen=True)
class Folds:
    timeline: Timeline
    of_step: Integers
    """The fold of each step, as the origin of a forecast."""
    eligible: Integers
    """The steps with enough behind them, and something ahead, to forecast from."""

    @classmethod
    def of(cls, timeline: Timeline, longest_lags: int) -> "Folds":
        times, lengths = timeline.values.times, np.repeat(timeline.values.lengths, timeline.values.lengths)
        first = np.minimum(longest_lags, lengths // 4)
        of_step = np.clip((times - first) * FOLDS // np.maximum(lengths - 1 - first, 1), 0, FOLDS - 1)
        return cls(timeline, of_step, np.flatnonzero((times >= first) & (times < lengths - 1)))

    def origins(self, fold: int, values: int, horizon: int) -> Integers:
        """Enough for about this many forecast values. Random, since a stride could lock on to a season."""
        steps = self.eligible[self.of_step[self.eligible] == fold]
        count = max(FEWEST_ORIGINS, values // (horizon * self.timeline.values.channels))
        return np.sort(np.random.default_rng(fold).permutation(steps)[:count])


class Validation:
    def __init__(self, design: Design, folds: Folds, seed: int, share: float = 1) -> None:
        self.design, self.folds = design, folds
        self.statistics = [GramAccumulator.empty(*design.shape, intercept=True) for _ in range(FOLDS)]
        for steps, features, targets, weight in design.rows(folds.timeline, seed, share):
            for fold in np.unique(folds.of_step[steps]):
                rows = folds.of_step[steps] == fold
                self.statistics[fold].add(features[rows], targets[rows], np.full(rows.sum(), weight))

    def cross_validate(self, ridge: float | None, values: int, *, refine: bool = False) -> Score:
        """The least loss over ridges, with each fold forecast by a readout from the others."""
        training = {
            fold: self._merged([other for other in range(FOLDS) if other != fold]) for fold in range(FOLDS)
        }
        origins = {fold: self.folds.origins(fold, values, self.design.plan.horizon) for fold in range(FOLDS)}
        origins = {fold: steps for fold, steps in origins.items() if len(steps) and training[fold].weight}
        if not origins:
            return Score(np.inf, 1.0 if ridge is None else ridge)
        paths = {fold: RidgePath.of(training[fold]) for fold in origins}
        starts = self._starts(origins)
        # From the other folds alone, or a plan that cannot follow a trend out of its range would look good.
        bounds = {
            fold: self.design.bounds(self.folds.timeline, self.folds.of_step != fold) for fold in origins
        }

        def scores(ridges: list[float]) -> list[Score]:
            errors: list[list[Floats]] = [[] for _ in ridges]
            for fold, steps in origins.items():
                actual = self._within_fold(steps, fold)
                readouts = [_readout(training[fold], paths[fold], ridge) for ridge in ridges]
                forecasts = self.design.forecast(starts[fold], readouts, bounds[fold])
                for each, (forecast, _) in zip(errors, forecasts, strict=True):
                    each.append(np.square(self.design.warp.undo(forecast) - actual).mean(axis=2))
            return [Score(_loss(np.vstack(each)), ridge) for each, ridge in zip(errors, ridges, strict=True)]

        if ridge is not None:
            return scores([ridge])[0]
        # Forecasts are dear, so start from the ridge that best fits the held-out rows, which is cheap.
        candidates = next(iter(paths.values())).ridges(*DECADES)[::RIDGES_PER_DECADE].tolist()
        held_out = [
            sum(
                self.statistics[fold].squared_error(_readout(training[fold], paths[fold], ridge))
                for fold in origins
            )
            for ridge in candidates
        ]
        return _climb(scores, candidates, int(np.argmin(held_out)), refine)

    def rolling_residuals(self, ridge: float, values: int, scales: Floats) -> Floats:
        """(origins, horizon, channels): later folds, forecast by a readout from those before.

        They are warped, and divided by their series' row of `scales`.
        """
        timeline, horizon = self.folds.timeline, self.design.plan.horizon
        origins = {
            fold: self.folds.origins(fold, values, horizon) for fold in range(FIRST_ROLLING_FOLD, FOLDS)
        }
        origins = {fold: steps for fold, steps in origins.items() if len(steps)}
        residuals = [np.empty((0, horizon, timeline.values.channels))]
        for fold, start in self._starts(origins).items():
            earlier = self._merged(list(range(fold)))
            if earlier.weight:
                readout = _readout(earlier, RidgePath.of(earlier), ridge)
                forecast, _ = next(self.design.forecast(start, [readout], self.design.bounds(timeline)))
                actual = self.design.warp.apply(timeline.ahead(origins[fold], horizon))
                residuals.append((actual - forecast) / scales[timeline.locate(origins[fold])[0], None])
        return np.concatenate(residuals)

    def _merged(self, folds: list[int]) -> GramAccumulator:
        return reduce(GramAccumulator.merged, (self.statistics[fold] for fold in folds))

    def _starts(self, origins: dict[int, Integers]) -> dict[int, Origins]:
        """The origins of every fold, from one pass of the reservoir."""
        steps = np.sort(np.concatenate([np.empty(0, int), *origins.values()]))
        everything = self.design.origins(self.folds.timeline, steps)
        fold_of_run = np.resize(self.folds.of_step[steps], len(everything))
        return {fold: everything.select(fold_of_run == fold) for fold in origins}

    def _within_fold(self, steps: Integers, fold: int) -> Floats:
        """What followed each origin; NaN once that is in the next fold, which was trained on."""
        horizon, of_step = self.design.plan.horizon, self.folds.of_step
        inside = of_step[np.minimum(steps[:, None] + np.arange(horizon), len(of_step) - 1)] == fold
        return np.where(inside[..., None], self.folds.timeline.ahead(steps, horizon), np.nan)


def _loss(squares: Floats) -> float:
    """From squared errors, (origins, horizon), that are NaN where the truth is not known.

    It averages each forecast's root mean square. The plain mean square is ruled by the few forecasts that
    meet an event that no other fold holds, and so prefers a flat line to a model that is usually right.
    """
    known = np.isfinite(squares).sum(axis=1)
    return float(np.sqrt(np.nansum(squares, axis=1) * known).sum() / max(known.sum(), 1)) ** 2


def _climb(
    scores: Callable[[list[float]], list[Score]], ridges: list[float], start: int, refine: bool
) -> Score:
    """The best of the descending `ridges` near `start`: go on until both neighbours of the best are worse."""
    found: dict[int, Score] = {}
    wanted = {start - 1, start, start + 1}
    while untried := sorted((wanted & set(range(len(ridges)))) - set(found)):
        found.update(zip(untried, scores([ridges[place] for place in untried]), strict=True))
        start = min(found, key=lambda place: found[place].loss)
        wanted = {start - 1, start + 1}
    finer = scores([found[start].ridge * factor for factor in REFINEMENTS]) if refine else []
    return min([found[start], *finer], key=lambda score: score.loss)


def _readout(statistics: GramAccumulator, path: RidgePath, ridge: float) -> Linear:
    smallest = path.ridges(0, 0)[0] * 10.0 ** (DECADES[0] - 1)
    return statistics.linear(path.weights(max(ridge, smallest)))
