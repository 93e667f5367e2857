"""A label at every step of a series."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression

from echowell import checks
from echowell.arrays import Array, Floats, Integers
from echowell.core.classifier import BaseClassifier
from echowell.core.estimator import SeriesEstimator, given_ridge, learnt
from echowell.core.evaluation import like_classes
from echowell.core.series_input import holds_many, labelled_series, with_frames
from echowell.core.settings import Dynamics, ReservoirSetting, first_layer, planned_units
from echowell.core.targets import as_labels, class_weights, indicators, is_column, training_classes
from echowell.data.schema import Schema
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.readout.linear import Linear
from echowell.readout.voting import vote
from echowell.runtime import devices, limits
from echowell.signals.cross_fitting import FOLDS, GRAM_MATRICES, UNUSED, CrossFit, cross_fit, stretches
from echowell.signals.export.header import Exporting
from echowell.signals.labels.fit import StepLabels, fit_smoothing
from echowell.signals.labels.model import StepClassModel, drive
from echowell.signals.sensors import as_readings, each_series, fit_sensors, held
from echowell.signals.stream import ClassifierStream

# For each preset: the units.
UNITS = {"default": 1000, "small": 200}
RESERVOIR = {"spectral_radius": 0.9, "bias_scaling": 1.0}
# A search for these on held-out stretches tripled the time, and gained nothing on ten sets.
DYNAMICS = Dynamics(leak_rate=0.3, input_scaling=2.0)
LOGISTIC_STEPS = 50_000


@dataclass(eq=False, repr=False, kw_only=True)
class ESNClassifier(Exporting, BaseClassifier[StepClassModel], SeriesEstimator[StepClassModel]):
    """Gives a label to every step of a series, from that step and earlier ones.

    A reservoir and a linear classifier of the current inputs vote, by how well each does on held-out
    stretches. The answers are then smoothed by how long labels lasted in training. An array is one series of
    (time, channels), and a list of arrays is many. Where a reading is NaN, the last one stands in.

    Args:
        preset: "small" keeps a model of 8 channels within 64 KB when it is exported to C.
        reservoir: "auto", a `Reservoir`, a list of them for a deep stack, or "passthrough" for none.
        class_weight: A weight for each label, or "balanced" to weigh every class alike.
        ridge: The penalty on the readout's weights. "auto" chooses it on held-out stretches.
        device: "cpu", "cuda" or "cuda:N". It is not saved. Streams use the CPU.
        random_state: The seed, for a reservoir that has none.
    """

    _stack_path = "stack"

    preset: str = "default"
    reservoir: ReservoirSetting = "auto"
    class_weight: dict[Any, float] | str | None = None
    ridge: float | str = "auto"
    device: str = "cpu"
    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from inputs `X` and a label for each step. A step whose label is None, NaN or "" is skipped.

        Returns the estimator. Raises `EchowellError` for a bad setting, infinity, or fewer than two classes.
        """
        X, y, schema = labelled_series(X, y, Schema("ESNClassifier"))
        ridge, seed, readings = given_ridge(self.ridge), checks.seed(self.random_state), as_readings(X)
        steps, given = _labelled_steps(X, y, readings)
        classes = training_classes(given)
        labels = self._step_labels(readings, steps, given, classes)
        rest = np.zeros(readings.channels)
        sensors, values = fit_sensors(X, readings, lambda series: held(series, rest), mute_constants=True)
        first = first_layer(self.reservoir)
        with_changes = first is None or not first._is_per_channel
        inputs = Batch.of([drive(sensors, series, None, with_changes) for series in values.sequences()])

        units = UNITS[checks.choice("preset", self.preset, UNITS)]
        limits.require_statistics_memory(planned_units(self.reservoir, units), 1, GRAM_MATRICES)
        with devices.using(self.device):
            stack = DYNAMICS.draw(self.reservoir, inputs, seed, units=units, **RESERVOIR)
            reservoir = cross_fit(stack, inputs, labels.targets, labels.weights, labels.folds, ridge)
        voted, held_out = _voted(reservoir, stack.units, values.values, labels)
        linear, smoothing, outputs = fit_smoothing(voted, held_out, labels, classes)
        self._model = StepClassModel(sensors, stack, linear, reservoir.ridge, smoothing, outputs)
        self._schema = schema or with_frames(self._model.schema, X, y)
        return self

    def predict(self, X: Any) -> Any:
        """The likeliest label at each step; a list of such arrays for a list of series."""
        return each_series(self, X, lambda own: self.classes_[self._scores(own.inputs).argmax(axis=1)])

    def predict_proba(self, X: Any) -> Any:
        """(steps, classes) probabilities, in the order of `classes_`, calibrated on held-out stretches."""
        return each_series(self, X, lambda own: self._classes.probabilities(self._scores(own.inputs)))

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The share of the labelled steps that are right. `sample_weight` has a weight for every step."""
        X, labels, _ = labelled_series(X, y, self.schema_)
        readings = as_readings(X, self._fitted.sensors)
        steps, given = _labelled_steps(X, labels, readings)
        given = [like_classes(label, self.classes_) for label in given] if y is None else given
        right = self._correctness(np.concatenate([*map(self._scores, readings.sequences())])[steps], given)
        return float(np.average(right, weights=checks.sample_weight(sample_weight, readings.steps)[steps]))

    def stream(self) -> ClassifierStream:
        """A stream that starts from rest, and labels one sample or a few at a time."""
        return ClassifierStream(self._fitted, self.schema_)

    n_features_in_ = learnt("sensors.scaler.channels")

    def _scores(self, series: Floats) -> Floats:
        with devices.using(self.device):
            return self._model.advance(series, self._model.rest)[0]

    def _step_labels(self, readings: Batch, steps: Integers, given: list[Any], classes: Array) -> StepLabels:
        codes, weights = np.full(readings.steps, UNUSED), np.zeros(readings.steps)
        codes[steps] = indicators(given, classes).indices
        counts = dict(zip(classes.tolist(), np.bincount(codes[steps]).tolist(), strict=True))
        by_label = class_weights(self.class_weight, counts, classes)
        weights[steps] = np.array([by_label.get(label, 1.0) for label in counts])[codes[steps]]
        if len(np.unique(codes[weights > 0])) < 2:
            raise checks.refuse("class_weight", self.class_weight, "above 0 for at least two classes")
        return StepLabels(codes, weights, stretches(codes), readings.offsets, len(classes))


def _labelled_steps(X: Any, y: Any, readings: Batch) -> tuple[Integers, list[Any]]:
    """The steps that have a label, and those labels."""
    columns = [checks.plain(each) for each in y] if holds_many(X) and is_column(y) else [checks.plain(y)]
    if len(columns) != len(readings) or not all(map(is_column, columns)):
        raise checks.refuse("y", y, f"a label for each step of the {len(readings)} series in X")
    cells = [np.asarray(column, object).ravel() for column in columns]
    for index, (own, length) in enumerate(zip(cells, readings.lengths, strict=True)):
        if len(own) != length:
            fault = f"series {index} has {length} steps in X and {len(own)} labels in y"
            raise EchowellError(f"{fault}: give one for every step, with None where it is not known")
    labels = np.concatenate(cells)
    steps = np.flatnonzero(~pd.isna(labels))
    steps = steps[labels[steps] != ""]
    if not len(steps):
        raise EchowellError("no step has a label")
    return steps, as_labels(labels[steps].tolist(), len(steps))


def _voted(reservoir: CrossFit, units: int, values: Floats, labels: StepLabels) -> tuple[Linear, Floats]:
    """One readout for the vote of the reservoir and the current values, and its held-out scores."""
    by_reservoir, (plain, by_values) = reservoir.held_out, _logistic(values, labels)
    # The steps of one run of a label are nearly one observation, so the runs say how far to trust the vote.
    spread = np.sqrt(labels.runs / len(labels.steps))
    shares = vote([by_reservoir[labels.steps], by_values[labels.steps]], labels.loss, [0.0, 0.0], spread)
    weights = shares[0] * reservoir.linear.weights
    weights[units:][: values.shape[1]] += shares[1] * plain.weights
    intercept = shares[0] * reservoir.linear.intercept + shares[1] * plain.intercept
    return Linear(weights, intercept), shares[0] * by_reservoir + shares[1] * by_values


def _logistic(values: Floats, labels: StepLabels) -> tuple[Linear, Floats]:
    """Logistic regression on the current values alone, and its held-out scores.

    Least squares would be quicker, but one wild reading or a class between two others can undo it.
    """

    def without(fold: int) -> Linear:
        steps = np.flatnonzero((labels.weights > 0) & (labels.folds != fold))
        steps = steps[:: 1 + len(steps) // LOGISTIC_STEPS]
        # Every class gets a faint row at the mean, so that a fold which lacks one still has a score for it.
        rows = np.vstack([values[steps], np.zeros((labels.classes, values.shape[1]))])
        codes = np.append(labels.codes[steps], np.arange(labels.classes))
        weights = np.append(labels.weights[steps], np.full(labels.classes, 0.01))
        model = LogisticRegression(solver="newton-cg").fit(rows, codes, weights)
        halves = np.array([[-0.5, 0.5]]) if labels.classes == 2 else np.eye(labels.classes)
        return Linear(model.coef_.T @ halves, model.intercept_ @ halves)

    whole = without(UNUSED)
    held_out = whole(values)
    for fold in range(FOLDS):
        held_out[labels.folds == fold] = without(fold)(values[labels.folds == fold])
    return whole, held_out
