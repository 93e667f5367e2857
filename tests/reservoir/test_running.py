import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import clone

from echowell import Reservoir

CASES = np.random.default_rng(0).normal(size=(3, 8, 2))
RAGGED = [CASES[0], CASES[1, :3], CASES[2, :5]]


@pytest.fixture
def reservoir():
    return Reservoir(12, leak_rate=0.5, bias_scaling=0.3, random_state=0).fit(CASES)


@pytest.mark.parametrize("form", [list, np.array, csr_array, csr_matrix])
def test_supplied_weights_by_hand(form):
    reservoir = Reservoir.from_weights(form([[0, 2], [0, 0]]), [1, -1], bias=[0, 0.5], leak_rate=[1, 0.25])
    first = np.array([np.tanh(1), 0.25 * np.tanh(-0.5)])
    second = [np.tanh(2 * first[1] + 3), 0.75 * first[1] + 0.25 * np.tanh(-2.5)]
    assert_allclose(reservoir.run([[1, 3]])[0], [first, second], rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_supplied_weights_keep_their_dtype_and_survive_clone_and_pickle(dtype):
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=shape).astype(dtype) for shape in ((4, 4), (4, 2), (4,))]
    original = Reservoir.from_weights(*weights, leak_rate=0.5, activation="relu")
    for copy in clone(original).fit(CASES), pickle.loads(pickle.dumps(original)):
        kept = copy.recurrent_weights_.toarray(), copy.input_weights_, copy.bias_
        for ours, given in zip(kept, weights, strict=True):
            assert_array_equal(ours, given, strict=True)
        assert_array_equal(copy.run(CASES), original.run(CASES), strict=True)


def test_supplied_weights_are_scaled_only_on_request():
    given = np.array([[0, 8.0], [2, 0]])
    reservoir = Reservoir(recurrent_weights=given, input_weights=given, spectral_radius=1).fit(CASES)
    assert_allclose(reservoir.recurrent_weights_.toarray(), [[0, 2], [0.5, 0]])
    assert reservoir.input_weights_.tolist() == given.tolist() == [[0, 8], [2, 0]]


@pytest.mark.parametrize("leak", [1.0, 0.3])
def test_reservoirpy_gives_the_same_states(leak):
    nodes = pytest.importorskip("reservoirpy.nodes")
    rng = np.random.default_rng(0)
    series = rng.normal(size=(300, 3))
    theirs = nodes.Reservoir(100, lr=leak, sr=0.9, bias=rng.normal(size=100), seed=0)
    expected = theirs.run(series)
    ours = Reservoir.from_weights(theirs.W, theirs.Win, theirs.bias, leak)
    assert_allclose(ours.run([series])[0], expected, rtol=0, atol=1e-12)


def test_every_form_of_batch(reservoir):
    states = reservoir.run(CASES)
    assert states.shape == (3, 8, 12)
    for sequence, own, whole in zip(RAGGED, reservoir.run(RAGGED), states, strict=True):
        assert_array_equal(own, whole[: len(sequence)])
    assert_array_equal(reservoir.run(CASES.tolist()), states)
    assert_array_equal(reservoir.run(np.asfortranarray(CASES)), states)

    one_channel = clone(reservoir).fit(CASES[:, :, 0])
    assert_array_equal(one_channel.run(CASES[:, :, 0]), one_channel.run(CASES[:, :, :1]))


def test_poolings_and_steps_are_taken_from_the_states(reservoir):
    states = reservoir.run(RAGGED)
    assert_array_equal(reservoir.run(RAGGED, pooling="last"), [each[-1] for each in states])
    side_by_side = [[*each.max(axis=0), *each.mean(axis=0)] for each in states]
    assert_allclose(reservoir.run(RAGGED, pooling=["max", "mean"]), side_by_side, rtol=0, atol=1e-15)
    assert_array_equal(reservoir.run(RAGGED, steps=[-1, 0, 2, 0]), [each[[-1, 0, 2, 0]] for each in states])


def test_state_out_and_in(reservoir):
    whole = reservoir.run(CASES)
    _, state = reservoir.run(CASES[:, :3], pooling="mean", return_state=True)
    assert_array_equal(reservoir.run(CASES[:, 3:], state=state), whole[:, 3:])
    assert_array_equal(reservoir.run(CASES[[1, 1], 3:], state=state[1]), whole[[1, 1], 3:])


def test_noise_has_its_deviation_and_is_seeded_but_never_repeats():
    silence = np.zeros((2, 500))
    reservoir = Reservoir(20, spectral_radius=0, activation="identity", noise=0.1, random_state=0).fit(
        silence
    )
    noise, state = reservoir.run(silence, return_state=True)
    assert noise.std() == pytest.approx(0.1, rel=0.02)
    assert_array_equal(reservoir.run(silence), noise)
    assert (noise[0] != noise[1]).all()
    assert (reservoir.run(silence, state=state) != noise).all()
