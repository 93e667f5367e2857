"""The small search by which an estimator settles what was left at "auto"."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

Candidate = TypeVar("Candidate")

# A change must cut the validation loss by this share. Smaller gains are mostly chance.
MARGIN = 0.005


def descend(
    start: Candidate, options: Iterable[tuple[str, Sequence[Any]]], loss: Callable[[Candidate], float]
) -> Candidate:
    """Try each field's values in turn, keeping the best. `start` is a dataclass; `loss` should cache."""
    best = start
    for name, values in options:
        for candidate in [replace(best, **{name: value}) for value in values]:  # type: ignore[type-var]
            if candidate != best and loss(candidate) < (1 - MARGIN) * loss(best):
                best = candidate
    return best
