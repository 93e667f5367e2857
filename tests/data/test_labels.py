"""A cell of labels means the same in every format, and the exports of labelling tools are understood."""

import json

import numpy as np
import pytest
from reading import (
    read_labelled_texts,
)

from echowell.errors import EchowellError, EchowellWarning

pd = pytest.importorskip("pandas")


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("kind", [list, np.array])
@pytest.mark.parametrize(
    "lists", [[[0, 2], [1], []], [["it's", "a, b"], ["café"], []], [[0.5, 2.0], [1.0], []]]
)
def test_lists_are_the_same_in_every_format_of_pandas(tmp_path, lists, kind):
    frame = pd.DataFrame({"text": ["a", "b", "c"], "label": list(map(kind, lists))})
    frame.to_csv(tmp_path / "a.csv")
    frame.to_excel(tmp_path / "a.xlsx")
    frame.to_json(tmp_path / "a.json", orient="records")
    frame.assign(label=lists).to_parquet(tmp_path / "a.parquet")
    expected = [tuple(str(item).removesuffix(".0") for item in row) for row in lists]
    for path in tmp_path.iterdir():
        assert read_labelled_texts(path).labels == expected, path


@pytest.mark.parametrize(
    "cell",
    [
        "[x, y]",
        "('x', 'y')",
        "{'y', 'x'}",
        '["\\u0078", "y"]',
        '{"choices": ["x", "y"]}',
        "{'choices': ['x', 'y']}",
    ],
)
def test_other_spellings_of_a_list(write, cell):
    assert read_labelled_texts(write(pd.DataFrame({"text": "a", "label": [cell]}).to_csv())).labels == [
        ("x", "y")
    ]


def test_a_word_in_brackets_is_a_list_only_beside_longer_ones(write):
    assert read_labelled_texts(write("text;label\na;[x]\nb;[18-25]\nc;(0, 5]\n")).labels == [
        "[x]",
        "[18-25]",
        "(0, 5]",
    ]
    assert read_labelled_texts(write("text;label\na;[x]\nb;[x, y]\n")).labels == [("x",), ("x", "y")]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[0, 1, 1]", "by their places"),
        ("[0. 1. 0.]", "by their places"),
        ("{'x': 1}", "neither"),
        ("[[1], [2]]", "neither"),
    ],
)
def test_what_json_refuses_is_refused_in_csv(write, cell, message):
    with pytest.raises(EchowellError, match=f"line 2: .* {message}"):
        read_labelled_texts(write(f"text;label\na;{cell}\n"))


def test_empty_lists_are_skipped_on_request(write):
    path = write(json_lines({"text": "a", "label": label} for label in (["x"], [], ["x", "y"])))
    with pytest.warns(EchowellWarning, match=r"no label .* skipped \(line 2\)"):
        assert read_labelled_texts(path, skip_unlabelled=True).labels == [
            "x",
            ("x", "y"),
        ]


def task(text, *annotations):
    results = [
        {"was_cancelled": cancelled, "result": [{"from_name": "mood", "value": {"choices": choices}}]}
        for choices, cancelled in annotations
    ]
    return {"id": 1, "data": {"text": text}, "annotations": results, "predictions": []}


def test_label_studio_tasks(write):
    tasks = [
        task("a", (["x"], False), (["z"], True)),
        task("b"),
        task("c", (["z"], True)),
        task("d", (["x", "y"], False)),
    ]
    with pytest.warns(EchowellWarning, match=r"no label in column 'mood' were skipped \(2 lines"):
        data = read_labelled_texts(write(json.dumps(tasks)))
    assert (data.texts, data.labels) == (["a", "d"], ["x", ("x", "y")])
    assert read_labelled_texts(write(json.dumps(tasks[0]))).labels == ["x"]


@pytest.mark.parametrize(("key", "value", "label"), [("label", "x", "x"), ("accept", ["x", "y"], ("x", "y"))])
def test_prodigy_rows_count_only_if_accepted(write, key, value, label):
    answers = "reject", "accept", "ignore"
    path = write(json_lines({"text": each, key: value, "answer": each, "_task_hash": 1} for each in answers))
    with pytest.warns(EchowellWarning, match=r"column 'answer' were skipped \(2 lines: 1, 3\)"):
        data = read_labelled_texts(path)
    assert (data.texts, data.labels) == (["accept"], [label])
    assert read_labelled_texts(path, label_column="answer").labels == list(answers)


def test_another_column_of_answers_skips_nothing(write):
    assert read_labelled_texts(write("text,label,answer\na,x,accept\nb,y,Paris\n")).labels == ["x", "y"]


def test_fasttext_with_commas(write):
    data = read_labelled_texts(write("__label__x, __label__y, a, b\n__label__x, c\n", "data.txt"))
    assert (data.texts, data.labels) == (["a, b", "c"], [("x", "y"), "x"])
