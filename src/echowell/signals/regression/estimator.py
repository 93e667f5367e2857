"""The classic echo state network: an output at every step."""

import math
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from echowell import checks
from echowell.arrays import Floats
from echowell.checks import is_auto
from echowell.core.estimator import PublicReadout, SeriesEstimator, given_ridge, learnt
from echowell.core.evaluation import Evaluated
from echowell.core.scaler import by_channel, fit_scaler
from echowell.core.series_input import as_series, is_flat, labelled_series, series_names, with_frames
from echowell.core.settings import ReservoirSetting, planned_units
from echowell.core.stack import Stack, extremes_of
from echowell.data.schema import Schema
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.readout.linear import Linear
from echowell.readout.split_statistics import SplitStatistics
from echowell.runtime import devices, limits
from echowell.signals.export.header import Exporting
from echowell.signals.regression.fit import UNITS, RegimeSearch, accumulate, after_washout
from echowell.signals.regression.model import StepFeatures, StepModel
from echowell.signals.sensors import laid_out_like, takes_tables
from echowell.signals.stream import Stream, kept_statistics

# "auto" keeps the statistics up to this many features, where they take 20 MB.
UPDATABLE_FEATURES = 1100
# The kept and the held-out statistics, and three more while one is eigendecomposed.
GRAM_MATRICES = 5


