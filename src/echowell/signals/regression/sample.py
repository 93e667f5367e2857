"""`StepModel.advance` for one sample, in one compiled call."""

import numpy as np

from echowell.arrays import Floats
from echowell.core.stack import widened
from echowell.engine.cpu.sample import Stepper, take_step
from echowell.runtime.compiling import kernel, pinned
from echowell.signals.regression.model import Memory, StepModel
from echowell.signals.sensors import Sampler


def sampler(model: StepModel) -> Sampler:
    features, is_flat = model.features, model.flat_outputs
    stepper = Stepper.of(features.stack.network, model.linear.weights, model.linear.intercept)
    bounds = widened(model.extremes) if features.feedback else [[-np.inf], [np.inf]]
    on_inputs = np.column_stack([features.inputs.mean, features.inputs.spread])
    on_outputs = np.column_stack(np.broadcast_arrays(features.outputs.mean, features.outputs.spread, *bounds))
    size, room, run = max(features.stack.channels, len(on_outputs)), stepper.room, pinned(_step)

    def step(reading: Floats, memory: Memory) -> tuple[Floats, Memory] | None:
        state, last, work = memory[0].astype(float), memory[2].astype(float), np.empty(size)
        if run(stepper, on_inputs, on_outputs, np.empty(room), reading, state, last, work):
            return work[0] if is_flat else work[: len(last)], (state, reading, last, memory[3] + 1)
        return None

    return step


@kernel
def _step(
    stepper: Stepper,
    on_inputs: Floats,
    on_outputs: Floats,
    room: Floats,
    reading: Floats,
    state: Floats,
    last: Floats,
    work: Floats,
) -> bool:
    """`work` holds the drive, and then the outputs as given."""
    fed_back = len(stepper.on_inputs) - 1 - len(reading)
    for at in range(fed_back):
        work[at] = last[at]
    for at in range(len(reading)):
        work[fed_back + at] = (reading[at] - on_inputs[at, 0]) / on_inputs[at, 1]
    is_usual = take_step(stepper, room, work, state, last)
    for at in range(len(last)):
        mean, spread, low, high = on_outputs[at]
        work[at] = last[at] * spread + mean
        is_usual &= low <= last[at] <= high and np.isfinite(work[at])
    return is_usual
