import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import Forecaster, Reservoir, datasets
from echowell.diagnostics import valid_time
from echowell.forecast.lags import fit
from echowell.forecast.lags.search import run_loss

# Once a loop has lost a chaotic system, it may stray from the attractor.
pytestmark = pytest.mark.filterwarnings("ignore:the free run tried to leave")

STEPS = np.arange(600)
NOISE = np.random.default_rng(0).normal(size=(600, 3))
LORENZ = datasets.lorenz(2600, time_step=0.03, random_state=0)


def fitted(series, horizon=100, **settings):
    return Forecaster(horizon, random_state=0, **settings).fit(series)


def mean_valid_steps(model, series):
    origins = range(600, 2400, 200)
    return np.mean(
        [valid_time(model.forecast(series[:at], horizon=200), series[at:][:200]) for at in origins]
    )


@pytest.mark.parametrize("settings", [{}, {"mode": "closed_loop"}])
@pytest.mark.slow
def test_the_henon_map_is_forecast_alike_at_any_horizon(settings):
    past, future = np.split(datasets.henon(600, random_state=0), [500])
    short, long = (fitted(past, horizon, **settings).forecast(horizon=100) for horizon in (1, 100))
    assert_array_equal(short, long)
    assert valid_time(long, future) >= 27


@pytest.mark.parametrize(
    ("series", "has_memory", "least"),
    [(LORENZ, False, 150), (LORENZ[:, 0], True, 80)],
    ids=["the whole state", "one channel"],
)
@pytest.mark.slow
def test_the_reservoir_has_a_memory_where_the_state_is_unseen(series, has_memory, least):
    model = fitted(series[:600])
    assert (model.mode_, model.reservoir_.spectral_radius > 0) == ("closed_loop", has_memory)
    assert mean_valid_steps(model, series) > least


@pytest.mark.slow
def test_noisy_chaos_gets_a_loop_whose_intervals_hold():
    series = LORENZ + np.random.default_rng(0).normal(0, 0.01 * LORENZ.std(axis=0), LORENZ.shape)
    model = fitted(series[:600])
    assert mean_valid_steps(model, series) > 50
    assert 0.84 < model.backtest(series, stride=10).coverage < 0.96


@pytest.mark.slow
def test_runs_of_one_system_share_a_loop_and_a_constant_channel_stays_out():
    runs = [np.c_[datasets.henon(210, random_state=seed), np.ones(210)] for seed in range(3)]
    model = fitted([run[:200] for run in runs], 10)
    assert_array_equal(model.shares_["lags"], [1, 1, 0])
    assert_allclose(model.forecast(), [run[200:] for run in runs], atol=1e-3)


@pytest.mark.parametrize(
    "series",
    [
        100 + 10 * np.sin(STEPS * np.pi / 6) + 2 * NOISE[:, 0],
        NOISE.cumsum(axis=0),
        np.sin(STEPS * np.pi / 6),
        STEPS / 10,
        1.0 * (NOISE[:, 0] > 1.5),
        list(NOISE.reshape(30, 60).cumsum(axis=1)),
        np.concatenate([np.arange(full, 0, -1.0) for full in np.random.default_rng(0).integers(20, 60, 15)]),
        np.maximum(np.sin(STEPS * np.pi / 48), 0) * (3 + NOISE[STEPS // 96, 0]),
    ],
    ids=["season", "random walks", "sine", "trend", "rare sales", "panel", "refilled stock", "sunlight"],
)
@pytest.mark.slow
def test_the_lags_are_not_searched_where_nothing_is_chaotic(series, monkeypatch):
    monkeypatch.delattr(fit, "fit_head")
    assert fitted(series, 12).lags_ == 0


def test_steady_growth_is_not_held_within_a_loops_bounds():
    past, future = np.split(100 * 1.005 ** np.arange(900), [600])
    assert_allclose(fitted(past, 300).forecast(), future, rtol=1e-6)


@pytest.mark.slow
def test_a_smooth_random_series_is_left_to_the_other_heads():
    assert fitted(NOISE[:, 0].cumsum().cumsum(), 12).lags_ == 0


def test_a_run_that_starts_right_and_goes_wild_beats_a_flat_line():
    flat, wild = np.full((1, 20, 1), 0.8), np.r_[np.zeros(5), np.full(15, 100.0)].reshape(1, 20, 1)
    assert run_loss(wild) == 0.75 < run_loss(flat)


@pytest.mark.slow
def test_a_delay_line_of_ones_own_closes_the_loop():
    def products(state, inputs):
        return np.r_[inputs, inputs**2, state[0]]

    past, future = np.split(datasets.henon(160, random_state=0)[:, 0], [150])
    model = fitted(past, 10, reservoir=Reservoir.from_function(products, 3), lags=1, detrend=False, jitter=0)
    assert_allclose(model.forecast(), future, atol=1e-6)
