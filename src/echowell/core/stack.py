"""A model's fitted reservoirs (none, one or a deep stack), and the limits on their outputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from echowell import engine
from echowell.arrays import Booleans, Floats, Integers
from echowell.engine import Batch, Network, Noise, Request
from echowell.errors import EchowellError, warn
from echowell.readout.linear import Linear

# States are held for only this many units times steps at once.
BLOCK_SIZE = 2**23
BLOCK_SERIES = 64
# A free run may leave the range that it was trained on by this share of that range.
RANGE_MARGIN = 0.1


@dataclass(frozen=True)
class Layer:
    network: Network
    noise: float
    """The standard deviation of the noise that it is trained with."""
    seed: int
    settings: dict[str, object]
    """The arguments of the `Reservoir` that drew it. They are only shown, never used."""


@dataclass(frozen=True)
class Stack:
    """Reservoirs in layers, each driven by the layer below. The features are the states of all layers."""

    layers: tuple[Layer, ...]
    channels: int

    @cached_property
    def units(self) -> int:
        """The units of all the layers. It is 0 without layers, although `network` then has units."""
        return sum(layer.network.units for layer in self.layers)

    @cached_property
    def network(self) -> Network:
        """One network for the whole stack. With no layers, its state is a copy of the input."""
        networks = [layer.network for layer in self.layers]
        if not networks:
            size = self.channels
            recurrent, bias, leak = csr_array((size, size)), np.zeros(size), np.ones(size)
            return Network(recurrent, np.eye(size), bias, leak, (size,), ("identity",))
        if len(networks) == 1:
            return networks[0]
        dtype = np.result_type(*(network.dtype for network in networks))
        blocks: list[list[Any]] = [[None] * len(networks) for _ in networks]
        for depth, network in enumerate(networks):
            blocks[depth][depth] = network.recurrent
            if depth:
                blocks[depth][depth - 1] = csr_array(network.input_weights)
        deeper_units = sum(network.units for network in networks[1:])
        return Network(
            recurrent=scipy.sparse.block_array(blocks, format="csr", dtype=dtype),
            input_weights=np.pad(networks[0].input_weights.astype(dtype), ((0, deeper_units), (0, 0))),
            bias=np.concatenate([network.bias for network in networks]),
            leak=np.concatenate([network.leak for network in networks]),
            layer_sizes=tuple(network.units for network in networks),
            activations=tuple(network.activations[0] for network in networks),
        )

    def padded(self, columns: Floats) -> Floats:
        """Without layers, put a column of zeros in front for each unit of the pass-through `network`."""
        return columns if self.layers else np.pad(columns, ((0, 0), (self.channels, 0)))

    def noise(self, salt: int | None) -> Noise | None:
        """The noise to train with. Give each piece of the work its own `salt`, or None when not training."""
        if salt is None or not any(layer.noise for layer in self.layers):
            return None
        scales = np.concatenate([np.full(layer.network.units, layer.noise) for layer in self.layers])
        return Noise(scales, (self.layers[0].seed, salt))

    def pooled(self, batch: Batch, pooling: tuple[str, ...], bidirectional: bool, salt: int | None) -> Floats:
        """A row for each sequence: its pooled states and then, if `bidirectional`, a backward pass's."""
        request = Request(pooling, noise=self.noise(salt))
        forwards = engine.run(self.network, batch, request).pooled
        if not bidirectional:
            return forwards
        return np.hstack([forwards, engine.run(self.network, batch.reversed(), request).pooled])

    def read_out(self, linear: Linear, values: Floats, state: Floats | None) -> tuple[Floats, Floats]:
        """The outputs of a readout of the state and then the inputs, for one series; and its last state."""
        on_state, on_inputs = linear.weights[: self.units], linear.weights[self.units :]
        outputs = values @ on_inputs + linear.intercept
        if not self.layers:
            return require_finite_outputs(outputs), np.empty(0)
        start = None if state is None else state[None]
        request = Request(keep=np.ones(len(values), bool), readout=on_state, state=start)
        result = engine.run(self.network, Batch.of([values]), request)
        return require_finite_outputs(outputs + result.kept), result.state[0].astype(float)

    def sweep(
        self, batch: Batch, *, noisy: bool = False, state: Floats | None = None, other_columns: int = 0
    ) -> Iterator[tuple[Integers, Floats]]:
        """The steps' places in the batch and their states, a bounded block at a time.

        With no reservoir, states have no columns. The caller will put `other_columns` beside them.
        """
        block_steps = max(BLOCK_SERIES, BLOCK_SIZE // (self.units + other_columns + batch.channels))
        by_length = np.argsort(-batch.lengths, kind="stable")
        for first in range(0, len(batch), BLOCK_SERIES):
            members = by_length[first : first + BLOCK_SERIES]
            starts, ends = batch.offsets[members], batch.offsets[members + 1]
            carried = None if state is None else state[members]
            while len(starts):
                lengths = np.minimum(ends - starts, block_steps // len(starts))
                steps = np.concatenate(list(map(np.arange, starts, starts + lengths)))
                unfinished = starts + lengths < ends
                if self.layers:
                    noise = self.noise(int(steps[0])) if noisy else None
                    request = Request(keep=np.ones(len(steps), bool), state=carried, noise=noise)
                    result = engine.run(self.network, Batch.of_lengths(batch.values[steps], lengths), request)
                    carried = result.state[unfinished]
                    yield steps, result.kept
                    del result
                else:
                    yield steps, np.empty((len(steps), 0))
                starts, ends = (starts + lengths)[unfinished], ends[unfinished]


def require_finite_outputs(outputs: Floats) -> Floats:
    if not np.isfinite(outputs).all():
        raise EchowellError("the outputs overflowed: the inputs are far larger than those seen in training")
    return outputs


def extremes_of(values: Floats) -> Floats:
    return np.array([values.min(axis=0), values.max(axis=0)])


def widened(extremes: Floats, margin: float = RANGE_MARGIN) -> Floats:
    """The bounds of a free run, from the (2, outputs) least and largest values seen in training."""
    return np.asarray(extremes + margin * (extremes[1] - extremes[0]) * np.array([[-1], [1]]))


def warn_if_clipped(clipped: Booleans) -> None:
    if clipped.any():
        steps = f"{clipped.sum():,} of {clipped.size:,} steps"
        fault = f"the free run tried to leave the range that it was trained on at {steps}, and was held back"
        warn(f"{fault}: distrust what follows. A shorter run, a larger ridge or the direct mode is steadier")
