"""Statistics of the rows [X Y] from which a readout can be solved. They stream, and they merge exactly."""

from abc import ABC, abstractmethod
from copy import deepcopy
from functools import partial
from typing import Self

import numpy as np
import scipy.linalg
from scipy.linalg import blas

from echowell.arrays import Floats, Integers
from echowell.errors import EchowellError
from echowell.readout import algebra
from echowell.readout.algebra import add_gram, eigendecomposition, solve_shifted, stack_triangle
from echowell.readout.linear import Linear
from echowell.runtime import devices

# Forming XᵀX squares the condition number, so a ridge below this is lost in its rounding.
SMALLEST_GRAM_RIDGE = 1e-6
BLOCK_ROWS = 2048


class Accumulator(ABC):
    """The statistics of the rows so far. A row has `features` columns, and then its targets."""

    features: int
    centred: bool
    """Whether the readout has an intercept, so that the statistics are taken about the mean."""
    weight: float
    """The rows' total weight."""
    mean: Floats
    triangle: Floats
    """Upper triangular and in Fortran order, so that BLAS updates it in place."""

    def __init__(self, features: int, centred: bool, weight: float, mean: Floats, triangle: Floats) -> None:
        if triangle.shape != mean.shape * 2 or not 0 < features < len(mean):
            raise EchowellError("the readout's statistics do not agree in shape")
        self.features, self.centred, self.weight, self.mean = features, centred, weight, mean
        self.triangle = np.asfortranarray(triangle)

    @classmethod
    def empty(cls, features: int, outputs: int, *, intercept: bool) -> Self:
        size = features + outputs
        return cls(features, intercept, 0.0, np.zeros(size), np.zeros((size, size), order="F"))

    @property
    def shape(self) -> tuple[int, int]:
        """The features and the outputs."""
        return self.features, len(self.mean) - self.features

    def add(self, features: Floats, targets: Floats, weights: Floats | None = None) -> Self:
        """Add the rows [features targets]. The first columns of `targets` may hold more features."""
        # One spare row, for the shift of the mean.
        room, split = np.empty((min(len(features), BLOCK_ROWS) + 1, len(self.mean))), features.shape[1]
        for start in range(0, len(features), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            count = len(features[block])
            row_weights = np.ones(count) if weights is None else weights[block]
            if not row_weights.any():
                continue
            rows, weight, mean = room[: count + 1], float(row_weights.sum()), np.zeros_like(self.mean)
            for given, columns in (features[block], slice(split)), (targets[block], slice(split, None)):
                if self.centred:
                    # Not by NumPy's BLAS, whose threads would go on spinning while SciPy's work.
                    mean[columns] = np.einsum("i,ij->j", row_weights, given) / weight
                np.subtract(given, mean[columns], out=rows[:-1, columns])
            if weights is not None:
                rows[:-1] *= np.sqrt(row_weights)[:, None]
            rows[-1] = self._shift_mean(weight, mean)
            self._add_rows(rows)
        return self

    def merged(self, other: Self) -> Self:
        """The statistics of these rows and of `other`'s together."""
        result = deepcopy(self)
        if other.weight:
            result._add_triangle(other.triangle)
            result._add_rows(result._shift_mean(other.weight, other.mean)[None])
        return result

    def widened(self, columns: Integers, outputs: int) -> Self:
        """A copy with more outputs, which are 0 so far. The present outputs move to the rising `columns`."""
        wider = self.empty(self.features, outputs, intercept=self.centred)
        places = np.append(np.arange(self.features), self.features + columns)
        wider.triangle[np.ix_(places, places)], wider.mean[places] = self.triangle, self.mean
        wider.weight = self.weight
        return wider

    def divide_features(self, spread: Floats) -> None:
        """Make these the statistics of rows whose features had been divided by `spread`."""
        self.mean[: self.features] /= spread
        self.triangle[:, : self.features] /= spread

    def _shift_mean(self, weight: float, mean: Floats) -> Floats:
        """Take in the mean of more rows, and return the row whose square corrects for the change of mean."""
        total, shift = self.weight + weight, mean - self.mean
        row: Floats = shift * np.sqrt(self.weight * weight / total)
        self.weight, self.mean = total, self.mean + shift * (weight / total)
        return row

    def linear(self, weights: Floats) -> Linear:
        return Linear(weights, self.mean[self.features :] - self.mean[: self.features] @ weights)

    @abstractmethod
    def squares(self) -> Floats:
        """The sum of squares of each column."""

    @abstractmethod
    def root(self) -> Floats:
        """A triangular R with RᵀR = [X Y]ᵀ [X Y]."""

    @abstractmethod
    def solve(self, ridge: float) -> Linear: ...

    @abstractmethod
    def _add_rows(self, rows: Floats) -> None: ...

    @abstractmethod
    def _add_triangle(self, triangle: Floats) -> None: ...


class GramAccumulator(Accumulator):
    """Keeps [X Y]ᵀ [X Y]: the fast way, for an ordinary ridge."""

    def add(self, features: Floats, targets: Floats, weights: Floats | None = None) -> Self:
        if devices.current() is None:
            return super().add(features, targets, weights)
        weights = np.ones(len(features)) if weights is None else weights
        if weights.any():
            shift = partial(self._shift_mean, float(weights.sum()))
            algebra.add_gram_on_device(self.triangle, [features, targets], weights, self.centred, shift)
        return self

    def divide_features(self, spread: Floats) -> None:
        super().divide_features(spread)
        self.triangle[: self.features] /= spread[:, None]

    def squares(self) -> Floats:
        return self.triangle.diagonal()

    def root(self) -> Floats:
        # Not Cholesky, which fails when there are fewer rows than columns.
        values, vectors = eigendecomposition(self.triangle.copy(order="F"))
        return np.asarray(np.linalg.qr(np.sqrt(values)[:, None] * vectors.T, mode="r"))

    def squared_error(self, linear: Linear) -> float:
        """A readout's sum of squared residuals over these rows: the scatter, plus the error at the mean."""
        to_residual = np.vstack([linear.weights, -np.eye(len(linear.intercept))])
        upper = (to_residual * blas.dtrmm(1.0, self.triangle, to_residual)).sum()
        # Rounding can take a tiny sum below zero, and it must not win that way.
        scatter = abs(2 * upper - self.squares() @ np.square(to_residual).sum(axis=1))
        return float(scatter + self.weight * np.square(self.mean @ to_residual + linear.intercept).sum())

    def normal_equations(self) -> tuple[Floats, Floats]:
        """Views of the upper triangle of XᵀX, and of XᵀY."""
        rows = self.triangle[: self.features]
        return rows[:, : self.features], rows[:, self.features :]

    def solve(self, ridge: float) -> Linear:
        return self.linear(solve_shifted(*self.normal_equations(), ridge))

    def _add_rows(self, rows: Floats) -> None:
        self.triangle = add_gram(self.triangle, rows)

    def _add_triangle(self, triangle: Floats) -> None:
        self.triangle += triangle


class QRAccumulator(Accumulator):
    """Keeps R of [X Y] = Q R: twice the work, and accurate down to a ridge of 0."""

    def squares(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", self.triangle, self.triangle))

    def root(self) -> Floats:
        return self.triangle

    def solve(self, ridge: float) -> Linear:
        """A ridge of 0 gives the pseudo-inverse, with Matlab's cut-off for small singular values."""
        count = self.features
        if ridge == 0:
            cutoff = max(self.weight, count) * np.finfo(float).eps
            factor, right = np.hsplit(self.triangle[:count], [count])
            return self.linear(algebra.least_squares(factor, right, cutoff))
        penalty = np.zeros_like(self.triangle)
        penalty[np.diag_indices(count)] = np.sqrt(ridge)
        top = stack_triangle(penalty, self.triangle, triangular=True)[:count]
        return self.linear(scipy.linalg.solve_triangular(top[:, :count], top[:, count:], check_finite=False))

    def _add_rows(self, rows: Floats) -> None:
        self.triangle = stack_triangle(self.triangle, rows, triangular=False)

    def _add_triangle(self, triangle: Floats) -> None:
        self.triangle = stack_triangle(self.triangle, triangle, triangular=True)


def accumulator_for(ridge: float | None) -> type[Accumulator]:
    """None stands for a ridge that is still to be chosen."""
    return QRAccumulator if ridge is not None and ridge < SMALLEST_GRAM_RIDGE else GramAccumulator
