import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError
from echowell.datasets import henon, lorenz, lorenz96, mackey_glass, narma, rossler


def derivative(values, time_step):
    """Central differences of fourth order, for all but two steps at each end."""
    return (values[:-4] - 8 * values[1:-3] + 8 * values[3:-1] - values[4:]) / (12 * time_step)


@pytest.mark.parametrize("delay", [17, 30])
def test_mackey_glass_obeys_its_equation(delay):
    x = mackey_glass(300, delay, random_state=0)
    now, then = x[delay + 2 : -2], x[2 : -delay - 2]
    assert x.shape == (300,)
    assert x.std() > 0.2
    # A delay that is out by a tenth of a step leaves more than this.
    assert_allclose(derivative(x[delay:], 1), 0.2 * then / (1 + then**10) - 0.1 * now, rtol=0, atol=1e-3)


def test_lorenz_obeys_its_equations():
    points = lorenz(1000, time_step=0.002, random_state=0)
    x, y, z = points[2:-2].T
    assert points.shape == (1000, 3)
    assert x.std() > 2
    expected = np.column_stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])
    assert_allclose(derivative(points, 0.002), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("order", "steps", "a", "b", "d"), [(10, 100_000, 0.3, 0.05, 0.1), (30, 1000, 0.2, 0.04, 0.001)]
)
def test_narma_obeys_its_equation_and_never_runs_away(order, steps, a, b, d):
    u, y = narma(steps, order, random_state=1)
    assert u.shape == y.shape == (steps,)
    assert 0 <= u.min() < 0.49 < u.max() <= 0.5
    assert y.max() < 2
    sums, last = np.convolve(y[:-1], np.ones(order), "valid"), y[order - 1 : -1]
    assert_allclose(
        y[order:], a * last + b * last * sums + 1.5 * u[order:] * u[1 : 1 - order] + d, rtol=1e-12
    )


@pytest.mark.parametrize("system", [mackey_glass, lorenz, narma])
def test_seeds_and_mistakes(system):
    first = system(1, random_state=0)
    assert_array_equal(system(1, random_state=0), first)
    assert not np.array_equal(system(1, random_state=1), first)
    with pytest.raises(EchowellError, match="steps must be a whole number"):
        system(0)


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        *(
            (make, {"steps": 10**12}, "steps must be .* at most 100,000,000")
            for make in (lorenz, mackey_glass, narma)
        ),
        (mackey_glass, {"steps": 10, "delay": 10**12}, "delay must be .* at most"),
        (narma, {"steps": 10, "order": 10**12}, "order must be .* at most"),
        (lorenz, {"steps": 10, "time_step": 1e9}, "steps × time_step must be .* at most"),
    ],
)
def test_a_huge_size_is_refused(make, settings, message):
    with pytest.raises(EchowellError, match=message):
        make(**settings)


def test_rossler_obeys_its_equations():
    points = rossler(2000, time_step=0.005, random_state=0)
    x, y, z = points[2:-2].T
    assert_allclose(derivative(points, 0.005), np.c_[-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)], atol=1e-4)


def test_lorenz96_obeys_its_equations():
    points = lorenz96(500, channels=5, forcing=9, time_step=0.002, random_state=0)
    a, b, _, d, e = points[2:-2].T
    assert points.shape == (500, 5)
    assert a.std() > 1
    assert_allclose(derivative(points[:, 0], 0.002), (b - d) * e - a + 9, atol=1e-4)


def test_henon_obeys_its_equations():
    points = henon(200, random_state=0)
    x, y = points[:-1].T
    assert points.shape == (200, 2)
    assert_allclose(points[1:], np.c_[1 - 1.4 * x**2 + y, 0.3 * x], atol=1e-15)
