"""Users' series and inputs as one timeline on even steps, with NaN for what is missing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.core.series_input import ARE_CODES_SETTLED, Names, refuse_codes
from echowell.data.delimited import name_key, name_keys
from echowell.data.history import IGNORE, NO_HISTORY, History
from echowell.data.numbers import likely_codes
from echowell.data.reader import is_path, is_rows, read
from echowell.data.schema import SECONDS, Schema, Step
from echowell.engine import Batch
from echowell.errors import EchowellError, warn
from echowell.forecast.absent import AbsentError, settle_absent
from echowell.forecast.dating import UnevenError, number_rows
from echowell.forecast.frames import Block, Rows, as_read, has_spare_text, places_in, read_rows
from echowell.forecast.layout import WORD_MARK, Layout, TimeAxis
from echowell.forecast.model import ForecastModel
from echowell.forecast.timeline import Timeline, runs
from echowell.reservoir.inputs import wrong_channels
from echowell.runtime import limits

WEEK, FEWEST_WEEKS = SECONDS["week"], 4


class Panel(NamedTuple):
    timeline: Timeline
    layout: Layout
    skipped: Integers
    """For each series, the empty steps before its first value, which are not in the timeline."""
    names: Names
    input_names: Names
    schema: Schema | None = None
    """What the reader found, if the series came as a table."""
    past: tuple[int, ...] = ()
    """The inputs that are not known in advance."""


def read_panel(
    name: str,
    series: Any,
    inputs: Any,
    horizon: int,
    like: ForecastModel | None = None,
    schema: Schema | None = None,
    past: Sequence[str | int] = (),
) -> Panel:
    """Raises `EchowellError` for bad series or inputs, or if they contradict the model and its `schema`.

    `past` names inputs that are not known in advance.
    """
    schema = schema or Schema("Forecaster")
    if not _is_table(series, inputs, schema):
        check_inputs(like, inputs, horizon, needed=True)
        rows = read_rows(name, series).only(like.names or tuple(schema.names("value")) if like else None)
        if not ("codes" in schema.literal or ARE_CODES_SETTLED.get()):
            refuse_codes([schema.masked(rows.values)], has_channels=True)
        return _panel(name, rows, inputs, horizon, like, schema, past)
    if inputs is not None:
        schema = replace(schema, fields=tuple(each for each in schema.fields if each.role != "input"))
    history: History = read(series, schema)
    source, found = history.source, history.schema
    if inputs is None and history.inputs is not None:
        inputs = as_read(history.inputs)
    check_inputs(like, inputs, horizon, needed=True)
    in_columns = source.is_frame and history.values.index.names[-1] in checks.column_names(series)
    rows = read_rows(source.name, as_read(history.values, in_columns))
    if like:  # The reader has matched the columns by name already.
        like = replace(like, names=None, input_names=like.input_names if history.inputs is None else None)
    try:
        panel = _panel(source.name, rows, inputs, horizon, like, replace(schema, absent=found.absent), past)
    except AbsentError as error:
        raise source.error(error.spelt(), history.lines[error.row]) from None
    except UnevenError as error:
        before, time = history.values.index.get_level_values(-1)[error.row - 1 : error.row + 1]
        raise source.error(
            f"{time} follows {before} ({source.unit} {history.lines[error.row - 1]}), which does not fit the "
            f"even steps of the other rows. Correct the date or resample the series, {IGNORE}.",
            history.lines[error.row],
        ) from None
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


def check_inputs(model: ForecastModel | None, inputs: Any, horizon: int, needed: bool) -> None:
    has_inputs = bool(model and model.ending.timeline.known.channels)
    if model and inputs is not None and not has_inputs:
        raise EchowellError("inputs were given, but the model was fitted without any: leave them out")
    if inputs is None and has_inputs and needed:
        raise EchowellError(f"the model was fitted with inputs: pass inputs for the next {horizon} steps")


def while_known(known: Batch, lengths: Integers, past: Sequence[int]) -> Batch:
    """The inputs up to each series' first future step that lacks one.

    A step may lack an input that is `past`, or that had gaps in the past too, as long as it has another.
    """
    is_blank, is_coming = np.isnan(known.values), known.times >= np.repeat(lengths, known.lengths)
    is_needed = ~is_blank[~is_coming].any(axis=0) & ~np.isin(np.arange(known.channels), past)
    is_gap = is_coming & (is_blank[:, is_needed].any(axis=1) | is_blank.all(axis=1))
    if not is_gap.any():
        return known
    ends = np.minimum.reduceat(np.where(is_gap, known.times, known.steps), known.offsets[:-1])
    return known.spans(known.offsets[:-1], known.offsets[:-1] + np.minimum(ends, known.lengths))


def _past_inputs(
    known: Batch, lengths: Integers, names: Names, named: Sequence[str | int]
) -> tuple[int, ...]:
    """Those that are named so, and those that are blank at every future step where other inputs are not."""
    is_blank = np.isnan(known.values[known.times >= np.repeat(lengths, known.lengths)]).all(axis=0)
    past = set(np.flatnonzero(is_blank & ~is_blank.all()).tolist())
    groups: list[Any] = [name_key(name.partition(WORD_MARK)[0]) for name in names or ()]
    groups = groups or list(range(known.channels))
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


def _panel(
    name: str,
    rows: Rows,
    inputs: Any,
    horizon: int,
    like: ForecastModel | None,
    schema: Schema,
    named: Sequence[str | int],
) -> Panel:
    layout, places = _dated(name, rows, horizon)
    if like:
        _check_steps(name, layout, like, schema)
    values = _spread(schema.masked(rows.values), rows.counts, places)
    values, layout = settle_absent(values, rows.counts, places, layout, schema.absent)
    if rows.unused and inputs is None:
        warn(f"only y is read from {name}: pass {list(rows.unused)} as inputs if they are known in advance")
    if layout.container == "one" and values.channels > 1:
        columns = list(layout.forms[0].names or range(values.channels))
        if like.layout.container == "wide" if like else _is_ragged(values) or _are_wide(inputs, columns):
            layout = layout.as_wide(columns)
            values = Batch.of_lengths(values.values.T.reshape(-1, 1), [values.steps] * len(columns))
    if like and values.channels != len(like.shares):
        raise wrong_channels(name + layout.label(0), values.sequences()[0], len(like.shares))
    names = None if layout.container == "wide" else rows.names(name, like.names if like else None)

    known, input_names = Batch(np.empty((values.steps, 0)), values.offsets), None
    if inputs is not None:
        known, input_names = read_inputs(inputs, layout, -values.lengths, horizon, like, schema)
        if (short := known.lengths < values.lengths).any():
            at = int(short.argmax())
            raise EchowellError(
                f"inputs must have a row for each step of {name}{layout.label(at)}; "
                f"got {known.lengths[at]} rows for {values.lengths[at]} steps"
            )
    past = like.past_inputs if like else _past_inputs(known, values.lengths, input_names, named)
    known = while_known(known, values.lengths, past)

    timeline, skipped = Timeline(values, known), np.zeros(len(values), int)
    for at, channel in np.argwhere(np.logical_and.reduceat(np.isnan(values.values), values.offsets[:-1])):
        column = f" in column {channel}" * (values.channels > 1)
        raise EchowellError(f"{name}{layout.label(at)} has no values{column}: leave it out")
    for channel in np.flatnonzero(np.isnan(known.values).all(axis=0)):
        raise EchowellError(
            f"inputs has no values in column {(input_names or range(channel + 1))[channel]!r}: leave it out"
        )
    if (empty := np.asarray(np.isnan(values.values).all(axis=1)))[values.offsets[:-1]].any():
        present = np.flatnonzero(~empty)
        skipped = present[np.searchsorted(present, values.offsets[:-1])] - values.offsets[:-1]
        timeline = timeline.spans(np.arange(len(values)), skipped, values.lengths)
    warn_of_gaps(name, timeline, layout)
    return Panel(timeline, layout, skipped, names, input_names, None, past)


def read_inputs(
    inputs: Any, layout: Layout, firsts: Integers, horizon: int, like: ForecastModel | None, schema: Schema
) -> tuple[Batch, Names]:
    """Each series' inputs from the step `firsts`, where 0 is its first forecast; and their names.

    Inputs with dates are matched by date, and others by position. One table may serve for all series.
    """
    if is_path(inputs):
        raise EchowellError(
            "inputs cannot be a file of their own: pass one table of the series and its inputs"
        )
    is_wide = layout.container == "wide" and _are_wide(inputs, layout.keys)
    rows = _stacked(inputs, layout) if is_wide else read_rows("inputs", inputs, as_inputs=True)
    rows = rows.like(like.input_names, like.past_inputs) if like else rows
    if like and rows.values.shape[1] != (expected := like.ending.timeline.known.channels):
        raise wrong_channels("inputs", rows.values, expected)
    sources = places_in("inputs", rows.layout, layout)
    counts = rows.counts[sources]
    # Inputs may cover more series than were asked for, but a series with few rows is a new one.
    spare = np.setdiff1d(np.arange(len(rows.counts)), sources)
    for new in spare[rows.counts[spare] <= max((counts + firsts).max(), np.median(counts) / 2)][:1]:
        raise EchowellError(f"inputs has the series {rows.layout.key(new)!r}, which {NO_HISTORY}")
    if len(spare) and not like:
        warn(
            f"{len(spare):,} series, such as {rows.layout.key(spare[0])!r}, have only inputs and are left out"
        )
    taken, places = rows.of(sources), runs(np.zeros_like(counts), counts)
    starts, by_date = np.cumsum(counts) - counts, np.zeros(len(counts), bool)
    for block in rows.blocks:
        in_block, its_rows = np.isin(sources, block.series), rows.of(block.series)
        for number in np.unique(layout.axis_of[in_block & (layout.axis_of >= 0)]):
            axis, series = layout.axes[number], np.flatnonzero(in_block & (layout.axis_of == number))
            if axis.takes(block.times, numbers=layout.forms[0].in_columns or layout.container == "long"):
                own, nexts = runs(starts[series], counts[series]), layout.nexts[series]
                steps = axis.steps_of(block.times, (nexts + firsts[series]).min(), nexts.max(), horizon)
                places[own] = steps[np.searchsorted(its_rows, taken[own])]
                places[own] -= np.repeat(nexts + firsts[series], counts[series])
                by_date[series] = True
    for at in np.flatnonzero(~np.logical_or.reduceat(places == 0, starts))[:1]:
        wanted = layout.times(np.array([at]), firsts[[at]])[0]
        raise EchowellError(f"inputs{layout.label(at)} has no row for {wanted}, its first step: reindex it")
    kept = places >= 0
    kept_counts = np.add.reduceat(kept, starts, dtype=int)
    known = _spread(schema.masked(rows.values[taken[kept]]), kept_counts, places[kept])
    if known.steps < kept.sum():
        raise EchowellError("inputs has several rows for one date of a series: keep one of them")
    if not firsts.any() and (wrong := np.where(by_date, known.lengths < horizon, counts != horizon)).any():
        raise EchowellError(
            f"inputs must have {horizon} rows for each series, one for each step to forecast; "
            f"got {known.lengths[wrong.argmax()]} in inputs{layout.label(int(wrong.argmax()))}"
        )
    return known, rows.names("inputs", like.input_names if like else None)


def _dated(name: str, rows: Rows, horizon: int) -> tuple[Layout, Integers]:
    """The layout with its axes, and each row's place in its series once missing dates are put in."""
    layout, places = rows.layout, runs(np.zeros_like(rows.counts), rows.counts)
    axes, axis_of, nexts = list[TimeAxis](), layout.axis_of.copy(), rows.counts.copy()
    for block in rows.blocks:

        def named(series: int, block: Block = block) -> str:
            return name + layout.label(block.series[series])

        for axis, on_it, steps in number_rows(block.times, rows.counts[block.series], horizon, named):
            series = block.series[on_it]
            counts = rows.counts[series]
            places[rows.of(series)] = steps - np.repeat(steps[np.cumsum(counts) - counts], counts)
            axis_of[series], nexts[series] = len(axes), steps[np.cumsum(counts) - 1] + 1
            axes.append(axis)
    return replace(layout, axes=axes, axis_of=axis_of, nexts=nexts), places


