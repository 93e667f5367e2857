"""The input of the estimators of series: arrays, frames or tables, checked against what the model reads."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from echowell import checks
from echowell.data.delimited import name_keys
from echowell.data.examples import Examples
from echowell.data.reader import is_path, read
from echowell.data.schema import Schema, Step
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.reservoir.inputs import as_sequence

Names = tuple[str, ...] | None
SERIES = "an array with a row for each step, or a list of such arrays"


class ReadSeries(list[Any]):
    """Series from a table, whose reader has already reported their gaps."""


def is_numeric(frame: Any) -> bool:
    try:
        checks.numeric("", frame[:0] if all(dtype.kind in "biuf" for dtype in frame.dtypes) else frame)
    except EchowellError:
        return False
    return True


def is_table(X: Any, schema: Schema) -> bool:
    """Whether it is for the reader of tables: a path, or frames that have more than the model's channels."""
    if is_path(X):
        return True
    is_list = isinstance(X, list | tuple) and len(X) > 0
    if not (columns := checks.column_names(first := X[0] if is_list else X)):
        return False
    if (names := schema.names("value")) and all(isinstance(column, str) for column in columns):
        if is_list or schema.reads_steps:
            others = map(checks.column_names, X) if is_list else [columns]
            return any(own and list(own) != names for own in others) or not is_numeric(checks.plain(first))
        if name_keys(*names) <= name_keys(*columns):  # Otherwise it may hold a case in each row.
            return True
    return not is_numeric(checks.plain(first))


def checked(X: Any, schema: Schema) -> Any:
    """Arrays or frames of the model's channels, with NaN for its codes. Raises for another step of time."""
    for step in _index_steps(X) if schema.step else ():
        schema.check_step(step, "X")
    if not schema.missing:
        return X
    if isinstance(X, list | tuple) and holds_many(X):
        return [schema.masked(checks.numeric("X", each)) for each in X]
    return schema.masked(checks.numeric("X", X))


def labelled_series(X: Any, y: Any, schema: Schema) -> tuple[Any, Any, Schema | None]:
    """The series and labels to fit or score on, and the schema of `X` if it is a table.

    Without `y`, the labels are the table's own.
    """
    needs_labels = y is None and schema.kind != "AnomalyDetector" and bool(checks.column_names(X))
    if not (needs_labels or is_table(X, schema)):
        return checked(X, schema), y, None
    import pandas as pd

    examples: Examples = read(X, schema, labelled=y is None).stored()
    series, labels = examples.joined(announce=schema.channels is None and schema.kind != "AnomalyDetector")
    if y is not None:
        labels = _by_recording(y if isinstance(X, list) else [y], examples) if schema.reads_steps else y
    if schema.kind == "ESNRegressor":
        labels = [np.array(own, float) for own in labels]
    if schema.channels is None and (names := examples.schema.names("value")):
        series = [pd.DataFrame(each, columns=names) for each in series]
    return ReadSeries(series), labels, examples.schema


def _by_recording(columns: Iterable[Any], examples: Examples) -> list[Any]:
    """The labels of each recording's steps, from a column of labels for each file."""
    given = np.concatenate([np.asarray(checks.plain(each), object) for each in columns])
    if len(given) != examples.rows:
        raise EchowellError(f"there are {len(given)} labels for {examples.rows} rows: give one for each row")
    labels, start, table = [], 0, None
    for piece in examples:
        if table and piece.table is not table:
            start += len(table.lines)
        table = piece.table
        labels.append(given[start + piece.rows].tolist())
    return labels


def with_step(schema: Schema, X: Any) -> Schema:
    """With the step of time of frames that are indexed by it."""
    return replace(schema, step=Step.shared(_index_steps(X)))


def _index_steps(X: Any) -> Iterator[Step | None]:
    for each in X if isinstance(X, list | tuple) else [X]:
        if not hasattr(each, "iloc") or each.index.dtype.kind not in "Mm":
            return
        yield Step.of(each.index.values)


def agreed_names(name: str, tables: Iterable[Any], expected: Names = None) -> Names:
    """The column names that these tables share with each other and with `expected`. Raises if they differ.

    Arrays have no names, and pandas' default numbers do not count as names.
    """
    for table in tables:
        names = checks.column_names(table)
        if not names or not all(isinstance(column, str) for column in names):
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


def as_series(
    name: str, series: Any, channels: int | None = None, names: Names = None, *, gaps: bool = False
) -> Batch:
    """One series or many, which must have these `channels` and, if they are frames, these `names`."""
    if series is None:
        raise checks.refuse(name, series, SERIES)
    if not holds_many(series):
        values = as_sequence(name, series, channels, gaps=gaps)
        agreed_names(name, [series], names)
        return Batch.of_lengths(values, [len(values)])
    if len(series) == 0:
        raise EchowellError(f"{name} is empty: pass at least one series")
    channels = as_sequence(f"{name}[0]", series[0], channels, gaps=gaps).shape[1]
    sequences = [as_sequence(f"{name}[{at}]", each, channels, gaps=gaps) for at, each in enumerate(series)]
    agreed_names(name, series, names)
    return Batch.of(sequences)


def series_names(name: str, series: Any, expected: Names = None) -> Names:
    return agreed_names(name, series if holds_many(series) else [series], expected)


def is_flat(series: Any) -> bool:
    """Whether the series came without an axis for channels."""
    return np.ndim(checks.plain(series[0] if holds_many(series) else series)) == 1
