import numpy as np
import pandas as pd
import pytest

from echowell.data.calendars import continue_dates, find_calendar
from echowell.errors import EchowellError

HOURS = pd.date_range("2024-01-01", periods=24 * 40, freq="h")
OPEN = HOURS[(HOURS.hour >= 9) & (HOURS.hour < 17)]
# Chile's clocks skip the midnight of 8 September 2024.
CHILE = pd.date_range("2024-08-01", periods=80).tz_localize("America/Santiago", nonexistent="shift_forward")


def regular(freq, start="2020-01-01", **options):
    return pd.date_range(start, periods=50, freq=freq, **options)


CALENDARS = [
    ("every 0.25 seconds", regular("250ms")),
    ("every 50 minutes", regular("50min")),
    ("every hour", regular("h", "2021-10-30", tz="Europe/Berlin")),
    ("every 6 hours", regular("6h", "2021-03-22").tz_localize("Europe/Berlin")),
    ("every day", regular("D", "2021-03-01", tz="UTC").tz_convert("Europe/Berlin")),
    ("every day", CHILE),
    ("every day", CHILE[38:]),
    ("every day", CHILE[:42]),
    ("every 4 weeks", regular("28D")),
    ("every business day", regular("B")),
    ("6 times a week", regular(pd.offsets.CustomBusinessDay(weekmask="1111110"))),
    ("5 times a week", regular(pd.offsets.CustomBusinessDay(weekmask="1111001"))),
    ("2 times a week", regular(pd.offsets.CustomBusinessDay(weekmask="1001000"))),
    ("8 times a day", OPEN),
    ("8 times a business day", OPEN[OPEN.day_of_week < 5]),
    ("43 times a week", OPEN[(OPEN.day_of_week < 5) | ((OPEN.day_of_week == 5) & (OPEN.hour < 12))]),
    ("every month", regular("MS", tz="America/New_York")),
    ("every month", regular(pd.DateOffset(months=1, day=30), "2020-01-30")),
    ("every 12 months", regular("YS")),
    ("every 3 months, on the last day", regular("QE")),
    ("every month, on the last business day", regular("BME")),
    ("every month, on the first business day", regular("BMS")),
    ("every month, on one weekday", regular("WOM-3FRI")),
]


@pytest.mark.parametrize(("name", "dates"), CALENDARS, ids=[name for name, _ in CALENDARS])
@pytest.mark.parametrize("gaps", [[], [7, 20]], ids=["whole", "gaps"])
def test_calendars_are_found_and_continued(name, dates, gaps):
    known = pd.DatetimeIndex(dates[:-6].delete(gaps), freq=None)
    calendar = find_calendar(known[::-1])
    assert calendar.name == name
    assert calendar.steps(known).tolist() == np.delete(np.arange(len(dates) - 6), gaps).tolist()
    assert not calendar.errors(known).any()
    following = continue_dates(known, 6)
    assert (following.tolist(), following.tz) == (dates[-6:].tolist(), dates.tz)


def test_a_frequency_that_is_set_keeps_its_holidays():
    dates = regular(pd.offsets.CustomBusinessDay(holidays=["2020-03-09"]))
    assert continue_dates(dates[:45], 5).tolist() == dates[45:].tolist()


@pytest.mark.parametrize("kind", ["timestamp[ns][pyarrow]", "date32[pyarrow]"])
def test_arrow_indexes_are_continued(kind):
    pytest.importorskip("pyarrow")
    dates = regular("ME", name="month")
    following = continue_dates(pd.Index(pd.Series(dates[:45]).astype(kind)), 5)
    assert (following.tolist(), following.name) == (dates[45:].tolist(), "month")


def test_jitter_is_measured_and_not_continued():
    dates, jitter = regular("min"), np.r_[-1, np.random.default_rng(0).integers(-1, 2, 44)]
    known = dates[:45] + pd.to_timedelta(jitter, "s")
    assert continue_dates(known, 5).tolist() == dates[45:].tolist()
    assert find_calendar(known).errors(known).tolist() == (np.abs(jitter) / 60).tolist()


def test_the_year_9999_is_the_limit():
    with pytest.raises(EchowellError, match="9999"):
        continue_dates(regular("YS"), 10**6)
