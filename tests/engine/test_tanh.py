import mpmath
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from echowell import Reservoir


def kernel_tanh(values):
    """A lone unit with no recurrence and no leak, whose state is the tanh of its input."""
    unit = Reservoir.from_weights(np.zeros((1, 1), values.dtype), np.ones((1, 1), values.dtype))
    return unit.run([values])[0][:, 0]


def worst_ulp(values):
    with mpmath.workprec(100):
        exact = np.array([mpmath.tanh(value) for value in values.tolist()])
        errors = np.abs(exact - kernel_tanh(values).astype(object))
        return (errors / np.spacing(exact.astype(values.dtype)).astype(object)).max()


@pytest.mark.parametrize(("dtype", "smallest"), [(np.float64, 1e-300), (np.float32, 1e-37)])
def test_within_four_ulp(dtype, smallest):
    rng = np.random.default_rng(0)
    # The error is largest just past the first two changes of range, where the numerator cancels.
    hardest = rng.uniform([0.17, 0.51], [0.26, 0.55], (3000, 2)).ravel()
    values = np.concatenate([np.geomspace(smallest, 20, 2000), rng.uniform(0, 20, 2000), hardest]).astype(
        dtype
    )
    assert worst_ulp(values) <= 4
    assert_array_equal(kernel_tanh(-values), -kernel_tanh(values))


def test_inputs_where_the_numerator_cancels_most():
    assert worst_ulp(np.array([0.5206531599106946, 0.5272468893914053])) <= 4


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_zero_and_saturation(dtype):
    values = np.array([0, 20, 21, 800, np.finfo(dtype).max, -np.finfo(dtype).max], dtype)
    assert kernel_tanh(values).tolist() == [0, 1, 1, 1, 1, -1]
