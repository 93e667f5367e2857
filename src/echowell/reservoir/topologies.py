"""Recurrent weights of each topology. All but the windows have a spectral radius of 1.

Memory peaks sharply at radius 1, so the radius is computed, and not estimated.
"""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.random import Generator
from scipy.sparse import bsr_array, csr_array
from scipy.sparse.csgraph import connected_components

from echowell.arrays import Floats, Integers
from echowell.engine.cpu.kernel import power_of
from echowell.engine.windows import ORDER, legendre_steps
from echowell.errors import EchowellError
from echowell.runtime import limits, progress, threads

# The input gains of blocks run from one over this to this.
GAIN_SPREAD = 7.0
# The widest vector of any processor holds this many numbers in float32, and half as many in float64.
LONG_RUN = 64
# With fewer connections, the blocks would hardly mix.
FEWEST_RUNS = 3
# Up to this many units, all the eigenvalues are computed.
DENSE_UNITS = 150
# A random matrix has many eigenvalues close to its rim, and a power of it spreads them apart. The best
# power is about the square root of the units, which is taken in turns of this many products.
TURN = 16
TOLERANCE, MOST_STEPS, STEPS_BETWEEN_CHECKS = 1e-10, 120, 3
# From about this size, finding the radius takes seconds.
SLOW_UNITS = 50_000


def sparse_uniform(generator: Generator, rows: int, columns: int, connections: float) -> csr_array:
    """Weights uniform in [-1, 1], `connections` to a row. A fraction goes to rows picked at random."""
    whole, extra = divmod(round(rows * connections), rows)
    counts = whole + (generator.permutation(rows) < extra)
    chosen = _choose_columns(generator, columns, counts)
    row_starts = np.concatenate([[0], np.cumsum(counts)])
    return csr_array((generator.uniform(-1, 1, len(chosen)), chosen, row_starts), shape=(rows, columns))


def _choose_columns(generator: Generator, columns: int, counts: Integers) -> Integers:
    """For each row in turn, this many different columns, sorted."""
    return np.concatenate([np.sort(generator.choice(columns, count, replace=False)) for count in counts])


def nonzero_radius(matrix: csr_array) -> float:
    radius = spectral_radius(matrix)
    if radius == 0:
        raise EchowellError(
            f"the {matrix.nnz} recurrent weights among {matrix.shape[0]} units form no loop, so they "
            "cannot be scaled to spectral_radius: raise connections or density, or set spectral_radius=0"
        )
    return radius


def random(generator: Generator, units: int, connections: float) -> csr_array:
    matrix = sparse_uniform(generator, units, units, connections)
    return matrix / nonzero_radius(matrix)


