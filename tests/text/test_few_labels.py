import warnings
from types import SimpleNamespace

import numpy as np
import pytest

from echowell import EchowellError, EchowellWarning, Reservoir, TextClassifier, load
from echowell.readout.row_summary import Sample, Summary
from echowell.text.embeddings import open_embedding
from echowell.text.ledger import Split
from echowell.text.solving import _means_head, meanings, respelt

pytestmark = pytest.mark.usefixtures("minilm")

DESCRIPTIONS = {"a": "charges, invoices and refunds", "b": "passwords and logging in", "c": "late parcels"}
NEW = ["I was billed twice", "I am locked out of my account", "Where is my delivery?"]
GERMAN = [
    "Meine Rechnung ist leider falsch",
    "Ich kann mich nicht anmelden",
    "Wann kommt mein Paket endlich?",
]
JAPANESE = [
    "請求書の金額が間違っているようなので確認してください",
    "パスワードを忘れてしまいログインできません",
]


def small(**settings):
    return TextClassifier(reservoir=Reservoir(30), random_state=0, **settings)


def test_descriptions_alone_give_a_first_model_that_can_go_on_learning(tmp_path):
    with pytest.warns(EchowellWarning, match="uncalibrated"):
        small(label_descriptions=DESCRIPTIONS).fit([], []).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.predict(NEW).tolist() == ["a", "b", "c"]
    assert (model.held_out_accuracy_, model.describe()["calibrated"]) == (None, False)
    assert model.partial_fit(NEW, ["a", "b", "c"]).n_samples_seen_ == 3


def test_a_described_label_with_no_rows_can_still_be_predicted():
    texts = ["Refund me", "My invoice is wrong", "Reset my password", "I cannot sign in"]
    with pytest.warns(EchowellWarning, match="'c', which no row has"):
        model = small(label_descriptions=DESCRIPTIONS).fit(texts, ["a", "a", "b", "b"])
    assert model.predict(["My parcel is very late"]).tolist() == ["c"]


@pytest.mark.parametrize(
    ("labels", "keys"),
    [
        (["billing", "sign_in", "late_parcel"], ["Billing", "Sign in ", "LATE-PARCEL"]),
        ([-1, 0, 1], ["-1", "0", "1.0"]),
        (["1", "2", "3"], [1, 2, 3]),
    ],
)
def test_a_description_finds_its_label_in_another_spelling(labels, keys):
    exact, other = (
        small(label_descriptions=dict(zip(own, DESCRIPTIONS.values(), strict=True))).fit(
            ["x", "y", "z"], labels
        )
        for own in (labels, keys)
    )
    assert other.predict(NEW).tolist() == labels
    np.testing.assert_array_equal(other.predict_proba(NEW), exact.predict_proba(NEW))


def test_labels_that_differ_only_in_spelling_keep_their_own_descriptions():
    described = {"US": "the country", "us": "ourselves", "Us": "either", "C-": "a grade"}
    assert respelt(described, ["us", "US", "C"]) == described


def test_names_decide_what_the_rows_leave_open():
    texts, labels = ["first example", "second example", "third example"], ["sports", "cooking", "finance"]
    new = ["The striker scored twice", "Fry the onions in butter", "Shares fell on Monday"]
    assert small().fit(texts, labels).predict(new).tolist() == labels
    blind = small(label_descriptions=False).fit(texts, labels).decision_function(new)
    np.testing.assert_allclose(blind, small().fit(texts, [2, 0, 1]).decision_function(new), atol=1e-5)


def test_only_names_that_are_words_have_a_meaning():
    assert meanings(np.array(["ORDER_STATUS", "lostCard", "7"]), {}) == ["order status", "lost card", ""]
    assert meanings(np.array(["LABEL_0", "LABEL_1"]), {"LABEL_1": "spam"}) == ["", "spam"]


@pytest.mark.parametrize("descriptions", [{"a": "same", "b": "same"}, {"a": "alone"}, {"a": 1}, "words"])
def test_descriptions_that_tell_nothing_apart_are_refused(descriptions):
    with pytest.raises(EchowellError, match="label_descriptions"):
        small(label_descriptions=descriptions).fit([], [])


