"""`StepModel.advance` for one sample, in one compiled call."""

from typing import Any

import numpy as np

from echowell.arrays import Floats
from echowell.core.stack import widened
from echowell.engine.cpu.sample import Stepper, take_step
from echowell.runtime.compiling import kernel, pinned
from echowell.signals.regression.model import Memory, StepModel


def compiled(model: StepModel) -> Any:
    """The step gives None if an output strays or overflows, so that `advance` can say so."""
    if not (features := model.features).stack.network.has_kernel:
        return lambda *_: None
    stepper = Stepper.of(features.stack.network, model.linear.weights, model.linear.intercept)
    bounds = widened(model.extremes) if features.feedback else [[-np.inf], [np.inf]]
    on_inputs = np.column_stack([features.inputs.mean, features.inputs.spread])
    on_outputs = np.column_stack(np.broadcast_arrays(features.outputs.mean, features.outputs.spread, *bounds))
    constants, room, run = (stepper, on_inputs, on_outputs), stepper.room, pinned(_step)
    size = max(features.stack.channels, len(on_outputs))
    shown = 0 if model.flat_outputs else slice(len(on_outputs))

    def step(readings: Floats, memory: Memory) -> tuple[Floats, Any] | None:
        after = memory[0].astype(float), memory[1].astype(float), memory[2].astype(float), memory[3] + 1
        is_usual = run(constants, np.zeros(room), readings[0].astype(float), after, work := np.empty(size))
        return (work[None, shown], after) if is_usual else None

    return step


@kernel
def _step(constants: Any, room: Floats, reading: Floats, memory: Memory, work: Floats) -> bool:
    """`work` holds the drive, and then the outputs as given."""
    (stepper, on_inputs, on_outputs), (state, inputs, last, _) = constants, memory
    fed_back = len(stepper.on_inputs) - 1 - len(reading)
    for at in range(fed_back):
        work[at] = last[at]
    for at in range(len(reading)):
        inputs[at] = inputs[at] if np.isnan(reading[at]) else reading[at]
        work[fed_back + at] = (inputs[at] - on_inputs[at, 0]) / on_inputs[at, 1]
    is_usual = take_step(stepper, room, work, state, last)
    for at in range(len(last)):
        mean, spread, low, high = on_outputs[at]
        work[at] = last[at] * spread + mean
        is_usual &= low <= last[at] <= high and np.isfinite(work[at])
    return is_usual
