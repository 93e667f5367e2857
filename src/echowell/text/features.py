"""One row of features for each text. They follow from the settings, not from the data, so shards agree.

Only a table's categories and numbers are coded by what the first fit saw.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from echowell.arrays import Floats, Integers
from echowell.core.stack import Stack
from echowell.data.examples import Row, spelt
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.runtime import devices
from echowell.text.columns import Columns
from echowell.text.embeddings import Embedding, in_memory, ngrams, parts_of_means, unit_means

# An encoder's vectors are held for only this much text at a time. A table's ids are far smaller, and a
# GPU needs far more to be kept busy.
BLOCK_CHARACTERS, LARGE_BLOCK_CHARACTERS = 60_000, 1_000_000
# A text counts as at least this long, which bounds the texts in a block.
LEAST_CHARACTERS = 30
# The scales of a table's columns are measured on this many rows.
SCALING_ROWS = 64


@dataclass(frozen=True)
class DirectFeatures:
    """Features that come straight from a text's token vectors, beside the reservoir's.

    For each layer that the embedding gives, they are the mean vector at unit length and, from an encoder,
    each channel's maximum. The top layer's mean comes first: it is the text's sentence vector.
    """

    mix: Floats
    """(layers,): each layer's weight in the sum that the reservoir reads."""
    mean_scales: Floats
    """(layers,)"""
    max_scales: Floats
    """(layers,), or empty for no maxima."""
    max_centres: Floats
    """(layers, width), or with no rows. Subtracted, so that a typical maximum adds nothing to a score."""

    @property
    def width(self) -> int:
        return int(self.max_centres.shape[1])

    @property
    def size(self) -> int:
        return self.width * (len(self.mean_scales) + len(self.max_scales))

    def mixed(self, tokens: Batch) -> Batch:
        """The reservoir's input. It stays on the device that the tokens are on."""
        if len(self.mix) == 1:
            return tokens
        layers = tokens.values.reshape(len(tokens.values), -1, self.width)
        first, *others = (layers[:, layer] * factor for layer, factor in enumerate(self.mix.tolist()))
        return replace(tokens, values=sum(others, first))

    def pooled(self, tokens: Batch) -> Floats:
        """(texts, size)"""
        tokens = replace(tokens, values=in_memory(tokens.values))
        blocks: list[Floats] = [unit_means(tokens, self.width) * np.float32(self.mean_scales[:, None])]
        if len(self.max_scales):
            maxima = np.array([own.max(axis=0) for own in tokens.split(tokens.values)])
            blocks.append(self._scaled(maxima))
        return np.concatenate(blocks, axis=1, dtype=np.float32).reshape(len(tokens), -1)

    def by_step(self, tokens: Batch, weights: Floats) -> Floats:
        """For one text, each token's part of `pooled(tokens) @ weights`."""
        of_means, of_maxima = np.split(weights.reshape(-1, self.width), [len(self.mean_scales)])
        parts: Floats = np.tensordot(parts_of_means(tokens, self.width), of_means * self.mean_scales[:, None])
        if len(self.max_scales):
            steps = in_memory(tokens.values)
            credits = self._scaled(steps.max(axis=0)) * of_maxima
            parts += np.bincount(steps.argmax(axis=0), credits.ravel(), len(steps))
        return parts

    def _scaled(self, maxima: Floats) -> Floats:
        return (maxima.reshape(-1, *self.max_centres.shape) - self.max_centres) * self.max_scales[:, None]


