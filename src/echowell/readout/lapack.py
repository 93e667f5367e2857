"""Calls of SciPy's BLAS and LAPACK that release the GIL.

Its Python wrappers hold it, so a large factorisation would shut out Ctrl-C, other threads, and a Dask
worker's heartbeat. Its table of functions for Cython leads to the same code without that.
"""

import ctypes
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from echowell.arrays import Array
from echowell.runtime.interrupts import interruptibly

# A call with no array of this many entries ends within a fraction of a second.
LARGE_ENTRIES = 2**20
BLAS_ROUTINES = ("syrk", "trsm")


def operand(array: Array, dtype: DTypeLike = np.float64) -> Array:
    """The array as a routine may read and write it, copied only if need be."""
    return np.require(array, dtype, ("F", "A", "W"))


def call(name: str, *arguments: str | int | Array) -> None:
    """The arguments are Fortran's. Nothing checks their shapes, and a real number goes in as an array."""
    arrays = [_as_array(argument) for argument in arguments]
    # Each pointer keeps its array alive, even if the caller is interrupted and gone.
    run = partial(_routine(name, len(arrays)), *(array.ctypes.data_as(ctypes.c_void_p) for array in arrays))
    if max(array.size for array in arrays) < LARGE_ENTRIES:
        run()
    else:
        interruptibly(run)


def succeeds(name: str, *arguments: str | int | Array) -> bool:
    """For a routine whose last argument, which is left out here, says whether it failed."""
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
