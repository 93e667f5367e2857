"""From a summary of the rows to a model: its heads, their vote and the probabilities.

Every head that reads a text's features is linear, so after the vote they add up to a single readout.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from echowell import metrics
from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.core.classifier import FEW_EXAMPLES, fitted_classes
from echowell.core.novelty import Novelty, View, fit_novelty, spaced_columns, standardised_view
from echowell.core.outputs import Labelling, LeftOutRows, Numbers
from echowell.core.targets import ScoreRange
from echowell.errors import warn
from echowell.readout import held_out
from echowell.readout.accumulators import GramAccumulator, QRAccumulator, accumulator_for
from echowell.readout.calibration import LOG_SHARPNESS_RANGE, CrossEntropy
from echowell.readout.linear import Linear
from echowell.readout.row_readout import Rows
from echowell.readout.row_summary import Sample, Summary
from echowell.readout.voting import SquaredError, influences, vote
from echowell.runtime import limits, progress
from echowell.runtime.shards import Shards
from echowell.text import ngram_fitting
from echowell.text.direct_features import TINY
from echowell.text.features import TextFeatures
from echowell.text.label_names import by_similarity, name_features, respelt
from echowell.text.model import TextModel
from echowell.text.ngram_fitting import Fold, Shard
from echowell.text.settings import TextSettings

# The logit of each head's share of the vote, until the held-out rows show otherwise.
USUAL_VOTE = {"ridge": 0.0, "names": 0.0, "means": -0.3, "ngrams": -0.5}
RARITY_POWER = 0.2
# A regressor's predictions are stretched as if this many more rows had asked for no stretch.
STRETCH_ROWS = 10
# With this many rows for each distinct text, probabilities may be calibrated on the copies.
LEAST_COPIES = 2
# The ridge where there are too few examples for leave-one-out, as a share of the mean eigenvalue.
RIDGE_FOR_FEW = 0.03
# In a class's mean, its name counts as this many rows.
NAME_ROWS = 5.0


class Head(NamedTuple):
    linear: Linear
    scores: Floats
    """The head's scores for the held-out rows, from before it learnt from them."""


class HeldRows(NamedTuple):
    """The rows on which the ridge, the vote and the calibration are judged."""

    sample: Sample
    folds: list[Fold]
    """The folds in which the n-grams are fitted without these rows."""
    included: bool = False
    """Whether the rows are among the training rows, so that each must be left out in turn."""
    rejoining: Summary | None = None
    """Held-out groups, which are learnt from once the choices are made."""
    alike: bool = False
    """Whether the rows count alike when they are judged, whatever their weights in the readout."""

    @classmethod
    def of(cls, summary: Summary, validation: Sample | None) -> Self:
        if validation is not None:
            return cls(validation, [Fold(slice(None), None)])
        sample = summary.sample if summary.whole else summary.sample.head()
        return cls(sample, ngram_fitting.folds_of(sample, summary.distinct_texts), included=True)

    @classmethod
    def of_groups(cls, groups: Summary, largest_hash: int) -> Self:
        return cls(groups.sample.head(), [Fold(slice(None), (0, largest_hash))], rejoining=groups)

    def rejoined(self, summary: Summary) -> Summary:
        """The summary of all the rows, with any held-out groups. `summary` may be changed in place."""
        return summary if self.rejoining is None else summary.plus(self.rejoining)

    def judged(self, learnt: Booleans, multilabel: bool) -> Booleans:
        """The rows and labels to score. A label that is only learnt, or only held out, is not scored."""
        targets = self.sample.targets
        if self.included:
            return np.ones((len(targets), 1), bool)
        if multilabel:
            return np.broadcast_to(learnt & targets.any(axis=0), targets.shape)
        return np.asarray(targets[:, ~learnt].sum(axis=1, keepdims=True) == 0)


class ClassMeans(NamedTuple):
    """Scores a text by how far it lies towards each class's mean, seen from the mean of all the rows.

    Unlike a ridge readout, it treats a class of three rows like a class of three hundred.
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
    """Added to a sum's squared length, so that a sum of mere rounding counts for nothing."""

    @classmethod
    def of(cls, summary: Summary, columns: Integers, names: Floats) -> Self:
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
        """The rows' scores. Rows that are `included` are each first taken out of the sums and the centre."""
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


