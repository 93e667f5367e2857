"""Each finished piece of work is a small file, so that a run resumes, and a time is measured only once."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from echowell.core.fingerprint import fingerprint
from echowell.runtime.files import write_atomically

# Raise this when a change to the library changes the results, so that older records are not reused.
RECORD_VERSION = 1

Record = dict[str, Any]


class NotRecordedError(Exception):
    """The work is not done yet, and this run is to do none."""


@dataclass(frozen=True)
class Records:
    folder: Path
    read_only: bool = False

    def path(self, kind: str, key: Any, suffix: str) -> Path:
        """`key` is everything that the file's contents depend on."""
        (self.folder / kind).mkdir(parents=True, exist_ok=True)
        return self.folder / kind / f"{fingerprint([RECORD_VERSION, key])[:20]}{suffix}"

    def get(self, key: Any, work: Callable[[], Record]) -> Record:
        path = self.path("records", key, ".json")
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(path.read_bytes()))
        if self.read_only:
            raise NotRecordedError
        record = work()
        write_atomically(path, json.dumps(record).encode())
        return record


@dataclass
class Clock:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    """Summed over the threads. Other work on the machine changes it less than it does `seconds`."""

    @contextmanager
    def running(self) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        self.add(Clock(time.perf_counter() - wall, time.process_time() - cpu))

    def add(self, other: "Clock") -> None:
        self.seconds += other.seconds
        self.cpu_seconds += other.cpu_seconds
