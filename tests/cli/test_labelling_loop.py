"""The commands of a person who labels."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

SMALL = "--embedding hash --units 40"
WORDS = {"billing": "refund my invoice", "account": "reset my password", "delivery": "track my parcel"}


def write(name, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("id", "text", "label"), *rows])


def read(name):
    return list(csv.DictReader(Path(name).read_text().splitlines(), delimiter=";"))


@pytest.fixture
def tickets(cli):
    rows = [[f"{row:03}", f"{WORDS[label]} {row}", label] for row, label in enumerate([*WORDS] * 20)]
    rows[7][2] = "billing"
    write("tickets.csv", rows)
    return rows


def test_audit_names_the_ticket(cli, tickets):
    run = cli(f"audit tickets.csv {SMALL}")
    header, _, first = (line.split() for line in run.out.splitlines())
    assert (header, first[:2], first[3]) == (
        ["row", "suggested", "score", "id", "text", "label"],
        ["8", "account"],
        "007",
    )
    assert "1 of 60 labels may be wrong" in run.err
    write("more.csv", [["=1+1", tickets[0][1], "delivery"]])
    cli(f"audit tickets.csv more.csv {SMALL} -o out.csv")
    assert {(row["id"], row["conflict"]) for row in read("out.csv")} == {
        ("007", ""),
        ("'=1+1", "yes"),
        ("000", "yes"),
    }
    (only,) = cli(f"audit tickets.csv {SMALL} --json --count 1").json["suspects"]
    assert (only["row"], only["id"], only["suggested"]) == (8, "007", "account")


def test_audit_of_cases(cli):
    lines = [
        f"{'ab'[row % 2]}\t" + "\t".join(str((row % 2 * 2 - 1) * step + row / 50) for step in range(9))
        for row in range(30)
    ]
    lines[4] = "b" + lines[4][1:]
    first = cli("audit - --units 20 --json", stdin="\n".join(lines).encode()).json["suspects"][0]
    assert (first["row"], first["label"], first["suggested"]) == (5, "b", "a")


def test_suggest_passes_over_labelled_rows_and_its_file_can_be_trained_on(cli, tickets):
    cli(f"train tickets.csv {SMALL} -o m --updatable")
    write("pool.csv", [["a", "yeti", "billing"], ["b", "track my parcel", ""], ["c", "ufo", ""]])
    assert "2 of 3 rows with no label" in cli("suggest m pool.csv -o next.csv").err
    assert [row["id"] for row in read("next.csv")] == ["c", "b"]
    Path("next.csv").write_text(Path("next.csv").read_text().replace(";\n", ";other\n"))
    assert cli("train next.csv --update m --json").json["held_out_per_class"]["other"]["rows"] == 2
    (line,) = cli("suggest m - --count 1 --json", stdin=b"refund my invoice\nsomething else\n").json[
        "suggestions"
    ]
    assert (line["row"], line["text"]) == (2, "something else")


def test_a_label_is_corrected_in_one_command(cli, tickets):
    cli(f"train tickets.csv {SMALL} -o m --updatable")
    write("wrong.csv", tickets[7:8])
    write("right.csv", [[*tickets[7][:2], "account"]])
    before = Path("m").read_bytes()
    assert (
        "never learnt 'reset my password 7' with this label"
        in cli("train --update m --forget right.csv", fails=True).err
    )
    assert Path("m").read_bytes() == before
    result = cli("train right.csv --update m --forget wrong.csv --json").json
    assert (result["forgotten_rows"], result["held_out_accuracy"]) == (1, 1)
    assert (
        cli("train --update m --forget right.csv --json").json["held_out_per_class"]["account"]["rows"] == 19
    )
    assert "--update" in cli("train tickets.csv -o m --forget wrong.csv", fails=True).err


def test_reports_and_mistakes(cli, tickets):
    for command in (
        f"train tickets.csv {SMALL} -o m",
        "info m --coverage info.svg",
        "evaluate m tickets.csv --coverage e.svg",
    ):
        lines = [line.split() for line in cli(command).out.splitlines()]
        assert ["billing", "1.000", "0.952", "0.976", "21"] in lines
        assert ["0", "100.0%", "98.3%"] in lines
    assert ["reset", "my", "password", "7", "007"] in [line[-5:] for line in lines]
    assert cli("evaluate m tickets.csv --json").json["mistakes"][0]["columns"] == {"id": "007"}
    for picture in "info.svg", "e.svg":
        assert "rows that are answered" in "".join(ElementTree.parse(picture).getroot().itertext())


def test_an_unsure_row_keeps_its_best_guess(cli, tickets):
    cli(f"train tickets.csv {SMALL} -o m")
    write("new.csv", [["a", "track my parcel 2", ""], ["b", "track a yeti that ate my parcel", ""]])
    cli("predict m new.csv --max-novelty 0.95 -o out.csv")
    answers = [
        (row["prediction"], row["best_guess"], float(row["novelty"]) > 0.95) for row in read("out.csv")
    ]
    assert answers == [("delivery", "delivery", False), ("unsure", "delivery", True)]
    cli("predict m new.csv --threshold 1 -o out.json")
    assert json.loads(Path("out.json").read_text()) == {
        "predictions": [None] * 2,
        "best_guesses": ["delivery"] * 2,
    }
