import numpy as np
import pytest


@pytest.fixture
def make_rows():
    def make(rows, features):
        """Features of unlike means and scales, two noisy targets, and weights of which one is zero."""
        rng = np.random.default_rng(0)
        x = rng.normal(2, 1, (rows, features)) * rng.uniform(0.3, 3, features)
        y = x @ rng.normal(size=(features, 2)) + rng.normal(5, 2, (rows, 2))
        return x, y, rng.uniform(0.2, 3, rows) * (np.arange(rows) != 3)

    return make


@pytest.fixture
def lstsq_ridge():
    def solve(x, y, weights, ridge, intercept=True):
        """Weights and intercept, by NumPy's least squares on the rows with the penalty beneath them."""
        roots, count = np.sqrt(weights)[:, None], x.shape[1]
        rows = np.hstack([x, np.full((len(x), 1), float(intercept))]) * roots
        penalty = np.sqrt(ridge) * np.eye(count, count + 1)
        targets = np.vstack([y * roots, np.zeros((count, y.shape[1]))])
        solution = np.linalg.lstsq(np.vstack([rows, penalty]), targets)[0]
        return solution[:-1], solution[-1]

    return solve
