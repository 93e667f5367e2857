"""Window reservoirs and their poolings."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.polynomial.legendre import legval
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError, Reservoir, engine
from echowell.engine import POOLINGS, Batch, Request, Windows, reference
from echowell.engine.cpu.windows import states_at
from echowell.engine.poolings import pool
from echowell.engine.windows import BANK, MEMORIES, ORDER, reference_memories, reference_pool_windows

RANDOM = np.random.default_rng(0)
BATCH = Batch.of([RANDOM.normal(size=(steps, 3)) for steps in (1, 2, 7, 31, 32, 33, 64, 150)])


def some_windows(memory, units=BANK):
    random = np.random.default_rng(1)
    mixes, thresholds = random.normal(size=(4, 2, ORDER, BANK)), random.normal(0, 0.5, (4, units))
    sources = np.array([[0, 1], [2, 0], [1, 2], [2, 1]])
    return Windows(
        memory, np.array([8, 17, 40, 200]), np.array([True, False] * 2), sources, mixes, thresholds
    )


def assert_matches_reference(windows, batch):
    fast, plain = engine.pool_windows(windows, batch), reference_pool_windows(windows, batch)
    # A state within a rounding of its threshold, or of a rival, may fall on either side.
    assert np.mean(~np.isclose(fast, plain, rtol=1e-4, atol=1e-4)) < 2e-4


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("units", [BANK, 21])
def test_the_kernel_matches_the_reference(memory, units):
    assert_matches_reference(some_windows(memory, units), BATCH)


@pytest.mark.parametrize("memory", MEMORIES)
def test_states_are_recalled_at_any_step(memory):
    windows, times = some_windows(memory), np.tile([0, 31, 32, 149, 160], (4, 1))
    recalled = states_at(windows, BATCH, np.full_like(times, 7), times)
    for bank, own in enumerate(recalled):
        expected = reference_memories(windows, bank, BATCH.sequences()[7], 161)[times[bank]]
        assert_allclose(own, np.tensordot(expected, windows.mixes[bank], 2), rtol=1e-3, atol=1e-3)


def test_features_do_not_depend_on_the_batch():
    windows, many = some_windows("legendre"), Batch.of(BATCH.sequences() * 250)
    assert_array_equal(engine.pool_windows(windows, many)[-8:], engine.pool_windows(windows, BATCH))


def test_weights_that_do_not_fit_never_reach_the_kernel():
    windows = some_windows("delay")
    with pytest.raises(EchowellError, match="agree in shape"):
        replace(windows, mixes=windows.mixes[:, :1])
    with pytest.raises(EchowellError, match="does not fit"):
        engine.pool_windows(windows, Batch.of([np.zeros((5, 2))]))


def test_the_poolings_by_hand():
    states = np.array([[0, 1, 3, -1, 2, -2], [0, 2, -1, -3, -1, -1], [0, -1, -2, -1, -2, -1]], float).T
    expected = {
        "positive_mean": [2, 2, 0],
        "position": [-0.4 / 3, -0.4, 0],
        "longest_run": [0.4, 0.2, 0],
        "crossings": [0.4, 0.2, 0],
        "highest": [1, 0.4, 0],
        "lowest": [0.2, 0.2, 0.6],
    }
    for name, values in expected.items():
        assert_allclose(pool(name, states), values, atol=1e-12, err_msg=name)


def test_any_reservoir_has_every_pooling_in_bounded_memory():
    sequences = [np.sin(np.arange(steps) / 300)[:, None] for steps in (3, 2500, *[40] * 70)]
    reservoir = Reservoir(50, spectral_radius=0.5, bias_scaling=0.3, random_state=0).fit(sequences)
    batch, state = Batch.of(sequences), RANDOM.uniform(-1, 1, (len(sequences), 50))
    pooled, last = reservoir.run(sequences, pooling=list(POOLINGS), state=state, return_state=True)
    expected = reference.run(reservoir._network, batch, Request(tuple(POOLINGS), state=state))
    assert_allclose(pooled, expected.pooled, atol=1e-10)
    assert_allclose(last, expected.state, atol=1e-10)

    line, steps = Reservoir(200, topology="delay").fit(sequences), 25_000
    tracemalloc.start()
    longest = line.run([np.ones(steps)], pooling="longest_run")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(longest[0], 1 - np.arange(200) / steps)
    assert peak < 8 * 200 * steps


def test_an_overflow_in_a_later_block_names_its_sequence():
    doubling = Reservoir.from_weights(2 * np.eye(300), np.ones(300), activation="identity")
    with pytest.raises(EchowellError, match="overflowed on sequence 70"):
        doubling.run([*np.ones((70, 50)), np.ones(1100)], pooling="crossings")


def test_a_legendre_reservoir_holds_its_window():
    series = np.sin(np.arange(600) / 25) + np.cos(np.arange(600) / 40)
    last = Reservoir(18, topology="legendre", timescale=100).fit([series]).run([series], pooling="last")[0]
    for width, coefficients in zip((8, 100), last.reshape(2, ORDER), strict=True):
        ages = np.arange(width)
        assert_allclose(legval(2 * (ages + 0.5) / width - 1, coefficients), series[-1 - ages], atol=0.03)


def test_a_delay_reservoir_holds_its_inputs():
    series = RANDOM.normal(size=(20, 2))
    last = Reservoir(10, topology="delay").fit([series]).run([series], pooling="last")
    assert_allclose(last.reshape(5, 2), series[:-6:-1])


@pytest.mark.parametrize("units", [10, 13, 27, 40])
def test_legendre_units_need_not_fill_their_blocks(units):
    states = Reservoir(units, topology="legendre").fit([np.ones((5, 2))]).run([np.tile([2, 3], (2000, 1))])[0]
    expected = np.where(np.arange(units) % ORDER, 0, 2 + np.arange(units) // ORDER % 2)
    assert_allclose(states[-1], expected, atol=1e-6)


def test_every_channel_needs_a_window():
    with pytest.raises(EchowellError, match="units must be at least 19, for a window on each of 3 channels"):
        Reservoir(18, topology="legendre").fit(BATCH.sequences())
