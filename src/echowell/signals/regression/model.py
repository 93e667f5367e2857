"""A fitted map from a series of inputs to an output at every step."""

from dataclasses import dataclass, replace

import numpy as np

from echowell import engine
from echowell.arrays import Floats
from echowell.core.scaler import Scaler
from echowell.core.stack import Stack, require_finite_outputs, warn_if_clipped, widened
from echowell.data.schema import Schema
from echowell.engine import Batch, Loop, Origins, Request
from echowell.readout.linear import Linear
from echowell.signals.sensors import Compiling, held


@dataclass(frozen=True)
class StepFeatures:
    """What the readout sees: the reservoir's state, any fed-back outputs, and the inputs."""

    inputs: Scaler
    outputs: Scaler
    feedback: bool
    stack: Stack
    input_names: tuple[str, ...] | None
    output_names: tuple[str, ...] | None
    settled: Floats | None = None
    """The state at rest, from which each series starts. None is a state of zeros."""

    def at_rest(self, series: int) -> Floats:
        """(series, units): the state before each series' first step."""
        return np.zeros((series, self.stack.units)) + (0 if self.settled is None else self.settled)

    @property
    def size(self) -> int:
        return self.stack.units + self.stack.channels

    @property
    def scaler(self) -> Scaler:
        """Standardises a whole row of features. The state is left unchanged."""
        state = Scaler(np.zeros(self.stack.units), np.ones(self.stack.units))
        parts = [state, self.outputs, self.inputs] if self.feedback else [state, self.inputs]
        return Scaler(*np.hstack([(part.mean, part.spread) for part in parts]))

    def drive(self, inputs: Batch, targets: Floats | None, before: Floats | None = None) -> Batch:
        """What the reservoir reads: the standardised inputs, after any feedback.

        The feedback is the standardised target of the step before (teacher forcing), or at a series' first
        step `before`. Without `targets` it is left out, for a free run to supply.
        """
        values = self.inputs.apply(inputs.values)
        if self.feedback and targets is not None:
            previous = np.roll(targets, 1, axis=0)
            previous[inputs.offsets[:-1]] = 0 if before is None else before
            values = np.hstack([previous, values])
        return replace(inputs, values=values)


Memory = tuple[Floats, Floats, Floats, int]
"""What a series carries: its state, its last input, its last standardised output, and its count of steps."""


@dataclass(frozen=True)
class StepModel(Compiling):
    features: StepFeatures
    linear: Linear
    """Maps the features to the standardised outputs."""
    ridge: float
    washout: int
    flat_outputs: bool
    extremes: Floats
    """(2, outputs): the least and largest standardised target."""

    @property
    def schema(self) -> Schema:
        return Schema.of_channels("ESNRegressor", self.features.inputs.channels, self.features.input_names)

    @property
    def rest(self) -> Memory:
        features = self.features
        return features.at_rest(1)[0], features.inputs.mean, np.zeros(features.outputs.channels), 0

    def as_given(self, standardised: Floats) -> Floats:
        """Outputs in the units and shape that the training outputs had."""
        outputs = require_finite_outputs(self.features.outputs.undo(standardised))
        return outputs[:, 0] if self.flat_outputs else outputs

    def run(
        self, inputs: Batch, state: Floats | None = None, before: Floats | None = None, elapsed: int = 0
    ) -> tuple[Floats, Floats]:
        """The standardised output at every step, and each series' last state.

        To go on with a series, give its `state`, the output `before` and the steps that have `elapsed`.
        """
        stack, drive = self.features.stack, self.features.drive(inputs, None)
        state = self.features.at_rest(len(inputs)) if state is None else state
        if self.features.feedback:
            before = np.zeros(len(self.linear.intercept)) if before is None else before
            return self._run_free(drive, state, before, max(0, self.washout - elapsed))
        on_state, on_drive = np.split(self.linear.weights, [stack.units])
        outputs = drive.values @ on_drive + self.linear.intercept
        if not stack.layers:
            return outputs, state
        request = Request(keep=np.ones(drive.steps, bool), readout=on_state, state=state)
        result = engine.run(stack.network, drive, request)
        return outputs + result.kept, result.state

    def advance(self, readings: Floats, memory: Memory) -> tuple[Floats, Memory]:
        """The outputs, as given, at the next steps of one series; and the memory after them."""
        if len(readings) == 1 and (answered := self.compiled(readings, memory)):
            return answered[0], answered[1]
        state, last_input, before, elapsed = memory
        inputs = held(readings, last_input)
        outputs, states = self.run(Batch.of([inputs]), state[None], before, elapsed)
        return self.as_given(outputs), (states[0], inputs[-1].copy(), outputs[-1], elapsed + len(inputs))

    @property
    def loop(self) -> Loop:
        """The readout as the engine runs it with feedback."""
        stack, outputs = self.features.stack, self.features.outputs.channels
        return Loop(
            feedback=np.eye(stack.channels),
            level=np.zeros((stack.channels, outputs)),
            weights=stack.padded(self.linear.weights.T).T,
            intercept=self.linear.intercept,
            products=np.empty((0, 1), np.int64),
            bounds=widened(self.extremes),
        )

    def _run_free(self, drive: Batch, state: Floats, before: Floats, washout: int) -> tuple[Floats, Floats]:
        stack, loop, outputs = self.features.stack, self.loop, len(before)
        generated, last = np.empty((drive.steps, outputs), stack.network.dtype), np.empty_like(state, float)
        clipped = np.empty(drive.steps, bool)
        for length in np.unique(drive.lengths):  # Series of one length can share lanes.
            members = np.flatnonzero(drive.lengths == length)
            steps = drive.offsets[members, None] + np.arange(length)
            recent = np.broadcast_to(before, (len(members), 1, outputs))
            origins = Origins(stack.padded(state[members]), recent, drive.values[steps])
            run = engine.generate(stack.network, loop, origins)
            generated[steps], clipped[steps] = run.outputs, run.clipped
            last[members] = run.state[:, : stack.units]
        # The readout never learnt the washout, so straying there is expected and says nothing of the rest.
        warn_if_clipped(clipped[drive.times >= washout])
        return generated, last
