"""A power of a sparse matrix times a vector, which is where finding a spectral radius spends its time."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from echowell.arrays import Floats
from echowell.engine.cpu.lanes import constant, item, load, store, width
from echowell.engine.cpu.layout import Weights, aligned_zeros
from echowell.engine.cpu.shuffles import gather
from echowell.engine.network import Network
from echowell.runtime.compiling import kernel


def power_of(matrix: csr_array, exponent: int) -> Callable[[Floats], Floats]:
    """The map v -> matrix^exponent v, in float64."""
    units = matrix.shape[0]
    network = Network(matrix, np.empty((units, 0)), np.zeros(units), np.ones(units), (units,), ("identity",))
    weights = Weights.of(network, lanes=1, fuse_inputs=False)
    vectors = aligned_zeros(np.float64, 2, len(weights.leak))

    def multiply(vector: Floats) -> Floats:
        vectors[0, :units] = vector.ravel()
        _multiply_in_turns(weights, vectors, exponent)
        return np.array(vectors[exponent % 2, :units])

    return multiply


@kernel
def _multiply_in_turns(weights: Weights, vectors: Floats, turns: int) -> None:
    size = width(vectors)
    for turn in range(turns):
        source, target = vectors[turn % 2], vectors[1 - turn % 2]
        for vector in range(len(source) // size):
            total, entry = constant(0, source), item(weights.row_starts, vector)
            while entry < item(weights.row_starts, vector + 1):
                # Not fused, so that it rounds alike on every CPU, and as SciPy does.
                total = total + load(weights.recurrent, entry) * gather(source, weights.columns, entry)
                entry += size
            store(target, vector * size, total)
