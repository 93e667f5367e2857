"""All that the readout needs of any number of rows. Summaries add up, and one can be taken out of another."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.readout.accumulators import Accumulator, GramAccumulator, QRAccumulator
from echowell.readout.algebra import add_gram
from echowell.readout.row_readout import Rows

# The ridge, the n-grams' share and the probabilities are fitted to this many rows, each left out in turn.
SAMPLE_ROWS = 2000
# A few more are kept, to take the places of any that are forgotten.
KEPT_ROWS = 2500
# Beyond this many counts of n-grams, the smaller half or more is dropped.
MOST_COUNTS = 2**22
# A model of more distinct rows than this keeps no ledger of them.
MOST_ENTRIES = 2**20

Featuriser = Callable[[Integers], tuple[Floats, csr_array | None]]
"""Gives the features and the n-grams of the rows at these positions."""
# Less than this share of a sum is what rounding leaves after a subtraction.
ROUNDING = 1e-5


@dataclass(frozen=True)
class Sample:
    """Distinct texts in the order of their hashes, so that the first few are a fair sample of them all.

    The copies of a text are one row, with their total weight and mean target. Merging them leaves the
    readout as it is, and no copy stays in when the text is left out.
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
        return self.where(np.arange(len(self)) < count)

    def where(self, chosen: Booleans) -> Self:
        if chosen.all():
            return self
        rows = np.flatnonzero(chosen)
        arrays = (array[rows] for array in (self.keys, self.features, self.targets, self.weights))
        return type(self)(*arrays, None if self.ngrams is None else self.ngrams[rows])  # type: ignore[call-arg]

    def plus(self, other: Self) -> Self:
        def featurise(rows: Integers) -> tuple[Floats, csr_array | None]:
            both = None if self.ngrams is None else scipy.sparse.vstack([self.ngrams, other.ngrams], "csr")
            return np.vstack([self.features, other.features])[rows], None if both is None else both[rows]

        keys, weights = np.append(self.keys, other.keys), np.append(self.weights, other.weights)
        return self.of(keys, np.vstack([self.targets, other.targets]), weights, featurise)

    def widened(self, columns: Integers, classes: int) -> Self:
        """The same rows with targets for `classes` classes. The present classes move to `columns`."""
        targets = np.zeros((len(self), classes))
        targets[:, columns] = self.targets
        return replace(self, targets=targets)


