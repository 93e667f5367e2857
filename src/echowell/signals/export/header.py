"""A model of steps as one C99 header: a comment, the model's constants, and the templates in this folder.

The templates are plain C. Their prefix `model_` becomes the file's name, and in double `tanhf` becomes
`tanh`. `tests/estimators/test_export.py` holds them to the streams.
"""

import math
import os
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

import echowell
from echowell.arrays import Floats
from echowell.core.scaler import Scaler
from echowell.core.stack import Stack, widened
from echowell.data.schema import Schema
from echowell.engine import ACTIVATIONS, Batch, Network, Request, reference
from echowell.errors import EchowellError, tell
from echowell.readout.linear import Linear
from echowell.runtime.files import write_atomically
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
LIMITS = """LARGE LARGEST_GUESS LARGEST_READING LARGEST_SIGNAL LARGEST_STEADY LEAP ORDER OUTAGE STUCK
    SILENCE SMALLEST_SIZE STALE STEADY_SHAPE WEEK STATE_TIMESCALE SCORE_TIMESCALE SLOW_TIMESCALE
    FATIGUE_TIMESCALE"""
C_TYPES = {"float32": "float", "float64": "double", "int16": "short", "int32": "long"}
FLOAT_FUNCTIONS = re.compile(r"\b(asinh|exp|fabs|fmax|fmin|log|pow|sqrt|tanh)f\(")
TOP = """\
/* {name}.h: an echowell {kind} in C99, written by echowell {version}. Do not edit it.

   Readings, in this order and in the training data's units. NAN is a missing reading.
{channels}
   Outputs: {meaning}
{outputs}
   It computes in {real}, with about {constants:,} bytes of constants and {state:,} bytes of state.
   Link with -lm. Do not use -ffast-math, which hides missing readings.

       #include "{name}.h"
       static {name}_state state;
       float readings[{NAME}_CHANNELS], outputs[{NAME}_OUTPUTS];
       {name}_reset(&state);
       while (read_sensors(readings)) {{
{example}
       }}
*/
#ifndef {NAME}_H
#define {NAME}_H

#include <math.h>

typedef {real} {name}_real;
"""


class Exporting:
    """Gives an estimator of steps its `export`."""

    def export(self: Any, path: str | os.PathLike[str]) -> None:
        """Write the model as one C99 header, such as "pump.h", whose names all begin with `pump_` or `PUMP_`.

        It computes in float or, if that would change the answers, in double. Raises `EchowellError` for a
        file name that is no C name, a file that holds anything else, or a model that C cannot run.
        """
        name = Path(path).name.removesuffix(".h")
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*\.h", Path(path).name) or name.lower() == "math":
            fix = "use a letter, then letters, digits or _, and .h, as in pump_2.h, but not math.h"
            raise EchowellError(f"{Path(path).name!r} cannot name a model in C: {fix}")
        programs: Any = {StepModel: _regressor, StepClassModel: _classifier, AnomalyModel: _detector}
        program = programs[type(self._fitted)](self._fitted, self.schema_)
        write_atomically(path, header(program, name, self.schema_.kind).encode(), "model in C")
        if program.needs_double:
            tell(f"{path} computes in double, since float would change this model's answers")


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
    with np.errstate(all="ignore"):
        errors = _readouts(network, readout, np.float32) - _readouts(network, readout, np.float64)
    needs_double = not np.abs(errors).max() < FLOAT_ERROR
    return Program(["common", "reservoir"], constants, 2 * network.units, needs_double, names)


def _require_floats(scaler: Scaler, names: Sequence[str]) -> None:
    for name, mean, spread in zip(names, scaler.mean, scaler.spread, strict=True):
        if spread < np.inf and not max(1e-30, abs(mean) / LARGEST_OFFSET) < spread < 1e30:
            fault = f"a C float cannot hold {name!r}, which varies by {spread:.3g} around {mean:.9g}"
            raise EchowellError(f"{fault}: subtract an offset or change its unit, and fit again")


def _readouts(network: Network, weights: Floats, dtype: type) -> Floats:
    """The readout of the state over random input, computed in this type."""
    inputs: Floats = np.random.default_rng(0).normal(size=(PROBE_STEPS, network.channels)).astype(dtype)
    request = Request(keep=np.ones(PROBE_STEPS, bool), readout=weights[:, : network.units].T.astype(dtype))
    return reference.run(network.astype(dtype), Batch.of([inputs]), request).kept


