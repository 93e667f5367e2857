"""Each library lives in a process of its own, so that its threads and memory are its own too."""

import ctypes
import gc
import multiprocessing
import os
import re
import signal
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jobs import JOBS, Cell, Problem

Variants = dict[str, Callable[[], Any]]
"""A library's ways of doing one job, by name, the likeliest first."""

# Above this, multiplying by a dense matrix is hopeless.
DENSE_UNITS = 100
STATUS = Path("/proc/self/status")


def storages(problem: Problem) -> tuple[str, ...]:
    return ("dense", "sparse") if problem.units <= DENSE_UNITS else ("sparse",)


def _mebibytes(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", STATUS.read_text()) if STATUS.exists() else None
    return int(found[1]) / 1024 if found else np.nan


class About(NamedTuple):
    version: str
    same_weights: bool
    compiles: bool


class Runner:
    def __init__(self, module: str) -> None:
        self.library, self.variants = import_module(f"libraries.{module}"), {}

    def describe(self) -> About:
        return About(version(self.library.PACKAGE), self.library.SAME_WEIGHTS, self.library.COMPILES)

    def prepare(self, cell: Cell) -> list[str]:
        self.compared = not JOBS[cell.job].method.startswith("fit")
        self.variants = getattr(self.library, JOBS[cell.job].method)(Problem(cell))
        return list(self.variants)

    def run(self, variant: str) -> float:
        started = time.perf_counter()
        self.variants[variant]()
        return time.perf_counter() - started

    def weigh(self, variant: str) -> tuple[float, float, Any]:
        """Its seconds; the MiB by which memory rises at its peak, on Linux; and its result, unless a fit."""
        gc.collect()
        try:
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
            before = _mebibytes("VmRSS")
        except (AttributeError, OSError, TypeError):
            before = np.nan
        started = time.perf_counter()
        result = self.variants[variant]()
        return time.perf_counter() - started, _mebibytes("VmHWM") - before, result if self.compared else None


def _serve(module: str, connection: Connection) -> None:
    os.setpgid(0, 0)  # So that any processes that it starts can be ended with it.
    warnings.simplefilter("ignore")
    runner = Runner(module)
    with suppress(EOFError):
        while True:
            method, arguments = connection.recv()
            try:
                connection.send(getattr(runner, method)(*arguments))
            except Exception as error:
                traceback.print_exc()
                connection.send(Failed(f"failed: {type(error).__name__}"))


class Failed(Exception):
    """A library did not finish a cell. The message goes in the table."""


class Worker:
    def __init__(self, module: str) -> None:
        self.module = module
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(self.module, theirs))
        self.process.start()
        theirs.close()

    def ask(self, method: str, *arguments: Any, limit: float | None = None) -> Any:
        """Call a method of the `Runner`. A process that overruns or dies is replaced."""
        try:
            self.connection.send((method, arguments))
            answer = self.connection.recv() if self.connection.poll(limit) else TimeoutError()
        except (EOFError, OSError) as error:
            answer = error
        if isinstance(answer, Failed):
            raise answer
        if isinstance(answer, Exception):
            self._end()
            self._start()
            self.connection.send(("describe", ()))
            self.connection.recv()  # So that its imports slow no other library's turn.
            raise Failed(f"over {limit:g} s" if isinstance(answer, TimeoutError) else "crashed")
        return answer

    def close(self) -> None:
        self.connection.close()
        self.process.join(3)
        self._end()

    def _end(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()
