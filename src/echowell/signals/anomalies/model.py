"""A fitted detector, which scores how unusual each step is. The higher of its two heads' scores counts.

The error head: a reservoir predicts each channel's next change from the changes so far. Predicting changes
rather than values keeps a channel that drifts, such as a temperature, within the range that was learnt.

The state head: leaky units average four signals of each channel: its value, its change, the size of that
change and the size of its error. The signals are compressed first, so that one wandering channel cannot
drown the others. This head's score is averaged too, since a fault lasts and noise does not.

A head's score is the Mahalanobis distance of its errors or states from those of normal running.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from echowell.arrays import Booleans, Floats
from echowell.core.scaler import Scaler
from echowell.core.stack import Stack
from echowell.data.schema import Schema
from echowell.readout.linear import Linear
from echowell.signals.sensors import Sensors

SIGNALS = 4
# In steps: how long the leaky units remember, and how long their distance is averaged.
STATE_TIMESCALE, SCORE_TIMESCALE = 3, 8
# As a share of the usual change.
SMALLEST_SIZE = 0.02
# A missing reading is taken to move by at most this many usual changes, so that a long gap cannot diverge.
LARGEST_GUESS = 4.0
# A standardised reading counts as no more than this, so that an alarm ends soon after a wild one.
LARGEST_READING = 1e3
BLOCK_STEPS = 2**14
TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class Distance:
    """A Mahalanobis distance. Column i belongs to channel i modulo the number of channels."""

    mean: Floats
    precision: Floats
    channels: int

    def __call__(self, rows: Floats) -> Floats:
        """(rows, 1)"""
        centred = rows - self.mean
        squares: Floats = (centred @ self.precision * centred).sum(axis=1, keepdims=True)
        return np.sqrt(squares)

    def blame(self, rows: Floats) -> Floats:
        """(rows, channels): how far the squared distance would fall if that channel alone were put right."""
        parts = ((rows - self.mean) @ self._to_blame).reshape(len(rows), self.channels, -1)
        return np.asarray(np.square(parts).sum(axis=2))

    @cached_property
    def _to_blame(self) -> Floats:
        precision, slices = self.precision, [slice(at, None, self.channels) for at in range(self.channels)]
        blocks = [np.linalg.solve(np.linalg.cholesky(precision[own, own]), precision[own]) for own in slices]
        return np.hstack([block.T for block in blocks])


class Memory(NamedTuple):
    """The state that a series carries from step to step."""

    steps: int
    reading: Floats | None
    expected: Floats
    """The next change, as predicted."""
    predictor: Floats | None
    state: Floats
    by_state: Floats
    """(1,): the state head's score."""


class Assessment(NamedTuple):
    """A detector's answer for each step."""

    scores: Floats
    """The higher, the more unusual."""
    alarms: Booleans
    """Whether the score is above the threshold."""
    blame: Floats
    """(steps, channels): each channel's share of what is unusual. A step's shares add up to 1."""


def signals(values: Floats, changes: Floats, errors: Floats) -> Floats:
    """The state head's four signals. Sizes are logs, so a stuck channel is as unusual as a wild channel."""
    rows = np.concatenate([values, changes, changes, errors], axis=1)
    sizes = rows[:, 2 * values.shape[1] :]
    np.log(np.abs(sizes) + SMALLEST_SIZE, out=sizes)
    return rows


