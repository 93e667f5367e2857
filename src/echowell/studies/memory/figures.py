"""The report's kinds of figure, drawn from our trials."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from echowell import engine
from echowell.engine import Request
from echowell.plots import new_figure, save_figure
from echowell.studies.memory.experiments import Experiment
from echowell.studies.memory.trials import Seeds, Trial, draw

TRACED_UNITS = 8
MOST_TRACED_STEPS = 4000
# One of the 5-bit patterns that uses both symbols.
SHOWN_RUN = 11


def save_trials_figure(experiment: Experiment, trials: Sequence[Trial], seed: int, folder: Path) -> None:
    """The trials' errors by rank and by weight, and a few units' states in the median and worst trial."""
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
    median = ranked[(len(ranked) - 1) // 2]
    for axes, rank, trial in zip(traces, ("median", "worst"), (median, ranked[-1]), strict=True):
        _trace(axes, experiment, seed, trial)
        outcome = f"{'failed' if trial.failed() else 'succeeded'}, max error {trial.max_abs_test_error:.2g}"
        axes.set_title(f"{TRACED_UNITS} units in the {rank} trial ({outcome})", fontsize="medium")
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
