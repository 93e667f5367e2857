import csv
from datetime import date, timedelta
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose

from echowell import Forecaster, Reservoir

STEPS = 70
DAYS = [date(2023, 12, 20) + timedelta(step) for step in range(STEPS + 3)]
WEEKLY = 1200 + 100 * np.sin(2 * np.pi * np.arange(STEPS + 3) / 7)
SALES = (WEEKLY + np.random.default_rng(0).normal(0, 3, STEPS + 3)).round(2)[:STEPS]
FORECAST = "forecast - --horizon 3 --units 10 --mode direct"


def table(day="%Y-%m-%d", delimiter=",", marks=("", ".")):
    spelling = str.maketrans(dict(zip(",.", marks, strict=True)))
    rows = [
        (when.strftime(day), f"{value:,.2f}".translate(spelling))
        for when, value in zip(DAYS, SALES, strict=False)
    ]
    return "\n".join(map(delimiter.join, [("date", "sales"), *rows])).encode()


def test_the_forecast_continues_the_dates_and_the_pattern(cli):
    header, *rows = csv.reader(cli(FORECAST, stdin=table()).out.splitlines())
    assert header == ["date", "sales", "sales_lower", "sales_upper"]
    assert [row[0] for row in rows] == ["2024-02-28", "2024-02-29", "2024-03-01"]
    forecast, lower, upper = np.array([row[1:] for row in rows], float).T
    assert_allclose(forecast, WEEKLY[STEPS:], atol=20)
    assert ((lower < forecast) & (forecast < upper)).all()


def test_json_holds_what_python_gives(cli):
    result = cli(f"{FORECAST} --json --seed 4 --coverage 0.5", stdin=table()).json
    model = Forecaster(3, mode="direct", reservoir=Reservoir(10), random_state=4).fit(SALES)
    parts = [result["columns"]["sales"][part] for part in ("forecast", "lower", "upper")]
    assert_allclose(parts, [model.forecast(), *model.forecast_interval(0.5)])
    assert (result["dates"][0], result["coverage"], result["settings"]["units"]) == ("2024-02-28", 0.5, 10)


def test_spellings_of_numbers_and_dates_give_the_same_result(cli):
    expected = cli(FORECAST, stdin=table()).out
    for content in (
        table("%d.%m.%Y", ";", (".", ",")),
        table("%d/%m/%y", ";", ("", ",")),
        table("%m/%d/%Y", "\t", (",", ".")),
        table("%d %b %Y"),
        table("%Y%m%d"),
    ):
        assert cli(FORECAST, stdin=content).out == expected


def test_day_and_month_are_never_guessed(cli):
    rows = [f"01/{month:02}/2024,{month * 1.5}" for month in range(1, 13)]
    content = "\n".join(["date,sales", *rows]).encode()
    assert "--date-order" in cli("forecast - --horizon 1", stdin=content, fails=True).err
    for order, following in ("dmy", "2025-01"), ("mdy", "2024-01-13"):
        result = cli(f"forecast - --horizon 1 --units 10 --json --date-order {order}", stdin=content).json
        assert result["dates"][0].startswith(following)


def test_known_inputs_and_no_dates(cli):
    offers = np.r_[np.random.default_rng(0).integers(0, 2, STEPS), 1, 0, 1]
    rows = [f"{10.5 + 5 * offer if step < STEPS else ''},{offer}" for step, offer in enumerate(offers)]
    content = "\n".join(["sales,offer", *rows]).encode()
    result = cli(f"{FORECAST} --input-column offer --json", stdin=content).json
    assert result["steps"] == [71, 72, 73]
    assert_allclose(result["columns"]["sales"]["forecast"], [15.5, 10.5, 15.5], atol=0.5)
    run = cli("forecast - --horizon 4 --input-column offer", stdin=content, fails=True)
    assert "has inputs for 3 steps after its last value, and --horizon is 4" in run.err


