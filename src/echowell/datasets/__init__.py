"""Synthetic tasks and systems, seeded, for any model to use."""

from echowell.datasets.memory import MEMORY_TASKS, MemoryTask
from echowell.datasets.systems import lorenz, mackey_glass, narma

__all__ = ["MEMORY_TASKS", "MemoryTask", "lorenz", "mackey_glass", "narma"]
