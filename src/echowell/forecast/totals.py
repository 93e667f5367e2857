"""Totals of a panel's forecasts: by each column of ids, and overall.

Errors of different series partly cancel, so a total's quantiles are not the sums of the series' quantiles.
Each series is forecast again from a few earlier origins, and its errors there are scaled to the width of
its present interval. Errors of the same date are added up, and the quantiles are those of the sums.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from echowell.arrays import Floats
from echowell.errors import EchowellError
from echowell.forecast.layout import Layout
from echowell.forecast.model import ForecastModel, Starts
from echowell.runtime import progress

TOTAL = "total"
# The quantiles whose distance is a forecast's width.
WIDTH = 0.05, 0.95
MOST_ORIGINS, MOST_AHEAD, FEWEST_STEPS = 24, 28, 4
MOST_WIDTHS = 5


def groups_of(layout: Layout) -> tuple[Layout, csr_array]:
    """The layout with the totals as further series, and the (totals, series) matrix that adds them up."""
    if layout.container == "one":
        raise EchowellError("--totals adds up several series, and there is only one: leave it out")
    if (
        len(ends := layout.times(np.arange(len(layout)), np.zeros(len(layout), int)).unique()) > 1
        and layout.axes
    ):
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
    places = {name: getattr(layout, name)[like] for name in ("form_of", "axis_of", "nexts")}
    return replace(layout, keys=[*keys, *members], **places), adding


def added(adding: csr_array, values: Floats) -> Floats:
    """The totals of (series, ..., channels) values. The channels of one series count as series."""
    values = values if len(values) == adding.shape[1] else values.swapaxes(0, -1)
    return np.asarray(adding @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


@progress.stage("Adding up")
def total_quantiles(
    model: ForecastModel, starts: Starts, horizon: int, levels: Floats, adding: csr_array
) -> Floats:
    """(levels, totals, horizon, channels), for starts at the series' ends."""
    means, lower, upper = model.predict(starts, horizon, WIDTH)
    errors, offsets = _earlier_errors(model, starts, min(horizon, MOST_AHEAD)), []
    for widths in np.moveaxis(upper - lower, 1, 0):
        sums = added(adding, errors * widths[:, None])
        offsets.append(np.quantile(sums - sums.mean(axis=1, keepdims=True), levels, axis=1, method="weibull"))
    floors = added(adding, np.where(starts.limits[0] > -np.inf, starts.limits[0], -1e300))
    return np.asarray(np.maximum(added(adding, means) + np.stack(offsets, axis=2), floors))


def _earlier_errors(model: ForecastModel, starts: Starts, horizon: int) -> Floats:
    """(series, dates, channels), in widths. The memories learnt from these steps, so they are left out."""
    timeline = starts.timeline
    lengths, longest = timeline.values.lengths, int(timeline.values.lengths.max())
    if longest < 2 * FEWEST_STEPS:
        raise EchowellError(f"--totals needs {2 * FEWEST_STEPS} steps to measure errors on; got {longest}")
    horizon = min(horizon, longest // 4)
    backs = np.unique(
        np.linspace(horizon, min(longest // 2, MOST_ORIGINS * horizon), MOST_ORIGINS).astype(int)
    )[::-1]
    series, origin = np.nonzero(lengths[:, None] - backs >= FEWEST_STEPS)
    steps, plain = starts.steps[series] - backs[origin], replace(model, memories=None)
    means, lower, upper = plain.predict(plain.starts(timeline, steps, timeline), horizon, WIDTH)
    errors = np.zeros((len(lengths), len(backs), horizon, timeline.values.channels))
    errors[series, origin] = np.nan_to_num(timeline.ahead(steps, horizon) - means) / np.where(
        upper > lower, upper - lower, np.inf
    )
    return np.clip(errors, -MOST_WIDTHS, MOST_WIDTHS).reshape(len(lengths), -1, errors.shape[3])
