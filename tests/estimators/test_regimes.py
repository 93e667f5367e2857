import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from echowell import EchowellError, ESNRegressor, Reservoir, SequenceRegressor, load, tune
from echowell.datasets import MemoryTask, narma

TASK = MemoryTask("memory5", 200)
INPUTS, TARGETS = TASK.generate(32, random_state=0)


@pytest.mark.slow
def test_a_distant_pattern_is_recalled_whatever_the_units_and_the_channels(tmp_path):
    noise = np.random.default_rng(0)
    inputs = [np.c_[noise.normal(size=len(each)), 5 - 300 * each[:, ::-1]] for each in INPUTS]
    ESNRegressor(random_state=0).fit(inputs, TARGETS).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert (model.reservoir_.topology, model.washout_) == ("oscillator", 0)
    fresh = [np.c_[noise.normal(size=len(each)), each[:, 1:]] for each in inputs]
    assert TASK.successes(model.predict(fresh), TARGETS).all()


@pytest.mark.slow
def test_the_manuals_recipe_needs_no_other_setting_than_its_ridge():
    weak = 0.0002 / np.sqrt(TASK.length)
    scalings = [weak, weak, weak / 10, 1]
    reservoir = Reservoir(topology="oscillator", spectral_radius=1, leak_rate=1, input_scaling=scalings)
    model = ESNRegressor(reservoir=reservoir, ridge=1e-14, random_state=0).fit(INPUTS, TARGETS)
    assert TASK.successes(model.predict(INPUTS), TARGETS).all()


def test_events_with_a_short_memory_keep_the_fading_reservoir():
    events = list((np.random.default_rng(0).random((10, 200, 1)) < 0.05).astype(float))
    model = ESNRegressor(random_state=0).fit(events, [np.tanh(np.roll(each, 2)) for each in events])
    assert model.reservoir_.topology == "runs"


def test_a_tuned_model_works_from_rest():
    u, y = narma(2500, 10, random_state=0)
    space = {"reservoir__spectral_radius": (0.9, 2.5)}
    model = tune(
        ESNRegressor(reservoir=Reservoir(60), random_state=0), u[:1500], y[:1500], trials=8, space=space
    )
    assert model.score(u[1500:], y[1500:]) > 0.8 * (1 - model.tuning_.best.score**2) > 0.4


@pytest.mark.parametrize("feedback", [False, True])
def test_the_readout_is_public_in_the_users_units(feedback):
    x = np.random.default_rng(0).normal([100, -3], [20, 0.01], (300, 2))
    y = np.c_[x @ [2, -500] + 7, np.roll(x[:, 0], 1)]
    model = ESNRegressor(reservoir=Reservoir(20), feedback=feedback, random_state=0).fit(x, y)
    assert_allclose(model.states(x)[1:] @ model.coef_.T + model.intercept_, model.predict(x)[1:], rtol=1e-6)
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0] = 0
    linear = ESNRegressor(reservoir="passthrough", ridge=0).fit(x, y[:, 0])
    assert_allclose([*linear.coef_, linear.intercept_], [2, -500, 7], rtol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"reservoir": Reservoir(10)}])
def test_the_readout_of_a_vote_weighs_its_features(settings):
    cases = np.random.default_rng(0).normal(size=(20, 30))
    model = SequenceRegressor(random_state=0, **settings).fit(cases, 1000 * cases.mean(axis=1))
    assert_allclose(model.transform(cases) @ model.coef_ + model.intercept_, model.predict(cases), atol=0.05)


def test_a_function_runs_as_its_named_twin_does_and_cannot_be_saved(tmp_path):
    u, y = narma(300, 10, random_state=0)
    named, own = (
        ESNRegressor(reservoir=Reservoir(20, activation=each), ridge=1e-3, random_state=0).fit(u, y)
        for each in ("sigmoid", expit)
    )
    assert_allclose(own.predict(u), named.predict(u), atol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(own)).predict(u), own.predict(u))
    with pytest.raises(EchowellError, match="holds no code"):
        own.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
