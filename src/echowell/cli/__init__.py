"""The command line: flags and printing. A command imports the library only when it runs."""

import sys
from collections import Counter
from contextlib import nullcontext
from typing import Any

import typer

from echowell import __version__, console, show_progress
from echowell.cli import labelling, models, predict, series, serve, train, tune
from echowell.cli.options import READING
from echowell.errors import EchowellError
from echowell.studies import commands as studies

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    train.train,
    predict.predict,
    predict.evaluate,
    labelling.audit,
    labelling.suggest,
    models.info,
    models.merge,
    models.export,
    series.forecast,
    series.detect,
    tune.tune,
    serve.serve,
):
    app.command()(command)
app.add_typer(studies.app, name="reproduce")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"echowell {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Print the version and exit."
    ),
) -> None:
    """Echo state networks for text and time series."""


def main() -> None:
    console.run(_run)


def _run() -> None:
    command = typer.main.get_command(app)
    # Help should not wait for the progress bars to be imported.
    with nullcontext() if "--help" in sys.argv else show_progress():
        _refuse_repeats(command, sys.argv[1:])
        # On Windows, Typer would expand --test "parts/*.csv" and leave all but the first file to DATA.
        command.main(prog_name="echowell", windows_expand_args=False)


def _refuse_repeats(command: Any, arguments: list[str]) -> None:
    """Typer keeps an option's last value. That may override a setting, but would pass over data."""
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command = command.commands[arguments.pop(0)]
    parser = command.make_parser(typer.Context(command, resilient_parsing=True))
    for option, count in Counter(parser.parse_args(arguments)[2]).items():
        if count > 1 and not option.multiple and (option.name in READING or option.metavar == "DATA"):
            raise EchowellError(f"{option.opts[0]} takes one value, and was given {count}: give it once")
