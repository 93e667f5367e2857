"""Which n-grams a model knows, and how much each of them counts."""

import numpy as np
from scipy.special import xlogy

from echowell.arrays import Floats, Integers
from echowell.models.ngram_model import TINY

# The vocabulary is pruned to the commonest n-grams: so many, or fewer so that the weights fit.
MOST_NGRAMS, MOST_WEIGHTS = 2**19, 2**23
# An n-gram's classes are smoothed by this many imagined rows with the usual mix of classes.
IMAGINED_ROWS = 2.0
# An n-gram's scale grows as this power of how much it tells about the class, from this floor.
TELLING_POWER, LEAST_TELLING = 0.25, 0.02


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
