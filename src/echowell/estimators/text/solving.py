"""From a summary of the rows to a model: both heads, their vote and the probabilities."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from echowell.arrays import Array, Booleans, Floats
from echowell.errors import EchowellWarning
from echowell.estimators.classification import FEW_EXAMPLES
from echowell.estimators.prototypes import fit_novelty, spaced_columns, standardised_view
from echowell.estimators.report import fitted_classes
from echowell.estimators.text import ngram_fitting
from echowell.estimators.text.ngram_fitting import Fold, Shard
from echowell.models.novelty import Novelty
from echowell.models.outputs import Labelling, LeftOutRows
from echowell.models.text_features import TextFeatures
from echowell.models.text_model import TextModel
from echowell.readout import held_out
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.readout.calibration import CrossEntropy
from echowell.readout.linear import Linear
from echowell.readout.row_summary import Sample, Summary
from echowell.readout.voting import influences, vote
from echowell.runtime import limits, progress
from echowell.runtime.shards import Shards

# As a share of the mean eigenvalue, where there are too few examples to leave one out.
RIDGE_FOR_FEW = 0.03
# The logits of the reservoir's share and of the n-grams', until the held-out rows show otherwise.
USUAL_VOTE = (0.0, -0.5)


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
    ridge: float | None,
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

    with progress.stage("Solving the readout"):
        ridge, scores = _choose_ridge(summary, held, ridge, loss)
        whole = summary if held.rejoining is None else summary.plus(held.rejoining)
        linear = whole.statistics.solve(ridge) if whole.statistics else whole.sample.rows.solve(ridge)
    ngrams, heads = None, [scores]
    if ngram_shards is not None:
        with progress.stage("Fitting n-grams"):
            ngrams, scores = ngram_fitting.by_ridge(ngram_shards(), held.sample, held.folds, loss_of_part)
    elif summary.counts is not None:
        ngrams, scores = ngram_fitting.by_counts(
            whole, None if held.included else summary, held.sample, held.folds
        )
    heads += [scores] if ngrams else []

    shares = vote(heads, loss, USUAL_VOTE)
    scores = np.tensordot(shares, heads, 1)
    novelty = _novelty_fit(summary, held)
    left_out = LeftOutRows(held.sample.keys, targets, scores)
    outputs, shift = fitted_classes(classes, labelling, loss.calibrate(scores), left_out, weights, novelty)
    linear = Linear(shares[0] * linear.weights, shares[0] * linear.intercept + shift)
    ngram_share = float(influences(heads, shares)[1:].sum())
    return TextModel(features, linear, ridge, outputs, ngrams and ngrams.times(shares[1]), ngram_share), whole


def _novelty_fit(summary: Summary, held: HeldRows) -> Callable[[Floats], Novelty]:
    columns = spaced_columns(summary.sample.shape[0])
    learnt = (held.sample if held.included else summary.sample.head()).features[:, columns]
    others = None if held.included else held.sample.features[:, columns]
    return partial(fit_novelty, standardised_view(columns, learnt), learnt, others)


def _choose_ridge(
    summary: Summary, held: HeldRows, ridge: float | None, loss: CrossEntropy
) -> tuple[float, Floats]:
    """The ridge of the reservoir's readout, and that readout's scores for the held-out rows."""
    rows, holds_all = summary.sample.rows, summary.statistics is None
    if holds_all and rows.is_wide:
        predictions = held_out.from_rows(rows, held.sample.rows, included=held.included)
    else:
        predictions = held_out.from_statistics(summary.total(), held.sample.rows, included=held.included)
    if ridge is None:
        few = held.included and holds_all and (rows.targets > 0).sum(axis=0).max() <= FEW_EXAMPLES
        ridge = RIDGE_FOR_FEW * predictions.scale if few else predictions.best_ridge(loss)
    return ridge, predictions.at(ridge)


def require_solving_memory(rows: int, features: int, classes: int, ridge: float | None) -> None:
    limits.require_readout_memory(rows, features, classes)
    if accumulator_for(ridge) is QRAccumulator:  # It has no dual, however few the rows.
        limits.require_statistics_memory(features, classes, copies=3)


def covering(validation: Sample | None, known: int, classes: int) -> Sample | None:
    """The validation rows that a model of `known` classes kept. If more have come, None and a warning."""
    if validation is None or known == classes:
        return validation
    message = (
        "the kept validation rows lack the new labels: from now on, left-out training rows take their place"
    )
    warnings.warn(message, EchowellWarning, stacklevel=1)
    return None
