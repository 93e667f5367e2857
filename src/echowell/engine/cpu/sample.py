"""Parts for the kernels that take a step through a whole model of a signal in one call."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from echowell.arrays import Array, Floats
from echowell.engine.cpu import simd
from echowell.engine.cpu.kernel import NO_POOLS, read_out, step
from echowell.engine.cpu.layout import Memory, Weights, aligned_zeros
from echowell.engine.cpu.simd import CACHE_LINE, item, load16, put, repeat16
from echowell.engine.network import Network
from echowell.runtime.compiling import part

LANES = simd.SIXTEEN.count


class Stepper(NamedTuple):
    """A network with its readout, in float64."""

    weights: Weights
    on_state: Floats
    """(outputs, places)"""
    on_inputs: Floats
    """(channels + 1, outputs), with the intercept last."""

    @classmethod
    def of(cls, network: Network, weights: Floats, intercept: Floats) -> Self:
        """Given `weights` for the inputs alone, it does not run the network."""
        laid_out = Weights.of(network.astype(np.float64), 1, True)
        on_state, on_inputs = np.split(weights.astype(float), [-network.channels])
        laid_out = laid_out if len(on_state) else laid_out._replace(layers=laid_out.layers[:0])
        return cls(laid_out, laid_out.placed(on_state.T), np.array([*on_inputs, intercept]))

    @property
    def room(self) -> tuple[int, int]:
        """The shape of the zeros that `take_step` works in."""
        return 2 * len(self.weights.leak) + sum(self.on_inputs.shape) + CACHE_LINE, 1


def aligned(array: Array, dtype: DTypeLike | None = None) -> Array:
    copy = aligned_zeros(dtype or array.dtype, *array.shape)
    copy[:] = array
    return copy


@part
def take_step(stepper: Stepper, room: Floats, inputs: Floats, state: Floats, outputs: Floats) -> bool:
    """Move `state` on by `inputs`, and set `outputs` to the readout. Says whether they are all finite."""
    weights, on_state, on_inputs = stepper
    places, channels, mode = len(weights.leak), len(on_inputs) - 1, simd.start_flushing()
    room = room[-np.int64(room.ctypes.data) % CACHE_LINE // 8 :]
    placed, drive, given = room[:places], room[places:], room[2 * places :]
    read = given[channels:]
    for channel in range(channels):
        put(given, channel, inputs[channel])
    for layer in weights.layers:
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


@part
def nearest_distance(point: Floats, factor: float, columns: Floats) -> float:
    """The distance from `factor` times the point to the nearest column, in float32. They come in `LANES`."""
    coordinates, count = columns.shape
    least, smallest = repeat16(np.inf), np.inf
    for start in range(0, count, LANES):
        total = repeat16(0)
        for at in range(coordinates):
            difference = load16(columns, at * count + start) - repeat16(factor * item(point, at))
            total = simd.multiply_add(difference, difference, total)
        least = simd.minimum(total, least)
    for lane in range(LANES):
        smallest = min(smallest, simd.extract(least, lane))
    return float(np.sqrt(smallest))
