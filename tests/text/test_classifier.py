import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from echowell import EchowellError, Reservoir, TextClassifier, load
from echowell.text.embeddings.words import HashEmbedding

TEXTS = [
    *("my dog barks", "the cat sleeps", "a horse runs", "feed the rabbit"),
    *("bake some bread", "a bowl of soup", "pasta with cheese", "eat an apple"),
    *("rain all day", "a cold wind", "snow is falling", "sunny and warm"),
]
LABELS = ["animal"] * 4 + ["food"] * 4 + ["weather"] * 4
ODD_TEXTS = ["", " \t\n", "👩‍🎨✅", "\ud800", "a\udfffb", "\0", "中文 עברית हिन्दी", "[SEP]", "x" * 50_000]


@pytest.fixture(scope="module", params=["hash", "auto"])
def model(request):
    if request.param == "auto":
        request.getfixturevalue("minilm")
    return TextClassifier(embedding=request.param, reservoir=Reservoir(100), random_state=0).fit(
        TEXTS, LABELS
    )


def hashed(**settings):
    return TextClassifier(**{"embedding": "hash", "reservoir": Reservoir(30), "random_state": 0} | settings)


def test_any_string_gets_a_finite_prediction(model):
    probabilities = model.predict_proba([*ODD_TEXTS, "the dog and the soup. " * 120])
    assert np.isfinite(probabilities).all()
    assert_allclose(probabilities.sum(axis=1), 1)


def test_any_string_can_be_learnt_from():
    texts = [*ODD_TEXTS, "word " * 100_000]
    assert np.isfinite(hashed().fit(texts, np.arange(10) % 2).predict_proba(texts)).all()
    assert_allclose(hashed().fit(["", ""], ["a", "b"]).predict_proba([""]), [[0.5, 0.5]])


def test_a_result_does_not_depend_on_its_batch(model, monkeypatch):
    texts = [*TEXTS, "", "the wind " * 30]
    alone = np.concatenate([model.decision_function([text]) for text in texts])
    assert_allclose(model.decision_function(texts[::-1]), alone[::-1], atol=1e-4)
    monkeypatch.setattr("echowell.text.batch.SHARD_CHARACTERS", 40)
    assert_allclose(model.decision_function(texts), alone, atol=1e-4)


def test_probabilities_agree_with_predict(model):
    texts = TEXTS + ODD_TEXTS[:-1]
    probabilities = model.predict_proba(texts)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(texts))
    assert_array_equal(probabilities.argsort(), model.decision_function(texts).argsort())


def test_no_texts_give_no_predictions(model):
    assert (model.predict([]).shape, model.predict_proba([]).shape) == ((0,), (0, 3))


def test_the_default_embedding_knows_words_that_training_never_saw(minilm, tmp_path):
    model = TextClassifier(reservoir=Reservoir(300), random_state=0).fit(TEXTS, LABELS)
    model.save(tmp_path / "model")
    loaded, texts = load(tmp_path / "model"), ["puppies", "pizza", "thunderstorms"]
    assert loaded.predict(texts).tolist() == ["animal", "food", "weather"]
    assert loaded.embedding_ == "Xenova/all-MiniLM-L6-v2"
    assert_array_equal(loaded.predict_proba(texts), model.predict_proba(texts))


def test_without_a_reservoir_it_is_weighted_ridge_on_mean_vectors():
    def means(texts):
        return [vectors.mean(axis=0, dtype=float) for vectors in HashEmbedding().embed(texts).sequences()]

    weights, texts = np.arange(1, 13), ["the dog eats soup", "warm rain"]
    model = hashed(reservoir="passthrough", ngrams=False, ridge=2.0).fit(TEXTS, LABELS, sample_weight=weights)
    ridge = Ridge(2.0).fit(means(TEXTS), np.repeat(np.eye(3), 4, axis=0), weights)
    assert_allclose(model.decision_function(texts), ridge.predict(means(texts)), atol=1e-9)


def test_the_reservoir_reads_word_order():
    texts, labels = ["dog bites man", "man bites dog"] * 3, [0, 1] * 3
    assert hashed().fit(texts, labels).predict(["a man bites dog", "a dog bites man"]).tolist() == [1, 0]


def test_the_order_and_container_of_the_training_rows_make_no_difference():
    expected = hashed().fit(TEXTS, LABELS).decision_function(TEXTS)
    for form in list, iter, np.array, pd.DataFrame, lambda values: pd.Series(values, dtype="category"):
        model = hashed().fit(form(TEXTS[::-1]), form(LABELS[::-1]))
        assert_allclose(model.decision_function(form(TEXTS)), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("a text", r"for one text, pass \[text\]"),
        (np.array("a text"), r"for one text, pass \[text\]"),
        ({"text": TEXTS}, "texts must be a list of strings"),
        (pd.Series(["a", None]), r'texts\[1\] must be a string \(use "" for a missing text\)'),
        ([b"a", b"b"], r"texts\[0\] must be a string"),
    ],
)
def test_what_is_not_texts_is_named_and_spoils_nothing(texts, message):
    model = hashed().fit(TEXTS, LABELS)
    expected = model.predict_proba(TEXTS)
    for call in model.predict, lambda texts: model.fit(texts, LABELS):
        with pytest.raises(EchowellError, match=message):
            call(texts)
    assert_array_equal(model.predict_proba(TEXTS), expected)


def test_scoring_against_labels_of_another_kind_is_refused():
    with pytest.raises(EchowellError, match="every label must be of the same kind"):
        hashed().fit(TEXTS[:2], [0, 1]).score(TEXTS[:2], ["0", "1"])
