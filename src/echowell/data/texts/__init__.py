"""Read texts, with labels for training or without them for prediction, a few thousand rows at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from echowell.data.cells import BATCH_ROWS, NULL, array_of
from echowell.data.examples import Piece, Row
from echowell.data.numbers import is_missing, is_number, is_truth, read_numbers
from echowell.data.opening import File
from echowell.data.schema import Field, Schema, label_field
from echowell.data.settings import Settings
from echowell.data.source import Notes, quote, some
from echowell.data.table import Table
from echowell.data.texts.column_choice import Wanted, pick_labelled, pick_text
from echowell.data.texts.formats import stream_tables
from echowell.data.texts.label_cells import read_labels, read_weight
from echowell.errors import EchowellError, tell

INPUTS = {"text": "texts", "category": "categories", "number": "numbers"}
ROLES = INPUTS | {"label": "labels", "weight": "weights", "group": "groups"}
# A stray word among numbers is a slip, which reading them will name. It does not make a category.
MOSTLY_NUMBERS = 0.8
FEWEST_SUMMED = 10

Fields = dict[int, Field]
"""The columns that are used, by their indices."""


def read_texts(files: list[File], options: Settings, labelled: bool, notes: Notes) -> Iterator[Piece]:
    """Pieces that are never empty. The rules that gave warnings, as by skipping rows, are left in `notes`.

    A column is the one in the settings, or else the model's, one with a usual name, or the evident one.
    """
    inputs, wanted = _model_inputs(options), _wanted(options, labelled)
    said, has_rows = "", False
    for table, is_first in stream_tables(files, wanted, options, notes):
        if is_first:
            fields = _fields(table, wanted, inputs)
            read = [each for each in fields.values() if each.role in ("text", "feature")]
            inputs, text = read if len(read) > 1 else [], next(iter(fields))
            if (message := _announcement(fields)) != said and (labelled or table.delimiter):
                tell(said := message)
                rest = [name for at, name in enumerate(table.names) if at not in fields]
                if rest and not labelled:
                    tell(f"Columns left out: {some(rest)}")
        labels: Any = None
        if labelled:
            table, labels = _labelled_rows(table, fields, is_first)
            names = table.names[text], table.names[_column(fields, "label") or 0]
            if not (wanted.preferred[0] or any(map(str.isdigit, names))):
                wanted.preferred = names  # For the later files.
        for rows in _parts(len(table.lines)):
            has_rows, part = True, table.take(rows)
            own = None if labels is None else labels[rows.start : rows.stop]
            yield _piece(replace(part, source=replace(part.source, text="")), fields, own)
    if not has_rows:
        raise table.source.error(
            f"no row has a label in column {quote(names[1])}. Add the labels, or pass another --label-column."
        )


def _model_inputs(options: Settings) -> list[Field]:
    """The columns of a model that reads several. The settings may repeat them, but not change them."""
    known = [each for each in options.schema.fields if each.role in ("text", "feature")]
    given = {name.casefold() for name in (*options.text_column, *options.feature_column)}
    is_settled = len(known) > 1 or (known and len(given) > 1)
    are_names = given and not any(map(str.isdigit, given))
    if is_settled and are_names and given != {each.name.casefold() for each in known}:
        raise EchowellError("the model's columns are settled: leave out --text-column and --feature-column")
    return known if len(known) > 1 else []


def _wanted(options: Settings, labelled: bool) -> Wanted:
    schema, given = options.schema, next(iter(options.text_column), None)
    columns = given, options.label_column, options.weight_column, options.group_column
    return Wanted(*columns, (schema.name("text"), schema.name("label")), labelled, schema.names("unused"))


def _fields(table: Table, wanted: Wanted, inputs: list[Field]) -> Fields:
    """The role of each column that is used. The first is a text. `inputs` are an earlier table's."""
    options = table.options
    if inputs:
        table.needed("text")
        table.needed("feature")
        fields = {table.require(each.name): each for each in inputs}
    else:
        texts, features = table.given(options.text_column, options.feature_column)
        fields = {at: Field(table.names[at], "text", "text") for at in texts}
        fields |= {at: _feature(table, at) for at in features}
    first = next((at for at in fields if fields[at].role == "text"), None)
    wanted = wanted if not inputs or first is None else replace(wanted, text=fields[first].name)
    if not wanted.is_labelled:
        text = pick_text(table, wanted)
        return {text: Field(table.names[text], "text", "text")} | fields

    text, label, weight, group, answer = pick_labelled(table, wanted)
    if label in fields:
        raise table.source.error(f"{table.cite(label)} is given for two things. Give it once.")
    fields = {text: Field(table.names[text], "text", "text")} | fields
    fields[label] = label_field(table.names[label], table.schema)
    others: dict[Any, Any] = {answer: "answer", group: "group", weight: "weight"}
    return fields | {at: Field(table.names[at], others[at]) for at in others if at not in (None, *fields)}


