"""The compiled recurrence: feed a group's inputs, step, and hand out what was asked for.

The two layouts of `layout.py` do the same arithmetic in the same order, so a sequence's state does not
depend on its group.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from echowell.arrays import Floats, Integers
from echowell.engine.cpu import simd
from echowell.engine.cpu.layout import Memory, Weights, aligned_zeros
from echowell.engine.cpu.simd import Vector, broadcast, constant, item, load, multiply_add, put, store, width
from echowell.engine.cpu.tanh import tanh
from echowell.engine.network import ACTIVATIONS, Network
from echowell.runtime.compiling import kernel, part

TANH, RELU, SIGMOID = map(ACTIVATIONS.index, ["tanh", "relu", "sigmoid"])
# The poolings that need work at every step.
RUNNING = ("mean", "max", "positive", "change")
MEAN, MAX, POSITIVE, CHANGE = range(len(RUNNING))
NO_POOLS = np.full(len(RUNNING), -1)
# A CPU follows fewer streams than there are lanes, so each row is fetched this many vectors ahead.
AHEAD = 2
# Fewer lanes than this are quicker to copy one number at a time than by transposing them all.
FEW_LANES = 4

SEQUENCE, START, LENGTH, FEED, ROW = range(5)
"""The rows of a group's `plan`, which has a column for each lane.

A lane's sequence, its first step in the batch and its length (0 if the lane idles); where the feed holds
its input for time 0; and room for the kernel's own use.
"""


class Feed(NamedTuple):
    """The inputs u, or the drives W_in u if the weights have no input channels."""

    table: Floats
    rows: Integers
    """Each step's row of `table`. If empty, step i has row i."""


class Sink(NamedTuple):
    """Where results go. Groups write to different rows, so threads can share it."""

    state: Floats
    pooled: Floats
    """(sequences * poolings, units)"""
    pool_slots: Integers
    """For each of `RUNNING`, its place in memory.pools, or -1."""
    pool_sources: Integers
    """For each pooling of the request, its place in memory.pools, or -1 for the state."""
    kept: Floats
    destinations: Integers
    """For each step of the batch, the row of `kept` to write, or -1. It is empty if nothing is kept."""


@kernel
def advance(
    weights: Weights,
    readout: Floats,
    memory: Memory,
    plan: Integers,
    feed: Feed,
    sink: Sink,
    begin: int,
    end: int,
) -> None:
    """`readout` is (outputs, places), with no outputs if the states themselves are kept."""
    lanes, channels, rows = weights.lanes, weights.inputs.shape[1], plan[ROW]
    poolings, mode = len(sink.pool_sources), simd.start_flushing()
    for time in range(begin, end):
        ending = keeping = False
        for lane in range(lanes):
            # A lane that has finished runs on unheeded, which is cheaper than masking it at every step.
            live = time < plan[LENGTH, lane]
            at = plan[FEED, lane] + time if live else plan[FEED, 0] + time
            rows[lane] = row = item(feed.rows, at) if len(feed.rows) else at
            for channel in range(channels):
                memory.inputs[channel, lane] = item(feed.table, row * channels + channel)
        if channels == 0:
            _bring_in(weights.layers, feed.table, rows, memory.drive, memory.tile)
        step(weights, memory, sink.pool_slots)

        for lane in range(lanes):
            wanted = len(sink.destinations) > 0 and time < plan[LENGTH, lane]
            rows[lane] = item(sink.destinations, plan[START, lane] + time) if wanted else -1
            keeping |= rows[lane] >= 0
            ending |= time + 1 == plan[LENGTH, lane]
        if keeping and len(readout):
            read_out(readout, memory.state, memory.outputs)
            for lane in range(lanes):
                for output in range(len(readout) if rows[lane] >= 0 else 0):
                    sink.kept[rows[lane], output] = item(memory.outputs, output * lanes + lane)
            keeping = False

        # One loop hands out the kept state (-2), the last state (-1) and each pooling: one copy compiles.
        for turn in range(-2 if keeping else -1, poolings if ending else -1):
            source, place, target = memory.state, 0, sink.kept
            if turn >= -1:
                target = sink.pooled if turn >= 0 else sink.state
                for lane in range(lanes):
                    row = plan[SEQUENCE, lane] * poolings + turn if turn >= 0 else plan[SEQUENCE, lane]
                    rows[lane] = row if time + 1 == plan[LENGTH, lane] else -1
            if turn >= 0 and sink.pool_sources[turn] >= 0:
                source, place = memory.pools, sink.pool_sources[turn] * len(memory.state)
            _hand_out(weights.layers, source, place, rows, target, memory.tile)
    simd.stop_flushing(mode)