def _regressor(model: StepModel, schema: Schema) -> Program:
    features, outputs = model.features, model.features.outputs
    program = _reservoir(schema, features.inputs, features.stack, model.linear)
    names = features.output_names or schema.names("label") or range(outputs.channels)
    program.outputs = tuple(map(str, names))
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
    from echowell.engine.filters import RECENT  # Numba is slow to import.
    from echowell.signals.anomalies import kernel

    if not model.live:
        raise EchowellError("this detector is from a release without export: fit it again")
    program = _reservoir(schema, model.sensors.scaler, model.stack, model.linear)
    tables, channels = kernel.tables_of(model), model.stack.channels
    program.templates += ["scores", "shapes", "detector"]
    program.constants |= {name: (vars(scores) | vars(kernel))[name] for name in LIMITS.split()}
    program.constants |= tables._asdict() | {
        "WIDTHS": len(tables.widths),
        "SOURCES": len(tables.sources),
        "WINDOWS": tables.windows.shape[-1],
        "slots": len(tables.usual_week),
        "cycle": math.lcm(*tables.widths),
        "recent": RECENT,
        "drift_at_rest": model.rest.drift,
    }
    program.state_numbers += channels * (channels + 13) + model.rest.windows.size + 15
    program.meaning = f"how unusual the step is. Above {model.threshold:.4g} it is an alarm."
    program.example = "model_set_time(&state, time_of_readings());\n" * bool(model.step) + STEP + ALARM
    return program


def header(program: Program, name: str, kind: str) -> str:
    real = np.dtype(float if program.needs_double else np.float32)
    sizes = {"channels": len(program.channels), "outputs": len(program.outputs)}
    stored = {key: _stored(value, real) for key, value in (sizes | program.constants).items()}
    arrays = {key: value for key, value in stored.items() if value.ndim}

    def own(code: str) -> str:
        code = re.sub(r"\bMODEL_|\bmodel_", lambda at: f"{name.upper() if at[0].isupper() else name}_", code)
        return FLOAT_FUNCTIONS.sub(r"\1(", code) if program.needs_double else code

    top = TOP.format(
        **{"name": name, "NAME": name.upper(), "kind": kind, "version": echowell.__version__},
        channels=_listed(program.channels),
        meaning=program.meaning,
        outputs=_listed(program.outputs),
        real=C_TYPES[real.name],
        constants=sum(array.nbytes for array in arrays.values()),
        state=program.state_numbers * real.itemsize,
        example=textwrap.indent(own(program.example), " " * 11),
    )
    scalars = [f"#define MODEL_{key.upper()} {_literal(stored[key])}" for key in stored if key not in arrays]
    names = [
        f"static const char *const {name}_{key}_names[] = {{{', '.join(map(_quoted, listed))}}};"
        for key, listed in (("channel", program.channels), ("output", program.outputs))
    ]
    tables = [_table(f"{name}_{key}", array) for key, array in arrays.items()]
    code = [own(files(__package__).joinpath(f"{part}.h").read_text()) for part in program.templates]
    return "\n".join([top, *map(own, scalars), "", *names, *tables, "", *code, "#endif\n"])


def _stored(value: Any, real: np.dtype[Any]) -> Any:
    """The value in the type that C holds it in. An array of float32 stays so."""
    array = np.asarray(value)
    if array.dtype.kind == "f":
        return array if array.dtype == np.float32 and array.ndim else array.astype(real)
    return array.astype(np.int16 if array.max(initial=0) < 2**15 else np.int32)


def _table(name: str, array: Any) -> str:
    array = array if array.size else np.zeros(1, array.dtype)  # C has no empty arrays.
    shape = "".join(f"[{size}]" for size in array.shape)
    return f"static const {C_TYPES[array.dtype.name]} {name}{shape} =\n{_literal(array)};"


def _literal(array: Any) -> str:
    if array.ndim > 1:
        return "{\n" + ",\n".join(map(_literal, array)) + "}"
    if array.ndim:
        return "{" + textwrap.fill(", ".join(map(_literal, array)), 110, break_on_hyphens=False) + "}"
    return "INFINITY" if array == np.inf else str(array[()]) + "f" * (array.dtype == np.float32)


def _listed(names: Sequence[str]) -> str:
    return "\n".join(f"       {at}: {_quoted(name)}" for at, name in enumerate(names))


def _quoted(text: str) -> str:
    """A C string that is safe in a comment too: it has no star, trigraph, quote or line break."""

    def escaped(letter: str) -> str:
        is_safe = letter.isprintable() and letter not in '"\\*?'
        return letter if is_safe else "".join(f"\\{byte:03o}" for byte in letter.encode(errors="replace"))

    return f'"{"".join(map(escaped, text))}"'
