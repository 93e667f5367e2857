import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from echowell import EchowellError, EchowellWarning, Reservoir, TextClassifier, load, merge
from echowell.readout import row_summary

EXACT = {"ngrams": False, "ridge": 0.01, "reservoir": Reservoir(30, dtype="float64")}


@pytest.fixture(params=["rows", "statistics"])
def regime(request, monkeypatch):
    """Whether a summary keeps every row, or sums and a sample."""
    if request.param == "statistics":
        monkeypatch.setattr(row_summary, "SAMPLE_ROWS", 20)
        monkeypatch.setattr(row_summary, "KEPT_ROWS", 25)
        monkeypatch.setattr(row_summary.Sample.head, "__defaults__", (20,))
    return request.param


def tagged(rows, seed=0):
    rng = np.random.default_rng(seed)
    sets = [{tag for tag in "abc" if rng.random() < 0.4} for _ in range(rows)]
    return [
        " ".join(rng.permutation([*sorted(own), f"w{row % 7}", f"v{row % 11}"]))
        for row, own in enumerate(sets)
    ], sets


def copies(count=40, seed=0):
    """Each text comes five times with one word changed, and its label is a toss of a coin."""
    rng = np.random.default_rng(seed)
    stems = [" ".join(f"w{n}" for n in rng.integers(10**6, size=6)) for _ in range(count)]
    texts = [f"{stem} v{copy}" for stem in stems for copy in range(5)]
    return texts, np.repeat(rng.permutation(count) % 2, 5), np.repeat(np.arange(count), 5)


def test_sets_and_a_matrix_are_the_same_labels(small, tmp_path):
    (texts, sets), (new, expected) = tagged(120), tagged(40, seed=1)
    model = small().fit(texts, sets)
    assert model.multilabel_
    assert model.predict(new) == expected
    assert model.score(new, [*expected[:-1], expected[-1] ^ {"a"}]) == 39 / 40
    probabilities = model.predict_proba(new)
    assert [set(model.classes_[row >= 0.5]) for row in probabilities] == expected
    matrix = np.array([[tag in own for tag in "abc"] for own in sets])
    probabilities = small(ngrams=False).fit(texts, sets).predict_proba(new)
    for form in matrix, matrix.astype(int).tolist(), csr_array(matrix), pd.DataFrame(matrix):
        other = small(ngrams=False).fit(texts, form)
        assert_allclose(other.predict_proba(new), probabilities, atol=1e-6)
        assert_array_equal(other.predict(new), probabilities >= 0.5)
        assert other.score(texts, form) == (other.predict(texts) == matrix).all(axis=1).mean()
    for form in list(map(list, sets)), list(map(tuple, sets)), pd.Series(list(map(list, sets))):
        assert small(ngrams=False).fit(texts, form).classes_.tolist() == ["a", "b", "c"]
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").predict(new) == expected


def test_a_label_that_every_text_has_or_that_none_has(small):
    texts, sets = tagged(60)
    model = small().fit(texts, np.array([[1, 0, "a" in own] for own in sets]))
    assert model.predict(["a w1 v1", "b w1 v1"]).tolist() == [[1, 0, 1], [1, 0, 0]]
    only = small().fit(texts, [own & {"a"} for own in sets])
    assert only.predict(["a w1 v1", "b w1 v1"]) == [{"a"}, set()]


def test_a_weight_is_so_many_copies(small, topics, regime):
    (texts, labels), weights = topics(60), np.arange(60) % 4
    weighted = small(**EXACT).fit(texts, labels, weights)
    copied = small(**EXACT).fit(np.repeat(texts, weights), np.repeat(labels, weights))
    assert_allclose(weighted.predict_proba(texts), copied.predict_proba(texts), atol=1e-5)


@pytest.mark.parametrize("updatable", [False, True])
def test_rows_of_no_weight_and_the_unit_of_weight_make_no_difference(small, topics, updatable):
    texts, labels = topics(45)
    expected = small(updatable=updatable).fit(texts, labels).predict_proba(texts)
    for unit in 1e-4, 1e4:
        model = small(updatable=updatable).fit([*texts, "a0 a1"], [*labels, "b"], [unit] * 45 + [0])
        assert_allclose(model.predict_proba(texts), expected, atol=2e-3)


