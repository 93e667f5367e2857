"""The heads that read a text's features. Each is linear, so that after the vote they add up to one."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.core.classifier import FEW_EXAMPLES
from echowell.readout import held_out
from echowell.readout.accumulators import GramAccumulator
from echowell.readout.linear import Linear
from echowell.readout.row_readout import Rows
from echowell.readout.row_summary import Summary

# As a share of the mean eigenvalue, where there are too few examples to leave one out.
RIDGE_FOR_FEW = 0.03
# In a class's mean, its name counts as this many rows.
NAME_ROWS = 5.0


class Head(NamedTuple):
    linear: Linear
    scores: Floats
    """For the held-out rows, without having learnt from them."""


class Split(NamedTuple):
    """What a head learns from, and the rows on which it is judged."""

    summary: Summary
    held: Rows
    included: bool
    """Whether the held rows are in the summary, so that each must be left out in turn."""
    rejoining: Summary | None
    """Rows to learn from too, once the held-out scores are known."""

    def whole(self) -> Summary:
        """The summary of all the rows. `summary` may be changed in place."""
        return self.summary if self.rejoining is None else self.summary.plus(self.rejoining)


def by_ridge(
    split: Split, ridge: float | None, loss: Callable[[Floats], float], guess: Linear | None, shrinks: bool
) -> tuple[list[Head], float, Summary]:
    """The ridge readout, its ridge, and the summary of all the rows.

    Given a `guess` at the scores, a second head is the part of that guess which the rows leave open: the
    guess, less what the same ridge learns of it. It fades as rows come, and is dropped once they outnumber
    the features. If the choice of the ridge `shrinks`, a few rows cannot take it far from the usual one.
    """
    summary, held = split.summary, split.held
    rows, classes, holds_all = summary.sample.rows, held.targets.shape[1], summary.statistics is None
    whole = split.whole() if holds_all else None
    guess = guess if whole and whole.statistics is None else None

    def with_guess(own: Rows) -> Rows:
        return own._replace(targets=np.hstack([own.targets, guess(own.features)])) if guess else own

    if holds_all and rows.is_wide:
        predictions = held_out.from_rows(with_guess(rows), with_guess(held), included=split.included)
    else:
        statistics = replace(summary.sample, targets=with_guess(rows).targets) if guess else summary.sample
        total = replace(summary, sample=statistics).total()
        predictions = held_out.from_statistics(total, with_guess(held), included=split.included)
    if ridge is None:
        few = split.included and holds_all and (rows.targets > 0).sum(axis=0).max() <= FEW_EXAMPLES
        stiffness = shrinks / len(held.weights)
        ridge = RIDGE_FOR_FEW * predictions.scale
        ridge = ridge if few else predictions.best_ridge(lambda own: loss(own[:, :classes]), stiffness)
    scores, whole = predictions.at(ridge), whole or split.whole()
    linear = whole.statistics.solve(ridge) if whole.statistics else with_guess(whole.sample.rows).solve(ridge)

    heads = [Head(Linear(linear.weights[:, :classes], linear.intercept[:classes]), scores[:, :classes])]
    if guess:
        rest = Linear(guess.weights - linear.weights[:, classes:], -linear.intercept[classes:])
        heads.append(Head(rest, guess(held.features) - scores[:, classes:]))
    return heads, ridge, whole


class ClassMeans(NamedTuple):
    """Scores a text by how far it lies towards each class's mean, seen from the mean of all the rows.

    Unlike a ridge readout, it treats a class of three rows like one of three hundred.
    """

    columns: Integers
    weight: float
    centre: Floats
    shares: Floats
    """Each class's share of the rows."""
    sums: Floats
    """(columns, classes): the weighted sum of the class's rows about the centre, and of its name."""
    spread: float
    """A row's root mean square distance from the centre."""
    floor: float
    """Added to a sum's squared length, so that one which is only rounding counts for nothing."""

    @classmethod
    def of(cls, summary: Summary, columns: Integers, names: Floats) -> "ClassMeans":
        weight, statistics = summary.weight, summary.statistics
        centre: Floats
        shares: Floats
        sums: Floats
        if statistics is None:
            features, targets, weights = summary.sample.rows
            centre, shares = weights @ features[:, columns] / weight, weights @ targets / weight
            centred = features[:, columns] - centre
            sums, squares = centred.T @ (targets * weights[:, None]), (weights @ np.square(centred)).sum()
        else:
            upper, labels = statistics.triangle, slice(statistics.features, None)
            centre, shares = statistics.mean[columns], statistics.mean[labels]
            is_gram = isinstance(statistics, GramAccumulator)
            sums = upper[columns, labels] if is_gram else upper[:, columns].T @ upper[:, labels]
            squares = statistics.squares()[columns].sum()
        row = weight / summary.rows
        spread = max(float(np.sqrt(squares / weight)), 1e-3 * float(np.linalg.norm(centre))) or 1.0
        sums = sums + NAME_ROWS * row * names.T
        return cls(columns, weight, centre, shares, sums, spread, (0.01 * row * spread) ** 2)

    def linear(self, features: int) -> Linear:
        weights = np.zeros((features, len(self.shares)))
        weights[self.columns] = self.sums / np.sqrt(self._squares + self.floor) / self.spread
        return Linear(weights, -self.centre @ weights[self.columns])

    def held_out(self, rows: Rows, included: bool) -> Floats:
        """Rows that are `included` are each taken out of the sums and of the centre, exactly."""
        centred, weights = rows.features[:, self.columns] - self.centre, rows.weights[:, None] * included
        products, squares = centred @ self.sums, np.square(centred).sum(axis=1, keepdims=True)
        stretch = self.weight / np.maximum(self.weight - weights, 1e-9 * self.weight)
        own = stretch * weights * (rows.targets - self.shares)
        lengths = np.maximum(self._squares - 2 * own * products + np.square(own) * squares, 0)
        scores = stretch * (products - own * squares) / np.sqrt(lengths + self.floor) / self.spread
        return np.where(stretch < 1e7, scores, 0)

    @property
    def _squares(self) -> Floats:
        return np.asarray(np.square(self.sums).sum(axis=0))
