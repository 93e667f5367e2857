import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from echowell import EchowellError, EchowellWarning, ESNClassifier, Reservoir, load
from echowell.signals.labels.model import LabelFilter

STATES = np.array(["idle", "run", "shake"])


def activity(seed, runs=30):
    """Every state has a mean of 0, so one step alone says little."""
    random = np.random.default_rng(seed)
    codes = np.repeat(random.permutation(np.arange(runs) % 3), 60)
    wave = np.sin(np.arange(len(codes)) / 2)
    signal = np.choose(codes, [0 * wave, wave, random.normal(size=len(codes))])
    return np.c_[signal, 0 * wave] + random.normal(0, 0.2, (len(codes), 2)), STATES[codes]


def small(**settings):
    return ESNClassifier(
        reservoir=Reservoir(80, leak_rate=0.3, input_scaling=1.0), random_state=0, **settings
    )


def switches(labels):
    return np.count_nonzero(labels[1:] != labels[:-1])


X, Y = activity(0)
LATER, LATER_Y = activity(1)


@pytest.fixture(scope="module")
def model():
    return ESNClassifier(reservoir=Reservoir(100), random_state=0).fit(X, Y)


def test_steps_are_labelled_steadily_with_honest_probabilities(model):
    predicted, probabilities = model.predict(LATER), model.predict_proba(LATER)
    assert model.score(LATER, LATER_Y) == np.mean(predicted == LATER_Y) > 0.9
    assert switches(predicted) <= 2 * switches(LATER_Y)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], predicted)
    assert probabilities.max(axis=1).mean() == pytest.approx(model.score(LATER, LATER_Y), abs=0.05)
    assert model.held_out_accuracy_ == pytest.approx(model.score(LATER, LATER_Y), abs=0.04)


def test_later_steps_never_change_an_answer(model):
    assert_allclose(model.predict_proba(LATER[:500]), model.predict_proba(LATER)[:500], atol=1e-9)


def test_labels_without_memory_are_not_smoothed_away():
    random = np.random.default_rng(0)
    values = random.normal(size=(3000, 3))
    labels = np.digitize(values @ [1, -1, 0.5] + random.normal(0, 0.2, 3000), [-1, 1])
    linear = LogisticRegression().fit(values[:1000], labels[:1000]).score(values[1000:], labels[1000:])
    assert small().fit(values[:1000], labels[:1000]).score(values[1000:], labels[1000:]) > linear - 0.005


@pytest.mark.parametrize("blank", [None, np.nan, "", pd.NA])
def test_steps_without_a_label_are_skipped(blank):
    sparse = Y.astype(object)
    sparse[np.arange(len(Y)) % 3 > 0] = blank
    model = small().fit(X, sparse)
    assert_array_equal(model.classes_, STATES)
    assert model.score(LATER, LATER_Y) > 0.85
    assert model.score(X, sparse) == np.mean(model.predict(X)[::3] == Y[::3])


def test_recordings_of_one_label_each_are_learnt_and_answered_one_by_one():
    order = np.argsort(Y[::60], kind="stable")
    model = small().fit(list(X.reshape(30, 60, 2)[order]), list(Y.reshape(30, 60)[order]))
    answers = model.predict(LATER.reshape(30, 60, 2))
    assert np.mean(answers[:, -1] == LATER_Y[::60]) > 0.9
    assert_array_equal(model.predict([LATER[:60], LATER[60:70]])[1], answers[1, :10])


def test_class_weights_find_more_of_a_rare_class():
    random = np.random.default_rng(0)
    rare = random.random(3000) < 0.05
    values = rare + random.normal(0, 0.7, 3000)
    recalls = [
        small(class_weight=weight).fit(values[:2000], rare[:2000]).predict(values[2000:])[rare[2000:]].mean()
        for weight in (None, "balanced", {True: 19})
    ]
    assert recalls[0] < 0.35
    assert min(recalls[1:]) > 0.55


def test_a_stream_gives_the_same_in_pieces_and_rides_over_gaps(model):
    gappy, filled = LATER[:200].copy(), LATER[:200].copy()
    gappy[70:73, 0], filled[70:73, 0] = np.nan, LATER[69, 0]
    with pytest.warns(EchowellWarning, match="3 of the 400 readings"):
        whole = model.predict_proba(gappy)
    assert_allclose(whole, model.predict_proba(filled), atol=1e-12)
    stream = model.stream()
    assert_allclose(
        np.vstack([stream.predict_proba(part) for part in np.split(gappy, [2, 71])]), whole, atol=1e-9
    )
    stream.reset()
    assert_array_equal([stream.predict(sample) for sample in gappy], model.predict(filled))


def test_a_long_recording_whose_classes_come_late_is_searched_all_over():
    values = np.r_[np.zeros((10_000, 2)), X]
    model = ESNClassifier(reservoir=Reservoir(40, input_scaling=1.0), random_state=0)
    assert model.fit(values, [None] * 10_000 + list(Y)).score(LATER, LATER_Y) > 0.8


def test_it_is_saved_whole(model, tmp_path):
    model.save(tmp_path / "steps.esn")
    assert_array_equal(load(tmp_path / "steps.esn").predict_proba(LATER), model.predict_proba(LATER))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (Y[:-1], "series 0 has 1800 steps in X and 1799 labels in y"),
        ([None] * len(Y), "no step has a label"),
        (["idle"] * len(Y), "only one class"),
        (None, "y must be a label for each step"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(EchowellError, match=message):
        small().fit(X, labels)


def test_the_filter_adds_up_every_path_of_labels():
    random = np.random.default_rng(0)
    transitions, prior, evidence = (
        random.dirichlet([1] * 3, 3),
        random.dirichlet([1] * 3),
        random.normal(size=(4, 3)),
    )
    chances = np.zeros(3)
    for path in itertools.product(range(3), repeat=5):
        moves = transitions[path[:-1], path[1:]]
        chances[path[-1]] += prior[path[0]] * moves.prod() * np.exp(evidence[range(4), path[1:]].sum())
    scores, belief = LabelFilter(transitions, prior, 1.0)(evidence)
    assert_allclose([np.exp(scores[-1]), belief], [chances / chances.sum()] * 2)
