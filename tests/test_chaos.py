import numpy as np
import pytest
from numpy.testing import assert_allclose

from echowell import EchowellError, ESNRegressor, Forecaster, Reservoir
from echowell.datasets import lorenz
from echowell.diagnostics import lyapunov_spectrum, memory_capacity, valid_time

NOISE = np.random.default_rng(0).uniform(-1, 1, 3000)


def test_a_linear_reservoirs_exponents_are_the_logs_of_its_eigenvalues():
    weights = np.diag([0.2, -0.9, 0.5])
    linear = Reservoir.from_weights(weights, np.ones((3, 1)), activation="identity")
    assert_allclose(lyapunov_spectrum(linear, NOISE), np.log([0.9, 0.5, 0.2]), rtol=1e-12)
    nearly = Reservoir.from_weights(weights, np.full((3, 1), 1e-4))
    assert_allclose(lyapunov_spectrum(nearly, NOISE, time_step=0.5), 2 * np.log([0.9, 0.5, 0.2]), rtol=1e-4)


def test_a_strong_drive_tames_a_chaotic_reservoir():
    reservoir = Reservoir(100, spectral_radius=2.5, leak_rate=1, input_scaling=1, random_state=0)
    weak, strong = (lyapunov_spectrum(reservoir, size * NOISE[:1000], count=1)[0] for size in (0.01, 20))
    assert strong < 0 < weak


@pytest.mark.slow
def test_a_loop_that_has_learnt_lorenz_has_its_exponents():
    series = lorenz(5000, random_state=0)
    model = ESNRegressor(reservoir=Reservoir(200), random_state=0).fit(series[:-1], series[1:])
    largest, neutral = lyapunov_spectrum(model, series, count=2, steps=10_000, time_step=0.02)
    assert largest == pytest.approx(0.906, rel=0.1)
    assert abs(neutral) < 0.05


def test_a_forecasters_loop_has_the_exponent_of_the_logistic_map():
    series = [0.3]
    for _ in range(500):
        series.append(3.9 * series[-1] * (1 - series[-1]))
    model = Forecaster(2, mode="closed_loop", reservoir="passthrough", lags=1, degree=2).fit(np.array(series))
    assert lyapunov_spectrum(model, steps=3000)[0] == pytest.approx(0.494, abs=0.03)


def test_what_is_no_loop_is_refused():
    with pytest.raises(EchowellError, match="no loop"):
        lyapunov_spectrum(ESNRegressor(reservoir=Reservoir(5)).fit(NOISE, np.c_[NOISE, NOISE]), NOISE)
    with pytest.raises(EchowellError, match="give the series"):
        lyapunov_spectrum(Reservoir(5))


def test_a_forecast_is_valid_until_its_first_large_error():
    actual = np.tile([1.0, -1.0], 5)
    errors = np.array([0, 0.1, 0.39, 0.41, 0, 0, np.nan, 0, 0, 0])
    assert valid_time(actual + errors, actual, time_step=0.5) == 1.5
    assert valid_time(actual + errors, actual, threshold=1) == 6
    assert valid_time(actual, actual) == 10


def test_the_capacity_of_supplied_states_counts_the_delays_that_they_hold():
    states = np.column_stack([np.roll(NOISE, delay) for delay in (1, 2, 5)])
    capacity = memory_capacity(states, 6, inputs=NOISE)
    assert_allclose(capacity.by_delay, [1, 1, 0, 0, 1, 0], atol=0.02)
