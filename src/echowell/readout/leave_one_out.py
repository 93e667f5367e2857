"""A readout from rows held in memory, with the ridge given or chosen by exact leave-one-out.

A row's residual, had it been left out, is its residual over 1 - h, where h is its leverage.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.readout.accumulators import GramAccumulator, accumulator_for
from echowell.readout.algebra import eigendecomposition, product, solve_shifted
from echowell.readout.dual import Dual
from echowell.readout.linear import Linear
from echowell.readout.ridge_path import RidgePath

# Leave-one-out is scored on at most this many rows. More would not change the choice.
SCORED_ROWS = 6000
DECADES = (-6, 3)

Loss = Callable[[Floats, Floats, Floats], float]
"""From predictions, targets and the rows' weights."""


class LeftOut(NamedTuple):
    linear: Linear
    ridge: float
    rows: Integers
    predictions: Floats
    """For each of `rows`, what a readout fitted without it predicts."""


def squared_loss(predictions: Floats, targets: Floats, weights: Floats) -> float:
    return float(weights @ np.square(predictions - targets).sum(axis=1))


def solve(features: Floats, targets: Floats, weights: Floats, ridge: float) -> Linear:
    kind = accumulator_for(ridge)
    if kind is GramAccumulator and len(features) < features.shape[1]:
        dual = Dual(features, targets, weights)
        return dual.linear(solve_shifted(dual.kernel(), dual.targets, ridge))
    statistics = kind.empty(features.shape[1], targets.shape[1], intercept=True).add(
        features, targets, weights
    )
    return statistics.solve(ridge)


def leave_one_out(
    features: Floats,
    targets: Floats,
    weights: Floats,
    *,
    ridge: float | None = None,
    loss: Loss = squared_loss,
    decades: tuple[int, int] = DECADES,
) -> LeftOut:
    """Fit with the ridge that has the least leave-one-out loss, or with the one given.

    The candidates span these `decades` around the mean eigenvalue.
    """
    rows = np.flatnonzero(weights)
    if len(rows) > SCORED_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, SCORED_ROWS, replace=False))
    decompose = _decompose_dual if len(features) < features.shape[1] else _decompose_primal
    path, rotated, finish = decompose(features, targets, weights, rows)
    centred_targets = targets[rows] - np.average(targets, axis=0, weights=weights)
    squares = np.square(rotated)

    def predict(ridge: float) -> Floats:
        leverage = weights[rows] * (1 / weights.sum() + squares @ (1 / (path.values + ridge)))
        residuals = centred_targets - rotated @ path.coordinates(ridge)
        return np.asarray(targets[rows] - residuals / np.maximum(1 - leverage, np.finfo(float).eps)[:, None])

    if ridge is None:
        candidates = path.ridges(*decades)
        ridge = float(min(candidates, key=lambda ridge: loss(predict(ridge), targets[rows], weights[rows])))
    least = path.ridges(*DECADES)[-1]  # Below it, 1 - h is lost in rounding.
    predictions = predict(max(ridge, least))
    if accumulator_for(ridge) is GramAccumulator or ridge >= least:
        return LeftOut(finish(ridge), ridge, rows, predictions)
    return LeftOut(solve(features, targets, weights, ridge), ridge, rows, predictions)


_Decomposition = tuple[RidgePath, Floats, Callable[[float], Linear]]
"""The path, the scored rows in its basis, and the readout for a ridge."""


def _decompose_primal(features: Floats, targets: Floats, weights: Floats, rows: Integers) -> _Decomposition:
    count = features.shape[1]
    statistics = GramAccumulator.empty(count, targets.shape[1], intercept=True).add(
        features, targets, weights
    )
    path = RidgePath.of(statistics)
    rotated = product(features[rows] - statistics.mean[:count], path.directions)
    return path, rotated, lambda ridge: statistics.linear(path.weights(ridge))


def _decompose_dual(features: Floats, targets: Floats, weights: Floats, rows: Integers) -> _Decomposition:
    dual = Dual(features, targets, weights)
    values, vectors = eigendecomposition(dual.kernel())
    path = RidgePath(values, vectors, vectors.T @ dual.targets)
    rotated = vectors[rows] * np.sqrt(values) / np.sqrt(weights[rows])[:, None]
    primal_path = RidgePath(values, vectors, np.sqrt(values)[:, None] * path.projections)
    return primal_path, rotated, lambda ridge: dual.linear(path.weights(ridge))
