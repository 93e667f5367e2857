"""Calibration: from the scores of classes to probabilities that come true as often as they say.

    z = sharpness * scores + offsets

With one label a row, the probabilities are softmax(z) and there are no offsets, so the classes keep their
order. With any number of labels a row, they are sigmoid(z). The sharpness and the offsets minimise the
cross-entropy on held-out rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from echowell.arrays import Booleans, Floats
from echowell.readout.voting import Loss

LOG_SHARPNESS_RANGE = (-2.0, 12.0)
LOG_TOLERANCE, LONGEST_STEP = 1e-8, 2.0
# How far one label's offset is expected to lie from the common offset. Only many rows can take it further.
OFFSET_SPREAD = 2.0


class Calibration(NamedTuple):
    sharpness: float
    offsets: Floats
    loss: float
    """The mean cross-entropy."""
    slopes: Floats
    """The derivative of the loss by each score."""


class CrossEntropy(Loss):
    """The loss of held-out scores once they are calibrated. It picks a better ridge than squared error does.

    Args:
        targets: (rows, classes), from 0 to 1.
        weights: One for each row.
        multilabel: Whether a row may have any number of labels.
        judged: What counts: a column of rows or, if `multilabel`, a table of rows and labels.
    """

    ignores_scale = True

    def __init__(
        self, targets: Floats, weights: Floats, multilabel: bool = False, judged: Booleans | bool = True
    ) -> None:
        # One mistake is imagined, or rows that are all right would ask for certainty.
        doubt, outcomes = 1 / (len(targets) + 2), max(1 + multilabel, targets.shape[1])
        self._targets = targets * (1 - doubt) + doubt / outcomes
        self._shares = (weights / weights.sum())[:, None] * judged
        self._multilabel = multilabel

    def with_slopes(self, scores: Floats) -> tuple[float, Floats]:
        return self.calibrate(scores)[2:]

    def calibrate(self, scores: Floats) -> Calibration:
        if self._multilabel:
            return self._for_sigmoid(scores)
        # Classes come first, for quick sums over them.
        margins = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T, float)
        wanted = (self._targets * self._shares).T
        shares, wanted_margin = wanted.sum(axis=0), (wanted * margins).sum()

        sharpness, odds = _softmax_sharpness(margins, shares, wanted_margin)
        totals = odds.sum(axis=0)
        loss = float(shares @ np.log(totals) - sharpness * wanted_margin)
        slopes = sharpness * (odds * (shares / totals) - wanted).T
        return Calibration(sharpness, np.zeros(len(margins)), loss, slopes)

    def _for_sigmoid(self, scores: Floats) -> Calibration:
        rows, labels = scores.shape

        def calibration(parameters: Floats) -> Calibration:
            """`parameters` are the log of the sharpness, the common offset, and each label's own."""
            sharpness, own = float(np.exp(parameters[0])), parameters[2:]
            z = sharpness * scores + parameters[1] + own
            loss = (self._shares * (np.logaddexp(0, z) - self._targets * z)).sum()
            slopes = sharpness * self._shares * (expit(z) - self._targets)
            return Calibration(sharpness, parameters[1] + own, loss + own @ own / stiffness / 2, slopes)

        def cost(parameters: Floats) -> tuple[float, Floats]:
            sharpness, _, loss, slopes = calibration(parameters)
            by_label = slopes.sum(axis=0) / sharpness
            return loss, np.r_[(slopes * scores).sum(), by_label.sum(), by_label + parameters[2:] / stiffness]

        stiffness, start = rows * OFFSET_SPREAD**2, np.r_[2.0, -3.0, np.zeros(labels)]
        bounds = [LOG_SHARPNESS_RANGE, *[(None, None)] * (labels + 1)]
        best = minimize(cost, start, jac=True, bounds=bounds, options={"ftol": 1e-13, "gtol": 1e-8})
        return calibration(best.x)


def _softmax_sharpness(margins: Floats, shares: Floats, wanted: float) -> tuple[float, Floats]:
    """The sharpness at which the expected margin is `wanted`, and the odds of each class and row.

    The loss is convex, and least at this sharpness. Each try costs an exponential for every class and row,
    so this takes Newton's steps: four or five, where Brent's method took fifteen.
    """
    (low, high), squares, odds = LOG_SHARPNESS_RANGE, np.square(margins), np.empty_like(margins)
    # The start is the answer for scores that are Gaussian, with the true class's moved up.
    lead, variance = wanted - shares @ margins.mean(axis=0), shares @ margins.var(axis=0)
    place = float(np.clip(np.log(lead) - np.log(variance), low, high)) if lead > 0 < variance else low
    while True:
        sharpness = float(np.exp(place))
        totals = np.exp(np.multiply(margins, sharpness, out=odds), out=odds).sum(axis=0)
        means, mean_squares = (np.einsum("ij,ij->j", odds, each) / totals for each in (margins, squares))
        expected, slope = shares @ means, sharpness * shares @ (mean_squares - np.square(means))
        low, high = (place, high) if expected < wanted else (low, place)
        # In the logarithms of both, the curve is nearly straight.
        with np.errstate(all="ignore"):
            step = float(np.clip(np.log(wanted / expected) * expected / slope, -LONGEST_STEP, LONGEST_STEP))
        if abs(step) < LOG_TOLERANCE or high - low < LOG_TOLERANCE:
            return sharpness, odds
        place = place + step if low < place + step < high else (low + high) / 2
