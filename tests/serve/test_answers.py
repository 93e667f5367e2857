"""What the server answers, beside what the same model says in Python."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from echowell import AnomalyDetector, Data, Forecaster, Reservoir

TEXTS = ["refund the parcel", "", "the app is late 😀"]


@pytest.fixture(scope="module")
def texts(serving, tickets):
    return serving(tickets, max_body=50_000)


@pytest.fixture(scope="module")
def cases(serving, series_models):
    return serving(series_models["SequenceClassifier"])


def test_texts(texts, tickets):
    answer = texts.predict(texts=TEXTS, explain=True)
    assert answer["predictions"] == tickets.predict(TEXTS).tolist()
    assert answer["classes"] == tickets.classes_.tolist()
    assert_allclose(answer["probabilities"], tickets.predict_proba(TEXTS))
    assert answer["explanations"] == [list(map(list, tickets.explain(text))) for text in TEXTS]


def test_top_labels_thresholds_and_novelty(texts, tickets):
    answer = texts.predict(texts=TEXTS, top=2, max_novelty=0.5)
    assert answer["top"] == [list(map(list, own)) for own in tickets.predict_top(TEXTS, 2)]
    assert answer["predictions"] == tickets.predict(TEXTS, max_novelty=0.5).tolist()
    assert_allclose(answer["novelty"], tickets.novelty(TEXTS))
    unsure = texts.predict(texts=TEXTS, threshold=1)
    assert (unsure["predictions"], unsure["best_guesses"]) == ([None] * 3, tickets.predict(TEXTS).tolist())


def test_a_threshold_at_each_step(serving, series_models, signal):
    model, series = series_models["ESNClassifier"], [signal.to_numpy()[:60], signal.to_numpy()[80:130]]
    answer = serving(model).predict(sequences=[each.tolist() for each in series], threshold=0.9)
    unsure = [(table.max(axis=1) < 0.9).tolist() for table in model.predict_proba(series)]
    assert [[label is None for label in own] for own in answer["predictions"]] == unsure
    assert set(unsure[1]) == {True, False}


def test_true_and_false_in_a_row(serving, tickets):
    rows = pd.DataFrame({"text": ["please help"] * 20, "vip": [True, False] * 10})
    server = serving(copy(tickets).fit(rows, ["first", "later"] * 10))
    asked = [{"text": "please help", "vip": each} for each in (True, False, "yes", 0)]
    assert server.predict(texts=asked)["predictions"] == ["first", "later"] * 2


def test_the_codes_for_missing(serving, signal):
    model = AnomalyDetector(0.05, reservoir=Reservoir(30), random_state=0)
    server = serving(model.fit(Data(signal[:100], missing=-999)))
    coded, empty = ([[each, 1.0] if step == 9 else [0.5, 1.0] for step in range(30)] for each in (-999, None))
    assert server.predict(sequences=[coded]) == server.predict(sequences=[empty])
    csv = pd.DataFrame(coded, columns=signal.columns).to_csv(index=False)
    assert server("/table", {"csv": csv})[1]["sequence"] == empty
    schema = server("/info")[1]["schema"]
    assert (schema["missing"], "checksums" in schema) == (["-999"], False)


def test_a_forecaster_s_table_keeps_its_gaps_and_its_step(serving):
    days = pd.date_range("2024-01-01", periods=70, name="date")
    sales = pd.DataFrame({"sales": np.where(days.day_of_week == 5, 80.0, 20.0)}, days)
    server, blank = serving(Forecaster(7, random_state=0).fit(sales)), sales.drop(days[[54, 61, 68]])
    steps = server("/table", {"csv": blank.to_csv()})[1]["sequence"]
    assert [at for at, step in enumerate(steps) if step == [None]] == [54, 61, 68]
    assert server.predict(sequences=[steps])["predictions"][0][5] == pytest.approx(80, abs=3)
    months = sales.set_axis(pd.date_range("2010-01-01", periods=70, freq="MS", name="date")).to_csv()
    assert "ignore_dates=true" in server("/table", {"csv": months})[1]["detail"]
    assert server("/table?ignore_dates=true", {"csv": months})[0] == 200


def test_sets_of_labels(serving, tickets):
    model = copy(tickets).fit(["red hot", "red", "hot", "dull"] * 5, [{1, 2}, {1}, {2}, set()] * 5)
    assert serving(model).predict(texts=["red hot", "hot", "dull"])["predictions"] == [[1, 2], [2], []]


@pytest.mark.parametrize(
    "kind", ["SequenceClassifier", "SequenceRegressor", "ESNRegressor", "ESNClassifier", "AnomalyDetector"]
)
def test_series(serving, series_models, signal, kind):
    model, series = series_models[kind], [signal.to_numpy()[:60], signal.to_numpy()[100:190]]
    answer = serving(model).predict(sequences=[each.tolist() for each in series])
    for given, expected in zip(answer["predictions"], model.predict(series), strict=True):
        expected = np.asarray(expected)
        assert given == (pytest.approx(expected, abs=1e-12) if kind == "ESNRegressor" else expected.tolist())
    if hasattr(model, "predict_proba"):
        for given, expected in zip(answer["probabilities"], model.predict_proba(series), strict=True):
            assert_allclose(given, expected)


def test_anomalies_and_explanations_of_series(serving, cases, series_models, signal):
    series, detector = signal.to_numpy()[50:150], series_models["AnomalyDetector"]
    answer = serving(detector).predict(sequences=[series.tolist()])
    assert_allclose(answer["scores"][0], detector.anomaly_score(series))
    assert [each["start"] for each in answer["episodes"][0]] == [
        each.start for each in detector.episodes(series)
    ]
    assert answer["episodes"][0]
    strict = serving(detector).predict(sequences=[series.tolist()], threshold=1e3)
    assert (strict["episodes"], any(strict["predictions"][0])) == ([[]], False)
    weights = cases.predict(sequences=[series.tolist()], explain=True)["explanations"][0]
    assert_allclose(weights, series_models["SequenceClassifier"].explain(series))


def test_rows_of_a_table(serving, stars):
    client, row = serving(stars), dict.fromkeys(stars.columns_) | {"title": "good", "price": 3}
    answer = client.predict(texts=[row], explain=True)
    assert answer["predictions"] == pytest.approx(stars.predict([row]))
    assert dict(answer["explanations"][0]) == pytest.approx(dict(stars.explain(row)))
    for bad, cause in ("good", "texts[0]"), ({"title": "good"}, "'body'"), (row | {"price": "x"}, "'price'"):
        status, refusal = client("/predict", {"texts": [bad]})
        assert status == 422
        assert cause in refusal["detail"]


def test_forecasts_after_a_history(serving, series_models, signal):
    model, history = series_models["Forecaster"], signal.to_numpy()[:70]
    answer = serving(model).predict(sequences=[history.tolist()], horizon=5, coverage=0.8)
    expected = model.forecast_with_interval(0.8, history=[history], horizon=5)
    assert_allclose([answer[name] for name in ("predictions", "lower", "upper")], expected)


def test_forecasts_of_the_training_series_with_inputs(serving, signal):
    sales = signal[:60].set_axis(pd.date_range("2024-01-01", periods=60))
    model = Forecaster(2, random_state=0).fit(
        dict(sales.items()), {name: np.arange(60) % 2 for name in sales}
    )
    server, expected = serving(model), model.forecast(inputs={name: [0, 1] for name in sales})
    answer = server.predict(inputs=[[0, 1], [0, 1]])
    assert (answer["ids"], answer["dates"][1]) == (["flow", "heat"], ["2024-03-01", "2024-03-02"])
    assert_allclose(answer["predictions"], list(expected.values()))
    for body, field in ({}, "inputs"), ({"horizon": 10**9}, "horizon"), ({"inputs": [[0], [1]]}, "inputs"):
        status, refusal = server("/predict", body)
        assert (status, field in refusal["detail"]) == (422, True)


def test_the_schema_and_the_facts(texts, tickets):
    schema = texts("/openapi.json")[1]
    assert set(schema["paths"]) == {"/predict", "/answer", "/info", "/health"}
    assert schema["components"]["schemas"]["Texts"]["required"] == ["texts"]
    facts = texts("/info")[1]
    assert (facts["held_out_accuracy"], facts["max_body"]) == (tickets.held_out_accuracy_, 50_000)
    assert texts("/health") == (200, {"status": "ok"})


@pytest.mark.parametrize(
    ("body", "status", "start"),
    [
        ({}, 422, "texts: Field required"),
        ({"texts": "one"}, 422, "texts: Input should be a valid list"),
        ({"texts": []}, 422, "texts: List should have at least 1"),
        ({"texts": ["a", 2]}, 422, "texts[1]: Input should be a valid string"),
        ({"texts": ["a"] * 1001}, 422, "texts: List should have at most 1000"),
        ({"texts": ["a"], "explian": True}, 422, "explian: Extra inputs"),
        ({"texts": ["a " * 5001], "explain": True}, 422, "explain is for at most 10,000 characters"),
        (["a"], 422, "body: send one JSON object"),
        (b'{"texts": ["a"', 422, "body: send one JSON object"),
        ({"texts": ["a" * 50_000]}, 413, "body: the limit is 50,000 bytes"),
        (iter([b" " * 30_000] * 2), 413, "body: the limit is 50,000 bytes"),
    ],
    ids=lambda value: str(value)[:25] if isinstance(value, str | int) else "",
)
def test_bad_texts(texts, body, status, start):
    given, answer = texts("/predict", body)
    assert (given, answer["detail"][: len(start)]) == (status, start)


@pytest.mark.parametrize(
    ("sequences", "start"),
    [
        ([[[1, 2]], [[1, 2], [3]]], "sequences[1][1] has 1 value(s), and the model reads 2"),
        ([[[1, 2], [1, "2"]]], "sequences[0][1][1]: Input should be a valid number"),
        ([[[1, float("inf")]]], "sequences[0][0][1]: Input should be a finite number"),
        ([[[1, 2]], [[None, None]]], "sequences[1] has no values"),
        ([[]], "sequences[0]: List should have at least 1"),
        ([1, 2], "sequences[0]: Input should be a valid list"),
    ],
)
def test_bad_sequences(cases, sequences, start):
    status, answer = cases("/predict", {"sequences": sequences})
    assert (status, answer["detail"][: len(start)]) == (422, start)


@pytest.mark.parametrize(
    "csv",
    [
        "flow,heat\n1.5,2\n3,4\n5,6\n",
        "Pump 7\n\ndate;Heat;note;Flow\n2024-01-01;2;a;1,5\n2024-01-02;4;b;3\n2024-01-03;6;c;5\n",
        "1.5\t2\n3\t4\n5\t6",
    ],
)
def test_a_table_is_read_as_people_save_it(cases, csv):
    assert cases("/table", {"csv": csv})[1]["sequence"] == [[1.5, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(("csv", "cause"), [("flow,cold\n1,2\n3,4", "'heat'"), ("1\n2\n3", "not among '1'")])
def test_a_table_with_other_columns_is_refused(cases, csv, cause):
    status, answer = cases("/table", {"csv": csv})
    assert (status, answer["detail"][:5]) == (422, "csv: ")
    assert cause in answer["detail"]
    assert "table.csv" not in answer["detail"]
