"""What a forecaster's readout sees, and how a forecast is made from it.

At step t the level is the mean of the latest lags if the plan detrends, and otherwise 0. Then:

    the reservoir's input   y(t) - level, and the known inputs of t + 1
    the features            its state, the lags - level, the known inputs from t on, products of lags
    the targets             y(t + 1) - level, and in direct mode so on up to the horizon
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy.ndimage import uniform_filter1d

from echowell import engine
from echowell.arrays import Booleans, Floats, Integers
from echowell.core.scaler import Scaler
from echowell.core.stack import Stack
from echowell.engine import Batch, Loop, Origins, Request
from echowell.forecast.timeline import Timeline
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
    floor = math.sqrt(OFFSET)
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

    def forecaster(self, origins: Origins, bounds: Floats) -> Callable[[Linear], tuple[Floats, Booleans]]:
        """A function that forecasts from these origins with any readout, as far as their inputs go.

        It gives (origins, horizon, channels), still warped, and the steps at which a loop met `bounds`.
        A direct readout goes beyond its reach by taking its forecast for the truth, and starting again.
        """
        reach, horizon = self.plan.reach, origins.known.shape[1] - 1
        if self.plan.mode == CLOSED_LOOP or reach == 1 < horizon:
            known = np.concatenate([origins.known[:, :-1], origins.known[:, 1:]], axis=2)
            start = Origins(self.stack.padded(origins.state), origins.recent, known)

            def run_loop(linear: Linear) -> tuple[Floats, Booleans]:
                run = engine.generate(self.stack.network, self.loop(linear, bounds), start)
                return self._joined(run.outputs), run.clipped

            return run_loop
        first_state = self._driven(origins.state, origins.recent, origins.known[:, 1:2])

        def run_blocks(linear: Linear) -> tuple[Floats, Booleans]:
            state, recent, blocks = first_state, origins.recent, list[Floats]()
            for first in range(0, horizon, reach):
                if blocks:
                    values = np.concatenate([recent[:, 1:], blocks[-1]], axis=1)
                    state = self._driven(state, values, origins.known[:, first - reach + 2 : first + 2])
                    recent = values[:, -self.plan.lags :]
                features = self.features(state, recent, origins.known[:, first : first + reach + 1])
                blocks.append(linear(features).reshape(len(state), reach, -1) + self.level(recent))
            return self._joined(np.concatenate(blocks, axis=1)), np.zeros(0, bool)

        return run_blocks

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

    def _joined(self, forecasts: Floats) -> Floats:
        """Undo `by_channel`."""
        if not self.plan.shared:
            return forecasts
        return forecasts.reshape(len(self.warp.applies), -1, forecasts.shape[1]).transpose(1, 2, 0)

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
