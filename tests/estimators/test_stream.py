import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from echowell import EchowellError, ESNRegressor, Reservoir, load

X, LATER = np.random.default_rng(0).uniform(-1, 1, (2, 400, 2))
Y, LATER_Y = (np.roll(x[:, 0], 1) + 0.3 * x[:, 1] ** 2 for x in (X, LATER))
CUTS = [1, 2, 7, 12, 300]
kinds = pytest.mark.parametrize(
    "settings",
    [{}, {"feedback": True}, {"reservoir": [Reservoir(12), Reservoir(8)]}, {"reservoir": "passthrough"}],
    ids=["plain", "feedback", "deep", "none"],
)


def fitted(x=X, y=Y, **settings):
    defaults = {"reservoir": Reservoir(20), "washout": 10, "ridge": 0.01, "random_state": 0}
    return ESNRegressor(**defaults | settings).fit(x, y)


@kinds
def test_predicting_in_pieces_equals_the_whole(settings):
    model = fitted(**settings)
    stream = model.stream()
    pieces = [stream.predict(chunk) for chunk in np.split(LATER, CUTS)]
    assert_allclose(np.concatenate(pieces), model.predict(LATER), atol=1e-9)
    stream.reset()
    assert_allclose(stream.predict(LATER[:20]), model.predict(LATER[:20]), atol=1e-9)


@kinds
@pytest.mark.parametrize("forgetting", [1, 0.97])
def test_learning_in_pieces_equals_the_whole(settings, forgetting):
    model = fitted(**settings)
    whole, stream = model.stream(forgetting), model.stream(forgetting)
    pieces = list(map(stream.learn, np.split(LATER, CUTS), np.split(LATER_Y, CUTS)))
    assert_allclose(np.concatenate(pieces), whole.learn(LATER, LATER_Y), atol=1e-7)
    assert_allclose(stream.predict(X[:20]), whole.predict(X[:20]), atol=1e-7)


def test_learning_without_forgetting_equals_batch_ridge():
    model = fitted(standardize=False)
    rows, later_rows = (np.c_[model.reservoir_.run([x])[0], x] for x in (X, LATER))

    def batch(steps):
        return Ridge(0.01).fit(np.r_[rows[10:], later_rows[10:steps]], np.r_[Y[10:], LATER_Y[10:steps]])

    stream = model.stream()
    before_learning = stream.learn(LATER, LATER_Y)
    for step in 3, 10, 11, 200, 399:
        assert before_learning[step] == pytest.approx(batch(step).predict(later_rows)[step], abs=1e-8)
    assert_allclose(stream.to_regressor().predict(X), batch(400).predict(rows), atol=1e-8)


def test_forgetting_tracks_a_change():
    model = fitted()
    keeping, forgetting = (
        np.abs(model.stream(factor).learn(LATER, -LATER_Y) + LATER_Y)[-100:].mean() for factor in (1, 0.97)
    )
    assert forgetting < keeping / 3


def test_feedback_carries_on_an_oscillation_after_priming():
    wave, silence = np.sin(np.arange(700) / 3), np.zeros(700)
    stream = fitted(silence[:400], wave[:400], feedback=True, washout=100, ridge=1e-4).stream()
    stream.learn(silence[400:600], wave[400:600])
    assert_allclose(stream.predict(silence[600:]), wave[600:], atol=0.02)


def test_peeking_leaves_the_stream_where_it_is():
    stream = fitted(feedback=True).stream()
    stream.predict(LATER[:20])
    assert_array_equal(stream.predict(LATER[20:30], advance=False), stream.predict(LATER[20:30]))


def test_the_regressor_never_changes_and_what_was_learnt_can_be_kept(tmp_path):
    model = fitted()
    expected, stream = model.predict(X), model.stream(0.95)
    stream.learn(LATER, -LATER_Y)
    assert_array_equal(model.predict(X), expected)
    assert_allclose(model.partial_fit(X, Y).predict(X), fitted().partial_fit(X, Y).predict(X))
    stream.to_regressor().save(tmp_path / "model")
    assert load(tmp_path / "model").score(X, -Y) > 0.9
    assert_array_equal(pickle.loads(pickle.dumps(stream)).learn(X, Y), stream.learn(X, Y))


@pytest.mark.parametrize(
    ("chunk", "outputs", "message"),
    [
        (X * np.nan, Y, "chunk has NaN in row 0"),
        (X, Y + np.inf, "outputs has infinity in row 0"),
        (X[:0], Y[:0], "chunk is empty"),
        (X[:, 0], Y, "chunk has 1 channels where 2 are expected"),
        (X, Y[1:], "chunk has 400 steps and outputs has 399"),
        (pd.DataFrame(X, columns=["b", "c"]), Y, r"chunk must have the columns \['a', 'b'\]"),
    ],
)
def test_a_bad_chunk_does_not_spoil_the_next(chunk, outputs, message):
    model = fitted(pd.DataFrame(X, columns=["a", "b"]))
    stream, undisturbed = model.stream(), model.stream()
    for each in stream, undisturbed:
        each.learn(LATER[:50], LATER_Y[:50])
    with pytest.raises(EchowellError, match=message):
        stream.learn(chunk, outputs)
    assert_array_equal(stream.learn(LATER[50:], LATER_Y[50:]), undisturbed.learn(LATER[50:], LATER_Y[50:]))


@pytest.mark.parametrize("forgetting", [0, 1.1, (0.9,)])
def test_forgetting_is_checked(forgetting):
    with pytest.raises(EchowellError, match="forgetting must be a single number above 0 and at most 1"):
        fitted().stream(forgetting)


@kinds
def test_one_sample_at_a_time_equals_the_whole_with_the_last_reading_held(settings):
    model, gappy, filled = fitted(**settings), LATER[:60].copy(), LATER[:60].copy()
    gappy[20:23, 1], filled[20:23, 1] = np.nan, LATER[19, 1]
    stream = model.stream()
    assert_allclose([stream.predict(sample) for sample in gappy], model.predict(filled), atol=1e-9)
    assert_allclose(model.stream().predict(gappy), model.predict(filled), atol=1e-9)
    one, whole = model.stream(), model.stream()
    learnt = [one.learn(sample, output) for sample, output in zip(filled, LATER_Y, strict=False)]
    assert_allclose(learnt, whole.learn(filled, LATER_Y[:60]), atol=1e-8)
