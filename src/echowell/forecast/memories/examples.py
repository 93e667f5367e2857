"""The rows that the head of memories learns from: real steps, and steps after invented shifts of level.

Most series return from most surprises. A network that saw only those would expect a return from any shift,
however large and lasting. So a few rows come from copies of the series whose level moves for good.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from echowell.arrays import Floats, Integers
from echowell.forecast.memories.features import Memories, Recipe, Rows
from echowell.forecast.timeline import Timeline, evenly, means_of, naive_errors
from echowell.forecast.windows import SHARD_NUMBERS, shard_of

# Rows come from at most this many steps of each series and values in all, with a lean to recent steps.
LONGEST, MOST_VALUES, LEAN = 18_000, 2_000_000, 1.25
ROWS_PER_VALUE, MOST_ROWS = 12, 36_000
# The share of rows that follow a shift, its size in seasonal naive errors, and the most copies and values.
# Where inputs explain the surprises, such rows do more harm, so there are fewer.
SHIFTED, SHIFT_SIZES, MOST_COPIES, SHIFTED_VALUES = 0.05, (3, 12), 200, 300_000


class Examples(NamedTuple):
    rows: Rows
    targets: Floats
    floors: Floats
    centres: Floats
    sizes: Floats
    """With `centres`, what turns a row's values back into the series' units."""


def draw_steps(timeline: Timeline, recipe: Recipe, asked: Integers, random: Generator) -> Integers:
    """(2, rows): origins and steps ahead, beginning with those `asked`. Large series give more rows."""
    lengths, own = timeline.values.lengths, np.unique(timeline.locate(asked[0])[0])
    series = np.union1d(own, evenly(len(lengths), MOST_VALUES // min(lengths.max(), LONGEST) - len(own)))
    spans = np.minimum(lengths[series], LONGEST)
    errors = np.nan_to_num(naive_errors(timeline.values, recipe.cycle)[series, 0])
    chances = spans * (1 + errors / (errors.mean() or 1))
    count = min(MOST_ROWS, min(ROWS_PER_VALUE, recipe.reach) * int(spans.sum()))
    chosen = random.choice(len(series), 3 * count, p=chances / chances.sum())
    ahead = random.integers(1, recipe.reach + 1, len(chosen))
    back = (random.random(len(chosen)) ** LEAN * spans[chosen]).astype(int) + ahead
    steps = timeline.values.offsets[series[chosen] + 1] - 1 - back
    is_seen = np.isfinite(timeline.values.values[np.maximum(steps + ahead, 0), 0]) & (back < spans[chosen])
    return np.hstack([asked, np.array([steps, ahead])[:, is_seen][:, : max(count - asked.shape[1], 0)]])


def shifted(
    timeline: Timeline, recipe: Recipe, drawn: Integers, random: Generator
) -> tuple[Examples, Integers]:
    """Rows from copies of series that shift shortly before they end; and their steps in `timeline`."""
    copies, span = min(MOST_COPIES, SHIFTED_VALUES // recipe.window + 1), recipe.cycle + 2 * recipe.reach
    ends = random.choice(drawn.sum(axis=0), copies)
    series, times = timeline.locate(ends)
    own = timeline.spans(series, np.maximum(times + 1 - recipe.window, 0), times + 1)
    batch, each = own.values, np.repeat(np.arange(copies), own.values.lengths)
    sizes = np.nan_to_num(naive_errors(batch, recipe.cycle)[:, 0]) * random.uniform(*SHIFT_SIZES, copies)
    since = batch.times - batch.lengths[each] + span
    moves = (
        np.clip(since / random.uniform(1, recipe.cycle, copies)[each], 0, 1)
        * random.choice([-1, 1], copies)[each]
    )
    # A series that is never below zero shifts in proportion.
    factors = np.minimum(1 + sizes / means_of(batch, np.nan_to_num(batch.values))[:, 0], 3)[each] ** moves
    is_floored = (np.fmin.reduceat(batch.values, batch.offsets[:-1]) >= 0)[each, 0]
    values = np.where(is_floored, batch.values[:, 0] * factors, batch.values[:, 0] + sizes[each] * moves)

    chosen = random.integers(copies, size=int(SHIFTED * drawn.shape[1] / (1 + recipe.inputs)))
    ahead = random.integers(1, recipe.reach + 1, len(chosen))
    back = np.minimum(random.integers(recipe.reach, span, len(chosen)), batch.lengths[chosen] - 1)
    ahead = np.minimum(ahead, back)
    rows = np.array([batch.offsets[chosen + 1] - 1 - back, ahead])
    return gather(own.with_values(values[:, None]), recipe, rows), np.array([ends[chosen] - back, ahead])


def gather(timeline: Timeline, recipe: Recipe, drawn: Integers) -> Examples:
    """The examples at the (2, rows) origins and steps ahead."""
    series, ends = timeline.locate(drawn[0])[0], timeline.values.offsets[1:] - 1
    distinct, width, parts, order = np.unique(series), min(timeline.values.lengths.max(), LONGEST), [], []
    for group in np.array_split(distinct, min(len(distinct), 1 + 8 * len(distinct) * width // SHARD_NUMBERS)):
        shard, own = shard_of(timeline, ends[group], width, 0), np.flatnonzero(np.isin(series, group))
        memories, windows = Memories(shard, recipe), np.searchsorted(group, series[own])
        origins = np.maximum(width - 1 - (ends[series[own]] - drawn[0, own]), 0)
        centres, sizes = memories.centres[windows], memories.sizes[windows]
        floors = np.where(np.fmin.reduce(shard.windows, axis=1)[windows] >= 0, -centres / sizes, -np.inf)
        targets = memories.values[windows, origins + drawn[1, own]]
        parts.append(
            Examples(memories.rows(windows, origins, drawn[1, own]), targets, floors, centres, sizes)
        )
        order.append(own)
    return joined(parts, np.argsort(np.concatenate(order)))


def joined(parts: list[Examples], places: Integers) -> Examples:
    """These places among the rows of all the parts."""
    flat = [
        np.concatenate(each)[places] for each in zip(*((*own.rows, *own[1:]) for own in parts), strict=True)
    ]
    return Examples(Rows(*flat[: len(Rows._fields)]), *flat[len(Rows._fields) :])
