"""The readout's cubic work, by LAPACK, or by PyTorch when a GPU is in use.

A symmetric matrix is given as its upper triangle, in Fortran order so that BLAS works in place.

SciPy's wrappers of BLAS and LAPACK hold the GIL, so a large factorisation would shut out Ctrl-C, other
threads, and a Dask worker's heartbeat. `call` reaches the same code through SciPy's table for Cython.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import scipy.linalg
from numpy.typing import DTypeLike

from echowell.arrays import Array, Floats
from echowell.errors import EchowellError, failing_as
from echowell.runtime import devices, threads
from echowell.runtime.interrupts import interruptibly

Result = TypeVar("Result")
UNSOLVED = "the readout could not be solved: scale the data down, or raise ridge"
# A call with no array of this many entries ends within a fraction of a second.
LARGE_ENTRIES = 2**20
BLAS_ROUTINES = ("syrk", "trsm")
PRECISIONS = {"float32": "s", "float64": "d"}
QR_PANEL, DEVICE_ROWS = 64, 8192
# Below this size, threads gain nothing, and on a busy machine they wait for each other at every column.
SHARED_EIGENVALUES = 600
# Conjugate gradients stop at this share of each output's residual. Held-out accuracy is level well before.
TOLERANCE = 0.01
MOST_PASSES = 60


def operand(array: Array, dtype: DTypeLike = np.float64) -> Array:
    """The array as a routine may read and write it, copied only if need be."""
    return np.require(array, dtype, ("F", "A", "W"))


def call(name: str, *arguments: str | int | Array) -> None:
    """Call a routine with Fortran's arguments. Nothing checks shapes, and a real goes in as an array."""
    arrays = [_as_array(argument) for argument in arguments]
    # Each pointer keeps its array alive, even if the caller is interrupted and gone.
    pointers = (array.ctypes.data_as(ctypes.c_void_p) for array in arrays)
    _interruptibly_if_large(partial(_routine(name, len(arrays)), *pointers), *arrays)


def _interruptibly_if_large(work: Callable[[], Result], *arrays: Array) -> Result:
    return interruptibly(work) if max(array.size for array in arrays) >= LARGE_ENTRIES else work()


def succeeds(name: str, *arguments: str | int | Array) -> bool:
    """Call a routine whose last argument, which is left out here, says whether it failed."""
    failed = np.zeros(1, np.int32)
    call(name, *arguments, failed)
    return not failed[0]


def _as_array(argument: str | int | Array) -> Array:
    if isinstance(argument, np.ndarray):
        return argument
    return np.array(argument, "S1" if isinstance(argument, str) else np.int32)


@cache
def _routine(name: str, arguments: int) -> Any:
    from numba.extending import get_cython_function_address

    library = "blas" if name[1:] in BLAS_ROUTINES else "lapack"
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def add_gram(upper: Floats, rows: Floats) -> Floats:
    """A + rowsᵀ rows, written over A."""
    if devices.current() is None:
        (count, size), one, upper = rows.shape, np.ones(1), operand(upper)
        _check_square(upper, size)
        given, transposed = (rows, "T") if np.isfortran(rows) else (rows.T, "N")
        given = operand(given)
        call("dsyrk", "U", transposed, size, count, one, given, max(1, len(given)), one, upper, size)
        return upper
    there = _sent(rows).double()
    return _add_upper(upper, there.T @ there)


def add_gram_on_device(
    upper: Floats, columns: list[Floats], weights: Floats, centred: bool, shift: Callable[[Floats], Floats]
) -> Floats:
    """As `add_gram`, for weighted rows about their mean and the row that `shift` makes of the mean.

    The rows go to the GPU as they are, a block at a time, and only the finished sum comes back.
    """
    import torch

    def blocks() -> Iterator[tuple[Any, Any]]:
        for start in range(0, len(weights), DEVICE_ROWS):
            block = slice(start, start + DEVICE_ROWS)
            rows = torch.hstack([_sent(each[block]).double() for each in columns])
            yield rows, _sent(weights[block]).double()

    mean = _sent(np.zeros(len(upper)))
    for rows, own in blocks() if centred else ():
        mean += own @ rows / float(weights.sum())
    row = _sent(shift(mean.cpu().numpy()))
    total = torch.outer(row, row)
    for rows, own in blocks():
        rows.sub_(mean).mul_(own.sqrt()[:, None])
        total.addmm_(rows.T, rows)
    return _add_upper(upper, total)


def solve_shifted(upper: Floats, right: Floats, ridge: float) -> Floats:
    """Solve (A + ridge I) x = right."""
    if (factor := Cholesky.of(upper, ridge)) is not None:
        return factor.solve(right)
    # Rounding outweighs the ridge, and Cholesky met a negative pivot.
    upper = upper + ridge * np.eye(len(upper))
    work, _ = scipy.linalg.lapack.dsysv_lwork(len(upper))
    *_, solution, failed = scipy.linalg.lapack.dsysv(upper, right, int(work), overwrite_a=True)
    if failed:
        raise EchowellError(f"ridge={ridge:g} is too small for these features: raise it")
    return np.asarray(solution)


