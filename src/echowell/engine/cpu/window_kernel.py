"""The compiled loop of window reservoirs: remember, mix, threshold and pool, in one pass over the steps.

A vector is 16 units of a bank, one from each group of rivals. The states of a tile of steps are pooled
while they are in the cache, and then overwritten.
"""

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine.cpu.denormals import start_flushing, stop_flushing
from echowell.engine.cpu.lanes import is_positive, item, maximum, multiply_add, put, store
from echowell.engine.cpu.sixteens import LANES, add_if_equal, minimum, repeated, vector
from echowell.engine.cpu.window_memory import DELAY, TILE, Banks, Scratch, remember
from echowell.engine.poolings import LEAST_WIN, RIVALS
from echowell.engine.windows import BANK, ORDER, WINDOW_POOLINGS
from echowell.runtime.compiling import kernel, part

# Where each pooling's totals start in scratch.totals, in the order of WINDOW_POOLINGS.
COUNT, SUM, POSITION, LONGEST, CROSSINGS, HIGHEST, LOWEST, RUN = range(0, 8 * BANK, BANK)
POOLED = len(WINDOW_POOLINGS)
# A Legendre memory has forgotten, to well below rounding, what came this many widths ago.
FORGETTING_WIDTHS = 6


@kernel
def pool_bank(
    banks: Banks,
    bank: int,
    values: Floats,
    offsets: Integers,
    starts: Integers,
    stops: Integers,
    scratch: Scratch,
    pooled: Floats,
) -> None:
    """Set pooled[:, :, bank]. `values` are (channels, steps), and `starts` and `stops` the steps to pool."""
    mode, sources = start_flushing(), banks.sources.shape[1]
    for sequence in range(len(starts)):
        start, stop = item(starts, sequence), item(stops, sequence)
        _clear(scratch.carried)
        _clear(scratch.totals)
        begin = start if banks.memory == DELAY else 0
        while begin < stop:
            end = min(begin + TILE, start if begin < start else stop)
            for source in range(sources):
                channel = values[item(banks.sources, bank * sources + source)]
                inputs = channel[item(offsets, sequence) : item(offsets, sequence + 1)]
                remember(banks, bank, source, inputs, begin, end, scratch)
                if begin >= start:
                    _mix(banks, bank * sources + source, source == 0, end - begin, scratch)
            if begin >= start:
                _pool_excess(banks.thresholds, bank, end - begin, end - (start + stop - 1) / 2, scratch)
                _pool_rivals(end - begin, scratch)
            begin = end
        _hand_out(scratch.totals, stop - start, pooled, sequence, bank)
    stop_flushing(mode)


@kernel
def recall(
    banks: Banks, values: Floats, spans: Integers, times: Integers, scratch: Scratch, memories: Floats
) -> None:
    """Set memories (banks, samples, sources, ORDER) to those at `times` (banks, samples).

    `spans` (banks, samples, 2) are where each sample's sequence starts and stops in `values`.
    """
    mode, samples, sources = start_flushing(), times.shape[1], banks.sources.shape[1]
    for sample in range(times.size):
        bank, stop = sample // samples, item(times, sample) + 1
        reach = 1 if banks.memory == DELAY else FORGETTING_WIDTHS * item(banks.widths, bank)
        _clear(scratch.carried)
        for source in range(sources):
            channel = values[item(banks.sources, bank * sources + source)]
            inputs = channel[item(spans, 2 * sample) : item(spans, 2 * sample + 1)]
            begin = 0
            for begin in range(max(0, stop - reach), stop, TILE):
                remember(banks, bank, source, inputs, begin, min(begin + TILE, stop), scratch)
            for k in range(ORDER):
                coefficient = item(scratch.memory, (stop - 1 - begin) * LANES + k)
                put(memories, (sample * sources + source) * ORDER + k, coefficient)
    stop_flushing(mode)


