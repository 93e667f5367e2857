"""The command line: flags and printing. A command imports the library only when it runs."""

import sys
from contextlib import nullcontext

import typer

import echowell
from echowell import console
from echowell.cli import models, predict, series, train
from echowell.cli.flags import Sectioned
from echowell.studies import commands as studies

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    *(train.train, predict.predict, predict.evaluate, series.forecast, series.detect),
    *(predict.audit, predict.suggest, train.tune, models.info, models.merge, models.export, models.serve),
):
    app.command(cls=Sectioned)(command)
app.add_typer(studies.app, name="reproduce")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"echowell {echowell.__version__}")
        raise typer.Exit


@app.callback()
def _options(_: bool = typer.Option(False, "--version", callback=_print_version, help="Show it.")) -> None:
    """Echo state networks for text and time series."""


def main() -> None:
    # Help should not wait for the progress bars to be imported.
    with console.running(), nullcontext() if "--help" in sys.argv else echowell.show_progress():
        # On Windows, Typer would expand --test "parts/*.csv" and leave all but the first file to DATA.
        app(prog_name="echowell", windows_expand_args=False)
