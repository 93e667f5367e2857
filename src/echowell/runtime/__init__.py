"""What all the layers run on: threads, devices, shards, clusters, compiling, progress and limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


@contextmanager
def holding(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    """Give a context variable this value inside the `with` block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
