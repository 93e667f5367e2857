"""Fitting the head of memories: draw rows, learn the size of their errors, wire the layer, and solve.

A row's fold is the stretch of time that its target lies in, so that held-out errors are those of other days.

Most series return from most surprises. A network that saw only those would expect a return from any shift,
however large and lasting. So a few rows come from copies of the series whose level moves for good.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from echowell.arrays import Booleans, Floats, Integers
from echowell.core.scaler import Scaler
from echowell.forecast.memories import head
from echowell.forecast.memories.features import Clock, Memories, Recipe, Rows
from echowell.forecast.memories.head import KNOTS, LEARNT, MemoryHead, Network
from echowell.forecast.timeline import SHARD_NUMBERS, Timeline, evenly, means_of, naive_errors, per_series
from echowell.readout.linear import Linear
from echowell.readout.quantiles import FoldedRows
from echowell.runtime import progress

# Rows come from at most this many steps of each series and values in all, with a lean to recent steps.
LONGEST, MOST_VALUES, LEAN = 18_000, 2_000_000, 1.25
ROWS_PER_VALUE, MOST_ROWS = 12, 36_000
# The share of rows that follow a shift, its size in seasonal naive errors, and the most copies and values.
# Where inputs explain the surprises, such rows do more harm, so there are fewer.
SHIFTED, SHIFT_SIZES, MOST_COPIES, SHIFTED_VALUES = 0.05, (3, 12), 200, 300_000
# The layer's size follows the data.
FEWEST_ROWS, ROWS_PER_UNIT, MOST_UNITS = 2400, 32, 768
# A panel that is mostly zeros needs this many other values.
FEWEST_SALES = 1000
FOLDS, STRETCHES = 4, 24
MOST_SKEW = 1.25
RIDGES = 1e5, 2e4, 4e3, 800, 160, 32, 6
# Each unit reads between these many features. Trial layers, of this share of the units, find the useful ones.
FAN_IN, TRIALS, TRIAL_SHARE = (3, 14), 2, 1 / 3
# The features of the layer count this much in all, and the constant feature this much, beside the others.
LAYER_GAIN, CONSTANT = 14.0, 10.0
# The days that a panel must cover for each clock, and the longest step in days that the clock suits.
CLOCKS: dict[Clock, tuple[float, float]] = {"day": (4, 0.9), "week": (21, 1.1), "year": (548, 100)}


def fit_memories(
    timeline: Timeline, inputs: int, seasons: tuple[int, ...], reach: int, asked: Integers, seed: int
) -> tuple[MemoryHead, Floats] | None:
    """The head, and its held-out quantiles at `LEARNT` for the rows `asked`. None if there is too little.

    The timeline has one channel and NaN in its gaps, and only its first `inputs` are known in advance.
    `asked` is (2, rows): origins, and steps ahead. A quantile is NaN where the head could not learn the row.
    """
    if np.count_nonzero(timeline.values.values) < min(FEWEST_SALES, timeline.values.steps / 2):
        return None
    recipe, random = _recipe(timeline, inputs, seasons, reach), np.random.default_rng(seed)
    if (drawn := _draw_steps(timeline, recipe, asked, random)).shape[1] < FEWEST_ROWS:
        return None
    least_steps = min(2 * recipe.cycle, int(timeline.lengths.max()) // 4)
    with progress.stage("Fitting the memories"), np.errstate(all="ignore"):
        invented, their_steps = _shifted(timeline, recipe, drawn, random)
        rows, steps = _joined([_gather(timeline, recipe, drawn), invented]), np.c_[drawn, their_steps]
        is_known = np.isfinite(rows.scales.sum(axis=1) + rows.targets)
        usable = np.flatnonzero(is_known & (timeline.locate(steps[0])[1] >= least_steps))
        folds = _folds(timeline, steps, reach)
        if len(usable) < FEWEST_ROWS / 2 or not np.ptp(folds[usable]):
            return None
        usable = usable[np.argsort(folds[usable], kind="stable")]
        rows, is_real = rows.take(usable), usable < drawn.shape[1]
        # One after the other, since each needs 300 MB.
        fitted = [_fit_network(rows, folds[usable], is_real, reach, seed, kind) for kind in range(2)]
        networks, held_out = zip(*fitted, strict=True)

    knots, quantiles = np.mean(held_out, axis=0), np.full((steps.shape[1], len(LEARNT)), np.nan)
    quantiles[usable] = rows.in_own_units(knots) @ head.between(LEARNT, KNOTS)
    (medians, skews), weights = head.median_and_skew(knots, rows.floors), rows.sizes * is_real
    skew = np.clip((rows.targets - medians) @ weights / (skews @ weights or 1), 0, MOST_SKEW)
    limits = np.array([rows.context.min(axis=0), rows.context.max(axis=0)])
    return MemoryHead(recipe, limits, list(networks), least_steps, float(skew)), quantiles[: asked.shape[1]]


def _draw_steps(timeline: Timeline, recipe: Recipe, asked: Integers, random: Generator) -> Integers:
    """(2, rows): origins and steps ahead, beginning with those `asked`. Large series give more rows."""
    lengths, own = timeline.lengths, np.unique(timeline.locate(asked[0])[0])
    series = np.union1d(own, evenly(len(lengths), MOST_VALUES // min(lengths.max(), LONGEST) - len(own)))
    spans = np.minimum(lengths[series], LONGEST)
    errors = naive_errors(timeline.values, recipe.cycle)[series, 0]
    chances = spans * (1 + errors / (errors.mean() or 1))
    count = min(MOST_ROWS, min(ROWS_PER_VALUE, recipe.reach) * int(spans.sum()))
    chosen = random.choice(len(series), 3 * count, p=chances / chances.sum())
    ahead = random.integers(1, recipe.reach + 1, len(chosen))
    back = (random.random(len(chosen)) ** LEAN * spans[chosen]).astype(int) + ahead
    steps = timeline.ends[series[chosen]] - back
    is_seen = np.isfinite(timeline.values.values[np.maximum(steps + ahead, 0), 0]) & (back < spans[chosen])
    return np.hstack([asked, np.array([steps, ahead])[:, is_seen][:, : max(count - asked.shape[1], 0)]])


def _shifted(timeline: Timeline, recipe: Recipe, drawn: Integers, random: Generator) -> tuple[Rows, Integers]:
    """Rows from copies of series that shift shortly before they end; and their steps in `timeline`."""
    copies, span = min(MOST_COPIES, SHIFTED_VALUES // recipe.window + 1), recipe.cycle + 2 * recipe.reach
    ends = random.choice(drawn.sum(axis=0), copies)
    series, times = timeline.locate(ends)
    own = timeline.spans(series, np.maximum(times + 1 - recipe.window, 0), times + 1)
    batch, each = own.values, np.repeat(np.arange(copies), own.lengths)
    sizes = naive_errors(batch, recipe.cycle)[:, 0] * random.uniform(*SHIFT_SIZES, copies)
    since = batch.times - batch.lengths[each] + span
    moves = np.clip(since / random.uniform(1, recipe.cycle, copies)[each], 0, 1)
    moves *= random.choice([-1, 1], copies)[each]
    # A series that is never below zero shifts in proportion.
    factors = np.minimum(1 + sizes / means_of(batch, np.nan_to_num(batch.values))[:, 0], 3)[each] ** moves
    is_floored = (per_series(np.fmin, batch) >= 0)[each, 0]
    values = np.where(is_floored, batch.values[:, 0] * factors, batch.values[:, 0] + sizes[each] * moves)

    chosen = random.integers(copies, size=int(SHIFTED * drawn.shape[1] / (1 + recipe.inputs)))
    ahead = random.integers(1, recipe.reach + 1, len(chosen))
    back = np.minimum(random.integers(recipe.reach, span, len(chosen)), batch.lengths[chosen] - 1)
    ahead = np.minimum(ahead, back)
    rows = np.array([own.ends[chosen] - back, ahead])
    return _gather(own.with_values(values[:, None]), recipe, rows), np.array([ends[chosen] - back, ahead])


def _gather(timeline: Timeline, recipe: Recipe, drawn: Integers) -> Rows:
    """The rows at the (2, rows) origins and steps ahead."""
    series, ends = timeline.locate(drawn[0])[0], timeline.ends
    distinct, width, parts, order = np.unique(series), min(timeline.lengths.max(), LONGEST), [], []
    for group in np.array_split(distinct, min(len(distinct), 1 + 8 * len(distinct) * width // SHARD_NUMBERS)):
        memories = Memories(timeline.shard(ends[group], width), recipe)
        own = np.flatnonzero(np.isin(series, group))
        origins = np.maximum(width - 1 - (ends[series[own]] - drawn[0, own]), 0)
        parts.append(memories.rows(np.searchsorted(group, series[own]), origins, drawn[1, own]))
        order.append(own)
    return _joined(parts).take(np.argsort(np.concatenate(order)))


def _joined(parts: list[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def _folds(timeline: Timeline, steps: Integers, reach: int) -> Integers:
    """Stretches take turns, or else the time is cut in equal parts."""
    ages = timeline.values.offsets[timeline.locate(steps[0])[0] + 1] - steps.sum(axis=0)
    folds = ages // max(2 * reach, ages.max() // STRETCHES) % FOLDS
    is_even = np.bincount(folds, minlength=FOLDS).min() > len(folds) / 10
    return np.asarray(folds if is_even else ages * FOLDS // (ages.max() + 1))


def _recipe(timeline: Timeline, inputs: int, seasons: tuple[int, ...], reach: int) -> Recipe:
    ends, width = timeline.ends, min(int(timeline.lengths.max()), LONGEST)
    windows, known, days = timeline.shard(ends[evenly(len(ends), SHARD_NUMBERS // 8 // width)], width)
    step, marks = np.abs(np.diff(days[:, -2:])).max(), timeline.marks
    span = np.ptp(days, axis=1).max() if np.isfinite(step) else 0
    clocks = tuple(clock for clock, (least, longest) in CLOCKS.items() if span > least and step < longest)
    # A longer season that is nearly a whole number of the shortest keeps its weekdays: 364 days, not 365.
    nearest = {each: round(each / seasons[0]) * seasons[0] for each in seasons}
    seasons = tuple(near if abs(near - each) < 0.01 * each else each for each, near in nearest.items())
    known = np.ma.masked_invalid(known)
    whole, ahead = known.std(axis=(0, 1)).filled(0), slice(marks + inputs)
    spreads = np.r_[np.sqrt(known.var(axis=1).mean(axis=0)).filled(0)[ahead], whole[ahead.stop :]]
    columns = Scaler(known.mean(axis=(0, 1)).filled(0), np.where(spreads > 0, spreads, np.inf))
    within = (spreads / np.where(whole > 0, whole, 1))[ahead]
    has_zeros = bool((windows == 0).sum() > 0.02 * np.isfinite(windows).sum())
    return Recipe(seasons, reach, clocks, has_zeros, marks, inputs, columns, within)


def _fit_network(
    rows: Rows, folds: Integers, is_real: Booleans, reach: int, seed: int, kind: int
) -> tuple[Network, Floats]:
    """A network, and its held-out quantiles at `KNOTS`."""
    narrow, linear, rough = head.features_of(rows, kind, reach)
    targets, floors = head.squashed(np.c_[rows.targets, rows.floors].astype(np.float32), rows, kind).T
    size, size_limits = _fit_size(linear, rough, targets, folds)
    sizes = np.exp(np.clip(size(rough), *size_limits), dtype=np.float32)
    random = np.random.default_rng([seed, kind])
    targets, floors = targets / sizes[:, 0], floors / sizes[:, 0]

    def widened(layer: Linear, every: int) -> Floats:
        """Rows are divided by the size of their error."""
        wide = np.hstack([np.maximum(layer(narrow[::every]), 0), linear[::every], CONSTANT * sizes[::every]])
        return np.asarray(np.divide(wide, sizes[::every], out=wide))

    units, uses = min(MOST_UNITS, len(targets) // ROWS_PER_UNIT), np.ones(narrow.shape[1])
    for _ in range(TRIALS):
        layer = _draw_layer(narrow, uses, int(TRIAL_SHARE * units), random)
        weights = FoldedRows(widened(layer, 2), folds[::2]).means(targets[::2], RIDGES[1::2], 1).weights
        # A feature is of use to the layer if the forecast's slope along it varies from row to row.
        slopes = (layer(narrow[::8]) > 0) * weights[: len(layer.intercept)].mean(axis=1).T @ layer.weights.T
        uses = slopes.std(axis=0) * narrow[::8].std(axis=0) + 1e-12
    folded = FoldedRows(widened(layer := _draw_layer(narrow, uses, units, random), 1), folds)
    means = folded.means(targets, RIDGES, 3)
    readout, held_out = folded.quantiles(targets, means, LEARNT, floors + 1e-4)
    readout = Linear(readout.weights[:-1], readout.intercept + CONSTANT * readout.weights[-1])

    least_width = 0.1 * float(np.abs(targets - means.held_out[:, 0]).mean()) + 1e-6
    network = Network(layer, readout, size, size_limits, np.zeros(len(KNOTS)), least_width)
    widths = np.ptp(held_out, axis=1, keepdims=True) + least_width
    misses = (targets[:, None] - network.corrected(held_out)) / widths
    network = replace(network, offsets=np.array(list(map(np.quantile, misses[is_real].T, KNOTS))))
    return network, head.unsquashed(sizes * network.corrected(held_out), rows, kind)


def _fit_size(linear: Floats, rough: Floats, targets: Floats, folds: Integers) -> tuple[Linear, Floats]:
    """A readout of the log of a linear forecast's held-out error, less its mean; and its limits."""
    errors = np.abs(targets - FoldedRows(linear, folds).means(targets, RIDGES[1:-1], 2).held_out[:, 0])
    logs, centre = np.log(errors + 0.2 * errors.mean() + 1e-9), rough.mean(axis=0)
    solved = FoldedRows(rough - centre, folds).means(logs - logs.mean(), RIDGES[:4])
    weights = solved.weights.mean(axis=1)
    return Linear(weights, -centre @ weights), np.quantile(solved.held_out, [0.01, 0.99])


def _draw_layer(narrow: Floats, uses: Floats, units: int, random: Generator) -> Linear:
    """Each unit reads a few features, most often the useful ones, and bends at one of the rows."""
    chances = np.square(uses / uses.mean()) + 0.1
    draws = random.random((len(uses), units))
    is_read = draws < chances[:, None] / chances.sum() * random.uniform(*FAN_IN, units)
    weights, sample = (random.normal(size=is_read.shape) * is_read).astype(np.float32), narrow[::10]
    spreads = (sample @ weights).std(axis=0) + 0.05 * np.linalg.norm(weights, axis=0) + 1e-9
    weights *= LAYER_GAIN / np.sqrt(units) / spreads
    return Linear(weights, -(sample[random.integers(len(sample), size=units)] * weights.T).sum(axis=1))
