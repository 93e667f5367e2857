"""What a readout's outputs stand for: classes, or numbers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, softmax

from echowell import metrics
from echowell.arrays import Array, Booleans, Floats

Labelling = Literal["single", "sets", "indicator"]
"""One label for each row; or any number, given as sets or as a matrix of 0 and 1."""


class Outputs:
    """The base of the kinds below."""


@dataclass(frozen=True)
class Classes(Outputs):
    """There is a score for each label. `readout.calibration` explains how scores become probabilities."""

    labels: Array
    """Sorted."""
    labelling: Labelling
    sharpness: float
    held_out_accuracy: float

    @property
    def multilabel(self) -> bool:
        return self.labelling != "single"

    @property
    def is_binary(self) -> bool:
        """Whether each row has exactly one of two labels."""
        return len(self.labels) == 2 and not self.multilabel

    def probabilities(self, scores: Floats) -> Floats:
        logits = self.sharpness * scores
        probabilities: Floats = expit(logits) if self.multilabel else softmax(logits, axis=1)
        return probabilities

    def direction(self, index: int) -> Floats:
        """The weights of the scores that make up one label's: its own score, or its lead over the other's."""
        weights = np.zeros(len(self.labels)) - self.is_binary
        weights[index] = 1
        return weights

    def chosen(self, scores: Floats) -> Booleans:
        """(rows, labels): the labels to predict."""
        return metrics.decide(self.probabilities(scores), self.multilabel)


@dataclass(frozen=True)
class Numbers(Outputs):
    flat: bool
    """Whether the targets came as (rows,), and not as (rows, outputs)."""
    held_out_rmse: float
