import csv
import io
from math import nan
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from reading import (
    read_series,
)

from echowell import Data, Forecaster
from echowell.errors import EchowellError, EchowellWarning

FILES = Path(__file__).parents[1] / "fixtures" / "series"
HEADER = "date,sales,price\n"
BODY = "2024-01-01,10,1.5\n2024-01-02,30,2.5\n2024-01-03,20,3.5\n"
VALUES = [[10, 1.5], [30, 2.5], [20, 3.5]]


@pytest.fixture
def read(write):
    return lambda content, **options: read_series(write(content), **options)


def following(series):
    return series.calendar.dates([series.first + len(series.values)])[0]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + BODY,
        BODY,
        "date,0,1\n" + BODY,
        (HEADER + BODY).replace(",", ";").replace(".", ","),
        ",shop,when,a,b\n0,A,2024-01-01,10,1.5\n1,A,2024-01-02,30,2.5\n2,A,2024-01-03,20,3.5\n",
        "Year,Month,Day,a,b\n2024,1,1,10,1.5\n2024,1,2,30,2.5\n2024,1,3,20,3.5\n",
        "Date,Time,a,b\n2024-01-01,0:00,10,1.5\n2024-01-02,0:00,30,2.5\n2024-01-03,0:00,20,3.5\n",
    ],
)
def test_layouts_give_the_same_series(read, text):
    series = read(text)
    assert series.values.tolist() == VALUES
    assert following(series) == pd.Timestamp("2024-01-04")
    assert series.inputs is None


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("Sales, by day\n\n" + HEADER + BODY, r"titles, units or totals were skipped \(line 1\)"),
        (HEADER + ",kg,$\n" + BODY, r"titles, units or totals were skipped \(line 2\)"),
        (HEADER + BODY + "Total,60,7.5\n", r"titles, units or totals were skipped \(line 5\)"),
        (HEADER + "".join(reversed(BODY.splitlines(keepends=True))), r"sorted \(2 lines: 3, 4\)"),
        (HEADER + BODY + "2024-01-02,30,2.5\n", r"exact repeats .* \(line 5\)"),
        ("lat,lon,height,zone\n52.5,13.4,38,GMT\n\n" + HEADER + BODY, r"skipped \(2 lines: 1, 2\)"),
        ("Station,1234\n2024-02-01,exported\n" + HEADER + BODY, r"skipped \(2 lines: 1, 2\)"),
    ],
)
def test_each_repair_is_reported(read, text, warning):
    with pytest.warns(EchowellWarning, match=warning):
        series = read(text)
    assert (series.values.tolist(), series.names) == (VALUES, ["sales", "price"])
    assert following(series) == pd.Timestamp("2024-01-04")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "2023-12-31,,\n" + BODY + "2024-01-04,NA,\n",
        HEADER + "".join(f"{7 + n},{row}\n" for n, row in enumerate(BODY.split())),
        "sales,price\n" + BODY,
    ],
)
def test_empty_ends_and_a_header_one_name_short_need_no_warning(read, text):
    series = read(text)
    assert (series.values.tolist(), series.names) == (VALUES, ["sales", "price"])
    assert following(series) == pd.Timestamp("2024-01-04")


def test_no_value_is_invented_for_a_gap(read):
    series = read(HEADER + BODY.replace("2.5", "n/a") + "2024-01-05,40,5.5\n")
    assert_array_equal(series.values, [[10, 1.5], [30, nan], [20, 3.5], [nan, nan], [40, 5.5]])
    assert_array_equal(read('x\n7\n""\n9\n').values, [[7], [nan], [9]])


@pytest.mark.parametrize("date", ["2024-01-04 09:00", "2204-01-04"])
def test_a_date_off_the_steps_is_refused_with_its_line(write, date):
    with pytest.raises(
        EchowellError, match=rf"data.csv, line 5: {date}.* follows 2024-01-03 .*--ignore-dates"
    ):
        Forecaster().fit(write(f"{HEADER}{BODY}{date},1,1\n"))


def test_trailing_inputs_are_the_future(read):
    series = read(HEADER + BODY + "2024-01-04,,4.5\n2024-01-05,,5.5\n", input_column=["Price"])
    assert (series.names, series.values.tolist()) == (["sales"], [[10], [30], [20]])
    assert series.inputs.tolist() == [[1.5], [2.5], [3.5], [4.5], [5.5]]