def compressed(standardised: Floats) -> Floats:
    """Values and changes beyond half a standard deviation are squeezed, in place, almost to their logs.

    A gentle slope remains, so that a gross fault still stands out.
    """
    signed = standardised[:, : standardised.shape[1] // 2]
    signed[:] = np.arcsinh(2 * signed) + 0.15 * signed
    return standardised


def combined(by_error: Floats, by_state: Floats) -> Floats:
    """The higher of the heads' scores. An ordinary error, below 1, is mere noise, so it is played down."""
    return np.asarray(np.maximum(by_state, by_error * np.minimum(by_error, 1) ** 7))


@dataclass(frozen=True)
class AnomalyModel:
    sensors: Sensors
    stack: Stack
    linear: Linear
    """Maps the state, followed by the latest change, to the next change."""
    ridge: float
    washout: int
    """The predictor is not trusted for this many steps after rest."""
    signal_scaler: Scaler
    error_distance: Distance
    state_distance: Distance
    threshold: float

    @property
    def rest(self) -> Memory:
        channels = self.sensors.scaler.channels
        return Memory(0, None, np.zeros(channels), None, np.zeros(SIGNALS * channels), np.zeros(1))

    @property
    def schema(self) -> Schema:
        return Schema.of_channels("AnomalyDetector", self.sensors.scaler.channels, self.sensors.names)

    def advance(self, readings: Floats, memory: Memory, blames: bool) -> tuple[Assessment, Memory]:
        """Judge the next steps of one series, and give the memory after them. Blame is optional."""
        values = self.sensors.scaler.apply(readings)
        values = np.maximum(np.minimum(values, LARGEST_READING), -LARGEST_READING)
        if len(values) == 1:
            return self._judge(values, memory, blames)
        starts, parts = np.union1d(np.isnan(values).nonzero()[0], range(0, len(values), BLOCK_STEPS)), []
        for start, stop in pairwise([*starts, len(values)]):
            part, memory = self._judge(values[start:stop], memory, blames)
            parts.append(part)
        return Assessment(*map(np.concatenate, zip(*parts, strict=True))), memory

    def _judge(self, values: Floats, memory: Memory, blames: bool) -> tuple[Assessment, Memory]:
        """As `advance`, for standardised steps of which only the first may have a missing reading."""
        from echowell.engine.filters import leaky_average  # Numba is slow to import.

        channels, missing = values.shape[1], np.isnan(values[0]).nonzero()[0]
        if len(missing):
            values[0, missing] = self._guess(values[0], memory)
        changes = self.sensors.changes(values, memory.reading)
        predicted, predictor = self.stack.read_out(self.linear, changes, memory.predictor)
        errors = changes - np.concatenate([memory.expected[None], predicted[:-1]])
        watched = compressed(self.signal_scaler.apply(signals(values, changes, errors)))
        # What is not known counts as usual.
        if (washing := self.washout - memory.steps) > 0:
            errors[:washing], watched[:washing, channels:] = self.error_distance.mean, 0
        if len(missing):
            watched[0, np.add.outer([2 * channels, 3 * channels], missing)] = 0

        states = leaky_average(watched, STATE_TIMESCALE, memory.state)
        by_state = leaky_average(self.state_distance(states), SCORE_TIMESCALE, memory.by_state)
        scores, blame = combined(self.error_distance(errors), by_state)[:, 0], errors[:, :0]
        if blames:
            blame = self.error_distance.blame(errors) + self.state_distance.blame(states) + TINY
            blame /= blame.sum(axis=1, keepdims=True)
        steps = memory.steps + len(values)
        after = Memory(steps, values[-1], predicted[-1], predictor, states[-1], by_state[-1])
        return Assessment(scores, scores > self.threshold, blame), after

    def _guess(self, values: Floats, memory: Memory) -> Floats:
        """The likeliest values of one step's missing channels, from its prediction and other channels."""
        missing, usual, before = np.isnan(values), self.sensors.usual_change, memory.reading
        if before is None:
            return np.zeros(np.count_nonzero(missing))
        precision = self.error_distance.precision[missing]
        errors = (values - before) / usual - memory.expected
        surprise = -np.linalg.solve(precision[:, missing], precision[:, ~missing] @ errors[~missing])
        change = (memory.expected[missing] + surprise).clip(-LARGEST_GUESS, LARGEST_GUESS)
        return np.asarray(before[missing] + usual[missing] * change)
