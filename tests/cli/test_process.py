"""Arguments as the shell gives them, and outputs that are protected, closed or cut off."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import typer.core

MODEL = Path(__file__).parents[1] / "fixtures" / "models" / "text_hash.esn"
TRAIN = "train data.csv -o m --embedding hash --units 10"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and a POSIX shell")


@pytest.fixture(autouse=True)
def data(cli):
    for name in "data.csv", "a.csv", "b.csv":
        Path(name).write_text("text,label\n" + f"good {name},x\nbad {name},y\n" * 3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("forecast no.xlsx --sheet a --sheet=b", "--sheet takes one value, and was given 2"),
        ("tune no.csv --validation a --validation b", "--validation takes one value"),
    ],
)
def test_an_option_of_the_data_given_twice_is_refused(cli, command, message):
    assert f"error: {message}" in cli(command, fails=True).err


def test_every_test_file_is_scored(cli):
    run = cli(f"{TRAIN} --test a.csv --test b.csv --json")
    assert (run.json["train_rows"], run.json["rows"], "2 times" in run.err) == (6, 12, False)


def test_patterns_are_not_expanded_for_windows(cli, monkeypatch):
    class Windows:
        name = "nt"

        def __getattr__(self, name):
            return getattr(os, name)

    monkeypatch.setattr(typer.core, "os", Windows())
    result = cli(f"{TRAIN} --test ?.csv --json").json
    assert (result["train_rows"], result["rows"]) == (6, 12)


def test_a_write_protected_model_is_refused_before_the_fit(cli, monkeypatch):
    Path("m").write_text("an earlier model")
    Path("m").chmod(0o444)
    if os.access("m", os.W_OK):  # No permission binds the superuser.
        monkeypatch.setattr(os, "access", lambda path, mode: Path(path).stat().st_mode >> 6 & mode == mode)
    assert cli(TRAIN, fails=True).err == "error: cannot write m: it is write-protected; choose another name\n"
    assert Path("m").read_text() == "an earlier model"


def test_no_standard_error_keeps_messages_out_of_the_results(cli, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert cli(f"{TRAIN} --json").json["train_rows"] == 6
    assert cli("predict m a.csv").out.split() == ["x", "y"] * 3


@posix
@pytest.mark.slow
def test_sigterm_leaves_the_old_file_and_no_other():
    Path("out").mkdir()
    Path("out/labels.csv").write_text("old")
    command = [sys.executable, "-m", "echowell", "predict", MODEL, "-", "-o", "out/labels.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"one more text of many\n" * 150_000)  # Enough to start on, with more to come.
        while process.poll() is None and not any(Path("out").glob(".*.tmp")):
            time.sleep(0.05)
        process.terminate()
        process.stdin.close()  # Python hears of a signal that comes between two reads only after the second.
        assert process.wait(60) == -signal.SIGTERM
        assert b"Traceback" not in process.stderr.read()
    assert [path.read_text() for path in Path("out").iterdir()] == ["old"]
