"""The channels of a live signal: their names, their scales, and what stands in for a missing reading."""

from dataclasses import dataclass

import numpy as np

from echowell.arrays import Floats
from echowell.models.scaler import Scaler


@dataclass(frozen=True)
class Sensors:
    scaler: Scaler
    usual_change: Floats
    """(channels,): the root mean square of the change in one step, in standardised units."""
    names: tuple[str, ...] | None

    def changes(self, values: Floats, before: Floats | None) -> Floats:
        """The change in standardised `values` at each step, as a multiple of the usual one.

        `before` is the step before the first, or None at the start of a series.
        """
        earlier = np.concatenate([values[:1] if before is None else before[None], values[:-1]])
        return np.asarray((values - earlier) / self.usual_change)


def held(values: Floats, before: Floats) -> Floats:
    """The (steps, channels) with each NaN replaced by its channel's last reading, starting from `before`."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    last_seen = np.maximum.accumulate(np.where(missing, 0, np.arange(1, len(values) + 1)[:, None]))
    return np.take_along_axis(np.vstack([before, values]), last_seen, axis=0)
