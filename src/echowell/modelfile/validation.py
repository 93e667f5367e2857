"""Checks that the fields of a loaded part belong together. A fit cannot get these wrong, but a file can.

A part is checked after the parts inside it. The kernels check no bounds, so every shape is checked here.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from echowell import checks, metrics
from echowell.engine import POOLINGS
from echowell.modelfile.parts import ESTIMATORS, imported, tag_of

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
        is_real = isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")
        if not (is_real or issparse(value)) or (tag_of(part), name) == ("batch", "values"):
            continue
        numbers = np.asarray(value if is_real else value.data)
        if (np.isnan(numbers) if name in MAY_BE_INFINITE else ~np.isfinite(numbers)).any():
            raise ValueError(f"{name} is not finite")
    if not all(_conditions(part)):
        raise ValueError(f"the fields of a {type(part).__name__} do not agree")


def _conditions(part: Any) -> Conditions:
    match tag_of(part):
        case "estimator":
            yield str(tag_of(part.model)).endswith("_model")
            schema, own = part.schema, part.model.schema
            yield schema.kind == own.kind == ESTIMATORS[part.kind] and schema.channels == own.channels
            yield len(schema.names("value")) in (0, own.channels, len(own.names("value")))
            if (kept := part.statistics) is not None and tag_of(part.model) == "text_model":
                yield tag_of(kept) == "kept_rows"
                for sample in kept.summary.sample, kept.validation or kept.summary.sample:
                    yield len(sample) and sample.shape == part.model.linear.weights.shape
                    yield (sample.ngrams is None) == (kept.summary.counts is None)
            elif kept is not None:
                yield tag_of(part.model) == "step_model" and tag_of(kept) == "split_statistics"
                yield kept.kept.shape == (kept.held or kept.kept).shape == part.model.linear.weights.shape
        case "checkpoint":
            yield tag_of(part.features) == "text_features"
        case "stream":
            yield hasattr(model := part.estimator.model, "rest") and 0 < part.forgetting <= 1
            for watch in part.watches.values():
                yield tag_of(watch) == "watch" and 0 <= watch.steps < MOST_ROWS
                yield not (run := watch.run) or watch.blame.shape == (2, model.schema.channels)
                yield not run or {run.start, run.peak, run.end} <= watch.times.keys()
            if online := part.readout:
                features, outputs = model.linear.weights.shape
                yield tag_of(online) == "online_readout" and online.features == features and online.ridge >= 0
                yield online.centre.shape == (features + outputs,) and online.forgetting == part.forgetting
                yield online.factor.shape == (1 + features + outputs,) * 2
        case "schema":
            yield part.decimal in (None, ".", ",") and part.date_order in (None, "dmy", "mdy", "ymd")
        case "step":
            yield part.size > 0
        case "layer":
            yield part.noise >= 0 and part.seed >= 0 and isinstance(part.settings["topology"], str)
            for name in "units", "spectral_radius", "input_scaling", "bias_scaling":
                yield checks.is_auto(part.settings[name]) or checks.finite(name, part.settings[name]).size
        case "stack":
            widths = [part.channels, *(layer.network.units for layer in part.layers)]
            yield part.channels > 0 and [layer.network.channels for layer in part.layers] == widths[:-1]
        case "scaler":
            yield _are_vectors(part.mean, part.spread) and (part.spread > 0).all()
        case "classes":
            labels = part.labels.tolist()
            yield part.labels.ndim == 1 and labels and labels == sorted(set(labels)) and part.sharpness > 0
            yield all(isinstance(label, str | int | float) for label in labels)
            yield 0 < part.threshold < 1 and (not part.report or part.report.labels.shape == (3, len(labels)))
        case "report":
            yield 0 < part.rows < MOST_ROWS and part.coverage.shape == (3, len(metrics.THRESHOLDS))
        case "view":
            yield _are_vectors(part.columns, part.mean, part.spread)
            yield len(part.columns) and part.columns.min() >= 0 and (part.spread > 0).all()
        case "novelty":
            yield len(part.prototypes) and part.prototypes.shape[1:] == (len(part.view.columns) + 1,)
            yield part.factors.shape == (2,) and part.marks.ndim == 1 and len(part.marks)
        case "text_model":
            outputs = len(part.linear.intercept)
            yield _outputs_agree(part, outputs) and part.linear.weights.shape == (part.features.size, outputs)
            yield not part.ngrams or len(part.ngrams.intercept) == outputs
        case "text_features":
            embedding, direct, middle = part.embedding, part.direct, getattr(part.embedding, "middle", ())
            yield checks.choices("pooling", part.pooling, POOLINGS) and embedding.width == part.stack.channels
            yield part.max_tokens is None or part.max_tokens > 0
            yield min(middle, default=1) > 0 and len(middle) == (len(direct.mix) - 1 if direct else 0)
            if direct:
                yield direct.width == embedding.width and (embedding.contextual or not len(direct.max_scales))
            yield not part.columns or part.columns.width == embedding.width
        case "columns":
            yield part.texts and part.centres.shape == part.scales.shape == (sum(part.sizes),)
        case "column":
            yield (part.kind == "category" or not part.levels) and (part.kind == "number") == bool(part.knots)
            yield np.isfinite(part.knots).all() and (np.diff(part.knots) > 0).all()
        case "direct_features":
            yield _are_vectors(part.mix, part.mean_scales) and part.max_scales.shape in (part.mix.shape, (0,))
            yield part.max_centres.ndim == 2 and len(part.max_centres) == len(part.max_scales)
        case "ngrams":
            yield _are_vectors(part.buckets, part.scales) and (part.buckets[1:] > part.buckets[:-1]).all()
            yield part.intercept.ndim == 1 and part.weights.shape == (len(part.buckets), len(part.intercept))
        case "sequence_model":
            yield len({(len(head.linear.intercept), head.features.channels) for head in part.heads}) == 1
            yield _outputs_agree(part, len(part.heads[0].linear.intercept))
        case "head":
            yield len(part.linear.weights) == part.features.size and 0 <= part.share <= 1
            yield part.bounds is None or part.bounds.shape == (2, len(part.linear.intercept))
        case "sequence_features":
            yield checks.choices("pooling", part.pooling, POOLINGS)
            yield part.scaler.channels == part.stack.channels == part.channels * (1 + part.differences)
        case "window_features":
            yield part.scaler.channels % 2 == 0 and len({each.thresholds.shape for each in part.windows}) == 1
            yield all(each.sources.max() < part.scaler.channels for each in part.windows)
        case "event_features":
            sources, channels = part.sources, part.scaler.channels
            yield part.tolerances.shape == (channels,) and sources.shape == (part.stack.channels,)
            yield part.stack.layers and 0 <= sources.min() <= sources.max() < channels
        case "step_model":
            features, inputs, outputs = part.features, part.features.inputs, part.features.outputs.channels
            yield inputs.channels and outputs and part.ridge >= 0 and 0 <= part.washout < MOST_ROWS
            yield features.stack.channels == inputs.channels + features.feedback * outputs
            yield part.linear.weights.shape == (features.size, outputs)
            yield features.settled is None or features.settled.shape == (features.stack.units,)
            yield part.extremes.shape == (2, outputs)
        case "sensors":
            yield part.scaler.channels and _are_vectors(part.usual_change, part.scaler.mean)
            yield (part.usual_change > 0).all()
            yield part.names is None or len(part.names) == part.scaler.channels
        case "step_class_model":
            stack, classes = part.stack, len(part.outputs.labels)
            yield stack.channels in (part.sensors.scaler.channels, 2 * part.sensors.scaler.channels)
            yield part.linear.weights.shape == (stack.units + stack.channels, classes)
            yield len(part.smoothing.prior) == classes and not part.outputs.multilabel
        case "label_filter":
            yield _is_square(part.transitions, part.prior) and 0 <= part.stickiness <= 1
            yield all(((chances > 0) & (chances <= 1)).all() for chances in (part.transitions, part.prior))
        case "anomaly_model":
            yield from _of_anomalies(part, part.sensors.scaler.channels)
        case "shapes":
            order, (widths, sources) = imported("signals.anomalies.model", "ORDER"), part.least_sizes.shape
            yield (part.widths.shape, part.sources.shape) == ((widths,), (sources,)) and part.normal.size
            yield part.normal.shape[:-1] == (widths, 2, sources, order - 1) and not part.normal.shape[4] % 16
            yield order <= part.widths.min() <= part.widths.max() < MOST_ROWS and (part.least_sizes > 0).all()
            yield part.scaler.channels == 2 * widths * sources
        case "evidence":
            yield _are_vectors(part.weights, part.scaler.mean)
        case "distance":
            yield _is_square(part.precision, part.mean) and 0 < part.channels <= len(part.mean)
            yield len(part.mean) % part.channels == 0 and (np.linalg.eigvalsh(part.precision) > 0).all()
        case "forecast_model":
            yield from _of_forecasts(part)
        case "smoother_head":
            longest = imported("forecast.smoothers.head", "LONGEST_SEASON")
            yield all(1 < season <= longest for season in part.seasons) and 0 < part.reach < MOST_ROWS
            yield part.weights.shape == (part.feature_count,)
            yield part.quantiles.ndim == 1 and len(part.quantiles)
        case "effects":
            yield part.sizes.ndim == 1 and part.stiffness.shape == (2 * len(part.sizes),)
            yield part.usual.shape == (2, len(part.stiffness))
            yield (part.sizes > 0).all() and (part.stiffness > 0).all()
            yield part.reaches is None or part.reaches.shape == part.sizes.shape
        case "recipe":
            longest = imported("forecast.smoothers.head", "LONGEST_SEASON")
            yield all(1 < each <= longest for each in (*part.seasons, 1 + part.reach))
            yield min(part.marks, part.inputs) >= 0 and part.within.shape == (part.marks + part.inputs,)
            yield len(part.within) <= part.columns.channels
        case "memory_head":
            yield len(part.networks) == 2 and part.limits.ndim == 2 and len(part.limits) == 2
            yield part.fits_its_recipe()
        case "lag_head":
            design, scaling, channels = part.design, part.scaling, part.scaling.values.channels
            yield min(design.plan.horizon, design.plan.lags, design.plan.degree, channels) > 0
            yield design.warp.before.channels == design.warp.after.channels == channels
            yield design.warp.applies.shape == scaling.columns.shape == (channels,)
            yield (np.diff(scaling.columns) > 0).all() and scaling.inputs.channels == design.inputs
            yield design.stack.channels == design.channels + design.inputs
            yield {linear.weights.shape for linear in part.readouts} == {design.shape}
            yield part.bounds.shape == (2, design.channels)
            margins, quantiles = part.margins, imported("forecast.lags.head", "QUANTILES")
            yield margins is None or (margins.size and margins.shape[::2] == (quantiles, channels))
        case "layout":
            yield part.form_of.shape == part.axis_of.shape == part.nexts.shape == (len(part),)
            yield len(part.keys) == (0 if part.container in ("one", "list") else len(part))
            yield set(part.form_of.tolist()) <= set(range(len(part.forms)))
            yield set(part.axis_of.tolist()) <= set(range(-1, len(part.axes)))
            for number, axis in enumerate(part.axes):
                nexts = part.nexts[part.axis_of == number]
                yield axis.places.ndim == 1
                yield not axis.follows_calendar or 0 <= nexts.min() <= nexts.max() < len(axis.places)
                yield len(axis.index(np.arange(len(axis.places))))  # pandas judges its own units and zones.
        case "batch":
            values, offsets = part.values, part.offsets
            yield values.ndim == 2 and offsets.ndim == 1 and len(offsets) > 1 and (part.lengths > 0).all()
            yield offsets[0] == 0 and offsets[-1] == len(values) and part.ids is None
        case "gram" | "qr":
            yield part.centred and 0 <= part.weight < MOST_ROWS and part.mean.ndim == 1
        case "sample":
            yield _are_vectors(part.keys, part.weights) and part.features.ndim == part.targets.ndim == 2
            yield len(part.keys) == len(part.features) == len(part.targets) and (part.weights > 0).all()
            yield part.keys.dtype == np.uint64 and _counts_ngrams(part.ngrams, len(part.keys))
        case "summary":
            sample, statistics, counts = part.sample, part.statistics, part.counts
            yield len(sample) <= part.rows < MOST_ROWS and _counts_ngrams(counts, sample.shape[1] + 1)
            yield counts is None or (sample.ngrams is not None and (counts.data >= 0).all())
            if statistics is not None:
                yield tag_of(statistics) == ("qr" if part.tiny_ridge else "gram")
                yield statistics.shape == sample.shape and statistics.weight > 0


def _are_vectors(first: Any, *others: Any) -> bool:
    """Whether the arrays have one axis, and the same length."""
    return first.ndim == 1 and all(other.shape == first.shape for other in others)


def _is_square(matrix: Any, side: Any) -> bool:
    return bool(side.ndim == 1 and matrix.shape == side.shape * 2)


def _counts_ngrams(counts: Any, rows: int) -> bool:
    return counts is None or counts.shape == (rows, imported("text.embeddings.ngrams", "BUCKETS"))


def _outputs_agree(model: Any, count: int) -> bool:
    """Whether a model of texts or sequences has a label for each output, and the features for its novelty."""
    if tag_of(model.outputs) != "classes":
        return count > 0
    labels, novelty = model.outputs.labels, model.outputs.novelty
    return len(labels) == count and (not novelty or novelty.view.columns.max() < model.features.size)


def _of_anomalies(model: Any, channels: int) -> Conditions:
    errors, states, levels = model.error_distance, model.state_distance, model.level_distance
    yield channels == model.stack.channels == errors.channels == states.channels == len(errors.mean)
    yield model.linear.weights.shape == (model.stack.units + channels, channels)
    yield model.signal_scaler.channels == len(states.mean) == 4 * channels and 0 <= model.washout < MOST_ROWS
    widths = len(model.shapes.widths) if model.shapes else 0
    later_parts = widths, levels, model.live, model.centred, model.step
    if any(later_parts) or model.drift is not None or model.outage is not None:  # Formats 1 to 3 have none.
        yield model.drift.shape == (channels, 9) and model.outage.shape == (channels,)
        yield levels.channels == len(levels.mean) == channels
        yield min(model.threshold, model.lasting, *model.outage) > 0
        yield len(model.live.weights) == len(model.centred.weights) - 2 == 2 + 2 * widths <= 8
        yield model.week is None or (model.week.size and model.week.shape[1:] == (channels,))
    yield not widths or 0 <= model.shapes.sources.min() <= model.shapes.sources.max() < channels


def _of_forecasts(model: Any) -> Conditions:
    ending, shares, series = model.ending, model.shares, len(model.layout)
    values, known, lagged = ending.timeline.values, ending.timeline.known, np.flatnonzero(model.shares)
    yield model.horizon > 0 and shares.shape == (values.channels,) and ((shares >= 0) & (shares <= 1)).all()
    yield len(values) == len(known) == series and (known.lengths >= values.lengths).all()
    yield model.trained_steps.shape == (series,) and (model.trained_steps >= values.lengths).all()
    yield np.array_equal(ending.steps, values.offsets[1:] - 1)
    yield ending.limits.shape == (2, series, 1, values.channels)
    yield not np.isinf(values.values).any() and not np.isinf(known.values).any()
    yield (model.smoothers or (shares == 1).all()) and all(0 <= share <= 1 for share in model.votes)
    yield (bool(model.with_inputs), bool(model.memories)) == tuple(map(bool, model.votes))
    if inputs := model.inputs:
        places = {*inputs.past, *inputs.telling, *inputs.others, *dict(inputs.closing)}
        yield places <= set(range(known.channels))
        yield not (head := model.with_inputs) or len(head.effects.sizes) == len(inputs.marks + inputs.telling)
    if recipe := model.memories and model.memories.recipe:
        read = imported("forecast.inputs", "with_channels_as_inputs")(inputs.chosen(ending.timeline))
        yield recipe.marks == read.marks and recipe.inputs == len(inputs.telling)
        yield recipe.columns.channels == read.columns
    yield not model.smoothers or len(model.smoothers.effects.sizes) == known.channels * (not inputs)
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
    yield starts.own_scales.shape == (2, series, len(columns) + design.inputs)
    yield (starts.own_scales[1] > 0).all() and starts.margin_scales.shape == (series, 1, len(columns))
