"""Predictions for held-out rows by a Cholesky factorisation for each ridge.

With thousands of features, the three or four that a search needs cost less than one eigendecomposition.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats
from echowell.readout.accumulators import Accumulator
from echowell.readout.algebra import Cholesky
from echowell.readout.ridge import candidates, choose_ridge
from echowell.readout.row_readout import Dual, Rows

# Around the mean eigenvalue. Below the lower one, float32 cannot score a ridge.
DECADES, PER_DECADE, FIRST_DECADE = (-4, 3), 2, -1


class HeldOut(NamedTuple):
    scale: float
    """The mean eigenvalue of XᵀX."""
    predict: Callable[[float], Floats | None]
    """For a ridge, the predictions for rows that were not learnt from; None if it is lost in rounding."""

    def at(self, ridge: float) -> Floats:
        """The predictions at this ridge, or at the nearest that can be scored."""
        ridge = max(ridge, self.scale * 10.0 ** DECADES[0])
        while (predictions := self.predict(ridge)) is None:
            ridge *= 10 ** (1 / PER_DECADE)
        return predictions

    def best_ridge(self, loss: Callable[[Floats], float], stiffness: float = 0.0) -> float:
        """The ridge with the least loss, plus a penalty of `stiffness` log(ridge / scale)² / 2."""

        def cost(ridge: float) -> float:
            return loss(self.at(ridge)) + stiffness * float(np.log(ridge / self.scale)) ** 2 / 2

        ridges, start = candidates(self.scale, DECADES, PER_DECADE), (DECADES[1] - FIRST_DECADE) * PER_DECADE
        return choose_ridge(ridges, cost, start - bool(stiffness)).ridge


def from_statistics(statistics: Accumulator, scored: Rows, *, included: bool) -> HeldOut:
    """If the `scored` rows are `included` in the statistics, each is left out in turn."""
    count, upper = statistics.features, statistics.gram()
    scale = float(upper.diagonal()[:count].mean()) or 1.0
    gram = np.empty((count, count), np.float32, order="F")
    np.divide(upper[:count, :count], scale, out=gram, casting="same_kind")
    centred = ((scored.features - statistics.mean[:count]) / np.sqrt(scale)).astype(np.float32)

    @cache
    def predict(ridge: float) -> Floats | None:
        if (factor := Cholesky.of(gram, ridge / scale)) is None:
            return None
        weights = factor.solve(upper[:count, count:] / np.sqrt(scale))
        fitted: Floats = centred @ weights + statistics.mean[count:]
        if not included:
            return fitted
        leverage = scored.weights * (1 / statistics.weight + factor.quadratic(centred))
        return _left_out(scored.targets, scored.targets - fitted, 1 - leverage)

    return HeldOut(scale, predict)


def from_rows(rows: Rows, scored: Rows, *, included: bool) -> HeldOut:
    """`from_statistics` by the dual, for fewer rows than features. `included` rows must come first."""
    dual, own = Dual(rows), scored.weights
    kernel = dual.kernel()

    @cache
    def predict(ridge: float) -> Floats | None:
        if (factor := Cholesky.of(kernel, ridge)) is None:
            return None
        coefficients = factor.solve(dual.targets)
        if not included:
            return dual.linear(coefficients)(scored.features)
        slack = ridge * factor.quadratic(np.eye(len(own), len(kernel))) - own / rows.weights.sum()
        return _left_out(scored.targets, ridge * coefficients[: len(own)] / np.sqrt(own)[:, None], slack)

    return HeldOut(float(kernel.diagonal().mean()) or 1.0, predict)


def _left_out(targets: Floats, residuals: Floats, slack: Floats) -> Floats:
    """`slack` is 1 less the leverage. It is 0 for a lone row, of which nothing can be predicted."""
    return np.where(slack[:, None] > 1e-7, targets - residuals / np.maximum(slack, 1e-7)[:, None], 0)
