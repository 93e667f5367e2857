"""The one way from a model and a question to forecasts, and the tables that they are given in."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.core.answers import Asked
from echowell.data.answer import Answer, Curve, Part
from echowell.data.cells import Values, as_cell, rounded, typed
from echowell.data.reader import is_rows, read
from echowell.data.schema import Schema
from echowell.data.table import distinct
from echowell.engine import Batch
from echowell.errors import EchowellError, tell, warn
from echowell.forecast import parts
from echowell.forecast.layout import ID, Layout, stamped
from echowell.forecast.model import ForecastModel, Starts
from echowell.forecast.panel import Panel, Wanted, read_inputs, read_panel, while_known
from echowell.forecast.timeline import Timeline, runs
from echowell.runtime.limits import require_allowed

MOST_LEVELS, COVERAGE = 999, 0.9
PLOTTED_HORIZONS, FEWEST_PLOTTED_STEPS, MOST_CURVES = 5, 150, 100
# A history is of another series if its steps, at least so many, are all this many times larger or smaller
# than the stored ones; or if the two disagree on more than this share of the steps that they share.
FEWEST_STEPS, OTHER_SIZE, MOST_REVISED = 3, 2, 0.5


class Question(NamedTuple):
    history: Any = None
    inputs: Any = None
    horizon: int | None = None
    levels: Sequence[float] = ()
    explain: bool = False
    totals: bool = False


class Forecasts(NamedTuple):
    """The arrays end in (series, horizon, channels). Totals follow the series, as in `layout`."""

    layout: Layout
    past: Timeline
    values: Floats
    """The expected value, and then each quantile."""
    parts: dict[str, Floats]
    """The explanation, if one was asked for."""

    def frame(self, columns: Mapping[str, Floats]) -> Any:
        """A long frame of the ids, the channel if there are several, the date, and these columns."""
        layout, (_, count, horizon, channels) = self.layout, self.values.shape
        labels, form = layout.labels(np.arange(count), channels, np.arange(horizon)), layout.forms[0]
        table: list[tuple[Any, Any]] = []
        if ID in labels:
            table += zip([name or ID for name in form.id_names], form.id_columns(labels.pop(ID)), strict=True)
        table += [(cells.name or name, cells) for name, cells in labels.items()]
        table += [(name, values.transpose(0, 2, 1).ravel()) for name, values in columns.items()]
        titles, cells = zip(*table, strict=True)
        return form.native(pd.DataFrame(dict(zip(distinct(list(map(str, titles))), cells, strict=True))))


def forecasts(model: ForecastModel, schema: Schema, question: Question) -> Forecasts:
    """Raises `EchowellError` for a question that the model cannot answer."""
    horizon = model.horizon if question.horizon is None else checks.whole("horizon", question.horizon)
    starts, layout, past = _starts(model, question, Wanted(horizon, schema, model))
    levels, channels = list(question.levels), len(model.shares)
    if question.history is not None or question.horizon is not None:
        require_allowed("forecast", horizon * len(layout) * channels * (1 + len(levels) // 3))
    has_totals = checks.flag("totals", question.totals)
    found = model.predict(starts, horizon, levels + parts.WIDTH if has_totals and levels else levels)
    values = found[: 1 + len(levels)]
    explained = parts.explain(model, starts, values[0]) if question.explain else {}
    if has_totals:
        if layout.container == "one" and channels > 1:
            layout, past, values = layout.as_wide(channels), past.by_channel(), values.swapaxes(1, 3)
            explained = {name: each.swapaxes(0, 2) for name, each in explained.items()}
        layout, adding = parts.groups_of(layout)
        sums = [parts.added(adding, values[0])]
        if levels:
            sums.extend(parts.total_quantiles(model, starts, found, levels, adding))
        values = np.concatenate([values, sums], axis=1)
        explained = {name: np.r_[each, parts.added(adding, each)] for name, each in explained.items()}
    return Forecasts(layout, past, values, explained)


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
    question = Question(history, None, asked.horizon, list(levels.values()), asked.explain, asked.totals)
    found = forecasts(model, schema, question)

    layout, arrays = found.layout, np.array([*found.values, *found.parts.values()])
    table = arrays.transpose(0, 3, 2, 1) if layout.container == "wide" else arrays
    titles, columns = distinct(["forecast", *levels, *found.parts]), {}
    for at, name in enumerate(_names(layout, table.shape[3])):
        columns[name] = dict(zip(titles, table[..., at].reshape(len(arrays), -1), strict=True))
    series, steps = np.indices(table.shape[1:3]).reshape(2, -1)
    times, keys = _times(layout, series, steps), [layout.key(at) for at in series]
    form = next((each.unit for each in schema.fields if each.role == "time"), "")
    if form and all(len(own) == 4 and hasattr(own.value, "year") for own in times):  # Fiscal years.
        times = [typed(f"{own}{form[0]}{str(int(own) + 1)[1 - len(form) :]}", own.value) for own in times]
    time_name = "step" if isinstance(times, Values) else "date"
    has_ids = layout.container not in ("one", "wide")

    id_names = [str(name or "id") for name in layout.forms[0].id_names] if has_ids else []
    ids = [[as_cell(key[at] if id_names[1:] else key) for key in keys] for at in range(len(id_names))]
    header = [name + f"_{part}" * bool(at) for name in columns for at, part in enumerate(titles)]
    cells = [rounded(values, ".10g") for own in columns.values() for values in own.values()]

    def facts() -> dict[str, Any]:
        written = times.array if isinstance(times, Values) else list(map(str, times))
        shared = {f"{time_name}s": written, "columns": columns, "coverage": coverage}
        return {"ids": keys} | shared if has_ids else shared

    whole = Part(distinct([*id_names, time_name, *header]), [*ids, times, *cells])
    return Answer([whole], facts, curves=lambda: _curves(found, list(levels.values())))


def interval(coverage: float) -> tuple[float, float]:
    """The levels of an interval's limits."""
    coverage = checks.number("coverage", coverage, most=1, above=True)
    return (1 - coverage) / 2, (1 + coverage) / 2


