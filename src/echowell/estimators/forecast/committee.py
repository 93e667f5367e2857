"""A closed loop's forecast as the consensus of several loops, each with a readout of its own.

Folds say little about a free run's best ridge, and where chaos makes a forecast uncertain, loops that read
different units go different ways. Their mean is more accurate than one loop; trimming it drops runaways.
"""

import numpy as np

from echowell.models.forecast_design import Design
from echowell.readout.accumulators import GramAccumulator
from echowell.readout.algebra import solve_shifted
from echowell.readout.linear import Linear

MEMBERS, MEMBER_UNITS = 15, 400
# The members' ridges reach this many decades from the chosen one.
DECADES = 1.5


def committee(statistics: GramAccumulator, design: Design, ridge: float, seed: int) -> list[Linear]:
    """Each reads a random choice of the reservoir's units, and all of the other features."""
    units, lowest = design.stack.units, 0 if design.plan.feeds_back_products else -DECADES
    generator, (gram, cross) = np.random.default_rng(seed), statistics.normal_equations()
    share = min(1, MEMBER_UNITS / max(units, 1))
    readouts = []
    for factor in np.logspace(lowest, DECADES, MEMBERS):
        read = np.r_[np.sort(generator.permutation(units)[:MEMBER_UNITS]), units : len(gram)]
        weights = np.zeros(cross.shape)
        weights[read] = solve_shifted(gram[np.ix_(read, read)], cross[read], ridge * factor * share)
        readouts.append(statistics.linear(weights))
    return readouts
