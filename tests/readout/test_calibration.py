"""Calibration and the vote, against the processes that made the labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax

from echowell.core.outputs import Classes
from echowell.readout.calibration import CrossEntropy
from echowell.readout.voting import SquaredError, vote


def probabilities(scores, sharpness):
    return Classes(np.arange(2), "single", sharpness, 1.0).probabilities(scores)


def test_by_hand_and_without_overflow():
    assert_allclose(probabilities(np.array([np.log([1, 3]), [1e6, 0]]), 2), [[0.1, 0.9], [1, 0]])


def test_calibration_finds_the_sharpness_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.random((20_000, 4))
    loss = CrossEntropy(rng.multinomial(1, softmax(5 * scores, axis=1)), np.ones(len(scores)))
    assert loss.calibrate(scores).sharpness == pytest.approx(5, rel=0.03)


def test_calibration_matches_the_weighted_share_of_right_answers():
    scores, loss = (
        np.tile([1.0, 0], (1000, 1)),
        CrossEntropy(np.tile(np.eye(2), (500, 1)), np.tile([3, 1], 500)),
    )
    assert loss.calibrate(scores).sharpness == pytest.approx(np.log(3), rel=0.01)
    assert loss(scores) == pytest.approx(np.log(4) - 0.75 * np.log(3), rel=0.01)


def test_a_few_right_answers_do_not_make_it_certain():
    scores = np.tile(np.eye(2), (4, 1))
    sharpness = CrossEntropy(scores, np.ones(8)).calibrate(scores).sharpness
    assert probabilities(scores, sharpness).max() == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("kind", ["one label", "many labels", "numbers"])
def test_the_slopes_of_a_loss_are_its_derivatives(kind):
    rng = np.random.default_rng(0)
    targets, weights = np.eye(3)[rng.integers(3, size=8)], rng.uniform(0.2, 3, 8)
    scores = targets + rng.normal(0, 0.6, targets.shape)
    loss = (
        SquaredError(targets, weights)
        if kind == "numbers"
        else CrossEntropy(targets, weights, kind == "many labels")
    )
    expected = approx_fprime(scores.ravel(), lambda at: loss(at.reshape(8, 3)), 1e-6)
    assert_allclose(loss.with_slopes(scores)[1].ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_vote_that_made_the_labels_is_found(multilabel):
    rng, offsets = np.random.default_rng(0), np.array([-1.0, 0, 1]) * multilabel
    heads = rng.normal(size=(2, 5000, 3)) * np.array([0.3, 2])[:, None, None]
    z = 3 * (0.8 * heads[0] + 0.2 * heads[1]) + offsets
    loss = CrossEntropy(expit(z) if multilabel else softmax(z, axis=1), np.ones(5000), multilabel)
    shares = vote(heads, loss, [0, 0])
    found = loss.calibrate(np.tensordot(shares, heads, 1))
    assert_allclose([found.sharpness, *shares, *found.offsets], [3, 0.8, 0.2, *offsets], atol=0.02)


def test_many_rows_overturn_the_usual_vote_and_a_few_do_not():
    rng = np.random.default_rng(0)
    heads = rng.normal(size=(3, 4000, 1))
    targets = np.tensordot([0.6, 0.1, 0.3], heads, 1) + rng.normal(size=(4000, 1))

    def shares(rows):
        return vote(heads[:, :rows], SquaredError(targets[:rows], np.ones(rows)), [0, 3, 0])

    assert_allclose(shares(4000), [0.6, 0.1, 0.3], atol=0.04)
    assert shares(2)[1] > 0.8
