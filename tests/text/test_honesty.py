"""What would flatter a text model, or make its answer depend on chance, does not."""

import numpy as np
import pandas as pd
import pytest

from echowell import Data, EchowellError, Reservoir, TextClassifier, load, merge, tune
from echowell.readout import row_summary


def hashed():
    return TextClassifier(embedding="hash", reservoir=Reservoir(50), random_state=0)


def nonsense(count, seed):
    rng = np.random.default_rng(seed)
    return [" ".join(f"w{each}" for each in rng.integers(300, size=7)) for _ in range(count)]


@pytest.mark.parametrize(
    "forms",
    [
        ("Re: {}", "FWD: RE: {}!"),
        ("[EXTERNAL] {}", "RE: [Ticket #123] {}"),
        ("Any news?\n> {}", "Thanks.\n\nOn Monday, Bob wrote:\n> Any news?\n> Ann wrote:\n> > {}"),
        ("See below\n--- Forwarded message ---\nFrom: Ann\nTo: Bob\n\n{}", "{}\n\nSent from my phone"),
    ],
)
def test_replies_and_forwards_are_held_out_with_their_originals(forms):
    texts, labels = nonsense(200, 0), np.random.default_rng(1).integers(2, size=200)
    copies = [form.format(each) for form in ("{}", *forms) for each in texts]
    model = hashed().fit(copies, np.tile(labels, 3))
    assert model.held_out_accuracy_ < 0.7
    assert model.predict_proba(nonsense(100, 2)).max(axis=1).mean() < 0.7


@pytest.mark.parametrize("how", ["update", "forget", "merge", "later copies"])
def test_near_copies_stay_together_as_a_model_changes(how, tmp_path):
    texts, labels = nonsense(200, 0), np.random.default_rng(1).integers(2, size=200)
    replies, model = [f"Re: {each}" for each in texts], hashed().set_params(updatable=True)
    model.fit(*((texts, labels) if how in ("merge", "later copies") else (texts + replies, [*labels] * 2)))
    model.save(tmp_path / "m.esn")
    model = {
        "update": lambda own: own.partial_fit(nonsense(4, 3), [0, 1] * 2),
        "forget": lambda own: own.forget(texts[:4], labels[:4]),
        "merge": lambda own: merge([own, hashed().set_params(updatable=True).fit(replies, labels)]),
        "later copies": lambda own: own.partial_fit(replies, labels),
    }[how](load(tmp_path / "m.esn"))
    assert model.n_samples_seen_ == {"update": 404, "forget": 396}.get(how, 400)
    assert model.held_out_accuracy_ < 0.7
    assert model.predict_proba(nonsense(100, 2)).max(axis=1).mean() < 0.7


def test_near_copies_are_held_out_of_more_rows_than_a_model_keeps(monkeypatch):
    monkeypatch.setattr(row_summary, "KEPT_ROWS", 400)
    texts, labels = nonsense(400, 0), np.random.default_rng(1).integers(2, size=400)
    model = hashed().set_params(updatable=True, ridge=1.0, direct=False).fit(texts, labels)
    model.partial_fit([f"Re: {each}" for each in texts], labels)
    assert (model.n_samples_seen_, model.held_out_accuracy_ < 0.7) == (800, True)
    with pytest.raises(EchowellError, match=r"near copies.*validation_data"):
        model.partial_fit(
            [mark + each for mark in ("Fwd: ", "AW: ", "WG: ") for each in texts], [*labels] * 3
        )


def test_a_model_is_not_merged_with_its_own_copy():
    texts, labels = nonsense(30, 0), [0, 1] * 15
    first, second = (hashed().set_params(updatable=True).fit(texts[at:], labels[at:]) for at in (0, 2))
    with pytest.raises(EchowellError, match="model 2 are already learnt"):
        merge([first, second])