def test_columns_come_in_the_order_given(read):
    series = read(HEADER + BODY, column=["price", "2"], date_column=["1"])
    assert (series.names, series.values[0].tolist()) == (["price", "sales"], [1.5, 10])


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("7\n9\n8\n", [7, 9, 8]),
        ("count\n1\n2\n3\n", [1, 2, 3]),
        ("n,x\n1,7\n2,9\n3,8\n", [7, 9, 8]),
        ("t,x\n0.5,7\n1.0,9\n1.5,8\n", [7, 9, 8]),
        ("x\n2001\n2002\n2003\n", [2001, 2002, 2003]),
    ],
)
def test_series_without_dates(read, text, values):
    series = read(text)
    assert (series.values.T.tolist(), series.calendar) == ([values], None)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (HEADER + BODY + "2024-01-02,31,2.5\n", {}, "line 5: .* also on line 3, with other values"),
        ("x\n#DIV/0!\n7\n9\n", {}, "line 2: '#DIV/0!' in column 'x' is not a number"),
        ("a,b\nseven,1\n7,5\n9,3\n", {}, "line 2: 'seven' in column 'a' is not a number"),
        ("date,sales\n2024-01-01,1,5\n2024-01-02,2,5\n", {}, "line 2: 3 cells, where line 1 has 2"),
        (",".join(["0.5"] * 4000), {}, "there is one row of 4,000 numbers: write one step a row"),
        (HEADER, {}, "no rows of numbers"),
        ("date,shop\n2024-01-01,A\n2024-01-02,B\n", {}, "no column of numbers"),
        (HEADER + BODY, {"column": ["cost"]}, "no column 'cost'. Choose among 'date', 'sales', 'price'"),
        (HEADER + BODY, {"column": ["sales"], "input_column": ["2"]}, "'sales' is given twice"),
        (HEADER + BODY, {"date_column": ["price"]}, "line 2: '1.5' in column 'price' is not a date"),
        (HEADER + BODY, {"date_order": "ydm"}, "--date-order is 'ydm'"),
    ],
)
def test_bad_files_and_options_are_refused(read, text, options, message):
    with pytest.raises(EchowellError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("date,a,a,a_2,ds", ["a", "a_2", "a_2_2", "ds"]),
        (",North,,South,\ndate,in,out,in,out", ["North in", "North out", "South in", "South out"]),
    ],
)
def test_every_column_has_a_name_of_its_own(read, header, names):
    series = read(header + "\n2024-01-01,5,6,7,8\n2024-01-02,5,6,7,8\n")
    assert (series.names, series.values[0].tolist()) == (names, [5, 6, 7, 8])


def test_every_column_left_out_has_its_reason(read):
    rows = "1,Jänner,A,,7,3,x,8\n2,Feber,B,,7,4,2,8\n3,März,C,,7,5,y,8\n"
    found = read("n,month,shop,stock,shop_id,sales,notes,price\n" + rows, column=["sales"])
    assert found.summary["columns_left_out"] == {
        "n": "counts the rows",
        "month": "text",
        "shop": "text",
        "stock": "no values",
        "shop_id": "an id",
        "notes": "more text than numbers",
        "price": "not chosen",
    }


@pytest.mark.parametrize(
    ("text", "options", "values", "date"),
    [
        ("Year,Q1,Q2,Q3,Q4,Total\n2022,1,2,3,4,10\n2023,5,6,7,8,26\n", {}, [[*range(1, 9)]], "2024-01"),
        (
            "meter,day,0:00,6:00,12:00,18:00\nA,2024-01-01,1,2,3,4\nA,2024-01-02,5,6,7,8\n",
            {},
            [[*range(1, 9)]],
            "2024-01-03",
        ),
        (
            "land,2020,2021,2022,2023\nPeru,1,2,3,4\nChad,5,6,7,8\n",
            {"column": ["Peru", "Chad"]},
            [[1, 2, 3, 4], [5, 6, 7, 8]],
            "2024",
        ),
        (
            "land,2023-01,2023-02,2023-03,2023-04\nPeru,1,2,3,4\nChad,5,6,7,8\n",
            {"column": ["Chad"]},
            [[5, 6, 7, 8]],
            "2023-05",
        ),
    ],
)
def test_time_may_run_across_the_columns(read, text, options, values, date):
    with pytest.warns(EchowellWarning, match="read, as time; pass --column"):
        series = read(text, **options)
    assert (series.values.T.tolist(), following(series)) == (values, pd.Timestamp(date))


