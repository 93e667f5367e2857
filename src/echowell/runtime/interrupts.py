"""Letting Ctrl-C through during one long call into compiled code, which Python would wait for."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

Result = TypeVar("Result")
# A signal may land on another thread, and then the main thread hears of it only when it wakes.
WAKE_SECONDS = 0.1
INTERRUPTED = 130

_running: set[Future[Any]] = set()


def interruptibly(call: Callable[[], Result]) -> Result:
    """The result of `call`, which runs on another thread so that Ctrl-C can end the wait for it.

    `call` must release the GIL. After Ctrl-C it runs on to its end, and its result is dropped.
    """
    if threading.current_thread() is not threading.main_thread():
        return call()
    future: Future[Result] = Future()

    def run() -> None:
        _running.add(future)
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
        _running.discard(future)

    threading.Thread(target=run, daemon=True).start()
    while not future.done():
        wait([future], WAKE_SECONDS)
    return future.result()


def leave_if_busy() -> None:
    """End an interrupted process now, if an orderly exit would have to wait for a call."""
    if not all(future.done() for future in _running.copy()):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(INTERRUPTED)


@atexit.register
def _finish() -> None:
    """Wait for running calls at exit. BLAS frees its buffers then, which would crash a call using them."""
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        leave_if_busy()
    wait(_running.copy())
