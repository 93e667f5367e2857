"""Suspects, suggestions, novelty, the held-out report and the threshold for tags."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_recall_fscore_support

from echowell import EchowellError, Reservoir, SequenceClassifier, labelling, load, plots
from echowell.core.novelty import fit_novelty, standardised_view

OLD = Path(__file__).parents[1] / "fixtures" / "models" / "text_hash.esn"


def waves(count, seed=0):
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    phases = np.arange(60) * (0.2 + 0.4 * labels[:, None]) + rng.uniform(0, 6, (count, 1))
    return np.sin(phases) + rng.normal(0, 0.1, (count, 60)), labels


def series_model():
    return SequenceClassifier(reservoir=Reservoir(30), random_state=0)


@pytest.mark.parametrize("rows", [300, 2700, 10_050])
@pytest.mark.slow
def test_changed_labels_are_the_first_suspects(small, topics, rows):
    texts, labels = topics(rows)
    changed = range(0, rows, rows // 10 // 3 * 3)
    given = pd.Series(labels, np.arange(rows)[::-1])
    given.iloc[changed] = "b"
    estimator = small(reservoir="passthrough")
    found = labelling.suspects(estimator, pd.Series(texts, given.index), given)
    first = found.head(len(changed))
    assert sorted(first["row"]) == list(changed)
    assert (set(first["label"]), set(first["suggested"])) == ({"b"}, {"a"})
    assert found["score"].is_monotonic_decreasing
    assert not hasattr(estimator, "classes_")


def test_every_copy_of_a_text_with_two_labels_is_a_suspect(small, topics):
    texts, labels = topics(90)
    found = labelling.suspects(small(), [*texts, f" {texts[0]}", texts[1]], [*labels, "b", "b"])
    assert found[found["conflict"]][["row", "suggested"]].to_numpy().tolist() == [[90, "a"], [0, "a"]]


def test_a_missing_tag_is_a_suspect(small, topics):
    texts, labels = topics(150)
    tags = [{label, "x"} if label == "a" else {label} for label in labels]
    tags[3] = {"a"}
    assert labelling.suspects(small(), texts, tags).iloc[0].tolist()[:3] == [3, {"a"}, {"a", "x"}]


def test_suspects_and_suggestions_among_series():
    cases, labels = waves(60)
    labels[7] = 0
    assert labelling.suspects(series_model(), cases, labels).iloc[0].tolist()[:3] == [7, 0, 1]
    pool = np.vstack([waves(30, seed=1)[0], np.sin(0.42 * np.arange(60))])
    assert 30 in labelling.suggest(series_model().fit(*waves(60)), pool, 2)


def test_suggestions_are_unsure_and_unlike_each_other(small, topics):
    model, sure = small(reservoir="passthrough").fit(*topics(300)), topics(200, seed=1)[0]
    unsure = [
        f"{theme} {theme} {theme} {number}" for theme in ("ufo", "yeti", "nessie") for number in range(10)
    ]
    pool = sure + unsure
    assert {pool[row].split()[0] for row in labelling.suggest(model, pool, 3)} == {"ufo", "yeti", "nessie"}
    assert sorted(labelling.suggest(model, iter(["x", "y", "x"]))) == [0, 1]
    assert not len(labelling.suggest(model, []))
    assert len(labelling.suggest(load(OLD), pool, 7)) == 7


def test_bad_arguments_are_named(small):
    for arguments, message in [
        (("text", ["a"], ["a"]), "estimator must be"),
        ((small(), "a text", ["a"]), "X must be"),
        ((small(), ["a", "b"], ["a"]), "1 labels for 2 rows"),
        ((small(), [], []), "empty"),
    ]:
        with pytest.raises(EchowellError, match=message):
            labelling.suspects(*arguments)


def test_novelty_is_the_share_of_known_texts_that_are_less_strange(small, topics, tmp_path, monkeypatch):
    # These words stand for ordinary ones. With its digit, each would be taken for someone's number.
    monkeypatch.setattr("echowell.text.embeddings.ngrams.PERSONAL", re.compile("(?!)"))
    small().fit(*topics(600)).save(tmp_path / "model")
    model, (known, labels) = load(tmp_path / "model"), topics(1500, seed=1)
    novelty = model.novelty(known)
    for threshold in 0.8, 0.95:
        assert (novelty > threshold).mean() == pytest.approx(1 - threshold, rel=0.5)
    strange = ["quantum flux capacitor", "zebra"]
    assert ((model.novelty(strange) > 0.99) & (model.novelty(strange) < 1)).all()
    at = novelty.argmin()
    assert model.predict([known[at], *strange], max_novelty=0.95).tolist() == [labels[at], None, None]


def test_noise_is_novel_among_series():
    model, noise = series_model().fit(*waves(100)), np.random.default_rng(0).normal(size=(20, 60))
    assert min(model.novelty(scale * noise).min() for scale in (0.1, 1, 100)) > 0.95
    assert (model.novelty(waves(200, seed=1)[0]) > 0.95).mean() < 0.12
    assert model.predict(noise[:1], max_novelty=0.95).tolist() == [None]


def test_a_released_model_has_no_report_and_keeps_its_threshold():
    model = load(OLD)
    assert (model.report_, model.coverage_, model.threshold_) == (None, None, 0.5)
    with pytest.raises(EchowellError, match="train it again"):
        model.novelty(["a"])


def test_the_report_is_that_of_the_held_out_rows(small, topics):
    texts, labels = topics(120, seed=1)
    labels[:20] = ["c"] * 20
    model = small().fit(*topics(90), validation_data=(texts, labels))
    expected = np.transpose(precision_recall_fscore_support(labels, model.predict(texts)))
    assert model.report_.loc[[*"abc"], ["precision", "recall", "f1", "rows"]].to_numpy() == pytest.approx(
        expected
    )
    answered = model.predict_proba(texts).max(axis=1) >= 0.8
    right = (model.predict(texts) == labels)[answered]
    assert model.coverage_.loc[0.8].tolist() == pytest.approx([answered.mean(), right.mean()])
    assert (
        plots.coverage(model.coverage_).lines[1].get_ydata().tolist() == model.coverage_["answered"].tolist()
    )


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_tags_that_are_never_likely_are_still_given(small, class_weight):
    def draw(rows, seed):
        rng = np.random.default_rng(seed)
        kinds = rng.choice(6, rows, p=[0.4, 0.3, 0.1, 0.1, 0.05, 0.05])
        tags = (kinds[:, None] == np.arange(6)) & (rng.random((rows, 1)) < 0.35)
        return [f"kind{kind} row{seed}x{row}" for row, kind in enumerate(kinds)], tags.astype(int)

    model, (texts, tags) = small(class_weight=class_weight).fit(*draw(600, 0)), draw(600, 1)
    predicted, probabilities = model.predict(texts), model.predict_proba(texts)
    assert f1_score(tags, predicted, average="micro") > 0.45
    assert probabilities.mean() == pytest.approx(tags.mean(), abs=0.015)
    assert (predicted == (probabilities > model.threshold_)).all()
    assert (predicted == (model.decision_function(texts) > 0)).all()


@pytest.mark.parametrize("rows", [8, 12, 30])
def test_rounding_does_not_move_the_novelty_of_rows_that_tie(rows):
    generator, columns = np.random.default_rng(0), np.arange(20)
    values, scores = (np.tile(generator.normal(size=(2, width)), (rows // 2, 1)) for width in (20, 2))

    def novelty():
        learnt, held = (own * generator.normal(1, 1e-7, own.shape) for own in (values, scores))
        return fit_novelty(standardised_view(columns, learnt), learnt, None, held)(values, scores)

    assert np.ptp([novelty() for _ in range(20)], axis=0).max() < 0.01
