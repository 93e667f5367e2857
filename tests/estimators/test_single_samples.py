"""The compiled steps, held to NumPy: a regressor's and a classifier's own, and a reference for a detector."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import AnomalyDetector, EchowellError, ESNClassifier, ESNRegressor, Reservoir, load
from echowell.engine.filters import leaky_average, remember
from echowell.engine.windows import legendre_steps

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


def average(column, timescale):
    return leaky_average(column[:, None], timescale, np.zeros(1))[:, 0]


def reference_shapes(shapes, values):
    distances, steps = [], np.arange(len(values))
    for width, least, normal in zip(shapes.widths, shapes.least_sizes, shapes.normal, strict=True):
        rates, moved = legendre_steps(np.array([width]), 12)[0], (values - values[0])[:, shapes.sources]
        windows = remember(moved, rates, np.zeros((len(least), 12)))[:, :, 1:] / np.sqrt(np.arange(3, 24, 2))
        views = np.stack([windows, windows / (np.linalg.norm(windows, axis=2) + least)[:, :, None]], axis=1)
        nearest = np.linalg.norm(views[steps - steps % (width // 12), ..., None] - normal, axis=3).min(axis=3)
        distances.append(nearest.reshape(len(steps), -1) * (steps >= width)[:, None])
    rarities = shapes.scaler.apply(np.hstack(distances)).clip(0).reshape(len(steps), -1, len(shapes.sources))
    return np.sqrt(np.mean(rarities**2, axis=2))


def reference_scores(model, readings):
    """For a series without gaps, repeats, drift or times."""

    def distance(of, rows):
        return np.sqrt(((rows - of.mean) @ of.precision * (rows - of.mean)).sum(axis=1))

    values, channels = model.sensors.scaler.apply(readings), readings.shape[1]
    changes = model.sensors.changes(values, None)
    errors = changes - np.roll(model.stack.read_out(model.linear, changes, None)[0], 1, axis=0)
    signals = model.signal_scaler.apply(
        np.hstack([values, changes, *np.log(np.abs([changes, errors]) + 0.02)])
    )
    signed = signals[:, : 2 * channels]
    signed[:] = np.arcsinh(2 * signed) + 0.15 * signed
    errors[: model.washout], signals[: model.washout, channels:] = model.error_distance.mean, 0
    states = leaky_average(signals.clip(-8, 8), 3, np.zeros(4 * channels))
    by_state = np.maximum(distance(model.state_distance, states), distance(model.level_distance, values))
    by_state, by_error = (
        average(by_state.clip(0, 8), 8),
        8 * np.arcsinh(distance(model.error_distance, errors) / 8),
    )
    plain, shapes = (
        np.maximum(by_state, by_error * by_error.clip(0, 1) ** 7),
        reference_shapes(model.shapes, values),
    )

    evidence = model.live(np.column_stack([plain, average(plain, 48), shapes]))
    evidence /= 1 + 5 * average(evidence > 1, 1000)
    plain, by_shape = plain / model.threshold, shapes[:, :2].max(axis=1)
    lately = average((plain > 1) * (plain**2).clip(0, 12), 100)
    is_over = (lately > 0.1) & (average(np.maximum(plain, by_shape) > 1, 10) < 0.15)
    evidence[is_over] /= (1 + evidence[is_over] ** 8) ** (1 / 8)
    odd = np.maximum(by_state, 0.8 * by_shape) / model.lasting
    plain = np.maximum(plain, np.minimum(odd, average(odd.clip(0, 1.3), 48)) ** 3)
    return model.threshold * np.maximum(np.minimum(plain**3, plain**0.2), evidence)


@pytest.mark.parametrize("reservoir", [*RESERVOIRS, Reservoir(9, activation=np.sin)])
@pytest.mark.slow
def test_a_detector_scores_as_its_reference_does(reservoir):
    series = np.random.default_rng(0).normal(np.sin(np.arange(1500)[:, None] / [5, 3]), 0.1)
    model = AnomalyDetector(reservoir=reservoir, random_state=0).fit(series[:900])
    series[950:980, 1] += 4
    series[1200:, 0] /= 2
    assert_allclose(
        model.anomaly_score(series[900:]), reference_scores(model._fitted, series[900:]), atol=1e-4
    )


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
