"""What a forecaster's readout sees, and how a forecast is made from it.

At step t the level is the mean of the latest lags if the plan detrends, and otherwise 0. Then:

    the reservoir's input   y(t) - level, and the known inputs of t + 1
    the features            its state, the lags - level, the known inputs from t on, products of lags
    the targets             y(t + 1) - level, and in direct mode so on up to the horizon
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from echowell import engine
from echowell.arrays import Booleans, Floats, Integers
from echowell.engine import Batch, Loop, Origins, Request
from echowell.estimators.forecast.timeline import Timeline
from echowell.estimators.forecast.warp import Warp, skewed
from echowell.estimators.scaling import per_channel
from echowell.estimators.series_input import sweep
from echowell.estimators.stepwise.step_model import widened
from echowell.readout.linear import Linear
from echowell.reservoir import nvar as nvar
from echowell.reservoir.stack import PASSTHROUGH, Stack, planned_units
from echowell.runtime import limits

DIRECT, CLOSED_LOOP = MODES = ("direct", "closed_loop")
RESERVOIR = {"spectral_radius": 0.9, "bias_scaling": 0.3}
WASHOUT = 50
JITTERED_COPIES = 2
# A lag is divided by its age to this power, so that the ridge holds old lags back more than recent ones.
LAG_DECAY = 0.5
# For each of five folds: its statistics, those of the others and their eigenvectors. And LAPACK's room.
GRAM_MATRICES = 17


def require_memory(features: int, outputs: int) -> None:
    fix = "use fewer units or lags, a shorter horizon, or shared=True"
    limits.require_statistics_memory(features, outputs, GRAM_MATRICES, fix)


@dataclass(frozen=True)
class Plan:
    """A forecaster's settings with nothing left at "auto". `Forecaster` explains them."""

    horizon: int
    mode: str
    lags: int
    degree: int
    detrend: bool
    shared: bool
    square_root: bool
    jitter: float
    has_reservoir: bool
    units: int
    input_scaling: float
    leak_rate: float

    @property
    def reach(self) -> int:
        """The steps that one application of the readout forecasts."""
        return self.horizon if self.mode == DIRECT else 1


