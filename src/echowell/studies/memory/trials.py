"""Trials: each draws fresh data and a fresh reservoir, trains a readout and tests it.

Trials run in parallel, and each is kept on disk as soon as it is done, so that a run can resume.
An experiment's trials are then summarised and plotted as in the report.
"""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed
from matplotlib.axes import Axes

from echowell import engine
from echowell.arrays import Booleans, Floats
from echowell.datasets.memory_tasks import ALLOWED_FAILURES
from echowell.engine import Network, Request
from echowell.plots import new_figure, save_figure
from echowell.readout.accumulators import GramAccumulator, QRAccumulator
from echowell.readout.linear import Linear
from echowell.reservoir.reservoir import Reservoir
from echowell.reservoir.topologies import stratified
from echowell.runtime import progress, threads
from echowell.runtime.cluster import as_finished, connect, own_core
from echowell.runtime.files import write_atomically
from echowell.studies.memory.experiments import Experiment

EQ4_RIDGE = 1e-20
# For "qr", the root of the ridge as a share of the states' Frobenius norm: just above their rounding.
QR_REGULARISER = 1e-15
# Raise this when a change to the library changes the results, so that older records are not reused.
RECORD_VERSION = 1
# A trial with more units than this takes gigabytes, so it runs on its own, with every core.
ALONE_ABOVE_UNITS = 4000
TRACED_UNITS = 8
MOST_TRACED_STEPS = 4000
# One of the 5-bit patterns that uses both symbols.
SHOWN_RUN = 11


class Seeds(NamedTuple):
    reservoir: int
    oscillators: int
    train: int
    test: int

    @classmethod
    def of(cls, seed: int, trial: int) -> Self:
        return cls(*np.random.SeedSequence([seed, trial]).generate_state(len(cls._fields)).tolist())


@dataclass(frozen=True)
class Trial:
    index: int
    test_runs: int
    failed_runs: int
    failed_runs_argmax: int
    mean_abs_train_error: float
    mean_abs_test_error: float
    max_abs_test_error: float
    mean_abs_output_weight: float
    seconds: float

    def failed(self, by_argmax: bool = False) -> bool:
        runs = self.failed_runs_argmax if by_argmax else self.failed_runs
        return runs > ALLOWED_FAILURES * self.test_runs


def run_trial(experiment: Experiment, seed: int, index: int) -> Trial:
    started = time.perf_counter()
    seeds, task = Seeds.of(seed, index), experiment.memory_task
    network = draw(experiment, seeds)
    readout, train_error = train(experiment, network, seeds)

    failed = {"threshold": 0, "argmax": 0}
    total_error = worst_error = 0.0
    for batch, targets in task._batches(experiment.test_runs, seeds.test):
        if task.pattern_steps:
            request = Request(keep=np.ones(batch.steps, bool), readout=readout.weights)
            outputs = engine.run(network, batch, request).kept.reshape(targets.shape)
        else:
            outputs = readout(engine.run(network, batch, Request()).state)
        errors = np.abs(outputs - targets)
        total_error += errors.mean() * len(batch)
        worst_error = max(worst_error, errors.max())
        for criterion in failed:
            failed[criterion] += int((~task.successes(outputs, targets, criterion)).sum())

    return Trial(
        index=index,
        test_runs=experiment.test_runs,
        failed_runs=failed["threshold"],
        failed_runs_argmax=failed["argmax"],
        mean_abs_train_error=train_error,
        mean_abs_test_error=float(total_error / experiment.test_runs),
        max_abs_test_error=float(worst_error),
        mean_abs_output_weight=float(np.abs(readout.weights).mean()),
        seconds=time.perf_counter() - started,
    )


def draw(experiment: Experiment, seeds: Seeds) -> Network:
    reservoir = Reservoir(
        experiment.units,
        spectral_radius=experiment.spectral_radius,
        leak_rate=experiment.leak_rate,
        input_scaling=experiment.channel_scalings,
        topology="random",
        activation=experiment.activation,
        random_state=seeds.reservoir,
    )
    if experiment.oscillators:
        generator = np.random.default_rng(seeds.oscillators)
        drawn = stratified(generator, experiment.oscillators, *experiment.period_range)
        periods = 4 * np.pi**2 / drawn if experiment.printed_angle else drawn
        reservoir.set_params(topology="oscillator", oscillators=periods, bulk_radius=experiment.bulk_radius)
    return reservoir._draw(len(experiment.channel_scalings))._network


