"""With fewer rows than features, the kernel X Xᵀ is the smaller matrix: w = Xᵀ (X Xᵀ + ridge I)⁻¹ Y."""

import numpy as np

from echowell.arrays import Floats
from echowell.readout.algebra import add_gram
from echowell.readout.linear import Linear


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
