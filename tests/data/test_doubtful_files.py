"""A file that can be misread gives the right values, or a refusal that names the setting which settles it."""

import io
import re
from math import nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone

from echowell import (
    AnomalyDetector,
    Data,
    EchowellError,
    EchowellWarning,
    Forecaster,
    Reservoir,
    SequenceClassifier,
    TextClassifier,
    labelling,
    load,
    tune,
)
from echowell.data.escaping import no_formula, restored
from echowell.data.schema import Settings
from echowell.data.source import File, read_source

DAYS = pd.date_range("2024-01-01", periods=28).strftime("%Y-%m-%d").tolist()
TOPICS = {"billing": "refund my invoice", "account": "reset my password", "delivery": "late parcel"}


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]).encode() + b"\n"


def daily(values):
    return table("date,sales", zip(DAYS, values, strict=False))


def history(content, **settings):
    return Data(content, **settings).read("Forecaster").values


def labels(content, kind="TextClassifier", **settings):
    return Data(content, **settings).read(kind).joined()[1]


def tickets(spell=lambda label, row: label):
    rows = [(f"{text} {row}", spell(label, row)) for row in range(8) for label, text in TOPICS.items()]
    return table("text,label", rows)


def shop(**days):
    rows = [(DAYS[day], name, 5 + day % 3) for name, own in days.items() for day in own]
    return table("date,product,sold", rows)


def next_day(content, **settings):
    data = Data(content, id_column="product", **settings)
    return Forecaster(horizon=1).fit(data).answer(data).frame().set_index("product")


def test_the_only_negative_value_is_a_code_however_wide_the_spread():
    with pytest.raises(EchowellError, match=r"-999 in column 'sales' .*\(lines 3, 5\)"):
        history(daily([10, -999, 5000, -999, 2000]))


def test_one_code_does_not_hide_another():
    with pytest.raises(EchowellError, match="looks like a code"):
        history(daily([-1, -999, 2, 9999, 3]))


@pytest.mark.parametrize("values", [[100, 100, 99.9, 100], [-500, -999, 300, 20]])
def test_nines_that_fit_their_column_are_values(values):
    assert history(daily(values)).sales.tolist() == values


@pytest.mark.parametrize("bound", [">100", "<50", "<-1"])
def test_a_bound_that_may_be_far_from_its_value_is_refused(bound):
    with pytest.raises(EchowellError, match=r"'sales' has bounds, not values \(line 4\).*--literal 'bounds'"):
        history(daily([80, 90, bound]))
    assert history(daily([80, 90, bound]), literal="bounds").sales.iloc[-1] == float(bound[1:])


def test_a_bound_that_is_nearly_nothing_is_a_value():
    assert history(daily([80, 90, "<0.5"])).sales.tolist() == [80, 90, 0.5]


def test_one_repeat_is_a_copy_only_if_its_value_is_rare():
    with pytest.warns(EchowellWarning, match="exact repeats"):
        assert history(daily(range(50, 78)) + b"2024-01-28,77\n").sales.tolist() == [*range(50, 78)]
    orders = daily([1, 2] * 14) + b"2024-01-28,2\n"
    with pytest.raises(EchowellError, match=r"repeat \(line 30\).*--repeats 'add'"):
        history(orders)
    assert history(orders, repeats="add").sales.iloc[-1] == 4


def test_steps_that_repeat_for_each_id_are_refused():
    content = b"day,shop,sold\n1,a,5\n2,a,6\n1,b,70\n2,b,80\n"
    with pytest.raises(EchowellError, match=r"'day' repeats for each 'shop'.*--id-column.*--ignore-dates"):
        history(content)
    assert history(content, id_column="shop").sold["b"].tolist() == [70, 80]
    assert history(content, column="sold", ignore_dates=True).sold.tolist() == [5, 6, 70, 80]


