"""No command loses a user's file, notes or labels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from echowell import EchowellError, labelling, load
from echowell.runtime.files import open_atomically

SMALL = "--embedding hash --units 20"
OLD_MODELS = sorted((Path(__file__).parents[1] / "fixtures" / "models").glob("*.esn"))
posix = pytest.mark.skipif(os.name != "posix", reason="needs modes and signals")


def write(name, numbers):
    rows = (f"{['refund me', 'late parcel'][row % 2]} {row},{'ab'[row % 2]}\n" for row in numbers)
    Path(name).write_text("text,label\n" + "".join(rows))


@pytest.fixture
def files(cli):
    write("tickets.csv", range(20))
    write("march.csv", range(20, 30))
    cli(f"train tickets.csv -o m.esn --updatable {SMALL}")


@pytest.mark.parametrize(
    ("command", "target"),
    [
        (f"train tickets.csv {SMALL} -o", "march.csv"),
        (f"tune tickets.csv {SMALL} -o", "march.csv"),
        ("merge m.esn copy -o", "march.csv"),
        ("forecast absent.csv --horizon 2 --save", "march.csv"),
        ("detect absent.csv --save", "march.csv"),
        ("predict m.esn tickets.csv -o", "copy"),
        ("predict m.esn tickets.csv -o", "letter.docx"),
        ("predict m.esn tickets.csv -o", "sheet.csv"),
        ("predict m.esn tickets.csv -o", "march.csv"),
        ("suggest m.esn tickets.csv -o", "sheet.csv"),
        (f"audit tickets.csv {SMALL} -o", "march.csv"),
        ("info m.esn --coverage", "notes.svg"),
    ],
)
def test_a_file_of_another_kind_or_a_sheet_stays(cli, files, command, target):
    shutil.copy("m.esn", "copy")
    Path("letter.docx").write_bytes(b"PK\x03\x04\0\0")
    Path("notes.svg").write_text("some notes")
    cli("suggest m.esn march.csv -o sheet.csv")
    before = Path(target).read_bytes()
    error = cli(command, target, fails=True).err
    assert error.startswith(f"error: {target} ")  # Before anything was read.
    assert Path(target).read_bytes() == before


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "json"])
def test_an_answer_replaces_an_answer_and_a_sheet_only_when_told_to(cli, files, suffix):
    for _ in range(2):
        cli(f"predict m.esn march.csv -o out.{suffix}")
    assert "--overwrite" in cli(f"suggest m.esn march.csv -o out.{suffix}", fails=True).err
    cli(f"suggest m.esn march.csv -o out.{suffix} --overwrite")
    assert "labelling sheet" in cli(f"predict m.esn march.csv -o out.{suffix}", fails=True).err


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_a_picture_replaces_a_picture(cli, files, suffix):
    for _ in range(2):
        cli(f"info m.esn --coverage out.{suffix}")


def test_python_keeps_the_same_rule(files):
    model = load("m.esn")
    with pytest.raises(EchowellError, match=r"march\.csv is a labelled table, not a model"):
        model.save("march.csv")
    with pytest.raises(EchowellError, match="may hold labels"):
        labelling.suggested_rows(model, [{"text": "refund"}]).write("march.csv")
    Path("empty").touch()
    for path in "empty", *(shutil.copy(old, ".") for old in OLD_MODELS):
        model.save(path)


def test_too_large_a_header_is_named_and_the_old_file_stays(files):
    with pytest.raises(EchowellError, match="100,000,000 bytes"):
        load("m.esn").save("m.esn", notes={"ids": '"' * 26_000_000})  # Escaped twice, a quote takes 4 bytes.
    assert load("m.esn").notes_ == {}


def test_an_update_keeps_the_notes(cli, files):
    load("m.esn").save("m.esn", notes={"owner": "support"})
    cli("train march.csv --update m.esn")
    assert load("m.esn").notes_ == {"owner": "support"}


@pytest.mark.parametrize("rows", [range(20), range(19, -1, -1), range(5), range(100)], ids=str)
def test_an_update_refuses_rows_that_were_learnt(cli, files, rows):
    write("again.csv", rows)
    assert "already learnt" in cli("train again.csv --update m.esn", fails=True).err
    with pytest.raises(EchowellError, match="already learnt"):
        load("m.esn").partial_fit(Path("again.csv"))


def test_a_few_rows_may_recur_and_forgotten_rows_may_return(cli, files):
    write("new.csv", range(18, 30))
    cli("train new.csv --update m.esn")
    cli("train --update m.esn --forget march.csv")
    assert "already learnt" in cli("train tickets.csv --update m.esn", fails=True).err
    cli("train march.csv --update m.esn")
    assert load("m.esn").n_samples_seen_ == 32


@posix
def test_a_private_file_is_private_while_it_is_replaced(tmp_path):
    (path := tmp_path / "answers.csv").write_text("old")
    path.chmod(0o600)
    with open_atomically(path):
        assert [each.stat().st_mode & 0o777 for each in tmp_path.iterdir()] == [0o600, 0o600]


@posix
@pytest.mark.parametrize(("handler", "status"), [("SIG_DFL", -1), ("SIG_IGN", 0)])
@pytest.mark.slow
def test_a_hangup_leaves_no_temporary_file_and_nohup_still_works(files, handler, status):
    code = (
        f"import os, signal; signal.signal(signal.SIGHUP, signal.{handler});"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGHUP); from echowell.cli import main; main()"
    )
    command = [sys.executable, "-c", code, "predict", "m.esn", "march.csv", "-o", "out.csv"]
    assert subprocess.run(command, capture_output=True).returncode == status
    assert (Path("out.csv").exists(), list(Path().glob(".*.tmp"))) == (not status, [])
