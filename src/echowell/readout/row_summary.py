"""All that the readout needs of any number of rows. Two summaries add up to that of all their rows."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.readout.accumulators import Accumulator, GramAccumulator, QRAccumulator
from echowell.readout.row_readout import Rows

# The ridge, the n-grams' share and the probabilities are fitted to this many rows, each left out in turn.
SAMPLE_ROWS = 2000
# Beyond this many counts of n-grams, the smaller half or more is dropped.
MOST_COUNTS = 2**22

Featuriser = Callable[[Integers], tuple[Floats, csr_array | None]]
"""Gives the features and the n-grams of the rows at these positions."""


@dataclass(frozen=True)
class Sample:
    """Distinct texts in the order of their hashes, so that the first few are a fair sample of them all.

    The copies of a text are one row, with their total weight and mean target. That leaves the readout as
    it is, and no copy stays in when the text is left out.
    """

    keys: Array
    features: Floats
    targets: Floats
    weights: Floats
    ngrams: csr_array | None

    @classmethod
    def of(cls, keys: Array, targets: Floats, weights: Floats, featurise: Featuriser) -> Self:
        """From rows that may repeat. `featurise` is asked only for the first row with each key."""
        distinct, first, owners = np.unique(keys, return_index=True, return_inverse=True)
        summing = csr_array((weights, (owners, np.arange(len(keys)))), (len(distinct), len(keys)))
        totals, (features, ngrams) = summing.sum(axis=1), featurise(first)
        return cls(distinct, features, summing @ targets / totals[:, None], totals, ngrams)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def shape(self) -> tuple[int, int]:
        """The features and the classes."""
        return self.features.shape[1], self.targets.shape[1]

    @property
    def rows(self) -> Rows:
        return Rows(self.features, self.targets, self.weights)

    def head(self, count: int = SAMPLE_ROWS) -> Self:
        if len(self) <= count:
            return self
        # Copies, since a view would keep all the rows alive.
        arrays = (array[:count].copy() for array in (self.keys, self.features, self.targets, self.weights))
        return type(self)(*arrays, None if self.ngrams is None else self.ngrams[:count])  # type: ignore[call-arg]

    def plus(self, other: Self) -> Self:
        def featurise(rows: Integers) -> tuple[Floats, csr_array | None]:
            both = None if self.ngrams is None else scipy.sparse.vstack([self.ngrams, other.ngrams], "csr")
            return np.vstack([self.features, other.features])[rows], None if both is None else both[rows]

        keys, weights = np.append(self.keys, other.keys), np.append(self.weights, other.weights)
        return self.of(keys, np.vstack([self.targets, other.targets]), weights, featurise)

    def widened(self, columns: Integers, classes: int) -> Self:
        """The same rows with targets for `classes` classes. The present ones move to `columns`."""
        targets = np.zeros((len(self), classes))
        targets[:, columns] = self.targets
        return replace(self, targets=targets)


@dataclass(frozen=True)
class Summary:
    rows: int
    sample: Sample
    """All the rows until they outnumber both `SAMPLE_ROWS` and the features; then the first `SAMPLE_ROWS`."""
    statistics: Accumulator | None
    """Of every row, once the sample no longer holds them all."""
    counts: csr_array | None
    """(classes + 1, buckets): each n-gram's weight in each class, and in rows that have none."""
    tiny_ridge: bool
    """Whether the statistics are a QR factor, which a ridge near 0 needs."""

    @classmethod
    def of(cls, rows: int, sample: Sample, *, counted: bool, tiny_ridge: bool) -> Self:
        counts = class_counts(sample.ngrams, sample.targets, sample.weights) if counted else None
        return cls(rows, sample, None, counts, tiny_ridge)._bounded()

    @property
    def weight(self) -> float:
        return self.statistics.weight if self.statistics else float(self.sample.weights.sum())

    @property
    def seen(self) -> Booleans:
        """For each class, whether any row has it."""
        if self.statistics:
            return self.statistics.mean[self.statistics.features :] > 0
        return np.asarray(self.sample.targets.any(axis=0))

    @property
    def distinct_texts(self) -> int:
        """Exact while the sample holds them all; then estimated from the range of hashes that it spans."""
        return (
            len(self.sample)
            if self.statistics is None
            else len(self.sample) * 2**64 // int(self.sample.keys[-1] | 1)
        )

    def plus(self, other: Self) -> Self:
        """The summary of the rows of both. To save a copy, this one's statistics may be changed in place."""
        counts = None if self.counts is None else _pruned(self.counts + other.counts)
        if self.statistics and other.statistics:
            statistics = self.total().merged(other.total())
        elif self.statistics:
            statistics = self.statistics.add(*other.sample.rows)
        elif other.statistics:
            statistics = deepcopy(other.statistics).add(*self.sample.rows)
        else:
            sample = self.sample.plus(other.sample)
            return replace(self, rows=self.rows + other.rows, sample=sample, counts=counts)._bounded()
        sample = self.sample.head().plus(other.sample.head()).head()
        return replace(self, rows=self.rows + other.rows, sample=sample, statistics=statistics, counts=counts)

    def total(self) -> Accumulator:
        if self.statistics:
            return self.statistics
        return self.sample.rows.accumulated(QRAccumulator if self.tiny_ridge else GramAccumulator)

    def widened(self, columns: Integers, classes: int) -> Self:
        """A copy for more classes, among which the present ones are at these rising columns."""
        statistics, counts = self.statistics and self.statistics.widened(columns, classes), self.counts
        if counts is not None:
            lengths = np.zeros(classes + 2, np.int64)
            lengths[np.append(columns, classes) + 1] = np.diff(counts.indptr)
            counts = csr_array(
                (counts.data, counts.indices, np.cumsum(lengths)), (classes + 1, counts.shape[1])
            )
        return replace(
            self, sample=self.sample.widened(columns, classes), statistics=statistics, counts=counts
        )

    def _bounded(self) -> Self:
        if len(self.sample) <= max(SAMPLE_ROWS, self.sample.features.shape[1]):
            return self
        return replace(self, sample=self.sample.head(), statistics=self.total())


@dataclass(frozen=True)
class KeptRows:
    """What an updatable text model keeps of its training rows, and of any validation rows."""

    summary: Summary
    validation: Sample | None


def class_counts(grams: csr_array, targets: Floats | csr_array, weights: Floats) -> csr_array:
    """(classes + 1, columns of `grams`), with a last row for the texts that have no label."""
    unlabelled = np.maximum(0, 1 - targets.sum(axis=1)).round(6)[:, None]
    shares = scipy.sparse.hstack([csr_array(targets), csr_array(unlabelled)], "csr") * weights[:, None]
    # Sparse products take time and memory for every column, and most buckets are empty.
    used, columns = np.unique(grams.indices, return_inverse=True)
    counts = csr_array(shares.T, dtype=np.float32) @ csr_array(
        (grams.data, columns, grams.indptr), (len(weights), len(used))
    )
    counts.sort_indices()
    return csr_array((counts.data, used[counts.indices], counts.indptr), (counts.shape[0], grams.shape[1]))


def _pruned(counts: csr_array) -> csr_array:
    if counts.nnz > MOST_COUNTS:
        counts.data[counts.data <= np.median(counts.data)] = 0
        counts.eliminate_zeros()
    return counts