@dataclass(frozen=True)
class Design:
    plan: Plan
    warp: Warp
    stack: Stack
    inputs: int

    @classmethod
    def draw(cls, plan: Plan, reservoir: Any, timeline: Timeline, seed: int) -> Self:
        values = timeline.values.values
        applies = skewed(values) if plan.square_root else np.zeros(values.shape[1], bool)
        # Asked for outright, it applies even where nothing is skewed.
        warp = Warp.fit(values, applies if applies.any() else applies | plan.square_root)
        design = cls(plan, warp, Stack((), 0), timeline.known.channels)
        drive = design._drive(design._prepare(timeline))
        scaling = per_channel(plan.input_scaling, drive.values)
        setting = reservoir if plan.has_reservoir else PASSTHROUGH
        require_memory(planned_units(setting, plan.units) + design.shape[0], design.shape[1])
        chosen = {"units": plan.units, "input_scaling": scaling, "leak_rate": plan.leak_rate}
        stack = Stack.draw(setting, drive, seed, **chosen, **RESERVOIR)
        return replace(design, stack=stack)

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
        beside = self.plan.lags * self.channels + (self.plan.reach + 1) * self.inputs + len(self.factors)
        return self.stack.units + beside, self.plan.reach * self.channels

    def rows(
        self, timeline: Timeline, seed: int, share: float = 1
    ) -> Iterator[tuple[Integers, Floats, Floats, float]]:
        """Training rows from a random share of the steps, in blocks: steps, features, targets and weight.

        With jitter, noisy copies of the series teach the readout to steer back to the clean one.
        """
        plan, clean, generator = self.plan, self._prepare(timeline), np.random.default_rng(seed)
        batch = clean.values
        lengths, times = np.repeat(batch.lengths, batch.lengths), batch.times
        warm_up = np.minimum(max(plan.lags - 1, WASHOUT if self.stack.layers else 0), lengths // 4)
        usable = (times >= warm_up) & (times + plan.reach < lengths) & (generator.random(batch.steps) < share)
        copies = 1 + (JITTERED_COPIES if plan.jitter else 0)
        for copy in range(copies):
            seen = clean
            if copy:
                seen = clean.with_values(batch.values + generator.normal(0, plan.jitter, batch.values.shape))
            for steps, states in sweep(
                self.stack, self._drive(seen), noisy=True, other_columns=sum(self.shape)
            ):
                steps, states = steps[usable[steps]], states[usable[steps]]
                if len(steps):
                    recent = seen.behind(steps, plan.lags)
                    targets = (clean.ahead(steps, plan.reach) - self._level(recent)).reshape(len(steps), -1)
                    features = self._features(states, recent, seen.inputs(steps, plan.reach))
                    yield steps % timeline.values.steps, features, targets, 1 / (copies * share)

    def bounds(self, timeline: Timeline, seen: Booleans | bool = True) -> Floats:
        """How far from its level a closed loop may go: a little further than it did at the steps seen."""
        batch = self._prepare(timeline).values
        counted = (batch.times > 0) & np.resize(seen, batch.steps)
        changes = (batch.values[1:] - self._levels(batch)[:-1])[counted[1:]]
        return widened(np.array([changes.min(axis=0), changes.max(axis=0)]))

    def origins(self, timeline: Timeline, steps: Integers) -> Origins:
        """Where forecasts made at these ascending steps begin. The state is that of the step before."""
        prepared, runs = self._prepare(timeline), self._runs(timeline, steps)
        state = np.zeros((len(runs), self.stack.units))
        if self.stack.layers:
            started = prepared.locate(runs)[1] > 0
            keep = np.zeros(prepared.values.steps, bool)
            keep[runs[started] - 1] = True
            state[started] = engine.run(self.stack.network, self._drive(prepared), Request(keep=keep)).kept
        return Origins(state, prepared.behind(runs, self.plan.lags), prepared.inputs(runs, self.plan.horizon))

    def recent(self, timeline: Timeline, steps: Integers) -> Floats:
        """The lags of `origins`, without running the reservoir."""
        return self._prepare(timeline).behind(self._runs(timeline, steps), self.plan.lags)

    def forecast(
        self, origins: Origins, readouts: list[Linear], bounds: Floats
    ) -> Iterator[tuple[Floats, Booleans]]:
        """For each readout: (origins, horizon, channels), still warped, and where the loop was clipped."""
        if self.plan.mode == CLOSED_LOOP:
            known = np.concatenate([origins.known[:, :-1], origins.known[:, 1:]], axis=2)
            start = Origins(self.stack.padded(origins.state), origins.recent, known)
            for linear in readouts:
                run = engine.generate(self.stack.network, self._loop(linear, bounds), start)
                yield self._joined(run.outputs), run.clipped
            return
        level, state = self._level(origins.recent), origins.state
        if self.stack.layers:
            drive = np.hstack([origins.recent[:, -1] - level[:, 0], origins.known[:, 1]])
            batch = Batch.of_lengths(drive, np.ones(len(drive), int))
            state = engine.run(self.stack.network, batch, Request(state=state)).state
        features = self._features(state, origins.recent, origins.known)
        for linear in readouts:
            yield (
                self._joined(linear(features).reshape(len(state), self.plan.horizon, -1) + level),
                np.zeros(0, bool),
            )

    def _prepare(self, timeline: Timeline) -> Timeline:
        warped = timeline.with_values(self.warp.apply(timeline.values.values))
        return warped.by_channel() if self.plan.shared else warped

    def _runs(self, timeline: Timeline, steps: Integers) -> Integers:
        """Where these steps are once prepared: with shared weights, once for each channel."""
        copies = np.arange(timeline.values.channels // self.channels)
        return np.asarray((steps + timeline.values.steps * copies[:, None]).ravel())

    def _joined(self, forecasts: Floats) -> Floats:
        """Undo `by_channel`."""
        if not self.plan.shared:
            return forecasts
        return forecasts.reshape(len(self.warp.applies), -1, self.plan.horizon).transpose(1, 2, 0)

    def _level(self, recent: Floats) -> Floats:
        return np.asarray(self.plan.detrend * recent.mean(axis=1, keepdims=True))

    def _levels(self, batch: Batch) -> Floats:
        """The same for every step at once, from running sums."""
        if not self.plan.detrend:
            return np.zeros_like(batch.values)
        lags, means = self.plan.lags, []
        for values in batch.sequences():
            sums = np.cumsum(np.pad(values - values[0], ((lags, 0), (0, 0))), axis=0)
            means.append(values[0] + (sums[lags:] - sums[:-lags]) / lags)
        return np.concatenate(means)

    def _drive(self, prepared: Timeline) -> Batch:
        batch = prepared.values
        coming = prepared.inputs(np.arange(batch.steps), 1)[:, 1]
        return replace(batch, values=np.hstack([batch.values - self._levels(batch), coming]))

    def _features(self, states: Floats, recent: Floats, known: Floats) -> Floats:
        lagged, known, raw = (
            part.reshape(len(part), -1) for part in (recent - self._level(recent), known, recent)
        )
        return np.hstack([states, lagged * self._lag_weights, known, nvar.multiply(raw, self.factors)])

    def _loop(self, linear: Linear, bounds: Floats) -> Loop:
        """The level is linear in the lags, so it folds into the loop's matrices."""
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
