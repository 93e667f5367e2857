"""A fitted map from a whole sequence to one row of outputs: a vote of heads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from echowell.arrays import NONE, Floats, Integers
from echowell.core.outputs import Classes, Outputs
from echowell.data.schema import Schema
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.readout.linear import Linear
from echowell.runtime import limits, progress, threads
from echowell.sequences.features import Features, blocks

# An explanation weighs at most this many stretches, of at least this many steps.
MOST_STRETCHES, NARROWEST = 32, 6


@dataclass(frozen=True)
class Head:
    name: str
    features: Features
    linear: Linear
    ridge: float
    share: float = 1.0
    """The head's share of the vote."""
    bounds: Floats | None = None
    """(2, outputs): the least and the most that it may predict."""

    def vote(self, rows: Floats) -> Floats:
        """The head's part of the scores, from its rows of features."""
        # A few rows at a time, so that their copy in float64 stays in the cache.
        scores = np.concatenate([self.linear(rows[start : start + 64]) for start in range(0, len(rows), 64)])
        return self.share * (scores if self.bounds is None else np.clip(scores, *self.bounds))


@dataclass(frozen=True)
class SequenceModel:
    heads: tuple[Head, ...]
    """The recurrent head, if there is one, is first."""
    outputs: Outputs
    names: tuple[str, ...] | None
    """The channels' names, if the sequences were tables."""

    # The first head stands for the whole model in an estimator's fitted attributes, and in novelty.
    @property
    def features(self) -> Features:
        return self.heads[0].features

    @property
    def ridge(self) -> float:
        return self.heads[0].ridge

    def scores(self, batch: Batch, beside: Integers = NONE) -> Floats:
        """(sequences, outputs): scores of classes, or predicted numbers; then the `features` at `beside`."""

        def vote(block: Batch) -> Floats:
            first, *others = self.heads
            rows = first.features.rows(block)
            scores = sum((head.vote(head.features.rows(block)) for head in others), first.vote(rows))
            return np.hstack([scores, rows[:, beside]])

        return _by_blocks(batch, vote)

    @property
    def schema(self) -> Schema:
        kind = "SequenceClassifier" if isinstance(self.outputs, Classes) else "SequenceRegressor"
        return Schema.of_channels(kind, self.features.channels, self.names)

    def transform(self, batch: Batch) -> Floats:
        """(sequences, features): the features of each head in turn."""
        size = sum(head.features.size for head in self.heads)
        purpose = f"a table of {size:,} features for {len(batch):,} sequences"
        limits.require_memory(4 * size * len(batch), purpose, "transform fewer at a time")
        return _by_blocks(batch, lambda block: np.hstack([head.features.rows(block) for head in self.heads]))

    def explain(self, sequence: Floats, direction: Floats) -> Floats:
        """(steps, directions): what each step adds to the scores, weighed by (outputs, directions).

        The sequence is cut into stretches, and each is left out of the features in turn. What the scores
        lose, beyond the usual loss and its usual scatter, is shared among the stretch's steps.
        """
        steps = len(sequence)
        cuts = np.linspace(0, steps, 1 + np.clip(steps // NARROWEST, 1, MOST_STRETCHES)).astype(np.int64)
        with threads.serial_blas():
            scores = np.sum(
                [head.vote(head.features.without_stretches(sequence, cuts)) for head in self.heads], axis=0
            )
        losses = (scores[0] - scores[1:]) @ direction
        losses -= np.median(losses, axis=0)
        noise = np.median(np.abs(losses), axis=0)
        by_step = (losses - losses.clip(-noise, noise)) / np.diff(cuts)[:, None]
        middles = (cuts[:-1] + cuts[1:] - 1) / 2
        return np.column_stack([np.interp(np.arange(steps), middles, each) for each in by_step.T])


def _by_blocks(batch: Batch, rows_of: Callable[[Batch], Floats]) -> Floats:
    # BLAS's threads spin for a while after a product, and would take the cores from the next head's kernel.
    with progress.stage(f"Reading {len(batch):,} sequences", batch.steps) as advance, threads.serial_blas():
        for place, block in blocks(batch):
            with np.errstate(over="ignore", invalid="ignore"):
                rows = require_finite(rows_of(block), place.start, "those seen in training")
            if place.start == 0:
                table = np.empty((len(batch), rows.shape[1]), rows.dtype)
            table[place] = rows
            advance(block.steps)
    return table


def require_finite(rows: Floats, first: int, others: str) -> Floats:
    """Refuse a row that overflowed. The rows belong to the sequences from number `first` on."""
    for row in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
        raise EchowellError(f"sequences[{first + row}] is far larger than {others}: scale it down")
    return rows
