"""Which sequences share a group of lanes."""

from typing import NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_features

from echowell.arrays import Integers

# Four registers: enough independent sums to hide the latency of a multiply-add. Eight spill from the cache.
VECTOR_BYTES = 256 if get_host_cpu_features().get("avx512f") else 128
# A step of a whole group takes about as long as this many steps of a sequence on its own.
GROUP_STEP_COST = 3.5


class Group(NamedTuple):
    sequences: Integers
    """Longest first, and no more than there are lanes."""
    lanes: int


def form_groups(lengths: Integers, itemsize: int) -> list[Group]:
    """Group sequences of like length. One that would leave most lanes idle runs alone."""
    full = VECTOR_BYTES // itemsize
    order = np.argsort(-lengths, kind="stable")
    groups = []
    while len(order):
        lanes = full if lengths[order[:full]].sum() > GROUP_STEP_COST * lengths[order[0]] else 1
        groups.append(Group(order[:lanes], lanes))
        order = order[lanes:]
    return groups
