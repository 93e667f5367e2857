"""Dates that have no row: zeros if the user says so, and a refusal where zeros may have been meant."""

from dataclasses import replace

import numpy as np
import pandas as pd

from echowell.arrays import Integers
from echowell.data.cells import as_cell
from echowell.data.numbers import FEW, SMALL_SHARE, ZERO_OR_UNKNOWN, are_many
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.forecast.layout import Layout
from echowell.forecast.timeline import means_of

# This many series that end together were collected together, and have not stopped.
BATCH = 20


class AbsentError(EchowellError):
    """`row`, among the rows of all series, is the last before a date that has none."""

    row: int


def settle_absent(
    values: Batch, counts: Integers, places: Integers, layout: Layout, absent: str | None
) -> tuple[Batch, Layout]:
    """The series, whose `counts` rows lie at `places`. Zeros run to the last date on their axis."""
    is_dated = np.isin(
        layout.axis_of, [at for at, axis in enumerate(layout.axes) if axis.kind != "numbers" or absent]
    )
    ends = pd.Series(layout.nexts).groupby(layout.axis_of).transform("max").to_numpy()
    later = np.where(is_dated, ends - layout.nexts, 0)
    if absent == "zero":
        zeros = Batch.of_lengths(
            np.zeros((values.steps + later.sum(), values.channels)), values.lengths + later
        )
        given, moved = (np.repeat(each.offsets[:-1], counts) + places for each in (values, zeros))
        zeros.values[moved] = values.values[given]
        return zeros, replace(layout, nexts=layout.nexts + later)
    lacking = (values.lengths + later - counts) * is_dated
    if absent or lacking.max() < FEW:
        return values, layout

    # A table that leaves out its zeros has several gaps in a series, or one that ends before most others.
    series, lasts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - 1
    strides = -pd.Series(places).groupby(series).diff(-1)
    is_doubtful = (strides > 1.5 * strides.groupby(series).transform("min")).to_numpy(copy=True)
    is_doubtful &= ((np.bincount(series, is_doubtful) >= FEW) & are_many(lacking, counts))[series]
    has_stopped = (later >= FEW) & (np.bincount(later)[later] < BATCH) & (np.mean(later == 0) >= 0.5)
    is_doubtful[lasts] = has_stopped & (layout.container == "long")
    # A series that has zeros of its own, or is often negative, has not left them out.
    zeros, below = (means_of(values, each).max(axis=1) for each in (values.values == 0, values.values < 0))
    is_doubtful &= ((zeros == 0) & (below < SMALL_SHARE))[series]
    for row in np.flatnonzero(is_doubtful)[:1]:
        first = layout.times(own := series[[row]], places[row] + 1 - values.lengths[own])[0]
        name = "" if layout.container == "one" else f" {layout.key(own[0])!r}"
        error = AbsentError(
            f"the series{name} has no row for {lacking[own[0]]:,} of its dates, such as {as_cell(first)}. "
            f"{ZERO_OR_UNKNOWN}."
        )
        error.row = row
        raise error
    return values, layout