@pytest.mark.parametrize(("name", "times"), [("step", [0, 1]), ("date", DAYS[:2])])
def test_a_column_named_id_names_the_series_if_the_times_repeat(name, times):
    rows = zip("aabb", times * 2, [5, 6, 70, 80], strict=True)
    assert history(table(f"id,{name},sold", rows)).sold["b"].tolist() == [70, 80]
    clerks = zip("aabb", DAYS, [5, 6, 70, 80], strict=False)
    assert history(table("id,date,sold", clerks)).sold.tolist() == [5, 6, 70, 80]


@pytest.mark.parametrize(
    ("cells", "setting"),
    [
        (["a", "b", "a|b"] * 4, "--label-separator '|'"),
        (['["a"]', "[]", '["b"]'] * 4, "--skip-unlabelled"),
        ([f"{row}.5" for row in range(12)], "--regression"),
        ([f"{row}99" for row in range(1, 13)], "--regression"),
    ],
)
def test_labels_that_may_mean_something_else_are_refused(cells, setting):
    content = "\n".join(["text\tlabel", *(f"text {row}\t{cell}" for row, cell in enumerate(cells))]).encode()
    with pytest.raises(EchowellError, match=f"{re.escape(setting)}.*--literal 'labels'"):
        labels(content)
    assert len(set(labels(content, literal="labels"))) == len(set(cells))


@pytest.mark.slow
def test_too_many_labels_are_refused_before_the_rest_is_read():
    examples = Data(table("text,label", [(f"text {row}", f"c{row}") for row in range(30_000)])).read(
        "TextClassifier"
    )
    with pytest.raises(EchowellError, match=r"over 10,000 different labels.*--label-column"):
        examples.stored()
    assert examples.rows < 15_000


def test_numbered_classes_may_have_one_row_each():
    assert labels(table("text,label", [(f"text {row}", row) for row in range(18)])) == [*map(str, range(18))]


def test_a_time_that_starts_again_is_refused():
    rows = [(trial, step, 0.5 + step % 3, "idle") for trial in "ab" for step in range(10)]
    content, settings = table("trial,time,level,label", rows), {"date_column": "time"}
    with pytest.raises(EchowellError, match=r"starts again \(line 12\).*--id-column.*--ignore-dates"):
        labels(content, "ESNClassifier", **settings)
    assert labels(content, "ESNClassifier", id_column="trial", **settings) == [["idle"] * 10] * 2


def test_a_total_of_the_scores_is_not_learnt():
    content = table("text,label", [*((f"text {row}", row) for row in range(12)), ("Total", 66)])
    with pytest.warns(EchowellWarning, match=r"totals .* skipped \(line 14\)"):
        assert labels(content, "TextRegressor") == [*range(12)]


def test_a_file_that_is_too_large_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**31 + 1)  # Reading it would find NUL characters.
    with pytest.raises(EchowellError, match="limit of 2 GiB"):
        read_source(File.at(path), Settings())


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, lambda values: [values[:50], values[50:]]])
def test_a_code_is_refused_in_arrays_and_frames_too(form):
    values = np.random.default_rng(0).normal(20, 1, (400, 2))
    model = AnomalyDetector(reservoir=Reservoir(10), random_state=0).fit(values)
    values[70, 1] = -999
    for call in model.anomaly_score, clone(model).fit:
        with pytest.raises(EchowellError, match=r"-999 in channel 1 looks like a code"):
            call(form(values))


def test_a_real_value_of_nines_is_learnt_tuned_and_audited_once_it_is_declared():
    cases = np.random.default_rng(0).normal(20, 1, (12, 30))
    cases[:, 7], kinds = -999, [0, 1] * 6
    model = SequenceClassifier(reservoir=Reservoir(10), random_state=0)
    with pytest.raises(EchowellError, match=r"-999 in channel 0 .*NaN.*--literal 'codes'"):
        model.fit(cases, kinds)
    data = Data([pd.DataFrame({"level": case}) for case in cases], literal="codes")
    assert model.fit(data, kinds).transform(cases).tolist() == model.transform(data).tolist()
    assert tune(model, data, kinds, trials=1).tuning_.best.error is None
    assert set(labelling.suspects(model, data, kinds).row) <= set(range(12))


