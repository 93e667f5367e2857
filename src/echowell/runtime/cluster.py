"""Working on a Dask cluster.

Every task is a pure function of its inputs, and the scheduler knows how each input was made. So when a
worker dies its tasks are simply run again, and no shard can be counted twice.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from copy import deepcopy
from functools import reduce
from itertools import islice
from operator import add
from types import SimpleNamespace
from typing import Any, cast

from echowell.errors import EchowellError, failing_as, require
from echowell.runtime import holding, threads
from echowell.runtime.shards import Add, Result, Shard, Shards

CONNECT_SECONDS = 10
# Each node of the tree holds this many results at once, and a result may be hundreds of megabytes.
FAN_IN = 4
# A wave ends with its slowest task, so longer waves leave the workers idle for less of the time.
TASKS_PER_THREAD = 4
LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "10GB"}

_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """Inside the `with` block, `TextClassifier.fit` and `Forecaster` work on this scheduler's cluster.

    It yields the `distributed.Client`. Dask collections need no such block: they use the default client.
    """
    distributed = require("distributed", extra="dask", purpose="a scheduler")
    with failing_as(f"no Dask scheduler answers at {address!r} (start one with `dask scheduler`)"):
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    with holding(_client, client), client:
        with failing_as(f"the scheduler at {address} has no workers: start one with `dask worker {address}`"):
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        yield client


def large_graphs() -> AbstractContextManager[Any]:
    """Silence Dask's warning about large graphs.

    Weights and rows travel in the graph on purpose: scattered data would be lost with its worker.
    """
    import dask

    # Setting this before `distributed` is imported would wipe its defaults.
    return dask.config.set(LARGE_GRAPHS) if "distributed" in sys.modules else nullcontext()


def is_collection(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and hasattr(value, "to_delayed")


def check_collection(value: Any) -> None:
    if not hasattr(value, "map_partitions"):
        raise EchowellError(f"give Dask's texts as a DataFrame, Series or Bag, not as {type(value).__name__}")


def partitions_of(collection: Any) -> list[Any]:
    # Optimising joins small files by the size of the columns read, so two columns would no longer line up.
    check_collection(collection)
    return list(collection.to_delayed(optimize_graph=False))


def own_core() -> AbstractContextManager[None]:
    """Keep to one thread inside a cluster's worker, which already runs a task on each core."""
    try:
        sys.modules["distributed"].get_worker()
    except (KeyError, ValueError):
        return nullcontext()
    # The tokenizer's threads have no other switch.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    return threads.one_core()


def waves(shards: Any, skip: int) -> Iterator[tuple[int, Shards[Any]]]:
    """Groups of shards to work on at once, each with its size, leaving out the first `skip` shards.

    Inside `connect`, the shards of this process are sent to the cluster.
    """
    rest = islice(shards, skip, None)
    if isinstance(shards, OnCluster):
        return _in_waves(rest)
    return _in_waves(map(constant, rest)) if _client.get() else ((1, Shards([shard])) for shard in rest)


def in_order(function: Callable[[Shard], Result], shards: Iterable[Shard]) -> Iterator[Result]:
    """As `map`, on this machine's cores or, inside `connect`, on the cluster. Few shards are held at once."""
    if _client.get() is None:
        with threads.serial_blas():
            yield from threads.in_order(function, shards)
    else:
        for _, wave in _in_waves(map(constant, shards)):
            yield from wave.total(lambda shard: [function(shard)], add)


def as_finished(
    client: Any, work: Callable[..., Result], jobs: Iterable[Any], *shared: Any, at_once: int = 0
) -> Iterator[Result]:
    """Each `work(job, *shared)` as it finishes on the cluster, by default with one job on each worker.

    The next job is taken only after the caller has had a result, so it may depend on that result.
    """
    from distributed import as_completed

    futures = (client.submit(work, job, *shared, pure=False) for job in jobs)
    running = as_completed(list(islice(futures, at_once or len(client.nthreads()) or 1)))
    for future in running:
        yield future.result()
        running.update(islice(futures, 1))


class OnCluster(Shards[Shard]):
    """Shards on the workers. Each is given, and iterated over, as a `dask.delayed` object."""

    def map(self, function: Callable[[Shard], Result]) -> "Shards[Result]":
        return persisted(self._applied(function))

    def total(self, function: Callable[[Shard], Result], add: Add[Result], threaded: bool = False) -> Result:
        import dask

        level, join = self._applied(function), dask.delayed(_joined)
        while len(level) > 1:
            level = [join(add, *level[start : start + FAN_IN]) for start in range(0, len(level), FAN_IN)]
        with large_graphs():
            return cast(Result, level[0].compute())

    def _applied(self, function: Callable[[Shard], Any]) -> list[Any]:
        import dask

        shared, call = constant(function), dask.delayed(_called)
        return [call(shared, partition) for partition in self]


def persisted(partitions: Iterable[Any]) -> Shards[Any]:
    """The shards of these `dask.delayed` objects, computed once and kept by the workers."""
    import dask

    with large_graphs():
        return OnCluster(dask.persist(*partitions))


def constant(value: Any) -> Any:
    """One node of a graph that holds `value`, however many tasks use it."""
    import dask

    # The namespace hides the value from Dask, which would take a dataclass apart, or call a function.
    return dask.delayed(SimpleNamespace(value=value), traverse=False).value


def _called(function: Callable[[Any], Any], shard: Any) -> Any:
    with own_core():
        return function(shard)


def _joined(add: Callable[[Any, Any], Any], first: Any, *rest: Any) -> Any:
    # `add` may change its first argument, which the worker may need again, so it gets a copy.
    with own_core():
        return reduce(add, rest, deepcopy(first))


def _in_waves(partitions: Iterator[Any]) -> Iterator[tuple[int, Shards[Any]]]:
    try:
        count = sum(sys.modules["distributed"].default_client().nthreads().values())
    except (KeyError, ValueError):  # Dask's own threads, with no cluster.
        count = threads.quota()
    while wave := list(islice(partitions, TASKS_PER_THREAD * max(1, count))):
        yield len(wave), OnCluster(wave)
