"""A linear readout of n-grams. A text's vector has each known n-gram's scale, and then a length of 1."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from echowell.arrays import Floats, Integers
from echowell.errors import EchowellError

# The vocabulary is pruned to the commonest n-grams: so many, or fewer so that the weights fit.
MOST_NGRAMS, MOST_WEIGHTS = 2**19, 2**23
# An n-gram's classes are smoothed by this many imagined rows with the usual mix of classes.
IMAGINED_ROWS = 2.0
# An n-gram's scale grows as this power of how much it tells about the class, from this floor.
TELLING_POWER, LEAST_TELLING = 0.25, 0.02
TINY = 1e-30


@dataclass(frozen=True)
class NgramModel:
    buckets: Integers
    """Rising."""
    scales: Floats
    weights: Floats
    """(buckets, classes)"""
    intercept: Floats

    def __post_init__(self) -> None:
        if not (
            self.buckets.ndim == self.intercept.ndim == 1
            and self.scales.shape == self.buckets.shape
            and self.weights.shape == (len(self.buckets), len(self.intercept))
            and (self.buckets[1:] > self.buckets[:-1]).all()
            and all(np.isfinite(array).all() for array in (self.scales, self.weights, self.intercept))
        ):
            raise EchowellError("the n-grams do not fit their weights")

    def scores(self, grams: csr_array) -> Floats:
        vectors = restricted(grams, self.buckets)
        vectors.data = self.scales[vectors.indices]
        lengths = np.sqrt(np.maximum(vectors.power(2).sum(axis=1), TINY))
        return np.asarray(vectors @ self.weights / lengths[:, None] + self.intercept)

    def times(self, factor: float) -> Self:
        return replace(self, weights=self.weights * np.float32(factor), intercept=self.intercept * factor)


def columns_of(buckets: Integers, vocabulary: Integers) -> Integers:
    """Each bucket's place in the vocabulary, or -1."""
    if not len(vocabulary):
        return np.full(buckets.shape, -1)
    places = np.searchsorted(vocabulary, buckets.astype(vocabulary.dtype, copy=False))
    return np.where(vocabulary.take(places, mode="clip") == buckets, places, -1)


def restricted(grams: csr_array, vocabulary: Integers) -> csr_array:
    """With a column for each n-gram of the vocabulary, rather than for each bucket."""
    columns = columns_of(grams.indices, vocabulary)
    known = columns >= 0
    starts = np.append(0, np.cumsum(known))[grams.indptr].astype(np.int32)
    return csr_array(
        (grams.data[known], columns[known].astype(np.int32), starts), (grams.shape[0], len(vocabulary))
    )


def commonest(totals: Floats | Integers, least: float, classes: int) -> Integers:
    """The vocabulary, given every bucket's count."""
    room = min(MOST_NGRAMS, MOST_WEIGHTS // classes)
    # Raising the bar first keeps the sort small, however many buckets are in use.
    while np.count_nonzero(totals >= max(1, 2 * least)) > room:
        least = max(1, 2 * least)
    buckets = np.flatnonzero(totals >= least).astype(np.int32)
    return np.sort(buckets[np.argsort(-totals[buckets], kind="stable")[:room]])


def evidence(counts: Floats, rows: float) -> tuple[Floats, Floats]:
    """From (n-grams, classes + 1) counts: each n-gram's scale, and its log odds ratio for each class.

    The scale is the inverse document frequency, raised for an n-gram whose classes differ from the usual
    mix. That adds half a point to a point. An n-gram that was never seen has a scale of 0.
    """
    totals = counts.sum(axis=1)
    usual = np.maximum(counts.sum(axis=0) / max(totals.sum(), TINY), TINY)
    shares = (counts + IMAGINED_ROWS * usual) / (totals[:, None] + IMAGINED_ROWS)
    ratios = shares / usual
    telling = np.maximum(xlogy(shares, ratios).sum(axis=1), 0)
    telling /= max(telling @ totals / max(totals.sum(), TINY), TINY)
    rarity = 1 + np.log((rows + 1) / (np.minimum(totals, rows) + 1))
    scales = rarity * (telling + LEAST_TELLING) ** TELLING_POWER * (totals > 0)
    return scales.astype(np.float32), np.log(ratios[:, :-1]).astype(np.float32)
