"""The compiled loop over time: feed a group's inputs, step, and hand out what was asked for."""

from typing import NamedTuple

from echowell.arrays import Floats, Integers
from echowell.compiling import entry_point, part
from echowell.engine.cpu.lanes import Width
from echowell.engine.cpu.layout import Memory, Weights
from echowell.engine.cpu.step import read_out, step


class Chunk(NamedTuple):
    """A stretch of time for one group."""

    source: Floats
    """Inputs; or drives, if the weights have no input channels."""
    rows: Integers
    """(steps, lanes): the row of `source` to feed."""
    destinations: Integers
    """(steps, sequences): the row of `kept` to write, or -1. It has no steps if nothing is kept."""
    sequences: Integers
    """The sequence in each lane. Any lanes beyond these idle."""
    last_steps: Integers
    """Each sequence's last step, counted from the start of the chunk."""


class Sink(NamedTuple):
    """Where results go. Groups write to different rows, so threads can share it."""

    state: Floats
    pools: Floats
    pool_slots: Integers
    kept: Floats
    readout: Floats
    """(outputs, units), with no outputs if the states themselves are kept."""


@entry_point
def advance(width: Width, weights: Weights, memory: Memory, chunk: Chunk, sink: Sink) -> None:
    source, rows, destinations, sequences, last_steps = chunk
    inputs = memory.inputs
    kept_from = memory.outputs if len(sink.readout) else memory.state
    for time in range(len(rows)):
        for channel in range(len(inputs)):
            for lane in range(len(width)):
                inputs[channel, lane] = source[rows[time, lane], channel]
        step(width, weights, memory, sink.pool_slots, source, rows[time])

        if len(destinations):
            read_out(width, sink.readout, memory.state, memory.outputs)
        for lane in range(len(sequences)):
            if len(destinations) and destinations[time, lane] >= 0:
                _copy_lane(kept_from, lane, sink.kept[destinations[time, lane]])
            # A finished lane runs on unheeded, which is cheaper than masking it at every step.
            if time == last_steps[lane]:
                _copy_lane(memory.state, lane, sink.state[sequences[lane]])
                for pool in range(len(memory.pools)):
                    _copy_lane(memory.pools[pool], lane, sink.pools[pool, sequences[lane]])


@part
def _copy_lane(source: Floats, lane: int, target: Floats) -> None:
    for index in range(len(target)):
        target[index] = source[index, lane]
