"""From the heads' columns (errors, states, levels, and then two for each width of shapes) to one score.

There are three ways to an alarm, and the highest counts. The plain score sees a spike or a shift. The steady
score sees a mild fault that does not let up. The evidence adds up weaker signs, and counts for less while it
keeps raising alarms. The formulas here take arrays, or single numbers in `kernel`, which has the live score.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import grey_closing, maximum_filter1d, minimum_filter1d, uniform_filter1d

from echowell.arrays import Booleans, Floats
from echowell.core.scaler import Scaler

# In steps: the averages of the states' distance, the plain score, and the evidence's alarms.
SCORE_TIMESCALE, SLOW_TIMESCALE, FATIGUE_TIMESCALE = 8, 48, 1000
# In steps: the windows of the shapes, and the spans over which hindsight averages the plain score.
WIDTHS, SPANS = (24, 72, 216), (1, 16, 64, 256)
# Beyond this, an error counts by its log and a state no further, so that an alarm ends soon after its fault.
LARGE = 8
# In the steady score: the weight of the shortest shapes beside the states, and the most that one step counts.
STEADY_SHAPE, LARGEST_STEADY = 0.8, 1.3
# In steps: how far hindsight's averages may spread a fault beyond its ends.
SPREAD = 16


def squeezed(signal: Any) -> Any:
    """Almost the log, beyond half a standard deviation. A gentle slope lets a gross fault stand out."""
    return np.arcsinh(2 * signal) + 0.15 * signal


def tempered(by_error: Any) -> Any:
    return LARGE * np.arcsinh(by_error / LARGE)


def combined(by_error: Any, by_state: Any) -> Any:
    """The plain score: the higher of the two. An error below 1 is mere noise, so it is played down."""
    return np.maximum(by_state, by_error * np.minimum(by_error, 1) ** 7)


def higher(plain: Any, evidence: Any, steepness: int) -> Any:
    """Both are 1 at the threshold. The evidence ranks steps better, so the plain score only just passes 1."""
    return np.maximum(np.minimum(plain**steepness, np.abs(plain) ** 0.2), evidence)


@dataclass(frozen=True)
class Evidence:
    """A weighted sum of signs, each from its usual size. It is 1 at the threshold."""

    scaler: Scaler
    weights: Floats

    def __call__(self, signs: Floats) -> Floats:
        return np.asarray(np.arcsinh(self.scaler.apply(signs).clip(0)) @ self.weights)


def centred_signs(heads: Floats) -> Floats:
    """The signs around each step: the plain score over each of `SPANS`, and then the shapes."""
    plain = combined(tempered(heads[:, 0]), _by_state(heads))
    signs = [np.sqrt(np.abs(uniform_filter1d(plain**2, span))) for span in SPANS]
    for column, width in zip(heads[:, 3:].T, np.repeat(WIDTHS, 2), strict=False):
        signs.append(uniform_filter1d(_ahead(column, width // 2), width))
    return np.column_stack(signs)


def hindsight(heads: Floats, centred: Evidence, threshold: float, lasting: float) -> tuple[Floats, Booleans]:
    """The scores of a whole series, and whether each step may be in a fault and not merely near it."""
    by_state = uniform_filter1d(_by_state(heads), 2 * SCORE_TIMESCALE)
    by_shape = _ahead(heads[:, 3:5].max(axis=1, initial=0), WIDTHS[0] // 2)
    odd = np.maximum(by_state, STEADY_SHAPE * by_shape) / lasting
    steady = np.minimum(odd, uniform_filter1d(odd.clip(max=LARGEST_STEADY), 2 * SLOW_TIMESCALE))
    plain = np.maximum(combined(tempered(heads[:, 0]), by_state) / threshold, steady)
    evidence = centred(centred_signs(heads))
    evidence /= 1 + uniform_filter1d(1.0 * (evidence > 1), 2 * FATIGUE_TIMESCALE)
    return threshold * higher(plain, evidence, 8), _is_placed(heads, plain)


def _is_placed(heads: Floats, local: Floats) -> Booleans:
    """A step of a fault is odd itself, or in every window that holds it. It is not merely beside worse."""
    for views, width in zip(heads[:, 3:].T.reshape(-1, 2, len(heads)), WIDTHS, strict=False):
        least = minimum_filter1d(views, width, mode="constant", origin=-width // 2)
        is_echo = 4 * (1 + least[0]) < maximum_filter1d(views[0], 4 * width)  # Of a gross fault.
        local = np.maximum(local, least.max(axis=0) * ~is_echo)
    local = maximum_filter1d(local, SCORE_TIMESCALE)
    is_odd = local >= np.minimum(1, 0.7 * maximum_filter1d(local, 2 * WIDTHS[-1]))
    nearby = maximum_filter1d(heads[:, 1:3].max(axis=1), 2 * SPREAD + 1)
    is_beside = (nearby > 2) & (grey_closing(heads[:, :3].max(axis=1), 2 * SPREAD + 1) < 0.6 * nearby)
    return np.asarray(is_odd & ~is_beside)


def _by_state(heads: Floats) -> Floats:
    """The higher of the states' and levels' distances, without the states' delay."""
    return _ahead(heads[:, 1:3].max(axis=1).clip(0, LARGE), 2)


def _ahead(column: Floats, steps: int) -> Floats:
    return np.pad(column, (0, steps), "edge")[steps:]
