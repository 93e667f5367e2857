"""A gap is unknown steps. Its filled values carry the state across, and nothing is learnt from them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError, Forecaster

pytestmark = pytest.mark.filterwarnings("ignore::echowell.EchowellWarning")

STEPS, HORIZON = 336, 7
TIMES = np.arange(STEPS + HORIZON)
WEEK = np.array([10, 11, 12, 13, 30, 80, 60.0])
SIGNALS = {"week": 20 + WEEK[TIMES % 7], "faint season": 50 + 4 * np.sin(2 * np.pi * TIMES / 12)}
# Each is half of the series, and a whole number of either season, so that it can also be cut out.
GAPS = {"middle": slice(84, 252), "late": slice(154, 322), "end": slice(168, 336)}


def noisy(signal, count):
    return signal + np.random.default_rng(0).normal(0, 3, (count, len(TIMES)))


def blanked(series, gap):
    history = series[..., :STEPS].copy()
    history[..., gap] = np.nan
    return history


def scored(parts, series):
    """The mean absolute error of the forecasts, and the share of the actual values inside their intervals."""
    (forecast, lower, upper), actual = map(np.array, parts), series[:, STEPS:]
    return np.abs(forecast - actual).mean(), ((lower <= actual) & (actual <= upper)).mean()


def forecast(history, inputs=None, **settings):
    return Forecaster(HORIZON, random_state=0, **settings).fit(history, inputs).forecast_with_interval()


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.slow
def test_a_panel_with_long_gaps_is_forecast_as_well_as_its_observed_rows(signal, gap):
    series = noisy(SIGNALS[signal], 60)
    error, coverage = scored(forecast(list(blanked(series, GAPS[gap]))), series)
    least, _ = scored(forecast(list(np.delete(series[:, :STEPS], GAPS[gap], axis=1))), series)
    assert error < 1.1 * least
    assert 0.84 < coverage < 0.95


@pytest.mark.parametrize(
    "settings",
    [
        {"reservoir": "passthrough", "season": "auto"},
        {"reservoir": "passthrough", "season": 7},
        {"reservoir": "passthrough", "mode": "closed_loop"},
    ],
)
@pytest.mark.slow
def test_the_lags_learn_from_observed_steps_alone(settings):
    series = noisy(SIGNALS["week"], 12)
    histories = blanked(series, GAPS["middle"]), np.delete(series[:, :STEPS], GAPS["middle"], axis=1)
    (error, coverage), (least, _) = (
        scored(zip(*(forecast(own, **settings) for own in each), strict=True), series) for each in histories
    )
    assert error < 1.15 * least
    assert 0.8 < coverage < 0.98


@pytest.mark.slow
def test_a_long_gap_does_not_dilute_the_effect_of_an_input():
    promotions = (np.random.default_rng(1).random((60, len(TIMES))) < 0.2).astype(float)
    series = noisy(50 + 20 * promotions, 60)
    error, coverage = scored(forecast(list(blanked(series, GAPS["late"])), list(promotions)), series)
    assert error < 2.7  # The noise alone gives 2.4.
    assert 0.84 < coverage < 0.95


@pytest.mark.slow
def test_a_smooth_or_constant_input_without_effect_does_not_bend_a_long_gap():
    inputs = np.column_stack([np.sin(2 * np.pi * TIMES / 365), np.full(len(TIMES), 0.1)])
    series = noisy(50, 60)
    error, coverage = scored(forecast(list(blanked(series, GAPS["late"])), inputs), series)
    assert error < 2.7
    assert 0.84 < coverage < 0.95


def test_a_season_is_found_beside_a_long_gap_and_the_history_gives_the_same_forecast():
    history = blanked(noisy(SIGNALS["week"], 1)[0], slice(30, 310))
    model = Forecaster(HORIZON, random_state=0).fit(history)
    assert model.season_ == 7
    assert_allclose(model.forecast(), SIGNALS["week"][STEPS:], atol=5)
    assert_array_equal(model.forecast_with_interval(history=history), model.forecast_with_interval())


def test_blank_saturdays_are_forecast_like_the_other_saturdays():
    sales = WEEK[TIMES[:70] % 7] + np.random.default_rng(0).normal(size=70)
    sales[[54, 61, 68]] = np.nan
    series = pd.Series(sales, pd.date_range("2024-01-01", periods=70))
    assert_allclose(Forecaster(7, random_state=0).fit(series).forecast(), WEEK, atol=2.5)


def test_direct_lags_are_refused_if_every_horizon_holds_a_gap():
    history = blanked(noisy(SIGNALS["week"], 1)[0], slice(6, None, 7))
    with pytest.raises(EchowellError, match="no 8 steps in a row without a gap"):
        forecast(history, mode="direct", reservoir="passthrough")
    assert_allclose(forecast(history)[0][:6], 20 + WEEK[:6], atol=5)


@pytest.mark.slow
def test_the_scale_of_the_mase_comes_from_observed_steps():
    table = Forecaster(HORIZON, season=7).cross_validate(
        list(blanked(noisy(SIGNALS["week"], 40), GAPS["middle"])), windows=1
    )
    assert 0.85 < table["seasonal_naive_mase"].mean() < 1.15


@pytest.mark.parametrize("settings", [{}, {"lags": 4, "reservoir": "passthrough"}])
@pytest.mark.parametrize("gap", [slice(1, 99), slice(2, None), slice(1, None, 3), slice(50, None)])
def test_a_column_that_is_mostly_blank_still_has_a_forecast(gap, settings):
    table = noisy(SIGNALS["week"], 2).T[:100]
    table[gap, 1] = np.nan
    assert np.isfinite(Forecaster(3, random_state=0, **settings).fit(table).forecast()).all()
