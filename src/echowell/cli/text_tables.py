"""Columns beside a file's texts: more texts, categories and numbers, and scores in place of labels."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from echowell.data.numbers import is_missing, is_number, read_numbers
from echowell.data.source import quote
from echowell.data.table import Table

if TYPE_CHECKING:
    from echowell.text.columns import Cell, Kind

MOSTLY, FEWEST_SUMMED = 0.8, 10


def column_kinds(
    table: Table, texts: Sequence[str], features: Sequence[str], label: str
) -> dict[str, "Kind"]:
    """What the named columns hold, by their names in the file. `table` is its first rows."""
    kinds: dict[str, Kind] = {}
    for place, index in enumerate(map(table.require, [*texts, *features])):
        if (name := table.names[index]) in (*kinds, label):
            raise table.source.error(f"column {quote(name)} is given for two things. Give it only once.")
        # A stray word among numbers is a slip, which reading them will name. It does not make a category.
        cells = [cell for cell in set(table.columns[index]) if not is_missing(cell)]
        are_numbers = sum(map(is_number, cells)) >= MOSTLY * len(cells)
        kinds[name] = "text" if place < len(texts) else "number" if are_numbers else "category"
    return kinds


def table_rows(table: Table, kinds: dict[str, "Kind"]) -> list[str]:
    from echowell.text.columns import Row

    columns: dict[str, Sequence[Cell]] = {}
    for name, kind in kinds.items():
        index = table.require(name)
        if kind == "number":
            numbers = read_numbers(table, [index], None, ())[:, 0].tolist()
            columns[name] = [None if math.isnan(number) else number for number in numbers]
        else:
            columns[name] = list(map(str, table.columns[index]))
    rows = zip(*columns.values(), strict=True)
    return [Row.of(dict(zip(columns, cells, strict=True)), kinds) for cells in rows]


def scores(table: Table, column: str) -> list[float]:
    numbers: list[float] = read_numbers(table, [table.require(column)], None, ())[:, 0].tolist()
    for line, number in zip(table.lines, numbers, strict=True):
        if not math.isfinite(number):
            raise table.source.error(f"column {quote(column)} has no score. Add it, or empty the cell.", line)
    *others, last = numbers
    if len(others) >= FEWEST_SUMMED and last > max(others) and math.isclose(last, sum(others), rel_tol=1e-4):
        table.source.warn(
            "the last score is the sum of the others: if it is a total, delete it", table.lines[-1:]
        )
    return numbers
