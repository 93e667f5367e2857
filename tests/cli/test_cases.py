from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from echowell import Reservoir, SequenceClassifier, SequenceRegressor

RANDOM = np.random.default_rng(0)
LEVELS = np.arange(12) % 3
LABELS = [["low", "mid", "high"][level] for level in LEVELS]
SEQUENCES = [RANDOM.normal(level, 0.1, (8 + row, 2)) for row, level in enumerate(LEVELS)]


def ts(tag, answers=None):
    lines = [":".join(",".join(map(str, channel)) for channel in each.T) for each in SEQUENCES]
    if answers is not None:
        lines = [f"{line}:{answer}" for line, answer in zip(lines, answers, strict=True)]
    return "\n".join(["@problemName Levels", tag, "@data", *lines]).encode()


def ucr(first_cells):
    lines = (
        "\t".join(map(str, [*first, *each[:8, 0]]))
        for first, each in zip(first_cells, SEQUENCES, strict=True)
    )
    return "\n".join(lines).encode()


def test_a_ts_file_trains_what_python_does(cli):
    Path("data.ts").write_bytes(ts("@classLabel true low mid high", LABELS))
    result = cli("train data.ts -o model.esn --units 20 --seed 3 --json").json
    assert result["train_rows"] == 12
    assert "accuracy 100.00% on 12 rows" in cli("evaluate model.esn data.ts").out
    assert cli("predict model.esn -", stdin=ts("@classLabel false")).out.splitlines() == LABELS
    model = SequenceClassifier(reservoir=Reservoir(20), random_state=3).fit(SEQUENCES, LABELS)
    probabilities = cli("predict model.esn data.ts --probabilities --json").json["probabilities"]
    assert_array_equal(probabilities, model.predict_proba(SEQUENCES))


def test_a_ts_file_with_targets_trains_a_regressor(cli):
    cli("train - -o model.esn --units 20", stdin=ts("@targetLabel true", LEVELS * 1.5))
    expected = (
        SequenceRegressor(reservoir=Reservoir(20), random_state=0)
        .fit(SEQUENCES, LEVELS * 1.5)
        .predict(SEQUENCES)
    )
    assert_array_equal(np.array(cli("predict model.esn -", stdin=ts("")).out.split(), float), expected)
    errors = np.resize([3, 0, -4, 0], 12)
    result = cli("evaluate model.esn - --json", stdin=ts("@targetLabel true", expected + errors)).json
    assert result == pytest.approx({"rows": 12, "rmse": 2.5, "mae": 1.75})


def test_a_ucr_table(cli):
    labelled, expected = ucr(LEVELS[:, None]), list(map(str, LEVELS))
    cli("train - -o model.esn --units 20", stdin=labelled)
    assert cli("info model.esn --json").json["estimator"] == "SequenceClassifier"
    assert cli("evaluate model.esn - --json", stdin=labelled).json["accuracy"] == 1
    for content in labelled, ucr(["?"] * 12):
        run = cli("predict model.esn -", stdin=content)
        assert (run.out.splitlines(), "warning" in run.err) == (expected, False)
    assert "Put a column of ?" in cli("predict model.esn -", stdin=ucr([()] * 12), fails=True).err


def test_japanese_vowels(cli, shared_data):
    train, test = (
        shared_data / "series" / "JapaneseVowels" / f"JapaneseVowels_{part}.ts" for part in ("TRAIN", "TEST")
    )
    result = cli("train -o model.esn --units 100 --json", train, "--test", test).json
    assert (result["train_rows"], result["rows"], len(result["per_class"])) == (270, 370, 9)
    assert result["accuracy"] > 0.95
