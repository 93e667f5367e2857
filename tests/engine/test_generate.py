import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import engine
from echowell.engine import Loop, Origins, reference
from echowell.engine.cpu import closed_loop
from echowell.errors import EchowellError

UNITS, CHANNELS = 37, 3


def make_loop(runs, lags, outputs, known, products):
    rng, entries = np.random.default_rng(0), lags * outputs + known
    loop = Loop(
        feedback=rng.normal(0, 0.3, (entries, CHANNELS)),
        level=rng.normal(0, 0.1, (entries, outputs)),
        weights=rng.normal(0, 0.1, (UNITS + entries + products, outputs)),
        intercept=rng.normal(0, 0.1, outputs),
        products=rng.integers(-1, entries, (products, 3)),
        bounds=np.array([[-0.2], [0.15]]) * np.arange(1, outputs + 1),
    )
    shapes = (runs, UNITS), (runs, lags, outputs), (runs, 15, known)
    return loop, Origins(*(rng.uniform(-1, 1, shape) for shape in shapes))


@pytest.mark.parametrize(
    ("runs", "dtype", "tolerance"), [(2, np.float64, 1e-12), (37, np.float64, 1e-12), (37, np.float32, 1e-5)]
)
@pytest.mark.parametrize("shape", [(1, 1, 0, 0), (3, 2, 2, 5)], ids=["plain", "lags, inputs and products"])
@pytest.mark.slow
def test_the_loop_matches_the_reference(make_network, monkeypatch, shape, runs, dtype, tolerance):
    monkeypatch.setattr(closed_loop, "CHUNK_SIZE", 300 * runs)
    network = make_network(CHANNELS, dtype, (30, 7), ("tanh", "relu"))
    fast, plain = (module.generate(network, *make_loop(runs, *shape)) for module in (engine, reference))
    assert 0 < plain.clipped.mean() < 1
    assert_array_equal(fast.clipped, plain.clipped)
    assert_allclose(fast.outputs, plain.outputs, rtol=0, atol=tolerance)
    assert_allclose(fast.state, plain.state, rtol=0, atol=tolerance)


@pytest.mark.parametrize("generate", [reference.generate, engine.generate])
def test_fibonacci_numbers_until_their_growth_is_clipped(make_network, generate):
    add_the_older, hold_the_newer = np.eye(UNITS + 2)[:, [UNITS]], np.array([[0.0], [1.0]])
    no_products, bounds = np.zeros((0, 2), int), np.array([[0.0], [5.0]])
    loop = Loop(np.zeros((2, CHANNELS)), hold_the_newer, add_the_older, np.zeros(1), no_products, bounds)
    origins = Origins(np.zeros((1, UNITS)), np.ones((1, 2, 1)), np.zeros((1, 7, 0)))
    result = generate(make_network(CHANNELS), loop, origins)
    assert result.outputs.ravel().tolist() == [2, 3, 5, 8, 13, 18, 23]
    assert result.clipped.ravel().tolist() == [False] * 5 + [True] * 2


@pytest.mark.parametrize("change", [{"products": np.array([[0, 2]])}, {"feedback": np.ones((2, 4))}])
def test_nothing_out_of_bounds_reaches_the_loop(make_network, change):
    loop, origins = make_loop(runs=1, lags=2, outputs=1, known=0, products=1)
    with pytest.raises(EchowellError, match="do not fit"):
        engine.generate(make_network(CHANNELS), loop._replace(**change), origins)
