"""A fitted forecaster."""

from dataclasses import dataclass, replace

import numpy as np

from echowell import checks
from echowell.arrays import Floats
from echowell.engine import Batch, Origins
from echowell.errors import EchowellError
from echowell.models.forecast_design import Design
from echowell.models.forecast_layout import Layout
from echowell.models.scaler import Scaler
from echowell.models.step_model import warn_if_clipped
from echowell.models.timeline import Timeline
from echowell.readout.linear import Linear

QUANTILES = 201
LEAST_SCALE = 1e-6
# The share of a committee's forecasts that is dropped at each end, which removes loops that ran away.
TRIMMED = 0.2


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
    names: tuple[str, ...] | None
    input_names: tuple[str, ...] | None
    design: Design
    readouts: list[Linear]
    ridge: float
    bounds: Floats
    margins: Floats | None
    """(QUANTILES, horizon, channels): evenly spaced quantiles of the absolute, warped residuals."""
    trained_steps: int
    ending: Ending

    @property
    def relative_margins(self) -> bool:
        """Whether the margins are in units of each series' mean change in a step, as they are for many."""
        return len(self.ending.layouts) > 1

    def forecast(self, origins: Origins) -> Floats:
        """(origins, horizon, channels), warped."""
        forecasts, clipped = zip(
            *map(self.design.forecaster(origins, self.bounds), self.readouts), strict=True
        )
        warn_if_clipped(np.mean(clipped, axis=0) > 0.5)
        if len(forecasts) == 1:
            return np.asarray(forecasts[0])
        ordered, cut = (
            np.sort(self.design.warp.undo(np.array(forecasts)), axis=0),
            int(TRIMMED * len(forecasts)),
        )
        return self.design.warp.apply(ordered[cut : len(ordered) - cut].mean(axis=0))

    def margin(self, coverage: float) -> Floats:
        """(horizon, channels): half the width of the interval, warped."""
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