def test_dashes_among_amounts_are_zero_or_unknown():
    content = daily([7, "-", 9])
    with pytest.raises(EchowellError, match=r"dashes .*\(line 3\). Pass --absent 'zero'"):
        history(content)
    assert history(content, absent="zero").sales.tolist() == [7, 0, 9]
    assert_array_equal(history(content, absent="unknown").sales, [7, nan, 9])
    assert_array_equal(history(daily([0, "-", 9])).sales, [0, nan, 9])


@pytest.mark.parametrize("cells", [["$7", " $-   ", "$9"], ["7 €", "- €", "9 €"]])
def test_the_accounting_zero(cells):
    assert history(daily(cells)).sales.tolist() == [7, 0, 9]


@pytest.mark.filterwarnings("ignore:missing values or dates were taken as unknown")
@pytest.mark.parametrize(("days", "absent"), [([0, 1, 5, 12, 20, 27], 22), (range(10), 18)])
def test_absent_rows_are_zero_or_unknown(days, absent):
    content = shop(bread=range(28), milk=range(28), kite=days)
    with pytest.raises(EchowellError, match=f"'kite' has no row for {absent} of its dates.*absent.*'zero'"):
        next_day(content)
    zero, unknown = (next_day(content, absent=each).loc["kite"] for each in ("zero", "unknown"))
    assert str(zero.date)[:10] == "2024-01-29"
    assert zero.sold < 3 < 4 < unknown.sold


def test_a_holiday_an_outage_and_a_shorter_batch_are_not_questioned():
    holiday, outage = [*range(9), *range(10, 28)], [*range(5), *range(20, 28)]
    with pytest.warns(EchowellWarning, match="taken as unknown"):
        next_day(shop(bread=holiday, milk=outage))
    next_day(shop(**{f"p{at}": range(28 if at < 25 else 9) for at in range(45)}))


def test_a_saved_model_remembers_what_absent_rows_are(tmp_path):
    content = shop(bread=range(28), milk=range(28), kite=range(10))
    Forecaster(horizon=1).fit(Data(content, id_column="product", absent="zero")).save(tmp_path / "m.esn")
    assert load(tmp_path / "m.esn").answer(content).frame().date.astype(str).tolist() == ["2024-01-29"] * 3


def test_orders_of_one_day_are_added_up_or_dropped():
    content = table("date,quantity", [(day, 1) for day in DAYS[:4] for _ in range(3)])
    with pytest.raises(EchowellError, match=r"repeat .*--repeats 'add'.*--repeats 'drop'"):
        history(content)
    assert history(content + b"2024-01-01,5\n", repeats="add").quantity.tolist() == [8, 3, 3, 3]
    with pytest.warns(EchowellWarning, match="repeats"):
        assert history(content, repeats="drop").quantity.tolist() == [1] * 4


def test_an_empty_row_without_dates_is_refused_unless_it_is_line_spacing():
    with pytest.raises(EchowellError, match=r"empty row .*\(line 4\).*--ignore-dates"):
        history(b"x\n7\n8\n\n3\n")
    assert history(b"x\n7\n8\n\n3\n", ignore_dates=True).x.tolist() == [7, 8, 3]
    assert history(b"x\n\n7\n\n8\n\n3\n").x.tolist() == [7, 8, 3]


@pytest.mark.parametrize(
    ("form", "cause"), [("%d-%b", "has no year"), ("%d %B", "has no year"), ("%b-%d", "a day without one")]
)
def test_days_without_a_year_are_refused(form, cause):
    days = pd.date_range("2024-01-21", periods=21).strftime(form)
    content = table("date,sales", [(day, 7) for day in days])
    with pytest.raises(EchowellError, match=f"{cause}.*--ignore-dates"):
        history(content)
    assert history(content, ignore_dates=True).columns.tolist() == ["sales"]


