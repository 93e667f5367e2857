import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from echowell import EchowellError, Reservoir
from echowell.reservoir.topologies import cycle, spectral_radius


def drawn(units=60, channels=2, random_state=0, **settings):
    return Reservoir(units, random_state=random_state, **settings).fit([np.zeros((5, channels))])


def recurrent(*arguments, **settings):
    return drawn(*arguments, **settings).recurrent_weights_.toarray()


def radius(matrix):
    return np.abs(np.linalg.eigvals(matrix)).max()


@pytest.mark.parametrize(
    ("settings", "per_row", "total"),
    [
        ({}, {10}, 600),
        ({"connections": 3}, {3}, 180),
        ({"connections": 2.5}, {2, 3}, 150),
        ({"density": 0.1}, {6}, 360),
        ({"density": 1}, {60}, 3600),
    ],
)
def test_connections_and_density(settings, per_row, total):
    counts = np.count_nonzero(recurrent(**settings), axis=1)
    assert (set(counts), counts.sum()) == (per_row, total)


def test_weights_are_uniform_about_zero():
    reservoir = drawn(140, channels=5, connections=20)
    for weights in reservoir.recurrent_weights_.data, reservoir.input_weights_:
        quartiles = np.quantile(weights / np.abs(weights).max(), [0.25, 0.5, 0.75])
        assert_allclose(quartiles, [-0.5, 0, 0.5], atol=0.1)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow
def test_the_radius_of_a_thousand_units_is_exact(seed):
    assert radius(recurrent(1000, spectral_radius=1, random_state=seed)) == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("connections", [1, 1.5, 2, 100])
def test_the_radius_is_exact_however_sparse(connections):
    assert radius(recurrent(300, connections=connections)) == pytest.approx(0.9, abs=1e-8)


@pytest.mark.parametrize("wanted", [0, 0.5, 12])
@pytest.mark.parametrize("topology", ["runs", "random", "oscillator", "cycle", "orthogonal", "multiscale"])
def test_every_topology_has_the_radius_asked_for(topology, wanted):
    assert radius(recurrent(47, topology=topology, spectral_radius=wanted)) == pytest.approx(wanted, rel=1e-8)


@pytest.mark.parametrize("units", [160, 211])
def test_the_radius_of_a_cycle_whose_eigenvalues_all_have_one_size(units):
    assert spectral_radius(0.7 * cycle(units)) == pytest.approx(0.7, abs=1e-8)


def test_a_chain_has_radius_zero():
    assert spectral_radius(csr_array(np.tri(200, k=-1))) == 0


def test_five_units_with_few_connections_work_or_say_what_to_change():
    radii, errors = [], []
    for seed in range(30):
        try:
            radii.append(radius(recurrent(5, connections=0.4, random_state=seed)))
        except EchowellError as error:
            errors.append(str(error))
    assert min(len(radii), len(errors)) > 0
    assert_allclose(radii, 0.9, rtol=1e-8)
    assert all("raise connections or density" in error for error in errors)


@pytest.mark.parametrize("units", [1, 2, 5])
@pytest.mark.parametrize("topology", ["runs", "random", "cycle", "orthogonal", "multiscale"])
def test_tiny_reservoirs_work_by_default(topology, units):
    assert radius(recurrent(units, topology=topology)) == pytest.approx(0.9)


def test_scalings_change_their_own_matrix_and_no_other():
    plain, leak = drawn(bias_scaling=1), np.linspace(0.1, 1, 60)
    scaled = drawn(input_scaling=[0.01, 3], bias_scaling=0.2, leak_rate=leak, spectral_radius=1.8)
    assert_allclose(scaled.input_weights_, plain.input_weights_ * [0.01, 3])
    assert_allclose(scaled.bias_, 0.2 * plain.bias_)
    assert_allclose(scaled.recurrent_weights_.toarray(), 2 * plain.recurrent_weights_.toarray())
    assert_array_equal(scaled.leak_rate_, leak)
    assert 0.9 < np.abs(plain.bias_).max() <= 1
    assert 0.9 < np.abs(plain.input_weights_).max() <= 1
    assert_array_equal(drawn(connections=3).input_weights_, plain.input_weights_)


def test_by_default_there_is_no_bias_and_no_leak():
    assert (set(drawn().bias_), set(drawn().leak_rate_)) == ({0}, {1})


def test_the_seed_fixes_the_weights_in_either_precision():
    assert_array_equal(recurrent(200, dtype="float32"), recurrent(200).astype(np.float32), strict=True)
    assert not np.array_equal(recurrent(random_state=1), recurrent())
    assert not np.array_equal(recurrent(random_state=None), recurrent(random_state=None))


@pytest.mark.parametrize("units", [63, 100, 511, 777])
@pytest.mark.parametrize("seed", range(3))
def test_runs_give_each_unit_its_own_ten_sources_and_the_exact_radius(units, seed):
    weights = recurrent(units, topology="runs", random_state=seed)
    assert set(np.count_nonzero(weights, axis=1)) == {10}
    assert radius(weights) == pytest.approx(0.9, abs=1e-8)
    sources = weights.nonzero()[1].reshape(units, 10)
    within_blocks = np.arange(1, units) % 32 > 0
    assert (np.diff(sources, axis=0)[within_blocks] == 1).all()


