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
from echowell.runtime.limits import MOST_CLASSES

# Above this many rows, labels that hardly ever repeat are ids or measurements rather than classes.
FEW_ROWS = 20
# One example of each class is a way to train, up to a point. Beyond it, such labels are refused.
MANY_ROWS, UNIQUE_SHARE = 200, 0.9
NOT_IDS = "check that they are not ids or amounts"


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
    check_same_kind([check_label(row, label) for row, label in enumerate(given)])
    return given


def check_label(row: int, label: Any) -> Any:
    if not (isinstance(label, str | np.bool_) or (isinstance(label, numbers.Real) and math.isfinite(label))):
        raise checks.refuse(f"labels[{row}]", label, "one string, finite number or boolean")
    return label


def check_same_kind(labels: list[Any]) -> None:
    for label in labels:
        if isinstance(label, str) != isinstance(labels[0], str):
            first, other = _as_array(labels[:1]).tolist()[0], _as_array([label]).tolist()[0]
            raise checks.refuse("every label", other, f"of the same kind as {first!r}")


def as_classes(labels: list[Any]) -> Array:
    """The distinct labels, sorted."""
    check_same_kind(labels)
    return np.unique(_as_array(labels))


def check_class_limit(classes: int) -> None:
    if classes > MOST_CLASSES:
        raise EchowellError(f"labels has over {MOST_CLASSES:,} classes, which is the limit: {NOT_IDS}")


def check_several_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise EchowellError(
            f"labels has only one class, {classes.tolist()[0]!r}: give examples of at least two"
        )


def check_not_ids(classes: int, rows: int) -> None:
    message = f"labels has {classes:,} classes for {rows:,} rows: {NOT_IDS}"
    if rows > MANY_ROWS and classes > UNIQUE_SHARE * rows:
        raise EchowellError(message)
    if rows > FEW_ROWS and classes > rows / 2:
        warnings.warn(message, EchowellWarning, stacklevel=4)


def encode_labels(labels: Any, rows: int) -> tuple[Array, Floats]:
    """The sorted classes, and a 0 or 1 for each row and class."""
    classes, indices = np.unique(_as_array(as_labels(labels, rows)), return_inverse=True)
    check_class_limit(len(classes))
    check_several_classes(classes)
    check_not_ids(len(classes), rows)
    return classes, (indices[:, None] == np.arange(len(classes))).astype(float)


def meaning(label: str) -> float | str:
    """A file holds only text, so its 1.0 or TRUE is a model's 1 or True."""
    try:
        return float({"true": "1", "false": "0"}.get(label.lower(), label))
    except ValueError:
        return label


def _as_array(labels: list[Any]) -> Array:
    array = np.array(labels)
    # NumPy rounds some large integers, and drops a string's final NULs.
    return array if array.tolist() == labels else np.array(labels, object)
