"""Drawing the heads for a training set: a recurrent reservoir, sets of windows, and an integrator."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from echowell import checks, engine
from echowell.arrays import Floats, Integers
from echowell.core.scaler import Scaler, fit_scaler, per_channel
from echowell.core.settings import ReservoirSetting, draw_stack, first_layer, planned_units
from echowell.core.stack import Stack
from echowell.engine import POOLINGS, Batch, Request, Windows
from echowell.engine.cpu.windows import states_at
from echowell.engine.windows import BANK, MOST_WIDTH, ORDER, pooled_steps
from echowell.readout.accumulators import QRAccumulator
from echowell.readout.leave_one_out import Search, from_statistics
from echowell.readout.row_readout import Rows
from echowell.readout.voting import SquaredError
from echowell.runtime import limits
from echowell.sequences import features
from echowell.sequences.features import EventFeatures, RecurrentFeatures, WindowFeatures, input_values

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

INTEGRATOR = {"spectral_radius": 12.0, "input_scaling": 1.0, "bias_scaling": 0.3, "dtype": "float64"}
INTEGRATOR_UNITS, SEQUENCES_PER_UNIT, FEWEST_SEQUENCES = 200, 3, 30
# The leak times the usual number of events.
TOTAL_LEAK = 0.03
INTEGRATOR_DECADES = (-24, 0)
# How far the channels that mark no events are driven, where a channel of events has 1.
BACKGROUND_SCALING = 0.3

# A channel marks events if, in enough sequences, it strays some times further than on its quiet steps.
QUIET_STEPS, TIMES_FURTHER, LEAST_SEQUENCES = 0.9, 3.0, 0.1
SAMPLE_STEPS = 2**13

# Channels are chosen with a small reservoir on some of the sequences, among about this many pairs at first.
TRIAL_UNITS, TRIAL_SEQUENCES, TRIAL_RIDGE, PAIRS, MOST_READ = 40, 400, (-12, -12), 256, 8
# A channel is read only if it lowers the log of the left-out error by this.
LEAST_GAIN = 0.05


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
        centred = (np.arange(banks) + index) % 2 == 0
        mixes = _mixes(memory, banks, sources.shape[1], generator)
        windows = Windows(memory, widths, centred, sources, mixes, np.zeros((banks, units), np.float32))
        # Each unit's threshold is its own state at a random step of a random sequence.
        sequences = generator.integers(len(inputs), size=(banks, units))
        times = generator.integers(*pooled_steps(windows, inputs.lengths[sequences]))
        states = states_at(windows, features.window_input(memory, inputs), sequences, times).diagonal(0, 1, 2)
        return replace(windows, thresholds=np.nan_to_num(states - MARGIN * np.maximum(1, np.abs(states))))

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


def draw_integrator(batch: Batch, targets: Floats, weights: Floats, seed: int) -> EventFeatures | None:
    """The integrating reservoir of Jaeger (2012); or None, quickly, if no events bear on the targets.

    With a tiny leak and a large spectral radius, a reservoir adds up what it reads and forgets nothing. It
    reads only the events: the steps at which a channel that is mostly at rest leaves it. So it costs the
    same, and is as exact, however long the waits between them are.
    """
    generator, rows = np.random.default_rng(seed), np.flatnonzero(weights)
    if len(rows) < FEWEST_SEQUENCES:
        return None
    units = min(INTEGRATOR_UNITS, len(rows) // SEQUENCES_PER_UNIT)
    rows = generator.permutation(rows)[:TRIAL_SEQUENCES]
    batch = batch.spans(batch.offsets[rows], batch.offsets[rows + 1])
    scaler, tolerances, marked = _find_events(batch, generator)
    if not marked:
        return None

    def read(sources: tuple[int, ...]) -> Batch:
        steps = np.unique(np.concatenate([marked[each] for each in sources if each in marked]))
        return features.events(batch, steps, scaler, np.array(sources))

    targets, weights = targets[rows], weights[rows]
    error = SquaredError(targets, weights)
    of_mean = error(np.average(targets, axis=0, weights=weights)[None])
    # Drawing takes longer than running does, so every try is given a part of the same weights.
    trial = _integrator(Batch.of([np.zeros((1, MOST_READ))]), min(units, TRIAL_UNITS), seed).network

    @cache
    def loss(sources: tuple[int, ...]) -> float:
        """The log of the trial's left-out error on these channels, relative to predicting the mean."""
        inputs = read(sources)
        leak = np.full(trial.units, TOTAL_LEAK / inputs.lengths.mean())
        network = replace(trial, leak=leak, input_weights=trial.input_weights[:, : len(sources)])
        table = Rows(engine.run(network, inputs, Request()).state, targets, weights)
        fit = from_statistics(table.accumulated(QRAccumulator), table, Search(decades=TRIAL_RIDGE))
        return error(np.clip(fit.predictions, *integrator_bounds(targets))) - of_mean

    rarest = sorted(marked, key=lambda channel: len(marked[channel]))[: max(2, PAIRS // batch.channels)]
    varying = np.flatnonzero(np.isfinite(scaler.spread)).tolist()
    sources = _choose_channels(rarest, varying, loss)
    if not sources:
        return None
    return EventFeatures(scaler, tolerances, np.array(sources), _integrator(read(sources), units, seed))


def _find_events(batch: Batch, generator: Generator) -> tuple[Scaler, Floats, dict[int, Integers]]:
    """The scaler and tolerances of `EventFeatures`, and the steps that each channel of events marks."""
    sample = batch.values[generator.integers(batch.steps, size=SAMPLE_STEPS)].astype(float)
    rests = np.median(sample, axis=0)
    reaches = np.maximum(batch.values.max(axis=0) - rests, rests - batch.values.min(axis=0))
    quiet = np.quantile(np.abs(sample - rests), QUIET_STEPS, axis=0)
    tolerances = np.maximum(TIMES_FURTHER * quiet, 1e-6 * reaches)
    marked: dict[int, Integers] = {}
    for channel in np.flatnonzero(reaches > tolerances).tolist():
        steps = np.flatnonzero(np.abs(batch.values[:, channel] - rests[channel]) > tolerances[channel])
        if np.count_nonzero(np.diff(np.searchsorted(steps, batch.offsets))) >= LEAST_SEQUENCES * len(batch):
            marked[channel] = steps
    marks = np.isin(np.arange(batch.channels), list(marked))
    spreads = np.where(reaches > 0, reaches / np.where(marks, 1, BACKGROUND_SCALING), np.inf)
    return Scaler(rests, spreads), np.where(marks, tolerances, np.inf), marked


def _choose_channels(
    marks: list[int], channels: list[int], loss: Callable[[tuple[int, ...]], float]
) -> tuple[int, ...]:
    """The best mark with at most one partner, and then one channel more for as long as that helps.

    A mark may say nothing without the channel whose value it points to, so the search starts from pairs.
    """
    chosen: tuple[int, ...] = ()
    least, tries = 0.0, [{mark, channel} for mark in marks for channel in channels]
    while len(chosen) < MOST_READ:
        best = min(map(tuple, map(sorted, tries)), key=lambda each: loss(each) + LEAST_GAIN * len(each))
        if len(best) == len(chosen) or loss(best) > least - LEAST_GAIN:
            break
        chosen, least, tries = best, loss(best), [{*best, channel} for channel in channels]
    return chosen


def _integrator(inputs: Batch, units: int, seed: int) -> Stack:
    leak = TOTAL_LEAK / float(inputs.lengths.mean())
    return draw_stack("auto", inputs, seed, units=units, leak_rate=leak, **INTEGRATOR)


def integrator_bounds(targets: Floats) -> Floats:
    """(2, outputs) limits, since a nearly exact readout's huge weights run wild on unfamiliar events."""
    least, most = targets.min(axis=0), targets.max(axis=0)
    return np.array([least - (most - least) / 2, most + (most - least) / 2])
