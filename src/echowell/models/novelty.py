"""How unlike the training rows a row is.

    strangeness = - a * (cosine to the nearest prototype) - b * (top score)

A row can score high only by chance, or lie near the training rows and yet between their classes, so each
term catches what the other misses. Novelty is the share of held-out rows that are less strange.
"""

from dataclasses import dataclass

import numpy as np

from echowell.arrays import Floats, Integers


@dataclass(frozen=True)
class View:
    """A few hundred of a model's features, as points on a sphere. Like rows have a large cosine."""

    columns: Integers
    mean: Floats
    spread: Floats
    lift: float
    """A last coordinate that all rows share. With it, a row far from the mean is unlike any near it."""

    def points(self, values: Floats) -> Floats:
        """From the (rows, columns) values of those features."""
        return unit(np.column_stack([(values - self.mean) / self.spread, np.full(len(values), self.lift)]))


@dataclass(frozen=True)
class Novelty:
    view: View
    prototypes: Floats
    """Points, each the mean direction of a cluster of training rows."""
    factors: Floats
    """a and b: each term's weight over its spread among the held-out rows."""
    highest_score: float
    """A higher score counts as this. It comes of extrapolating, and is no sign that a row is familiar."""
    marks: Floats
    """The strangeness of the held-out rows, at evenly spaced quantiles."""

    def __call__(self, values: Floats, scores: Floats) -> Floats:
        """From 0 to 1, given the values of the view's features and the scores of the classes."""
        strangeness = self.strangeness(nearness(self.view.points(values), self.prototypes), scores)
        step = 1 / (len(self.marks) + 1)
        shares = np.interp(strangeness, self.marks, step * np.arange(1, len(self.marks) + 1))
        # Rows beyond all the held-out ones keep their order.
        beyond = strangeness - np.clip(strangeness, self.marks[0], self.marks[-1])
        return np.asarray(shares + step * beyond / (1 + np.abs(beyond)))

    def strangeness(self, near: Floats, scores: Floats) -> Floats:
        return np.asarray(-self.factors @ [near, np.minimum(scores.max(axis=1), self.highest_score)])


def nearness(points: Floats, prototypes: Floats) -> Floats:
    return np.asarray((points @ prototypes.T).max(axis=1))


def unit(rows: Floats) -> Floats:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.maximum(lengths, np.finfo(np.float32).tiny), np.float32)
