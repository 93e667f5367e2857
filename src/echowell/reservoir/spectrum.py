"""The spectral radius of a sparse matrix. Memory peaks sharply at radius 1, so an estimate will not do."""

from contextlib import nullcontext

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from echowell.engine.cpu.kernel import power_of
from echowell.runtime import limits, progress, threads

DENSE_UNITS = 150
# A random matrix has many eigenvalues close to its rim, and a power of it spreads them apart. The best
# power is about the square root of the units, which is taken in turns of this many products.
TURN = 16
TOLERANCE, MOST_STEPS, STEPS_BETWEEN_CHECKS = 1e-10, 120, 3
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
    if units > DENSE_UNITS and (radius := _by_arnoldi(matrix)) is not None:
        return radius
    limits.require_memory(16 * units**2, f"the spectral radius of {units:,} units")
    return float(np.abs(scipy.linalg.eigvals(matrix.toarray())).max())


def _by_arnoldi(matrix: csr_array) -> float | None:
    """None if it does not settle, as when many eigenvalues have one size.

    It never restarts. ARPACK does, and may drop the largest eigenvalue then, unless it is asked for a dozen,
    which takes twice as long as this.
    """
    units = matrix.shape[0]
    scale, turns = np.linalg.norm(matrix.data) / np.sqrt(units), max(1, round(np.sqrt(units) / TURN))
    turn = power_of(matrix / scale, TURN)
    start = turn(np.random.default_rng(0).standard_normal(units))
    following = turn(start)
    if not following.any():
        return None
    # Each turn is divided by this, so that a high power neither overflows nor vanishes.
    growth = np.linalg.norm(following) / np.linalg.norm(start)
    basis, hessenberg = np.empty((MOST_STEPS + 1, units)), np.zeros((MOST_STEPS + 1, MOST_STEPS))
    basis[0] = following / np.linalg.norm(following)
    for size in range(1, MOST_STEPS + 1):
        vector = basis[size - 1]
        for _ in range(turns):
            vector = turn(vector) / growth
        for _ in range(2):  # Once leaves too much rounding.
            overlaps = basis[:size] @ vector
            vector -= overlaps @ basis[:size]
            hessenberg[:size, size - 1] += overlaps
        hessenberg[size, size - 1] = length = np.linalg.norm(vector)
        if size % STEPS_BETWEEN_CHECKS == 0 or length <= TOLERANCE * np.abs(hessenberg).max():
            values, vectors = np.linalg.eig(hessenberg[:size, :size])
            top = np.abs(values).argmax()
            if length * abs(vectors[-1, top]) <= TOLERANCE * abs(values[top]):
                return float(scale * (growth * abs(values[top]) ** (1 / turns)) ** (1 / TURN))
        if not length:
            break
        basis[size] = vector / length
    return None
