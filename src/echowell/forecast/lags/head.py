"""The forecaster's head of lags: readouts of the latest values and, perhaps, of a `tanh` reservoir.

At step t the level is the mean of the latest lags if the plan detrends, and otherwise 0. Then:

    the reservoir's input   y(t) - level, and the known inputs of t + 1
    the features            its state, the lags - level, the known inputs from t on, products of lags
    the targets             y(t + 1) - level, and in direct mode so on up to the horizon
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy.ndimage import uniform_filter1d

from echowell import engine
from echowell.arrays import Booleans, Floats, Integers
from echowell.core.scaler import Scaler
from echowell.core.stack import Stack, warn_if_clipped
from echowell.engine import Batch, Loop, Origins, Request
from echowell.errors import EchowellError
from echowell.forecast.timeline import Timeline, means_of
from echowell.readout.linear import Linear
from echowell.reservoir import nvar

Mode = Literal["direct", "closed_loop"]
DIRECT: Mode = "direct"
CLOSED_LOOP: Mode = "closed_loop"
MODES = DIRECT, CLOSED_LOOP
# A lag is divided by its age to this power, so that the ridge shrinks old lags more than recent lags.
LAG_DECAY = 0.5
# Added under the square root, in standard deviations. It bounds the slope at the floor.
OFFSET = 0.05
QUANTILES = 201
LEAST_SCALE = 1e-6
# The share of a committee's forecasts that is dropped at each end, which removes loops that ran away.
TRIMMED = 0.2


@dataclass(frozen=True)
class Warp:
    """A square root for channels with a floor and tall peaks, such as counts and intensities.

    It spreads out the values near the floor, where such a series decides what it does next. The floor is the
    least value seen, so units do not matter. Below the floor, the warp goes on as a straight line.
    """

    applies: Booleans
    before: Scaler
    after: Scaler

    def apply(self, values: Floats) -> Floats:
        return np.where(self.applies, self.after.apply(square_root(self.before.apply(values))), values)

    def undo(self, values: Floats) -> Floats:
        roots = self.after.undo(values)
        heights = np.maximum(roots, 0) ** 2 + 2 * np.sqrt(OFFSET) * roots
        return np.where(self.applies, self.before.undo(heights), values)


def square_root(heights: Floats) -> Floats:
    """The warp of heights above the floor, which are in standard deviations."""
    floor = np.sqrt(OFFSET)
    return np.asarray(np.sqrt(np.maximum(heights, 0) + OFFSET) - floor + np.minimum(heights, 0) / (2 * floor))


@dataclass(frozen=True)
class Plan:
    """A forecaster's settings with nothing left at "auto". `Forecaster` explains them."""

    horizon: int
    mode: Mode
    lags: int
    degree: int
    detrend: bool
    shared: bool
    square_root: bool
    jitter: float

    @property
    def reach(self) -> int:
        """The steps that one application of the readout forecasts."""
        return self.horizon if self.mode == DIRECT else 1

    def run_for(self, steps: int) -> int:
        """`steps`, rounded up to whole applications of the readout. Inputs are read that far."""
        return -(-steps // self.reach) * self.reach


@dataclass(frozen=True)
class Design:
    """What the readout sees, and how a forecast is made from it."""

    plan: Plan
    warp: Warp
    stack: Stack
    inputs: int
    """How many inputs are known in advance."""

    @property
    def channels(self) -> int:
        """The channels that the readout takes together."""
        return 1 if self.plan.shared else len(self.warp.applies)

    @cached_property
    def factors(self) -> Integers:
        return nvar.factors(self.plan.lags * self.channels, self.plan.degree)

    @property
    def _lag_weights(self) -> Floats:
        return np.repeat(np.arange(self.plan.lags, 0, -1.0) ** -LAG_DECAY, self.channels)

    @property
    def shape(self) -> tuple[int, int]:
        """The readout's features and outputs."""
        others = self.plan.lags * self.channels + (self.plan.reach + 1) * self.inputs + len(self.factors)
        return self.stack.units + others, self.plan.reach * self.channels

    def origins(self, timeline: Timeline, steps: Integers, horizon: int = 1) -> Origins:
        """The origins at ascending `steps`. Each has the reservoir's state from the step before."""
        prepared = self.prepare(timeline)
        runs = timeline.steps_by_channel(steps) if self.plan.shared else steps
        state = np.zeros((len(runs), self.stack.units))
        if self.stack.layers:
            started = prepared.locate(runs)[1] > 0
            keep = np.zeros(prepared.values.steps, bool)
            keep[runs[started] - 1] = True
            state[started] = engine.run(self.stack.network, self.drive(prepared), Request(keep=keep)).kept
        known = prepared.inputs(runs, self.plan.run_for(horizon))
        return Origins(state, prepared.behind(runs, self.plan.lags), known)

    def forecast(self, origins: Origins, bounds: Floats, readouts: list[Linear]) -> tuple[Floats, Booleans]:
        """Each readout's forecasts from these origins, as far as their inputs go.

        Returns (readouts, origins, horizon, channels), still warped, and where most loops met `bounds`.
        """
        horizon, clipped = origins.known.shape[1] - 1, np.zeros(0, bool)
        if self.plan.mode == CLOSED_LOOP or self.plan.reach == 1 < horizon:
            known = np.concatenate([origins.known[:, :-1], origins.known[:, 1:]], axis=2)
            start = Origins(self.stack.padded(origins.state), origins.recent, known)
            runs = [engine.generate(self.stack.network, self.loop(each, bounds), start) for each in readouts]
            found, clipped = [run.outputs for run in runs], np.mean([run.clipped for run in runs], 0) > 0.5
        else:
            state = self._driven(origins.state, origins.recent, origins.known[:, 1:2])
            found = [self._direct(state, origins.recent, origins.known, each) for each in readouts]
        if self.plan.shared:  # Undo `by_channel`.
            found = [each.reshape(len(self.warp.applies), -1, horizon).transpose(1, 2, 0) for each in found]
        return np.array(found), clipped

    def _direct(self, state: Floats, recent: Floats, known: Floats, linear: Linear) -> Floats:
        """A direct readout goes beyond its reach by taking its forecast for the truth, and starting again."""
        reach, blocks = self.plan.reach, list[Floats]()
        for first in range(0, known.shape[1] - 1, reach):
            if blocks:
                values = np.concatenate([recent[:, 1:], blocks[-1]], axis=1)
                state = self._driven(state, values, known[:, first - reach + 2 : first + 2])
                recent = values[:, -self.plan.lags :]
            features = self.features(state, recent, known[:, first : first + reach + 1])
            blocks.append(linear(features).reshape(len(state), reach, -1) + self.level(recent))
        return np.concatenate(blocks, axis=1)

    def _driven(self, state: Floats, values: Floats, coming: Floats) -> Floats:
        """The states after a step for each of the `coming` inputs. `values` begin with the first lags."""
        if not self.stack.layers:
            return state
        windows = np.lib.stride_tricks.sliding_window_view(values, self.plan.lags, axis=1)
        drive = np.dstack([windows[..., -1] - self.plan.detrend * windows.mean(axis=3), coming])
        batch = Batch.of_lengths(drive.reshape(-1, drive.shape[2]), np.full(len(drive), drive.shape[1]))
        return engine.run(self.stack.network, batch, Request(state=state)).state

    def prepare(self, timeline: Timeline) -> Timeline:
        """Warp the values and, if the weights are shared, make each channel a series of its own."""
        warped = timeline.with_values(self.warp.apply(timeline.values.values))
        return warped.by_channel() if self.plan.shared else warped

    def level(self, recent: Floats) -> Floats:
        return np.asarray(self.plan.detrend * recent.mean(axis=1, keepdims=True))

    def drive(self, prepared: Timeline) -> Batch:
        """The reservoir's input at every step."""
        batch, lags, values = prepared.values, self.plan.lags, prepared.values.values
        if self.plan.detrend:
            level = partial(uniform_filter1d, size=lags, axis=0, mode="nearest", origin=(lags - 1) // 2)
            values = values - np.vstack([level(own) for own in batch.sequences()])
        return replace(batch, values=np.hstack([values, prepared.inputs(np.arange(batch.steps), 1)[:, 1]]))

    def features(self, states: Floats, recent: Floats, known: Floats) -> Floats:
        lagged = (recent - self.level(recent)).reshape(len(recent), -1) * self._lag_weights
        products = nvar.multiply(recent.reshape(len(recent), -1), self.factors)
        return np.hstack([states, lagged, known.reshape(len(known), -1), products])

    def loop(self, linear: Linear, bounds: Floats) -> Loop:
        """The readout as the engine's closed loop. The level is linear, so it folds into the matrices."""
        channels, units = self.channels, self.stack.units
        lagged = self.plan.lags * channels
        level = np.zeros((lagged + 2 * self.inputs, channels))
        level[:lagged] = self.plan.detrend * np.tile(np.eye(channels), (self.plan.lags, 1)) / self.plan.lags
        feedback = np.pad(-level, ((0, 0), (0, self.inputs)))
        feedback[lagged - channels : lagged, :channels] += np.eye(channels)
        feedback[lagged + self.inputs :, channels:] = np.eye(self.inputs)
        weights = linear.weights.copy()
        on_lags = weights[units : units + lagged]
        on_lags *= self._lag_weights[:, None]
        on_lags -= level[:lagged] @ on_lags.reshape(-1, channels, channels).sum(axis=0)
        return Loop(feedback, level, self.stack.padded(weights.T).T, linear.intercept, self.factors, bounds)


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
        forecasts, clipped = design.forecast(origins, self.bounds, self.readouts)
        warn_if_clipped(clipped)
        forecast = design.warp.apply(consensus(design.warp.undo(forecasts)))
        warped = np.array([forecast[:, :horizon] + part for part in parts])
        return self.scaling.undo(design.warp.undo(warped), starts.own_scales)

    def _offset(self, level: float, horizon: int, scales: Floats) -> Floats:
        """Beyond the steps whose errors were measured, margins grow like a random walk's."""
        if not (coverage := abs(2 * level - 1)):
            return np.zeros(1)
        if self.margins is None:
            raise EchowellError("the training series was too short for intervals: they need about 15 steps")
        ahead, measured = np.arange(horizon), self.margins.shape[1]
        margin = np.quantile(self.margins, coverage, axis=0)[np.minimum(ahead, measured - 1)]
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
