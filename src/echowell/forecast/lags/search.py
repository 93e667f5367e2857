"""Settling the lags' "auto" settings: one setting at a time, by forecasts of held-out folds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, reduce
from typing import Any

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.checks import is_auto
from echowell.core.scaler import Scaler, fit_scaler
from echowell.core.settings import Dynamics, ReservoirSetting, descend, first_layer, planned_units
from echowell.core.stack import RANGE_MARGIN, Stack, extremes_of, widened
from echowell.forecast.lags.head import CLOSED_LOOP, DIRECT, Design, Plan, Warp, square_root
from echowell.forecast.timeline import Timeline
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.readout.linear import Linear
from echowell.reservoir.nvar import count_products
from echowell.runtime import limits

# A reservoir's spectral radius, bias scaling, leak rate and input scaling. Channels that show a system's
# whole state need no memory. With one channel, or with noise, the memory stands in for the unseen state.
NO_MEMORY = (0.0, 1.5, 1.0, 0.2), (0.0, 1.5, 1.0, 0.5), (0.0, 1.5, 1.0, 1.2)
MEMORY = (0.9, 0.3, 0.9, 0.3), (0.3, 1.5, 1.0, 0.7), (0.9, 1.5, 0.5, 0.6), (1.3, 1.5, 0.25, 1.0)
UNITS, JITTER, LAGS = (200, 400, 1000), 0.02, (1, 2, 8, 32, 128, 512)
# The most lags for a deterministic series, lagged values for any series, and noisy channels to read together.
MOST_EXACT_LAGS, MOST_LAG_FEATURES, MOST_JOINED = 8, 600, 8
# Ridges for each row. The smallest suit a simulation that is exact to many digits.
EXACT_RIDGES, NOISY_RIDGES = 10.0 ** -np.array([4, 6, 7.5, 9, 11, 13, 16, 20]), np.logspace(0, -8, 5)
FINER_RIDGES = np.logspace(1.5, -1.5, 5)
# Where losses are within this factor, the larger ridge wins, and lags alone beat a reservoir.
TIE = 1.03
# Each of the later folds scores this many free runs; or for a noisy series, about this many values.
FREE_RUNS, FREE_RUN_STEPS, NOISY_VALUES, LONGEST_JUDGED = 16, 60, 20_000, 200
# Thresholds of validity are spread evenly over this power of the error, so that small errors count too.
THRESHOLD_POWER = 0.3
# A channel is skewed above this skewness. It wanders if its folds' means hold this share of its variance.
SKEWED, WANDERING = 0.5, 0.25
# The folds' statistics, two sums of them, and the copies that a solution needs.
GRAM_MATRICES = 9
FOLDS, WASHOUT, JITTERED_COPIES = 4, 20, 2
# A deterministic series often goes beyond the range seen so far. Its loop may too, by this many ranges.
EXACT_MARGIN = 1.5


@dataclass(frozen=True)
class Settings:
    """The checked settings of a `Forecaster`, which explains them."""

    horizon: int
    holidays: str | None
    reservoir: ReservoirSetting
    degree: int
    standardize: bool
    ridge: float | None
    seed: int
    given: dict[str, Any]
    """The other settings, as far as they are not left at "auto"."""

    @property
    def ask_for_lags(self) -> bool:
        is_plain = self.degree == 1 and self.standardize and is_auto(self.reservoir) and self.ridge is None
        return bool(self.given.keys() - {"season", "nonnegative"}) or not is_plain


@dataclass(frozen=True)
class Candidate(Plan):
    dynamics: tuple[float, ...] | None
    """One of `MEMORY` or `NO_MEMORY`, or None for no reservoir."""
    units: int


@dataclass(frozen=True)
class Search:
    """`timeline` is standardised and filled, and `observed` is the same with NaN in its gaps."""

    settings: Settings
    timeline: Timeline
    observed: Timeline
    deterministic: bool

    @cached_property
    def folds(self) -> Integers:
        """For each step, the quarter of its series' observed steps that it lies in; or -1 in a gap."""
        batch, seen = self.observed.values, np.isfinite(self.observed.values.values).any(axis=1)
        before = np.append(0, np.cumsum(seen))
        first, last = np.repeat(before[[batch.offsets[:-1], batch.offsets[1:]]], batch.lengths, axis=1)
        return np.where(seen, (before[:-1] - first) * FOLDS // np.maximum(last - first, 1), -1)

    def origins(self, count: int, first_fold: int) -> Integers:
        """Ascending steps, up to `count` in each fold. They are random, since a stride may match a season."""
        folds, steps = self.folds.copy(), np.random.default_rng(0).permutation(len(self.folds))
        folds[self.observed.ends] = folds[(folds == 0) & (self.observed.values.times < WASHOUT)] = -1
        return np.sort(np.hstack([steps[folds[steps] == fold][:count] for fold in range(first_fold, FOLDS)]))

    def best(self) -> tuple[Candidate, Floats]:
        """The best candidate, with or without a reservoir; and its ridges for each row, best first."""
        settings, options, losses = self.settings, self._options(), cache(self._losses)
        ridges = tuple(EXACT_RIDGES if self.deterministic else NOISY_RIDGES)

        def loss(candidate: Candidate) -> float:
            return float(losses(candidate, ridges).min())

        def tuned(start: Candidate, *names: str) -> Candidate:
            return descend(start, [(name, options[name]) for name in names], loss)

        firsts = {name: values[0] for name, values in options.items()}
        usual = Candidate(settings.horizon, degree=settings.degree, **firsts)
        best = linear = tuned(replace(usual, dynamics=None), "lags", "detrend", "shared", "lags")
        if first_layer(settings.reservoir):
            start = usual if self.deterministic else replace(linear, dynamics=usual.dynamics)
            best = tuned(start, "square_root", "dynamics")
            best = linear if is_auto(settings.reservoir) and loss(linear) <= TIE * loss(best) else best
        ridges = tuple(ridges[np.argmax(losses(best, ridges) <= TIE * loss(best))] * FINER_RIDGES)
        best = tuned(best, "square_root", "jitter", *(("lags", "detrend", "units") if best.dynamics else ()))
        return best, np.take(ridges, losses(best, ridges).argsort(kind="stable"))

    def design(self, candidate: Candidate) -> Design:
        """Fit the candidate's warp, and draw its reservoir."""
        settings, timeline, values = self.settings, self.timeline, self.timeline.values.values
        before, skewed = Scaler(values.min(axis=0), fit_scaler(values).spread), _skewed(values)
        applies = candidate.square_root & (skewed | ~skewed.any())  # If nothing is skewed, it was asked for.
        warp = Warp(applies, before, fit_scaler(square_root(before.apply(values))))
        plan = Plan(**{field.name: getattr(candidate, field.name) for field in fields(Plan)})
        inputs, channels = timeline.known.channels, 1 if plan.shared else values.shape[1]
        design = Design(plan, warp, Stack((), channels + inputs), inputs)
        units = planned_units(settings.reservoir, candidate.units) if candidate.dynamics else 0
        fix = "use fewer units or lags, a shorter horizon, or shared=True"
        limits.require_statistics_memory(units + design.shape[0], design.shape[1], GRAM_MATRICES, fix)
        if not candidate.dynamics:
            return design
        radius, bias, leak, scaling = candidate.dynamics
        usual = {"units": candidate.units, "spectral_radius": radius, "bias_scaling": bias}
        drive = design.drive(design.prepare(timeline))
        stack = Dynamics(leak, scaling).draw(settings.reservoir, drive, settings.seed, **usual)
        return replace(design, stack=stack)

    def _losses(self, candidate: Candidate, ridges: tuple[float, ...]) -> Floats:
        """The held-out loss at each ridge. A deterministic series is judged alike whatever the horizon."""
        channels, settings = self.timeline.values.channels, self.settings
        lagged = candidate.lags * (1 if candidate.shared else channels)
        is_wide = lagged + count_products(lagged, candidate.degree) > MOST_LAG_FEATURES
        is_free = self.deterministic and candidate.mode == CLOSED_LOOP
        horizon = FREE_RUN_STEPS if is_free else min(candidate.horizon, LONGEST_JUDGED)
        count = FREE_RUNS if is_free else max(FREE_RUNS, NOISY_VALUES // (horizon * channels))
        actuals = self.observed.targets(steps := self.origins(count, FOLDS // 2), horizon)
        if (is_wide and candidate.lags > 1 and "lags" not in settings.given) or np.isnan(actuals).all():
            return np.array([np.inf])
        trial = Trial(self, candidate)
        errors = trial.held_out(steps, horizon, trial.ridges(ridges)) - actuals
        return np.array([run_loss(each).mean() if is_free else np.nanmean(each**2) ** 0.5 for each in errors])

    def _options(self) -> dict[str, list[Any]]:
        """The values to try for each setting, the usual one first."""
        settings, batch, exact = self.settings, self.timeline.values, self.deterministic
        length, layer = int(np.median(batch.lengths)), first_layer(settings.reservoir)
        # Even a random walk seems to return to its mean within the folds, so they cannot judge detrending.
        means = [part.mean(axis=0) for part in np.array_split(batch.values[batch.times.argsort()], FOLDS)]
        wanders = (np.var(means, axis=0) > WANDERING * batch.values.var(axis=0)).any()
        is_open = layer and any(map(is_auto, (layer.spectral_radius, layer.leak_rate, layer.input_scaling)))
        may_share = batch.channels > 1 and not (layer and layer._is_per_channel)
        options: dict[str, list[Any]] = {
            "mode": [CLOSED_LOOP if exact or 3 * settings.horizon > length else DIRECT],
            "lags": sorted({min(lags, MOST_EXACT_LAGS if exact else max(2, length // 4)) for lags in LAGS}),
            "detrend": [True] if wanders and not exact else [not exact, exact],
            "shared": [False, may_share] if exact or batch.channels <= MOST_JOINED else [may_share],
            "square_root": [False, bool(_skewed(batch.values).any())],
            "jitter": [0.0, JITTER if exact and settings.given.get("mode") != DIRECT else 0.0],
            "dynamics": [*MEMORY, *NO_MEMORY] if is_open else [MEMORY[0]],
            "units": [units for units in UNITS if units <= max(batch.steps, UNITS[0])],
        }
        return options | {name: [settings.given[name]] for name in options if name in settings.given}


class Trial:
    """One candidate's readouts, and their forecasts of the folds that they never saw.

    For a deterministic series they learn the change from the last value, and QR lets their ridge be tiny.
    """

    def __init__(self, search: Search, candidate: Candidate) -> None:
        design, ridge = search.design(candidate), search.settings.ridge
        self.design, self._search, exact = design, search, search.deterministic and ridge is None
        channels, kind = design.channels, QRAccumulator if exact else accumulator_for(ridge)
        self._baseline, last = np.zeros(design.shape), design.stack.units + (design.plan.lags - 1) * channels
        self._baseline[last : last + channels] = exact * np.tile(np.eye(channels), design.plan.reach)
        self._parts, extremes = [kind.empty(*design.shape, intercept=True) for _ in range(FOLDS)], []
        for folds, features, targets, weights in self._rows():
            extremes.append(extremes_of(targets[:, :channels]))
            targets = targets - features @ self._baseline if exact else targets
            for fold, part in enumerate(self._parts):
                part.add(features[folds == fold], targets[folds == fold], weights[folds == fold])
        margin = EXACT_MARGIN if exact and not design.plan.square_root else RANGE_MARGIN
        self.bounds = widened(extremes_of(np.vstack(extremes or [np.zeros(channels)])), margin)
        self.rows = sum(part.weight for part in self._parts)

    def ridges(self, for_each_row: Iterable[float]) -> list[float]:
        given = self._search.settings.ridge
        return [float(max(self.rows, 1) * each) for each in for_each_row] if given is None else [given]

    def readouts(self, ridges: Sequence[float], without: int | None = None) -> list[Linear]:
        """For each ridge, the readout that learns from all the folds, or from all but one."""
        parts = [part for fold, part in enumerate(self._parts) if fold != without]
        solved = map(reduce(type(parts[0]).merged, parts).solve, ridges)
        return [replace(linear, weights=linear.weights + self._baseline) for linear in solved]

    def held_out(self, steps: Integers, horizon: int, ridges: Sequence[float]) -> Floats:
        """(ridges, steps, horizon, channels): forecasts by readouts that never saw their origin's fold."""
        design, folds = self.design, self._search.folds[steps]
        origins = design.origins(self._search.timeline, steps, horizon)
        forecasts = np.empty((len(ridges), len(steps), horizon, self._search.timeline.values.channels))
        for fold in np.unique(folds):
            own = origins.select(np.resize(folds == fold, len(origins)))
            found, _ = design.forecast(own, self.bounds, self.readouts(ridges, fold))
            forecasts[:, folds == fold] = found[:, :, :horizon]
        return design.warp.undo(forecasts)

    def _rows(self) -> Iterator[tuple[Integers, Floats, Floats, Floats]]:
        """The rows whose origin and targets were observed, in blocks: folds, features, targets and weights.

        With jitter, noisy copies of the series teach the readout to steer back to the clean series.
        """
        design, plan, search = self.design, self.design.plan, self._search
        clean, truth = design.prepare(search.timeline), design.prepare(search.observed)
        lengths = np.repeat(clean.lengths, clean.lengths)
        generator = np.random.default_rng(search.settings.seed)
        warm_up = np.minimum(max(plan.lags - 1, WASHOUT if design.stack.layers else 0), lengths // 4)
        is_warm, copies = clean.values.times >= warm_up, 1 + JITTERED_COPIES * bool(plan.jitter)
        for copy in range(copies):
            read = clean.with_values(generator.normal(clean.values.values, plan.jitter)) if copy else clean
            blocks = design.stack.sweep(design.drive(read), noisy=True, other_columns=sum(design.shape))
            for steps, states in blocks:
                recent = read.behind(steps, plan.lags)
                targets = (truth.targets(steps, plan.reach) - design.level(recent)).reshape(len(steps), -1)
                features = design.features(states, recent, read.inputs(steps, plan.reach))
                if (kept := is_warm[steps] & np.isfinite(targets).all(axis=1)).any():
                    folds = search.folds[steps[kept] % len(search.folds)]
                    yield folds, features[kept], targets[kept], np.full(len(folds), 1 / copies)


def run_loss(errors: Floats) -> Floats:
    """For each channel, the loss of free runs with these (origins, steps, channels) standardised errors.

    It is the share of steps at which a run is no longer valid, averaged over all thresholds up to 1. Past
    that error every forecast is equally wrong, so a flat line gains nothing there. NaN errors do not count.
    """
    lost = np.minimum(np.fmax.accumulate(np.abs(errors), axis=1), 1) ** THRESHOLD_POWER
    known = ~np.isnan(errors)
    return np.asarray(lost.sum(axis=(0, 1), where=known) / np.maximum(known.sum(axis=(0, 1)), 1))


def _skewed(values: Floats) -> Booleans:
    return np.asarray((fit_scaler(values).apply(values) ** 3).mean(axis=0) > SKEWED)
