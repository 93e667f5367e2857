"""Fitting the head of lags: choose its plan and ridge, measure its errors on later stretches, and solve."""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from echowell.arrays import Floats, Integers
from echowell.core.scaler import Scaler, fit_scaler
from echowell.core.settings import planned_units
from echowell.errors import EchowellError
from echowell.forecast.lags.design import CLOSED_LOOP, Design
from echowell.forecast.lags.folds import (
    Folds,
    Validation,
    draw_design,
    loop_bounds,
    require_memory,
    training_rows,
)
from echowell.forecast.lags.head import QUANTILES, LagHead, Scaling, margin_scales
from echowell.forecast.lags.search import SCORED_VALUES, LagSettings, choose_plan, lag_options
from echowell.forecast.timeline import Timeline
from echowell.readout.accumulators import GramAccumulator, QRAccumulator, accumulator_for
from echowell.readout.algebra import solve_shifted
from echowell.readout.linear import Linear
from echowell.runtime import progress

# Settings, the ridge and the intervals come from the latest steps. The readout is fitted on all the steps
# of one series, and on a sample of a large panel's series.
VALIDATED_VALUES, MOST_PANEL_STEPS = 100_000, 1_000_000
RESIDUAL_VALUES = 200_000
FEWEST_RESIDUALS = 5
# Runs of one system keep a common scale, since its dynamics depend on the values themselves. Series get
# their own if their spreads differ by this factor, or their means by more than the least spread.
UNLIKE = 1.5
# A committee's readouts, the units that each reads, and how many decades their ridges reach from the best.
MEMBERS, MEMBER_UNITS, MEMBER_DECADES = 15, 400, 1.5
# The quick regression that screens the columns: its lags, its latest steps, and the most columns to screen.
SCREEN_LAGS, SCREEN_STEPS, MOST_SCREENED = 8, 5000, 32
# A column is learnable if that regression cuts the squared error to this share.
WORTHWHILE = 0.9


