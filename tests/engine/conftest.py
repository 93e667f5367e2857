import numpy as np
import pytest
from scipy.sparse import csr_array

from echowell.engine import Network


def contracting_network(channels, dtype=np.float64, layer_sizes=(37,), activations=("tanh",)):
    """No row of its recurrent weights sums to more than 0.9 in absolute value."""
    rng, units = np.random.default_rng(0), sum(layer_sizes)
    recurrent = rng.uniform(-1, 1, (units, units)) * (rng.random((units, units)) < 0.2)
    recurrent *= 0.9 / max(1, np.abs(recurrent).sum(axis=1).max())
    recurrent[units // 2] = 0
    inputs = rng.uniform(-1, 1, (units, channels)) / np.sqrt(channels)
    arrays = inputs, rng.uniform(-0.5, 0.5, units), rng.uniform(0.1, 1, units)
    return Network(
        csr_array(recurrent.astype(dtype)), *(a.astype(dtype) for a in arrays), layer_sizes, activations
    )


@pytest.fixture
def make_network():
    return contracting_network
