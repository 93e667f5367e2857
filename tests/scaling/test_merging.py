import pickle

import numpy as np
import pytest

from echowell import EchowellError, ESNRegressor, Reservoir, load, merge


def joined(shards):
    return [[item for shard in shards for item in shard[column]] for column in (0, 1)]


@pytest.mark.parametrize("ridge", [0.5, 1e-7, "auto"])
@pytest.mark.parametrize(
    "sizes", [(9, 8, 5), (900, 800, 700), (2100, 40, 2200)], ids=["rows", "rows to statistics", "statistics"]
)
@pytest.mark.slow
def test_shards_with_other_labels_merge_into_the_single_fit(fixed, corpus, assert_same, sizes, ridge):
    shards = [corpus(size, own, seed=size) for size, own in zip(sizes, ["bc", "d", "ab"], strict=True)]
    models = [fixed(updatable=True, ridge=ridge).fit(*shard) for shard in shards]
    before, expected = pickle.dumps(models), fixed(ridge=ridge).fit(*joined(shards))
    assert_same(merge(models), expected)
    assert_same(merge(reversed(models)), expected)
    assert pickle.dumps(models) == before


@pytest.mark.parametrize("rows", [40, 2100])
def test_saved_shards_with_ngrams_merge_and_learn_further(fixed, corpus, assert_same, tmp_path, rows):
    shards = [corpus(rows, "ab"), corpus(rows, "bc", seed=1), corpus(30, "cd", seed=2)]
    for name, shard in zip("01", shards, strict=False):
        fixed(updatable=True, ngrams=True).fit(*shard).save(tmp_path / name)
    model = merge(load(tmp_path / name) for name in "01").partial_fit(*shards[2])
    assert model.ngram_share_ > 0
    assert_same(model, fixed(updatable=True, ngrams=True).fit(*joined(shards)))


def test_sets_of_labels_and_validation_data_merge(fixed, corpus, assert_same):
    def sets(rows, classes, seed):
        texts, labels = corpus(rows, classes, seed)
        return texts, [
            {label, "z"} if "w1" in text else {label} for text, label in zip(texts, labels, strict=True)
        ]

    shards, checks = [sets(80, "ab", 0), sets(80, "bc", 1)], [sets(40, "ab", 2), sets(40, "bc", 3)]
    models = [
        fixed(updatable=True).fit(*shard, validation_data=own)
        for shard, own in zip(shards, checks, strict=True)
    ]
    assert_same(merge(models), fixed().fit(*joined(shards), validation_data=joined(checks)))


def test_one_model_merges_into_itself(fixed, corpus, assert_same):
    model = fixed(updatable=True).fit(*corpus(30))
    assert_same(merge([model]), model)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"random_state": 1}, r"random_state \(1 against 0\)"),
        ({"reservoir": Reservoir(31)}, r"units \(31 against 30\)"),
        ({"reservoir": Reservoir(30, spectral_radius=0.7)}, "spectral_radius"),
        ({"reservoir": Reservoir(30, leak_rate=np.linspace(0.1, 1, 30))}, "leak"),
        ({"reservoir": Reservoir(30, input_weights=np.ones((30, 256)))}, "input"),
        ({"reservoir": [Reservoir(30), Reservoir(4)]}, "the number of reservoirs"),
        ({"reservoir": "passthrough"}, "the number of reservoirs"),
        ({"pooling": "last"}, "pooling"),
        ({"bidirectional": True}, "bidirectional"),
        ({"max_tokens": 3}, "max_tokens"),
        ({"ngrams": True}, "ngrams"),
        ({"ridge": 2.0}, "ridge"),
        ({"class_weight": {"a": 2}}, "class_weight"),
    ],
)
def test_a_difference_is_named(fixed, corpus, settings, named):
    texts, labels = corpus(36)
    models = [fixed(updatable=True, **own) for own in ({}, {}, settings)]
    for at, model in enumerate(models):
        model.fit(texts[at * 12 :][:12], labels[at * 12 :][:12])
    with pytest.raises(
        EchowellError, match=f"model 3 cannot be merged with model 1: they differ in .*{named}"
    ):
        merge(models)


def test_word_vectors_are_known_by_their_content(fixed, tmp_path):
    def fitted(name, content):
        (tmp_path / name).write_text(content)
        return fixed(embedding=tmp_path / name, updatable=True).fit(["good", "bad"], [1, 0])

    here, there = (fitted(name, "good 1 0\nbad 0 1\n") for name in ("here.txt", "there.txt"))
    assert merge([here, there]).predict(["bad", "good"]).tolist() == [0, 1]
    with pytest.raises(EchowellError, match="differ in the embedding's digest"):
        merge([here, fitted("other.txt", "good 0 1\nbad 1 0\n")])


def test_tables_merge_only_if_their_columns_are_coded_alike(fixed, corpus):
    texts, labels = corpus(60)
    rows = [{"text": text, "amount": at**2} for at, text in enumerate(texts)]
    first = fixed(updatable=True).fit(rows[:30], labels[:30])
    with pytest.raises(EchowellError, match=r"differ in .*the columns' values.*like="):
        merge([first, fixed(updatable=True).fit(rows[30:], labels[30:])])
    assert merge([first, fixed(updatable=True).fit(rows[30:], labels[30:], like=first)]).n_samples_seen_ == 60


def test_what_cannot_be_merged(fixed, corpus, monkeypatch):
    texts, labels = corpus(12)

    def fitted(labels, **settings):
        return fixed(updatable=True, **settings).fit(texts, labels)

    model = fitted(labels)
    monkeypatch.setattr("echowell.core.targets.MOST_CLASSES", 4)
    for models, message in (
        ([], "no models"),
        (model, "must be a list of fitted TextClassifiers"),
        ([model, ESNRegressor()], "model 2 is a ESNRegressor"),
        ([model, fixed().fit(texts, labels)], "model 2 kept no statistics"),
        ([model, fitted([{label} for label in labels])], "the form of the labels"),
        ([model, fitted([0, 1] * 6)], "of the same kind"),
        ([model, fitted(["x", "y"] * 6)], "over 4 classes"),
        ([model, fitted(labels, ridge=0).set_params(ridge=0.5)], "a ridge below 1e-06"),
    ):
        with pytest.raises(EchowellError, match=message):
            merge(models)


def test_the_command_line_merges_shards_that_began_alike(cli, corpus, write_csv, assert_same):
    shards = [corpus(60, "ab"), corpus(60, "bc", seed=1)]
    for name, shard in zip(("one", "two", "all"), [*shards, joined(shards)], strict=True):
        write_csv(f"{name}.csv", *shard)
    settings = "--embedding hash --units 30 --no-ngrams --ridge 0.5 --seed 3"
    cli(f"train all.csv -o all {settings}")
    cli(f"train one.csv -o one --updatable {settings}")
    cli("train two.csv -o two --like one")
    result = cli("merge one two -o both --json").json
    assert (result["train_rows"], result["classes"]) == (120, ["a", "b", "c"])
    assert_same(load("both"), load("all"))
    assert "would count twice" in cli("merge one ./one -o twice", fails=True).err
    assert "model 2 kept no statistics" in cli("merge one all -o twice", fails=True).err