class LagTrial:
    """A head with its settings chosen and its errors known. Solving it is left until it has won a share.

    Attributes:
        recent: The latest part of the filled timeline, in the user's units.
        observed: The same part, with NaN in its gaps.
        steps: The ascending origins in `recent` of `forecasts`, each made by a readout of earlier stretches.
    """

    def __init__(self, settings: LagSettings, raw: Timeline, observed: Timeline, columns: Integers) -> None:
        require_memory(planned_units(settings.reservoir, 1), 1)  # Now, and not after the linear models.
        if len(raw.values) > 1:
            raw, observed = raw.tail(MOST_PANEL_STEPS), observed.tail(MOST_PANEL_STEPS)
        self.recent, self.observed = (each.tail(VALIDATED_VALUES // len(columns)) for each in (raw, observed))
        scaling = _scaling(raw, columns, settings.standardize)
        self._timeline, own = scaling.apply(raw, scaling.own_scales(raw)), scaling.own_scales(self.recent)
        self._settings, self._all_observed = settings, observed.select(columns)
        recent, relative = scaling.apply(self.recent, own), len(raw.values) > 1
        folds = Folds.of(recent, scaling.apply(self.observed, own), lag_options(settings, recent)[-1])

        with progress.stage("Choosing settings"):
            plan = choose_plan(settings, folds)
            design = draw_design(plan, settings.reservoir, self._timeline, settings.seed)
            validation, ridge = Validation(design, folds, settings.seed, exact=plan.exact), settings.ridge
            self._kind = QRAccumulator if plan.exact else accumulator_for(settings.ridge)
            if ridge is None:
                ridge = validation.cross_validate(None, SCORED_VALUES[plan.mode], refine=True).ridge
            horizon = max(1, min(settings.horizon, int(recent.values.lengths.max()) // 3))
            self.steps, warped = validation.rolling_forecasts(ridge, RESIDUAL_VALUES, horizon)
        series = recent.locate(self.steps)[0]
        self.forecasts = scaling.undo(design.warp.undo(warped), own[:, series])
        residuals = design.warp.apply(folds.observed.targets(self.steps, horizon)) - warped
        margins = _margins(residuals / margin_scales(design, recent, relative)[series])
        bounds = loop_bounds(design, self._timeline)
        self.head = LagHead(scaling, design, [], ridge, bounds, margins, relative)

    def solved(self) -> LagHead:
        design, ridge, timeline, settings = self.head.design, self.head.ridge, self._timeline, self._settings
        statistics = self._kind.empty(*design.shape, intercept=True)
        runs = timeline.values.channels // design.channels
        with progress.stage("Fitting", timeline.values.steps * runs) as advance:
            rows = training_rows(design, timeline, self._all_observed, settings.seed)
            for steps, features, targets, weight in rows:
                statistics.add(features, targets, np.full(len(steps), weight))
                advance(len(steps) * weight)
        if not statistics.weight:
            raise EchowellError(
                f"series has no {design.plan.reach + 1} steps in a row without a gap for the lags to learn "
                "from: use mode='closed_loop' and shared=True, or leave the lags' settings at 'auto'"
            )
        is_loop = design.plan.mode == CLOSED_LOOP
        if is_loop and settings.ridge is None and isinstance(statistics, GramAccumulator):
            return replace(self.head, readouts=committee(statistics, design, ridge, settings.seed))
        return replace(self.head, readouts=[statistics.solve(ridge)])


def _scaling(raw: Timeline, columns: Integers, standardize: bool) -> Scaling:
    values, inputs = (Scaler(np.zeros(count), np.ones(count)) for count in (len(columns), raw.known.channels))
    scaling = Scaling(columns, standardize and len(raw.values) > 1, values, inputs)
    means, spreads = scaling.own_scales(raw)[..., : len(columns)]
    least = spreads.min(axis=0)
    unlike = (spreads.max(axis=0) > UNLIKE * least) | (np.ptp(means, axis=0) > least)
    scaling = replace(scaling, own=bool(unlike.any()))
    own = scaling.apply(raw, scaling.own_scales(raw))
    values = fit_scaler(own.values.values, standardize)
    inputs = fit_scaler(own.known.values, standardize, mute_constants=True)
    return replace(scaling, values=values, inputs=inputs)


def _margins(residuals: Floats) -> Floats | None:
    """`LagHead.margins`, for the steps ahead with enough residuals. Margins never shrink further ahead."""
    residuals = residuals[:, np.isfinite(residuals).sum(axis=0).min(axis=1) >= FEWEST_RESIDUALS]
    if not residuals.size:
        return None
    # Weibull's plotting positions give the promised coverage of a new residual, even from a few residuals.
    margins = np.nanquantile(np.abs(residuals), np.linspace(0, 1, QUANTILES), axis=0, method="weibull")
    return np.apply_along_axis(lambda margin: isotonic_regression(margin).x, 1, margins)


def committee(statistics: GramAccumulator, design: Design, ridge: float, seed: int) -> list[Linear]:
    """Readouts for several closed loops. Each reads a random choice of the units, and all other features.

    Folds say little about a free run's best ridge, and where chaos makes a forecast uncertain, the loops go
    different ways. Their mean is more accurate than a single loop, and trimming it drops runaways.
    """
    units, lowest = design.stack.units, 0 if design.plan.feeds_back_products else -MEMBER_DECADES
    generator, (gram, cross) = np.random.default_rng(seed), statistics.normal_equations()
    share = min(1, MEMBER_UNITS / max(units, 1))
    readouts = []
    for factor in np.logspace(lowest, MEMBER_DECADES, MEMBERS):
        read = np.r_[np.sort(generator.permutation(units)[:MEMBER_UNITS]), units : len(gram)]
        weights = np.zeros(cross.shape)
        weights[read] = solve_shifted(gram[np.ix_(read, read)], cross[read], ridge * factor * share)
        readouts.append(statistics.linear(weights))
    return readouts


def learnable_columns(timeline: Timeline, observed: Timeline) -> Integers:
    """The columns for the lags. Left out are constants, and noise or random walks that help no column."""
    recent = timeline.tail(SCREEN_STEPS)
    varied, steps = np.flatnonzero(np.ptp(recent.values.values, axis=0)), np.arange(recent.values.steps)
    is_observed = np.isfinite(observed.tail(SCREEN_STEPS).behind(steps, 2)[..., varied]).all(axis=(1, 2))
    steps = steps[is_observed & (recent.values.times >= SCREEN_LAGS)]
    if not 1 < len(varied) <= MOST_SCREENED or len(steps) < 5 * SCREEN_LAGS:
        return varied
    windows = recent.behind(steps, SCREEN_LAGS + 1)[..., varied].transpose(2, 0, 1)
    windows = windows - windows.mean(axis=(1, 2), keepdims=True)
    windows /= np.abs(windows).max(axis=(1, 2), keepdims=True) + np.finfo(float).tiny
    pasts, targets = np.dstack([windows[..., :-1], windows[..., -2:-1] ** 2]), windows[..., -1]
    inputs = recent.inputs(steps, 0)[:, 0]
    errors = np.array([_error(target, past, inputs) for past, target in zip(pasts, targets, strict=True)])
    naive_errors = np.minimum(targets.var(axis=1), (targets - windows[..., -2]).var(axis=1))

    def helps_another(past: Floats) -> bool:
        others = zip(targets, pasts, errors, strict=True)
        return any(_error(target, own, inputs, past) < WORTHWHILE * error for target, own, error in others)

    learnable = errors < WORTHWHILE * naive_errors
    kept = [alone or helps_another(past) for alone, past in zip(learnable, pasts, strict=True)]
    return varied[kept] if any(kept) else varied


def _error(targets: Floats, *features: Floats) -> float:
    """The mean squared error that a regression would have on new rows, by generalised cross-validation."""
    rows = np.column_stack([*features, np.ones(len(targets))])
    residuals = targets - rows @ np.linalg.lstsq(rows, targets)[0]
    return float(np.square(residuals).mean() / max(1 - rows.shape[1] / len(rows), 0.01) ** 2) + 1e-20