def levels_of(quantiles: Any) -> dict[str, float]:
    """Each level by its name. They may be a number, a list, or text such as "0.1,0.5,0.9"."""
    try:
        levels = np.array(quantiles.split(",") if isinstance(quantiles, str) else quantiles, float, ndmin=1)
    except (TypeError, ValueError):
        levels = np.zeros(0)
    if levels.ndim > 1 or not 0 < len(levels) <= MOST_LEVELS or not ((levels > 0) & (levels < 1)).all():
        wanted = f"up to {MOST_LEVELS} numbers between 0 and 1, such as 0.1,0.5,0.9"
        raise checks.refuse("quantiles", quantiles, wanted)
    return {f"{level:.12g}": level for level in levels.tolist()}


def _starts(model: ForecastModel, question: Question, wanted: Wanted) -> tuple[Starts, Layout, Timeline]:
    """The starts, after the history or else the training series; the series' layout; and their past."""
    starts, layout, past, horizon = model.ending, model.layout, model.ending.timeline, wanted.horizon
    if question.history is not None:
        panel = read_panel("history", question.history, question.inputs, wanted)
        timeline, layout = _continued(model, panel) if model.inputs else (panel.timeline, panel.layout)
        starts, past = model.ending_of(timeline), panel.timeline
    elif question.inputs is not None:
        future = read_inputs(question.inputs, layout, 0 * past.lengths, wanted)[0]
        extended = replace(past, known=_joined(past.known, past.lengths, future))
        starts = replace(starts, timeline=while_known(extended, model.past_inputs))
    ahead = starts.timeline.known.lengths - starts.timeline.lengths
    if past.known.channels > len(model.past_inputs) and ahead[at := int(ahead.argmin())] < horizon:
        raise EchowellError(
            f"series{layout.label(at)} has inputs for {ahead[at]} steps after its last value, and "
            f"--horizon is {horizon}: pass inputs for the next {horizon} steps. In a table, add rows that "
            "have only the date and the inputs. Name an input that is not known in advance by --past-inputs"
        )
    if model.inputs:
        starts = replace(starts, timeline=layout.dated(starts.timeline, horizon))
    return starts, layout, past


def _joined(earlier: Batch, counts: Integers, later: Batch, sources: Integers | slice = slice(None)) -> Batch:
    """Each series of `later`, after `counts` steps of its source in `earlier`, padded with NaN."""
    lengths = later.lengths + counts
    joined = Batch.of_lengths(np.full((lengths.sum(), later.channels), np.nan), lengths)
    held, starts = np.minimum(counts, earlier.lengths[sources]), joined.offsets[:-1]
    joined.values[runs(starts, held)] = earlier.values[runs(earlier.offsets[:-1][sources], held)]
    joined.values[runs(starts + counts, later.lengths)] = later.values
    return joined


