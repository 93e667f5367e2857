"""A closed loop, in which the readout's outputs are fed back. At each step:

    z = [the latest outputs, oldest first; the known inputs]
    x = the network's next state, for the input z M
    y = z L + clip([x, z, products of entries of z] W + c)

M is `feedback`, L is `level`, and W and c are `weights` and `intercept`.
"""

from dataclasses import dataclass

from echowell.arrays import Booleans, Floats, Integers


@dataclass(frozen=True)
class Loop:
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
