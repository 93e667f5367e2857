"""One label, or one vector of numbers, for each sequence."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from echowell import checks
from echowell.arrays import Floats
from echowell.errors import EchowellError
from echowell.estimators.base import Estimator, Model, given_ridge, learnt
from echowell.estimators.classification import Classifier, ClassReadout
from echowell.estimators.sequence.sequence_features import SequenceFeatures, channel_names
from echowell.estimators.targets import encode_labels
from echowell.readout.leave_one_out import leave_one_out
from echowell.readout.linear import Linear
from echowell.reservoir.inputs import as_batch, warn_if_transposed
from echowell.runtime import devices, progress


@dataclass(frozen=True)
class SequenceClassModel:
    features: SequenceFeatures
    readout: ClassReadout

    def __post_init__(self) -> None:
        self.readout.linear.check_features(self.features.size)

    def scores(self, inputs: Any) -> Floats:
        return self.features.read_out(inputs, self.readout.linear)


@dataclass(frozen=True)
class SequenceValueModel:
    features: SequenceFeatures
    linear: Linear
    ridge: float
    flat_targets: bool
    held_out_rmse: float

    def __post_init__(self) -> None:
        self.linear.check_features(self.features.size)


class SequenceEstimator(Estimator[Model]):
    def __init__(
        self,
        *,
        reservoir: Any = "auto",
        pooling: str | list[str] = "auto",
        bidirectional: bool = False,
        differences: bool | str = "auto",
        standardize: bool = True,
        ridge: float | str = "auto",
        device: str = "cpu",
        random_state: Any = None,
    ) -> None:
        """Sequences come as a list of (time, channels) arrays of any lengths, a 3-D array, or a 2-D array
        of one-channel cases.

        Args:
            reservoir: "auto" for one with many timescales, a `Reservoir`, a list of them for a deep stack,
                or "passthrough" to pool the inputs themselves.
            pooling: As in `Reservoir.run`. "auto" is mean, max, positive and change.
            bidirectional: Also read each sequence backwards, with the same weights.
            differences: Also feed each channel's change from the step before. "auto" does, unless the
                reservoir's input weights or scalings are given channel by channel, or there is none.
            standardize: Standardise each input channel, and each pooled feature, over the training set.
            ridge: The penalty on the readout's weights. "auto" chooses it by leave-one-out.
            device: "cpu", "cuda" or "cuda:N". It is not saved.
            random_state: The seed, for a reservoir that has none.
        """
        self.reservoir = reservoir
        self.pooling = pooling
        self.bidirectional = bidirectional
        self.differences = differences
        self.standardize = standardize
        self.ridge = ridge
        self.device = device
        self.random_state = random_state

    reservoir_ = learnt("features.stack.as_setting")
    pooling_ = learnt("features.pooling")
    differences_ = learnt("features.differences")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class SequenceClassifier(Classifier[SequenceClassModel], SequenceEstimator[SequenceClassModel]):
    """Gives each sequence a label."""

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from sequences `X` and their labels `y`, which may be strings, numbers or booleans."""
        batch, ridge = as_batch(X), given_ridge(self.ridge)
        warn_if_transposed(batch)
        classes, targets = encode_labels(y, len(batch))
        weights = checks.sample_weight(sample_weight, len(batch))
        with devices.using(self.device):
            features = SequenceFeatures.draw(self, batch, channel_names(X))
            table, spread = features.for_training(batch, weights, self.standardize)
            readout = ClassReadout.fit(table, classes, targets, weights, ridge)
        self._model = SequenceClassModel(features, replace(readout, linear=_unscaled(readout.linear, spread)))
        return self


class SequenceRegressor(RegressorMixin, SequenceEstimator[SequenceValueModel]):  # type: ignore[misc]
    """Gives each sequence a number, or a vector of them."""

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from sequences `X` and their targets `y`, (sequences,) or (sequences, outputs)."""
        batch, ridge = as_batch(X), given_ridge(self.ridge)
        warn_if_transposed(batch)
        given = checks.finite("y", y).astype(float)
        if given.shape[:1] != (len(batch),) or given.ndim > 2 or given.size == 0:
            raise EchowellError(
                f"y must have one row for each of the {len(batch)} sequences; got shape {given.shape}"
            )
        targets, weights = given.reshape(len(batch), -1), checks.sample_weight(sample_weight, len(batch))
        with devices.using(self.device):
            features = SequenceFeatures.draw(self, batch, channel_names(X))
            table, spread = features.for_training(batch, weights, self.standardize)
            with progress.stage("Solving the readout"):
                fit = leave_one_out(table, targets, weights, ridge=ridge)
        squares = np.square(fit.predictions - targets[fit.rows]).mean(axis=1)
        rmse = float(np.sqrt(np.average(squares, weights=weights[fit.rows])))
        self._model = SequenceValueModel(
            features, _unscaled(fit.linear, spread), fit.ridge, given.ndim == 1, rmse
        )
        return self

    def predict(self, X: Any) -> Floats:
        model = self._fitted
        with devices.using(self.device):
            outputs = model.features.read_out(X, model.linear)
        return outputs[:, 0] if model.flat_targets else outputs

    ridge_ = learnt("ridge")


def _unscaled(linear: Linear, spread: Floats) -> Linear:
    return replace(linear, weights=linear.weights / spread[:, None])
