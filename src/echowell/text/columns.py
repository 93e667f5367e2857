"""Rows of a table as a text model reads them: several texts, with categories and numbers beside them.

The reservoir reads a row's texts one after another, as if they were one. The features here come after its
own. With several texts, they are each text's mean vector and the cosine of each pair of those. Then each
category has a 1 for its level, and each number a ramp from 0 to 1 between each pair of knots.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from echowell.arrays import Floats
from echowell.data.examples import Cell, Kind
from echowell.data.examples import Row as Row
from echowell.data.examples import spelt as spelt
from echowell.data.numbers import TRUTH
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.text.direct_features import TINY, in_memory, token_sums


def level(cell: Cell) -> str:
    """A category, whatever its letter case and the spaces around it."""
    return spelt(cell).strip().casefold()


def as_number(column: str, cell: Cell) -> float:
    """NaN for an empty cell. True and yes are 1."""
    if level(cell) in TRUTH:
        return TRUTH[level(cell)]
    try:
        return float(cell) if cell is not None and level(cell) else math.nan
    except ValueError:
        raise EchowellError(f"column {column!r} must hold numbers; got {cell!r}") from None


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """A category's. Any other level has only zeros."""
    knots: tuple[float, ...] = ()
    """A number's, rising. A last feature marks an empty cell, which is read as the middle knot."""

    @property
    def size(self) -> int:
        return len(self.levels) + len(self.knots)

    def features(self, cells: Sequence[Cell]) -> Floats:
        """(rows, size), from 0 to 1."""
        if not self.knots:
            places = {name: place for place, name in enumerate(self.levels)}
            for spellings in ("1", "true", "yes"), ("0", "false", "no"):
                for place in [places[name] for name in spellings if name in places]:
                    places = dict.fromkeys(spellings, place) | places
            found = np.array([places.get(level(cell), -1) for cell in cells])
            return np.asarray(found[:, None] == np.arange(self.size), float)
        numbers, knots = np.array([as_number(self.name, cell) for cell in cells]), np.array(self.knots)
        is_empty = np.isnan(numbers)
        numbers = np.where(is_empty, knots[len(knots) // 2], numbers).clip(knots[0], knots[-1])
        return np.column_stack([((numbers[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1), is_empty])


@dataclass(frozen=True)
class Columns:
    columns: tuple[Column, ...]
    width: int
    """Of the embedding."""
    centres: Floats
    """Taken off the features, so that a usual value explains nothing."""
    scales: Floats

    @cached_property
    def texts(self) -> list[str]:
        return [column.name for column in self.columns if column.kind == "text"]

    @property
    def others(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "text"]

    @property
    def sizes(self) -> list[int]:
        """Of the blocks of features: the mean vectors together, each cosine, and each other column."""
        means = len(self.texts) * self.width * (len(self.texts) > 1)
        return [means, *[1] * math.comb(len(self.texts), 2), *(column.size for column in self.others)]

    def cell(self, row: str, name: str) -> Cell:
        if len(self.columns) == 1 and not isinstance(row, Row):
            return row
        if not isinstance(row, Row) or name not in row.cells:
            names = ", ".join(repr(column.name) for column in self.columns)
            fault = f"there is no column {name!r}" if isinstance(row, Row) else "this is a single text"
            raise EchowellError(f"{fault}: the model reads a table with the columns {names}")
        return row.cells[name]

    def stored(self, row: str) -> Iterator[str]:
        """The row's values that are among the levels and the knots, each with its column's name."""
        for column in self.others:
            cell = self.cell(row, column.name)
            value = as_number(column.name, cell) + 0.0 if column.knots else level(cell)  # -0 becomes 0.
            if value in (column.knots or column.levels):
                yield f"{value!r} of column {column.name!r}"

    def features(self, rows: Sequence[str], tokens: Batch) -> Floats:
        """`tokens` has a sequence for each text of each row."""
        blocks = [column.features([self.cell(row, column.name) for row in rows]) for column in self.others]
        if len(self.texts) > 1:
            sums = token_sums(tokens)[:, : self.width].reshape(len(rows), -1, self.width)
            means = sums / np.maximum(np.linalg.norm(sums, axis=2, keepdims=True), TINY)
            pairs = combinations(means.swapaxes(0, 1), 2)
            blocks = [means.reshape(len(rows), -1), *((a * b).sum(axis=1) for a, b in pairs), *blocks]
        table = np.column_stack([np.empty((len(rows), 0)), *blocks])
        return np.asarray((table - self.centres) * self.scales, np.float32)

    def explain(self, row: str, tokens: Batch, weights: Floats) -> tuple[Floats, list[tuple[str, float]]]:
        """One row's `features(...) @ weights`: each token's part, and each other block's, by name."""
        parts = np.split(self.features([row], tokens)[0] * weights, np.cumsum(self.sizes)[:-1])
        names = [f"{first} and {second}: likeness" for first, second in combinations(self.texts, 2)]
        names += [f"{column.name}: {spelt(self.cell(row, column.name))}" for column in self.others]
        by_token = np.zeros(tokens.steps)
        if len(self.texts) > 1:
            steps = in_memory(tokens.values)[tokens.rows(np.arange(tokens.steps)), : self.width].astype(float)
            own_weights = (weights * self.scales)[: self.sizes[0]].reshape(-1, self.width)
            by_token = np.concatenate(
                [
                    vectors @ own / np.maximum(np.linalg.norm(vectors.sum(axis=0)), TINY)
                    for vectors, own in zip(tokens.split(steps), own_weights, strict=True)
                ]
            )
        return by_token, [(name, float(part.sum())) for name, part in zip(names, parts[1:], strict=True)]
