import pytest

from echowell.errors import EchowellError, EchowellWarning
from echowell.io.series import read_series

HEADER = "date,sales,price\n"
BODY = "2024-01-01,10,1.5\n2024-01-02,30,2.5\n2024-01-03,20,3.5\n"
VALUES = [[10, 1.5], [30, 2.5], [20, 3.5]]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "data.csv").write_bytes(text.encode())
        return read_series(tmp_path / "data.csv", **options)

    return read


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
    assert series.calendar.labels(2, 4) == ["2024-01-03", "2024-01-04"]
    assert series.inputs is None


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("Sales, by day\n\n" + HEADER + BODY, r"titles, units or totals were skipped \(line 1\)"),
        (HEADER + ",kg,$\n" + BODY, r"titles, units or totals were skipped \(line 2\)"),
        (HEADER + BODY + "Total,60,7.5\n", r"titles, units or totals were skipped \(line 5\)"),
        (HEADER + "".join(reversed(BODY.splitlines(keepends=True))), r"sorted \(2 lines: 3, 4\)"),
        (HEADER + BODY + "2024-01-02,30,2.5\n", r"exact repeats .* \(line 5\)"),
        (HEADER + "2023-12-31,,\n" + BODY + "2024-01-04,NA,\n", r"either end were dropped \(2 lines: 2, 6\)"),
        (HEADER + BODY.replace("2.5", "n/a"), r"missing values were interpolated linearly \(line 3\)"),
        ("date,sales,price,stock\n" + BODY, "no values were left out: 'stock'"),
    ],
)
def test_each_repair_is_reported(read, text, warning):
    with pytest.warns(EchowellWarning, match=warning):
        series = read(text)
    assert (series.values.tolist(), series.names) == (VALUES, ["sales", "price"])
    assert series.calendar.labels(0, 1) == ["2024-01-01"]


def test_a_missing_date_is_filled(read):
    with pytest.warns(EchowellWarning, match=r"missing dates .* \(line 5\)"):
        series = read(HEADER + BODY + "2024-01-05,40,5.5\n")
    assert series.values.tolist() == [*VALUES, [30, 4.5], [40, 5.5]]


def test_trailing_inputs_are_the_future(read):
    series = read(HEADER + BODY + "2024-01-04,,4.5\n2024-01-05,,5.5\n", input_columns=["Price"])
    assert (series.names, series.values.tolist()) == (["sales"], [[10], [30], [20]])
    assert series.inputs.tolist() == [[1.5], [2.5], [3.5], [4.5], [5.5]]


def test_columns_come_in_the_order_given(read):
    series = read(HEADER + BODY, columns=["price", "2"], date_column="1")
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
    ("text", "warning", "values"),
    [
        ("x\n7\n\n9\n", r"empty rows were skipped.*\(line 3\)", [7, 9]),
        ('x\n7\n""\n9\n', "interpolated", [7, 8, 9]),
        ("month,x\nJänner,7\nFeber,9\n", "'Jänner' is not a known form of date", [7, 9]),
    ],
)
def test_doubts_about_the_steps_are_reported(read, text, warning, values):
    with pytest.warns(EchowellWarning, match=warning):
        assert read(text).values.T.tolist() == [values]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (HEADER + BODY + "2024-01-02,31,2.5\n", {}, "line 5: .* also on line 3, with other values"),
        (HEADER + BODY + "2024-01-04 09:00,1,1\n", {}, "line 5: .* between the steps .* every 1 day"),
        (HEADER + BODY + "2024-03-01,1,1\n", {}, "line 5: column 'sales' has a gap of 57 steps"),
        (HEADER + BODY + "2024-01-07,1,1\n", {}, "line 5: .* 3 of its 7 steps"),
        ("x\n#DIV/0!\n7\n9\n", {}, "line 2: '#DIV/0!' in column 'x' is not a number"),
        ("a,b\nseven,1\n7,5\n9,3\n", {}, "line 2: 'seven' in column 'a' is not a number"),
        (HEADER, {}, "no rows of numbers"),
        ("date,shop\n2024-01-01,A\n2024-01-02,B\n", {}, "no column of numbers"),
        (HEADER + BODY, {"columns": ["cost"]}, "no column 'cost'. Choose among 'date', 'sales', 'price'"),
        (HEADER + BODY, {"columns": ["sales"], "input_columns": ["2"]}, "'sales' is given twice"),
        (HEADER + BODY, {"date_column": "price"}, "line 2: '1.5' is not a date"),
        (HEADER + BODY, {"date_order": "ydm"}, "--date-order is 'ydm'"),
    ],
)
def test_bad_files_and_options_are_refused(read, text, options, message):
    with pytest.raises(EchowellError, match=message):
        read(text, **options)


def test_public_files(shared_data):
    laser = read_series(shared_data / "series/santafe_laser.csv")
    assert (laser.values.shape, laser.values[0, 0], laser.calendar) == ((10_093, 1), 86, None)
    sunspots = read_series(shared_data / "series/monthly-sunspots.csv")
    assert (sunspots.values.shape, sunspots.calendar.labels(2819, 2821)) == (
        (2820, 1),
        ["1983-12", "1984-01"],
    )
    transformer = read_series(shared_data / "series/ETTh1.csv.gz")
    assert (transformer.values.shape, transformer.values[0, -1]) == ((17_420, 7), 30.5310001373291)
    assert transformer.calendar.labels(17_420, 17_421) == ["2018-06-26T20:00:00"]
