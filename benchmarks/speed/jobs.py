"""What is timed. Every library gets the same data, and the same weights where it accepts them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

UNITS = 100, 1000, 5000
CONNECTIONS, CHANNELS, CLASSES = 10, 2, 4
LEAK, RIDGE, WASHOUT = 0.5, 1e-3, 100
FORGETTING_RADIUS, CHAOTIC_RADIUS = 0.9, 4.0
# Chaos magnifies rounding, so parity is checked on this many steps.
CHAOTIC_STEPS = 20


@dataclass(frozen=True)
class Job:
    title: str
    method: str
    """The function of each library's module that prepares it."""
    sizes: tuple[tuple[int, int, int], ...]
    """Units, sequences and steps."""
    radius: float = FORGETTING_RADIUS


LONG = (100, 1, 50_000), (1000, 1, 20_000), (5000, 1, 10_000)
SHORTER = (100, 1, 20_000), (1000, 1, 10_000), (5000, 1, 2000)
JOBS = {
    "sequences": Job(
        "Ragged sequences to last states",
        "last_states",
        ((100, 256, 400), (1000, 256, 150), (5000, 128, 60)),
    ),
    "series": Job("One series to outputs, forgetting", "outputs", LONG),
    "chaotic-series": Job("One series to outputs, not forgetting", "outputs", SHORTER, CHAOTIC_RADIUS),
    "closed-loop": Job("Closed loop", "closed_loop", SHORTER, CHAOTIC_RADIUS),
    "classifier-fit": Job(
        "Whole fit, sequence classifier",
        "fit_classifier",
        ((100, 256, 400), (1000, 256, 200), (5000, 128, 100)),
    ),
    "series-fit": Job("Whole fit, one series", "fit_series", (*LONG[:2], (5000, 1, 4000))),
}


@dataclass(frozen=True)
class Cell:
    job: str
    units: int
    count: int
    steps: int
    dtype: str = "float64"
    topology: str = "runs"
    tenfold: bool = False
    """Whether this is another cell with ten times the data."""

    @property
    def name(self) -> str:
        return f"{self.job} {self.units} x {self.count} x {self.steps} {self.dtype} {self.topology}"

    @property
    def lengths(self) -> Any:
        shortest = self.steps // 2 if self.job == "sequences" else self.steps
        return np.random.default_rng(1).integers(shortest, self.steps, self.count, endpoint=True)

    @property
    def unit_steps(self) -> int:
        return self.units * int(self.lengths.sum())


def cells(job: str) -> list[Cell]:
    sizes = JOBS[job].sizes
    listed, (units, count, steps) = [Cell(job, *size) for size in sizes], sizes[1]
    if not JOBS[job].method.startswith("fit"):
        listed += [Cell(job, *size, topology="random") for size in sizes]
    if job == "sequences":
        listed += [Cell(job, *size, "float32") for size in sizes]
        listed.append(Cell(job, units, 10 * count, steps, tenfold=True))
    if job == "series-fit":
        listed.append(Cell(job, units, count, 10 * steps, tenfold=True))
    return listed


class Problem:
    """A cell's data and weights, as NumPy and SciPy arrays."""

    def __init__(self, cell: Cell) -> None:
        from echowell import Reservoir

        self.units, self.steps, self.dtype = cell.units, cell.steps, cell.dtype
        self.radius, self.density = JOBS[cell.job].radius, CONNECTIONS / cell.units
        rng = np.random.default_rng(0)
        self.cases = rng.uniform(-1, 1, (cell.count, cell.steps, CHANNELS))
        self.labels = np.arange(cell.count) % CLASSES
        self.lengths, self.series = cell.lengths, self.cases[0]
        self.targets = np.roll(self.series, 3, axis=0)
        self.readout = rng.normal(0, cell.units**-0.5, (cell.units, CHANNELS))
        self.reservoir = Reservoir(
            cell.units,
            connections=CONNECTIONS,
            spectral_radius=self.radius,
            leak_rate=LEAK,
            input_scaling=1.0,
            bias_scaling=0.0,
            topology=cell.topology,
            dtype=cell.dtype,
            random_state=0,
        )
        self.recurrent = self.reservoir.fit(self.cases[:1]).recurrent_weights_
        self.inputs = self.reservoir.input_weights_

    @cached_property
    def ragged(self) -> list[Any]:
        return [case[:length] for case, length in zip(self.cases, self.lengths, strict=True)]

    @cached_property
    def one_hot(self) -> Any:
        return np.eye(CLASSES)[self.labels]
