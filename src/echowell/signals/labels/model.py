"""A fitted map from a series to a label at every step, smoothed by how long labels tend to last."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats
from echowell.core.outputs import Classes
from echowell.core.stack import Stack
from echowell.data.schema import Schema
from echowell.readout.linear import Linear
from echowell.signals.sensors import Compiling, Sensors, held

# The size of a change counts in proportion up to about this share of the usual one, and then by its log.
SMALL_CHANGE = 1 / 3


@dataclass(frozen=True)
class LabelFilter:
    """Smooths the labels of a series' steps, from the past alone, by how long labels tend to last.

        score(t) = evidence(t) + s log(belief(t-1) T) + (1 - s) log(prior),    belief(t) = softmax(score(t))

    T holds the chance that one label follows another. With a stickiness s of 1 this is the forward filter
    of a hidden Markov model, and with 0 each step stands alone.
    """

    transitions: Floats
    """T: (classes, classes), all above 0, with rows that add up to 1."""
    prior: Floats
    stickiness: float

    def __call__(self, evidence: Floats, belief: Floats | None = None) -> tuple[Floats, Floats]:
        """The (steps, classes) log of each belief, and the last belief, to go on from."""
        from echowell.engine.filters import filter_labels  # Numba is slow to import.

        belief = np.array(self.prior if belief is None else belief, float)
        scores = np.ascontiguousarray(evidence + self.prior_term, float)
        filter_labels(scores, np.array(self.transitions, float, order="C"), float(self.stickiness), belief)
        return scores, belief

    @cached_property
    def prior_term(self) -> Floats:
        return (1 - self.stickiness) * np.log(self.prior)


class Memory(NamedTuple):
    """The state that a series carries from step to step. The default is the state before its first step."""

    reading: Floats | None = None
    state: Floats | None = None
    belief: Floats | None = None


def drive(sensors: Sensors, values: Floats, before: Floats | None, with_changes: bool) -> Floats:
    """What the reservoir reads: standardised values and then, `with_changes`, how much each has moved."""
    if not with_changes:
        return values
    return np.concatenate([values, np.arcsinh(np.abs(sensors.changes(values, before)) / SMALL_CHANGE) - 1], 1)


@dataclass(frozen=True)
class StepClassModel(Compiling):
    sensors: Sensors
    stack: Stack
    linear: Linear
    """Maps the state, followed by the drive, to the evidence for each class."""
    ridge: float
    smoothing: LabelFilter
    outputs: Classes

    rest = Memory()

    @property
    def schema(self) -> Schema:
        return Schema.of_channels("ESNClassifier", self.sensors.scaler.channels, self.sensors.names)

    def advance(self, readings: Floats, memory: Memory) -> tuple[Floats, Memory]:
        """The scores of the classes at the next steps of one series, and the memory after them."""
        if len(readings) == 1 and (answered := self.compiled(readings, memory)):
            return answered[0], answered[1]
        channels = self.sensors.scaler.channels
        values = self.sensors.scaler.apply(readings)
        values = held(values, np.zeros(channels) if memory.reading is None else memory.reading)
        inputs = drive(self.sensors, values, memory.reading, self.stack.channels > channels)
        evidence, state = self.stack.read_out(self.linear, inputs, memory.state)
        scores, belief = self.smoothing(evidence, memory.belief)
        return scores, Memory(values[-1], state, belief)
