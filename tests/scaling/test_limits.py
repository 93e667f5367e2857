import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

from echowell import (
    AnomalyDetector,
    EchowellError,
    ESNClassifier,
    ESNRegressor,
    Forecaster,
    Reservoir,
    SequenceClassifier,
    SequenceRegressor,
    TextClassifier,
)
from echowell.runtime import limits

SERIES = np.sin(np.arange(3000) / 5)
CASES, LABELS = SERIES.reshape(1000, 3), np.arange(1000) % 2
FITS = {
    "text": lambda given: TextClassifier(embedding="hash", reservoir=given).fit(
        list(map(str, CASES)), LABELS
    ),
    "sequence_classifier": lambda given: SequenceClassifier(reservoir=given).fit(CASES, LABELS),
    "sequence_regressor": lambda given: SequenceRegressor(reservoir=given).fit(CASES, LABELS),
    "regressor": lambda given: ESNRegressor(reservoir=given).fit(SERIES, SERIES),
    "partial_fit": lambda given: ESNRegressor(reservoir=given).partial_fit(SERIES, SERIES),
    "step_classifier": lambda given: ESNClassifier(reservoir=given).fit(SERIES, SERIES > 0),
    "detector": lambda given: AnomalyDetector(reservoir=given).fit(SERIES),
    "forecaster": lambda given: Forecaster(reservoir=given).fit(SERIES),
}
REFUSAL = r"needs about [\d,.]+ GiB of memory, and this machine has 1\.0 GiB"


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(limits, "total_memory", lambda: 2**30)


@pytest.fixture
def nothing_drawn(monkeypatch):
    monkeypatch.setattr("echowell.reservoir.drawing._recurrent", lambda *_: pytest.fail("weights were drawn"))


@pytest.mark.usefixtures("small_machine", "nothing_drawn")
@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize(
    "reservoir", [Reservoir(200_000), [Reservoir(5), Reservoir(200_000)]], ids=["one", "deep"]
)
def test_a_readout_that_cannot_fit_is_refused_at_once(name, reservoir):
    with pytest.raises(EchowellError, match=f"a readout of .* {REFUSAL}: use fewer units"):
        FITS[name](reservoir)


@pytest.mark.usefixtures("nothing_drawn")
@pytest.mark.parametrize("name", [*FITS, "reservoir"])
def test_the_limit_on_units(name):
    with pytest.raises(EchowellError, match=r"units must be .* at most 1,000,000; got 1000001"):
        FITS.get(name, lambda given: given.fit(CASES))(Reservoir(limits.MOST_UNITS + 1))


@pytest.mark.usefixtures("small_machine", "nothing_drawn")
def test_weights_that_cannot_fit_are_refused():
    with pytest.raises(EchowellError, match=f"50,000 connections .* {REFUSAL}"):
        Reservoir(100_000, density=0.5).fit(CASES)


@pytest.mark.usefixtures("small_machine")
def test_a_horizon_that_cannot_fit_is_refused():
    with pytest.raises(EchowellError, match=f"{REFUSAL}: .*a shorter horizon"):
        Forecaster(1000, mode="direct", lags=2, shared=False).fit(np.outer(SERIES, np.arange(1, 5)))


@pytest.mark.usefixtures("small_machine")
@pytest.mark.parametrize("wanted", [{}, {"steps": [0]}, {"pooling": "mean"}], ids=["all", "steps", "pooled"])
def test_states_that_cannot_fit_are_refused(wanted):
    reservoir = Reservoir(20_000, topology="cycle").fit(CASES)
    with pytest.raises(EchowellError, match=f"states of 20,000 units {REFUSAL}: run with"):
        reservoir.run(np.zeros((10_000, 1)), **wanted)


def test_a_container_has_less_memory_than_its_machine(monkeypatch, tmp_path):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "some").write_text("123456\n")
    monkeypatch.setattr(limits, "CONTAINER_LIMITS", [tmp_path / name for name in ("none", "some", "gone")])
    assert limits.total_memory() == 123456


def test_the_memory_of_windows_is_known(monkeypatch):
    def fill(status):
        assert status[0] == ctypes.sizeof(status) == 64
        status[1] = 123456
        return 1

    windll = SimpleNamespace(kernel32=SimpleNamespace(GlobalMemoryStatusEx=fill))
    monkeypatch.setattr(ctypes, "windll", windll, raising=False)
    monkeypatch.delattr("os.sysconf", raising=False)
    assert limits.total_memory() == 123456


@pytest.mark.parametrize(
    ("rows", "message"),
    [(300, "300 classes for 300 rows"), (10_001, "over 10,000 classes, which is the limit")],
)
def test_ids_are_not_labels(rows, message):
    with pytest.raises(EchowellError, match=f"{message}.*not ids"):
        TextClassifier(embedding="hash").fit(("a text", row) for row in range(rows))