def test_rows_that_were_learnt_are_left_out_of_a_score(cli):
    labels = np.random.default_rng(1).choice(["a", "b"], 100)
    frame = pd.DataFrame({"text": nonsense(100, 0), "label": labels})
    frame[:60].to_csv("train.csv", index=False)
    pd.concat([frame[60:], frame[:20], frame[20:30].assign(text="Re: " + frame.text)]).to_csv("test.csv")
    result = cli("train train.csv --test test.csv -o m.esn --embedding hash --json").json
    model, test = load("m.esn"), pd.read_csv("test.csv")
    assert (result["rows"], result["learnt_rows"]) == (40, 30)
    assert result["accuracy"] == model.score(frame.text[60:], labels[60:]) < result["accuracy_of_all_rows"]
    assert result["accuracy_of_all_rows"] == model.score(test.text, test.label)
    assert (
        "30 rows were learnt from, and 40 are new"
        in cli("evaluate m.esn test.csv --trained-on train.csv").out
    )
    updatable = hashed().set_params(updatable=True).fit(frame[:60])
    assert updatable.evaluate(frame[::-1])["accuracy"] == updatable.score(frame[60:])


def test_validation_rows_that_are_learnt_do_not_judge():
    texts, labels = nonsense(100, 0), np.random.default_rng(1).integers(2, size=100)

    def fitted(start):
        return hashed().fit(texts[:60], labels[:60], validation_data=(texts[start:], labels[start:]))

    np.testing.assert_allclose(fitted(0).predict_proba(texts), fitted(60).predict_proba(texts), atol=1e-4)


@pytest.mark.usefixtures("minilm")
def test_an_english_model_is_unsure_of_a_language_that_it_has_not_learnt():
    things, faults = ("invoice", "parcel", "card", "order"), ("is late", "is wrong", "never came", "was lost")
    texts, labels = [f"my {thing} {fault}" for thing in things for fault in faults], np.repeat(things, 4)
    new = ["Die Rechnung ist falsch", "Wo ist meine Sendung", "посылка не пришла", "What is amitriptyline ?"]
    model = TextClassifier(reservoir=Reservoir(30), random_state=0, updatable=True).fit(texts, labels)
    assert [each is None for each in model.answer(new).json()["predictions"]] == [True, True, True, False]
    assert model.novelty(new[:3]).min() > 0.95
    assert model.answer(new, max_novelty=1).json()["predictions"] == model.predict(new).tolist()
    model.partial_fit([*texts[:8], "Meine Rechnung ist falsch"], [*labels[:8], "invoice"])
    assert model.answer(new[:1]).json()["predictions"] == ["invoice"]


def test_tune_keeps_near_copies_together():
    texts, labels = nonsense(200, 0), np.random.default_rng(1).integers(2, size=200)
    model = tune(hashed(), [*texts, *(f"Re: {each}" for each in texts)], np.tile(labels, 2), trials=1)
    assert model.tuning_.best.score < 0.68


@pytest.mark.parametrize("columns", [["id", "text"], ["id", "text", "shop"]])
def test_rows_are_forgotten_whatever_was_left_out_of_them(columns):
    frame = pd.DataFrame({"id": range(60), "text": nonsense(60, 0), "shop": ["x", "y", "z"] * 20})[columns]
    model = hashed().set_params(updatable=True).fit(frame, np.array(["a", "b"] * 30))
    assert model.forget(frame[:2], ["a", "b"]).n_samples_seen_ == 58


def test_rows_are_forgotten_from_a_table_that_has_groups():
    frame = pd.DataFrame({"text": nonsense(160, 0), "label": ["a", "b"] * 80, "who": np.arange(160) // 4})
    model = hashed().set_params(updatable=True).fit(Data(frame, group_column="who"))
    assert model.forget(Data(frame[:40], group_column="who")).n_samples_seen_ == 120
    assert model.forget(Data(frame[40:44], group_column="who")).n_samples_seen_ == 116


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
    assert list(hashed().fit(frame.to_dict("records"), labels).columns_) == ["text", "price"]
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