def _spread(values: Floats, counts: Integers, places: Integers) -> Batch:
    """Each series' rows at their places, with NaN between them."""
    lengths = np.maximum.reduceat(places, np.cumsum(counts) - counts) + 1
    size = 50 * int(lengths.sum()) * values.shape[1]
    limits.require_memory(size, f"a panel of {lengths.sum():,} steps", "use fewer series, or longer steps")
    batch = Batch.of_lengths(np.full((lengths.sum(), values.shape[1]), np.nan), lengths)
    batch.values[np.repeat(batch.offsets[:-1], counts) + places] = values
    return batch


def _is_ragged(values: Batch) -> bool:
    """Whether the columns start at different rows, or one is empty."""
    missing = np.isnan(values.values)
    return bool(np.ptp(missing.argmin(axis=0)) > 0 or missing.all(axis=0).any())


def _are_wide(inputs: Any, columns: list[Any]) -> bool:
    """Whether the inputs are a table with the series' own column names, or a dict of such tables."""
    tables = list(inputs.values()) if isinstance(inputs, Mapping) else [inputs]
    if not tables or columns == list(range(len(columns))):
        return False
    return all(set(columns) <= set(checks.column_names(each)) for each in tables)


def _stacked(inputs: Any, layout: Layout) -> Rows:
    """Wide tables, one for each input, as rows with a series for each column."""
    tables = inputs if isinstance(inputs, Mapping) else {"inputs": inputs}
    each = [read_rows(f"inputs[{name!r}]", table, as_inputs=True) for name, table in tables.items()]
    first, count, columns = each[0], len(layout), []
    for rows in each:
        if len(rows.values) != len(first.values) or not all(
            own.times.equals(other.times) for own, other in zip(rows.blocks, first.blocks, strict=False)
        ):
            raise EchowellError("the tables in inputs must all have the same dates: reindex them")
        place = {name: at for at, name in enumerate(rows.layout.forms[0].names or ())}
        columns.append(rows.values[:, [place[key] for key in layout.keys]].T.ravel())
    again = np.tile(np.arange(len(first.values)), count)
    blocks = [Block(np.arange(count), block.times[again]) for block in first.blocks]
    named = replace(layout, forms=[replace(layout.forms[0], names=tuple(tables), flat=tables is not inputs)])
    return Rows(np.column_stack(columns), np.repeat(first.counts, count), blocks, named, ())


def warn_of_gaps(name: str, timeline: Timeline, layout: Layout) -> None:
    """One warning for all that is missing, in the series and in their inputs."""
    found = []
    for label, batch in (name, timeline.values), ("inputs", timeline.known_so_far()):
        if len(gaps := np.flatnonzero(np.isnan(batch.values).any(axis=1))):
            series = np.searchsorted(batch.offsets, gaps[:1], side="right") - 1
            when = layout.times(series, gaps[:1] - batch.offsets[series] - timeline.values.lengths[series])[0]
            where = label + layout.label(series[0])
            found.append(f"{len(gaps):,} step(s) of {label}, first in {where} at {when}")
    if found:
        warn(
            f"missing values or dates were taken as unknown: {'; '.join(found)}. "
            "If they stand for zero, put in zeros"
        )
