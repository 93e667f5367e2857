"""Users' series and inputs as one timeline on even steps, with NaN for what is missing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from echowell import checks
from echowell.arrays import Integers
from echowell.core.series_input import ARE_CODES_SETTLED, Names, refuse_codes
from echowell.data.delimited import name_key, name_keys
from echowell.data.history import NO_HISTORY, History
from echowell.data.numbers import likely_codes
from echowell.data.reader import is_path, is_rows, read
from echowell.data.schema import SECONDS, Schema, Step
from echowell.engine import Batch
from echowell.errors import EchowellError, warn
from echowell.forecast.dating import DateError, date_rows, settle_absent, spread
from echowell.forecast.frames import Rows, as_read, has_spare_text, places_in, read_rows
from echowell.forecast.layout import WORD_MARK, Layout
from echowell.forecast.model import ForecastModel
from echowell.forecast.timeline import Timeline, per_series, runs
from echowell.reservoir.inputs import wrong_channels

WEEK, FEWEST_WEEKS = SECONDS["week"], 4


class Wanted(NamedTuple):
    """What a panel is read for. With a `model`, the series and their inputs must suit it."""

    horizon: int
    schema: Schema = Schema("Forecaster")
    model: ForecastModel | None = None
    past: Sequence[str | int] = ()
    """The names or places of the inputs that the user says are not known in advance."""


class Panel(NamedTuple):
    timeline: Timeline
    layout: Layout
    skipped: Integers
    """For each series, the empty steps before its first value, which are not in the timeline."""
    names: Names
    input_names: Names
    past: tuple[int, ...]
    """The inputs that are not known in advance."""
    schema: Schema | None = None
    """What the reader found, if the series came as a table."""


def read_panel(name: str, series: Any, inputs: Any, wanted: Wanted) -> Panel:
    """Raises `EchowellError` for bad series or inputs, or if they contradict the model and its schema."""
    schema, model = wanted.schema, wanted.model
    if not _is_table(series, inputs, schema):
        rows = read_rows(name, series).only(model.names or tuple(schema.names("value")) if model else None)
        if not ("codes" in schema.literal or ARE_CODES_SETTLED.get()):
            refuse_codes([schema.masked(rows.batch.values)], has_channels=True)
        return _panel(name, rows, inputs, wanted)
    if inputs is not None:
        schema = replace(schema, fields=tuple(each for each in schema.fields if each.role != "input"))
    history: History = read(series, schema)
    source, found = history.source, history.schema
    if inputs is None and history.inputs is not None:
        inputs = as_read("inputs", history.inputs)
    in_columns = source.is_frame and history.values.index.names[-1] in checks.column_names(series)
    if model:  # The reader has matched the columns by name already.
        model = replace(model, names=None, input_names=model.input_names if history.inputs is None else None)
    wanted = wanted._replace(schema=replace(schema, absent=found.absent), model=model)
    try:
        panel = _panel(source.name, as_read(source.name, history.values, in_columns), inputs, wanted)
    except DateError as error:
        raise source.error(error.spelt(), history.lines[error.row]) from None
    if panel.layout.container == "wide":
        fields = (replace(each, role="series") if each.role == "value" else each for each in found.fields)
        found = replace(found, fields=tuple(fields), channels=1)
    return panel._replace(schema=replace(found, step=panel.layout.step))


def _is_table(series: Any, inputs: Any, schema: Schema) -> bool:
    """Whether it is for the reader of tables. Frames that hold only series keep their own layout."""
    if is_path(series) or isinstance(series, History) or (isinstance(series, list) and is_rows(series)):
        return True
    if hasattr(series, "iloc") and _is_doubtful(series.to_frame() if series.ndim == 1 else series, schema):
        return True
    if hasattr(series, "collect") or not (columns := set(checks.column_names(series))):
        return False
    roles = schema.names("id", "time") if schema.header else []
    roles += schema.names("input") if inputs is None else []
    return bool(name_keys(*map(str, columns)) & name_keys(*roles)) or has_spare_text(checks.plain(series))


def _is_doubtful(frame: Any, schema: Schema) -> bool:
    """Whether named columns have a likely code for missing, or dates that the model's settings apply to."""
    if not (len(frame) and all(isinstance(name, str) for name in frame.columns)):
        return False
    if schema.repeats and frame.index.dtype.kind == "M":
        return True
    numbers = (own.to_numpy(float, na_value=np.nan) for _, own in frame.select_dtypes("number").items())
    return "codes" not in schema.literal and any(likely_codes(schema.masked(each)) for each in numbers)


