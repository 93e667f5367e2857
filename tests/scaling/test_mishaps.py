"""Kills, full disks, Ctrl-C, and many threads at once."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from echowell import ESNRegressor, Forecaster, Reservoir, SequenceClassifier, load
from echowell.readout import algebra

MODELS = Path(__file__).parents[1] / "fixtures" / "models"
# The system stops the write after 1,000 bytes: with an error, or by killing the process.
SAVE = """
import resource, signal, sys
from echowell import load
model = load(sys.argv[2])
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
model.save(sys.argv[3])
"""
# The call presses Ctrl-C itself, and never ends.
ENDLESS = """
import os, signal, threading
from echowell import cli
from echowell.runtime import interrupts
signal.signal(signal.SIGINT, signal.default_int_handler)
def endless():
    interrupts.interruptibly(lambda: (os.kill(os.getpid(), signal.SIGINT), threading.Event().wait()))
cli.app.command()(endless)
"""


def python(*arguments):
    return subprocess.run([sys.executable, "-Bc", *arguments], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("action", "status"), [("SIG_DFL", -signal.SIGXFSZ), ("SIG_IGN", 1)], ids=["kill", "full"]
)
@pytest.mark.slow
def test_a_save_that_stops_halfway_leaves_the_old_model(tmp_path, action, status):
    path = tmp_path / "model"
    path.write_bytes((MODELS / "sequence_classifier.esn").read_bytes())
    result = python(SAVE, action, MODELS / "text_hash.esn", path)
    assert result.returncode == status
    assert load(path).classes_.tolist() == [7, 8, 9]
    if status == 1:
        assert (str(path) in result.stderr, list(tmp_path.iterdir())) == (True, [path])


def test_ctrl_c_does_not_wait_for_a_long_call():
    command = python(ENDLESS + "cli.main()", "endless")
    assert (command.returncode, command.stderr.strip()) == (130, "")
    script = python(ENDLESS + "endless()")
    assert (script.returncode, script.stderr.splitlines()[-1]) == (130, "KeyboardInterrupt")


def test_large_problems_are_solved_off_the_main_thread(monkeypatch):
    routine, used = algebra._routine, set()

    def watched(*name):
        return lambda *pointers: (used.add(threading.current_thread()), routine(*name)(*pointers))

    monkeypatch.setattr(algebra, "_routine", watched)
    monkeypatch.setattr(algebra, "LARGE_ENTRIES", 1)
    rows = np.random.default_rng(0).normal(size=(9, 4))
    values, vectors = algebra.eigendecomposition(algebra.add_gram(np.zeros((4, 4), order="F"), rows))
    assert_allclose((vectors * values) @ vectors.T, rows.T @ rows)
    assert used
    assert threading.main_thread() not in used


@pytest.mark.parametrize("kind", ["texts", "sequences", "steps", "forecasts"])
def test_many_threads_predict_with_one_model(kind, fixed, corpus, tmp_path):
    rng, reservoir = np.random.default_rng(0), [Reservoir(20), Reservoir(10)]
    inputs = list(rng.normal(size=(16, 60, 30)))
    if kind == "texts":
        model, method = fixed(ngrams=True, reservoir=reservoir).fit(*corpus(60)), "predict_proba"
        inputs = [corpus(50, seed=seed)[0] for seed in range(16)]
    elif kind == "sequences":
        model, method = SequenceClassifier(reservoir=reservoir).fit(inputs[0], [0, 1] * 30), "predict_proba"
    elif kind == "steps":
        model, method = ESNRegressor(reservoir=reservoir).fit(inputs[0], inputs[1]), "predict"
    else:
        inputs, method = [each[:, 0] for each in inputs], "forecast"
        model = Forecaster(2, mode="direct", reservoir=reservoir, lags=2, ridge=1).fit(inputs[0])
    model.save(tmp_path / "model")
    fresh, start = load(tmp_path / "model"), threading.Barrier(8)

    def predict(given):
        start.wait(60)
        return getattr(fresh, method)(given)

    with ThreadPoolExecutor(8) as pool:
        for given, result in zip(inputs, pool.map(predict, inputs), strict=True):
            assert_allclose(result, getattr(model, method)(given), atol=1e-6)
