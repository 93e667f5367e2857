"""Users' series and inputs as one timeline on even steps, with NaN for what is missing."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.core.series_input import Names
from echowell.engine import Batch
from echowell.errors import EchowellError, warn
from echowell.forecast.dating import number_rows
from echowell.forecast.frames import Block, Rows, places_in, read_rows, wrong_channels
from echowell.forecast.layout import Layout, TimeAxis
from echowell.forecast.model import ForecastModel
from echowell.forecast.timeline import Timeline, runs
from echowell.runtime import limits


class Panel(NamedTuple):
    timeline: Timeline
    layout: Layout
    skipped: Integers
    """For each series, the empty steps before its first value, which are not in the timeline."""
    names: Names
    input_names: Names


def read_panel(name: str, series: Any, inputs: Any, horizon: int, like: ForecastModel | None = None) -> Panel:
    """Raises `EchowellError` for bad series or inputs, or if they are not like those of the model."""
    rows = read_rows(name, series)
    layout, places = _dated(name, rows, horizon)
    values = _spread(rows.values, rows.counts, places)
    if rows.unused and inputs is None:
        warn(f"only y is read from {name}: pass {list(rows.unused)} as inputs if they are known in advance")
    columns = layout.forms[0].names or range(values.channels)
    if layout.container == "one" and values.channels > 1:
        is_ragged = (
            np.ptp(np.isnan(values.values).argmin(axis=0)) > 0 or np.isnan(values.values).all(axis=0).any()
        )
        if like.layout.container == "wide" if like else is_ragged or _are_wide(inputs, list(columns)):
            same = {
                part: np.repeat(getattr(layout, part), len(columns))
                for part in ("form_of", "axis_of", "nexts")
            }
            layout = replace(layout, container="wide", keys=list(columns), **same)  # type: ignore[arg-type]
            values = Batch.of_lengths(values.values.T.reshape(-1, 1), [values.steps] * len(columns))
    if like and values.channels != len(like.shares):
        raise wrong_channels(name + layout.label(0), values.sequences()[0], len(like.shares))
    names = None if layout.container == "wide" else rows.names(name, like.names if like else None)

    known, input_names = Batch(np.empty((values.steps, 0)), values.offsets), None
    if inputs is not None:
        known, input_names = read_inputs(inputs, layout, -values.lengths, horizon, like)
        if (short := known.lengths < values.lengths).any():
            at = int(short.argmax())
            raise EchowellError(
                f"inputs must have a row for each step of {name}{layout.label(at)}; "
                f"got {known.lengths[at]} rows for {values.lengths[at]} steps"
            )
    timeline, skipped = Timeline(values, known), np.zeros(len(values), int)
    for label, batch in (name, values), ("inputs", known):
        for at, channel in np.argwhere(np.logical_and.reduceat(np.isnan(batch.values), batch.offsets[:-1])):
            column = f" in column {channel}" * (batch.channels > 1)
            raise EchowellError(f"{label}{layout.label(at)} has no values{column}: leave it out")
    if (empty := np.asarray(np.isnan(values.values).all(axis=1)))[values.offsets[:-1]].any():
        present = np.flatnonzero(~empty)
        skipped = present[np.searchsorted(present, values.offsets[:-1])] - values.offsets[:-1]
        timeline = timeline.spans(np.arange(len(values)), skipped, values.lengths)
    warn_of_gaps(name, timeline, layout)
    return Panel(timeline, layout, skipped, names, input_names)


def read_inputs(
    inputs: Any, layout: Layout, firsts: Integers, horizon: int, like: ForecastModel | None
) -> tuple[Batch, Names]:
    """Each series' inputs from the step `firsts`, where 0 is its first forecast; and their names.

    Inputs with dates are matched by date, and others by position. One table may serve for all series.
    """
    is_wide = layout.container == "wide" and _are_wide(inputs, layout.keys)
    rows = _stacked(inputs, layout) if is_wide else read_rows("inputs", inputs, as_inputs=True)
    if like and rows.values.shape[1] != (expected := like.ending.timeline.known.channels):
        raise wrong_channels("inputs", rows.values, expected)
    sources = places_in("inputs", rows.layout, layout)
    counts = rows.counts[sources]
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
    known = _spread(rows.values[taken[kept]], np.add.reduceat(kept, starts, dtype=int), places[kept])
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


def _are_wide(inputs: Any, columns: list[Any]) -> bool:
    """Whether the inputs are a table with the series' own column names, or a dict of such tables."""
    tables = list(inputs.values()) if isinstance(inputs, Mapping) else [inputs]
    is_named = columns != list(range(len(columns)))
    return (
        is_named and bool(tables) and all(set(columns) <= set(checks.column_names(each)) for each in tables)
    )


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
    named = replace(layout, forms=[replace(layout.forms[0], names=tuple(tables))])
    return Rows(np.column_stack(columns), np.repeat(first.counts, count), blocks, named, ())


def warn_of_gaps(name: str, timeline: Timeline, layout: Layout) -> None:
    """One warning for all that is missing, in the series and in their inputs."""
    found = []
    for label, batch in (name, timeline.values), ("inputs", timeline.known):
        if len(gaps := np.flatnonzero(np.isnan(batch.values).any(axis=1))):
            series = np.searchsorted(batch.offsets, gaps[:1], side="right") - 1
            when = layout.times(series, gaps[:1] - batch.offsets[series] - timeline.values.lengths[series])[0]
            found.append(
                f"{len(gaps):,} step(s) of {label}, first in {label}{layout.label(series[0])} at {when}"
            )
    if found:
        warn(
            f"missing values or dates were filled in from their neighbours: {'; '.join(found)}. "
            "If they stand for zero, put in zeros"
        )