def test_the_plot_shows_the_forecast_at_the_right(cli):
    cli(f"{FORECAST} --plot sales.png", stdin=table())
    picture = imread("sales.png")
    blue = (picture[..., 2] - picture[..., 0] > 0.4)[len(picture) // 4 :]  # Below the legend.
    assert blue.any()
    assert blue.any(axis=0).argmax() > 0.85 * blue.shape[1]


@pytest.mark.parametrize(("flags", "names"), [("", ["a", "$b$"]), ("--column 2", ["$b$"])])
def test_columns_are_chosen_and_plotted(cli, flags, names):
    content = "\n".join(["a,$b$", *(f"{value:.2f},{-value:.2f}" for value in SALES)]).encode()
    columns = cli(f"{FORECAST} --json --plot all.svg {flags}", stdin=content).json["columns"]
    assert list(columns) == names
    assert_allclose(columns["$b$"]["forecast"], -WEEKLY[STEPS:], atol=20)
    assert Path("all.svg").read_text().count('id="axes_') == len(names)


FILES = Path(__file__).parents[1] / "fixtures" / "series"
QUICK = "forecast --horizon 3 --units 10 --mode direct"


@pytest.mark.parametrize(
    ("name", "column", "date", "value"),
    [
        ("power.csv", "T2M", "2024-07-19", 20.9),
        ("meter.csv", "USAGE (kWh)", "2024-11-02T20:00:00", 0.62),
        ("eurostat.csv", "OBS_VALUE", "2024-01", 7.05),
        ("two-tickers.csv", "Close AAA", "2024-05-27", 108.8),
        ("shop.csv", None, "2024-05-27", 100),
        ("calls.csv", "calls", "2024-01-22T09:00:00", 40),
        ("monthly.csv", "value", "2024-06", 226),
    ],
)
@pytest.mark.slow
def test_downloads_are_forecast_from_their_next_date(cli, name, column, date, value):
    result = cli(f"{QUICK} --json", FILES / name).json
    assert result["dates"][0] == date
    assert result["columns"][column or result["data"]["columns"][0]]["forecast"][0] == pytest.approx(
        value, 0.1
    )


def test_what_was_understood_is_said_and_the_flags_correct_it(cli):
    rows = [f"{day:%Y,%m,%d},north,{value}" for day, value in zip(DAYS, [*SALES[:-1], -1], strict=False)]
    content = "\n".join(["Přehled", "rok,měsíc,den,shop,sales", *rows]).encode("cp1250")
    flags = "--date-column rok --date-column 2 --date-column den --missing -1 --encoding cp1250 --json"
    run = cli(f"{FORECAST} {flags}", stdin=content)
    assert run.json["data"] == {
        "columns": ["sales"],
        "input_columns": [],
        "columns_left_out": {"shop": "text"},
        "date_columns": ["rok", "měsíc", "den"],
        "frequency": "every day",
        "steps": 69,
        "rows_skipped": 2,
    }
    assert "sales from 69 steps, every day, dated by column 'rok' + 'měsíc' + 'den'" in run.err
    assert "Columns left out: shop (text)\nRows skipped: 2" in run.err
    read = cli(f"tune - --horizon 3 --units 10 --trials 1 --ignore-dates {flags}", stdin=content).json["data"]
    assert (read["steps"], read["frequency"], read["columns_left_out"]["den"]) == (69, None, "ignored dates")


def test_any_name_gives_a_valid_svg(cli):
    run = cli(f"{QUICK} --plot odd.svg", FILES / "odd-names.csv")
    assert "Glyph" not in run.err
    assert any(
        ord(max(text, default=" ")) > 0x3000 for text in ElementTree.parse("odd.svg").getroot().itertext()
    )


def test_a_series_in_one_row_and_a_huge_horizon_are_refused(cli):
    row = ",".join(map(str, range(4000))).encode()
    assert (
        "there is one row of 4,000 numbers: write one step a row" in cli(FORECAST, stdin=row, fails=True).err
    )
    assert "use at most 100,000" in cli("forecast - --horizon 1000000", stdin=table(), fails=True).err


def shops(future=False):
    """A long table, by date. The small shop opened later, and an offer doubles sales."""
    rows = [
        f"{day},{shop},{size * value * (1 + (step % 5 == 0)) if step < STEPS else ''},{int(step % 5 == 0)}"
        for step, (day, value) in enumerate(zip(DAYS[: STEPS + 3 * future], WEEKLY, strict=False))
        for shop, size in [("north", 1), ("=south", 0.01)][: 1 + (step >= 20)]
    ]
    return "\n".join(["day,shop,sales,offer", *rows]).encode()


PANEL = "forecast - --id-column shop --input-column offer"


def test_a_long_table_is_forecast_saved_and_drawn_by_its_id_column(cli):
    assert "--id-column" in cli("forecast - --horizon 3", stdin=shops(), fails=True).err
    run = cli(f"{PANEL} --horizon 3 --season 7 --save shops.esn --plot shops.svg", stdin=shops(future=True))
    header, *rows = csv.reader(run.out.splitlines())
    assert header == ["shop", "date", "sales", "sales_lower", "sales_upper"]
    assert [row[:2] for row in rows[2:4]] == [["north", "2024-03-01"], ["'=south", "2024-02-28"]]
    expected = np.outer([1, 0.01], WEEKLY[STEPS:] * [2, 1, 1]).ravel()
    assert_allclose([float(row[2]) for row in rows], expected, rtol=0.05)
    assert "2 series of sales from 120 steps, every day" in run.err
    assert Path("shops.svg").read_text().count('id="axes_') == 2
    assert cli("forecast - --model shops.esn", stdin=shops(future=True)).out == run.out
    assert "--season is for a new fit" in cli("forecast - --model shops.esn --season 7", fails=True).err
    assert "has inputs for 0 steps" in cli("forecast - --model shops.esn", stdin=shops(), fails=True).err


def test_a_backtest_is_scored_beside_the_seasonal_naive(cli):
    run = cli(f"{PANEL} --horizon 3 --backtest 2 --json", stdin=shops(future=True))
    scores = run.json["backtest"]
    assert scores["mase"] < scores["seasonal_naive_mase"] / 5
    assert f"MASE {scores['mase']:.3f} (seasonal naive" in run.err
    assert (run.json["ids"][::3], run.json["settings"]["season"]) == (["north", "=south"], 7)


def test_a_tsf_file_is_a_panel(cli):
    result = cli("forecast --horizon 1 --json", FILES / "monthly.tsf").json
    assert (result["ids"], result["dates"][0]) == (["T1", "T2", "T3"], "2014-01")
