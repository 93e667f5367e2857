"""Smoothing the labels of a series' steps, from the past alone, by how long labels tend to last.

    score(t) = evidence(t) + s log(belief(t-1) T) + (1 - s) log(prior),    belief(t) = softmax(score(t))

T holds the chance that one label follows another. With a stickiness s of 1 this is the forward filter of a
hidden Markov model, and with 0 each step stands alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from echowell.arrays import Floats


@dataclass(frozen=True)
class LabelFilter:
    transitions: Floats
    """T: (classes, classes), all above 0, with rows that add up to 1."""
    prior: Floats
    stickiness: float

    def __call__(self, evidence: Floats, belief: Floats | None = None) -> tuple[Floats, Floats]:
        """The (steps, classes) log of each belief, and the last belief, to go on from."""
        from echowell.engine.filters import filter_labels  # Numba is slow to import.

        belief = np.array(self.prior if belief is None else belief, float)
        scores = np.ascontiguousarray(evidence + self._lean, float)
        filter_labels(scores, np.array(self.transitions, float, order="C"), float(self.stickiness), belief)
        return scores, belief

    @cached_property
    def _lean(self) -> Floats:
        return (1 - self.stickiness) * np.log(self.prior)
