"""Fitting the head of n-grams: by ridge, in several passes over the rows, or from counts that can be updated.

Each way gives the model of all rows, and scores for the held-out rows from models that never saw them.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import add, iadd
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from echowell.arrays import NONE, Array, Floats, Integers
from echowell.readout.algebra import solve_by_passes
from echowell.readout.row_summary import class_counts
from echowell.runtime import progress
from echowell.runtime.shards import Shards
from echowell.text.embeddings import TINY, ngrams
from echowell.text.ledger import Split
from echowell.text.model import NgramModel, restricted

# The ridge, for rows of weight 1 and length 1; and the largest share of the rows in a fold.
RIDGE, FOLD_SHARE = 0.5, 0.2
# With more distinct n-grams than this, an n-gram that occurs only once is dropped as noise.
FEW_NGRAMS = 30_000
# The vocabulary is pruned to the commonest n-grams: so many, or fewer so that the weights fit.
MOST_NGRAMS, MOST_WEIGHTS = 2**19, 2**23
# An n-gram's classes are smoothed by this many imagined rows with the usual mix of classes.
IMAGINED_ROWS = 2.0
# An n-gram's scale grows as this power of how much it tells about the class, from this floor.
TELLING_POWER, LEAST_TELLING = 0.25, 0.02
SHORTEST = 1e-6  # The squared length of a row that has no known n-gram.

LeftOut = tuple[int, int]
"""The least and the greatest hash of the training rows to leave out."""
NO_ROWS: LeftOut = 1, 0
Fitted = tuple[NgramModel, Floats]


class Shard(NamedTuple):
    """A batch with its n-grams in place of its texts."""

    grams: csr_array
    targets: csr_array
    weights: Floats
    keys: Array
    """The hashes of the groups, or else of the texts."""
    personal: Integers
    """The buckets that come from numbers and addresses, if the batch has few n-grams."""

    def weights_without(self, left_out: LeftOut) -> Floats:
        return self.weights * ((self.keys < left_out[0]) | (self.keys > left_out[1]))


@progress.stage("Fitting n-grams")
def by_ridge(batches: Shards[Any], to_shard: Callable[[Any], Shard], split: Split, last_group: int) -> Fitted:
    """Ridge regression. If the `split` holds out groups, their hashes go up to `last_group`."""
    shards, held = batches.map(to_shard), split.held
    totals = shards.total(_frequencies, add, threaded=True)
    buckets, counts = totals.indices, totals.data
    are_few = len(buckets) <= FEW_NGRAMS
    personal = shards.total(lambda own: own.personal, np.union1d) if are_few else NONE
    is_kept = (counts > 1) | (are_few and ~np.isin(buckets, personal))
    vocabulary = commonest(buckets[is_kept], counts[is_kept], held.targets.shape[1])
    # Without a held-out row that has one of these, it would occur once and be dropped too.
    pairs = np.intersect1d(buckets[counts == 2], personal, assume_unique=True)
    del totals, buckets, counts
    shards = shards.map(lambda own: own._replace(grams=restricted(own.grams, vocabulary)))
    final = _solved(shards, vocabulary, NO_ROWS, NONE)
    assert held.ngrams is not None
    if not split.included:
        unseen = final if split.rest is split.whole else _solved(shards, vocabulary, (0, last_group), pairs)
        return final, unseen.scores(held.ngrams)
    scores = np.empty_like(held.targets)
    for rows in _folds(split):
        left_out = int(held.keys[rows[0]]), int(held.keys[rows[-1]])
        scores[rows] = _solved(shards, vocabulary, left_out, pairs).scores(held.ngrams[rows])
    return final, scores


def by_counts(split: Split) -> Fitted | None:
    """Naive Bayes, if the rows' n-grams have been counted."""
    summary, held = split.whole, split.held
    if summary.counts is None or held.ngrams is None:
        return None
    mean_weight, classes = summary.weight / summary.rows, held.targets.shape[1]
    totals = np.zeros(ngrams.BUCKETS, np.float32)
    np.add.at(totals, summary.counts.indices, summary.counts.data / np.float32(mean_weight))
    buckets = np.flatnonzero(totals >= TINY)
    vocabulary = commonest(buckets, totals[buckets], classes)

    def model(counts: csr_array, less: csr_array | None = None) -> NgramModel:
        table = restricted(counts, vocabulary).toarray().T
        if less is not None:
            rest = table - restricted(less, vocabulary).toarray().T
            table = rest * (rest > 1e-5 * table)  # Less is only the rounding of a count that has gone.
        scales, odds = evidence(table / mean_weight, summary.rows)
        return NgramModel(vocabulary, scales, odds, np.zeros(classes))

    if not split.included:
        return model(summary.counts), model(split.rest.counts).scores(held.ngrams)
    scores = np.empty_like(held.targets)
    for rows in _folds(split):
        own = class_counts(held.ngrams[rows], held.targets[rows], held.weights[rows])
        scores[rows] = model(summary.counts, less=own).scores(held.ngrams[rows])
    return model(summary.counts), scores


