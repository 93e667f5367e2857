"""Compiled filters over one series. `tests/engine/test_filters.py` holds each to a reference in NumPy."""

import numpy as np

from echowell.arrays import Floats
from echowell.runtime.compiling import kernel

# In steps: how long a channel is averaged, to tell a jump from noise.
RECENT = 8


def leaky_average(inputs: Floats, timescale: float, state: Floats) -> Floats:
    """x(t) = x(t-1) + (u(t) - x(t-1)) / timescale, for each of the (steps, channels), from `state`."""
    return remember(inputs, np.array([[-1, 1]]) / timescale, state[:, None])[:, :, 0]


def remember(inputs: Floats, rates: Floats, state: Floats) -> Floats:
    """m(t) = m(t-1) + D m(t-1) + B u(t) for each channel: (steps, channels, order). `rates` is [D, B]."""
    states = np.empty((1 + len(inputs), *state.shape))
    states[0] = state
    _remember(np.ascontiguousarray(inputs, float), np.ascontiguousarray(rates), states)
    return states[1:]


@kernel
def _remember(inputs: Floats, rates: Floats, states: Floats) -> None:
    for step in range(len(inputs)):
        for channel in range(inputs.shape[1]):
            for row in range(len(rates)):
                change = rates[row, -1] * inputs[step, channel]
                for column in range(len(rates)):
                    change += rates[row, column] * states[step, channel, column]
                states[step + 1, channel, row] = states[step, channel, row] + change


@kernel
def remove_drift(values: Floats, limits: Floats, state: Floats) -> None:
    """Take from each channel's `values` how far its level lies outside low to high. `state` changes too.

    The level follows only while the recent values are within `reach` of it. While it waits, the reach widens
    at the channel's usual `pace`. A jump therefore stays until ordinary drift could have gone as far.
    """
    for channel in range(values.shape[1]):
        low, high, reach, pace, timescale = limits[channel, :5]
        level, slack, recent, count = state[channel]
        for step in range(len(values)):
            value, slack = values[step, channel], slack + pace
            if not np.isnan(value):
                recent += (value - recent) / min(count + 1, RECENT)
                if abs(recent - level) < reach + slack:
                    count = min(count + 1, timescale)
                    level, slack = level + (value - level) / count, slack - slack / count
                values[step, channel] = value - (level - min(max(level, low), high))
        state[channel] = level, slack, recent, count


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
