"""The presets of the sequence estimators: windows, the integrator and their vote."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from echowell import (
    EchowellError,
    EchowellWarning,
    Reservoir,
    SequenceClassifier,
    SequenceRegressor,
    load,
    plots,
)
from echowell.datasets import MemoryTask

SHAPE = 3 * np.sin(np.linspace(0, 3 * np.pi, 16))


def planted(count, seed, steps=(100, 101), channels=1):
    """Noise, with SHAPE somewhere in the last channel of every other case; the labels; and its starts."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    cases = [random.normal(0, 0.3, (random.integers(*steps), channels)) for _ in labels]
    starts = [random.integers(len(case) - len(SHAPE)) for case in cases]
    for case, start, label in zip(cases, starts, labels, strict=True):
        case[start : start + len(SHAPE), -1] += label * SHAPE
    return cases, labels, starts


X, Y, _ = planted(20, seed=0)
NEW_X, NEW_Y, STARTS = planted(20, seed=1)


def fast(kind=SequenceClassifier, **settings):
    return kind(preset="fast", random_state=0, **settings)


@pytest.fixture(scope="module")
def model():
    return SequenceClassifier(random_state=0).fit(X, Y)


def test_the_default_is_a_vote_that_survives_saving(model, tmp_path):
    assert list(model.heads_) == ["recurrent", "values", "differences", "shapes"]
    assert sum(model.heads_.values()) == pytest.approx(1)
    assert model.score(NEW_X, NEW_Y) == model.held_out_accuracy_ == 1
    assert (model.reservoir_.topology, model.describe()["preset"]) == ("multiscale", "default")
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(NEW_X), model.predict_proba(NEW_X))


def test_the_vote_favours_the_head_that_sees_the_answer():
    cases = [case * (1 + 0.5 * label) for case, label in zip(planted(40, 2)[0][::2], Y, strict=True)]
    heads = SequenceClassifier(random_state=0).fit(cases, Y).heads_
    assert min(heads, key=heads.get) == "shapes"
    assert heads["shapes"] < 0.1


@pytest.mark.parametrize(
    "given", [{"reservoir": Reservoir(20)}, {"reservoir": "passthrough"}, {"pooling": "max"}]
)
def test_a_described_reservoir_stands_alone(given):
    alone = fast(**given).fit(X, Y)
    assert alone.heads_ == {"recurrent": 1}
    assert "preset" not in alone.describe()


def test_an_unknown_preset_is_named():
    with pytest.raises(EchowellError, match="preset must be one of 'default', 'fast'; got 'accurate'"):
        SequenceClassifier(preset="accurate").fit(X, Y)


def test_the_features_are_what_the_readouts_see(model):
    features = model.transform(NEW_X)
    assert features.shape == (20, 4 * 2000 + 3 * 28_672)
    assert_allclose(model.transform(NEW_X[3:4])[0], features[3], atol=1e-5)
    # Scores are linear in the features: so a mix of the training rows that gives a row gives its scores.
    regressor = SequenceRegressor(reservoir=Reservoir(3, dtype="float64"), random_state=0)
    table = np.c_[regressor.fit_transform(X, Y), np.ones(20)]
    weights = np.linalg.lstsq(table, regressor.predict(X))[0]
    assert_allclose(
        np.c_[regressor.transform(NEW_X), np.ones(20)] @ weights, regressor.predict(NEW_X), atol=1e-6
    )


def test_the_weight_lands_on_the_planted_shape(model):
    for case, start in list(zip(NEW_X, STARTS, strict=True))[1:8:2]:
        weights = model.explain(case)
        assert start <= weights.argmax() < start + len(SHAPE)
        assert weights[start : start + len(SHAPE)].sum() > 0.5 * np.abs(weights).sum()
    assert_allclose(model.explain(case, label=0), -weights)
    below = plots.explanation(case, weights, axes=Figure().subplots()).child_axes[0]
    assert below.get_ylim()[1] >= weights.max()
    with pytest.raises(EchowellError, match="label must be one of classes_"):
        model.explain(case, label="0")


@pytest.mark.parametrize("settings", [{"pooling": "change"}, {"bidirectional": True}])
def test_a_recurrent_head_alone_is_explained(settings):
    model = SequenceClassifier(reservoir=Reservoir(200), random_state=0, **settings).fit(X, Y)
    for case, start in list(zip(NEW_X, STARTS, strict=True))[1:8:2]:
        assert start <= model.explain(case, label=1).argmax() < start + len(SHAPE)


def test_a_regressor_explains_each_output_and_not_its_padding():
    regressor, padded = fast(SequenceRegressor).fit(X, np.c_[Y, -2 * Y]), np.r_[NEW_X[1][:, 0], np.nan]
    weights = regressor.explain(padded)
    assert STARTS[1] <= weights[:, 0].argmax() < STARTS[1] + len(SHAPE)
    assert_allclose(weights[:, 1], -2 * weights[:, 0], atol=1e-6)
    assert weights[-1].tolist() == [0, 0]
    assert regressor.explain([1.0]).shape == (1, 2)


