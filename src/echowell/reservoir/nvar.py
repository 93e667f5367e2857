"""Lagged values and their products: the features of nonlinear vector autoregression (NVAR)."""

import math
from itertools import chain, combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.errors import EchowellError
from echowell.reservoir.inputs import as_sequence
from echowell.runtime import limits

MOST_PRODUCTS, MOST_LAGS, MOST_DEGREE = 10_000, 10**6, 10**4


def nvar_features(series: ArrayLike, lags: int = 2, degree: int = 2, stride: int = 1) -> Floats:
    """For each step: the latest `lags` values, `stride` apart and oldest first, then their products.

    The products are of every 2 to `degree` factors. Before its start, the series holds its first value.
    """
    values = as_sequence("series", series)
    lags = checks.whole("lags", lags, most=MOST_LAGS)
    degree = checks.whole("degree", degree, most=MOST_DEGREE)
    entries = lags * values.shape[1]
    chosen = factors(entries, degree)
    size = 16 * len(values) * (entries + len(chosen))
    limits.require_memory(size, f"lags={lags:,} on {len(values):,} steps", "lower lags or degree")
    back = min(checks.whole("stride", stride), len(values)) * np.arange(lags)[::-1]
    lagged = values[np.maximum(np.arange(len(values))[:, None] - back, 0)].reshape(len(values), -1)
    with np.errstate(over="ignore", invalid="ignore"):
        products = multiply(lagged, chosen)
    if (overflowed := ~np.isfinite(products).all(axis=1)).any():
        raise EchowellError(
            f"the products of series overflow in row {overflowed.argmax()}: scale it down, or lower degree"
        )
    return np.hstack([lagged, products])


def count_products(entries: int, degree: int) -> int:
    return math.comb(entries + degree, degree) - entries - 1


def factors(entries: int, degree: int) -> Integers:
    """(products, degree): every choice of 2 to `degree` entries, padded with -1."""
    if (count := count_products(entries, degree)) > MOST_PRODUCTS:
        amount = f"{count:,}" if count < 10**18 else "far too many"
        raise EchowellError(
            f"degree={degree} on {entries} lagged values makes {amount} products: lower degree or lags"
        )
    chosen = (combinations_with_replacement(range(entries), size) for size in range(2, degree + 1))
    padded = [choice + (-1,) * (degree - len(choice)) for choice in chain.from_iterable(chosen)]
    return np.array(padded, np.int64).reshape(-1, degree)


def multiply(rows: Floats, factors: Integers) -> Floats:
    products = np.ones((len(rows), len(factors)))
    for entries in factors.T:
        products[:, entries >= 0] *= rows[:, entries[entries >= 0]]
    return products
