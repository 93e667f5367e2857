"""`StepClassModel.advance` for one sample, in one compiled call."""

from typing import Any

import numpy as np

from echowell.arrays import Floats
from echowell.engine import filters
from echowell.engine.cpu.sample import Stepper, take_step
from echowell.runtime.compiling import as_part, kernel, pinned
from echowell.signals.labels.model import SMALL_CHANGE, Memory, StepClassModel

filter_labels = as_part(filters.filter_labels)


def compiled(model: StepClassModel) -> Any:
    """The step gives None to leave a sample to `advance`: the first of a series, or one that overflows."""
    if not model.stack.network.has_kernel:
        return lambda *_: None
    smoothing, linear, sensors = model.smoothing, model.linear, model.sensors
    stepper = Stepper.of(model.stack.network, linear.weights, linear.intercept + smoothing.prior_term)
    scales = np.column_stack([sensors.scaler.mean, sensors.scaler.spread, sensors.usual_change])
    transitions = np.array(smoothing.transitions, float, order="C")
    constants = stepper, scales, transitions, float(smoothing.stickiness)
    room, shape, run = (2 * len(scales) + stepper.room[0], 1), (1, len(smoothing.prior)), pinned(_step)

    def step(readings: Floats, memory: Any) -> tuple[Floats, Memory] | None:
        if memory.reading is None:
            return None
        after, scores = Memory._make([part.astype(float) for part in memory]), np.empty(shape)
        is_finite = run(constants, np.zeros(room), readings[0].astype(float), after, scores)
        return (scores, after) if is_finite else None

    return step


@kernel
def _step(constants: Any, room: Floats, reading: Floats, memory: Any, scores: Floats) -> bool:
    (stepper, scales, transitions, stickiness), (values, state, belief) = constants, memory
    drive, room = room[: 2 * len(scales), 0], room[2 * len(scales) :]
    for at in range(len(scales)):
        (mean, spread, usual_change), before = scales[at], values[at]
        drive[at] = values[at] = before if np.isnan(reading[at]) else (reading[at] - mean) / spread
        drive[len(scales) + at] = np.arcsinh(abs(values[at] - before) / usual_change / SMALL_CHANGE) - 1
    is_finite = take_step(stepper, room, drive, state, scores[0])
    filter_labels(scores, transitions, stickiness, belief)
    return is_finite
