"""Settling the lags' "auto" settings: one setting at a time, by forecasts of held-out folds."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np

from echowell.arrays import Booleans, Floats
from echowell.checks import is_auto
from echowell.core.scaler import Scaler, fit_scaler
from echowell.core.settings import (
    PASSTHROUGH,
    Dynamics,
    ReservoirSetting,
    descend,
    first_layer,
    leaves_open,
    planned_units,
)
from echowell.core.stack import Stack
from echowell.forecast.lags.design import CLOSED_LOOP, DIRECT, Design, Mode, Plan, Warp, square_root
from echowell.forecast.lags.trial import FOLDS, Folds, Trial
from echowell.reservoir.nvar import count_products
from echowell.runtime import limits

# Channels that show a system's whole state need no memory. With one channel, or with noise, the reservoir's
# memory has to stand in for the unseen state.
MEMORY_SETTINGS = "spectral_radius", "bias_scaling", "leak_rate", "input_scaling"
MEMORIES = [
    (0.9, 0.3, 0.9, 0.3),
    (0.0, 1.5, 1.0, 0.2),
    (0.0, 1.5, 1.0, 0.6),
    (0.3, 1.5, 1.0, 0.7),
    (0.9, 1.5, 0.5, 0.6),
    (1.3, 1.5, 0.25, 1.0),
]
UNITS, JITTER = (200, 1000), 0.02
LAGS, MOST_LAG_FEATURES = (1, 2, 8, 32, 128, 512), 600
# Ridges for each row. The smallest suit a simulation that is exact to many digits.
EXACT_RIDGES, NOISY_RIDGES = 10.0 ** -np.array([4, 6, 7.5, 9, 11, 13, 16, 20]), np.logspace(1, -8, 10)
# Finer ridges are then tried around the largest whose loss is within this factor of the least.
TIE, REFINEMENTS = 1.03, np.logspace(1.5, -1.5, 5)
# Candidates are judged in the later half of the folds, on this many forecasts in each, of this many steps.
FREE_RUNS, FREE_RUN_STEPS = 16, 60
# Thresholds of validity are spread evenly over this power of the error, so that small errors count too.
THRESHOLD_POWER = 0.3
NOISY_FORECASTS, LONGEST_JUDGED = 200, 200
# A channel is skewed above this skewness. It wanders if the means of its folds have this variance.
SKEWED, WANDERING = 0.5, 0.25
# The folds' statistics, those of the other folds, the total, and those that a solution needs.
GRAM_MATRICES = 12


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
    memory: tuple[float, ...] | None
    """One of `MEMORIES`, or None for no reservoir."""
    units: int


@dataclass(frozen=True)
class Search:
    settings: LagSettings
    folds: Folds
    deterministic: bool

    def best(self) -> tuple[Candidate, Floats]:
        """The best candidate, with or without a reservoir; and its ridges for each row, best first."""
        settings, options, losses = self.settings, self._options(), cache(self._losses)
        ridges = tuple(EXACT_RIDGES if self.deterministic else NOISY_RIDGES)

        def loss(candidate: Candidate) -> float:
            return float(losses(candidate, ridges).min())

        def tuned(start: Candidate, *names: str) -> Candidate:
            return descend(start, [(name, options[name]) for name in names], loss)

        usual = {name: values[0] for name, values in options.items()}
        start = Candidate(settings.horizon, degree=settings.degree, **usual)
        best = linear = tuned(
            replace(start, memory=None, lags=options["lags"][-1]), "detrend", "shared", "lags"
        )
        is_optional = is_auto(settings.reservoir)
        if first_layer(settings.reservoir) and (self.deterministic or not is_optional):
            best = start if self.deterministic else replace(linear, memory=start.memory)
            best = tuned(best, "square_root", "memory")
            best = min(linear, best, key=loss) if is_optional else best
        ridges = tuple(ridges[np.argmax(losses(best, ridges) <= TIE * loss(best))] * REFINEMENTS)
        best = tuned(best, "square_root", "jitter", *("lags", "units") * bool(best.memory))
        return best, np.take(ridges, losses(best, ridges).argsort(kind="stable"))

    def trial(self, candidate: Candidate) -> Trial:
        """Draw the candidate's reservoir, and read the folds with it."""
        settings, timeline, values = self.settings, self.folds.timeline, self.folds.timeline.values.values
        # Asked for outright, the square root applies even where nothing is skewed.
        applies = (self._skewed | ~self._skewed.any()) & candidate.square_root
        before = Scaler(values.min(axis=0), fit_scaler(values).spread)
        warp = Warp(applies, before, fit_scaler(square_root(before.apply(values))))
        plan = Plan(**{field.name: getattr(candidate, field.name) for field in fields(Plan)})
        design = Design(plan, warp, Stack((), 0), timeline.known.channels)
        setting, (features, outputs) = settings.reservoir if candidate.memory else PASSTHROUGH, design.shape
        require_memory(planned_units(setting, candidate.units) + features, outputs)
        radius, bias, *dynamics = candidate.memory or MEMORIES[0]
        usual = {"units": candidate.units, "spectral_radius": radius, "bias_scaling": bias}
        stack = Dynamics(*dynamics).draw(
            setting, design.drive(design.prepare(timeline)), settings.seed, **usual
        )
        is_exact = self.deterministic and settings.ridge is None
        return Trial(replace(design, stack=stack), self.folds, is_exact, settings.ridge, settings.seed)

    def ridges(self, trial: Trial, for_each_row: Iterable[float]) -> list[float]:
        given = self.settings.ridge
        return [float(max(trial.rows, 1) * each) for each in for_each_row] if given is None else [given]

    def _losses(self, candidate: Candidate, ridges: tuple[float, ...]) -> Floats:
        """The held-out loss at each ridge. A deterministic series is judged alike whatever the horizon."""
        lagged = candidate.lags * (1 if candidate.shared else self.folds.timeline.values.channels)
        if lagged + count_products(lagged, candidate.degree) > MOST_LAG_FEATURES:
            return np.array([np.inf])
        trial, is_free = self.trial(candidate), self.deterministic and candidate.mode == CLOSED_LOOP
        steps = self.folds.origins(FREE_RUNS if is_free else NOISY_FORECASTS, first_fold=FOLDS // 2)
        horizon = FREE_RUN_STEPS if is_free else min(candidate.horizon, LONGEST_JUDGED)
        actuals = self.folds.observed.targets(steps, horizon)
        if not (trial.rows and np.isfinite(actuals).any()):
            return np.array([np.inf])
        errors = trial.held_out(steps, horizon, self.ridges(trial, ridges)) - actuals
        return np.array([run_loss(each) if is_free else np.sqrt(np.nanmean(each**2)) for each in errors])

    @property
    def _skewed(self) -> Booleans:
        values = self.folds.timeline.values.values
        return np.asarray((fit_scaler(values).apply(values) ** 3).mean(axis=0) > SKEWED)

    def _options(self) -> dict[str, list[Any]]:
        """The values to try for each setting, the usual one first."""
        settings, batch, of_step = self.settings, self.folds.timeline.values, self.folds.of_step
        length, layer = int(np.median(batch.lengths)), first_layer(settings.reservoir)
        means = [batch.values[of_step == fold].mean(axis=0) for fold in np.unique(of_step)]
        # Even a random walk seems to return to its mean within the folds, so they cannot judge detrending.
        wanders = (np.var(means, axis=0) > WANDERING * batch.values.var(axis=0)).any()
        is_open = any(leaves_open(settings.reservoir, name) for name in MEMORY_SETTINGS)
        may_share = batch.channels > 1 and not (layer and layer._is_per_channel)
        options: dict[str, list[Any]] = {
            "mode": [CLOSED_LOOP if self.deterministic or 3 * settings.horizon > length else DIRECT],
            "lags": sorted(
                {min(lags, max(2, length // 4)) for lags in LAGS[: 3 if self.deterministic else None]}
            ),
            "detrend": [False, True] if self.deterministic else [True, False][: 2 - wanders],
            "shared": [False, True][: 1 + may_share],
            "square_root": [False, True][: 1 + self._skewed.any()],
            "jitter": [0.0, JITTER][: 1 + (self.deterministic and settings.mode != DIRECT)],
        }
        options |= {name: [given] for name in options if (given := getattr(settings, name)) is not None}
        return options | {
            "memory": MEMORIES if is_open else MEMORIES[:1],
            "units": [each for each in UNITS if each <= max(batch.steps, UNITS[0])],
        }


def run_loss(errors: Floats) -> float:
    """The loss of free runs, from their (origins, steps, channels) errors in standard deviations.

    It is the share of steps at which a run is no longer valid, averaged over all thresholds up to 1. Past
    that error every forecast is equally wrong, so a flat line gains nothing there. NaN errors do not count.
    """
    distances = np.sqrt(np.square(errors).mean(axis=2))
    worst = np.fmax.accumulate(distances, axis=1)[~np.isnan(distances)]
    return float(np.mean(np.minimum(worst, 1) ** THRESHOLD_POWER))


def require_memory(features: int, outputs: int) -> None:
    fix = "use fewer units or lags, a shorter horizon, or shared=True"
    limits.require_statistics_memory(features, outputs, GRAM_MATRICES, fix)
