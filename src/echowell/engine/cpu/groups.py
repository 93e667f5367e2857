"""Which sequences share a group of lanes, and how long the groups will take."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from echowell.arrays import Integers
from echowell.runtime import threads

# A step of a whole group takes about as long as this many steps of a sequence on its own.
GROUP_STEP_COST = 7
# Fewer units times steps than this are done before threads could be started.
THREADED_SIZE = 2**17


class Group(NamedTuple):
    sequences: Integers
    """Longest first, and no more than there are lanes."""
    lanes: int
    cost: int
    """Its time, in steps of a sequence on its own."""


def form_groups(lengths: Integers, lanes: int) -> list[Group]:
    """Group sequences of like length, costliest first. Each runs alone if lanes or cores would idle."""
    order = np.argsort(-lengths, kind="stable")
    groups, rest = [], order
    while len(rest):
        longest = int(lengths[rest[0]])
        together = lengths[rest[:lanes]].sum() > GROUP_STEP_COST * longest
        groups.append(
            Group(rest[:lanes], lanes, GROUP_STEP_COST * longest) if together else Group(rest[:1], 1, longest)
        )
        rest = rest[groups[-1].lanes :]
    if len(groups) < len(order) and duration(groups) > lengths.sum() / threads.available() + lengths.max():
        return [Group(order[index : index + 1], 1, int(cost)) for index, cost in enumerate(lengths[order])]
    return sorted(groups, key=lambda group: -group.cost)


def duration(groups: list[Group]) -> float:
    """About how long all cores take, in steps of a sequence on its own."""
    costs = [group.cost for group in groups]
    return max(max(costs), sum(costs) / threads.available())


def run_groups(groups: list[Group], units: int, work: Callable[[Group], Iterator[None]]) -> None:
    threads.work_through(groups, work, parallel=units * sum(group.cost for group in groups) >= THREADED_SIZE)
