"""Checkpoints, journals and caches that a release wrote are gone on from, and not begun again."""

import json
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from echowell import EchowellError, embedding_cache, load, tune
from echowell.text.summarising import Summariser

FIXTURES = Path(__file__).parents[1] / "fixtures"
SCRIPT = runpy.run_path(str(FIXTURES / "write_unfinished_work.py"))
DATA = SCRIPT["TEXTS"], SCRIPT["LABELS"]


@pytest.fixture(
    params=sorted((FIXTURES / "unfinished_work").iterdir()), ids=lambda path: f"format {path.name}"
)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "released")


@pytest.fixture
def forbid_reading(monkeypatch):
    return lambda: monkeypatch.setattr(
        Summariser, "of_batch", lambda *_: pytest.fail("a shard was read again")
    )


@pytest.mark.parametrize("name", SCRIPT["CHECKPOINTS"])
def test_a_fit(folder, name, assert_same, forbid_reading):
    (model, options), (other, _) = (SCRIPT["CHECKPOINTS"][name]() for _ in range(2))
    other.set_params(direct=False).fit(*DATA, **options)  # The checkpoint holds the features of its day.
    forbid_reading()
    options["checkpoint"] = folder / f"{name}.checkpoint"
    with pytest.raises(EchowellError, match="is of a fit with other settings"):
        model.set_params(ridge=2.0).fit(*DATA, **options)
    assert_same(model.set_params(ridge="auto").fit(*DATA, **options), other, tolerance=1e-3)


@pytest.mark.parametrize("flag", ["update", "like"])
def test_a_fit_that_goes_on_from_a_model(cli, folder, flag, assert_same, forbid_reading):
    command = "train", folder / "texts.csv", f"--{flag}", FIXTURES / "models" / "text_updatable.esn"
    cli(*command, "-o", "anew")
    forbid_reading()
    cli(*command, "-o", "resumed", "--checkpoint", folder / f"{flag}.checkpoint")
    assert_same(load("resumed"), load("anew"), tolerance=1e-3)


@pytest.mark.parametrize("name", SCRIPT["SEARCHES"])
def test_a_search(folder, name):
    path = folder / f"{name}.journal"
    earlier = json.loads(path.read_text())["entries"]
    trials = tune(*SCRIPT["SEARCHES"][name](), trials=3, checkpoint=path).tuning_.trials
    assert len(trials) == 3
    assert [trial.seconds for trial in trials[:2]] == [entry["seconds"] for entry in earlier]


@pytest.mark.parametrize("name", ["text_minilm", "text_minilm_torch"])
def test_an_embedding_cache(folder, name, minilm):
    def entries():
        with closing(sqlite3.connect(folder / "embeddings.sqlite")) as database:
            return dict(database.execute("SELECT key, time FROM uses"))

    model, before = load(FIXTURES / "models" / f"{name}.esn"), entries()
    with embedding_cache(folder):
        cached = model.predict_proba(["bad"])
    assert entries().keys() == before.keys()
    assert entries() != before
    assert cached == pytest.approx(model.predict_proba(["bad"]), abs=1e-4)
