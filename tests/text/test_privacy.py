"""What a model file does not reveal of one person."""

from dataclasses import replace

import numpy as np
import pytest

from echowell import EchowellError, TextRegressor, load, merge
from echowell.text.embeddings.ngrams import present

TEXTS = [f"{start} {end}" for start in ("my pin is lost", "write to me") for end in ("now", "please", "soon")]


def lacks(model, text, without):
    """Whether the model has none of the n-grams that only `text` has."""
    own = np.setdiff1d(present([text]).indices, present(without).indices)
    return len(own) and not np.isin(own, model._fitted.ngrams.buckets).any()


@pytest.mark.parametrize("secret", ["4821", "DE89-abcd-3704", "erika.muster@clinic.example", "٤٨٢١"])
def test_no_ngram_of_one_texts_number_or_address_is_kept(small, secret):
    texts, labels = [*TEXTS, f"my pin is {secret} thanks", "error 404 now", "error 404"], [0, 1, 1] * 3
    for model in small(), TextRegressor(embedding="hash"):
        model.fit(texts, labels)
        assert lacks(model, texts[6], [*TEXTS, "thanks"])
        assert not lacks(model, "404", TEXTS)
        assert not lacks(model, "thanks", TEXTS)


@pytest.fixture
def people(topics):
    texts, labels = topics(60)
    rows = [{"text": text, "who": f"user{at // 20}", "pay": 100 + at} for at, text in enumerate(texts)]
    rows[1]["who"] = "erika"
    rows[2]["who"] = rows[3]["who"] = "max"
    rows[4]["pay"] = 987654
    return rows, labels


def test_a_category_of_one_row_is_never_stored(small, people, tmp_path):
    rows, labels = people
    small(updatable=True).fit(rows, labels).save(tmp_path / "model")
    assert b"erika" not in (tmp_path / "model").read_bytes()
    assert load(tmp_path / "model").forget(rows[1:2], labels[1:2]).n_samples_seen_ == 59


def test_forget_refuses_to_leave_a_value_that_only_those_rows_had(small, people):
    rows, labels = people
    model = small(updatable=True).fit(rows, labels).forget(rows[2:3], labels[2:3])
    for at, value in (3, "'max' of column 'who'"), (4, "987654.0 of column 'pay'"):
        with pytest.raises(EchowellError, match=f"{value} would stay in the model: train it again"):
            model.forget([rows[at]], [labels[at]])
    assert model.n_samples_seen_ == 59


def test_without_a_ledger_no_stored_value_is_taken_to_be_shared(small, people):
    rows, labels = people
    model = small(updatable=True).fit(rows, labels)
    model._statistics = replace(model._statistics, ledger=None)
    with pytest.raises(EchowellError, match="train it again"):
        model.forget(rows[2:3], labels[2:3])


def test_a_large_model_knows_each_row_even_without_ngrams(small, topics):
    texts, labels = topics(3000)
    parts = slice(2900), slice(2900, None)
    model = merge(small(updatable=True, ngrams=False).fit(texts[part], labels[part]) for part in parts)
    for text in (f"unseen {number}" for number in range(40)):
        with pytest.raises(EchowellError, match=f"never learnt '{text}'"):
            model.forget([text], ["a"])
    model.forget(texts[2880:2920], labels[2880:2920])
    for at in range(2880, 2920):
        with pytest.raises(EchowellError, match="never learnt"):
            model.forget([texts[at]], [labels[at]])