def _feature(table: Table, column: int) -> Field:
    cells = [cell for cell in set(table.columns[column]) if not is_missing(cell)]
    are_numbers = all(map(is_truth, cells)) or sum(map(is_number, cells)) >= MOSTLY_NUMBERS * len(cells)
    return Field(table.names[column], "feature", "number" if are_numbers else "category")


def _column(fields: Fields, role: str) -> int | None:
    return next((at for at, each in fields.items() if each.role == role), None)


def _announcement(fields: Fields) -> str:
    kinds = {each.name: each.type if each.role == "feature" else each.role for each in fields.values()}
    found = {role: [repr(name) for name in kinds if kinds[name] == role] for role in ROLES}
    roles = (f"{ROLES[role]} from column {' and '.join(names)}" for role, names in found.items() if names)
    return "T" + ", ".join(roles)[1:]


def _labelled_rows(table: Table, fields: Fields, is_first: bool) -> tuple[Table, Any]:
    """The rows that have a label, and their labels or scores."""
    text, label, answer = next(iter(fields)), _column(fields, "label") or 0, _column(fields, "answer")
    name, options = quote(table.names[text]), table.options
    if is_first and not any(table.columns[text]):
        table.source.warn(f"every text in column {name} is empty", table.lines)
    if answer is not None:
        is_accepted = [cell == "accept" for cell in table.columns[answer]]
        table = table.only(is_accepted, "rows without 'accept' in column 'answer' were skipped")
    table, labels = read_labels(table, label, options.label_separator)
    nulls = [line for line, cell in zip(table.lines, table.columns[text], strict=True) if cell is NULL]
    table.source.warn(f"rows with no value in column {name} were read as empty texts", nulls)
    if options.schema.learns_numbers:
        return _scored_rows(table, label) if labels else (table, [])
    own = array_of(table.columns[label], "biuf") if table.source.is_frame else None
    return table, labels if own is None else own.tolist()


def _scored_rows(table: Table, column: int) -> tuple[Table, list[float]]:
    numbers: list[float] = read_numbers(table, [column]).values[:, 0].tolist()
    for line in (line for line, number in zip(table.lines, numbers, strict=True) if math.isnan(number)):
        problem = f"{table.cite(column)} has no score. Add it, or empty the cell."
        raise table.source.error(problem, line)
    *others, last = numbers
    if len(others) >= FEWEST_SUMMED and last > max(others) and math.isclose(last, sum(others), rel_tol=1e-4):
        return table.only([True] * len(others) + [False], "totals of the other scores were skipped"), others
    return table, numbers


def _piece(table: Table, fields: Fields, labels: Any) -> Piece:
    inputs, schema = _inputs(table, fields)
    weight, group = _column(fields, "weight"), _column(fields, "group")
    if group is None and table.options.group_column and labels is not None:  # It has two roles.
        group = table.require(table.options.group_column)
    weights = None if weight is None else [read_weight(table, weight, row) for row in range(len(inputs))]
    groups = None if group is None else list(map(str, table.columns[group]))
    return Piece(schema, inputs, labels, table, weights, groups)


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


def _parts(rows: int) -> Iterator[range]:
    """Ranges of even size, so that no piece is left with a few rows."""
    count = -(-rows // BATCH_ROWS)
    return (range(*ends) for ends in pairwise(rows * part // max(count, 1) for part in range(count + 1)))
