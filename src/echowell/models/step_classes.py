"""A fitted map from a series to a label at every step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats
from echowell.models.label_filter import LabelFilter
from echowell.models.outputs import Classes
from echowell.models.sensors import Sensors, held
from echowell.models.stack import Stack
from echowell.readout.linear import Linear

# The size of a change counts in proportion up to about this share of the usual one, and then by its log.
SMALL_CHANGE = 1 / 3


class Memory(NamedTuple):
    """All that a series' past leaves behind. The default is rest."""

    reading: Floats | None = None
    state: Floats | None = None
    belief: Floats | None = None


def drive(sensors: Sensors, values: Floats, before: Floats | None, with_changes: bool) -> Floats:
    """What the reservoir reads: standardised values and then, `with_changes`, how much each has moved."""
    if not with_changes:
        return values
    return np.concatenate([values, np.arcsinh(np.abs(sensors.changes(values, before)) / SMALL_CHANGE) - 1], 1)


@dataclass(frozen=True)
class StepClassModel:
    sensors: Sensors
    stack: Stack
    linear: Linear
    """From the state and then the drive to the evidence for each class."""
    ridge: float
    smoothing: LabelFilter
    outputs: Classes

    def advance(self, readings: Floats, memory: Memory) -> tuple[Floats, Memory]:
        """The scores of the classes at the next steps of one series, and the memory after them."""
        channels = self.sensors.scaler.channels
        values = self.sensors.scaler.apply(readings)
        values = held(values, np.zeros(channels) if memory.reading is None else memory.reading)
        inputs = drive(self.sensors, values, memory.reading, self.stack.channels > channels)
        evidence, state = self.stack.read_out(self.linear, inputs, memory.state)
        scores, belief = self.smoothing(evidence, memory.belief)
        return scores, Memory(values[-1], state, belief)
