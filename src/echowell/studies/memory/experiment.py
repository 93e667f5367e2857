"""What an experiment consists of."""

from dataclasses import dataclass, field
from typing import NamedTuple

from echowell import checks
from echowell.datasets import MemoryTask
from echowell.errors import EchowellError

# "pinv" is the report's Eq. 3, with Matlab's cut-off; "eq4" its normal equations; and "qr" solves
# the same problem as Eq. 4 without forming them.
SOLVERS = ("pinv", "eq4", "qr")
PATTERNS_OF_5_BITS = 32
# How many channels share each input scaling, for the tasks whose channels have different roles.
CHANNEL_GROUPS = {
    "addition": (1, 1),
    "multiplication": (1, 1),
    "xor": (1, 1),
    "order2": (4, 2),
    "order3": (4, 2),
    "permutation": (2, 98),
    "memory5": (2, 1, 1),
    "memory20": (5, 1, 1),
}


class Published(NamedTuple):
    """A column of results in the report, over 100 trials."""

    cpu_seconds: float
    mean_abs_output_weight: float
    mean_abs_train_error: float | None
    mean_abs_test_error: float
    max_abs_test_error: float
    failed_trials: int


@dataclass(frozen=True)
class Experiment:
    task: str
    condition: str
    length: int
    units: int
    spectral_radius: float
    input_scaling: tuple[float, ...]
    """One for all channels, or one for each of the task's `CHANNEL_GROUPS`."""
    leak_rate: float
    train_runs: int
    test_runs: int = 1000
    solver: str = "pinv"
    activation: str = "tanh"
    oscillators: int = 0
    period_range: tuple[float, float] = (2, 10)
    bulk_radius: float = 0.9
    printed_angle: bool = False
    """Turn an oscillator of "period" p by p/2π a step, as the report prints, rather than by 2π/p."""
    kept_waiting_steps: int = 0
    """Train on a window of only this many steps of each run's wait. 0 keeps them all."""
    kept_settling_steps: int = 0
    """With such a window, also keep this many steps from the start of every wait."""
    variant: str = ""
    published: Published | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        MemoryTask(self.task, self.length)
        checks.choice("solver", self.solver, SOLVERS)
        for name in "units", "train_runs", "test_runs":
            checks.whole(name, getattr(self, name))
        for name in "oscillators", "kept_waiting_steps", "kept_settling_steps":
            checks.whole(name, getattr(self, name), least=0)
        # The reservoir checks these too, but only when its turn comes, which may be hours into a run.
        checks.number("spectral_radius", self.spectral_radius)
        checks.number("leak_rate", self.leak_rate, most=1, above=True)
        for scaling in self.input_scaling:
            checks.number("input_scaling", scaling)
        if 2 * self.oscillators > self.units:
            raise EchowellError(
                f"{self.name} has {self.oscillators} oscillators of two units each, but only {self.units} "
                "units: raise units, or lower oscillators"
            )
        groups = len(CHANNEL_GROUPS[self.task])
        if len(self.input_scaling) not in (1, groups):
            raise checks.refuse("input_scaling", self.input_scaling, f"1 or {groups} numbers for {self.task}")
        checks.number_for_each("period_range", self.period_range, 2, "ends of the range", above=True)

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.task, self.condition, str(self.length), self.variant]))

    @property
    def channel_scalings(self) -> list[float]:
        groups = CHANNEL_GROUPS[self.task]
        scalings = self.input_scaling * (len(groups) // len(self.input_scaling))
        return [scaling for scaling, count in zip(scalings, groups, strict=True) for _ in range(count)]
