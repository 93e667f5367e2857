"""Read texts, with labels for training or without them for prediction, a few thousand rows at a time."""

import ast
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from echowell.data.cells import BATCH_ROWS, Typed, array_of, as_cell
from echowell.data.examples import Piece, Row
from echowell.data.numbers import read_numbers
from echowell.data.schema import Field, Schema, Settings
from echowell.data.source import File, Notes, Source, some
from echowell.data.table import Table
from echowell.data.texts.columns import Fields, find_fields
from echowell.data.texts.formats import read_tables
from echowell.errors import EchowellError, tell

INPUTS = {"text": "texts", "category": "categories", "number": "numbers"}
ROLES = INPUTS | {"label": "labels", "weight": "weights", "group": "groups"}
FEWEST_SUMMED = 10
ITEM = re.compile(r"""'[^'\\]*'|"[^"\\]*"|-?\d[\d.]*+""")
# As NumPy prints an array, with no commas.
SPACED_LIST = re.compile(rf"\[\s*(?:(?:{ITEM.pattern})(?:\s+|(?=\])))+\]")
BARE_LIST = re.compile(r"\[[^][]*\]")
# A comma before three digits may as well mark thousands.
DECIMAL_COMMA = re.compile(r"(?<=^0),|,(?!\d{3}$)")

Label = str | tuple[str, ...]


def read_texts(files: list[File], options: Settings, labelled: bool, notes: Notes) -> Iterator[Piece]:
    """Pieces that are never empty. The rules that gave warnings, as by skipping rows, are left in `notes`."""
    _check_settled(options)
    said, has_rows, empty = "", False, 0
    for file in files:
        tables = read_tables(file, source := Source.of(file, options, notes), labelled)
        if (first := next(tables, None)) is None:  # Spark and Dask write a file for an empty partition.
            if (empty := empty + 1) == len(files):
                raise source.no_rows()
            source.warn("the file has no rows of data", [1])
            continue
        fields = find_fields(first, labelled)
        if (message := _announcement(fields)) != said and (labelled or first.delimiter):
            tell(said := message)
            if not labelled and (rest := [name for at, name in enumerate(first.names) if at not in fields]):
                tell(f"Columns left out: {some(rest)}")
        options = _for_later_files(options, fields)
        for table in chain([first], tables):
            for piece in _pieces(table, fields, labelled):
                has_rows = True
                yield piece
    notes.issue()
    if not has_rows:
        problem = f"no row has a label in {table.cite(_column(fields, 'label') or 0)}"
        raise table.error(f"{problem}. Add the labels, or pass another --label-column.")


def _check_settled(options: Settings) -> None:
    """The settings may repeat the columns of a model that reads several, but not change them."""
    known = {name.casefold() for name in options.schema.names("text", "feature")}
    given = {name.casefold() for name in (*options.text_column, *options.feature_column)}
    is_several = known and given and len(known) + len(given) > 2
    if is_several and given != known and not any(map(str.isdigit, given)):
        raise EchowellError("the model's columns are settled: leave out --text-column and --feature-column")


def _for_later_files(options: Settings, fields: Fields) -> Settings:
    """Later files prefer the first one's columns, as they would a model's. A lone number is no name."""
    found = replace(options.schema, fields=tuple(fields.values()))
    is_named = not any(map(str.isdigit, found.names("text", "label")))
    is_kept = not options.schema.name("text") and (is_named or len(found.names("text", "feature")) > 1)
    return replace(options, schema=found) if is_kept else options


def _column(fields: Fields, role: str) -> int | None:
    return next((at for at, each in fields.items() if each.role == role), None)


def _announcement(fields: Fields) -> str:
    kinds = {each.name: each.type if each.role == "feature" else each.role for each in fields.values()}
    found = {role: [repr(name) for name in kinds if kinds[name] == role] for role in ROLES}
    roles = (f"{ROLES[role]} from column {' and '.join(names)}" for role, names in found.items() if names)
    return "T" + ", ".join(roles)[1:]


