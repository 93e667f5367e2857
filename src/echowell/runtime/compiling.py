"""Numba's compiler, with a disk cache that is never stale and never the reason for a failure."""

import inspect
import zlib
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _checksum(folder: Path) -> int:
    """A checksum of the folder's source files, for the cache's key.

    Numba itself watches only the file that defines a function, not the files of the functions that it calls.
    """
    return zlib.crc32(b"".join(path.read_bytes() for path in [Path(__file__), *sorted(folder.glob("*.py"))]))


def part(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(function, error_model="numpy", **options))


def as_part(compiled: Function) -> Function:
    """A kernel, for other compiled functions to call."""
    return part(cast(Function, inspect.unwrap(compiled)))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk if possible.

    It must make no arrays, since it runs without reference counts, which is faster.
    The cache is renewed by a change to any file in its folder, or in that of a part which its module names.
    """
    parts = [each.py_func for each in function.__globals__.values() if is_jitted(each)]
    folders = {Path(each.__code__.co_filename).parent for each in [function, *parts]}
    function.__qualname__ += f"_{sum(map(_checksum, folders)):08x}"
    options = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy", "_nrt": False}
    try:
        compiled = numba.njit(function, cache=True, **options)
    except RuntimeError:  # There is no folder that can be written.
        compiled = numba.njit(function, **options)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except OSError:  # Compiled but not saved, as on a full disk: the code is in memory now.
            return compiled(*arguments)
        except (EOFError, UnpicklingError):  # A file of the cache was cut short, as by a crash.
            compiled.recompile()  # This empties the cache's index.
            return compiled(*arguments)

    vars(call)["compiled"] = compiled
    return cast(Function, call)


def pinned(function: Function) -> Function:
    """A kernel for arguments that always have the types and layouts of its first call.

    Numba does not work them out again, which saves 0.1 microseconds for each array.
    """
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry:
            return entry(*arguments)
        result = function(*arguments)
        entry = vars(function)["compiled"].compile(tuple(map(numba.typeof, arguments)))
        return result

    return cast(Function, call)
