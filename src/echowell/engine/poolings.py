"""The table of poolings: the ways to turn a unit's states over a sequence into one feature."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from echowell.arrays import Floats


class Pooling(NamedTuple):
    """A value for each step and unit, and how those values become one for the sequence."""

    value: Callable[[Floats, Floats], Floats]
    """From the states after and before each step. Both are (steps, units), and so is the result."""
    reduction: Literal["last", "mean", "max"]


def _state(after: Floats, before: Floats) -> Floats:
    return after


def _is_positive(after: Floats, before: Floats) -> Floats:
    # Not "above 0": a state that decays would stick at the least denormal number, by rounding alone.
    return (after >= np.finfo(after.dtype).tiny).astype(float)


POOLINGS = {
    "last": Pooling(_state, "last"),
    "mean": Pooling(_state, "mean"),
    "max": Pooling(_state, "max"),
    "positive": Pooling(_is_positive, "mean"),
    "change": Pooling(lambda after, before: np.abs(after - before), "mean"),
}


def pool(name: str, states: Floats) -> Floats:
    """The specification of a pooling. `states` are one sequence's, with the starting state in front."""
    value, reduction = POOLINGS[name]
    values = value(states[1:], states[:-1])
    return np.asarray(values[-1] if reduction == "last" else getattr(values, reduction)(axis=0))


def shares_by_step(name: str, states: Floats, leak: Floats) -> Floats:
    """Split `pool(name, states)` into each step's part: (steps, units), which add up to it.

    The state is a leaky sum, x(t) = (1 - leak) x(t-1) + d(t). Where the state itself is pooled linearly, a
    step is credited with its own d(t) for as long as that lingers. The state at a step would be a poor
    measure of it, being mostly the work of earlier steps. The starting state must be zero.
    """
    value, reduction = POOLINGS[name]
    values, steps = value(states[1:], states[:-1]), len(states) - 1
    if reduction == "max":
        return np.asarray(values * (np.arange(steps)[:, None] == values.argmax(axis=0)))
    if value is not _state:
        return values / steps if reduction == "mean" else values * (np.arange(steps)[:, None] == steps - 1)
    added, later_steps = states[1:] - (1 - leak) * states[:-1], np.arange(steps)[::-1, None]
    if reduction == "last":
        return np.asarray(added * (1 - leak) ** later_steps)
    return np.asarray(added * (1 - (1 - leak) ** (later_steps + 1)) / (leak * steps))
