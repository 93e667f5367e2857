import numpy as np
import pandas as pd
import pytest
from dateutil.tz import tzoffset
from pandas.testing import assert_index_equal

from echowell import EchowellError, Forecaster, load

VALUES = np.sin(np.arange(60) / 2)


def fitted(series):
    return Forecaster(4, reservoir="passthrough", lags=4, mode="direct").fit(series)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-31", periods=64, freq="ME", name="month"),
        pd.date_range("2020-01-01", periods=64, freq="B"),
        pd.date_range("2021-03-25 13:00", periods=64, freq="h", tz="Europe/Berlin"),  # The clocks change.
        pd.period_range("2001Q1", periods=64, freq="Q"),
        pd.timedelta_range("0s", periods=64, freq="250ms", unit="ns"),
        pd.Index(1900 + 2 * np.arange(64)),
        pd.date_range("2020-01-15", periods=64, freq=pd.DateOffset(months=1)),
        pd.date_range("2020-01-01", periods=64, tz=tzoffset(None, -3 * 3600)),
    ],
    ids=[
        "month ends",
        "business days",
        "zoned",
        "quarters",
        "durations",
        "years",
        "mid-month",
        "unnamed zone",
    ],
)
def test_the_index_is_continued_even_after_saving(index, tmp_path):
    model = fitted(pd.Series(VALUES, index[:60].tolist(), name="sales").rename_axis(index.name))
    model.save(tmp_path / "model.esn")
    for forecast in model.forecast(), load(tmp_path / "model.esn").forecast(), *model.forecast_interval():
        assert forecast.name == "sales"
        assert forecast.index.name == index.name
        assert forecast.index.tolist() == index[60:].tolist()


def test_a_frame_comes_back_with_its_columns_which_are_matched_by_name():
    frame = pd.DataFrame({"a": VALUES, "b": -VALUES})
    model = fitted(frame)
    assert_index_equal(model.forecast(frame[:30]).index, pd.Index([30, 31, 32, 33]))
    assert model.forecast().columns.tolist() == ["a", "b"]
    assert model.forecast(frame[["b", "a"]].assign(spare=1.0)).equals(model.forecast(frame))
    with pytest.raises(EchowellError, match=r"\['a', 'b'\].*\['a', 'c'\]"):
        model.forecast(frame.rename(columns={"b": "c"}))


@pytest.mark.parametrize(
    ("rows", "named"),
    [([*range(20), *range(19, 59)], 20), (range(60, 0, -1), 1)],
    ids=["repeat", "descending"],
)
def test_uneven_dates_are_refused_by_row(rows, named):
    dates = pd.date_range("2020-01-01", periods=61)[list(rows)]
    with pytest.raises(EchowellError, match=f"{dates[named]} follows {dates[named - 1]}"):
        fitted(pd.Series(VALUES, dates))


def test_a_custom_week_is_continued():
    index = pd.date_range("2024-01-04", periods=64, freq=pd.offsets.CustomBusinessDay(weekmask="1111110"))
    assert fitted(pd.Series(VALUES, index[:60])).forecast().index.tolist() == index[60:].tolist()


def test_inputs_must_agree_in_columns_and_dates():
    dates = pd.date_range("2020-01-01", periods=70)
    series = pd.Series(VALUES, dates[:60])
    inputs = pd.DataFrame(np.random.default_rng(0).random((70, 2)), dates, ["price", "offer"])
    model = fitted(series).fit(series, inputs[:60])
    assert model.forecast(inputs=inputs[60:64]).equals(model.forecast(inputs=inputs[60:64].to_numpy()))
    assert model.forecast(inputs=inputs[60:64][["offer", "price"]]).equals(
        model.forecast(inputs=inputs[60:64])
    )
    with pytest.raises(EchowellError, match="inputs has no row for 2020-03-01"):
        model.forecast(inputs=inputs[61:65])
    assert model.fit(series[10:], inputs).forecast().equals(model.fit(series[10:], inputs[10:]).forecast())
