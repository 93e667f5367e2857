"""Every ridge from one eigendecomposition: with XᵀX = V diag(e) Vᵀ, W = V diag(1 / (e + λ)) Vᵀ XᵀY."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.linalg

from echowell.arrays import Floats
from echowell.readout.accumulators import Accumulator, GramAccumulator
from echowell.readout.algebra import eigendecomposition


@dataclass(frozen=True)
class RidgePath:
    values: Floats
    directions: Floats
    """V"""
    projections: Floats
    """Vᵀ XᵀY"""

    @classmethod
    def of(cls, statistics: Accumulator) -> Self:
        if not isinstance(statistics, GramAccumulator):
            # The singular values of R keep the small eigenvalues, which XᵀX would lose in rounding.
            top = statistics.root()[: statistics.features]
            left, singular, right = scipy.linalg.svd(top[:, : statistics.features], lapack_driver="gesvd")
            return cls(
                np.square(singular), right.T, singular[:, None] * (left.T @ top[:, statistics.features :])
            )
        gram, cross = statistics.normal_equations()
        values, vectors = eigendecomposition(gram)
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
