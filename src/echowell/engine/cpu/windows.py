"""Window reservoirs, compiled: remember, mix, threshold and pool, in one pass over the steps.

`engine/windows.py` has the equations and the reference. A vector is 16 units of a bank, one from each group
of rivals. The states of a tile of steps are pooled while they are in the cache, and then overwritten.
"""

from collections.abc import Iterator
from itertools import pairwise, product, starmap
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.cpu import simd
from echowell.engine.cpu.layout import aligned_zeros
from echowell.engine.cpu.simd import (
    item,
    load16,
    multiply_add,
    put,
    repeat16,
    store,
)
from echowell.engine.poolings import LEAST_WIN, RIVALS
from echowell.engine.windows import (
    BANK,
    LEAST_VARIANCE,
    MEMORIES,
    ORDER,
    WINDOW_POOLINGS,
    Windows,
)
from echowell.errors import EchowellError
from echowell.runtime import threads
from echowell.runtime.compiling import kernel, part

# A job is one bank over about this many steps, which takes a few milliseconds.
JOB_STEPS = 2**16
# Below this many steps times banks, starting threads costs more than it saves.
LEAST_FOR_THREADS = 2**15
LANES = simd.SIXTEEN.count
CONTRAST, DELAY = MEMORIES.index("contrast"), MEMORIES.index("delay")
# A bank's states over this many steps fill 16 KiB, and so stay in the fastest cache.
TILE = 32
# Where each pooling's totals start in scratch.totals, in the order of WINDOW_POOLINGS.
COUNT, SUM, POSITION, LONGEST, CROSSINGS, HIGHEST, LOWEST, RUN = range(0, 8 * BANK, BANK)
POOLED = len(WINDOW_POOLINGS)
# A Legendre memory has forgotten, to well below rounding, what came this many widths ago.
FORGETTING_WIDTHS = 6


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


def pool_windows(
    windows: Windows, batch: Batch, sequences: Integers, starts: Integers, stops: Integers
) -> Floats:
    """Row i pools the steps `starts[bank, i]` to `stops[bank, i]` of sequence `sequences[i]`."""
    banks, values, spans = _banks(windows), _by_channel(windows, batch), _spans(batch, sequences)
    pooled = np.empty((len(spans), len(WINDOW_POOLINGS), *windows.thresholds.shape), np.float32)

    def work(job: tuple[slice, int]) -> Iterator[None]:
        rows, bank = job
        steps = spans[rows], starts[bank, rows], stops[bank, rows]
        pool_bank(banks, bank, values, *steps, _scratch(windows), pooled[rows])
        yield

    cuts = np.unique(np.searchsorted(spans[:, 0], np.r_[0 : batch.steps : JOB_STEPS, batch.steps]))
    jobs = list(product(starmap(slice, pairwise(cuts)), range(len(starts))))
    threads.work_through(jobs, work, parallel=batch.steps * len(starts) >= LEAST_FOR_THREADS)
    return pooled


def memories_at(windows: Windows, batch: Batch, sequences: Integers, times: Integers) -> Floats:
    memories = np.empty((*times.shape, windows.sources.shape[1], ORDER), np.float32)
    spans, times = _spans(batch, sequences), np.array(times, np.int64, order="C")
    recall(_banks(windows), _by_channel(windows, batch), spans, times, _scratch(windows), memories)
    return memories


def _spans(batch: Batch, sequences: Integers) -> Integers:
    """Where each of these sequences starts and stops in the batch, along a new last axis."""
    return np.ascontiguousarray(batch.offsets[np.stack([sequences, sequences + 1], axis=-1)], np.int64)


def _by_channel(windows: Windows, batch: Batch) -> Floats:
    """(channels, steps) in float32. A value that is too large becomes infinite, and its features NaN."""
    if windows.sources.max() >= batch.channels or len(batch.values) != batch.steps or batch.lengths.min() < 1:
        raise EchowellError("the batch does not fit the windows")
    with np.errstate(over="ignore"):
        return np.array(batch.values.T, np.float32, order="C")


