"""Data in pieces that are worked on one at a time: held in memory, or on disk where it may not fit."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Generic, TypeVar

from echowell.errors import failing_as
from echowell.runtime import threads

Shard = TypeVar("Shard")
Result = TypeVar("Result")
Add = Callable[[Result, Result], Result]


class Shards(Generic[Shard]):
    """A sequence of pieces of data, held in memory. Subclasses keep them on disk or on a cluster."""

    def __init__(self, shards: Iterable[Shard]) -> None:
        self._shards = list(shards)

    def __iter__(self) -> Iterator[Shard]:
        return iter(self._shards)

    def map(self, function: Callable[[Shard], Result]) -> "Shards[Result]":
        """The function's result for each shard, computed on several cores and stored as the shards are."""
        return type(self)(threads.in_order(function, self))  # type: ignore[arg-type,return-value]

    def total(self, function: Callable[[Shard], Result], add: Add[Result], threaded: bool = False) -> Result:
        """The function's results, added up in order. `add` may change its first argument.

        `threaded` is for a function that releases the GIL: it works on several shards at once.
        """
        return reduce(add, threads.in_order(function, self) if threaded else map(function, self))


class OnDisk(Shards[Shard]):
    """Shards in a temporary file. It has no name, so nothing else reads it and no kill leaves it behind."""

    def __init__(self, shards: Iterable[Shard]) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts = []
        for shard in shards:
            self._starts.append(self._file.tell())
            remaining = memoryview(pickle.dumps(shard, pickle.HIGHEST_PROTOCOL))
            with failing_as(f"cannot store the data in {tempfile.gettempdir()} (make room, or set TMPDIR)"):
                while remaining:
                    remaining = remaining[self._file.write(remaining) :]

    def __iter__(self) -> Iterator[Shard]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)
