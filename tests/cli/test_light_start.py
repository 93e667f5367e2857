"""`predict` in a new process loads only what it needs. Import anything else inside a function."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from echowell import Reservoir, SequenceClassifier, TextClassifier, load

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
