"""One label, or one vector of numbers, for each sequence."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from echowell import checks, metrics
from echowell.arrays import NONE, Floats, Integers
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.estimators.base import Estimator, given_ridge, learnt
from echowell.estimators.classification import FEW_EXAMPLES, Classifier
from echowell.estimators.prototypes import fit_novelty, spaced_columns, standardised_view
from echowell.estimators.report import fitted_classes
from echowell.estimators.sequence.sequence_features import draw_features, training_table
from echowell.estimators.series_input import Names, agreed_names
from echowell.estimators.stacking import ReservoirSetting
from echowell.estimators.targets import as_labels, indicators, training_classes
from echowell.models.outputs import LeftOutRows, Numbers
from echowell.models.sequence_model import SequenceFeatures, SequenceModel
from echowell.readout.calibration import CrossEntropy
from echowell.readout.leave_one_out import DECADES, LeftOut, leave_one_out
from echowell.readout.row_readout import Rows
from echowell.readout.voting import Loss, SquaredError
from echowell.reservoir.inputs import as_batch, note_columns, warn_if_transposed
from echowell.runtime import devices, progress

# The ridges to try where the classes are too small for leave-one-out to judge them.
DECADES_FOR_FEW = (-2, -1)


class SequenceEstimator(Estimator[SequenceModel]):
    def __init__(
        self,
        *,
        reservoir: ReservoirSetting = "auto",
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

    channels_ = learnt("features.channels")
    pooling_ = learnt("features.pooling")
    differences_ = learnt("features.differences")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.sparse = True
        return tags

    def _fit_readout(
        self,
        batch: Batch,
        targets: Floats,
        weights: Floats,
        loss: Callable[[Floats, Floats], Loss],
        decades: tuple[int, int] = DECADES,
    ) -> tuple[SequenceFeatures, LeftOut, Floats]:
        """The features, the readout, and the values of `spaced_columns` for the rows that it scored."""
        ridge, seed = given_ridge(self.ridge), checks.seed(self.random_state)
        with devices.using(self.device):
            features = draw_features(
                batch,
                weights,
                self.reservoir,
                self.pooling,
                self.bidirectional,
                self.differences,
                self.standardize,
                seed,
            )
            table, spread = training_table(features, batch, weights, self.standardize)
            with progress.stage("Solving the readout"):
                fit = leave_one_out(Rows(table, targets, weights), ridge=ridge, loss=loss, decades=decades)
        unscaled = replace(fit.linear, weights=fit.linear.weights / spread[:, None])
        columns = spaced_columns(features.size)
        return features, fit._replace(linear=unscaled), table[np.ix_(fit.rows, columns)] * spread[columns]

    def _scores(self, X: Any, beside: Integers = NONE) -> Floats:
        model = self._fitted
        batch = as_batch(X, model.features.channels)
        _channel_names(X, model.names)
        with devices.using(self.device):
            return model.scores(batch, beside)


class SequenceClassifier(SequenceEstimator, Classifier[SequenceModel]):
    """Gives each sequence a label."""

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from sequences `X` and their labels `y`, which may be strings, numbers or booleans.

        Returns the estimator. Raises `EchowellError` for a bad setting, a value that is not finite, or labels
        of a single class.
        """
        batch, names = as_batch(X), _channel_names(X)
        warn_if_transposed(batch)
        labels = as_labels(y, len(batch))
        classes, weights = training_classes(labels), checks.sample_weight(sample_weight, len(batch))
        targets = indicators(labels, classes).toarray().astype(float)
        few = targets[weights > 0].sum(axis=0).max() <= FEW_EXAMPLES
        features, fit, values = self._fit_readout(
            batch, targets, weights, CrossEntropy, DECADES_FOR_FEW if few else DECADES
        )

        targets, weights = targets[fit.rows], weights[fit.rows]
        calibration = CrossEntropy(targets, weights).calibrate(fit.predictions)
        view = standardised_view(spaced_columns(features.size), values)
        novelty = partial(fit_novelty, view, values, None)
        held = LeftOutRows(fit.rows, targets, fit.predictions)
        outputs, _ = fitted_classes(classes, "single", calibration, held, weights, novelty)
        self._model = SequenceModel(features, fit.linear, fit.ridge, outputs, names)
        note_columns(self, X)
        return self

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"leave_one_out_accuracy": self.held_out_accuracy_}


class SequenceRegressor(RegressorMixin, SequenceEstimator):  # type: ignore[misc]
    """Gives each sequence a number, or a vector of them."""

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from sequences `X` and their targets `y`, (sequences,) or (sequences, outputs).

        Returns the estimator. Raises `EchowellError` for a bad setting, or a value that is not finite.
        """
        batch, names = as_batch(X), _channel_names(X)
        warn_if_transposed(batch)
        given = checks.squarable("the targets y", checks.finite("y", y).astype(float))
        if given.shape[:1] != (len(batch),) or given.ndim > 2 or given.size == 0:
            raise EchowellError(
                f"y must have one row for each of the {len(batch)} sequences; got shape {given.shape}"
            )
        targets, weights = given.reshape(len(batch), -1), checks.sample_weight(sample_weight, len(batch))
        features, fit, _ = self._fit_readout(batch, targets, weights, SquaredError)
        rmse = metrics.mean_squared_error(fit.predictions, targets[fit.rows], weights[fit.rows]) ** 0.5
        self._model = SequenceModel(features, fit.linear, fit.ridge, Numbers(given.ndim == 1, rmse), names)
        note_columns(self, X)
        return self

    def predict(self, X: Any) -> Floats:
        """(sequences,) or (sequences, outputs), as the training targets were."""
        predicted = self._scores(X)
        return predicted[:, 0] if self._numbers.flat else predicted

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"leave_one_out_rmse": self._numbers.held_out_rmse}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # scikit-learn scores on columns that are separate features, whose identity pooling forgets.
        tags.regressor_tags.poor_score = tags.target_tags.multi_output = True
        return tags

    _numbers: Numbers = learnt("outputs")


def _channel_names(sequences: Any, expected: Names = None) -> Names:
    """One table holds a case in each row, so its columns are steps and do not name channels."""
    sequences = checks.plain(sequences)
    return agreed_names("each sequence", sequences if getattr(sequences, "ndim", 1) == 1 else (), expected)
