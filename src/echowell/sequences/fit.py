"""A fit from top to bottom: draw each head of a preset, solve its readout, and let the heads vote."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.core.novelty import spaced_columns
from echowell.engine import Batch
from echowell.engine.windows import BANK, GROUPS
from echowell.readout.accumulators import Accumulator, QRAccumulator, accumulator_for
from echowell.readout.leave_one_out import Search, from_statistics, leave_one_out, scored_rows
from echowell.readout.row_readout import Rows
from echowell.readout.voting import SquaredError, vote
from echowell.runtime import devices, limits, progress
from echowell.sequences import integrator_head, window_heads
from echowell.sequences.features import EventFeatures, Features, RecurrentFeatures, blocks
from echowell.sequences.model import Head, require_finite
from echowell.sequences.recurrent_head import MANY_ROWS, RecurrentSettings, draw_recurrent

PRESETS = ("default", "fast")
# Beside the windows, the recurrent head is as good with half of the units that it has alone.
RECURRENT_UNITS = 2000
# The ridges to try, around the mean eigenvalue. Squared error chooses as well as cross-entropy, and faster.
DECADES = (-4, 1)
# The ridges to try where the classes are too small for leave-one-out to judge them.
DECADES_FOR_FEW = (-2, -1)
VOTE_SPREAD = 2.0
# An integrator whose left-out error is under this share of the targets' spread leaves the others nothing.
EXACT = 1e-3
# This share of its pooling's mean variance is added to each feature's. Among a few sequences some features
# barely vary by chance, and would swamp the rest once scaled up.
VARIANCE_FLOOR = 0.1
# A feature that varies by less than this share of its mean holds only rounding: do not magnify it.
ROUNDING = 1e-6


class Training(NamedTuple):
    batch: Batch
    targets: Floats
    weights: Floats


class FittedHead(NamedTuple):
    head: Head
    left_out: Floats
    """The head's leave-one-out predictions for the `scored_rows`."""
    values: Floats
    """The scored rows' features at `spaced_columns`, from which a classifier learns what is novel."""


class Voted(NamedTuple):
    heads: tuple[Head, ...]
    rows: Integers
    """The training sequences that were left out in turn: all with a weight, or 6,000 of them."""
    left_out: Floats
    """(rows, outputs): the vote of the heads' predictions for each, when they had not learnt from it."""
    values: Floats
    """The first head's `FittedHead.values`."""


def fit_alone(settings: RecurrentSettings, training: Training, search: Search, few: bool, seed: int) -> Voted:
    """The recurrent head, as the user's settings describe it."""
    features = draw_recurrent(settings, training.batch, training.weights, seed)
    search = search._replace(decades=DECADES_FOR_FEW) if few else search
    head = fit_head("recurrent", features, training, search, standardize=settings.standardize)
    return _vote([head], training, few)


def fit_preset(preset: str, training: Training, ridge: float | None, few: bool, seed: int) -> Voted:
    """`few` says that no class has enough sequences for leave-one-out to judge by."""
    batch, targets, weights = training
    rows = scored_rows(weights)
    loss = SquaredError(targets[rows], weights[rows])
    integrator = _fit_integrator(training, ridge, seed) if preset == "default" and not few else None
    of_mean = loss(np.average(targets, axis=0, weights=weights)[None])
    if integrator and loss(integrator.left_out) < of_mean + np.log(EXACT):
        return _vote([integrator], training, few)

    fitted, generator = [], np.random.default_rng(seed)
    search = Search(ridge, SquaredError, DECADES_FOR_FEW if few else DECADES)
    if preset == "default":
        recurrent = draw_recurrent(RecurrentSettings(), batch, weights, seed, RECURRENT_UNITS)
        fitted.append(fit_head("recurrent", recurrent, training, search, single=True))
    sample = window_heads.training_sample(batch, weights, generator)
    for name, plan in (window_heads.HEADS if preset == "default" else {"windows": window_heads.FAST}).items():
        features = window_heads.draw_windows(plan, sample, _units(len(batch), plan), generator)
        fitted.append(fit_head(name, features, training, search, single=True))
    if integrator and loss(integrator.left_out) < min(loss(each.left_out) for each in fitted):
        fitted.append(integrator)
    return _vote(fitted, training, few)


def _units(sequences: int, plan: window_heads.Plan) -> int:
    """The units of each bank. A readout's cost is cubic, so many sequences get only 3,500 features."""
    return BANK if sequences <= MANY_ROWS else GROUPS * 16 // plan.banks


