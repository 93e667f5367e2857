"""A network's weights as the kernel reads them, kept on the device for as long as the network lives."""

import weakref
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from echowell.engine.gpu.kernel import UNROLL
from echowell.engine.network import ACTIVATIONS, Network

WARP = 32
# The most threads that a block can have.
LARGEST_TILE = 1024


def send(array: np.ndarray, device: Any) -> Any:
    """A tensor that is only to be read: on the CPU it may share the array's memory."""
    plain = array.flags.c_contiguous and array.flags.writeable and min(array.strides) >= 0
    return torch.from_numpy(array if plain else array.copy()).to(device)


class Weights(NamedTuple):
    """W is cut into tiles of rows, each padded with zeros to its longest row and stored transposed.

    So the threads of a tile read each one's next weight from consecutive addresses.
    """

    tile: int
    layers: Any
    """(layers, 4): the first unit, the end, the first tile and the activation."""
    tile_starts: Any
    """Tile i is rows `tile_starts[i]` to `tile_starts[i + 1]` of `columns` and `recurrent`."""
    columns: Any
    recurrent: Any
    input_weights: Any
    """(channels, units)"""
    bias: Any
    leak: Any

    @classmethod
    def of(cls, network: Network, device: Any) -> Self:
        tile = min(max(WARP, 1 << (max(network.layer_sizes) - 1).bit_length()), LARGEST_TILE)
        layers: list[tuple[int, ...]] = []
        first_units: list[int] = []
        for (first, end), name in zip(pairwise(network.layer_bounds), network.activations, strict=True):
            layers.append((first, end, len(first_units), ACTIVATIONS.index(name)))
            first_units.extend(range(first, end, tile))

        matrix, unroll = network.recurrent, UNROLL.value
        lengths = np.diff(matrix.indptr)
        widths = -(-np.maximum.reduceat(lengths, first_units) // unroll) * unroll
        tile_starts = np.concatenate([[0], np.cumsum(widths, dtype=np.int64)])
        unit = np.arange(network.units)
        tile_of = np.searchsorted(first_units, unit, side="right") - 1
        row_places = (tile_starts[tile_of] - matrix.indptr[:-1]) * tile + unit - np.take(first_units, tile_of)
        places = np.repeat(row_places, lengths) + np.arange(matrix.nnz) * tile
        # Every step reads all the columns again, so their size counts.
        columns = np.zeros(tile_starts[-1] * tile, np.int16 if network.units <= 2**15 else np.int32)
        recurrent = np.zeros(len(columns), network.dtype)
        columns[places], recurrent[places] = matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz]

        sparse = np.array(layers, np.int32), tile_starts, columns, recurrent
        dense = network.input_weights.T, network.bias, network.leak
        return cls(tile, *(send(array, device) for array in (*sparse, *dense)))


class _Resident(NamedTuple):
    originals: list[np.ndarray]
    """Copies, to notice a change: a reservoir hands out its arrays, and the CPU follows edits to them."""
    on: dict[Any, Weights]


# By the network's id, and not on the network itself, which is pickled and saved.
_resident: dict[int, _Resident] = {}


def resident(network: Network, device: Any) -> Weights:
    matrix, key = network.recurrent, id(network)
    arrays = [matrix.data, matrix.indices, matrix.indptr, network.input_weights, network.bias, network.leak]
    held = _resident.get(key)
    if held is None:
        weakref.finalize(network, _resident.pop, key, None)
    if held is None or not all(map(np.array_equal, arrays, held.originals)):
        held = _resident[key] = _Resident([array.copy(order="K") for array in arrays], {})
    if device not in held.on:
        held.on[device] = Weights.of(network, device)
    return held.on[device]