def _panel(name: str, rows: Rows, inputs: Any, wanted: Wanted) -> Panel:
    horizon, schema, model, named = wanted
    if inputs is None and model and model.ending.timeline.known.channels:
        raise EchowellError(f"the model was fitted with inputs: pass inputs for the next {horizon} steps")
    layout, places = date_rows(name, rows, horizon)
    if model:
        _check_steps(name, layout, model, schema)
    masked = replace(rows.batch, values=schema.masked(rows.batch.values))
    values, layout = settle_absent(masked, places, layout, schema.absent)
    if rows.unused and inputs is None:
        warn(f"only y is read from {name}: pass {list(rows.unused)} as inputs if they are known in advance")
    if layout.container == "one" and values.channels > 1:
        wide, missing = layout.as_wide(values.channels), np.isnan(values.values)
        is_ragged = np.ptp(missing.argmin(axis=0)) > 0 or missing.all(axis=0).any()
        if model.layout.container == "wide" if model else is_ragged or _is_wide(inputs, wide.keys):
            layout, values = wide, Batch.of(list(values.values.T[..., None]))
    if model and values.channels != len(model.shares):
        raise wrong_channels(name + layout.label(0), values.sequences()[0], len(model.shares))
    names = None if layout.container == "wide" else rows.names(name, model.names if model else None)

    known, input_names = Batch(np.empty((values.steps, 0)), values.offsets), None
    if inputs is not None:
        known, input_names = read_inputs(inputs, layout, -values.lengths, wanted)
    for at in np.flatnonzero(known.lengths < values.lengths):
        counted = f"got {known.lengths[at]} rows for {values.lengths[at]} steps"
        raise EchowellError(f"inputs must have a row for each step of {name}{layout.label(at)}; {counted}")
    timeline = Timeline(values, known)
    past = model.past_inputs if model else _past_inputs(timeline, input_names, named)
    timeline = while_known(timeline, past)

    for at, channel in np.argwhere(per_series(np.logical_and, values, np.isnan(values.values))):
        column = f" in column {channel}" * (values.channels > 1)
        raise EchowellError(f"{name}{layout.label(at)} has no values{column}: leave it out")
    for channel in np.flatnonzero(np.isnan(timeline.known.values).all(axis=0)):
        title = input_names[channel] if input_names else int(channel)
        raise EchowellError(f"inputs has no values in column {title!r}: leave it out")
    present = np.flatnonzero(~np.isnan(values.values).all(axis=1))
    if (skipped := present[np.searchsorted(present, values.offsets[:-1])] - values.offsets[:-1]).any():
        timeline = timeline.spans(np.arange(len(values)), skipped, values.lengths)
    _warn_of_gaps(name, timeline, layout)
    return Panel(layout.dated(timeline, 0), layout, skipped, names, input_names, past)


def read_inputs(inputs: Any, layout: Layout, firsts: Integers, wanted: Wanted) -> tuple[Batch, Names]:
    """Each series' inputs from the step `firsts`, where 0 is its first forecast; and their names.

    Inputs with dates are matched by date, and others by position. One table may serve for all series.
    """
    horizon, schema, model, _ = wanted
    if model and not model.ending.timeline.known.channels:
        raise EchowellError("inputs were given, but the model was fitted without any: leave them out")
    is_wide = layout.container == "wide" and _is_wide(inputs, layout.keys)
    rows = _stacked(inputs, layout) if is_wide else read_rows("inputs", inputs, as_inputs=True)
    rows = rows.only(model.input_names, model.past_inputs) if model else rows
    names = rows.names("inputs", model.input_names if model else None)
    if model and rows.batch.channels != (expected := model.ending.timeline.known.channels):
        raise wrong_channels("inputs", rows.batch.values, expected)
    sources = places_in("inputs", rows.layout, layout)
    counts = rows.batch.lengths[sources]
    # Inputs may cover more series than were asked for, but a series with few rows is a new one.
    spare = np.setdiff1d(np.arange(len(rows.batch)), sources)
    for new in spare[rows.batch.lengths[spare] <= max((counts + firsts).max(), np.median(counts) / 2)]:
        raise EchowellError(f"inputs has the series {rows.layout.key(new)!r}, which {NO_HISTORY}")
    if len(spare) and not model:
        example = rows.layout.key(spare[0])
        warn(f"{len(spare):,} series, such as {example!r}, have only inputs and are left out")
    taken, places = rows.of(sources), runs(np.zeros_like(counts), counts)
    starts, by_date = np.cumsum(counts) - counts, np.zeros(len(counts), bool)
    for members, times in rows.blocks:
        in_block, its_rows = np.isin(sources, members), rows.of(members)
        for number in np.unique(layout.axis_of[in_block & (layout.axis_of >= 0)]):
            axis, series = layout.axes[number], np.flatnonzero(in_block & (layout.axis_of == number))
            if axis.takes(times, numbers=layout.forms[0].in_columns or layout.container == "long"):
                own, nexts = runs(starts[series], counts[series]), layout.nexts[series]
                steps = axis.steps_of(times, (nexts + firsts[series]).min(), nexts.max(), horizon)
                places[own] = steps[np.searchsorted(its_rows, taken[own])]
                places[own] -= np.repeat(nexts + firsts[series], counts[series])
                by_date[series] = True
    for at in np.flatnonzero(~np.logical_or.reduceat(places == 0, starts))[:1]:
        date = layout.times(np.array([at]), firsts[[at]])[0]
        raise EchowellError(f"inputs{layout.label(at)} has no row for {date}, its first step: reindex it")
    kept = places >= 0
    values = schema.masked(rows.batch.values[taken[kept]])
    known = spread(Batch.of_lengths(values, np.add.reduceat(kept, starts)), places[kept])
    if known.steps < len(values):
        raise EchowellError("inputs has several rows for one date of a series: keep one of them")
    for at in np.flatnonzero(np.where(by_date, known.lengths < horizon, counts != horizon) & (firsts == 0)):
        counted = f"got {known.lengths[at]} in inputs{layout.label(at)}"
        raise EchowellError(f"inputs must have {horizon} rows, one for each step to forecast; {counted}")
    return known, names


