"""These tests run on a GPU if there is one, and otherwise on CPU tensors."""

import os
from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from echowell import engine
from echowell.engine import Batch, Network, reference
from echowell.runtime import devices


@pytest.fixture
def device():
    import torch

    if torch.cuda.is_available():
        return torch.device("cuda")
    if os.environ.get("ECHOWELL_REQUIRE_GPU"):
        pytest.exit(f"there is no CUDA GPU for PyTorch {torch.__version__}", returncode=1)
    return torch.device("cpu")


@pytest.fixture(autouse=True)
def any_batch(monkeypatch):
    monkeypatch.setattr("echowell.engine.dispatch.FEW_SEQUENCES", 0)


@pytest.fixture
def run(device):
    def run(network, batch, request):
        with devices.using(device):
            return engine.run(network, batch, request)

    return run


@pytest.fixture
def check(run):
    def check(network, batch, request):
        fast, plain = run(network, batch, request), reference.run(network, batch, request)
        tolerance = 1e-12 if network.dtype == np.float64 else 1e-5
        for ours, expected in zip(astuple(fast), astuple(plain), strict=True):
            assert (type(ours), ours.dtype, ours.shape) == (np.ndarray, network.dtype, expected.shape)
            assert_allclose(ours, expected, rtol=0, atol=tolerance)

    return check


@pytest.fixture
def make_network():
    """Contracting networks, with rows of unequal length and weights between layers in both directions."""

    def make(channels, dtype=np.float64, layer_sizes=(37,), activations=("tanh",), connections=2):
        rng, units = np.random.default_rng(0), sum(layer_sizes)
        recurrent = rng.uniform(-1, 1, (units, units)) * (rng.random((units, units)) < connections / units)
        recurrent *= 0.9 / max(1, np.abs(recurrent).sum(axis=1).max())
        recurrent[units // 2] = 0
        inputs = rng.uniform(-1, 1, (units, channels)) / np.sqrt(channels)
        arrays = inputs, rng.uniform(-0.5, 0.5, units), rng.uniform(0.1, 1, units)
        return Network(
            csr_array(recurrent.astype(dtype)), *(a.astype(dtype) for a in arrays), layer_sizes, activations
        )

    return make


@pytest.fixture
def make_batch():
    def make(channels, tokens=None, lengths=(2, 3, 1)):
        rng, steps = np.random.default_rng(1), sum(lengths)
        ids = None if tokens is None else rng.integers(tokens, size=steps)
        return Batch.of_lengths(rng.normal(size=(tokens or steps, channels)), lengths, ids)

    return make


@pytest.fixture
def everything():
    def make(network, batch):
        rng = np.random.default_rng(2)
        state = rng.uniform(-1, 1, (len(batch), network.units))
        return engine.Request(
            engine.poolings.IN_RECURRENCE, keep=np.arange(batch.steps) % 4 != 1, state=state
        )

    return make
