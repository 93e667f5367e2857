"""The readout's cubic work, by LAPACK, or by PyTorch when a GPU is in use.

A symmetric matrix is given as its upper triangle, in Fortran order so that BLAS works in place.

SciPy's wrappers of BLAS and LAPACK hold the GIL, so a large factorisation would shut out Ctrl-C, other
threads, and a Dask worker's heartbeat. `_call` reaches the same code through SciPy's table for Cython.
"""

import ctypes
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import scipy.linalg

from echowell.arrays import Array, Floats
from echowell.errors import EchowellError, failing_as
from echowell.runtime import devices, threads
from echowell.runtime.interrupts import interruptibly

Result = TypeVar("Result")
UNSOLVED = "the readout could not be solved: scale the data down, or raise ridge"
# A call with no array of this many entries ends within a fraction of a second.
LARGE_ENTRIES = 2**20
BLAS_ROUTINES = ("syrk", "trsm")
QR_PANEL = 64
# Below this size, threads gain nothing, and on a busy machine they wait for each other at every column.
SHARED_EIGENVALUES = 600
# Conjugate gradients stop at this share of each output's residual. Held-out accuracy is level well before.
TOLERANCE = 0.01
MOST_PASSES = 60


def _call(routine: str, like: Floats, *arguments: str | int | Array) -> bool:
    """Whether a routine succeeds, in the precision of `like`. No shape is checked, and a real is an array."""
    failed = np.zeros(1, np.int32)
    arrays = [_as_array(argument) for argument in arguments] + ([] if routine in BLAS_ROUTINES else [failed])
    # Each pointer keeps its array alive, even if the caller is interrupted and gone.
    pointers = (array.ctypes.data_as(ctypes.c_void_p) for array in arrays)
    name = ("s" if like.dtype == np.float32 else "d") + routine
    _interruptibly_if_large(partial(_routine(name, len(arrays)), *pointers), *arrays)
    return not failed[0]


def _interruptibly_if_large(work: Callable[[], Result], *arrays: Array) -> Result:
    return interruptibly(work) if max(array.size for array in arrays) >= LARGE_ENTRIES else work()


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


def _square(matrix: Floats, size: int, *, single: bool = False) -> Floats:
    """The matrix as a routine may write it, copied only if need be. With `single` it may stay in float32."""
    if matrix.shape != (size, size):
        raise EchowellError("the readout's statistics do not agree in shape")
    return np.require(matrix, np.float32 if single and matrix.dtype == np.float32 else float, ("F", "A", "W"))


def add_gram(upper: Floats, rows: Floats) -> Floats:
    """A + rowsᵀ rows, written over A and in its precision."""
    count, size = rows.shape
    upper = _square(upper, size, single=True)
    if (device := devices.current()) is not None:
        there = devices.send(rows, device).double()
        upper += (there.T @ there).tril_().cpu().numpy().T
        return upper
    given, transposed = (rows, "T") if np.isfortran(rows) else (rows.T, "N")
    given, one = np.require(given, upper.dtype, ("F", "A")), np.ones(1, upper.dtype)
    _call("syrk", upper, "U", transposed, size, count, one, given, max(1, len(given)), one, upper, size)
    return upper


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
    if (device := devices.current()) is None:
        size = len(upper)
        vectors, values = _square(upper, size), np.empty(size)
        # LAPACK's least workspace, with room for it to work in panels.
        reals, integers = 2 * size * (size + QR_PANEL), 5 * size + 3
        room = np.empty(reals), reals, np.empty(integers, np.int32), integers
        with threads.serial_blas() if size < SHARED_EIGENVALUES else nullcontext():
            if not _call("syevd", vectors, "V", "U", size, vectors, size, values, *room):
                raise EchowellError(UNSOLVED)
    else:
        import torch

        values, vectors = (part.cpu().numpy() for part in torch.linalg.eigh(devices.send(upper, device), "U"))
    return np.maximum(values, 0), vectors


def least_squares(square: Floats, right: Floats, cutoff: float) -> Floats:
    """Solve by the pseudo-inverse, cut off at `cutoff` times the largest singular value."""
    with failing_as(UNSOLVED):
        return _interruptibly_if_large(lambda: np.linalg.lstsq(square, right, cutoff)[0], square)


def stack_triangle(top: Floats, bottom: Floats, *, triangular: bool) -> Floats:
    """R of the triangle `top` stacked on `bottom`, written over `top`."""
    count, size = bottom.shape
    top, bottom = _square(top, size), np.array(bottom, float, order="F")
    panel = min(QR_PANEL, size, count)
    reflectors, work = np.empty((2, panel * size))
    shape = count, size, count if triangular else 0, panel
    _call("tpqrt", top, *shape, top, size, bottom, count, reflectors, panel, work)
    return top


@dataclass(frozen=True, eq=False)
class Cholesky:
    """The upper triangular R with RᵀR = A + ridge I, in the precision of A."""

    factor: Floats

    @classmethod
    def of(cls, upper: Floats, ridge: float) -> "Cholesky | None":
        """The factor, or None if rounding outweighs the ridge."""
        size = len(upper)
        shifted = _square(upper.copy(order="F"), size, single=True)
        shifted[np.diag_indices(size)] += ridge
        if (device := devices.current()) is None:
            return cls(shifted) if _call("potrf", shifted, "U", size, shifted, size) else None
        import torch

        lower = devices.send(shifted.T, device).tril()
        lower, failed = torch.linalg.cholesky_ex(lower + lower.tril(-1).T)
        return None if failed else cls(lower.contiguous().cpu().numpy().T)

    def solve(self, right: Floats) -> Floats:
        """(A + ridge I)⁻¹ right"""
        right = right.astype(self.factor.dtype, copy=False)
        return np.asarray(scipy.linalg.cho_solve((self.factor, False), right, check_finite=False))

    def quadratic(self, rows: Floats) -> Floats:
        """x (A + ridge I)⁻¹ xᵀ for each row x."""
        count, size = rows.shape
        upper = _square(self.factor, size, single=True)
        half, one = np.array(rows.T, upper.dtype, order="F"), np.ones(1, upper.dtype)
        _call("trsm", upper, "L", "U", "T", "N", size, count, one, upper, size, half, size)
        return np.asarray(np.einsum("ij,ij->j", half, half))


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
