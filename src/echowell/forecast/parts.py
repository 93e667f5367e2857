"""Forecasts as sums: of a level, a season, the calendar and each input; and of the series in a total.

Errors of different series partly cancel, so a total's quantiles are not the sums of the series' quantiles.
Each series is forecast again from a few earlier origins, and its errors there are scaled to the width of
its present interval. Errors of the same date are added up, and the quantiles are those of the sums.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.sparse import csr_array

from echowell.arrays import Floats
from echowell.data.table import distinct
from echowell.errors import EchowellError
from echowell.forecast.layout import WORD_MARK, Layout
from echowell.forecast.model import ForecastModel, Starts
from echowell.forecast.timeline import Timeline, filled, runs
from echowell.runtime import progress

TOTAL = "total"
# The quantiles whose distance is a forecast's width.
WIDTH = [0.05, 0.95]
MOST_ORIGINS, MOST_AHEAD, FEWEST_STEPS = 24, 28, 4
MOST_WIDTHS = 5


@progress.stage("Explaining")
def explain(model: ForecastModel, starts: Starts, forecast: Floats) -> dict[str, Floats]:
    """The parts of a (series, horizon, channels) forecast, for starts at the series' ends.

    Each input in turn is set to its median in the series' past, and its part is what that takes from the
    forecast. Then the same is done for the marks of the calendar. The rest is the level and the season.
    """
    timeline, horizon, rest, parts = starts.timeline, forecast.shape[1], forecast, list[Floats]()
    names = model.input_names or [f"input {at + 1}" for at in range(timeline.known.channels)]
    groups = np.array([name.partition(WORD_MARK)[0] for name in names])
    for group in dict.fromkeys(groups):
        timeline = _with_usual_inputs(timeline, np.flatnonzero(groups == group).tolist(), model.past_inputs)
        without = model.predict(replace(starts, timeline=timeline), horizon)[0]
        parts.append(rest - without)
        rest = without
    before_marks = rest
    marked = model.inputs.marked(timeline) if model.inputs else timeline
    if marked.marks and marked.dates is not None and marked.firsts is not None:
        dates, ends = marked.dates.copy(), np.unique(marked.firsts + marked.lengths)
        dates[np.maximum(runs(ends, np.full(len(ends), horizon)), 0), 1:] = np.median(dates[:, 1:], axis=0)
        rest = model.predict(replace(starts, timeline=replace(marked, dates=dates)), horizon)[0]

    level = rest
    if model.smoothers and model.seasons:
        whole = filled(model.prepared(starts), model.seasons)
        level = rest - model.smoothers.season(whole, starts.steps, horizon)
        # The other heads' seasons differ a little from the smoothers', and that must not ripple the level.
        level = uniform_filter1d(level, min(horizon, *model.seasons), axis=1)
    titles = distinct(["level", "season", "calendar", *map(str, dict.fromkeys(groups))])
    return dict(zip(titles, [level, rest - level, before_marks - rest, *parts], strict=True))


def _with_usual_inputs(timeline: Timeline, columns: list[int], past: tuple[int, ...]) -> Timeline:
    """An input that is known in advance is replaced in the future, and a past input everywhere."""
    known, bridged = timeline.known.values.copy(), filled(timeline, ()).known.sequences()
    for own, whole, length in zip(timeline.known.split(known), bridged, timeline.lengths, strict=True):
        own[0 if columns[0] in past else length :, columns] = np.median(whole[:length, columns], axis=0)
    return timeline.with_known(known)


def groups_of(layout: Layout) -> tuple[Layout, csr_array]:
    """The layout with the totals as further series, and the (totals, series) matrix that adds them up."""
    if layout.container == "one":
        raise EchowellError("--totals adds up several series, and there is only one: leave it out")
    ends = layout.times(np.arange(len(layout)), np.zeros(len(layout), int)).unique()
    if len(ends) > 1 and layout.axes:
        raise EchowellError(
            f"--totals needs series that end together, and some are forecast from {ends[0]} and others from "
            f"{ends[1]}: pass --absent 'zero' if their last rows were left out, or cut them at one date"
        )
    keys, ids = layout.keys or list(range(len(layout))), len(layout.forms[0].id_names)
    members: dict[Any, list[int]] = {}
    for kept in (*range(ids), None) if ids > 1 else (None,):
        for series, key in enumerate(keys):
            name = tuple(key[at] if at == kept else TOTAL for at in range(ids)) if ids > 1 else TOTAL
            members.setdefault(name, []).append(series)
    if not members.keys().isdisjoint(keys):
        raise EchowellError(f"a series is called {TOTAL!r} already, and would be counted twice: leave it out")
    sizes, like = list(map(len, members.values())), np.r_[: len(keys), np.zeros(len(members), int)]
    adding = csr_array((np.ones(sum(sizes)), np.concatenate(list(members.values())), np.cumsum([0, *sizes])))
    return layout.repeated(like, [*keys, *members]), adding


def added(adding: csr_array, values: Floats) -> Floats:
    """The totals of (series, ..., channels) values. The channels of one series count as series."""
    values = values if len(values) == adding.shape[1] else values.swapaxes(0, -1)
    return np.asarray(adding @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


@progress.stage("Adding up")
def total_quantiles(
    model: ForecastModel, starts: Starts, forecasts: Floats, levels: list[float], adding: csr_array
) -> Floats:
    """(levels, totals, horizon, channels). `forecasts` run from the means to the quantiles at `WIDTH`."""
    means, *_, lower, upper = forecasts
    errors, offsets = _earlier_errors(model, starts, min(means.shape[1], MOST_AHEAD)), []
    for widths in np.moveaxis(upper - lower, 1, 0):
        sums = added(adding, errors * widths[:, None])
        offsets.append(np.quantile(sums - sums.mean(axis=1, keepdims=True), levels, axis=1, method="weibull"))
    floors = added(adding, np.where(starts.limits[0] > -np.inf, starts.limits[0], -1e300))
    return np.asarray(np.maximum(added(adding, means) + np.stack(offsets, axis=2), floors))


def _earlier_errors(model: ForecastModel, starts: Starts, horizon: int) -> Floats:
    """(series, dates, channels), in widths. The memories learnt from these steps, so they are left out."""
    timeline, lengths = starts.timeline, starts.timeline.lengths
    if (longest := int(lengths.max())) < 2 * FEWEST_STEPS:
        raise EchowellError(f"--totals needs {2 * FEWEST_STEPS} steps to measure errors on; got {longest}")
    horizon = min(horizon, longest // 4)
    furthest = min(longest // 2, MOST_ORIGINS * horizon)
    backs = np.unique(np.linspace(horizon, furthest, MOST_ORIGINS).astype(int))[::-1]
    series, origin = np.nonzero(lengths[:, None] - backs >= FEWEST_STEPS)
    steps, plain = starts.steps[series] - backs[origin], replace(model, memories=None)
    means, lower, upper = plain.predict(plain.starts(timeline, steps), horizon, WIDTH)
    errors = np.zeros((len(lengths), len(backs), horizon, timeline.values.channels))
    widths = np.where(upper > lower, upper - lower, np.inf)
    errors[series, origin] = np.nan_to_num(timeline.ahead(steps, horizon) - means) / widths
    return np.clip(errors, -MOST_WIDTHS, MOST_WIDTHS).reshape(len(lengths), -1, errors.shape[3])
