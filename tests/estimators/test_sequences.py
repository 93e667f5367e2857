import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

from echowell import EchowellError, Reservoir, SequenceClassifier, SequenceRegressor


def waves(count, seed, channels=2):
    """Noisy sines of any phase and length, and their periods."""
    random = np.random.default_rng(seed)
    periods = np.resize([5, 9, 16], count)
    steps = [np.arange(random.integers(30, 90))[:, None] + random.uniform(0, 16) for _ in periods]
    return [
        np.sin(2 * np.pi * times / period + np.arange(channels))
        + random.normal(0, 0.1, (len(times), channels))
        for times, period in zip(steps, periods, strict=True)
    ], periods


X, Y = waves(30, seed=0)
NEW_X, NEW_Y = waves(30, seed=1)


def small(kind, **settings):
    return kind(**{"reservoir": Reservoir(30), "random_state": 0} | settings)


def states(reservoir, inputs):
    recurrent, state, rows = reservoir.recurrent_weights_.toarray(), np.zeros(len(reservoir.bias_)), []
    for step in inputs:
        drive = recurrent @ state + reservoir.input_weights_ @ step + reservoir.bias_
        state = state + reservoir.leak_rate_ * (np.tanh(drive) - state)
        rows.append(state)
    return np.array(rows)


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_the_whole_way_equals_a_plain_loop_and_weighted_ridge(depth, bidirectional):
    layers = [Reservoir(10, dtype="float64", spectral_radius=0.8) for _ in range(depth)]
    settings = {"pooling": ["last", "mean", "max"], "differences": True, "ridge": 0.3}
    targets, weights = np.c_[Y, np.sqrt(Y)], np.linspace(0.5, 3, len(X))
    model = small(
        SequenceRegressor, reservoir=layers or "passthrough", bidirectional=bidirectional, **settings
    )
    model.fit(X, targets, sample_weight=weights)
    fitted = [[], [model.reservoir_], model.reservoir_][depth]

    def widened(sequence):
        return np.c_[sequence, np.diff(sequence, axis=0, prepend=sequence[:1])]

    def pooled(inputs):
        outputs = [inputs]
        for layer in fitted:
            outputs.append(states(layer, outputs[-1]))
        seen = np.hstack(outputs[1:] or outputs)
        return np.r_[seen[-1], seen.mean(axis=0), seen.max(axis=0)]

    def features(sequences):
        inputs = [channels.transform(widened(sequence)) for sequence in sequences]
        return [np.r_[pooled(each), pooled(each[::-1]) if bidirectional else []] for each in inputs]

    by_step = np.repeat(weights, [len(sequence) for sequence in X])
    channels = StandardScaler().fit(np.concatenate(list(map(widened, X))), sample_weight=by_step)
    scaler = StandardScaler().fit(features(X), sample_weight=weights)
    if layers:
        variances = scaler.var_.reshape(-1, 10 * depth)
        scaler.scale_ = np.sqrt(variances + 0.1 * variances.mean(axis=1, keepdims=True)).ravel()
    ridge = Ridge(0.3).fit(scaler.transform(features(X)), targets, weights)
    assert_allclose(model.predict(NEW_X), ridge.predict(scaler.transform(features(NEW_X))), atol=1e-7)


@pytest.mark.parametrize(
    "settings",
    [{}, {"bidirectional": True}, {"reservoir": [Reservoir(20), Reservoir(20)]}],
    ids=["plain", "bidirectional", "deep"],
)
def test_periods_are_told_apart_at_unequal_lengths(settings):
    assert small(SequenceClassifier, **settings).fit(X, Y).score(NEW_X, NEW_Y) == 1
    assert small(SequenceRegressor, **settings).fit(X, Y).score(NEW_X, NEW_Y) > 0.9


@pytest.mark.parametrize(("examples", "accuracy"), [(1, 0.5), (4, 0.9)])
@pytest.mark.slow
def test_the_defaults_learn_from_a_few_examples_a_class(examples, accuracy):
    model = SequenceClassifier(random_state=0).fit(X[: 3 * examples], Y[: 3 * examples])
    assert model.score(NEW_X, NEW_Y) >= accuracy


def test_many_channels():
    model = small(SequenceClassifier).fit(*waves(30, seed=0, channels=70))
    assert model.score(*waves(30, seed=1, channels=70)) >= 0.9


def test_sequences_of_one_step():
    points = np.linspace(-1, 1, 40)[:, None]
    model = small(SequenceClassifier).fit(points, np.abs(points[:, 0]) > 0.5)
    assert model.predict([[-0.9], [0.05], [0.9]]).tolist() == [True, False, True]


def test_only_a_backward_pass_remembers_the_start():
    sequences = np.random.default_rng(0).normal(size=(200, 40))
    reservoir = Reservoir(30, topology="random", spectral_radius=0.3, input_scaling=0.3)
    one_way, two_way = (
        small(SequenceRegressor, reservoir=reservoir, pooling="last", bidirectional=both)
        .fit(sequences[:150], sequences[:150, 0])
        .score(sequences[150:], sequences[150:, 0])
        for both in (False, True)
    )
    assert one_way < 0.1 < 0.95 < two_way


def test_probabilities_sum_to_one_follow_predict_and_doubt_noise():
    model = small(SequenceClassifier).fit(X, Y)
    probabilities = model.predict_proba(NEW_X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(NEW_X))
    assert_array_equal(probabilities.argsort(), model.decision_function(NEW_X).argsort())
    guessing = small(SequenceClassifier).fit(X, np.random.default_rng(0).permutation(Y))
    assert guessing.predict_proba(NEW_X).max(axis=1).mean() < 0.6 < 0.9 < probabilities.max(axis=1).mean()


