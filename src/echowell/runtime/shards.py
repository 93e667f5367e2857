"""Data in pieces that are worked on one at a time: held in memory, or on disk where it may not fit."""

import pickle
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import reduce
from itertools import islice
from typing import Generic, TypeVar

from echowell.errors import EchowellError
from echowell.runtime import threads

Shard = TypeVar("Shard")
Result = TypeVar("Result")


class Shards(ABC, Generic[Shard]):
    """A sequence of pieces of data, with the same operations wherever the pieces are kept."""

    is_local = True

    @abstractmethod
    def map(self, function: Callable[[Shard], Result]) -> "Shards[Result]":
        """The function's result for each shard, computed once and stored in the same way as the shards."""

    @abstractmethod
    def total(self, function: Callable[[Shard], Result], add: Callable[[Result, Result], Result]) -> Result:
        """The function's results, added up in order. `add` may change its first argument."""

    @abstractmethod
    def waves(self, skip: int) -> Iterator[tuple[int, "Shards[Shard]"]]:
        """Groups of shards to work on at once, each with its size, leaving out the first `skip` shards."""

    def threaded(self) -> "Shards[Shard]":
        """A view that works on several shards at once, for functions that release the GIL."""
        return self


class InMemory(Shards[Shard]):
    _is_threaded = False
    _owner: object = None

    def __init__(self, shards: Iterable[Shard]) -> None:
        self._shards = list(shards)

    def __iter__(self) -> Iterator[Shard]:
        return iter(self._shards)

    def map(self, function: Callable[[Shard], Result]) -> "Shards[Result]":
        return type(self)(self._results(function))  # type: ignore[arg-type,return-value]

    def total(self, function: Callable[[Shard], Result], add: Callable[[Result, Result], Result]) -> Result:
        return reduce(add, self._results(function))

    def threaded(self) -> Shards[Shard]:
        view = copy(self)
        view._is_threaded, view._owner = True, self  # The owner closes any file.
        return view

    def _results(self, function: Callable[[Shard], Result]) -> Iterator[Result]:
        return threads.in_order(function, self) if self._is_threaded else map(function, self)

    def waves(self, skip: int) -> Iterator[tuple[int, Shards[Shard]]]:
        return ((1, InMemory([shard])) for shard in islice(self, skip, None))


class OnDisk(InMemory[Shard]):
    """Shards in a temporary file. It has no name, so nothing else reads it and no kill leaves it behind."""

    def __init__(self, shards: Iterable[Shard]) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts = []
        for shard in shards:
            self._starts.append(self._file.tell())
            remaining = memoryview(pickle.dumps(shard, pickle.HIGHEST_PROTOCOL))
            try:
                while remaining:
                    remaining = remaining[self._file.write(remaining) :]
            except OSError as error:
                raise EchowellError(
                    f"cannot set the data aside in {tempfile.gettempdir()}: {error.strerror}. "
                    "Make room, or set TMPDIR to another folder"
                ) from error

    def __iter__(self) -> Iterator[Shard]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)
