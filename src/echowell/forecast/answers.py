"""A forecaster's answer: a row for each series and step ahead, with each column's forecast and interval."""

from typing import Any

import numpy as np
import pandas as pd

from echowell.core.answers import Asked
from echowell.data.answer import Answer, Curve, Part
from echowell.data.cells import Values, as_cell, rounded, typed
from echowell.data.reader import is_rows, read
from echowell.data.schema import Schema
from echowell.data.table import distinct
from echowell.errors import EchowellError, warn
from echowell.forecast.layout import Layout
from echowell.forecast.model import ForecastModel
from echowell.forecast.results import Forecasts, Question, forecasts, interval, levels_of

COVERAGE = 0.9
PLOTTED_HORIZONS, FEWEST_PLOTTED_STEPS, MOST_CURVES = 5, 150, 100


def answer(model: ForecastModel, schema: Schema, data: Any, asked: Asked) -> Answer:
    if asked.quantiles is not None and asked.coverage:
        raise EchowellError("--quantiles and --coverage each say which limits to give: pass one of them")
    coverage = (asked.coverage or COVERAGE) if model.has_intervals and asked.quantiles is None else None
    levels = dict(zip(("lower", "upper"), interval(coverage), strict=True)) if coverage else {}
    if asked.quantiles is not None:
        levels = levels_of(asked.quantiles)
    elif not coverage:
        warn("the training series was too short to measure errors on, so the forecast has no interval")
    history = read(data, schema) if is_rows(data) else data
    found = forecasts(
        model,
        schema,
        Question(history, None, asked.horizon, list(levels.values()), asked.explain, asked.totals),
    )

    layout = found.layout
    parts = np.array([*found.values, *found.parts.values()])
    horizon = found.values.shape[2]
    table = parts.transpose(0, 3, 2, 1) if layout.container == "wide" else parts
    titles = distinct(["forecast", *levels, *found.parts])
    series, steps = np.divmod(np.arange(table.shape[1] * horizon), horizon)
    columns = {
        name: dict(zip(titles, table[..., at].reshape(len(parts), -1), strict=True))
        for at, name in enumerate(_names(layout, table.shape[3]))
    }
    times, keys = _times(layout, series, steps), [(layout.keys or range(len(layout)))[at] for at in series]
    form = next((each.unit for each in schema.fields if each.role == "time"), "")
    if form and all(len(own) == 4 and hasattr(own.value, "year") for own in times):  # Fiscal years.
        times = [typed(f"{own}{form[0]}{str(int(own) + 1)[1 - len(form) :]}", own.value) for own in times]
    time_name = "step" if isinstance(times, Values) else "date"
    has_ids = layout.container not in ("one", "wide")

    id_names = [str(name or "id") for name in layout.forms[0].id_names] if has_ids else []
    ids = [[as_cell(key[at] if id_names[1:] else key) for key in keys] for at in range(len(id_names))]
    header = [
        *id_names,
        time_name,
        *(name + f"_{part}" * bool(at) for name in columns for at, part in enumerate(titles)),
    ]
    cells = [rounded(values, ".10g") for own in columns.values() for values in own.values()]

    def facts() -> dict[str, Any]:
        written = times.array if isinstance(times, Values) else list(map(str, times))
        shared = {f"{time_name}s": written, "columns": columns, "coverage": coverage}
        return {"ids": keys} | shared if has_ids else shared

    whole = Part(distinct(header), [*ids, times, *cells])
    return Answer([whole], facts, curves=lambda: _curves(found, list(levels.values())))


def _names(layout: Layout, count: int) -> list[str]:
    given = layout.keys if layout.container == "wide" else layout.forms[0].names or [None] * count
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


def _curves(found: Forecasts, levels: list[float]) -> list[Curve]:
    """Each series' end and its forecast, between its outer quantiles. Totals are not drawn."""
    layout = found.layout
    past = found.past
    _, _, horizon, channels = found.values.shape
    count = len(found.past.values)
    parts = found.values[[0, 1 + levels.index(min(levels)), 1 + levels.index(max(levels))] if levels else [0]]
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
        explained = {part: each[series, :, channel] for part, each in found.parts.items()}
        curves.append(
            Curve(name, times.to_numpy(), values, list(parts[:, series, :, channel]), parts=explained)
        )
    return curves
