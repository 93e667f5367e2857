"""Running trials, here or on Dask's workers."""

import pickle
import shutil
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from echowell.errors import EchowellError, EchowellWarning
from echowell.runtime.cluster import large_graphs, own_core
from echowell.text.embeddings import cache
from echowell.tuning.journal import Entry
from echowell.tuning.proposals import Point
from echowell.tuning.row_validation import RowTask, Score
from echowell.tuning.stretch_validation import StretchTask

Task = RowTask | StretchTask


@dataclass(frozen=True)
class Candidate:
    number: int
    point: Point
    model: Any


def fit_and_score(task: Task, model: Any) -> Score:
    # The final fit gives the warnings that matter, once.
    with warnings.catch_warnings(action="ignore", category=EchowellWarning):
        score = task.score(task.fit(model))
    if not np.isfinite(score.loss):
        raise EchowellError("the validation error overflowed: scale the data down")
    return score


def attempt(task: Task, candidate: Candidate) -> Entry:
    """Settings under which a model cannot be fitted, as when its states blow up, make a failed trial."""
    started = time.perf_counter()
    try:
        score = fit_and_score(task, candidate.model)
    except EchowellError as error:
        return Entry(candidate.number, candidate.point, time.perf_counter() - started, error=str(error))
    return Entry(candidate.number, candidate.point, time.perf_counter() - started, score.value, score.loss)


def on_workers(
    client: Any, task: Task, candidates: Iterator[Candidate], done: Callable[[Entry], None]
) -> None:
    """A trial for each worker. The next is drawn only when one has ended, so that it learns from that one."""
    from distributed import as_completed

    with large_graphs():
        sent = client.submit(pickle.loads, pickle.dumps(task), pure=False)
    kept, own_cache = cache.current(), f"embeddings-{sent.key}"

    def submit(count: int) -> list[Any]:
        return [
            client.submit(_attempt_there, sent, candidate, kept, own_cache, pure=False)
            for candidate in islice(candidates, count)
        ]

    running = as_completed(submit(max(1, len(client.nthreads()))))
    try:
        for future in running:
            done(future.result())
            running.update(submit(1))
    finally:
        client.cancel(list(running.futures))
        if kept is not None:
            client.run(_remove, own_cache, on_error="ignore")


def _attempt_there(task: Task, candidate: Candidate, kept: cache.Cache | None, own_cache: str) -> Entry:
    from distributed import get_worker

    if kept is not None and not kept.path.parent.is_dir():  # This worker does not see the caller's disk.
        kept = replace(kept, path=Path(get_worker().local_directory, own_cache, kept.path.name))
        kept.path.parent.mkdir(exist_ok=True)
    with cache.using(kept), own_core():
        return attempt(task, candidate)


def _remove(own_cache: str, dask_worker: Any) -> None:
    shutil.rmtree(Path(dask_worker.local_directory, own_cache), ignore_errors=True)
