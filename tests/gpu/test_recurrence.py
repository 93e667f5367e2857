import pickle
from dataclasses import astuple, replace

import mpmath
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from echowell import EchowellError, engine
from echowell.engine import ACTIVATIONS, Batch, Network, Noise, Request, gpu

WIDE = 9


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("channels", "tokens"), [(1, None), (WIDE, None), (1, 4), (WIDE, 50)])
def test_every_kind_of_input(check, make_network, make_batch, everything, channels, tokens, dtype):
    network, batch = make_network(channels, dtype), make_batch(channels, tokens)
    check(network, batch, everything(network, batch))


@pytest.mark.parametrize("pooling", [(), ("positive",), ("change", "last", "max", "change")])
def test_poolings_alone_and_in_any_order(check, make_network, make_batch, pooling):
    check(make_network(1, np.float32), make_batch(1), Request(pooling))


@pytest.mark.parametrize("keep", [[0, 0, 0, 0, 0, 0], [0, 1, 1, 0, 1, 1]])
def test_the_readout(check, make_network, make_batch, keep):
    request = Request(keep=np.array(keep, bool), readout=np.random.default_rng(3).normal(size=(37, 3)))
    check(make_network(1, np.float32), make_batch(1), request)


def test_layers(check, make_network, make_batch, everything):
    network = make_network(2, np.float64, (3, 35, 1, 2), ACTIVATIONS, connections=4)
    batch = make_batch(2, lengths=[2, 3])
    check(network, batch, everything(network, batch))


@pytest.mark.parametrize(("tokens", "noisy"), [(None, False), (4, False), (4, True)])
def test_parts_join_up(check, make_network, make_batch, everything, monkeypatch, tokens, noisy):
    network, batch = make_network(WIDE, np.float32), make_batch(WIDE, tokens, lengths=[3, 1, 4, 3])
    monkeypatch.setattr(gpu, "PART_SIZE", 3 * network.units)
    noise = Noise(np.linspace(0, 0.5, network.units), seed=(4, 5)) if noisy else None
    check(network, batch, replace(everything(network, batch), noise=noise))


