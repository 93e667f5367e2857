"""A readout from rows that are held in memory.

With fewer rows than features it is solved in the dual, where the kernel X Xᵀ is the smaller matrix:
W = Xᵀ (X Xᵀ + λ I)⁻¹ Y.
"""

from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats
from echowell.readout.accumulators import Accumulator, GramAccumulator, accumulator_for
from echowell.readout.algebra import add_gram, solve_shifted
from echowell.readout.linear import Linear


class Rows(NamedTuple):
    features: Floats
    targets: Floats
    weights: Floats

    @property
    def is_wide(self) -> bool:
        """Whether there are fewer rows than features."""
        return bool(len(self.features) < self.features.shape[1])

    def accumulated(self, kind: type[Accumulator]) -> Accumulator:
        return kind.empty(self.features.shape[1], self.targets.shape[1], intercept=True).add(*self)

    def solve(self, ridge: float) -> Linear:
        if (kind := accumulator_for(ridge)) is GramAccumulator and self.is_wide:
            dual = Dual(self)
            return dual.linear(solve_shifted(dual.kernel(), dual.targets, ridge))
        return self.accumulated(kind).solve(ridge)


class Dual:
    """Centred and weighted rows, with the way back from dual coefficients to a readout.

    With `single`, the features must be standardised and in float32, and are overwritten. That takes half the
    time and a quarter of the memory, but ridges below 1e-4 of the mean eigenvalue are lost in rounding.
    """

    def __init__(self, rows: Rows, *, single: bool = False) -> None:
        self.features = features = rows.features if single else rows.features.astype(float)
        shares, self._roots = rows.weights / rows.weights.sum(), np.sqrt(rows.weights)
        self.feature_mean = np.einsum("i,ij->j", shares.astype(features.dtype), features)
        self.target_mean = shares @ rows.targets
        self.targets = (rows.targets - self.target_mean) * self._roots[:, None]
        features -= self.feature_mean
        features *= self._roots.astype(features.dtype)[:, None]

    def kernel(self) -> Floats:
        upper = add_gram(np.zeros((len(self.features),) * 2, self.features.dtype, "F"), self.features.T)
        if upper.dtype == float:
            return upper
        # Centred once more, in float64: leave-one-out would magnify what rounding left of the mean.
        kernel, along = upper.astype(float), self._roots / np.linalg.norm(self._roots)
        kernel += np.triu(kernel, 1).T
        left = np.einsum("ij,j->i", kernel, along)
        left -= along * (along @ left) / 2
        kernel -= np.outer(left, along) + np.outer(along, left)
        return kernel

    def linear(self, coefficients: Floats) -> Linear:
        size = np.abs(coefficients).max() or 1.0  # Targets may be beyond the range of float32.
        weights = (self.features.T @ (coefficients / size).astype(self.features.dtype)).astype(float) * size
        return Linear(weights, self.target_mean - self.feature_mean @ weights)