@part
def step(weights: Weights, memory: Memory, slots: Integers) -> None:
    """Advance memory.state by memory.inputs, or by memory.drive if the weights have no channels."""
    lanes, size = weights.lanes, width(weights.leak)
    for layer in range(len(weights.layers)):
        place = weights.layers[layer, 2]
        first, end = place * lanes // size, ((place + weights.layers[layer, 1]) * lanes + size - 1) // size
        if lanes == 1:
            _drive_slices(weights, weights.layers[layer, 3], memory, first, end)
        else:
            _drive_units(weights, weights.layers[layer, 3], memory, first, end)
        _update(weights.leak, memory, slots, first, end)


@part
def _drive_units(weights: Weights, activation: int, memory: Memory, first: int, end: int) -> None:
    _, row_starts, columns, _, recurrent, input_weights, bias, _, _ = weights
    inputs, drive, state, _, _, _ = memory
    channels, size = input_weights.shape[1], width(state)
    earlier = constant(0, drive)
    # Each turn sums one unit and activates the unit before, so that neither waits for the other.
    for turn in range(first, end + 1):
        unit = min(turn, end - 1)
        total = broadcast(bias, unit)
        if channels == 0:
            total = total + load(drive, unit * size)
        for channel in range(channels):
            weight = broadcast(input_weights, unit * channels + channel)
            total = multiply_add(weight, load(inputs, channel * size), total)
        for entry in range(item(row_starts, unit), item(row_starts, unit + 1)):
            total = multiply_add(broadcast(recurrent, entry), load(state, item(columns, entry) * size), total)
        store(drive, max(first, turn - 1) * size, _activate(activation, earlier, drive))
        earlier = total


@part
def _drive_slices(weights: Weights, activation: int, memory: Memory, first: int, end: int) -> None:
    _, row_starts, _, _, recurrent, input_weights, bias, _, _ = weights
    inputs, drive, state, _, _, _ = memory
    channels, size = input_weights.shape[1], width(state)
    for vector in range(first, end):
        total = load(bias, vector * size)
        if channels == 0:
            total = total + load(drive, vector * size)
        for channel in range(channels):
            weight = load(input_weights, (vector * channels + channel) * size)
            total = multiply_add(weight, broadcast(inputs, channel), total)
        for slot in range(item(row_starts, vector), item(row_starts, vector + 1)):
            total = multiply_add(load(recurrent, slot * size), _sources(weights, state, slot), total)
        store(drive, vector * size, _activate(activation, total, drive))


@part
def _sources(weights: Weights, state: Floats, slot: int) -> Vector:
    """The states that one vector of a slice's weights multiplies."""
    start = item(weights.runs, slot)
    return load(state, start) if start >= 0 else simd.gather(state, weights.columns, slot * width(state))


@part
def _activate(activation: int, total: Vector, like: Floats) -> Vector:
    if activation == TANH:
        return tanh(total)
    if activation == SIGMOID:
        half = constant(0.5, like)
        return multiply_add(half, tanh(half * total), half)
    return simd.maximum(constant(0, like), total) if activation == RELU else total


@part
def _update(leak: Floats, memory: Memory, slots: Integers, first: int, end: int) -> None:
    _, drive, state, pools, _, _ = memory
    size, alone = width(state), state.shape[1] == 1
    mean, largest = item(slots, MEAN) * state.size, item(slots, MAX) * state.size
    positive, change = item(slots, POSITIVE) * state.size, item(slots, CHANGE) * state.size
    for vector in range(first, end):
        at = vector * size
        rate, old = load(leak, at) if alone else broadcast(leak, vector), load(state, at)
        new = multiply_add(rate, load(drive, at), (constant(1, leak) - rate) * old)
        store(state, at, new)
        if mean >= 0:
            store(pools, mean + at, load(pools, mean + at) + new)
        if largest >= 0:
            # Without adding 0, LLVM makes this a masked store, which is very slow on AMD.
            store(pools, largest + at, simd.maximum(load(pools, largest + at), new) + constant(0, leak))
        if positive >= 0:
            store(pools, positive + at, load(pools, positive + at) + simd.is_positive(new))
        if change >= 0:
            store(pools, change + at, load(pools, change + at) + simd.absolute(new - old))