def test_class_weights_are_weights_of_rows(small, topics):
    texts, labels = topics(48, "aaab")
    expected = small().fit(texts, labels, [2 / 3, 2 / 3, 2 / 3, 2] * 12).predict_proba(texts)
    for setting in "balanced", {"a": 2 / 3, "b": 2}:
        assert_allclose(
            small(class_weight=setting).fit(texts, labels).predict_proba(texts), expected, atol=1e-4
        )


def test_class_weights_turn_a_doubtful_text(small):
    texts, labels = ["so so"] * 8 + ["good", "bad"], ["yes"] * 5 + ["no"] * 3 + ["yes", "no"]
    assert small().fit(texts, labels).predict(["so so"]) == "yes"
    assert small(class_weight={"no": 4}).fit(texts, labels).predict(["so so"]) == "no"


@pytest.mark.parametrize("updatable", [False, True])
def test_groups_and_validation_data_see_through_rows_that_leak(small, updatable):
    (texts, labels, groups), (new, truth, _) = copies(100), copies(40, seed=1)

    def fitted(**how):
        model = small(updatable=updatable).fit(texts, labels, **how)
        return model.held_out_accuracy_, model.predict_proba(new).max(axis=1).mean()

    assert fitted()[0] > 0.95
    for how in {"groups": groups}, {"validation_data": (new, truth)}:
        accuracy, confidence = fitted(**how)
        assert accuracy < 0.75
        assert confidence < 0.65


@pytest.mark.parametrize("updatable", [False, True])
def test_copies_of_a_text_are_held_out_together(small, updatable, regime, monkeypatch):
    monkeypatch.setattr("echowell.text.batch.SHARD_ROWS", 70)
    texts, labels, _ = copies(60)
    model = small(updatable=updatable).fit(texts[::5] * 4, np.tile(labels[::5], 4))
    assert model.held_out_accuracy_ < 0.75


