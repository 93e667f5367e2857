"""A forecaster's fit from top to bottom: choose the plan and the ridge, measure the errors, and solve."""

import numpy as np

from echowell.arrays import Floats
from echowell.estimators.forecast.committee import committee
from echowell.estimators.forecast.cross_validation import Folds, Validation
from echowell.estimators.forecast.plan_search import SCORED_VALUES, ForecastSettings, choose_plan, lag_options
from echowell.estimators.forecast.training_rows import draw_design, loop_bounds, require_memory, training_rows
from echowell.estimators.scaling import fit_scaler
from echowell.estimators.series_input import Names
from echowell.estimators.stacking import planned_units
from echowell.models.forecast_design import CLOSED_LOOP
from echowell.models.forecast_layout import Layout
from echowell.models.forecast_model import QUANTILES, ForecastModel, end_of, scales_of, standardised
from echowell.models.timeline import Timeline
from echowell.readout.accumulators import GramAccumulator, accumulator_for
from echowell.runtime import progress

# Settings, the ridge and the intervals come from the latest steps; the readout is fitted on all.
VALIDATED_VALUES = 100_000
RESIDUAL_VALUES = 200_000
FEWEST_RESIDUALS = 5


def fit_forecaster(
    settings: ForecastSettings, raw: Timeline, layouts: list[Layout], many: bool, names: tuple[Names, Names]
) -> ForecastModel:
    """`layouts` and `many` are the form in which the series came; `names` are its columns and the inputs'."""
    ridge, seed, standardize = settings.ridge, settings.seed, settings.standardize
    require_memory(planned_units(settings.reservoir, 1), 1)  # Now, and not after the linear models.
    scalers = (
        fit_scaler(raw.values.values, standardize),
        fit_scaler(raw.known.values, standardize, mute_constants=True),
    )
    timeline = standardised(raw, *scalers)
    recent = timeline.tail(VALIDATED_VALUES // timeline.values.channels)
    folds = Folds.of(recent, lag_options(settings, recent)[-1])

    with progress.stage("Choosing settings"):
        plan = choose_plan(settings, folds)
        design = draw_design(plan, settings.reservoir, timeline, seed)
        validation = Validation(design, folds, seed)
        kind, by_committee = accumulator_for(ridge), ridge is None and plan.mode == CLOSED_LOOP
        if ridge is None:
            ridge = validation.cross_validate(None, SCORED_VALUES[plan.mode], refine=True).ridge
        relative = len(layouts) > 1
        scales = scales_of(design, recent, relative)[:, 0]
        margins = _margins(validation.rolling_residuals(ridge, RESIDUAL_VALUES, scales))

    statistics = kind.empty(*design.shape, intercept=True)
    runs = timeline.values.channels // design.channels
    with progress.stage("Fitting", timeline.values.steps * runs) as advance:
        for steps, features, targets, weight in training_rows(design, timeline, seed):
            statistics.add(features, targets, np.full(len(steps), weight))
            advance(len(steps) * weight)
    ending = end_of(design, timeline, layouts, many, relative)
    if by_committee and isinstance(statistics, GramAccumulator):
        readouts = committee(statistics, design.stack.units, ridge, seed)
    else:
        readouts = [statistics.solve(ridge)]
    bounds, length = loop_bounds(design, timeline), int(raw.values.lengths[0])
    return ForecastModel(*scalers, *names, design, readouts, ridge, bounds, margins, length, ending)


def _margins(residuals: Floats) -> Floats | None:
    if np.isfinite(residuals).sum(axis=0).min() < FEWEST_RESIDUALS:
        return None
    # Weibull's plotting positions give the promised coverage of a new residual, even from a few old ones.
    return np.nanquantile(np.abs(residuals), np.linspace(0, 1, QUANTILES), axis=0, method="weibull")