def train(experiment: Experiment, network: Network, seeds: Seeds) -> tuple[Linear, float]:
    """The readout, and its mean absolute error on the states that it was solved from."""
    task = experiment.memory_task
    kind = GramAccumulator if experiment.solver == "eq4" else QRAccumulator
    accumulator = kind.empty(network.units, task.outputs, intercept=False)
    harvest: list[tuple[Floats, Floats]] = []
    first_run = 0
    for batch, targets in task._batches(experiment.train_runs, seeds.train):
        if task.pattern_steps:
            keep = kept_steps(experiment, range(first_run, first_run + len(batch)))
            harvest.append((engine.run(network, batch, Request(keep=keep.ravel())).kept, targets[keep]))
        else:
            harvest.append((engine.run(network, batch, Request()).state, targets))
        accumulator.add(*harvest[-1])
        first_run += len(batch)

    qr_ridge = QR_REGULARISER**2 * accumulator.squares()[: network.units].sum()
    readout = accumulator.solve({"pinv": 0.0, "eq4": EQ4_RIDGE, "qr": qr_ridge}[experiment.solver])
    errors = np.concatenate([np.abs(readout(states) - targets) for states, targets in harvest])
    return readout, float(errors.mean())


def kept_steps(experiment: Experiment, runs: range) -> Booleans:
    """(runs, steps): the pattern, cue and recall, and a window of the wait that moves on with each run."""
    pattern = experiment.memory_task.pattern_steps
    keep = np.ones((len(runs), experiment.length + 2 * pattern), bool)
    if window := experiment.kept_waiting_steps:
        wait = np.arange(experiment.length - 1)
        # Where the windows cannot cover the wait, they are spread over it.
        shift = max(window, len(wait) // experiment.train_runs)
        in_window = (wait - shift * np.array(runs)[:, None]) % len(wait) < window
        keep[:, pattern + wait] = in_window | (wait < experiment.kept_settling_steps)
    return keep


class _Job(NamedTuple):
    experiment: Experiment
    seed: int
    number: int
    record: Path

    def run(self) -> tuple[Self, Trial]:
        if self.experiment.units > ALONE_ABOVE_UNITS:
            return self, run_trial(self.experiment, self.seed, self.number)
        # BLAS rounds differently with each number of threads, and readout weights of 1e11 make that visible.
        with threads.serial_blas(), own_core():
            return self, run_trial(self.experiment, self.seed, self.number)

    def load(self) -> Trial | None:
        with suppress(OSError, ValueError, TypeError):
            return Trial(**json.loads(self.record.read_bytes()))
        return None


def run_experiments(
    experiments: Sequence[Experiment], trials: int, seed: int, folder: Path, workers: int | str | None
) -> list[list[Trial]]:
    """The trials of each experiment. `workers` is a number of processes, or a Dask scheduler's address."""
    jobs = [
        [_Job(each, seed, index, _records(each, folder) / f"{seed}-{index}.json") for index in range(trials)]
        for each in experiments
    ]
    missing = [job for row in jobs for job in row if not job.load()]
    with progress.stage("Running trials", len(missing)) as advance:
        for job, trial in _finished(missing, workers):
            job.record.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(job.record, json.dumps(asdict(trial)).encode())
            advance(1)
    return [list(filter(None, map(_Job.load, row))) for row in jobs]


def _finished(jobs: list[_Job], workers: int | str | None) -> Iterator[tuple[_Job, Trial]]:
    together = [job for job in jobs if job.experiment.units <= ALONE_ABOVE_UNITS]
    alone = [job for job in jobs if job.experiment.units > ALONE_ABOVE_UNITS]
    if isinstance(workers, str):
        with connect(workers) as client:
            yield from as_finished(client, _Job.run, together, at_once=len(together))
            yield from as_finished(client, _Job.run, alone)
    else:
        count = min(workers or threads.available(), len(together)) or 1
        parallel = Parallel(count, batch_size=1, return_as="generator_unordered")
        yield from parallel(map(delayed(_Job.run), together))
        yield from map(_Job.run, alone)


def _records(experiment: Experiment, folder: Path) -> Path:
    """A folder for these exact settings."""
    settings = asdict(experiment) | {"published": None, "version": RECORD_VERSION}
    # A radius of 1 in a table is the same as 1.0 on the command line.
    settings = json.loads(json.dumps(settings), parse_int=float)
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    return folder / "trials" / f"{experiment.name}-{digest[:8]}"


def summarise(experiment: Experiment, trials: Sequence[Trial]) -> dict[str, Any]:
    """An experiment's trials as the rows of the report's tables."""
    settings = asdict(experiment)
    del settings["published"]
    log_errors = np.log2([max(trial.max_abs_test_error, np.finfo(float).tiny) for trial in trials]).tolist()
    return {
        "name": experiment.name,
        "trials": len(trials),
        "failed_trials": sum(trial.failed() for trial in trials),
        "failed_trials_argmax": sum(trial.failed(by_argmax=True) for trial in trials),
        "mean_abs_train_error": fmean(trial.mean_abs_train_error for trial in trials),
        "mean_abs_test_error": fmean(trial.mean_abs_test_error for trial in trials),
        "max_abs_test_error": max(trial.max_abs_test_error for trial in trials),
        "log2_max_error_spread": stdev(log_errors) if len(trials) > 1 else None,
        "mean_abs_output_weight": fmean(trial.mean_abs_output_weight for trial in trials),
        "seconds": fmean(trial.seconds for trial in trials),
        "settings": settings,
        "report": experiment.published._asdict() if experiment.published else None,
    }


def plot(experiment: Experiment, trials: Sequence[Trial], seed: int, folder: Path) -> None:
    """The trials' errors by rank and by weight, and some states of a typical and the worst trial."""
    ranked = sorted(trials, key=lambda trial: trial.max_abs_test_error)
    sizes = [(trial.max_abs_test_error, trial.mean_abs_output_weight) for trial in ranked]
    errors, weights = np.log2(np.maximum(sizes, np.finfo(float).tiny)).T
    colours = ["tab:red" if trial.failed() else "tab:blue" for trial in ranked]

    figure = new_figure((11, 7))
    failures = sum(trial.failed() for trial in trials)
    figure.suptitle(f"{experiment.name}: {failures} of {len(trials)} trials failed")
    (by_rank, by_weight), traces = figure.subplots(2, 2)
    by_rank.scatter(np.arange(1, len(ranked) + 1), errors, s=12, c=colours)
    by_rank.set(xlabel="trial, sorted (red: failed)", ylabel="log2 maximum test error")
    by_rank.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    by_weight.scatter(weights, errors, s=12, c=colours)
    by_weight.set(xlabel="log2 mean absolute output weight", ylabel="log2 maximum test error")
    typical = [trial for trial in ranked if not trial.failed()] or ranked
    shown = {"a typical": typical[(len(typical) - 1) // 2], "the worst": ranked[-1]}
    for axes, (rank, trial) in zip(traces, shown.items(), strict=True):
        _trace(axes, experiment, seed, trial)
        outcome = f"{'failed' if trial.failed() else 'succeeded'}, max error {trial.max_abs_test_error:.2g}"
        axes.set_title(f"{TRACED_UNITS} units in {rank} trial ({outcome})", fontsize="medium")
    save_figure(figure, folder / f"{experiment.name}.png")


def _trace(axes: Axes, experiment: Experiment, seed: int, trial: Trial) -> None:
    """The last units, which are the bulk's if there are oscillators, over one test run."""
    task, seeds = experiment.memory_task, Seeds.of(seed, trial.index)
    network = draw(experiment, seeds)
    batch, _ = task._batch([SHOWN_RUN], seeds.test)
    # The cue is thousands of times larger than what is remembered, and would flatten the picture.
    end = batch.steps - task.pattern_steps - 1 if task.pattern_steps else batch.steps
    steps = np.arange(0, end, -(-end // MOST_TRACED_STEPS))
    keep = np.isin(np.arange(batch.steps), steps)
    chosen_units = np.eye(network.units, min(TRACED_UNITS, network.units))[::-1]
    states = engine.run(network, batch, Request(keep=keep, readout=chosen_units)).kept
    axes.plot(steps + 1, states, linewidth=0.7)
    axes.set(xlabel="step, up to the cue" if task.pattern_steps else "step", ylabel="state")
    axes.ticklabel_format(axis="y", scilimits=(-2, 3))