@dataclass(frozen=True)
class Summary:
    rows: int
    sample: Sample
    """All the rows until they outnumber both `KEPT_ROWS` and the features; then the first `KEPT_ROWS`."""
    statistics: Accumulator | None
    """The statistics of every row, once the sample no longer holds them all."""
    counts: csr_array | None
    """(classes + 1, buckets): each n-gram's weight in each class, and in rows that have none."""
    tiny_ridge: bool
    """Whether the statistics are a QR factor, which a ridge near 0 needs."""
    complete_counts: bool = False
    """Whether it is known that no count has been dropped."""
    whole: bool = field(default=False, metadata={"saved": False})
    """Whether the sample is to hold every row, however many. Such a summary is never saved."""

    @classmethod
    def of(cls, rows: int, sample: Sample, *, counted: bool, tiny_ridge: bool, whole: bool = False) -> Self:
        counts = class_counts(sample.ngrams, sample.targets, sample.weights) if counted else None
        return cls(rows, sample, None, counts, tiny_ridge, complete_counts=True, whole=whole)._bounded()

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
        keys = self.sample.keys[:SAMPLE_ROWS]
        return len(self.sample) if self.statistics is None else len(keys) * 2**64 // int(keys[-1] | 1)

    def plus(self, other: Self) -> Self:
        """The summary of the rows of both. To save a copy, `self.statistics` may be changed in place."""
        counts = None if self.counts is None else self.counts + other.counts
        complete = self.complete_counts and other.complete_counts
        if counts is not None and counts.nnz > MOST_COUNTS:
            counts.data[counts.data <= np.median(counts.data)] = 0
            counts.eliminate_zeros()
            complete = False
        both = replace(self, rows=self.rows + other.rows, counts=counts, complete_counts=complete)
        if self.statistics and other.statistics:
            statistics = self.total().merged(other.total())
        elif self.statistics:
            statistics = self.statistics.add(*other.sample.rows)
        elif other.statistics:
            statistics = deepcopy(other.statistics).add(*self.sample.rows)
        else:
            return replace(both, sample=self.sample.plus(other.sample))._bounded()
        sample = self.sample.head(KEPT_ROWS).plus(other.sample.head(KEPT_ROWS)).head(KEPT_ROWS)
        # A sample holds every row up to its last hash, even after some were forgotten.
        last = min(each.sample.keys[-1] for each in (self, other) if each.statistics)
        return replace(both, sample=sample.where(sample.keys <= last), statistics=statistics)

    def total(self) -> Accumulator:
        if self.statistics:
            return self.statistics
        return self.sample.rows.accumulated(QRAccumulator if self.tiny_ridge else GramAccumulator)

    def widened(self, columns: Integers, classes: int) -> Self:
        """A copy for more classes, in which the present classes are at the rising `columns`."""
        statistics, counts = self.statistics and self.statistics.widened(columns, classes), self.counts
        if counts is not None:
            lengths = np.zeros(classes + 2, np.int64)
            lengths[np.append(columns, classes) + 1] = np.diff(counts.indptr)
            starts = np.cumsum(lengths)
            counts = csr_array((counts.data, counts.indices, starts), (classes + 1, counts.shape[1]))
        sample = self.sample.widened(columns, classes)
        return replace(self, sample=sample, statistics=statistics, counts=counts)

    def _bounded(self) -> Self:
        if self.whole or len(self.sample) <= max(KEPT_ROWS, self.sample.features.shape[1]):
            return self
        return replace(self, sample=self.sample.head(KEPT_ROWS), statistics=self.total())


@dataclass(frozen=True)
class KeptRows:
    """What an updatable text model keeps of its training rows, and of any validation rows."""

    summary: Summary
    validation: Sample | None
    ledger: Sample | None = None
    """The weight of each labelled text (with a target of 1) and of each value that a column stores (0).

    A text's two features are the first 52 bits of its group's hash and of its own.
    """


def joined_ledgers(first: Sample | None, second: Sample | None) -> Sample | None:
    both = None if first is None or second is None else first.plus(second)
    return None if len(both or ()) > MOST_ENTRIES else both


def class_counts(grams: csr_array, targets: Floats | csr_array, weights: Floats) -> csr_array:
    """(classes + 1, columns of `grams`), with a last row for the texts that have no label."""
    unlabelled = np.maximum(0, 1 - targets.sum(axis=1)).round(6)[:, None]
    shares = scipy.sparse.hstack([csr_array(targets), csr_array(unlabelled)], "csr") * weights[:, None]
    # Sparse products take time and memory for every column, and most buckets are empty.
    used, columns = np.unique(grams.indices, return_inverse=True)
    narrow = csr_array((grams.data, columns, grams.indptr), (len(weights), len(used)))
    counts = csr_array(shares.T, dtype=np.float32) @ narrow
    counts.sort_indices()
    return csr_array((counts.data, used[counts.indices], counts.indptr), (counts.shape[0], grams.shape[1]))


class NeverAddedError(Exception):
    """Some rows are not in the summary. `key` is the hash of such a row, if it is known."""

    def __init__(self, key: int | None = None) -> None:
        self.key = key


class NothingLeftError(Exception):
    """No row of the summary's sample would remain."""


