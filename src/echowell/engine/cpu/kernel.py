"""The compiled loop over time: feed a group's inputs, step, and hand out what was asked for."""

from typing import NamedTuple

from echowell.arrays import Floats, Integers
from echowell.engine.cpu.denormals import start_flushing, stop_flushing
from echowell.engine.cpu.lanes import item
from echowell.engine.cpu.layout import Memory, Weights
from echowell.engine.cpu.step import read_out, step
from echowell.engine.cpu.transposing import bring_in, hand_out
from echowell.runtime.compiling import kernel

SEQUENCE, START, LENGTH, FEED, ROW = range(5)
"""The rows of a group's `plan`, which has a column for each lane.

A lane's sequence, its first step in the batch and its length (0 if the lane idles); where the feed holds
its input for time 0; and room for the kernel's own use.
"""


class Feed(NamedTuple):
    """Inputs; or drives, if the weights have no input channels."""

    table: Floats
    fresh: Floats
    rows: Integers
    """Each step's row of `table`, or the complement of its row of `fresh`. If empty, step i has row i."""


class Sink(NamedTuple):
    """Where results go. Groups write to different rows, so threads can share it."""

    state: Floats
    pooled: Floats
    """(sequences * poolings, units)"""
    pool_slots: Integers
    """For each of `step.RUNNING`, its place in memory.pools, or -1."""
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
    poolings, mode = len(sink.pool_sources), start_flushing()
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
            bring_in(weights.layers, feed.table, feed.fresh, rows, memory.drive, memory.tile)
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
            hand_out(weights.layers, source, place, rows, target, memory.tile)
    stop_flushing(mode)
