"""The two ways in which a regressor's reservoir can remember, and the settings of each.

Fading: a random reservoir holds the recent past. That suits nearly every signal.

Replaying: oscillators hold a pattern for as long as a series lasts, and give it back on a cue. `tanh` damps
an amplitude A by A²/3 a step, so the pattern must enter very weakly, and only the cue at full strength. Any
bias, or any input that is not 0 during the wait, would damp it too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from echowell import engine
from echowell.arrays import Booleans, Floats
from echowell.checks import is_auto
from echowell.core import settings
from echowell.core.scaler import Scaler
from echowell.core.settings import Dynamics, ReservoirSetting, descend, leaves_open, planned_units, templates
from echowell.core.stack import Stack
from echowell.engine import Batch, Request
from echowell.errors import EchowellError
from echowell.readout.split_statistics import SplitStatistics, selection
from echowell.runtime import progress
from echowell.signals.regression.model import StepFeatures

# For each preset: the units. Replaying tries the later ones too.
UNITS = {"default": (500, 1000, 2000), "small": (200,)}
FADING = {"spectral_radius": 0.9, "bias_scaling": 0.3}
USUAL = Dynamics(leak_rate=1.0, input_scaling=0.3)
OPTIONS = {"input_scaling": (0.1, 0.02, 1.0), "leak_rate": (0.6, 0.3, 0.1)}
SEARCH_STEPS = 10_000
LONGEST_WASHOUT, SETTLING_STEPS = 100, 1000

REPLAYING = {"topology": "oscillator", "spectral_radius": 1.0, "leak_rate": 1.0, "bias_scaling": 0.0}
UNITS_PER_OSCILLATOR = 20
# The pattern's input scaling, times the square root of a series' length.
PATTERN_SCALING = 0.03
# Replaying is tried on at least this many series, with channels that rest on at least this share of steps.
FEWEST_SERIES, RESTING = 8, 0.8
# The most of the held-out error that replaying may leave: to win, and to be tried with more units.
CLEAR_GAIN, SOME_GAIN = 0.5, 0.9
# A held-out mean squared error, in standardised units, that leaves nothing to gain.
SOLVED = 1e-4


class Regime(NamedTuple):
    """A reservoir with its washout, and the statistics of all the training steps."""

    features: StepFeatures
    washout: int
    statistics: SplitStatistics


@dataclass(frozen=True)
class RegimeSearch:
    """The checked data and settings of a first fit. A `washout` or `ridge` of None is to be chosen."""

    inputs: Batch
    outputs: Batch
    unfinished: StepFeatures
    """The features, with an empty stack in place of the reservoir."""
    reservoir: ReservoirSetting
    standardize: bool
    washout: int | None
    ridge: float | None
    seed: int
    units: tuple[int, ...]

    def best(self) -> Regime:
        features, washout = self._fading()
        if not self._may_replay():
            return self._read(features, washout, validate=self.ridge is None)
        best = self._read(features, washout, validate=True)
        least = last = self._error(best)
        for features in self._replaying() if least > SOLVED else ():
            regime = self._read(features, self.washout or 0, validate=True)
            if (error := self._error(regime)) < CLEAR_GAIN * least:
                best, least = regime, error
            if not SOLVED < error < SOME_GAIN * last:
                break
            last = error
        return best if self.ridge is None else self._read(best.features, best.washout, validate=False)

    def _read(self, features: StepFeatures, washout: int, *, validate: bool) -> Regime:
        outputs = self.outputs.channels
        statistics = SplitStatistics.empty(features.size, outputs, self.ridge, validate=validate)
        accumulate(statistics, features, self.inputs, self.outputs, washout)
        return Regime(features, washout, statistics)

    def _error(self, regime: Regime) -> float:
        held = regime.statistics.held
        assert held is not None
        return regime.statistics.choose_ridge(self.ridge).loss / max(1, held.weight * self.outputs.channels)

    def _fading(self) -> tuple[StepFeatures, int]:
        """The features, with a leak and an input scaling chosen on the first steps; and the washout."""
        sample = replace(self, inputs=self.inputs.head(SEARCH_STEPS), outputs=self.outputs.head(SEARCH_STEPS))
        drive = self.unfinished.drive(sample.inputs, self.unfinished.outputs.apply(sample.outputs.values))
        usual = min(LONGEST_WASHOUT, int(self.inputs.lengths.min()) // 10) if templates(self.reservoir) else 0
        washout = usual if self.washout is None else self.washout
        after_washout(self.inputs, washout)

        @cache
        def draw(dynamics: Dynamics) -> StepFeatures:
            stack = dynamics.draw(self.reservoir, drive, self.seed, units=self.units[0], **FADING)
            settled = _settled(stack) if self.washout is None else None
            return replace(self.unfinished, stack=stack, settled=settled)

        @cache
        def loss(dynamics: Dynamics) -> float:
            shortened = min(washout, int(sample.inputs.lengths.min()) // 2)
            return sample._error(sample._read(draw(dynamics), shortened, validate=True))

        tried = [(name, values) for name, values in OPTIONS.items() if leaves_open(self.reservoir, name)]
        with progress.stage("Choosing the reservoir"):
            return draw(descend(USUAL, tried, loss)), washout

    def _may_replay(self) -> bool:
        layers = templates(self.reservoir)
        if len(layers) != 1 or self.unfinished.feedback or len(self.inputs) < FEWEST_SERIES:
            return False
        is_open = is_auto(layers[0].topology) and all(
            leaves_open(self.reservoir, name) for name in ("spectral_radius", "leak_rate", "input_scaling")
        )
        is_drawn = layers[0].recurrent_weights is None and planned_units(self.reservoir, self.units[0]) > 2
        return is_drawn and (is_open or layers[0].topology == "oscillator") and bool(self._scalings().any())

    def _scalings(self) -> Floats:
        """For each channel: 1 for the cue, very little for other events, and 0 if it never rests.

        The cue is the channel that is the last to leave its rest in a series, on average.
        """
        inputs = self.inputs
        moves = inputs.values != np.median(inputs.values, axis=0)
        is_event = (moves.mean(axis=0) <= 1 - RESTING) & moves.any(axis=0)
        first = np.fmin.reduceat(np.where(moves, inputs.times[:, None], np.nan), inputs.offsets[:-1])
        scalings = is_event * PATTERN_SCALING / np.sqrt(np.median(inputs.lengths))
        if is_event.any():
            scalings[np.flatnonzero(is_event)[np.nanmean(first[:, is_event], axis=0).argmax()]] = 1
        return np.asarray(scalings)

    def _replaying(self) -> Iterator[StepFeatures]:
        """The features for ever more units, unless the setting fixes them."""
        features, scalings = self.unfinished, self._scalings()
        if self.standardize:  # So that a channel at rest is 0, and its largest event is 1.
            rest = np.median(self.inputs.values, axis=0)
            spread = np.abs(self.inputs.values - rest).max(axis=0)
            features = replace(features, inputs=Scaler(rest, np.where(spread > 0, spread, 1.0)))
        drive = features.drive(self.inputs.head(SEARCH_STEPS), None)
        for units in sorted({planned_units(self.reservoir, each) for each in self.units}):
            oscillators = max(1, units // UNITS_PER_OSCILLATOR)
            sizes = {"units": units, "oscillators": oscillators, "input_scaling": scalings}
            stack = settings.draw_stack(self.reservoir, drive, self.seed, **REPLAYING, **sizes)
            yield replace(features, stack=stack)


def _settled(stack: Stack) -> Floats:
    """The state that inputs of zero lead to. A bias leads away from zeros, which the readout never learns."""
    silence = Batch.of([np.zeros((SETTLING_STEPS, stack.channels))])
    return engine.run(stack.network, silence, Request()).state[0, : stack.units].astype(float)


def after_washout(batch: Batch, washout: int) -> Booleans:
    """Whether each step is past the washout. Raises `EchowellError` if a series has no such step."""
    if batch.lengths.min() <= washout:
        fault = f"series {batch.lengths.argmin()} has {batch.lengths.min()} steps, and washout={washout}"
        raise EchowellError(f"{fault} leaves none of them: lower washout, or pass a longer series")
    return batch.times >= washout


def accumulate(
    statistics: SplitStatistics, features: StepFeatures, inputs: Batch, outputs: Batch, washout: int
) -> None:
    counted = after_washout(inputs, washout)
    numbers = statistics.rows + np.cumsum(counted) - 1
    targets = features.outputs.apply(outputs.values)
    with progress.stage(f"Reading {inputs.steps:,} steps", inputs.steps) as advance:
        drive = features.drive(inputs, targets)
        others = np.ascontiguousarray(np.hstack([drive.values, targets]))
        for steps, states in features.stack.sweep(drive, noisy=True, state=features.at_rest(len(drive))):
            chosen = selection(counted[steps])
            statistics.add(states[chosen], others.take(steps[chosen], axis=0), numbers[steps[chosen]])
            advance(len(steps))
            del states  # Or it would be held while the next block is made.
