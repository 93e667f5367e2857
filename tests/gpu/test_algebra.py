"""The readout's PyTorch branches, against its LAPACK ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError
from echowell.readout import accumulators, algebra
from echowell.readout.accumulators import GramAccumulator
from echowell.runtime import devices

ROWS = np.random.default_rng(0).normal(size=(20, 7))
RIGHT = np.random.default_rng(1).normal(size=(7, 3))
READ_ONLY = np.broadcast_to(ROWS, ROWS.shape)


def upper(dtype=np.float64):
    """With nonsense below the diagonal, which nothing may read."""
    return np.asfortranarray(np.triu(ROWS.T @ ROWS) + np.tril(np.full((7, 7), 99), -1), dtype)


@pytest.fixture
def both(device):
    def both(work):
        expected = work()
        with devices.using(device):
            ours = work()
        assert (type(ours), ours.dtype, ours.shape) == (np.ndarray, expected.dtype, expected.shape)
        assert_allclose(ours, expected, rtol=0, atol=1e-12 if ours.dtype == np.float64 else 1e-5)

    return both


@pytest.mark.parametrize(
    "rows",
    [ROWS, np.asfortranarray(ROWS), ROWS[::2], ROWS[::-1], READ_ONLY, ROWS.astype(np.float32)],
    ids=["plain", "fortran", "strided", "reversed", "read-only", "float32"],
)
def test_add_gram(both, rows):
    both(lambda: algebra.add_gram(upper(), rows))


@pytest.mark.parametrize("right", [RIGHT, RIGHT[:, 0], RIGHT[::-1]], ids=["matrix", "vector", "reversed"])
@pytest.mark.parametrize("ridge", [0.5, -20.0], ids=["definite", "indefinite"])
def test_solve_shifted(both, right, ridge):
    both(lambda: algebra.solve_shifted(upper(), right, ridge))


def test_a_singular_matrix(device):
    with devices.using(device), pytest.raises(EchowellError, match="too small"):
        algebra.solve_shifted(np.zeros((7, 7), order="F"), RIGHT, 0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_cholesky(both, dtype):
    matrix = upper(dtype)
    both(lambda: algebra.Cholesky.of(matrix, 0.5).solve(RIGHT))
    both(lambda: algebra.Cholesky.of(matrix, 0.5).quadratic(ROWS))
    assert_array_equal(matrix, upper(dtype))


def test_eigendecomposition(both):
    both(lambda: algebra.eigendecomposition(upper())[0])
    both(lambda: np.abs(algebra.eigendecomposition(upper())[1]))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, np.arange(20) % 3 / 2], ids=["plain", "weighted"])
def test_statistics_in_blocks_and_in_turns(both, intercept, weights, monkeypatch):
    monkeypatch.setattr(accumulators, "DEVICE_ROWS", 6)

    def statistics():
        total = GramAccumulator.empty(5, 2, intercept=intercept)
        total.add(ROWS[:, :5], ROWS[:, 5:], np.zeros(20))
        total.add(ROWS[:, :5] + 1, ROWS[:, 5:], weights).add(ROWS[:3, :5], ROWS[:3, 5:])
        return np.vstack([total.triangle, total.mean, np.full(7, total.weight)])

    both(statistics)
