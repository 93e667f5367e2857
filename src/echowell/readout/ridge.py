"""Choosing a ridge: the candidate with the least loss on data that the readout did not learn from.

Every readout chooses here. They differ only in how they predict the held-out data, which is the `loss`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
import scipy.linalg

from echowell.arrays import Floats
from echowell.readout.accumulators import Accumulator, GramAccumulator
from echowell.readout.algebra import eigendecomposition


class Choice(NamedTuple):
    ridge: float
    loss: float


def candidates(scale: float, decades: tuple[int, int], per_decade: int = 3) -> list[float]:
    """Ridges from `scale` times 10 to the higher of `decades` down to the lower.

    `scale` is the mean eigenvalue of XᵀX. The largest comes first, so that a tie goes to the safer ridge.
    """
    lowest, highest = decades
    return list(map(float, scale * np.logspace(highest, lowest, (highest - lowest) * per_decade + 1)))


def choose_ridge(ridges: Sequence[float], loss: Callable[[float], float], start: int | None = None) -> Choice:
    """The best of `ridges`, and its loss.

    Without `start`, all are tried. Where a try is slow, give the index of a guess as `start`: the search
    walks downhill from there. Held-out loss falls and then rises with the ridge, so a few tries are enough.
    """
    loss_at = cache(lambda place: loss(ridges[place]) if 0 <= place < len(ridges) else np.inf)
    if start is None:
        best = min(range(len(ridges)), key=loss_at)
    else:
        best, direction = start, 1 if loss_at(start + 1) < loss_at(start) else -1
        while loss_at(best + direction) < loss_at(best):
            best += direction
    return Choice(ridges[best], loss_at(best))


@dataclass(frozen=True)
class RidgePath:
    """The readout's weights at any ridge, from the eigendecomposition XᵀX = V diag(values) Vᵀ."""

    values: Floats
    directions: Floats
    """V"""
    projections: Floats
    """Vᵀ XᵀY"""

    @classmethod
    def of(cls, statistics: Accumulator) -> Self:
        if not isinstance(statistics, GramAccumulator):
            # The singular values of R keep the small eigenvalues, which XᵀX would lose in rounding.
            factor, right_side = np.hsplit(statistics.root()[: statistics.features], [statistics.features])
            left, singular, right = scipy.linalg.svd(factor, lapack_driver="gesvd")
            return cls(np.square(singular), right.T, singular[:, None] * (left.T @ right_side))
        gram, cross = statistics.normal_equations()
        values, vectors = eigendecomposition(gram.copy(order="F"))
        return cls(values, vectors, vectors.T @ cross)

    @property
    def scale(self) -> float:
        """The mean eigenvalue, around which ridges are sought."""
        return float(self.values.mean()) or 1.0

    def coordinates(self, ridge: float) -> Floats:
        """Vᵀ W"""
        return self.projections / (self.values + ridge)[:, None]

    def weights(self, ridge: float) -> Floats:
        return self.directions @ self.coordinates(ridge)
