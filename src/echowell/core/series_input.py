"""The input of the estimators of series: arrays, frames or tables, checked against what the model reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from echowell import checks
from echowell.core.targets import is_column
from echowell.data.delimited import name_key, name_keys
from echowell.data.examples import Examples
from echowell.data.numbers import likely_codes
from echowell.data.reader import Data, is_path, read
from echowell.data.schema import Schema, Step
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.reservoir.inputs import as_sequence, check_order

Names = tuple[str, ...] | None
SERIES = "an array with a row for each step, or a list of such arrays"
# True during work on the parts of data whose whole has been checked.
ARE_CODES_SETTLED = ContextVar("are_codes_settled", default=False)


class ReadSeries(list[Any]):
    """Series from a table, whose reader has already dealt with their gaps and their codes for missing."""


def is_numeric(frame: Any) -> bool:
    try:
        checks.numeric("", frame[:0] if all(dtype.kind in "biuf" for dtype in frame.dtypes) else frame)
    except EchowellError:
        return False
    return True


def _listed(X: Any) -> Sequence[Any]:
    return X if isinstance(X, list | tuple) and X else [X]


def _has_a_row_per_step(X: Any, schema: Schema) -> bool:
    """For a model of whole sequences, one frame may hold a case in each row."""
    return schema.reads_steps or isinstance(X, list | tuple)


def is_table(X: Any, schema: Schema) -> bool:
    """Whether it is for the reader of tables: a path, or rows that have more than the model's channels."""
    first = _listed(X)[0]
    if is_path(X) or (first is not X and isinstance(first, Mapping)):
        return True
    if not (columns := checks.column_names(first)):
        return False
    if (names := schema.names("value")) and all(isinstance(column, str) for column in columns):
        if not _has_a_row_per_step(X, schema):
            return name_keys(*names) <= name_keys(*columns) or not is_numeric(checks.plain(first))
        differs = any(own and list(own) != names for own in map(checks.column_names, _listed(X)))
        if differs or any(_index_matters(each, schema) for each in _listed(X)):
            return True
    return not is_numeric(checks.plain(first))


def _index_matters(frame: Any, schema: Schema) -> bool:
    """Whether the index names several recordings, or has its times out of order."""
    if hasattr(frame, "iloc") and frame.index.nlevels > 1:
        return bool(schema.names("id"))
    knows_time = schema.channels is None or bool(schema.step or schema.name("time"))
    is_in_order = schema.ignore_dates or not _is_timed(frame) or frame.index.is_monotonic_increasing
    return knows_time and not is_in_order


def _is_timed(frame: Any) -> bool:
    if not hasattr(frame, "iloc"):
        return False
    from echowell.data.series_columns import TIME_NAME

    kind, name = frame.index.dtype.kind, name_key(str(frame.index.name))
    return kind in "Mm" or (kind in "iuf" and bool(TIME_NAME.fullmatch(name)))


def _training_table(X: Any, y: Any, schema: Schema) -> Data | None:
    """Frames of numbers for the reader, if they have times to follow, or columns that are no channels."""
    first = checks.plain(_listed(X)[0])
    columns = checks.column_names(first)
    if not (columns and _has_a_row_per_step(X, schema) and all(isinstance(each, str) for each in columns)):
        return None
    from echowell.data.series_columns import is_no_channel

    channels = [name for name, cells in first.items() if not is_no_channel(name, cells, y is None)]
    is_plain = len(channels) == len(columns) and not any(_index_matters(each, schema) for each in _listed(X))
    return None if is_plain or not channels else Data(X, column=channels)


def checked(X: Any, schema: Schema) -> Any:
    """Arrays or frames of the model's channels, with NaN for its codes. Raises for doubtful ones."""
    for step in _index_steps(X, schema) if schema.step else ():
        schema.check_step(step, "X")
    is_stack = isinstance(X, np.ndarray) and X.ndim == 3 and not schema.reads_steps
    if is_stack and X.shape[1] == 1 and schema.channels in (None, 1):  # As aeon holds cases of one channel.
        X = X.swapaxes(1, 2)
    if schema.channels is None:
        check_order(X)
    is_list = isinstance(X, list | tuple) and holds_many(X)
    if isinstance(X, ReadSeries):
        return X
    if schema.missing:
        masked = [schema.masked(checks.numeric("X", each)) for each in (X if is_list else [X])]
        X = masked if is_list else masked[0]
    if not ("codes" in schema.literal or ARE_CODES_SETTLED.get()):
        refuse_codes(X if is_list else [X], has_channels=is_list or is_stack or schema.reads_steps)
    return X


