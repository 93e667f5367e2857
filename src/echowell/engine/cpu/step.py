"""One step of the recurrence, in either of the layouts of `layout.py`.

Both do the same arithmetic in the same order, so a sequence's state does not depend on its group.
"""

from echowell.arrays import Floats, Integers
from echowell.engine.cpu.lanes import (
    absolute,
    broadcast,
    constant,
    is_positive,
    item,
    load,
    maximum,
    multiply_add,
    store,
    width,
)
from echowell.engine.cpu.layout import Memory, Weights
from echowell.engine.cpu.shuffles import gather, sum_of
from echowell.engine.cpu.tanh import tanh
from echowell.engine.network import ACTIVATIONS
from echowell.runtime.compiling import part

TANH, RELU, SIGMOID = map(ACTIVATIONS.index, ["tanh", "relu", "sigmoid"])
# The poolings that need work at every step. `slots` gives each one's place in memory.pools, or -1.
RUNNING = ("mean", "max", "positive", "change")
MEAN, MAX, POSITIVE, CHANGE = range(len(RUNNING))


@part
def step(weights: Weights, memory: Memory, slots: Integers) -> None:
    """Advance memory.state, for memory.inputs; or for memory.drive, if the weights have no channels."""
    lanes, size = weights.lanes, width(weights.leak)
    for layer in range(len(weights.layers)):
        place = weights.layers[layer, 2]
        first, last = place * lanes // size, ((place + weights.layers[layer, 1]) * lanes + size - 1) // size
        if lanes == 1:
            _sum_slices(weights, memory.inputs, memory.state, memory.drive, first, last)
        else:
            _sum_units(weights, memory.inputs, memory.state, memory.drive, first, last)
        _update(weights.leak, weights.layers[layer, 3], memory, slots, first, last)


@part
def _sum_units(weights: Weights, inputs: Floats, state: Floats, drive: Floats, first: int, last: int) -> None:
    _, row_starts, columns, recurrent, input_weights, bias, _, _ = weights
    channels, size = input_weights.shape[1], width(state)
    for unit in range(first, last):
        total = broadcast(bias, unit)
        if channels == 0:
            total = total + load(drive, unit * size)
        for channel in range(channels):
            weight = broadcast(input_weights, unit * channels + channel)
            total = multiply_add(weight, load(inputs, channel * size), total)
        for entry in range(item(row_starts, unit), item(row_starts, unit + 1)):
            total = multiply_add(broadcast(recurrent, entry), load(state, item(columns, entry) * size), total)
        store(drive, unit * size, total)


@part
def _sum_slices(
    weights: Weights, inputs: Floats, state: Floats, drive: Floats, first: int, last: int
) -> None:
    _, row_starts, columns, recurrent, input_weights, bias, _, _ = weights
    channels, size = input_weights.shape[1], width(state)
    for vector in range(first, last):
        total = load(bias, vector * size)
        if channels == 0:
            total = total + load(drive, vector * size)
        for channel in range(channels):
            weight = load(input_weights, (vector * channels + channel) * size)
            total = multiply_add(weight, broadcast(inputs, channel), total)
        entry = item(row_starts, vector)
        while entry < item(row_starts, vector + 1):
            total = multiply_add(load(recurrent, entry), gather(state, columns, entry), total)
            entry += size
        store(drive, vector * size, total)


@part
def _update(leak: Floats, activation: int, memory: Memory, slots: Integers, first: int, last: int) -> None:
    _, drive, state, pools, _, _ = memory
    size, alone = width(state), state.shape[1] == 1
    mean, largest = item(slots, MEAN) * state.size, item(slots, MAX) * state.size
    positive, change = item(slots, POSITIVE) * state.size, item(slots, CHANGE) * state.size
    for vector in range(first, last):
        at = vector * size
        target = load(drive, at)
        if activation == TANH:
            target = tanh(target)
        elif activation == SIGMOID:
            half = constant(0.5, leak)
            target = multiply_add(half, tanh(half * target), half)
        elif activation == RELU:
            target = maximum(constant(0, leak), target)
        rate, old = load(leak, at) if alone else broadcast(leak, vector), load(state, at)
        new = multiply_add(rate, target, (constant(1, leak) - rate) * old)
        store(state, at, new)
        if mean >= 0:
            store(pools, mean + at, load(pools, mean + at) + new)
        if largest >= 0:
            # Without adding 0, LLVM makes this a masked store, which is very slow on AMD.
            store(pools, largest + at, maximum(load(pools, largest + at), new) + constant(0, leak))
        if positive >= 0:
            store(pools, positive + at, load(pools, positive + at) + is_positive(new))
        if change >= 0:
            store(pools, change + at, load(pools, change + at) + absolute(new - old))


@part
def read_out(readout: Floats, features: Floats, outputs: Floats) -> None:
    """Set outputs (outputs, lanes) to readout (outputs, places) times features (places, lanes)."""
    size, places = width(features), readout.shape[1]
    for output in range(len(readout)):
        total, row = constant(0, features), output * places
        if features.shape[1] == 1:
            for vector in range(places // size):
                total = multiply_add(load(readout, row + vector * size), load(features, vector * size), total)
            outputs[output, 0] = sum_of(total)
        else:
            for place in range(places):
                total = multiply_add(broadcast(readout, row + place), load(features, place * size), total)
            store(outputs, output * size, total)
