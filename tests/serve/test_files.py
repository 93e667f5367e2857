"""`POST /answer`: its parameters, notes and limits. `tests/test_parity.py` checks its tables."""

import gzip
import io
import logging

import numpy as np
import pandas as pd
import pytest

from echowell import Data, Forecaster


@pytest.fixture(scope="module")
def texts(serving, tickets):
    return serving(tickets, max_body=50_000)


@pytest.fixture(scope="module")
def detector(serving, series_models):
    return serving(series_models["AnomalyDetector"])


def written(method, **options):
    method(file := io.BytesIO(), index=False, **options)
    return file.getvalue()


def test_every_setting_and_option_is_a_parameter(texts, detector):
    for server, options in (
        (texts, {"keep_columns", "top", "threshold", "probabilities", "max_novelty", "explain"}),
        (detector, {"per_step", "threshold", "hindsight", "min_steps", "episodes"}),
    ):
        route = server("/openapi.json")[1]["paths"]["/answer"]["post"]
        assert {each["name"] for each in route["parameters"]} == {"name", "view", *Data.SETTINGS, *options}
        assert set(route["responses"]["200"]["content"]) == {"application/json", "text/csv"}


def test_settings_and_options_are_followed(texts, tickets, detector, signal):
    content = b"text,other\nthe parcel is late,refund my card\n"
    answer = texts.answer(content, name="new.csv", text_column="other", top=1)[1]
    share = tickets.predict_proba(["refund my card"]).max()
    assert answer["columns"] == ["prediction", "top_1", "probability_1"]
    assert answer["rows"] == [["billing", "billing", pytest.approx(share)]]
    assert "Columns left out: text" in answer["notes"]
    renamed = signal.set_axis(["a", "b"], axis=1)[["b", "a"]].to_csv(index=False).encode()
    expected = detector.answer(signal.to_csv(index=False).encode(), "text/csv")[1]
    given = detector.answer(renamed, "text/csv", column=["a", "b"])[1]
    assert given == expected.replace("flow", "a").replace("heat", "b")


@pytest.mark.parametrize(
    ("content", "query", "cause"),
    [
        (b"", {}, "the file: there are no rows of data"),
        (b"text\na", {"lazy": True}, "lazy: Extra inputs"),
        (b"text\na", {"horizon": 3}, "horizon: Extra inputs"),
        (b"text\na", {"top": "many"}, "top: Input should be a valid integer"),
        (b"text\na", {"top": 0}, "top must be"),
        (b"text\na", {"id_column": "a"}, "id_column is for recordings"),
        (b"text\n\xff", {"encoding": "utf-8"}, "Pass its encoding,"),
        (b"a few words\n" * 1000, {"explain": True}, "explain is for at most 10,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_spell_a_setting_as_its_parameter(texts, content, query, cause):
    status, answer = texts.answer(content, **query)
    assert (status, cause in answer["detail"], "--" in answer["detail"]) == (422, True, False), answer


def test_a_name_is_never_a_path(texts, tmp_path):
    (path := tmp_path / "own.csv").write_text("text\nrefund my card\n")
    for name in path, tmp_path, tmp_path / "*.csv", "-":
        assert texts.answer(b"text\nthe parcel is late\n", name=name)[1]["rows"] == [["delivery"]]
        assert texts.answer(b"", name=name)[0] == 422


def test_warnings_belong_to_their_request_and_are_never_logged(detector, signal, caplog, recwarn):
    caplog.set_level(logging.INFO, "echowell")
    gappy = signal.assign(flow=signal.flow.where(signal.index != 7), spare="x").to_csv(index=False).encode()
    for _ in range(2):
        notes = detector.answer(gappy, name="pump.csv")[1]["notes"]
        assert "pump.csv: 'flow' is missing (line 9)." in notes
        assert "left out spare" in notes[0]
    assert "missing" not in str(detector.answer(signal.to_csv(index=False).encode())[1]["notes"])
    assert detector.answer(gappy, "text/csv")[0] == 200
    assert not [each for each in caplog.records if each.name.startswith("echowell")]
    assert not [each for each in recwarn if "missing" in str(each.message)]


@pytest.mark.parametrize(
    "pack",
    [
        lambda frame: gzip.compress(frame.to_csv(index=False).encode()),
        lambda frame: written(frame.to_parquet),
        lambda frame: written(frame.to_parquet, use_dictionary=False, compression="gzip"),
        lambda frame: written(frame.to_excel),
    ],
    ids=["gzip", "parquet of repeats", "parquet", "excel"],
)
def test_a_small_file_may_not_unpack_to_a_large_one(texts, pack):
    frame = pd.DataFrame({"text": ["refund my card " * 100] * 400})
    assert texts.answer(pack(frame[:10]))[1]["rows"] == [["billing"]] * 10
    status, answer = texts.answer(pack(frame))
    assert (status, "the limit of 500,000 bytes" in answer["detail"]) == (422, True)


def test_the_limits_on_a_forecast(serving):
    steps = np.arange(12.0)
    panel = pd.DataFrame({"unique_id": np.repeat(range(1001), 12), "ds": np.tile(steps, 1001), "y": 1.0})
    server, content = serving(Forecaster(2, season=1).fit(panel)), panel.to_csv(index=False).encode()
    assert len(server.answer(content, horizon=3)[1]["rows"]) == 3003
    assert (
        "horizon: Input should be less than or equal to 1000"
        in server.answer(content, horizon=1001)[1]["detail"]
    )
    for status, answer in server.answer(content, horizon=1000), server("/predict", {"horizon": 1000}):
        assert (status, answer["detail"][:33]) == (422, "horizon: at most 1,000,000 values")
