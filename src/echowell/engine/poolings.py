"""The table of poolings: the ways to turn a unit's states over a sequence into one feature."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from echowell.arrays import Booleans, Floats, Integers

# Units compete in groups of this many: with 80 units, units 0, 10, 20, ..., 70 are one group.
RIVALS = 8
# A state nearer to zero than this wins nothing, or rounding would pick the winners on a flat stretch.
LEAST_WIN = 1e-5


@dataclass(frozen=True)
class Stretch:
    """Consecutive states of one sequence, (1 + steps, units), with the state before them in front."""

    states: Floats
    length: int
    """The length of the whole sequence."""
    start: int = 0
    run: Integers | int = 0
    """For how many steps each unit had been above zero when the stretch began."""

    @property
    def after(self) -> Floats:
        return self.states[1:]

    @cached_property
    def above(self) -> Booleans:
        return _is_positive(self.after)

    @cached_property
    def runs(self) -> Integers:
        """At each step, for how many steps the unit has been above zero."""
        steps = np.arange(1, len(self.states))[:, None]
        return np.asarray(steps - np.maximum.accumulate(np.where(self.above, -self.run, steps)))


class Pooling(NamedTuple):
    """A value for each step and unit, and how the values are reduced over the sequence."""

    value: Callable[[Stretch], Floats]
    reduction: Literal["last", "mean", "max", "mean_above"]
    """`mean_above` is the mean over the steps at which the unit is above zero, or 0 if there are none."""


def _state(stretch: Stretch) -> Floats:
    return stretch.after


def _is_positive(states: Floats) -> Booleans:
    # Not "above 0": a state that decays would stick at the least denormal number, by rounding alone.
    return states >= np.finfo(states.dtype).tiny


def _position(stretch: Stretch) -> Floats:
    """From -0.5 at the start of the sequence to 0.5 at its end."""
    steps = stretch.start + np.arange(len(stretch.after))[:, None]
    return np.asarray(stretch.above * ((steps + 0.5) / stretch.length - 0.5))


def _wins(states: Floats) -> Booleans:
    steps, units = states.shape
    groups = np.pad(states, ((0, 0), (0, -units % RIVALS))).reshape(steps, RIVALS, -1)
    wins = groups == groups.max(axis=1, keepdims=True, initial=LEAST_WIN)
    return np.asarray(wins.reshape(steps, -1)[:, :units])


POOLINGS = {
    "last": Pooling(_state, "last"),
    "mean": Pooling(_state, "mean"),
    "max": Pooling(_state, "max"),
    "positive": Pooling(lambda each: each.above.astype(float), "mean"),
    "change": Pooling(lambda each: np.abs(np.diff(each.states, axis=0)), "mean"),
    "positive_mean": Pooling(lambda each: each.above * each.after, "mean_above"),
    "position": Pooling(_position, "mean_above"),
    "longest_run": Pooling(lambda each: each.runs / each.length, "max"),
    "crossings": Pooling(lambda each: (each.above & ~_is_positive(each.states[:-1])).astype(float), "mean"),
    "highest": Pooling(lambda each: _wins(each.after) * each.after, "mean"),
    "lowest": Pooling(lambda each: _wins(-each.after).astype(float), "mean"),
}
RUNNING = ("mean", "max", "positive", "change")
IN_RECURRENCE = ("last", *RUNNING)
"""The poolings that the recurrent kernels take as they go. The others are taken from the states."""


def pool(name: str, states: Floats) -> Floats:
    """The specification of a pooling. `states` are one sequence's, with the starting state in front."""
    value, reduction = POOLINGS[name]
    values = value(stretch := Stretch(states, len(states) - 1))
    if reduction == "mean_above":
        return np.asarray(values.sum(axis=0) / np.maximum(stretch.above.sum(axis=0), 1))
    return np.asarray(values[-1] if reduction == "last" else getattr(values, reduction)(axis=0))


def pool_in_stretches(names: tuple[str, ...], length: int, stretches: Iterable[Floats]) -> Floats:
    """`pool` for each name, side by side, for states that come a `Stretch` at a time."""
    poolings, above = [POOLINGS[name] for name in names], 0
    stretch: Stretch | None = None
    totals: list[Floats] = [np.array(-np.inf if each.reduction == "max" else 0.0) for each in poolings]
    for states in stretches:
        start, run = (stretch.start + len(stretch.after), stretch.runs[-1]) if stretch else (0, 0)
        stretch = Stretch(states, length, start, run)
        above += stretch.above.sum(axis=0)
        for index, (value, reduction) in enumerate(poolings):
            values, total = value(stretch), totals[index]
            if reduction == "max":
                totals[index] = np.maximum(total, values.max(axis=0))
            else:
                totals[index] = values[-1] if reduction == "last" else total + values.sum(axis=0)
    divisors = {"last": 1, "max": 1, "mean": length, "mean_above": np.maximum(above, 1)}
    return np.hstack([total / divisors[each.reduction] for each, total in zip(poolings, totals, strict=True)])


def shares_by_step(name: str, states: Floats, leak: Floats) -> Floats:
    """Split `pool(name, states)` into each step's part: (steps, units), which add up to it.

    The state is a leaky sum, x(t) = (1 - leak) x(t-1) + d(t). Where the state itself is pooled linearly, a
    step is credited with its own d(t) for as long as that lingers. The state at a step would be a poor
    measure of it, being mostly the work of earlier steps. The starting state must be zero.
    """
    value, reduction = POOLINGS[name]
    steps = len(states) - 1
    values = value(stretch := Stretch(states, steps))
    if reduction == "mean_above":
        return np.asarray(values / np.maximum(stretch.above.sum(axis=0), 1))
    if reduction == "max":
        return np.asarray(values * (np.arange(steps)[:, None] == values.argmax(axis=0)))
    if value is not _state:
        return values / steps if reduction == "mean" else values * (np.arange(steps)[:, None] == steps - 1)
    added, later_steps = states[1:] - (1 - leak) * states[:-1], np.arange(steps)[::-1, None]
    if reduction == "last":
        return np.asarray(added * (1 - leak) ** later_steps)
    return np.asarray(added * (1 - (1 - leak) ** (later_steps + 1)) / (leak * steps))