def test_the_class_means_leave_a_row_out_exactly():
    random = np.random.default_rng(0)
    features, targets, weights = (
        random.normal(size=(9, 5)),
        np.eye(3)[np.arange(9) % 3],
        random.random(9) + 0.5,
    )

    space = SimpleNamespace(means=np.arange(5), size=5)

    def means(rows):
        """The head of these rows, and their root mean square distance from their centre."""
        sample = Sample(np.arange(9)[rows], features[rows], targets[rows], weights[rows], None)
        summary = Summary.of(len(sample), sample, counted=False, tiny_ridge=False)
        head = _means_head(summary, Split(summary, summary, sample, True), space, np.zeros((3, 5)))
        return head, np.sqrt(np.cov(features[rows].T, aweights=weights[rows], bias=True).trace())

    whole, whole_spread = means(slice(None))
    for row, scores in enumerate(whole.scores):
        rest, spread = means(np.arange(9) != row)
        np.testing.assert_allclose(scores, rest.model(features[[row]])[0] * spread / whole_spread, atol=1e-3)


def test_the_middle_layers_of_the_export_are_those_of_the_original():
    pytest.importorskip("torch")
    export = open_embedding("auto", with_middle=True)
    vectors = np.hsplit(export.embed(NEW).values, 3)
    for own, layer in zip(vectors, (6, *export.middle), strict=True):
        np.testing.assert_allclose(own, open_embedding("auto", layer=layer).embed(NEW).values, atol=1e-3)


@pytest.mark.parametrize("preset", ["default", "fast"])
@pytest.mark.parametrize("texts", [GERMAN, JAPANESE])
@pytest.mark.slow
def test_an_english_preset_gives_way_for_another_language(preset, texts):
    model = small(preset=preset).fit(texts, range(len(texts)))
    assert model.describe()["embedding"].endswith("multilingual-MiniLM-L12-v2")


@pytest.mark.parametrize(("german", "is_multilingual"), [(1, False), (6, True)])
@pytest.mark.slow
def test_a_fifth_of_the_texts_are_enough(german, is_multilingual):
    texts = [f"{(GERMAN if at < german else NEW)[at % 3]} {at}" for at in range(30)]
    model = small(preset="fast").fit(texts, [0, 1, 2] * 10)
    assert ("multilingual" in model.describe()["embedding"]) == is_multilingual


@pytest.mark.slow
def test_english_jargon_and_other_embeddings_pass_in_silence():
    jargon = [
        "@netops the VPN gateway drops packets #outage http://example.com/x",
        "Metformin lowers blood sugar",
    ]
    with warnings.catch_warnings(action="error"):
        small().fit([*jargon, *NEW], [0, 1, 0, 1, 0])
        terms = ["Atrial fibrillation", "Acute pancreatitis", "Deep vein thrombosis", "Otitis externa"]
        assert "multilingual" not in small().fit(terms, [0, 1, 0, 1]).describe()["embedding"]
        small(embedding="hash").fit(GERMAN, [0, 1, 0])


def test_int8_is_close_to_float32_and_travels_in_a_bundle(tmp_path):
    exact, rough = (open_embedding("auto", precision=each, with_middle=True) for each in ("float32", "int8"))
    first, second = (each.embed(NEW).values.ravel() for each in (exact, rough))
    assert 0.95 < first @ second / np.linalg.norm(first) / np.linalg.norm(second) < 0.9999
    model = small(precision="int8").fit(NEW, ["a", "b", "c"])
    model.save(tmp_path / "model", bundle=True)
    assert (tmp_path / "model").stat().st_size < 30e6
    np.testing.assert_allclose(load(tmp_path / "model").predict_proba(NEW), model.predict_proba(NEW))
    for settings in {"layer": 2}, {"embedding": "hash"}:
        with pytest.raises(EchowellError, match="precision"):
            small(precision="int8", **settings).fit(NEW, [0, 1, 0])


@pytest.mark.parametrize("header", ["label;description", "Intent;Meaning"])
def test_the_command_line_takes_descriptions_with_or_without_rows(cli, tmp_path, header):
    (tmp_path / "labels.csv").write_text("\n".join([header, *map(";".join, DESCRIPTIONS.items())]))
    assert "uncalibrated" in cli("train --labels labels.csv -o m --units 30").err
    assert cli("predict m -", stdin="\n".join(NEW).encode()).out.split() == ["a", "b", "c"]
    assert "calibrated" in cli("info m").out
    (tmp_path / "rows.csv").write_text("text,label\none,a\ntwo,b\nthree,c\n")
    cli("train rows.csv --labels labels.csv -o m --units 30")
    assert load("m").predict(NEW).tolist() == ["a", "b", "c"]