def _fit_integrator(training: Training, ridge: float | None, seed: int) -> FittedHead | None:
    with devices.using("cpu"):
        with progress.stage("Looking for events"):
            features = integrator_head.draw_integrator(*training, seed)
        if features is None:
            return None
        search = Search(ridge, decades=integrator_head.DECADES)
        head, left_out, values = fit_head("integrator", features, training, search)
    bounds = integrator_head.bounds(training.targets[training.weights > 0])
    return FittedHead(replace(head, bounds=bounds), np.clip(left_out, *bounds), values)


def _vote(fitted: list[FittedHead], training: Training, few: bool) -> Voted:
    rows, predictions = scored_rows(training.weights), [each.left_out for each in fitted]
    loss, usual = SquaredError(training.targets[rows], training.weights[rows]), [0.0] * len(fitted)
    shares = np.full(len(fitted), 1 / len(fitted)) if few else vote(predictions, loss, usual, VOTE_SPREAD)
    heads = tuple(replace(each.head, share=float(share)) for each, share in zip(fitted, shares, strict=True))
    return Voted(heads, rows, np.tensordot(shares, predictions, 1), fitted[0].values)


def fit_head(
    name: str,
    features: Features,
    training: Training,
    search: Search,
    *,
    standardize: bool = True,
    single: bool = False,
) -> FittedHead:
    """Solve from a table of the features, in float32 if `single`.

    Where rows outnumber features they stream into statistics, and the table has only the `scored_rows`.
    """
    (batch, targets, weights), size = training, features.size
    scored, statistics = scored_rows(weights), None
    tabled: Integers = np.arange(len(batch))
    if len(batch) >= size:
        limits.require_statistics_memory(size, targets.shape[1], copies=4)
        kind = QRAccumulator if isinstance(features, EventFeatures) else accumulator_for(search.ridge)
        tabled, statistics, single = scored, kind.empty(size, targets.shape[1], intercept=True), False
    table = np.empty((len(tabled), size), np.float32 if single else float)
    with progress.stage(f"Reading {len(batch):,} sequences for the {name} head", batch.steps) as advance:
        for place, block in blocks(batch):
            rows = require_finite(features.rows(block, place.start), place.start, "the others")
            if statistics:
                statistics.add(rows, targets[place], weights[place])
            kept = slice(*np.searchsorted(tabled, [place.start, place.stop]))
            table[kept] = rows[tabled[kept] - place.start]
            advance(block.steps)
    values = table[np.ix_(np.searchsorted(tabled, scored), spaced_columns(size))].astype(float)

    spread = _spread(features, *_moments(table, weights, statistics)) if standardize else np.ones(size)
    table /= spread
    with progress.stage("Solving the readout"):
        if statistics:
            statistics.divide_features(spread)
            fit = from_statistics(statistics, Rows(table, targets[scored], weights[scored]), scored, search)
        else:
            fit = leave_one_out(Rows(table, targets, weights), search, single=single)
    linear = replace(fit.linear, weights=fit.linear.weights / spread[:, None])
    return FittedHead(Head(name, features, linear, fit.ridge), fit.predictions, values)


def _moments(table: Floats, weights: Floats, statistics: Accumulator | None) -> tuple[Floats, Floats]:
    """Each feature's mean and variance over all the rows."""
    if statistics:
        size = statistics.features
        return statistics.mean[:size], statistics.squares()[:size] / statistics.weight
    shares = (weights / weights.sum()).astype(table.dtype)
    mean = np.einsum("i,ij->j", shares, table)
    # A few rows at a time, which stay in the cache.
    pieces = (slice(start, start + 8) for start in range(0, len(table), 8))
    variances = sum(np.einsum("i,ij->j", shares[rows], np.square(table[rows] - mean)) for rows in pieces)
    return mean, np.asarray(variances)


def _spread(features: Features, mean: Floats, variances: Floats) -> Floats:
    """What to divide each feature by."""
    variances = variances.reshape(features.shape)
    if not isinstance(features, RecurrentFeatures) or features.stack.layers:
        variances = variances + VARIANCE_FLOOR * variances.mean(axis=1, keepdims=True)
    spread = np.sqrt(variances.ravel())
    spread[spread <= ROUNDING * np.abs(mean)] = 1
    return np.asarray(spread)
