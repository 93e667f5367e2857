"""Standardising the channels of a series, and undoing that."""

from dataclasses import dataclass

import numpy as np

from echowell.arrays import Floats

FEW_CHANNELS = 16


@dataclass(frozen=True)
class Scaler:
    mean: Floats
    spread: Floats
    """Infinite for a channel that is ignored."""

    @property
    def channels(self) -> int:
        return len(self.mean)

    def apply(self, values: Floats) -> Floats:
        scaled = values - self.mean
        scaled /= self.spread
        return scaled

    def undo(self, values: Floats) -> Floats:
        return values * self.spread + self.mean


def by_channel(values: Floats) -> Floats:
    """The same values, with each of a few channels contiguous. NumPy then scales them ten times as fast."""
    return np.asfortranarray(values) if values.shape[1] <= FEW_CHANNELS else values
