"""Standardising the channels of a series."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from echowell.arrays import Floats
from echowell.errors import EchowellError

# A channel that varies by less than this share of its size holds nothing but rounding.
CONSTANT_SPREAD = 1e-14


@dataclass(frozen=True)
class Scaler:
    mean: Floats
    spread: Floats

    def __post_init__(self) -> None:
        if self.mean.shape != self.spread.shape or not (np.isfinite(self.mean) & (self.spread > 0)).all():
            raise EchowellError("the channels' means and spreads are not valid")

    @classmethod
    def fit(cls, values: Floats, standardize: bool, *, mute_constants: bool = False) -> Self:
        """A muted channel becomes 0 whatever its later values, since nothing was learnt of their effect."""
        if not standardize:
            return cls(np.zeros(values.shape[1]), np.ones(values.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            mean, spread = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
            size = np.abs(mean)
            varies = np.ptp(values, axis=0) > CONSTANT_SPREAD * size
        if not np.isfinite([mean, spread]).all():
            raise EchowellError("the values are too large to standardise: scale them down")
        # A constant's mean is off by a rounding, which standardising the features would magnify.
        mean = np.where(varies, mean, values[0])
        for_constants = np.inf if mute_constants else np.where(size > 0, size, 1.0)
        return cls(mean, np.where(varies & (spread > 0), spread, for_constants))

    @property
    def channels(self) -> int:
        return len(self.mean)

    def apply(self, values: Floats) -> Floats:
        scaled = values - self.mean
        scaled /= self.spread
        return scaled

    def undo(self, values: Floats) -> Floats:
        return values * self.spread + self.mean


def per_channel(input_scaling: float, values: Floats) -> float:
    """The scaling at which all of these channels together drive a unit as hard as one channel would."""
    varying = int(np.count_nonzero(np.ptp(values, axis=0)))
    return input_scaling / math.sqrt(max(1, varying))
