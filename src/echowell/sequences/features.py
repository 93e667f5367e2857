"""The kinds of features that a head makes of a whole sequence: one row for each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from echowell import engine
from echowell.arrays import Floats, Integers
from echowell.core.scaler import Scaler, by_channel
from echowell.core.stack import Stack
from echowell.engine import Batch, Request, Windows
from echowell.engine.windows import WINDOW_POOLINGS, pooled_steps
from echowell.runtime import devices

# Poolings that grow with a sequence's amplitude get a root and a log. A count of wins gets only a root.
AMPLITUDES, COUNT_OF_WINS = ("positive_mean", "highest"), "lowest"
# A channel of a sequence that varies by less than this share of its size is flat.
FLAT = 1e-12


class Features(ABC):
    """Each kind also has a `stack` and a `pooling`, which an estimator shows."""

    scaler: Scaler
    differences: bool

    @property
    def channels(self) -> int:
        return self.scaler.channels // (1 + self.differences)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """A row is this many groups of this many features. A group's features share a pooling."""

    @abstractmethod
    def rows(self, batch: Batch, salt: int | None = None) -> Floats:
        """(sequences, size). `salt` is None except in training: see `Stack.noise`."""

    def without_stretches(self, sequence: Floats, cuts: Integers) -> Floats:
        """The row of one sequence, and then a row for each stretch between the `cuts`, with that left out.

        Here the stretch is set to the sequence's median. Features that pool over time have a quicker way.
        """
        copies = np.tile(sequence.astype(float), (len(cuts), 1, 1))
        copies[np.repeat(np.arange(1, len(cuts)), np.diff(cuts)), range(cuts[-1])] = np.median(sequence, 0)
        return self.rows(Batch.of(list(copies)))

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]


@dataclass(frozen=True)
class RecurrentFeatures(Features):
    """The pooled states of a reservoir that reads a sequence's standardised values."""

    scaler: Scaler
    differences: bool
    """Whether the reservoir also reads each channel's change from the step before."""
    stack: Stack
    pooling: tuple[str, ...]
    bidirectional: bool

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.pooling) * (1 + self.bidirectional), self.stack.network.units

    def rows(self, batch: Batch, salt: int | None = None) -> Floats:
        inputs = replace(batch, values=self.scaler.apply(input_values(batch, self.differences)))
        return self.stack.pooled(inputs, self.pooling, self.bidirectional, salt)

    def without_stretches(self, sequence: Floats, cuts: Integers) -> Floats:
        # These depend on the order of the stretches; and a mean alone goes on long after its cause.
        if {"last", "position", "crossings"} & set(self.pooling) or self.pooling == ("mean",):
            return super().without_stretches(sequence, cuts)
        values = self.scaler.apply(input_values(Batch.of([sequence]), self.differences))
        pooled = self._pool_stretches(Batch(values, cuts))
        if self.bidirectional:
            backwards = self._pool_stretches(Batch(values[::-1], len(values) - cuts[::-1]))
            pooled = np.hstack([pooled, backwards[::-1]])
        return _each_left_out(pooled, np.diff(cuts)[:, None])

    def _pool_stretches(self, stretches: Batch) -> Floats:
        """The poolings of consecutive stretches, each run from the state in which the one before ends."""
        network, is_last = self.stack.network, np.isin(np.arange(stretches.steps) + 1, stretches.offsets)
        ends = engine.run(network, Batch.of([stretches.values]), Request(keep=is_last)).kept
        starts = np.pad(ends[:-1], ((1, 0), (0, 0)))
        return engine.run(network, stretches, Request(self.pooling, state=starts)).pooled


