import json
import pickle
import re
import runpy
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from model_trees import read_tree, write_tree
from safetensors import safe_open

import echowell
from echowell import EchowellError, ESNRegressor, Reservoir, load
from echowell.data.schema import Field, Step
from echowell.modelfile.parts import PARTS, fields_of
from echowell.text.embeddings import hub

FIXTURES = Path(__file__).parents[1] / "fixtures"
SCRIPT = runpy.run_path(str(FIXTURES / "write_models.py"))
MODELS = FIXTURES / "models"
SAMPLE = MODELS / "sequence_classifier.esn"


def approximately(expected):
    if isinstance(expected, dict):
        return {name: approximately(value) for name, value in expected.items()}
    if isinstance(expected, list):
        return [approximately(item) for item in expected]
    # Reservoirs in float32 round differently on other processors.
    return pytest.approx(expected, abs=1e-4) if isinstance(expected, float) else expected


def metadata(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()


@pytest.mark.parametrize("route", ["as it is", "saved again", "pickled"])
@pytest.mark.parametrize("name", sorted(path.stem for path in MODELS.glob("*.esn")))
@pytest.mark.slow
def test_a_model_from_an_earlier_version_predicts_the_same(name, route, request, monkeypatch, tmp_path):
    monkeypatch.chdir(MODELS)  # For the file of word vectors.
    model, record = load(MODELS / f"{name}.esn"), json.loads((MODELS / f"{name}.json").read_text())
    if route == "saved again":
        model.save(tmp_path / "model")
        model = load(tmp_path / "model")
    model = pickle.loads(pickle.dumps(model)) if route == "pickled" else model
    assert type(model).__name__ == record["estimator"]
    assert SCRIPT["plain_settings"](model).items() >= record["settings"].items()
    if "minilm" in name:
        request.getfixturevalue("minilm")  # It skips the test if the hub is out of reach.
        saved = model._fitted.features.embedding
        if hub.locate(saved.name.removeprefix("static:"))[1] != saved.revision:
            pytest.skip("the hub has a newer revision of the embedding than this model was trained on")
    for call in record["calls"]:
        result = getattr(model, call["method"])(*call["arguments"])
        assert SCRIPT["plain"](result) == approximately(call["result"])


def test_every_part_of_a_model_is_in_a_fixture():
    trees = "".join(repr(read_tree(path)) for path in [*MODELS.glob("*.esn"), *MODELS.glob("*.state")])
    assert PARTS.keys() - {"checkpoint"} <= set(re.findall(r"'part': '(\w+)'", trees))


def test_the_manual_lists_every_part_and_field():
    """The manual is the format. If this fails, a class has changed what files hold."""
    page = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text()
    rows = re.findall(r"^\| ((?:`\w+`(?:, )?)+) \| (.*) \|$", page.partition("## The parts")[2], re.M)
    listed = {
        tag: re.findall(r"\*\*(\w+)\*\*", text) for tags, text in rows for tag in re.findall(r"\w+", tags)
    }
    assert {tag: set(fields) for tag, fields in listed.items()} == {tag: set(fields_of(tag)) for tag in PARTS}


def test_the_schema_comes_back_from_a_file_and_from_a_pickle(tmp_path):
    model = ESNRegressor(reservoir="passthrough").fit([1, 2, 3], [2, 4, 6])
    fields = Field("at", "time", "date"), Field("mass", "value", unit="kg")
    model._schema = replace(model.schema_, fields=fields, step=Step(0.02), decimal=",", checksums=("ab",))
    model.save(tmp_path / "model", notes={"fingerprints": ["0" * 16]})
    loaded = load(tmp_path / "model")
    twin = pickle.loads(pickle.dumps(loaded))
    assert loaded.schema_ == twin.schema_ == model._schema
    assert loaded.notes_ == twin.notes_ == {"fingerprints": ["0" * 16]}


def test_notes_come_back_and_outlast_another_save(tmp_path):
    notes = {"columns": ["text", "part"], "part": {"$array": 1}}
    load(SAMPLE).save(tmp_path / "first", notes=notes)
    load(tmp_path / "first").save(tmp_path / "second")
    assert load(tmp_path / "second").notes_ == notes


def modules_loaded_by(code, pattern):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return [name for name in loaded if re.match(pattern, name)]


@pytest.mark.slow
def test_importing_the_models_loads_no_fitting_code():
    source = Path(echowell.__file__).parents[1]
    models = [".".join(path.relative_to(source).with_suffix("").parts) for path in source.rglob("model.py")]
    assert {name.split(".")[1] for name in models} >= {"text", "forecast", "signals", "sequences"}
    own = r"tuning|reservoir\.drawing|readout\.(?!linear)|.*\.(estimator|fit|\w+_fitting)$"
    assert modules_loaded_by(f"import {', '.join(models)}", rf"sklearn|optuna|pandas|echowell\.({own})") == []


@pytest.mark.parametrize(
    ("name", "job"),
    [
        ("text_table", "text"),
        ("sequence_windows", "sequences"),
        ("anomaly_detector", "signals"),
    ],
)
@pytest.mark.slow
def test_opening_a_model_to_predict_loads_only_its_own_job(name, job):
    code = f"from echowell import Predictor; Predictor({str(MODELS / f'{name}.esn')!r})"
    others = "|".join({"text", "forecast", "signals", "sequences"} - {job})
    assert modules_loaded_by(code, rf"sklearn|numba|pandas|echowell\.({others})\b") == []


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no model file .*nothing\.esn: check the path"):
        load(tmp_path / "nothing.esn")


def test_a_changed_byte_anywhere_is_noticed(tmp_path):
    whole = SAMPLE.read_bytes()
    for place in range(0, len(whole), 53):
        (tmp_path / "model").write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(EchowellError):
            load(tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": "5"}, "has format version 5, and this echowell reads up to 4: upgrade echowell"),
        ({"format": "pt"}, "is not an echowell model: pass a file written by `save`"),
        ({"model": "{}"}, "its checksum does not match. Copy it again"),
    ],
)
def test_newer_foreign_and_damaged_files(tmp_path, change, message):
    safetensors.numpy.save_file(
        safetensors.numpy.load_file(SAMPLE), tmp_path / "model", metadata(SAMPLE) | change
    )
    with pytest.raises(EchowellError, match=message):
        load(tmp_path / "model")


