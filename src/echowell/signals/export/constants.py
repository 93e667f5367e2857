"""For each kind of model: the templates that run it in C, and the constants that they read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from echowell.arrays import Floats
from echowell.core.scaler import Scaler
from echowell.core.stack import Stack, widened
from echowell.data.schema import Schema
from echowell.engine import ACTIVATIONS, Batch, Request, reference
from echowell.errors import EchowellError
from echowell.readout.linear import Linear
from echowell.signals.anomalies import model as anomalies
from echowell.signals.anomalies import scores, shapes
from echowell.signals.labels.model import SMALL_CHANGE, StepClassModel
from echowell.signals.regression.model import StepModel

# Float is used if it moves the standardised readout by less than this, over so many steps of random input.
FLOAT_ERROR, PROBE_STEPS = 1e-4, 300
# A float holds a value to about 1% of its spread, if it is at most this many spreads from 0.
LARGEST_OFFSET = 2e5
STEP = "model_step(&state, readings, outputs);"
ALARM = "if (outputs[0] > MODEL_THRESHOLD) puts(model_channel_name(model_blamed(&state)));"
Constants = dict[str, Any]
"""By their names in the templates. A number becomes a macro, and an array a table."""


@dataclass(frozen=True)
class Program:
    templates: tuple[str, ...]
    constants: Constants
    state_numbers: int
    needs_double: bool
    channels: list[str]
    outputs: list[str]
    meaning: str = ""
    example: Sequence[str] = ()


def program_of(model: Any, schema: Schema) -> Program:
    build: Any = {StepModel: _regressor, StepClassModel: _classifier}.get(type(model), _detector)
    program: Program = build(model, schema)
    sizes = {"channels": len(program.channels), "outputs": len(program.outputs)}
    return replace(program, constants=sizes | program.constants)


def _reservoir(schema: Schema, scaler: Scaler, stack: Stack, linear: Linear) -> Program:
    """The part that all models have: from the readings to the readout."""
    network, readout = stack.network, stack.padded(linear.weights.T).astype(float)
    if not network.has_kernel:
        raise EchowellError("a reservoir that runs a Python function cannot be exported to C")
    names = schema.names("value") or [str(at) for at in range(scaler.channels)]
    _require_floats(scaler, names)
    rounded, codes = scaler.mean.astype(np.float32), np.array(schema.numeric_codes, np.float32)
    constants = {
        "codes": len(codes),
        "missing_codes": codes,
        "means": np.column_stack([rounded, scaler.mean - rounded]),
        "scales": 1 / scaler.spread,
        "inputs": network.channels,
        "units": network.units,
        "layers": len(network.layer_sizes),
        "layer_bounds": network.layer_bounds,
        "activations": [ACTIVATIONS.index(str(each)) for each in network.activations],
        "row_bounds": network.recurrent.indptr,
        "columns": network.recurrent.indices,
        "recurrent_weights": network.recurrent.data,
        "input_weights": network.input_weights.astype(float),
        "bias": network.bias,
        "leak": network.leak,
        "readouts": len(readout),
        "readout": readout,
        "intercept": linear.intercept,
    }
    needs_double = not _float_error(stack, readout[:, : network.units].T) < FLOAT_ERROR
    return Program(("common", "reservoir"), constants, 2 * network.units, needs_double, names, [])


def _require_floats(scaler: Scaler, names: list[str]) -> None:
    for name, mean, spread in zip(names, scaler.mean, scaler.spread, strict=True):
        if spread < np.inf and not max(1e-30, abs(mean) / LARGEST_OFFSET) < spread < 1e30:
            raise EchowellError(
                f"a C float cannot hold {name!r}, which varies by {spread:.3g} around {mean:.9g}: "
                "subtract an offset or change its unit, and fit again"
            )


def _float_error(stack: Stack, weights: Floats) -> float:
    inputs, outputs = np.random.default_rng(0).normal(size=(PROBE_STEPS, stack.channels)), []
    for dtype in np.float32, np.float64:
        request = Request(keep=np.ones(PROBE_STEPS, bool), readout=weights.astype(dtype))
        with np.errstate(all="ignore"):
            outputs.append(
                reference.run(stack.network.astype(dtype), Batch.of([inputs.astype(dtype)]), request).kept
            )
    return float(np.abs(outputs[0] - outputs[1]).max())


def _extended(
    base: Program, templates: tuple[str, ...], constants: Constants, numbers: int, **fields: Any
) -> Program:
    parts = base.templates + templates, base.constants | constants, base.state_numbers + numbers
    return replace(base, templates=parts[0], constants=parts[1], state_numbers=parts[2], **fields)


def _regressor(model: StepModel, schema: Schema) -> Program:
    features, outputs = model.features, model.features.outputs
    base = _reservoir(schema, features.inputs, features.stack, model.linear)
    names = list(features.output_names or schema.names("label") or map(str, range(outputs.channels)))
    _require_floats(outputs, names)
    constants = {
        "settled": features.stack.padded(features.at_rest(1))[0],
        "bounds": widened(model.extremes).astype(float),
        "output_means": outputs.mean,
        "output_spreads": outputs.spread,
    }
    return _extended(
        *(base, ("regressor",), constants, features.stack.channels),
        needs_double=base.needs_double or features.feedback,  # A closed loop may magnify any rounding.
        outputs=names,
        meaning="the predictions, in the training data's units.",
        example=[STEP, 'printf("%g\\n", outputs[0]);'],
    )


def _classifier(model: StepClassModel, schema: Schema) -> Program:
    labels, smoothing = list(map(str, model.outputs.labels)), model.smoothing
    constants = {
        "usual_changes": model.sensors.usual_change,
        "small_change": SMALL_CHANGE,
        "prior": smoothing.prior,
        "arrivals": smoothing.transitions.T,
        "stickiness": float(smoothing.stickiness),
        "sharpness": float(model.outputs.sharpness),
    }
    base = _reservoir(schema, model.sensors.scaler, model.stack, model.linear)
    return _extended(
        *(base, ("classifier",), constants, 2 * len(base.channels) + len(labels) + 1),
        outputs=labels,
        meaning="the probability of each label.",
        example=[STEP, "puts(model_label(outputs));"],
    )


def _detector(model: anomalies.AnomalyModel, schema: Schema) -> Program:
    from echowell.engine.filters import RECENT  # Numba is slow to import.

    if not (model.live and model.level_distance) or model.drift is None:
        raise EchowellError("this detector is from a release without export: fit it again")
    limits = (
        "LARGEST_GUESS",
        "LARGEST_READING",
        "LARGEST_SIGNAL",
        "SMALLEST_SIZE",
        "STATE_TIMESCALE",
    )
    timescales = "SCORE_TIMESCALE", "SLOW_TIMESCALE", "FATIGUE_TIMESCALE", "LARGE"
    constants: Constants = {
        name: getattr(anomalies, name) for name in (*limits, "OUTAGE", "SILENCE", "LEAP", "WEEK")
    }
    constants |= {name: getattr(scores, name) for name in timescales}
    constants |= {
        "threshold": float(model.threshold),
        "washout": model.washout,
        "cycle": math.lcm(*(each.width for each in model.shapes)),
        "usual_changes": model.sensors.usual_change,
        "outages": model.outage,
        "interval": float(model.step.size) if model.step else np.inf,
        "recent": RECENT,
        "drift_limits": model.drift[:, :-4],
        "drift_at_rest": model.drift[:, -4:],
        "slots": 0 if model.week is None else len(model.week),
        "usual_week": np.array([] if model.week is None else model.week, np.float32),
        "error_precision": model.error_distance.precision,
        "signal_scalers": _pairs(model.signal_scaler),
        "sign_scalers": _pairs(model.live.scaler),
        "sign_weights": model.live.weights,
        "WIDTHS": len(model.shapes),
    }
    distances = {"error": model.error_distance, "signal": model.state_distance, "level": model.level_distance}
    for name, distance in distances.items():
        constants[f"{name}_mean"] = distance.mean
        constants[f"{name}_root"] = np.linalg.cholesky(distance.precision).T.ravel()
        constants[f"{name}_blame"] = distance.to_blame.T.ravel()
    base = _reservoir(schema, model.sensors.scaler, model.stack, model.linear)
    channels, sources = len(base.channels), sum(len(each.sources) for each in model.shapes)
    numbers = channels * (channels + 13) + sources * (shapes.ORDER + 2) + 14
    return _extended(
        *(base, ("scores", "shapes", "detector"), constants | _shapes(model.shapes), numbers),
        outputs=["score"],
        meaning=f"how unusual the step is. Above {model.threshold:.4g} it is an alarm.",
        example=["model_set_time(&state, time_of_readings());"] * bool(model.step) + [STEP, ALARM],
    )


def _shapes(heads: tuple[shapes.Shapes, ...]) -> Constants:
    if not heads:
        return {}
    return {
        "ORDER": shapes.ORDER,
        "SOURCES": len(heads[0].sources),
        "sources": [head.sources for head in heads],
        "widths": [head.width for head in heads],
        "rates": [shapes.rates(head.width)[:, :-1] for head in heads],
        "least_sizes": [head.least_sizes for head in heads],
        "shape_scalers": [_pairs(head.scaler) for head in heads],
        "window_bounds": np.cumsum([0, *(head.normal.shape[2] for head in heads)]),
        "windows": np.concatenate([head.normal for head in heads], axis=2, dtype=np.float32),
    }


def _pairs(scaler: Scaler) -> Floats:
    return np.column_stack([scaler.mean, scaler.spread])
