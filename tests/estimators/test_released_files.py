"""The command line's models and the pickles of earlier releases open, whole."""

import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from model_trees import read_tree

from echowell import ESNRegressor, load
from echowell.modelfile import codec, container

FIXTURES = Path(__file__).parents[1] / "fixtures"
SCRIPT = runpy.run_path(str(FIXTURES / "write_release_files.py"))
FORMAT_3 = FIXTURES / "releases" / "3"
PICKLES = sorted((FIXTURES / "releases").glob("*/*.pickle"))
RECORDINGS = {
    "channels": ["a"],
    "times": [],
    "id": None,
    "label": None,
    "left_out": {},
    "missing": [],
    "header": [],
}


def fields(model):
    return " ".join(f"{each.name}:{each.role}" for each in model.schema_.fields)


def unpickled(name):
    return pickle.loads((FORMAT_3 / f"{name}.pickle").read_bytes())[0]


def with_notes(path, notes, folder):
    """The model, from a file of format 3 with these notes."""
    tree = read_tree(path) | {"notes": codec.encode(notes)}
    del tree["schema"]
    (folder / "model").write_bytes(container.pack(tree, 3))
    return load(folder / "model")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tags", "body:text team:label"),
        ("scores", "body:text lane:feature stars:label"),
        ("steps", "heat:value flow:value time:time state:label site:unused"),
        ("recordings", "heat:value run:id kind:label"),
        ("detector", "flow:value heat:value time:time site:unused state:unused"),
        ("series", "sold:value price:input"),
        ("panel", "shop:id y:value z:value"),
    ],
)
def test_the_command_lines_notes_become_the_schema(name, expected, tmp_path):
    model = load(FORMAT_3 / f"{name}.esn")
    assert fields(model) == expected
    assert not model.notes_.keys() & {"fingerprints", "recordings"}
    model.save(tmp_path / "model")
    again = load(tmp_path / "model")
    assert (again.schema_, again.notes_) == (model.schema_, model.notes_)


def test_the_schema_has_the_separator_the_codes_the_checksums_and_the_type_of_label():
    tags, scores, steps = (load(FORMAT_3 / f"{name}.esn") for name in ("tags", "scores", "steps"))
    assert (tags.schema_.label_separator, tags.schema_.checksums) == ("|", ("6f416675d11c9d71",))
    assert tags.notes_ == {"columns": ("body", "team"), "label_separator": "|"}
    assert [
        own.type for each in (tags, scores, steps) for own in each.schema_.fields if own.role == "label"
    ] == ["category", "number", "category"]
    assert steps.schema_.missing == ("99",)


def test_a_panel_gets_its_column_y_back():
    for model in load(FORMAT_3 / "panel.esn"), unpickled("notes_of_panel"):
        assert list(model.forecast().columns) == ["y", "z"]


@pytest.mark.parametrize("name", ["steps", "panel"])
def test_a_pickles_notes_become_its_schema(name):
    model, expected = unpickled(f"notes_of_{name}"), load(FORMAT_3 / f"{name}.esn")
    assert (model.schema_, model.notes_) == (expected.schema_, expected.notes_)


@pytest.mark.parametrize("name", ["tags", "detector", "series"])
@pytest.mark.parametrize("note", [7, ["a", "b", "c"], [1, 2], {"channels": 3}, RECORDINGS, {1: (2,)}])
def test_notes_of_other_shapes_are_left_alone(name, note, tmp_path):
    names = "columns", "label_separator", "fingerprints", "recordings", "column", "input_column", "id_column"
    notes = dict.fromkeys(names, note)
    model = with_notes(FORMAT_3 / f"{name}.esn", notes, tmp_path)
    assert (model.schema_, model.notes_) == (model._fitted.schema, notes)


def test_arrays_as_notes_are_left_alone(tmp_path):
    notes = dict.fromkeys(["columns", "fingerprints", "recordings"], np.ones(2))
    assert with_notes(FORMAT_3 / "tags.esn", notes, tmp_path).notes_.keys() == notes.keys()


def test_channels_that_the_header_spells_otherwise_are_kept(tmp_path):
    note = RECORDINGS | {"channels": ["flow", "heat"], "header": ["Heat", "at", "Flow"], "times": ["at"]}
    model = with_notes(FORMAT_3 / "detector.esn", {"recordings": note}, tmp_path)
    assert fields(model) == "flow:value heat:value at:time"


def test_the_columns_in_a_file_of_format_2(tmp_path):
    path = FIXTURES / "models" / "text_hash.esn"
    version, tree = container.unpack(path.read_bytes(), path)
    assert version < 3
    (tmp_path / "model").write_bytes(container.pack(tree | {"notes": {"columns": ["body", "team"]}}, version))
    assert fields(load(tmp_path / "model")) == "body:text team:label"


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_pickle_answers_as_it_did(path, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "Subclass", SCRIPT["Subclass"], raising=False)
    with path.open("rb") as file:
        call, expected = pickle.load(file), pickle.load(file)
    np.testing.assert_allclose(SCRIPT["result_of"](*call), expected, rtol=1e-3, atol=1e-4)


def test_a_pickle_keeps_the_trials_of_its_search():
    assert [trial.number for trial in unpickled("tuned").tuning_.trials] == [0, 1]


def test_a_setting_that_a_pickle_lacks_has_its_default():
    model = ESNRegressor(ridge=2.0)
    del model.washout
    twin = ESNRegressor.__new__(ESNRegressor)
    twin.__setstate__(model.__getstate__())
    assert (twin.ridge, twin.washout) == (2.0, "auto")


def test_only_classes_are_found_in_the_modules_that_moved():
    with pytest.raises(ImportError):
        from echowell.models.stack import something  # noqa: F401
