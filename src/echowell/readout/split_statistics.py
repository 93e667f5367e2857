"""A readout for the steps of a series, with its ridge chosen on contiguous stretches that are held out.

Neighbouring steps are nearly alike, so leaving out single rows would flatter every small ridge.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.errors import EchowellError
from echowell.readout.accumulators import Accumulator, GramAccumulator, accumulator_for
from echowell.readout.ridge import Choice, RidgePath, candidates, choose_ridge
from echowell.runtime import threads

DECADES = (-12, 2)
HELD_SHARE = 0.2


def selection(rows: Booleans) -> Booleans | slice:
    """These rows as a slice, which copies nothing, if they are consecutive."""
    first, count = int(rows.argmax()) if len(rows) else 0, np.count_nonzero(rows)
    return slice(first, first + count) if rows[first : first + count].all() else rows


@dataclass(frozen=True)
class SplitStatistics:
    """The statistics of all rows so far, in two parts. `held` is None if the ridge is not to be chosen."""

    kept: Accumulator
    held: GramAccumulator | None

    @classmethod
    def empty(cls, features: int, outputs: int, ridge: float | None, *, validate: bool) -> Self:
        if validate:
            return cls(*(GramAccumulator.empty(features, outputs, intercept=True) for _ in range(2)))
        return cls(accumulator_for(ridge).empty(features, outputs, intercept=True), None)

    @property
    def rows(self) -> int:
        return round(self.kept.weight + (self.held.weight if self.held else 0))

    @property
    def total(self) -> Accumulator:
        return self.kept.merged(self.held) if self.held else self.kept

    def add(self, features: Floats, targets: Floats, numbers: Integers) -> None:
        """`numbers` count the rows from the first ever added.

        The end of each doubling of the count is held out, so the split does not depend on how the rows come.
        """
        if self.held is None:
            self.kept.add(features, targets)
            return
        is_held = np.frexp(numbers + 1.5)[0] >= 1 - HELD_SHARE / 2
        for part, rows in (self.kept, ~is_held), (self.held, is_held):
            chosen = selection(rows)
            part.add(features[chosen], targets[chosen])

    def choose_ridge(self, given: float | None = None) -> Choice:
        """The best ridge, or the ridge `given`, with its sum of squared errors over the held-out rows."""
        kept, held = self.kept, self.held
        if held is None or not isinstance(kept, GramAccumulator):
            raise EchowellError(
                "ridge was a number when this model was first fitted: set it to a number again"
            )
        path = RidgePath.of(kept)
        if not held.weight:  # Just a few rows so far.
            return Choice(path.scale, np.inf)
        ridges = candidates(path.scale, DECADES)
        with threads.serial_blas():  # These thin products alternate between NumPy's threads and SciPy's.
            return choose_ridge(
                ridges if given is None else [max(given, ridges[-1])],
                lambda ridge: held.squared_error(kept.linear(path.weights(ridge))),
            )
