"""The memory of a window reservoir, a tile of steps at a time. `engine/windows.py` has the equations."""

from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine.cpu.lanes import item, multiply_add, put, store
from echowell.engine.cpu.sixteens import LANES, lane, repeated, vector
from echowell.engine.windows import LEAST_VARIANCE, MEMORIES, ORDER
from echowell.runtime.compiling import part

CONTRAST, DELAY = MEMORIES.index("contrast"), MEMORIES.index("delay")
# A bank's states over this many steps fill 16 KiB, and so stay in the fastest cache.
TILE = 32


class Banks(NamedTuple):
    """`Windows` as the kernel reads them."""

    memory: int
    widths: Integers
    sources: Integers
    steps: Floats
    """(banks, ORDER + 1, LANES): the columns of D, and then B."""
    mixes: Floats
    thresholds: Floats
    """(banks, BANK)"""


class Scratch(NamedTuple):
    """What one thread works in. Its size depends on neither the sequences nor the number of banks."""

    carried: Floats
    """(sources, LANES): each source's Legendre memory at the end of the last tile."""
    memory: Floats
    """(TILE, LANES): one source's memory at each step of the tile."""
    states: Floats
    """(TILE, BANK)"""
    totals: Floats
    """(poolings + 1, BANK): the running totals, and the length of each unit's present run."""


@part
def remember(
    banks: Banks, bank: int, source: int, inputs: Floats, begin: int, end: int, scratch: Scratch
) -> None:
    """Fill scratch.memory for steps `begin` to `end` of one channel's `inputs`."""
    if banks.memory == DELAY:
        _delay(item(banks.widths, bank) // (ORDER - 1), inputs, begin, end, scratch.memory)
        return
    steps, first = banks.steps, bank * (ORDER + 1) * LANES
    memory = vector(scratch.carried, source * LANES)
    for time in range(begin, end):
        # Each step waits for the one before, so three short sums are quicker than one long one.
        low, middle = vector(steps, first + ORDER * LANES) * repeated(_input(inputs, time)), repeated(0)
        high = memory
        for k in range(3):
            at = first + k * LANES
            low = multiply_add(vector(steps, at), repeated(lane(memory, k)), low)
            middle = multiply_add(vector(steps, at + 3 * LANES), repeated(lane(memory, k + 3)), middle)
            high = multiply_add(vector(steps, at + 6 * LANES), repeated(lane(memory, k + 6)), high)
        memory = low + middle + high
        store(scratch.memory, (time - begin) * LANES, memory)
    store(scratch.carried, source * LANES, memory)
    if banks.memory == CONTRAST:
        _divide_by_spread(scratch.memory, end - begin)


@part
def _input(inputs: Floats, time: int) -> np.float32:
    return item(inputs, time) if 0 <= time < len(inputs) else np.float32(0)


@part
def _delay(dilation: int, inputs: Floats, begin: int, end: int, memory: Floats) -> None:
    for time in range(begin, end):
        for k in range(ORDER):
            put(memory, (time - begin) * LANES + k, _input(inputs, time - k * dilation))


@part
def _divide_by_spread(memory: Floats, steps: int) -> None:
    for step in range(steps):
        at, variance = step * LANES, np.float32(LEAST_VARIANCE)
        for k in range(1, ORDER):
            variance += item(memory, at + k) * item(memory, at + k) * np.float32(1 / (2 * k + 1))
        store(memory, at, vector(memory, at) * repeated(np.float32(1) / np.sqrt(variance)))
