"""The network and its working memory, laid out as the kernel reads them."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from echowell.arrays import Array, Floats, Integers
from echowell.engine.cpu.lanes import Width
from echowell.engine.network import ACTIVATIONS, Network

CACHE_LINE = 64
# The activation runs over flat memory in vectors of this size, however many lanes there are.
ACTIVATION_BYTES = 128


def plain(array: ArrayLike, dtype: DTypeLike) -> Array:
    """A C-ordered, writable array: Numba would compile the kernel again for any other kind."""
    return np.require(array, dtype, ["C", "A", "W", "E"])


def aligned_zeros(dtype: DTypeLike, *shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two, and end in room for one more."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    padded = np.zeros(size + CACHE_LINE + ACTIVATION_BYTES, np.uint8)
    start = -padded.ctypes.data % CACHE_LINE
    return padded[start : start + size].view(dtype).reshape(shape)


def width_of(lanes: int, dtype: np.dtype[np.floating]) -> Width:
    return (dtype.type(0),) * lanes


class Weights(NamedTuple):
    row_starts: Integers
    columns: Integers
    recurrent: Floats
    inputs: Floats
    """(units, channels), with no channels if the inputs come already multiplied by the input weights."""
    bias: Floats
    leak: Floats
    layer_bounds: Integers
    activations: Integers
    activation_width: Width

    @classmethod
    def of(cls, network: Network, fuse_inputs: bool) -> Self:
        dtype = network.dtype
        return cls(
            # Unsigned, so that Numba adds no test for a negative index.
            plain(network.recurrent.indptr, np.uint64),
            plain(network.recurrent.indices, np.uint32),
            plain(network.recurrent.data, dtype),
            plain(network.input_weights if fuse_inputs else network.input_weights[:, :0], dtype),
            plain(network.bias, dtype),
            plain(network.leak, dtype),
            np.array(network.layer_bounds, np.uint64),
            np.array([ACTIVATIONS.index(name) for name in network.activations], np.int64),
            width_of(ACTIVATION_BYTES // dtype.itemsize, dtype),
        )


class Memory(NamedTuple):
    """What one group of sequences works in. The last axis of each array is the lane."""

    inputs: Floats
    drive: Floats
    state: Floats
    pools: Floats
    """(running poolings, units, lanes)"""
    outputs: Floats

    @classmethod
    def of(cls, weights: Weights, lanes: int, pools: int = 0, outputs: int = 0) -> Self:
        units, channels = weights.inputs.shape
        shapes = (channels,), (units,), (units,), (pools, units), (outputs,)
        return cls(*(aligned_zeros(weights.leak.dtype, *shape, lanes) for shape in shapes))
