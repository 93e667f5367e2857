"""The experiments by name: the report's 19, its side claims, and settings for any length.

docs/results/memory.md lists where the report's experiments depart from the printed text, and why.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from echowell import checks
from echowell.datasets import MEMORY_TASKS, MemoryTask
from echowell.errors import EchowellError

# "pinv" is the report's Eq. 3, with Matlab's cut-off; "eq4" its normal equations; and "qr" solves
# the same problem as Eq. 4 without forming them.
SOLVERS = ("pinv", "eq4", "qr")
PATTERNS_OF_5_BITS = 32
# How many channels share each input scaling. The other tasks have two channels, with a scaling for each.
CHANNEL_GROUPS = {
    "order2": (4, 2),
    "order3": (4, 2),
    "permutation": (2, 98),
    "memory5": (2, 1, 1),
    "memory20": (5, 1, 1),
}
# The steps of the wait that a long experiment trains on, over all runs.
WAITING_STEPS = 4000
QUICK_UNITS, QUICK_LENGTH = 500, 1000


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
    """One for all channels, or one for each of the task's groups of channels."""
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
    """With `kept_waiting_steps`, also keep this many steps from the start of every wait."""
    variant: str = ""
    published: Published | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        MemoryTask(self.task, self.length)
        checks.choice("solver", self.solver, SOLVERS)
        for name in "units", "train_runs", "test_runs":
            checks.whole(name, getattr(self, name))
        checks.whole("oscillators", self.oscillators, least=0)
        checks.number("spectral_radius", self.spectral_radius)
        checks.number("leak_rate", self.leak_rate, most=1, above=True)
        for scaling in self.input_scaling:
            checks.number("input_scaling", scaling)
        if len(self.input_scaling) not in (1, groups := len(CHANNEL_GROUPS.get(self.task, (1, 1)))):
            raise checks.refuse("input_scaling", self.input_scaling, f"1 or {groups} numbers for {self.task}")

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.task, self.condition, str(self.length), self.variant]))

    @property
    def memory_task(self) -> MemoryTask:
        return MemoryTask(self.task, self.length)

    @property
    def channel_scalings(self) -> list[float]:
        groups = CHANNEL_GROUPS.get(self.task, (1, 1))
        return list(np.repeat(np.broadcast_to(self.input_scaling, len(groups)), groups).tolist())


_replaying = partial(Experiment, spectral_radius=1, leak_rate=1)
_memory5 = partial(_replaying, "memory5", train_runs=PATTERNS_OF_5_BITS, test_runs=PATTERNS_OF_5_BITS)
_memory20 = partial(_replaying, "memory20", train_runs=500, kept_waiting_steps=30)
_SCALING_5, _SCALING_20 = (2e-4, 2e-6, 0.2), (1e-5, 1e-6, 1.0)

# fmt: off
REPORT = (
    # task, condition, length, units, spectral radius, input scaling, leak rate, training runs
    Experiment("addition", "blind", 10_000, 100, 3, (0.01,), 1e-4, 300,  # The table prints a leak of 1e-3.
               published=Published(98, 1.6e9, 1.6e-4, 2.5e-4, 0.0034, 0)),
    Experiment("multiplication", "blind", 200, 300, 10, (0.3,), 1e-4, 1000,
               published=Published(14, 1.1e9, 9.2e-5, 1.3e-4, 0.0020, 0)),
    Experiment("multiplication", "blind", 500, 1000, 12, (0.1,), 3e-4, 2000,
               published=Published(180, 9.7e8, 0.0015, 0.0024, 0.046, 0)),
    Experiment("multiplication", "basic", 200, 100, 12, (0.01, 1), 5e-5, 1000,
               published=Published(6.7, 2.4e11, 2.1e-4, 2.3e-4, 0.0034, 0)),
    Experiment("multiplication", "basic", 1000, 300, 12, (0.01, 1), 2e-5, 1000,
               published=Published(65, 2.0e11, 1.9e-4, 2.3e-4, 0.0042, 0)),
    Experiment("xor", "blind", 1000, 100, 2, (3,), 3e-5, 200,
               published=Published(7.1, 3.3e8, 7.8e-5, 8.5e-5, 0.00097, 0)),
    Experiment("order2", "blind", 200, 100, 0.1, (0.15,), 1e-4, 500,
               published=Published(3.7, 3.5e10, 2.8e-4, 3.6e-4, 0.011, 0)),
    Experiment("order2", "basic", 1000, 50, 0.8, (0.001, 1), 1e-3, 200,
               published=Published(5.2, 3.6e6, 2.9e-4, 3.9e-4, 0.0066, 0)),
    Experiment("order3", "blind", 200, 500, 1.3, (0.008,), 3e-3, 2000,
               published=Published(47, 7.2e10, 0.089, 0.12, 1.26, 0)),
    Experiment("order3", "basic", 1000, 100, 0.8, (0.001, 1), 1e-3, 200,
               published=Published(6.5, 9.4e8, 0.012, 0.024, 0.32, 0)),
    Experiment("permutation", "blind", 1000, 150, 0, (1,), 1e-6, 500,
               published=Published(24, 270, 3.2e-16, 3.6e-16, 1.2e-13, 0)),
    _memory5("blind", 200, 2000, input_scaling=(0.01,),
             published=Published(117, 8.0e4, 0.0050, 0.0050, 0.31, 0)),
    _memory5("basic", 200, 200, input_scaling=_SCALING_5, variant="k200",
             published=Published(1.2, 1.32e8, 0.0013, 0.0013, 0.80, 13)),
    _memory5("basic", 200, 500, input_scaling=_SCALING_5, variant="k500",
             published=Published(3.6, 2.2e7, 9.6e-5, 9.6e-5, 0.80, 1)),
    _memory5("smart", 200, 200, input_scaling=_SCALING_5, oscillators=20, period_range=(2, 8),
             printed_angle=True, published=Published(1.1, 2.1e5, 7.7e-5, 7.7e-5, 0.039, 0)),
    _memory5("smart", 1000, 500, input_scaling=_SCALING_5, oscillators=30, printed_angle=True,
             published=Published(17.3, 2.3e4, 8.7e-7, 8.7e-7, 0.00044, 0)),
    _memory20("blind", 200, 8000, input_scaling=(1e-7,), solver="eq4",
              published=Published(1700, 9.9e7, None, 0.0080, 0.45, 0)),
    _memory20("basic", 200, 2000, input_scaling=_SCALING_20,
              published=Published(313, 5.5e6, 0.0010, 0.00070, 1.13, 3)),
    _memory20("smart", 300, 2000, input_scaling=_SCALING_20, oscillators=50, printed_angle=True,
              bulk_radius=1, published=Published(121, 1.3e6, 1.4e-4, 1.0e-4, 0.038, 0)),
)
# fmt: on