@dataclass(frozen=True)
class WindowFeatures(Features):
    """The poolings of window reservoirs, whose sources count the channels and then their differences."""

    scaler: Scaler
    windows: tuple[Windows, ...]
    """Every set of windows has the same numbers of banks and units."""

    differences = True
    pooling = WINDOW_POOLINGS

    @property
    def stack(self) -> Stack:
        """An empty stack, since no `Reservoir` stands for windows of many widths."""
        return Stack((), self.channels)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.windows) * len(WINDOW_POOLINGS), self.windows[0].units

    def rows(self, batch: Batch, salt: int | None = None) -> Floats:
        inputs = replace(batch, values=self.scaler.apply(input_values(batch, True)))
        rows = np.empty((len(batch), len(self.windows), len(WINDOW_POOLINGS), self.shape[1]), np.float32)
        for index, windows in enumerate(self.windows):
            pooled = engine.pool_windows(windows, window_input(windows.memory, inputs))
            rows[:, index] = pooled.reshape(rows[:, index].shape)
        return _compressed(rows)

    def without_stretches(self, sequence: Floats, cuts: Integers) -> Floats:
        """A window belongs to the stretch that holds its middle. A stretch may have none."""
        from echowell.engine.cpu.windows import pool_windows  # Numba is slow to import.

        inputs, parts = Batch.of([self.scaler.apply(input_values(Batch.of([sequence]), True))]), []
        for windows in self.windows:
            first, last = pooled_steps(windows, inputs.lengths[None])
            bounds = np.hstack([first, np.clip(cuts[1:] + windows.widths[:, None] // 2, first, last)])
            counts, own = np.diff(bounds).T, window_input(windows.memory, inputs)
            pooled = pool_windows(windows, own, np.zeros(len(counts), int), bounds[:, :-1], bounds[:, 1:])
            pooled.swapaxes(1, 2)[counts == 0] = 0
            parts.append(_each_left_out(pooled, counts[:, None, :, None]))
        return _compressed(np.stack(parts, axis=1))


def _compressed(rows: Floats) -> Floats:
    """Flat rows from (rows, sets of windows, poolings, ...), with large values drawn in, in place."""
    with np.errstate(invalid="ignore"):
        for name in *AMPLITUDES, COUNT_OF_WINS:
            pooled = rows[:, :, WINDOW_POOLINGS.index(name)]
            np.sqrt(pooled, out=pooled)
            if name in AMPLITUDES:
                np.log(np.add(pooled, 1, out=pooled), out=pooled)
    return rows.reshape(len(rows), -1)


def _each_left_out(pooled: Floats, counts: Integers) -> Floats:
    """The mean of the stretches' poolings, and then that mean with each stretch in turn made average."""
    shares = (counts / counts.sum(axis=0)).astype(pooled.dtype)
    whole = (pooled * shares).sum(axis=0, keepdims=True)
    return np.concatenate([whole, whole + (whole - pooled) * shares])


@dataclass(frozen=True)
class EventFeatures(Features):
    """The last state of an integrating reservoir that moves only at events, and holds still between them."""

    scaler: Scaler
    """The scaler's mean is where each channel rests."""
    tolerances: Floats
    """A step is an event if a channel is further than this from its rest. Infinite if it marks no events."""
    sources: Integers
    """The channels that are read."""
    stack: Stack

    differences = False
    pooling = ("last",)

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.stack.units

    def rows(self, batch: Batch, salt: int | None = None) -> Floats:
        departures = np.abs(batch.values[:, self.sources] - self.scaler.mean[self.sources])
        steps = np.flatnonzero((departures > self.tolerances[self.sources]).any(axis=1))
        with devices.using("cpu"):  # A few steps, in float64, would gain nothing from a GPU.
            return self.stack.pooled(events(batch, steps, self.scaler, self.sources), ("last",), False, None)


def events(batch: Batch, steps: Integers, scaler: Scaler, sources: Integers) -> Batch:
    """The scaled `sources` at ascending `steps`. A step at rest starts each sequence, so none is empty."""
    values = (batch.values[np.ix_(steps, sources)] - scaler.mean[sources]) / scaler.spread[sources]
    offsets = np.searchsorted(steps, batch.offsets)
    return Batch(np.insert(values, offsets[:-1], 0, axis=0), offsets + np.arange(len(offsets)))


def input_values(batch: Batch, with_differences: bool) -> Floats:
    """What a reservoir reads at each step, before it is standardised."""
    values = batch.values
    if with_differences:
        differences = np.diff(values, axis=0, prepend=values[:1])
        differences[batch.offsets[:-1]] = 0
        values = np.hstack([values, differences])
    return by_channel(values)


def window_input(memory: str, batch: Batch) -> Batch:
    """A contrast memory reads each sequence standardised by itself, to see shapes at any amplitude."""
    if memory != "contrast":
        return batch
    means, spreads = moments(batch)
    spreads[spreads <= FLAT * np.abs(means)] = np.inf
    values = batch.values - means.repeat(batch.lengths, axis=0)
    return replace(batch, values=values / spreads.repeat(batch.lengths, axis=0))


def moments(batch: Batch) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of each sequence and channel."""
    starts, lengths = batch.offsets[:-1], batch.lengths
    means = np.add.reduceat(batch.values, starts, dtype=float) / lengths[:, None]
    squares = np.square(batch.values - means.repeat(lengths, axis=0))
    return means, np.sqrt(np.add.reduceat(squares, starts) / lengths[:, None])
