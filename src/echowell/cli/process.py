"""Keep a command's work safe from a standard error that is closed, and tidy after SIGTERM."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, TextIO, cast

from echowell.runtime import unpacking


def silence(stream: TextIO) -> None:
    """Send whatever is written to the stream from here on to the null device."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Forgiving:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            silence(self._stream)
        return len(text)


def forgiving_stderr() -> redirect_stderr[TextIO]:
    """Inside the block, messages that cannot be written are dropped, and the work goes on."""
    return redirect_stderr(cast(TextIO, _Forgiving(sys.stderr or Path(os.devnull).open("w"))))


@contextmanager
def tidy_termination() -> Iterator[None]:
    """SIGTERM unwinds the block as Ctrl-C does, which removes temporary files, and then ends the process."""
    owner = os.getpid()

    def unwind(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if os.getpid() != owner:  # A forked worker has nothing to tidy.
            signal.raise_signal(signal.SIGTERM)
        raise KeyboardInterrupt

    usual = signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, usual) is signal.SIG_DFL:
            with suppress(OSError):
                print(end="", flush=True)
            unpacking.remove_all()
            signal.raise_signal(signal.SIGTERM)
