import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from echowell import Reservoir
from echowell.text import ngram_fitting
from echowell.text.embeddings import ngrams, words
from echowell.text.model import restricted
from echowell.text.ngram_fitting import commonest

WORD = 2**64 - 1
AWKWARD = st.lists(st.sampled_from([*"aBßé\u0301中_1 \n\x1c\xa0.\0\ud800😀½", "word"])).map("".join)


def mixed(value):
    value = (value + 0x9E3779B97F4A7C15) & WORD
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & WORD
    value = (value ^ value >> 27) * 0x94D049BB133111EB & WORD
    return value ^ value >> 31


def plain_buckets(text, max_tokens):
    def token(codes):
        return sum(mixed((place << 21) + code) for place, code in enumerate(codes)) & WORD

    def then(earlier, later):
        return mixed(mixed(earlier) + later)

    spelt = [list(map(ord, word)) for word in words.split(text)[:max_tokens]]
    tokens = list(map(token, [[ngrams.BOUNDARY], *spelt, [ngrams.BOUNDARY]]))
    found = [mixed(each) for each in tokens[1:]]
    found += [mixed(WORD - token(codes[:4])) for codes in spelt if len(codes) >= 4]
    found += [then(*tokens[start : start + 2]) for start in range(len(tokens) - 1)]
    found += [then(then(*tokens[start : start + 2]), tokens[start + 2]) for start in range(len(tokens) - 2)]
    return sorted({each >> 40 for each in found})


@settings(max_examples=50, deadline=None, database=None, derandomize=True)
@given(st.lists(AWKWARD, max_size=4), st.none() | st.integers(1, 4))
@example(["", "Don\u2019t stop, don't STOP stopping", " ", "हिन्दी ﬁne 中文ok"], None)
def test_the_hashes_are_those_of_plain_python(texts, max_tokens):
    matrix = ngrams.present(texts, max_tokens)
    assert [matrix[[row]].indices.tolist() for row in range(len(texts))] == [
        plain_buckets(text, max_tokens) for text in texts
    ]
    assert (matrix.data == 1).all()


def test_the_vocabulary_keeps_the_commonest_that_fit(monkeypatch):
    monkeypatch.setattr("echowell.text.ngram_fitting.MOST_WEIGHTS", 6)
    totals = np.array([9, 0, 1, 40, 2, 5, 6, 3])
    assert commonest(np.arange(8), totals, classes=2).tolist() == [0, 3, 6]
    assert commonest(np.arange(8), totals, classes=3).tolist() == [0, 3]


def test_the_readout_is_weighted_ridge_on_vectors_of_length_one(small, topics, monkeypatch):
    monkeypatch.setattr("echowell.readout.algebra.TOLERANCE", 1e-6)
    monkeypatch.setattr("echowell.text.batch.SHARD_ROWS", 16)
    monkeypatch.setattr(ngram_fitting, "RIDGE", 0.7)
    (texts, labels), weights = topics(45), np.random.default_rng(0).uniform(0.2, 5, 45)
    model = small().fit(texts, labels, weights)
    fitted, new = model._fitted.ngrams, topics(9, seed=1)[0]

    def vectors(texts):
        table = restricted(ngrams.present(texts), fitted.buckets).toarray() * fitted.scales.astype(float)
        return table / np.linalg.norm(table, axis=1, keepdims=True)

    ridge = Ridge(0.7).fit(vectors(texts), np.tile(np.eye(3), (15, 1)), weights / weights.mean())
    share = fitted.intercept.sum()
    assert_allclose(fitted.scores(ngrams.present(new)), ridge.predict(vectors(new)) * share, atol=1e-4)


@pytest.mark.parametrize("updatable", [False, True])
def test_their_share_is_large_where_the_reservoir_is_too_small(small, topics, updatable):
    texts, labels = topics(300)
    model = small(reservoir=Reservoir(2), updatable=updatable).fit(texts, labels)
    assert model.ngram_share_ > 0.7
    assert model.score(*topics(60, seed=1)) > 0.9


def test_their_share_is_small_where_no_word_comes_twice(small, tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(300) % 2
    texts = [f"{number:03}" for number in range(300)]
    rows = rng.normal(size=(300, 4)) + 2 * labels[:, None]
    (tmp_path / "v.txt").write_text(
        "\n".join(" ".join([t, *map(str, r)]) for t, r in zip(texts, rows, strict=True))
    )
    model = small(embedding=str(tmp_path / "v.txt")).fit(texts[:240], labels[:240])
    assert model.ngram_share_ < 0.3
    assert model.score(texts[240:], labels[240:]) > 0.9
