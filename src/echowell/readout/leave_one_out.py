"""A readout whose ridge is chosen by exact leave-one-out, from one eigendecomposition for all candidates.

A row's residual, had it been left out, is its residual divided by 1 - h, where h is its leverage.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.readout.accumulators import Accumulator, GramAccumulator, accumulator_for
from echowell.readout.algebra import eigendecomposition
from echowell.readout.linear import Linear
from echowell.readout.ridge import RidgePath, candidates, choose_ridge
from echowell.readout.row_readout import Dual, Rows
from echowell.readout.voting import Loss, SquaredError

# Leave-one-out is scored on at most this many rows. More would not change the choice.
SCORED_ROWS = 6000
DECADES = (-6, 3)
# With more held-out scores than this, as for hundreds of classes, the search walks rather than tries all.
MANY_SCORES, FIRST_DECADE = 2**16, -1


class LeftOut(NamedTuple):
    linear: Linear
    ridge: float
    predictions: Floats
    """For each of the `scored_rows`, what a readout fitted without it predicts."""


class Search(NamedTuple):
    """The ridge to use or, if that is None, how to choose it."""

    ridge: float | None = None
    loss: Callable[[Floats, Floats], Loss] = SquaredError
    """Makes the loss from targets and weights."""
    decades: tuple[int, int] = DECADES
    """The span of the candidates, around the mean eigenvalue."""
    single: bool = False
    """Whether wide rows come in float32, to stay in it and be overwritten: see `Dual`."""


def scored_rows(weights: Floats) -> Integers:
    rows = np.flatnonzero(weights)
    if len(rows) > SCORED_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, SCORED_ROWS, replace=False))
    return rows


def leave_one_out(given: Rows, search: Search) -> LeftOut:
    """Fit fewer rows than features, with the ridge given or that of the least leave-one-out loss."""
    rows, single = scored_rows(given.weights), search.single
    dual = Dual(given, single=single)
    values, vectors = eigendecomposition(dual.kernel())
    path = RidgePath(values, vectors, vectors.T @ dual.targets)
    rotated = vectors[rows] * np.sqrt(values) / np.sqrt(given.weights[rows])[:, None]
    primal_path = RidgePath(values, vectors, np.sqrt(values)[:, None] * path.projections)
    scored = Rows(rotated, given.targets[rows], given.weights[rows])
    least = path.scale * 10.0 ** (search.decades if single else DECADES)[0]
    ridge, predictions = _search(primal_path, scored, dual.target_mean, given.weights.sum(), search, least)
    if single or ridge >= least or accumulator_for(ridge) is GramAccumulator:
        linear = dual.linear(path.weights(max(ridge, single * path.scale * 10.0 ** DECADES[0])))
    else:
        linear = given.solve(ridge)
    return LeftOut(linear, ridge, predictions)


def from_statistics(statistics: Accumulator, scored: Rows, search: Search) -> LeftOut:
    """`leave_one_out` for rows that have streamed into `statistics`, of which some are `scored`.

    With a `QRAccumulator`, the candidates may go down to 1e-26 of the mean eigenvalue.
    """
    path, count = RidgePath.of(statistics), statistics.features
    scored = scored._replace(features=(scored.features - statistics.mean[:count]) @ path.directions)
    least = path.scale * 10.0 ** min(DECADES[0], search.decades[0])
    ridge, predictions = _search(path, scored, statistics.mean[count:], statistics.weight, search, least)
    linear = statistics.solve(ridge) if statistics.is_factor else statistics.linear(path.weights(ridge))
    return LeftOut(linear, ridge, predictions)


def _search(
    path: RidgePath, scored: Rows, mean: Floats, weight: float, search: Search, least: float
) -> tuple[float, Floats]:
    """The ridge and its predictions. `scored` are in the path's basis; `mean` and `weight` are of all rows.

    Below a ridge of `least`, 1 - h is lost in rounding, so the predictions are made at `least`.
    """
    rotated, targets, weights = scored
    squares, centred = np.square(rotated), targets - mean

    def predict(ridge: float) -> Floats:
        leverage = weights * (1 / weight + squares @ (1 / (path.values + ridge)))
        residuals = centred - rotated @ path.coordinates(ridge)
        return np.asarray(targets - residuals / np.maximum(1 - leverage, np.finfo(float).eps)[:, None])

    if (ridge := search.ridge) is None:
        judge, ridges = search.loss(targets, weights), candidates(path.scale, search.decades)
        first = int(np.abs(np.log10(np.divide(ridges, path.scale)) - FIRST_DECADE).argmin())
        start = first if targets.size > MANY_SCORES else None
        ridge = choose_ridge(ridges, lambda ridge: judge(predict(ridge)), start).ridge
    return ridge, predict(max(ridge, least))