def test_fiscal_years_are_years():
    rows = [(f"{year}/{(year + 1) % 100:02}", year - 2000) for year in range(2001, 2012)]
    assert history(table("year,sales", rows), column="sales").index.year.tolist() == [*range(2001, 2012)]
    with pytest.warns(EchowellWarning, match="sorted"):
        assert history(b"year,sales\n2023-24,30\n2022-23,20\n2021-22,10\n").sales.tolist() == [10, 20, 30]


def test_week_53_of_a_year_of_52_iso_weeks():
    with pytest.raises(EchowellError, match=r"'2014 w53' .* is not an ISO week"):
        history(table("year,week,cases", [(2014, week, 7) for week in range(40, 54)]))


def test_a_closing_note_is_skipped_but_a_slip_in_a_lone_column_is_not():
    with pytest.warns(EchowellWarning, match=r"skipped \(line 6\)"):
        assert history(daily([7, 8, 3]) + b",\nSource: shop till,\n").sales.tolist() == [7, 8, 3]
    with pytest.raises(EchowellError, match="'nine' in column 'x' is not a number"):
        history(b"x\n7\n8\n3\nnine\n")


def test_spellings_of_an_id_are_one_series_unless_they_share_a_date():
    def ids(content, **settings):
        return history(content, id_column="product", **settings).index.unique(0).tolist()

    content = shop(**{"green tea": range(25), "Green\N{NO-BREAK SPACE}tea": range(25, 28)})
    assert ids(content) == ["green tea"]
    assert len(ids(content, literal="spellings", absent="unknown")) == 2
    assert ids(shop(tea=range(28), Tea=range(28))) == ["tea", "Tea"]


def test_rows_without_an_id_are_refused():
    with pytest.raises(EchowellError, match=r"no id .*\(lines 4, 5\).*merged cells"):
        history(shop(**{"tea": [0, 1], "": [2, 3]}), id_column="product")


def test_several_sheets_that_fit_are_refused():
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as writer:
        pd.DataFrame({"About": ["Our sales"]}).to_excel(writer, sheet_name="Cover", index=False)
        for name, level in ("North", 10), ("South", 30):
            pd.DataFrame({"date": DAYS, "sales": level}).to_excel(writer, sheet_name=name, index=False)
    with pytest.raises(EchowellError, match=r"the sheets 'North', 'South' may .*--sheet"):
        history(file.getvalue())
    assert set(history(file.getvalue(), sheet="South").sales) == {30}


def test_spellings_of_a_label_are_one_class_under_the_commonest():
    content = tickets(lambda label, row: label if row > 2 else label.upper())
    assert labels(content) == labels(tickets())
    assert len(set(labels(content, literal="spellings"))) == 6
    assert len(set(labels(pd.read_csv(io.BytesIO(content))))) == 6
    assert labels(b"text,label\na,x|y\nb,x|X\n", label_separator="|") == [("x", "y"), ("x",)]


def test_spellings_of_the_labels_of_steps():
    rows = [(at, at % 2 + 0.5, label) for at, label in enumerate(["idle", "idle", "Idle.", "", "run"])]
    assert labels(table("t,a,label", rows), "ESNClassifier") == [["idle", "idle", "idle", None, "run"]]


def test_later_files_take_the_spelling_of_the_model():
    model = TextClassifier(embedding="hash", updatable=True, random_state=0).fit(Data(tickets()))
    later = tickets(lambda label, row: label.title())
    assert model.evaluate(Data(later + b"one more invoice,BILLING\n"))["accuracy_of_all_rows"] == 1
    some = b"\n".join(later.splitlines()[:3])
    assert model.partial_fit(Data(some)).classes_.tolist() == sorted(TOPICS)


def test_a_first_label_in_capitals_is_no_second_header():
    assert set(labels(tickets().replace(b"billing", b"BILLING", 1))) == set(TOPICS)


