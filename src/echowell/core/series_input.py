"""Checking the input of estimators that work step by step: one series or many, and their columns' names."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from echowell import checks
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.reservoir.inputs import as_sequence

Names = tuple[str, ...] | None


def agreed_names(name: str, tables: Iterable[Any], expected: Names = None) -> Names:
    """The column names that these tables share with each other and with `expected`. Raises if they differ.

    Arrays have none, and neither a single column nor pandas' default numbers can be mixed up.
    """
    for table in tables:
        names = checks.column_names(table)
        if len(names) < 2 or not all(isinstance(column, str) for column in names):
            continue
        expected = expected or names
        if names != expected:
            raise EchowellError(
                f"{name} must have the columns {list(expected)}, in that order; got {list(names)}"
            )
    return expected


def holds_many(series: Any) -> bool:
    """An array is one series; a list of arrays, or a 3-D array, is many."""
    if isinstance(series, list | tuple):
        return any(_is_array(item) for item in series)
    return getattr(series, "ndim", 0) == 3


def _is_array(item: Any) -> bool:
    return not isinstance(item, float | int) and getattr(checks.plain(item), "ndim", 0) > 0


def as_series(name: str, series: Any, channels: int | None = None, *, gaps: bool = False) -> Batch:
    if series is None:
        raise checks.refuse(name, series, "an array with a row for each step, or a list of such arrays")
    if not holds_many(series):
        values = as_sequence(name, series, channels, gaps=gaps)
        return Batch.of_lengths(values, [len(values)])
    if len(series) == 0:
        raise EchowellError(f"{name} is empty: pass at least one series")
    channels = as_sequence(f"{name}[0]", series[0], channels, gaps=gaps).shape[1]
    return Batch.of(
        [as_sequence(f"{name}[{index}]", each, channels, gaps=gaps) for index, each in enumerate(series)]
    )


def series_names(name: str, series: Any, expected: Names = None) -> Names:
    return agreed_names(name, series if holds_many(series) else [series], expected)


def is_flat(series: Any) -> bool:
    """Whether the series came without an axis for channels."""
    return np.ndim(checks.plain(series[0] if holds_many(series) else series)) == 1
