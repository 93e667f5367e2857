"""The readout's mathematics, against refits and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge

from echowell.readout import conjugate_gradients, ridge_search, voting
from echowell.readout.accumulators import GramAccumulator, QRAccumulator

FORMS = ["gram", "qr", "dual"]


def random_rows(count, features, seed=0):
    rng = np.random.default_rng(seed)
    table = rng.normal(3, 1, (count, features))
    return ridge_search.Rows(table, table[:, :3] + rng.normal(size=(count, 3)), rng.uniform(0.2, 4, count))


def held_out(form, rows, scored, included):
    if form == "dual":
        return ridge_search.from_rows(rows, scored, included=included)
    kind = GramAccumulator if form == "gram" else QRAccumulator
    statistics = kind.empty(rows.features.shape[1], 3, intercept=True).add(*rows)
    return ridge_search.from_statistics(statistics, scored, included=included)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("features", [6, 40])
def test_held_out_predictions_are_those_of_refits(form, features):
    rows, others = random_rows(25, features), random_rows(7, features, seed=1)
    first = ridge_search.Rows(*(array[:10] for array in rows))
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


@pytest.mark.parametrize("best", [-8, -5, -2, -1, 3, 6])
def test_the_walk_ends_at_the_least_loss(best):
    scored = ridge_search.HeldOut(7.0, lambda ridge: np.log(ridge / 7) / np.log(ridge_search.STEP))
    assert scored.best_ridge(lambda power: abs(power - best)) == pytest.approx(7 * ridge_search.STEP**best)


def test_conjugate_gradients_solve_every_column_even_one_of_zeros(monkeypatch):
    monkeypatch.setattr(conjugate_gradients, "TOLERANCE", 1e-9)
    rows = random_rows(30, 12)
    gram, right = rows.features.T @ rows.features, rows.features.T @ rows.targets * [1, 0, 1e-4]
    solution = conjugate_gradients.solve_by_passes(lambda columns: gram @ columns, right, 0.5)
    assert_allclose(solution, np.linalg.solve(gram + 0.5 * np.eye(12), right), rtol=1e-5)


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("both", [False, True])
def test_the_mixtures_gradient_is_that_of_its_loss(multilabel, both, monkeypatch):
    rng, checked = np.random.default_rng(0), []

    def checking(cost, start, **options):
        point = start + rng.normal(0, 0.5, len(start))
        checked.append((cost(point)[1], approx_fprime(point, lambda at: cost(at)[0], 1e-7)))
        return minimize(cost, start, **options)

    monkeypatch.setattr(voting, "minimize", checking)
    first, second = rng.random((2, 20, 4))
    targets = rng.random((20, 4)).round() if multilabel else rng.dirichlet(np.ones(4), 20)
    voting.mix(first, 5 * second if both else None, targets, rng.uniform(0.2, 3, 20), multilabel)
    assert_allclose(*checked[0], atol=1e-5)


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_mixture_that_made_the_labels_is_found(multilabel):
    rng, offsets = np.random.default_rng(0), np.array([-1.0, 0, 1]) * multilabel
    first, second = rng.normal(size=(2, 5000, 3)) * np.array([0.3, 2])[:, None, None]
    z = 3 * (0.8 * first + 0.2 * second) + offsets
    found = voting.mix(
        first, second, expit(z) if multilabel else softmax(z, axis=1), np.ones(5000), multilabel
    )
    assert_allclose([found.sharpness, found.share, *found.offsets], [3, 0.2, *offsets], atol=0.02)
