"""One sample goes through a compiled call of its own. These tests hold it to the NumPy code for chunks."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import AnomalyDetector, EchowellError, ESNClassifier, ESNRegressor, Reservoir, load

TIMES = pd.date_range("2024-01-01", periods=1400, freq="h")
WORKING = ((TIMES.hour > 8) & (TIMES.day_of_week < 5))[:, None]
X = np.random.default_rng(0).normal(3 * WORKING + np.arange(1400)[:, None] * [0, 0, 0.01], 0.2)
X, LATER = X[:900], np.asfortranarray(X[900:])
LATER[300:330, 1] += 4
LATER[[0, 100, 101]] = LATER[150:180, 0] = LATER[230:238, 1] = LATER[350:357] = np.nan
FIXED = {"leak_rate": 0.6, "input_scaling": 0.3}
RESERVOIRS = [
    Reservoir(40, **FIXED),
    [Reservoir(9, **FIXED), Reservoir(35, activation="relu")],
    "passthrough",
]


def one_by_one(model, method, rows=LATER):
    call = getattr(model.stream(), method)
    return [call(row) for row in rows]


@pytest.mark.filterwarnings("ignore:the free run")
@pytest.mark.parametrize("reservoir", RESERVOIRS)
@pytest.mark.parametrize("feedback", [False, True])
def test_a_regressor(reservoir, feedback):
    model = ESNRegressor(reservoir=reservoir, feedback=feedback, random_state=0).fit(X, np.c_[X, X] ** 2)
    assert_allclose(one_by_one(model, "predict"), model.stream().predict(LATER), atol=1e-8)


@pytest.mark.parametrize("reservoir", [*RESERVOIRS, Reservoir(9, input_scaling=[1, 1, 1])])
def test_a_classifier(reservoir):
    model = ESNClassifier(reservoir=reservoir, random_state=0).fit(X, WORKING[:900, 0])
    assert_allclose(one_by_one(model, "predict_proba"), model.stream().predict_proba(LATER), atol=1e-10)


@pytest.mark.parametrize(("steps", "channels"), [(900, 3), (60, 3), (300, 1)])
def test_a_detector(steps, channels):
    model = AnomalyDetector(reservoir=RESERVOIRS[0], random_state=0).fit(X[:steps, -channels:])
    found = one_by_one(model, "assess", LATER[:, -channels:].squeeze())
    for own, expected in zip(
        zip(*found, strict=True), model.stream().assess(LATER[:, -channels:]), strict=True
    ):
        assert_allclose(own, expected, atol=1e-9)


def test_a_detector_with_a_week_and_a_leap():
    model = AnomalyDetector(reservoir=RESERVOIRS[0], random_state=0).fit(pd.DataFrame(X, TIMES[:900]))
    assert model._fitted.week is not None
    times, stream = TIMES[900:] + pd.to_timedelta(np.arange(500) // 400 * 168, "h"), model.stream()
    found = [stream.anomaly_score(row, times=time) for row, time in zip(LATER, times, strict=True)]
    assert_allclose(found, model.stream().anomaly_score(LATER, times=times), atol=1e-9)
    assert_allclose(one_by_one(model, "anomaly_score"), model.stream().anomaly_score(LATER), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "method"),
    [(ESNRegressor(), "predict"), (ESNClassifier(), "predict_proba"), (AnomalyDetector(), "anomaly_score")],
)
def test_samples_mix_with_chunks_mistakes_and_restarts(model, method, tmp_path):
    single = Reservoir(20, **FIXED, dtype="float32")
    model.set_params(reservoir=single, random_state=0).fit(X, WORKING[:900, 0] * 1)
    call = getattr(stream := model.stream(), method)
    call(LATER[:50])
    asked = call(LATER[50], advance=False)
    with pytest.raises(EchowellError, match="infinity"):
        call(np.array([0, np.inf, 0]))
    assert_array_equal(call(LATER[50].tolist()), asked)
    stream.save(tmp_path / "state")
    twins = load(tmp_path / "state"), pickle.loads(pickle.dumps(stream))
    expected = call(LATER[51])
    for twin in twins:
        assert_array_equal(getattr(twin, method)(LATER[51]), expected)
    assert_allclose(call(LATER[52:60]), getattr(model.stream(), method)(LATER[:60])[52:], atol=1e-3)


def test_named_readings_go_to_their_channels():
    model = ESNRegressor(reservoir=RESERVOIRS[0], random_state=0).fit(pd.DataFrame(X, columns=[*"abc"]), X)
    rows, expected = pd.DataFrame(LATER[:3], columns=[*"abc"]), model.stream().predict(LATER[:3])
    assert_allclose(model.stream().predict(rows[[*"cab"]].to_dict("list")), expected)
    nullable = [row for _, row in rows[[*"cab"]].astype("Float64").iterrows()]
    assert_allclose(one_by_one(model, "predict", nullable), expected)
    with pytest.raises(EchowellError, match="the sample has no 'a'"):
        model.stream().predict(pd.Series(X[0], [*"xyz"]))


def test_a_detector_of_an_earlier_release_streams_and_is_saved(tmp_path):
    model = load(Path(__file__).parents[1] / "fixtures/releases/3/detector.esn")
    rows, stream = X[:40, : model.n_features_in_], model.stream()
    stream.predict(rows[:39])
    stream.save(tmp_path / "state")
    assert_allclose(load(tmp_path / "state").anomaly_score(rows[39]), model.anomaly_score(rows)[39])
