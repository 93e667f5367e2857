"""Panels in every layout: what goes in, what comes back, and how they are scored."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from echowell import EchowellError, EchowellWarning, Forecaster, load

DATES = pd.date_range("2020-01-01", periods=30, freq="QS", name="ds")
RANDOM = np.random.default_rng(0)
OFFERS = pd.DataFrame(RANDOM.random((30, 3)).round(), DATES, ["pears", "figs", "plums"])
WHOLE = (1 + OFFERS) * (10 + np.arange(30) % 4)[:, None] * RANDOM.normal([1, 50, 3], 0.02, (30, 3))
WHOLE.loc[: DATES[5], "figs"] = np.nan
WIDE = WHOLE[:22]


def as_dict(wide):
    return {name: column.dropna() for name, column in wide.items()}


def as_long(wide, value="y"):
    return wide.melt(ignore_index=False, var_name="unique_id", value_name=value).dropna().reset_index()


LAYOUTS = {
    "wide": lambda wide, value="y": wide,
    "dict": lambda wide, value="y": as_dict(wide),
    "list": lambda wide, value="y": list(as_dict(wide).values()),
    "long": lambda wide, value="y": as_long(wide, value)[["unique_id", "ds", value]],
    "indexed": lambda wide, value="y": as_long(wide, value).set_index(["unique_id", "ds"])[value],
    "polars wide": lambda wide, value="y": pl.from_pandas(wide.reset_index()).cast({"ds": pl.Date}),
    "polars long": lambda wide, value="y": pl.from_pandas(as_long(wide, value)[["unique_id", "ds", value]]),
}
each_layout = pytest.mark.parametrize("lay_out", LAYOUTS.values(), ids=LAYOUTS)


def assert_same(given, expected):
    assert type(given) is type(expected)
    if isinstance(given, dict):
        assert list(given) == list(expected)
        given, expected = list(given.values()), list(expected.values())
    if isinstance(given, list):
        given, expected = pd.concat(given, axis=1), pd.concat(expected, axis=1)
    if isinstance(given, pl.DataFrame):
        assert given.schema == expected.schema
        given, expected = given.to_pandas(), expected.to_pandas()
    pd.testing.assert_frame_equal(pd.DataFrame(given), pd.DataFrame(expected), check_freq=False)


@pytest.fixture(scope="module")
def expected():
    return Forecaster(4).fit(WIDE, OFFERS).forecast()


@each_layout
def test_the_answer_comes_in_the_layout_of_the_question(lay_out, expected, tmp_path):
    assert_allclose(expected, WHOLE[22:26], rtol=0.1)
    assert expected.index.tolist() == DATES[22:26].tolist()
    Forecaster(4).fit(lay_out(WIDE), lay_out(OFFERS[:22], "offer")).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert_same(model.forecast(inputs=lay_out(OFFERS[22:26], "offer")), lay_out(expected))
    assert_same(model.forecast(lay_out(WIDE), lay_out(OFFERS, "offer")), lay_out(expected))


def test_rows_may_come_in_any_order(expected):
    long, offers = (each.sample(frac=1, random_state=0) for each in (as_long(WIDE), as_long(OFFERS, "offer")))
    forecast = Forecaster(4).fit(long, offers).forecast().pivot(index="ds", columns="unique_id", values="y")
    assert_allclose(forecast[expected.columns], expected, rtol=0.02)


def test_a_frame_of_ds_and_y_is_one_series():
    forecast = Forecaster(2).fit(pd.DataFrame({"ds": DATES[:10], "y": 5.0})).forecast(horizon=20)
    assert forecast.to_dict("list") == {"ds": DATES[10:].tolist(), "y": [5] * 20}


def test_each_series_continues_its_own_dates():
    sundays, mondays = (pd.date_range("2024-01-01", periods=12, freq=day) for day in ("W-SUN", "W-MON"))
    long = pd.DataFrame({"unique_id": [1] * 10 + [2] * 6, "ds": sundays[:10].append(mondays[:6]), "y": 1.0})
    assert Forecaster(2).fit(long).forecast()["ds"].tolist() == [*sundays[10:], *mondays[6:8]]


def test_one_table_of_inputs_may_serve_every_series():
    holidays, sales = OFFERS["pears"].rename("holiday"), as_dict(WIDE)
    for_all, for_each = (
        Forecaster(4).fit(sales, each) for each in (holidays, dict.fromkeys(sales, holidays))
    )
    assert_same(for_all.forecast(), for_each.forecast())


@pytest.mark.parametrize(
    ("series", "inputs", "message"),
    [
        (pd.concat([as_long(WIDE)] * 2), None, r"series\['pears'\], which must advance in even"),
        (WIDE.assign(figs=np.nan), None, r"series\['figs'\] has no values"),
        (as_long(WIDE).rename(columns={"unique_id": "shop"}), None, "each 'shop'.*id_column="),
        (as_dict(WIDE), as_dict(OFFERS[["pears", "plums"]]), "no rows for the series 'figs'"),
        (WIDE, OFFERS[:20], r"a row for each step of series\['pears'\]"),
        ({}, None, "series is empty"),
        (WIDE, OFFERS.map({0: "none", 1: "flyer"}.get), "inputs has .* = (none|flyer)"),
    ],
)
def test_a_faulty_panel_is_refused_with_the_cause(series, inputs, message):
    with pytest.raises(EchowellError, match=message):
        Forecaster(4).fit(series, inputs)


def test_cross_validation_refits_at_each_cutoff(expected):
    model = Forecaster(4)
    table = model.cross_validate(WHOLE, OFFERS, windows=2)
    assert not hasattr(model, "season_")
    assert table.groupby("unique_id", sort=False).size().to_dict() == {"pears": 8, "figs": 8, "plums": 8}
    first = table[(table.unique_id == "figs") & (table.cutoff == DATES[21])].set_index("ds")
    figs = WHOLE["figs"]
    assert first.index.tolist() == DATES[22:26].tolist()
    assert_allclose(
        first[["y", "forecast", "seasonal_naive"]].T, [figs[22:26], expected["figs"], figs[18:22]]
    )
    assert_allclose(first.mase, (first.y - first.forecast).abs() / figs[:22].diff(4).abs().mean())
    assert table.mase.mean() < table.seasonal_naive_mase.mean() / 4
    with pytest.raises(EchowellError, match="use fewer windows"):
        model.cross_validate(WHOLE, windows=7)


def test_a_panel_is_backtested_after_its_training_data(expected):
    model = Forecaster(4).fit(WIDE, OFFERS)
    test = model.backtest(WHOLE, OFFERS, stride=4)
    assert (test.series.tolist(), test.origins.tolist()) == ([0, 0, 1, 1, 2, 2], [22, 26] * 3)
    assert_allclose(test.forecasts[::2], expected.T, rtol=1e-5)
    with pytest.warns(EchowellWarning, match="inside the training data"):
        model.backtest(WHOLE[:20], OFFERS, start=12)
