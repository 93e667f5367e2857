"""A fitted map from a whole sequence to one row of outputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from echowell.arrays import NONE, Floats, Integers
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.models.outputs import Outputs
from echowell.models.scaler import Scaler, by_channel
from echowell.models.stack import Stack
from echowell.readout.linear import Linear
from echowell.runtime import progress

BLOCK_SEQUENCES = 512


@dataclass(frozen=True)
class SequenceFeatures:
    """The pooled states of a reservoir that reads a sequence's standardised values."""

    scaler: Scaler
    differences: bool
    """Whether the reservoir also reads each channel's change from the step before."""
    stack: Stack
    pooling: tuple[str, ...]
    bidirectional: bool

    @property
    def channels(self) -> int:
        return self.scaler.channels // (1 + self.differences)

    @property
    def size(self) -> int:
        return self.stack.network.units * len(self.pooling) * (1 + self.bidirectional)

    def blocks(self, batch: Batch, *, noisy: bool = False) -> Iterator[Floats]:
        """(sequences, features), a block of sequences at a time."""
        with progress.stage(f"Reading {len(batch):,} sequences", batch.steps) as advance:
            for start in range(0, len(batch), BLOCK_SEQUENCES):
                block = batch.part(start, start + BLOCK_SEQUENCES)
                inputs = replace(block, values=self.scaler.apply(input_values(block, self.differences)))
                yield self.stack.pooled(inputs, self.pooling, self.bidirectional, start if noisy else None)
                advance(block.steps)


@dataclass(frozen=True)
class SequenceModel:
    features: SequenceFeatures
    linear: Linear
    ridge: float
    outputs: Outputs
    names: tuple[str, ...] | None
    """Of the channels, if they were the columns of tables."""

    def scores(self, batch: Batch, beside: Integers = NONE) -> Floats:
        """(sequences, outputs): scores of classes, or predicted numbers; then the features at `beside`."""
        with np.errstate(over="ignore", invalid="ignore"):
            scores = np.concatenate(
                [np.hstack([self.linear(block), block[:, beside]]) for block in self.features.blocks(batch)]
            )
        for row in np.flatnonzero(~np.isfinite(scores).all(axis=1)):
            raise EchowellError(f"sequences[{row}] is far larger than those seen in training: scale it down")
        return scores


def input_values(batch: Batch, with_differences: bool) -> Floats:
    """What the reservoir reads at each step, before it is standardised."""
    values = batch.values
    if with_differences:
        differences = np.diff(values, axis=0, prepend=values[:1])
        differences[batch.offsets[:-1]] = 0
        values = np.hstack([values, differences])
    return by_channel(values)
