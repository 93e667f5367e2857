from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from echowell import load

QUICK = "-o model.esn --units 20"
PERIODS = {"run": 5, "walk": 14}


def recording(label, seed, steps=40):
    """Only x tells the classes apart."""
    rng = np.random.default_rng(seed)
    x = np.sin(2 * np.pi * np.arange(steps) / PERIODS[label] + rng.uniform(0, 6))
    columns = {"Time (s)": seed + 0.02 * np.arange(steps), "x": x, "y": 50 + rng.normal(size=steps)}
    return pd.DataFrame(columns).round(4)


def folder(name, seeds, change=lambda frame: frame, **options):
    for label in PERIODS:
        Path(name, label).mkdir(parents=True)
        for seed in seeds:
            change(recording(label, seed)).to_csv(f"{name}/{label}/{seed}.csv", index=False, **options)


def long(seeds):
    parts = [
        recording(label, seed).assign(trial=f"{label[0]}{seed}", kind=label)
        for seed in seeds
        for label in PERIODS
    ]
    return pd.concat(parts)


@pytest.mark.slow
def test_a_folder_of_classes_is_learnt_and_channels_are_matched_by_name(cli):
    folder("train", range(8))
    folder(
        "test", range(8, 11), lambda frame: frame[["y", "x"]].rename(columns=str.upper), sep=";", decimal=","
    )
    Path("train/README.txt").write_text("Recorded on the wrist.")
    result = cli(f"train train --test test {QUICK} --json").json
    assert result["understood"]["columns"] == {"x": "channel", "y": "channel", "Time (s)": "time"}
    assert (result["train_rows"], result["rows"], result["accuracy"]) == (16, 6, 1)
    assert cli("predict model.esn test/walk/9.csv").out == "recording,prediction\ntest/walk/9.csv,walk\n"
    assert cli("predict model.esn test/run --labels-only").out.split() == ["run"] * 3
    assert cli("evaluate model.esn test/*/*.csv --json").json["accuracy"] == 1
    assert load("model.esn").predict([recording("run", 20)[["x", "y"]]]).tolist() == ["run"]
    lacking = recording("run", 0).drop(columns="y").to_csv(index=False).encode()
    assert "the column 'y', which is not among" in cli("predict model.esn -", stdin=lacking, fails=True).err


def test_a_long_table_is_split_by_its_id_and_put_in_order(cli):
    long(range(8)).to_csv("train.csv", index=False)
    test = long([8, 9])
    test.to_csv("test.csv", index=False)
    test.sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    assert "Pass --id-column" in cli(f"train train.csv {QUICK}", fails=True).err
    run = cli(f"train train.csv --id-column trial {QUICK}")
    assert "Channels 'x', 'y'; time from column 'Time (s)'" in run.err
    assert "labels from column 'kind'" in run.err
    assert cli("evaluate model.esn test.csv --json").json["accuracy"] == 1
    plain, shuffled = (cli(f"predict model.esn {name}.csv --probabilities") for name in ("test", "shuffled"))
    assert plain.out.startswith("trial,prediction,run,walk\nr8,run,")
    assert sorted(plain.out.split()) == sorted(shuffled.out.split())
    assert "rows were sorted" in shuffled.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(trial="all"), "the time starts again"),
        (
            lambda frame: frame.assign(trial="all").drop(columns="Time (s)"),
            "has the labels 'run', 'walk' in 'kind'",
        ),
        (lambda frame: frame.drop(columns="kind"), "Pass --label-column"),
        (
            lambda frame: frame.assign(y=frame.y.mask(frame.trial == "w1")),
            "line 122: the recording has no readings",
        ),
    ],
)
def test_faults_of_a_long_table_are_named(cli, change, message):
    frame = pd.concat(
        [change(long(range(2))), long([5]).assign(trial=lambda own: own.trial)[:80]], join="inner"
    )
    assert (
        message
        in cli(f"train - --id-column trial {QUICK}", stdin=frame.to_csv(index=False).encode(), fails=True).err
    )


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("stamp", pd.date_range("2024-01-31", periods=40, freq="20ms").astype(str)),
        ("timestamp", 1_700_000_000_000_000_000 + np.arange(40) ** 2),
        ("seconds_elapsed", np.sqrt(np.arange(40))),
        ("Zeit", 0.5 * np.arange(40)),
    ],
)
def test_time_is_no_channel_and_gaps_are_reported_briefly(cli, name, times):
    folder(
        "data", range(4), lambda frame: frame[["x", "y"]].assign(**{name: times, "y": [*frame.y[:-1], -999]})
    )
    run = cli(f"train data {QUICK} --missing -999 --json")
    assert run.json["understood"]["columns"] == {"x": "channel", "y": "channel", name: "time"}
    assert run.err.count("warning") == 1
    run = cli("detect data --normal-steps 30 --units 10 --missing -999")
    assert run.err.count("'y' is missing (line 41)") == 5
    assert "3 more warnings" in run.err


def test_a_folder_above_the_classes_is_refused(cli):
    folder("data/train", range(2))
    assert "a subfolder for each class" in cli(f"train data {QUICK}", fails=True).err
