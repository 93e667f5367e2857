"""Taking rows out of a summary: the inverse of `Summary.plus`, with the checks that the rows were in it."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from echowell.arrays import Booleans, Floats
from echowell.readout.accumulators import Accumulator, GramAccumulator, QRAccumulator
from echowell.readout.algebra import add_gram
from echowell.readout.row_summary import Sample, Summary

# Less than this share of a sum is what rounding leaves after a subtraction.
ROUNDING = 1e-5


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
        gram, columns = _as_gram(statistics), np.append(np.ones(statistics.features, bool), kept)
        gram.mean, gram.triangle = gram.mean[columns], np.asfortranarray(gram.triangle[columns][:, columns])
        statistics = _like(statistics, gram)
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
    rest, weight, labels = _as_gram(statistics), statistics.weight - part.weight, slice(part.features, None)
    sums = statistics.weight * statistics.mean - part.weight * part.mean
    # Here rounding is that of float64, and one row may be all that is left of a million.
    sums[labels] *= np.abs(sums[labels]) > ROUNDING**2 * statistics.weight * statistics.mean[labels]
    if weight <= 0 or (sums[labels] < 0).any():
        raise NeverAddedError
    rest.weight, rest.mean = weight, sums / weight
    shift = (part.mean - rest.mean) * np.sqrt(weight * part.weight / statistics.weight)
    rest.triangle -= add_gram(_as_gram(part).triangle, shift[None])
    return _like(statistics, rest)


def _as_gram(statistics: Accumulator) -> GramAccumulator:
    """A copy that can be subtracted from, which a QR factor cannot."""
    if isinstance(statistics, GramAccumulator):
        return deepcopy(statistics)
    upper = add_gram(np.zeros_like(statistics.triangle), np.triu(statistics.triangle))
    return GramAccumulator(statistics.features, True, statistics.weight, statistics.mean, upper)


def _like(statistics: Accumulator, gram: GramAccumulator) -> Accumulator:
    if isinstance(statistics, GramAccumulator):
        return gram
    return QRAccumulator(gram.features, True, gram.weight, gram.mean, gram.root())