def _pieces(table: Table, fields: Fields, labelled: bool) -> Iterator[Piece]:
    """Pieces of even size, so that none is left with a few rows."""
    table, labels = _labelled_rows(table, fields) if labelled else (table, None)
    table, count = replace(table, source=replace(table.source, text="")), len(table.lines)
    weight, group = _column(fields, "weight"), _column(fields, "group")
    if group is None and table.options.group_column and labelled:  # It has two roles.
        group = table.require(table.options.group_column)
    parts = -(-count // BATCH_ROWS)
    for start, stop in ((count * at // parts, count * (at + 1) // parts) for at in range(parts)):
        part = table.take(np.arange(start, stop))
        inputs, schema = _inputs(part, fields)
        weights = None if weight is None else [_weight(part, weight, row) for row in range(len(inputs))]
        groups = None if group is None else list(map(str, part.columns[group]))
        yield Piece(schema, inputs, labels and labels[start:stop], part, weights, groups)


def _labelled_rows(table: Table, fields: Fields) -> tuple[Table, Any]:
    """The rows that have a label, and their labels or scores."""
    label, answer = _column(fields, "label") or 0, _column(fields, "answer")
    if answer is not None:
        is_accepted = [cell == "accept" for cell in table.columns[answer]]
        table = table.only(is_accepted, "rows without 'accept' in column 'answer' were skipped")
    table, labels = _read_labels(table, label)
    if table.schema.learns_numbers and labels:
        return _scored_rows(table, label)
    own = array_of(table.columns[label], "biuf") if table.source.is_frame else None
    return table, labels if own is None else own.tolist()


def _scored_rows(table: Table, column: int) -> tuple[Table, list[float]]:
    scores = read_numbers(table, [column]).values[:, 0]
    for row in np.flatnonzero(np.isnan(scores)):
        raise table.error(f"{table.cite(column)} has no score. Add it, or empty the cell.", row)
    *others, last = scores.tolist()
    if len(others) >= FEWEST_SUMMED and last > max(others) and math.isclose(last, sum(others), rel_tol=1e-4):
        return table.only([True] * len(others) + [False], "totals of the other scores were skipped"), others
    return table, [*others, last]


def _inputs(table: Table, fields: Fields) -> tuple[list[str], Schema]:
    """The texts, or the rows of several columns; and the schema, with the units that the numbers have."""
    fields, decimal = dict(fields), None
    read = {at: each for at, each in fields.items() if each.role in ("text", "feature")}
    cells: dict[int, Sequence[Any]] = {at: list(map(str, table.columns[at])) for at in read}
    if numeric := [at for at in read if read[at].type == "number"]:
        values, units, decimal = read_numbers(table, numeric)
        for at, column, unit in zip(numeric, values.T.tolist(), units, strict=True):
            cells[at] = [None if math.isnan(number) else number for number in column]
            fields[at] = replace(read[at], unit=unit)
    unused = [Field(name, "unused", "text") for at, name in enumerate(table.names) if at not in fields]
    schema = table.options.found([*fields.values(), *unused], decimal=decimal)
    if len(read) == 1:
        return list(*cells.values()), schema
    kinds: dict[str, Any] = {each.name: each.type for each in read.values()}
    rows = (dict(zip(kinds, row, strict=True)) for row in zip(*cells.values(), strict=True))
    return [Row.of(row, kinds) for row in rows], schema


def _read_labels(table: Table, column: int) -> tuple[Table, list[Label]]:
    """The rows that have been labelled, and the label or tuple of labels of each."""
    cells, labels = table.columns[column], dict[str, Label | None]()
    # On its own, "[urgent]" is as likely to be the name of a class.
    has_bare_lists = any("," in cell and BARE_LIST.fullmatch(cell) for cell in set(cells))
    for cell in dict.fromkeys(cells):
        try:
            labels[cell] = label = _label(cell, _value(cell, has_bare_lists), table.options.label_separator)
        except ValueError as error:
            raise table.bad_cell(column, cells.index(cell), str(error)) from None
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


def _weight(table: Table, column: int, row: int) -> float:
    with suppress(ValueError):
        if 0 <= (weight := float(DECIMAL_COMMA.sub(".", table.columns[column][row]))) < math.inf:
            return weight
    raise table.bad_cell(column, row, "is not a weight. Write a number that is 0 or more, such as 1.5.")
