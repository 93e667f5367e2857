"""The network and its working memory, laid out as the kernel reads them.

Memory is (places, lanes), and is worked through in vectors. There are two layouts:

- A group has one sequence in each lane, so a vector is one unit. A weight costs one broadcast and a
  multiply-add, with no gather.
- A sequence on its own has one lane, so a vector is a slice of neighbouring units. Each layer is padded
  to whole slices, and each slice's rows to the same number of weights (the sliced ELLPACK format).
  The sources of a vector of weights are gathered one by one, or loaded at once if they form a run.
"""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from echowell.arrays import Array, Floats, Integers
from echowell.engine.cpu.simd import CACHE_LINE, VECTOR_BYTES, item, put, width
from echowell.engine.network import ACTIVATIONS, Network
from echowell.runtime.compiling import kernel


def plain(array: ArrayLike, dtype: DTypeLike) -> Array:
    """A C-ordered, writable array: Numba would compile the kernel again for any other kind."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.behaved else array.copy()


def aligned_zeros(dtype: DTypeLike, *shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    padded = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, padded, -padded.ctypes.data % CACHE_LINE)


def full_lanes(dtype: np.dtype[np.floating]) -> int:
    return VECTOR_BYTES // dtype.itemsize


def room_for(count: int, lanes: int, dtype: np.dtype[np.floating]) -> int:
    """The places that `count` numbers in each lane take, when they fill whole vectors."""
    return count + -count % (full_lanes(dtype) // lanes)


class Weights(NamedTuple):
    lanes: int
    row_starts: Integers
    """For each vector of the state, where its weights start, counted in vectors."""
    columns: Integers
    runs: Integers
    """With one lane, for each vector of weights: where its sources start if they are neighbours, or -1."""
    recurrent: Floats
    inputs: Floats
    """(vectors, channels, units in a vector), with no channels if the inputs come already multiplied."""
    bias: Floats
    leak: Floats
    layers: Integers
    """For each layer: its first unit, its size, its first place and its activation."""

    @classmethod
    def of(cls, network: Network, lanes: int, fuse_inputs: bool) -> Self:
        dtype, matrix, sizes = network.dtype, network.recurrent, network.layer_sizes
        units = [0, *accumulate(sizes)]
        places = [0, *accumulate(room_for(size, lanes, dtype) for size in sizes)]
        activations = map(ACTIVATIONS.index, network.activations)
        inputs = network.input_weights if fuse_inputs else network.input_weights[:, :0]
        by_unit = cls(
            lanes,
            plain(matrix.indptr, np.int64),
            plain(matrix.indices, np.uint32),
            np.empty(0, np.int32),
            plain(matrix.data, dtype),
            plain(inputs[:, :, None], dtype),
            plain(network.bias, dtype),
            plain(network.leak, dtype),
            np.array([*zip(units, sizes, places, activations, strict=False)], np.int64),
        )
        return by_unit if lanes > 1 else by_unit._sliced(places[-1])

    def _sliced(self, size: int) -> Self:
        places = np.concatenate([place + np.arange(count) for _, count, place, _ in self.layers.tolist()])
        dtype, channels = self.leak.dtype, self.inputs.shape[1]
        units = full_lanes(dtype)
        counts, starts = np.zeros(size, np.int64), np.zeros(size // units + 1, np.int64)
        counts[places] = self.row_starts[1:] - self.row_starts[:-1]
        np.cumsum(counts.reshape(-1, units).max(axis=1), out=starts[1:])
        sliced = self._replace(
            row_starts=starts,
            columns=np.zeros(starts[-1] * units, np.uint32),
            runs=np.empty(starts[-1], np.int32),
            recurrent=aligned_zeros(dtype, starts[-1] * units),
            inputs=aligned_zeros(dtype, size // units, channels, units),
            bias=aligned_zeros(dtype, size),
            leak=aligned_zeros(dtype, size),
        )
        _fill_slices(self, sliced, places)
        return sliced

    def placed(self, rows: Floats) -> Floats:
        """Move the columns of `rows` from the order of the units to their places in memory."""
        placed = aligned_zeros(self.leak.dtype, len(rows), len(self.leak))
        for unit, size, place, _ in self.layers.tolist():
            placed[:, place : place + size] = rows[:, unit : unit + size]
        return placed

    def unplaced(self, rows: Floats) -> Floats:
        return np.hstack([rows[:, place : place + size] for _, size, place, _ in self.layers])


@kernel
def _fill_slices(source: Weights, target: Weights, places: Integers) -> None:
    units = width(source.leak)
    for unit in range(len(places)):
        place = places[unit]
        vector, lane = place // units, place % units
        target.bias[place], target.leak[place] = source.bias[unit], source.leak[unit]
        for channel in range(source.inputs.shape[1]):
            target.inputs[vector, channel, lane] = source.inputs[unit, channel, 0]
        slot = target.row_starts[vector] * units + lane
        for entry in range(source.row_starts[unit], source.row_starts[unit + 1]):
            put(target.columns, slot, item(places, item(source.columns, entry)))
            put(target.recurrent, slot, item(source.recurrent, entry))
            slot += units
    for vector in range(len(target.runs)):
        start = np.int64(item(target.columns, vector * units))
        is_run = start + units <= len(target.leak)
        for lane in range(units):
            slot = vector * units + lane
            is_run &= (item(target.columns, slot) == start + lane) | (item(target.recurrent, slot) == 0)
        target.runs[vector] = start if is_run else -1


class Memory(NamedTuple):
    """What one group of sequences works in. The last axis of each array is the lane."""

    inputs: Floats
    drive: Floats
    state: Floats
    pools: Floats
    """(running poolings * places, lanes)"""
    outputs: Floats
    tile: Floats
    """A square of vectors, to transpose through."""

    @classmethod
    def of(cls, weights: Weights, pools: int = 0, outputs: int = 0) -> Self:
        lanes, places, dtype = weights.lanes, len(weights.leak), weights.leak.dtype
        sizes = weights.inputs.shape[1], places, places, pools * places, outputs, lanes
        bounds = [0, *accumulate(room_for(size, lanes, dtype) for size in sizes)]
        whole = aligned_zeros(dtype, bounds[-1], lanes)
        return cls(*(whole[start:stop] for start, stop in pairwise(bounds)))
