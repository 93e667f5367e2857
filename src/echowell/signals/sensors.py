"""The channels of a live signal: their names and scales, and the checks of their readings."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, wraps
from importlib import import_module
from math import isfinite
from typing import Any

import numpy as np

from echowell import checks
from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.core.scaler import Scaler, fit_scaler
from echowell.core.series_input import ReadSeries, as_series, checked, holds_many, is_table, series_names
from echowell.data.examples import Examples, Piece, in_file_order
from echowell.data.reader import is_rows, read
from echowell.data.schema import Schema, Step
from echowell.engine import Batch
from echowell.errors import EchowellError, warn
from echowell.reservoir.inputs import as_sequence


class Compiling:
    """Gives a frozen model its step, from the module `kernel` beside it. Numba is slow to import."""

    @cached_property
    def compiled(self) -> Any:
        return import_module("..kernel", type(self).__module__).compiled(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "compiled"}


@dataclass(frozen=True)
class Sensors:
    scaler: Scaler
    usual_change: Floats
    """(channels,): the root mean square of the change in one step, in standardised units."""
    names: tuple[str, ...] | None

    def changes(self, values: Floats, before: Floats | None) -> Floats:
        """The change in standardised `values` at each step, as a multiple of the usual one.

        `before` is the step before the first, or None at the start of a series.
        """
        earlier = np.concatenate([values[:1] if before is None else before[None], values[:-1]])
        return np.asarray((values - earlier) / self.usual_change)


def held(values: Floats, before: Floats) -> Floats:
    """The (steps, channels) with each NaN replaced by its channel's last reading, starting from `before`."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    last_seen = np.maximum.accumulate(np.where(missing, 0, np.arange(1, len(values) + 1)[:, None]))
    return np.take_along_axis(np.vstack([before, values]), last_seen, axis=0)


def gap_lengths(missing: Booleans, before: Integers | int) -> Integers:
    """For how many steps each channel has been missing: a row for `before`, and then a row for each step."""
    counts = np.cumsum(np.vstack([np.broadcast_to(before, missing.shape[1]), missing]), axis=0)
    counts[1:] -= np.maximum.accumulate(np.where(missing, 0, counts[1:]))
    return counts


def times_of(series: Any) -> Array | None:
    """The dates that index a frame, in local time."""
    index: Any = getattr(series, "index", None)
    return index.tz_localize(None).values if hasattr(index, "tz_localize") else None


def stream_times(chunk: Any, given: Any, step: Step, schema: Schema) -> Array | None:
    """The `given` times, or else the chunk's column of times, its index, or the date of a frame's row."""
    if given is None and hasattr(chunk, "keys"):
        own = name if isinstance(name := getattr(chunk, "name", None), datetime) else None
        names = [column for column in schema.names("time") if column in chunk]
        given = chunk[names[0]] if names else own
        if names[1:] and np.size(given):
            from echowell.data.series_columns import join_date_parts

            cells = [list(map(str, np.atleast_1d(chunk[column]))) for column in names]
            given = join_date_parts(names, cells, range(len(names)))
    if given is None:
        return times_of(chunk)
    import pandas as pd

    with suppress(TypeError, ValueError, OverflowError, IndexError):
        index = pd.Index(given if np.ndim(given) else [given])
        if index.dtype.kind in "iuf" and (not step.is_dated or index.isna().all()):
            return np.asarray(index, float)
        if index.dtype.kind not in "iuf" and step.is_dated:
            if schema.date_order == "dmy" and not str(index[0])[:4].isdigit():
                index = pd.to_datetime(index, dayfirst=True)
            return np.asarray(pd.DatetimeIndex(index).tz_localize(None))
    kind = "dates, such as '2024-01-31 12:00'" if step.is_dated else "numbers"
    raise EchowellError(f"cannot read the times {repr(given)[:60]}: as in training, give {kind}")


def seconds(times: Array | None, step: Step | None, count: int) -> Floats:
    """The dates of `count` steps as seconds, or numbers as given. NaN unless they are the kind of `step`."""
    if times is None or not step or step.is_dated != (times.dtype.kind == "M"):
        return np.full(count, np.nan)
    if len(times) != count:
        raise EchowellError(f"there are {len(times)} times for {count} steps: give a time for each step")
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s") if step.is_dated else times


