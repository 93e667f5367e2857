"""What would flatter a text model, or make its answer depend on chance, does not."""

import numpy as np
import pandas as pd
import pytest

from echowell import Data, EchowellError, Reservoir, TextClassifier, tune


def hashed():
    return TextClassifier(embedding="hash", reservoir=Reservoir(50), random_state=0)


def nonsense(count, seed):
    rng = np.random.default_rng(seed)
    return [" ".join(f"w{each}" for each in rng.integers(300, size=7)) for _ in range(count)]


def test_replies_and_forwards_are_held_out_with_their_originals():
    texts, labels = nonsense(200, 0), np.random.default_rng(1).integers(2, size=200)
    copies = [*texts, *(f"Re: {each}" for each in texts), *(f"FWD: RE: {each}!" for each in texts)]
    model = hashed().fit(copies, np.tile(labels, 3))
    assert model.held_out_accuracy_ < 0.7
    assert model.predict_proba(nonsense(100, 2)).max(axis=1).mean() < 0.7


def test_tune_keeps_near_copies_together():
    texts, labels = nonsense(200, 0), np.random.default_rng(1).integers(2, size=200)
    model = tune(hashed(), [*texts, *(f"Re: {each}" for each in texts)], np.tile(labels, 2), trials=1)
    assert model.tuning_.best.score < 0.68


@pytest.mark.parametrize("columns", [["id", "text"], ["id", "text", "shop"]])
def test_rows_are_forgotten_whatever_was_left_out_of_them(columns):
    frame = pd.DataFrame({"id": range(60), "text": nonsense(60, 0), "shop": ["x", "y", "z"] * 20})[columns]
    model = hashed().set_params(updatable=True).fit(frame, np.array(["a", "b"] * 30))
    assert model.forget(frame[:2], ["a", "b"]).n_samples_seen_ == 58


def test_classes_that_differ_in_case_stay_apart_in_later_files():
    frame = pd.DataFrame({"text": nonsense(30, 0), "label": ["A", "a", "b"] * 10})
    model = hashed().fit(frame.text, frame.label)
    assert model.score(frame.to_csv(index=False).encode()) == model.score(frame.text, frame.label) > 0.9


def test_texts_that_always_recur_may_come_again():
    frame = pd.DataFrame({"text": nonsense(20, 0), "label": ["a", "b"] * 10})
    model = hashed().set_params(updatable=True).fit(Data(pd.concat([frame] * 5)))
    assert model.partial_fit(Data(frame)).n_samples_seen_ == 120


def test_counters_and_dates_are_learnt_only_if_they_are_named():
    days, prices = pd.date_range("2024-01-01", periods=40), np.random.default_rng(0).random(40)
    columns = {"ticket_id": range(0, 120, 3), "n": range(5, 45), "created": days, "price": prices}
    frame, labels = pd.DataFrame({"text": nonsense(40, 0), **columns}), [0] * 20 + [1] * 20
    assert list(hashed().fit(frame, labels).columns_) == ["text", "price"]
    named = Data(frame, text_column="text", feature_column="n")
    assert list(hashed().fit(named, labels).columns_) == ["text", "n"]


def test_sets_that_dask_has_made_strings_are_refused():
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(pd.DataFrame({"text": nonsense(8, 0), "tags": [["a"], ["a", "b"]] * 4}), 2)
    with pytest.raises(EchowellError, match="convert-string"):
        hashed().fit(frame.text, frame.tags)


@pytest.mark.usefixtures("minilm")
def test_an_answer_in_int8_depends_on_its_text_alone():
    texts = [f"my {a} and {b}" for a in ("refund", "parcel", "card") for b in ("order", "password")]
    model = TextClassifier(precision="int8", reservoir=Reservoir(30)).fit(texts, [0, 1] * 3)
    alone = np.vstack([model.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(model.predict_proba(texts), alone, atol=1e-4)
