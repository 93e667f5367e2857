"""What a caller asks of a run or of a closed loop, and what comes back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from echowell import checks
from echowell.arrays import Booleans, Floats, Integers
from echowell.engine.poolings import POOLINGS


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
