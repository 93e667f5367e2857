"""For each kind of model: the templates that run it in C, and the constants that they read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from echowell.arrays import Floats
from echowell.core.scaler import Scaler
from echowell.core.stack import Stack, widened
from echowell.data.schema import Schema
from echowell.engine import ACTIVATIONS, Batch, Request, reference
from echowell.errors import EchowellError
from echowell.readout.linear import Linear
from echowell.signals.anomalies import scores
from echowell.signals.anomalies.model import AnomalyModel
from echowell.signals.labels.model import SMALL_CHANGE, StepClassModel
from echowell.signals.regression.model import StepModel

# Float is used if it moves the standardised readout by less than this, over so many steps of random input.
FLOAT_ERROR, PROBE_STEPS = 1e-4, 300
# A float holds a value to about 1% of its spread, if it is at most this many spreads from 0.
LARGEST_OFFSET = 2e5
STEP = "model_step(&state, readings, outputs);\n"
ALARM = "if (outputs[0] > MODEL_THRESHOLD) puts(model_channel_name(model_blamed(&state)));"
# The constants of a detector's `scores` and `kernel` that its templates read.
LIMITS = """LARGE LARGEST_GUESS LARGEST_READING LARGEST_SIGNAL LARGEST_STEADY LEAP ORDER OUTAGE RARE_REPEAT
    SILENCE SMALLEST_SIZE STALE STEADY_SHAPE WEEK STATE_TIMESCALE SCORE_TIMESCALE SLOW_TIMESCALE
    FATIGUE_TIMESCALE"""


@dataclass
class Program:
    templates: list[str]
    constants: dict[str, Any]
    """By their names in the templates. A number becomes a macro, and an array a table."""
    state_numbers: int
    needs_double: bool
    channels: list[str]
    outputs: tuple[str, ...] = ("score",)
    meaning: str = ""
    example: str = STEP


def program_of(model: Any, schema: Schema) -> Program:
    build: Any = {StepModel: _regressor, StepClassModel: _classifier, AnomalyModel: _detector}[type(model)]
    program: Program = build(model, schema)
    program.constants |= {"channels": len(program.channels), "outputs": len(program.outputs)}
    return program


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
    return Program(["common", "reservoir"], constants, 2 * network.units, needs_double, names)


def _require_floats(scaler: Scaler, names: Sequence[str]) -> None:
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


def _regressor(model: StepModel, schema: Schema) -> Program:
    features, outputs = model.features, model.features.outputs
    program = _reservoir(schema, features.inputs, features.stack, model.linear)
    program.outputs = tuple(
        features.output_names or schema.names("label") or map(str, range(outputs.channels))
    )
    _require_floats(outputs, program.outputs)
    program.templates += ["regressor"]
    program.constants |= {
        "settled": features.stack.padded(features.at_rest(1))[0],
        "bounds": widened(model.extremes).astype(float),
        "output_means": outputs.mean,
        "output_spreads": outputs.spread,
    }
    program.state_numbers += features.stack.channels
    program.needs_double |= features.feedback  # A closed loop may magnify any rounding.
    program.meaning = "the predictions, in the training data's units."
    program.example += 'printf("%g\\n", outputs[0]);'
    return program


def _classifier(model: StepClassModel, schema: Schema) -> Program:
    program = _reservoir(schema, model.sensors.scaler, model.stack, model.linear)
    program.outputs = tuple(map(str, model.outputs.labels))
    program.templates += ["classifier"]
    program.constants |= {
        "usual_changes": model.sensors.usual_change,
        "small_change": SMALL_CHANGE,
        "prior": model.smoothing.prior,
        "arrivals": model.smoothing.transitions.T,
        "stickiness": float(model.smoothing.stickiness),
        "sharpness": float(model.outputs.sharpness),
    }
    program.state_numbers += 2 * len(program.channels) + len(program.outputs) + 1
    program.meaning = "the probability of each label."
    program.example += "puts(model_label(outputs));"
    return program


def _detector(model: AnomalyModel, schema: Schema) -> Program:
    from echowell.signals.anomalies import kernel  # Numba is slow to import.

    if not model.live:
        raise EchowellError("this detector is from a release without export: fit it again")
    program, tables = (
        _reservoir(schema, model.sensors.scaler, model.stack, model.linear),
        kernel.tables_of(model),
    )
    program.templates += ["scores", "shapes", "detector"]
    program.constants |= {name: (vars(scores) | vars(kernel))[name] for name in LIMITS.split()}
    program.constants |= tables._asdict() | {
        "WIDTHS": len(tables.widths),
        "SOURCES": len(tables.sources),
        "WINDOWS": tables.windows.shape[-1],
        "slots": len(tables.usual_week),
        "cycle": math.lcm(*tables.widths),
        "recent": kernel.filters.RECENT,
        "drift_at_rest": model.rest.drift,
    }
    program.state_numbers += model.stack.channels * (model.stack.channels + 13) + model.rest.windows.size + 15
    program.meaning = f"how unusual the step is. Above {model.threshold:.4g} it is an alarm."
    program.example = "model_set_time(&state, time_of_readings());\n" * bool(model.step) + STEP + ALARM
    return program
