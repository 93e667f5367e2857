"""From a user's table to rows, and from a sample of the rows to what each column is."""

import math
import numbers
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from echowell import checks
from echowell.data.delimited import name_key
from echowell.data.examples import Cell, Kind, Row, spelt
from echowell.data.table import COUNTER_NAMES
from echowell.errors import EchowellError, tell
from echowell.text.batch import TextBatch
from echowell.text.columns import Column, Columns, as_number, level
from echowell.text.features import TextFeatures

MOST_COLUMNS, MOST_TEXT_COLUMNS, MOST_LEVELS, RAMPS = 200, 8, 256, 8
# Strings are a category if they are this short on average, and come this often each.
LONGEST_LEVEL, LEAST_REPEATS = 30, 2
FEWEST_MARKS, MARKS_JUDGED = 20, 1000
# With fewer strings than this share, a column holds numbers, and the strings are slips to be refused.
MOST_STRAYS = 0.2
# Squared scales, as shares of the variance of the other features, which is measured on this many rows.
MEANS_SHARE, LIKENESS_SHARE, LEVEL_SHARE, NUMBER_SHARE, SCALING_ROWS = 0.2, 2.0, 0.1, 0.5, 64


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


def with_columns(features: TextFeatures, sample: TextBatch) -> TextFeatures:
    """The features for a table, of which `sample` holds some thousands of rows."""
    rows = [row if isinstance(row, Row) else Row.of({}) for row in sample.texts]
    kinds = _kinds(rows)
    described = tuple(
        _column(name, kind, [row.cells.get(name) for row in rows], sample.labels)
        for name, kind in kinds.items()
    )
    columns = Columns(described, features.embedding.width, np.zeros(1), np.ones(1))
    sizes, size = columns.sizes, features.size
    columns = replace(columns, centres=np.zeros(sum(sizes)), scales=np.ones(sum(sizes)))
    table = replace(features, columns=columns).table(sample.texts[:SCALING_ROWS], lambda _: None)

    shares = [MEANS_SHARE / len(columns.texts), *[LIKENESS_SHARE] * math.comb(len(columns.texts), 2)]
    shares += [NUMBER_SHARE / each.size if each.knots else LEVEL_SHARE for each in columns.others]
    variance = float(table[:, :size].var(axis=0, dtype=float).sum())
    centres = table[:, size:].mean(axis=0, dtype=float)
    centres[: sizes[0]] = 0  # So that the tokens' parts of a mean add up to it.
    scales = np.sqrt((variance if variance > 1e-9 else 1) * np.repeat(shares, sizes))
    return replace(features, columns=replace(columns, centres=centres, scales=scales))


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
        raise EchowellError(
            f"a table may have {MOST_COLUMNS} columns, and {MOST_TEXT_COLUMNS} of them texts: select fewer"
        )
    return kinds


def _likely_kind(cells: list[Cell], strings: list[str]) -> Kind:
    if len(strings) < MOST_STRAYS * len(cells):
        return "number"
    is_short = sum(map(len, strings)) <= LONGEST_LEVEL * len(strings)
    return "category" if is_short and len(cells) >= LEAST_REPEATS * len(set(map(level, cells))) else "text"


def _column(name: str, kind: Kind, cells: list[Cell], labels: list[Any]) -> Column:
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
