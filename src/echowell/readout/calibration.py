"""Class probabilities: a softmax of the scores times one sharpness, which keeps their order."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from echowell.arrays import Floats

LOG_SHARPNESS_RANGE = (-2.0, 12.0)


def probabilities(scores: Floats, sharpness: float) -> Floats:
    return np.asarray(np.exp(log_softmax(sharpness * scores, axis=1)))


def calibrate(scores: Floats, targets: Floats, weights: Floats) -> float:
    """The sharpness with the least cross-entropy on held-out scores."""
    return _best_fit(scores, targets, weights)[0]


def calibrated_loss(scores: Floats, targets: Floats, weights: Floats) -> float:
    """That cross-entropy. With many classes it picks a better ridge than the squared error does."""
    return _best_fit(scores, targets, weights)[1]


def soften(targets: Floats, outcomes: int) -> Floats:
    """The targets with one imagined mistake, or rows that are all right would ask for certainty."""
    doubt = 1 / (len(targets) + 2)
    return targets * (1 - doubt) + doubt / outcomes


def _best_fit(scores: Floats, targets: Floats, weights: Floats) -> tuple[float, float]:
    softened = soften(targets, targets.shape[1]) * (weights / weights.sum())[:, None]

    # Only the softmax's denominator is not linear in the sharpness. Classes come first, for quick sums.
    margins = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T)
    shares, slope = softened.sum(axis=1), (softened.T * margins).sum()

    def cross_entropy(log_sharpness: float) -> float:
        sharpness = np.exp(log_sharpness)
        return float((shares * np.log(np.exp(sharpness * margins).sum(axis=0))).sum() - sharpness * slope)

    best = minimize_scalar(cross_entropy, bounds=LOG_SHARPNESS_RANGE, options={"xatol": 0.01})
    return float(np.exp(best.x)), float(best.fun)
