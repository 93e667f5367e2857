"""Standardising the channels of a series, and choosing the scale of a reservoir's input weights."""

import math
from dataclasses import dataclass

import numpy as np

from echowell import checks
from echowell.arrays import Floats
from echowell.errors import EchowellError

FEW_CHANNELS = 16
# A channel that varies by less than this share of its size holds nothing but rounding.
CONSTANT_SPREAD = 1e-14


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


def fit_scaler(
    values: Floats, standardize: bool = True, *, mute_constants: bool = False, weights: Floats | None = None
) -> Scaler:
    """The scaler that standardises these (steps, channels) or, without `standardize`, changes nothing.

    With `mute_constants`, a constant channel becomes 0 whatever its later values, since nothing can be
    learnt of their effect. A step counts as many times as its entry in `weights`. Raises `EchowellError`
    for values whose squares overflow or, without `standardize`, vanish.
    """
    if not standardize:
        checks.squarable("without standardize, the values", values)
        return Scaler(np.zeros(values.shape[1]), np.ones(values.shape[1]))
    if weights is None or weights.min() == weights.max():
        weights = None
    else:
        values, weights = values[weights > 0], weights[weights > 0]
    with np.errstate(over="ignore", invalid="ignore"):
        mean, spread = _moments(values, weights)
        size, extent = np.abs(mean), np.ptp(values, axis=0).astype(float)
        varies = extent > CONSTANT_SPREAD * size
        if (tiny := varies & (extent < 1 / checks.SQUARABLE)).any():  # Their squares would vanish.
            spread[tiny] = extent[tiny] * _moments(values[:, tiny] / extent[tiny], weights)[1]
    if not np.isfinite([mean, spread]).all():
        raise EchowellError("the values are too large to standardise: scale them down")
    # A constant's mean is off by a rounding, which standardising the features would magnify.
    mean = np.where(varies, mean, values[0])
    for_constants = np.inf if mute_constants else np.where(size > 0, size, 1.0)
    return Scaler(mean, np.where(varies & (spread > 0), spread, for_constants))


def _moments(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Each channel's mean and standard deviation."""
    if weights is None:
        return values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
    shares = weights / weights.sum()
    mean = shares @ values
    return mean, np.sqrt(shares @ np.square(values - mean))


def per_channel(input_scaling: float, values: Floats) -> float:
    """The scaling at which all of these channels together drive a unit as hard as one channel would."""
    varying = int(np.count_nonzero(np.ptp(values, axis=0)))
    return input_scaling / math.sqrt(max(1, varying))
