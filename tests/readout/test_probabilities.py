import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from echowell.readout.calibration import calibrate, calibrated_loss, probabilities


def test_by_hand_and_without_overflow():
    assert_allclose(probabilities(np.array([np.log([1, 3]), [1e6, 0]]), 2), [[0.1, 0.9], [1, 0]])


def test_calibration_finds_the_sharpness_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.random((20_000, 4))
    targets = rng.multinomial(1, softmax(5 * scores, axis=1))
    assert calibrate(scores, targets, np.ones(len(scores))) == pytest.approx(5, rel=0.03)


def test_calibration_matches_the_weighted_share_of_right_answers():
    scores, targets = np.tile([1.0, 0], (1000, 1)), np.tile(np.eye(2), (500, 1))
    weights = np.tile([3, 1], 500)
    assert calibrate(scores, targets, weights) == pytest.approx(np.log(3), rel=0.01)
    assert calibrated_loss(scores, targets, weights) == pytest.approx(np.log(4) - 0.75 * np.log(3), rel=0.01)


def test_a_few_right_answers_do_not_make_it_certain():
    scores = np.tile(np.eye(2), (4, 1))
    assert probabilities(scores, calibrate(scores, scores, np.ones(8))).max() == pytest.approx(
        0.95, abs=0.005
    )
