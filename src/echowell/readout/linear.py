"""A solved readout: outputs = features W + c."""

from dataclasses import dataclass

import numpy as np

from echowell.arrays import Floats
from echowell.errors import EchowellError


@dataclass(frozen=True)
class Linear:
    weights: Floats
    """(features, outputs)"""
    intercept: Floats

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or self.intercept.shape != self.weights.shape[1:]:
            raise EchowellError("the readout's weights and intercept do not agree in shape")
        if not (np.isfinite(self.weights).all() and np.isfinite(self.intercept).all()):
            raise EchowellError("the readout overflowed: scale the data down, or raise ridge")

    def __call__(self, features: Floats) -> Floats:
        return features @ self.weights + self.intercept