def long_experiment(task: str, length: int) -> Experiment:
    """Settings for any length T, by the rule that docs/results/memory.md explains.

    To give one answer at the end, integrate: a leak of order 1/T makes the whole run one time constant.
    To replay a pattern, oscillate: tanh damps an amplitude A by A²/3 a step, so A must fall as 1/√T.
    """
    MemoryTask(task, length)
    amplitude = 2e-4 / math.sqrt(length)
    # units, spectral radius, input scaling, leak rate, training runs
    settings: tuple[int, float, tuple[float, ...], float, int] = {
        "addition": (40, 12, (0.1, 1), 0.03 / length, 200),
        "multiplication": (300, 12, (0.1, 1), 0.03 / length, 600),
        "xor": (100, 2, (3,), 0.03 / length, 300),
        "order2": (50, 0.8, (0.01 / length, 1), 1 / length, 200),
        "order3": (100, 0.8, (0.01 / length, 1), 1 / length, 300),
        "permutation": (150, 0, (1,), 0.001 / length, 300),
        "memory5": (200, 1, (amplitude, amplitude / 10, 1), 1, PATTERNS_OF_5_BITS),
        "memory20": (1000, 1, (amplitude, amplitude / 10, 1), 1, 400),
    }[task]
    experiment = Experiment(task, "long", length, *settings, solver="qr")
    if not experiment.memory_task.pattern_steps:
        return experiment
    return replace(
        experiment,
        oscillators=20 if task == "memory5" else 50,
        bulk_radius=0.5,
        kept_waiting_steps=WAITING_STEPS // experiment.train_runs,
        kept_settling_steps=15,
        test_runs=PATTERNS_OF_5_BITS if task == "memory5" else 1000,
    )


LONG_LENGTHS = dict.fromkeys(MEMORY_TASKS, 10_000) | {"addition": 100_000, "memory20": 3000}
_by_name = {experiment.name: experiment for experiment in REPORT}
_basic = partial(replace, _by_name["memory5-basic-200-k200"], published=None)
_smart = partial(replace, _by_name["memory5-smart-200"], published=None)

GROUPS: dict[str, tuple[Experiment, ...]] = {
    "quick": tuple(each for each in REPORT if each.units <= QUICK_UNITS and each.length <= QUICK_LENGTH),
    "report": REPORT,
    "long": tuple(long_experiment(task, length) for task, length in LONG_LENGTHS.items()),
    # The report's side claims about the 5-bit task. Performance peaks at a spectral radius and a leak of 1.
    "peak": (
        *(_basic(spectral_radius=size, variant=f"radius{size}") for size in (0.8, 0.9, 0.95, 1, 1.05, 1.1)),
        *(_basic(leak_rate=leak, variant=f"leak{leak}") for leak in (0.5, 0.8, 0.95)),
    ),
    # Linear reservoirs fail.
    "linear": tuple(experiment(activation="identity", variant="linear") for experiment in (_basic, _smart)),
    # Oscillators with no bulk to mix them fail.
    "no-bulk": (_smart(oscillators=100, variant="no-bulk"),),
    # Larger reservoirs vary less from trial to trial.
    "size": tuple(_basic(units=units, variant=f"units{units}") for units in (200, 400, 800, 1600)),
}
BY_NAME = {experiment.name: experiment for group in GROUPS.values() for experiment in group}


def select(names: Sequence[str], changes: dict[str, Any]) -> list[Experiment]:
    """The named experiments and groups, each once, with these settings changed."""
    originals = {_changed(each, changes): each for name in names for each in _find(name)}
    # Experiments that only their lengths told apart would now share a name, and so a figure.
    uses = [changed.name for changed in originals]
    return [
        replace(changed, variant=f"from{original.length}") if uses.count(changed.name) > 1 else changed
        for changed, original in originals.items()
    ]


def _find(name: str) -> tuple[Experiment, ...]:
    if name in GROUPS:
        return GROUPS[name]
    if name in BY_NAME:
        return (BY_NAME[name],)
    if (match := re.fullmatch(r"(\w+)-long-(\d+)", name)) and match[1] in MEMORY_TASKS:
        return (long_experiment(match[1], int(match[2])),)
    raise EchowellError(f"there is no experiment {name!r}: --list shows them all")


def _changed(experiment: Experiment, changes: dict[str, Any]) -> Experiment:
    if experiment.condition == "long" and "length" in changes:
        experiment = long_experiment(experiment.task, changes["length"])
    changed = replace(experiment, **changes)
    # The report's figures stay beside another solver's, but not beside another problem's.
    same_problem = replace(changed, solver=experiment.solver) == experiment
    return changed if same_problem else replace(changed, published=None)
