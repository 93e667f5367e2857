import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError, Reservoir
from echowell.diagnostics import echo_state_check, memory_capacity


def linear(recurrent):
    """Only the first unit gets the input."""
    return Reservoir.from_weights(recurrent, np.eye(len(recurrent), 1), activation="identity")


def test_a_delay_line_recalls_as_far_back_as_it_is_long():
    capacity = memory_capacity(linear(np.eye(8, k=-1)))
    assert_allclose(capacity.by_delay[:7], 1, atol=1e-12)
    assert_allclose(capacity.by_delay[7:], np.zeros(9), atol=0.003)
    assert capacity.total == pytest.approx(7, abs=0.01)


def test_a_linear_cycle_has_its_capacity_in_theory():
    """A unit sums the inputs of delays k, k + N, ... with weights 1, r^N, ...: each has its share of that."""
    units, radius, delays = 10, 0.95, np.arange(1, 81)
    per_lap = radius ** (2 * units)
    capacity = memory_capacity(linear(radius * np.roll(np.eye(units), 1, axis=0)), len(delays), steps=20_000)
    assert_allclose(capacity.by_delay, (1 - per_lap) * per_lap ** (delays // units), atol=0.02)
    assert capacity.total == pytest.approx(units - 1 + per_lap, rel=0.01)


@pytest.mark.parametrize("settings", [{}, {"input_scaling": [0.1, 1]}, {"input_weights": np.ones((10, 3))}])
def test_an_unfitted_reservoir_is_drawn_from_the_seed_and_left_unfitted(settings):
    reservoir = Reservoir(10, **settings)
    assert_array_equal(*(memory_capacity(reservoir, steps=100).by_delay for _ in range(2)))
    assert not hasattr(reservoir, "input_weights_")
    assert reservoir.random_state is None


def test_a_contraction_forgets_at_its_rate():
    check = echo_state_check(linear(0.95 * np.eye(3)), np.zeros(450))
    assert_allclose(check.distances, check.distances[0] * 0.95 ** np.arange(450), rtol=1e-12)
    assert check.distances[check.forgotten_after - 1] <= 1e-6 < check.distances[check.forgotten_after - 2]
    assert echo_state_check(linear(np.eye(3, k=-1)), np.ones(3)).forgotten_after == 3
    assert not echo_state_check(linear(np.eye(3, k=-1)), np.ones(2)).holds


def test_a_large_radius_forgets_only_under_strong_input():
    reservoir, series = (
        Reservoir(50, spectral_radius=1.5, noise=0.01),
        np.random.default_rng(0).normal(size=300),
    )
    assert echo_state_check(reservoir, 10 * series).holds
    assert not echo_state_check(reservoir, 0 * series).holds


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: memory_capacity("auto"), "reservoir must be a Reservoir"),
        (lambda: memory_capacity(Reservoir(5), delays=0), "delays must be a whole number"),
        (lambda: echo_state_check(Reservoir(5), [0, np.nan]), "series has NaN in row 1"),
        (lambda: echo_state_check(linear(np.eye(2)), np.ones((9, 2))), "^series has 2 channels where 1"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(EchowellError, match=message):
        call()


@pytest.mark.slow
def test_a_result_that_the_release_pickled_opens_in_a_new_process():
    result = memory_capacity(Reservoir(3, random_state=0), delays=2, steps=50)
    released = pickle.dumps(result, protocol=0).replace(b"diagnostics\n", b"diagnostics.memory\n")
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).total)"
    run = subprocess.run([sys.executable, "-c", code], input=released, capture_output=True, check=True)
    assert float(run.stdout) == result.total
