"""The command line: arguments, progress and tables. Commands import the library only when they run."""

import io
import sys
import warnings
from collections import Counter
from contextlib import nullcontext
from typing import Any, NoReturn

import typer

from echowell import __version__
from echowell.cli import (
    detect,
    evaluate,
    forecast,
    info,
    labelling,
    merge,
    predict,
    serve,
    train,
    tune,
)
from echowell.cli.output import print_message
from echowell.cli.process import forgiving_stderr, silence, tidy_termination
from echowell.errors import EchowellError, warn
from echowell.runtime import interrupts
from echowell.runtime.progress import show_progress
from echowell.studies import commands as reproduce

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    train.train,
    predict.predict,
    evaluate.evaluate,
    labelling.audit,
    labelling.suggest,
    info.info,
    merge.merge,
    forecast.forecast,
    detect.detect,
    tune.tune,
    serve.serve,
):
    app.command()(command)
app.add_typer(reproduce.app, name="reproduce")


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
    """Run a command. A user's mistake is one message and a non-zero exit, never a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows a pipe's code page cannot hold every label.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with forgiving_stderr():
        try:
            with tidy_termination():
                _run(sys.argv[1:])
        except SystemExit as exit_:  # Typer has turned Ctrl-C into this.
            if exit_.code == interrupts.INTERRUPTED:
                interrupts.leave_if_busy()
            raise
        except BrokenPipeError:  # The reader, such as `head`, has seen enough.
            silence(sys.stdout)
        except EchowellError as error:
            _fail(str(error))
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except MemoryError as error:
            _fail(f"out of memory ({error}): use fewer units or less data")


def _run(arguments: list[str]) -> None:
    command = typer.main.get_command(app)
    # Help should not wait for the progress bars to be imported.
    with warnings.catch_warnings(), nullcontext() if "--help" in arguments else show_progress():
        warnings.showwarning = _show_warning
        _warn_of_repeats(command, list(arguments))
        # On Windows, Typer would expand --test "parts/*.csv" and leave all but the first file to DATA.
        command.main(prog_name="echowell", windows_expand_args=False)


def _warn_of_repeats(command: Any, arguments: list[str]) -> None:
    """Warn of each option that takes one value and was given several, of which Typer keeps the last."""
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command = command.commands[arguments.pop(0)]
    parser = command.make_parser(typer.Context(command, resilient_parsing=True))
    values, _, given = parser.parse_args(arguments)
    for option, count in Counter(given).items():
        if count > 1 and not option.multiple:
            flag, last = "/".join(option.opts + option.secondary_opts), values[option.name]
            warn(f"{flag} was given {count} times, and only the last, {last!r}, is used")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print_message(f"warning: {message}")


def _fail(message: str) -> NoReturn:
    print_message(f"error: {message}")
    sys.exit(1)
