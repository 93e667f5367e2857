"""What a readout's outputs stand for: classes, or numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import expit, logit, softmax

from echowell import metrics
from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.core.novelty import Novelty
from echowell.errors import EchowellError

Labelling = Literal["single", "sets", "indicator"]
"""One label for each row; or any number, given as sets or as a matrix of 0 and 1."""


class Outputs:
    """The base of the kinds below."""


@dataclass(frozen=True)
class Report:
    """Counts over the held-out rows, as in `metrics.label_counts` and `metrics.coverage_counts`."""

    rows: int
    labels: Floats
    coverage: Floats


@dataclass(frozen=True)
class LeftOutRows:
    """The held-out rows of a fit, with their scores from readouts that had not seen them."""

    keys: Array
    """The hashes of texts, or the positions of sequences."""
    targets: Floats
    scores: Floats


@dataclass(frozen=True)
class Classes(Outputs):
    """There is a score for each label. `readout.calibration` explains how scores become probabilities."""

    labels: Array
    """Sorted."""
    labelling: Labelling
    sharpness: float
    held_out_accuracy: float | None
    """None if there were no rows, and then the probabilities are not calibrated."""
    threshold: float = 0.5
    """With any number of labels a row, the probability above which one is given, and at which it scores 0."""
    report: Report | None = None
    novelty: Novelty | None = None
    left_out: LeftOutRows | None = field(default=None, compare=False, metadata={"saved": False})
    """Never saved, since it would tell which rows the model was trained on."""

    @property
    def multilabel(self) -> bool:
        return self.labelling != "single"

    @property
    def is_binary(self) -> bool:
        """Whether each row has exactly one of two labels."""
        return len(self.labels) == 2 and not self.multilabel

    def probabilities(self, scores: Floats) -> Floats:
        logits = self.sharpness * scores
        if self.multilabel:
            return np.asarray(expit(logits + logit(self.threshold)))
        return np.asarray(softmax(logits, axis=1))

    def with_novelty(self, score: Callable[[Integers], Floats]) -> tuple[Floats, Floats]:
        """Scores and novelty from one reading. `score` gives scores beside the features at some columns."""
        if self.novelty is None:
            raise EchowellError("this model is too old to know novelty, or learnt no rows: train it again")
        scores, values = np.hsplit(score(self.novelty.view.columns), [len(self.labels)])
        return scores, self.novelty(values, scores)

    def direction(self, index: int) -> Floats:
        """The weights of the scores that make up one label's: its own score, or its lead over the other's."""
        weights = np.zeros(len(self.labels)) - self.is_binary
        weights[index] = 1
        return weights

    def chosen(self, scores: Floats) -> Booleans:
        """(rows, labels): the labels to predict."""
        return scores > 0 if self.multilabel else metrics.decide(self.probabilities(scores), multilabel=False)


@dataclass(frozen=True)
class Numbers(Outputs):
    flat: bool
    """Whether the targets came as (rows,), and not as (rows, outputs)."""
    held_out_rmse: float
