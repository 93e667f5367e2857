"""Solving one head's readout and its leave-one-out predictions, in bounded memory."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats
from echowell.core.novelty import spaced_columns
from echowell.engine import Batch
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.readout.leave_one_out import LeftOut, Search, from_statistics, leave_one_out, scored_rows
from echowell.readout.row_readout import Rows
from echowell.runtime import limits, progress
from echowell.sequences.features import EventFeatures, Features, RecurrentFeatures, blocks
from echowell.sequences.model import Head, require_finite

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


def fit_head(
    name: str,
    features: Features,
    training: Training,
    search: Search,
    *,
    standardize: bool = True,
    single: bool = False,
) -> FittedHead:
    """Solve from a table of the features, in float32 if `single`, or for many rows from statistics."""
    if len(training.batch) < features.size:
        fit, spread, values = _from_table(name, features, training, search, standardize, single)
    else:
        fit, spread, values = _from_statistics(name, features, training, search, standardize)
    linear = replace(fit.linear, weights=fit.linear.weights / spread[:, None])
    return FittedHead(Head(name, features, linear, fit.ridge), fit.predictions, values)


def _from_table(
    name: str, features: Features, training: Training, search: Search, standardize: bool, single: bool
) -> tuple[LeftOut, Floats, Floats]:
    batch, targets, weights = training
    table = np.empty((len(batch), features.size), np.float32 if single else float)
    for place, rows in _read(name, features, batch):
        table[place] = rows
    values = table[np.ix_(scored_rows(weights), spaced_columns(features.size))].astype(float)
    spread: Floats = np.ones(features.size)
    if standardize:
        shares = (weights / weights.sum()).astype(table.dtype)
        mean = np.einsum("i,ij->j", shares, table)
        # A few rows at a time, which stay in the cache.
        pieces = (slice(start, start + 8) for start in range(0, len(table), 8))
        variances = sum(np.einsum("i,ij->j", shares[rows], np.square(table[rows] - mean)) for rows in pieces)
        table /= (spread := _spread(features, mean, np.asarray(variances)))
    with progress.stage("Solving the readout"):
        return leave_one_out(Rows(table, targets, weights), search, single=single), spread, values


def _from_statistics(
    name: str, features: Features, training: Training, search: Search, standardize: bool
) -> tuple[LeftOut, Floats, Floats]:
    batch, targets, weights = training
    limits.require_statistics_memory(features.size, targets.shape[1], copies=4)
    kind = QRAccumulator if isinstance(features, EventFeatures) else accumulator_for(search.ridge)
    statistics, scored = kind.empty(features.size, targets.shape[1], intercept=True), scored_rows(weights)
    table = np.empty((len(scored), features.size))
    for place, rows in _read(name, features, batch):
        statistics.add(rows, targets[place], weights[place])
        kept = slice(*np.searchsorted(scored, [place.start, place.stop]))
        table[kept] = rows[scored[kept] - place.start]
    values = table[:, spaced_columns(features.size)]
    spread: Floats = np.ones(features.size)
    if standardize:
        variances = statistics.squares()[: features.size] / statistics.weight
        spread = _spread(features, statistics.mean[: features.size], variances)
        statistics.divide_features(spread)
        table /= spread
    with progress.stage("Solving the readout"):
        sample = Rows(table, targets[scored], weights[scored])
        return from_statistics(statistics, sample, scored, search), spread, values


def _read(name: str, features: Features, batch: Batch) -> Iterator[tuple[slice, Floats]]:
    with progress.stage(f"Reading {len(batch):,} sequences for the {name} head", batch.steps) as advance:
        for place, block in blocks(batch):
            yield place, require_finite(features.rows(block, place.start), place.start, "the others")
            advance(block.steps)


def _spread(features: Features, mean: Floats, variances: Floats) -> Floats:
    """What to divide each feature by."""
    variances = variances.reshape(features.shape)
    if not isinstance(features, RecurrentFeatures) or features.stack.layers:
        variances = variances + VARIANCE_FLOOR * variances.mean(axis=1, keepdims=True)
    spread = np.sqrt(variances.ravel())
    spread[spread <= ROUNDING * np.abs(mean)] = 1
    return np.asarray(spread)
