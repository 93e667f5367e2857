"""A fitted text classifier or regressor: its scores, and each word's part in them."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from echowell import engine
from echowell.arrays import NONE, Booleans, Floats, Integers
from echowell.core.outputs import Classes, Outputs
from echowell.data.schema import Field, Schema
from echowell.engine import Batch, Request
from echowell.engine.poolings import shares_by_step
from echowell.readout.linear import Linear
from echowell.runtime import limits, threads
from echowell.text.embeddings import TINY, english_pieces, ngrams, words
from echowell.text.embeddings.subwords import KNOWN_WORDS, WORD
from echowell.text.features import TextFeatures

# Up to this many texts are scored without BLAS's threads.
FEW_TEXTS = 256
# An explanation holds several arrays of steps by units, which take this many bytes a cell in all.
WORKING_BYTES = 40


@dataclass(frozen=True)
class NgramModel:
    """A linear readout of a vector of length 1, made of the scales of the known n-grams in a text."""

    buckets: Integers
    """The hashes of the known n-grams, in rising order."""
    scales: Floats
    weights: Floats
    """(buckets, classes)"""
    intercept: Floats

    def scores(self, grams: csr_array) -> Floats:
        """(texts, classes), from what `ngrams.present` gives."""
        vectors = restricted(grams, self.buckets)
        vectors.data = self.scales[vectors.indices]
        lengths = np.sqrt(np.maximum(vectors.power(2).sum(axis=1), TINY))
        return np.asarray(vectors @ self.weights / lengths[:, None] + self.intercept)


def columns_of(buckets: Integers, vocabulary: Integers) -> Integers:
    """Each bucket's place in the vocabulary, or -1."""
    if not len(vocabulary):
        return np.full(buckets.shape, -1)
    places = np.searchsorted(vocabulary, buckets.astype(vocabulary.dtype, copy=False))
    return np.where(vocabulary.take(places, mode="clip") == buckets, places, -1)


def restricted(grams: csr_array, vocabulary: Integers) -> csr_array:
    """The same texts with a column for each n-gram of the vocabulary, rather than for each bucket."""
    columns = columns_of(grams.indices, vocabulary)
    known = columns >= 0
    starts = np.append(0, np.cumsum(known))[grams.indptr].astype(np.int32)
    shape = grams.shape[0], len(vocabulary)
    return csr_array((grams.data[known], columns[known].astype(np.int32), starts), shape)


@dataclass(frozen=True)
class TextModel:
    """A text's scores are the sum of `linear` and `ngrams`, whose weights include the heads' shares."""

    features: TextFeatures
    linear: Linear
    ridge: float
    outputs: Outputs
    ngrams: NgramModel | None = None
    ngram_share: float = 0.0
    """How much of the variation of the held-out scores came from the n-grams."""

    @property
    def schema(self) -> Schema:
        kind = "TextClassifier" if isinstance(self.outputs, Classes) else "TextRegressor"
        columns = self.features.columns.columns if self.features.columns else ()
        fields = (Field(own.name, "text" if own.kind == "text" else "feature", own.kind) for own in columns)
        return Schema(kind, tuple(fields))

    @property
    def classes(self) -> Classes:
        """The outputs of a classifier."""
        return cast(Classes, self.outputs)

    def scores(
        self, texts: Sequence[str], advance: Callable[[float], None] = lambda _: None, beside: Integers = NONE
    ) -> Floats:
        """(texts, outputs), and then the features at the columns `beside`.

        `advance` is told of the characters that have been read.
        """
        limits.require_allowed("text", max(map(len, texts), default=0))
        classes = len(self.linear.intercept)
        scores = np.empty((len(texts), classes + len(beside)))
        # BLAS's threads spin for a while after a product, and would take the cores from the encoder.
        with threads.serial_blas() if len(texts) <= FEW_TEXTS else nullcontext():
            for rows, table in self.features.blocks(texts, advance):
                scores[rows] = np.hstack([self.linear(table), table[:, beside]])
        if self.ngrams:
            scores[:, :classes] += self.ngrams.scores(self.features.ngrams(texts))
        if len(beside):  # Zeros are like no training row, so the novelty is high.
            scores[self.unreadable(texts), classes:] = 0
        return scores

    def unreadable(self, texts: Sequence[str]) -> Booleans:
        """Which texts an English encoder cannot read, and the n-grams have not learnt to read either."""
        found, texts = np.zeros(len(texts), bool), self.features.joined(texts)
        if self.ngrams and (pieces := english_pieces(self.features.embedding)):
            rows = [row for row, text in enumerate(texts) if pieces.is_foreign(text)]
            buckets, counts = ngrams.by_token([" ".join(WORD.findall(texts[row])) for row in rows], None)
            is_known = columns_of(buckets[:, 0], self.ngrams.buckets) >= 0
            known = np.bincount(np.repeat(np.arange(len(rows)), counts), is_known, len(rows))
            found[rows] = known - 1 <= KNOWN_WORDS * (counts - 1)  # Less the token that ends each text.
        return found


