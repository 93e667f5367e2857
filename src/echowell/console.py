"""What a command needs of the terminal: tables, JSON and messages, and an end without a traceback."""

import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from echowell.data.escaping import printable
from echowell.errors import EchowellError, EchowellWarning
from echowell.runtime import interrupts
from echowell.runtime.files import Kind, check_writable
from echowell.runtime.progress import stage
from echowell.runtime.unpacking import remove_all as remove_temporary_files

__all__ = ["Kind", "check_writable", "printable", "remove_temporary_files", "stage"]

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
CHARACTERS_SHOWN, COLUMNS_SHOWN = 80, 10


def print_json(result: dict[str, Any]) -> None:
    from echowell.data.answer import as_json

    print(as_json(result, indent=2))


def print_message(message: str) -> None:
    """On standard error, which keeps it out of the results."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], left: Collection[int] = (0,)) -> None:
    """The columns in `left` are set to the left and the rest to the right. No cell is cut or wrapped."""
    from rich.cells import cell_len

    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = (cell + pads[at] if at in left else pads[at] + cell for at, cell in enumerate(line))
        print("  ".join(cells).rstrip())


def print_facts(facts: dict[str, Any]) -> None:
    width = max(map(len, facts))
    for name, value in facts.items():
        print(printable(f"{name.replace('_', ' '):{width}}  {plain(value)}"))


def plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {plain(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(plain, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    """A header and its rows, with long cells cut short, and without the later columns of a wide table."""
    names, *body = (row[:COLUMNS_SHOWN] for row in rows)
    is_number = [cell.replace(".", "", 1).isdigit() for cell in (body[0] if body else ())]
    left = [at for at, own in enumerate(is_number) if not own]
    print_table(names, [list(map(_short, row)) for row in body], left)


def _short(cell: str) -> str:
    text = " ".join(cell.split())
    return text if len(text) <= CHARACTERS_SHOWN else text[: CHARACTERS_SHOWN - 3] + "..."


@contextmanager
def running() -> Iterator[None]:
    """While a command runs, a user's mistake is one message and a non-zero exit, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows a pipe's code page cannot hold every label.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with redirect_stderr(sys.stderr or Path(os.devnull).open("w")):
        try:
            with _tidy_termination("SIGTERM"), _tidy_termination("SIGHUP"), _messages():
                yield
        except SystemExit as exit_:  # Typer has turned Ctrl-C into this.
            if exit_.code == interrupts.INTERRUPTED:
                interrupts.leave_if_busy()
            raise
        except BrokenPipeError:  # The reader, such as `head`, has seen enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except EchowellError as error:
            _fail(error.spelt())
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except MemoryError as error:
            _fail(f"out of memory ({error}): use fewer units or less data")


def _fail(message: str) -> NoReturn:
    print_message(f"error: {message}")
    sys.exit(1)


@contextmanager
def _messages() -> Iterator[None]:
    """Print warnings, and the library's account of how it read the data."""

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        print_message(f"warning: {message.spelt() if isinstance(message, EchowellWarning) else message}")

    def tell(record: logging.LogRecord) -> bool:
        print_message(record.getMessage())
        return False

    log = logging.getLogger("echowell")
    log.setLevel(logging.INFO)
    log.addFilter(tell)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    finally:
        log.removeFilter(tell)
        log.setLevel(logging.NOTSET)


@contextmanager
def _tidy_termination(name: str) -> Iterator[None]:
    """This signal unwinds the block as Ctrl-C does, removing temporary files, and then ends the process."""
    owner, number = os.getpid(), getattr(signal, name, None)
    if number is None or signal.getsignal(number) is signal.SIG_IGN:  # On Windows, or under nohup.
        yield
        return

    def unwind(*_: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        if os.getpid() != owner:  # A forked worker has nothing to tidy.
            signal.raise_signal(number)
        raise KeyboardInterrupt

    usual = signal.signal(number, unwind)
    try:
        yield
    finally:
        if signal.signal(number, usual) is signal.SIG_DFL:
            with suppress(OSError):
                print(end="", flush=True)
            remove_temporary_files()
            signal.raise_signal(number)
