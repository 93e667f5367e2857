"""`train` says what it understood, and warns where that may not be what was meant."""

import shutil
from pathlib import Path

import pytest

SMALL = "-o m --preset fast --embedding hash --units 40"
NEW = ["billing", "delivery", "account"]


@pytest.fixture(autouse=True)
def exports(cli):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "exports", ".", dirs_exist_ok=True)


def warnings_of(run):
    return [line for line in run.err.splitlines() if line.startswith("warning: ")]


def labelled(labels):
    return ("text,label\n" + "".join(f'"about {label}","{label}"\n' for label in labels)).encode()


def test_rejected_rows_are_left_out_and_counted(cli):
    run = cli(f"train annotations.jsonl {SMALL} --json")
    assert run.json["understood"] == {
        "files": ["annotations.jsonl"],
        "columns": {"text": "text", "label": "label", "answer": "answer"},
        "columns_left_out": dict.fromkeys(
            ["_input_hash", "_task_hash"], "not chosen for the texts or the labels"
        ),
        "rows": 46,
        "rows_skipped": {"rows without 'accept' in column 'answer'": 74},
        "multilabel": False,
        "classes": 3,
    }
    assert run.json["held_out_accuracy"] > 0.8
    for said in (
        "Left out '_input_hash', '_task_hash'",
        "46 rows from annotations.jsonl, and skipped 74",
        "of 3 classes",
    ):
        assert said in run.err
    assert len(warnings_of(run)) == 1


@pytest.mark.parametrize(
    "data", ["label-studio.csv", "brackets.csv", "fasttext.txt", "doccano.csv --label-separator #"]
)
def test_sets_of_labels_are_three_labels(cli, data):
    run = cli(f"train {data} {SMALL} --json")
    assert (run.json["understood"]["multilabel"], run.json["understood"]["classes"]) == (True, 3)
    assert not warnings_of(run)
    assert cli("predict m new.txt --json").json["predictions"] == [
        ["billing"],
        ["delivery"],
        ["account", "delivery"],
    ]


def test_joined_labels_name_their_separator(cli):
    assert "pass --label-separator '#'" in cli(f"train doccano.csv {SMALL}", fails=True).err


def test_marks_are_refused(cli):
    assert "marks labels by their places" in cli(f"train marks.csv {SMALL}", fails=True).err


def test_rows_not_yet_labelled(cli):
    assert "80 of 120 rows have an empty list" in cli(f"train export.jsonl {SMALL}", fails=True).err
    understood = cli(f"train export.jsonl {SMALL} --skip-unlabelled --json").json["understood"]
    assert (understood["rows"], understood["multilabel"]) == (40, False)
    assert cli("predict m new.txt").out.splitlines()[:2] == NEW[:2]


@pytest.mark.parametrize(
    ("labels", "refused"),
    [
        ([row / 4 for row in range(12)] * 4, True),
        (range(0, 300, 10), True),
        ([*range(20)] * 4, False),
        ([1, 2, 3, 4, 5] * 4, False),
    ],
)
def test_labels_that_look_like_scores(cli, labels, refused):
    assert ("--regression" in cli(f"train - {SMALL}", stdin=labelled(labels), fails=refused).err) == refused


def test_a_separator_inside_a_name_is_no_set(cli):
    assert "separator" not in cli(f"train - {SMALL}", stdin=labelled(["sci/tech", "c#", "c", "a, b"] * 5)).err


def test_a_model_that_learnt_nothing(cli):
    content = b"text,label\n" + b"same,a\nsame,a\nsame,b\n" * 10
    assert "no better than the 66.7% of always" in cli(f"train - {SMALL}", stdin=content).err


def test_scoring_on_the_training_data(cli):
    first, second, third = (labelled("ab" * count) for count in (5, 6, 7))
    Path("first.csv").write_bytes(first)
    assert (
        "all 10 rows to score were learnt" in cli(f"train first.csv {SMALL} --test first.csv", fails=True).err
    )
    cli(f"train first.csv {SMALL} --updatable")
    cli("train - --like m -o other", stdin=third)
    cli("train - --update m", stdin=second)
    assert not warnings_of(cli("evaluate m -", stdin=b"text,label\nnew,a\n"))
    cli("merge m other -o both")
    for content in first, second, third:
        assert "are the training data" in cli("evaluate both -", stdin=content).err


def test_cases_have_an_account_too(cli):
    content = b"a\t1\t2\t3\nb\t3\t2\t1\n" * 5
    understood = cli("train - -o m --units 10 --json", stdin=content).json["understood"]
    assert (understood["rows"], understood["classes"], understood["files"]) == (10, 2, ["standard input"])
    assert "are the training data" in cli("evaluate m -", stdin=content).err


def test_the_flags_for_reading_reach_every_command(cli):
    Path("old.csv").write_bytes(
        ("note,note,text,label\nx,y,raw,gold\n" + "1,2,да,за\n3,4,нет,против\n" * 4).encode("cp1251")
    )
    flags = "old.csv --encoding cp1251 --header-row 1 --header-row 2"
    assert cli(f"train {flags} {SMALL} --json").json["understood"]["classes"] == 2
    assert cli(f"evaluate m {flags} --json").json["per_class"].keys() == {"за", "против"}
    assert cli(f"predict m {flags} --keep-columns").out.splitlines()[:2] == [
        "note x,note y,text,label,prediction",
        "1,2,да,за,за",
    ]
    assert (
        cli("predict m - --keep-columns", stdin="a,a,text\n1,2,да\n".encode()).out
        == "a,a_2,text,prediction\n1,2,да,за\n"
    )


def test_a_sheet_is_chosen(cli):
    pd = pytest.importorskip("pandas")
    with pd.ExcelWriter("book.xlsx") as book:
        for name, labels in ("one", "ab"), ("two", "xyz"):
            pd.DataFrame({"text": [*labels] * 4, "label": [*labels] * 4}).to_excel(book, sheet_name=name)
    assert cli(f"train book.xlsx --sheet two {SMALL} --json").json["understood"]["classes"] == 3
    assert cli("predict m book.xlsx --sheet 2").out.split() == [*"xyz"] * 4
