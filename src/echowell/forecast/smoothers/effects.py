"""What inputs that are known in advance, such as promotions and prices, do to each series.

    effect(t) = β · x(t),    β = β₀ + (XᵀX + Λ)⁻¹ Xᵀ(y - X β₀)

x is the inputs, each divided by its largest size in the window, and then a bend of each, so that a mild day
can beat both a cold and a hot one. y is the series as a share of its mean size, or the log of that, so that
an effect is in proportion to the series. X and y are taken as surprises: departures from their own recent
level and season. β₀ is the panel's usual β, to which Λ holds a series that has seen little of an input.
"""

from dataclasses import dataclass

import numpy as np

from echowell.arrays import Floats
from echowell.forecast.smoothers.families import by_cycle, counts

LEVEL_RATE, REACH = 0.3, 1.5


@dataclass(frozen=True)
class Effects:
    sizes: Floats
    """(inputs,): each input's usual size, for a series in whose window it was always 0."""
    usual: Floats
    """(2, 2 inputs): β₀ for series as they are, and for their logs."""
    stiffness: Floats
    """(2 inputs,): the diagonal of Λ."""
    reaches: Floats | None = None
    """(inputs,): the widest range of x in any series. An input is followed to half as far again."""

    def of(self, windows: Floats, known: Floats, period: int, logged: bool) -> Floats:
        """The (windows, steps + horizon) effect of the (windows, steps + horizon, inputs) `known` inputs."""
        if not len(self.sizes):
            return np.zeros(known.shape[:2])
        inputs = own_scale(known[..., : len(self.sizes)], windows, self.sizes, self.reaches)
        usual = self.usual[int(logged)]
        rows, targets = surprises(windows, inputs, period)
        gram = rows.transpose(0, 2, 1) @ rows + np.diag(self.stiffness)
        own = np.linalg.solve(gram, rows.transpose(0, 2, 1) @ (targets - rows @ usual)[..., None])
        return np.asarray((inputs @ (usual[:, None] + own))[..., 0])


def own_scale(known: Floats, windows: Floats, sizes: Floats, reaches: Floats | None = None) -> Floats:
    """x, centred: each input on the scale that it has within its window, and then the bends.

    A bend is an arch over the range in the window. So it is 0 for an input of two values, and beyond them.
    """
    past = np.where(np.isfinite(windows)[..., None], known[:, : windows.shape[1]], np.nan)
    largest = np.nanmax(np.abs(past), axis=1, keepdims=True)
    # Centred on the latest value, so that an input that never varies is exactly 0.
    scaled = (known - past[:, -1:]) / np.where(largest > 0, largest, sizes)
    seen = scaled[:, : past.shape[1]] + 0 * past
    least, most = np.nanmin(seen, axis=1, keepdims=True), np.nanmax(seen, axis=1, keepdims=True)
    if reaches is not None:
        scaled = np.clip(
            scaled, np.minimum(least, most - REACH * reaches), np.maximum(most, least + REACH * reaches)
        )
    bends = np.maximum((scaled - least) * (most - scaled), 0) / np.where(most > least, most - least, 1)
    centres = np.nanmean(np.dstack([seen, bends[:, : past.shape[1]] + 0 * past]), axis=1, keepdims=True)
    return np.asarray(np.dstack([scaled, bends]) - centres)


def surprises(windows: Floats, inputs: Floats, period: int) -> tuple[Floats, Floats]:
    """X, (windows, steps, inputs), and y, (windows, steps). Both are 0 before a window begins."""
    from scipy.signal import lfilter

    width, steps = windows.shape[1], counts(windows)
    both = np.dstack([inputs[:, :width], windows])
    changes = np.diff(both, axis=1, prepend=np.nan) + 0 * np.diff(windows, prepend=np.nan)[..., None]
    errors = lfilter([1], [1, LEVEL_RATE - 1], np.nan_to_num(changes), axis=1) + 0 * changes
    # Too short a window keeps its season, and loses only its mean.
    for length, applies in (1, steps > 2), (period, steps >= 3 * period):
        cycles = by_cycle(errors, length)
        means = np.nansum(cycles, axis=1) / np.maximum(np.isfinite(cycles).sum(axis=1), 1)
        errors = errors - applies[:, None, None] * means[:, np.arange(-width, 0) % length]
    errors = np.nan_to_num(errors)
    return errors[..., :-1], errors[..., -1]