@dataclass(frozen=True)
class TextFeatures:
    """A row holds any `direct` features, then the reservoir's features, then the features of `columns`."""

    embedding: Embedding
    stack: Stack
    pooling: tuple[str, ...]
    bidirectional: bool = False
    max_tokens: int | None = None
    direct: DirectFeatures | None = None
    columns: Columns | None = None

    @property
    def size(self) -> int:
        states = self.stack.network.units * len(self.pooling) * (1 + self.bidirectional)
        direct = self.direct.size if self.direct else 0
        return direct + states + (len(self.columns.scales) if self.columns else 0)

    @property
    def texts_each(self) -> int:
        """How many texts a row has."""
        return len(self.columns.texts) if self.columns else 1

    @property
    def ngram_tokens(self) -> int | None:
        """The n-grams read this many tokens of a row's texts together."""
        return self.max_tokens and self.max_tokens * self.texts_each

    @property
    def means(self) -> Integers:
        """The positions of the layers' mean vectors, the top layer's first. There may be none."""
        return np.arange(self.direct.width * len(self.direct.mix) if self.direct else 0)

    def with_columns(self, rows: Sequence[str], labels: list[Any]) -> Self:
        """The features for a table, given some thousands of its rows."""
        columns = Columns.of(rows, labels, self.embedding.width)
        table = replace(self, columns=columns).table(rows[:SCALING_ROWS], lambda _: None)
        return replace(self, columns=columns.scaled(table))

    def cells(self, rows: Sequence[str]) -> Sequence[str]:
        """The texts of each row in turn. Without `columns`, a row is its text."""
        if self.columns:
            return [spelt(self.columns.cell(row, name)) for row in rows for name in self.columns.texts]
        if rows and isinstance(rows[0], Row):
            raise EchowellError("texts must be one column, as in training: select the column of texts")
        return rows

    def joined(self, rows: Sequence[str]) -> Sequence[str]:
        """Each row's texts as one, with a line for each."""
        cells, count = self.cells(rows), self.texts_each
        if count == 1:
            return cells
        return ["\n".join(cells[at : at + count]) for at in range(0, len(cells), count)]

    def by_row(self, tokens: Batch) -> Batch:
        """Join the token sequences of each row's `cells` into one sequence."""
        return replace(tokens, offsets=tokens.offsets[:: self.texts_each].copy()) if self.columns else tokens

    def ngrams(self, rows: Sequence[str]) -> csr_array:
        return ngrams.present(self.joined(rows), self.ngram_tokens)

    def pooled(self, tokens: Batch, noise_salt: int | None = None) -> Floats:
        """The direct and the reservoir's features of texts that are already embedded."""
        inputs = self.direct.mixed(tokens) if self.direct else tokens
        states = self.stack.pooled(inputs, self.pooling, self.bidirectional, noise_salt)
        return np.hstack([self.direct.pooled(tokens), states]) if self.direct else states

    def blocks(
        self, texts: Sequence[str], advance: Callable[[float], None], noise_salt: int | None = None
    ) -> Iterator[tuple[Integers, Floats]]:
        """The positions of some of the texts and their features, a block at a time.

        Texts of similar length go together, to fill the encoder's batches and the engine's lanes. `advance`
        is told of each block's `characters`. Given a `noise_salt`, the reservoir has its training noise.
        """
        sizes = np.array([len(text) + 1 for text in texts], np.int64)
        order = np.argsort(sizes, kind="stable")
        is_large = not self.embedding.contextual or devices.current() is not None
        most = LARGE_BLOCK_CHARACTERS if is_large else BLOCK_CHARACTERS
        block_of = np.cumsum(np.maximum(sizes[order], LEAST_CHARACTERS)) // most
        for rows in np.split(order, np.flatnonzero(np.diff(block_of)) + 1) if texts else ():
            own = [texts[row] for row in rows]
            tokens = self.embedding.embed(self.cells(own), self.max_tokens)
            salt = None if noise_salt is None else noise_salt + int(rows[0])
            table = self.pooled(self.by_row(tokens), salt)
            yield rows, np.hstack([table, self.columns.features(own, tokens)]) if self.columns else table
            advance(int(sizes[rows].sum()))

    def table(
        self, texts: Sequence[str], advance: Callable[[float], None], noise_salt: int | None = None
    ) -> Floats:
        """(texts, features), with the arguments of `blocks`."""
        table = np.empty((len(texts), self.size), self.stack.network.dtype)
        for rows, block in self.blocks(texts, advance, noise_salt):
            table[rows] = block
        return table


def characters(texts: Sequence[str]) -> int:
    """The work that `blocks` reports for these texts."""
    return sum(map(len, texts)) + len(texts)
