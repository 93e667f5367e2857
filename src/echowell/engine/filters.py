"""Two compiled filters over one series: a leaky average, and a Markov filter of labels."""

import numpy as np

from echowell.arrays import Floats
from echowell.runtime.compiling import kernel


def leaky_average(inputs: Floats, timescale: float, state: Floats) -> Floats:
    """x(t) = x(t-1) + (u(t) - x(t-1)) / timescale, for each of the (steps, channels), from `state`."""
    states = np.empty((1 + len(inputs), len(state)))
    states[0], states[1:] = state, inputs
    _average(states, float(timescale))
    return states[1:]


@kernel
def _average(states: Floats, timescale: float) -> None:
    for step in range(1, len(states)):
        for unit in range(states.shape[1]):
            previous = states[step - 1, unit]
            states[step, unit] = previous + (states[step, unit] - previous) / timescale


@kernel
def filter_labels(scores: Floats, transitions: Floats, stickiness: float, belief: Floats) -> None:
    """The forward filter of `signals.labels.model`. It changes `scores` and `belief` in place."""
    classes = range(len(belief))
    for step in range(len(scores)):
        top, total = -np.inf, 0.0
        for label in classes:
            expected = 0.0
            for earlier in classes:
                expected += belief[earlier] * transitions[earlier, label]
            scores[step, label] += stickiness * np.log(expected)
            top = max(top, scores[step, label])
        for label in classes:
            belief[label] = np.exp(scores[step, label] - top)
            total += belief[label]
        for label in classes:
            belief[label] /= total
            scores[step, label] -= top + np.log(total)
