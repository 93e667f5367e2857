"""Rows of a table as a text model reads them: several texts, with categories and numbers beside them.

The reservoir reads a row's texts one after another, as if they were one. The features here come after its
own. With several texts, they are each text's mean vector and the cosine of each pair of those. Then each
category has a 1 for its level, and each number a ramp from 0 to 1 between each pair of knots.
"""

import math
import numbers
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np

from echowell import checks
from echowell.arrays import Floats
from echowell.data.delimited import name_key
from echowell.data.examples import Cell, Kind, Row, spelt
from echowell.data.numbers import TRUTH
from echowell.data.table import COUNTER_NAMES
from echowell.engine import Batch
from echowell.errors import EchowellError, tell
from echowell.text.embeddings import parts_of_means, unit_means

MOST_COLUMNS, MOST_TEXT_COLUMNS, MOST_LEVELS, RAMPS = 200, 8, 256, 8
# Strings are a category if they are this short on average, and come this often each.
LONGEST_LEVEL, LEAST_REPEATS = 30, 2
FEWEST_MARKS, MARKS_JUDGED = 20, 1000
# With fewer strings than this share, a column holds numbers, and the strings are slips to be refused.
MOST_STRAYS = 0.2
# Squared scales, as shares of the variance of the other features.
MEANS_SHARE, LIKENESS_SHARE, LEVEL_SHARE, NUMBER_SHARE = 0.2, 2.0, 0.1, 0.5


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

    @classmethod
    def of(cls, texts: Sequence[str], labels: list[Any], width: int) -> Self:
        """The columns that a sample of the rows shows. Their features are not yet centred or scaled."""
        rows = [row if isinstance(row, Row) else Row.of({}) for row in texts]
        described = tuple(_column(name, kind, rows, labels) for name, kind in _kinds(rows).items())
        size = sum(cls(described, width, np.zeros(1), np.ones(1)).sizes)
        return cls(described, width, np.zeros(size), np.ones(size))

    def scaled(self, table: Floats) -> Self:
        """With the centres and scales that suit these rows of features, which end with the columns' own."""
        others, own = np.hsplit(table, [table.shape[1] - len(self.scales)])
        shares = [MEANS_SHARE / len(self.texts), *[LIKENESS_SHARE] * math.comb(len(self.texts), 2)]
        shares += [NUMBER_SHARE / each.size if each.knots else LEVEL_SHARE for each in self.others]
        variance = float(others.var(axis=0, dtype=float).sum())
        centres = own.mean(axis=0, dtype=float)
        centres[: self.sizes[0]] = 0  # So that the tokens' parts of a mean add up to it.
        scales = np.sqrt((variance if variance > 1e-9 else 1) * np.repeat(shares, self.sizes))
        return replace(self, centres=centres, scales=scales)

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
            means = unit_means(tokens, self.width)[:, 0].reshape(len(rows), -1, self.width)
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
            own_weights = (weights * self.scales)[: self.sizes[0]].reshape(-1, self.width)
            pairs = zip(tokens.split(parts_of_means(tokens, self.width)[:, 0]), own_weights, strict=True)
            by_token = np.concatenate([vectors @ own for vectors, own in pairs])
        return by_token, [(name, float(part.sum())) for name, part in zip(names, parts[1:], strict=True)]


def rows_of(table: Any) -> Iterator[Row]:
    """The rows of a pandas frame or of a 2-D array, whose columns are named by their positions."""
    import pandas as pd

    frame = pd.DataFrame(table)
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        raise EchowellError(f"two columns are named {Counter(names).most_common(1)[0][0]!r}: rename one")
    categories = (str(name) for name, dtype in frame.dtypes.items() if dtype.name == "category")
    kinds: dict[str, Kind] = dict.fromkeys(categories, "category")
    for cells in frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None):
        yield row_of(dict(zip(names, cells, strict=True)), kinds)


def row_of(cells: Mapping[Any, Any], kinds: Mapping[str, Kind] | None = None) -> Row:
    return Row.of({str(name): _cell(cell) for name, cell in cells.items()}, kinds)


def _cell(value: Any) -> Cell:
    """Anything but a number, such as a date, counts as its spelling."""
    if isinstance(value, numbers.Real | np.bool_):
        return None if math.isnan(value) else float(value)
    return None if value is None else str(value)


def without_marks(frame: Any) -> Any:
    """Without the columns of ids or dates, which tell where a row stood, and nothing about later rows."""
    marks = [name for name, column in frame.items() if _marks_rows(name_key(str(name)), column.dropna())]
    if not 0 < len(marks) < frame.shape[1]:
        return frame
    tell(f"Left out {marks}, as ids or dates. To learn from one, name it in Data(feature_column=...)")
    return frame.drop(columns=marks)


def _marks_rows(key: str, column: Any) -> bool:
    from echowell.data.dates import is_written_date

    cells = column.head(MARKS_JUDGED).astype(str)
    if cells.nunique() < max(FEWEST_MARKS, len(cells) / 2):
        return False
    is_count = column.dtype.kind in "iu" and column.max() - column.min() == len(column) - 1
    is_id = cells.is_unique and (is_count or key in COUNTER_NAMES or key.endswith(" id"))
    return is_id or column.dtype.kind == "M" or all(map(is_written_date, cells))


def written(text: str) -> str:
    """A text as it is, or the longest cell of a row."""
    return max(map(spelt, text.cells.values()), key=len, default="") if isinstance(text, Row) else text


def _kinds(rows: list[Row]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    writing: dict[str, int] = {}
    for name in dict.fromkeys(name for row in rows for name in row.cells):
        cells = [cell for row in rows if level(cell := row.cells.get(name))]
        strings = [cell for cell in cells if isinstance(cell, str)]
        writing[name] = sum(map(len, set(strings)))
        kinds[name] = rows[0].kinds.get(name) or _likely_kind(cells, strings)
    if not any(writing.values()):
        raise EchowellError("the table has no column of texts: give one, or a list of strings")
    if "text" not in kinds.values():
        kinds[max(writing, key=writing.__getitem__)] = "text"
    if len(kinds) > MOST_COLUMNS or Counter(kinds.values())["text"] > MOST_TEXT_COLUMNS:
        raise EchowellError(f"select at most {MOST_COLUMNS} columns, and {MOST_TEXT_COLUMNS} of them texts")
    return kinds


def _likely_kind(cells: list[Cell], strings: list[str]) -> Kind:
    if len(strings) < MOST_STRAYS * len(cells):
        return "number"
    is_short = sum(map(len, strings)) <= LONGEST_LEVEL * len(strings)
    return "category" if is_short and len(cells) >= LEAST_REPEATS * len(set(map(level, cells))) else "text"


def _column(name: str, kind: Kind, rows: list[Row], labels: list[Any]) -> Column:
    cells = [row.cells.get(name) for row in rows]
    if kind != "text" and len(set(labels)) > 1 and list(map(_cell, labels)) == cells:
        raise EchowellError(f"column {name!r} holds the labels themselves: leave it out")
    if kind == "number":
        filled = [as_number(name, cell) for cell in cells if level(cell)]
        known = checks.finite(f"column {name!r}", filled or [0])
        knots = np.quantile(known, np.linspace(0, 1, RAMPS + 1), method="nearest")
        return Column(name, kind, knots=tuple(np.unique(knots).tolist()))
    counts = Counter(map(level, cells)) if kind == "category" else Counter[str]()
    shared = (each for each, count in counts.most_common(MOST_LEVELS) if count > 1)
    return Column(name, kind, levels=tuple(sorted(shared)))
