import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import odeint

from echowell import EchowellError, EchowellWarning, Forecaster, Reservoir
from echowell.datasets import lorenz, mackey_glass

each_mode = pytest.mark.parametrize("mode", ["direct", "closed_loop"])


def small(horizon, **settings):
    reservoir = Reservoir(40, leak_rate=0.9, input_scaling=0.3)
    return Forecaster(horizon, **{"reservoir": reservoir, "lags": 8, "random_state": 0} | settings)


def autoregressive(steps, seed=0):
    series = np.random.default_rng(seed).normal(size=steps)
    for step in range(1, steps):
        series[step] += 0.8 * series[step - 1]
    return series


@each_mode
@pytest.mark.parametrize("detrend", [False, True])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.slow
def test_sines_are_continued(mode, detrend, shared):
    times = np.arange(420)
    series = np.column_stack([np.sin(times / 3), 5 + 2 * np.cos(times / 7)])
    model = small(20, mode=mode, detrend=detrend, shared=shared).fit(series[:400])
    assert_allclose(model.forecast(), series[400:], atol=0.02)


@each_mode
def test_a_trend_is_continued_beyond_the_training_range(mode):
    series = np.arange(330) / 10 + np.sin(np.arange(330) / 2)
    assert_allclose(small(30, mode=mode).fit(series[:300]).forecast(), series[300:], atol=0.01)


def test_lags_alone_find_the_best_forecast_of_an_autoregression():
    series = autoregressive(6000)
    model = Forecaster(3, reservoir="passthrough").fit(series)
    assert_allclose(model.forecast(np.append(series, 5)), 5 * 0.8 ** np.arange(1, 4), atol=0.3)


@pytest.mark.slow
def test_the_reservoir_is_kept_only_where_it_helps():
    assert Forecaster(1, lags=2, random_state=0).fit(autoregressive(600)).reservoir_ == "passthrough"
    series = mackey_glass(900, random_state=0)
    chosen, linear = (
        Forecaster(1, lags=2, reservoir=reservoir, random_state=0).fit(series[:600]).backtest(series)
        for reservoir in ("auto", "passthrough")
    )
    assert chosen.rmse < linear.rmse / 10


def test_products_of_lags_learn_a_quadratic_system():
    series = lorenz(1300, random_state=0)
    linear, quadratic = (
        Forecaster(1, reservoir="passthrough", lags=2, degree=degree).fit(series[:1000]).backtest(series)
        for degree in (1, 2)
    )
    assert quadratic.rmse < linear.rmse / 10


def roessler(steps, random_state):
    def slope(point, _):
        x, y, z = point
        return -y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)

    start = np.random.default_rng(random_state).normal(size=3)
    return odeint(slope, start, np.arange(500 + steps) / 10, rtol=1e-9, atol=1e-9)[500:]


@pytest.mark.parametrize("system", [lorenz, roessler])
@pytest.mark.slow
def test_a_loop_of_products_avoids_the_ridges_that_run_away(system):
    series = system(6000, random_state=0)
    model = Forecaster(50, mode="closed_loop", reservoir="passthrough", lags=2, degree=2, detrend=False)
    assert model.fit(series[:5000]).backtest(series, stride=25).rmse < 0.02 * series.std(axis=0).mean()


@each_mode
def test_known_inputs_reach_the_steps_that_they_belong_to(mode):
    holidays = (np.random.default_rng(0).random(510) < 0.3).astype(float)
    series = np.sin(np.arange(510) / 3) + 3 * holidays
    model = small(10, mode=mode, square_root=False).fit(series[:500], holidays[:500])
    # A holiday put on the wrong step would be off by 3.
    assert_allclose(model.forecast(inputs=holidays[500:]), series[500:], atol=0.2)
    assert_allclose(model.forecast(series[:300], holidays[:310]), series[300:310], atol=0.2)
    assert_allclose(model.fit(series[:500], holidays).forecast(), series[500:], atol=0.2)


def test_missing_or_miscounted_inputs_are_refused():
    series, inputs = autoregressive(200), autoregressive(200, seed=1)
    model = small(5, mode="direct").fit(series, inputs)
    with pytest.raises(EchowellError, match="pass inputs for the next 5 steps"):
        model.forecast()
    with pytest.raises(EchowellError, match="inputs must have 5 rows"):
        model.forecast(inputs=inputs[:4])
    with pytest.raises(EchowellError, match=r"has inputs for 0 steps .* horizon is 5"):
        model.forecast(series, inputs)


@each_mode
def test_a_backtest_is_the_forecast_from_each_history(mode):
    series = autoregressive(360)
    model = small(6, mode=mode, detrend=True).fit(series[:300])
    test = model.backtest(series, stride=25)
    assert test.origins.tolist() == [300, 325, 350]
    assert_allclose(test.forecasts, [model.forecast(series[:origin]) for origin in test.origins], atol=1e-9)
    assert_allclose(test.actuals, [series[origin : origin + 6] for origin in test.origins])
    assert_allclose(test.forecasts[0], model.forecast(), atol=1e-9)


