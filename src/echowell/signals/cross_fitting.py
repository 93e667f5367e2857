"""A readout for the steps of a series, with an answer for every step from a readout that did not see it.

Neighbouring steps are nearly alike, so each fold is made of long stretches.
"""

from collections.abc import Iterator
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.core.stack import Stack
from echowell.engine import Batch
from echowell.readout.accumulators import GramAccumulator
from echowell.readout.linear import Linear
from echowell.readout.ridge import candidates, choose_ridge
from echowell.runtime import limits, progress

FOLDS = 5
UNUSED = -1
# The ridges to try, one a decade around the mean eigenvalue, where the search starts.
DECADES = (-7, 3)
# The statistics of each fold and of all but that fold, and a few more while one is solved.
GRAM_MATRICES = 2 * FOLDS + 4


class CrossFit(NamedTuple):
    linear: Linear
    """Reads the state, followed by the drive. It has learnt from every fold."""
    ridge: float
    held_out: Floats
    """(steps, outputs). Steps that are in no fold have the answer of `linear`."""


def stretches(groups: Integers) -> Integers:
    """The fold of each step: the steps of each group are cut into equal stretches, in order.

    Steps of the group `UNUSED` are in no fold.
    """
    folds = np.full(len(groups), UNUSED)
    for group in np.unique(groups[groups != UNUSED]):
        steps = np.flatnonzero(groups == group)
        folds[steps] = np.arange(len(steps)) * FOLDS // len(steps)
    return folds


def _by_fold(
    stack: Stack, drive: Batch, folds: Integers, *, noisy: bool = False
) -> Iterator[tuple[int, Integers, Floats]]:
    """Blocks of steps that share a fold, with that fold and their states."""
    with progress.stage(f"Reading {drive.steps:,} steps", drive.steps) as advance:
        for steps, states in stack.sweep(drive, noisy=noisy):
            for fold in np.unique(folds[steps]):
                chosen = folds[steps] == fold
                yield int(fold), steps[chosen], states[chosen]
            advance(len(steps))


def _all_but(parts: list[GramAccumulator], fold: int) -> GramAccumulator:
    """The statistics of every fold except `fold`, which may be `UNUSED`."""
    return reduce(GramAccumulator.merged, [part for other, part in enumerate(parts) if other != fold])


def cross_fit(
    stack: Stack, drive: Batch, targets: Floats, weights: Floats, folds: Integers, ridge: float | None
) -> CrossFit:
    """Fit the readout. A `ridge` of None is chosen for the least held-out squared error."""
    size, outputs = stack.units + drive.channels, targets.shape[1]
    limits.require_statistics_memory(size, outputs, GRAM_MATRICES)
    parts = [GramAccumulator.empty(size, outputs, intercept=True) for _ in range(FOLDS)]
    for fold, steps, states in _by_fold(stack, drive, folds, noisy=True):
        if fold != UNUSED:
            parts[fold].add(states, np.hstack([drive.values[steps], targets[steps]]), weights[steps])

    kept = [_all_but(parts, fold) for fold in range(FOLDS)]
    scale = max(float(each.squares()[:size].mean()) for each in kept) or 1.0

    @cache
    def without(fold: int, ridge: float) -> Linear:
        return kept[fold].solve(ridge)

    def error(ridge: float) -> float:
        return sum(part.squared_error(without(fold, ridge)) for fold, part in enumerate(parts))

    ridges = candidates(scale, DECADES, per_decade=1)
    chosen = choose_ridge(ridges, error, DECADES[1]).ridge if ridge is None else max(ridge, ridges[-1])
    ridge = chosen if ridge is None else ridge
    linears = {fold: without(fold, chosen) for fold in range(FOLDS)}
    linears[UNUSED] = _all_but(parts, UNUSED).solve(ridge)
    held_out = np.empty(targets.shape)
    for fold, steps, states in _by_fold(stack, drive, folds):
        held_out[steps] = linears[fold](np.hstack([states, drive.values[steps]]))
    return CrossFit(linears[UNUSED], ridge, held_out)
