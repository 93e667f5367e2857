"""One step of the recurrence for a group of sequences, one in each lane.

States are laid out (units, lanes), so a weight costs one broadcast and a multiply-add, with no gather.
Every width does the same arithmetic in the same order: a sequence's result does not depend on its group.
"""

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.compiling import part
from echowell.engine.cpu.lanes import (
    Width,
    absolute,
    broadcast,
    is_positive,
    load,
    maximum,
    multiply_add,
    store,
)
from echowell.engine.cpu.layout import Memory, Weights
from echowell.engine.cpu.tanh import tanh
from echowell.engine.network import ACTIVATIONS

TANH, RELU = ACTIVATIONS.index("tanh"), ACTIVATIONS.index("relu")
# The poolings that need work at every step. `slots` gives each one's place in memory.pools, or -1.
RUNNING = ("mean", "max", "positive", "change")
MEAN, MAX, POSITIVE, CHANGE = range(len(RUNNING))
# Units transposed at a time: few enough that their lanes stay in the first-level cache.
TILE = 32


@part
def step(
    width: Width, weights: Weights, memory: Memory, slots: Integers, drives: Floats, rows: Integers
) -> None:
    """Advance memory.state. The input is memory.inputs, or else lane i's is `drives[rows[i]]`."""
    for layer in range(len(weights.activations)):
        first, last = weights.layer_bounds[layer], weights.layer_bounds[layer + 1]
        if weights.inputs.shape[1] == 0:
            _transpose_drives(width, drives, rows, memory.drive, first, last)
        _sum_drives(width, weights, memory, first, last)
        _activate(
            weights.activation_width, weights.activations[layer], memory.drive, (last - first) * len(width)
        )
        _leak_and_pool(width, weights.leak, memory, slots, first, last)


@part
def _transpose_drives(
    width: Width, drives: Floats, rows: Integers, drive: Floats, first: int, last: int
) -> None:
    for tile in range(first, last, np.uint64(TILE)):
        for lane in range(len(width)):
            row = np.uint64(rows[lane])
            for unit in range(np.uint64(tile), np.minimum(np.uint64(tile + TILE), last)):
                drive[unit - first, lane] = drives[row, unit]


@part
def _sum_drives(width: Width, weights: Weights, memory: Memory, first: int, last: int) -> None:
    row_starts, columns, recurrent, input_weights, bias = weights[:5]
    inputs, drive, state = memory[:3]
    channels = input_weights.shape[1]
    for unit in range(first, last):
        total = broadcast(bias[unit], width)
        if channels == 0:
            total = total + load(drive, unit - first, width)
        for channel in range(channels):
            weight = broadcast(input_weights[unit, channel], width)
            total = multiply_add(weight, load(inputs, channel, width), total)
        for entry in range(row_starts[unit], row_starts[unit + np.uint64(1)]):
            total = multiply_add(
                broadcast(recurrent[entry], width), load(state, columns[entry], width), total
            )
        store(drive, unit - first, total)


@part
def _activate(width: Width, activation: int, drive: Floats, size: int) -> None:
    vectors = (np.int64(size) + len(width) - 1) // len(width)
    if activation == TANH:
        for index in range(vectors):
            store(drive, index, tanh(load(drive, index, width)))
    elif activation == RELU:
        for index in range(vectors):
            store(drive, index, maximum(broadcast(0, width), load(drive, index, width)))


@part
def _leak_and_pool(
    width: Width, leak: Floats, memory: Memory, slots: Integers, first: int, last: int
) -> None:
    _, drive, state, pools, _ = memory
    units = len(leak)
    mean, largest, positive, change = slots[MEAN], slots[MAX], slots[POSITIVE], slots[CHANGE]
    for unit in range(first, last):
        rate, old = broadcast(leak[unit], width), load(state, unit, width)
        new = multiply_add(rate, load(drive, unit - first, width), (broadcast(1, width) - rate) * old)
        store(state, unit, new)
        if mean >= 0:
            store(pools, mean * units + unit, load(pools, mean * units + unit, width) + new)
        if largest >= 0:
            store(pools, largest * units + unit, maximum(load(pools, largest * units + unit, width), new))
        if positive >= 0:
            store(
                pools, positive * units + unit, load(pools, positive * units + unit, width) + is_positive(new)
            )
        if change >= 0:
            store(
                pools, change * units + unit, load(pools, change * units + unit, width) + absolute(new - old)
            )


@part
def read_out(width: Width, readout: Floats, features: Floats, outputs: Floats) -> None:
    """Set outputs (outputs, lanes) to readout (outputs, features) times features (features, lanes)."""
    for output in range(len(readout)):
        total = broadcast(0, width)
        for feature in range(readout.shape[1]):
            total = multiply_add(
                broadcast(readout[output, feature], width), load(features, feature, width), total
            )
        store(outputs, output, total)
