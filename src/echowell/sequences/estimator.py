"""One label, or one vector of numbers, for each sequence."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import TransformerTags

from echowell import checks, metrics
from echowell.arrays import NONE, Floats, Integers
from echowell.core.classifier import FEW_EXAMPLES, Classifier, fitted_classes
from echowell.core.estimator import PublicReadout, SeriesEstimator, given_ridge, learnt
from echowell.core.evaluation import Evaluated, like_classes
from echowell.core.novelty import fit_novelty, spaced_columns, standardised_view
from echowell.core.outputs import LeftOutRows, Numbers, Outputs
from echowell.core.saving import kind_of
from echowell.core.series_input import Names, agreed_names, checked, is_table, labelled_series, with_frames
from echowell.core.settings import ReservoirSetting
from echowell.core.targets import as_labels, indicators, training_classes
from echowell.data.reader import read
from echowell.data.schema import Schema
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.readout.calibration import CrossEntropy
from echowell.readout.leave_one_out import Search
from echowell.readout.voting import Loss, SquaredError
from echowell.reservoir.inputs import as_batch, as_sequence, note_columns, without_gaps
from echowell.runtime import devices, threads
from echowell.sequences.fit import PRESETS, Training, Voted, fit_alone, fit_preset
from echowell.sequences.model import Head, SequenceModel
from echowell.sequences.recurrent_head import RecurrentSettings

# Up to here, BLAS's threads gain less on a readout than their spinning costs the next head's kernel.
SMALL_SET = 700
OF_RECURRENT_HEAD = ("reservoir", "bidirectional", "standardize")


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceEstimator(PublicReadout, SeriesEstimator[SequenceModel]):
    """A vote of heads, each of which pools a reservoir's states over a sequence and has its own readout.

    Sequences come as a list of (time, channels) arrays of any lengths, a 3-D array, a 2-D array of
    one-channel cases, or a table. NaN at the end of a case is padding, and other NaN are filled.

    Args:
        preset: "default" is a vote of window reservoirs, a recurrent one and, if there are rare events,
            an integrator. "fast" is one small head of windows. The next five settings describe the
            recurrent head: give any of them, and the model is that head alone, whatever the preset.
        reservoir: "auto" for one with many timescales, a `Reservoir`, a list of them for a deep stack,
            or "passthrough" to pool the inputs themselves.
        pooling: As in `Reservoir.run`. "auto" is mean, max, positive and change.
        bidirectional: Also read each sequence backwards, with the same weights.
        differences: Also feed each channel's change from the step before. "auto" does, unless the
            reservoir's input weights or scalings are given channel by channel, or there is none.
        standardize: Standardise each input channel, and each pooled feature, over the training set.
        ridge: The penalty on each readout's weights. "auto" chooses it by leave-one-out.
        device: "cpu", "cuda" or "cuda:N". It is not saved. Windows always run on the CPU.
        random_state: The seed, for a reservoir that has none.

    Attributes:
        heads_: The name of each head, with its share of the vote.
        reservoir_, ridge_, pooling_, differences_: Those of the first head. A head of windows has no
            `Reservoir`, and shows "passthrough".
    """

    preset: str = "default"
    reservoir: ReservoirSetting = "auto"
    pooling: str | list[str] = "auto"
    bidirectional: bool = False
    differences: bool | str = "auto"
    standardize: bool = True
    ridge: float | str = "auto"
    device: str = "cpu"
    random_state: Any = None

    channels_ = learnt("features.channels")
    pooling_ = learnt("features.pooling")
    differences_ = learnt("features.differences")

    @property
    def heads_(self) -> dict[str, float]:
        return {head.name: head.share for head in self._fitted.heads}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from sequences `X` and their answers `y`.

        A classifier's labels may be strings, numbers or booleans. A regressor's targets are (sequences,) or
        (sequences, outputs). Returns the estimator. Raises `EchowellError` for a bad setting, an infinite
        value, a sequence with no values, labels of a single class, or a target that is not finite.
        """
        X, y, schema = labelled_series(X, y, Schema(kind_of(self)))
        batch, names = as_batch(X, gaps=True), _channel_names(X)
        self._model = SequenceModel(*self._learn(batch, y, sample_weight), names)
        self._schema = schema or with_frames(self._model.schema, X, y)
        note_columns(self, X)
        return self

    def transform(self, X: Any) -> Floats:
        """(sequences, features): what the readouts see, for each of `heads_` in turn, not standardised.

        Raises `EchowellError` for sequences that `predict` would refuse, or a table too large for memory.
        """
        batch = self._batch(X)
        with devices.using(self.device):
            return self._fitted.transform(batch)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Floats:
        """`fit`, and then `transform` of the same sequences."""
        return self.fit(X, y, sample_weight).transform(X)

    def describe(self) -> dict[str, Any]:
        facts = super().describe()
        if self._recurrent.are_given:
            return {name: value for name, value in facts.items() if name != "preset"}
        shown = {name: value for name, value in facts.items() if name not in OF_RECURRENT_HEAD}
        return shown | {"heads": {name: round(share, 3) for name, share in self.heads_.items()}}

    def _readout(self) -> tuple[Floats, Floats, bool]:
        """The vote as one readout of `transform`. Only an integrator's bounds on its answers are left out."""
        heads = self._fitted.heads
        weights = np.vstack([head.share * head.linear.weights for head in heads])
        intercept = np.sum([head.share * head.linear.intercept for head in heads], axis=0)
        return weights, intercept, getattr(self._fitted.outputs, "flat", False)

    @property
    def _recurrent(self) -> RecurrentSettings:
        return RecurrentSettings(*attrgetter(*RecurrentSettings._fields)(self))

    @abstractmethod
    def _learn(self, batch: Batch, y: Any, sample_weight: Any) -> tuple[tuple[Head, ...], Outputs]: ...

    def _fit_heads(
        self, training: Training, loss: Callable[[Floats, Floats], Loss], few: bool = False
    ) -> Voted:
        """`loss` chooses the ridge of a reservoir that the user describes."""
        ridge, seed = given_ridge(self.ridge), checks.seed(self.random_state)
        preset = checks.choice("preset", self.preset, PRESETS)
        with devices.using(self.device):
            if self._recurrent.are_given:
                return fit_alone(self._recurrent, training, Search(ridge, loss), few, seed)
            with threads.serial_blas() if len(training.batch) <= SMALL_SET else nullcontext():
                return fit_preset(preset, training, ridge, few, seed)

    def _batch(self, X: Any) -> Batch:
        is_read = is_table(X, schema := self.schema_)
        X = read(X, schema, labelled=False).joined(announce=False)[0] if is_read else checked(X, schema)
        batch = as_batch(X, schema.channels, gaps=True)
        _channel_names(X, self._fitted.names)
        return batch

    def _scores(self, X: Any, beside: Integers = NONE) -> Floats:
        batch = self._batch(X)
        with devices.using(self.device):
            return self._fitted.scores(batch, beside)

    def _explain(self, sequence: Any, direction: Callable[[Floats], Floats]) -> Floats:
        """`direction` gives (outputs, directions) from the sequence's scores. Padding has no weight."""
        if is_table([sequence], self.schema_) or is_table(sequence, self.schema_):
            sequence, *others = read(sequence, self.schema_, labelled=False).joined(announce=False)[0]
            if others:
                raise EchowellError(f"explain takes one sequence, and the table holds {len(others) + 1:,}")
        model, given = self._fitted, self.schema_.masked(checks.numeric("sequence", checks.plain(sequence)))
        _channel_names([sequence], model.names)
        values = as_sequence("sequence", without_gaps(["sequence"], [given])[0], model.features.channels)
        with devices.using(self.device):
            weights = model.explain(values, direction(model.scores(Batch.of([values]))[0]))
        return np.pad(weights, ((0, len(given) - len(values)), (0, 0)))


