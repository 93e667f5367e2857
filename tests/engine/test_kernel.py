from dataclasses import astuple, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from echowell import Reservoir, engine
from echowell.core.settings import draw_stack
from echowell.engine import ACTIVATIONS, Batch, Network, Noise, Request, reference
from echowell.engine.cpu import groups
from echowell.engine.cpu.groups import form_groups
from echowell.engine.cpu.layout import Weights, full_lanes
from echowell.engine.cpu.simd import X86
from echowell.engine.poolings import IN_RECURRENCE
from echowell.errors import EchowellError
from echowell.runtime import threads

TOLERANCE = {np.float64: 1e-12, np.float32: 1e-5}
# One sequence that runs alone, then full groups of lanes, and one that is only partly filled.
LENGTHS = np.random.default_rng(0).permutation([250, 1, *range(2, 12), *[5, 6, 7] * 37])
# Channels, and the rows of a table of tokens.
INPUTS = {
    "one channel": (1, None),
    "narrow": (groups.NARROW_CHANNELS, None),
    "wide": (groups.NARROW_CHANNELS + 1, None),
    "narrow tokens": (3, 11),
    "wide tokens": (40, 11),
    "rare tokens": (40, 1000),
}


def make_batch(channels, tokens=None, lengths=LENGTHS):
    rng, steps = np.random.default_rng(1), sum(lengths)
    ids = None if tokens is None else rng.integers(tokens, size=steps)
    return Batch.of_lengths(rng.normal(size=(tokens or steps, channels)), lengths, ids)


def everything(network, batch):
    state = np.random.default_rng(2).uniform(-1, 1, (len(batch), network.units))
    return Request(IN_RECURRENCE, keep=np.ones(batch.steps, bool), state=state)


def assert_matches_reference(network, batch, request):
    fast, plain = engine.run(network, batch, request), reference.run(network, batch, request)
    for ours, expected in zip(astuple(fast), astuple(plain), strict=True):
        assert (ours.dtype, ours.shape[0], ours.size) == (network.dtype, len(expected), expected.size)
        assert_allclose(ours.ravel(), expected.ravel(), rtol=0, atol=TOLERANCE[network.dtype.type])


@pytest.fixture(autouse=True)
def outputs_start_as_nan(monkeypatch):
    """So that a row which the kernel fails to write cannot pass by holding an earlier result."""
    make = groups.Sink

    def spoilt(**arrays):
        for name in "state", "pooled", "kept":
            arrays[name].fill(np.nan)
        return make(**arrays)

    monkeypatch.setattr(groups, "Sink", spoilt)


@pytest.mark.parametrize("run", [reference.run, engine.run])
def test_by_hand(run):
    swap, inputs = csr_array([[0, 0.5], [-1, 0]]), np.array([[1.0], [2.0]])
    network = Network(swap, inputs, np.array([0, 1.0]), np.array([1, 0.5]), (2,), ("identity",))
    result = run(
        network, Batch.of([np.array([[1.0], [-2.0]])]), Request(IN_RECURRENCE, keep=np.ones(2, bool))
    )
    assert result.kept.tolist() == [[1, 1.5], [-1.25, -1.25]]
    assert dict(zip(IN_RECURRENCE, result.pooled.reshape(5, 2).tolist(), strict=True)) == {
        "last": [-1.25, -1.25],
        "mean": [-0.125, 0.125],
        "max": [1, 1.5],
        "positive": [0.5, 0.5],
        "change": [1.625, 2.125],
    }


@pytest.fixture(autouse=True)
def two_cores_for_any_size(monkeypatch):
    monkeypatch.setattr(threads, "available", lambda: 2)
    monkeypatch.setattr("echowell.engine.cpu.groups.THREADED_SIZE", 0)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_the_lengths_used_here_reach_every_kind_of_group(make_network, dtype):
    groups = form_groups(LENGTHS, make_network(1, dtype))
    assert sorted(np.concatenate([group.sequences for group in groups])) == list(range(len(LENGTHS)))
    assert any(group.lanes == 1 for group in groups)
    assert any(1 < len(group.sequences) == group.lanes for group in groups)
    assert any(len(group.sequences) < group.lanes for group in groups)


