"""The spectral radius of a sparse matrix. Memory peaks sharply at radius 1, so an estimate will not do."""

from contextlib import nullcontext

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

from echowell.engine.cpu.matrix_power import power_of
from echowell.runtime import limits, progress, threads

DENSE_UNITS = 150
# A random matrix has many eigenvalues close to its rim, and ARPACK, asked for just one, often returns
# the wrong one. So ask for several, of a power of the matrix, which spreads them apart.
POWER, EIGENVALUES, BASIS_SIZE = 16, 12, 60
TOLERANCE, RESTARTS = 1e-11, 100
# From about here it takes seconds.
SLOW_UNITS = 50_000


def spectral_radius(matrix: csr_array) -> float:
    """The largest absolute eigenvalue.

    Each strongly connected part is taken alone. The weights between parts change no eigenvalue, and
    with them in, rounding can turn a radius of exactly 0 into 0.01.
    """
    matrix = matrix.astype(np.float64)
    matrix.eliminate_zeros()
    _, parts = connected_components(matrix, connection="strong")
    sizes = np.bincount(parts)
    radius = float(np.abs(matrix.diagonal()[sizes[parts] == 1]).max(initial=0))
    title = f"Finding the spectral radius of {len(parts):,} units"
    # BLAS's products here are too small to share, and so round alike on any cores.
    with threads.serial_blas(), progress.stage(title) if len(parts) >= SLOW_UNITS else nullcontext():
        for part in np.flatnonzero(sizes > 1):
            members = np.flatnonzero(parts == part)
            radius = max(radius, _connected_radius(matrix[members][:, members]))
    return radius


def _connected_radius(matrix: csr_array) -> float:
    units = matrix.shape[0]
    if units > DENSE_UNITS:
        # Near radius 1, the power neither overflows nor sinks below ARPACK's tolerance.
        scale = np.linalg.norm(matrix.data) / np.sqrt(units)
        power = power_of(matrix / scale, POWER)
        try:
            values = eigs(
                LinearOperator(matrix.shape, power, dtype=np.float64),
                k=EIGENVALUES,
                ncv=BASIS_SIZE,
                v0=np.random.default_rng(0).standard_normal(units),
                tol=TOLERANCE,
                maxiter=RESTARTS,
                return_eigenvectors=False,
            )
            return float(scale * np.abs(values).max() ** (1 / POWER))
        except ArpackError:  # Many eigenvalues of one size, as in a long cycle.
            limits.require_memory(16 * units**2, f"the spectral radius of {units:,} units")
    return float(np.abs(scipy.linalg.eigvals(matrix.toarray())).max())
