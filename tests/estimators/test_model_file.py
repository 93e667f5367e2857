import json
import re
import runpy
import stat
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open

from echowell import EchowellError, ESNRegressor, Reservoir, load
from echowell.embeddings import hub
from echowell.estimators.loading import SAVED_CLASSES
from echowell.modelfile.container import read_tree, write_tree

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


@pytest.mark.parametrize("name", SCRIPT["MODELS"])
def test_a_model_from_an_earlier_version_predicts_the_same(name, request, monkeypatch):
    monkeypatch.chdir(MODELS)  # For the file of word vectors.
    model, record = load(MODELS / f"{name}.esn"), json.loads((MODELS / f"{name}.json").read_text())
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


def test_every_class_that_a_file_can_hold_is_in_a_fixture():
    trees = "".join(metadata(path)["model"] for path in MODELS.glob("*.esn"))
    assert {kind.__name__ for kind in SAVED_CLASSES} <= set(re.findall(r'"type": "(\w+)"', trees))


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
        ({"version": "3"}, "has format version 3, and this echowell reads up to 2: upgrade echowell"),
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
        ("_model.features.pooling.items", ["mean"]),
        ("_model.features.pooling.items", ["mean", "max", "positive", "median"]),
        ("_model.features.scaler.mean", np.zeros(3)),
        ("_model.features", {"type": "Popen", "fields": {}}),
        ("_model", None),
        ("setting_from_the_future", 1),
    ],
)
def test_a_whole_file_that_makes_no_sense_is_refused(tmp_path, route, value):
    tree = read_tree(SAMPLE)
    node, (*parents, field) = tree["estimator"], route.split(".")
    for parent in parents:
        node = node["fields"][parent]
    node["fields"][field] = value
    write_tree(tmp_path / "model", tree)
    with pytest.raises(EchowellError, match="it is inconsistent, or needs a newer echowell"):
        load(tmp_path / "model")


def test_a_subclass_is_refused_when_saving_rather_than_when_loading(tmp_path):
    class Mine(ESNRegressor):
        pass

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
