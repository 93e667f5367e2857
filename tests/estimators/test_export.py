import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from c_programs import MAIN, WARNINGS, build, outputs, run, with_gaps
from numpy.testing import assert_allclose

from echowell import AnomalyDetector, EchowellError, ESNClassifier, ESNRegressor, Reservoir, load

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
STEPS = np.arange(1500)[:, None]
NOISE = np.random.default_rng(0).normal(0, 0.1, (1500, 3))
X = 50 + 4 * (np.sin(STEPS / [3, 7, 20]) + NOISE) + STEPS / 60 * [0, 0, 1]
LATER = with_gaps(X[900:] + 9 * (np.abs(STEPS[900:] - 1300) < 20) * [0, 1, 0])
LATER[250:258, 0] = LATER[500:507] = np.nan
X, Y = X[:900], np.column_stack([np.roll(X[:900, 0], 2), X[:900, 1] ** 2])
LABELS = np.digitize(Y[:, 0], [48, 52])
FIXED = {"leak_rate": 0.6, "input_scaling": 0.3}
DEEP = [Reservoir(9, **FIXED), *(Reservoir(7, activation=name) for name in ("relu", "sigmoid", "identity"))]


def fitted(kind, *data, **settings):
    return kind(**{"reservoir": Reservoir(30, **FIXED), "random_state": 0} | settings).fit(*data)


def text(folder):
    return (folder / "pump.h").read_text()


def assert_sizes_are_stated(folder):
    stated = re.search(r"([\d,]+) bytes of state", text(folder))[1].replace(",", "")
    assert int(stated) == pytest.approx(int(run(folder, "./main")), abs=48)


@pytest.mark.filterwarnings("ignore:the free run")
@pytest.mark.parametrize(
    ("settings", "real"),
    [
        ({"ridge": 0.1}, "float"),
        ({"ridge": 0.1, "reservoir": DEEP}, "float"),
        ({"ridge": 0.1, "reservoir": Reservoir(30, **FIXED, dtype="float32")}, "float"),
        ({"reservoir": "passthrough"}, "float"),
        ({"feedback": True}, "double"),
        ({"ridge": 0, "reservoir": Reservoir(30, leak_rate=1, input_scaling=1e-4)}, "double"),
    ],
)
def test_a_regressor_gives_what_its_stream_gives(settings, real, tmp_path):
    build(model := fitted(ESNRegressor, X, Y, **settings), tmp_path)
    errors = outputs(tmp_path, LATER) - model.stream().predict(LATER)
    assert (np.abs(errors) < 1e-4 * Y.std(axis=0)).all()
    assert f"typedef {real} pump_real" in text(tmp_path)
    assert_sizes_are_stated(tmp_path)


@pytest.mark.parametrize("reservoir", [Reservoir(30, **FIXED), Reservoir(9, input_scaling=[1, 1, 1])])
def test_a_classifier_gives_what_its_stream_gives(reservoir, tmp_path):
    model = fitted(ESNClassifier, X * [1, 1, 0], LABELS, reservoir=reservoir)
    model._schema = replace(model.schema_, missing=("-999", "n/a"))
    build(model, tmp_path)
    coded = np.nan_to_num(LATER, nan=-999)
    assert_allclose(outputs(tmp_path, coded), model.stream().predict_proba(LATER), atol=1e-4)
    assert_sizes_are_stated(tmp_path)


@pytest.mark.parametrize(("steps", "channels"), [(900, 3), (60, 3), (300, 1)])
@pytest.mark.slow
def test_a_detector_gives_what_its_stream_gives(steps, channels, tmp_path):
    build(model := fitted(AnomalyDetector, X[:steps, -channels:]), tmp_path)
    found, expected = outputs(tmp_path, LATER[:, -channels:]), model.stream().assess(LATER[:, -channels:])
    assert_allclose(found, np.column_stack([expected.scores, expected.blame]), atol=1e-3)
    assert_sizes_are_stated(tmp_path)


@pytest.mark.slow
def test_a_detector_knows_the_week_and_leaps_in_time(tmp_path):
    times = pd.date_range("2024-01-01", periods=1500, freq="h")
    values = (
        NOISE + 3 * ((times.hour > 8) & (times.day_of_week < 5))[:, None] * [1, 1, 0] + STEPS * [0, 0, 0.01]
    )
    model = fitted(AnomalyDetector, pd.DataFrame(values, times)[:900])
    assert model._fitted.week is not None
    build(model, tmp_path)
    kept = np.r_[900:1100, 1150:1250:10, 1250:1500]
    later, times = with_gaps(values[kept]), times[kept]
    seconds = (times - pd.Timestamp(0)).total_seconds()
    assert_allclose(
        outputs(tmp_path, later, seconds)[:, 0], model.stream().anomaly_score(later, times=times), atol=1e-3
    )
    assert_allclose(outputs(tmp_path, later)[:, 0], model.stream().anomaly_score(later), atol=1e-3)


