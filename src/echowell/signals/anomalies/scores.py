"""From the heads' columns (errors, states, levels, and then two for each width of shapes) to one score.

There are two ways to an alarm. The plain score sees a spike or a lasting shift alone. The evidence adds up
weaker signs, and counts for less while it keeps raising alarms. The higher of the two is the score.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from echowell.arrays import Array, Booleans, Floats
from echowell.core.scaler import Scaler

# In steps: the averages of the states' distance, the plain score, and the evidence's alarms.
SCORE_TIMESCALE, SLOW_TIMESCALE, FATIGUE_TIMESCALE = 8, 48, 1000
# In steps: the windows of the shapes, and the spans over which hindsight averages the plain score.
WIDTHS, SPANS = (24, 72, 216), (1, 16, 64, 256)
# Beyond this, an error counts by its log and a state no further, so that an alarm ends soon after its fault.
LARGE = 8


def combined(by_error: Floats, by_state: Floats) -> Floats:
    """The plain score: the higher of the two. An error below 1 is mere noise, so it is played down."""
    return np.asarray(np.maximum(by_state, by_error * np.minimum(by_error, 1) ** 7))


def live_signs(heads: Floats, averages: Floats) -> tuple[Floats, Floats]:
    """The plain score, its slow average and the shapes; and the two moving `averages` after the last step."""
    by_error, by_state = _tempered(heads)
    by_state = average(by_state, SCORE_TIMESCALE, averages[0])
    slow = average(plain := combined(by_error, by_state), SLOW_TIMESCALE, averages[1])
    return np.column_stack([plain, slow, heads[:, 3:]]), np.array([by_state[-1], slow[-1]])


def centred_signs(heads: Floats) -> tuple[Floats, Floats, Floats]:
    """The signs around each step; the undelayed plain score; and the least shape of a window over it."""
    by_error, by_state = _tempered(heads)
    by_state, local = _ahead(by_state, 2), np.zeros(len(heads))
    signs = [np.sqrt(np.abs(uniform_filter1d(combined(by_error, by_state) ** 2, span))) for span in SPANS]
    for column, width in zip(heads[:, 3:].T, np.repeat(WIDTHS, 2), strict=False):
        signs.append(uniform_filter1d(_ahead(column, width // 2), width))
        local = np.maximum(local, minimum_filter1d(column, width, mode="constant", origin=-width // 2))
    return np.column_stack(signs), combined(by_error, uniform_filter1d(by_state, 2 * SCORE_TIMESCALE)), local


def average(column: Array, timescale: float, before: float = 0) -> Floats:
    from echowell.engine.filters import leaky_average  # Numba is slow to import.

    return leaky_average(column[:, None], timescale, np.array([before]))[:, 0]


def _tempered(heads: Floats) -> tuple[Floats, Floats]:
    return LARGE * np.arcsinh(heads[:, 0] / LARGE), heads[:, 1:3].max(axis=1).clip(0, LARGE)


def _ahead(column: Floats, steps: int) -> Floats:
    return np.pad(column, (0, steps), "edge")[steps:]


def _higher(plain: Floats, evidence: Floats, steepness: int) -> Floats:
    """Both are 1 at the threshold. The evidence ranks steps better, so the plain score only just passes 1."""
    return np.asarray(np.maximum(np.minimum(plain**steepness, np.abs(plain) ** 0.2), evidence))


@dataclass(frozen=True)
class Evidence:
    """A weighted sum of signs, each from its usual size. It is 1 at the threshold."""

    scaler: Scaler
    weights: Floats

    def __call__(self, signs: Floats) -> Floats:
        return np.asarray(np.arcsinh(self.scaler.apply(signs).clip(0)) @ self.weights)

    def live(self, heads: Floats, threshold: float, averages: Floats) -> tuple[Floats, Floats]:
        """The scores, and the five moving `averages` after the last step."""
        signs, after = live_signs(heads, averages)
        plain, evidence = signs[:, 0] / threshold, self(signs)
        is_plain, severity = plain > 1, np.square(plain).clip(max=12)
        flags = evidence > 1, is_plain * severity, is_plain | (signs[:, 2:4] > 1).any(axis=1)
        fatigue, lately, still = shares = [*map(average, flags, (FATIGUE_TIMESCALE, 100, 10), averages[2:])]
        evidence /= 1 + 5 * fatigue
        # Once a fault that the plain score saw is over, the long windows that hold it raise no alarm.
        evidence /= np.where((lately > 0.1) & (still < 0.15), (1 + evidence**8) ** (1 / 8), 1)
        return threshold * _higher(plain, evidence, 3), np.append(after, [each[-1] for each in shares])

    def hindsight(self, heads: Floats, threshold: float) -> tuple[Floats, Booleans]:
        """The scores of a whole series, and whether each step may be in a fault and not merely near it."""
        signs, plain, local = centred_signs(heads)
        plain, evidence = plain / threshold, self(signs)
        evidence /= 1 + uniform_filter1d(1.0 * (evidence > 1), 2 * FATIGUE_TIMESCALE)
        local = maximum_filter1d(np.maximum(plain, local), SCORE_TIMESCALE)
        is_placed = local >= np.minimum(1, 0.7 * maximum_filter1d(local, 2 * WIDTHS[-1]))
        return threshold * _higher(plain, evidence, 8), is_placed
