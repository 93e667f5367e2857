"""From labels as users give them to classes, and to the targets of 0 and 1 that a readout learns."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from echowell import checks
from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.errors import EchowellError, warn
from echowell.runtime.limits import MOST_CLASSES

# Above this many rows, labels that hardly ever repeat are ids or measurements rather than classes.
FEW_ROWS = 20
# One example of each class is a way to train, up to a point. Beyond it, such labels are refused.
MANY_ROWS, UNIQUE_SHARE = 200, 0.9
NOT_IDS = "check that they are not ids or amounts"


def is_column(values: Any) -> bool:
    """Whether iterating gives one value a row. A dictionary would give its keys, and a set has no order."""
    values = checks.plain(values)
    is_ordered = isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping | Set)
    return is_ordered and getattr(values, "ndim", 1) > 0


def taken(column: Any, rows: Integers) -> Any:
    """These rows of a list, an array or a frame."""
    by_place = getattr(column, "iloc", column)
    return [column[row] for row in rows] if isinstance(column, list) else by_place[rows]


def as_labels(labels: Any, rows: int) -> list[Any]:
    """One checked label for each of `rows`."""
    labels = checks.plain(labels)
    if not is_column(labels):
        raise checks.refuse("labels", labels, "a list with one label for each row")
    is_flat = getattr(labels, "ndim", 1) == 1
    if getattr(labels, "shape", ())[1:] == (1,) or (is_flat and hasattr(labels, "dtype")):
        labels, is_flat = np.asarray(labels).ravel(), True
    given = list(labels if is_flat else np.asarray(labels))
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
    classes = np.unique(_as_array(labels))
    check_class_limit(len(classes))
    return classes


def check_class_limit(classes: int) -> None:
    if classes > MOST_CLASSES:
        raise EchowellError(f"labels has over {MOST_CLASSES:,} classes, which is the limit: {NOT_IDS}")


def check_several_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise EchowellError(f"labels has only one class, {classes.tolist()[0]!r}: give examples of another")


def check_not_ids(classes: int, rows: int) -> None:
    message = f"labels has {classes:,} classes for {rows:,} rows: {NOT_IDS}"
    if rows > MANY_ROWS and classes > UNIQUE_SHARE * rows:
        raise EchowellError(message)
    if rows > FEW_ROWS and classes > rows / 2:
        warn(message)


def training_classes(labels: list[Any]) -> Array:
    """The classes of a training set that has one label for each row, if they can be learnt."""
    classes = as_classes(labels)
    check_several_classes(classes)
    check_not_ids(len(classes), len(labels))
    return classes


def class_weights(setting: Any, counts: Mapping[Any, int], classes: Array | None) -> dict[Any, float]:
    """The `class_weight` setting as a dictionary. Without `classes`, it may name labels yet to come."""
    if setting is None:
        return {}
    if isinstance(setting, str) and setting == "balanced":
        mean = sum(counts.values()) / len(counts)
        return {label: mean / count for label, count in counts.items()}
    if not isinstance(setting, Mapping):
        raise checks.refuse("class_weight", setting, "None, 'balanced' or a dictionary of weights by label")
    known = setting.keys() if classes is None else set(classes)
    if (unknown := setting.keys() - known) and known - setting.keys():
        raise EchowellError(f"class_weight names {min(unknown, key=str)!r}, which is not among the labels")
    return {label: checks.number(f"class_weight[{label!r}]", value) for label, value in setting.items()}


def each_label(labels: Any) -> Iterable[Any]:
    """The labels of one row, which has either one label or a frozenset of them."""
    return labels if isinstance(labels, frozenset) else (labels,)


def indicators(labels: Sequence[Any], classes: Array | Sequence[Any]) -> csr_array:
    """(rows, classes): 1 where a row has that label. A label that is not among `classes` is left out."""
    columns = {label: column for column, label in enumerate(classes)}
    known = {own: [columns[label] for label in each_label(own) if label in columns] for own in set(labels)}
    found = [known[own] for own in labels]
    starts = np.cumsum([0, *map(len, found)])
    indices = np.fromiter((column for own in found for column in own), np.int64)
    return csr_array((np.ones(len(indices), np.float32), indices, starts), (len(found), len(classes)))


class ScoreRange(NamedTuple):
    """The range of a regressor's scores, which are learnt as targets from 0 to 1."""

    least: float
    span: float


def targets_of(labels: Sequence[Any], coding: Array | ScoreRange) -> csr_array:
    """The (rows, outputs) targets, given the classes or the range of the scores."""
    if not isinstance(coding, ScoreRange):
        return indicators(labels, coding)
    return csr_array(((as_scores(labels)[:, None] - coding.least) / coding.span).astype(np.float32))


def as_scores(labels: Sequence[Any]) -> Floats:
    for label in labels:
        if isinstance(label, str | frozenset):
            raise checks.refuse("every score", label, "one number")
    return np.array(labels, float)


def truth_table(
    labels: Sequence[Any], classes: Array | Sequence[Any], chosen: Booleans
) -> tuple[Booleans, Booleans, list[Any]]:
    """Tables of the true and the `chosen` labels, for scoring; and the label of each column.

    After `classes` comes a column for each true label that the model does not know, and so never chose.
    """
    unknown = {label for own in set(labels) for label in each_label(own)}.difference(classes)
    columns = [*classes, *sorted(unknown, key=str)]
    truth = indicators(labels, columns).astype(bool).toarray()
    return truth, np.pad(chosen, ((0, 0), (0, len(unknown)))), columns


def meaning(label: str) -> float | str:
    """The number that a label in a file spells, if any, so that "1.0" or "TRUE" matches the class 1."""
    try:
        return float({"true": "1", "false": "0"}.get(label.lower(), label))
    except ValueError:
        return label


def _as_array(labels: list[Any]) -> Array:
    array = np.array(labels)
    # NumPy rounds some large integers, and drops a string's final NULs.
    return array if array.tolist() == labels else np.array(labels, object)
