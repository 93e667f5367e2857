"""A fit from top to bottom: draw each head of a preset, solve its readout, and let the heads vote."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from echowell.arrays import Floats, Integers
from echowell.core.novelty import spaced_columns
from echowell.engine import Batch
from echowell.readout.accumulators import Accumulator, QRAccumulator, accumulator_for
from echowell.readout.leave_one_out import Search, from_statistics, leave_one_out, scored_rows
from echowell.readout.row_readout import Rows
from echowell.readout.voting import SquaredError, vote
from echowell.runtime import devices, limits, progress
from echowell.sequences import drawing
from echowell.sequences.drawing import RecurrentSettings, draw_integrator, draw_recurrent, draw_windows
from echowell.sequences.features import EventFeatures, Features, RecurrentFeatures
from echowell.sequences.model import Head, rows_by_block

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


class Fitted(NamedTuple):
    """One head, or the vote of several."""

    heads: tuple[Head, ...]
    left_out: Floats
    """For each of the `scored_rows`, the prediction of the heads when they had not learnt from it."""
    values: Floats
    """The first head's features of those rows at `spaced_columns`. A classifier learns novelty from them."""


def fit_preset(preset: str, training: Training, ridge: float | None, few: bool, seed: int) -> Fitted:
    """`few` says that no class has enough sequences for leave-one-out to judge by."""
    batch, targets, weights = training
    rows = scored_rows(weights)
    loss = SquaredError(targets[rows], weights[rows])
    of_events = _fit_integrator(training, ridge, seed) if preset == "default" and not few else None
    of_mean = loss(np.average(targets, axis=0, weights=weights)[None])
    if of_events and loss(of_events.left_out) < of_mean + np.log(EXACT):
        return of_events

    drawn: dict[str, Features] = {}
    if preset == "default":
        drawn["recurrent"] = draw_recurrent(RecurrentSettings(), batch, weights, seed, RECURRENT_UNITS)
    drawn |= draw_windows(preset, batch, weights, seed)
    search = Search(ridge, SquaredError, DECADES_FOR_FEW if few else DECADES, single=True)
    fitted = [fit_head(name, features, training, search) for name, features in drawn.items()]
    if of_events and loss(of_events.left_out) < min(loss(each.left_out) for each in fitted):
        fitted.append(of_events)

    predictions, count = [each.left_out for each in fitted], len(fitted)
    shares = np.full(count, 1 / count) if few else vote(predictions, loss, [0.0] * count, VOTE_SPREAD)
    heads = [replace(each.heads[0], share=float(share)) for each, share in zip(fitted, shares, strict=True)]
    return Fitted(tuple(heads), np.tensordot(shares, predictions, 1), fitted[0].values)


def _fit_integrator(training: Training, ridge: float | None, seed: int) -> Fitted | None:
    with devices.using("cpu"):
        with progress.stage("Looking for events"):
            features = draw_integrator(*training, seed)
        if features is None:
            return None
        search = Search(ridge, decades=drawing.INTEGRATOR_DECADES)
        [head], left_out, values = fit_head("integrator", features, training, search)
    bounds = drawing.integrator_bounds(training.targets[training.weights > 0])
    return Fitted((replace(head, bounds=bounds),), np.clip(left_out, *bounds), values)


def fit_head(
    name: str, features: Features, training: Training, search: Search, *, standardize: bool = True
) -> Fitted:
    """Solve from a table of the features, in float32 if the search is `single`.

    Where rows outnumber features they stream into statistics, and the table has only the `scored_rows`.
    """
    (batch, targets, weights), size = training, features.size
    scored, statistics = scored_rows(weights), None
    tabled: Integers = np.arange(len(batch))
    if len(batch) >= size:
        limits.require_statistics_memory(size, targets.shape[1], copies=4)
        kind = QRAccumulator if isinstance(features, EventFeatures) else accumulator_for(search.ridge)
        tabled, statistics = scored, kind.empty(size, targets.shape[1], intercept=True)
    table = np.empty((len(tabled), size), np.float32 if search.single and not statistics else float)
    with progress.stage(f"Reading {len(batch):,} sequences for the {name} head", batch.steps) as advance:
        for place, rows in rows_by_block(batch, features.rows, advance, "the others"):
            if statistics:
                statistics.add(rows, targets[place], weights[place])
            kept = slice(*np.searchsorted(tabled, [place.start, place.stop]))
            table[kept] = rows[tabled[kept] - place.start]
    values = table[np.ix_(np.searchsorted(tabled, scored), spaced_columns(size))].astype(float)

    spread = _spread(features, table, weights, statistics) if standardize else np.ones(size)
    table /= spread
    with progress.stage("Solving the readout"):
        if statistics:
            statistics.divide_features(spread)
            fit = from_statistics(statistics, Rows(table, targets[scored], weights[scored]), search)
        else:
            fit = leave_one_out(Rows(table, targets, weights), search)
    linear = replace(fit.linear, weights=fit.linear.weights / spread[:, None])
    return Fitted((Head(name, features, linear, fit.ridge),), fit.predictions, values)


def _spread(features: Features, table: Floats, weights: Floats, statistics: Accumulator | None) -> Floats:
    """What to divide each feature by: about its standard deviation over all the rows."""
    if statistics:
        mean = statistics.mean[: features.size]
        variances: ArrayLike = statistics.squares()[: features.size] / statistics.weight
    else:
        shares = (weights / weights.sum()).astype(table.dtype)
        mean = np.einsum("i,ij->j", shares, table)
        # A few rows at a time, which stay in the cache.
        pieces = (slice(start, start + 8) for start in range(0, len(table), 8))
        variances = sum(np.einsum("i,ij->j", shares[rows], np.square(table[rows] - mean)) for rows in pieces)
    variances = np.reshape(variances, features.shape)
    if not isinstance(features, RecurrentFeatures) or features.stack.layers:
        variances = variances + VARIANCE_FLOOR * variances.mean(axis=1, keepdims=True)
    spread = np.sqrt(variances.ravel())
    spread[spread <= ROUNDING * np.abs(mean)] = 1
    return np.asarray(spread)