def refuse_codes(parts: Sequence[Any], has_channels: bool) -> None:
    """As in a file, refuse a likely code for missing in any channel."""
    try:
        arrays = [np.asarray(checks.plain(each)).astype(float, casting="same_kind") for each in parts]
        channels = arrays[0].shape[-1] if has_channels and arrays[0].ndim > 1 else 1
        values = np.concatenate([each.reshape(-1, channels) for each in arrays])
    except (TypeError, ValueError):  # Such a fault is named later.
        return
    for channel, column in enumerate(values.T if len(values) else ()):
        for code in likely_codes(column):
            fix = "Put NaN in its place, or if it is a real value give frames with --literal 'codes'"
            raise EchowellError(f"{code:.15g} in channel {channel} looks like a code for missing. {fix}")


def labelled_series(X: Any, y: Any, schema: Schema, announce: bool = True) -> tuple[Any, Any, Schema | None]:
    """The series and labels to fit or score on, and the schema of `X` if it is a table.

    Without `y`, the labels are the table's own.
    """
    is_new, needs_labels = schema.channels is None, y is None and schema.kind != "AnomalyDetector"
    if not (is_table(X, schema) or (needs_labels and checks.column_names(X))):
        table = _training_table(X, y, schema) if is_new and not needs_labels else None
        if table is None:
            return checked(X, schema), y, None
        X = table
    import pandas as pd

    examples: Examples = read(X, schema, labelled=y is None).stored()
    series, labels = examples.joined(announce=announce and is_new and schema.kind != "AnomalyDetector")
    found, columns = examples.schema, list(y) if _is_column_for_each_file(y, examples) else [y]
    if y is not None:
        labels = _by_recording(columns, examples) if schema.reads_steps else y
    if schema.kind == "ESNRegressor":
        labels = [np.array(own, float) for own in labels]
    if is_new and (names := found.names("value")):
        series = [pd.DataFrame(each, columns=names) for each in series]
        name = getattr(columns[0], "name", None)
        if schema.reads_steps and names[1:] and name in names and _is_copy(series, name, labels):
            series = [each.drop(columns=name) for each in series]
            fields = tuple(each for each in found.fields if each.name != name)
            found = replace(found, fields=fields, channels=len(names) - 1)
    return ReadSeries(series), labels, found.with_label(columns[0])


def _is_column_for_each_file(y: Any, examples: Examples) -> bool:
    is_list = isinstance(y, list | tuple) or (isinstance(y, np.ndarray) and y.ndim > 1)
    is_nested = is_list and 0 < len(y) < examples.rows and all(map(is_column, y))
    return is_nested and sum(map(len, y)) == examples.rows


def _is_copy(series: list[Any], name: str, labels: list[Any]) -> bool:
    """Whether this channel is the labels themselves, which a model must not be shown."""
    channel, given = np.concatenate([each[name] for each in series]), np.concatenate(labels)
    return given.ndim == 1 and bool((channel == given)[~np.isnan(channel)].all())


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


def with_frames(schema: Schema, X: Any, y: Any = None) -> Schema:
    """With the step of time of frames that are indexed by it, and the name of the column of labels."""
    return replace(schema, step=Step.shared(_index_steps(X, schema))).with_label(y)


def _index_steps(X: Any, schema: Schema) -> Iterator[Step | None]:
    for each in takewhile(_is_timed, _listed(X)) if _has_a_row_per_step(X, schema) else ():
        yield Step.of(each.index.values)


def agreed_names(name: str, tables: Iterable[Any], expected: Names = None) -> Names:
    """The column names that these tables share with each other and with `expected`. Raises if they differ.

    Arrays have no names, and pandas' default numbers do not count as names.
    """
    for table in tables:
        names = checks.column_names(table)
        is_named = names and all(isinstance(column, str) for column in names)
        if is_named and names != (expected := expected or names):
            fault = f"must have the columns {list(expected or ())}, in that order; got {list(names)}"
            raise EchowellError(f"{name} {fault}")
    return expected


def holds_many(series: Any) -> bool:
    """An array is one series; a list of arrays, or a 3-D array, is many."""
    if isinstance(series, list | tuple):
        items = (item for item in series if not isinstance(item, float | int))
        return any(getattr(checks.plain(item), "ndim", 0) > 0 for item in items)
    return getattr(series, "ndim", 0) == 3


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
