"""The forecaster's head of lags: readouts of the latest values and, perhaps, of a `tanh` reservoir."""

from dataclasses import dataclass, replace

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.core.scaler import Scaler
from echowell.core.stack import warn_if_clipped
from echowell.engine import Batch, Origins
from echowell.errors import EchowellError
from echowell.forecast.lags.design import Design
from echowell.forecast.timeline import Timeline, means_of
from echowell.readout.linear import Linear

QUANTILES = 201
LEAST_SCALE = 1e-6
# The share of a committee's forecasts that is dropped at each end, which removes loops that ran away.
TRIMMED = 0.2


@dataclass(frozen=True)
class Scaling:
    """Standardises values and inputs: first each series by itself, if `own`, and then all together."""

    columns: Integers
    """The channels that the head reads and forecasts."""
    own: bool
    values: Scaler
    inputs: Scaler

    def own_scales(self, seen: Timeline) -> Floats:
        """(2, series, columns + inputs): each series' centres, and then its spreads."""
        scales = np.zeros((2, len(seen.values), len(self.columns) + seen.known.channels))
        if self.own:
            values, known = seen.select(self.columns).values, seen.known
            scales[0] = np.hstack([means_of(values, values.values), means_of(known, known.values)])
            departures = values.values - np.repeat(scales[0, :, : values.channels], values.lengths, axis=0)
            largest = np.maximum.reduceat(np.abs(known.values), known.offsets[:-1])
            scales[1] = np.hstack([np.sqrt(means_of(values, departures**2)), largest])
        scales[1] = np.where(scales[1] > 1e-12 * np.abs(scales[0]), scales[1], np.abs(scales[0]))
        scales[1][scales[1] == 0] = 1
        return scales

    def apply(self, raw: Timeline, own_scales: Floats) -> Timeline:
        def scaled(batch: Batch, scales: Floats, scaler: Scaler) -> Batch:
            centres, spreads = np.repeat(scales, batch.lengths, axis=1) if self.own else (0, 1)
            return replace(batch, values=scaler.apply((batch.values - centres) / spreads))

        of_values, of_inputs = np.split(own_scales, [len(self.columns)], axis=2)
        values = scaled(raw.select(self.columns).values, of_values, self.values)
        return Timeline(values, scaled(raw.known, of_inputs, self.inputs))

    def undo(self, values: Floats, own_scales: Floats) -> Floats:
        """`values` is (..., origins, horizon, columns), and `own_scales` has a row for each origin."""
        centres, spreads = own_scales[:, :, None, : len(self.columns)]
        return np.asarray(self.values.undo(values) * spreads + centres)


@dataclass(frozen=True)
class LagStarts:
    """The head's state at the origins of some forecasts."""

    state: Floats
    recent: Floats
    """(origins, lags, channels): the latest values, as in `Origins`."""
    own_scales: Floats
    """(2, origins, columns + inputs)."""
    margin_scales: Floats
    """(origins, 1, columns)."""


@dataclass(frozen=True)
class LagHead:
    scaling: Scaling
    design: Design
    readouts: list[Linear]
    ridge: float
    bounds: Floats
    margins: Floats | None
    """(QUANTILES, steps ahead, columns): evenly spaced quantiles of the absolute, warped residuals."""
    relative_margins: bool
    """Whether the margins are in units of each series' mean change in a step, as in a panel."""

    def starts(self, raw: Timeline, steps: Integers, seen: Timeline) -> LagStarts:
        """The state at ascending `steps`. Each series' scales are measured on its part in `seen`."""
        own, series = self.scaling.own_scales(seen), raw.locate(steps)[0]
        origins = self.design.origins(self.scaling.apply(raw, own), steps)
        scales = margin_scales(self.design, self.scaling.apply(seen, own), self.relative_margins)
        return LagStarts(origins.state, origins.recent, own[:, series], scales[series])

    def predict(
        self, starts: LagStarts, raw: Timeline, steps: Integers, horizon: int, levels: Floats
    ) -> Floats:
        """(levels, origins, horizon, columns): the quantiles at these levels."""
        parts = [self._offset(level, horizon, starts.margin_scales) for level in levels]
        design, columns = self.design, len(self.scaling.columns)
        centres, spreads = starts.own_scales[:, :, None, columns:]
        known = raw.inputs(steps, design.plan.run_for(horizon))
        known = self.scaling.inputs.apply((known - centres) / spreads)
        origins = Origins(starts.state, starts.recent, np.tile(known, (columns // design.channels, 1, 1)))
        forecasts, clipped = zip(*map(design.forecaster(origins, self.bounds), self.readouts), strict=True)
        warn_if_clipped(np.mean(clipped, axis=0) > 0.5)
        forecast = design.warp.apply(consensus(design.warp.undo(np.array(forecasts))))
        warped = np.array([forecast[:, :horizon] + part for part in parts])
        return self.scaling.undo(design.warp.undo(warped), starts.own_scales)

    def _offset(self, level: float, horizon: int, scales: Floats) -> Floats:
        """Beyond the steps whose errors were measured, margins grow like a random walk's."""
        if not (coverage := abs(2 * level - 1)):
            return np.zeros(1)
        if self.margins is None:
            raise EchowellError("the training series was too short for intervals: they need about 15 steps")
        place, ahead, measured = coverage * (QUANTILES - 1), np.arange(horizon), self.margins.shape[1]
        lower, upper = self.margins[int(np.floor(place))], self.margins[int(np.ceil(place))]
        margin = (lower + (upper - lower) * (place % 1))[np.minimum(ahead, measured - 1)]
        margin *= np.sqrt(np.maximum((ahead + 1) / measured, 1))[:, None]
        return np.asarray(np.sign(level - 0.5) * margin * scales)


def consensus(forecasts: Floats) -> Floats:
    """The trimmed mean of a committee's forecasts, which lie along the first axis."""
    cut = round(TRIMMED * len(forecasts))
    return np.asarray(np.sort(forecasts, axis=0)[cut : len(forecasts) - cut].mean(axis=0))


def margin_scales(design: Design, timeline: Timeline, relative: bool) -> Floats:
    """(series, 1, channels): each series' mean change in a step, once warped; or 1 if not `relative`."""
    batch = timeline.values
    if not relative:
        return np.ones((len(batch), 1, batch.channels))
    changes = np.abs(np.diff(design.warp.apply(batch.values), axis=0, prepend=0))
    changes[batch.offsets[:-1]] = 0
    return np.asarray(np.maximum(means_of(batch, changes), LEAST_SCALE)[:, None])
