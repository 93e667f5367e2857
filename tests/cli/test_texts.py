import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from echowell import Reservoir, TextClassifier, load

SMALL = "--embedding hash --units 40"
ROWS = [(f"{drink}, {size}", drink.split()[1]) for drink in ("red wine", "green tea") for size in "SMLX"]
ROWS += [(f"black coffee, {size}", "café") for size in "SMLX"]
TEXTS, LABELS = (list(column) for column in zip(*ROWS, strict=True))


def table(rows=ROWS, header=("text", "label"), delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *rows])
    return text.getvalue().encode()


def in_new_process(*arguments, **options):
    command = [sys.executable, "-m", "echowell", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True, **options).stdout.decode()


@pytest.fixture
def trained(cli):
    cli(f"train - -o model.esn {SMALL}", stdin=table())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.csv", table()),
        ("data.tsv", table(delimiter="\t")),
        ("data.label", "".join(f"{label.upper()[:3]}:drink {text}\n" for text, label in ROWS).encode()),
    ],
    ids=["csv", "tsv", "trec"],
)
def test_train_evaluate_and_predict(cli, name, content):
    Path(name).write_bytes(content)
    assert cli(f"train {name} -o model.esn --json {SMALL}").json["train_rows"] == 12
    result = cli(f"evaluate model.esn {name} --json").json
    assert (result["accuracy"], result["rows"], result["learnt_rows"], result["new_rows"]) == (1, 12, 12, 0)
    expected = [label.upper()[:3] for label in LABELS] if name == "data.label" else LABELS
    assert cli(f"predict model.esn {name}").out.splitlines() == expected
    assert cli("predict model.esn - --json", stdin=content).json == {"predictions": expected}


def test_the_command_trains_what_python_does(cli):
    cli(f"train - -o model.esn --seed 5 {SMALL}", stdin=table())
    model = TextClassifier(embedding="hash", reservoir=Reservoir(40), random_state=5).fit(TEXTS, LABELS)
    result = cli("predict model.esn - --probabilities --json", stdin=table()).json
    assert result["classes"] == ["café", "tea", "wine"]
    assert result["probabilities"] == model.predict_proba(TEXTS).tolist()


def test_plain_text_gets_a_line_for_each_line(cli, trained):
    lines = cli("predict model.esn -", stdin=b"green tea\n\nred wine, please\n").out.splitlines()
    assert (len(lines), lines[0], lines[2]) == (3, "tea", "wine")
    header, row = csv.reader(cli("predict model.esn - --probabilities", stdin=b"red wine").out.splitlines())
    assert (header, row[0]) == (["prediction", "café", "tea", "wine"], "wine")
    assert sum(map(float, row[1:])) == pytest.approx(1, abs=2e-4)


def test_the_report_for_each_class(cli, trained):
    rows = [(TEXTS[0], "wine"), (TEXTS[1], "wine"), (TEXTS[2], "tea"), (TEXTS[4], "tea"), (TEXTS[5], "milk")]
    run = cli("evaluate model.esn -", stdin=table(rows))
    assert [line.split() for line in run.out.splitlines()[2:5]] == [
        ["milk", "0.000", "0.000", "0.000", "1"],
        ["tea", "0.500", "0.500", "0.500", "2"],
        ["wine", "0.667", "1.000", "0.800", "2"],
    ]
    assert run.out.endswith("accuracy 60.00% on 5 rows; macro F1 0.433\n")
    assert "warning: 1 of 5 rows have a label that the model never saw, such as 'milk'" in run.err
    result = cli("evaluate model.esn - --json", stdin=table(rows)).json
    assert result["per_class"]["wine"] == pytest.approx(
        {"precision": 2 / 3, "recall": 1, "f1": 0.8, "rows": 2}
    )


def test_info(cli, trained):
    facts = cli("info model.esn --json").json
    expected = {"estimator": "TextClassifier", "embedding": "hash", "units": 40, "random_state": 0}
    assert facts.items() >= expected.items()
    assert (facts["ridge"], facts["bytes"]) == (load("model.esn").ridge_, Path("model.esn").stat().st_size)
    assert "café, tea, wine" in cli("info model.esn").out


def test_the_model_remembers_its_columns(cli):
    content = table([("x", "y", *row) for row in ROWS], header=("text", "label", "order", "drink"))
    cli(f"train - -o model.esn --text-column order --label-column 4 {SMALL}", stdin=content)
    assert cli("evaluate model.esn - --json", stdin=content).json["accuracy"] == 1
    assert cli("predict model.esn -", stdin=content).out.splitlines() == LABELS


def test_a_file_is_scored_against_labels_that_python_gave_as_booleans(cli):
    model = TextClassifier(embedding="hash", reservoir="passthrough")
    model.fit(TEXTS, [label == "tea" for label in LABELS]).save("model.esn")
    rows = [(text, "TRUE" if label == "tea" else "0") for text, label in ROWS]
    assert cli("evaluate model.esn - --json", stdin=table(rows)).json["accuracy"] == 1


def test_warnings_and_progress_stay_out_of_the_results(cli):
    run = cli(f"train - -o model.esn --json {SMALL}", stdin=table([*ROWS, ("mint tea", "tea"), ("milk", "")]))
    assert run.json["train_rows"] == 13
    assert "warning: standard input: rows with no label" in run.err
    assert "Reading 13 texts" in run.err


@pytest.mark.slow
def test_a_new_process_predicts_the_same_and_writes_utf8_to_any_pipe(trained):
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    out = in_new_process("predict", "model.esn", "-", input=table(), env=environment)
    assert out.splitlines() == LABELS


@pytest.mark.slow
def test_trec_fine_labels(cli, shared_data):
    train, test = (shared_data / "text" / "trec" / name for name in ("train_5500.label", "TREC_10.label"))
    cli(f"train -o model.esn --label-column fine {SMALL}", train)
    classes = cli("info model.esn --json").json["classes"]
    assert (len(classes), classes[0]) == (50, "ABBR:abb")
    assert set(cli("evaluate model.esn --json", test).json["per_class"]) <= set(classes)


@pytest.mark.slow
def test_trec_reaches_93_percent_with_the_defaults(cli, shared_data, minilm):
    train, test = (shared_data / "text" / "trec" / name for name in ("train_5500.label", "TREC_10.label"))
    result = cli("train -o trec.esn --json", train, "--test", test).json
    assert (result["train_rows"], result["rows"], result["learnt_rows"]) == (5452, 489, 11)
    assert result["accuracy"] >= 0.93
    again = json.loads(in_new_process("evaluate", "trec.esn", test, "--trained-on", train, "--json"))
    assert (again["accuracy"], again["per_class"]) == (result["accuracy"], result["per_class"])
