"""Repairs to make in a forked child, which has its parent's memory but none of its other threads."""

import os
from collections.abc import Callable
from inspect import ismethod
from weakref import WeakMethod


def in_child(repair: Callable[[], object]) -> None:
    """Call `repair` in every child forked from now on. If it is a method, its object may still be freed."""
    find = WeakMethod(repair) if ismethod(repair) else lambda: repair

    def call() -> None:
        if (alive := find()) is not None:
            alive()

    if hasattr(os, "register_at_fork"):  # Windows does not fork.
        os.register_at_fork(after_in_child=call)
