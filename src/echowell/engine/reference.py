"""The engine's specification: what a caller asks, what comes back, and how, in plain NumPy.

The tests hold the fast kernels to it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from echowell import checks
from echowell.arrays import Booleans, Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.network import Network, OwnStep
from echowell.engine.poolings import POOLINGS, pool

ACTIVATE: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "identity": lambda drive: drive,
    "relu": lambda drive: np.maximum(drive, 0),
    "sigmoid": lambda drive: 0.5 + 0.5 * np.tanh(0.5 * drive),
}


@dataclass(frozen=True)
class Noise:
    """Gaussian noise inside the activation, with a standard deviation for each unit."""

    scale: Floats
    seed: tuple[int, ...]

    def generator(self, sequence: int) -> np.random.Generator:
        """A generator for each sequence, so that the noise does not depend on how the work is divided."""
        return np.random.default_rng([*self.seed, sequence])

    def draw(self, generator: np.random.Generator, steps: int) -> Floats:
        return self.scale * generator.standard_normal((steps, len(self.scale)))


@dataclass(frozen=True)
class Request:
    pooling: tuple[str, ...] = ()
    keep: Booleans | None = None
    """For every step of the batch, whether to keep its state."""
    readout: Floats | None = None
    """(units, outputs). Given this, a kept step yields its outputs instead of its state."""
    state: Floats | None = None
    """(sequences, units), the states to start from. Zero by default."""
    noise: Noise | None = None

    def __post_init__(self) -> None:
        for name in self.pooling:
            checks.choice("pooling", name, POOLINGS)


@dataclass(frozen=True)
class Result:
    state: Floats
    """(sequences, units), the states after the last step."""
    pooled: Floats
    """(sequences, poolings * units), the poolings side by side in the order requested."""
    kept: Floats
    """(kept steps, units or outputs), in the order of the batch."""


class Loop(NamedTuple):
    """A closed loop, in which the readout's outputs are fed back. At each step:

        z = [the latest outputs, oldest first; the known inputs]
        x = the network's next state, for the input z M
        y = z L + clip([x, z, products of entries of z] W + c)

    M is `feedback`, L is `level`, and W and c are `weights` and `intercept`.
    """

    feedback: Floats
    level: Floats
    weights: Floats
    intercept: Floats
    products: Integers
    """(products, degree): the entries of z to multiply, with -1 for none."""
    bounds: Floats
    """(2, outputs): the least and the most that `clip` lets through."""


@dataclass(frozen=True)
class Origins:
    """Where each of several runs begins."""

    state: Floats
    """(runs, units)"""
    recent: Floats
    """(runs, lags, outputs)"""
    known: Floats
    """(runs, steps, known inputs)"""

    def __len__(self) -> int:
        return len(self.state)

    def select(self, runs: Booleans) -> "Origins":
        return Origins(self.state[runs], self.recent[runs], self.known[runs])


@dataclass(frozen=True)
class Generated:
    outputs: Floats
    """(runs, steps, outputs)"""
    clipped: Booleans
    """(runs, steps): whether an output had to be held within the bounds."""
    state: Floats


def step(network: Network, state: Floats, drive: Floats, inputs: Floats) -> Floats:
    """The next state. `drive` is W_in u + b with any noise, and `inputs` is u."""
    state = state.copy()
    for bounds, activation in zip(pairwise(network.layer_bounds), network.activations, strict=True):
        layer, target = slice(*bounds), network.recurrent @ state + drive
        if isinstance(activation, OwnStep):  # Its layer's weights are all 0, so this adds it to the noise.
            target[layer] += activation(state[layer], inputs)
        else:
            target = (activation if callable(activation) else ACTIVATE[activation])(target)
        state[layer] = inputs = ((1 - network.leak) * state + network.leak * target)[layer]
    return state


def run(network: Network, batch: Batch, request: Request) -> Result:
    histories = []
    for index, inputs in enumerate(batch.sequences()):
        drives = inputs @ network.input_weights.T + network.bias
        if request.noise is not None:
            drives += request.noise.draw(request.noise.generator(index), len(inputs))
        states = [np.zeros(network.units, network.dtype) if request.state is None else request.state[index]]
        for drive, row in zip(drives, inputs, strict=True):
            states.append(step(network, states[-1], drive, row))
        histories.append(np.array(states))

    pooled = np.array([[pool(name, states) for name in request.pooling] for states in histories])
    every_state = np.concatenate([states[1:] for states in histories])
    kept = every_state[:0] if request.keep is None else every_state[request.keep]
    return Result(
        state=np.array([states[-1] for states in histories]),
        pooled=pooled.reshape(len(batch), -1),
        kept=kept if request.readout is None else kept @ request.readout,
    )


def generate(network: Network, loop: Loop, origins: Origins) -> Generated:
    outputs, clipped, states = [], [], []
    for state, recent, known in zip(origins.state, origins.recent, origins.known, strict=True):
        for inputs in known:
            z = np.concatenate([recent.ravel(), inputs])
            fed = z @ loop.feedback
            state = step(network, state, network.input_weights @ fed + network.bias, fed)
            products = np.append(z, 1)[loop.products].prod(axis=1)
            change = np.concatenate([state, z, products]) @ loop.weights + loop.intercept
            held = np.clip(change, *loop.bounds)
            outputs.append(z @ loop.level + held)
            clipped.append((held != change).any())
            recent = np.vstack([recent[1:], outputs[-1]])
        states.append(state)
    shape = origins.known.shape[:2]
    return Generated(np.reshape(outputs, (*shape, -1)), np.reshape(clipped, shape), np.array(states))
