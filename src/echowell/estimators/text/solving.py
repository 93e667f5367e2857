"""From a summary of the rows to a model: the ridge, the n-grams' share and the probabilities."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from echowell.arrays import Array, Booleans, Floats
from echowell.errors import EchowellWarning
from echowell.estimators.base import given_ridge
from echowell.estimators.classification import FEW_EXAMPLES, ClassReadout
from echowell.estimators.text import ngram_fitting
from echowell.estimators.text.ngram_fitting import Fold, Shard
from echowell.estimators.text.text_features import TextFeatures
from echowell.estimators.text.text_model import TextModel
from echowell.estimators.text.text_statistics import Sample, Summary
from echowell.readout import leave_one_out, ridge_search
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.readout.linear import Linear
from echowell.readout.voting import mix, share_of_spread
from echowell.runtime import limits, progress
from echowell.runtime.shards import Shards

# As a share of the mean eigenvalue, where there are too few examples to leave one out.
RIDGE_FOR_FEW = 0.03


class Evidence(NamedTuple):
    """What there is to learn from, and to choose on."""

    summary: Summary
    validation: Sample | None = None
    """Rows that the user set apart. They are never learnt from."""
    held_groups: tuple[Summary, int] | None = None
    """More rows, which are held out until the choices are made, and the largest hash of their groups."""
    ngram_shards: Callable[[], Shards[Shard]] | None = None
    """The rows once more, if n-grams are to be fitted by ridge."""


def require_solving_memory(rows: int, features: int, classes: int, ridge: Any) -> None:
    limits.require_readout_memory(rows, features, classes)
    if accumulator_for(given_ridge(ridge)) is QRAccumulator:  # It has no dual, however few the rows.
        limits.require_statistics_memory(features, classes, copies=3)


def covering(validation: Sample | None, known: int, classes: int) -> Sample | None:
    """The validation rows that a model of `known` classes kept, unless more classes have come since."""
    if validation is None or known == classes:
        return validation
    message = (
        "the kept validation rows lack the new labels: from now on, left-out training rows take their place"
    )
    warnings.warn(message, EchowellWarning, stacklevel=1)
    return None


def solve(
    features: TextFeatures, classes: Array, labelling: str, ridge: float | None, given: Evidence
) -> TextModel:
    """The summary's statistics may be changed."""
    summary, multilabel = given.summary, labelling != "single"
    if given.validation is not None:
        held, folds = given.validation, [Fold(slice(None), None)]
    elif given.held_groups is not None:
        held, folds = given.held_groups[0].sample.head(), [Fold(slice(None), (0, given.held_groups[1]))]
    else:
        held = summary.sample.head()
        folds = ngram_fitting.folds_of(held, summary.distinct_texts)
    included = given.validation is None and given.held_groups is None
    judged = _judged(held, summary.seen, multilabel, included)

    def loss(scores: Floats, part: slice = slice(None)) -> float:
        return mix(scores, None, held.targets[part], held.weights[part], multilabel, judged[part]).loss

    with progress.stage("Solving the readout"):
        whole, linear, ridge, scores = _dense(given, held, included, ridge, loss)
    ngrams = ngram_scores = None
    if given.ngram_shards is not None:
        with progress.stage("Fitting n-grams"):
            ngrams, ngram_scores = ngram_fitting.by_ridge(given.ngram_shards(), held, folds, loss)
    elif summary.counts is not None:
        ngrams, ngram_scores = ngram_fitting.by_counts(whole, None if included else summary, held, folds)

    sharpness, share, offsets, _ = mix(scores, ngram_scores, held.targets, held.weights, multilabel, judged)
    influence = share_of_spread(scores, ngram_scores, share)
    # With the offsets in the intercept, a label is predicted where its score is above 0.
    linear = Linear((1 - share) * linear.weights, (1 - share) * linear.intercept + offsets / sharpness)
    scores = (
        (1 - share) * scores + offsets / sharpness + (0 if ngram_scores is None else share * ngram_scores)
    )
    if multilabel:
        right = ((scores > 0) == (held.targets > 0.5)).all(axis=1)
    else:
        right = held.targets[np.arange(len(held)), scores.argmax(axis=1)]
    readout = ClassReadout(classes, linear, ridge, sharpness, float(np.average(right, weights=held.weights)))
    return TextModel(
        features, readout, labelling, ngrams and ngrams.times(share), influence, whole, given.validation
    )


def _judged(held: Sample, learnt: Booleans, multilabel: bool, included: bool) -> Booleans:
    """Which held-out rows and labels say how the final model will do. A label on one side only does not."""
    if included:
        return np.ones((len(held), 1), bool)
    if multilabel:
        return np.broadcast_to(learnt & held.targets.any(axis=0), held.targets.shape)
    return np.asarray(held.targets[:, ~learnt].sum(axis=1, keepdims=True) == 0)


def _dense(
    given: Evidence, held: Sample, included: bool, ridge: float | None, loss: Callable[[Floats], float]
) -> tuple[Summary, Linear, float, Floats]:
    """The summary of all rows, the reservoir's readout, its ridge, and its scores for the held-out rows."""
    summary, sample = given.summary, given.summary.sample
    if summary.statistics is None and len(sample) < sample.features.shape[1]:
        held_out = ridge_search.from_rows(sample.rows, held.rows, included=included)
    else:
        held_out = ridge_search.from_statistics(summary.total(), held.rows, included=included)
    if ridge is None:
        few = (
            included and summary.statistics is None and (sample.targets > 0).sum(axis=0).max() <= FEW_EXAMPLES
        )
        ridge = RIDGE_FOR_FEW * held_out.scale if few else held_out.best_ridge(loss)
    scores = held_out.at(ridge)
    del held_out
    whole = summary if given.held_groups is None else summary.plus(given.held_groups[0])
    linear = (
        whole.statistics.solve(ridge) if whole.statistics else leave_one_out.solve(*whole.sample.rows, ridge)
    )
    return whole, linear, ridge, scores
