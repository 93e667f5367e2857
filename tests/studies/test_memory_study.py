from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from echowell.datasets import MEMORY_TASKS, MemoryTask
from echowell.engine import Batch, Request, reference
from echowell.reservoir.reservoir import PLAIN_VALUES
from echowell.studies.memory.experiments import BY_NAME, GROUPS, SOLVERS, Experiment, select
from echowell.studies.memory.trials import Seeds, Trial, draw, kept_steps, run_trial, summarise

# The report's tables: units, spectral radius, input scalings, leak, training runs and failed trials.
TABLES = {
    "addition-blind-10000": (100, 3, (0.01,), 1e-4, 300, 0),  # The printed leak, 1e-3, fails.
    "multiplication-blind-200": (300, 10, (0.3,), 1e-4, 1000, 0),
    "multiplication-blind-500": (1000, 12, (0.1,), 3e-4, 2000, 0),
    "multiplication-basic-200": (100, 12, (0.01, 1), 5e-5, 1000, 0),
    "multiplication-basic-1000": (300, 12, (0.01, 1), 2e-5, 1000, 0),
    "xor-blind-1000": (100, 2, (3,), 3e-5, 200, 0),
    "order2-blind-200": (100, 0.1, (0.15,), 1e-4, 500, 0),
    "order2-basic-1000": (50, 0.8, (0.001, 1), 0.001, 200, 0),
    "order3-blind-200": (500, 1.3, (0.008,), 0.003, 2000, 0),
    "order3-basic-1000": (100, 0.8, (0.001, 1), 0.001, 200, 0),
    "permutation-blind-1000": (150, 0, (1,), 1e-6, 500, 0),
    "memory5-blind-200": (2000, 1, (0.01,), 1, 32, 0),
    "memory5-basic-200-k200": (200, 1, (2e-4, 2e-6, 0.2), 1, 32, 13),
    "memory5-basic-200-k500": (500, 1, (2e-4, 2e-6, 0.2), 1, 32, 1),
    "memory5-smart-200": (200, 1, (2e-4, 2e-6, 0.2), 1, 32, 0),
    "memory5-smart-1000": (500, 1, (2e-4, 2e-6, 0.2), 1, 32, 0),
    "memory20-blind-200": (8000, 1, (1e-7,), 1, 500, 0),
    "memory20-basic-200": (2000, 1, (1e-5, 1e-6, 1), 1, 500, 3),
    "memory20-smart-300": (2000, 1, (1e-5, 1e-6, 1), 1, 500, 0),
}


def test_the_nineteen_experiments_are_the_reports():
    ours = GROUPS["report"]
    assert len(ours) == 19
    assert {
        e.name: (
            e.units,
            e.spectral_radius,
            e.input_scaling,
            e.leak_rate,
            e.train_runs,
            e.published.failed_trials,
        )
        for e in ours
    } == TABLES
    assert all(each.test_runs == (32 if each.task == "memory5" else 1000) for each in ours)
    assert {each.name: each.solver for each in ours if each.solver != "pinv"} == {"memory20-blind-200": "eq4"}
    smart = [(each.oscillators, each.period_range) for each in ours if each.oscillators]
    assert smart == [(20, (2, 8)), (30, (2, 10)), (50, (2, 10))]


def test_a_name_means_one_experiment():
    assert all(BY_NAME[each.name] == each for group in GROUPS.values() for each in group)


@pytest.mark.parametrize(
    ("name", "scalings"),
    [
        ("xor-blind-1000", [3, 3]),
        ("order3-basic-1000", [0.001] * 4 + [1, 1]),
        ("memory5-smart-200", [2e-4, 2e-4, 2e-6, 0.2]),
        ("memory20-basic-200", [1e-5] * 5 + [1e-6, 1]),
    ],
)
def test_scalings_reach_their_channels(name, scalings):
    assert BY_NAME[name].channel_scalings == scalings


@pytest.mark.parametrize("task", MEMORY_TASKS)
def test_long_experiments_have_no_more_units_than_the_reports(task):
    printed = [each for each in GROUPS["report"] if each.task == task]
    limit = max(each.units for each in [each for each in printed if each.condition != "blind"] or printed)
    name = f"{task}-long-" + {"addition": "100000", "memory20": "3000"}.get(task, "10000")
    assert BY_NAME[name] in GROUPS["long"]
    assert all(each.units <= limit for each in select([name, f"{task}-long-1000000"], {}))


def test_a_new_length_rederives_the_long_settings():
    (changed,) = select(["xor-long-10000"], {"length": 100})
    assert [changed] == select(["xor-long-100"], {})
    assert changed.leak_rate == pytest.approx(100 * BY_NAME["xor-long-10000"].leak_rate)


def test_published_figures_stay_only_beside_the_same_problem():
    assert select(["xor-blind-1000"], {"solver": "qr", "units": 100})[0].published
    assert not select(["xor-blind-1000"], {"units": 50})[0].published


@pytest.mark.parametrize("changes", [{"length": 50}, {"length": 50, "units": 200}])
def test_overrides_never_give_two_experiments_one_name(changes):
    names = [each.name for each in select(["report"], changes)]
    assert len(set(names)) == len(names) >= 18
    assert "xor-blind-50" in names


