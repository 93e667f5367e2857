"""What `predict` and `evaluate` write, for a model whose probabilities are known."""

import csv
import io
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from echowell import Schema
from echowell.console import print_facts
from echowell.core.outputs import Classes
from echowell.modelfile.parts import SavedEstimator

SHARES = {
    "sure a": [0.9, 0.1, 0],
    "maybe b": [0.3, 0.5, 0.2],
    "both": [0.7, 0.6, 0.1],
    "none": [0.1, 0.2, 0.3],
}
TABLE = b"id;Review;prediction\n007;sure a;old\n8;maybe b;\n"
ESCAPE = "\x1b]0;title\x07[red]"


class TextClassifier:
    classes_, multilabel_, schema_ = np.array(["a", "b", "c"]), False, Schema("TextClassifier")

    @property
    def _classes(self):
        return KnownClasses(self.classes_, "sets" if self.multilabel_ else "single", 1, 1)

    def _scores(self, texts, **_):
        return np.array([SHARES.get(text, [0, 0, 1.0]) for text in texts])


class KnownClasses(Classes):
    def probabilities(self, scores):
        return scores


@pytest.fixture
def model(monkeypatch):
    model = TextClassifier()

    def read(*_, **__):
        frozen = SimpleNamespace(outputs=model._classes, unreadable=lambda _: None, scores=model._scores)
        frozen.features = SimpleNamespace(embedding=None)
        facts = {"multilabel": model.multilabel_}
        return SavedEstimator("text_classifier", {}, frozen, model.schema_, None, {}, "", facts)

    def explain(_, text, direction):
        return [(f"{model.classes_[direction.argmax()]}{place}", place - 2.0) for place in range(12)]

    monkeypatch.setattr("echowell.modelfile.read", read)
    monkeypatch.setattr("echowell.text.answers.explain", explain)
    return model


def rows(text, delimiter=","):
    return list(csv.reader(io.StringIO(text), delimiter=delimiter))


def test_a_table_keeps_its_rows_columns_and_delimiter(cli, model):
    run = cli("predict m - --keep-columns", stdin=TABLE)
    assert run.out == "id;Review;prediction;prediction_2\n007;sure a;old;a\n8;maybe b;;b\n"
    assert "Texts from column 'Review'" in run.err
    assert "device must be" in cli("predict m - --device tpu", stdin=TABLE, fails=True).err
    assert cli("predict m -", stdin=TABLE).out == "a\nb\n"


def test_top_and_threshold(cli, model):
    assert cli("predict m - --threshold 0.6", stdin=b"sure a\nmaybe b").out == "a\nunsure\n"
    assert rows(cli("predict m - --top 2 --threshold 0.3", stdin=b"sure a\nmaybe b").out) == [
        ["prediction", "top_1", "probability_1", "top_2", "probability_2", "best_guess"],
        ["a", "a", "0.9000", "", "", "a"],
        ["b", "b", "0.5000", "a", "0.3000", "b"],
    ]
    assert cli("predict m - --top 9 --threshold 0.6 --json", stdin=TABLE).json == {
        "predictions": ["a", None],
        "top": [[["a", 0.9]], []],
        "best_guesses": ["a", "b"],
    }
    model.classes_ = np.array(["unsure", "b", "c"])
    assert cli("predict m - --threshold 0.6", stdin=b"sure a\nmaybe b").out == "unsure\n(unsure)\n"


def test_an_explanation_adds_up(cli, model):
    _, (_, explanation) = rows(cli("predict m - --explain", stdin=b"maybe b").out)
    assert explanation.startswith("b11 (+9.000), b10 (+8.000)")
    assert explanation.endswith("b1 (-1.000), 2 more (+1.000)")
    assert len(cli("predict m - --explain --json", stdin=b"maybe b").json["explanations"][0]) == 12


def test_several_labels(cli, model):
    model.multilabel_ = True
    assert cli("predict m -", stdin=b"both\nnone\nsure a").out == "a|b\n\na\n"
    assert cli("predict m - --threshold 0.2 --label-separator +", stdin=b"none").out == "b+c\n"
    assert cli("predict m - --json", stdin=b"both\nnone").json == {"predictions": [["a", "b"], []]}


def test_pieces_and_files_join_into_one_result(cli, model, monkeypatch):
    monkeypatch.setattr("echowell.data.texts.BATCH_ROWS", 1)
    for name in "a.csv", "b.csv":
        Path(name).write_bytes(TABLE)
    assert [row[-1] for row in rows(cli("predict m a.csv b.csv --keep-columns").out, ";")] == [
        "prediction_2",
        *"abab",
    ]
    assert cli("predict m *.csv --probabilities -o out.json").out == ""
    assert (
        json.loads(Path("out.json").read_text())["probabilities"] == [SHARES["sure a"], SHARES["maybe b"]] * 2
    )
    Path("b.csv").write_text("text\nsure a\n")
    Path("out.tsv").write_text("old")
    assert "b.csv has other columns" in cli("predict m *.csv -o out.tsv", fails=True).err
    assert Path("out.tsv").read_text() == "old"


