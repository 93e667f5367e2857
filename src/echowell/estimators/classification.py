"""From features to classes and probabilities, for every classifier."""

from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from echowell import checks
from echowell.arrays import Array, Floats
from echowell.errors import EchowellError
from echowell.estimators.base import Estimator, learnt
from echowell.estimators.targets import as_labels
from echowell.readout.calibration import calibrate, calibrated_loss, probabilities
from echowell.readout.leave_one_out import DECADES, leave_one_out
from echowell.readout.linear import Linear
from echowell.runtime import devices, progress

# Leaving a row out of a class this small removes most of the class, and then every ridge looks as bad.
FEW_EXAMPLES, DECADES_FOR_FEW = 2, (-2, -1)


@dataclass(frozen=True)
class ClassReadout:
    classes: Array
    linear: Linear
    ridge: float
    sharpness: float
    held_out_accuracy: float

    def __post_init__(self) -> None:
        if self.classes.shape != self.linear.intercept.shape or not 0 < self.sharpness < np.inf:
            raise EchowellError("the classes do not fit the readout")

    @classmethod
    def fit(
        cls,
        features: Floats,
        classes: Array,
        targets: Floats,
        weights: Floats,
        ridge: float | None,
    ) -> Self:
        few = targets[weights > 0].sum(axis=0).max() <= FEW_EXAMPLES
        with progress.stage("Solving the readout"):
            fit = leave_one_out(
                features,
                targets,
                weights,
                ridge=ridge,
                loss=calibrated_loss,
                decades=DECADES_FOR_FEW if few else DECADES,
            )
        targets, weights = targets[fit.rows], weights[fit.rows]
        sharpness = calibrate(fit.predictions, targets, weights)
        right = fit.predictions.argmax(axis=1) == targets.argmax(axis=1)
        return cls(classes, fit.linear, fit.ridge, sharpness, float(np.average(right, weights=weights)))


class Scorer(Protocol):
    @property
    def readout(self) -> ClassReadout: ...

    def scores(self, inputs: Any) -> Floats: ...


Model = TypeVar("Model", bound=Scorer)


class Classifier(ClassifierMixin, Estimator[Model]):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        """The most likely label of each row."""
        return np.asarray(self.classes_[self._scores(X).argmax(axis=1)])

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes), in the order of `classes_`, calibrated on rows left out in training."""
        return probabilities(self._scores(X), self._fitted.readout.sharpness)

    def decision_function(self, X: Any) -> Floats:
        """(rows, classes) raw scores. For two classes, as in scikit-learn, the second's minus the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. Unlike scikit-learn's, it also takes labels such as 2.5."""
        predicted = self.predict(X).tolist()
        labels = as_labels(y, len(predicted))
        if labels and isinstance(labels[0], str) != isinstance(predicted[0], str):
            raise checks.refuse("labels[0]", labels[0], f"of the same kind as the class {predicted[0]!r}")
        right = [label == prediction for label, prediction in zip(labels, predicted, strict=True)]
        return float(np.average(right, weights=checks.sample_weight(sample_weight, len(right))))

    classes_: Array = learnt("readout.classes")
    ridge_ = learnt("readout.ridge")

    def _scores(self, X: Any) -> Floats:
        with devices.using(self.device):
            return self._fitted.scores(X)
