"""One row of features for each text. They follow from the settings, not from the data, so shards agree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.embeddings import Embedding
from echowell.engine import Batch
from echowell.models.stack import Stack
from echowell.runtime import devices

# An encoder's vectors are held for only this much text at a time. A table's ids are far smaller, and a
# GPU needs far more to be kept busy.
BLOCK_CHARACTERS, LARGE_BLOCK_CHARACTERS = 60_000, 1_000_000
# A text counts as at least this long, which bounds the texts in a block.
LEAST_CHARACTERS = 30


@dataclass(frozen=True)
class TextFeatures:
    embedding: Embedding
    stack: Stack
    pooling: tuple[str, ...]
    bidirectional: bool = False
    max_tokens: int | None = None

    @property
    def size(self) -> int:
        return self.stack.network.units * len(self.pooling) * (1 + self.bidirectional)

    def pooled(self, tokens: Batch, noise_salt: int | None = None) -> Floats:
        """The features of texts that are already embedded."""
        return self.stack.pooled(tokens, self.pooling, self.bidirectional, noise_salt)

    def blocks(
        self, texts: Sequence[str], advance: Callable[[float], None]
    ) -> Iterator[tuple[Integers, Batch]]:
        """The texts' token vectors a block at a time, beside the positions of the block's texts.

        Texts of like length go together, to fill the encoder's batches and the engine's lanes. `advance`
        is told of each block's `characters`.
        """
        sizes = np.array([len(text) + 1 for text in texts], np.int64)
        order = np.argsort(sizes, kind="stable")
        is_large = not self.embedding.contextual or devices.current() is not None
        most = LARGE_BLOCK_CHARACTERS if is_large else BLOCK_CHARACTERS
        block_of = np.cumsum(np.maximum(sizes[order], LEAST_CHARACTERS)) // most
        for rows in np.split(order, np.flatnonzero(np.diff(block_of)) + 1) if texts else ():
            yield rows, self.embedding.embed([texts[row] for row in rows], self.max_tokens)
            advance(int(sizes[rows].sum()))

    def table(
        self, texts: Sequence[str], advance: Callable[[float], None], noise_salt: int | None = None
    ) -> Floats:
        """(texts, features). Given a `noise_salt`, the reservoir runs with its training noise."""
        table = np.empty((len(texts), self.size), self.stack.network.dtype)
        for rows, batch in self.blocks(texts, advance):
            table[rows] = self.pooled(batch, None if noise_salt is None else noise_salt + int(rows[0]))
        return table


def characters(texts: Sequence[str]) -> int:
    """The work that `blocks` reports for these texts."""
    return sum(map(len, texts)) + len(texts)