def _folds(split: Split) -> list[Integers]:
    """The held rows in runs, each of which is left out in turn."""
    count = math.ceil(len(split.held) / (FOLD_SHARE * split.whole.distinct_texts))
    return np.array_split(np.arange(len(split.held)), min(count, len(split.held)))


def _solved(shards: Shards[Shard], vocabulary: Integers, left_out: LeftOut, ignored: Integers) -> NgramModel:
    total = partial(shards.total, add=_add, threaded=True)
    counts, target_sums, weight = total(partial(_counts, left_out))
    scales = np.where(np.isin(vocabulary, ignored), 0, evidence(counts, weight)[0])[:, None]
    squares, weight = np.square(scales), max(weight, TINY)
    del counts
    cross, sums = (scales * part for part in total(partial(_cross, left_out, squares)))
    mean, target_mean = sums[:, 0] / np.float32(weight), (target_sums / weight).astype(np.float32)
    cross -= sums * target_mean

    def gram_times(direction: Floats) -> Floats:
        # The squared scales ride along as a column, so that one product also gives each row's length.
        (product,) = total(partial(_product, left_out, np.hstack([scales * direction, squares])))
        return np.asarray(scales * product - sums * (mean @ direction))

    weights = solve_by_passes(gram_times, cross, RIDGE)
    return NgramModel(vocabulary, scales[:, 0], weights, (target_mean - mean @ weights).astype(float))


def _counts(left_out: LeftOut, shard: Shard) -> list[Any]:
    weights = shard.weights_without(left_out)
    targets = shard.targets.toarray() * weights[:, None]
    unlabelled = np.maximum(0, weights - targets.sum(axis=1))
    counts = shard.grams.T @ np.column_stack([targets, unlabelled])
    return [counts, targets.sum(axis=0, dtype=float), weights.sum(dtype=float)]


def _cross(left_out: LeftOut, squares: Floats, shard: Shard) -> list[Floats]:
    factors = shard.weights_without(left_out)[:, None] / np.sqrt(np.maximum(shard.grams @ squares, SHORTEST))
    return [shard.grams.T @ (shard.targets.toarray() * factors), shard.grams.T @ factors]


def _product(left_out: LeftOut, columns: Floats, shard: Shard) -> list[Floats]:
    rows, weights = shard.grams @ columns, shard.weights_without(left_out)[:, None]
    return [shard.grams.T @ (rows[:, :-1] * (weights / np.maximum(rows[:, -1:], SHORTEST)))]


def _add(total: list[Any], more: list[Any]) -> list[Any]:
    return list(map(iadd, total, more))


def _frequencies(shard: Shard) -> csr_array:
    """(1, buckets): how many rows have each n-gram."""
    buckets, counts = np.unique(shard.grams.indices, return_counts=True)
    starts = np.array([0, len(buckets)], np.int32)
    return csr_array((counts.astype(np.int32), buckets, starts), (1, ngrams.BUCKETS))


def commonest(buckets: Integers, totals: Array, classes: int) -> Integers:
    """As many of the buckets with the greatest totals as there is room for, in rising order."""
    room = min(MOST_NGRAMS, MOST_WEIGHTS // classes)
    return np.sort(buckets[np.argsort(-totals, kind="stable")[:room]]).astype(np.int32)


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
