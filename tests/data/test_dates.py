from contextlib import nullcontext
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from reading import (
    read_series,
)

from echowell.errors import EchowellError, EchowellWarning


@pytest.fixture
def read(write):
    def read(dates, header="date", **options):
        rows = "".join(f"{date};{2.5 * row}\n" for row, date in enumerate(dates))
        return read_series(write(f"{header};value\n{rows}"), **options)

    return read


def after(series, count=2):
    return series.calendar.dates(series.first + len(series.values) + np.arange(count)).tolist()


def stamps(*dates):
    return list(map(pd.Timestamp, dates))


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y", "%y-%m-%d"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y-%m-%d 00:00:00", "%Y-%m-%dT00:00:00Z"),
    ],
)
def test_spellings_of_days(read, form):
    days = [datetime(2024, 1, 1) + timedelta(days=day) for day in range(70)]
    assert read([day.strftime(form) for day in days]).calendar.dates(range(70)).tolist() == days


@pytest.mark.parametrize(
    ("dates", "following"),
    [
        (["1998", "1999"], ["2000", "2001"]),
        (["2022-06-30", "2023-06-30"], ["2024-06-30", "2025-06-30"]),
        (["2023-10", "2023-11"], ["2023-12", "2024-01"]),
        (["Oct-23", "Nov-23"], ["2023-12", "2024-01"]),
        (["10/2023", "11/2023"], ["2023-12", "2024-01"]),
        (["202310", "202311"], ["2023-12", "2024-01"]),
        (["2023Q2", "2023-Q3", "Q4 2023"], ["2024-01", "2024-04"]),
        (["2023-11-30", "2023-12-31", "2024-01-31"], ["2024-02-29", "2024-03-31"]),
        (["2023-11-30", "2023-12-30", "2024-01-30"], ["2024-02-29", "2024-03-30"]),
        (["2024-01-01", "2024-01-29", "2024-02-26"], ["2024-03-25", "2024-04-22"]),
        (["2024-W01", "2024-W02"], ["2024-01-15", "2024-01-22"]),
        (["2024-01-05", *(f"2024-01-{day:02}" for day in range(8, 12))], ["2024-01-12", "2024-01-15"]),
        (["2024-01-04", "2024-01-05"], ["2024-01-06", "2024-01-07"]),
        (["2024-W01-7", "2024-W02-7"], ["2024-01-21", "2024-01-28"]),
        (["2024013122", "2024013123"], ["2024-02-01T00:00", "2024-02-01T01:00"]),
        (["20240131 23:00", "20240131 24:00"], ["2024-02-01T01:00", "2024-02-01T02:00"]),
        (["1st Sept 2024", "2nd September 2024"], ["2024-09-03", "2024-09-04"]),
        (["1704067200000", "1704067200250"], ["2024-01-01T00:00:00.5Z", "2024-01-01T00:00:00.75Z"]),
        (["45292", "45293"], ["2024-01-03", "2024-01-04"]),
        (["45292", "45292.04166667"], ["2024-01-01T02:00:00", "2024-01-01T03:00:00"]),
        (["1704067200", "1704067260"], ["2024-01-01T00:02:00+00:00", "2024-01-01T00:03:00+00:00"]),
        (["1/13/2024 11:30 PM", "1/14/2024 12:00 AM"], ["2024-01-14T00:30:00", "2024-01-14T01:00:00"]),
        (
            ["2024-01-01 0:00:00", "2024-01-01 0:00:00.5"],
            ["2024-01-01T00:00:01.000000", "2024-01-01T00:00:01.500000"],
        ),
        (["2024-03-31 00:00+01:00", "2024-04-01 00:00+02:00"], ["2024-04-02", "2024-04-03"]),
        (
            ["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"],
            ["2024-03-31T04:00:00+02:00", "2024-03-31T05:00:00+02:00"],
        ),
    ],
)
def test_the_calendar_runs_on_past_the_end(read, dates, following):
    assert after(read(dates)) == stamps(*following)


def test_day_and_month_are_not_guessed(read):
    dates = ["01/02/2020", "01/03/2020", "01/04/2020"]
    with pytest.raises(
        EchowellError, match=r"line 2: '01/02/2020' .*'dmy' for 2020-02-01 .*'mdy' for 2020-01-02"
    ):
        read(dates)
    assert after(read(dates, date_order="dmy"), 1) == stamps("2020-05")
    assert after(read(dates, date_order="mdy"), 1) == stamps("2020-01-05")