@pytest.mark.parametrize(
    ("route", "value"),
    [
        ("model.heads.0.features.pooling", ["mean"]),
        ("model.heads.0.features.pooling", ["mean", "max", "positive", "median"]),
        ("model.heads.0.features.scaler.mean", np.zeros(3)),
        ("model.heads.0.features", {"part": "Popen"}),
        ("model.heads", []),
        ("model.heads.0.bounds", np.zeros((2, 1))),
        ("model.outputs.sharpness", "1"),
        ("model.field_from_the_future", 1),
        ("model", None),
        ("schema", None),
        ("schema.kind", "SequenceRegressor"),
        ("schema.channels", 7),
        ("schema.fields", [{"part": "field", "name": str(at), "role": "value"} for at in range(7)]),
        ("schema.fields", [{"part": "field", "name": "flow", "role": "chief"}]),
        ("schema.step", {"part": "step", "size": 0.0}),
        ("schema.decimal", "12"),
        ("settings.items", [["setting_from_the_future", 1]]),
    ],
)
def test_a_whole_file_that_makes_no_sense_is_refused(tmp_path, route, value):
    tree = read_tree(SAMPLE)
    node, (*parents, field) = tree, route.split(".")
    for parent in parents:
        node = node[int(parent) if parent.isdigit() else parent]
    node[field] = value
    write_tree(tmp_path / "model", tree)
    with pytest.raises(EchowellError, match="it is inconsistent, or needs a newer echowell"):
        load(tmp_path / "model")


class Mine(ESNRegressor):
    def __init__(self, colour="red", reservoir="auto"):
        super().__init__(reservoir=reservoir, random_state=np.random.default_rng(0))
        self.colour = colour


def test_a_pickle_holds_a_model_file_and_whatever_that_lacks():
    model = Mine("blue", "passthrough").fit([1, 2, 3], [2, 4, 6])
    content = pickle.dumps(model)
    twin = pickle.loads(content)
    assert b"echowell.signals" not in content
    assert (type(twin), twin.colour, twin.random_state.random()) == (
        Mine,
        "blue",
        model.random_state.random(),
    )
    assert twin.partial_fit([4], [8]).predict([5]) == model.partial_fit([4], [8]).predict([5])


def test_a_subclass_is_refused_when_saving_rather_than_when_loading(tmp_path):
    with pytest.raises(EchowellError, match=r"cannot save a Mine.*Use pickle"):
        Mine(reservoir="passthrough").fit([1, 2, 3], [2, 4, 6]).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_settings_that_json_lacks_are_kept(tmp_path):
    reservoir = Reservoir(
        np.int64(3), leak_rate=np.array([0.2, 0.5, 1]), dtype=np.float32, period_range=(3, 4)
    )
    model = ESNRegressor(reservoir=reservoir, random_state=np.random.default_rng(0)).fit(range(20), range(20))
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    settings = loaded.reservoir.units, loaded.reservoir.leak_rate.tolist(), loaded.reservoir.period_range
    assert (*settings, loaded.reservoir.dtype) == (3, [0.2, 0.5, 1], (3, 4), "float32")
    assert loaded.reservoir_.random_state == model.reservoir_.random_state


def test_saving_over_a_file_keeps_its_permissions_and_links(tmp_path):
    target, link = tmp_path / "model", tmp_path / "latest"
    target.touch(mode=0o600)
    link.symlink_to(target)
    load(SAMPLE).save(link)
    assert (link.is_symlink(), stat.S_IMODE(target.stat().st_mode)) == (True, 0o600)
    assert load(target).classes_.tolist() == [7, 8, 9]


def test_supplied_weights_without_a_bias_always_give_the_same_bytes():
    biases = {Reservoir.from_weights(np.eye(9) / 2, np.ones(9)).bias_.tobytes() for _ in range(3)}
    assert biases == {np.zeros(9).tobytes()}
