"""A fit from top to bottom: draw each head of a preset, solve its readout, and let the heads vote."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine.windows import BANK, GROUPS
from echowell.readout.leave_one_out import Search, scored_rows
from echowell.readout.voting import SquaredError, vote
from echowell.runtime import devices, progress
from echowell.sequences import integrator_head, window_heads
from echowell.sequences.head_fitting import FittedHead, Training, fit_head
from echowell.sequences.model import Head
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