@pytest.mark.parametrize(
    ("lengths", "cores", "lanes"),
    [
        ([50] * 16, 1, [16]),
        ([50] * 16, 8, [1] * 16),
        ([50] * 3, 1, [1] * 3),
        ([900, 800, *[5] * 16], 1, [1, 1, 16]),
    ],
)
def test_sequences_run_alone_where_lanes_or_cores_would_idle(
    make_network, monkeypatch, lengths, cores, lanes
):
    monkeypatch.setattr(threads, "available", lambda: cores)
    monkeypatch.setattr(groups, "full_lanes", lambda _: 16)
    assert [group.lanes for group in form_groups(np.array(lengths), make_network(1))] == lanes


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("units", [[100], [513], [128, 70]])
@pytest.mark.parametrize("topology", ["runs", "cycle", "delay"])
def test_sources_that_form_runs_are_loaded_whole(topology, units, dtype):
    batch = make_batch(2)
    layers = [Reservoir(each, topology=topology, spectral_radius=0.5, dtype=dtype) for each in units[:1]]
    layers += [Reservoir(each, topology="runs", spectral_radius=0.5, dtype=dtype) for each in units[1:]]
    network = draw_stack(layers, batch, 0).network
    assert_matches_reference(network, batch, everything(network, batch))
    if topology == "runs" and units == [513]:
        assert network.has_runs
        assert (Weights.of(network, 1, True).runs >= 0).all()


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("sizes", [(64,), (65,), (31, 97, 3), (128, 1, 64)])
@pytest.mark.parametrize("kind", ["plain", "zeros", "unsorted"])
def test_supplied_runs_never_reach_past_the_state(make_network, kind, sizes, dtype):
    """The runs wrap round, cross layers and their padding, and repeat a source."""
    rng, units = np.random.default_rng(0), sum(sizes)
    columns = (np.arange(units)[:, None] + [0, 5, 5, units // 2, -1, -3]) % units
    values = rng.uniform(-0.15, 0.15, columns.shape).astype(dtype)
    if kind == "zeros":
        values *= rng.random(values.shape) < 0.3
    if kind == "unsorted":
        columns[::7] = columns[::7, ::-1]
    recurrent = csr_array((values.ravel(), columns.ravel(), 6 * np.arange(units + 1)), (units, units))
    network = replace(make_network(2, dtype, sizes, ("tanh",) * len(sizes)), recurrent=recurrent)
    weights, batch = Weights.of(network, 1, True), make_batch(2)
    assert weights.runs.max() + full_lanes(network.dtype) <= len(weights.leak)
    assert_matches_reference(network, batch, everything(network, batch))


@pytest.mark.parametrize("table_rows", [0, 4, 1000])
@pytest.mark.parametrize("vocabulary", [11, 30_000])
def test_tokens_are_multiplied_once_if_their_table_fits(make_network, monkeypatch, vocabulary, table_rows):
    network, batch = make_network(40), make_batch(40, vocabulary)
    batch = replace(batch, ids=np.minimum(np.random.default_rng(0).geometric(0.4, batch.steps), 10))
    monkeypatch.setattr(groups, "TABLE_BYTES", table_rows * network.units * 8)
    multiplied, drives = [], groups.Feeder._drives
    monkeypatch.setattr(
        groups.Feeder, "_drives", lambda self, rows: multiplied.append(len(rows)) or drives(self, rows)
    )
    assert_matches_reference(network, batch, everything(network, batch))
    assert sum(multiplied) == (10 if table_rows >= 10 else batch.steps)


@pytest.mark.skipif(not X86, reason="only x86 slows down on denormals")
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("sequences", [1, 32])
def test_a_state_that_decays_skips_the_denormals(dtype, sequences):
    network, tiny = replace(doubling(dtype), recurrent=csr_array([[0.5]], dtype=dtype)), np.finfo(dtype).tiny
    batch = Batch.of([np.array([[2 * tiny], [0], [0]], dtype)] * sequences)
    kept = engine.run(network, batch, Request(keep=np.ones(batch.steps, bool))).kept
    assert kept.ravel().tolist() == [2 * tiny, tiny, 0] * sequences
    assert tiny / 2 > 0, "the caller's own arithmetic must be left as it was"


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("kind", INPUTS)
def test_every_kind_of_input(make_network, kind, dtype):
    network, batch = make_network(INPUTS[kind][0], dtype), make_batch(*INPUTS[kind])
    assert_matches_reference(network, batch, everything(network, batch))


@pytest.mark.parametrize("kind", ["one channel", "wide", "wide tokens"])
def test_chunks_of_time_join_up(make_network, monkeypatch, kind):
    monkeypatch.setattr(groups, "CHUNK_SIZE", 3000)
    network, batch = make_network(INPUTS[kind][0]), make_batch(*INPUTS[kind])
    assert_matches_reference(network, batch, everything(network, batch))


@pytest.mark.parametrize("channels", [2, 40])
@pytest.mark.parametrize(
    ("sizes", "activations"),
    [*(((33,), (name,)) for name in ACTIVATIONS), ((1,), ("tanh",)), ((3, 75, 2, 9), ACTIVATIONS)],
)
def test_activations_and_layers(make_network, channels, sizes, activations):
    network, batch = make_network(channels, np.float64, sizes, activations), make_batch(channels)
    assert_matches_reference(network, batch, everything(network, batch))


@pytest.mark.parametrize(
    "pooling", [(), *((name,) for name in IN_RECURRENCE), ("change", "last", "max", "change")]
)
def test_poolings_alone_and_in_any_order(make_network, pooling):
    assert_matches_reference(make_network(2), make_batch(2), Request(pooling))


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize("outputs", [None, 3])
def test_chosen_steps_and_the_readout(make_network, outputs, share, dtype):
    rng, batch = np.random.default_rng(3), make_batch(2)
    readout = outputs and rng.normal(size=(37, outputs))
    request = Request(keep=rng.random(batch.steps) < share, readout=readout)
    assert_matches_reference(make_network(2, dtype), batch, request)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("kind", ["one channel", "wide tokens"])
def test_noise(make_network, monkeypatch, kind, dtype):
    monkeypatch.setattr(groups, "CHUNK_SIZE", 3000)
    network, batch = make_network(INPUTS[kind][0], dtype), make_batch(*INPUTS[kind])
    noise = Noise(np.linspace(0, 0.5, network.units), seed=(4, 5))
    assert_matches_reference(network, batch, replace(everything(network, batch), noise=noise))


@pytest.mark.parametrize("length", [1, 300])
def test_a_single_sequence(make_network, length):
    network, batch = make_network(2), make_batch(2, lengths=[length])
    assert_matches_reference(network, batch, everything(network, batch))


def test_a_run_continued_from_its_state_equals_the_whole(make_network):
    network, cases = make_network(2), np.random.default_rng(0).normal(size=(9, 20, 2))
    middle = engine.run(network, Batch.of(cases[:, :7]), Request()).state
    given = middle.copy()
    end = engine.run(network, Batch.of(cases[:, 7:]), Request(state=given)).state
    assert_array_equal(end, engine.run(network, Batch.of(cases), Request()).state)
    assert_array_equal(given, middle)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("channels", [2, 40])
def test_results_do_not_depend_on_batch_order_or_threads(make_network, monkeypatch, channels, dtype):
    network, sequences = make_network(channels, dtype), make_batch(channels).sequences()

    def pooled(sequences, workers):
        monkeypatch.setattr(threads, "available", lambda: workers)
        return engine.run(network, Batch.of(sequences), Request(IN_RECURRENCE)).pooled

    # Wide inputs go through BLAS, which rounds according to the shape of the product.
    tolerance = 0 if channels <= groups.NARROW_CHANNELS else TOLERANCE[dtype]
    together = pooled(sequences, 1)
    assert_array_equal(pooled(sequences, 3), together)
    assert_allclose(pooled(sequences[::-1], 2)[::-1], together, rtol=0, atol=tolerance)
    assert_allclose([pooled([each], 1)[0] for each in sequences], together, rtol=0, atol=tolerance)


def doubling(dtype=np.float64, activation="identity"):
    one = np.ones(1, dtype)
    return Network(csr_array(2 * one[None]), one[None], 0 * one, one, (1,), (activation,))


@pytest.mark.parametrize("activation", ["identity", "relu"])
def test_overflow_names_the_sequence(activation):
    with pytest.raises(EchowellError, match="overflowed on sequence 1"):
        engine.run(
            doubling(activation=activation), Batch.of([np.ones((5, 1)), np.ones((1100, 1))]), Request()
        )


def test_overflow_in_a_lane_that_has_finished_is_harmless():
    batch = Batch.of([np.ones((2, 1)), *np.zeros((9, 1100, 1))])
    assert engine.run(doubling(), batch, Request(("max",))).pooled[:, 0].tolist() == [3] + [0] * 9


def test_overflow_in_the_readout_is_reported():
    request = Request(keep=np.ones(40, bool), readout=np.array([[1e300]]))
    with pytest.raises(EchowellError, match="readout overflowed"):
        engine.run(doubling(), Batch.of([np.ones((40, 1))]), request)


@pytest.mark.parametrize("channels", [2, 40])
def test_inputs_too_large_for_float32_are_refused(make_network, channels):
    sequences = np.zeros((2, 3, channels))
    sequences[1, 1, 0] = 1e60
    with pytest.raises(EchowellError, match="too large for float32"):
        engine.run(make_network(channels, np.float32), Batch.of(sequences), Request())


@pytest.mark.parametrize(
    ("batch", "asked"),
    [
        (make_batch(3, lengths=[4]), Request()),
        (make_batch(2, lengths=[4, 0]), Request()),
        (Batch.of_lengths(np.ones((3, 2)), [4]), Request()),
        (Batch.of_lengths(np.ones((3, 2)), [2], np.array([0, 3])), Request()),
        (Batch.of_lengths(np.ones((3, 2)), [2], np.array([-1, 0])), Request()),
        (make_batch(2, lengths=[4]), Request(keep=np.ones(5, bool))),
        (make_batch(2, lengths=[4]), Request(state=np.ones((1, 36)))),
        (make_batch(2, lengths=[4]), Request(readout=np.ones((38, 1)))),
    ],
)
def test_nothing_out_of_bounds_reaches_the_kernel(make_network, batch, asked):
    with pytest.raises(EchowellError, match="does not fit"):
        engine.run(make_network(2), batch, asked)


@pytest.mark.parametrize(
    "change", [{"bias": np.ones(36)}, {"bias": np.ones(37, np.float32)}, {"leak": np.full(37, np.nan)}]
)
def test_inconsistent_weights_are_refused(make_network, change):
    with pytest.raises(EchowellError, match="finite and agree"):
        replace(make_network(2), **change)


@pytest.mark.parametrize("ids", [None, np.arange(6)[::-1]])
def test_cutting_and_reversing_a_batch(ids):
    values = np.arange(6.0)[:, None]
    batch = Batch.of_lengths(values if ids is None else values[::-1], [3, 1, 2], ids)

    def listed(batch):
        return [sequence[:, 0].tolist() for sequence in batch.sequences()]

    assert batch.times.tolist() == [0, 1, 2, 0, 0, 1]
    assert listed(batch.reversed()) == [[2, 1, 0], [3], [5, 4]]
    assert listed(batch.part(1, 9)) == [[3], [4, 5]]
    assert listed(batch.spans(np.array([1, 2]), np.array([4, 3]))) == [[1, 2, 3], [2]]
    assert listed(batch.head(4)) == [[0, 1, 2], [3]]
    assert listed(batch.head(5)) == [[0, 1, 2], [3], [4]]


def test_an_unknown_pooling_is_refused():
    with pytest.raises(ValueError, match=r"pooling must be one of 'last', .*; got 'median'"):
        Request(("mean", "median"))
