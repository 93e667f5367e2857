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
            dual = Dual(*self)
            return dual.linear(solve_shifted(dual.kernel(), dual.targets, ridge))
        return self.accumulated(kind).solve(ridge)


class Dual:
    """Centred and weighted rows, with the way back from dual coefficients to a readout."""

    def __init__(self, features: Floats, targets: Floats, weights: Floats) -> None:
        shares, roots = weights / weights.sum(), np.sqrt(weights)[:, None]
        self.feature_mean, self.target_mean = shares @ features, shares @ targets
        self.features, self.targets = features - self.feature_mean, (targets - self.target_mean) * roots
        self.features *= roots

    def kernel(self) -> Floats:
        return add_gram(np.zeros((len(self.features),) * 2, order="F"), self.features.T)

    def linear(self, coefficients: Floats) -> Linear:
        weights = self.features.T @ coefficients
        return Linear(weights, self.target_mean - self.feature_mean @ weights)
