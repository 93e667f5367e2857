"""What every classifier has in common: labels and probabilities from scores, and a held-out report."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import ClassifierMixin

from echowell import checks, metrics
from echowell.arrays import NONE, Array, Floats, Integers
from echowell.core.estimator import Estimator, Model, learnt
from echowell.core.evaluation import Evaluated
from echowell.core.novelty import Novelty
from echowell.core.outputs import Classes, Labelling, LeftOutRows, Report
from echowell.core.targets import check_same_kind, each_label, truth_table
from echowell.readout.calibration import Calibration

# Leaving a row out of a class this small removes most of the class, and then every ridge looks as bad.
FEW_EXAMPLES = 2
TAG_THRESHOLDS = np.arange(50, 4, -1) / 100
# With fewer tags than this among the held-out rows, the best threshold is a matter of chance.
FEWEST_TAGS = 30


def fitted_classes(
    labels: Array,
    labelling: Labelling,
    calibration: Calibration,
    held: LeftOutRows,
    weights: Floats,
    novelty_of: Callable[[Floats], Novelty | None],
) -> tuple[Classes, Floats]:
    """The classes, and what to add to the intercept so that a tag is given where its score is above 0.

    `novelty_of` is `fit_novelty`, lacking only the scores.
    """
    sharpness, offsets, threshold = calibration.sharpness, calibration.offsets, 0.5
    if labelling != "single":
        threshold = _tag_threshold(expit(sharpness * held.scores + offsets), held.targets, weights)
    shift = (offsets - logit(threshold)) / sharpness
    held = replace(held, scores=held.scores + shift)
    classes = Classes(labels, labelling, sharpness, 0.0, threshold)
    chosen = classes.chosen(held.scores)
    coverage = metrics.coverage_counts(held.targets, classes.probabilities(held.scores), classes.multilabel)
    report = Report(len(weights), metrics.label_counts(held.targets, chosen), coverage)
    classes = replace(classes, held_out_accuracy=metrics.accuracy(held.targets, chosen, weights))
    return replace(classes, report=report, novelty=novelty_of(held.scores), left_out=held), shift


def _tag_threshold(probabilities: Floats, targets: Floats, weights: Floats) -> float:
    """The highest that comes within one tag of the best micro F1.

    One for each label fits the held-out rows better and new rows worse, since most labels have few rows.
    """
    if (tags := targets.sum()) < FEWEST_TAGS:
        return 0.5
    counts = (metrics.label_counts(targets, probabilities > each, weights) for each in TAG_THRESHOLDS)
    f1 = np.array(list(map(metrics.f1, counts)))
    return float(TAG_THRESHOLDS[np.argmax(f1 >= f1.max() - 1 / tags)])


class BaseClassifier(ClassifierMixin, Estimator[Model], Evaluated):  # type: ignore[misc]
    """The classes, and how well they were told apart on held-out data."""

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"classes": self.classes_.tolist()}

    classes_: Array = learnt("outputs.labels")
    held_out_accuracy_: float | None = learnt("outputs.held_out_accuracy")
    _classes: Classes = learnt("outputs")

    @property
    def report_(self) -> pd.DataFrame | None:
        """The held-out precision, recall, F1 and rows of each label. None for a file of format 1 or 2."""
        per_class = self.held_out_scores().get("held_out_per_class")
        return per_class and pd.DataFrame(per_class.values(), pd.Index(self.classes_, name="label"))

    @property
    def coverage_(self) -> pd.DataFrame | None:
        """For each threshold of probability, the share of held-out rows answered, and their accuracy."""
        coverage = self.held_out_scores().get("held_out_coverage")
        return coverage and pd.DataFrame(coverage, dtype=float).set_index("threshold")

    def _correctness(self, scores: Floats, labels: Sequence[Any]) -> Floats:
        check_same_kind([self.classes_[0], *(label for own in labels[:1] for label in each_label(own))])
        truth, chosen, _ = truth_table(labels, self.classes_, self._classes.chosen(scores))
        return metrics.correctness(truth, chosen)


class Classifier(BaseClassifier[Model]):
    """A classifier whose rows, be they texts or sequences, are independent of each other."""

    def predict(self, X: Any, *, max_novelty: float | None = None) -> Any:
        """The likeliest label of each row, or None for one whose `novelty` is above `max_novelty`."""
        if max_novelty is None:
            scores, is_known = self._scores(X), np.ones(1, bool)
        else:
            most = checks.number("max_novelty", max_novelty, most=1)
            scores, novelty = self._classes.with_novelty(partial(self._scores, X))
            is_known = novelty <= most
        chosen, labelling = self._classes.chosen(scores) & is_known[:, None], self._classes.labelling
        if labelling == "sets":
            return [set(self.classes_[row].tolist()) for row in chosen]
        if labelling == "indicator":
            return chosen.astype(int)
        labels = self.classes_[chosen.argmax(axis=1)]
        return labels if max_novelty is None else np.where(is_known, labels.astype(object), np.array(None))

    def novelty(self, X: Any) -> Floats:
        """For each row, a number from 0 to 1 that is high if the row belongs to none of the labels.

        It is the share of held-out training rows that are less strange. So to reject what is above 0.95 is
        to reject about 5% of rows like those. Raises `EchowellError` for a model file of format 1 or 2.
        """
        return self._classes.with_novelty(partial(self._scores, X))[1]

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes) probabilities, in the order of `classes_`, calibrated on held-out rows."""
        return self._classes.probabilities(self._scores(X))

    def decision_function(self, X: Any) -> Any:
        """(rows, classes) raw scores. For two classes, as in scikit-learn, the second's minus the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if self._classes.is_binary else scores

    @abstractmethod
    def _scores(self, X: Any, beside: Integers = NONE) -> Floats:
        """Check the input, and give the (rows, classes) scores, and then the features at `beside`."""

    def _fit_leaving_out(self, X: list[Any], y: list[Any]) -> Self:
        """Fit, and score every row when left out, and not only a sample."""
        self.fit(X, y)
        return self
