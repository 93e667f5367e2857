"""One trial: fresh data and a fresh reservoir, trained and then tested."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from echowell import engine
from echowell.arrays import Booleans, Floats
from echowell.datasets.memory_tasks import ALLOWED_FAILURES, MemoryTask
from echowell.engine import Network, Request
from echowell.readout.accumulators import GramAccumulator, QRAccumulator
from echowell.readout.linear import Linear
from echowell.reservoir.reservoir import Reservoir
from echowell.reservoir.topologies import stratified
from echowell.studies.memory.experiment import Experiment

EQ4_RIDGE = 1e-20
# For "qr", the root of the ridge as a share of the states' Frobenius norm: just above their rounding.
QR_REGULARISER = 1e-15


class Seeds(NamedTuple):
    reservoir: int
    oscillators: int
    train: int
    test: int

    @classmethod
    def of(cls, seed: int, trial: int) -> "Seeds":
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

    @property
    def failed(self) -> bool:
        return self.failed_runs > ALLOWED_FAILURES * self.test_runs

    @property
    def failed_argmax(self) -> bool:
        return self.failed_runs_argmax > ALLOWED_FAILURES * self.test_runs


def run_trial(experiment: Experiment, seed: int, index: int) -> Trial:
    started = time.perf_counter()
    seeds, task = Seeds.of(seed, index), MemoryTask(experiment.task, experiment.length)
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
        activation=experiment.activation,
        random_state=seeds.reservoir,
    )
    if experiment.oscillators:
        drawn = stratified(
            np.random.default_rng(seeds.oscillators), experiment.oscillators, *experiment.period_range
        )
        periods = 4 * np.pi**2 / drawn if experiment.printed_angle else drawn
        reservoir.set_params(topology="oscillator", oscillators=periods, bulk_radius=experiment.bulk_radius)
    return reservoir._draw(len(experiment.channel_scalings))._network


def train(experiment: Experiment, network: Network, seeds: Seeds) -> tuple[Linear, float]:
    """The readout, and its mean absolute error on the states that it was solved from."""
    task = MemoryTask(experiment.task, experiment.length)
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
    pattern = MemoryTask(experiment.task, experiment.length).pattern_steps
    keep = np.ones((len(runs), experiment.length + 2 * pattern), bool)
    if window := experiment.kept_waiting_steps:
        wait = np.arange(experiment.length - 1)
        # Where the windows cannot cover the wait, they are spread over it.
        shift = max(window, len(wait) // experiment.train_runs)
        in_window = (wait - shift * np.array(runs)[:, None]) % len(wait) < window
        keep[:, pattern + wait] = in_window | (wait < experiment.kept_settling_steps)
    return keep