def _banks(windows: Windows) -> Banks:
    count, units = windows.thresholds.shape
    steps = aligned_zeros(np.float32, count, ORDER + 1, LANES)
    if windows.memory != "delay":
        steps[:, :, :ORDER] = windows.legendre_steps.transpose(0, 2, 1)
    mixes = aligned_zeros(np.float32, *windows.mixes.shape)
    thresholds = aligned_zeros(np.float32, count, BANK)
    mixes[:], thresholds[:, :units] = windows.mixes, windows.thresholds
    widths, sources = (np.array(each, np.int64, order="C") for each in (windows.widths, windows.sources))
    return Banks(MEMORIES.index(windows.memory), widths, sources, steps, mixes, thresholds)


def _scratch(windows: Windows) -> Scratch:
    shapes = (windows.sources.shape[1], LANES), (TILE, LANES), (TILE, BANK), (len(WINDOW_POOLINGS) + 1, BANK)
    return Scratch(*(aligned_zeros(np.float32, *shape) for shape in shapes))


@part
def _remember(
    banks: Banks, bank: int, source: int, inputs: Floats, begin: int, end: int, scratch: Scratch
) -> None:
    """Fill scratch.memory for steps `begin` to `end` of one channel's `inputs`."""
    if banks.memory == DELAY:
        _delay(item(banks.widths, bank) // (ORDER - 1), inputs, begin, end, scratch.memory)
        return
    steps, first = banks.steps, bank * (ORDER + 1) * LANES
    memory = load16(scratch.carried, source * LANES)
    for time in range(begin, end):
        # Each step waits for the previous step, so three short sums are quicker than one long sum.
        low, middle = load16(steps, first + ORDER * LANES) * repeat16(_input(inputs, time)), repeat16(0)
        high = memory
        for k in range(3):
            at = first + k * LANES
            low = multiply_add(load16(steps, at), repeat16(simd.extract(memory, k)), low)
            middle = multiply_add(
                load16(steps, at + 3 * LANES), repeat16(simd.extract(memory, k + 3)), middle
            )
            high = multiply_add(load16(steps, at + 6 * LANES), repeat16(simd.extract(memory, k + 6)), high)
        memory = low + middle + high
        store(scratch.memory, (time - begin) * LANES, memory)
    store(scratch.carried, source * LANES, memory)
    if banks.memory == CONTRAST:
        _divide_by_spread(scratch.memory, end - begin)


@part
def _reach(banks: Banks, bank: int) -> int:
    """How many steps a memory must run before a step, to be right at that step."""
    return 0 if banks.memory == DELAY else FORGETTING_WIDTHS * int(banks.widths[bank])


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
        store(memory, at, load16(memory, at) * repeat16(np.float32(1) / np.sqrt(variance)))


@kernel
def pool_bank(
    banks: Banks,
    bank: int,
    values: Floats,
    spans: Integers,
    starts: Integers,
    stops: Integers,
    scratch: Scratch,
    pooled: Floats,
) -> None:
    """Set pooled[:, :, bank]. `values` are (channels, steps), and `starts` and `stops` the steps to pool."""
    mode, sources = simd.start_flushing(), banks.sources.shape[1]
    for sequence in range(len(starts)):
        start, stop = item(starts, sequence), item(stops, sequence)
        _clear(scratch.carried)
        _clear(scratch.totals)
        begin = max(0, start - _reach(banks, bank))
        while begin < stop:
            end = min(begin + TILE, start if begin < start else stop)
            for source in range(sources):
                channel = values[item(banks.sources, bank * sources + source)]
                inputs = channel[item(spans, 2 * sequence) : item(spans, 2 * sequence + 1)]
                _remember(banks, bank, source, inputs, begin, end, scratch)
                if begin >= start:
                    _mix(banks, bank * sources + source, source == 0, end - begin, scratch)
            if begin >= start:
                _pool_excess(banks.thresholds, bank, end - begin, end - (start + stop - 1) / 2, scratch)
                _pool_rivals(end - begin, scratch)
            begin = end
        _hand_out(scratch.totals, stop - start, pooled, sequence, bank)
    simd.stop_flushing(mode)


@kernel
def recall(
    banks: Banks, values: Floats, spans: Integers, times: Integers, scratch: Scratch, memories: Floats
) -> None:
    """Fill `memories` (banks, samples, sources, ORDER) for the `times` (banks, samples).

    `spans` (banks, samples, 2) are where each sample's sequence starts and stops in `values`.
    """
    mode, samples, sources = simd.start_flushing(), times.shape[1], banks.sources.shape[1]
    for sample in range(times.size):
        bank, stop = sample // samples, item(times, sample) + 1
        reach = max(1, _reach(banks, bank))
        _clear(scratch.carried)
        for source in range(sources):
            channel = values[item(banks.sources, bank * sources + source)]
            inputs = channel[item(spans, 2 * sample) : item(spans, 2 * sample + 1)]
            begin = 0
            for begin in range(max(0, stop - reach), stop, TILE):
                _remember(banks, bank, source, inputs, begin, min(begin + TILE, stop), scratch)
            for k in range(ORDER):
                coefficient = item(scratch.memory, (stop - 1 - begin) * LANES + k)
                put(memories, (sample * sources + source) * ORDER + k, coefficient)
    simd.stop_flushing(mode)


@part
def _clear(array: Floats) -> None:
    for at in range(0, array.size, LANES):
        store(array, at, repeat16(0))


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
            state = repeat16(0) if is_first else load16(states, place)
            for k in range(ORDER):
                state = multiply_add(weights[k], repeat16(item(memory, step * LANES + k)), state)
            store(states, place, state)


@part
def _three(mixes: Floats, at: int) -> tuple[Floats, ...]:
    return load16(mixes, at), load16(mixes, at + BANK), load16(mixes, at + 2 * BANK)


@part
def _pool_excess(thresholds: Floats, bank: int, steps: int, end: float, scratch: Scratch) -> None:
    """`end` is the step after the tile's last, counted from the middle of the pooled steps."""
    states, totals = scratch.states, scratch.totals
    for at in range(0, BANK, LANES):
        threshold = load16(thresholds, bank * BANK + at)
        run, longest = load16(totals, RUN + at), load16(totals, LONGEST + at)
        was_above = simd.is_positive(run)
        count = total = ages = stays = repeat16(0)
        for step in range(steps):
            excess = load16(states, step * BANK + at) - threshold
            above = simd.is_positive(excess)
            count, total = count + above, multiply_add(above, excess, total)
            ages = ages + count  # In the end, the sum of how long before `end` each counted step came.
            run = multiply_add(run, above, above)
            longest = simd.maximum(longest, run)
            stays, was_above = multiply_add(above, was_above, stays), above
        store(totals, RUN + at, run)
        store(totals, LONGEST + at, longest)
        store(totals, COUNT + at, load16(totals, COUNT + at) + count)
        store(totals, SUM + at, load16(totals, SUM + at) + total)
        store(totals, POSITION + at, load16(totals, POSITION + at) + (count * repeat16(end) - ages))
        store(totals, CROSSINGS + at, load16(totals, CROSSINGS + at) + (count - stays))


@part
def _pool_rivals(steps: int, scratch: Scratch) -> None:
    states, totals = scratch.states, scratch.totals
    for step in range(steps):
        highest, lowest = repeat16(LEAST_WIN), repeat16(-LEAST_WIN)
        for rival in range(RIVALS):
            state = load16(states, step * BANK + rival * LANES)
            highest, lowest = simd.maximum(highest, state), simd.minimum(lowest, state)
        for rival in range(RIVALS):
            at = rival * LANES
            state = load16(states, step * BANK + at)
            store(
                totals, HIGHEST + at, simd.add_if_equal(load16(totals, HIGHEST + at), state, state, highest)
            )
            store(
                totals,
                LOWEST + at,
                simd.add_if_equal(load16(totals, LOWEST + at), repeat16(1), state, lowest),
            )


@part
def _hand_out(totals: Floats, steps: int, pooled: Floats, sequence: int, bank: int) -> None:
    """Turn the totals into means, and copy them out for the units that give features."""
    _, _, banks, units = pooled.shape
    for unit in range(units):
        count = max(item(totals, COUNT + unit), np.float32(1))
        put(totals, SUM + unit, item(totals, SUM + unit) * np.float32(steps) / count)
        put(totals, POSITION + unit, item(totals, POSITION + unit) / count)
    for pooling in range(POOLED):
        first = ((sequence * POOLED + pooling) * banks + bank) * units
        for unit in range(units):
            put(pooled, first + unit, item(totals, pooling * BANK + unit) * np.float32(1 / steps))
