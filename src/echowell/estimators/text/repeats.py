"""Probabilities for a few texts that come again and again with different labels.

A text is held out with all its copies. Where that leaves nothing to predict it from, the held-out scores say
nothing about probabilities. The copies do: each text's probabilities should be its labels' frequencies.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from echowell import metrics
from echowell.models.text_model import TextModel
from echowell.readout.calibration import LOG_SHARPNESS_RANGE
from echowell.readout.row_summary import Summary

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
