"""Checks that the fields of a loaded part belong together. A fit cannot get these wrong, but a file can.

A part is checked after the parts inside it. The kernels check no bounds, so every shape is checked here.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse import issparse

from echowell import checks
from echowell.embeddings.ngrams import BUCKETS
from echowell.engine import POOLINGS
from echowell.modelfile.schema import ESTIMATORS, SavedEstimator
from echowell.models.forecast_layout import Layout
from echowell.models.forecast_model import QUANTILES, ForecastModel
from echowell.models.ngram_model import NgramModel
from echowell.models.outputs import Classes, Numbers
from echowell.models.scaler import Scaler
from echowell.models.sequence_model import SequenceFeatures, SequenceModel
from echowell.models.stack import Layer, Stack
from echowell.models.step_model import StepModel
from echowell.models.text_features import TextFeatures
from echowell.models.text_model import TextModel
from echowell.readout.accumulators import Accumulator, GramAccumulator, QRAccumulator
from echowell.readout.row_summary import KeptRows, Sample, Summary
from echowell.readout.split_statistics import SplitStatistics

# Counts are added to arrays of int64.
MOST_ROWS = 2**62
# A constant channel has an infinite spread, and the errors of huge targets may overflow when squared.
MAY_BE_INFINITE = ("spread", "held_out_rmse")

Conditions = Iterator[Any]
"""Each must be true. A later one is evaluated only if the earlier ones held."""


def validate(part: Any) -> None:
    """Raise `ValueError` unless the part can be used."""
    for name, value in vars(part).items():
        numbers = np.asarray(value.data if issparse(value) else value if _is_real(value) else 0.0)
        if (np.isnan(numbers) if name in MAY_BE_INFINITE else ~np.isfinite(numbers)).any():
            raise ValueError(f"{name} is not finite")
    if not all(_conditions(part)):
        raise ValueError(f"the fields of a {type(part).__name__} do not agree")


def _is_real(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


def _conditions(part: Any) -> Conditions:
    match part:
        case Layer(noise=noise, seed=seed, settings=settings):
            yield noise >= 0 and seed >= 0 and isinstance(settings["topology"], str)
            for name in "units", "spectral_radius", "input_scaling", "bias_scaling":
                yield checks.is_auto(settings[name]) or checks.finite(name, settings[name]).size
        case Stack(layers, channels):
            widths = [channels, *(layer.network.units for layer in layers)]
            yield channels > 0 and [layer.network.channels for layer in layers] == widths[:-1]
        case Scaler(mean, spread):
            yield mean.ndim == 1 and mean.shape == spread.shape and (spread > 0).all()
        case Classes(labels=labels, sharpness=sharpness):
            listed = labels.tolist()
            yield labels.ndim == 1 and listed and listed == sorted(set(listed)) and sharpness > 0
            yield all(isinstance(label, str | int | float) for label in listed)
        case TextFeatures(embedding, stack, pooling, max_tokens=max_tokens):
            yield checks.choices("pooling", pooling, POOLINGS) and embedding.width == stack.channels
            yield max_tokens is None or max_tokens > 0
        case SequenceFeatures(scaler, differences, stack, pooling):
            yield checks.choices("pooling", pooling, POOLINGS)
            yield scaler.channels == stack.channels == part.channels * (1 + differences)
        case NgramModel(buckets, scales, weights, intercept):
            yield buckets.ndim == intercept.ndim == 1 and (buckets[1:] > buckets[:-1]).all()
            yield scales.shape == buckets.shape and weights.shape == (len(buckets), len(intercept))
        case TextModel() | SequenceModel():
            outputs = len(part.outputs.labels if isinstance(part.outputs, Classes) else part.linear.intercept)
            yield outputs and part.linear.weights.shape == (part.features.size, outputs)
            yield isinstance(part, SequenceModel) or not part.ngrams or len(part.ngrams.intercept) == outputs
        case StepModel(features, linear, ridge, washout, extremes=extremes):
            inputs, outputs = features.inputs.channels, features.outputs.channels
            yield inputs and outputs and features.stack.channels == inputs + features.feedback * outputs
            yield linear.weights.shape == (features.size, outputs) and extremes.shape == (2, outputs)
            yield ridge >= 0 and 0 <= washout < MOST_ROWS
        case ForecastModel():
            yield from _of_forecasts(part)
        case Accumulator(centred=centred, weight=weight, mean=mean):
            yield centred and 0 <= weight < MOST_ROWS and mean.ndim == 1
        case Sample(keys, features, targets, weights, ngrams):
            yield keys.dtype == np.uint64 and keys.ndim == 1 and features.ndim == targets.ndim == 2
            yield len(keys) == len(features) == len(targets) and weights.shape == keys.shape
            yield (weights > 0).all() and (ngrams is None or ngrams.shape == (len(keys), BUCKETS))
        case Summary(rows, sample, statistics, counts, tiny_ridge):
            yield len(sample) <= rows < MOST_ROWS
            if statistics is not None:
                yield isinstance(statistics, QRAccumulator if tiny_ridge else GramAccumulator)
                yield statistics.shape == sample.shape and statistics.weight > 0
            if counts is not None:
                yield sample.ngrams is not None and (counts.data >= 0).all()
                yield counts.shape == (sample.shape[1] + 1, BUCKETS)
        case SavedEstimator(kind, model=model, statistics=statistics):
            yield isinstance(model, ESTIMATORS[kind][1])
            if isinstance(model, SequenceModel):
                yield isinstance(model.outputs, Numbers if kind == "sequence_regressor" else Classes)
            if statistics is not None:
                yield from _of_statistics(model, statistics)


def _of_statistics(model: Any, statistics: Any) -> Conditions:
    shape = model.linear.weights.shape
    if isinstance(model, TextModel):
        yield isinstance(statistics, KeptRows)
        for sample in statistics.summary.sample, statistics.validation or statistics.summary.sample:
            yield len(sample) and sample.shape == shape
            yield (sample.ngrams is None) == (statistics.summary.counts is None)
    else:
        yield isinstance(model, StepModel) and isinstance(statistics, SplitStatistics)
        yield all(part.shape == shape for part in (statistics.kept, statistics.held) if part)


def _of_forecasts(model: ForecastModel) -> Conditions:
    design, ending, origins = model.design, model.ending, model.ending.origins
    plan, channels, series = design.plan, model.values.channels, len(ending.layouts)
    runs = series * (channels if plan.shared else 1)
    yield min(plan.horizon, plan.lags, plan.degree, channels, series, model.trained_steps) > 0
    yield design.warp.before.channels == design.warp.after.channels == channels
    yield design.warp.applies.shape == (channels,) and model.inputs.channels == design.inputs
    yield design.stack.channels == design.channels + design.inputs
    yield origins.state.shape == (runs, design.stack.units)
    yield origins.recent.shape == (runs, plan.lags, design.channels)
    yield origins.known.shape == (runs, plan.horizon + 1, design.inputs)
    yield {linear.weights.shape for linear in model.readouts} == {design.shape}
    yield model.bounds.shape == (2, design.channels) and ending.scales.shape == (series, 1, channels)
    yield model.margins is None or model.margins.shape == (QUANTILES, plan.horizon, channels)
    for layout in ending.layouts:
        yield from _of_layout(layout, plan.horizon, channels)


def _of_layout(layout: Layout, horizon: int, channels: int) -> Conditions:
    yield layout.names is None or len(layout.names) == channels
    if layout.continuation is not None:
        yield layout.continuation.places.shape == (horizon,)
        # pandas judges its own units, zones and names. Without it, a history in an array still works.
        with suppress(ImportError):
            layout.dress(np.zeros((horizon, channels)))
