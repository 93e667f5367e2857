"""A readout whose ridge is chosen by exact leave-one-out, from one eigendecomposition for all candidates.

A row's residual, had it been left out, is its residual divided by 1 - h, where h is its leverage.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.readout.accumulators import GramAccumulator, accumulator_for
from echowell.readout.algebra import eigendecomposition, product
from echowell.readout.linear import Linear
from echowell.readout.ridge_path import RidgePath
from echowell.readout.ridge_search import candidates, choose_ridge
from echowell.readout.row_readout import Dual, Rows
from echowell.readout.voting import Loss, SquaredError

# Leave-one-out is scored on at most this many rows. More would not change the choice.
SCORED_ROWS = 6000
DECADES = (-6, 3)


class LeftOut(NamedTuple):
    linear: Linear
    ridge: float
    rows: Integers
    """The rows that were scored."""
    predictions: Floats
    """For each of `rows`, what a readout fitted without it predicts."""


def leave_one_out(
    given: Rows,
    *,
    ridge: float | None = None,
    loss: Callable[[Floats, Floats], Loss] = SquaredError,
    decades: tuple[int, int] = DECADES,
) -> LeftOut:
    """Fit with the ridge given, or with the one that has the least leave-one-out loss.

    `loss` makes that loss from targets and weights. The candidates span `decades` around the mean eigenvalue.
    """
    _, targets, weights = given
    rows = np.flatnonzero(weights)
    if len(rows) > SCORED_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, SCORED_ROWS, replace=False))
    path, rotated, linear_at = (_decompose_dual if given.is_wide else _decompose_primal)(given, rows)
    centred_targets = targets[rows] - np.average(targets, axis=0, weights=weights)
    squares = np.square(rotated)

    def predict(ridge: float) -> Floats:
        leverage = weights[rows] * (1 / weights.sum() + squares @ (1 / (path.values + ridge)))
        residuals = centred_targets - rotated @ path.coordinates(ridge)
        return np.asarray(targets[rows] - residuals / np.maximum(1 - leverage, np.finfo(float).eps)[:, None])

    if ridge is None:
        judge = loss(targets[rows], weights[rows])
        ridge = choose_ridge(candidates(path.scale, decades), lambda ridge: judge(predict(ridge))).ridge
    least = path.scale * 10.0 ** DECADES[0]  # Below it, 1 - h is lost in rounding.
    is_accurate = accumulator_for(ridge) is GramAccumulator or ridge >= least
    linear = linear_at(ridge) if is_accurate else given.solve(ridge)
    return LeftOut(linear, ridge, rows, predict(max(ridge, least)))


_Decomposition = tuple[RidgePath, Floats, Callable[[float], Linear]]
"""The path, the scored rows in its basis, and the readout for a ridge."""


def _decompose_primal(given: Rows, rows: Integers) -> _Decomposition:
    count = given.features.shape[1]
    statistics = GramAccumulator.empty(count, given.targets.shape[1], intercept=True).add(*given)
    path = RidgePath.of(statistics)
    rotated = product(given.features[rows] - statistics.mean[:count], path.directions)
    return path, rotated, lambda ridge: statistics.linear(path.weights(ridge))


def _decompose_dual(given: Rows, rows: Integers) -> _Decomposition:
    dual = Dual(*given)
    values, vectors = eigendecomposition(dual.kernel())
    path = RidgePath(values, vectors, vectors.T @ dual.targets)
    rotated = vectors[rows] * np.sqrt(values) / np.sqrt(given.weights[rows])[:, None]
    primal_path = RidgePath(values, vectors, np.sqrt(values)[:, None] * path.projections)
    return primal_path, rotated, lambda ridge: dual.linear(path.weights(ridge))
