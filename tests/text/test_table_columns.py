import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from echowell import EchowellError, Reservoir, TextClassifier, TextRegressor, labelling, load, merge

FILLER = [f"word{number}" for number in range(30)]
KINDS = {"subject": "text", "body": "text", "channel": "category", "amount": "number"}


def tickets(rows=200, seed=0):
    """Either the subject or the body says "refund". Nothing else depends on anything."""
    random = np.random.default_rng(seed)
    in_subject = random.random(rows) < 0.5
    subject, body = (
        [" ".join([*random.choice(FILLER, 3), *["refund"] * int(has)]) for has in where]
        for where in (in_subject, ~in_subject)
    )
    channel, amount = random.choice(["mail", "chat", "phone"], rows), random.lognormal(3, 2, rows).round(2)
    return pd.DataFrame({"subject": subject, "body": body, "channel": channel, "amount": amount})


def small(kind=TextClassifier, **settings):
    return kind(embedding="hash", reservoir=Reservoir(30), random_state=0, **settings)


RULES = {
    "which column has the word": lambda frame: frame.subject.str.contains("refund"),
    "a category": lambda frame: frame.channel == "chat",
    "a band of a skewed number": lambda frame: frame.amount.between(5, 80),
}


@pytest.mark.parametrize("rule", RULES)
def test_every_kind_of_column_is_learnt_from(rule):
    train, test = tickets(400), tickets(seed=1)
    model = small().fit(train, RULES[rule](train))
    assert model.columns_ == KINDS
    assert model.score(test, RULES[rule](test)) > 0.9


@pytest.fixture(scope="module")
def fitted():
    frame = tickets()
    frame.loc[::7, "subject"], frame.loc[::5, "channel"], frame.loc[::3, "amount"] = None, None, np.nan
    return small(updatable=True).fit(frame, frame.channel == "chat"), frame


def test_columns_are_matched_by_name_in_any_container(fitted, tmp_path):
    model, frame = fitted
    expected = model.predict_proba(frame)
    model.save(tmp_path / "model")
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    shouted = frame.assign(channel=frame.channel.str.upper(), id=range(len(frame)))
    for table in frame[frame.columns[::-1]], rows, pl.DataFrame(rows), shouted:
        np.testing.assert_allclose(load(tmp_path / "model").predict_proba(table), expected, atol=1e-5)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(frame), expected)


def test_new_levels_and_wild_numbers_give_tame_answers(fitted):
    model, frame = fitted
    odd = frame[:3].assign(channel="fax", amount=[1e300, np.inf, frame.amount.max()], subject="", body=None)
    scores = model.decision_function(odd)
    np.testing.assert_allclose(scores, scores[0], atol=1e-5)


@pytest.mark.parametrize("max_tokens", [None, 2])
@pytest.mark.parametrize("embedding", ["hash", "auto"])
def test_an_explanation_names_the_columns_and_adds_up(embedding, max_tokens, minilm):
    frame = tickets(40)
    model = small(max_tokens=max_tokens).set_params(embedding=embedding).fit(frame, frame.channel == "chat")
    row = {"subject": "late refund", "body": "", "channel": "chat", "amount": 12}
    parts = dict(model.explain(row, True))
    assert list(parts) == [
        *("subject: late", "subject: refund", "subject and body: likeness", "channel: chat", "amount: 12")
    ]
    assert sum(parts.values()) == pytest.approx(model.decision_function([row])[0], abs=1e-4)
    assert max(parts, key=parts.get) == "channel: chat"
    assert model.explain(frame.iloc[3]) == model.explain(frame[3:4])


def test_tables_merge_forget_and_are_audited(fitted):
    model, frame = fitted
    more = tickets(50, seed=2)
    other = small(updatable=True).fit(more, more.channel == "chat", like=model)
    both = merge([model, other])
    assert both.n_samples_seen_ == 250
    both.forget(more[more.columns[::-1]], more.channel == "chat")
    np.testing.assert_allclose(both.predict_proba(frame), model.predict_proba(frame), atol=1e-3)

    labels = (more.channel == "chat").to_numpy(copy=True)
    labels[7] ^= True
    assert labelling.suspects(small(), more, labels).row[0] == 7
    assert len(labelling.suggest(model, more, 5)) == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="body"), "no column 'body'.*'subject', 'body', 'channel'"),
        (lambda frame: frame.body.tolist(), "single text"),
        (lambda frame: frame.assign(amount="lots"), "'amount' must hold numbers; got 'lots'"),
    ],
)
def test_the_wrong_columns_are_named(fitted, change, message):
    with pytest.raises(EchowellError, match=message):
        fitted[0].predict(change(fitted[1]))


