"""The command line: flags and printing. A command imports the library only when it runs."""

import atexit
import gc
import sys
from contextlib import nullcontext

from typer import Exit, Option, Typer

import echowell
from echowell import console
from echowell.cli import models, predict, series, train
from echowell.cli.flags import Sectioned
from echowell.studies import commands as studies

app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
MAIN = train.train, predict.predict, predict.evaluate, series.forecast, series.detect
OTHERS = predict.audit, predict.suggest, train.tune, models.info, models.merge, models.export, models.serve
for command in MAIN + OTHERS:
    app.command(cls=Sectioned)(command)
app.add_typer(studies.app, name="reproduce")


@app.callback(invoke_without_command=True)
def _options(version: bool = Option(False, "--version", help="Print the version and exit.")) -> None:
    """Echo state networks for text and time series."""
    if version:
        print(f"echowell {echowell.__version__}")
        raise Exit


def main() -> None:
    # A quarter of a short command went to collecting garbage among the libraries, as they load and at exit.
    gc.set_threshold(10_000)
    atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())  # PyTorch would report leaks.
    # Help should not wait for the progress bars to be imported.
    with console.running(), nullcontext() if "--help" in sys.argv else echowell.show_progress():
        # On Windows, Typer would expand --test "parts/*.csv" and leave all but the first file to DATA.
        app(prog_name="echowell", windows_expand_args=False)
