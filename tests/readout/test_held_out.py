"""The readout's mathematics, against refits and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from echowell.readout import algebra
from echowell.readout.accumulators import GramAccumulator, QRAccumulator
from echowell.readout.held_out import HeldOut, from_rows, from_statistics
from echowell.readout.ridge import candidates, choose_ridge
from echowell.readout.row_readout import Rows

FORMS = ["gram", "qr", "dual"]


def random_rows(count, features, seed=0):
    rng = np.random.default_rng(seed)
    table = rng.normal(3, 1, (count, features))
    return Rows(table, table[:, :3] + rng.normal(size=(count, 3)), rng.uniform(0.2, 4, count))


def held_out(form, rows, scored, included):
    if form == "dual":
        return from_rows(rows, scored, included=included)
    kind = GramAccumulator if form == "gram" else QRAccumulator
    statistics = kind.empty(rows.features.shape[1], 3, intercept=True).add(*rows)
    return from_statistics(statistics, scored, included=included)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("features", [6, 40])
def test_held_out_predictions_are_those_of_refits(form, features):
    rows, others = random_rows(25, features), random_rows(7, features, seed=1)
    first = Rows(*(array[:10] for array in rows))
    for ridge in 2.0, 300.0:
        refits = [
            Ridge(ridge).fit(*(np.delete(array, row, 0) for array in rows)).predict(rows.features[[row]])[0]
            for row in range(10)
        ]
        assert_allclose(held_out(form, rows, first, True).at(ridge), refits, atol=2e-3)
        expected = Ridge(ridge).fit(*rows).predict(others.features)
        assert_allclose(held_out(form, rows, others, False).at(ridge), expected, atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_a_ridge_of_zero_and_a_lone_row_can_be_scored(form):
    for rows in random_rows(5, 20), random_rows(1, 20):
        assert np.isfinite(held_out(form, rows, rows, True).at(0.0)).all()


@pytest.mark.parametrize("best", [-4, -2.5, -1, -0.5, 1.5, 3])
def test_the_walk_ends_at_the_least_loss(best):
    scored = HeldOut(7.0, lambda ridge: np.log10(ridge / 7))
    assert scored.best_ridge(lambda decade: abs(decade - best)) == pytest.approx(7 * 10**best)


def test_a_walk_tries_few_ridges_and_a_tie_goes_to_the_largest():
    ridges, tried = candidates(2.0, (-6, 3), per_decade=1), []
    assert choose_ridge(
        ridges, lambda ridge: tried.append(ridge) or abs(np.log10(ridge / 0.2)), 3
    ) == pytest.approx((0.2, 0))
    assert sorted(tried) == pytest.approx([0.02, 0.2, 2])
    assert choose_ridge(ridges, lambda _: 1.0).ridge == 2000


def test_conjugate_gradients_solve_every_column_even_one_of_zeros(monkeypatch):
    monkeypatch.setattr(algebra, "TOLERANCE", 1e-9)
    rows = random_rows(30, 12)
    gram, right = rows.features.T @ rows.features, rows.features.T @ rows.targets * [1, 0, 1e-4]
    solution = algebra.solve_by_passes(lambda columns: gram @ columns, right, 0.5)
    assert_allclose(solution, np.linalg.solve(gram + 0.5 * np.eye(12), right), rtol=1e-5)
