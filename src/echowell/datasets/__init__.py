"""Synthetic tasks and systems, seeded, for any model to use."""

from echowell.datasets.memory import MEMORY_TASKS, MemoryTask

__all__ = ["MEMORY_TASKS", "MemoryTask"]