@part
def _clear(array: Floats) -> None:
    for at in range(0, array.size, LANES):
        store(array, at, repeated(0))


@part
def _mix(banks: Banks, row: int, is_first: bool, steps: int, scratch: Scratch) -> None:
    """Add one source's part to the states. `row` counts the sources of all banks."""
    mixes, memory, states = banks.mixes, scratch.memory, scratch.states
    for rival in range(RIVALS):
        at = row * ORDER * BANK + rival * LANES
        # Loaded here so that they stay in registers: LLVM cannot tell that the stores leave them alone.
        weights = _three(mixes, at) + _three(mixes, at + 3 * BANK) + _three(mixes, at + 6 * BANK)
        for step in range(steps):
            place = step * BANK + rival * LANES
            state = repeated(0) if is_first else vector(states, place)
            for k in range(ORDER):
                state = multiply_add(weights[k], repeated(item(memory, step * LANES + k)), state)
            store(states, place, state)


@part
def _three(mixes: Floats, at: int) -> tuple[Floats, ...]:
    return vector(mixes, at), vector(mixes, at + BANK), vector(mixes, at + 2 * BANK)


@part
def _pool_excess(thresholds: Floats, bank: int, steps: int, end: float, scratch: Scratch) -> None:
    """`end` is the step after the tile's last, counted from the middle of those that are pooled."""
    states, totals = scratch.states, scratch.totals
    for at in range(0, BANK, LANES):
        threshold = vector(thresholds, bank * BANK + at)
        run, longest = vector(totals, RUN + at), vector(totals, LONGEST + at)
        was_above = is_positive(run)
        count = total = ages = stays = repeated(0)
        for step in range(steps):
            excess = vector(states, step * BANK + at) - threshold
            above = is_positive(excess)
            count, total = count + above, multiply_add(above, excess, total)
            ages = ages + count  # In the end, the sum of how long before `end` each counted step came.
            run = multiply_add(run, above, above)
            longest = maximum(longest, run)
            stays, was_above = multiply_add(above, was_above, stays), above
        store(totals, RUN + at, run)
        store(totals, LONGEST + at, longest)
        store(totals, COUNT + at, vector(totals, COUNT + at) + count)
        store(totals, SUM + at, vector(totals, SUM + at) + total)
        store(totals, POSITION + at, vector(totals, POSITION + at) + (count * repeated(end) - ages))
        store(totals, CROSSINGS + at, vector(totals, CROSSINGS + at) + (count - stays))


@part
def _pool_rivals(steps: int, scratch: Scratch) -> None:
    states, totals = scratch.states, scratch.totals
    for step in range(steps):
        highest, lowest = repeated(LEAST_WIN), repeated(-LEAST_WIN)
        for rival in range(RIVALS):
            state = vector(states, step * BANK + rival * LANES)
            highest, lowest = maximum(highest, state), minimum(lowest, state)
        for rival in range(RIVALS):
            at = rival * LANES
            state = vector(states, step * BANK + at)
            store(totals, HIGHEST + at, add_if_equal(vector(totals, HIGHEST + at), state, state, highest))
            store(totals, LOWEST + at, add_if_equal(vector(totals, LOWEST + at), repeated(1), state, lowest))


@part
def _hand_out(totals: Floats, steps: int, pooled: Floats, sequence: int, bank: int) -> None:
    """Turn the totals into means, and copy out those of the units that give features."""
    _, _, banks, units = pooled.shape
    for unit in range(units):
        count = max(item(totals, COUNT + unit), np.float32(1))
        put(totals, SUM + unit, item(totals, SUM + unit) * np.float32(steps) / count)
        put(totals, POSITION + unit, item(totals, POSITION + unit) / count)
    for pooling in range(POOLED):
        first = ((sequence * POOLED + pooling) * banks + bank) * units
        for unit in range(units):
            put(pooled, first + unit, item(totals, pooling * BANK + unit) * np.float32(1 / steps))