class SequenceClassifier(SequenceEstimator, Classifier[SequenceModel]):
    """Gives each sequence a label."""

    def _learn(self, batch: Batch, y: Any, sample_weight: Any) -> tuple[tuple[Head, ...], Outputs]:
        labels = as_labels(y, len(batch))
        classes, weights = training_classes(labels), checks.sample_weight(sample_weight, len(batch))
        targets = indicators(labels, classes).toarray().astype(float)
        few = targets[weights > 0].sum(axis=0).max() <= FEW_EXAMPLES
        voted = self._fit_heads(Training(batch, targets, weights), CrossEntropy, few)

        targets, weights = targets[voted.rows], weights[voted.rows]
        calibration = CrossEntropy(targets, weights).calibrate(voted.left_out)
        view = standardised_view(spaced_columns(voted.heads[0].features.size), voted.values)
        novelty = partial(fit_novelty, view, voted.values, None)
        held = LeftOutRows(voted.rows, targets, voted.left_out)
        return voted.heads, fitted_classes(classes, "single", calibration, held, weights, novelty)[0]

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. Unlike scikit-learn's, it also takes labels such as 2.5."""
        X, labels, _ = labelled_series(X, y, self.schema_)
        labels = [like_classes(label, self.classes_) for label in labels or ()] if y is None else labels
        scores = self._scores(X)
        right = self._correctness(scores, as_labels(labels, len(scores)))
        return float(np.average(right, weights=checks.sample_weight(sample_weight, len(right))))

    def explain(self, sequence: Any, label: Any = None) -> Floats:
        """A weight for each step of one sequence: how much it speaks for `label`, or for the predicted one.

        It is what the label's score loses when the stretch around that step is left out.
        `plots.explanation` draws it. Raises `EchowellError` for a label that is not in `classes_`.
        """
        labels = self.classes_.tolist()
        if label is not None and not (np.isscalar(label) and label in labels):
            raise checks.refuse("label", label, "one of classes_")

        def direction(scores: Floats) -> Floats:
            index = int(scores.argmax()) if label is None else labels.index(label)
            return self._classes.direction(index)[:, None]

        return self._explain(sequence, direction)[:, 0]

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"held_out_accuracy": self.held_out_accuracy_}


