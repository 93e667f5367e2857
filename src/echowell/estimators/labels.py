"""Labels as users give them, to classes and one-hot targets."""

import math
import numbers
import warnings
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from echowell import checks
from echowell.arrays import Array, Floats
from echowell.errors import EchowellError, EchowellWarning

# Above this many rows, labels that hardly ever repeat are ids or measurements rather than classes.
FEW_ROWS = 20


def is_column(values: Any) -> bool:
    """Whether iterating gives one value a row. A dictionary would give its keys, and a set has no order."""
    return (
        isinstance(values, Iterable)
        and not isinstance(values, str | bytes | Mapping | Set)
        and getattr(values, "ndim", 1) > 0
    )


def as_labels(labels: Any, rows: int) -> list[Any]:
    if not is_column(labels):
        raise checks.refuse("labels", labels, "a list with one label for each row")
    if getattr(labels, "shape", ())[1:] == (1,) or (
        getattr(labels, "ndim", 1) == 1 and hasattr(labels, "dtype")
    ):
        labels = np.asarray(labels).ravel()
    given = list(labels if getattr(labels, "ndim", 1) == 1 else np.asarray(labels))
    if len(given) != rows:
        raise EchowellError(f"there are {len(given)} labels for {rows} rows: give one label for each row")
    for row, label in enumerate(given):
        if not (
            isinstance(label, str | np.bool_) or (isinstance(label, numbers.Real) and math.isfinite(label))
        ):
            raise checks.refuse(f"labels[{row}]", label, "one string, finite number or boolean")
        if isinstance(label, str) != isinstance(given[0], str):
            raise checks.refuse(f"labels[{row}]", label, f"of the same kind as labels[0], {given[0]!r}")
    return given


def encode_labels(labels: Any, rows: int) -> tuple[Array, Floats]:
    """The sorted classes, and a 0 or 1 for each row and class."""
    given = as_labels(labels, rows)
    array = np.array(given)
    if array.tolist() != given:  # NumPy rounds some large integers, and drops a string's final NULs.
        array = np.array(given, object)
    classes, indices = np.unique(array, return_inverse=True)
    if len(classes) < 2:
        raise EchowellError(
            f"labels has only one class, {classes.tolist()[0]!r}: give examples of at least two"
        )
    if rows > FEW_ROWS and len(classes) > rows / 2:
        message = f"labels has {len(classes)} classes for {rows} rows: check that they are not ids or amounts"
        warnings.warn(message, EchowellWarning, stacklevel=3)
    return classes, (indices[:, None] == np.arange(len(classes))).astype(float)
