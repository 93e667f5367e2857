import numpy as np
import pytest
from numpy.testing import assert_allclose

from echowell.readout.accumulators import GramAccumulator, QRAccumulator
from echowell.readout.recursive_least_squares import OnlineReadout

START = 5


def started(x, y, ridge, forgetting, kind=QRAccumulator):
    statistics = kind.empty(x.shape[1], y.shape[1], intercept=True).add(x[:START], y[:START])
    return OnlineReadout.resume(statistics, ridge, forgetting)


@pytest.mark.parametrize("kind", [GramAccumulator, QRAccumulator])
@pytest.mark.parametrize(("forgetting", "steps"), [(1, 300), (0.98, 200)])
def test_every_step_equals_batch_ridge_on_the_steps_before(make_rows, lstsq_ridge, kind, forgetting, steps):
    x, y, _ = make_rows(steps, 8)

    def batch(seen):
        ages = np.minimum(np.arange(seen)[::-1], seen - START)
        return lstsq_ridge(x[:seen], y[:seen], forgetting**ages, 2.0 * forgetting ** (seen - START))

    readout, predictions = started(x, y, 2.0, forgetting, kind).learn(x[START:], y[START:])
    expected = [np.append(x[seen], 1) @ np.vstack(batch(seen)) for seen in range(START, steps)]
    assert_allclose(predictions, expected, rtol=0, atol=1e-10)
    assert_allclose(np.vstack([readout.linear.weights, readout.linear.intercept]), np.vstack(batch(steps)))


@pytest.mark.parametrize("forgetting", [1, 0.9])
def test_pieces_equal_the_whole(make_rows, forgetting):
    x, y, _ = make_rows(300, 8)
    readout, pieces = started(x, y, 2.0, forgetting), []
    _, whole = readout.learn(x, y)
    for part in np.split(np.arange(300), [1, 1, 50, 200]):
        readout, predictions = readout.learn(x[part], y[part])
        pieces.append(predictions)
    assert_allclose(np.concatenate(pieces), whole, rtol=0, atol=1e-10)


@pytest.mark.parametrize("ridge", [0, 1e-8])
def test_forgetting_follows_a_change_after_a_long_silence(ridge):
    x = np.random.default_rng(0).normal(size=(5000, 3))
    x[100:-300], x[:, 2] = 0, 0
    y = x[:, :1] * np.where(np.arange(5000) < 100, 1, -2)[:, None]
    readout, predictions = started(x, y, ridge, 0.7).learn(x, y)
    assert np.isfinite(predictions).all()
    assert_allclose(readout.linear.weights[:, 0], [-2, 0, 0], atol=1e-7)
