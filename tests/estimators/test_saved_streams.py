import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import (
    AnomalyDetector,
    EchowellError,
    ESNClassifier,
    ESNRegressor,
    Predictor,
    Reservoir,
    load,
    modelfile,
)

X = np.sin(np.arange(500)[:, None] / [3, 5]) + np.random.default_rng(0).normal(0, 0.1, (500, 2))
GAPPY = X[:120].copy()
GAPPY[45:55, 0] = GAPPY[70:72] = np.nan
SMALL = {"reservoir": Reservoir(12, leak_rate=0.5, input_scaling=0.5), "random_state": 0}
MODELS = {
    "predict": lambda: ESNRegressor(**SMALL, feedback=True).fit(X, X[:, 0]),
    "predict_proba": lambda: ESNClassifier(**SMALL).fit(X, X[:, 0] > 0),
    "anomaly_score": lambda: AnomalyDetector(**SMALL).fit(X),
}


@pytest.mark.parametrize("method", MODELS)
def test_a_loaded_stream_goes_on_exactly(method, tmp_path):
    stream = MODELS[method]().stream()
    for chunk in np.split(GAPPY, [1, 50, 51, 71]):
        stream.save(tmp_path / "state")
        assert_array_equal(getattr(load(tmp_path / "state"), method)(chunk), getattr(stream, method)(chunk))


def test_a_loaded_stream_goes_on_learning(tmp_path):
    stream = MODELS["predict"]().stream(forgetting=0.95)
    for chunk in np.split(X, [100, 300]):
        stream.save(tmp_path / "state")
        wanted = chunk[:, 1]
        assert_array_equal(load(tmp_path / "state").learn(chunk, wanted), stream.learn(chunk, wanted))


def test_a_stream_and_a_model_do_not_pass_for_each_other(tmp_path):
    (model := MODELS["predict"]()).save(tmp_path / "model")
    model.stream().save(tmp_path / "state")
    with pytest.raises(EchowellError, match="is a model, not a stream"):
        model.stream().save(tmp_path / "model")
    with pytest.raises(EchowellError, match="is the state of a stream"):
        Predictor(tmp_path / "state")


def test_a_memory_of_the_wrong_size_is_refused(tmp_path):
    MODELS["predict"]().stream().save(path := tmp_path / "state")
    state, *others = (saved := modelfile.read(path)).memories[""]
    modelfile.write(path, replace(saved, memories={"": (state[1:], *others)}))
    with pytest.raises(EchowellError, match="does not fit its model"):
        load(path)


def test_a_memory_reaches_the_kernel_in_its_own_types_or_not_at_all(tmp_path):
    (stream := MODELS["anomaly_score"]().stream()).predict(X[:50])
    stream.save(path := tmp_path / "state")
    saved, memory = modelfile.read(path), stream._memory
    narrow = memory._replace(drift=memory.drift.astype("f4"), gaps=memory.gaps.astype("f2"))
    modelfile.write(path, replace(saved, memories={"": narrow}))
    assert (load(path)._memory.drift.dtype, load(path)._memory.gaps.dtype) == ("f8", "f8")
    modelfile.write(path, replace(saved, memories={"": memory._replace(state=memory.state * np.nan)}))
    with pytest.raises(EchowellError, match="not finite"):
        load(path)


@pytest.mark.parametrize("name", ["learning", "episode"])
def test_stored_streams_go_on_as_they_did(name):
    folder = Path(__file__).parents[1] / "fixtures" / "models"
    method, arguments, result = json.loads((folder / f"{name}.state.next").read_text())
    assert_allclose(getattr(load(folder / f"{name}.state"), method)(*arguments), result, rtol=1e-7)
