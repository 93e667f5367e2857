import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

from echowell import EchowellError, EchowellWarning, ESNRegressor, Reservoir, load
from echowell.datasets import narma

RANDOM = np.random.default_rng(0)
XS = [RANDOM.uniform(-1, 1, (steps, 2)) for steps in (300, 80, 170, 200)]
# The task needs both memory and a nonlinearity.
YS = [np.roll(x[:, 0], 2) + 0.5 * x[:, 1] ** 2 for x in XS]
X, Y, NEW_X, NEW_Y = XS[0], YS[0], XS[-1], YS[-1]


def small(**settings):
    return ESNRegressor(**{"reservoir": Reservoir(30), "random_state": 0} | settings)


def fixed(**settings):
    """Nothing about its features depends on the data."""
    reservoir = Reservoir(30, input_scaling=0.3, leak_rate=0.8)
    return small(**{"reservoir": reservoir, "standardize": False, "washout": 10} | settings)


def step(reservoir, state, inputs):
    drive = reservoir.recurrent_weights_ @ state + reservoir.input_weights_ @ inputs + reservoir.bias_
    return state + reservoir.leak_rate_ * (np.tanh(drive) - state)


def features(reservoir, inputs):
    states = [np.zeros(len(reservoir.bias_))]
    for row in inputs:
        states.append(step(reservoir, states[-1], row))
    return np.c_[states[1:], inputs]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("block_size", [2**22, 1], ids=["whole", "in blocks"])
def test_equals_a_plain_loop_and_ridge_after_each_washout(count, block_size, monkeypatch):
    monkeypatch.setattr("echowell.core.stack.BLOCK_SIZE", block_size)
    xs, ys = XS[:count], YS[:count]
    model = small(washout=15, ridge=0.01).fit(xs, ys)
    scaled = StandardScaler().fit(np.concatenate(xs)).transform
    rows = np.concatenate([features(model.reservoir_, scaled(x))[15:] for x in xs])
    ridge = Ridge(0.01).fit(rows, np.concatenate([y[15:] for y in ys]))
    expected = ridge.predict(features(model.reservoir_, scaled(NEW_X)))
    assert_allclose(model.predict(NEW_X), expected, atol=1e-8)
    assert model.score(NEW_X, NEW_Y) == pytest.approx(r2_score(NEW_Y[15:], expected[15:]))


def test_the_defaults_learn_what_a_readout_alone_cannot():
    model = ESNRegressor(random_state=0).fit(XS[:3], YS[:3])
    assert model.washout_ == 8
    assert model.score(NEW_X, NEW_Y) > 0.98
    assert small(reservoir="passthrough").fit(X, Y).score(NEW_X, NEW_Y) < 0.1


def test_a_readout_alone_is_linear_regression():
    model = small(reservoir="passthrough", ridge=0).fit(X, Y)
    assert model.washout_ == 0
    assert_allclose(model.predict(NEW_X), LinearRegression().fit(X, Y).predict(NEW_X), atol=1e-12)


def test_outputs_come_in_the_form_of_the_training_outputs():
    cube = np.array([x[:80] for x in XS])
    for x, y in (X[:, 0], Y), (X, Y[:, None]), (X, X), (cube, cube), (cube, cube[..., 0]):
        assert small().fit(x, y).predict(x).shape == y.shape


def test_each_of_many_series_starts_from_rest():
    model = small().fit(X, Y)
    for together, x in zip(model.predict(XS), XS, strict=True):
        assert_allclose(together, model.predict(x), atol=1e-9)


@pytest.mark.parametrize("ridge", [0.01, 0, "auto"])
def test_partial_fit_equals_fit_even_across_a_save(ridge, tmp_path):
    fixed(ridge=ridge).partial_fit(XS[0], YS[0]).save(tmp_path / "model")
    pieces, whole = load(tmp_path / "model"), fixed(ridge=ridge).fit(XS[:3], YS[:3])
    pieces.partial_fit(XS[1:3], YS[1:3])
    assert pieces.ridge_ == pytest.approx(whole.ridge_)
    assert_allclose(pieces.predict(NEW_X), whole.predict(NEW_X), atol=1e-6)


def test_a_failed_partial_fit_learns_nothing():
    model = fixed().fit(X, Y)
    with pytest.raises(EchowellError, match="series 1 has 5 steps, and washout=10"):
        model.partial_fit([XS[2], X[:5]], [YS[2], Y[:5]])
    model.partial_fit(XS[1], YS[1])
    assert_array_equal(model.predict(NEW_X), fixed().fit(X, Y).partial_fit(XS[1], YS[1]).predict(NEW_X))


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_model_without_statistics_says_how_to_keep_them(start):
    model = getattr(small(updatable=False), start)(X, Y)
    for learn in model.partial_fit, model.stream().learn:
        with pytest.raises(EchowellError, match="updatable=True"):
            learn(X, Y)