@given(st.text("'=+-@;\t 1a"))
def test_what_is_escaped_is_restored(cell):
    assert restored(no_formula(cell)) == cell


def test_a_sign_after_a_semicolon_or_tab_is_inert_and_is_read_back():
    cells = ["reset;=2+2;", "a\t@b", "-1 bad", "'=quoted"]
    assert list(map(no_formula, cells)) == ["reset;'=2+2;", "a\t'@b", "'-1 bad", "''=quoted"]
    assert labels(table("text,label", [("hello", no_formula(cell)) for cell in cells])) == cells


def test_a_setting_names_its_choices():
    with pytest.raises(EchowellError, match=r"--absent is 'none'\. Pass 'zero' or 'unknown'"):
        Data(b"", absent="none")


def test_grades_with_signs_are_not_joined_labels():
    grades = ["A", "A+", "A++", "A+++", "B"]
    assert labels(table("text,label", [("a fridge", grade) for grade in grades])) == grades


def test_a_whole_number_is_one_class_with_or_without_its_point():
    content = table("text,label", [("hello", cell) for cell in ("1", "1", "1.0", "10", "1.5")])
    assert labels(content) == ["1", "1", "1", "10", "1.5"]


@pytest.mark.parametrize("code", ["-32768", "65535", "-888", "-999.25", "1e+20", "9.96921e+36"])
def test_the_codes_of_loggers_and_scientific_formats(code):
    content = daily([20.5, code, 21, 19.5])
    with pytest.raises(EchowellError, match=f"looks like a code .*--missing {re.escape(code)} "):
        history(content)
    assert_array_equal(history(content, missing=code).sales, [20.5, nan, 21, 19.5])


@pytest.mark.parametrize("values", [[499, 999, 999, 399], [60000, 65535, 300], [2e20, 3e20, 9e20, 2e20]])
def test_prices_and_large_values_are_no_codes(values):
    assert history(daily(values)).sales.tolist() == values


def test_a_forecaster_refuses_a_code_in_an_array():
    values = np.random.default_rng(0).normal(20, 1, 60)
    model = Forecaster(horizon=1).fit(values)
    values[30] = -999
    for call in model.forecast, clone(model).fit:
        with pytest.raises(EchowellError, match=r"-999 in channel 0 looks like a code"):
            call(values)


@pytest.mark.parametrize("dash", ["-", "\N{EN DASH}", "\N{EM DASH}"])
def test_any_dash_may_be_zero_even_beside_a_refund(dash):
    content = daily([7, dash, -2, 9])
    with pytest.raises(EchowellError, match=r"dashes .*--absent 'zero'"):
        history(content)
    assert history(content, absent="zero").sales.tolist() == [7, 0, -2, 9]
    assert_array_equal(history(daily([-7, dash, -2, -1, 9])).sales, [-7, nan, -2, -1, 9])


@pytest.mark.parametrize(
    ("header", "form", "next_year"), [("year", "{}-{}", "2024-25"), ("Fiscal year", "{}", "2024")]
)
def test_fiscal_years_are_forecast_in_their_own_form(cli, header, form, next_year):
    rows = [(form.format(2000 + year, year + 1), 10 * year) for year in range(23, 9, -1)]
    printed = cli("forecast - --horizon 1", stdin=table(f"{header},sales", rows)).out
    date, sales, *_ = printed.splitlines()[1].split(",")
    assert (date, round(float(sales))) == (next_year, 240)


@pytest.mark.parametrize("form", ["FY{}", "{}/{}", "FY 20{}-{}", "Week {}", "{}"])
def test_periods_that_count_down_are_not_taken_in_order(form):
    rows = [(form.format(year, year + 1), 10 * year) for year in range(13, 24)]
    assert history(table("period,sales", rows)).sales.iloc[-1] == 230
    with pytest.raises(EchowellError, match=r"column 'period' .*no known form of date.*--ignore-dates"):
        history(table("period,sales", rows[::-1]))
