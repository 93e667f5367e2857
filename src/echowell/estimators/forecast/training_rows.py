"""Drawing a forecaster's design, and making the rows that its readout learns from."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.estimators.scaling import fit_scaler, per_channel
from echowell.estimators.stacking import PASSTHROUGH, ReservoirSetting, draw_stack, planned_units
from echowell.models.forecast_design import Design, Plan
from echowell.models.scaler import Scaler
from echowell.models.stack import Stack
from echowell.models.step_model import widened
from echowell.models.timeline import Timeline
from echowell.models.warp import Warp, square_root
from echowell.runtime import limits

RESERVOIR = {"spectral_radius": 0.9, "bias_scaling": 0.3}
# Without noise, the latest values say all there is, and a longer memory only takes up units.
EXACT_RADIUS = 0.3
WASHOUT = 50
JITTERED_COPIES = 2
SKEWED = 0.5
# For each of five folds: its statistics, those of the others and their eigenvectors. And LAPACK's room.
GRAM_MATRICES = 17


def require_memory(features: int, outputs: int) -> None:
    fix = "use fewer units or lags, a shorter horizon, or shared=True"
    limits.require_statistics_memory(features, outputs, GRAM_MATRICES, fix)


@dataclass(frozen=True)
class Candidate(Plan):
    """A plan during the search, with what is needed to draw its reservoir."""

    has_reservoir: bool
    units: int
    input_scaling: float
    leak_rate: float
    exact: bool = False
    """For a series without noise: a reservoir with a short memory, and ridges near 0, which need QR."""


def skewed(values: Floats) -> Booleans:
    return np.asarray((fit_scaler(values).apply(values) ** 3).mean(axis=0) > SKEWED)


def draw_design(candidate: Candidate, reservoir: ReservoirSetting, timeline: Timeline, seed: int) -> Design:
    values = timeline.values.values
    applies = skewed(values) if candidate.square_root else np.zeros(values.shape[1], bool)
    before = Scaler(values.min(axis=0), fit_scaler(values).spread)
    # Asked for outright, the square root applies even where nothing is skewed.
    applies = applies if applies.any() else applies | candidate.square_root
    warp = Warp(applies, before, fit_scaler(square_root(before.apply(values))))
    plan = Plan(**{field.name: getattr(candidate, field.name) for field in fields(Plan)})
    design = Design(plan, warp, Stack((), 0), timeline.known.channels)
    drive = design.drive(design.prepare(timeline))
    scaling = per_channel(candidate.input_scaling, drive.values)
    setting = reservoir if candidate.has_reservoir else PASSTHROUGH
    require_memory(planned_units(setting, candidate.units) + design.shape[0], design.shape[1])
    chosen = {"units": candidate.units, "input_scaling": scaling, "leak_rate": candidate.leak_rate}
    usual = RESERVOIR | ({"spectral_radius": EXACT_RADIUS} if candidate.exact else {})
    return replace(design, stack=draw_stack(setting, drive, seed, **chosen, **usual))


def training_rows(
    design: Design, timeline: Timeline, seed: int, share: float = 1
) -> Iterator[tuple[Integers, Floats, Floats, float]]:
    """Training rows from a random share of the steps, in blocks: steps, features, targets and weight.

    With jitter, noisy copies of the series teach the readout to steer back to the clean one.
    """
    plan, clean, generator = design.plan, design.prepare(timeline), np.random.default_rng(seed)
    batch = clean.values
    lengths, times = np.repeat(batch.lengths, batch.lengths), batch.times
    warm_up = np.minimum(max(plan.lags - 1, WASHOUT if design.stack.layers else 0), lengths // 4)
    usable = (times >= warm_up) & (times + plan.reach < lengths) & (generator.random(batch.steps) < share)
    copies = 1 + (JITTERED_COPIES if plan.jitter else 0)
    for copy in range(copies):
        seen = clean
        if copy:
            seen = clean.with_values(batch.values + generator.normal(0, plan.jitter, batch.values.shape))
        for steps, states in design.stack.sweep(
            design.drive(seen), noisy=True, other_columns=sum(design.shape)
        ):
            steps, states = steps[usable[steps]], states[usable[steps]]
            if len(steps):
                recent = seen.behind(steps, plan.lags)
                targets = (clean.ahead(steps, plan.reach) - design.level(recent)).reshape(len(steps), -1)
                features = design.features(states, recent, seen.inputs(steps, plan.reach))
                yield steps % timeline.values.steps, features, targets, 1 / (copies * share)


def loop_bounds(design: Design, timeline: Timeline, seen: Booleans | bool = True) -> Floats:
    """How far from its level a closed loop may go: a little further than it did at the steps seen."""
    batch = design.prepare(timeline).values
    counted = (batch.times > 0) & np.resize(seen, batch.steps)
    changes = (batch.values[1:] - design.levels(batch)[:-1])[counted[1:]]
    return widened(np.array([changes.min(axis=0), changes.max(axis=0)]))