def test_columns_that_only_look_like_time_are_read_down(read):
    rows = "2024-01-01,5,6,7,8\n2024-01-02,5,6,7,8\n"
    for header in "date,Q1,Q2,Q3,Q4\n", "date,2001,2002,2003,2004\n":
        assert read(header + rows).values.tolist() == [[5, 6, 7, 8]] * 2
    grid = "Year,Q1,Q2,Q3,Q4\n2022,1,2,3,4\n2023,5,6,7,8\n"
    assert read(grid, column=["Q2"]).values.tolist() == [[2], [6]]


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_parquet_is_read_with_its_index(read, zone):
    dates = pd.date_range("2024-03-31", periods=5, freq="h", tz=zone)
    series = read(pd.DataFrame({"sales": [1.234, 987, 5, 6]}, dates[:4]).to_parquet())
    assert (series.values.T.tolist(), following(series)) == ([[1.234, 987, 5, 6]], dates[4])


def test_a_workbook_is_read_from_the_sheet_given(read):
    dates, file = pd.date_range("2024-01-01", periods=4, freq="12h", name="when"), io.BytesIO()
    with pd.ExcelWriter(file) as book:
        pd.DataFrame({"sales": [7, 8, 6]}, dates[:3]).to_excel(book, sheet_name="Old")
        pd.DataFrame({"sales": [1.234, 987, 5]}, dates[:3]).to_excel(book, sheet_name="New", startrow=2)
    series = read(file.getvalue(), sheet="new")
    assert (series.values.T.tolist(), following(series)) == ([[1.234, 987, 5]], dates[3])


def long_rows(source, **settings):
    return Data(source, **settings).read("Forecaster").values.fillna(0).reset_index().to_numpy().tolist()


def test_a_long_table_needs_its_id_column(write):
    frame = pd.read_csv(FILES / "long.csv", parse_dates=["ds"])
    assert long_rows(FILES / "long.csv") == frame.to_numpy().tolist()
    assert long_rows(write(frame.rename(columns=str.upper).to_csv(index=False))) == frame.to_numpy().tolist()
    renamed = write(frame.rename(columns={"unique_id": "shop"}).to_csv(index=False))
    with pytest.raises(EchowellError, match="column 'ds' repeats for each 'shop', as in a long table"):
        read_series(renamed)
    assert long_rows(renamed, id_column="shop") == frame.to_numpy().tolist()


@pytest.mark.parametrize(("column", "steps"), [("step", [3, 4]), ("note", [1, 2])])
def test_a_panel_without_dates_has_steps(write, column, steps):
    path = write(f"shop,{column},sales\n7,3,10\n9,3,20\n7,4,11\n9,4,21\n")
    rows = [["7", steps[0], 10], ["7", steps[1], 11], ["9", steps[0], 20], ["9", steps[1], 21]]
    assert long_rows(path, id_column="shop", column="sales") == rows


def test_a_long_table_without_dates_is_refused(read):
    with pytest.raises(EchowellError, match="column 'step' repeats for each 'shop', as in a long table"):
        read("shop,step,value\nA,0,5\nA,1,6\nB,0,7\nB,1,8\n")


@pytest.mark.parametrize(
    ("frequency", "step"),
    [("quarterly", "QS"), ("weekly", "7D"), ("half_hourly", "30min"), ("4_seconds", "4s")],
)
def test_a_tsf_file_is_a_panel(write, frequency, step):
    tags = f"@relation toy\n@attribute name string\n@attribute start date\n@frequency {frequency}\n@data\n"
    path = write(tags + "A:2020-01-01 00-00-00:1,?,3\nB:2021-01-01 00-00-00:4,5\n")
    dates = [*pd.date_range("2020", periods=3, freq=step), *pd.date_range("2021", periods=2, freq=step)]
    assert long_rows(path) == list(map(list, zip("AAABB", dates, [1, 0, 3, 4, 5], strict=True)))
    with pytest.raises(EchowellError, match=r"no series 'C'\. Choose among A, B"):
        read_series(path, column="C")
    assert read_series(path, column=["B"]).values.tolist() == [[4], [5]]


