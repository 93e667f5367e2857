import numpy as np
import pandas as pd
import pytest

from echowell import EchowellError, Forecaster

VALUES = np.sin(np.arange(60) / 2)


def following(index):
    model = Forecaster(3, reservoir="passthrough", lags=4, mode="direct").fit(pd.Series(VALUES, index))
    return [date.isoformat() for date in model.forecast().index]


@pytest.mark.parametrize("setting", ["horizon", "lags"])
def test_a_huge_reach_is_refused(setting):
    with pytest.raises(EchowellError, match=f"{setting}.*1,?000,?000,?000"):
        Forecaster(**{setting: 10**9}).fit(VALUES)


@pytest.mark.parametrize("dtype", ["timestamp[us][pyarrow]", "date32[pyarrow]"])
def test_dates_backed_by_arrow_are_continued(dtype):
    index = pd.date_range(end="2024-02-28", periods=60).astype(dtype)
    assert [date[:10] for date in following(index)] == ["2024-02-29", "2024-03-01", "2024-03-02"]


def test_a_day_without_a_midnight_begins_at_one():
    index = pd.date_range(end="2024-09-06", periods=60, tz="America/Santiago")
    assert following(index) == [
        "2024-09-07T00:00:00-04:00",
        "2024-09-08T01:00:00-03:00",
        "2024-09-09T00:00:00-03:00",
    ]


def test_steps_below_a_microsecond_are_continued():
    index = pd.date_range("2024-01-01", periods=63, freq="250ns", unit="ns")
    assert following(index[:60]) == [date.isoformat() for date in index[60:]]