def test_runs_reach_the_first_and_the_last_units():
    readers = [np.count_nonzero(recurrent(200, random_state=seed), axis=0) for seed in range(20)]
    assert np.mean(readers, axis=0).min() > 3


@pytest.mark.parametrize(
    "settings", [{"units": 40}, {"connections": 2}, {"connections": 4.5}, {"density": 1}]
)
def test_a_reservoir_that_cannot_have_runs_is_random(settings):
    settings = {"units": 100} | settings
    assert_array_equal(recurrent(**settings), recurrent(topology="random", **settings))


def test_a_seed_keeps_its_weights():
    """Values from a run of this test, so that another processor or a later change cannot move them."""
    for topology, columns, first in (
        ("runs", [6, 27, 151], -0.403750489207),
        ("random", [0, 72, 76], -0.399328353258),
    ):
        row = drawn(600, topology=topology).recurrent_weights_[[70]]
        assert row.indices[:3].tolist() == columns
        assert row.data[0] == pytest.approx(first, rel=1e-8)


def test_cycle():
    assert_array_equal(recurrent(7, topology="cycle"), 0.9 * np.roll(np.eye(7), 1, axis=0))


def test_orthogonal():
    weights = recurrent(47, topology="orthogonal", spectral_radius=1)
    assert_allclose(weights @ weights.T, np.eye(47), atol=1e-14)
    assert set(np.count_nonzero(weights, axis=1)) == {10, 7}
    assert np.linalg.matrix_power(np.abs(weights), 8).all()


def test_oscillators_have_their_periods_and_drive_a_bulk_that_does_not_feed_back():
    weights = recurrent(30, topology="oscillator", oscillators=[4, 7], spectral_radius=1, bulk_radius=0.5)
    assert_allclose(weights[:2, :2], [[0, -1], [1, 0]], atol=1e-15)
    assert_allclose(np.linalg.matrix_power(weights[2:4, 2:4], 7), np.eye(2), atol=1e-14)
    assert not weights[:4, 4:].any()
    assert weights[4:, :4].any(axis=0).all()
    assert radius(weights[4:, 4:]) == pytest.approx(0.5)


def test_drawn_periods_fall_one_in_each_part_of_the_range():
    weights = recurrent(12, topology="oscillator", oscillators=6, period_range=(2, 8))
    periods = 2 * np.pi / np.arctan2(weights.diagonal(-1)[::2], weights.diagonal()[::2])
    assert np.floor(periods).tolist() == [2, 3, 4, 5, 6, 7]


def test_multiscale_blocks_are_separate_and_span_the_timescales():
    reservoir = drawn(40, topology="multiscale", timescale=1e4)
    assert_array_equal(reservoir.recurrent_weights_.toarray() != 0, np.kron(np.eye(4), np.ones((10, 10))))
    decades = np.floor(-np.log10(reservoir.leak_rate_)).reshape(4, 10)
    assert sorted(decades.tolist()) == [[decade] * 10 for decade in range(4)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("spread", [0.1, 0.3])
def test_plasticity_gives_every_unit_the_spread_asked_for(spread, dtype):
    series = np.random.default_rng(0).normal(2, 3, (800, 1))
    reservoir = Reservoir(30, plasticity=spread, bias_scaling=1, dtype=dtype, random_state=0).fit([series])
    states = reservoir.run([series])[0]
    assert_allclose(states.mean(axis=0), 0, atol=0.1 * spread)
    assert_allclose(states.std(axis=0), spread, rtol=0.1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("input_scaling", [0.5, 0.2])
def test_plasticity_settles_where_the_units_mostly_hear_each_other(input_scaling, seed):
    series = np.random.default_rng(0).normal(size=(1000, 1))
    reservoir = Reservoir(100, leak_rate=1, input_scaling=input_scaling, plasticity=0.2, random_state=seed)
    states = reservoir.fit([series]).run([series])[0]
    assert np.abs(states.mean(axis=0)).mean() < 0.1
    assert_allclose(np.median(states.std(axis=0)), 0.2, rtol=0.1)


def test_plasticity_leaves_silent_units_alone():
    assert_array_equal(recurrent(plasticity=0.2), recurrent())


@pytest.mark.parametrize("kind", ["positive", "symmetric", "banded", "rank one", "huge", "two alike"])
def test_the_radius_of_an_unusual_matrix_is_that_of_its_dense_eigenvalues(kind):
    random = np.random.default_rng(0)
    sparse = random.uniform(-1, 1, (400, 400)) * (random.random((400, 400)) < 0.03)
    dense = {
        "positive": np.abs(sparse),
        "symmetric": sparse + sparse.T,
        "banded": np.triu(np.tril(random.normal(size=(400, 400)), 2), -2),
        "rank one": np.outer(random.random(400), random.random(400)),
        "huge": 1e100 * sparse,
        "two alike": np.kron([[1, 1e-6], [1e-6, 1]], sparse[:200, :200]),
    }[kind]
    assert spectral_radius(csr_array(dense)) == pytest.approx(
        np.abs(np.linalg.eigvals(dense)).max(), rel=1e-9
    )
