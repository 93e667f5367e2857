"""What the default forecaster learns from short business series."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellWarning, Forecaster
from echowell.engine.smoothers import Windows, reference, smooth
from echowell.forecast.smoothers.families import members

MONTHS = np.arange(72)
SEASON = 1 + 0.3 * np.sin(MONTHS * np.pi / 6)


def products(count=40, noise=0.05, seed=0):
    """Seasonal series whose sizes run from 8 to 80,000."""
    errors = np.random.default_rng(seed).normal(0, noise, (count, len(MONTHS)))
    return np.geomspace(8, 80_000, count)[:, None] * SEASON * (1 + errors)


def relative_error(forecasts, actuals):
    return np.abs(np.array(forecasts) / actuals - 1).mean(axis=-1)


@pytest.fixture(scope="module")
def fitted():
    return Forecaster(12).fit(list(products()[:, :60]))


@pytest.mark.parametrize("periods", [(), (4,), (3, 7)])
def test_the_compiled_smoothers_match_their_recurrence(periods):
    rng = np.random.default_rng(0)
    starts = np.array([0, 7, 28, 29]), rng.normal(size=4), np.array(periods, int)
    windows = Windows(rng.normal(size=(4, 30)), *starts, rng.normal(size=(4, sum(periods))))
    arguments = members(len(periods))[0], windows, rng.random(30), 4
    for compiled, plain in zip(smooth(*arguments), reference(*arguments), strict=True):
        assert_allclose(compiled, plain, rtol=1e-3, atol=1e-3)


def test_every_series_is_forecast_on_its_own_scale(fitted):
    assert fitted.season_ == 12
    assert relative_error(fitted.forecast(), products(noise=0)[:, 60:]).max() < 0.05


def test_lags_alone_also_put_each_series_on_its_own_scale():
    model = Forecaster(12, reservoir="passthrough", mode="direct", lags=12).fit(list(products()[:, :60]))
    assert relative_error(model.forecast(), products(noise=0)[:, 60:]).max() < 0.06


def test_intervals_cover_what_they_promise(fitted):
    for coverage in 0.5, 0.9:
        assert fitted.backtest(list(products()), coverage=coverage).coverage == pytest.approx(
            coverage, abs=0.06
        )


def test_a_forecast_does_not_depend_on_its_neighbours_or_its_length(fitted):
    alone, longer = fitted.forecast(products()[3, :60]), np.array(fitted.forecast(horizon=30))
    assert_allclose(alone, fitted.forecast()[3], rtol=1e-5)
    assert_allclose(longer[:, :12], fitted.forecast(), rtol=1e-5)
    assert relative_error(longer[:, 12:24], products(noise=0)[:, 60:]).max() < 0.08


def test_growth_goes_on_with_its_season():
    series = 100 * 1.02**MONTHS * SEASON * np.random.default_rng(0).normal(1, 0.02, 72)
    assert relative_error(Forecaster(12, random_state=0).fit(series[:60]).forecast(), series[60:]) < 0.05


def test_intervals_widen_and_barely_move_with_one_more_step():
    walk = 100 + np.random.default_rng(0).normal(size=70).cumsum()
    widths = [np.ptp(Forecaster(8).fit(walk[:steps]).forecast_interval(), axis=0) for steps in (68, 69, 70)]
    assert (np.diff(widths) > 0).all()
    assert_allclose(widths[1:], widths[:-1], rtol=0.2)


def test_constants_and_tiny_series_get_sensible_forecasts():
    panel = [*products()[:, :60], np.full(30, 0.1), np.zeros(20), np.array([50.0, 54, 48]), np.array([7.0])]
    *_, constant, zeros, three, one = np.stack(Forecaster(6).fit(panel).forecast_with_interval(), axis=1)
    assert_array_equal([constant, zeros], [np.full((3, 6), 0.1), np.zeros((3, 6))])
    assert_allclose([three[0], one[0]], [[50] * 6, [7] * 6], rtol=0.1)
    assert (three[1] < 48).all()
    assert (three[2] > 54).all()


def test_nonnegative_follows_the_history_or_the_setting():
    falling = np.linspace(40, 1, 20)
    for setting, expected in ("auto", [False, True]), (True, [False, False]), (False, [True, True]):
        lower, _ = Forecaster(8, nonnegative=setting).fit([falling, falling - 5]).forecast_interval()
        assert [each.min() < 0 for each in lower] == expected


def test_a_week_is_found_beside_a_day():
    hours = np.arange(24 * 29)
    clean = (10 + 3 * np.sin(hours * np.pi / 12)) * np.where(hours // 24 % 7 > 4, 0.5, 1)
    series = clean + np.random.default_rng(0).normal(0, 0.2, len(hours))
    model = Forecaster(48, season=24, reservoir="passthrough", mode="direct", lags=2).fit(series[: 24 * 25])
    assert model.season_ == (24, 168)
    assert relative_error(model.forecast(), clean[24 * 25 : 24 * 27]) < 0.04


@pytest.mark.parametrize(
    ("frequency", "season"), [("MS", 12), ("QE", 4), ("W", 52), ("D", 7), ("B", 5), ("h", 24)]
)
def test_the_season_comes_from_the_dates(frequency, season):
    series = pd.Series(np.arange(20.0), pd.date_range("2020-01-01", periods=20, freq=frequency))
    assert Forecaster(2).fit(series).season_ == season


@pytest.mark.slow
def test_promotions_act_in_proportion_to_each_series():
    promotions = (np.random.default_rng(1).random((40, 72)) < 0.2).astype(float)
    model = Forecaster(12).fit(list((products() * (1 + promotions))[:, :60]), list(promotions[:, :60]))
    with_them, without = (np.array(model.forecast(inputs=[np.full(12, on)] * 40)) for on in (1, 0))
    assert_allclose(with_them / without, 2, rtol=0.12)


def test_a_column_of_noise_does_not_spoil_its_neighbour():
    months, rng = np.arange(180), np.random.default_rng(0)
    clean = 388 + 0.2 * months + 3 * np.sin(months * np.pi / 6)
    table = np.column_stack([clean + rng.normal(0, 0.25, 180), rng.integers(15, 31, 180), np.full(180, 3)])
    forecast = Forecaster(12, random_state=0).fit(table[:168]).forecast()
    assert np.sqrt(np.square(forecast[:, 0] - clean[168:]).mean()) < 0.3
    assert_array_equal(forecast[:, 2], 3)


def test_gaps_are_filled_with_their_season_and_one_warning():
    dates, clean = pd.date_range("2015-01", periods=72, freq="MS"), 100 * SEASON
    series = pd.Series(np.where(MONTHS == 30, np.nan, clean), dates)[:60].drop(dates[49:55])
    with pytest.warns(EchowellWarning, match=r"7 step\(s\) of series, first in series at 2017-07") as caught:
        forecast = Forecaster(12).fit(series).forecast()
    assert len(caught) == 1
    assert_allclose(forecast, clean[60:], rtol=0.02)


def test_a_masked_value_is_missing():
    with pytest.warns(EchowellWarning, match="were taken as unknown"):
        forecast = Forecaster(2).fit(np.ma.masked_greater([20, 21, 19, 1e20, 20, 21], 100)).forecast()
    assert_allclose(forecast, 20, atol=1.5)


@pytest.mark.parametrize("reservoir", ["passthrough", "auto"])
def test_a_direct_readout_goes_beyond_its_horizon(reservoir):
    wave = np.sin(np.arange(330) / 3)
    model = Forecaster(4, mode="direct", lags=8, reservoir=reservoir)
    model = model if reservoir == "passthrough" else model.set_params(reservoir__units=20)
    first = model.fit(wave[:300]).forecast()
    assert_allclose(model.forecast(horizon=30), wave[300:], atol=0.02)
    assert_allclose(
        model.forecast(horizon=7)[4:], model.forecast(np.r_[wave[:300], first], horizon=3), atol=1e-6
    )


def test_an_input_may_have_a_best_value():
    random = np.random.default_rng(0)
    warmth = random.uniform(0, 30, (40, 66, 1))
    sales = random.lognormal(3, 1, (40, 1)) * (2 - ((warmth[..., 0] - 18) / 20) ** 2)
    model = Forecaster(6, season=1).fit(list(sales[:, :60] * random.normal(1, 0.02, (40, 60))), list(warmth))
    assert np.abs(np.array(model.forecast()) / sales[:, 60:] - 1).mean() < 0.04
