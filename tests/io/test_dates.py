from datetime import datetime, timedelta

import pytest

from echowell.errors import EchowellError
from echowell.io.series import read_series


@pytest.fixture
def calendar(tmp_path):
    def calendar(dates, **options):
        (tmp_path / "data.csv").write_text("date;value\n" + "".join(f"{date};5\n" for date in dates))
        return read_series(tmp_path / "data.csv", **options).calendar

    return calendar


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y", "%y-%m-%d"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y-%m-%d 00:00:00", "%Y-%m-%dT00:00:00Z"),
    ],
)
def test_spellings_of_days(calendar, form):
    days = [datetime(2024, 1, 1) + timedelta(days=day) for day in range(70)]
    assert calendar([day.strftime(form) for day in days]).dates(0, 70) == days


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
def test_the_calendar_runs_on_past_the_end(calendar, dates, following):
    assert calendar(dates).labels(len(dates), len(dates) + 2) == following


def test_day_and_month_are_not_guessed(calendar):
    dates = ["01/02/2020", "01/03/2020", "01/04/2020"]
    with pytest.raises(
        EchowellError, match=r"line 2: '01/02/2020' .* dmy for 2020-02-01 .* mdy for 2020-01-02"
    ):
        calendar(dates)
    assert calendar(dates, date_order="dmy").labels(3, 4) == ["2020-05"]
    assert calendar(dates, date_order="mdy").labels(3, 4) == ["2020-01-05"]


@pytest.mark.parametrize("form", ["01/{month}/{year}", "{month}/01/{year}"])
def test_more_than_a_year_of_months_settles_the_order(calendar, form):
    dates = [form.format(month=month, year=year) for year in (2020, 2021) for month in range(1, 13)]
    assert calendar(dates).labels(23, 25) == ["2021-12", "2022-01"]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["2023-02-27", "2023-02-28", "2023-02-29"], "line 4: '2023-02-29' is not a date"),
        (["2023-02-27", "", "2023-03-01"], "line 3: '' is not a date"),
        (["13/01/2020", "14/01/2020", "01/15/2020"], "line 4: '01/15/2020' is not a date in the order dmy"),
        (["2020-01-01 00:00Z", "2020-01-01 01:00"], "line 3: .* time zone"),
        (["2020-01-01"], "one date"),
    ],
)
def test_bad_dates_are_refused(calendar, dates, message):
    with pytest.raises(EchowellError, match=message):
        calendar(dates)


def test_steps_beyond_the_last_year_are_refused(calendar):
    with pytest.raises(EchowellError, match="9999"):
        calendar(["2000", "3000"]).dates(0, 10)
