"""Each flag of `train` gives the model that its argument gives in Python."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from echowell import Reservoir, TextClassifier, load

WORDS = {"tea": "green leaf pot cup", "wine": "red grape cork cup", "soup": "hot leek pot bowl"}
LABELS = ["tea"] * 30 + ["wine"] * 20 + ["soup"] * 10
TEXTS = [" ".join(np.random.default_rng(row).choice(WORDS[own].split(), 5)) for row, own in enumerate(LABELS)]
WEIGHTS, GROUPS = [1 + row % 3 for row in range(60)], [f"thread{row % 10}" for row in range(60)]
SMALL = "--embedding hash --units 20 --text-column text --label-column label"


def write(name, rows=slice(None), labels=LABELS):
    lines = [",".join(map(str, row)) for row in zip(TEXTS, labels, WEIGHTS, GROUPS, strict=True)]
    Path(name).write_text("\n".join(["text,label,importance,thread", *lines[rows]]))


def small(**settings):
    return TextClassifier(embedding="hash", reservoir=Reservoir(20), random_state=0, **settings)


def scores(model):
    return model.decision_function(TEXTS)


@pytest.mark.parametrize(
    ("flags", "settings", "call"),
    [
        ("--weight-column importance", {}, {"sample_weight": WEIGHTS}),
        ("--group-column thread", {}, {"groups": GROUPS}),
        (
            "--validation part.csv",
            {},
            {"validation_data": ([f"{each} too" for each in TEXTS[::4]], LABELS[::4])},
        ),
        ("--balanced", {"class_weight": "balanced"}, {}),
        ("--max-tokens 2", {"max_tokens": 2}, {}),
        ("--no-ngrams", {"ngrams": False}, {}),
        ("--ridge 7", {"ridge": 7}, {}),
    ],
)
def test_a_flag_is_its_argument(cli, flags, settings, call):
    write("all.csv")
    Path("part.csv").write_text("text,label\n" + "".join(map("{} too,{}\n".format, TEXTS[::4], LABELS[::4])))
    cli(f"train all.csv -o model.esn {SMALL} {flags}")
    expected = scores(small(**settings).fit(TEXTS, LABELS, **call))
    assert_allclose(scores(load("model.esn")), expected, atol=1e-5)
    assert np.abs(expected - scores(small().fit(TEXTS, LABELS))).max() > 1e-3


def test_an_update_with_a_new_label_is_one_fit_on_all_rows(cli):
    write("old.csv", slice(50))
    write("new.csv", slice(50, None))
    cli(f"train old.csv -o model.esn {SMALL} --updatable --no-ngrams --ridge 1")
    cli("train new.csv --update model.esn")
    assert_allclose(
        scores(load("model.esn")), scores(small(ngrams=False, ridge=1).fit(TEXTS, LABELS)), atol=1e-4
    )


def test_a_model_that_is_not_updatable_says_so_and_stays(cli):
    write("all.csv")
    cli(f"train all.csv -o model.esn {SMALL}")
    before = Path("model.esn").read_bytes()
    assert "--updatable" in cli("train all.csv --update model.esn", fails=True).err
    assert Path("model.esn").read_bytes() == before


def test_several_labels_in_a_cell(cli):
    sets = [{label, "hot"} if "pot" in text else {label} for text, label in zip(TEXTS, LABELS, strict=True)]
    write("all.csv", labels=["|".join(sorted(own)) for own in sets])
    cli(f"train all.csv -o model.esn {SMALL} --label-separator |")
    predicted = cli("predict model.esn all.csv").out.splitlines()
    assert [set(line.split("|")) - {""} for line in predicted] == small().fit(TEXTS, sets).predict(TEXTS)


def test_the_fast_preset(cli, minilm):
    write("all.csv")
    cli("train all.csv -o model.esn --preset fast --text-column text --label-column label")
    facts = cli("info model.esn --json").json
    assert (facts["embedding"].split(":")[0], facts["units"]) == ("static", 400)


def test_a_second_run_with_the_cache_skips_the_encoder(cli, minilm, monkeypatch):
    write("all.csv")
    command = "train all.csv -o model.esn --units 20 --cache kept --text-column text --label-column label"
    cli(command)
    monkeypatch.setattr("echowell.text.embeddings.onnx_encoder._Runtime.encode", None)
    cli(f"{command} --seed 1")
    assert load("model.esn").random_state == 1


def test_like_does_not_replace_its_model(cli):
    write("all.csv")
    cli(f"train all.csv -o model.esn {SMALL} --updatable")
    assert "use --update" in cli("train all.csv --like model.esn -o ./model.esn", fails=True).err


def test_labels_are_printed_as_they_are(cli):
    write("all.csv", labels=[f"@{label}" for label in LABELS])
    report = cli(f"train all.csv -o model.esn --json {SMALL}").json
    assert report["held_out_accuracy"] == cli("info model.esn --json").json["held_out_accuracy"]
    assert cli("predict model.esn all.csv").out.splitlines() == load("model.esn").predict(TEXTS).tolist()
    assert cli("predict model.esn all.csv --probabilities").out.startswith("prediction,")