def eigendecomposition(upper: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and vectors of a Gram matrix, which may be overwritten. No value is below 0."""
    if devices.current() is None:
        size, vectors = len(upper), operand(upper)
        _check_square(vectors, size)
        # LAPACK's least workspace, with room for it to work in panels.
        values, reals, integers = np.empty(size), 2 * size * (size + QR_PANEL), 5 * size + 3
        room = np.empty(reals), reals, np.empty(integers, np.int32), integers
        with threads.serial_blas() if size < SHARED_EIGENVALUES else nullcontext():
            if not succeeds("dsyevd", "V", "U", size, vectors, size, values, *room):
                raise EchowellError(UNSOLVED)
    else:
        import torch

        values, vectors = (part.cpu().numpy() for part in torch.linalg.eigh(_sent(upper), UPLO="U"))
    return np.maximum(values, 0), vectors


def least_squares(square: Floats, right: Floats, cutoff: float) -> Floats:
    """Solve by the pseudo-inverse, cut off at `cutoff` times the largest singular value."""
    with failing_as(UNSOLVED):
        return _interruptibly_if_large(lambda: np.linalg.lstsq(square, right, cutoff)[0], square)


def stack_triangle(top: Floats, bottom: Floats, *, triangular: bool) -> Floats:
    """R of the triangle `top` stacked on `bottom`, written over `top`."""
    top, bottom, (count, size) = operand(top), np.array(bottom, float, order="F"), bottom.shape
    _check_square(top, size)
    panel = min(QR_PANEL, size, count)
    reflectors, work = np.empty((2, panel * size))
    shape = count, size, count if triangular else 0, panel
    succeeds("dtpqrt", *shape, top, size, bottom, count, reflectors, panel, work)
    return top


def product(left: Floats, right: Floats) -> Floats:
    """left @ right, for matrices so large that Ctrl-C should not wait for it."""
    return _interruptibly_if_large(lambda: left @ right, left, right)


@dataclass(frozen=True, eq=False)
class Cholesky:
    """The lower triangular L with L Lᵀ = A + ridge I, in the precision of A."""

    lower: Any

    @classmethod
    def of(cls, upper: Floats, ridge: float) -> "Cholesky | None":
        """The factor, or None if rounding outweighs the ridge."""
        if devices.current() is None:
            shifted = upper.copy(order="F")
            shifted[np.diag_indices(len(shifted))] += ridge
            _check_square(shifted, size := len(shifted))
            name = PRECISIONS[shifted.dtype.name] + "potrf"
            return cls(shifted.T) if succeeds(name, "U", size, shifted, size) else None
        import torch

        there = _sent(upper).triu()
        there += there.triu(1).T
        there.diagonal().add_(ridge)
        factor, failed = torch.linalg.cholesky_ex(there)
        return None if failed else cls(factor)

    def solve(self, right: Floats) -> Floats:
        """(A + ridge I)⁻¹ right"""
        if isinstance(self.lower, np.ndarray):
            right = right.astype(self.lower.dtype, copy=False)
            return np.asarray(scipy.linalg.cho_solve((self.lower.T, False), right, check_finite=False))
        columns = _sent(right).to(self.lower).reshape(len(right), -1)
        return np.asarray(columns.cholesky_solve(self.lower).cpu()).reshape(right.shape)

    def quadratic(self, rows: Floats) -> Floats:
        """x (A + ridge I)⁻¹ xᵀ for each row x."""
        if isinstance(self.lower, np.ndarray):
            upper, (count, size), dtype = self.lower.T, rows.shape, self.lower.dtype
            _check_square(upper, size)
            half, name = np.array(rows.T, dtype, order="F"), PRECISIONS[dtype.name] + "trsm"
            call(name, "L", "U", "T", "N", size, count, np.ones(1, dtype), upper, size, half, size)
            return np.asarray(np.einsum("ij,ij->j", half, half))
        import torch

        there = torch.linalg.solve_triangular(self.lower, _sent(rows).to(self.lower).T, upper=False)
        return np.asarray(there.square().sum(dim=0).cpu())


def _add_upper(upper: Floats, symmetric: Any) -> Floats:
    upper += symmetric.tril_().cpu().numpy().T
    return upper


def _check_square(matrix: Floats, size: int) -> None:
    if matrix.shape != (size, size):
        raise EchowellError("the readout's statistics do not agree in shape")


def _sent(array: Floats) -> Any:
    import torch

    shareable = array.flags.writeable and min(array.strides) >= 0
    return torch.from_numpy(array if shareable else array.copy()).to(devices.current())


def solve_by_passes(gram_times: Callable[[Floats], Floats], right: Floats, ridge: float) -> Floats:
    """`solve_shifted` by conjugate gradients, for an A too large to form: `gram_times` multiplies by it."""
    solution, residual, direction = np.zeros_like(right), right.copy(), right.copy()
    squares = _column_dots(residual, residual)
    enough, tiny = TOLERANCE**2 * squares, np.finfo(right.dtype).tiny
    for _ in range(MOST_PASSES):
        if (squares <= enough).all():
            break
        image = gram_times(direction) + ridge * direction
        step = squares / np.maximum(_column_dots(direction, image), tiny)
        solution += step * direction
        residual -= step * image
        previous, squares = squares, _column_dots(residual, residual)
        direction *= squares / np.maximum(previous, tiny)
        direction += residual
    return solution


def _column_dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right, dtype=float).astype(left.dtype))