@pytest.mark.parametrize("form", ["01/{month}/{year}", "{month}/01/{year}"])
def test_more_than_a_year_of_months_settles_the_order(read, form):
    dates = [form.format(month=month, year=year) for year in (2020, 2021) for month in range(1, 13)]
    assert after(read(dates)) == stamps("2022-01", "2022-02")


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["2023-02-27", "2023-02-28", "2023-02-29"], "line 4: '2023-02-29' in column 'date' is not a date"),
        (["2023-02-27", "", "2023-03-01"], "line 3: '' in column 'date' is not a date"),
        (
            ["13/01/2020", "14/01/2020", "01/15/2020"],
            "line 4: '01/15/2020' in column 'date' is not a date in the order dmy",
        ),
        (["2020-01-01 00:00Z", "2020-01-01 01:00"], "line 3: .* time zone"),
    ],
)
def test_bad_dates_are_refused(read, dates, message):
    with pytest.raises(EchowellError, match=message):
        read(dates)


def test_steps_beyond_the_last_year_are_refused(read):
    with pytest.raises(EchowellError, match="9999"):
        after(read(["2000", "2200"]), 50)


@pytest.mark.parametrize(
    ("header", "form", "step"),
    [
        ("YEAR;MO;DY;HR", "%Y;%m;%d;%H", "h"),
        ("Tag;Monat;Jahr", "%d;%m;%Y", "D"),
        ("year;month;day;hour;minute", "%Y;%m;%d;%H;%M", "15min"),
        ("Year;Month", "%Y;%B", "MS"),
        ("YEAR;DOY", "%Y;%j", "D"),
        ("year;week", "%G;%V", "W-MON"),
        ("day;hour", "%d/%m/%y;%H", "h"),
        ("DATE;START TIME", "%Y-%m-%d;%I:%M %p", "30min"),
        ("updated;period", "2024-06-01;%Y-%m", "MS"),
        ("MESS_DATUM", "%Y%m%d%H", "h"),
        ("TIME_PERIOD", "%Y", "YS"),
    ],
)
def test_dates_are_found_in_several_columns_and_under_other_names(read, header, form, step):
    dates = pd.date_range("2019-12-30", periods=62, freq=step)
    series = read(dates[:60].strftime(form), header)
    assert (after(series), series.names) == (dates[60:].tolist(), ["value"])


def test_the_parts_of_a_date_can_be_named(read):
    rows = [f"{quarter};2023;{3 * quarter}" for quarter in (2, 3, 4)]
    assert after(read(rows, "quarter;a;b", date_column=["a", "quarter"]), 1) == stamps("2024-01")
    assert after(read(rows, "quarter;a;b", date_column=["a", "b"]), 1) == stamps("2024-03")


@pytest.mark.parametrize("step", ["h", "15min"])
@pytest.mark.parametrize(("start", "gaps"), [("2024-03-29", True), ("2024-10-25", False)])
def test_local_times_keep_to_the_clock_when_it_changes(read, step, start, gaps):
    dates = pd.date_range(start, periods=302, freq=step, tz="Europe/Berlin").tz_localize(None)
    with nullcontext() if gaps else pytest.warns(EchowellWarning, match=r"column 'date' .*go back"):
        series = read(dates[:300])
    assert after(series) == dates[300:].tolist()
    assert np.isnan(series.values).any() == gaps
    assert (np.diff(series.values[~np.isnan(series.values)]) > 0).all()


def test_opening_hours_with_offsets_keep_to_the_local_clock(read):
    hours = pd.date_range("2024-03-04", "2024-03-17", freq="h", tz="America/New_York")
    series = read(hours[(hours.day_of_week < 5) & (hours.hour >= 9) & (hours.hour < 16)])
    assert after(series) == stamps("2024-03-18 09:00", "2024-03-18 10:00")


def test_ignored_dates_leave_the_rows_in_order(read):
    dates = ["20240105", "20240101", "20240101", "20240320"]
    with pytest.raises(EchowellError, match=r"column 'when' .*--ignore-dates"):
        read(dates, "when")
    series = read(dates, "when", ignore_dates=True)
    assert (series.values.T.tolist(), series.calendar) == ([[0, 2.5, 5, 7.5]], None)
    assert series.summary["columns_left_out"] == {"when": "ignored dates"}
