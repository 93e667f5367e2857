"""Every ridge from one eigendecomposition: with XᵀX = V diag(e) Vᵀ, W = V diag(1 / (e + λ)) Vᵀ XᵀY."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from echowell.arrays import Floats
from echowell.readout.accumulators import GramAccumulator
from echowell.readout.algebra import eigendecomposition

RIDGES_PER_DECADE = 3


@dataclass(frozen=True)
class RidgePath:
    values: Floats
    directions: Floats
    """V"""
    projections: Floats
    """Vᵀ XᵀY"""

    @classmethod
    def of(cls, statistics: GramAccumulator) -> Self:
        gram, cross = statistics.normal_equations()
        values, vectors = eigendecomposition(gram)
        return cls(values, vectors, vectors.T @ cross)

    def ridges(self, lowest_decade: int, highest_decade: int) -> Floats:
        """Candidates around the mean eigenvalue, largest first, so that a tie goes to the safer one."""
        count = (highest_decade - lowest_decade) * RIDGES_PER_DECADE + 1
        return (float(self.values.mean()) or 1.0) * np.logspace(highest_decade, lowest_decade, count)

    def coordinates(self, ridge: float) -> Floats:
        """Vᵀ W"""
        return self.projections / (self.values + ridge)[:, None]

    def weights(self, ridge: float) -> Floats:
        return self.directions @ self.coordinates(ridge)
