"""Forgetting rows equals never having learnt them."""

from pathlib import Path

import numpy as np
import pytest

from echowell import EchowellError, Reservoir, load, merge

OLD = Path(__file__).parents[1] / "fixtures" / "models" / "text_updatable.esn"
# With few rows a model keeps them all. With many it keeps sums, and a sample.
SIZES = pytest.mark.parametrize("rows", [90, 2700])


@pytest.fixture
def fit(small):
    return lambda *data, **settings: small(**{"updatable": True, "ridge": 0.1} | settings).fit(*data)


@pytest.fixture
def data(topics):
    def make(rows, classes="abc"):
        texts, labels = topics(rows, classes)
        return [f"{text} number{row}" for row, text in enumerate(texts)], labels

    return make


def assert_alike(model, expected, texts):
    assert model.classes_.tolist() == expected.classes_.tolist()
    assert model.n_samples_seen_ == expected.n_samples_seen_
    for method in "decision_function", "predict_proba":
        assert getattr(model, method)(texts) == pytest.approx(getattr(expected, method)(texts), abs=1e-4)


@SIZES
@pytest.mark.parametrize("settings", [{}, {"ridge": 1e-7, "ngrams": False}])
@pytest.mark.slow
def test_forgetting_equals_never_having_learnt(fit, data, rows, settings, tmp_path):
    texts, labels = data(rows)
    labels[:20] = ["c"] * 20
    settings = settings | {"reservoir": Reservoir(30, input_scaling=0.1, dtype="float64")}
    fit(texts, labels, **settings).save(tmp_path / "model")
    model = load(tmp_path / "model").forget(texts[:30], labels[:30])
    assert_alike(model, fit(texts[30:], labels[30:], **settings), texts[:60])


@SIZES
def test_a_label_is_corrected_and_its_last_row_takes_it_away(fit, data, rows):
    texts, labels = data(rows)
    model = fit(texts, ["ab"] * 25 + labels[25:])
    model.forget(texts[:25], ["ab"] * 25).partial_fit(texts[:25], labels[:25])
    assert_alike(model, fit(texts, labels), texts[:60])


def test_weights_copies_and_tags(fit, data):
    texts, labels = data(60)
    tags, weights = (
        [{label, "x"} if row % 2 else {label} for row, label in enumerate(labels)],
        np.arange(1.0, 61),
    )
    model = fit([*texts, *texts[:3]], [*tags, set(), {"x"}, {"y"}], [*weights, 0.3, 5, 7])
    assert_alike(
        model.forget(texts[:3], [set(), {"x"}, {"y"}], [0.3, 5, 7]), fit(texts, tags, weights), texts
    )


@SIZES
def test_the_file_keeps_no_hash_or_features_of_a_forgotten_text(small, data, rows, tmp_path):
    def traces(model):
        model.save(tmp_path / "model")
        kept = load(tmp_path / "model")._statistics
        return {*kept.summary.sample.keys, *kept.validation.keys}, set(kept.summary.counts.indices)

    texts, labels = data(rows)
    others = [f"{text} too" for text in texts[30:40]]
    both = texts[25:30] + others, labels[25:40]
    model = small(updatable=True).fit(texts[30:], labels[30:], validation_data=both)
    model.partial_fit(texts[:30], labels[:30])
    never = small(updatable=True).fit(texts[30:], labels[30:], validation_data=(others, labels[30:40]))
    (keys, ngrams), expected = traces(model.forget(texts[:30], labels[:30])), traces(never)
    assert keys <= expected[0]
    assert ngrams == expected[1]


@SIZES
def test_rows_that_were_never_learnt_change_nothing(fit, data, rows):
    texts, labels = data(rows)
    model = fit(texts, labels)
    before = model.predict_proba(texts[:9])
    wrong = [(texts[0], "b"), (texts[1], "b"), *((f"unseen {number}", "a") for number in range(12))]
    for text, label in wrong:
        with pytest.raises(EchowellError, match=f"never learnt '{text[:20]}.* with this label"):
            model.forget([texts[1], text], [labels[1], label])
    with pytest.raises(EchowellError, match="never learnt the label 'z'"):
        model.forget(texts[:1], ["z"])
    with pytest.raises(EchowellError, match="too few rows would be left"):
        model.forget(texts, labels)
    assert (model.predict_proba(texts[:9]) == before).all()
    assert model.n_samples_seen_ == rows


def test_every_row_can_still_be_forgotten_after_others_and_a_merge(fit, data):
    texts, labels = data(3400)
    model = fit(texts[:3000], labels[:3000]).forget(texts[:1000], labels[:1000])
    model = merge([model, fit(texts[3000:], labels[3000:])]).forget(texts[1000:2900], labels[1000:2900])
    assert model.n_samples_seen_ == 500


def test_only_an_updatable_model_forgets(small, data):
    with pytest.raises(EchowellError, match="updatable=True"):
        small().fit(*data(9)).forget(["a"], ["a"])


def test_a_released_model_forgets():
    model = load(OLD)
    label, rows = model.classes_.tolist()[0], model.n_samples_seen_
    model.partial_fit(["one more"], [label]).forget(["one more"], [label])
    assert model.n_samples_seen_ == rows
