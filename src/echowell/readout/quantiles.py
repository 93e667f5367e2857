"""Ridge readouts of means and of quantiles, one for each fold, from rows that are held in memory.

A quantile readout starts from the readout of the mean, and takes a few Newton steps on the quantile loss:

    W <- W + (XᵀX + ridge I)⁻¹ Xᵀ (level - [y < X W]) / density

The step [y < X W] is smoothed, and the density is that of the errors at the quantile. So every step, and
every level, is solved with the factors that the mean already needed.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from echowell.arrays import Floats, Integers
from echowell.readout.algebra import Cholesky
from echowell.readout.linear import Linear
from echowell.readout.ridge import choose_ridge

STEPS, DAMPING = 3, 1.3
# The width over which the step is smoothed, in mean absolute errors.
SMOOTHING = 0.3


class Solved(NamedTuple):
    weights: Floats
    """(features, folds, outputs): each fold's readout learnt from the other folds."""
    held_out: Floats
    """(rows, outputs): each row's prediction by the readout that did not learn from it."""
    ridge: float


class FoldedRows:
    """Rows of float32 features, without an intercept. `folds` numbers each row's fold, in ascending order."""

    def __init__(self, features: Floats, folds: Integers) -> None:
        self._features, self._learns = features, (folds[:, None] != np.unique(folds))[..., None]
        self._folds = np.split(features, np.flatnonzero(np.diff(folds)) + 1)
        grams = np.array([rows.T @ rows for rows in self._folds], float)
        self._grams, self._factors = grams.sum(axis=0) - grams, dict[float, list[Cholesky | None]]()

    def means(self, targets: Floats, ridges: Sequence[float], start: int = 0) -> Solved:
        """Least squares, with the ridge of the least held-out absolute error, sought from `start`."""
        cross = self._cross(targets[:, None, None])

        @cache
        def solved(ridge: float) -> Solved:
            return Solved(weights := self._solve(cross, ridge), self._held_out(weights), ridge)

        def loss(ridge: float) -> float:
            return float(np.abs(solved(ridge).held_out[:, 0] - targets).mean())

        return solved(choose_ridge(ridges, loss, start).ridge)

    def quantiles(
        self, targets: Floats, means: Solved, levels: Floats, floors: Floats
    ) -> tuple[Linear, Floats]:
        """The folds' average readout of the quantiles at `levels`, and the held-out quantiles.

        A quantile that lies below its row's floor is not drawn further down by a target on that floor.
        """
        errors = targets - means.held_out[:, 0]
        intercepts, width = np.quantile(errors, levels), SMOOTHING * np.abs(errors).mean() + 1e-6
        targets, floors = targets[:, None, None], floors[:, None, None]
        changes = np.zeros((*means.weights.shape[:2], len(levels)), np.float32)
        for _ in range(STEPS):
            weights = (means.weights + changes).reshape(len(changes), -1)
            predictions = (self._features @ weights).reshape(len(targets), -1, len(levels)) + intercepts
            below = expit((predictions - targets) / width)
            density = np.maximum((below * (1 - below)).mean(axis=(0, 1)), 1e-3) / width
            slopes = np.where((predictions < floors) & (targets <= floors), 0, levels - below) / density
            changes += self._solve(self._cross(slopes) - means.ridge * changes, means.ridge) / DAMPING
        weights = means.weights + changes
        return Linear(weights.mean(axis=1), intercepts), self._held_out(weights) + intercepts

    def _cross(self, targets: Floats) -> Floats:
        """(features, folds, outputs): Xᵀy over the rows that each fold's readout learns from."""
        learnt = (targets * self._learns).astype(np.float32)
        return np.asarray((self._features.T @ learnt.reshape(len(learnt), -1)).reshape(-1, *learnt.shape[1:]))

    def _solve(self, cross: Floats, ridge: float) -> Floats:
        """A fold's weights are 0 if rounding outweighs the ridge."""
        if ridge not in self._factors:
            self._factors[ridge] = [Cholesky.of(gram, ridge) for gram in self._grams]
        pairs = zip(self._factors[ridge], cross.astype(float).transpose(1, 0, 2), strict=True)
        return np.stack([own.solve(right) if own else 0 * right for own, right in pairs], 1, dtype=np.float32)

    def _held_out(self, weights: Floats) -> Floats:
        return np.concatenate([rows @ weights[:, fold] for fold, rows in enumerate(self._folds)])
