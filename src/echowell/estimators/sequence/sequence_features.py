"""One row of features for each whole sequence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from echowell import checks, engine
from echowell.arrays import Floats
from echowell.checks import is_auto
from echowell.engine import POOLINGS, Batch, Request
from echowell.errors import EchowellError
from echowell.estimators.channel_names import Names, agreed_names
from echowell.estimators.scaling import Scaler, per_channel
from echowell.estimators.series_input import by_channel
from echowell.readout.linear import Linear
from echowell.reservoir.inputs import as_batch
from echowell.reservoir.stack import Stack, first_layer, planned_units
from echowell.runtime import limits, progress

POOLING = ("mean", "max", "positive", "change")
RESERVOIR = {"topology": "multiscale", "spectral_radius": 1.3, "bias_scaling": 0.3, "dtype": "float32"}
INPUT_SCALING = 2.0
# The readout costs the cube of the fewer of rows and features, so many rows get fewer units.
UNITS, MANY_ROWS, UNITS_FOR_MANY_ROWS = 4000, 4000, 1000
BLOCK_SEQUENCES = 512
# This share of its pooling's mean variance is added to each feature's. Among a few sequences some features
# barely vary by chance, and would swamp the rest once scaled up.
VARIANCE_FLOOR = 0.1
# A feature that varies by less than this share of its mean holds only rounding: do not magnify it.
ROUNDING = 1e-6


@dataclass(frozen=True)
class SequenceFeatures:
    scaler: Scaler
    differences: bool
    stack: Stack
    pooling: tuple[str, ...]
    bidirectional: bool
    names: Names

    def __post_init__(self) -> None:
        checks.choices("pooling", self.pooling, POOLINGS)
        if self.scaler.channels != self.stack.channels:
            raise EchowellError("the reservoir does not fit its inputs")

    @classmethod
    def draw(cls, settings: Any, batch: Batch, names: Names) -> Self:
        """From the settings of a sequence estimator, and its training sequences."""
        pooling = (
            POOLING if is_auto(settings.pooling) else checks.choices("pooling", settings.pooling, POOLINGS)
        )
        bidirectional = checks.flag("bidirectional", settings.bidirectional)
        if is_auto(settings.differences):
            first = first_layer(settings.reservoir)
            differences = first is not None and not first._is_per_channel
        else:
            differences = checks.flag("differences", settings.differences)

        units = (UNITS_FOR_MANY_ROWS if len(batch) > MANY_ROWS else UNITS) // (1 + bidirectional)
        size = (
            (planned_units(settings.reservoir, units) or batch.channels) * len(pooling) * (1 + bidirectional)
        )
        limits.require_readout_memory(len(batch), size, keeps_rows=True)

        inputs = _inputs(batch, differences)
        scaler = Scaler.fit(
            inputs.values, checks.flag("standardize", settings.standardize), mute_constants=True
        )
        inputs = replace(inputs, values=scaler.apply(inputs.values))
        stack = Stack.draw(
            settings.reservoir,
            inputs,
            checks.seed(settings.random_state),
            units=units,
            input_scaling=per_channel(INPUT_SCALING, inputs.values),
            timescale=max(1.0, float(np.median(batch.lengths)) / 2),
            **RESERVOIR,
        )
        return cls(scaler, differences, stack, pooling, bidirectional, names)

    @property
    def channels(self) -> int:
        return self.scaler.channels // (1 + self.differences)

    @property
    def size(self) -> int:
        return self.stack.network.units * len(self.pooling) * (1 + self.bidirectional)

    def for_training(self, batch: Batch, weights: Floats, standardize: bool) -> tuple[Floats, Floats]:
        """The features, and what each has been divided by."""
        table = np.concatenate(list(self._blocks(batch, noisy=True)), dtype=float)
        if not standardize:
            return table, np.ones(self.size)
        shares = weights / weights.sum()
        mean = shares @ table
        variances = (shares @ np.square(table - mean)).reshape(-1, self.stack.network.units)
        if self.stack.layers:
            variances += VARIANCE_FLOOR * variances.mean(axis=1, keepdims=True)
        spread = np.sqrt(variances.ravel())
        spread[spread <= ROUNDING * np.abs(mean)] = 1
        table /= spread
        return table, spread

    def read_out(self, sequences: Any, linear: Linear) -> Floats:
        batch = as_batch(sequences, self.channels)
        channel_names(sequences, self.names)
        with np.errstate(over="ignore", invalid="ignore"):
            outputs = np.concatenate([linear(block) for block in self._blocks(batch, noisy=False)])
        for row in np.flatnonzero(~np.isfinite(outputs).all(axis=1)):
            raise EchowellError(f"sequences[{row}] is far larger than those seen in training: scale it down")
        return outputs

    def _blocks(self, batch: Batch, noisy: bool) -> Iterator[Floats]:
        with progress.stage(f"Reading {len(batch):,} sequences", batch.steps) as advance:
            for start in range(0, len(batch), BLOCK_SEQUENCES):
                block = batch.part(start, start + BLOCK_SEQUENCES)
                inputs = _inputs(block, self.differences)
                inputs = replace(inputs, values=self.scaler.apply(inputs.values))
                request = Request(self.pooling, noise=self.stack.noise(start) if noisy else None)
                directions = (inputs, inputs.reversed()) if self.bidirectional else (inputs,)
                yield np.hstack([engine.run(self.stack.network, each, request).pooled for each in directions])
                advance(block.steps)


def channel_names(sequences: Any, expected: Names = None) -> Names:
    """The columns of one table of cases are steps, not channels."""
    return agreed_names("each sequence", sequences if getattr(sequences, "ndim", 1) == 1 else (), expected)


def _inputs(batch: Batch, with_differences: bool) -> Batch:
    values = batch.values
    if with_differences:
        differences = np.diff(values, axis=0, prepend=values[:1])
        differences[batch.offsets[:-1]] = 0
        values = np.hstack([values, differences])
    return replace(batch, values=by_channel(values))
