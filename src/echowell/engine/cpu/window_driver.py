"""Runs window reservoirs over a batch, on all cores. `engine/window_reference.py` is the specification."""

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.cpu.layout import aligned_zeros
from echowell.engine.cpu.sixteens import LANES
from echowell.engine.cpu.window_kernel import pool_bank, recall
from echowell.engine.cpu.window_memory import TILE, Banks, Scratch
from echowell.engine.windows import BANK, MEMORIES, ORDER, WINDOW_POOLINGS, Windows, pooled_steps
from echowell.errors import EchowellError
from echowell.runtime import threads

# A job is one bank over about this many steps, which takes a few milliseconds.
JOB_STEPS = 2**16
# Below this many steps times banks, starting threads costs more than it saves.
LEAST_FOR_THREADS = 2**15


def pool_windows(windows: Windows, batch: Batch) -> Floats:
    banks, values, offsets = _banks(windows), _by_channel(windows, batch), np.array(batch.offsets, np.int64)
    starts, stops = pooled_steps(windows, np.diff(offsets)[None])
    pooled = np.empty((len(batch), len(WINDOW_POOLINGS), *windows.thresholds.shape), np.float32)

    def work(job: tuple[tuple[int, int], int]) -> Iterator[None]:
        (first, last), bank = job
        steps = offsets[first:], starts[bank, first:last], stops[bank, first:last]
        pool_bank(banks, bank, values, *steps, _scratch(windows), pooled[first:last])
        yield

    cuts = np.unique(np.searchsorted(offsets, np.r_[0 : batch.steps : JOB_STEPS, batch.steps]))
    jobs = list(product(pairwise(cuts.tolist()), range(len(starts))))
    threads.work_through(jobs, work, parallel=batch.steps * len(starts) >= LEAST_FOR_THREADS)
    return pooled


def memories_at(windows: Windows, batch: Batch, sequences: Integers, times: Integers) -> Floats:
    spans = np.ascontiguousarray(batch.offsets[np.stack([sequences, sequences + 1], axis=-1)], np.int64)
    memories = np.empty((*times.shape, windows.sources.shape[1], ORDER), np.float32)
    times = np.array(times, np.int64, order="C")
    recall(_banks(windows), _by_channel(windows, batch), spans, times, _scratch(windows), memories)
    return memories


def _by_channel(windows: Windows, batch: Batch) -> Floats:
    """(channels, steps) in float32. A value too large for that becomes infinite, and its features NaN."""
    if windows.sources.max() >= batch.channels or len(batch.values) != batch.steps or batch.lengths.min() < 1:
        raise EchowellError("the batch does not fit the windows")
    with np.errstate(over="ignore"):
        return np.array(batch.values.T, np.float32, order="C")


def _banks(windows: Windows) -> Banks:
    count, units = windows.thresholds.shape
    steps = aligned_zeros(np.float32, count, ORDER + 1, LANES)
    if windows.memory != "delay":
        steps[:, :, :ORDER] = windows.legendre_steps.transpose(0, 2, 1)
    mixes, thresholds = (
        aligned_zeros(np.float32, *windows.mixes.shape),
        aligned_zeros(np.float32, count, BANK),
    )
    mixes[:], thresholds[:, :units] = windows.mixes, windows.thresholds
    widths, sources = (np.array(each, np.int64, order="C") for each in (windows.widths, windows.sources))
    return Banks(MEMORIES.index(windows.memory), widths, sources, steps, mixes, thresholds)


def _scratch(windows: Windows) -> Scratch:
    shapes = (windows.sources.shape[1], LANES), (TILE, LANES), (TILE, BANK), (len(WINDOW_POOLINGS) + 1, BANK)
    return Scratch(*(aligned_zeros(np.float32, *shape) for shape in shapes))
