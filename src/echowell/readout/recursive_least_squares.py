"""Recursive least squares, in square-root form and a block of steps at a time.

It keeps the triangular R with RᵀR = [1 X Y]ᵀ [1 X Y] + λ I. The usual form keeps an inverse instead,
which loses symmetry and blows up at the small ridges that reservoirs use.

For a block of new rows X, let A = X R⁻¹ and L Lᵀ = I + A Aᵀ. The error of each row, as predicted from all
the rows before it, is then diag(L) L⁻¹ (Y - X W): the steps need not be taken one by one.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from echowell.arrays import Floats
from echowell.readout.accumulators import Accumulator
from echowell.readout.algebra import stack_triangle
from echowell.readout.linear import Linear

BLOCK_ROWS = 128
# Forgetting wears the ridge away too, until R is singular. It is restored whenever only this share is left.
WORN = 0.01
# A ridge of 0 may leave R singular from the start. Its root is at least this share of the largest entry.
LEAST_ROOT_RIDGE = 1e-14


@dataclass(frozen=True)
class OnlineReadout:
    factor: Floats
    """R, for rows from which `centre` has been subtracted."""
    centre: Floats
    features: int
    ridge: float
    forgetting: float
    steps: int = 0

    @classmethod
    def resume(cls, statistics: Accumulator, ridge: float, forgetting: float) -> Self:
        factor = np.zeros((len(statistics.mean) + 1,) * 2, order="F")
        factor[0, 0], factor[1:, 1:] = math.sqrt(statistics.weight), statistics.root()
        ridge = max(ridge, (LEAST_ROOT_RIDGE * np.abs(factor[:, : statistics.features + 1]).max()) ** 2)
        return cls(factor, statistics.mean, statistics.features, ridge, forgetting)._penalised(1.0)

    @property
    def linear(self) -> Linear:
        top, size = self.factor[: self.features + 1], self.features + 1
        solution = solve_triangular(top[:, :size], top[:, size:], check_finite=False)
        offset = solution[0] + self.centre[self.features :] - self.centre[: self.features] @ solution[1:]
        return Linear(solution[1:], offset)

    def learn(self, features: Floats, targets: Floats) -> tuple[Self, Floats]:
        """The readout after these rows, and what it predicted for each just before learning from it."""
        rows = np.hstack([np.ones((len(features), 1)), np.hstack([features, targets]) - self.centre])
        period = math.ceil(math.log(WORN) / math.log(self.forgetting)) if self.forgetting < 1 else 2**62
        readout, errors = self, [targets[:0]]
        while len(rows):
            count = min(BLOCK_ROWS, period - readout.steps % period)
            readout, block_errors = readout._learn_block(rows[:count])
            if readout.steps % period == 0:
                readout = readout._penalised(1 - self.forgetting**period)
            errors.append(block_errors)
            rows = rows[count:]
        return readout, targets - np.concatenate(errors)

    def _learn_block(self, rows: Floats) -> tuple[Self, Floats]:
        size = self.features + 1
        # Weighting each new row up is the same as weighting all before it down.
        growth = self.forgetting ** -(np.arange(1, len(rows) + 1)[:, None] / 2)
        rows = rows * growth
        spread = solve_triangular(self.factor[:size, :size], rows[:, :size].T, trans="T", check_finite=False)
        lower = np.asarray(np.linalg.qr(np.vstack([spread, np.eye(len(rows))]), mode="r")).T
        residuals = rows[:, size:] - spread.T @ self.factor[:size, size:]
        errors = np.diag(lower)[:, None] * solve_triangular(lower, residuals, lower=True, check_finite=False)
        factor = stack_triangle(self.factor.copy(order="F"), rows, triangular=False) / growth[-1]
        return replace(self, factor=factor, steps=self.steps + len(rows)), errors / growth

    def _penalised(self, share: float) -> Self:
        penalty = np.zeros_like(self.factor, order="F")
        weights = np.arange(1, self.features + 1)
        penalty[weights, weights] = math.sqrt(share * self.ridge)
        return replace(self, factor=stack_triangle(penalty, self.factor, triangular=True))
