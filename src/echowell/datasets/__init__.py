"""Synthetic tasks and systems, seeded, and public text benchmarks, for any model to use."""

from echowell.datasets.memory_tasks import MEMORY_TASKS, MemoryTask
from echowell.datasets.systems import lorenz, mackey_glass, narma
from echowell.datasets.text_benchmarks import load_texts

__all__ = ["MEMORY_TASKS", "MemoryTask", "load_texts", "lorenz", "mackey_glass", "narma"]
