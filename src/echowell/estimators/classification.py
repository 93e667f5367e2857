"""What every classifier has in common: from the scores of its classes to labels and probabilities."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from echowell import checks, metrics
from echowell.arrays import Array, Floats
from echowell.estimators.base import Estimator, Model, learnt
from echowell.estimators.targets import as_labels, check_same_kind, each_label, truth_table
from echowell.models.outputs import Classes

# Leaving a row out of a class this small removes most of the class, and then every ridge looks as bad.
FEW_EXAMPLES = 2


class Classifier(ClassifierMixin, Estimator[Model]):  # type: ignore[misc]
    def predict(self, X: Any) -> Any:
        """The likeliest label of each row."""
        chosen, labelling = self._classes.chosen(self._scores(X)), self._classes.labelling
        if labelling == "sets":
            return [set(self.classes_[row].tolist()) for row in chosen]
        return chosen.astype(int) if labelling == "indicator" else self.classes_[chosen.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes) probabilities, in the order of `classes_`, calibrated on held-out rows."""
        return self._classes.probabilities(self._scores(X))

    def decision_function(self, X: Any) -> Any:
        """(rows, classes) raw scores. For two classes, as in scikit-learn, the second's minus the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if self._classes.is_binary else scores

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. Unlike scikit-learn's, it also takes labels such as 2.5."""
        scores = self._scores(X)
        right = self._correctness(scores, as_labels(y, len(scores)))
        return float(np.average(right, weights=checks.sample_weight(sample_weight, len(right))))

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"classes": self.classes_.tolist()}

    classes_: Array = learnt("outputs.labels")
    held_out_accuracy_: float = learnt("outputs.held_out_accuracy")
    _classes: Classes = learnt("outputs")

    @abstractmethod
    def _scores(self, X: Any) -> Floats:
        """Check the input, and give the (rows, classes) scores."""

    def _correctness(self, scores: Floats, labels: Sequence[Any]) -> Floats:
        check_same_kind([self.classes_[0], *(label for own in labels[:1] for label in each_label(own))])
        truth, chosen, _ = truth_table(labels, self.classes_, self._classes.chosen(scores))
        return metrics.correctness(truth, chosen)
