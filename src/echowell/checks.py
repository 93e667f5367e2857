"""Checks of settings and arrays. Every error names the argument, what it held and what it should hold."""

import math
import numbers
import reprlib
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from echowell.arrays import Floats
from echowell.errors import EchowellError

# Up to this size, and down to its inverse, a sum of squares stays well within a float64.
SQUARABLE = 1e140


def is_auto(value: object) -> bool:
    """Whether a setting, which may be an array, is the string "auto"."""
    return isinstance(value, str) and value == "auto"


def refuse(name: str, value: object, expected: str) -> EchowellError:
    """The error to raise: "`name` must be `expected`; got `value`", with a long value shortened."""
    return EchowellError(f"{name} must be {expected}; got {reprlib.repr(value)}")


def _range(least: float, most: float, above: bool) -> str:
    lower = f"above {least:g}" if above else f"of at least {least:g}"
    return lower if most == math.inf else f"{lower} and at most {most:,.15g}"


def number(name: str, value: Any, least: float = 0, most: float = math.inf, *, above: bool = False) -> float:
    """The value as a float. It must be finite and from `least` to `most`; if `above`, not `least` itself."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (real and least <= value <= most) or (above and value == least):
        raise refuse(name, value, f"a single number {_range(least, most, above)}")
    return float(value)


def number_for_each(
    name: str, value: Any, count: int, things: str, most: float = math.inf, *, above: bool = False
) -> Floats:
    """An array of `count` numbers from 0 to `most`. The value is a list of them, or one number for all."""
    expected = f"a number {_range(0, most, above)}, or one for each of the {count} {things}"
    with suppress(ValueError):
        if len(given := list(value) if np.ndim(value) else [value] * count) == count:
            return np.array([number(name, item, 0, most, above=above) for item in given])
    raise refuse(name, value, expected)


def whole(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """The value as an int. It must be an integer from `least` to `most`, and not a boolean."""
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
    """The value as a tuple. It must be one of the options, or a list of them."""
    values = value if isinstance(value, list | tuple) and value else [value]
    return tuple(choice(name, item, options) for item in values)


def seed(random_state: Any) -> int:
    """A whole number from any of scikit-learn's kinds of `random_state`, or from a NumPy generator."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(4))
    return whole("random_state", random_state, least=0)


def plain(value: Any) -> Any:
    """A polars or Arrow table or column as pandas', and a masked array with NaN where it is masked.

    Anything else comes back as it is. Call this before looking at the shape or the rows of a user's data:
    those tables iterate by columns, and NumPy reads the values under a mask.
    """
    if isinstance(value, np.ma.MaskedArray):
        cells = value.data if value.dtype.kind in "biuf" else value.data.astype(object)
        return np.where(value.mask, np.nan, cells) if np.ma.is_masked(value) else value.data
    if hasattr(value, "ndim") or isinstance(value, list | tuple):  # NumPy, pandas, SciPy and Dask.
        return value

    import narwhals.stable.v2 as narwhals

    if narwhals.dependencies.is_polars_lazyframe(value):
        raise EchowellError("a polars LazyFrame has no rows yet: call its collect() first")
    table = narwhals.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(table, narwhals.Series):
        return _pandas_column(table)
    if isinstance(table, narwhals.DataFrame):
        import pandas as pd

        return pd.DataFrame({column.name: _pandas_column(column) for column in table.iter_columns()})
    if hasattr(value, "to_pandas") and hasattr(value, "__arrow_c_array__"):
        return value.to_pandas()  # Arrow's Array and RecordBatch, which Narwhals does not know.
    return np.asarray(value) if hasattr(value, "__array__") and not np.iterable(value) else value


def _pandas_column(column: Any) -> Any:
    import pandas as pd

    cells = column.to_numpy()  # Polars' own `to_pandas` needs pyarrow.
    return pd.Series(cells if cells.ndim == 1 else list(cells), name=column.name or None)


def column_names(value: Any) -> tuple[Any, ...]:
    """The names of a table's columns, whichever library it is from, or () if the value is no table."""
    return tuple(getattr(plain(value), "columns", ()))


def numeric(name: str, value: Any) -> Floats:
    """The value as an array of floats, copied only if it is not one already. It may hold NaN."""
    given = plain(value)
    if isinstance(given, list | tuple) and np.ma.MaskedArray in set(map(type, given)):
        given = list(map(plain, given))
    with suppress(TypeError, ValueError):
        array = np.asarray(given.toarray() if issparse(given) else given)
        if array.dtype.kind in "biufO":
            return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)
    raise refuse(name, value, "an array of real numbers, with rows of equal length")


def finite(name: str, value: Any) -> Floats:
    """As `numeric`, but NaN, infinity or a masked value is an error that names its row."""
    array = numeric(name, value)
    # The extremes are finite only if everything is, and finding them needs no temporary array.
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        rows = np.atleast_1d(array)
        place = tuple(np.argwhere(~np.isfinite(rows))[0])
        found = "NaN" if np.isnan(rows[place]) else "infinity"
        raise EchowellError(f"{name} has {found} in row {place[0]}: fill it in or remove it")
    return array


def squarable(name: str, array: Floats) -> Floats:
    """The array, unless its values are so large or so small that a readout cannot add up their squares."""
    peak = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    if peak and not 1 / SQUARABLE <= peak <= SQUARABLE:
        fault, fix = ("large", "down") if peak > 1 else ("small", "up")
        raise EchowellError(f"{name} are too {fault} to learn from, at up to {peak:.0e}: scale them {fix}")
    return array


def narrowed(name: str, array: Floats, dtype: DTypeLike) -> Floats:
    """The array in this precision, copied only if it is in another. Overflow is an error."""
    try:
        with np.errstate(over="raise"):
            return array.astype(dtype, copy=False)
    except FloatingPointError:
        fix = "scale them down, or set dtype='float64'"
        raise EchowellError(f"{name} are too large for {np.dtype(dtype)}: {fix}") from None


def sample_weight(value: Any, rows: int) -> Floats:
    """A weight for each of the rows, which is 1 if the value is None."""
    if value is None:
        return np.ones(rows)
    weights = finite("sample_weight", value).astype(np.float64)
    if weights.shape != (rows,) or (weights < 0).any() or not weights.any():
        raise refuse("sample_weight", value, f"{rows} numbers, none negative and not all zero")
    return weights
