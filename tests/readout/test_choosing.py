import numpy as np
import pytest
from numpy.testing import assert_allclose

from echowell.readout import leave_one_out as readout
from echowell.readout.accumulators import accumulator_for
from echowell.readout.row_readout import Rows
from echowell.readout.split_statistics import SplitStatistics

primal_and_dual = pytest.mark.parametrize("shape", [(25, 12), (14, 20)], ids=["primal", "dual"])


def leave_one_out(rows, search):
    """By the dual or from statistics, as a sequence's head chooses."""
    if rows.is_wide:
        return readout.leave_one_out(rows, search)
    scored = Rows(*(each[readout.scored_rows(rows.weights)] for each in rows))
    return readout.from_statistics(rows.accumulated(accumulator_for(search.ridge)), scored, search)


@pytest.fixture
def left_out(lstsq_ridge):
    def predict(x, y, weights, ridge):
        """By brute force, for the rows that have weight."""
        kept = np.flatnonzero(weights)
        fits = (lstsq_ridge(x, y, weights * (np.arange(len(x)) != row), ridge) for row in kept)
        return np.array([x[row] @ slopes + offset for row, (slopes, offset) in zip(kept, fits, strict=True)])

    return predict


@primal_and_dual
@pytest.mark.parametrize("ridge", [3.0, 1e-7])
def test_a_given_ridge(make_rows, lstsq_ridge, shape, ridge):
    x, y, weights = make_rows(*shape)
    slopes, intercept = lstsq_ridge(x, y, weights, ridge)
    solved = Rows(x, y, weights).solve(ridge)
    scored = leave_one_out(Rows(x, y, weights), readout.Search(ridge)).linear
    for linear in solved, scored:
        assert_allclose(linear.weights, slopes, rtol=0, atol=1e-9)
        assert_allclose(linear.intercept, intercept, rtol=0, atol=1e-9)


@primal_and_dual
def test_leave_one_out_equals_refitting_without_each_row(make_rows, left_out, shape):
    x, y, weights = make_rows(*shape)
    result = leave_one_out(Rows(x, y, weights), readout.Search(3.0))
    expected = left_out(x, y, weights, 3.0)
    assert_allclose(result.predictions, expected, rtol=0, atol=1e-10)


@primal_and_dual
def test_the_automatic_ridge_is_the_best_by_brute_force(make_rows, left_out, shape):
    x, y, weights = make_rows(*shape)
    chosen, kept = leave_one_out(Rows(x, y, weights), readout.Search()).ridge, weights > 0
    ridges = chosen * np.logspace(-2, 2, 13)
    losses = [weights[kept] @ ((left_out(x, y, weights, ridge) - y[kept]) ** 2).sum(1) for ridge in ridges]
    assert ridges[np.argmin(losses)] == pytest.approx(chosen)


def test_the_choice_follows_the_loss_given(make_rows):
    rows = Rows(*make_rows(25, 12))
    flattest = leave_one_out(rows, readout.Search(loss=lambda *_: lambda predicted: predicted.var(0).sum()))
    assert flattest.ridge > 100 * leave_one_out(rows, readout.Search()).ridge


def test_many_rows_are_scored_on_a_sample_but_all_fitted(make_rows, left_out, monkeypatch):
    monkeypatch.setattr(readout, "SCORED_ROWS", 10)
    x, y, _ = make_rows(30, 4)
    result = leave_one_out(Rows(x, y, np.ones(30)), readout.Search(3.0))
    rows = readout.scored_rows(np.ones(30))
    assert len(set(rows)) == 10
    assert_allclose(result.predictions, left_out(x, y, np.ones(30), 3.0)[rows], rtol=0, atol=1e-10)


@pytest.mark.parametrize("shape", [(1, 3), (5, 2), (3, 9)])
def test_constant_features_give_the_mean(shape):
    y = np.arange(shape[0], dtype=float)[:, None]
    result = leave_one_out(Rows(np.full(shape, 0.1), y, np.ones(len(y))), readout.Search())
    assert_allclose(result.linear(np.full(shape, 0.2)), y.mean(), atol=1e-10)
    assert np.isfinite(result.predictions).all()


def test_series_hold_out_the_same_stretches_however_the_rows_arrive(make_rows, lstsq_ridge):
    x, y, _ = make_rows(64, 20)
    held = np.isin(np.arange(64), [6, *range(13, 15), *range(28, 31), *range(57, 63)])
    statistics = SplitStatistics.empty(20, 2, None, validate=True)
    for part in np.split(np.arange(64), [5, 29]):
        statistics.add(x[part], y[part], part)

    def error(ridge):
        slopes, intercept = lstsq_ridge(x, y, 1.0 - held, ridge)
        return np.square(x @ slopes + intercept - y)[held].sum()

    choice = statistics.choose_ridge()
    assert choice.loss == pytest.approx(min(map(error, choice.ridge * np.logspace(-2, 2, 13))), 1e-9)
    assert choice.loss == pytest.approx(error(choice.ridge), 1e-9)
    assert statistics.choose_ridge(3.0) == pytest.approx((3.0, error(3.0)), 1e-9)
    assert statistics.rows == 64
    assert_allclose(statistics.total.solve(3.0).weights, lstsq_ridge(x, y, np.ones(64), 3.0)[0], atol=1e-10)
