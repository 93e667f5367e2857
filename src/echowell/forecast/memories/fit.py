"""Fitting the head of memories: draw rows, learn the size of their errors, wire the layer, and solve.

A row's fold is the stretch of time that its target lies in, so that held-out errors are those of other days.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.core.scaler import Scaler
from echowell.forecast.memories import head
from echowell.forecast.memories.examples import LONGEST, Examples, draw_steps, gather, joined, shifted
from echowell.forecast.memories.features import Clock, Recipe
from echowell.forecast.memories.head import KNOTS, LEARNT, MemoryHead, Network
from echowell.forecast.timeline import Timeline, evenly
from echowell.forecast.windows import SHARD_NUMBERS, shard_of
from echowell.readout.linear import Linear
from echowell.readout.quantiles import FoldedRows
from echowell.runtime import cluster, progress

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
    if (drawn := draw_steps(timeline, recipe, asked, random)).shape[1] < FEWEST_ROWS:
        return None
    least_steps = min(2 * recipe.cycle, int(timeline.values.lengths.max()) // 4)
    with progress.stage("Fitting the memories"), np.errstate(all="ignore"):
        invented, their_steps = shifted(timeline, recipe, drawn, random)
        parts, steps = [gather(timeline, recipe, drawn), invented], np.c_[drawn, their_steps]
        is_known = np.concatenate(
            [np.isfinite(each.rows.scales.sum(axis=1) + each.targets) for each in parts]
        )
        usable = np.flatnonzero(is_known & (timeline.locate(steps[0])[1] >= least_steps))
        folds = _folds(timeline, steps, reach)
        if len(usable) < FEWEST_ROWS / 2 or not np.ptp(folds[usable]):
            return None
        usable = usable[np.argsort(folds[usable], kind="stable")]
        examples, is_real = joined(parts, usable), usable < drawn.shape[1]
        fit = partial(_fit_network, examples, folds[usable], is_real, reach, seed)
        networks, held_out = zip(*cluster.in_order(fit, range(2)), strict=True)

    rows, targets, floors, centres, sizes = examples
    knots, quantiles = np.mean(held_out, axis=0), np.full((steps.shape[1], len(LEARNT)), np.nan)
    quantiles[usable] = centres[:, None] + sizes[:, None] * knots @ head.between(LEARNT, KNOTS)
    medians, skews = head.median_and_skew(knots, floors)
    skew = np.clip((targets - medians) @ (sizes * is_real) / (skews @ (sizes * is_real) or 1), 0, MOST_SKEW)
    limits = np.array([rows.context.min(axis=0), rows.context.max(axis=0)])
    return MemoryHead(recipe, limits, list(networks), least_steps, float(skew)), quantiles[: asked.shape[1]]


def _folds(timeline: Timeline, steps: Integers, reach: int) -> Integers:
    """Stretches take turns, or else the time is cut in equal parts."""
    ages = timeline.values.offsets[timeline.locate(steps[0])[0] + 1] - steps.sum(axis=0)
    folds = ages // max(2 * reach, ages.max() // STRETCHES) % FOLDS
    is_even = np.bincount(folds, minlength=FOLDS).min() > len(folds) / 10
    return np.asarray(folds if is_even else ages * FOLDS // (ages.max() + 1))


def _recipe(timeline: Timeline, inputs: int, seasons: tuple[int, ...], reach: int) -> Recipe:
    ends, width = timeline.values.offsets[1:] - 1, min(int(timeline.values.lengths.max()), LONGEST)
    windows, known, days = shard_of(timeline, ends[evenly(len(ends), SHARD_NUMBERS // 8 // width)], width, 0)
    step, marks = np.abs(np.diff(days[:, -2:])).max(), timeline.marks
    span = np.ptp(days, axis=1).max() if np.isfinite(step) else 0
    clocks = tuple(clock for clock, (least, longest) in CLOCKS.items() if span > least and step < longest)
    # A longer season that is nearly a whole number of the shortest keeps its weekdays: 364 days, not 365.
    nearest = (round(each / seasons[0]) * seasons[0] for each in seasons)
    seasons = tuple(
        near if abs(near - each) < 0.01 * each else each for each, near in zip(seasons, nearest, strict=True)
    )
    known = np.ma.masked_invalid(known)
    whole, ahead = known.std(axis=(0, 1)).filled(0), slice(marks + inputs)
    spreads = np.r_[np.sqrt(known.var(axis=1).mean(axis=0)).filled(0)[ahead], whole[ahead.stop :]]
    columns = Scaler(known.mean(axis=(0, 1)).filled(0), np.where(spreads > 0, spreads, np.inf))
    within = (spreads / np.where(whole > 0, whole, 1))[ahead]
    has_zeros = bool((windows == 0).sum() > 0.02 * np.isfinite(windows).sum())
    return Recipe(seasons, reach, clocks, has_zeros, marks, inputs, columns, within)


def _fit_network(
    examples: Examples, folds: Integers, is_real: Booleans, reach: int, seed: int, kind: int
) -> tuple[Network, Floats]:
    """A network, and its held-out quantiles at `KNOTS`."""
    rows, outcomes = examples.rows, np.c_[examples.targets, examples.floors].astype(np.float32)
    narrow, linear, rough = head.features_of(rows, kind, reach)
    targets, floors = head.squashed(outcomes, rows, kind).T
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
    misses = (targets[:, None] - network.corrected(held_out)) / (
        np.ptp(held_out, axis=1)[:, None] + least_width
    )
    network = replace(network, offsets=np.array(list(map(np.quantile, misses[is_real].T, KNOTS))))
    return network, head.unsquashed(sizes * network.corrected(held_out), rows, kind)


def _fit_size(linear: Floats, rough: Floats, targets: Floats, folds: Integers) -> tuple[Linear, Floats]:
    """A readout of the log of a linear forecast's held-out error, less its mean; and its limits."""
    errors = np.abs(targets - FoldedRows(linear, folds).means(targets, RIDGES[1:-1], 2).held_out[:, 0])
    logs, centre = np.log(errors + 0.2 * errors.mean() + 1e-9), rough.mean(axis=0)
    solved = FoldedRows(rough - centre, folds).means(logs - logs.mean(), RIDGES[:4])
    weights = solved.weights.mean(axis=1)
    return Linear(weights, -centre @ weights), np.quantile(solved.held_out, [0.01, 0.99])


def _draw_layer(narrow: Floats, uses: Floats, units: int, random: np.random.Generator) -> Linear:
    """Each unit reads a few features, most often the useful ones, and bends at one of the rows."""
    chances = np.square(uses / uses.mean()) + 0.1
    is_read = random.random((len(uses), units)) < chances[:, None] / chances.sum() * random.uniform(
        *FAN_IN, units
    )
    weights, sample = (random.normal(size=is_read.shape) * is_read).astype(np.float32), narrow[::10]
    spreads = (sample @ weights).std(axis=0) + 0.05 * np.linalg.norm(weights, axis=0) + 1e-9
    weights *= LAYER_GAIN / np.sqrt(units) / spreads
    return Linear(weights, -(sample[random.integers(len(sample), size=units)] * weights.T).sum(axis=1))
