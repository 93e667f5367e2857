"""How to weigh two readouts' scores, and turn them into probabilities, learnt on held-out rows.

    z = sharpness ((1 - share) first + share second) + offsets

The probabilities are softmax(z), with no offsets; or, where a row may have many labels, sigmoid(z).
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from echowell.arrays import Booleans, Floats
from echowell.readout.calibration import LOG_SHARPNESS_RANGE, soften

# Beliefs that a few rows cannot overturn and many can: the logit of the second's share, once both are
# scaled alike, and how far it and a label's own offset may stray.
USUAL_LOGIT, LOGIT_SPREAD, OFFSET_SPREAD = -0.5, 1.0, 2.0
# Held-out scores that are flatter than this next to the first's hold only noise, which must not be scaled up.
MOST_GAIN = 2.0


class Mixture(NamedTuple):
    sharpness: float
    share: float
    offsets: Floats
    loss: float
    """The mean cross-entropy."""


def mix(
    first: Floats,
    second: Floats | None,
    targets: Floats,
    weights: Floats,
    multilabel: bool,
    judged: Booleans | bool = True,
) -> Mixture:
    """Only what is `judged` counts: a column of rows, or with many labels a table of rows and labels."""
    rows, labels = targets.shape
    softened = soften(targets, max(2, labels) if multilabel else labels)
    shares = (weights / weights.sum())[:, None] * judged
    gain = 1.0 if second is None else min(MOST_GAIN, _spread(first) / _spread(second))
    gap = np.zeros(()) if second is None else gain * second - first

    def cost(parameters: Floats) -> tuple[float, Floats]:
        sharpness, share, own = np.exp(parameters[0]), expit(parameters[1]), parameters[3:]
        scores = sharpness * (first + share * gap)
        if multilabel:
            z = scores + parameters[2] + own
            losses, slopes = np.logaddexp(0, z) - softened * z, shares * (expit(z) - softened)
        else:
            logs = log_softmax(scores, axis=1)
            losses, slopes = -softened * logs, shares * (np.exp(logs) - softened)
        stray = (parameters[1] - USUAL_LOGIT) / LOGIT_SPREAD
        penalty = (stray**2 + own @ own / OFFSET_SPREAD**2) / (2 * rows)
        by_label = slopes.sum(axis=0) * multilabel
        gradient = [
            (slopes * scores).sum(),
            sharpness * share * (1 - share) * (slopes * gap).sum() + stray / LOGIT_SPREAD / rows,
            by_label.sum(),
            *(by_label[: len(own)] + own / OFFSET_SPREAD**2 / rows),
        ]
        return float((shares * losses).sum() + penalty), np.array(gradient)

    start = np.array([2.0, USUAL_LOGIT, -3.0, *np.zeros(labels * multilabel)])
    bounds = [LOG_SHARPNESS_RANGE, *[(None, None)] * (len(start) - 1)]
    best = minimize(cost, start, jac=True, bounds=bounds, options={"ftol": 1e-12, "gtol": 1e-7})
    share = 0.0 if second is None else expit(best.x[1])
    total = 1 - share + share * gain
    offsets = best.x[2] + best.x[3:] if multilabel else np.zeros(labels)
    return Mixture(float(np.exp(best.x[0]) * total), float(share * gain / total), offsets, float(best.fun))


def share_of_spread(first: Floats, second: Floats | None, share: float) -> float:
    """The second's part in how the scores vary. Flat scores can have a large `share` and decide nothing."""
    if second is None:
        return 0.0
    return share * _spread(second) / (share * _spread(second) + (1 - share) * _spread(first))


def _spread(scores: Floats) -> float:
    return float(np.sqrt(scores.var(axis=0).mean())) or 1.0
