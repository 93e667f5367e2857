"""Progress of long work. The library reports it; it is drawn only inside `show_progress`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from echowell.runtime import holding

_display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Draw progress bars on standard error for the work done inside the `with` block."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console, columns = Console(stderr=True), [*Progress.get_default_columns()]
    columns.insert(-1, TimeElapsedColumn())  # Before the time that remains.
    is_log = not (console.is_terminal or console.is_jupyter)
    display = Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=is_log)
    with holding(_display, display):
        yield


@contextmanager
def stage(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Announce a piece of work, and yield the function to call with each amount that gets done.

    Only the outermost stage is drawn: inner stages start and end too often to be read.
    """
    display = _display.get()
    if display is None:
        yield lambda _: None
        return
    task = display.add_task(description, total=total)
    if display.disable:  # A log file gets a line for each stage instead of a bar.
        display.console.print(f"{description} ...", markup=False, highlight=False)
    else:
        display.start()
    try:
        with holding(_display, None):
            yield lambda amount: display.advance(task, amount)
    finally:
        display.remove_task(task)
        if not display.disable:
            display.stop()
