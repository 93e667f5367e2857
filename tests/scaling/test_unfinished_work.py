"""Checkpoints, journals and caches that a release wrote are gone on from, and not begun again."""

import inspect
import json
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sklearn.base import clone

from echowell import EchowellError, Forecaster, Reservoir, TextClassifier, embedding_cache, load, tune
from echowell.text.summarising import Summariser

FIXTURES = Path(__file__).parents[1] / "fixtures"
SCRIPT = runpy.run_path(str(FIXTURES / "write_unfinished_work.py"))
DATA = SCRIPT["TEXTS"], SCRIPT["LABELS"]


@pytest.fixture(
    params=sorted((FIXTURES / "unfinished_work").iterdir()), ids=lambda path: f"format {path.name}"
)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / request.param.name)


@pytest.fixture
def forbid_reading(monkeypatch):
    return lambda: monkeypatch.setattr(
        Summariser, "of_batch", lambda *_: pytest.fail("a shard was read again")
    )


@pytest.mark.parametrize("name", SCRIPT["CHECKPOINTS"])
def test_a_fit(folder, name, assert_same, forbid_reading):
    (model, options), (other, _) = (SCRIPT["CHECKPOINTS"][name]() for _ in range(2))
    # The checkpoint holds the features of its release.
    other.set_params(direct=False if folder.name == "2" else "auto").fit(*DATA, **options)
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


def assert_resumes(path, *arguments, **options):
    earlier = json.loads(path.read_text())["entries"]
    for count in 3, 4:  # The second call reads the journal that the first wrote.
        model = tune(*arguments, trials=count, checkpoint=path, **options)
        assert len(model.tuning_.trials) == count
        assert [trial.seconds for trial in model.tuning_.trials[:2]] == [each["seconds"] for each in earlier]
    return model


@pytest.mark.parametrize("name", SCRIPT["SEARCHES"])
@pytest.mark.slow
def test_a_search(folder, name):
    estimator, *data = SCRIPT["SEARCHES"][name]()
    with pytest.raises(EchowellError, match="other settings"):
        tune(estimator.set_params(ridge=2.0), *data, checkpoint=folder / f"{name}.journal")
    assert_resumes(folder / f"{name}.journal", *SCRIPT["SEARCHES"][name]())


@pytest.mark.parametrize("name", SCRIPT["LATER_SEARCHES"])
def test_a_search_with_the_settings_of_format_3(name, tmp_path):
    path = Path(shutil.copy(FIXTURES / "unfinished_work" / "3" / f"{name}.journal", tmp_path))
    assert_resumes(path, *SCRIPT["LATER_SEARCHES"][name]())


@pytest.mark.filterwarnings("ignore::echowell.EchowellWarning")
def test_a_search_on_a_series_with_filled_gaps_resumes_on_the_dated_frame(tmp_path):
    path = Path(shutil.copy(FIXTURES / "unfinished_work" / "3" / "gaps.journal", tmp_path))
    history, later = SCRIPT["GAPS"][:100], (SCRIPT["GAPS"][100:], None)
    forecaster = Forecaster(2, reservoir=Reservoir(4), random_state=0)
    with pytest.raises(EchowellError, match="other data"):
        tune(forecaster, history + 1, validation_data=later, checkpoint=path)
    model = assert_resumes(path, forecaster, history, validation_data=later)
    assert model.forecast().index[0] == later[0].index[0]


def add_setting(monkeypatch, kind):
    """Gives the class a setting `colour`, as a later release might."""
    signature, initialise = inspect.signature(kind.__init__), kind.__init__

    def with_colour(self, *arguments, colour="red", **settings):
        initialise(self, *arguments, **settings)
        self.colour = colour

    colour = inspect.Parameter("colour", inspect.Parameter.KEYWORD_ONLY, default="red")
    with_colour.__signature__ = signature.replace(parameters=[*signature.parameters.values(), colour])
    monkeypatch.setattr(kind, "__init__", with_colour)


def test_settings_that_a_later_release_adds_must_have_their_defaults(folder, monkeypatch, forbid_reading):
    for kind in TextClassifier, Reservoir:
        add_setting(monkeypatch, kind)
    model, _ = SCRIPT["CHECKPOINTS"]["plain"]()
    for name in "colour", "reservoir__colour":
        with pytest.raises(EchowellError, match="other settings"):
            clone(model).set_params(**{name: "blue"}).fit(*DATA, checkpoint=folder / "plain.checkpoint")
    assert_resumes(folder / "text.journal", *SCRIPT["SEARCHES"]["text"]())
    forbid_reading()
    model.fit(*DATA, checkpoint=folder / "plain.checkpoint")


@pytest.mark.parametrize("name", ["text_minilm", "text_minilm_torch"])
@pytest.mark.slow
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
