"""Synthetic tasks and systems, seeded, and public text benchmarks, for any model to use."""

from echowell.datasets.memory_tasks import MEMORY_TASKS, MemoryTask
from echowell.datasets.systems import henon, lorenz, lorenz96, mackey_glass, narma, rossler
from echowell.datasets.text_benchmarks import load_texts

__all__ = [
    "MEMORY_TASKS",
    "MemoryTask",
    "henon",
    "load_texts",
    "lorenz",
    "lorenz96",
    "mackey_glass",
    "narma",
    "rossler",
]