@part
def read_out(readout: Floats, features: Floats, outputs: Floats) -> None:
    """Set outputs (outputs, lanes) to readout (outputs, places) times features (places, lanes)."""
    size, places = width(features), readout.shape[1]
    for output in range(len(readout)):
        total, row = constant(0, features), output * places
        if features.shape[1] == 1:
            for vector in range(places // size):
                total = multiply_add(load(readout, row + vector * size), load(features, vector * size), total)
            outputs[output, 0] = simd.sum_of(total)
        else:
            for place in range(places):
                total = multiply_add(broadcast(readout, row + place), load(features, place * size), total)
            store(outputs, output * size, total)


@part
def _bring_in(layers: Integers, table: Floats, rows: Integers, drive: Floats, tile: Floats) -> None:
    """Copy `table[rows[i]]` to lane i of `drive`."""
    lanes, units = drive.shape[1], table.shape[1]
    tiled = units - units % width(drive) if lanes > 1 else 0
    for square in range(tiled // width(drive)):
        unit = square * width(drive)
        for lane in range(lanes):
            at = item(rows, lane) * units + unit
            simd.prefetch(table, at + AHEAD * lanes)
            store(tile, lane * lanes, load(table, at))
        simd.transpose(tile, 0, drive, unit * lanes)
    for lane in range(lanes):
        start = item(rows, lane) * units
        for layer in range(len(layers)):
            first, shift = layers[layer, 0], layers[layer, 2] - layers[layer, 0]
            for unit in range(max(first, tiled), first + layers[layer, 1]):
                put(drive, (unit + shift) * lanes + lane, item(table, start + unit))


@part
def _hand_out(
    layers: Integers, source: Floats, place: int, rows: Integers, target: Floats, tile: Floats
) -> None:
    """Copy lane i of the source, from this place on, to `target[rows[i]]`, unless the row is negative."""
    lanes, units, wanted = source.shape[1], target.shape[1], 0
    for lane in range(lanes):
        wanted += item(rows, lane) >= 0
    tiled = units - units % width(source) if wanted >= FEW_LANES else 0
    for square in range(tiled // width(source)):
        unit = square * width(source)
        simd.transpose(source, (place + unit) * lanes, tile, 0)
        for lane in range(lanes):
            if item(rows, lane) >= 0:
                at = item(rows, lane) * units + unit
                simd.prefetch(target, at + AHEAD * lanes)
                store(target, at, load(tile, lane * lanes))
    for lane in range(lanes):
        row = item(rows, lane)
        for layer in range(len(layers) if row >= 0 else 0):
            first, shift = layers[layer, 0], place + layers[layer, 2] - layers[layer, 0]
            for unit in range(max(first, tiled), first + layers[layer, 1]):
                put(target, row * units + unit, item(source, (unit + shift) * lanes + lane))


def power_of(matrix: csr_array, exponent: int) -> Callable[[Floats], Floats]:
    """The map v -> matrix^exponent v, in float64. Finding a spectral radius spends its time here."""
    units = matrix.shape[0]
    network = Network(matrix, np.empty((units, 0)), np.zeros(units), np.ones(units), (units,), ("identity",))
    weights = Weights.of(network, lanes=1, fuse_inputs=False)
    vectors = aligned_zeros(np.float64, 2, len(weights.leak))

    def multiply(vector: Floats) -> Floats:
        vectors[0, :units] = vector.ravel()
        _multiply_in_turns(weights, vectors, exponent)
        return np.array(vectors[exponent % 2, :units])

    return multiply


@kernel
def _multiply_in_turns(weights: Weights, vectors: Floats, turns: int) -> None:
    size = width(vectors)
    for turn in range(turns):
        source, target = vectors[turn % 2], vectors[1 - turn % 2]
        for vector in range(len(source) // size):
            total = constant(0, source)
            for slot in range(item(weights.row_starts, vector), item(weights.row_starts, vector + 1)):
                # Not fused, so that it rounds alike on every CPU, and as SciPy does.
                total = total + load(weights.recurrent, slot * size) * _sources(weights, source, slot)
            store(target, vector * size, total)