@pytest.mark.filterwarnings("ignore::echowell.errors.EchowellWarning")
@pytest.mark.parametrize(
    ("name", "shape", "frequency", "date"),
    [
        ("monthly-sunspots.csv", (2820, 1), "every month", "1984-01"),
        ("ETTh1.csv.gz", (17_420, 7), "every hour", "2018-06-26 20:00"),
        ("bike_sharing/hour.csv.gz", (17_544, 14), "every hour", "2013-01-01"),
        ("occupancy/datatraining.txt.gz", (8143, 6), "every minute", "2015-02-10 09:34"),
        ("occupancy/datatest.txt.gz", (2665, 6), "every minute", "2015-02-04 10:44"),
    ],
)
@pytest.mark.slow
def test_public_files(shared_data, name, shape, frequency, date):
    series = read_series(shared_data / "series" / name)
    assert (series.values.shape, series.calendar.name) == (shape, frequency)
    assert following(series) == pd.Timestamp(date)


@pytest.mark.parametrize("middle", ["", "\n", ",,\n", HEADER])
def test_a_long_file_reads_as_a_short_one_and_keeps_its_lines(read, middle):
    dates = pd.date_range("2020-01-01", periods=1501)
    rows = [f"{date:%Y-%m-%d}, {3 * row},{'NA' if row == 1200 else 0.5}\n" for row, date in enumerate(dates)]
    with pytest.warns(EchowellWarning) as caught:
        series = read("".join(["Sales\n", HEADER, *rows[:1300], middle, *rows[1300:1500], "Total,9,9\n"]))
    assert_array_equal(series.values, [[3 * row, nan if row == 1200 else 0.5] for row in range(1500)])
    assert following(series) == dates[-1]
    assert str(caught[0].message).endswith(f"skipped (2 lines: 1, {1503 + bool(middle)}).")
    assert len(caught) == 1 + (middle == HEADER)
    rows[1200] = rows[1200].replace("NA", "x")
    with pytest.raises(EchowellError, match="line 1202: 'x'"):
        read("".join([HEADER, *rows]))


@pytest.mark.parametrize(
    "rows",
    [
        ["DATUM_X,v", "20240130.0,5", "20240131.0,7", "20240201.0,6"],
        ["v,end,start,date", "5,0:59,0:00,45321", "7,1:59,1:00,45321", "6,2:59,2:00,45321"],
    ],
)
def test_dates_that_a_spreadsheet_or_pandas_made_numbers(read, rows):
    series = read("\n".join(rows))
    assert (series.names, series.calendar.dates([0])[0]) == (["v"], pd.Timestamp("2024-01-30"))


def test_a_slip_in_dates_of_digits_does_not_make_them_values(read):
    with pytest.raises(EchowellError, match="line 2: '' in column 'MESS_DATUM' is not a date"):
        read((FILES / "station.csv").read_text().replace("20240101", ""))


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("odd", ["007", "a, b", 'a "b"', "a\nb", "'=a"])
@pytest.mark.slow
def test_the_middle_of_a_long_file_keeps_its_ids_and_its_codes(write, quoting, odd):
    dates = pd.date_range("2020-01-01", periods=600)
    rows = [[name, date, 1.5 + date.day] for name in ("x", "y", odd, "z") for date in dates]
    rows[1500][2] = "none yet"
    frame = pd.DataFrame(rows, columns=["shop", "date", "sales"])
    found = long_rows(write(frame.to_csv(index=False, quoting=quoting)), id_column="shop", missing="none yet")
    rows[1500][2] = 0
    assert found == [[name.lstrip("'"), *rest] for name, *rest in rows]


def test_a_parquet_file_may_hold_days_without_times(read):
    days = pd.date_range("2024-01-01", periods=3).date
    series = read(pd.DataFrame({"day": days, "sales": [10, 30, 20]}).to_parquet())
    assert (series.values.T.tolist(), following(series)) == ([[10, 30, 20]], pd.Timestamp("2024-01-04"))


def test_empty_and_quoted_lines_above_a_long_table_do_not_shift_its_rows(read):
    rows = [f"{date:%Y-%m-%d},{date.day + 0.5}\n" for date in pd.date_range("2020", periods=1500)]
    rows[1200] = rows[1200].replace(".5", "x.5")
    with pytest.raises(EchowellError, match=r"line 1206: '15x\.5'"):
        read("".join(['"Sales, by day"\n\n,"in full"\n\n', '"date","sales"\n', *rows]))
