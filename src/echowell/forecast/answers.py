"""A forecaster's answer: a row for each series and step ahead, with each column's forecast and interval."""

from typing import Any

import numpy as np
import pandas as pd

from echowell.arrays import Floats
from echowell.core.answers import Asked
from echowell.data.answer import Answer, Curve, Part
from echowell.data.cells import Values, as_cell, rounded, typed
from echowell.data.reader import is_rows, read
from echowell.data.schema import Schema
from echowell.data.table import distinct
from echowell.errors import warn
from echowell.forecast.layout import Layout
from echowell.forecast.model import ForecastModel
from echowell.forecast.panel import forecast_starts
from echowell.forecast.timeline import Timeline
from echowell.runtime.limits import require_allowed

COVERAGE = 0.9
PARTS = {"forecast": "", "lower": "_lower", "upper": "_upper"}
PLOTTED_HORIZONS, FEWEST_PLOTTED_STEPS, MOST_CURVES = 5, 150, 100


def answer(model: ForecastModel, schema: Schema, data: Any, asked: Asked) -> Answer:
    horizon = asked.horizon or model.horizon
    coverage = (asked.coverage or COVERAGE) if model.has_intervals else None
    if coverage is None:
        warn("the training series was too short to measure errors on, so the forecast has no interval")
    history = read(data, schema) if is_rows(data) else data
    starts, layout, past = forecast_starts(model, schema, history, None, horizon)
    if asked.horizon or data is not None:
        require_allowed("forecast", horizon * len(layout) * len(model.shares))
    parts = model.predict(starts, horizon, coverage)

    table = parts.transpose(0, 3, 2, 1) if layout.container == "wide" else parts
    series, steps = np.divmod(np.arange(table.shape[1] * horizon), horizon)
    columns = {
        name: dict(zip(PARTS, table[..., at].reshape(len(parts), -1), strict=False))
        for at, name in enumerate(_names(layout, table.shape[3]))
    }
    times, keys = _times(layout, series, steps), [(layout.keys or range(len(layout)))[at] for at in series]
    time_name = "step" if isinstance(times, Values) else "date"
    has_ids = layout.container not in ("one", "wide")

    id_names = [str(name or "id") for name in layout.forms[0].id_names] if has_ids else []
    ids = [[as_cell(key[at] if id_names[1:] else key) for key in keys] for at in range(len(id_names))]
    header = [*id_names, time_name, *(name + PARTS[part] for name in columns for part in columns[name])]
    cells = [rounded(values, ".10g") for own in columns.values() for values in own.values()]

    def facts() -> dict[str, Any]:
        written = times.array if isinstance(times, Values) else list(map(str, times))
        shared = {f"{time_name}s": written, "columns": columns, "coverage": coverage}
        return {"ids": keys} | shared if has_ids else shared

    whole = Part(distinct(header), [*ids, times, *cells])
    return Answer([whole], facts, curves=lambda: _curves(layout, past, parts))


def _names(layout: Layout, count: int) -> list[str]:
    given = layout.forms[0].names or [None] * count
    return distinct(["value" if name is None else str(name) for name in given])


def _index(layout: Layout, series: Any, steps: Any) -> pd.Index:
    """The dates, or the steps from 1, of these steps ahead."""
    times = layout.times(series, steps)
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp()
    return times if layout.axes else times + 1


def _times(layout: Layout, series: Any, steps: Any) -> Any:
    """Dates are as short as all the series' dates allow: 2024, 2024-03, 2024-03-31 or longer."""
    times = _index(layout, series, steps)
    if times.dtype.kind == "f" and not (times % 1).any():
        return Values(times.to_numpy(int))
    if times.dtype.kind != "M":
        return Values(times.to_numpy() if times.dtype.kind in "iuf" else times)
    (codes, dates), axis = times.factorize(), layout.axes[0]
    earlier = axis.index(np.arange(len(axis.places))) if axis.kind == "dates" else dates
    wall = earlier.tz_localize(None).append(dates.tz_localize(None))
    if (wall != wall.normalize()).any():
        precision = "microseconds" if wall.microsecond.any() else "seconds"
        texts = [date.isoformat(timespec=precision) for date in dates]
    else:
        unit = "M" if (wall.month > 1).any() else "Y"
        unit = "D" if (wall.day > 1).any() else unit
        texts = np.datetime_as_string(wall[len(earlier) :].to_numpy(), unit).tolist()  # type: ignore[call-overload]
    written = list(map(typed, texts, dates))
    return [written[code] for code in codes]


def _curves(layout: Layout, past: Timeline, parts: Floats) -> list[Curve]:
    _, count, horizon, channels = parts.shape
    names, curves, histories = _names(layout, channels), [], past.values.sequences()
    for series, channel in (divmod(place, channels) for place in range(min(count * channels, MOST_CURVES))):
        values = histories[series][-max(PLOTTED_HORIZONS * horizon, FEWEST_PLOTTED_STEPS) :, channel]
        if layout.axes and layout.axes[layout.axis_of[series]].follows_calendar:
            values = values[-layout.nexts[series] :]  # A saved model keeps only its latest dates.
        times = _index(layout, np.full(len(values) + horizon, series), np.arange(-len(values), horizon))
        key = () if layout.container == "one" else layout.key(series)
        words = list(key) if isinstance(key, tuple) else [key]
        if channels > 1 or not words:
            words.append(names[channel])
        name = " ".join(map(str, words))
        times = times.tz_localize(None) if times.dtype.kind == "M" else times
        curves.append(Curve(name, times.to_numpy(), values, list(parts[:, series, :, channel])))
    return curves
