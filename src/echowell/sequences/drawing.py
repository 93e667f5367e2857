"""Drawing the heads for a training set: a recurrent reservoir with many timescales, and sets of windows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.core.scaler import Scaler, fit_scaler, per_channel
from echowell.core.settings import ReservoirSetting, draw_stack, first_layer, planned_units
from echowell.engine import POOLINGS, Batch, Windows
from echowell.engine.cpu.windows import states_at
from echowell.engine.windows import BANK, MOST_WIDTH, ORDER, pooled_steps
from echowell.runtime import limits
from echowell.sequences import features
from echowell.sequences.features import RecurrentFeatures, WindowFeatures, input_values

POOLING = ("mean", "max", "positive", "change")
RESERVOIR = {"topology": "multiscale", "spectral_radius": 1.3, "bias_scaling": 0.3, "dtype": "float32"}
INPUT_SCALING = 2.0
# The readout costs the cube of the fewer of rows and features, so many rows get fewer units.
UNITS, MANY_ROWS, UNITS_FOR_MANY_ROWS = 4000, 4000, 1000

VALUES, DIFFERENCES = range(2)
# For each preset and head, its sets of windows: their memory, and what they read. Each set has `BANKS`.
WINDOW_HEADS = {
    "default": {
        "values": (("legendre", VALUES), ("delay", VALUES)),
        "differences": (("legendre", DIFFERENCES), ("delay", DIFFERENCES)),
        "shapes": (("contrast", VALUES), ("contrast", DIFFERENCES)),
    },
    "fast": {"windows": (("delay", VALUES), ("contrast", DIFFERENCES))},
}
BANKS = {"default": 16, "fast": 10}
# The units of a bank that give features. For many rows, a set has only the second number in all.
BANK_UNITS, WINDOW_UNITS_FOR_MANY_ROWS = BANK, 256
# Scales and thresholds are taken from at most this many training sequences, and about this many values.
SAMPLE_SEQUENCES, SAMPLE_VALUES = 1024, 2**22
# A bank reads this many channels, or one in eight up to the second number. Each costs half a bank's time.
SOURCES, MOST_SOURCES, MOST_READ_BY_A_UNIT = 6, 24, 9
# A threshold lies this far below the state that it was drawn from. Otherwise rounding would decide for all
# the steps of a flat stretch.
MARGIN = 1e-5
# A typical sequence that varies by less than this share of what all do is as good as flat.
LEAST_TYPICAL_SPREAD = 1e-6


class RecurrentSettings(NamedTuple):
    """The estimator's settings that describe this head."""

    reservoir: ReservoirSetting = "auto"
    pooling: str | list[str] = "auto"
    bidirectional: bool = False
    differences: bool | str = "auto"
    standardize: bool = True

    @property
    def are_given(self) -> bool:
        return (
            not all(map(checks.is_auto, (self.reservoir, self.pooling, self.differences)))
            or checks.flag("bidirectional", self.bidirectional)
            or not checks.flag("standardize", self.standardize)
        )


def draw_recurrent(
    settings: RecurrentSettings, batch: Batch, weights: Floats, seed: int, units: int = UNITS
) -> RecurrentFeatures:
    """The features for these weighted sequences. `units` replace "auto", except for many sequences."""
    reservoir, pooling, bidirectional, differences, standardize = settings
    poolings = POOLING if checks.is_auto(pooling) else checks.choices("pooling", pooling, POOLINGS)
    bidirectional = checks.flag("bidirectional", bidirectional)
    if checks.is_auto(differences):
        differences = (first := first_layer(reservoir)) is not None and not first._is_per_channel
    differences = checks.flag("differences", differences)

    units = (UNITS_FOR_MANY_ROWS if len(batch) > MANY_ROWS else units) // (1 + bidirectional)
    size = (planned_units(reservoir, units) or batch.channels) * len(poolings) * (1 + bidirectional)
    limits.require_readout_memory(len(batch), size)

    values = input_values(batch, differences)
    standardize, by_step = checks.flag("standardize", standardize), np.repeat(weights, batch.lengths)
    scaler = fit_scaler(values, standardize, mute_constants=True, weights=by_step)
    # The mean of the lower and the upper median, as `np.median` gives for repeated rows.
    lower, upper = (
        np.quantile(sign * batch.lengths, 0.5, weights=weights, method="inverted_cdf") * sign
        for sign in (1, -1)
    )
    inputs = replace(batch, values=scaler.apply(values))
    scaling, timescale = per_channel(INPUT_SCALING, inputs.values), max(1.0, float(lower + upper) / 4)
    stack = draw_stack(
        reservoir, inputs, seed, units=units, input_scaling=scaling, timescale=timescale, **RESERVOIR
    )
    return RecurrentFeatures(scaler, differences, stack, poolings, bidirectional)


def draw_windows(preset: str, batch: Batch, weights: Floats, seed: int) -> dict[str, WindowFeatures]:
    """The features of each of the preset's heads of windows, by name."""
    generator, banks = np.random.default_rng(seed), BANKS[preset]
    units = BANK_UNITS if len(batch) <= MANY_ROWS else WINDOW_UNITS_FOR_MANY_ROWS // banks
    scaler, inputs = _training_sample(batch, weights, generator)

    def draw(index: int, memory: str, view: int) -> Windows:
        own = view * batch.channels + np.arange(batch.channels)
        varying = own[np.isfinite(scaler.spread[own])]
        sources = _sources(varying if len(varying) else own, banks, generator)
        widths = _widths(memory, float(np.median(inputs.lengths)), banks)
        centred, mixes = (
            (np.arange(banks) + index) % 2 == 0,
            _mixes(memory, banks, sources.shape[1], generator),
        )
        windows = Windows(memory, widths, centred, sources, mixes, np.zeros((banks, units), np.float32))
        return _with_thresholds(windows, features.window_input(memory, inputs), generator)

    return {
        name: WindowFeatures(scaler, tuple(draw(index, *kind) for index, kind in enumerate(kinds)))
        for name, kinds in WINDOW_HEADS[preset].items()
    }


def _training_sample(batch: Batch, weights: Floats, generator: Generator) -> tuple[Scaler, Batch]:
    """A sample, scaled by its median sequence so that a few huge sequences do not flatten the rest."""
    rows = np.flatnonzero(weights)
    count = int(np.clip(SAMPLE_VALUES * len(batch) // batch.values.size, 32, SAMPLE_SEQUENCES))
    rows = np.sort(generator.permutation(rows)[:count])
    chosen = batch.spans(batch.offsets[rows], batch.offsets[rows + 1])
    values = input_values(chosen, True)
    overall = fit_scaler(values, mute_constants=True)
    means, spreads = np.median(features.moments(Batch(overall.apply(values), chosen.offsets)), axis=1)
    spreads[spreads < LEAST_TYPICAL_SPREAD] = 1
    scaler = Scaler(overall.mean + means * np.nan_to_num(overall.spread, posinf=0), overall.spread * spreads)
    return scaler, replace(chosen, values=scaler.apply(values))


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
    states = states_at(windows, inputs, sequences, times).diagonal(axis1=1, axis2=2)
    return replace(windows, thresholds=np.nan_to_num(states - MARGIN * np.maximum(1, np.abs(states))))
