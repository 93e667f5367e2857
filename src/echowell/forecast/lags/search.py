"""Settling a forecaster's "auto" settings by cross-validation on its training series.

First the best linear model is found, which is cheap. Then a reservoir is added to it, in each mode, and
is kept only if it does better on the folds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from echowell.checks import is_auto
from echowell.core.settings import ReservoirSetting, descend, first_layer, leaves_open
from echowell.errors import EchowellError
from echowell.forecast.lags.design import CLOSED_LOOP, DIRECT, MODES, Mode
from echowell.forecast.lags.folds import FOLDS, Candidate, Folds, Validation, draw_design, skewed
from echowell.forecast.timeline import Timeline
from echowell.reservoir.nvar import count_products

FEWEST_STEPS = 12
LONGEST_LAGS, FIRST_LAGS, FEW_LAGS = 512, 32, 4
MOST_LAG_FEATURES = 600
# Plans are judged on no more steps ahead than this, so that a long horizon does not make the fit long.
LONGEST_JUDGED = 200
JITTER = 0.02
DYNAMICS = {"leak_rate": (0.9, 0.3, 0.1), "input_scaling": (0.3, 0.1, 1.0)}
# The search uses a small reservoir, since the final reservoir's folds cost eight times as much.
SEARCH_UNITS, UNITS = 400, 1000
# Too few rows would favour few lags, and rows are cheap without a reservoir.
SEARCH_ROWS, LINEAR_SEARCH_ROWS = 15_000, 100_000
# Forecast values scored in each fold. A closed loop pays for each with a step of the reservoir.
SCORED_VALUES = {DIRECT: 200_000, CLOSED_LOOP: 10_000}
# A reservoir that starts this much worse than the best so far is not tuned further.
HOPELESS = 1.25
# A larger kind of model must cut the loss to this share, since folds of one period flatter it.
WORTHWHILE = 0.98
# A loss under this, in standardised units, may be held up by rounding alone.
NOISELESS = 1e-3
# With fewer steps to validate on, a reservoir would win by chance about half of the time.
FEWEST_STEPS_FOR_RESERVOIR = 100
# A series wanders if this share of its variance lies between the means of its fifths.
WANDERING = 0.25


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


def lag_options(settings: LagSettings, timeline: Timeline) -> list[int]:
    if settings.lags is not None:
        return [settings.lags]
    most = min(LONGEST_LAGS, max(2, int(np.median(timeline.values.lengths)) // 4))
    return sorted({min(2**power, most) for power in range(1, LONGEST_LAGS.bit_length())})


def choose_plan(settings: LagSettings, folds: Folds) -> Candidate:
    timeline = folds.timeline
    horizon, degree, ridge, seed = settings.horizon, settings.degree, settings.ridge, settings.seed
    modes, options = _modes(settings, timeline, horizon), _options(settings, timeline)
    if settings.mode != DIRECT:
        horizon = min(horizon, LONGEST_JUDGED, int(timeline.values.lengths.max()))
    all_lags = options["lags"]

    @cache
    def loss_on(plan: Candidate, values: int, most_rows: int) -> float:
        lagged = plan.lags * (1 if plan.shared else timeline.values.channels)
        if lagged + count_products(lagged, degree) > MOST_LAG_FEATURES:
            return np.inf
        rows = timeline.values.steps * (timeline.values.channels if plan.shared else 1)
        design = draw_design(plan, settings.reservoir, timeline, seed)
        validation = Validation(design, folds, seed, min(1, most_rows / rows), plan.exact)
        return validation.cross_validate(ridge, values).loss

    def loss(plan: Candidate) -> float:
        most_rows = SEARCH_ROWS if plan.has_reservoir else LINEAR_SEARCH_ROWS
        return loss_on(plan, SCORED_VALUES[plan.mode], most_rows)

    def common_loss(plan: Candidate) -> float:
        """The loss on the same origins and rows for every kind of model."""
        return loss_on(plan, min(SCORED_VALUES[mode] for mode in modes), SEARCH_ROWS)

    def tuned(plan: Candidate, *names: str) -> Candidate:
        return descend(plan, [(name, options[name]) for name in names], loss)

    usual = {name: values[0] for name, values in options.items()}
    usual["lags"] = min(all_lags, key=lambda lags: abs(lags - (FIRST_LAGS if degree == 1 else 1)))
    usual["jitter"] = _jitter(settings, modes[0])[0]
    start = Candidate(horizon, modes[0], degree=degree, has_reservoir=False, units=SEARCH_UNITS, **usual)
    linears = [tuned(replace(start, shared=shared), "lags", "detrend") for shared in options["shared"]]
    linear = tuned(_simplest(linears, loss), "lags", "square_root")
    options["lags"] = sorted({linear.lags, *(lags for lags in all_lags if lags == FEW_LAGS)})

    too_short = is_auto(settings.reservoir) and len(folds.eligible) < FEWEST_STEPS_FOR_RESERVOIR
    has_reservoir = first_layer(settings.reservoir) is not None and not too_short
    finalists = [linear] if is_auto(settings.reservoir) or not has_reservoir else []
    for mode in modes:
        options["jitter"] = _jitter(settings, mode)
        plan = replace(linear, mode=mode, has_reservoir=has_reservoir, jitter=options["jitter"][0])
        if has_reservoir:
            plan = min(plan, _for_chaos(plan, options), key=loss)
            if not finalists or common_loss(plan) < HOPELESS * min(map(common_loss, finalists)):
                plan = tuned(plan, "lags", "square_root", "jitter", "detrend", *DYNAMICS)
        finalists.append(plan)
    best = _simplest(finalists, common_loss)
    may_be_exact = best.has_reservoir and best.reach == 1 and not best.jitter and ridge is None
    if may_be_exact and loss(best) < NOISELESS:
        exact = tuned(replace(best, exact=True), "input_scaling")
        if loss(exact) < WORTHWHILE * loss(best):
            return exact  # More units would make it no more exact.
    return replace(best, units=UNITS)


def _simplest(plans: list[Candidate], loss: Callable[[Candidate], float]) -> Candidate:
    """The first plan, unless another is clearly better."""
    if len(set(plans)) == 1:
        return plans[0]
    rival = min(plans[1:], key=loss)
    return rival if loss(rival) < WORTHWHILE * loss(plans[0]) else plans[0]


def _for_chaos(plan: Candidate, options: dict[str, list[Any]]) -> Candidate:
    """The plan that suits a chaotic series. Changing one setting at a time would not reach it."""
    return replace(
        plan,
        lags=min(options["lags"]),
        detrend=min(options["detrend"]),
        shared=min(options["shared"]),
        square_root=max(options["square_root"]),
        jitter=max(options["jitter"]),
    )


def _modes(settings: LagSettings, timeline: Timeline, horizon: int) -> tuple[Mode, ...]:
    longest = int(timeline.values.lengths.max())
    if longest < FEWEST_STEPS:
        raise EchowellError(f"series has {longest} steps, and a forecaster needs at least {FEWEST_STEPS}")
    if settings.mode is None and horizon == 1:
        return (DIRECT,)
    if settings.mode is None:
        return MODES if 3 * min(horizon, LONGEST_JUDGED) <= longest else (CLOSED_LOOP,)
    if settings.mode == DIRECT and 2 * horizon > longest:
        raise EchowellError(
            f"series has {longest} steps, and direct mode needs twice the horizon of {horizon}: "
            "shorten the horizon, or use mode='closed_loop'"
        )
    return (settings.mode,)


def _wanders(timeline: Timeline) -> bool:
    between = total = np.zeros(timeline.values.channels)
    for values in timeline.values.sequences():
        parts = np.array_split(values - values.mean(axis=0), min(FOLDS, len(values)))
        between = between + sum(len(part) * part.mean(axis=0) ** 2 for part in parts)
        total = total + len(values) * values.var(axis=0)
    return bool((between > WANDERING * total).any())


def _jitter(settings: LagSettings, mode: str) -> list[float]:
    if settings.jitter is not None:
        return [settings.jitter]
    return [0.0, JITTER] if mode == CLOSED_LOOP else [0.0]


def _options(settings: LagSettings, timeline: Timeline) -> dict[str, list[Any]]:
    """The values to try for each setting, the usual one first."""
    options: dict[str, list[Any]] = {
        # Folds say little about how far the level will drift later: even a random walk seems to return to
        # its own mean. So detrending wins a tie, and has no rival where the level has already wandered.
        "detrend": [True] if _wanders(timeline) else [True, False],
        "shared": [True, False] if timeline.values.channels > 1 else [False],
        "square_root": [False, True] if skewed(timeline.values.values).any() else [False],
    }
    options |= {name: [given] for name in options if (given := getattr(settings, name)) is not None}
    for name, dynamics in DYNAMICS.items():
        options[name] = list(dynamics if leaves_open(settings.reservoir, name) else dynamics[:1])
    first = first_layer(settings.reservoir)
    if settings.shared is None and first is not None and first._is_per_channel:
        options["shared"] = [False]
    return options | {"lags": lag_options(settings, timeline)}
