"""Writing a `Program` as C."""

import os
import re
import textwrap
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

import echowell
from echowell.errors import EchowellError, tell
from echowell.runtime.files import write_atomically
from echowell.signals.export.constants import Program, program_of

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
            raise EchowellError(
                f"{Path(path).name!r} cannot name a model in C: use a letter, then letters, digits or _, "
                "and .h, as in pump_2.h, but not math.h"
            )
        program = program_of(self._fitted, self.schema_)
        write_atomically(path, header(program, name, self.schema_.kind).encode(), "model in C")
        if program.needs_double:
            tell(f"{path} computes in double, since float would change this model's answers")


def header(program: Program, name: str, kind: str) -> str:
    real = np.dtype(float if program.needs_double else np.float32)
    arrays = {key: _stored(value, real) for key, value in program.constants.items() if np.ndim(value)}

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
    scalars = [
        f"#define {name.upper()}_{key.upper()} {_literal(_stored(value, real))}"
        for key, value in program.constants.items()
        if key not in arrays
    ]
    names = [
        f"static const char *const {name}_{key}_names[] = {{{', '.join(map(_quoted, listed))}}};"
        for key, listed in (("channel", program.channels), ("output", program.outputs))
    ]
    tables = [_table(f"{name}_{key}", array) for key, array in arrays.items()]
    code = [own(files(__package__).joinpath(f"{part}.h").read_text()) for part in program.templates]
    return "\n".join([top, *scalars, "", *names, *tables, "", *code, "#endif\n"])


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
        return (
            "{" + "\n".join(textwrap.wrap(", ".join(map(_literal, array)), 110, break_on_hyphens=False)) + "}"
        )
    return "INFINITY" if array == np.inf else str(array[()]) + "f" * (array.dtype == np.float32)


def _listed(names: Sequence[str]) -> str:
    return "\n".join(f"       {at}: {_quoted(name)}" for at, name in enumerate(names))


def _quoted(text: str) -> str:
    """A C string that is safe in a comment too: it has no star, trigraph, quote or line break."""

    def escaped(letter: str) -> str:
        is_safe = letter.isprintable() and letter not in '"\\*?'
        return letter if is_safe else "".join(f"\\{byte:03o}" for byte in letter.encode(errors="replace"))

    return f'"{"".join(map(escaped, text))}"'
