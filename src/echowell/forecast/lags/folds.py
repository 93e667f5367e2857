"""The rows that a head of lags learns from, and its score on contiguous folds of the training series."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cache, reduce

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.core.scaler import Scaler, fit_scaler
from echowell.core.settings import PASSTHROUGH, Dynamics, ReservoirSetting, planned_units
from echowell.core.stack import Stack, extremes_of, widened
from echowell.engine import Origins
from echowell.forecast.lags.design import Design, Plan, Warp, square_root
from echowell.forecast.timeline import Timeline
from echowell.readout.accumulators import Accumulator, GramAccumulator, QRAccumulator
from echowell.readout.linear import Linear
from echowell.readout.ridge import Choice, RidgePath, candidates, choose_ridge
from echowell.runtime import limits

RESERVOIR = {"spectral_radius": 0.9, "bias_scaling": 0.3}
# Without noise, the latest values say all there is, and a longer memory only takes up units.
EXACT_RADIUS = 0.3
WASHOUT = 50
JITTERED_COPIES = 2
SKEWED = 0.5
# Three for each fold (its statistics, the other folds' and their eigenvectors), and two for LAPACK.
GRAM_MATRICES = 17

FOLDS = 5
# Rolling origins begin in this fold: with less behind them, they would overstate the final model's errors.
FIRST_ROLLING_FOLD = 2
DECADES, EXACT_DECADES = (-11, 2), (-22, -10)
REFINEMENTS = (1, 10 ** (1 / 3), 10 ** (-1 / 3))
FEWEST_ORIGINS = 48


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
    """Whether the series has no noise, and so gets a short memory and ridges near 0, which need QR."""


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
    setting = reservoir if candidate.has_reservoir else PASSTHROUGH
    require_memory(planned_units(setting, candidate.units) + design.shape[0], design.shape[1])
    usual = RESERVOIR | ({"spectral_radius": EXACT_RADIUS} if candidate.exact else {})
    dynamics = Dynamics(candidate.leak_rate, candidate.input_scaling)
    return replace(design, stack=dynamics.draw(setting, drive, seed, units=candidate.units, **usual))


def training_rows(
    design: Design, timeline: Timeline, observed: Timeline, seed: int, share: float = 1
) -> Iterator[tuple[Integers, Floats, Floats, float]]:
    """Training rows from a random share of the steps, in blocks: steps, features, targets and weight.

    A row's origin and targets are all `observed`. With jitter, noisy copies of the series teach the readout
    to steer back to the clean series.
    """
    plan, clean, generator = design.plan, design.prepare(timeline), np.random.default_rng(seed)
    batch = clean.values
    lengths, times = np.repeat(batch.lengths, batch.lengths), batch.times
    warm_up = np.minimum(max(plan.lags - 1, WASHOUT if design.stack.layers else 0), lengths // 4)
    usable = (times >= warm_up) & (times + plan.reach < lengths) & (generator.random(batch.steps) < share)
    gaps = np.flatnonzero(np.isnan((observed.by_channel() if plan.shared else observed).values.values).any(1))
    next_gaps = np.append(gaps, batch.steps)[np.searchsorted(gaps, np.arange(batch.steps))]
    usable &= np.arange(batch.steps) + plan.reach < next_gaps
    copies = 1 + (JITTERED_COPIES if plan.jitter else 0)
    for copy in range(copies):
        read = clean
        if copy:
            read = clean.with_values(batch.values + generator.normal(0, plan.jitter, batch.values.shape))
        blocks = design.stack.sweep(design.drive(read), noisy=True, other_columns=sum(design.shape))
        for steps, states in blocks:
            steps, states = steps[usable[steps]], states[usable[steps]]
            if len(steps):
                recent = read.behind(steps, plan.lags)
                targets = (clean.ahead(steps, plan.reach) - design.level(recent)).reshape(len(steps), -1)
                features = design.features(states, recent, read.inputs(steps, plan.reach))
                yield steps % timeline.values.steps, features, targets, 1 / (copies * share)


def loop_bounds(design: Design, timeline: Timeline, seen: Booleans | bool = True) -> Floats:
    """How far from its level a closed loop may go: a little further than it did at the steps seen."""
    batch = design.prepare(timeline).values
    counted = (batch.times > 0) & np.resize(seen, batch.steps)
    changes = (batch.values[1:] - design.levels(batch)[:-1])[counted[1:]]
    return widened(extremes_of(changes))


@dataclass(frozen=True)
class Folds:
    timeline: Timeline
    observed: Timeline
    """The same timeline, with NaN in its gaps."""
    of_step: Integers
    """The fold of each step, as the origin of a forecast."""
    eligible: Integers
    """The observed steps with enough behind them, and something ahead, to forecast from."""

    @classmethod
    def of(cls, timeline: Timeline, observed: Timeline, longest_lags: int) -> "Folds":
        """Time is counted in observed steps, so that a long gap leaves no fold empty."""
        batch, seen = observed.values, np.isfinite(observed.values.values).any(axis=1)
        before = np.append(0, np.cumsum(seen))
        times = before[:-1] - np.repeat(before[batch.offsets[:-1]], batch.lengths)
        lengths = np.repeat(np.diff(before[batch.offsets]), batch.lengths)
        first = np.minimum(longest_lags, lengths // 4)
        of_step = np.clip((times - first) * FOLDS // np.maximum(lengths - 1 - first, 1), 0, FOLDS - 1)
        eligible = np.flatnonzero(seen & (times >= first) & (times < lengths - 1))
        return cls(timeline, observed, of_step, eligible)

    def origins(self, fold: int, values: int, horizon: int) -> Integers:
        """Origins for about `values` forecast values. They are random, since a stride may match a season."""
        steps = self.eligible[self.of_step[self.eligible] == fold]
        count = max(FEWEST_ORIGINS, values // (horizon * self.timeline.values.channels))
        return np.sort(np.random.default_rng(fold).permutation(steps)[:count])


class Validation:
    """Scores a design by forecasting each fold with a readout that learnt from other folds."""

    def __init__(
        self, design: Design, folds: Folds, seed: int, share: float = 1, exact: bool = False
    ) -> None:
        self.design, self.folds, self.decades = design, folds, EXACT_DECADES if exact else DECADES
        kind = QRAccumulator if exact else GramAccumulator
        self.statistics: list[Accumulator] = [kind.empty(*design.shape, intercept=True) for _ in range(FOLDS)]
        blocks = training_rows(design, folds.timeline, folds.observed, seed, share)
        for steps, features, targets, weight in blocks:
            for fold in np.unique(folds.of_step[steps]):
                rows = folds.of_step[steps] == fold
                self.statistics[fold].add(features[rows], targets[rows], np.full(rows.sum(), weight))

    def cross_validate(self, ridge: float | None, values: int, *, refine: bool = False) -> Choice:
        """The least loss over ridges, with each fold forecast by a readout from the others."""
        folds, horizon = self.folds, self.design.plan.horizon
        training = {fold: self._merged(*range(fold), *range(fold + 1, FOLDS)) for fold in range(FOLDS)}
        origins, starts = self._origins(training, values, horizon)
        if not origins:
            return Choice(1.0 if ridge is None else ridge, np.inf)
        paths = {fold: RidgePath.of(training[fold]) for fold in origins}
        actuals = np.vstack([self._within_fold(origins[fold], fold) for fold in origins])
        unknown = np.isnan(actuals)
        channels = np.where(unknown.all(axis=2), np.nan, (~unknown).sum(axis=2))
        # Bounds from the other folds alone, or a plan that cannot follow a trend out of its range looks good.
        bounds = {fold: loop_bounds(self.design, folds.timeline, folds.of_step != fold) for fold in origins}
        forecasters = {fold: self.design.forecaster(starts[fold], bounds[fold]) for fold in origins}

        def readout(fold: int, ridge: float) -> Linear:
            return self._readout(training[fold], paths[fold], ridge)

        @cache
        def loss(ridge: float) -> float:
            warped = np.vstack([forecasters[fold](readout(fold, ridge))[0] for fold in origins])
            squares = np.square(self.design.warp.undo(warped) - actuals)
            squares[unknown] = 0
            return _loss(squares.sum(axis=2) / channels)

        def one_step_loss(ridge: float) -> float:
            return sum(self.statistics[fold].squared_error(readout(fold, ridge)) for fold in origins)

        if ridge is not None:
            return Choice(ridge, loss(ridge))
        ridges = candidates(next(iter(paths.values())).scale, self.decades, per_decade=1)
        if self.design.plan.feeds_back_products:
            start = None  # Try them all: among ridges that run away, there is no slope to walk down.
        else:
            # Forecasts are slow, so start the walk near the ridge that best fits the held-out rows.
            guess = ridges.index(choose_ridge(ridges, one_step_loss).ridge)
            start = ridges.index(choose_ridge(ridges[max(0, guess - 1) : guess + 2], loss).ridge)
        best = choose_ridge(ridges, loss, start)
        return choose_ridge([best.ridge * factor for factor in REFINEMENTS], loss) if refine else best

    def rolling_forecasts(self, ridge: float, values: int, horizon: int) -> tuple[Integers, Floats]:
        """Ascending origins in the later folds, and their warped forecasts by readouts of earlier folds."""
        timeline = self.folds.timeline
        earlier = {fold: self._merged(*range(fold)) for fold in range(FIRST_ROLLING_FOLD, FOLDS)}
        origins, starts = self._origins(earlier, values, horizon)
        if not origins:
            return np.empty(0, int), np.empty((0, horizon, timeline.values.channels))
        forecasts, bounds = [], loop_bounds(self.design, timeline)
        for fold, start in starts.items():
            readout = self._readout(earlier[fold], RidgePath.of(earlier[fold]), ridge)
            forecasts.append(self.design.forecaster(start, bounds)(readout)[0][:, :horizon])
        steps = np.concatenate(list(origins.values()))
        return np.sort(steps), np.concatenate(forecasts, dtype=float)[np.argsort(steps)]

    def _merged(self, *folds: int) -> Accumulator:
        return reduce(type(self.statistics[0]).merged, (self.statistics[fold] for fold in folds))

    def _readout(self, statistics: Accumulator, path: RidgePath, ridge: float) -> Linear:
        smallest = path.scale * 10.0 ** (self.decades[0] - 1)
        return statistics.linear(path.weights(max(ridge, smallest)))

    def _origins(
        self, training: dict[int, Accumulator], values: int, horizon: int
    ) -> tuple[dict[int, Integers], dict[int, Origins]]:
        """For each fold that can be scored: its origins, and their states from one pass of the reservoir."""
        origins = {fold: self.folds.origins(fold, values, horizon) for fold in training}
        origins = {fold: steps for fold, steps in origins.items() if len(steps) and training[fold].weight}
        if not origins:
            return {}, {}
        steps = np.sort(np.concatenate(list(origins.values())))
        everything = self.design.origins(self.folds.timeline, steps, horizon)
        fold_of_run = np.resize(self.folds.of_step[steps], len(everything))
        return origins, {fold: everything.select(fold_of_run == fold) for fold in origins}

    def _within_fold(self, steps: Integers, fold: int) -> Floats:
        """What followed each origin; NaN once that is in the next fold, which was trained on."""
        horizon, of_step = self.design.plan.horizon, self.folds.of_step
        inside = of_step[np.minimum(steps[:, None] + np.arange(horizon), len(of_step) - 1)] == fold
        return np.where(inside[..., None], self.folds.observed.targets(steps, horizon), np.nan)


def _loss(squares: Floats) -> float:
    """The loss of (origins, horizon) squared errors, which are NaN where the truth is not known.

    It averages each forecast's root mean square. The plain mean square is ruled by the few forecasts that
    meet an event that no other fold holds, and so prefers a flat line to a model that is usually right.
    """
    known = np.isfinite(squares).sum(axis=1)
    return float(np.sqrt(np.nansum(squares, axis=1) * known).sum() / max(known.sum(), 1)) ** 2