def test_twenty_bit_training_keeps_a_moving_window_of_the_wait():
    keep = kept_steps(BY_NAME["memory20-basic-200"], range(500))
    pattern, wait, cue_and_recall = np.split(keep, [10, 209], axis=1)
    assert pattern.all()
    assert cue_and_recall.all()
    assert cue_and_recall.shape == (500, 11)
    assert np.flatnonzero(wait[0]).tolist() == list(range(30))
    assert (wait[1:] == np.roll(wait[:-1], 30, axis=1)).all()
    assert (kept_steps(BY_NAME["memory20-basic-200"], range(64, 96)) == keep[64:96]).all()
    assert kept_steps(BY_NAME["memory5-smart-200"], range(32)).all()


def test_windows_too_few_to_cover_a_long_wait_are_spread_over_it():
    experiment = BY_NAME["memory5-long-10000"]
    wait = kept_steps(experiment, range(32))[:, 5:-6]
    assert wait[:, : experiment.kept_settling_steps].all()
    assert np.diff([*np.flatnonzero(wait.any(axis=0)), 9999]).max() < 9999 / 32


@pytest.mark.parametrize(("printed", "angle"), [(True, 5 / (2 * np.pi)), (False, 2 * np.pi / 5)])
def test_the_printed_angle(printed, angle):
    experiment = replace(BY_NAME["memory5-smart-200"], units=50, period_range=(5, 5), printed_angle=printed)
    assert_allclose(draw(experiment, Seeds.of(0, 0)).recurrent.diagonal()[:40], np.cos(angle))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", ["addition", "order2", "memory20"])
def test_a_trial_equals_the_recipe_followed_plainly(monkeypatch, name, solver):
    monkeypatch.setattr("echowell.datasets.memory_tasks.BLOCK_STEPS", 1)
    task, seeds = MemoryTask(name, 10), Seeds.of(7, 2)
    experiment = Experiment(name, "tiny", 10, 12, 0.9, (1,), 0.5, 35, 33, solver, kept_waiting_steps=2)

    def harvest(runs, seed):
        inputs, targets = task.generate(runs, seed)
        batch = Batch.of(inputs)
        result = reference.run(draw(experiment, seeds), batch, Request(keep=np.ones(batch.steps, bool)))
        return result.kept.reshape(runs, -1, 12) if task.pattern_steps else result.state, targets

    keep = kept_steps(experiment, range(35)) if task.pattern_steps else slice(None)
    states, targets = (each[keep] for each in harvest(35, seeds.train))
    weights = np.linalg.pinv(states) @ targets
    test_states, test_targets = harvest(33, seeds.test)
    errors = np.abs(test_states @ weights - test_targets).reshape(33, -1)

    ours = run_trial(experiment, seed=7, index=2)
    assert ours.mean_abs_output_weight == pytest.approx(np.abs(weights).mean())
    assert ours.mean_abs_train_error == pytest.approx(np.abs(states @ weights - targets).mean())
    assert (ours.mean_abs_test_error, ours.max_abs_test_error) == pytest.approx((errors.mean(), errors.max()))
    assert ours.failed_runs == (errors.max(axis=1) > (0.04 if name == "addition" else 0.5)).sum()


def test_the_solvers_differ_where_the_weights_are_huge():
    experiment = replace(BY_NAME["order2-blind-200"], train_runs=300, test_runs=64)
    error = {name: run_trial(replace(experiment, solver=name), 0, 0).mean_abs_test_error for name in SOLVERS}
    assert error["qr"] < error["pinv"] < 0.01 < error["eq4"]


@pytest.mark.parametrize(
    "name",
    [
        "xor-blind-1000",
        "memory5-smart-200",
        *(f"{task}-long-300" for task in MEMORY_TASKS if task != "memory20"),
    ],
)
def test_the_task_is_solved(name):
    (experiment,) = select([name], {"test_runs": 32})
    assert run_trial(experiment, seed=0, index=0).failed_runs == 0


def test_the_reports_topology_is_drawn_whatever_auto_means(monkeypatch):
    experiment, seeds = BY_NAME["xor-blind-1000"], Seeds.of(0, 0)
    before = draw(experiment, seeds).recurrent
    monkeypatch.setitem(PLAIN_VALUES, "topology", "cycle")
    assert (draw(experiment, seeds).recurrent != before).nnz == 0


def test_no_two_draws_share_a_seed():
    assert len({each for seed in range(5) for index in range(5) for each in Seeds.of(seed, index)}) == 100


def test_a_trial_fails_above_one_run_in_a_hundred():
    trials = [
        Trial(0, 1000, 10, 0, 1.0, 2.0, 4.0, 5.0, 1.0),
        Trial(1, 1000, 11, 10, 3.0, 4.0, 16.0, 7.0, 2.0),
    ]
    summary = summarise(BY_NAME["xor-blind-1000"], trials)
    assert summary.pop("settings")["units"] == 100
    assert summary.pop("report")["mean_abs_test_error"] == 8.5e-5
    assert summary == {
        "name": "xor-blind-1000",
        "trials": 2,
        "failed_trials": 1,
        "failed_trials_argmax": 0,
        "mean_abs_train_error": 2,
        "mean_abs_test_error": 3,
        "max_abs_test_error": 16,
        "log2_max_error_spread": pytest.approx(np.sqrt(2)),
        "mean_abs_output_weight": 6,
        "seconds": 1.5,
    }
