"""The vote: how much each of a model's heads counts, learnt from their predictions for held-out rows.

    prediction = Σ share(h) prediction(h),    share = softmax(logits)

The logits minimise the held-out loss plus a penalty for leaving their usual values. So a few rows cannot
overturn what usually works, and many can.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from echowell.arrays import Floats

# Held-out scores that are flatter than this next to the first head's hold only noise: do not scale it up.
MOST_GAIN = 2.0


class Loss(Protocol):
    """The mean negative log-likelihood of the held-out targets, given predictions for them."""

    ignores_scale: bool
    """Whether multiplying all predictions by one number leaves the loss as it is."""

    def __call__(self, predictions: Floats, /) -> float:
        return self.with_slopes(predictions)[0]

    def with_slopes(self, predictions: Floats, /) -> tuple[float, Floats]:
        """The loss, and its derivative by each prediction."""


class SquaredError(Loss):
    """The loss for numbers: half the log of the weighted mean squared error, as for Gaussian errors."""

    ignores_scale = False

    def __init__(self, targets: Floats, weights: Floats) -> None:
        self._targets, self._shares = targets, (weights / weights.sum())[:, None]

    def with_slopes(self, predictions: Floats) -> tuple[float, Floats]:
        errors = predictions - self._targets
        mean_square = max(float((self._shares * np.square(errors)).sum()), np.finfo(float).tiny)
        return float(np.log(mean_square)) / 2, self._shares * errors / mean_square


def vote(predictions: Sequence[Floats], loss: Loss, usual: Sequence[float], spread: float = 1.0) -> Floats:
    """Each head's share of the prediction. The shares add up to 1.

    Args:
        predictions: For each head, its (rows, outputs) predictions for the same held-out rows.
        loss: Judges their weighted sum.
        usual: The logits to expect. If the loss ignores scale, they are for heads that are scaled alike.
        spread: How far the difference of two logits is expected to lie from its usual value.
    """
    if len(predictions) == 1:
        return np.ones(1)
    spreads = np.array([_spread(each) for each in predictions])
    gains = np.minimum(MOST_GAIN, spreads[0] / spreads) if loss.ignores_scale else np.ones(len(spreads))
    scaled, rows = np.array(predictions) * gains[:, None, None], len(predictions[0])

    def cost(logits: Floats) -> tuple[float, Floats]:
        shares, stray = softmax(logits), (logits - usual) / spread
        value, slopes = loss.with_slopes(np.tensordot(shares, scaled, 1))
        by_share = np.tensordot(scaled, slopes, 2)
        gradient = shares * (by_share - shares @ by_share) + 2 * stray / spread / rows
        return value + stray @ stray / rows, gradient

    best = minimize(cost, usual, jac=True, method="L-BFGS-B", options={"ftol": 1e-12, "gtol": 1e-7})
    shares = softmax(best.x) * gains
    return np.asarray(shares / shares.sum())


def influences(predictions: Sequence[Floats], shares: Floats) -> Floats:
    """Each head's part in how the vote varies. A head with flat scores can have a large share and no say."""
    parts = shares * [_spread(each) for each in predictions]
    return np.asarray(parts / parts.sum())


def _spread(scores: Floats) -> float:
    return float(np.sqrt(scores.var(axis=0).mean())) or 1.0
