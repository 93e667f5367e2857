"""What a caller asks of a run, and what comes back."""

from dataclasses import dataclass

import numpy as np

from echowell import checks
from echowell.arrays import Booleans, Floats
from echowell.engine.poolings import POOLINGS


@dataclass(frozen=True)
class Noise:
    """Gaussian noise inside the activation, with a standard deviation for each unit."""

    scale: Floats
    seed: tuple[int, ...]

    def generator(self, sequence: int) -> np.random.Generator:
        """Each sequence has its own, so that its noise does not depend on how the work is divided."""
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
