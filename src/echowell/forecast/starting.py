"""Where a forecast starts: after the training series, or after a history that may continue them."""

from dataclasses import replace
from typing import Any

import numpy as np

from echowell.arrays import Integers
from echowell.data.schema import Schema
from echowell.engine import Batch
from echowell.errors import EchowellError, tell
from echowell.forecast.layout import Layout
from echowell.forecast.model import ForecastModel, Starts
from echowell.forecast.panel import Panel, check_inputs, read_inputs, read_panel, while_known
from echowell.forecast.timeline import Timeline, runs

# A history is of another series if its steps, at least so many, are all this many times larger or smaller
# than the stored ones; or if the two disagree on more than this share of the steps that they share.
FEWEST_STEPS, OTHER_SIZE, MOST_REVISED = 3, 2, 0.5


def forecast_starts(
    model: ForecastModel, schema: Schema, history: Any, inputs: Any, horizon: int
) -> tuple[Starts, Layout, Timeline]:
    """The starts, the layout of the series, and their past."""
    if history is not None:
        panel = read_panel("history", history, inputs, horizon, model, schema)
        timeline, layout = _continued(model, panel) if model.inputs else (panel.timeline, panel.layout)
        starts, past = model.ending_of(timeline), panel.timeline
    else:
        starts, layout, past = model.ending, model.layout, model.ending.timeline
        check_inputs(model, inputs, horizon, needed=False)
        if inputs is not None:
            lengths = past.values.lengths
            future = read_inputs(inputs, layout, 0 * lengths, horizon, model, schema)[0]
            known = while_known(_joined(past.known, lengths, future), lengths, model.past_inputs)
            starts = replace(starts, timeline=replace(past, known=known))
    ahead = starts.timeline.known.lengths - starts.timeline.values.lengths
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
    joined = Batch.of_lengths(
        np.full((later.steps + counts.sum(), later.channels), np.nan), later.lengths + counts
    )
    held, starts = np.minimum(counts, earlier.lengths[sources]), joined.offsets[:-1]
    joined.values[runs(starts, held)] = earlier.values[runs(earlier.offsets[:-1][sources], held)]
    joined.values[runs(starts + counts, later.lengths)] = later.values
    return joined


def _continued(model: ForecastModel, panel: Panel) -> tuple[Timeline, Layout]:
    """The history, with the stored past before each series that goes on from there, by its id and dates."""
    stored, own, layout, given = model.ending.timeline, model.layout, panel.layout, panel.timeline
    place = {key: at for at, key in enumerate(own.keys)} or dict.fromkeys(range(len(own) == 1), 0)
    sources = np.array([place.get(key, -1) for key in layout.keys or range(len(layout))])
    counts = np.zeros(len(layout), int)
    axes = list(layout.axes)
    axis_of = layout.axis_of.copy()
    nexts = layout.nexts.copy()
    for number, axis in enumerate(own.axes if layout.axes and bool(own.keys) == bool(layout.keys) else ()):
        if not len(
            series := np.flatnonzero((sources >= 0) & (own.axis_of[sources] == number) & (axis_of >= 0))
        ):
            continue
        firsts, its = layout.times(series, -given.values.lengths[series]), sources[series]
        if not axis.takes(firsts, numbers=own.forms[0].in_columns):
            continue
        begins, longest = own.nexts[its] - stored.values.lengths[its], int(stored.values.lengths.max())
        counts[series] = np.maximum(
            axis.steps_of(firsts, begins.min(), own.nexts[its].max(), longest // 4 + 2) - begins, 0
        )
        for at in series[counts[series] > 0]:
            counts[at] *= _is_same(
                stored.values.part(sources[at], sources[at] + 1), counts[at], given.values.part(at, at + 1)
            )
        if len(goes_on := np.flatnonzero(counts[series])):
            nexts[series[goes_on]] = (begins + counts[series] + given.values.lengths[series])[goes_on]
            axis_of[series[goes_on]] = len(axes)
            axes.append(axis)
    if not counts.any():
        return given, layout
    tell(f"The history of {np.count_nonzero(counts):,} series was appended to the training data")
    values, known = (
        _joined(getattr(stored, name), counts, getattr(given, name), sources) for name in ("values", "known")
    )
    return Timeline(values, known), replace(layout, axes=axes, axis_of=axis_of, nexts=nexts)


def _is_same(stored: Batch, start: int, given: Batch) -> bool:
    """Whether a series that begins `start` steps into a stored series is that series."""
    before, after = stored.values[start : start + given.steps], given.values[: max(stored.steps - start, 0)]
    if len(before) > 1:
        return bool((np.abs(before - after) > 1e-6 * np.abs(before)).mean() <= MOST_REVISED)
    lower, higher = sorted(
        (np.abs(each[np.isfinite(each)]) for each in (stored.values, given.values)), key=np.mean
    )
    return bool(given.steps < FEWEST_STEPS or not 0 < OTHER_SIZE * lower.max() < higher.min())
