"""What a demand planner needs of the default forecaster. Each case is tried with six draws of noise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import Data, EchowellError, Forecaster, plots

WEEK = np.array([100, 110, 105, 115, 140, 180, 60.0])


@pytest.fixture(params=range(6))
def random(request):
    return np.random.default_rng(request.param)


def dated(values, frequency="D", start="2022-01-03"):
    return pd.Series(values, pd.date_range(start, periods=len(values), freq=frequency))


def monthly(values, start="2020-01-01"):
    return dated(values, "MS", start)


def long(values, frequency="D", **inputs):
    count, steps = np.shape(values)
    dates = np.tile(pd.date_range("2022-01-03", periods=steps, freq=frequency), count)
    columns = {name: np.ravel(each) for name, each in ({"y": values} | inputs).items()}
    return pd.DataFrame(
        {"unique_id": np.repeat([f"p{at}" for at in range(count)], steps), "ds": dates} | columns
    )


def fitted(horizon, *data, **settings):
    return Forecaster(horizon, random_state=0, **settings).fit(*data)


def split(table, horizon):
    """The history, and the inputs with `horizon` steps more."""
    return table[table.ds < np.unique(table.ds)[-horizon]][["unique_id", "ds", "y"]], table.drop(columns="y")


def test_slow_sellers_are_forecast_at_their_rate_with_zero_in_their_intervals(random):
    sold = (random.random((14, 104)) < 0.2) * random.integers(4, 13, (14, 104))
    table = fitted(13, long(sold, "W-MON")).forecast_quantiles([0.05, 0.5, 0.95])
    assert table["mean"].mean() == pytest.approx(sold.mean(), rel=0.2)
    assert (table["0.05"] == 0).all()
    assert table["0.5"].mean() < 0.5 < 4 < table["0.95"].mean()


@pytest.mark.slow
def test_a_peak_on_the_first_of_each_month_is_expected(random):
    days = pd.date_range("2022-01-01", "2023-05-24")
    calls = np.where(days.day_of_week > 4, 140, 200) * np.where(days.day == 1, 3, 1) + random.normal(
        0, 10, len(days)
    )
    forecast = fitted(14, pd.Series(calls, days)).forecast()
    assert forecast["2023-06-01"] == pytest.approx(600, rel=0.25)
    assert forecast.drop("2023-06-01").max() < 250


def test_a_launch_month_is_no_trend(random):
    assert_allclose(fitted(12, monthly([3, *random.normal(410, 10, 3)])).forecast(), 450, atol=200)


def test_a_returned_item_does_not_let_sales_go_below_zero(random):
    sales = np.maximum(np.linspace(200, 3, 36) + random.normal(0, 2, 36), 1).round()
    sales[33] = -1
    forecast, lower, _ = fitted(12, monthly(sales)).forecast_with_interval()
    assert lower.min() == 0
    assert forecast.max() < 20


@pytest.mark.parametrize(
    ("steps", "value"), [([-1], 2000), ([-9], 2000), ([-20, -4], 1500), (range(-19, -5), 0), ([-1], 0)]
)
def test_a_spike_or_a_closure_moves_neither_the_level_nor_the_season(random, steps, value):
    sales = np.tile(WEEK, 20) + random.normal(0, 5, 140)
    sales[list(steps)] = value
    assert_allclose(fitted(14, dated(sales)).forecast(), np.tile(WEEK, 2), rtol=0.2)


def test_a_shift_of_level_is_followed(random):
    sales = (np.tile(WEEK, 20) + random.normal(0, 5, 140)) * np.repeat([1, 2], [130, 10])
    assert_allclose(fitted(7, dated(sales)).forecast(), 2 * WEEK, atol=40)


def test_an_unfinished_last_month_does_not_lower_the_next_year(random):
    year = 1000 + 200 * np.sin(np.arange(12) * np.pi / 6)
    sales = np.r_[(np.tile(year, 4) + random.normal(0, 30, 48))[:-1], 60]
    assert_allclose(fitted(12, monthly(sales)).forecast(), year, rtol=0.15)


def test_two_decembers_are_enough_to_expect_a_third(random):
    sales = np.resize([150, 390, *[100] * 10], 23) + random.normal(0, 8, 23)
    forecast = fitted(6, monthly(sales, "2021-11-01")).forecast()
    assert 250 < forecast["2023-12-01"] < 520
    assert_allclose(forecast["2024"], 100, rtol=0.3)


def test_a_price_that_has_hardly_moved_has_hardly_any_effect(random):
    prices, rates = np.full((3, 228), 2.0), np.full((3, 228), 10.0)
    prices[0, 100:], rates[0, 100:] = 2.02, 13
    sales, inputs = split(long(random.poisson(rates), price=prices), 28)
    model, coming = fitted(28, sales, inputs), inputs[inputs.ds > sales.ds.max()]
    usual = model.forecast_quantiles()
    for factor in 0.8, 1.2:
        table = model.forecast_quantiles(inputs=coming.assign(price=factor * coming.price))
        assert table["mean"].between(7.5, 20).all()
        assert (table["0.9"] - table["0.1"] > 1.2 * (usual["0.9"] - usual["0.1"])).all()


def test_an_input_far_outside_its_range_is_not_followed_without_bound(random):
    prices = random.uniform(9, 11, (1, 107))
    sales, inputs = split(long(200 - 10 * prices + random.normal(0, 2, 107), price=prices), 7)
    model = fitted(7, sales, inputs)
    usual, cheap, dear = (
        model.forecast(inputs=inputs[-7:].assign(price=each)).y.mean() for each in (10, 9, 500)
    )
    assert cheap - usual == pytest.approx(10, abs=2)
    assert 70 < dear < 90


def test_an_input_that_has_always_meant_zero_gives_zero(random):
    is_open = random.random((2, 127)) > 0.06
    is_open[:, -7:] = np.arange(7) != 2
    model = fitted(7, *split(long(random.normal(6000, 300, (2, 127)) * is_open, open=is_open), 7))
    table = model.forecast_quantiles().iloc[:, 2:].to_numpy()
    assert_array_equal(table[[2, 9]], 0)
    assert_allclose(np.delete(table[:, 0], [2, 9]), 6000, rtol=0.06)


def test_a_saved_model_suits_a_series_of_another_size(random):
    shape = (1 + 0.2 * np.sin(np.arange(66) * np.pi / 6)) * np.linspace(1, 1.3, 66)
    large, small = (monthly(size * shape[:60] * random.normal(1, 0.02, 60)) for size in (150_000, 130))
    assert_allclose(fitted(6, large).forecast(small), 130 * shape[60:], rtol=0.1)


@pytest.mark.parametrize("first", [140, 130, 142])
@pytest.mark.slow
def test_a_history_that_goes_on_from_the_training_series_is_appended(random, first):
    table = long(np.tile(WEEK, (3, 21)) + random.poisson(1, (3, 147)))
    days = np.unique(table.ds)
    model, whole = (
        fitted(7, table[table.ds < days[140]]),
        table.assign(y=table.y.mask(table.ds.isin(days[140:first]))),
    )
    with pytest.warns(UserWarning, match="unknown") if first > 140 else np.errstate():
        expected = model.forecast(whole)
    pd.testing.assert_frame_equal(model.forecast(table[table.ds >= days[first]]), expected)


def test_other_series_on_the_same_dates_are_not_appended():
    model = fitted(7, dated(np.tile(WEEK, 20)))
    assert_allclose(model.forecast(dated(np.full(140, 7.0))[-20:]), 7)


@pytest.fixture(scope="module")
def shops():
    """Two shops with three items each. Sales halve on German holidays, and rise with either kind of offer."""
    import holidays

    random, days = np.random.default_rng(0), pd.date_range("2022-01-03", "2023-10-08")
    is_holiday = np.array([day in holidays.country_holidays("DE", years=day.year) for day in days])
    offers = random.choice(["", "Flyer", "two for one"], (6, len(days)), p=[0.8, 0.1, 0.1])
    rates = (
        np.resize(WEEK, len(days)) * (1 - 0.5 * is_holiday) * (1 + 0.3 * (offers == "Flyer") + (offers > "g"))
    )
    table = long(random.poisson(rates), offer=offers, rate=rates, kind=np.repeat(list("aabbcc"), len(days)))
    table = table.assign(
        shop=np.repeat(["north", "south"], len(table) // 2), item=table.unique_id.str[1].astype(int) % 3
    )
    table = table.assign(y=table.y.where(table.ds <= "2023-09-24")).rename(columns={"ds": "day"})
    data = Data(
        table, column="y", id_column=["shop", "item"], date_column="day", input_column=["offer", "kind"]
    )
    return table[table.y.isna()].reset_index(), fitted(14, data, holidays="de")


def test_holidays_and_words_are_learnt(shops):
    coming, model = shops
    assert_allclose(model.forecast_quantiles()["mean"], coming.rate, rtol=0.2)
    assert "2023-10-03" in set(coming.day.astype(str))


def test_an_explanation_adds_up_and_credits_each_cause(shops):
    coming, model = shops
    parts = model.explain()
    assert list(parts) == ["shop", "item", "day", "level", "season", "calendar", "offer", "kind"]
    assert_allclose(parts.iloc[:, 3:].sum(axis=1), model.forecast_quantiles()["mean"], rtol=1e-9)
    assert_allclose(parts.calendar[parts.day == "2023-10-03"], -55, atol=15)
    assert_allclose(
        parts.offer[coming.offer == "two for one"], coming.rate[coming.offer == "two for one"] / 2, rtol=0.3
    )
    assert_allclose(parts.level, WEEK.mean(), rtol=0.15)
    assert_allclose(parts.season.groupby(parts.day.dt.day_of_week).mean(), WEEK - WEEK.mean(), atol=10)
    legend = plots.answer(model.answer(explain=True)).axes[0].get_legend().texts
    assert {"level", "season", "calendar"} <= {each.get_text() for each in legend}


def test_totals_add_up_and_their_errors_partly_cancel(shops):
    table = shops[1].forecast_quantiles([0.1, 0.9], totals=True).set_index(["shop", "item"])
    table["width"] = table["0.9"] - table["0.1"]
    series, totals = table[: 6 * 14], table[6 * 14 :]
    assert list(totals.index.unique()) == [
        *((shop, "total") for shop in ("north", "south")),
        *(("total", item) for item in (0, 1, 2, "total")),
    ]
    assert_allclose(
        totals.loc[[("north", "total")], "mean"], series.loc["north"].groupby("day")["mean"].sum()
    )
    whole, summed = totals[-14:], series.groupby("day").sum()
    assert_allclose(whole["mean"], summed["mean"])
    assert 0.3 < whole.width.mean() / summed.width.mean() < 0.65  # Six independent errors give 0.41.


def test_totals_of_series_that_err_together_are_as_wide_as_their_sum():
    sales = np.random.default_rng(0).normal(100, 10, 60) * np.ones((5, 1))
    table = fitted(3, long(sales, "MS")).forecast_quantiles([0.1, 0.9], totals=True)
    widths = (table["0.9"] - table["0.1"]).to_numpy().reshape(6, 3).mean(axis=1)
    assert widths[-1] == pytest.approx(widths[:-1].sum(), rel=0.25)


def test_a_word_that_was_never_seen_and_an_unknown_place_are_refused(shops):
    coming = shops[0].set_index(["shop", "item", "day"])[["offer", "kind"]]
    assert (
        shops[1].forecast(inputs=coming.assign(offer=" FLYER")).y
        > shops[1].forecast(inputs=coming.assign(offer=None)).y
    ).all()
    with pytest.raises(EchowellError, match=r"offer = tv.*flyer"):
        shops[1].forecast(inputs=coming.assign(offer="TV"))
    with pytest.raises(EchowellError, match="holidays is 'Atlantis'"):
        fitted(2, dated(np.arange(30.0)), holidays="Atlantis")
    with pytest.raises(EchowellError, match="holidays needs series with dates"):
        fitted(2, np.arange(30.0), holidays="DE")


def test_a_new_product_without_a_history_is_named():
    table = long(np.ones((3, 30)).cumsum(axis=1), price=np.ones((3, 30)))
    sales, inputs = split(table, 3)
    is_old = (inputs.unique_id != "p2") | (inputs.ds > sales.ds.max())
    blank = table.assign(y=sales.y.where(table.unique_id != "p2"))[is_old]
    for data in (sales[sales.unique_id != "p2"], inputs[is_old]), [Data(blank, input_column="price")]:
        with pytest.raises(EchowellError, match=r"series 'p2'.* has no values to forecast from"):
            fitted(3, *data)


def test_dates_without_a_row_are_zeros_if_the_setting_says_so():
    table = long(np.tile([0, 0, 0, 8], (3, 30)) + np.zeros((3, 120)))
    table.loc[[0, 121, 241], "y"] = 8
    table.loc[::5, "y"] = 8
    sold = table[table.y > 0]
    with pytest.raises(EchowellError, match="series 'p0' has no row for"):
        fitted(4, sold)
    model = fitted(4, sold, absent="zero")
    pd.testing.assert_frame_equal(model.forecast(), fitted(4, table).forecast())
    pd.testing.assert_frame_equal(model.forecast(sold), model.forecast())


def test_a_backtest_gives_each_series_its_error_and_bias():
    sales = np.full((2, 40), [[10.0], [100]])
    sales[0, -4:] = 8
    scores = Forecaster(4).cross_validate(long(sales), windows=1, by_series=True).set_index("unique_id")
    assert_allclose(
        scores.loc[["p0", "p1", "total"], ["mae", "wape", "bias"]],
        [[2, 0.25, 0.25], [0, 0, 0], [1, 1 / 54, 1 / 54]],
    )


def test_a_backtest_does_not_know_that_a_closure_will_end(random):
    sales = np.tile(WEEK, 20) + random.normal(0, 5, 140)
    sales[110:122] = 0
    model = fitted(3, sales[:100], season=7)
    assert_allclose(model.backtest(sales).forecasts[18], model.forecast(sales[:118]), atol=1e-3)


@pytest.mark.parametrize(
    ("frequency", "shape", "changes"),
    [
        ("QS", [800, 1000, 900, 1300] * 6, {-1: 150}),
        ("MS", [1000] * 40, {-3: 0, -2: 0}),
        ("MS", [1000] * 48, {-25: 9000, -1: 60}),
        ("MS", [0] * 30 + [100] * 14, {-1: 10}),
        ("MS", [400] * 3, {0: 30}),
        ("MS", [400] * 6, {0: 5, 1: 40}),
        ("W-MON", [300] * 30, {-1: 40}),
    ],
)
def test_other_odd_periods_do_not_rule_either(random, frequency, shape, changes):
    sales = shape * random.normal(1, 0.04, len(shape))
    sales[list(changes)] = list(changes.values())
    assert_allclose(fitted(4, dated(sales, frequency)).forecast(), np.resize(shape[-4:], 4), rtol=0.3)


def test_a_rare_seller_keeps_its_rate_even_after_a_spike(random):
    sold = (random.random(300) < 0.08) * random.integers(1, 4, 300)
    assert_allclose(fitted(14, dated(np.r_[sold, 60.0])).forecast(), sold.mean(), rtol=0.5)


def test_two_returns_do_not_let_sales_go_below_zero():
    sales = np.linspace(200, 3, 36)
    sales[[31, 33]] = -1
    assert fitted(12, monthly(sales)).forecast().min() == 0


def test_a_shift_of_level_is_not_put_down_to_a_tiny_change_of_price(random):
    is_later = np.arange(207)[None] > 100
    sales, inputs = split(long(random.poisson(100 + 60 * is_later), price=2 + 0.02 * is_later), 7)
    inputs.loc[200:, "price"] = 1.6
    assert_allclose(fitted(7, sales, inputs).forecast().y, 160, rtol=0.1)


def test_a_series_of_another_size_is_not_appended(random):
    sales = monthly(np.r_[random.normal(150_000, 3000, 40), random.normal(130, 3, 8)])
    assert_allclose(fitted(3, sales[:40]).forecast(sales[40:]), 130, rtol=0.1)


def test_totals_of_a_wide_table_and_of_polars_ids(random):
    import polars

    sales = random.normal(100, 5, (3, 40))
    wide = pd.DataFrame(sales.T, monthly(sales[0]).index, list("abc"))
    for table in wide, polars.from_pandas(long(sales, "MS").assign(unique_id=np.repeat([1, 2, 3], 40))):
        found = fitted(2, table).forecast_quantiles([0.9], totals=True)
        assert list(found["unique_id"])[-3:] == [list(found["unique_id"])[4], "total", "total"]
        assert sum(found["mean"][-2:]) == pytest.approx(sum(found["mean"][:-2]))
        assert 303 < min(found["0.9"][-2:]) < 325


@pytest.mark.parametrize("kept", [slice(None, None, 6), slice(30), slice(-6)])
def test_a_series_that_may_lack_its_zeros_is_refused_whatever_the_others_hold(kept):
    table = long(np.full((2, 84), 9.0))
    table.loc[[3, 5], "y"] = 0, -2
    rows = table[84:].iloc[np.union1d(np.arange(84)[kept], [1])]
    with pytest.raises(EchowellError, match="series 'p1' has no row for"):
        fitted(1, pd.concat([table[:84], rows]))


def test_a_peak_on_the_first_business_day_is_expected(random):
    days = pd.bdate_range("2022-01-01", "2023-06-28")
    calls = pd.Series(
        random.normal(200, 10, len(days)) * np.where(days.month != np.roll(days.month, 1), 3, 1), days
    )
    assert_allclose(fitted(5, calls).forecast(), [200, 200, 600, 200, 200], rtol=0.2)


def test_unusual_steps_do_not_depend_on_the_other_series(random):
    panel = [np.resize(WEEK, steps) * random.normal(1, 0.04, steps) for steps in (63, 63, 63, 65, 70)]
    panel[0][-1], panel[1][:2], panel[2][[5, 40]], panel[3][-3] = 2000, 4, 0, 1500
    model = fitted(7, panel, season=7)
    assert_allclose(model.forecast(), [model.forecast(series) for series in panel], rtol=1e-5)
    assert_allclose(model.forecast()[:3], [WEEK] * 3, rtol=0.2)


def test_a_model_with_holidays_forecasts_a_history_without_dates():
    sales = np.tile(WEEK, 12) + np.random.default_rng(0).normal(0, 3, 84)
    assert_allclose(fitted(7, dated(sales), holidays="DE").forecast(sales), WEEK, rtol=0.1)