def minus(summary: Summary, part: Summary) -> Summary:
    """The summary without the rows of `part`. Neither is changed."""
    # The sample holds every row up to its last hash, and can vouch for no later row.
    last = summary.sample.keys[-1] if summary.statistics else np.iinfo(np.uint64).max
    sample = sample_minus(summary.sample, part.sample.where(part.sample.keys <= last))
    if part.rows > summary.rows or (part.statistics and not summary.statistics):
        raise NeverAddedError
    counts = None if summary.counts is None else _counts_minus(summary, part)
    if not len(sample):
        raise NothingLeftError
    statistics = summary.statistics and _statistics_minus(summary.statistics, part.total())
    rows = max(summary.rows - part.rows, len(sample))
    return replace(summary, rows=rows, sample=sample, statistics=statistics, counts=counts)


def narrowed(summary: Summary, kept: Booleans) -> Summary:
    """The summary of only the `kept` classes. The others must have no rows."""
    statistics, counts = summary.statistics, summary.counts
    if statistics:
        columns = np.append(np.ones(statistics.features, bool), kept)
        upper = statistics.gram()[np.ix_(columns, columns)]
        statistics = statistics.with_gram(statistics.weight, statistics.mean[columns], upper)
    return replace(
        summary,
        sample=replace(summary.sample, targets=summary.sample.targets[:, kept]),
        statistics=statistics,
        counts=None if counts is None else counts[np.flatnonzero(np.append(kept, True))],
    )


def sample_minus(sample: Sample, part: Sample) -> Sample:
    def masses(rows: Sample) -> Floats:
        """Each text's weight with each label, and without it."""
        return np.hstack([rows.targets, 1 - rows.targets]) * rows.weights[:, None]

    places, left = np.searchsorted(sample.keys, part.keys).clip(max=len(sample) - 1), masses(sample)
    left[places] -= masses(part)
    left[np.abs(left) <= ROUNDING * sample.weights[:, None]] = 0
    for key in part.keys[(sample.keys[places] != part.keys) | (left[places] < 0).any(axis=1)]:
        raise NeverAddedError(int(key))
    with_label, without = np.hsplit(left, 2)
    totals = with_label + without
    targets = np.divide(with_label, totals, out=np.zeros_like(totals), where=totals > 0)
    return replace(sample, targets=targets, weights=totals[:, 0]).where(totals[:, 0] > 0)


def _counts_minus(summary: Summary, part: Summary) -> csr_array:
    assert summary.counts is not None
    assert part.sample.ngrams is not None
    left = csr_array(summary.counts - part.counts)
    left = csr_array(left.multiply(abs(left) > ROUNDING * summary.counts))
    if summary.complete_counts and (left.data < 0).any():
        lacking = np.isin(part.sample.ngrams.indices, left.indices[left.data < 0])
        owners = np.repeat(part.sample.keys, np.diff(part.sample.ngrams.indptr))[lacking]
        keys, shares = np.unique(owners, return_counts=True)
        raise NeverAddedError(int(keys[shares.argmax()]) if len(keys) else None)
    left.data = np.maximum(left.data, 0)
    left.eliminate_zeros()
    return left


def _statistics_minus(statistics: Accumulator, part: Accumulator) -> Accumulator:
    """For rows a and b, scatter(a + b) = scatter(a) + scatter(b) + d dᵀ w(a) w(b) / w(a + b).

    Here w is the weight, and d the difference of the two means.
    """
    weight, labels = statistics.weight - part.weight, slice(part.features, None)
    sums = statistics.weight * statistics.mean - part.weight * part.mean
    # Here rounding is that of float64, and one row may be all that is left of a million.
    sums[labels] *= np.abs(sums[labels]) > ROUNDING**2 * statistics.weight * statistics.mean[labels]
    if weight <= 0 or (sums[labels] < 0).any():
        raise NeverAddedError
    shift = (part.mean - sums / weight) * np.sqrt(weight * part.weight / statistics.weight)
    upper = statistics.gram() - add_gram(part.gram().copy(order="F"), shift[None])
    return statistics.with_gram(weight, sums / weight, upper)