def _continued(model: ForecastModel, panel: Panel) -> tuple[Timeline, Layout]:
    """The history, with the stored past before each series that goes on from there, by its id and dates."""
    stored, own, layout, given = model.ending.timeline, model.layout, panel.layout, panel.timeline
    place = {key: at for at, key in enumerate(own.keys)} or dict.fromkeys(range(len(own) == 1), 0)
    sources = np.array([place.get(key, -1) for key in layout.keys or range(len(layout))])
    may_go_on = (sources >= 0) & (layout.axis_of >= 0) & (bool(own.keys) == bool(layout.keys))
    counts, begins = np.zeros(len(layout), int), (own.nexts - stored.lengths)[sources]
    for number in np.unique(own.axis_of[sources][may_go_on & (own.axis_of[sources] >= 0)]):
        axis, series = own.axes[number], np.flatnonzero(may_go_on & (own.axis_of[sources] == number))
        if axis.takes(firsts := layout.times(series, -given.lengths[series]), own.forms[0].in_columns):
            last, beyond = own.nexts[sources[series]].max(), stored.lengths.max() // 4 + 2
            steps = axis.steps_of(firsts, begins[series].min(), last, beyond)
            counts[series] = np.maximum(steps - begins[series], 0)
    before, after = stored.values.sequences(), given.values.sequences()
    for at in np.flatnonzero(counts):
        counts[at] *= _is_same(before[sources[at]], counts[at], after[at])
    if not counts.any():
        return given, layout
    tell(f"The history of {np.count_nonzero(counts):,} series was appended to the training data")
    values = _joined(stored.values, counts, given.values, sources)
    timeline = Timeline(values, _joined(stored.known, counts, given.known, sources))
    axis_of = np.where(counts, len(layout.axes) + own.axis_of[sources], layout.axis_of)
    nexts = np.where(counts, begins + values.lengths, layout.nexts)
    return timeline, replace(layout, axes=layout.axes + own.axes, axis_of=axis_of, nexts=nexts)


def _is_same(stored: Floats, start: int, given: Floats) -> bool:
    """Whether a series that begins `start` steps into a stored series is that series."""
    if len(before := stored[start : start + len(given)]) > 1:
        return bool((np.abs(before - given[: len(before)]) > 1e-6 * np.abs(before)).mean() <= MOST_REVISED)
    lower, higher = sorted((np.abs(each[np.isfinite(each)]) for each in (stored, given)), key=np.mean)
    return bool(len(given) < FEWEST_STEPS or not 0 < OTHER_SIZE * lower.max() < higher.min())


def _names(layout: Layout, count: int) -> list[str]:
    given = layout.keys if layout.container == "wide" else layout.forms[0].names or [None] * count
    return distinct(["value" if name is None else str(name) for name in given])


def _index(layout: Layout, series: Any, steps: Any) -> pd.Index:
    """The dates, or the steps from 1, of these steps ahead."""
    times = stamped(layout.times(series, steps))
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
    layout, (horizon, channels) = found.layout, found.values.shape[2:]
    drawn = found.values[[0, 1 + levels.index(min(levels)), 1 + levels.index(max(levels))] if levels else [0]]
    names, curves, histories = _names(layout, channels), [], found.past.values.sequences()
    for series, channel in islice(product(range(len(histories)), range(channels)), MOST_CURVES):
        values = histories[series][-max(PLOTTED_HORIZONS * horizon, FEWEST_PLOTTED_STEPS) :, channel]
        if layout.axes and layout.axes[layout.axis_of[series]].follows_calendar:
            values = values[-layout.nexts[series] :]  # Older model files hold only the latest dates.
        times = _index(layout, np.full(len(values) + horizon, series), np.arange(-len(values), horizon))
        key = () if layout.container == "one" else layout.key(series)
        words = list(key) if isinstance(key, tuple) else [key]
        if channels > 1 or not words:
            words.append(names[channel])
        times = (times.tz_localize(None) if times.dtype.kind == "M" else times).to_numpy()
        coming = list(drawn[:, series, :, channel])
        explained = {part: each[series, :, channel] for part, each in found.parts.items()}
        curves.append(Curve(" ".join(map(str, words)), times, values, coming, parts=explained))
    return curves