class SequenceRegressor(RegressorMixin, SequenceEstimator, Evaluated):  # type: ignore[misc]
    """Gives each sequence a number, or a vector of them."""

    def _learn(self, batch: Batch, y: Any, sample_weight: Any) -> tuple[tuple[Head, ...], Outputs]:
        given = checks.squarable("the targets y", checks.finite("y", y).astype(float))
        if given.shape[:1] != (len(batch),) or given.ndim > 2 or given.size == 0:
            raise EchowellError(
                f"y must have one row for each of the {len(batch)} sequences; got shape {given.shape}"
            )
        targets, weights = given.reshape(len(batch), -1), checks.sample_weight(sample_weight, len(batch))
        voted = self._fit_heads(Training(batch, targets, weights), SquaredError)
        rmse = metrics.mean_squared_error(voted.left_out, targets[voted.rows], weights[voted.rows]) ** 0.5
        return voted.heads, Numbers(given.ndim == 1, rmse)

    def predict(self, X: Any) -> Floats:
        """(sequences,) or (sequences, outputs), as the training targets were."""
        predicted = self._scores(X)
        return predicted[:, 0] if self._numbers.flat else predicted

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """R², as in scikit-learn."""
        return float(super().score(*labelled_series(X, y, self.schema_)[:2], sample_weight))

    def explain(self, sequence: Any) -> Floats:
        """How much each step of one sequence raises the prediction: (steps,), or (steps, outputs).

        It is what the prediction loses when the stretch around that step is left out.
        """
        weights = self._explain(sequence, lambda scores: np.eye(len(scores)))
        return weights[:, 0] if self._numbers.flat else weights

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"held_out_rmse": self._numbers.held_out_rmse}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # scikit-learn scores on columns that are separate features, whose identity pooling forgets.
        tags.regressor_tags.poor_score = tags.target_tags.multi_output = True
        return tags

    _numbers = learnt("outputs")


def _channel_names(sequences: Any, expected: Names = None) -> Names:
    """One table holds a case in each row, so its columns are steps and do not name channels."""
    sequences = checks.plain(sequences)
    return agreed_names("each sequence", sequences if getattr(sequences, "ndim", 1) == 1 else (), expected)