def explain(model: TextModel, row: str, direction: Floats) -> list[tuple[str, float]]:
    """Each word or mark with its part of one score: the outputs' scores times `direction`, summed.

    In a row of a table, each word has its column's name before it, and the other cells follow.
    """
    features, weights = model.features, model.linear.weights @ direction
    cells, (text,) = features.cells([row]), features.joined([row])
    beginnings = np.cumsum([0, *(len(cell) + 1 for cell in cells[:-1])])
    starts = [features.embedding.starts(cell, features.max_tokens) for cell in cells]
    places = np.concatenate([own + at * (own >= 0) for own, at in zip(starts, beginnings, strict=True)])
    tokens, prefixes = features.embedding.embed(cells, features.max_tokens), [""]
    others: list[tuple[str, float]] = []
    parts: Floats = np.zeros(tokens.steps)
    if columns := features.columns:
        weights, own_weights = np.split(weights, [len(weights) - len(columns.scales)])
        parts, others = columns.explain(row, tokens, own_weights)
        prefixes = [f"{name}: " for name in columns.texts]
    parts += _by_step(features, features.by_row(tokens), weights)
    constant = model.linear.intercept @ direction
    if model.ngrams:
        places = np.concatenate([places, words.starts(text)[: features.ngram_tokens], [-1]])
        parts = np.append(parts, _by_ngram(model.ngrams, text, features.ngram_tokens, direction))
        constant += model.ngrams.intercept @ direction
    if not (found := list(words.pattern().finditer(text))):
        return [("", float(parts.sum() + constant)), *others]

    word_starts = [match.start() for match in found]
    owners = (np.searchsorted(word_starts, places[places >= 0], side="right") - 1).clip(0)
    totals = np.bincount(owners, parts[places >= 0], len(found)).astype(float)
    # The intercept and the encoder's own marks belong to no word, and are shared by all that were read.
    read = owners.max(initial=0) + 1
    totals[:read] += (constant + parts[places < 0].sum()) / read
    homes = np.searchsorted(beginnings, word_starts, side="right") - 1
    names = [prefixes[home] + match[0] for home, match in zip(homes, found, strict=True)]
    return [*zip(names, totals.tolist(), strict=True), *others]


def _by_step(features: TextFeatures, batch: Batch, weights: Floats) -> Floats:
    network = features.stack.network
    limits.require_memory(WORKING_BYTES * batch.steps * network.units, "explaining this text", "shorten it")
    parts = np.zeros(batch.steps)
    if direct := features.direct:
        parts += direct.by_step(batch, weights[: direct.size])
        batch, weights = direct.mixed(batch), weights[direct.size :]
    by_direction = weights.reshape(-1, len(features.pooling), network.units)
    for order, by_pooling in zip((1, -1), by_direction, strict=False):
        inputs = batch if order == 1 else batch.reversed()
        states = engine.run(network, inputs, Request(keep=np.ones(batch.steps, bool))).kept.astype(float)
        states = np.pad(states, ((1, 0), (0, 0)))  # The starting state.
        for pooling, own in zip(features.pooling, by_pooling, strict=True):
            parts += (shares_by_step(pooling, states, network.leak.astype(float)) @ own)[::order]
    return parts


def _by_ngram(model: NgramModel, text: str, max_tokens: int | None, direction: Floats) -> Floats:
    """The part of each token, then of the text's end. An n-gram's is split among the tokens that form it."""
    columns = columns_of(ngrams.by_token([text], max_tokens)[0], model.buckets)
    known, copies = np.unique(columns[columns >= 0], return_counts=True)
    scales = model.scales[known].astype(float)
    credits = scales * (model.weights[known] @ direction) / copies / np.sqrt(max(scales @ scales, TINY))
    parts, end = np.zeros(len(columns)), len(columns) - 1
    for token, kind in np.argwhere(columns >= 0):
        first, stop = max(0, token + 1 - ngrams.SPANS[kind]), min(token + 1, end)
        first, stop = (first, stop) if first < stop else (end, end + 1)
        parts[first:stop] += credits[np.searchsorted(known, columns[token, kind])] / (stop - first)
    return parts