def while_known(timeline: Timeline, past: Sequence[int]) -> Timeline:
    """With the inputs up to each series' first future step that lacks one.

    A step may lack an input that is `past`, or that had gaps in the past too, as long as it has another.
    """
    known, is_blank, is_coming = timeline.known, np.isnan(timeline.known.values), timeline.is_coming
    is_needed = ~is_blank[~is_coming].any(axis=0) & ~np.isin(np.arange(known.channels), past)
    is_gap = is_coming & (is_blank[:, is_needed].any(axis=1) | is_blank.all(axis=1))
    if not is_gap.any():
        return timeline
    gaps = per_series(np.minimum, known, np.where(is_gap, np.arange(known.steps), known.steps))
    return replace(timeline, known=known.spans(known.offsets[:-1], np.minimum(gaps, known.offsets[1:])))


def _past_inputs(timeline: Timeline, names: Names, named: Sequence[str | int]) -> tuple[int, ...]:
    """Those that are named so, and those that are blank at every future step where other inputs are not."""
    is_blank = np.isnan(timeline.known.values[timeline.is_coming]).all(axis=0)
    past = set(np.flatnonzero(is_blank & ~is_blank.all()).tolist())
    groups: list[Any] = [name_key(name.partition(WORD_MARK)[0]) for name in names or ()]
    groups = groups or list(range(timeline.known.channels))
    for name in named:
        if not (own := {at for at, each in enumerate(groups) if each in (name, name_key(str(name)))}):
            raise checks.refuse("past_inputs", name, f"among the inputs, which are {names or groups}")
        past |= own
    return tuple(sorted(past))


def _check_steps(name: str, layout: Layout, model: ForecastModel, schema: Schema) -> None:
    on_average = replace(schema, step=Step.shared(each.step(np.mean) for each in model.layout.axes))
    for axis in layout.axes:
        schema.check_step(step := axis.step(), name)
        # Over some weeks, the mean step tells business days from all days.
        mean = axis.step(np.mean) if step and step.size == SECONDS["day"] else None
        if mean and mean.size * layout.nexts.max() > FEWEST_WEEKS * WEEK:
            on_average.check_step(mean, f"{name}, on average,")


def _is_wide(inputs: Any, columns: list[Any]) -> bool:
    """Whether the inputs are a table with the series' own column names."""
    return columns != list(range(len(columns))) and set(columns) <= set(checks.column_names(inputs))


def _stacked(inputs: Any, layout: Layout) -> Rows:
    """A wide table of one input, as rows with a series for each column."""
    rows = read_rows("inputs", inputs, as_inputs=True).only(tuple(map(str, layout.keys)))
    batch = Batch.of(list(rows.batch.values.T[..., None]))
    blocks = [(np.arange(len(batch)), times[batch.times]) for _, times in rows.blocks]
    return Rows(batch, blocks, layout).with_form(flat=True)


def _warn_of_gaps(name: str, timeline: Timeline, layout: Layout) -> None:
    """One warning for all that is missing, in the series and in their inputs."""
    found = []
    for label, batch in (name, timeline.values), ("inputs", timeline.known_so_far()):
        if len(gaps := np.flatnonzero(np.isnan(batch.values).any(axis=1))):
            series = np.searchsorted(batch.offsets, gaps[:1], side="right") - 1
            when = layout.times(series, gaps[:1] - batch.offsets[series] - timeline.lengths[series])[0]
            where = label + layout.label(series[0])
            found.append(f"{len(gaps):,} step(s) of {label}, first in {where} at {when}")
    if listed := "; ".join(found):
        warn(f"missing values or dates were taken as unknown: {listed}. If they stand for zero, put in zeros")