def test_json_lines_keep_their_types(cli, model):
    record = {"id": 7, "text": "=sure", "tags": ["x"], "note": None}
    cli("predict m - -o out.jsonl --top 1", stdin=json.dumps(record).encode())
    added = {"prediction": "c", "top_1": "c", "probability_1": 1}
    assert json.loads(Path("out.jsonl").read_text()) == record | added


def test_no_formula_is_live(cli, model):
    model.classes_ = np.array(["a", "b", "@c"])
    content = f"text,=n\n=1+1,-5\n-2+3,+1.5e3\n{'long ' * 20}{ESCAPE},-\n".encode()
    assert rows(cli("predict m - --keep-columns", stdin=content).out)[:3] == [
        ["text", "'=n", "prediction"],
        ["'=1+1", "-5", "'@c"],
        ["'-2+3", "+1.5e3", "'@c"],
    ]
    cli("predict m - --top 1 -o out.xlsx", stdin=content)
    sheet = pytest.importorskip("openpyxl").load_workbook("out.xlsx").active
    assert [cell.value for cell in sheet[2]] == ["=1+1", "-5", "@c", "@c", 1]
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    assert ESCAPE in cli("evaluate m out.xlsx --label-column 2 --json").json["mistakes"][2]["text"]
    assert (
        "over Excel's 32,767"
        in cli("predict m - -o out.xlsx", stdin=b"text\n" + b"a" * 40_000, fails=True).err
    )


def test_no_escape_sequence_reaches_the_terminal(cli, model, capsys):
    model.classes_ = np.array(["a", "b", ESCAPE])
    content = f"text,label\n{'long ' * 40},a\n{ESCAPE},\x9b2J\n".encode()
    runs = [
        cli(command, stdin=content)
        for command in ("predict m -", "predict m - --keep-columns", "evaluate m -")
    ]
    runs.append(cli("evaluate m", ESCAPE, fails=True))
    print_facts({"classes": [ESCAPE]})
    for text in [capsys.readouterr().out, *(run.out + run.err for run in runs)]:
        assert r"\x1b]0;title\x07[red]" in text
        assert text.replace("\n", "").isprintable()


def test_measures_add_up_over_pieces(cli, model, monkeypatch):
    monkeypatch.setattr("echowell.data.texts.BATCH_ROWS", 2)
    content = b"text,label\nmaybe b,a\nsure a,a\nsure a,a\nsure a,b\nmaybe b,b\nother,\nmaybe b,b\n"
    run = cli("evaluate m - --json --mistakes 1", stdin=content)
    assert "Texts from column 'text', labels from column 'label'" in run.err
    assert "no label in column 'label' were skipped (line 7)" in run.err
    result = run.json
    assert [result[name] for name in ("rows", "accuracy", "macro_f1")] == pytest.approx([6, 2 / 3, 2 / 3])
    assert result["expected_calibration_error"] == pytest.approx((0.9 - 2 / 3 + 2 / 3 - 0.5) / 2)
    assert result["confusion"] == {"a": {"a": 2, "b": 1}, "b": {"a": 1, "b": 2}}
    assert result["mistakes"] == [
        {"row": 4, "label": "b", "prediction": "a", "confidence": 0.9, "text": "sure a"}
    ]
    assert "  4  b      a                0.900  sure a\n  1  a " in cli("evaluate m -", stdin=content).out


def test_measures_of_several_labels(cli, model):
    content = b"text,label\nboth,b|a\nsure a,a|c\nmaybe b,a\nnone,[]\n"
    assert "predicts exactly one" in cli("evaluate m - --label-separator |", stdin=content, fails=True).err
    model.multilabel_ = True
    result = cli("evaluate m - --label-separator | --json", stdin=content).json
    measures = [result[name] for name in ("accuracy", "micro_f1", "macro_f1", "hamming_loss")]
    assert measures == pytest.approx([1 / 2, 6 / 8, (4 / 5 + 1 + 0) / 3, 2 / 12])
    assert [(each["row"], each["confidence"]) for each in result["mistakes"]] == [(2, 1), (3, 0.7)]
    run = cli("evaluate m -", stdin=content)
    assert "pass --label-separator" in run.err
    assert "Hamming loss" in run.out


def test_the_confusion_picture_shows_labels_as_they_are(cli, model):
    model.classes_ = np.array(["$x$", r"$\oops$", "中文"])
    content = "text,label\nsure a,$x$\nmaybe b,中文\n".encode()
    assert "warning" not in cli("evaluate m - --confusion out.svg", stdin=content).err
    assert all(f">{label}<" in Path("out.svg").read_text(encoding="utf-8") for label in model.classes_)
    assert cli("evaluate m - --confusion out.png", stdin=content).err.count("warning: the font lacks") == 1
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