def test_what_cannot_be_a_table_of_texts_is_refused():
    frame = tickets(30)
    with pytest.raises(EchowellError, match="'channel' holds the labels"):
        small().fit(frame, frame.channel)
    with pytest.raises(EchowellError, match="'amount' must hold numbers; got 'about 5'"):
        small().fit(frame.assign(amount=["about 5", *frame.amount[1:]]), frame.channel == "chat")
    with pytest.raises(EchowellError, match="no column of texts"):
        small().fit(np.ones((30, 2)), frame.channel)


def test_a_model_of_one_column_finds_it_in_a_frame():
    frame = tickets(30)
    for texts in frame.subject, frame[["subject"]]:
        model = small().fit(texts, frame.channel)
        assert (model.predict_proba(frame) == model.predict_proba(frame.subject.tolist())).all()


def test_the_features_work_in_a_column_transformer():
    train, test = tickets(), tickets(seed=1)
    columns = ColumnTransformer([("text", small(), "subject"), ("amount", "passthrough", ["amount"])])
    rule = RULES["which column has the word"]
    pipeline = make_pipeline(columns, LogisticRegression(max_iter=2000)).fit(train, rule(train))
    assert pipeline.score(test, rule(test)) > 0.95
    assert len(columns.get_feature_names_out()) == columns.transform(test).shape[1]


def test_the_readout_weighs_the_features():
    frame = tickets(60)
    model = small(TextRegressor, ngrams=False).fit(frame, np.log(frame.amount))
    predicted = model.transform(frame) @ model.coef_ + model.intercept_
    np.testing.assert_allclose(predicted, model.predict(frame), rtol=1e-4, atol=1e-2)


def test_a_dask_frame_is_a_table_too(fitted):
    import dask.dataframe

    model, frame = fitted
    parts = dask.dataframe.from_pandas(frame.assign(label=frame.channel == "chat"), npartitions=3)
    sharded = small(updatable=True).fit(parts[list(KINDS)], parts.label)
    np.testing.assert_allclose(sharded.predict_proba(frame), model.predict_proba(frame), atol=1e-3)
    assert model.predict(parts).compute().tolist() == model.predict(frame).tolist()


def test_the_command_line_reads_the_same_columns(cli):
    train, test = (each.assign(label=RULES["a category"](each)) for each in (tickets(), tickets(50, seed=1)))
    train.to_csv("train.csv", sep=";", decimal=",", index=False)
    test[test.columns[::-1]].rename(columns=str.upper).to_csv("test.csv", index=False)
    flags = "--text-column subject --text-column body --feature-column channel --feature-column amount"
    run = cli(f"train train.csv -o m --embedding hash --units 30 {flags} --test test.csv --json")
    assert run.json["understood"]["columns"] == KINDS | {"label": "label"}
    assert run.json["accuracy"] == cli("evaluate m test.csv --json").json["accuracy"] == 1
    answers = cli("predict m test.csv --probabilities --explain --json").json
    np.testing.assert_allclose(answers["probabilities"], load("m").predict_proba(test), atol=1e-5)
    assert answers["explanations"][0][0][0].startswith("subject: ")
    assert "labels may be wrong" in cli(f"audit train.csv --embedding hash --units 30 {flags}").err

    test.assign(amount=[*test.amount[:3], "#REF!", *test.amount[4:]]).to_csv("slip.csv", index=False)
    assert "line 5" in cli(f"train slip.csv -o other {flags}", fails=True).err
    test.drop(columns="amount").to_csv("less.csv", index=False)
    assert "the column 'amount', which is not" in cli("predict m less.csv", fails=True).err
    assert (
        "two things" in cli("train train.csv -o m --text-column body --feature-column label", fails=True).err
    )
