"""Settling the lags' "auto" settings: one setting at a time, by forecasts of held-out folds."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np

from echowell.arrays import Booleans, Floats
from echowell.checks import is_auto
from echowell.core.scaler import Scaler, fit_scaler
from echowell.core.settings import Dynamics, ReservoirSetting, descend, first_layer, planned_units
from echowell.core.stack import Stack
from echowell.forecast.lags.design import CLOSED_LOOP, DIRECT, Design, Mode, Plan, Warp, square_root
from echowell.forecast.lags.trial import FOLDS, Trial, sample_origins
from echowell.forecast.timeline import Timeline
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


@dataclass(frozen=True)
class LagSettings:
    """The checked settings of a `Forecaster`, which explains them. None is a setting that is to be chosen."""

    horizon: int
    mode: Mode | None
    reservoir: ReservoirSetting
    lags: int | None
    degree: int
    detrend: bool | None
    shared: bool | None
    square_root: bool | None
    jitter: float | None
    standardize: bool
    ridge: float | None
    seed: int

    @property
    def are_given(self) -> bool:
        """Whether any setting asks for a particular head of lags."""
        given = self.mode, self.lags, self.detrend, self.shared, self.square_root, self.jitter, self.ridge
        is_plain = self.degree == 1 and self.standardize and is_auto(self.reservoir)
        return not is_plain or any(each is not None for each in given)


@dataclass(frozen=True)
class Candidate(Plan):
    dynamics: tuple[float, ...] | None
    """One of `MEMORY` or `NO_MEMORY`, or None for no reservoir."""
    units: int


@dataclass(frozen=True)
class Search:
    settings: LagSettings
    timeline: Timeline
    observed: Timeline
    deterministic: bool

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

    def trial(self, candidate: Candidate) -> Trial:
        """Draw the candidate's reservoir, and read the timeline with it."""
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
        if candidate.dynamics:
            radius, bias, leak, scaling = candidate.dynamics
            usual = {"units": candidate.units, "spectral_radius": radius, "bias_scaling": bias}
            drive = design.drive(design.prepare(timeline))
            stack = Dynamics(leak, scaling).draw(settings.reservoir, drive, settings.seed, **usual)
            design = replace(design, stack=stack)
        is_exact = self.deterministic and settings.ridge is None
        return Trial(design, timeline, self.observed, is_exact, settings.ridge, settings.seed)

    def ridges(self, trial: Trial, for_each_row: Iterable[float]) -> list[float]:
        given = self.settings.ridge
        return [float(max(trial.rows, 1) * each) for each in for_each_row] if given is None else [given]

    def _losses(self, candidate: Candidate, ridges: tuple[float, ...]) -> Floats:
        """The held-out loss at each ridge. A deterministic series is judged alike whatever the horizon."""
        channels, settings = self.timeline.values.channels, self.settings
        lagged = candidate.lags * (1 if candidate.shared else channels)
        is_wide = lagged + count_products(lagged, candidate.degree) > MOST_LAG_FEATURES
        is_free = self.deterministic and candidate.mode == CLOSED_LOOP
        horizon = FREE_RUN_STEPS if is_free else min(candidate.horizon, LONGEST_JUDGED)
        count = FREE_RUNS if is_free else max(FREE_RUNS, NOISY_VALUES // (horizon * channels))
        actuals = self.observed.targets(steps := sample_origins(self.observed, count, FOLDS // 2), horizon)
        if (is_wide and candidate.lags > 1 and settings.lags is None) or np.isnan(actuals).all():
            return np.array([np.inf])
        trial = self.trial(candidate)
        errors = trial.held_out(steps, horizon, self.ridges(trial, ridges)) - actuals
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
            "jitter": [0.0, JITTER if exact and settings.mode != DIRECT else 0.0],
            "dynamics": [*MEMORY, *NO_MEMORY] if is_open else [MEMORY[0]],
            "units": [units for units in UNITS if units <= max(batch.steps, UNITS[0])],
        }
        given = {name: [value] for name in options if (value := getattr(settings, name, None)) is not None}
        return options | given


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
