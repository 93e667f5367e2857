"""How unlike the training rows a row is.

    strangeness = - a * (cosine to the nearest prototype) - b * (top score)

A row can score high only by chance, or lie near the training rows and yet between their classes, so each
term catches what the other misses. Novelty is the share of held-out rows that are less strange.
"""

from dataclasses import dataclass, replace

import numpy as np

from echowell.arrays import Floats, Integers

MOST_COLUMNS, MOST_PROTOTYPES, MOST_MARKS = 384, 256, 199
# A prototype stands for about five rows, and never for so few that it would reveal a training row.
ROWS_EACH, FEWEST_ROWS = 5, 3
# The top score has a weight of 1.
NEARNESS_WEIGHT = 0.7
ROUNDS, FOLDS, ENOUGH_ROWS = 3, 5, 800
# Copies tie, and rounding must not decide: cosines this close are equal, and the marks span at least this.
EQUAL_COSINES, LEAST_SPAN = 1e-5, 0.05


@dataclass(frozen=True)
class View:
    """A few hundred of a model's features, as points on a sphere. Similar rows have a large cosine."""

    columns: Integers
    mean: Floats
    spread: Floats
    lift: float
    """A last coordinate that all rows share. It sets rows far from the mean apart from rows near it."""

    def points(self, values: Floats) -> Floats:
        """The points for the (rows, columns) values of the view's features."""
        return unit(np.column_stack([(values - self.mean) / self.spread, np.full(len(values), self.lift)]))


@dataclass(frozen=True)
class Novelty:
    view: View
    prototypes: Floats
    """Points, each the mean direction of a cluster of training rows."""
    factors: Floats
    """a and b: each term's weight over its spread among the held-out rows."""
    highest_score: float
    """Scores are capped here. A higher score comes of extrapolating, and does not make a row familiar."""
    marks: Floats
    """The strangeness of the held-out rows, at evenly spaced quantiles."""

    def __call__(self, values: Floats, scores: Floats) -> Floats:
        """Each row's novelty from 0 to 1, given the view's features and the scores of the classes."""
        strangeness = self.strangeness(nearness(self.view.points(values), self.prototypes), scores)
        step = 1 / (len(self.marks) + 1)
        shares = np.interp(strangeness, self.marks, step * np.arange(1, len(self.marks) + 1))
        # Rows beyond all the held-out rows keep their order.
        beyond = strangeness - np.clip(strangeness, self.marks[0], self.marks[-1])
        return np.asarray(shares + step * beyond / (1 + np.abs(beyond)))

    def strangeness(self, near: Floats, scores: Floats) -> Floats:
        return np.asarray(-self.factors @ [near, np.minimum(scores.max(axis=1), self.highest_score)])


def nearness(points: Floats, prototypes: Floats) -> Floats:
    return np.asarray((points @ prototypes.T).max(axis=1))


def unit(rows: Floats) -> Floats:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.maximum(lengths, np.finfo(np.float32).tiny), np.float32)


def spaced_columns(features: int) -> Integers:
    """A fixed random sample of the features. A regular stride could miss whole poolings."""
    return np.sort(np.random.default_rng(0).permutation(features)[:MOST_COLUMNS])


def standardised_view(columns: Integers, values: Floats) -> View:
    """A view that standardises the features, given their (rows, columns) `values`."""
    mean, spread = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
    is_constant = spread <= 1e-6 * np.abs(mean)
    return View(columns, mean, np.where(is_constant, np.inf, spread), float(np.sqrt(len(columns))))


def fit_novelty(view: View, learnt: Floats, held: Floats | None, scores: Floats) -> Novelty:
    """`learnt` and `held` are values of the view's features, and `scores` are the held-out rows'.

    Without `held`, the learnt rows were each left out in turn.
    """
    points = view.points(learnt)
    prototypes = _prototypes(points)
    if held is not None:
        near = nearness(view.points(held), prototypes)
    elif len(points) == 1:
        near = np.ones(1)
    else:
        # A cluster forms around its own rows, so it is not enough to take a row out of its cluster's mean.
        folds = np.random.default_rng(0).permutation(len(points)) % FOLDS
        used = np.unique(folds)[: -(-ENOUGH_ROWS * FOLDS // len(points))]
        near = np.hstack([nearness(points[folds == at], _prototypes(points[folds != at])) for at in used])
        scores = np.concatenate([scores[folds == at] for at in used])
    top = scores.max(axis=1)
    factors = np.array([NEARNESS_WEIGHT, 1]) / np.maximum([near.std(), top.std()], 1e-3)
    novelty = Novelty(view, prototypes, factors, float(np.quantile(top, 0.75)), np.zeros(1))
    count = min(len(near), MOST_MARKS)
    levels = np.arange(1, count + 1) / (count + 1)
    marks = np.quantile(novelty.strangeness(near, scores), levels, method="weibull")
    return replace(novelty, marks=np.maximum.accumulate(marks - LEAST_SPAN * levels) + LEAST_SPAN * levels)


def _prototypes(points: Floats) -> Floats:
    """Spherical k-means. scikit-learn's would start OpenMP's threads, after which a fork can hang."""
    count = min(MOST_PROTOTYPES, max(1, len(points) // ROWS_EACH))
    centres = points[np.random.default_rng(0).permutation(len(points))[:count]]
    for _ in range(ROUNDS):
        cosines = points @ centres.T
        owners = (cosines >= cosines.max(axis=1, keepdims=True) - EQUAL_COSINES).argmax(axis=1)
        kept = np.flatnonzero(np.bincount(owners) >= min(FEWEST_ROWS, len(points)))
        centres = unit((owners == kept[:, None]).astype(np.float32) @ points)
    return centres
