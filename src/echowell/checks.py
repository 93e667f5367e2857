"""Checks of settings and arrays. Every error names the argument, what it held and what it should hold."""

import math
import numbers
import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from echowell.arrays import Floats
from echowell.errors import EchowellError


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def refuse(name: str, value: object, expected: str) -> EchowellError:
    return EchowellError(f"{name} must be {expected}; got {reprlib.repr(value)}")


def _range(least: float, most: float, above: bool) -> str:
    lower = f"above {least:g}" if above else f"of at least {least:g}"
    return lower if most == math.inf else f"{lower} and at most {most:,.15g}"


def number(name: str, value: Any, least: float = 0, most: float = math.inf, *, above: bool = False) -> float:
    """A finite number from `least` (or just above it) to `most`."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (real and least <= value <= most) or (above and value == least):
        raise refuse(name, value, f"a single number {_range(least, most, above)}")
    return float(value)


def number_for_each(
    name: str, value: Any, count: int, things: str, most: float = math.inf, *, above: bool = False
) -> Floats:
    """`count` numbers, none negative, given one by one or as one for all."""
    expected = f"a number {_range(0, most, above)}, or one for each of the {count} {things}"
    try:
        given = list(value) if np.ndim(value) else [value] * count
        values = [number(name, item, 0, most, above=above) for item in given]
    except ValueError:
        raise refuse(name, value, expected) from None
    if len(values) != count:
        raise refuse(name, value, expected)
    return np.array(values)


def whole(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise refuse(name, value, f"a whole number {_range(least, most, False)}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise refuse(name, value, "True or False")
    return bool(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise refuse(name, value, "one of " + ", ".join(map(repr, options)))
    return value


def choices(name: str, value: Any, options: Collection[str]) -> tuple[str, ...]:
    """One of the options, or a list of them."""
    values = value if isinstance(value, list | tuple) and value else [value]
    return tuple(choice(name, item, options) for item in values)


def seed(random_state: Any) -> int:
    """A whole number from any of scikit-learn's kinds of `random_state`, or from a NumPy generator."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(4))
    return whole("random_state", random_state, least=0)


def numeric(name: str, value: Any) -> Floats:
    """An array of floats, copied only if it is not one already."""
    try:
        array = np.asarray(value.toarray() if issparse(value) else value)
        if array.dtype.kind in "biufO":
            return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise refuse(name, value, "an array of real numbers, with rows of equal length")


def finite(name: str, value: Any) -> Floats:
    array = numeric(name, value)
    # The extremes are finite only if everything is, and finding them needs no temporary array.
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        rows = np.atleast_1d(array)
        place = tuple(np.argwhere(~np.isfinite(rows))[0])
        found = "NaN" if np.isnan(rows[place]) else "infinity"
        raise EchowellError(f"{name} has {found} in row {place[0]}: fill it in or remove it")
    return array


def narrowed(name: str, array: Floats, dtype: DTypeLike) -> Floats:
    """The array in this precision, copied only if it is in another."""
    try:
        with np.errstate(over="raise"):
            return array.astype(dtype, copy=False)
    except FloatingPointError:
        raise EchowellError(
            f"{name} are too large for {np.dtype(dtype)}: scale them down, or set dtype='float64'"
        ) from None


def sample_weight(value: Any, rows: int) -> Floats:
    if value is None:
        return np.ones(rows)
    weights = finite("sample_weight", value).astype(np.float64)
    if weights.shape != (rows,) or (weights < 0).any() or not weights.any():
        raise refuse("sample_weight", value, f"{rows} numbers, none negative and not all zero")
    return weights
