"""A square root for channels with a floor and tall peaks, such as counts and intensities.

It spreads out the values near the floor, where such a series decides what it does next. It is measured from
the least value seen, so that it does not depend on units, and goes on below that as a straight line.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from echowell.arrays import Booleans, Floats
from echowell.estimators.scaling import Scaler

SKEWED = 0.5
# In standard deviations. It bounds the slope at the floor.
OFFSET = 0.05


def skewed(values: Floats) -> Booleans:
    return np.asarray((Scaler.fit(values, standardize=True).apply(values) ** 3).mean(axis=0) > SKEWED)


@dataclass(frozen=True)
class Warp:
    applies: Booleans
    before: Scaler
    after: Scaler

    @classmethod
    def fit(cls, values: Floats, applies: Booleans) -> Self:
        before = Scaler(values.min(axis=0), Scaler.fit(values, standardize=True).spread)
        return cls(applies, before, Scaler.fit(_root(before.apply(values)), standardize=True))

    def apply(self, values: Floats) -> Floats:
        return np.where(self.applies, self.after.apply(_root(self.before.apply(values))), values)

    def undo(self, values: Floats) -> Floats:
        roots = self.after.undo(values)
        heights = np.maximum(roots, 0) ** 2 + 2 * np.sqrt(OFFSET) * roots
        return np.where(self.applies, self.before.undo(heights), values)


def _root(heights: Floats) -> Floats:
    floor = math.sqrt(OFFSET)
    return np.asarray(np.sqrt(np.maximum(heights, 0) + OFFSET) - floor + np.minimum(heights, 0) / (2 * floor))