def test_padding_is_dropped_and_gaps_are_filled():
    cases, labels, _ = planted(10, 0, steps=(30, 60), channels=2)
    table = np.array([np.pad(case, ((0, 60 - len(case)), (0, 0)), constant_values=np.nan) for case in cases])
    model = fast().fit(table, labels)
    assert_array_equal(model.decision_function(table), fast().fit(cases, labels).decision_function(cases))
    table[2, 5, 0] = table[4, 0] = np.nan
    cases[2][5, 0], cases[4][0] = cases[2][[4, 6], 0].mean(), cases[4][1]
    with pytest.warns(EchowellWarning, match=r"NaN in sequences\[2\] and 1 more was filled") as caught:
        assert_allclose(model.decision_function(table), model.decision_function(cases), atol=1e-6)
    assert len(caught) == 1
    table[3, :, 1] = np.nan
    with pytest.raises(EchowellError, match=r"sequences\[3\] has only NaN in channel 1"):
        model.predict(table)


def test_amplitudes_and_lengths_of_any_size():
    def scaled(seed):
        cases, labels, _ = planted(40, seed, steps=(20, 300))
        return [case * 10 ** (row * 7 % 11 / 2 - 3) for row, case in enumerate(cases)], labels

    model = fast().fit(*scaled(0))
    assert model.score(*scaled(1)) >= 0.9
    assert np.isfinite(model.predict_proba([[1.0], [0.0] * 5, np.ones(2000)])).all()


def test_units_change_nothing():
    usual = fast().fit(X, Y).decision_function(NEW_X)
    for scale, offset in (1e-170, 0), (1e3, 1e7):
        moved, new = (np.array(each) * scale + offset for each in (X, NEW_X))
        assert_allclose(fast().fit(moved, Y).decision_function(new), usual, atol=2e-3)


def test_one_telling_channel_among_many():
    assert fast().fit(*planted(40, 0, (40, 41), 30)[:2]).score(*planted(20, 1, (40, 41), 30)[:2]) >= 0.9


def test_one_case_in_each_class_and_flat_cases():
    waves = [np.sin(np.arange(80) / period) for period in (1, 3, 9)]
    model = SequenceClassifier(random_state=0).fit(waves, list("abc"))
    assert model.predict([wave[5:] for wave in waves]).tolist() == list("abc")
    assert_allclose(
        SequenceClassifier().fit(np.ones((4, 9)), [0, 1] * 2).predict_proba([[5.0]]), [[0.5, 0.5]]
    )


def test_a_sequence_beyond_float32_is_named():
    with pytest.raises(EchowellError, match=r"sequences\[1\] is far larger"):
        fast().fit(X, Y).predict([X[0], X[1] * 1e60])


@pytest.mark.parametrize("name", ["addition", "multiplication", "xor", "order2", "order3"])
def test_distant_events_with_no_settings_among_noise(name):
    task, random = MemoryTask(name, 200), np.random.default_rng(0)
    runs, targets = task.generate(400, random_state=0)
    order, scales = random.permutation(task.channels + 2), random.normal(0, 100, task.channels + 2)
    runs = [np.c_[run, random.normal(size=len(run)), random.random(len(run)) < 0.01] for run in runs]
    runs = [run[:, order] * scales + 7 for run in runs]
    model = SequenceRegressor(random_state=0).fit(runs[:300], targets[:300])
    assert model.heads_ == {"integrator": 1}
    assert task.successes(model.predict(runs[300:]), targets[300:]).all()
    unfamiliar = model.predict([np.tile(runs[0], (50, 1))])
    assert -0.5 <= unfamiliar.min() <= unfamiliar.max() <= 1.5


def test_the_integrator_joins_the_vote_only_where_it_wins():
    runs, targets = MemoryTask("xor", 40).generate(160, random_state=0)
    labels = targets[:, 0] > 0.5
    model = SequenceClassifier(random_state=0).fit(runs[:120], labels[:120] ^ (np.arange(120) < 4))
    assert max(model.heads_, key=model.heads_.get) == "integrator"
    assert len(model.heads_) == 5
    assert model.score(runs[120:], labels[120:]) >= 0.95
    means = [run[:, 0].mean() for run in runs[:40]]
    assert "integrator" not in SequenceRegressor(random_state=0).fit(runs[:40], means).heads_


def test_an_explanation_points_at_the_marked_steps():
    runs, targets = MemoryTask("addition", 400).generate(101, random_state=0)
    weights = SequenceRegressor(random_state=0).fit(runs[:100], targets[:100]).explain(runs[100])
    marks = np.flatnonzero(runs[100][:, 1])
    assert np.abs(np.abs(weights).argmax() - marks).min() <= 6
    assert np.abs(weights[marks[-1] + 100 :]).max() < 1e-6
