"""Runs trials in parallel, and keeps each on disk as soon as it is done, so that a run can resume."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from joblib import Parallel, delayed

from echowell.runtime import progress, threads
from echowell.runtime.cluster import connect, own_core
from echowell.runtime.files import write_atomically
from echowell.studies.memory.experiment import Experiment
from echowell.studies.memory.trial import Trial, run_trial

# Raise this when a change to the library changes the results, so that older records are not reused.
RECORD_VERSION = 1
# A trial with more units than this takes gigabytes, so it runs on its own, with every core.
ALONE_ABOVE_UNITS = 4000


class _Job(NamedTuple):
    experiment: Experiment
    seed: int
    index_of_trial: int
    record: Path

    @property
    def alone(self) -> bool:
        return self.experiment.units > ALONE_ABOVE_UNITS


def run_experiments(
    experiments: Sequence[Experiment],
    trials: int,
    seed: int,
    folder: Path,
    workers: int | None = None,
    scheduler: str | None = None,
) -> list[list[Trial]]:
    """The trials of each experiment. Those already recorded in `folder` are not run again."""
    jobs = [
        [
            _Job(experiment, seed, index, _records(experiment, folder) / f"{seed}-{index}.json")
            for index in range(trials)
        ]
        for experiment in experiments
    ]
    missing = [job for row in jobs for job in row if _recorded(job) is None]
    # The slowest first, so that no worker is left with one at the end.
    missing.sort(key=lambda job: -_cost(job.experiment))
    with (
        nullcontext() if scheduler is None else connect(scheduler) as client,
        progress.stage("Running trials", sum(_cost(job.experiment) for job in missing)) as advance,
    ):
        for job in (
            _finish_all(missing, workers or threads.available())
            if client is None
            else _finish_on(client, missing)
        ):
            advance(_cost(job.experiment))
    return [[_read(job.record) for job in row] for row in jobs]


def _finish_all(jobs: list[_Job], workers: int) -> Iterator[_Job]:
    together = [job for job in jobs if not job.alone]
    parallel = Parallel(max(1, min(workers, len(together))), batch_size=1, return_as="generator_unordered")
    yield from parallel(delayed(_finish)(job) for job in together)
    yield from (_finish(job) for job in jobs if job.alone)


def _finish_on(client: Any, jobs: list[_Job]) -> Iterator[_Job]:
    """The records are written here, so the workers need not see this disk."""
    from distributed import as_completed

    def finish(placed: list[tuple[_Job, str | None]]) -> Iterator[_Job]:
        futures = {
            client.submit(
                partial(_run, job),
                key=f"trial-{uuid4().hex}",
                workers=worker,
                allow_other_workers=bool(worker),
            ): job
            for job, worker in placed
        }
        for future in as_completed(futures):
            yield _record(futures[future], future.result())

    yield from finish([(job, None) for job in jobs if not job.alone])
    alone = [job for job in jobs if job.alone]
    while alone:
        wave = list(zip(alone, list(client.nthreads()) or [None], strict=False))
        yield from finish(wave)
        del alone[: len(wave)]


def _finish(job: _Job) -> _Job:
    return _record(job, _run(job))


def _run(job: _Job) -> Trial:
    if job.alone:
        return run_trial(job.experiment, job.seed, job.index_of_trial)
    # BLAS rounds differently with each number of threads, and readout weights of 1e11 make that visible.
    with threads.serial_blas(), own_core():
        return run_trial(job.experiment, job.seed, job.index_of_trial)


def _record(job: _Job, trial: Trial) -> _Job:
    job.record.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(job.record, json.dumps(asdict(trial)).encode())
    return job


def _records(experiment: Experiment, folder: Path) -> Path:
    """A folder for these exact settings."""
    settings = asdict(experiment) | {"published": None, "version": RECORD_VERSION}
    # A radius of 1 in a table is the same as 1.0 on the command line.
    settings = json.loads(json.dumps(settings), parse_int=float)
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    return folder / "trials" / f"{experiment.name}-{digest[:8]}"


def _read(record: Path) -> Trial:
    return Trial(**json.loads(record.read_bytes()))


def _recorded(job: _Job) -> Trial | None:
    try:
        return _read(job.record)
    except (OSError, ValueError, TypeError):
        return None


def _cost(experiment: Experiment) -> float:
    """Roughly a trial's time, in steps of one unit: the recurrence, and then the factorisation."""
    steps = experiment.length * (experiment.train_runs + experiment.test_runs)
    return experiment.units * steps + experiment.units**3 / 3
