"""Read the cells of labels and weights. A cell means the same whether its format has lists or not."""

import ast
import json
import math
import re
from contextlib import suppress
from typing import Any

from echowell.data.cells import Typed, as_cell
from echowell.data.source import quote
from echowell.data.table import Table

Label = str | tuple[str, ...]

ITEM = re.compile(r"""'[^'\\]*'|"[^"\\]*"|-?\d[\d.]*+""")
# As NumPy prints an array, with no commas.
SPACED_LIST = re.compile(rf"\[\s*(?:(?:{ITEM.pattern})(?:\s+|(?=\])))+\]")
BARE_LIST = re.compile(r"\[[^][]*\]")
# A comma before three digits may as well mark thousands.
DECIMAL_COMMA = re.compile(r"(?<=^0),|,(?!\d{3}$)")


def read_labels(table: Table, column: int, separator: str | None) -> tuple[Table, list[Label]]:
    """The rows that have been labelled, and the label or tuple of labels of each."""
    cells, labels = table.columns[column], dict[str, Label | None]()
    # On its own, "[urgent]" is as likely to be the name of a class.
    has_bare_lists = any("," in cell and BARE_LIST.fullmatch(cell) for cell in set(cells))
    for cell in dict.fromkeys(cells):
        try:
            labels[cell] = label = _label(cell, _value(cell, has_bare_lists), separator)
        except ValueError as error:
            raise table.source.error(f"{quote(cell)} {error}", table.lines[cells.index(cell)]) from None
        if table.options.skip_unlabelled and isinstance(label, tuple) and len(label) < 2:
            labels[cell] = label[0] if label else None
    rule = f"rows with no label in {table.cite(column)} were skipped"
    table = table.only([labels[cell] is not None for cell in cells], rule)
    return table, [label for cell in cells if (label := labels[cell]) is not None]


def _value(cell: str, has_bare_lists: bool) -> Any:
    """The list or object that a cell holds, or that it spells as JSON, Python or NumPy would."""
    if isinstance(cell, Typed):
        return cell.value
    if cell.startswith(("[", "{", "('")):
        written = f"[{','.join(ITEM.findall(cell))}]" if SPACED_LIST.fullmatch(cell) else cell
        for parse in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(written)
    return cell[1:-1].split(",") if has_bare_lists and BARE_LIST.fullmatch(cell) else None


def _label(cell: str, value: Any, separator: str | None) -> Label | None:
    if isinstance(value, dict):
        value = value.get("choices", [value])  # Label Studio's way to write several labels.
    if isinstance(value, list | tuple | set):
        if {*map(type, value)} & {list, dict}:
            raise ValueError("is neither a label nor a list of labels. Pass another --label-column.")
        items = [str(as_cell(item)) for item in (sorted(value, key=str) if isinstance(value, set) else value)]
        if len(items) > len(set(items)) and set(items) <= {"0", "1", "False", "True"}:
            raise ValueError("marks labels by their places. List the names of those that apply.")
    elif separator and cell:
        items = cell.split(separator)
    else:
        return str(cell) or None
    return tuple(dict.fromkeys(filter(None, map(str.strip, items))))


def read_weight(table: Table, column: int, row: int) -> float:
    cell = table.columns[column][row]
    try:
        weight = float(DECIMAL_COMMA.sub(".", cell))
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise table.source.error(
            f"{quote(cell)} in {table.cite(column)} is not a weight. "
            "Write a number that is 0 or more, such as 1.5.",
            table.lines[row],
        )
    return weight