def test_one_long_series_stays_on_the_cpu(check, make_network, make_batch, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(gpu, "run", None)
    check(make_network(1), make_batch(1, lengths=[200, *[2] * 40]), Request(("mean",)))


@pytest.mark.parametrize(("channels", "tokens"), [(2, None), (WIDE, None), (WIDE, 4)])
def test_inputs_on_the_device_stay_there(run, make_network, make_batch, device, channels, tokens):
    class Resident(torch.Tensor):
        def __array__(self, *_, **__):
            raise AssertionError("copied to the host")

        cpu = numpy = tolist = __array__

    network, batch = make_network(channels, np.float32), make_batch(channels, tokens)
    values = torch.tensor(batch.values, device=device).T.contiguous().T.as_subclass(Resident)
    result = run(network, replace(batch, values=values).reversed(), Request(("mean",)))
    expected = engine.reference.run(network, batch.reversed(), Request(("mean",)))
    assert_allclose(result.pooled, expected.pooled, atol=1e-5)
    assert torch.equal(values, torch.tensor(batch.values, device=device))


def test_what_is_given_is_left_alone(check, make_network):
    network, state = make_network(1), np.ones((1, 37))
    values = np.ones((2, 1))[:, ::-1]
    network.bias.flags.writeable = False
    before = pickle.dumps(network)
    check(network, Batch.of_lengths(values, [2]), Request(state=state))
    assert (state == 1).all()
    assert pickle.dumps(network) == before


def test_edited_weights_reach_the_device(check, make_network, make_batch):
    network = make_network(1)
    for _ in range(2):
        check(network, make_batch(1, lengths=[2]), Request())
        network.recurrent.data[:] *= -1


@pytest.mark.parametrize("most", [2, 1])
def test_running_out_of_memory_shrinks_the_batch(
    check, make_network, make_batch, everything, monkeypatch, most
):
    run_part, sizes = gpu._run_part, []

    def cramped(network, batch, request, part, *rest):
        run_part(network, batch, request, part, *rest)  # Work that is half done must not count.
        sizes.append(len(part))
        if len(part) > most:
            raise torch.OutOfMemoryError

    monkeypatch.setattr(gpu, "_run_part", cramped)
    network, batch = make_network(1, np.float32), make_batch(1, lengths=[1, 2, 1, 3, 2])
    check(network, batch, replace(everything(network, batch), noise=Noise(np.full(37, 0.1), (0,))))
    assert sizes[0] == len(batch)


@pytest.mark.parametrize("failing", ["send", "_run_part"])
def test_a_sequence_that_cannot_fit(run, make_network, make_batch, monkeypatch, failing):
    def full(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(gpu, failing, full)
    with pytest.raises(EchowellError, match=r"too little free memory for one sequence and 37 units"):
        run(make_network(1), make_batch(1), Request())


def unconnected(inputs, activation="tanh", weight=0):
    """Units that each hear only themselves, and the input times their own weight."""
    ones = np.ones_like(inputs)
    itself = csr_array((weight * ones, np.arange(len(ones)), np.arange(len(ones) + 1)))
    return Network(itself, inputs[:, None], 0 * ones, ones, (len(ones),), (activation,))


@pytest.mark.parametrize(("dtype", "smallest"), [(np.float64, 1e-300), (np.float32, 1e-37)])
def test_tanh_is_within_a_few_ulp(run, dtype, smallest):
    rng = np.random.default_rng(0)
    hardest = rng.uniform([0.17, 0.51], [0.26, 0.55], (500, 2)).ravel()
    values = np.r_[np.geomspace(smallest, 20, 500), rng.uniform(0, 20, 500), hardest, 0, 21, 1e38].astype(
        dtype
    )
    ours, negated = run(unconnected(values), Batch.of(np.array([[[1.0]], [[-1.0]]])), Request()).state
    with mpmath.workprec(100):
        exact = np.array([mpmath.tanh(value) for value in values.tolist()])
        assert (
            np.abs(exact - ours.astype(object)) <= 4 * np.spacing(exact.astype(dtype)).astype(float)
        ).all()
    assert_array_equal(negated, -ours)
    assert ours[-3:].tolist() == [0, 1, 1]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_nan_does_not_leave_in_silence(run, activation):
    with pytest.raises(EchowellError, match="overflowed on sequence 1"):
        run(unconnected(np.ones(1), activation), Batch.of(np.array([[[1]], [[np.nan]]])), Request())


def test_overflow_in_a_lane_that_has_finished_is_harmless(run):
    batch = Batch.of([np.ones((1, 1)), np.zeros((3, 1))])
    result = run(unconnected(np.ones(1), "identity", weight=1e200), batch, Request(("max",)))
    assert result.pooled.tolist() == [[1], [0]]


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_inputs_too_large_for_float32_are_refused(run, make_network, convert):
    with pytest.raises(EchowellError, match="too large for float32"):
        run(make_network(1, np.float32), Batch.of_lengths(convert(np.array([[1e60]])), [1]), Request())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("sizes", "connections", "sequences"),
    [
        ((100,), 10, 3000),
        ((1000,), 10, 200),
        ((5000,), 50, 600),
        ((1500, 300, 1100), 20, 70),
        ((3000,), 300, 3),
    ],
)
def test_full_sizes_agree_with_the_cpu(run, make_network, make_batch, sizes, connections, sequences, dtype):
    network = make_network(WIDE, dtype, sizes, ACTIVATIONS[: len(sizes)], connections)
    batch = make_batch(WIDE, lengths=np.random.default_rng(0).integers(1, 200, sequences))
    request = Request(("mean", "max", "change"), keep=batch.times % 50 == 7)
    first, expected = (astuple(each(network, batch, request)) for each in (run, engine.run))
    for ours, theirs in zip(first, expected, strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=1e-12 if dtype == np.float64 else 1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_denormal_state_is_not_positive(run, dtype):
    ones, tiny = np.ones(1, dtype), np.finfo(dtype).tiny
    network = Network(csr_array((1, 1), dtype=dtype), ones[:, None], 0 * ones, ones, (1,), ("identity",))
    batch = Batch.of([np.array([[tiny / 4], [tiny * 4]], dtype)])
    assert run(network, batch, Request(("positive",))).pooled.item() == 0.5