@dataclass(eq=False, repr=False, kw_only=True)
class ESNRegressor(Exporting, RegressorMixin, PublicReadout, SeriesEstimator[StepModel], Evaluated):  # type: ignore[misc]
    """Maps a series of inputs to an output at every step. An array is one series; a list of arrays is many.

    Args:
        preset: "small" keeps a model of 8 channels within 64 KB when it is exported to C.
        reservoir: "auto", a `Reservoir`, a list of them for a deep stack, or "passthrough" for a readout
            alone, as for states measured on a physical reservoir. A leak and an input scaling left at
            "auto" are chosen on held-out stretches. On many series of rare events, oscillators are tried
            too, which can recall a pattern from thousands of steps ago.
        washout: Steps at the start of each series that are not learnt from. "auto" is a tenth of the
            shortest series, up to 100, and none with oscillators or without a reservoir. A series then
            starts from the state that the mean input leads to. Given a number, it starts from zeros.
        feedback: Feed each output back in at the next step: the true one in training, its own afterwards.
        standardize: Standardise each input and output channel over the first training set.
        ridge: The penalty on the readout's weights. "auto" chooses it on held-out stretches.
        updatable: Keep the statistics that `partial_fit` and a stream's `learn` go on from. "auto" does up
            to 1,100 features, and always for a model that `partial_fit` started.
        device: "cpu", "cuda" or "cuda:N". It is not saved. Streams and free runs use the CPU.
        random_state: The seed, for a reservoir that has none.
    """

    preset: str = "default"
    reservoir: ReservoirSetting = "auto"
    washout: int | str = "auto"
    feedback: bool = False
    standardize: bool = True
    ridge: float | str = "auto"
    updatable: bool | str = "auto"
    device: str = "cpu"
    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from inputs `X`, (time, channels), and outputs `y`, (time,) or (time, outputs).

        Returns the estimator. Raises `EchowellError` for a bad setting, or values that are not finite.
        """
        return self._start(X, y, UPDATABLE_FEATURES)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from more series, each with its own washout. To go on with the same series, use `stream`."""
        if not self.__sklearn_is_fitted__():
            return self._start(X, y, math.inf)
        model, (X, y, _) = self._model, labelled_series(X, y, self.schema_)
        inputs, outputs = paired_series(X, y, model.features)
        statistics = deepcopy(kept_statistics(self))
        extremes = extremes_of(np.vstack([model.extremes, model.features.outputs.apply(outputs.values)]))
        with devices.using(self.device):
            accumulate(statistics, model.features, inputs, outputs, model.washout)
            linear, ridge = _solved(statistics, given_ridge(self.ridge))
        self._model = replace(model, linear=linear, ridge=ridge, extremes=extremes)
        self._statistics = statistics
        return self

    @takes_tables
    def predict(self, X: Any) -> Any:
        """The output at every step of `X`, shaped like the training outputs; a list for a list of series.

        Each series starts from rest, so its first `washout_` outputs are less exact: `score` leaves them out.
        """
        model = self._fitted
        inputs = _inputs(X, model.features)
        with devices.using(self.device):
            return laid_out_like(X, inputs.split(model.as_given(model.run(inputs)[0])))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² without the first `washout_` steps of each series. `sample_weight` is shaped like an output."""
        model, (X, y, _) = self._fitted, labelled_series(X, y, self.schema_)
        inputs, outputs = paired_series(X, y, model.features)
        with devices.using(self.device):
            predicted = model.features.outputs.undo(model.run(inputs)[0])
        counted = after_washout(inputs, model.washout)
        given = None if sample_weight is None else as_series("sample_weight", _by_series(X, sample_weight), 1)
        weights = checks.sample_weight(None if given is None else given.values[:, 0], inputs.steps)[counted]
        if not weights.any():
            raise EchowellError("sample_weight is zero at every step after the washout: weigh some of them")
        spread = model.features.outputs.spread  # R² ignores the scale, but tiny errors would square to zero.
        true, predicted = outputs.values[counted] / spread, predicted[counted] / spread
        return float(r2_score(true, predicted, sample_weight=weights))

    def stream(self, forgetting: float = 1.0) -> Stream:
        """A stream that starts from rest and carries its state from call to call.

        When it learns, each step multiplies the weight of all earlier ones by `forgetting`.
        """
        return Stream(self, checks.number("forgetting", forgetting, most=1, above=True))

    @takes_tables
    def states(self, X: Any) -> Any:
        """What the readout sees at every step: the reservoir's state, and then the inputs as they were given.

        So `states(X) @ coef_.T + intercept_` is `predict(X)`. With feedback, the last outputs come before
        the inputs, and `predict` also keeps its outputs near the range that it was trained on.
        """
        model = self._fitted
        features, inputs = model.features, _inputs(X, model.features)
        limits.require_memory(8 * inputs.steps * features.size, "keeping every state", "pass fewer steps")
        with devices.using(self.device):
            drive = features.drive(inputs, model.run(inputs)[0] if features.feedback else None)
            table: Floats = np.empty((inputs.steps, features.size))
            table[:, features.stack.units :] = drive.values
            for steps, states in features.stack.sweep(drive, state=features.at_rest(len(drive))):
                table[steps, : features.stack.units] = states
        return laid_out_like(X, inputs.split(features.scaler.undo(table)))

    def _readout(self) -> tuple[Floats, Floats, bool]:
        model = self._fitted
        scaler, outputs = model.features.scaler, model.features.outputs
        weights = model.linear.weights / scaler.spread[:, None] * outputs.spread
        return weights, outputs.undo(model.linear.intercept) - scaler.mean @ weights, model.flat_outputs

    washout_ = learnt("washout")
    n_features_in_ = learnt("features.inputs.channels")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.target_tags.multi_output = False, True
        return tags

    def _start(self, X: Any, y: Any, updatable_features: float) -> Self:
        updatable = None if is_auto(self.updatable) else checks.flag("updatable", self.updatable)
        X, y, schema = labelled_series(X, y, Schema("ESNRegressor"))
        inputs, outputs = paired_series(X, targets := _by_series(X, y), None)
        ridge, seed = given_ridge(self.ridge), checks.seed(self.random_state)
        standardize = checks.flag("standardize", self.standardize)
        feedback = checks.flag("feedback", self.feedback)
        units = UNITS[checks.choice("preset", self.preset, UNITS)]
        size = planned_units(self.reservoir, units[0]) + inputs.channels
        limits.require_statistics_memory(size + feedback * outputs.channels, outputs.channels, GRAM_MATRICES)
        scalers = fit_scaler(inputs.values, standardize), fit_scaler(outputs.values, standardize)
        names = series_names("X", X), series_names("y", targets)
        unfinished = StepFeatures(*scalers, feedback, Stack((), inputs.channels), *names)
        given = None if is_auto(self.washout) else checks.whole("washout", self.washout, least=0)
        settings = self.reservoir, standardize, given, ridge, seed, units
        with devices.using(self.device):
            features, washout, statistics = RegimeSearch(inputs, outputs, unfinished, *settings).best()
            linear, ridge = _solved(statistics, ridge)
        extremes = extremes_of(features.outputs.apply(outputs.values))
        self._model = StepModel(features, linear, ridge, washout, is_flat(targets), extremes)
        keep = features.size <= updatable_features if updatable is None else updatable
        self._statistics = statistics if keep else None
        self._schema = schema or with_frames(self._model.schema, X, y)
        return self


def _by_series(X: Any, y: Any) -> Any:
    """Beside a 3-D `X`, a 2-D `y` is (series, time)."""
    y = checks.plain(y)
    return list(np.asarray(y)) if getattr(X, "ndim", 0) == 3 and getattr(y, "ndim", 0) == 2 else y


def _inputs(X: Any, features: StepFeatures) -> Batch:
    return as_series("X", X, features.inputs.channels, features.input_names)


def paired_series(X: Any, y: Any, features: StepFeatures | None) -> tuple[Batch, Batch]:
    """The checked inputs and outputs. Given a fitted model's `features`, they must have its channels."""
    inputs = _inputs(X, features) if features else as_series("X", X)
    expected = (features.outputs.channels, features.output_names) if features else (None, None)
    outputs = as_series("y", _by_series(X, y), *expected)
    if len(inputs) != len(outputs):
        raise EchowellError(f"X has {len(inputs)} series and y has {len(outputs)}: give y for each series")
    for index in np.flatnonzero(inputs.lengths != outputs.lengths):
        steps = f"{inputs.lengths[index]} steps in X and {outputs.lengths[index]} in y"
        raise EchowellError(f"series {index} has {steps}: give an output for every step")
    inputs = replace(inputs, values=by_channel(inputs.values))
    return inputs, replace(outputs, values=by_channel(outputs.values))


def _solved(statistics: SplitStatistics, ridge: float | None) -> tuple[Linear, float]:
    ridge = statistics.choose_ridge().ridge if ridge is None else ridge
    return statistics.total.solve(ridge), ridge
