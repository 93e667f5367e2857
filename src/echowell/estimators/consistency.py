"""Checks that the parts of a loaded model belong together. A fit cannot get these wrong, but a file can."""

from contextlib import suppress
from typing import Any

import numpy as np

from echowell import checks
from echowell.engine import Network
from echowell.estimators.classification import ClassReadout
from echowell.estimators.forecast.design import MODES
from echowell.estimators.forecast.forecast_layout import Layout
from echowell.estimators.forecast.forecast_model import QUANTILES, ForecastModel
from echowell.estimators.scaling import Scaler
from echowell.estimators.sequence.sequence_estimators import SequenceClassModel, SequenceValueModel
from echowell.estimators.stepwise.step_model import StepModel
from echowell.estimators.targets import as_classes, check_label
from echowell.estimators.text.text_model import TextModel
from echowell.readout.accumulators import Accumulator, GramAccumulator, QRAccumulator
from echowell.reservoir.stack import Stack

# Counts are added to arrays of int64.
MOST_ROWS = 2**62


def check_consistent(model: Any) -> None:
    if isinstance(model, ForecastModel):
        _check_stack(model.design.stack)
        _check_forecasts(model)
        return
    _check_stack(model.features.stack)
    if isinstance(model, StepModel):
        _check_steps(model)
    elif isinstance(model, TextModel):
        _check_classes(model.readout)
        _check_texts(model)
    else:
        _check_sequences(model)


def _require(holds: Any, part: str) -> None:
    if not holds:
        raise ValueError(f"there is a fault in {part}")


def _check_stack(stack: Stack) -> None:
    for layer in stack.layers:
        _require(isinstance(layer._network, Network) and isinstance(layer.topology, str), "a reservoir")
        for name in "units", "spectral_radius", "input_scaling", "bias_scaling":
            _require(checks.is_auto(value := getattr(layer, name)) or checks.finite(name, value).size, name)
        checks.number("noise", layer.noise)
        checks.whole("random_state", layer.random_state, least=0)


def _check_scalers(channels: int, *scalers: Scaler) -> None:
    _require(all(scaler.mean.shape == (channels,) for scaler in scalers), "the scales of the channels")


def _check_classes(readout: ClassReadout) -> None:
    labels = [check_label(*numbered) for numbered in enumerate(readout.classes.tolist())]
    _require(labels and as_classes(labels).tolist() == labels, "the classes")


def _check_statistics(statistics: Accumulator, features: int, outputs: int) -> None:
    _require(
        (statistics.features, statistics.mean.shape) == (features, (features + outputs,))
        and statistics.centred
        and 0 <= statistics.weight < np.inf
        and np.isfinite(statistics.mean).all()
        and np.isfinite(statistics.triangle).all(),
        "the statistics",
    )


def _check_sequences(model: SequenceClassModel | SequenceValueModel) -> None:
    features = model.features
    _check_scalers(features.channels * (1 + features.differences), features.scaler)
    if isinstance(model, SequenceClassModel):
        _check_classes(model.readout)
    else:
        _require(len(model.linear.intercept), "the readout")


def _check_steps(model: StepModel) -> None:
    for scaler in model.features.inputs, model.features.outputs:
        _check_scalers(max(1, scaler.channels), scaler)
    _require(0 <= model.washout < MOST_ROWS and np.isfinite(model.extremes).all(), "the washout or the range")
    checks.number("ridge", model.ridge)
    if model.statistics is not None:
        for part in filter(None, (model.statistics.kept, model.statistics.held)):
            _check_statistics(part, *model.linear.weights.shape)
        _require(model.statistics.rows < MOST_ROWS, "the count of steps")


def _check_texts(model: TextModel) -> None:
    summary = model.summary
    if summary is None:
        return
    _require(0 < len(summary.sample) <= summary.rows < MOST_ROWS, "the count of rows")
    if summary.statistics is not None:
        _check_statistics(summary.statistics, *model.readout.linear.weights.shape)
        kind = QRAccumulator if summary.tiny_ridge else GramAccumulator
        _require(isinstance(summary.statistics, kind) and summary.weight > 0, "the statistics")
    _require(summary.counts is None or (summary.counts.data >= 0).all(), "the counts of n-grams")
    for sample in summary.sample, model.validation:
        _require(
            sample is None
            or (
                len(sample)
                and sample.keys.ndim == 1
                and sample.keys.dtype == np.uint64
                and (sample.ngrams is None) == (summary.counts is None)
                and all(np.isfinite(array).all() for array in sample.rows)
            ),
            "the kept rows",
        )


def _check_forecasts(model: ForecastModel) -> None:
    design, ending, origins = model.design, model.ending, model.ending.origins
    plan, channels, series = design.plan, model.values.channels, len(ending.layouts)
    _require(plan.mode in MODES and min(plan.horizon, plan.lags, channels, series) > 0, "the plan")
    _check_scalers(channels, model.values, design.warp.before, design.warp.after)
    _check_scalers(design.inputs, model.inputs)
    runs = series * (channels if plan.shared else 1)
    _require(
        design.warp.applies.shape == (channels,)
        and design.stack.channels == design.channels + design.inputs
        and model.bounds.shape == (2, design.channels)
        and (model.margins is None or model.margins.shape == (QUANTILES, plan.horizon, channels))
        and model.trained_steps > 0,
        "the shapes of the forecaster",
    )
    _require(
        origins.state.shape == (runs, design.stack.units)
        and origins.recent.shape == (runs, plan.lags, design.channels)
        and origins.known.shape == (runs, plan.horizon + 1, design.inputs)
        and ending.scales.shape == (series, 1, channels),
        "the end of the training series",
    )
    for layout in ending.layouts:
        _check_layout(layout, plan.horizon, channels)


def _check_layout(layout: Layout, horizon: int, channels: int) -> None:
    _require(layout.names is None or len(layout.names) == channels, "the names of the channels")
    if layout.continuation is not None:
        _require(layout.continuation.places.shape == (horizon,), "the dates")
        # pandas judges its own units, zones and names. Without it, a history in an array still works.
        with suppress(ImportError):
            layout.dress(np.zeros((horizon, channels)))
