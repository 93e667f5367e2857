"""The head of memories, and the quantiles of a forecast."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError, Forecaster
from echowell.engine import fading
from echowell.readout.quantiles import FoldedRows

HOURS = pd.date_range("2024-01-01", periods=24 * 70, freq="h")
TRAINING = 24 * 50


@pytest.fixture(scope="module")
def load():
    """Cold raises the load by day only, when it is also three times as noisy."""
    random, is_day = np.random.default_rng(0), (HOURS.hour >= 8) & (HOURS.hour < 20)
    cold = pd.Series(random.normal(size=len(HOURS)), HOURS).ewm(span=12).mean() * 3
    expected = 100 + is_day * (30 + 15 * np.maximum(cold, 0))
    series = expected + random.normal(size=len(HOURS)) * (1 + 2 * is_day)
    inputs = pd.DataFrame({"cold": cold, "noise": random.normal(size=len(HOURS))})
    return series, inputs, expected, Forecaster(24, random_state=0).fit(series[:TRAINING], inputs)


@pytest.mark.parametrize(("timescale", "period"), [(1, 1), (3.5, 1), (4, 7), (2, 50)])
def test_the_compiled_fading_means_match_their_reference(timescale, period):
    series = np.random.default_rng(0).normal(size=(3, 40))
    series[0, :9], series[1, 5:20], series[2] = np.nan, np.nan, np.nan
    assert_allclose(
        fading.fading_means(series, timescale, period), fading.reference(series, timescale, period), atol=1e-6
    )


def test_a_fading_mean_skips_a_gap():
    assert_allclose(fading.fading_means(np.array([[4, np.nan, np.nan, 8, 10]]), 2), [[4, 4, 4, 6, 8]])


def test_the_quantile_readout_finds_a_spread_that_grows():
    random = np.random.default_rng(0)
    x = random.random(8000)
    targets, rows = (
        2 * x + (1 + x) * random.normal(size=8000),
        FoldedRows(np.c_[x, x * 0 + 1].astype("f4"), np.arange(8000) // 2000),
    )
    readout, held_out = rows.quantiles(
        targets, rows.means(targets, [1e4, 1e-2]), np.array([0.1, 0.9]), x - np.inf
    )
    assert_allclose(readout.weights[0], [2 - 1.28, 2 + 1.28], atol=0.25)
    assert_allclose((targets[:, None] < held_out).mean(axis=0), [0.1, 0.9], atol=0.03)


def test_an_effect_that_depends_on_the_hour_is_learnt(load):
    series, inputs, expected, model = load
    test = model.backtest(series, inputs, stride=24, coverage=0.8)
    assert model.shares_["memories"] > 0.5
    assert np.abs(test.forecasts.ravel() - expected[TRAINING:]).mean() < 1.5
    assert 0.72 < test.coverage < 0.88


def test_quantiles_never_cross_and_widen_with_the_hour(load):
    levels = [0.001, 0.1, 0.25, 0.26, 0.49, 0.5, 0.51, 0.9, 0.999]
    table = load[3].forecast_quantiles(levels, horizon=60)
    assert list(table) == ["ds", "mean", *map(str, levels)]
    assert (np.diff(table.iloc[:, 2:]) >= 0).all()
    widths = (table["0.9"] - table["0.1"]).to_numpy()
    assert widths[9:19].mean() > 1.8 * widths[:7].mean()
    assert_allclose(
        np.transpose(load[3].forecast_interval(0.8)), load[3].forecast_quantiles([0.1, 0.9]).iloc[:, 2:]
    )


def test_a_saved_model_and_a_history_give_the_same_forecast(load):
    series, inputs, _, model = load
    twin = pickle.loads(pickle.dumps(model))
    assert_array_equal(twin.forecast(), model.forecast())
    assert_allclose(twin.forecast(series[:TRAINING], inputs), model.forecast(), rtol=1e-6)


def test_a_history_without_dates_or_with_few_steps_is_left_to_the_smoothers(load):
    series, inputs, expected, model = load
    undated = model.forecast(series[:TRAINING].to_numpy(), inputs.to_numpy())
    assert np.abs(undated - expected[TRAINING : TRAINING + 24]).mean() < 5
    assert_allclose(model.forecast(series[-100:-97], inputs), 100, rtol=0.3)


@pytest.mark.slow
def test_an_input_that_changes_its_meaning_cannot_wreck_the_forecast():
    random = np.random.default_rng(0)
    sales = 100 + random.normal(0, 5, (30, 113))
    drifting = np.arange(113) + random.normal(0, 0.1, (30, 113))
    drifting[:, 100:] *= 50
    forecast = Forecaster(13, random_state=0).fit(list(sales[:, :100]), list(drifting)).forecast()
    assert np.abs(np.array(forecast) - 100).mean() < 3


@pytest.mark.parametrize("how", ["named", "blank", "channel"])
def test_an_input_that_is_known_only_for_the_past_tells_of_the_next_step(how):
    random = np.random.default_rng(0)
    visits = random.normal(size=1601)
    visits[-2] = 1.5
    sales = pd.Series(50 + 10 * np.roll(visits, 1) + random.normal(size=1601), name="sold")
    inputs = pd.DataFrame({"visits": visits, "price": 1.0})
    if how == "channel":
        forecast = Forecaster(2, random_state=0).fit(np.c_[sales, visits][:-1]).forecast()[0, 0]
    elif how == "named":
        model = Forecaster(2, past_inputs=["Visits"], random_state=0).fit(sales[:-1], inputs[:-1])
        forecast = model.forecast(inputs=pd.DataFrame({"price": [1.0, 1.0]})).iloc[0]
    else:
        known = pd.concat([inputs[:-1], pd.DataFrame({"price": [1.0, 1.0]})], ignore_index=True)
        forecast = Forecaster(2, random_state=0).fit(sales[:-1], known).forecast().iloc[0]
    assert forecast == pytest.approx(65, abs=3)


@pytest.mark.slow
def test_a_lasting_shift_that_training_never_saw_is_followed():
    noise = pd.Series(np.random.default_rng(0).normal(size=3000)).ewm(span=6).mean().to_numpy()
    model = Forecaster(12, random_state=0).fit(100 + noise[:2900])
    assert_allclose(model.forecast(100 + noise + 5 * (np.arange(3000) > 2985)), 105, atol=1.5)


@pytest.mark.parametrize("wrong", [[], [0], [0.5, 1], "0.1;0.9", [[0.5]], None, np.nan])
def test_bad_quantiles_are_refused(load, wrong):
    with pytest.raises(EchowellError, match="between 0 and 1"):
        load[3].forecast_quantiles(wrong)
