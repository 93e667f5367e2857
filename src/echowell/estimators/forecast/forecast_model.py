"""A fitted forecaster."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from echowell import checks
from echowell.arrays import Floats
from echowell.engine import Batch, Origins
from echowell.errors import EchowellError
from echowell.estimators.base import given_ridge
from echowell.estimators.channel_names import Names
from echowell.estimators.forecast.committee import committee, consensus
from echowell.estimators.forecast.cross_validation import Folds, Validation
from echowell.estimators.forecast.design import CLOSED_LOOP, Design, require_memory
from echowell.estimators.forecast.forecast_layout import Layout
from echowell.estimators.forecast.plan_search import SCORED_VALUES, choose_plan, lag_options
from echowell.estimators.forecast.timeline import Timeline
from echowell.estimators.scaling import Scaler
from echowell.estimators.stepwise.step_model import warn_if_clipped
from echowell.readout.accumulators import GramAccumulator, accumulator_for
from echowell.readout.linear import Linear
from echowell.reservoir.stack import planned_units
from echowell.runtime import progress

# Settings, the ridge and the intervals come from the latest steps; the readout is fitted on all.
VALIDATED_VALUES = 100_000
RESIDUAL_VALUES = 200_000
FEWEST_RESIDUALS = 5
QUANTILES = 201
LEAST_SCALE = 1e-6


@dataclass(frozen=True)
class Ending:
    """What is needed to go on from the end of some series."""

    origins: Origins
    layouts: list[Layout]
    scales: Floats
    """(series, 1, channels): what the margins are multiplied by."""
    many: bool
    future_known: bool


@dataclass(frozen=True)
class ForecastModel:
    values: Scaler
    inputs: Scaler
    names: Names
    input_names: Names
    design: Design
    readouts: list[Linear]
    ridge: float
    bounds: Floats
    margins: Floats | None
    """(QUANTILES, horizon, channels): evenly spaced quantiles of the absolute, warped residuals."""
    trained_steps: int
    ending: Ending

    def __post_init__(self) -> None:
        if {linear.weights.shape for linear in self.readouts} != {self.design.shape}:
            raise EchowellError("the reservoir does not fit the readout")

    @classmethod
    def fit(
        cls, settings: Any, raw: Timeline, layouts: list[Layout], many: bool, names: tuple[Names, Names]
    ) -> Self:
        ridge, seed = given_ridge(settings.ridge), checks.seed(settings.random_state)
        standardize = checks.flag("standardize", settings.standardize)
        require_memory(planned_units(settings.reservoir, 1), 1)  # Now, and not after the linear models.
        scalers = (
            Scaler.fit(raw.values.values, standardize),
            Scaler.fit(raw.known.values, standardize, mute_constants=True),
        )
        timeline = standardised(raw, *scalers)
        recent = timeline.tail(VALIDATED_VALUES // timeline.values.channels)
        folds = Folds.of(recent, lag_options(settings, recent)[-1])

        with progress.stage("Choosing settings"):
            plan = choose_plan(settings, folds, ridge, seed)
            design = Design.draw(plan, settings.reservoir, timeline, seed)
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
            for steps, features, targets, weight in design.rows(timeline, seed):
                statistics.add(features, targets, np.full(len(steps), weight))
                advance(len(steps) * weight)
        ending = end_of(design, timeline, layouts, many, relative)
        if by_committee and isinstance(statistics, GramAccumulator):
            readouts = committee(statistics, design.stack.units, ridge, seed)
        else:
            readouts = [statistics.solve(ridge)]
        bounds, length = design.bounds(timeline), int(raw.values.lengths[0])
        return cls(*scalers, *names, design, readouts, ridge, bounds, margins, length, ending)

    @property
    def relative_margins(self) -> bool:
        """Learnt from many series, the margins are in units of each one's restlessness."""
        return len(self.ending.layouts) > 1

    def forecast(self, origins: Origins) -> Floats:
        """(origins, horizon, channels), warped."""
        forecasts, clipped = zip(*self.design.forecast(origins, self.readouts, self.bounds), strict=True)
        warn_if_clipped(np.mean(clipped, axis=0) > 0.5)
        if len(forecasts) == 1:
            return np.asarray(forecasts[0])
        warp = self.design.warp
        return warp.apply(consensus([warp.undo(each) for each in forecasts]))

    def margin(self, coverage: float) -> Floats:
        place = checks.number("coverage", coverage, most=1, above=True) * (QUANTILES - 1)
        if self.margins is None:
            raise EchowellError(
                "the training series was too short for intervals: they need about 15 steps, "
                "and more than three times the horizon"
            )
        lower, upper = self.margins[int(np.floor(place))], self.margins[int(np.ceil(place))]
        return np.asarray(lower + (upper - lower) * (place % 1))

    def in_units(self, warped: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.values.undo(self.design.warp.undo(warped))
        if not np.isfinite(values).all():
            raise EchowellError("the forecast overflowed: the history is far larger than the training series")
        return values


def standardised(raw: Timeline, values: Scaler, inputs: Scaler) -> Timeline:
    known: Batch = replace(raw.known, values=inputs.apply(raw.known.values))
    return replace(raw.with_values(values.apply(raw.values.values)), known=known)


def end_of(design: Design, timeline: Timeline, layouts: list[Layout], many: bool, relative: bool) -> Ending:
    spare = (timeline.known.lengths - timeline.values.lengths).min()
    origins = design.origins(timeline, timeline.values.offsets[1:] - 1)
    future_known = bool(not design.inputs or spare >= design.plan.horizon)
    return Ending(origins, layouts, scales_of(design, timeline, relative), many, future_known)


def scales_of(design: Design, timeline: Timeline, relative: bool) -> Floats:
    if not relative:
        return np.ones((len(timeline.values), 1, timeline.values.channels))
    warped = timeline.with_values(design.warp.apply(timeline.values.values))
    return np.asarray(np.maximum(warped.restlessness(), LEAST_SCALE)[:, None])


def _margins(residuals: Floats) -> Floats | None:
    if np.isfinite(residuals).sum(axis=0).min() < FEWEST_RESIDUALS:
        return None
    # Weibull's plotting positions give the promised coverage of a new residual, even from a few old ones.
    return np.nanquantile(np.abs(residuals), np.linspace(0, 1, QUANTILES), axis=0, method="weibull")
