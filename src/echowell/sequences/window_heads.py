"""Drawing window reservoirs for a training set: their widths, mixes and thresholds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from echowell import engine
from echowell.arrays import Floats, Integers
from echowell.core.scaler import Scaler, fit_scaler
from echowell.engine import Batch, Windows
from echowell.engine.windows import BANK, MOST_WIDTH, ORDER, pooled_steps
from echowell.sequences.features import WindowFeatures, input_values, sequence_moments, window_input

VALUES, DIFFERENCES = range(2)


class Plan(NamedTuple):
    """A head's windows: for each kind, its memory and what it reads; and the banks of each kind."""

    kinds: tuple[tuple[str, int], ...]
    banks: int = 16


HEADS = {
    "values": Plan((("legendre", VALUES), ("delay", VALUES))),
    "differences": Plan((("legendre", DIFFERENCES), ("delay", DIFFERENCES))),
    "shapes": Plan((("contrast", VALUES), ("contrast", DIFFERENCES))),
}
FAST = Plan((("delay", VALUES), ("contrast", DIFFERENCES)), banks=10)

# Scales and thresholds are taken from at most this many training sequences, and about this many values.
SAMPLE_SEQUENCES, SAMPLE_VALUES = 1024, 2**22
# A bank reads this many channels, or one in eight up to the second number. Each costs half a bank's time.
SOURCES, MOST_SOURCES, MOST_READ_BY_A_UNIT = 6, 24, 9
# A threshold lies this far below the state that it was drawn from. Otherwise rounding would decide for all
# the steps of a flat stretch.
MARGIN = 1e-5
# A typical sequence that varies by less than this share of what all do is as good as flat.
LEAST_TYPICAL_SPREAD = 1e-6


class Sample(NamedTuple):
    """Training sequences, as windows read them."""

    scaler: Scaler
    inputs: Batch


def training_sample(batch: Batch, weights: Floats, generator: Generator) -> Sample:
    """A sample, scaled by its median sequence so that a few huge sequences do not flatten the rest."""
    rows = np.flatnonzero(weights)
    count = int(np.clip(SAMPLE_VALUES * len(batch) // batch.values.size, 32, SAMPLE_SEQUENCES))
    rows = np.sort(generator.permutation(rows)[:count])
    chosen = batch.spans(batch.offsets[rows], batch.offsets[rows + 1])
    values = input_values(chosen, True)
    overall = fit_scaler(values, mute_constants=True)
    means, spreads = np.median(sequence_moments(Batch(overall.apply(values), chosen.offsets)), axis=1)
    spreads[spreads < LEAST_TYPICAL_SPREAD] = 1
    scaler = Scaler(overall.mean + means * np.nan_to_num(overall.spread, posinf=0), overall.spread * spreads)
    return Sample(scaler, replace(chosen, values=scaler.apply(values)))


def draw_windows(plan: Plan, sample: Sample, units: int, generator: Generator) -> WindowFeatures:
    """Draw the plan's windows, keeping the first `units` of each bank."""
    scaler, inputs = sample
    channels, kinds = scaler.channels // 2, []
    for index, (memory, view) in enumerate(plan.kinds):
        own = view * channels + np.arange(channels)
        varying = own[np.isfinite(scaler.spread[own])]
        sources = _sources(varying if len(varying) else own, plan.banks, generator)
        windows = Windows(
            memory,
            _widths(memory, float(np.median(inputs.lengths)), plan.banks),
            (np.arange(plan.banks) + index) % 2 == 0,
            sources,
            _mixes(memory, plan.banks, sources.shape[1], generator),
            np.zeros((plan.banks, units), np.float32),
        )
        kinds.append(_with_thresholds(windows, window_input(memory, inputs), generator))
    return WindowFeatures(scaler, tuple(kinds))


def _widths(memory: str, length: float, banks: int) -> Integers:
    """Each bank's width, from the narrowest to a whole sequence, evenly in the logarithm."""
    least, length = ORDER - 1, min(length, MOST_WIDTH)
    if memory == "delay":
        return least * np.geomspace(1, max(1, (length - 2) / least), banks).astype(np.int64)
    return np.geomspace(least, max(ORDER, length), banks).astype(np.int64)


def _sources(channels: Integers, banks: int, generator: Generator) -> Integers:
    """(banks, sources). No channel is read again until all have been, or too few are left for a bank."""
    count = min(len(channels), int(np.clip(len(channels) // 8, SOURCES, MOST_SOURCES)))
    per_round = len(channels) // count
    rounds = [generator.permutation(channels)[: per_round * count] for _ in range(-(-banks // per_round))]
    return np.concatenate(rounds).reshape(-1, count)[:banks]


def _mixes(memory: str, banks: int, sources: int, generator: Generator) -> Floats:
    """Random mixes that ignore a window's mean. Each unit reads a few of its bank's sources."""
    mixes = generator.standard_normal((banks, sources, ORDER, BANK), np.float32)
    if memory == "delay":
        mixes -= mixes.mean(axis=2, keepdims=True)
        mixes /= np.abs(mixes).sum(axis=2, keepdims=True)
    else:
        mixes[:, :, 0] = 0
        # Coefficient k of a window has 2k + 1 times the variance that it adds to the window.
        mixes /= np.linalg.norm(mixes, axis=2, keepdims=True) * np.sqrt(2 * np.arange(ORDER) + 1)[:, None]
    counts = np.floor((min(sources, MOST_READ_BY_A_UNIT) + 1) ** generator.random((banks, 1, BANK)))
    reads = generator.random((banks, sources, BANK)).argsort(axis=1) < counts
    mixes *= (reads / np.sqrt(counts))[:, :, None]
    return mixes


def _with_thresholds(windows: Windows, inputs: Batch, generator: Generator) -> Windows:
    """Each unit's threshold is its own state at a random step of a random sequence."""
    sequences = generator.integers(len(inputs), size=windows.thresholds.shape)
    times = generator.integers(*pooled_steps(windows, inputs.lengths[sequences]))
    memories = engine.memories_at(windows, inputs, sequences, times)
    states = np.einsum("busk,bsku->bu", memories, windows.mixes[..., : sequences.shape[1]])
    return replace(windows, thresholds=np.nan_to_num(states - MARGIN * np.maximum(1, np.abs(states))))
