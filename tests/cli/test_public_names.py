"""Users' code and scripts rely on these names, so they change only on purpose.

To accept a change: python tests/cli/test_public_names.py > tests/fixtures/public_names.txt
"""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import typer.main

import echowell
from echowell.cli import app
from echowell.forecast.estimator import Backtest
from echowell.signals.stream import Stream

LISTING = Path(__file__).parents[1] / "fixtures" / "public_names.txt"


def arguments(function):
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature([each for each in parameters if each.name != "self"]))


def members(name, kind):
    own = {member for base in kind.__mro__ if base.__module__.startswith("echowell") for member in vars(base)}
    fields = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    own = own - fields if hasattr(kind, "get_params") else own | fields  # Settings are in the signature.
    # scikit-learn adds the set_*_request methods.
    for member in sorted(each for each in own if not each.startswith("_") and not each.endswith("_request")):
        value = getattr(kind, member, None)
        yield f"{name}.{member}{arguments(value) if inspect.isroutine(value) else ''}"


def names(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from names(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value) and issubclass(value, Exception):
        yield f"{name}: {value.__bases__[-1].__name__}"
    else:
        yield name + (arguments(value) if callable(value) else "")
        if inspect.isclass(value):
            yield from members(name, value)


def flags(name, command):
    for parameter in command.params:
        yield f"{name} {' '.join(parameter.opts + parameter.secondary_opts)}"
    for subname, subcommand in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {subname}", subcommand)


def listing():
    returned = [*members("Stream", Stream), *members("Backtest", Backtest)]
    return [*names("echowell", echowell), *returned, *flags("$ echowell", typer.main.get_command(app))]


def test_names_arguments_and_flags_are_as_listed():
    assert listing() == LISTING.read_text().splitlines()


def test_the_command_line_starts_without_the_heavy_imports():
    code = (
        "import sys, echowell.cli; print(*{'numba', 'sklearn', 'matplotlib', 'onnxruntime'} & {*sys.modules})"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split() == []


if __name__ == "__main__":
    print(*listing(), sep="\n")