def test_held_groups_are_learnt_from_in_the_end_and_validation_data_is_not(small, topics, regime):
    (texts, labels), (new, truth) = topics(60), topics(30, "abcd", seed=1)
    expected = small(**EXACT).fit(texts, labels).decision_function(new)
    grouped = small(**EXACT).fit(texts, labels, groups=np.arange(60) // 4)
    assert_allclose(grouped.decision_function(new), expected, atol=1e-7)
    validated = small(**EXACT).fit(texts, labels, validation_data=(new, truth))
    assert_allclose(validated.decision_function(new), expected, atol=1e-7)
    assert validated.held_out_accuracy_ == pytest.approx(validated.score(new, truth))


def test_the_top_labels(small, topics):
    texts, labels = topics(45)
    model = small().fit(texts, labels)
    probabilities = model.predict_proba(texts[:3])
    for top, row in zip(model.predict_top(texts[:3], k=2), probabilities, strict=True):
        assert top == sorted(zip("abc", row, strict=True), key=lambda pair: -pair[1])[:2]
    assert len(model.predict_top(texts[:1], k=9)[0]) == 3
    sure, unsure = model.predict_top(["a0 a1 a2", ""], threshold=0.9)
    assert ([label for label, _ in sure], unsure) == (["a"], [])
    for setting in {"k": 0}, {"threshold": 1.5}, {"threshold": "high"}:
        with pytest.raises(EchowellError, match=next(iter(setting))):
            model.predict_top(texts, **setting)


@pytest.mark.parametrize("ridge", [0.01, 1e-8])
def test_updates_with_new_labels_equal_one_fit(small, topics, regime, ridge, tmp_path):
    parts = [topics(10, "m"), topics(50, "mz", seed=1), topics(1, "a", seed=2), topics(40, "azp", seed=3)]
    settings, model = EXACT | {"ridge": ridge}, None
    for texts, labels in parts:
        model = small(**settings) if model is None else load(tmp_path / "model")
        model.partial_fit(texts, labels, np.arange(len(texts)) + 1).save(tmp_path / "model")
    assert (model._statistics.summary.statistics is None) == (regime == "rows")
    texts, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    whole = small(**settings).fit(
        texts, labels, np.concatenate([np.arange(len(own)) + 1 for own, _ in parts])
    )
    assert model.classes_.tolist() == ["a", "m", "p", "z"]
    assert_allclose(model.decision_function(texts), whole.decision_function(texts), atol=1e-6)
    assert_allclose(model.predict_proba(texts), whole.predict_proba(texts), atol=1e-3)


def test_updates_with_ngrams_and_sets_equal_one_updatable_fit(small, regime):
    texts, sets = tagged(90)
    sets[:40] = [own - {"a"} for own in sets[:40]]
    model = small().partial_fit(texts[:40], sets[:40]).partial_fit(texts[40:], sets[40:])
    whole = small(updatable=True).fit(texts, sets)
    assert_allclose(model.predict_proba(texts), whole.predict_proba(texts), atol=1e-3)


def test_labels_that_look_like_ids(small, topics):
    with pytest.raises(EchowellError, match="300 classes for 300 rows: check that they are not ids"):
        small().fit(topics(300)[0], range(300))
    with pytest.warns(EchowellWarning, match="30 classes for 30 rows"):
        model = small().fit(texts := topics(30)[0], range(30))
    assert model.predict(texts).tolist() == list(range(30))


@pytest.mark.parametrize(
    "pair", [(False, True), (-1, 2**63 + 1), (0.5, 2.0), ("007", "NA"), ("a", "a\0")], ids=str
)
def test_labels_come_back_as_given(small, pair):
    model = small(ngrams=False).partial_fit(["dog"], pair[:1]).partial_fit(["cat"], pair[1:])
    assert list(map(repr, model.predict(["dog", "cat"]).tolist())) == list(map(repr, pair))


TEXTS, LABELS = ["a dog", "a cat", "rain", "snow"], ["x", "x", "y", "y"]


@pytest.mark.parametrize(
    ("settings", "call", "message"),
    [
        ({}, {"X": [], "y": []}, "texts is empty"),
        ({}, {"y": LABELS[:3]}, "3 labels for 4 rows"),
        ({}, {"y": ["x", None, "y", "y"]}, r"labels\[1\]"),
        ({}, {"y": [0, 1, np.nan, 1]}, r"labels\[2\]"),
        ({}, {"y": ["x", 1, "y", "y"]}, "of the same kind"),
        ({}, {"y": [{"x"}, {None}, {"y"}, {"y"}]}, r"labels\[1\]"),
        ({}, {"y": np.full((4, 2), 2)}, "a matrix of 0 and 1"),
        ({}, {"y": pd.Series([[1, 0, 0]] * 4)}, r"for rows of 0 and 1, give np\.array"),
        ({}, {"sample_weight": [1, 1, 1]}, "sample_weight"),
        ({}, {"sample_weight": [1, 1, -1, 1]}, "sample_weight"),
        ({}, {"sample_weight": [1, 1, np.inf, 1]}, "sample_weight"),
        ({}, {"sample_weight": [0, 0, 0, 0]}, "sample_weight"),
        ({"class_weight": {"x": 0, "y": 0}}, {}, "leave no row"),
        ({"class_weight": {"x": -2}}, {}, r"class_weight\['x'\]"),
        ({"class_weight": "even"}, {}, "class_weight"),
        ({"ridge": -1}, {}, "ridge"),
        ({"ngrams": 2}, {}, "ngrams"),
        ({"device": "tpu"}, {}, "device"),
    ],
)
@pytest.mark.parametrize("regime", ["statistics"], indirect=True)
@pytest.mark.slow
def test_a_bad_call_is_named_and_spoils_nothing(small, regime, topics, settings, call, message):
    texts, labels = topics(40, "xy")
    model = small(updatable=True, ngrams=False).fit(texts, labels)
    usual, expected = model.get_params(deep=False), model.predict_proba(texts)
    for method in model.fit, model.partial_fit:
        model.set_params(**settings)
        with pytest.raises(EchowellError, match=message):
            method(**{"X": TEXTS, "y": LABELS} | call)
    assert_array_equal(model.set_params(**usual).predict_proba(texts), expected)
    clean = small(updatable=True, ngrams=False).fit(texts, labels).partial_fit(TEXTS, LABELS)
    assert_array_equal(model.partial_fit(TEXTS, LABELS).predict_proba(texts), clean.predict_proba(texts))


@pytest.mark.parametrize(
    ("settings", "call", "message"),
    [
        ({}, {"y": ["x"] * 4}, "only one class"),
        ({}, {"y": [set()] * 4}, "every set of labels is empty"),
        ({}, {"groups": [1, 1, 1, 1]}, "only one value"),
        ({}, {"groups": [1, 2, 3]}, "3 groups for 4 rows"),
        ({}, {"groups": [1, 2, 3, 4], "validation_data": (TEXTS, LABELS)}, "not both"),
        ({}, {"validation_data": (TEXTS, [0, 0, 1, 1])}, "validation_data has no row"),
        ({}, {"validation_data": ([], [])}, "validation_data has no row"),
        ({"preset": "best"}, {}, "preset"),
        ({"pooling": "median"}, {}, "pooling"),
        ({"max_tokens": 0}, {}, "max_tokens"),
        ({"layer": 2}, {}, "are for encoders"),
    ],
)
def test_a_bad_fit_is_named(small, settings, call, message):
    with pytest.raises(EchowellError, match=message):
        small(**settings).fit(**{"X": TEXTS, "y": LABELS} | call)


def test_an_update_that_cannot_be_made(small):
    with pytest.raises(EchowellError, match="updatable=True"):
        small(ngrams=False).fit(TEXTS, LABELS).partial_fit(TEXTS, LABELS)
    model = small(ngrams=False).partial_fit(TEXTS, LABELS)
    with pytest.raises(EchowellError, match="cannot learn sets"):
        model.partial_fit(["fog"], [{"x", "y"}])
    with pytest.raises(EchowellError, match="of the same kind"):
        model.partial_fit(["fog"], [1])


def test_a_weight_for_an_unknown_class_is_refused_unless_that_class_may_come(small, topics):
    texts, labels = topics(40, "xy")
    with pytest.raises(EchowellError, match="class_weight names 'z'"):
        small(class_weight={"z": 2}).fit(texts, labels)
    model = small(class_weight={"z": 2}, updatable=True).fit(texts, labels)
    assert list(model.partial_fit(*topics(10, "z")).classes_) == ["x", "y", "z"]


def test_validation_rows_are_given_up_when_a_new_label_comes(small, topics):
    old, new = topics(60, "ab"), topics(90, "abc", seed=1)
    model = small(updatable=True).fit(*old, validation_data=topics(60, "abc", seed=2))
    with pytest.warns(EchowellWarning, match="validation rows lack the new labels"):
        merged = merge([model, small(updatable=True).fit(*new)])
    with pytest.warns(EchowellWarning, match="validation rows lack the new labels"):
        model.partial_fit(*new)
    expected = small(updatable=True).fit(*old).partial_fit(*new).predict_proba(new[0])
    for each in model, merged:
        assert_allclose(each.predict_proba(new[0]), expected, atol=1e-3)


@pytest.mark.parametrize("own_group", range(5))
def test_a_label_that_lies_in_one_group_is_predicted_where_it_belongs(small, topics, own_group):
    texts, labels = topics(300, "abc")
    groups = [own_group if label == "c" else row % 5 for row, label in enumerate(labels)]
    model = small().fit(texts, [{label} for label in labels], groups=groups)
    texts, labels = topics(150, "abc", seed=1)
    assert model.score(texts, [{label} for label in labels]) > 0.9


def test_groups_that_are_the_labels_cannot_be_held_out(small, topics):
    texts, labels = topics(90, "abc")
    with pytest.warns(EchowellWarning, match="share no label"):
        model = small().fit(texts, labels, groups=labels)
    assert model.held_out_accuracy_ == pytest.approx(small().fit(texts, labels).held_out_accuracy_, abs=0.02)


def test_ids_are_counted_among_the_labels_that_rows_have(small, topics):
    texts, _ = topics(256)
    assert len(small().partial_fit(texts, np.arange(256) % 20, classes=np.arange(300)).classes_) == 300
    with pytest.raises(EchowellError, match="256 classes for 256 rows"):
        small().fit(texts, [{row} for row in range(256)])


@pytest.mark.parametrize("copies", [20, 2000])
@pytest.mark.parametrize("shares", [[0.75], [0.8, 0.3], [0.7, 0.3] * 5], ids=len)
def test_identical_texts_get_the_frequencies_of_their_labels(shares, copies):
    texts = [f"text{number}" for number in range(len(shares))]
    labels = [row >= share * copies for share in shares for row in range(copies)]
    model = TextClassifier(embedding="hash", reservoir=Reservoir(20), random_state=0)
    model.fit(np.repeat(texts, copies), labels)
    np.testing.assert_allclose(model.predict_proba(texts)[:, 0], shares, atol=0.06)
