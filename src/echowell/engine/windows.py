"""Window reservoirs: small linear reservoirs whose state describes the last `width` steps of a channel.

    "legendre"   m(t) = m(t-1) + D m(t-1) + B u(t)    (Voelker, Kajić and Eliasmith, 2019)
    "contrast"   the same, read as m(t) divided by the window's own standard deviation
    "delay"      m(t) = u(t), u(t - d), ..., u(t - 8 d), with the dilation d = width // 8

    x(t) = M m(t)

u is a channel, which is zero outside the sequence. m is its memory: the window's first 9 Legendre
coefficients, or 9 of its values. x are the units and M their mixes. A bank is 128 units that share a width
and read the memories of a few channels, its sources.

The functions named `reference_` are the specification, in NumPy. The tests hold the fast kernel to them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from echowell.arrays import Booleans, Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.poolings import RIVALS, pool
from echowell.errors import EchowellError

MEMORIES = ("legendre", "contrast", "delay")
ORDER = 9
GROUPS = 16
BANK = RIVALS * GROUPS
# Added to a window's variance, so that "contrast" does not magnify the rounding on a flat stretch.
LEAST_VARIANCE = 1e-4
MOST_WIDTH = 2**24

OF_EXCESS = ("positive", "positive_mean", "position", "longest_run", "crossings")
"""The poolings of a unit less its threshold."""
OF_RIVALS = ("highest", "lowest")
"""The poolings in which the units of a bank compete, without their thresholds."""
WINDOW_POOLINGS = OF_EXCESS + OF_RIVALS


@dataclass(frozen=True)
class Windows:
    """Banks of window reservoirs with one kind of memory. Every array has a row for each bank."""

    memory: str
    widths: Integers
    centred: Booleans
    """True to pool the window centred on each step, and False for the windows within the sequence."""
    sources: Integers
    """(banks, sources): the channels that a bank reads."""
    mixes: Floats
    """(banks, sources, ORDER, BANK)"""
    thresholds: Floats
    """(banks, units). Only this many of a bank's units, its first, give features. The rest are rivals."""

    def __post_init__(self) -> None:
        # The kernel checks no bounds, so nothing inconsistent may get this far.
        if not (
            self.memory in MEMORIES
            and self.sources.ndim == self.thresholds.ndim == 2
            and self.widths.shape == self.centred.shape == self.sources.shape[:1] == self.thresholds.shape[:1]
            and self.mixes.shape == (*self.sources.shape, ORDER, BANK)
            and self.sources.size > 0
            and 0 < self.thresholds.shape[1] <= BANK
            and self.widths.dtype.kind == self.sources.dtype.kind == "i"
            and self.sources.min() >= 0
            and ORDER - 1 <= self.widths.min() <= self.widths.max() <= MOST_WIDTH
            and np.isfinite(self.mixes).all()
            and np.isfinite(self.thresholds).all()
        ):
            raise EchowellError("the windows' weights must be finite and agree in shape")

    @property
    def units(self) -> int:
        return self.thresholds.size

    @cached_property
    def legendre_steps(self) -> Floats:
        """(banks, ORDER, ORDER + 1): D and B of each bank."""
        return legendre_steps(self.widths)


def legendre_steps(widths: Integers | Floats, order: int = ORDER) -> Floats:
    """D and B side by side for each width, (widths, order, order + 1). The input holds still for a step."""
    row, column = np.ogrid[:order, :order]
    recurrent = -(2 * row + 1) * np.where(row < column, 1.0, (-1.0) ** (row - column))
    rates = np.pad(np.hstack([recurrent, -recurrent[:, :1]]), ((0, 1), (0, 0)))
    return np.asarray(scipy.linalg.expm(rates / widths[:, None, None]) - np.eye(order + 1))[:, :order]


def pooled_steps(windows: Windows, lengths: Integers) -> tuple[Integers, Integers]:
    """The first step that is pooled, and the step after the last, for lengths of shape (banks or 1, any).

    A sequence shorter than a window that should lie within it still has its last fifth pooled.
    """
    widths, centred = windows.widths[:, None], windows.centred[:, None]
    starts = np.where(centred, widths // 2, np.minimum(widths, lengths * 4 // 5))
    return starts, lengths + centred * (widths // 2)


def reference_memories(windows: Windows, bank: int, sequence: Floats, steps: int) -> Floats:
    """(steps, sources, ORDER): a bank's memory at each step. The steps may run past the sequence's end."""
    inputs = np.pad(sequence[:, windows.sources[bank]], ((0, steps), (0, 0)))[:steps]
    if windows.memory == "delay":
        lags = np.arange(ORDER) * (windows.widths[bank] // (ORDER - 1))
        return np.stack([np.pad(inputs, ((lag, 0), (0, 0)))[:steps] for lag in lags], axis=2)
    history = [np.zeros((inputs.shape[1], ORDER))]
    for values in inputs:
        history.append(history[-1] + np.c_[history[-1], values] @ windows.legendre_steps[bank].T)
    memory = np.array(history[1:])
    if windows.memory == "contrast":
        variance = np.square(memory[..., 1:]) @ (1 / (2 * np.arange(1, ORDER) + 1))
        memory /= np.sqrt(variance + LEAST_VARIANCE)[..., None]
    return memory


def reference_pool_windows(windows: Windows, batch: Batch) -> Floats:
    """(sequences, poolings, banks, units), with the poolings in the order of `WINDOW_POOLINGS`."""
    starts, stops = pooled_steps(windows, batch.lengths[None])
    pooled = np.empty((len(batch), len(WINDOW_POOLINGS), *windows.thresholds.shape))
    for index, sequence in enumerate(batch.sequences()):
        for bank, thresholds in enumerate(windows.thresholds):
            memory = reference_memories(windows, bank, sequence, stops[bank, index])[starts[bank, index] :]
            states = np.tensordot(memory, windows.mixes[bank], 2)
            excess = states[:, : len(thresholds)] - thresholds
            states, excess = (np.pad(each, ((1, 0), (0, 0))) for each in (states, excess))
            pooled[index, :, bank] = [
                *(pool(name, excess) for name in OF_EXCESS),
                *(pool(name, states)[: len(thresholds)] for name in OF_RIVALS),
            ]
    return pooled