def solve(
    features: TextFeatures,
    classes: Array,
    labelling: Labelling,
    settings: TextSettings,
    summary: Summary,
    held: HeldRows,
    ngram_shards: Callable[[], Shards[Shard]] | None = None,
) -> tuple[TextModel, Summary]:
    """The model, and the summary of all the rows that it learnt from. `summary` may be changed in place.

    The n-grams are fitted by ridge if `ngram_shards` can give the rows again, and else from any counts.
    """
    multilabel, (_, targets, weights) = labelling != "single", held.sample.rows
    weights = np.ones_like(weights) if held.alike else weights
    judged = held.judged(summary.seen, multilabel)
    loss, fold = CrossEntropy(targets, weights, multilabel, judged), held.folds[0].scored
    descriptions = respelt(settings.descriptions, classes.tolist())
    with progress.stage("Solving the readout"):
        names = name_features(features, classes, descriptions)
        means = ClassMeans.of(summary, features.means, names) if features.direct else None
        guess, shrinks = by_similarity(features, names), features.direct is not None
        found, ridge, whole = _ridge_heads(summary, held, settings.ridge, loss, guess, shrinks)
        heads = dict(zip(("ridge", "names"), found, strict=False))
        gains: Floats = np.ones(len(classes))
        if means:
            final = means if held.rejoining is None else ClassMeans.of(whole, features.means, names)
            by_means = means.held_out(held.sample.rows, held.included)
            heads["means"] = Head(final.linear(features.size), by_means)
            gains = _rarity_gains(whole, final.shares)
    ngrams, predictions = None, [head.scores for head in heads.values()]
    if ngram_shards is not None:
        loss_of_fold = CrossEntropy(targets[fold], weights[fold], multilabel, judged[fold])
        ngrams, ngram_scores = ngram_fitting.by_ridge(ngram_shards, held.sample, held.folds, loss_of_fold)
    elif summary.counts is not None:
        unseen = None if held.included else summary
        ngrams, ngram_scores = ngram_fitting.by_counts(whole, unseen, held.sample, held.folds)
    usual = [USUAL_VOTE[name] for name in heads]
    if ngrams:
        predictions, usual = [*predictions, ngram_scores], [*usual, USUAL_VOTE["ngrams"]]

    shares = vote(predictions, loss, usual)
    scores: Floats = np.tensordot(shares, predictions, 1)
    recentring = (1 - gains) * np.average(scores, axis=0, weights=weights)
    scores = gains * scores + recentring
    novelty = _novelty_fit(features, summary, held)
    left_out = LeftOutRows(held.sample.keys, targets, scores)
    outputs, shift = fitted_classes(classes, labelling, loss.calibrate(scores), left_out, weights, novelty)
    # The ridge holds a label with no rows down at 0. A described label starts level with the others.
    is_described = np.array([label in (descriptions or ()) for label in classes.tolist()])
    shift = shift + (is_described & ~whole.seen) * shares[0] / max(1, whole.seen.sum())
    voted = list(zip(shares, heads.values(), strict=False))
    linear = Linear(
        gains * sum(share * head.linear.weights for share, head in voted),
        gains * sum(share * head.linear.intercept for share, head in voted) + recentring + shift,
    )
    ngram_share = float(influences(predictions, shares)[len(heads) :].sum())
    ngrams = ngrams and ngrams.times(shares[-1] * gains)
    model = TextModel(features, linear, ridge, outputs, ngrams, ngram_share)
    return _calibrated_on_copies(model, whole) if held.included else model, whole


def solve_scores(
    features: TextFeatures,
    scores: ScoreRange,
    ridge: float | None,
    summary: Summary,
    held: HeldRows,
    ngram_shards: Callable[[], Shards[Shard]] | None,
) -> TextModel:
    """`solve` for a regressor, whose rows have scores in place of labels."""
    _, targets, weights = held.sample.rows
    loss, fold = SquaredError(targets, weights), held.folds[0].scored
    with progress.stage("Solving the readout"):
        ((linear, own),), ridge, _ = _ridge_heads(summary, held, ridge, loss, None, shrinks=True)
    ngrams, predictions = None, [own]
    if ngram_shards is not None:
        loss_of_fold = SquaredError(targets[fold], weights[fold])
        ngrams, own = ngram_fitting.by_ridge(ngram_shards, held.sample, held.folds, loss_of_fold)
        predictions.append(own)
    shares = vote(predictions, loss, [USUAL_VOTE["ridge"], USUAL_VOTE["ngrams"]])

    # A mean of heads that each lean to the middle leans too far, so stretch it as the held-out rows ask.
    voted = np.tensordot(shares, predictions, 1)[:, 0]
    middle, portions = np.average(voted, weights=weights), weights / weights.mean()
    centred, doubt = voted - middle, STRETCH_ROWS * np.cov(targets[:, 0], aweights=weights, bias=True) + TINY
    stretch = 1 + max(0, portions @ (centred * (targets[:, 0] - voted))) / (portions @ centred**2 + doubt)
    stretched = (middle + stretch * centred)[:, None]
    rmse = scores.span * metrics.mean_squared_error(stretched, targets, weights) ** 0.5
    gains, offset = scores.span * stretch * shares, scores.least + scores.span * (1 - stretch) * middle
    linear = Linear(gains[0] * linear.weights, gains[0] * linear.intercept + offset)
    ngram_share = float(influences(predictions, shares)[1:].sum())
    ngrams = ngrams and ngrams.times(gains[1:])
    return TextModel(features, linear, ridge, Numbers(True, rmse), ngrams, ngram_share)


