"""Decisions from probabilities, and measures of how good predictions are.

For classes, `truth` and `chosen` are (rows, labels) tables of 0 and 1, whether a row has one label or many.
"""

import numpy as np

from echowell.arrays import Array, Booleans, Floats

# Part of the format: a saved report has a column for each.
THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def decide(
    probabilities: Floats, multilabel: bool, threshold: float | None = None, usual: float = 0.5
) -> Booleans:
    """The labels to predict: each row's likeliest or, if `multilabel`, all above the `usual` probability.

    Given a `threshold`, only labels that reach it are chosen; if `multilabel`, all that do.
    """
    if multilabel:
        return probabilities > usual if threshold is None else probabilities >= threshold
    likeliest = np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]
    return np.asarray(likeliest if threshold is None else likeliest & (probabilities >= threshold))


def correctness(truth: Array, chosen: Booleans) -> Floats:
    """For each row, 1 if exactly its labels were chosen, else 0. A truth of shares gives the share right."""
    return np.asarray(np.where(chosen, truth, 1.0 - truth).min(axis=1))


def accuracy(truth: Array, chosen: Booleans, weights: Floats | None = None) -> float:
    return float(np.average(correctness(truth, chosen), weights=weights))


def label_counts(truth: Array, chosen: Booleans, weights: Floats | None = None) -> Floats:
    """(3, labels): how often each label was true, was chosen, and was both. Counts of pieces add up."""
    weights = np.ones(len(truth)) if weights is None else weights
    return np.array([weights @ truth, weights @ chosen, weights @ (truth * chosen)])


def coverage_counts(truth: Array, probabilities: Floats, multilabel: bool) -> Floats:
    """(3, thresholds): the rows that get a label, the labels given, and the right ones. They add up."""
    choices = (decide(probabilities, multilabel, threshold) for threshold in THRESHOLDS)
    return np.array([(each.any(axis=1).sum(), each.sum(), truth[each].sum()) for each in choices], float).T


def f1(counts: Floats) -> float:
    """From one column of `label_counts`, or from all of them for the micro average. No labels score 1."""
    true, chosen, both = counts.reshape(3, -1).sum(axis=1)
    return float(2 * both / (true + chosen)) if true + chosen else 1.0


def mean_squared_error(predicted: Floats, actual: Array, weights: Floats | None = None) -> float:
    """Over all outputs, with a weight for each row. For probabilities this is the Brier score."""
    return float(np.average(np.square(predicted - actual).reshape(len(actual), -1).mean(axis=1), 0, weights))