def runs(generator: Generator, units: int, connections: float) -> csr_array:
    """As `random`, but each block of neighbouring units reads runs of neighbouring units.

    A unit still has its own weights and scattered sources, and the kernel loads a whole run at once.
    A reservoir that is too small or too dense for runs, or has a fraction of a connection, is `random`.
    """
    length = LONG_RUN if units >= 8 * LONG_RUN else LONG_RUN // 2
    places, count = units - length + 1, round(connections)
    if places < max(length, 2 * count) or round(units * connections) != units * count or count < FEWEST_RUNS:
        return random(generator, units, connections)
    # Starts are drawn past both ends and moved back, or few runs would reach the first and the last units.
    starts = _choose_columns(generator, places + length, np.full(-(-units // length), count)) - length // 2
    starts = starts.reshape(-1, count).clip(np.arange(count), np.arange(places - count, places))
    blocks, within = np.divmod(np.arange(units), length)
    columns, weights = starts[blocks] + within[:, None], generator.uniform(-1, 1, units * count)
    matrix = csr_array((weights, columns.ravel(), np.arange(units + 1) * count), shape=(units, units))
    # Taken whole and by iteration, since a part of the matrix would not be in runs.
    return matrix / _radius(matrix, iterate=True)


def cycle(units: int) -> csr_array:
    """Each unit feeds the next, and the last feeds the first."""
    return csr_array((np.ones(units), (np.arange(units), np.roll(np.arange(units), 1))), shape=(units, units))


def _block_diagonal(units: int, connections: float, draw: Callable[[int, int], Floats]) -> csr_array:
    """Dense blocks of `connections` units, and a block of the rest. `draw` gives (count, size, size)."""
    size = _block_size(connections)
    parts = []
    for count, width in (units // size, size), (1, units % size):
        if count and width:
            parts.append(bsr_array((draw(count, width), np.arange(count), np.arange(count + 1))))
    return csr_array(scipy.sparse.block_diag(parts))


def _block_size(connections: float) -> int:
    return max(1, round(connections))


def orthogonal(generator: Generator, units: int, connections: float) -> csr_array:
    """Random orthogonal blocks, with the rows shuffled so that the blocks mix."""

    def draw(count: int, size: int) -> Floats:
        q, r = np.linalg.qr(generator.standard_normal((count, size, size)))
        return np.asarray(q * np.sign(r.diagonal(axis1=1, axis2=2))[:, None])

    return _block_diagonal(units, connections, draw)[generator.permutation(units)]


def multiscale(generator: Generator, units: int, connections: float) -> csr_array:
    """Small separate reservoirs, each of radius 1."""

    def draw(count: int, size: int) -> Floats:
        weights = generator.uniform(-1, 1, (count, size, size))
        return np.asarray(weights / np.abs(np.linalg.eigvals(weights)).max(axis=1)[:, None, None])

    return _block_diagonal(units, connections, draw)


def block_gains_and_leaks(
    generator: Generator, units: int, connections: float, timescale: float
) -> tuple[Floats, Floats]:
    """For each unit, its block's input gain and leak. Both are spread evenly in the logarithm."""
    block = np.arange(units) // _block_size(connections)
    gains = generator.permutation(stratified(generator, block[-1] + 1, 0, 1))[block]
    leaks = generator.permutation(stratified(generator, block[-1] + 1, 0, 1))[block]
    return GAIN_SPREAD ** (2 * gains - 1), timescale**-leaks


def stratified(generator: Generator, count: int, low: float, high: float) -> Floats:
    """One uniform draw from each of `count` equal parts of the range."""
    return low + (high - low) * (np.arange(count) + generator.random(count)) / count


def oscillator(
    generator: Generator, units: int, connections: float, periods: Floats, bulk_radius: float
) -> csr_array:
    """Pairs of units that rotate with these periods, feeding a random bulk that does not feed back.

    The bulk is scaled alone: scaling the whole matrix would damp the oscillators, and the memory with them.
    """
    paired = 2 * len(periods)
    angles = 2 * np.pi / periods
    rotations = [[[cos, -sin], [sin, cos]] for cos, sin in zip(np.cos(angles), np.sin(angles), strict=True)]
    top = csr_array(scipy.sparse.block_diag(np.array(rotations)))
    if paired == units:
        return top
    top.resize(paired, units)
    bulk = sparse_uniform(generator, units - paired, units, connections)
    radius = spectral_radius(bulk[:, paired:])
    return csr_array(scipy.sparse.vstack([top, bulk * (bulk_radius / radius if radius else 1)]))


def legendre(units: int, channels: int, widest: float) -> tuple[csr_array, Floats]:
    """Recurrent and input weights of Legendre memories of 9 units each, which take the channels in turn.

    The widths rise evenly in the logarithm to `widest`. If units are left over, the last memory is smaller.
    """
    count = -(-units // ORDER)
    rising = np.geomspace(widest, min(ORDER - 1, widest), -(-count // channels))[::-1]
    widths = rising.repeat(channels)[:count]
    steps = [*legendre_steps(widths[:-1]), *legendre_steps(widths[-1:], units - ORDER * (count - 1))]
    inputs = np.zeros((units, channels))
    inputs[np.arange(units), np.arange(units) // ORDER % channels] = np.concatenate([s[:, -1] for s in steps])
    return csr_array(scipy.sparse.block_diag([step[:, :-1] + np.eye(len(step)) for step in steps])), inputs


def delay(units: int, channels: int) -> tuple[csr_array, Floats]:
    """Recurrent and input weights with which unit k * channels + c holds channel c as it was k steps ago."""
    return csr_array(scipy.sparse.eye_array(units, k=-min(units, channels))), np.eye(units, channels)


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
    for part in np.flatnonzero(sizes > 1):
        members = np.flatnonzero(parts == part)
        radius = max(radius, _radius(matrix[members][:, members], iterate=len(members) > DENSE_UNITS))
    return radius


def _radius(matrix: csr_array, *, iterate: bool) -> float:
    units = matrix.shape[0]
    subject = f"the spectral radius of {units:,} units"
    stage = progress.stage(f"Finding {subject}") if units >= SLOW_UNITS else nullcontext()
    with stage, threads.serial_blas():  # The products are too small to share, and round alike on any cores.
        if iterate and (radius := _by_arnoldi(matrix)) is not None:
            return radius
        limits.require_memory(16 * units**2, subject)
        return float(np.abs(scipy.linalg.eigvals(matrix.toarray())).max())


def _by_arnoldi(matrix: csr_array) -> float | None:
    """The radius by Arnoldi's iteration, or None if it does not settle, as when many eigenvalues tie.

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
        basis[size] = vector / length
    return None
