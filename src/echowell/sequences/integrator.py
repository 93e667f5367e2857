"""Drawing the integrating reservoir of Jaeger (2012), for answers that depend on a few distant events.

With a tiny leak and a large spectral radius, a reservoir adds up what it reads and forgets nothing. This head
reads only the events: the steps at which a channel that is mostly at rest leaves it. So it costs the same,
and is as exact, however long the waits between them are.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from echowell import engine
from echowell.arrays import Floats, Integers
from echowell.core.scaler import Scaler
from echowell.core.settings import draw_stack
from echowell.core.stack import Stack
from echowell.engine import Batch, Request
from echowell.readout.accumulators import QRAccumulator
from echowell.readout.leave_one_out import Search, from_statistics
from echowell.readout.row_readout import Rows
from echowell.readout.voting import SquaredError
from echowell.sequences.features import EventFeatures, events

RESERVOIR = {"spectral_radius": 12.0, "input_scaling": 1.0, "bias_scaling": 0.3, "dtype": "float64"}
UNITS, SEQUENCES_PER_UNIT, FEWEST_SEQUENCES = 200, 3, 30
# The leak times the usual number of events.
TOTAL_LEAK = 0.03
DECADES = (-24, 0)
# How far the channels that mark no events are driven, where a channel of events has 1.
BACKGROUND_SCALING = 0.3

# A channel marks events if, in enough sequences, it strays some times further than on its quiet steps.
QUIET_STEPS, TIMES_FURTHER, LEAST_SEQUENCES = 0.9, 3.0, 0.1
SAMPLE_STEPS = 2**13

# Channels are chosen with a small reservoir on some of the sequences, among about this many pairs at first.
TRIAL_UNITS, TRIAL_SEQUENCES, TRIAL_RIDGE, PAIRS, MOST_SOURCES = 40, 400, (-12, -12), 256, 8
# A channel is read only if it lowers the log of the left-out error by this.
LEAST_GAIN = 0.05


def draw_integrator(batch: Batch, targets: Floats, weights: Floats, seed: int) -> EventFeatures | None:
    """The integrator's features; or None, quickly, if no events say anything about the targets."""
    generator, rows = np.random.default_rng(seed), np.flatnonzero(weights)
    if len(rows) < FEWEST_SEQUENCES:
        return None
    units, rows = min(UNITS, len(rows) // SEQUENCES_PER_UNIT), generator.permutation(rows)[:TRIAL_SEQUENCES]
    batch = batch.spans(batch.offsets[rows], batch.offsets[rows + 1])
    scaler, tolerances, marked = _find_events(batch, generator)
    if not marked:
        return None

    def read(sources: tuple[int, ...]) -> Batch:
        steps = np.unique(np.concatenate([marked[each] for each in sources if each in marked]))
        return events(batch, steps, scaler, np.array(sources))

    targets, weights = targets[rows], weights[rows]
    error = SquaredError(targets, weights)
    of_mean = error(np.average(targets, axis=0, weights=weights)[None])
    # Drawing takes longer than running does, so every try is given a part of the same weights.
    trial = _integrator(Batch.of([np.zeros((1, MOST_SOURCES))]), min(units, TRIAL_UNITS), seed).network

    @cache
    def loss(sources: tuple[int, ...]) -> float:
        """The log of the trial's left-out error on these channels, relative to predicting the mean."""
        inputs = read(sources)
        leak, input_weights = np.full(trial.units, _leak(inputs)), trial.input_weights[:, : len(sources)]
        states = engine.run(replace(trial, leak=leak, input_weights=input_weights), inputs, Request()).state
        table = Rows(states, targets, weights)
        fit = from_statistics(table.accumulated(QRAccumulator), table, Search(decades=TRIAL_RIDGE))
        return error(np.clip(fit.predictions, *bounds(targets))) - of_mean

    rarest = sorted(marked, key=lambda channel: len(marked[channel]))[: max(2, PAIRS // batch.channels)]
    varying = np.flatnonzero(np.isfinite(scaler.spread)).tolist()
    sources = _choose(rarest, varying, loss)
    if not sources:
        return None
    return EventFeatures(scaler, tolerances, np.array(sources), _integrator(read(sources), units, seed))


def _find_events(batch: Batch, generator: np.random.Generator) -> tuple[Scaler, Floats, dict[int, Integers]]:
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


def _choose(
    marks: list[int], channels: list[int], loss: Callable[[tuple[int, ...]], float]
) -> tuple[int, ...]:
    """The best mark with at most one partner, and then one channel more for as long as that helps.

    A mark may say nothing without the channel whose value it points to, so the search starts from pairs.
    """
    chosen: tuple[int, ...] = ()
    least, tries = 0.0, [{mark, channel} for mark in marks for channel in channels]
    while len(chosen) < MOST_SOURCES:
        best = min(map(tuple, map(sorted, tries)), key=lambda each: loss(each) + LEAST_GAIN * len(each))
        if len(best) == len(chosen) or loss(best) > least - LEAST_GAIN:
            break
        chosen, least, tries = best, loss(best), [{*best, channel} for channel in channels]
    return chosen


def _integrator(inputs: Batch, units: int, seed: int) -> Stack:
    return draw_stack("auto", inputs, seed, units=units, leak_rate=_leak(inputs), **RESERVOIR)


def _leak(inputs: Batch) -> float:
    return TOTAL_LEAK / float(inputs.lengths.mean())


def bounds(targets: Floats) -> Floats:
    """(2, outputs) limits, since a nearly exact readout's huge weights run wild on unfamiliar events."""
    least, most = targets.min(axis=0), targets.max(axis=0)
    return np.array([least - (most - least) / 2, most + (most - least) / 2])
