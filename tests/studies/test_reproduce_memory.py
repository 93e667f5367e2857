import json
import sys
from dataclasses import replace

import pytest
from matplotlib.image import imread

from echowell import EchowellError
from echowell.cli import main
from echowell.studies.memory import trials as runner
from echowell.studies.memory.experiments import BY_NAME
from echowell.studies.memory.trials import Trial, plot

TINY = "xor-blind-1000 --length 20 --units 15 --train-runs 40 --test-runs 32 --no-figures"


@pytest.fixture
def reproduce(tmp_path, monkeypatch, capsys):
    """Runs the command in a new folder, and gives its exit code, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        words = f"echowell reproduce memory --workers 1 --trials 2 --out out {arguments}".split()
        monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def results(reproduce):
    def run(arguments):
        code, output, errors = reproduce(f"{arguments} --json")
        assert code == 0, errors
        return [each | {"seconds": None} for each in json.loads(output)["experiments"]]

    return run


@pytest.fixture
def started(monkeypatch):
    """The index of each trial that is run."""
    indices, run_trial = [], runner.run_trial
    monkeypatch.setattr(runner, "run_trial", lambda *given: indices.append(given[2]) or run_trial(*given))
    return indices


def test_json_is_printed_and_saved(reproduce, tmp_path):
    result = json.loads(reproduce(f"{TINY} --json")[1])
    (experiment,) = result["experiments"]
    assert (experiment["name"], experiment["trials"]) == ("xor-blind-20", 2)
    assert experiment["failed_trials"] in (0, 1, 2)
    for key in "mean_abs_train_error", "mean_abs_test_error", "mean_abs_output_weight", "seconds":
        assert experiment[key] > 0
    assert experiment["max_abs_test_error"] > experiment["mean_abs_test_error"]
    assert json.loads((tmp_path / "out" / "results.json").read_text()) == result


def test_the_table_has_the_reports_row_and_the_figure_is_drawn(reproduce, tmp_path):
    code, output, _ = reproduce("memory5-smart-200 --trials 1")
    ours, theirs = (line.split() for line in output.splitlines()[2:4])
    assert code == 0
    assert ours[:3] == ["memory5-smart-200", "1", "0"]
    assert theirs == ["the", "report", "100", "0", "7.7e-05", "7.7e-05", "3.9e-02", "2.1e+05", "1.1"]
    assert imread(tmp_path / "out" / "memory5-smart-200.png")[..., :3].std() > 0.05


def test_a_failing_run_is_drawn_beside_a_successful_one(tmp_path, monkeypatch):
    experiment = replace(BY_NAME["memory5-basic-200-k200"], units=5, variant="")
    # The second has the weights of a reservoir with no input, whose logarithm must not be taken.
    trials = [Trial(0, 32, 0, 0, 0, 0, 0, 1e5, 1), Trial(1, 32, 9, 9, 0.1, 0.1, 0.9, 0, 1)]
    (notes := tmp_path / f"{experiment.name}.png").write_text("my notes")
    with pytest.raises(EchowellError, match="not a picture"):
        plot(experiment, trials, 0, tmp_path)
    assert notes.read_text() == "my notes"
    notes.unlink()
    plot(experiment, trials, 0, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["memory5-basic-200.png"]
    drawn = []
    monkeypatch.setattr(runner, "save_figure", lambda figure, _: drawn.append(figure))
    plot(experiment, trials, 0, tmp_path)
    typical, worst = drawn[0].axes[2:]
    assert "succeeded" in typical.get_title()
    assert "failed" in worst.get_title()
    assert len(typical.lines) == len(worst.lines) == 5


def test_overrides_reach_the_settings(results):
    changes = {"solver": "qr", "length": 12, "units": 20, "spectral_radius": 0.5, "leak_rate": 0.25}
    changes |= {"oscillators": 3, "train_runs": 8, "test_runs": 4}
    options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in changes.items())
    (experiment,) = results(f"memory5-smart-200 {options} --input-scaling 1,2,3 --no-figures")
    assert experiment["settings"] == experiment["settings"] | changes | {"input_scaling": [1, 2, 3]}
    assert experiment["report"] is None


@pytest.mark.slow
def test_results_depend_on_the_seed_but_not_on_the_workers(results):
    sensitive = "order2-blind-200 --length 30 --test-runs 32 --trials 3 --no-figures"
    alone = results(sensitive)
    assert results(f"{sensitive} --workers 2 --out other") == alone
    assert results(f"{sensitive} --seed 1") != alone


def test_an_interrupted_run_loses_no_finished_trial(reproduce, results, started, monkeypatch):
    run_trial = runner.run_trial

    def interrupted(experiment, seed, index):
        if index == 2:
            raise KeyboardInterrupt
        return run_trial(experiment, seed, index)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "run_trial", interrupted)
        assert reproduce(f"{TINY} --trials 4")[0] != 0
    resumed = results(f"{TINY} --trials 4")
    assert started == [0, 1, 2, 3]
    assert resumed == results(f"{TINY} --trials 4 --out fresh")


def test_only_sound_records_of_the_same_settings_are_reused(results, started, tmp_path):
    first = results(TINY)
    next(tmp_path.rglob("0-1.json")).write_text('{"index": ')
    assert results(f"{TINY} --spectral-radius 2.0") == first
    assert started == [0, 1, 1]
    assert results(f"{TINY} --spectral-radius 1") != first


def test_listing_runs_nothing(results, reproduce, tmp_path):
    assert [each["name"] for each in results("--list")] == list(dict.fromkeys([*BY_NAME]))
    assert "2e-06" in reproduce("memory5-smart-200 --list")[1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("xor-blind-100", "--list shows them all"),
        ("sum-long-100", "there is no experiment"),
        ("xor-long-0", "length must be a whole number of at least 10"),
        (f"{TINY} --solver svd", "solver must be one of 'pinv', 'eq4', 'qr'"),
        (f"{TINY} --units 0", "units must be"),
        (f"{TINY} --leak-rate 2", "leak_rate must be"),
        (f"{TINY} --spectral-radius -1", "spectral_radius must be"),
        (f"{TINY} --spectral-radius nan --list --json", "spectral_radius must be"),
        (f"{TINY} --input-scaling 1;2", "--input-scaling must be numbers with commas"),
        (f"{TINY} --input-scaling 1,2,3", "1 or 2 numbers for xor"),
        (f"{TINY} --input-scaling -1", "input_scaling must be"),
        ("memory5-smart-200 --units 30", "20 of them need 40 units"),
        (f"{TINY} --out taken", "taken: File exists"),
    ],
)
def test_a_mistake_is_one_message(reproduce, tmp_path, arguments, message):
    (tmp_path / "taken").touch()
    code, output, errors = reproduce(arguments)
    assert (code, output) == (1, "")
    assert message in errors.splitlines()[-1]
    assert not list(tmp_path.rglob("*.json"))


@pytest.mark.slow
def test_a_schedulers_workers_give_the_same_results(cli, results, scheduler, started, monkeypatch):
    command = f"reproduce memory {TINY} --trials 2 --scheduler {scheduler} --json"
    there = [each | {"seconds": None} for each in cli(command).json["experiments"]]
    monkeypatch.setattr(runner, "ALONE_ABOVE_UNITS", 10)
    assert cli(f"{command} --trials 5").json["experiments"][0]["trials"] == 5
    assert not started
    assert there == results(TINY)
    assert "not both" in cli(f"{command} --workers 2", fails=True).err
