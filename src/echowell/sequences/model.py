"""A fitted map from a whole sequence to one row of outputs: a vote of heads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from echowell.arrays import NONE, Floats, Integers
from echowell.core.outputs import Classes, Outputs
from echowell.data.schema import Schema
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.readout.linear import Linear
from echowell.runtime import limits, progress, threads
from echowell.sequences.features import Features

BLOCK_SEQUENCES = 512
# An explanation weighs stretches of this many steps, but between these numbers of them. With very few
# stretches, none could stand out from the usual.
STRETCH_STEPS, FEWEST_STRETCHES, MOST_STRETCHES = 6, 8, 32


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

        def vote(block: Batch, _: int) -> Floats:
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
        return _by_blocks(batch, lambda part, _: np.hstack([own.features.rows(part) for own in self.heads]))

    def explain(self, sequence: Floats, direction: Floats) -> Floats:
        """(steps, directions): what each step adds to the scores, weighed by (outputs, directions).

        The sequence is cut into stretches, and each is left out of the features in turn. What the scores
        lose, beyond the usual loss and its usual scatter, is shared among the stretch's steps.
        """
        steps = len(sequence)
        count = min(steps, np.clip(steps // STRETCH_STEPS, FEWEST_STRETCHES, MOST_STRETCHES))
        cuts = np.arange(count + 1) * steps // count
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


def _by_blocks(batch: Batch, rows_of: Callable[[Batch, int], Floats]) -> Floats:
    # BLAS's threads spin for a while after a product, and would take the cores from the next head's kernel.
    with progress.stage(f"Reading {len(batch):,} sequences", batch.steps) as advance, threads.serial_blas():
        for place, rows in rows_by_block(batch, rows_of, advance, "those seen in training"):
            if place.start == 0:
                table = np.empty((len(batch), rows.shape[1]), rows.dtype)
            table[place] = rows
    return table


def rows_by_block(
    batch: Batch, rows_of: Callable[[Batch, int], Floats], advance: Callable[[int], object], others: str
) -> Iterator[tuple[slice, Floats]]:
    """Each block's place and rows. `rows_of` takes a block and its start. A row that overflows is refused."""
    for start in range(0, len(batch), BLOCK_SEQUENCES):
        block = batch.part(start, start + BLOCK_SEQUENCES)
        with np.errstate(over="ignore", invalid="ignore"):
            rows = rows_of(block, start)
        for row in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
            raise EchowellError(f"sequences[{start + row}] is far larger than {others}: scale it down")
        yield slice(start, start + len(block)), rows
        advance(block.steps)
