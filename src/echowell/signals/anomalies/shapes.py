"""The head of shapes: how far a channel's latest window is from the nearest windows of normal running.

A window is the engine's Legendre memory, without its level. It is compared as it stands, and at unit size.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.core.scaler import Scaler
from echowell.engine.windows import legendre_steps

# The coefficients of a window. It is compared this many times while it passes.
ORDER = 12
# Distances are held for only this many pairs of windows at once.
BLOCK_PAIRS = 2**17


@cache
def rates(width: int) -> Floats:
    return np.asarray(legendre_steps(np.array([width]), ORDER)[0])


def views(memories: Floats, least_sizes: Floats) -> Floats:
    """Memories of (steps, sources, ORDER) as the windows to compare: (2, sources, steps, ORDER - 1)."""
    windows = memories[:, :, 1:].swapaxes(0, 1) / np.sqrt(2 * np.arange(1, ORDER) + 1)
    sizes = np.linalg.norm(windows, axis=2, keepdims=True) + least_sizes[:, None, None]
    return np.stack([windows, windows / sizes])


def nearest(windows: Floats, normal: Floats, barred: Booleans | None = None) -> Floats:
    """(steps, 2 × sources): the distance to the nearest `normal` window that is not `barred` to the step."""
    squares, distances = np.einsum("vswc,vswc->vsw", normal, normal)[:, :, None] / 2, []
    for start in range(0, windows.shape[2], size := 1 + BLOCK_PAIRS // squares.size):
        likeness = (block := windows[:, :, start : start + size]) @ normal.swapaxes(2, 3)
        likeness -= squares
        if barred is not None:
            likeness[:, :, barred[start : start + size]] = -np.inf
        best = np.take_along_axis(normal, likeness.argmax(axis=3, keepdims=True), axis=2)
        distances.append(np.linalg.norm(block - best, axis=3).reshape(-1, block.shape[2]).T)
    return np.vstack(distances)


@dataclass(frozen=True)
class Shapes:
    """The normal windows of one width, in the channels `sources`."""

    width: int
    sources: Integers
    least_sizes: Floats
    """(sources,): added to a window's size, so that a flat window is not magnified."""
    normal: Floats
    """(2, sources, windows, ORDER - 1)"""
    scaler: Scaler
    """For each view and source, it makes a distance 0 if usual and 1 if rare."""

    def scaled(self, distances: Floats) -> tuple[Floats, Floats]:
        """(steps, 2): a score for each view. (steps, sources): each source's blame."""
        squares = np.square(self.scaler.apply(distances).clip(0)).reshape(len(distances), 2, -1)
        return np.sqrt(squares.mean(axis=2)), squares.mean(axis=1)

    def advance(self, values: Floats, steps: int, state: Floats | None) -> tuple[Floats, Floats]:
        """The distances of the next `values`, after `steps` earlier steps; and the next `state`.

        A state has a row for each source: its memory, and then its latest distance in each view.
        """
        from echowell.engine.filters import remember  # Numba is slow to import.

        values, times = values[:, self.sources], steps + np.arange(len(values))
        state = np.outer(values[0], np.eye(ORDER + 2)[0]) if state is None else state
        memories, latest = (
            remember(values, rates(self.width), state[:, :ORDER]),
            state[:, ORDER:].T.reshape(1, -1),
        )
        if (is_due := (times % (self.width // ORDER) == 0) & (times >= self.width)).any():
            latest = np.vstack([latest, nearest(views(memories[is_due], self.least_sizes), self.normal)])
        return latest[is_due.cumsum()], np.hstack([memories[-1], latest[-1].reshape(2, -1).T])