def test_two_classes_have_one_score():
    model = small(SequenceClassifier).fit(X, Y == 5)
    assert_array_equal(model.decision_function(NEW_X) > 0, NEW_Y == 5)


def test_weights_settle_conflicting_labels():
    labels = np.r_[Y == 5, Y != 5]
    for weights, expected in ([1, 0], NEW_Y == 5), ([0.1, 1], NEW_Y != 5):
        model = small(SequenceClassifier, ridge=1.0).fit(X + X, labels, np.repeat(weights, len(X)))
        assert_array_equal(model.predict(NEW_X), expected)
    assert model.score(NEW_X[:2], [False, False], sample_weight=[3, 1]) == 0.75


@pytest.mark.parametrize(("scale", "offset"), [(1000, 0), (1, 1e6), (1e-9, 0), ([1e3, 1e-3], [0, 5])])
def test_units_and_offsets_change_nothing(scale, offset):
    moved, new_moved = ([each * scale + offset for each in batch] for batch in (X, NEW_X))
    expected = small(SequenceClassifier).fit(X, Y).predict_proba(NEW_X)
    assert_allclose(small(SequenceClassifier).fit(moved, Y).predict_proba(new_moved), expected, atol=1e-3)
    expected = small(SequenceRegressor).fit(X, Y).predict(NEW_X)
    predicted = small(SequenceRegressor).fit(moved, 1000 * Y + 1e6).predict(new_moved)
    assert_allclose((predicted - 1e6) / 1000, expected, atol=1e-2)


@pytest.mark.parametrize("reservoir", [Reservoir(30), "passthrough"], ids=["reservoir", "none"])
def test_a_constant_channel_is_harmless(reservoir):
    def predicted(constant):
        train, new = ([np.insert(each, 0, constant, axis=1) for each in batch] for batch in (X, NEW_X))
        return small(SequenceRegressor, reservoir=reservoir).fit(train, Y).predict(new)

    without = small(SequenceRegressor, reservoir=reservoir).fit(X, Y).score(NEW_X, NEW_Y)
    assert r2_score(NEW_Y, predicted(0)) > without - 0.03
    for constant in 0.1, 1e6 / 3:
        assert_allclose(predicted(constant), predicted(0), atol=1e-3)


def test_a_result_does_not_depend_on_its_batch(monkeypatch):
    model = small(SequenceRegressor, bidirectional=True).fit(X, Y)
    alone = [model.predict([sequence])[0] for sequence in NEW_X]
    monkeypatch.setattr("echowell.sequences.model.BLOCK_SEQUENCES", 7)
    assert_allclose(model.predict(NEW_X), alone, atol=1e-3)


def test_every_form_of_a_batch_is_the_same():
    table = np.array([sequence[:30, 0] for sequence in X])
    expected = small(SequenceRegressor).fit(table, Y).predict(table)
    for form in table[..., None], list(table), table.tolist():
        assert_allclose(small(SequenceRegressor).fit(form, Y).predict(form), expected)


def test_predictions_have_the_shape_of_the_targets():
    for targets in Y, Y[:, None], np.c_[Y, -Y]:
        assert small(SequenceRegressor).fit(X, targets).predict(X).shape == targets.shape


@pytest.mark.parametrize("kind", [SequenceRegressor, Reservoir])
def test_far_more_channels_than_steps_are_refused_unless_they_come_as_a_list(kind):
    cases, model = np.random.default_rng(0).random((len(Y), 3, 13)), kind(random_state=0)
    with pytest.raises(EchowellError, match=r"X.swapaxes\(1, 2\).*list\(X\)"):
        model.fit(cases, Y)
    model.fit(list(cases), Y)


def test_a_few_more_channels_than_steps_are_read_as_documented():
    cases = np.random.default_rng(0).random((len(Y), 12, 16))
    assert small(SequenceRegressor).fit(cases, Y).channels_ == 16


def test_cases_of_one_channel_may_come_in_aeons_order():
    cases = np.array([sequence[:30, :1] for sequence in X])
    turned = small(SequenceRegressor).fit(cases.swapaxes(1, 2), Y).predict(cases.swapaxes(1, 2))
    np.testing.assert_allclose(turned, small(SequenceRegressor).fit(cases, Y).predict(cases))


def test_an_overflow_is_an_error():
    model = small(SequenceRegressor, reservoir="passthrough").fit(X, Y * 1e100)
    with pytest.raises(EchowellError, match=r"sequences\[1\] is far larger"):
        model.predict([X[0], X[1] * 1e300])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, Y[1:]), "y must have one row for each of the 30 sequences"),
        ((X, np.where(Y == 9, np.nan, Y)), "y has NaN in row 1"),
        ((X, Y, -Y), "sample_weight must be 30 numbers, none negative"),
        ((X[0][:, 0], [1]), r"for one sequence, pass \[sequence\]"),
        (([], []), "sequences is empty"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(EchowellError, match=message):
        small(SequenceRegressor).fit(*arguments)


def test_a_channel_that_never_varied_in_training_is_ignored():
    model = small(SequenceRegressor).fit([np.c_[each, np.zeros(len(each))] for each in X], Y)
    assert_array_equal(*(model.predict([np.c_[X[0], np.full(len(X[0]), value)]]) for value in (0, 5)))
