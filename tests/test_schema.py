"""A model remembers what it read. Later tables follow that, or are refused with both sides named."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from echowell import (
    AnomalyDetector,
    Data,
    EchowellError,
    EchowellWarning,
    ESNClassifier,
    ESNRegressor,
    Forecaster,
    Reservoir,
    SequenceClassifier,
    TextClassifier,
    load,
    tune,
)

pytestmark = pytest.mark.filterwarnings("ignore::echowell.EchowellWarning")
SMALL = {"reservoir": Reservoir(20), "random_state": 0}
HASHED = "--embedding hash --units 20"
WEEK = np.array([10, 12, 15, 20, 30, 80, 60])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(frame, name="data.csv", **options):
    frame.to_csv(name, index=False, **options)
    return Path(name)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def days(count=70, freq="D"):
    dates = pd.date_range("2024-01-01", periods=count, freq=freq)
    return pd.DataFrame({"date": dates, "sales": (np.resize(WEEK, count) + noise(count) / 2).round(1)})


def printed(run):
    header, *rows = (line.split(",") for line in run.out.splitlines())
    return pd.DataFrame(rows, columns=header)


def test_blank_saturdays_are_unknown_and_not_small(cli):
    frame = days()
    frame.loc[[54, 61, 68], "sales"] = None
    alone = printed(cli("forecast", saved(frame), "--horizon", 7)).sales.astype(float)
    in_a_panel = printed(cli("forecast --horizon 7 --id-column shop", saved(frame.assign(shop="a"))))
    assert_allclose(alone, WEEK, atol=2)
    assert_allclose(in_a_panel.sales.astype(float), alone)
    assert_allclose(Forecaster(7, random_state=0).fit(frame.set_index("date").sales).forecast(), alone)


def test_a_long_gap_is_taken_alike_in_a_series_and_a_panel():
    frame = days(200).drop(index=range(50, 141))
    for table in Data(saved(frame)), Data(frame.assign(shop="a"), id_column="shop"):
        assert_allclose(Forecaster(7).fit(table).forecast().sales, np.roll(WEEK, -200), atol=2)


@pytest.mark.parametrize(
    ("trained", "given", "sides"),
    [("MS", "D", "1 day.*1 month"), ("D", "h", "1 hour.*1 day"), ("B", "D", r"1 day.*1\.[34]\d* days")],
)
def test_another_frequency_is_refused(trained, given, sides):
    Forecaster(2).fit(saved(days(72, trained))).save("model")
    later = days(84, given)
    for history in saved(later), later, later.set_index("date").sales:
        with pytest.raises(EchowellError, match=sides):
            load("model").forecast(history)
    assert len(load("model").forecast(Data(later, ignore_dates=True))) == 2


def test_a_few_weekdays_do_not_contradict_business_days():
    model = Forecaster(2).fit(saved(days(72, "B")))
    assert len(model.forecast(saved(days(4, "B")))) == 2


def trials(rate):
    time = np.arange(60) / rate
    return pd.concat(
        pd.DataFrame(
            {"trial": at, "time": time, "x": np.sin(time * (40 if at % 2 else 12)), "label": "ab"[at % 2]}
        )
        for at in range(8)
    )


def test_another_sampling_rate_is_refused():
    model = SequenceClassifier(**SMALL).fit(Data(trials(50), id_column="trial"))
    assert model.predict(trials(52)).tolist() == ["a", "b"] * 4
    with pytest.raises(EchowellError, match=r"steps of 0\.01.*steps of 0\.02"):
        model.predict(saved(trials(100)))


def test_the_rate_of_an_index_is_remembered():
    def flow(step):
        return pd.DataFrame({"flow": noise(300)}, pd.date_range("2024", periods=300, freq=step))

    with pytest.raises(EchowellError, match=r"100 Hz.*50 Hz"):
        AnomalyDetector(**SMALL).fit(flow("20ms")).predict(flow("10ms"))


def test_another_unit_or_column_is_refused():
    weights = (10 + noise(300) / 10).round(2)
    model = AnomalyDetector(**SMALL).fit(saved(pd.DataFrame({"weight": [f"{each} kg" for each in weights]})))
    assert model.predict(pd.DataFrame({"Weight": weights})).mean() < 0.05
    with pytest.raises(EchowellError, match=r"line 2: column 'weight' is in 'g'.* 'kg'"):
        model.predict(saved(pd.DataFrame({"weight": [f"{1000 * each:.0f} g" for each in weights]})))
    with pytest.raises(EchowellError, match="'weight', which is not among 'temp'"):
        model.predict(pd.DataFrame({"temp": weights}))


def test_the_codes_for_missing_are_kept(cli):
    frame = days()
    frame.loc[66, "sales"] = -999
    first = cli("forecast --horizon 2 --missing -999 --save model", saved(frame))
    assert cli("forecast data.csv --model model").out == first.out
    values = frame.sales.to_numpy()
    assert_allclose(load("model").forecast(values), printed(first).sales.astype(float))

    detector = AnomalyDetector(**SMALL).fit(Data(frame, missing=-999))
    expected = detector.anomaly_score(np.where(values == -999, np.nan, values))
    assert_allclose(detector.anomaly_score(values), expected)
    assert_allclose(detector.stream().anomaly_score(values), expected)


def test_the_decimal_mark_and_the_order_of_dates_are_kept(cli):
    rpm, heat = 1500 + (10 * noise(300)).round(), 60 + noise(300)[::-1].round(1)
    rows = [
        f"{speed / 1000:.3f};" + f"{each:g}".replace(".", ",") for speed, each in zip(rpm, heat, strict=True)
    ]
    Path("normal.csv").write_text("\n".join(["rpm;heat", *rows]))
    cli("detect --normal normal.csv --units 20 --save model")
    followed = printed(cli("detect - --model model", stdin=b"rpm;heat\n1.500;60\n1.505;60\n"))
    assert followed.alarm.tolist() == ["0", "0"]

    model = Forecaster(1).fit(saved(days(), date_format="%d/%m/%Y"))
    assert model.forecast(saved(days(12), date_format="%d/%m/%Y")).index[0] == pd.Timestamp("2024-01-13")


def tickets():
    vip, billing = noise(120) > 0, np.arange(120) % 2 == 0
    subject = np.where(billing, "invoice card", "password login")
    return pd.DataFrame(
        {"subject": subject, "text": "please help", "vip": vip, "team": np.where(billing, "a", "b")}
    )


def test_python_reads_the_column_that_was_trained_on(cli):
    cli(f"train --text-column subject --label-column team {HASHED} -o model", saved(tickets()))
    model = load("model")
    assert (
        model.score("data.csv") == model.score(tickets()) == model.evaluate(Path("data.csv"))["accuracy"] == 1
    )
    with pytest.raises(EchowellError, match="'subject', which is not among 'text'"):
        model.predict(saved(tickets()[["text"]]))


@pytest.mark.parametrize("words", [(False, True), ("no", "yes"), ("FALSE", "TRUE"), (0, 1)])
@pytest.mark.slow
def test_truth_values_mean_the_same_in_every_spelling(cli, words):
    frame = tickets().assign(label=lambda own: np.where(own.vip, "urgent", "normal"))
    cli(f"train --text-column text --feature-column vip {HASHED} -o model", saved(frame))
    spelt = frame.assign(vip=[words[each] for each in frame.vip.astype(int)])
    assert load("model").score(spelt[["text", "vip"]], frame.label) == load("model").score(saved(spelt)) == 1

    plant = pd.DataFrame({"flow": noise(120), "valve": spelt.vip, "label": frame.label})
    assert ESNClassifier(**SMALL).fit(saved(plant)).schema_.names("value") == ["flow", "valve"]

    offers = np.random.default_rng(0).random(93) < 0.3
    sales = days(93).assign(sales=100.0 + 100 * offers, offer=[words[each] for each in offers.astype(int)])
    sales.loc[90:, "sales"] = None
    forecast = Forecaster(3).fit(Data(saved(sales), input_column="offer")).forecast()
    assert_allclose(forecast.sales, 100 + 100 * offers[90:], rtol=0.1)


def test_an_unknown_future_input_is_not_carried_on():
    frame = days(77).set_index("date").assign(offer=[*(noise(73) > 0).astype(float), *[np.nan] * 4])
    model = Forecaster(7).fit(frame.sales[:70], frame[["offer"]])
    for inputs in None, frame[["offer"]][70:]:
        with pytest.raises(EchowellError, match="has inputs for 3 steps"):
            model.forecast(inputs=inputs)
    assert len(model.forecast(horizon=3)) == 3


def stores():
    sizes = {("north", "tea"): 1, ("north", "jam"): 2, ("south", "tea"): 3, ("south", "jam"): 4}
    return pd.concat(
        days().assign(store=store, item=item, sales=days().sales * size)
        for (store, item), size in sizes.items()
    )


def test_several_columns_may_name_a_series(cli):
    path = saved(stores())
    assert "for each 'store' and 'item'" in cli("forecast --horizon 1", path, fails=True).err
    table = printed(cli("forecast --horizon 1 --id-column store --id-column item --save model", path))
    assert table[["store", "item"]].agg(" ".join, axis=1).tolist() == [
        "north tea",
        "north jam",
        "south tea",
        "south jam",
    ]
    assert_allclose(table.sales.astype(float), [10, 20, 30, 40], rtol=0.15)
    assert load("model").forecast().index.names == ["store", "item", "date"]


def test_faults_in_a_long_table_are_given_with_their_line(cli):
    rows = stores()[lambda own: own.store == "north"].astype({"date": str}).reset_index(drop=True)
    command = "forecast --horizon 1 --id-column item"
    assert cli(command, saved(pd.concat([rows, rows[3:4]]))).out == cli(command, saved(rows)).out
    rows.loc[80, "date"] = "2204-01-11"
    assert "data.csv, line 82: 2204-01-11" in cli(command, saved(rows), fails=True).err


def test_columns_keep_their_names(cli):
    frame = days().rename(columns={"sales": "y"}).assign(z=lambda own: 2 * own.y, id="a")
    cli("forecast --horizon 2 --id-column id --save model", saved(frame))
    assert list(load("model").forecast()) == ["y", "z"]
    assert list(load("model").forecast(pd.read_csv("data.csv"))) == ["id", "date", "y", "z"]


def test_a_column_may_start_late(cli):
    frame = days(36, "MS").assign(sales=100 + noise(36), cocoa=[None] * 26 + [*(60 + noise(10))])
    table = printed(cli("forecast --horizon 1 --save model", saved(frame)))
    assert_allclose(table[["sales", "cocoa"]].astype(float), [[100, 60]], atol=5)
    assert "mate" in printed(cli("forecast --model model", saved(frame.assign(mate=5.0))))


def test_a_tuned_forecaster_keeps_its_dates(cli):
    cli("tune --horizon 2 --trials 1 --units 10 -o model", saved(days()))
    assert load("model").forecast().index[0] == pd.Timestamp("2024-03-11")


def test_a_model_of_label_names_takes_its_columns_from_its_first_rows(cli):
    Path("names.csv").write_text("label\na\nb\n")
    start, columns = (
        f"train --labels names.csv {HASHED} --updatable -o model",
        "--text-column subject --feature-column vip",
    )
    assert "--text-column goes with the first rows" in cli(f"{start} {columns}", fails=True).err
    cli(start)
    cli(f"train --update model --label-column team {columns}", saved(tickets()))
    assert load("model").columns_ == {"subject": "text", "vip": "number"}


def sensors(count=400):
    frame = pd.DataFrame(noise(count, 2).round(3), columns=["a", "b"])
    return frame.assign(time=np.arange(count) / 50, busy=(frame.a > 0).astype(int))


def mails():
    words = np.resize(["late parcel", "wrong invoice"], 40)
    bodies = [f"{each} {at}" for at, each in enumerate(words)]
    notes = [f"a long note that says nothing of the matter, number {at % 7}" for at in range(40)]
    return pd.DataFrame({"note": notes, "body": bodies, "team": np.resize(["post", "billing"], 40)})


def hashed():
    return TextClassifier(embedding="hash", **SMALL)


def test_a_frame_of_numbers_gives_the_detector_of_its_file():
    frame = sensors().drop(columns="busy").assign(label=0)
    by_frame, by_file = (AnomalyDetector(**SMALL).fit(each) for each in (frame, saved(frame)))
    assert by_frame.schema_.names("value") == ["a", "b"]
    assert_allclose(by_frame.anomaly_score(frame), by_file.anomaly_score(frame))


def test_beside_labels_only_times_and_counters_are_no_channels():
    frame = sensors().assign(
        target=noise(400)[::-1], ramp=np.arange(400.0), no=noise(400) ** 2, id=range(400)
    )
    model = ESNRegressor(**SMALL).fit(frame, frame.a.shift(fill_value=0))
    assert model.schema_.names("value") == ["a", "b", "busy", "target", "ramp", "no"]


@pytest.mark.parametrize("given", [lambda y: y, lambda y: [y], lambda y: (y,)])
def test_labels_beside_their_own_file_are_no_channel_and_are_found_again(given):
    path = saved(frame := sensors())
    model = ESNClassifier(**SMALL).fit([path], given(frame.busy))
    assert (model.schema_.names("value"), model.schema_.name("label")) == (["a", "b"], "busy")
    assert model.score(frame.assign(shift=np.resize([0, 1], 400))) == model.score(frame, frame.busy)


def test_a_fitted_regressor_does_not_guess_its_targets():
    frame = sensors()
    model = ESNRegressor(**SMALL).fit(frame[["a"]], frame.b)
    assert model.score(frame) == model.score(frame[["a"]], frame.b)
    with pytest.raises(EchowellError, match="no column 'b'"):
        model.score(frame.drop(columns="b"))


def test_an_index_counts_as_its_columns_do():
    frame = sensors().assign(unit=np.repeat(["x", "y"], 200))
    model = AnomalyDetector(**SMALL).fit(Data(frame, id_column="unit", column=["a", "b"]))
    indexed = frame.set_index(["unit", "time"])[["a", "b"]]
    assert_allclose(model.anomaly_score(indexed), model.anomaly_score(frame))
    one = indexed.loc["x"]
    assert_allclose(model.anomaly_score(one[::-1]), model.anomaly_score(one)[::-1])
    with pytest.raises(EchowellError, match=r"steps of 0\.01.*steps of 0\.02"):
        model.anomaly_score(one.set_axis(one.index / 2))


def test_the_dates_of_cases_are_not_their_steps():
    cases, labels = pd.DataFrame(noise(20, 30)), np.resize([0, 1], 20)
    model = SequenceClassifier(**SMALL).fit(cases.set_axis(days(20).date), labels)
    assert list(model.predict(cases.set_axis(days(20, "W").date))) == list(model.predict(cases))


def test_clocks_that_go_back_in_autumn_draw_no_warning():
    times = pd.date_range("2024-10-26", periods=400, freq="10min", tz="Europe/Paris")
    with warnings.catch_warnings(action="error", category=EchowellWarning):
        model = AnomalyDetector(**SMALL).fit(sensors().assign(time=times))
    assert model.schema_.step.size == 600


def test_rows_may_be_dictionaries_or_several_frames():
    frame, sales, texts = sensors(), days(), mails()[["body", "team"]]
    detector = AnomalyDetector(**SMALL).fit(frame.to_dict("records"))
    scores = AnomalyDetector(**SMALL).fit(frame).anomaly_score(frame)
    assert_allclose(detector.anomaly_score(frame.to_dict("records")), scores, strict=True)
    by_rows, by_file = (
        Forecaster(7).fit(each).forecast() for each in (sales.to_dict("records"), saved(sales))
    )
    assert_allclose(by_rows, by_file)
    model = hashed().fit([texts[:20], texts[20:]])
    assert model.score(texts.to_dict("records")) == 1
    assert list(model.predict([texts[:3], texts[3:5]])) == list(texts.team[:5])


def test_a_forecaster_finds_its_series_among_spare_numbers():
    frame = days().set_index("date")
    model = Forecaster(7).fit(frame.sales)
    assert_allclose(np.ravel(model.forecast(frame.assign(cost=1.0))), model.forecast(frame.sales))


def test_opening_hours_go_on_from_any_hour():
    hours = pd.date_range("2024-01-01", periods=24 * 70, freq="h")
    hours = hours[(hours.hour >= 9) & (hours.hour < 17) & (hours.dayofweek < 5)]
    visits = pd.Series(hours.hour + noise(len(hours)) / 9, hours)
    model = Forecaster(3).fit(visits[:200])
    for end in range(360, 400, 3):
        assert model.forecast(visits[:end]).index[0] == hours[end]


def test_a_text_model_keeps_its_columns():
    frame = mails()
    model = hashed().fit(Data(saved(frame), text_column="body"), frame.team)
    assert model.score(frame) == 1
    model = (
        hashed().set_params(updatable=True).fit(frame.body, frame.team, validation_data=(frame, frame.team))
    )
    model.partial_fit(
        Data(
            frame.assign(body=frame.body + " again").set_axis(["x", "mail", "to"], axis=1),
            text_column="mail",
            label_column="to",
        )
    )
    assert model.schema_.names("text", "label") == ["body", "team"]
    assert_allclose(hashed().fit_transform(frame[["body"]], frame.team), model.transform(frame), atol=1e-5)


def test_tune_reads_tables_as_fit_does():
    frame, texts = sensors(), mails()[["body", "team"]]
    for data in [Data(frame, label_column="busy")], [frame[["time", "a", "b"]], frame.busy]:
        assert tune(ESNRegressor(**SMALL), *data, trials=2).schema_.names("value") == ["a", "b"]
    for data in [texts], [Data(texts, text_column="body"), texts.team]:
        assert tune(hashed(), *data, trials=2).score(texts) == 1


def test_a_code_for_missing_in_a_frame_is_refused_as_in_a_file():
    frame = days()
    frame.loc[[9, 30], "sales"] = -999
    for given in frame, frame.set_index("date").sales:
        with pytest.raises(EchowellError, match=r"-999 .* looks like a code"):
            Forecaster(7).fit(given)


def test_absent_dates_mean_the_same_in_an_index():
    frame = days(140)[noise(140) > 0]
    model = Forecaster(2).fit(Data(frame, absent="zero"))
    assert_allclose(model.forecast(frame.set_index("date")), model.forecast(saved(frame)))


def test_targets_of_several_frames_may_be_one_array():
    frames, targets = [sensors(40)[["time", "a"]]] * 6, noise(6, 40, 1)
    assert ESNRegressor(washout=0, **SMALL).fit(frames, targets).predict(frames)[0].shape == (40, 1)
