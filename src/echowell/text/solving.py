"""From a summary of the rows to a model: its heads, their vote and the probabilities."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from echowell import metrics
from echowell.arrays import Array, Booleans, Floats
from echowell.core.classifier import fitted_classes
from echowell.core.novelty import Novelty, View, fit_novelty, spaced_columns, standardised_view
from echowell.core.outputs import Labelling, LeftOutRows, Numbers
from echowell.core.targets import ScoreRange
from echowell.errors import warn
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.readout.calibration import LOG_SHARPNESS_RANGE, CrossEntropy
from echowell.readout.linear import Linear
from echowell.readout.row_summary import Sample, Summary
from echowell.readout.voting import SquaredError, influences, vote
from echowell.runtime import limits, progress
from echowell.runtime.shards import Shards
from echowell.text import ngram_fitting
from echowell.text.features import TextFeatures
from echowell.text.heads import ClassMeans, Head, Split, by_ridge
from echowell.text.label_names import by_similarity, name_features, respelt
from echowell.text.model import TINY, TextModel
from echowell.text.ngram_fitting import Fold, Shard
from echowell.text.settings import TextSettings

# The logit of each head's share of the vote, until the held-out rows show otherwise.
USUAL_VOTE = {"ridge": 0.0, "names": 0.0, "means": -0.3, "ngrams": -0.5}
RARITY_POWER = 0.2
# A regressor's predictions are stretched as if this many more rows had asked for no stretch.
STRETCH_ROWS = 10


class HeldRows(NamedTuple):
    """The rows on which the ridge, the vote and the calibration are judged."""

    sample: Sample
    folds: list[Fold]
    """For fitting the n-grams without them."""
    included: bool = False
    """Whether they are among the training rows, so that each must be left out in turn."""
    rejoining: Summary | None = None
    """Held-out groups, which are learnt from once the choices are made."""
    alike: bool = False
    """Whether the rows count alike in those choices, whatever their weights in the readout."""

    @classmethod
    def of(cls, summary: Summary, validation: Sample | None) -> Self:
        if validation is not None:
            return cls(validation, [Fold(slice(None), None)])
        sample = summary.sample if summary.whole else summary.sample.head()
        return cls(sample, ngram_fitting.folds_of(sample, summary.distinct_texts), included=True)

    @classmethod
    def of_groups(cls, groups: Summary, largest_hash: int) -> Self:
        return cls(groups.sample.head(), [Fold(slice(None), (0, largest_hash))], rejoining=groups)

    def judged(self, learnt: Booleans, multilabel: bool) -> Booleans:
        """The rows and labels that say how the final model will do. A label on one side only does not."""
        targets = self.sample.targets
        if self.included:
            return np.ones((len(targets), 1), bool)
        if multilabel:
            return np.broadcast_to(learnt & targets.any(axis=0), targets.shape)
        return np.asarray(targets[:, ~learnt].sum(axis=1, keepdims=True) == 0)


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
    loss = CrossEntropy(targets, weights, multilabel, judged)

    def loss_of_part(scores: Floats, rows: slice) -> float:
        return CrossEntropy(targets[rows], weights[rows], multilabel, judged[rows])(scores)

    descriptions = respelt(settings.descriptions, classes.tolist())
    with progress.stage("Solving the readout"):
        names = name_features(features, classes, descriptions)
        means = ClassMeans.of(summary, features.means, names) if features.direct else None
        split = Split(summary, held.sample.rows, held.included, held.rejoining)
        found, ridge, whole = by_ridge(
            split, settings.ridge, loss, by_similarity(features, names), shrinks=features.direct is not None
        )
        heads = dict(zip(("ridge", "names"), found, strict=False))
        gains: Floats = np.ones(len(classes))
        if means:
            final = means if held.rejoining is None else ClassMeans.of(whole, features.means, names)
            heads["means"] = Head(final.linear(features.size), means.held_out(split.held, held.included))
            gains = _rarity_gains(whole, final.shares)
    ngrams, ballots = None, {name: head.scores for name, head in heads.items()}
    if ngram_shards is not None:
        with progress.stage("Fitting n-grams"):
            ngrams, ballots["ngrams"] = ngram_fitting.by_ridge(
                ngram_shards(), held.sample, held.folds, loss_of_part
            )
    elif summary.counts is not None:
        ngrams, ballots["ngrams"] = ngram_fitting.by_counts(
            whole, None if held.included else summary, held.sample, held.folds
        )

    predictions = list(ballots.values())
    shares = vote(predictions, loss, [USUAL_VOTE[name] for name in ballots])
    scores: Floats = np.tensordot(shares, predictions, 1)
    recentring = (1 - gains) * np.average(scores, axis=0, weights=weights)
    scores = gains * scores + recentring
    novelty = _novelty_fit(features, summary, held)
    left_out = LeftOutRows(held.sample.keys, targets, scores)
    outputs, shift = fitted_classes(classes, labelling, loss.calibrate(scores), left_out, weights, novelty)
    # The ridge holds a label with no rows down at 0. One that is described starts level with the others.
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
    return calibrated_on_copies(model, whole) if held.included else model, whole


def solve_scores(
    features: TextFeatures,
    scores: ScoreRange,
    ridge: float | None,
    summary: Summary,
    held: HeldRows,
    ngram_shards: Callable[[], Shards[Shard]] | None,
) -> TextModel:
    """As `solve`, for a number in place of a label."""
    _, targets, weights = held.sample.rows
    loss, split = (
        SquaredError(targets, weights),
        Split(summary, held.sample.rows, held.included, held.rejoining),
    )

    def loss_of_part(predicted: Floats, rows: slice) -> float:
        return SquaredError(targets[rows], weights[rows])(predicted)

    with progress.stage("Solving the readout"):
        ((linear, own),), ridge, _ = by_ridge(split, ridge, loss, None, shrinks=True)
    ngrams, predictions = None, [own]
    if ngram_shards is not None:
        with progress.stage("Fitting n-grams"):
            ngrams, own = ngram_fitting.by_ridge(ngram_shards(), held.sample, held.folds, loss_of_part)
        predictions.append(own)
    shares = vote(predictions, loss, [USUAL_VOTE["ridge"], USUAL_VOTE["ngrams"]])

    # A mean of heads that each lean to the middle leans too far, so stretch it as the held-out rows ask.
    voted = np.tensordot(shares, predictions, 1)[:, 0]
    middle, portions = np.average(voted, weights=weights), weights / weights.mean()
    centred, doubt = voted - middle, STRETCH_ROWS * np.cov(targets[:, 0], aweights=weights, bias=True) + TINY
    stretch = 1 + max(0, portions @ (centred * (targets[:, 0] - voted))) / (portions @ centred**2 + doubt)
    rmse = (
        scores.span
        * metrics.mean_squared_error((middle + stretch * centred)[:, None], targets, weights) ** 0.5
    )
    gains, offset = scores.span * stretch * shares, scores.least + scores.span * (1 - stretch) * middle
    linear = Linear(gains[0] * linear.weights, gains[0] * linear.intercept + offset)
    ngram_share = float(influences(predictions, shares)[1:].sum())
    return TextModel(
        features, linear, ridge, Numbers(True, rmse), ngrams and ngrams.times(gains[1:]), ngram_share
    )


def _novelty_fit(features: TextFeatures, summary: Summary, held: HeldRows) -> Callable[[Floats], Novelty]:
    """A sentence vector is made to be compared by its cosine, and tells novel texts best as it is."""
    columns = np.arange(features.direct.width) if features.direct else spaced_columns(features.size)
    learnt = (held.sample if held.included else summary.sample.head()).features[:, columns]
    others = None if held.included else held.sample.features[:, columns]
    as_it_is = View(columns, np.zeros(len(columns)), np.ones(len(columns)), 0.0)
    view = as_it_is if features.direct else standardised_view(columns, learnt)
    return partial(fit_novelty, view, learnt, others)


def _rarity_gains(summary: Summary, shares: Floats) -> Floats:
    """A readout's scores vary least for the rarest classes, so that they seldom win. These make up for it."""
    shares = shares + 1 / summary.rows
    return np.asarray((shares / shares.mean()) ** -RARITY_POWER)


def require_solving_memory(rows: int, features: int, classes: int, ridge: float | None) -> None:
    limits.require_readout_memory(rows, features, classes)
    if accumulator_for(ridge) is QRAccumulator:  # It has no dual, however few the rows.
        limits.require_statistics_memory(features, classes, copies=3)


def covering(validation: Sample | None, known: int, classes: int) -> Sample | None:
    """The validation rows that a model of `known` classes kept. If more have come, None and a warning."""
    if validation is None or known == classes:
        return validation
    warn("the kept validation rows lack the new labels: from now on, left-out training rows take their place")
    return None


# Probabilities for a few texts that come again and again with different labels.
#
# A text is held out with all its copies. Where nothing is left to predict it from, the held-out scores say
# nothing about probabilities. The copies do: each text's probabilities should be its labels' frequencies.
LEAST_COPIES = 2


def calibrated_on_copies(model: TextModel, summary: Summary) -> TextModel:
    """The same model, unless its texts repeat with mixed single labels and it did no better than a guess."""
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
