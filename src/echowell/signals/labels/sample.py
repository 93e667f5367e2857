"""`StepClassModel.advance` for one sample, in one compiled call."""

import numpy as np

from echowell.arrays import Floats
from echowell.engine import filters
from echowell.engine.cpu.sample import Stepper, take_step
from echowell.runtime.compiling import as_part, kernel, pinned
from echowell.signals.labels.model import SMALL_CHANGE, Memory, StepClassModel
from echowell.signals.sensors import Sampler

filter_labels = as_part(filters.filter_labels)


def sampler(model: StepClassModel) -> Sampler:
    smoothing, linear, scales = model.smoothing, model.linear, model.sensors.scales
    stepper = Stepper.of(model.stack.network, linear.weights, linear.intercept + smoothing.prior_term)
    transitions, stickiness = np.array(smoothing.transitions, float, order="C"), float(smoothing.stickiness)
    constants = stepper, scales, transitions, stickiness
    room, shape, run = (2 * len(scales) + stepper.room[0], 1), (1, len(transitions)), pinned(_step)

    def step(reading: Floats, memory: Memory) -> tuple[Floats, Memory] | None:
        before, state, belief = memory
        if before is None or state is None or belief is None:
            return None
        state, belief, scores = state.astype(float), belief.astype(float), np.empty(shape)
        values = before.astype(float)
        if run(constants, np.empty(room), reading, values, state, belief, scores):
            return scores, Memory(values, state, belief)
        return None

    return step


@kernel
def _step(
    constants: tuple[Stepper, Floats, Floats, float],
    room: Floats,
    reading: Floats,
    values: Floats,
    state: Floats,
    belief: Floats,
    scores: Floats,
) -> bool:
    stepper, scales, transitions, stickiness = constants
    drive, room = room[: 2 * len(scales), 0], room[2 * len(scales) :]
    for at in range(len(scales)):
        mean, spread, usual_change = scales[at]
        before, values[at] = values[at], (reading[at] - mean) / spread
        drive[at] = values[at]
        drive[len(scales) + at] = np.arcsinh(abs(values[at] - before) / usual_change / SMALL_CHANGE) - 1
    is_finite = take_step(stepper, room, drive, state, scores[0])
    filter_labels(scores, transitions, stickiness, belief)
    return is_finite
