"""A square root for channels with a floor and tall peaks, such as counts and intensities.

It spreads out the values near the floor, where such a series decides what it does next. It is measured from
the least value seen, so that it does not depend on units, and goes on below that as a straight line.
"""

import math
from dataclasses import dataclass

import numpy as np

from echowell.arrays import Booleans, Floats
from echowell.models.scaler import Scaler

# In standard deviations. It bounds the slope at the floor.
OFFSET = 0.05


@dataclass(frozen=True)
class Warp:
    applies: Booleans
    before: Scaler
    after: Scaler

    def apply(self, values: Floats) -> Floats:
        return np.where(self.applies, self.after.apply(square_root(self.before.apply(values))), values)

    def undo(self, values: Floats) -> Floats:
        roots = self.after.undo(values)
        heights = np.maximum(roots, 0) ** 2 + 2 * np.sqrt(OFFSET) * roots
        return np.where(self.applies, self.before.undo(heights), values)


def square_root(heights: Floats) -> Floats:
    """Of heights above the floor, in standard deviations."""
    floor = math.sqrt(OFFSET)
    return np.asarray(np.sqrt(np.maximum(heights, 0) + OFFSET) - floor + np.minimum(heights, 0) / (2 * floor))