@pytest.mark.slow
def test_feedback_trains_on_true_outputs_and_runs_on_its_own():
    model = fixed(feedback=True, ridge=0.01).fit(XS[:2], YS[:2])
    rows = [
        features(model.reservoir_, np.c_[np.r_[0, y[:-1]], x]) for x, y in zip(XS[:2], YS[:2], strict=True)
    ]
    ridge = Ridge(0.01).fit(np.r_[rows[0][10:], rows[1][10:]], np.r_[YS[0][10:], YS[1][10:]])
    state, outputs, seen = np.zeros(30), [0.0], np.concatenate(YS[:2])
    for row in NEW_X[:50]:
        state = step(model.reservoir_, state, np.r_[outputs[-1], row])
        output = ridge.coef_ @ np.r_[state, outputs[-1], row] + ridge.intercept_
        outputs.append(np.clip(output, seen.min() - 0.1 * np.ptp(seen), seen.max() + 0.1 * np.ptp(seen)))
    assert_allclose(model.predict(NEW_X[:50]), outputs[1:], atol=1e-8)


def test_a_free_run_that_strays_is_held_and_reported():
    total = np.cumsum(X[:, 0])
    model = small(reservoir="passthrough", feedback=True, standardize=False, ridge=0).fit(X[:, 0], total)
    assert_allclose(model.predict(X[:, 0]), total, atol=1e-9)
    with pytest.warns(EchowellWarning, match="tried to leave the range"):
        assert model.predict(np.ones(200)).max() == pytest.approx(total.max() + 0.1 * np.ptp(total))


def test_straying_in_the_washout_is_not_reported():
    model = small(reservoir="passthrough", feedback=True, washout=2).fit(X, X[:, 0])
    model.predict([[50, 0], [50, 0], [0, 0]])
    stream = model.stream()
    stream.predict([[0, 0], [50, 0]])
    with pytest.warns(EchowellWarning, match="1 of 1 steps"):
        stream.predict([[50, 0]])


@pytest.mark.parametrize("feedback", [False, True])
@pytest.mark.parametrize(("scale", "offset"), [(1000, 0), (1, 1e6), (1e-9, 0)])
def test_units_and_offsets_change_nothing(feedback, scale, offset):
    model = small(feedback=feedback).fit(X * scale + offset, Y * scale + offset)
    predicted = (model.predict(NEW_X[:50] * scale + offset) - offset) / scale
    assert_allclose(predicted, small(feedback=feedback).fit(X, Y).predict(NEW_X[:50]), atol=1e-6)


@pytest.mark.parametrize("constant", [0, 0.1, 1e6 / 3])
def test_a_constant_channel_is_harmless(constant):
    x, y, new_x = (np.c_[each, np.full(len(each), constant)] for each in (X, Y, NEW_X))
    predicted = small().fit(x, y).predict(new_x)
    assert r2_score(NEW_Y[30:], predicted[30:, 0]) > small().fit(X, Y).score(NEW_X, NEW_Y) - 0.03
    assert_allclose(predicted[:, 1], constant, atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "x", "y", "message"),
    [
        ({}, X, Y[1:], "series 0 has 300 steps in X and 299 in y"),
        ({}, XS, YS[1:], "X has 4 series and y has 3"),
        ({}, X, None, "y must be an array with a row for each step"),
        ({}, XS, [YS[0], YS[1] * np.nan, *YS[2:]], r"y\[1\] has NaN in row 0"),
        ({"washout": 300}, X, Y, "leaves none of them: lower washout"),
        ({"washout": (1, 2)}, X, Y, "washout must be a whole number"),
        ({"feedback": "yes"}, X, Y, "feedback must be True or False"),
    ],
)
def test_mistakes(settings, x, y, message):
    with pytest.raises(EchowellError, match=message):
        small(**settings).fit(x, y)


@pytest.mark.filterwarnings("ignore:the free run tried")
def test_free_runs_of_many_series_are_those_of_each_alone():
    rng = np.random.default_rng(0)
    inputs = [rng.uniform(-1, 1, length) for length in rng.permutation([30] * 20 + [17, 45])]
    model = ESNRegressor(reservoir=Reservoir(20), feedback=True, ridge=1.0, random_state=0)
    model.fit(inputs, [np.cumsum(each) / 5 for each in inputs])
    for together, each in zip(model.predict(inputs), inputs, strict=True):
        np.testing.assert_allclose(together, model.predict(each), atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_predictions_from_rest_are_sane_from_the_first_step(seed):
    inputs, outputs = narma(2500, random_state=seed)
    model = ESNRegressor(reservoir=Reservoir(200), random_state=seed).fit(inputs[:2000], outputs[:2000])
    predicted, actual = model.predict(inputs[2000:]), outputs[2000:]
    assert outputs.min() < predicted[:50].min() < predicted[:50].max() < outputs.max()
    whole = 1 - np.mean((predicted - actual) ** 2) / actual.var()
    assert whole == pytest.approx(model.score(inputs[2000:], actual), abs=0.1)
