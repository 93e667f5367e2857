"""Fitting the head of n-grams: by ridge, in several passes over the rows, or from counts that can be updated.

Each way gives the model of all rows, and scores for the held-out rows from models that never saw them.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from echowell.arrays import NONE, Array, Floats, Integers
from echowell.readout.algebra import solve_by_passes
from echowell.readout.ridge import choose_ridge
from echowell.readout.row_summary import Sample, Summary, class_counts
from echowell.runtime import progress
from echowell.runtime.shards import Shards
from echowell.text.direct_features import TINY
from echowell.text.embeddings import ngrams
from echowell.text.model import NgramModel, restricted

# The ridges to try, for rows of weight 1 and length 1; and the largest share of the rows in a fold.
RIDGES, FOLD_SHARE = (0.5, 2.0), 0.2
# With more distinct n-grams than this, an n-gram that occurs only once is dropped as noise.
FEW_NGRAMS = 30_000
# The vocabulary is pruned to the commonest n-grams: so many, or fewer so that the weights fit.
MOST_NGRAMS, MOST_WEIGHTS = 2**19, 2**23
# An n-gram's classes are smoothed by this many imagined rows with the usual mix of classes.
IMAGINED_ROWS = 2.0
# An n-gram's scale grows as this power of how much it tells about the class, from this floor.
TELLING_POWER, LEAST_TELLING = 0.25, 0.02

Solver = Callable[[float], NgramModel]
LeftOut = tuple[int, int] | None
"""The least and the greatest hash of the training rows to leave out."""


class Fold(NamedTuple):
    """Some held-out rows, and the training rows to leave out when scoring them."""

    scored: slice
    left_out: LeftOut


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
        if left_out is None:
            return self.weights
        return self.weights * ((self.keys < left_out[0]) | (self.keys > left_out[1]))


def folds_of(sample: Sample, rows: int) -> list[Fold]:
    """Folds for a sample that is itself among the rows."""
    count = min(len(sample), math.ceil(len(sample) / (FOLD_SHARE * rows)))
    parts = np.array_split(np.arange(len(sample)), count)
    return [
        Fold(slice(part[0], part[-1] + 1), (int(sample.keys[part[0]]), int(sample.keys[part[-1]])))
        for part in parts
    ]


@progress.stage("Fitting n-grams")
def by_ridge(
    read: Callable[[], Shards[Shard]], held: Sample, folds: list[Fold], loss: Callable[[Floats], float]
) -> tuple[NgramModel, Floats]:
    """Ridge regression, tuned on the first fold of the `held` rows, whose scores `loss` judges."""
    shards = read()
    totals = _dense(shards.total(_frequencies, _add_frequencies, threaded=True))
    are_few = np.count_nonzero(totals) <= FEW_NGRAMS
    personal = shards.total(lambda own: own.personal, np.union1d) if are_few else NONE
    totals[personal[totals[personal] == 1]] = 0
    pairs = personal[totals[personal] == 2]  # Without a held-out row that has one, it would be dropped too.
    vocabulary = commonest(totals, 1 if are_few else 2, held.targets.shape[1])
    del totals
    shards = shards.map(lambda own: own._replace(grams=restricted(own.grams, vocabulary)))
    grams, scores = held.ngrams, np.empty_like(held.targets)
    assert grams is not None

    rows, left_out = folds[0]
    solve = cache(_solver(shards, vocabulary, left_out, pairs if left_out else NONE))
    ridge = choose_ridge(RIDGES, lambda ridge: loss(solve(ridge).scores(grams[rows]))).ridge
    model = solve(ridge)
    solve.cache_clear()
    scores[rows] = model.scores(grams[rows])
    for rows, own in folds[1:]:
        scores[rows] = _solver(shards, vocabulary, own, pairs)(ridge).scores(grams[rows])
    return model if left_out is None else _solver(shards, vocabulary, None, NONE)(ridge), scores


def by_counts(
    summary: Summary, unseen: Summary | None, held: Sample, folds: list[Fold]
) -> tuple[NgramModel, Floats]:
    """Naive Bayes. `unseen` is the summary without the held-out rows, unless they are its own sample."""
    assert summary.counts is not None
    assert held.ngrams is not None
    mean_weight, classes = summary.weight / summary.rows, held.targets.shape[1]
    totals = np.zeros(ngrams.BUCKETS, np.float32)
    np.add.at(totals, summary.counts.indices, summary.counts.data / np.float32(mean_weight))
    vocabulary = commonest(totals, TINY, classes)

    def model(counts: csr_array, less: csr_array | None = None) -> NgramModel:
        table = restricted(counts, vocabulary).toarray().T
        if less is not None:
            rest = table - restricted(less, vocabulary).toarray().T
            table = rest * (rest > 1e-5 * table)  # Less is only the rounding of a count that has gone.
        scales, odds = evidence(table / mean_weight, summary.rows)
        return NgramModel(vocabulary, scales, odds, np.zeros(classes))

    if unseen is not None:
        return model(summary.counts), model(unseen.counts).scores(held.ngrams)
    scores = np.empty_like(held.targets)
    for rows, _ in folds:
        own = class_counts(held.ngrams[rows], held.targets[rows], held.weights[rows])
        scores[rows] = model(summary.counts, less=own).scores(held.ngrams[rows])
    return model(summary.counts), scores


def _solver(shards: Shards[Shard], vocabulary: Integers, left_out: LeftOut, ignored: Integers) -> Solver:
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

    def solve(ridge: float) -> NgramModel:
        weights = solve_by_passes(gram_times, cross, ridge)
        return NgramModel(vocabulary, scales[:, 0], weights, (target_mean - mean @ weights).astype(float))

    return solve


def _counts(left_out: LeftOut, shard: Shard) -> list[Any]:
    weights = shard.weights_without(left_out)
    targets = shard.targets.toarray() * weights[:, None]
    unlabelled = np.maximum(0, weights - targets.sum(axis=1))
    counts = shard.grams.T @ np.column_stack([targets, unlabelled])
    return [counts, targets.sum(axis=0, dtype=float), weights.sum(dtype=float)]


def _cross(left_out: LeftOut, squares: Floats, shard: Shard) -> list[Floats]:
    factors = shard.weights_without(left_out)[:, None] * np.sqrt(_inverse(shard.grams @ squares))
    return [shard.grams.T @ (shard.targets.toarray() * factors), shard.grams.T @ factors]


def _product(left_out: LeftOut, columns: Floats, shard: Shard) -> list[Floats]:
    rows, weights = shard.grams @ columns, shard.weights_without(left_out)[:, None]
    return [shard.grams.T @ (rows[:, :-1] * (weights * _inverse(rows[:, -1:])))]


def _inverse(values: Floats) -> Floats:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _add(total: list[Any], more: list[Any]) -> list[Any]:
    for index, part in enumerate(more):
        total[index] += part
    return total


def _frequencies(shard: Shard) -> Any:
    return tuple(np.unique(shard.grams.indices, return_counts=True))


def _add_frequencies(total: Any, more: Any) -> Integers:
    """Add shards' (buckets, counts) or earlier sums. A sum counts every bucket, so its size is fixed."""
    dense = _dense(total)
    buckets, counts = more if isinstance(more, tuple) else (slice(None), more)
    dense[buckets] += counts
    return dense


def _dense(frequencies: Any) -> Integers:
    if not isinstance(frequencies, tuple):
        return np.asarray(frequencies)
    return _add_frequencies(np.zeros(ngrams.BUCKETS, np.int32), frequencies)


def commonest(totals: Floats | Integers, least: float, classes: int) -> Integers:
    """The buckets whose `totals` reach `least`, or as many of the commonest as there is room for."""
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
