"""Settings for any length T, by the rule that docs/memory.md explains.

To give one answer at the end, integrate: a leak of order 1/T makes the whole run one time constant.
To replay a pattern, oscillate: tanh damps an amplitude A by A²/3 a step, so A must fall as 1/√T.
"""

import math
from functools import partial

from echowell.datasets import MemoryTask
from echowell.studies.memory.experiment import PATTERNS_OF_5_BITS, Experiment

# Units, and training runs.
SIZES = {
    "addition": (40, 200),
    "multiplication": (300, 600),
    "xor": (100, 300),
    "order2": (50, 200),
    "order3": (100, 300),
    "permutation": (150, 300),
    "memory5": (200, PATTERNS_OF_5_BITS),
    "memory20": (1000, 400),
}
# Steps of the wait to train on, over all runs.
WAITING_STEPS = 4000


def long_experiment(task: str, length: int) -> Experiment:
    MemoryTask(task, length)
    units, train_runs = SIZES[task]
    experiment = partial(Experiment, task, "long", length, units, train_runs=train_runs, solver="qr")
    if task in ("addition", "multiplication"):
        return experiment(spectral_radius=12, leak_rate=0.03 / length, input_scaling=(0.1, 1))
    if task == "xor":
        return experiment(spectral_radius=2, leak_rate=0.03 / length, input_scaling=(3,))
    if task in ("order2", "order3"):
        return experiment(spectral_radius=0.8, leak_rate=1 / length, input_scaling=(0.01 / length, 1))
    if task == "permutation":
        return experiment(spectral_radius=0, leak_rate=0.001 / length, input_scaling=(1,))
    amplitude = 2e-4 / math.sqrt(length)
    return experiment(
        spectral_radius=1,
        leak_rate=1,
        input_scaling=(amplitude, amplitude / 10, 1),
        oscillators=units // 20 if task == "memory20" else units // 10,
        bulk_radius=0.5,
        kept_waiting_steps=WAITING_STEPS // train_runs,
        kept_settling_steps=15,
        test_runs=PATTERNS_OF_5_BITS if task == "memory5" else 1000,
    )


LONG = tuple(
    long_experiment(task, {"addition": 100_000, "memory20": 3000}.get(task, 10_000)) for task in SIZES
)
