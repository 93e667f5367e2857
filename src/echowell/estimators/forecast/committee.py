"""A closed loop's forecast as the consensus of several loops, each with a readout of its own.

Folds say little about a free run's best ridge, and where chaos makes a forecast uncertain, loops that read
different units go different ways. Their mean is more accurate than one loop; trimming it drops runaways.
"""

import numpy as np

from echowell.readout.accumulators import GramAccumulator
from echowell.readout.algebra import solve_shifted
from echowell.readout.linear import Linear

RIDGE_FACTORS = np.logspace(-1.5, 1.5, 15)
MEMBER_UNITS = 400


def committee(statistics: GramAccumulator, units: int, ridge: float, seed: int) -> list[Linear]:
    """Each reads a random choice of the first `units` features, and all of the others."""
    generator, (gram, cross) = np.random.default_rng(seed), statistics.normal_equations()
    share = min(1, MEMBER_UNITS / max(units, 1))
    readouts = []
    for factor in RIDGE_FACTORS:
        read = np.r_[np.sort(generator.permutation(units)[:MEMBER_UNITS]), units : len(gram)]
        weights = np.zeros(cross.shape)
        weights[read] = solve_shifted(gram[np.ix_(read, read)], cross[read], ridge * factor * share)
        readouts.append(statistics.linear(weights))
    return readouts
