"""Choosing a ridge: the candidate with the least loss on data that the readout did not learn from.

Every readout chooses here. They differ only in how they predict the held-out data, which is the `loss`.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np


class Choice(NamedTuple):
    ridge: float
    loss: float


def candidates(scale: float, decades: tuple[int, int], per_decade: int = 3) -> list[float]:
    """Ridges from `scale` times 10 to the higher of `decades` down to the lower.

    `scale` is the mean eigenvalue of XᵀX. The largest comes first, so that a tie goes to the safer one.
    """
    lowest, highest = decades
    return list(map(float, scale * np.logspace(highest, lowest, (highest - lowest) * per_decade + 1)))


def choose_ridge(ridges: Sequence[float], loss: Callable[[float], float], start: int | None = None) -> Choice:
    """The best of `ridges`, and its loss.

    Without `start`, all are tried. Where each is dear, give the index of a guess as `start`, and the search
    walks downhill from there. Held-out loss falls and then rises with the ridge, so a few tries are enough.
    """
    loss_at = cache(lambda place: loss(ridges[place]) if 0 <= place < len(ridges) else np.inf)
    if start is None:
        best = min(range(len(ridges)), key=loss_at)
    else:
        best, direction = start, 1 if loss_at(start + 1) < loss_at(start) else -1
        while loss_at(best + direction) < loss_at(best):
            best += direction
    return Choice(ridges[best], loss_at(best))
