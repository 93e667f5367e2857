import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell.errors import EchowellError
from echowell.readout import accumulators
from echowell.readout.accumulators import GramAccumulator, QRAccumulator, solve_shifted
from echowell.readout.linear import Linear

each_kind = pytest.mark.parametrize("kind", [GramAccumulator, QRAccumulator])


def statistics(kind, x, y, weights=None, intercept=True):
    return kind.empty(x.shape[1], y.shape[1], intercept=intercept).add(x, y, weights)


def assert_solution(linear, weights, intercept):
    assert_allclose(linear.weights, weights, rtol=0, atol=1e-10)
    assert_allclose(linear.intercept, intercept, rtol=0, atol=1e-10)


@each_kind
def test_the_ridge_is_summed_over_rows_and_spares_the_intercept(kind):
    x = np.array([[-1.0], [1.0]])
    assert_solution(statistics(kind, x, 3 * x + 10).solve(4), [[6 / (2 + 4)]], [10])


@each_kind
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(50, 6), (8, 70)])
def test_against_least_squares(make_rows, lstsq_ridge, monkeypatch, kind, intercept, shape):
    monkeypatch.setattr(accumulators, "BLOCK_ROWS", 7)
    rows = make_rows(*shape)
    expected = lstsq_ridge(*rows, 2.0, intercept=intercept)
    assert_solution(statistics(kind, *rows, intercept).solve(2.0), *expected)


@each_kind
def test_whole_weights_are_repeated_rows(make_rows, kind):
    (x, y, _), counts = make_rows(30, 4), np.arange(30) % 3
    repeated = statistics(kind, x.repeat(counts, axis=0), y.repeat(counts, axis=0)).solve(2.0)
    assert_solution(statistics(kind, x, y, counts).solve(2.0), repeated.weights, repeated.intercept)


@each_kind
@pytest.mark.parametrize("intercept", [True, False])
def test_merging_equals_the_whole_and_changes_no_shard(make_rows, lstsq_ridge, kind, intercept):
    rows = make_rows(50, 6)
    parts = slice(0), slice(3, 4), slice(3), slice(4, 30), slice(0), slice(30, 50)
    shards = [statistics(kind, *(each[part] for each in rows), intercept) for part in parts]
    before, total = [shard.triangle.copy() for shard in shards], shards[0]
    for shard in shards[1:]:
        total = total.merged(shard)
    total.solve(5.0)
    assert_solution(total.solve(2.0), *lstsq_ridge(*rows, 2.0, intercept=intercept))
    assert_array_equal([shard.triangle for shard in shards], before)


@each_kind
def test_a_large_offset_costs_only_the_digits_that_it_hides(make_rows, kind):
    x, y, _ = make_rows(50, 6)
    shifted = statistics(kind, x[:20] + 1e8, y[:20]).add(x[20:] + 1e8, y[20:])
    assert_allclose(shifted.solve(1.0).weights, statistics(kind, x, y).solve(1.0).weights, atol=1e-7)


@each_kind
def test_float32_rows_are_summed_in_float64(make_rows, lstsq_ridge, kind):
    x, y, weights = make_rows(50, 6)
    x = x.astype(np.float32)
    assert_solution(statistics(kind, x, y, weights).solve(2.0), *lstsq_ridge(x, y, weights, 2.0))


@each_kind
@pytest.mark.parametrize("shape", [(50, 6), (4, 9)])
def test_the_root_squares_to_the_gram_matrix(make_rows, kind, shape):
    x, y, _ = make_rows(*shape)
    root, rows = statistics(kind, x, y, intercept=False).root(), np.hstack([x, y])
    assert not np.tril(root, -1).any()
    assert_allclose(root.T @ root, rows.T @ rows, rtol=1e-12)


def test_the_squared_error_of_any_readout(make_rows):
    x, y, weights = make_rows(50, 6)
    linear = Linear(np.ones((6, 2)), np.array([1.0, -2.0]))
    expected = weights @ np.square(linear(x) - y).sum(axis=1)
    assert statistics(GramAccumulator, x, y, weights).squared_error(linear) == pytest.approx(expected, 1e-12)


@pytest.mark.parametrize("shape", [(50, 6), (5, 12)])
def test_no_ridge_is_the_pseudo_inverse(make_rows, shape):
    x, y, _ = make_rows(*shape)
    x[:, 1] = x[:, 0]
    assert_solution(statistics(QRAccumulator, x, y, intercept=False).solve(0), np.linalg.pinv(x) @ y, 0)


@pytest.mark.parametrize(("rows", "features"), [(400, 3), (3, 400)])
def test_the_cut_off_is_matlabs(rows, features):
    cutoff = 400 * np.finfo(float).eps
    x = np.zeros((rows, features))
    x[range(3), range(3)] = 7 * np.array([1, 1.1 * cutoff, 0.9 * cutoff])
    linear = statistics(QRAccumulator, x, x.sum(axis=1, keepdims=True), intercept=False).solve(0)
    assert_allclose(linear.weights[:3, 0], [1, 1, 0], atol=1e-12)


@pytest.mark.parametrize("ridge", [0, 1e-30])
def test_qr_recovers_what_the_normal_equations_would_round_away(ridge):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=shape))[0] for shape in ((100, 6), (6, 6)))
    x, weights = left * np.logspace(0, -10, 6) @ right, rng.normal(size=(6, 1))
    linear = statistics(accumulators.accumulator_for(ridge), x, x @ weights, intercept=False).solve(ridge)
    assert_allclose(linear.weights, weights, atol=1e10 * np.finfo(float).eps)


def test_a_negative_pivot_is_survived_and_a_singular_matrix_reported():
    solution = solve_shifted(np.array([[0.0, 2], [0, 0]]), np.array([[3.0], [0]]), 1.0)
    assert_allclose(solution, [[-1], [2]])
    with pytest.raises(EchowellError, match="ridge=1e-20 is too small"):
        solve_shifted(np.ones((2, 2)), np.ones((2, 1)), 1e-20)


def test_weights_that_are_not_finite_are_refused():
    with pytest.raises(EchowellError, match="overflowed"):
        Linear(np.array([[np.nan]]), np.zeros(1))
