"""Checks that the fields of a loaded part belong together. A fit cannot get these wrong, but a file can.

A part is checked after the parts inside it. The kernels check no bounds, so every shape is checked here.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from echowell import checks, metrics
from echowell.core.novelty import Novelty, View
from echowell.core.outputs import Classes, Numbers, Report
from echowell.core.scaler import Scaler
from echowell.core.stack import Layer, Stack
from echowell.engine import POOLINGS, Batch
from echowell.forecast.lags.head import QUANTILES, LagHead
from echowell.forecast.layout import Layout
from echowell.forecast.model import ForecastModel
from echowell.forecast.smoothers.head import LONGEST_SEASON, SmootherHead
from echowell.modelfile.parts import ESTIMATORS, SavedEstimator
from echowell.readout.accumulators import Accumulator, GramAccumulator, QRAccumulator
from echowell.readout.row_summary import KeptRows, Sample, Summary
from echowell.readout.split_statistics import SplitStatistics
from echowell.sequences.features import EventFeatures, RecurrentFeatures, WindowFeatures
from echowell.sequences.model import Head, SequenceModel
from echowell.signals.anomalies.model import SIGNALS, AnomalyModel, Distance
from echowell.signals.labels.model import LabelFilter, StepClassModel
from echowell.signals.regression.model import StepModel
from echowell.signals.sensors import Sensors
from echowell.text.columns import Column, Columns
from echowell.text.direct_features import DirectFeatures
from echowell.text.embeddings.ngrams import BUCKETS
from echowell.text.features import TextFeatures
from echowell.text.model import NgramModel, TextModel

# Counts are added to arrays of int64.
MOST_ROWS = 2**62
# A constant channel has an infinite spread, and the errors of huge targets may overflow when squared.
# A forecast may have no limits.
MAY_BE_INFINITE = ("limits", "spread", "tolerances", "held_out_rmse")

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
            yield 0 < part.threshold < 1 and (not part.report or part.report.labels.shape == (3, len(listed)))
        case Report(rows, coverage=coverage):
            yield 0 < rows < MOST_ROWS and coverage.shape == (3, len(metrics.THRESHOLDS))
        case View(columns, mean, spread):
            yield columns.ndim == 1 and columns.shape == mean.shape == spread.shape
            yield len(columns) and columns.min() >= 0 and (spread > 0).all()
        case Novelty(view, prototypes, factors, marks=marks):
            yield len(prototypes) and prototypes.shape[1:] == (len(view.columns) + 1,)
            yield factors.shape == (2,) and marks.ndim == 1 and len(marks)
        case TextFeatures(embedding, stack, pooling, max_tokens=max_tokens):
            yield checks.choices("pooling", pooling, POOLINGS) and embedding.width == stack.channels
            yield max_tokens is None or max_tokens > 0
            middle, direct = getattr(embedding, "middle", ()), part.direct
            yield min(middle, default=1) > 0 and len(middle) == (len(direct.mix) - 1 if direct else 0)
            if direct:
                yield direct.width == embedding.width and (embedding.contextual or not len(direct.max_scales))
            yield not part.columns or part.columns.width == embedding.width
        case Columns(_, _, centres, scales):
            yield part.texts and centres.shape == scales.shape == (sum(part.sizes),)
        case Column(_, kind, levels, knots):
            yield (kind == "category" or not levels) and (kind == "number") == bool(knots)
            yield np.isfinite(knots).all() and (np.diff(knots) > 0).all()
        case DirectFeatures(mix, mean_scales, max_scales, max_centres):
            yield mix.ndim == 1 and mix.shape == mean_scales.shape and max_scales.shape in (mix.shape, (0,))
            yield max_centres.ndim == 2 and len(max_centres) == len(max_scales)
        case RecurrentFeatures(scaler, differences, stack, pooling):
            yield checks.choices("pooling", pooling, POOLINGS)
            yield scaler.channels == stack.channels == part.channels * (1 + differences)
        case WindowFeatures(scaler, windows):
            yield scaler.channels % 2 == 0 and len({each.thresholds.shape for each in windows}) == 1
            yield all(each.sources.max() < scaler.channels for each in windows)
        case EventFeatures(scaler, tolerances, sources, stack):
            yield tolerances.shape == (scaler.channels,) and sources.shape == (stack.channels,)
            yield stack.layers and 0 <= sources.min() <= sources.max() < scaler.channels
        case Head(_, features, linear, _, share, bounds):
            yield len(linear.weights) == features.size and 0 <= share <= 1
            yield bounds is None or bounds.shape == (2, len(linear.intercept))
        case SequenceModel(heads, kind):
            yield len({(len(head.linear.intercept), head.features.channels) for head in heads}) == 1
            outputs = len(heads[0].linear.intercept)
            yield outputs and (not isinstance(kind, Classes) or len(kind.labels) == outputs)
            novelty = getattr(kind, "novelty", None)
            yield not novelty or novelty.view.columns.max() < part.features.size
        case NgramModel(buckets, scales, weights, intercept):
            yield buckets.ndim == intercept.ndim == 1 and (buckets[1:] > buckets[:-1]).all()
            yield scales.shape == buckets.shape and weights.shape == (len(buckets), len(intercept))
        case TextModel():
            outputs = len(part.outputs.labels if isinstance(part.outputs, Classes) else part.linear.intercept)
            yield outputs and part.linear.weights.shape == (part.features.size, outputs)
            novelty = getattr(part.outputs, "novelty", None)
            yield not novelty or novelty.view.columns.max() < part.features.size
            yield not part.ngrams or len(part.ngrams.intercept) == outputs
        case StepModel(features, linear, ridge, washout, extremes=extremes):
            inputs, outputs = features.inputs.channels, features.outputs.channels
            yield inputs and outputs and features.stack.channels == inputs + features.feedback * outputs
            yield linear.weights.shape == (features.size, outputs) and extremes.shape == (2, outputs)
            yield ridge >= 0 and 0 <= washout < MOST_ROWS
        case Batch(values, offsets):
            yield values.ndim == 2 and offsets.ndim == 1 and len(offsets) > 1 and (part.lengths > 0).all()
            yield offsets[0] == 0 and offsets[-1] == len(values) and part.ids is None
        case SmootherHead(seasons, reach, effects, weights):
            yield all(1 < season <= LONGEST_SEASON for season in seasons) and 0 < reach < MOST_ROWS
            yield weights.shape == (part.feature_count,) and part.quantiles.ndim == 1 and len(part.quantiles)
            yield effects.sizes.ndim == 1 and effects.stiffness.shape == (2 * len(effects.sizes),)
            yield effects.usual.shape == (2, len(effects.stiffness))
            yield (effects.sizes > 0).all() and (effects.stiffness > 0).all()
        case LagHead():
            yield from _of_lags(part)
        case Layout():
            yield from _of_layout(part)
        case Sensors(scaler, usual_change, names):
            yield scaler.channels and usual_change.shape == scaler.mean.shape and (usual_change > 0).all()
            yield names is None or len(names) == scaler.channels
        case LabelFilter(transitions, prior, stickiness):
            yield prior.ndim == 1 and transitions.shape == prior.shape * 2 and 0 <= stickiness <= 1
            yield all(((chances > 0) & (chances <= 1)).all() for chances in (transitions, prior))
        case StepClassModel(sensors, stack, linear, smoothing=smoothing, outputs=classes):
            yield stack.channels in (sensors.scaler.channels, 2 * sensors.scaler.channels)
            yield linear.weights.shape == (stack.units + stack.channels, len(classes.labels))
            yield len(smoothing.prior) == len(classes.labels) and not classes.multilabel
        case Distance(mean, precision, channels):
            yield mean.ndim == 1 and precision.shape == mean.shape * 2 and 0 < channels <= len(mean)
            yield len(mean) % channels == 0 and (np.linalg.eigvalsh(precision) > 0).all()
        case AnomalyModel(sensors, stack, linear, washout=washout):
            errors, states, channels = part.error_distance, part.state_distance, sensors.scaler.channels
            yield channels == stack.channels == errors.channels == states.channels == len(errors.mean)
            yield linear.weights.shape == (stack.units + channels, channels) and 0 <= washout < MOST_ROWS
            yield part.signal_scaler.channels == len(states.mean) == SIGNALS * channels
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
            if isinstance(model, SequenceModel | TextModel):
                yield isinstance(model.outputs, Numbers if kind.endswith("regressor") else Classes)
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
    ending, shares, series = model.ending, model.shares, len(model.layout)
    values, known, lagged = ending.timeline.values, ending.timeline.known, np.flatnonzero(model.shares)
    yield model.horizon > 0 and shares.shape == (values.channels,) and ((shares >= 0) & (shares <= 1)).all()
    yield len(values) == len(known) == series and (known.lengths >= values.lengths).all()
    yield model.trained_steps.shape == (series,) and (model.trained_steps >= values.lengths).all()
    yield np.array_equal(ending.steps, values.offsets[1:] - 1)
    yield ending.limits.shape == (2, series, 1, values.channels)
    yield len(model.smoothers.effects.sizes) == known.channels if model.smoothers else (shares == 1).all()
    width = series if model.layout.container == "wide" else values.channels
    yield all(form.names is None or len(form.names) == width for form in model.layout.forms)
    if model.lags is None or ending.lags is None:
        yield model.lags is None and ending.lags is None and not len(lagged)
        return
    design, starts, columns = model.lags.design, ending.lags, model.lags.scaling.columns
    runs = series * len(columns) // design.channels
    yield set(lagged) <= set(columns) <= set(range(values.channels)) and design.inputs == known.channels
    yield starts.state.shape == (runs, design.stack.units)
    yield starts.recent.shape == (runs, design.plan.lags, design.channels)
    yield (
        starts.own_scales.shape == (2, series, len(columns) + design.inputs)
        and (starts.own_scales[1] > 0).all()
    )
    yield starts.margin_scales.shape == (series, 1, len(columns))


def _of_lags(head: LagHead) -> Conditions:
    design, scaling, plan, channels = (
        head.design,
        head.scaling,
        head.design.plan,
        head.scaling.values.channels,
    )
    yield min(plan.horizon, plan.lags, plan.degree, channels) > 0
    yield design.warp.before.channels == design.warp.after.channels == channels
    yield (
        design.warp.applies.shape == scaling.columns.shape == (channels,)
        and (np.diff(scaling.columns) > 0).all()
    )
    yield (
        scaling.inputs.channels == design.inputs and design.stack.channels == design.channels + design.inputs
    )
    yield {linear.weights.shape for linear in head.readouts} == {design.shape}
    yield head.bounds.shape == (2, design.channels)
    yield head.margins is None or (head.margins.size and head.margins.shape[::2] == (QUANTILES, channels))


def _of_layout(layout: Layout) -> Conditions:
    series = len(layout)
    yield layout.form_of.shape == layout.axis_of.shape == layout.nexts.shape == (series,)
    yield len(layout.keys) == (0 if layout.container in ("one", "list") else series)
    yield set(layout.form_of.tolist()) <= set(range(len(layout.forms)))
    yield set(layout.axis_of.tolist()) <= set(range(-1, len(layout.axes)))
    for number, axis in enumerate(layout.axes):
        nexts = layout.nexts[layout.axis_of == number]
        yield axis.places.ndim == 1 and (
            not axis.follows_calendar or 0 <= nexts.min() <= nexts.max() < len(axis.places)
        )
        yield len(axis.index(np.arange(len(axis.places))))  # pandas judges its own units and zones.