def _ridge_heads(
    summary: Summary,
    held: HeldRows,
    ridge: float | None,
    loss: Callable[[Floats], float],
    guess: Linear | None,
    shrinks: bool,
) -> tuple[list[Head], float, Summary]:
    """The ridge readout, its ridge, and the summary of all the rows.

    Given a `guess` at the scores, a second head is the guess less what the same ridge learns of it. That head
    fades as rows come, and is dropped once they outnumber the features. With `shrinks`, a few rows cannot
    move the ridge far from its usual value.
    """
    rows, held_rows, included = summary.sample.rows, held.sample.rows, held.included
    classes, holds_all = rows.targets.shape[1], summary.statistics is None
    whole = held.rejoined(summary) if holds_all else None
    guess = guess if whole and whole.statistics is None else None

    def with_guess(own: Rows) -> Rows:
        return own._replace(targets=np.hstack([own.targets, guess(own.features)])) if guess else own

    if holds_all and rows.is_wide:
        predictions = held_out.from_rows(with_guess(rows), with_guess(held_rows), included=included)
    else:
        statistics = replace(summary.sample, targets=with_guess(rows).targets) if guess else summary.sample
        total = replace(summary, sample=statistics).total()
        predictions = held_out.from_statistics(total, with_guess(held_rows), included=included)
    if ridge is None:
        few = included and holds_all and (rows.targets > 0).sum(axis=0).max() <= FEW_EXAMPLES
        stiffness = shrinks / len(held_rows.weights)
        usual = RIDGE_FOR_FEW * predictions.scale
        ridge = usual if few else predictions.best_ridge(lambda own: loss(own[:, :classes]), stiffness)
    scores, whole = predictions.at(ridge), whole or held.rejoined(summary)
    linear = whole.statistics.solve(ridge) if whole.statistics else with_guess(whole.sample.rows).solve(ridge)

    heads = [Head(Linear(linear.weights[:, :classes], linear.intercept[:classes]), scores[:, :classes])]
    if guess:
        rest = Linear(guess.weights - linear.weights[:, classes:], -linear.intercept[classes:])
        heads.append(Head(rest, guess(held_rows.features) - scores[:, classes:]))
    return heads, ridge, whole


def _novelty_fit(features: TextFeatures, summary: Summary, held: HeldRows) -> Callable[[Floats], Novelty]:
    """A function from held-out scores to a `Novelty`. Sentence vectors serve best unstandardised."""
    columns = np.arange(features.direct.width) if features.direct else spaced_columns(features.size)
    learnt = (held.sample if held.included else summary.sample.head()).features[:, columns]
    others = None if held.included else held.sample.features[:, columns]
    unscaled = View(columns, np.zeros(len(columns)), np.ones(len(columns)), 0.0)
    view = unscaled if features.direct else standardised_view(columns, learnt)
    return partial(fit_novelty, view, learnt, others)


def _rarity_gains(summary: Summary, shares: Floats) -> Floats:
    """Gains for the rare classes, whose scores vary least and so would seldom win."""
    shares = shares + 1 / summary.rows
    return np.asarray((shares / shares.mean()) ** -RARITY_POWER)


def require_solving_memory(rows: int, features: int, classes: int, ridge: float | None) -> None:
    limits.require_readout_memory(rows, features, classes)
    if accumulator_for(ridge) is QRAccumulator:  # It has no dual, however few the rows.
        limits.require_statistics_memory(features, classes, copies=3)


def covering(validation: Sample | None, known: int, classes: int) -> Sample | None:
    """The kept validation rows, or None and a warning if the model's `known` classes have grown."""
    if validation is None or known == classes:
        return validation
    warn("the kept validation rows lack the new labels: from now on, left-out training rows take their place")
    return None


def _calibrated_on_copies(model: TextModel, summary: Summary) -> TextModel:
    """Recalibrate a model that did no better than a guess, if its texts repeat with mixed single labels.

    A text is held out with all its copies, so among a few texts the held-out scores say nothing about
    probabilities. Each text's probabilities should then be its labels' frequencies.
    """
    sample, classes = summary.sample, model.classes
    is_mixed = ((sample.targets > 1e-6) & (sample.targets < 1 - 1e-6)).any()
    if classes.multilabel or summary.statistics or summary.rows < LEAST_COPIES * len(sample) or not is_mixed:
        return model
    shares = sample.weights / sample.weights.sum()
    commonest = metrics.decide((shares @ sample.targets)[None], multilabel=False)
    if (classes.held_out_accuracy or 0) > metrics.accuracy(sample.targets, commonest, shares) + 1e-6:
        return model

    # One more row is imagined, with every label alike, so that no probability is 0.
    targets = (summary.rows * sample.targets + 1 / len(classes.labels)) / (summary.rows + 1)
    scores = model.linear(sample.features)
    if model.ngrams and sample.ngrams is not None:
        scores = scores + model.ngrams.scores(sample.ngrams)
    usual, centre = np.log(shares @ targets), shares @ scores

    def loss(log_sharpness: float) -> float:
        logs = log_softmax(usual + np.exp(log_sharpness) * (scores - centre), axis=1)
        return float(-shares @ (targets * logs).sum(axis=1))

    sharpness = float(np.exp(minimize_scalar(loss, bounds=LOG_SHARPNESS_RANGE).x)) if len(sample) > 1 else 1.0
    linear = replace(model.linear, intercept=model.linear.intercept + usual / sharpness - centre)
    return replace(model, linear=linear, outputs=replace(classes, sharpness=sharpness))
