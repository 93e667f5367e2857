"""A linear readout of n-grams.

A text's vector holds the scale of each known n-gram that it contains, and is then divided by its length.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from echowell.arrays import Floats, Integers

TINY = 1e-30


@dataclass(frozen=True)
class NgramModel:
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

    def times(self, factors: Floats) -> Self:
        """The model whose scores are multiplied by a factor for each class."""
        weights = self.weights * factors.astype(np.float32)
        return replace(self, weights=weights, intercept=self.intercept * factors)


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
    return csr_array(
        (grams.data[known], columns[known].astype(np.int32), starts), (grams.shape[0], len(vocabulary))
    )