def test_wild_readings_leave_the_state_usable(tmp_path):
    wild = np.vstack([[[3e38, -3e38, np.inf]], LATER])
    for model in fitted(ESNClassifier, X, LABELS), fitted(AnomalyDetector, X[:300]):
        build(model, tmp_path)
        assert np.isfinite(outputs(tmp_path, wild)).all()


@pytest.mark.parametrize("compiler", [("gcc", "-std=c99"), ("g++", "-std=c++11", "-xc++")])
@pytest.mark.slow
def test_models_with_odd_names_share_a_program(compiler, tmp_path):
    if not shutil.which(compiler[0]):
        pytest.skip("g++ is not installed")
    names = ['*/ "a" /* \\', "??/\nmodel_step {x} tanhf(", "°C \u202e1"]
    frame = pd.DataFrame(X, columns=names)
    fitted(ESNClassifier, frame, np.full(900, names[0]).astype(object) + (LABELS > 0).astype(str)).export(
        tmp_path / "Room.h"
    )
    fitted(AnomalyDetector, frame).export(tmp_path / "model.h")
    fitted(ESNRegressor, frame, Y, feedback=True).export(tmp_path / "flow_2.h")
    includes = "".join(f"#include <{name}.h>\n" for name in ("stdio", "Room", "model", "flow_2", "model"))
    (tmp_path / "main.c").write_text(
        includes + "int main(void) { float outputs[ROOM_OUTPUTS] = {0, 1}; puts(Room_label(outputs));"
        "for (int at = 0; at < MODEL_CHANNELS; at++) puts(flow_2_channel_name(at)); }\n"
    )
    run(tmp_path, *compiler, *WARNINGS, "-I.", "main.c", "-o", "main", "-lm")
    assert run(tmp_path, "./main") == "\n".join([names[0] + "True", *names, ""])


def test_what_cannot_be_exported_is_refused(tmp_path):
    model, path = fitted(ESNRegressor, X, Y), tmp_path / "pump.h"
    for name in "my pump.h", "2.h", "pümp.h", "pump.c", "pump", "math.h":
        with pytest.raises(EchowellError, match="cannot name a model in C"):
            model.export(tmp_path / name)
    with pytest.raises(EchowellError, match="Python function"):
        fitted(ESNRegressor, X, Y, reservoir=Reservoir(5, **FIXED, activation=np.sin)).export(path)
    with pytest.raises(EchowellError, match="subtract an offset"):
        fitted(ESNRegressor, X + 1e9, Y).export(path)
    with pytest.raises(EchowellError, match="fit it again"):
        load(Path(__file__).parents[1] / "fixtures/releases/3/detector.esn").export(path)
    path.write_text("/* My own driver. */")
    with pytest.raises(EchowellError, match="would be lost"):
        model.export(path)


@pytest.mark.parametrize("noise", [0.1, 0])
@pytest.mark.slow
def test_small_models_of_eight_channels_fit_a_small_chip(noise, tmp_path):
    """Four weeks of quarter hours give a detector all its heads."""
    times, random = pd.date_range("2024-01-01", periods=2688, freq="15min"), np.random.default_rng(0)
    values = random.normal(np.sin(np.arange(2688)[:, None] * np.pi / 48 * np.arange(1, 9)), noise)
    frame, small = pd.DataFrame(values, times), {"preset": "small", "random_state": 0}
    for model in (
        ESNRegressor(**small).fit(frame[:300], frame[:300] ** 2),
        ESNClassifier(**small).fit(frame[:300], np.arange(300) // 20 % 5),
        AnomalyDetector(**small).fit(frame),
    ):
        model.export(tmp_path / "pump.h")
        (tmp_path / "main.c").write_text(MAIN)
        run(tmp_path, "gcc", "-O1", "-c", "main.c")
        sections = dict(re.findall(r"^\.(\w+) +(\d+)", run(tmp_path, "size", "-A", "main.o"), re.MULTILINE))
        assert int(sections["rodata"]) <= 64_000
        assert int(sections["bss"]) <= 16_000


def test_the_tutorial_ends_with_a_program_that_prints_what_it_says(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/tutorials/machine.md").read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    python = [code for language, code in blocks if language == "python"]
    monkeypatch.chdir(tmp_path)
    exec(python[0] + python[-1], {})
    Path("watch.c").write_text(dict(blocks)["c"])
    command, _, printed = dict(blocks)["console"].removeprefix("$ ").partition("\n")
    assert run(tmp_path, "sh", "-c", command) == printed


def test_the_command_writes_the_same_header(cli):
    (model := fitted(AnomalyDetector, X[:100])).save("pump.esn")
    model.export("pump.h")
    expected = text(Path())
    cli("export pump.esn -o pump.h")
    assert text(Path()) == expected
    forecaster = Path(__file__).parents[1] / "fixtures/models/forecaster_direct.esn"
    assert "can be exported" in cli("export -o pump.h", str(forecaster), fails=True).err
