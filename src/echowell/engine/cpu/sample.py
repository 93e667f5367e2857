"""Parts for the kernels that take one sample of a stream through a whole model in one call."""

from typing import NamedTuple, Self

import numpy as np

from echowell.arrays import Array, Floats
from echowell.engine.cpu import simd
from echowell.engine.cpu.kernel import RUNNING, read_out, step
from echowell.engine.cpu.layout import Memory, Weights, aligned_zeros
from echowell.engine.cpu.simd import CACHE_LINE, item, load16, put, repeat16
from echowell.engine.network import Network
from echowell.runtime.compiling import part

LANES = simd.SIXTEEN.count
NO_POOLS = np.full(len(RUNNING), -1)


class Stepper(NamedTuple):
    """A network with its readout, in float64."""

    weights: Weights
    on_state: Floats
    """(outputs, places)"""
    on_inputs: Floats
    """(channels + 1, outputs), with the intercept last."""

    @classmethod
    def of(cls, network: Network, weights: Floats, intercept: Floats) -> Self:
        laid_out = Weights.of(network.astype(np.float64), 1, True)
        on_state, on_inputs = np.split(weights.astype(float), [network.units])
        laid_out = Weights._make([1, *map(aligned, laid_out[1:])])
        return cls(laid_out, aligned(laid_out.placed(on_state.T)), np.array([*on_inputs, intercept]))

    @property
    def room(self) -> tuple[int, int]:
        """The shape of the array that `take_step` works in."""
        return 2 * len(self.weights.leak) + sum(self.on_inputs.shape) + CACHE_LINE, 1


def aligned(array: Array) -> Array:
    copy = aligned_zeros(array.dtype, *array.shape)
    copy[:] = array
    return copy


@part
def take_step(stepper: Stepper, room: Floats, inputs: Floats, state: Floats, outputs: Floats) -> bool:
    """Move `state` on by `inputs`, and set `outputs` to the readout. Says whether they are all finite."""
    weights, on_state, on_inputs = stepper
    places, channels, mode = len(weights.leak), len(on_inputs) - 1, simd.start_flushing()
    room = room[-np.int64(room.ctypes.data) % CACHE_LINE // 8 :]
    placed, drive, given, read = (
        room[:places],
        room[places:],
        room[2 * places :],
        room[2 * places + channels :],
    )
    for channel in range(channels):
        put(given, channel, inputs[channel])
    for layer in weights.layers:
        for place in range(layer[2] + layer[1], min(places, layer[2] + layer[1] + simd.width(placed))):
            put(placed, place, 0.0)  # The padding of its last vector.
        for unit in range(layer[1]):
            put(placed, layer[2] + unit, item(state, layer[0] + unit))
    step(weights, Memory(given, drive, placed, drive, read, drive), NO_POOLS)
    for layer in weights.layers:
        for unit in range(layer[1]):
            put(state, layer[0] + unit, item(placed, layer[2] + unit))
    read_out(on_state, placed, read)
    total = 0.0
    for output in range(len(outputs)):
        outputs[output] = item(read, output) + on_inputs[channels, output]
        for channel in range(channels):
            outputs[output] += inputs[channel] * on_inputs[channel, output]
        total += outputs[output]
    simd.stop_flushing(mode)
    return bool(np.isfinite(total))


def as_columns(points: Floats) -> Floats:
    """Tables of (points, coordinates) as `nearest_column` reads them. The points come in whole `LANES`."""
    return aligned(points.swapaxes(-1, -2).astype(np.float32))


@part
def nearest_column(point: Floats, columns: Floats, squares: Floats) -> int:
    """Which column is nearest to the point, in float32. `squares` has room for each column's distance."""
    coordinates, count = columns.shape
    least = repeat16(np.inf)
    for start in range(0, count, LANES):
        total = repeat16(0)
        for at in range(coordinates):
            difference = load16(columns, at * count + start) - repeat16(item(point, at))
            total = simd.multiply_add(difference, difference, total)
        simd.store(squares, start, total)
        least = simd.minimum(total, least)
    lane, smallest = 0, simd.extract(least, 0)
    for other in range(LANES):
        if simd.extract(least, other) < smallest:
            lane, smallest = other, simd.extract(least, other)
    for column in range(lane, count, LANES):
        if item(squares, column) == smallest:
            return column
    return 0
