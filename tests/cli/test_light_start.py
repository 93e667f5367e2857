"""A command that uses a saved model loads only what it needs. Import anything else inside a function."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import echowell
from echowell import Predictor, Reservoir, SequenceClassifier, TextClassifier, load

TICKETS = Path(__file__).parents[2] / "examples" / "tickets.csv"
HEAVY = (
    *("sklearn", "pandas", "pyarrow", "numba", "torch", "onnx", "matplotlib", "fastapi"),
    *("scipy.optimize", "scipy.signal", "scipy.stats", "echowell.core.estimator"),
)
PREDICT = f"""
import atexit, sys
from echowell.cli import main

def watch(event, arguments):
    if event == "import" and arguments[0] in {HEAVY}:
        raise AssertionError(f"predict imported {{arguments[0]}}")
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit("predict used the network")

sys.addaudithook(watch)
atexit.register(lambda: print("heavy:", sorted(set({HEAVY}) & set(sys.modules)), file=sys.stderr))
main()
"""


def predicted(model, data, *flags):
    command = [sys.executable, "-c", PREDICT, "predict", model, data, "--json", "--probabilities", *flags]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    assert "heavy: []" in run.stderr
    return json.loads(run.stdout)["probabilities"]


@pytest.mark.parametrize("embedding", ["hash", "auto"])
@pytest.mark.slow
def test_texts(embedding, request, tmp_path):
    if embedding == "auto":
        request.getfixturevalue("minilm")
    model = TextClassifier(embedding=embedding, reservoir=Reservoir(50), updatable=True, random_state=0)
    model.fit(TICKETS).save(tmp_path / "model.esn")
    (tmp_path / "new.csv").write_text("id,text\n1,I forgot my password\n2,Where is my parcel?\n")
    expected = load(tmp_path / "model.esn").predict_proba(["I forgot my password", "Where is my parcel?"])
    assert_allclose(predicted(tmp_path / "model.esn", tmp_path / "new.csv", "--explain"), expected, atol=1e-4)


def test_sequences(tmp_path):
    cases = np.sin(np.arange(20) * np.linspace(0.2, 2, 12)[:, None]).round(3)
    model = SequenceClassifier(random_state=0).fit(cases, ["slow"] * 6 + ["fast"] * 6)
    model.save(tmp_path / "model.esn")
    cases = cases[::4]
    (tmp_path / "new.tsv").write_text("".join("\t".join(["?", *map(str, case)]) + "\n" for case in cases))
    assert_allclose(
        predicted(tmp_path / "model.esn", tmp_path / "new.tsv"), model.predict_proba(cases), atol=1e-4
    )


# Several commands run in one process, since starting one is what takes time.
COMMANDS = """
import sys
from echowell.cli import app

for command in sys.argv[1:]:
    app(command.split(), standalone_mode=False)
    slow = [name for name in sys.modules if name.startswith(("sklearn", "scipy.stats", "scipy.optimize"))]
    assert not slow, f"{command} imported {slow[0]}"
"""
OF_ROWS = ["predict model.esn data.csv", "evaluate model.esn data.csv"]
EXPORT = "export model.esn -o model.h"


def fitted(kind):
    """A small model, which has learnt from data.csv."""
    flow = np.sin(np.arange(400) / 3).round(3)
    table = pd.DataFrame({"flow": flow, "heat": np.roll(flow, 2)})
    labels = np.where(flow > 0, "up", "down") if kind.endswith("Classifier") else np.roll(flow, 1)
    settings = {"reservoir": Reservoir(20), "random_state": 0}
    if kind.startswith("Text"):
        table = pd.DataFrame({"text": [f"flow of {own:.1f} in hour {at}" for at, own in enumerate(flow)]})
        settings |= {"embedding": "hash"} | ({"updatable": True} if kind == "TextClassifier" else {})
    elif kind.startswith("Sequence"):
        table["id"], labels = np.arange(400) // 10, np.repeat(labels[::10], 10)
    table = table.assign(label=labels) if kind.endswith(("Classifier", "Regressor")) else table
    table.to_csv("data.csv", index=False)
    data = echowell.Data("data.csv", id_column="id" if "id" in table else None)
    return getattr(echowell, kind)(**{} if kind == "Forecaster" else settings).fit(data)


@pytest.mark.parametrize(
    ("kind", "commands"),
    [
        *((f"{job}{role}", OF_ROWS) for job in ("Text", "Sequence") for role in ("Classifier", "Regressor")),
        ("ESNClassifier", [*OF_ROWS, EXPORT, f"{OF_ROWS[1]} --confusion a.png --coverage b.png"]),
        ("ESNRegressor", [*OF_ROWS, EXPORT]),
        ("AnomalyDetector", ["detect data.csv --model model.esn --hindsight --plot alarms.png", EXPORT]),
        ("Forecaster", ["forecast data.csv --model model.esn --explain --json --plot forecast.png"]),
    ],
)
@pytest.mark.filterwarnings("ignore::echowell.EchowellWarning")
@pytest.mark.slow
def test_no_kind_of_saved_model_needs_scikit_learn(kind, commands, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (model := fitted(kind)).save("model.esn")
    arguments = [sys.executable, "-c", COMMANDS, "info model.esn", "info model.esn --card", *commands]
    run = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr

    predictor = Predictor("model.esn")
    assert predictor.describe() == model.describe()
    if hasattr(model, "evaluate"):
        own, expected = (each.evaluate(Path("data.csv")) for each in (predictor, model))
        assert own["learnt_rows"] == expected["learnt_rows"] > 0
        measure = "accuracy" if "accuracy" in own else "rmse"
        assert own[measure] == pytest.approx(expected[measure], abs=1e-4)
    else:
        with pytest.raises(echowell.EchowellError, match="for classifiers and regressors"):
            predictor.evaluate(Path("data.csv"))


def test_many_small_recordings_add_up_to_work_for_the_kernel(monkeypatch):
    from echowell.engine import dispatch
    from echowell.engine.cpu import driver

    runners, run = [], driver.run
    monkeypatch.delitem(sys.modules, "echowell.engine.cpu.driver")
    monkeypatch.setattr(dispatch.reference, "run", lambda *given: runners.append("reference") or run(*given))
    network, batch = Reservoir(10)._draw(1)._network, dispatch.Batch.of([np.zeros((2000, 1))])
    with dispatch.quick_start():
        for _ in range(3):
            dispatch.run(network, batch, dispatch.Request())
    assert runners == ["reference"] * 2
