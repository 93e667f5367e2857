"""Sequences of any lengths, held as one flat array and offsets into it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from echowell.arrays import Floats, Integers


def _offsets(lengths: ArrayLike) -> Integers:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


@dataclass(frozen=True)
class Batch:
    """Sequence i is steps `offsets[i]` to `offsets[i + 1]`, and has at least one step.

    The input at step t is `values[t]` or, given `ids`, `values[ids[t]]`.
    """

    values: Floats
    offsets: Integers
    ids: Integers | None = None

    @classmethod
    def of(cls, sequences: Sequence[Floats]) -> Self:
        return cls.of_lengths(np.concatenate(sequences), [len(sequence) for sequence in sequences])

    @classmethod
    def of_lengths(cls, values: Floats, lengths: ArrayLike, ids: Integers | None = None) -> Self:
        return cls(values, _offsets(lengths), ids)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Integers:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def steps(self) -> int:
        return int(self.offsets[-1])

    @property
    def channels(self) -> int:
        return int(self.values.shape[1])

    @property
    def times(self) -> Integers:
        """For every step, its place in its own sequence."""
        return np.arange(self.steps) - np.repeat(self.offsets[:-1], self.lengths)

    def part(self, start: int, stop: int) -> Self:
        """Sequences `start` to `stop`."""
        offsets = self.offsets[start : stop + 1]
        steps = slice(offsets[0], offsets[-1])
        values = self.values[steps] if self.ids is None else self.values[self.rows(np.r_[steps])]
        return type(self)(values, offsets - offsets[0])

    def head(self, steps: int) -> Self:
        """The first `steps` steps of the batch, even if they end within a sequence."""
        steps = min(steps, self.steps)
        offsets = np.append(self.offsets[self.offsets < steps], steps)
        return type(self)(self.values[self.rows(np.arange(steps))], offsets)

    def spans(self, starts: Integers, stops: Integers) -> Self:
        """A sequence for each span of steps, from `starts[i]` to `stops[i]`. The spans may overlap."""
        lengths = stops - starts
        offsets = _offsets(lengths)
        steps = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return type(self)(self.values[self.rows(steps)], offsets)

    def rows(self, steps: Integers) -> Integers:
        """The rows of `values` that hold the inputs of these steps."""
        return steps if self.ids is None else self.ids[steps].astype(np.int64, copy=False)

    def sequences(self) -> list[Floats]:
        return self.split(self.values if self.ids is None else self.values[self.ids])

    def split(self, rows: Floats) -> list[Floats]:
        """Cut an array with a row for every step into one array for each sequence."""
        return np.split(rows, self.offsets[1:-1])

    def reversed(self) -> Self:
        """The same sequences, each running from its end to its start."""
        mirrored = np.repeat(self.offsets[:-1] + self.offsets[1:] - 1, self.lengths) - np.arange(self.steps)
        if self.ids is None:
            return replace(self, values=self.values[mirrored])
        return replace(self, ids=self.ids[mirrored])