@each_mode
def test_intervals_cover_later_data_and_widen_with_the_horizon(mode):
    series = autoregressive(6000)
    model = small(5, mode=mode).fit(series[:2000])
    assert 0.87 < model.backtest(series).coverage < 0.93
    assert 0.45 < model.backtest(series, coverage=0.5).coverage < 0.55
    lower, upper = model.forecast_interval(0.9)
    spreads = np.sqrt(np.cumsum(0.64 ** np.arange(5)))
    assert_allclose((upper - lower) / 2, 1.645 * spreads, rtol=0.12)


@each_mode
@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (1, 1e6)])
@pytest.mark.slow
def test_units_make_no_difference(mode, factor, offset):
    series = np.exp(autoregressive(400) / 3)
    plain, changed = (small(5, mode=mode).fit(each).forecast() for each in (series, series * factor + offset))
    assert_allclose((changed - offset) / factor, plain, rtol=1e-6)


@each_mode
def test_a_constant_channel_is_harmless(mode):
    series = np.column_stack([np.sin(np.arange(310) / 3), np.full(310, 0.1)])
    assert_allclose(small(10, mode=mode).fit(series[:300]).forecast(), series[300:], atol=5e-3)


def test_many_series_are_each_continued():
    many = [np.sin(np.arange(steps + 5) / 3 + steps) for steps in (100, 150, 211)]
    forecasts = small(5).fit([each[:-5] for each in many]).forecast()
    assert_allclose(forecasts, [each[-5:] for each in many], atol=5e-3)


def test_a_free_run_that_diverges_is_held_and_reported():
    series = 1.05 ** np.arange(100)
    model = Forecaster(500, reservoir="passthrough", lags=2, detrend=False, square_root=False).fit(series)
    with pytest.warns(EchowellWarning, match="tried to leave the range"):
        assert model.forecast().max() < 2.5 * series.max()


@pytest.mark.parametrize(
    ("settings", "steps", "message"),
    [
        ({}, 5, "needs at least 12"),
        ({"mode": "direct"}, 30, "twice the horizon"),
        ({"mode": "fast"}, 100, "mode must be.*'auto'"),
        ({"lags": 0}, 100, "lags must be"),
    ],
)
def test_impossible_requests_are_refused(settings, steps, message):
    with pytest.raises(EchowellError, match=message):
        small(20, **settings).fit(autoregressive(steps))


@pytest.mark.parametrize("seed", range(12))
def test_a_random_walk_is_not_pulled_back_to_its_old_level(seed):
    walk = np.random.default_rng(seed).normal(size=400).cumsum()
    test = Forecaster(12, mode="direct", reservoir="passthrough").fit(walk[:120]).backtest(walk)
    assert test.mse < 4 * np.square(test.actuals - walk[test.origins - 1, None]).mean()


def test_a_short_series_gets_no_reservoir_unless_asked():
    series = mackey_glass(60, random_state=0)
    assert Forecaster(3).fit(series).reservoir_ == "passthrough"
    assert small(3).fit(series).reservoir_.units == 40


def test_each_of_many_series_gets_intervals_of_its_own_size():
    many = [level * np.random.default_rng(level).normal(1, 0.1, 600) for level in (10, 50, 1000)]
    model = Forecaster(2, reservoir="passthrough", lags=16).fit([each[:300] for each in many])
    assert all(0.8 < model.backtest(each, start=300).coverage < 0.97 for each in many)
    lower, upper = model.forecast_interval()
    assert np.ptp([lower[0], upper[0]]) < np.ptp([lower[2], upper[2]]) / 20


def test_an_input_that_never_varied_in_training_is_ignored():
    model = small(3, mode="direct").fit(autoregressive(200), np.zeros(200))
    assert_allclose(model.forecast(inputs=np.ones(3)), model.forecast(inputs=np.zeros(3)))


def test_a_backtest_of_another_series_needs_its_start():
    series = autoregressive(400)
    model = small(3, mode="direct").fit(series[:100])
    with pytest.raises(EchowellError, match="set start"):
        model.backtest(series[100:])
    assert model.backtest(series[100:], start=10).origins[0] == 10


@pytest.mark.parametrize(("noise", "is_exact"), [(0, True), (0.1, False)])
@pytest.mark.slow
def test_only_a_series_without_noise_is_fitted_to_the_last_digits(noise, is_exact):
    series = lorenz(1600, random_state=0) + np.random.default_rng(0).normal(0, noise, (1600, 3))
    reservoir = Reservoir(150, leak_rate=0.9, input_scaling=0.1)
    plain = {"lags": 2, "detrend": False, "shared": False, "square_root": False, "jitter": 0}
    model = Forecaster(20, mode="closed_loop", reservoir=reservoir, random_state=0, **plain).fit(
        series[:1500]
    )
    assert (model.ridge_ < 1e-12) == is_exact
    assert (np.abs(model.forecast() - series[1500:1520]).max() < 1e-4) == is_exact