def as_chunk(chunk: Any, schema: Schema) -> tuple[Floats, bool]:
    """A stream's next (steps, channels), and whether they came as one sample, without an axis for time."""
    is_plain = type(chunk) is np.ndarray and chunk.dtype.kind == "f" and not schema.missing
    if is_plain and chunk.shape == (schema.channels,) != (1,) and isfinite(sum(chunk.tolist())):
        return chunk[None], True  # The checks below take longer than the step.
    channels, names = schema.channels or 0, () if type(chunk) is np.ndarray else tuple(schema.names("value"))
    keys = list(chunk.keys()) if names and hasattr(chunk, "keys") and getattr(chunk, "ndim", 1) == 1 else []
    if set(names) & set(keys) or (len(keys) == channels > 1 and isinstance(keys[0], str)):
        if absent := [name for name in names if name not in chunk]:
            raise EchowellError(f"the sample has no {absent[0]!r}: give NaN for a reading that is missing")
        cells = [None if type(cell := chunk[name]).__name__ == "NAType" else cell for name in names]
        chunk = checks.numeric("chunk", cells).T  # A dictionary may hold a list for each channel.
    elif names and set(names) <= set(checks.column_names(chunk)):
        chunk = checks.plain(chunk)[list(names)]
    values = schema.masked(checks.numeric("chunk", chunk))
    if single := values.ndim == 0 or (values.ndim == 1 and len(values) == channels > 1):
        values = values.reshape(1, -1)
    elif not isinstance(chunk, np.ndarray):
        series_names("chunk", chunk, names or None)
    return as_sequence("chunk", values, channels, gaps=True), single


def as_readings(X: Any, sensors: Sensors | None = None) -> Batch:
    """One series or many, which must have the channels of fitted `sensors`. Warns of missing readings."""
    expected = (sensors.scaler.channels, sensors.names) if sensors else (None, None)
    batch = as_series("X", X, *expected, gaps=True)
    if not isinstance(X, ReadSeries) and (missing := np.count_nonzero(np.isnan(batch.values))):
        warn(f"{missing:,} of the {batch.values.size:,} readings in X are missing, and are filled in")
    return batch


def recordings_of(data: Any, schema: Schema, follow: bool = False) -> Iterable[Piece]:
    """A list with a piece for each recording. Only a stream that is followed comes as it arrives."""
    if not is_table(data, schema):
        series_names("X", data, tuple(schema.names("value")) or None)
        series = as_series("X", checked(data, schema), schema.channels, gaps=True).sequences()
        pairs = enumerate(zip(series, data if holds_many(data) else [data], strict=True), 1)
        return [Piece(schema, values, name=str(at), instants=times_of(own)) for at, (values, own) in pairs]
    examples: Examples = read(data, schema, labelled=False, follow=follow)
    return examples if follow else list(examples)


def takes_tables(method: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a method that answers every step take a table too, and answer in the order of the table's rows."""

    @wraps(method)
    def taking_tables(self: Any, X: Any) -> Any:
        if not is_table(X, schema := self.schema_):
            return method(self, checked(X, schema))
        pieces = list(recordings_of(X, schema))
        answers = iter(method(self, ReadSeries(piece.inputs for piece in pieces)))
        return _by_file(X, pieces, lambda _: next(answers))

    return taking_tables


def each_series(estimator: Any, X: Any, answer: Callable[[Piece], Array]) -> Any:
    """The `answer` for each series of `X`, or for each file of a table in the order of its rows."""
    pieces = list(recordings_of(X, schema := estimator.schema_))
    if is_table(X, schema):
        return _by_file(X, pieces, answer)
    as_readings([piece.inputs for piece in pieces])
    return laid_out_like(X, list(map(answer, pieces)))


def _by_file(X: Any, pieces: list[Piece], answer: Callable[[Piece], Array]) -> Any:
    files = [own for _, own in in_file_order(pieces, answer)]
    return files if files[1:] or (isinstance(X, list) and not is_rows(X)) else files[0]


def laid_out_like(X: Any, answers: list[Array]) -> Any:
    """An answer for each series, held as `X` held the series: one array, a list or a stack."""
    if not holds_many(X):
        return answers[0]
    return np.array(answers) if isinstance(X, np.ndarray) else answers


def fit_sensors(
    X: Any, readings: Batch, fill: Callable[[Floats], Floats], *, mute_constants: bool
) -> tuple[Sensors, Batch]:
    """The scales of these channels, and the standardised readings. `fill` closes the gaps in one series."""
    names, missing = series_names("X", X), np.isnan(readings.values)
    for channel in np.flatnonzero(missing.all(axis=0)):
        raise EchowellError(f"channel {names[channel] if names else channel} has no readings: leave it out")
    known = readings.values
    if missing.any():  # For the scales alone, a typical reading stands in.
        known = np.where(missing, np.nanmedian(known, axis=0), known)
    scaler = fit_scaler(known, mute_constants=mute_constants)
    series = [fill(each) for each in readings.split(scaler.apply(readings.values))]
    usual = np.sqrt(sum(np.square(np.diff(each, axis=0)).sum(axis=0) for each in series) / readings.steps)
    sensors = Sensors(scaler, np.where(usual > 0, usual, 1.0), names)
    return sensors, replace(readings, values=np.concatenate(series))
