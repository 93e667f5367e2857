"""Find the role of each column in the first rows of a table of texts."""

from collections.abc import Collection, Sequence
from typing import Any

from echowell.data.delimited import name_key, name_keys
from echowell.data.numbers import is_missing, is_number, is_truth
from echowell.data.schema import Field, label_field
from echowell.data.table import COUNTER_NAMES, Table
from echowell.data.texts.formats import LABEL_NAMES, TEXT_NAMES

ANSWERS = {"accept", "reject", "ignore", ""}
# A column is taken for the texts only if it holds this many times as much distinct writing as the other.
TEXT_MARGIN = 2
# In more rows than this, a column whose values never repeat cannot be the labels.
MOST_ROWS_WITHOUT_REPEATS = 10
# A stray word among numbers is a slip, which reading them will name. It does not make a category.
MOSTLY_NUMBERS = 0.8
UNCLEAR = "cannot tell which column holds the {0}s. Add one, or pass --{0}-column with one of {1}."

Taken = Collection[int | None]
Fields = dict[int, Field]
"""The columns that are used, by their indices. The first is a text."""


def find_fields(table: Table, labelled: bool) -> Fields:
    """A column is the one in the settings, or else the model's, one with a usual name, or the evident one."""
    options, schema, fields = table.options, table.schema, _given_inputs(table)
    text = next((at for at in fields if fields[at].role == "text"), None)
    given = [options.label_column, options.weight_column, options.group_column] if labelled else [None] * 3
    label, weight, group = (None if name is None else table.require(name) for name in given)
    if is_guessed := text is None:
        text = _named_column(table, schema.name("text"), TEXT_NAMES, [label, weight])
    if label is None and (labelled or text is None):
        label = _named_column(table, schema.name("label"), LABEL_NAMES, [text, weight, group])
    # Prodigy's answer says whether a row's labels were accepted.
    answer = table.names.index("answer") if labelled and "answer" in table.names else None
    if answer is None or not {""} < {"", *table.columns[answer]} <= ANSWERS:
        answer = None
    elif label is None:
        label = table.find("accept")
    if text is None:
        text = _guess_text_column(table, label, [weight, group])
    # A column that the model was given and did not read cannot stand in for its texts.
    if is_guessed and name_key(table.names[text]) in name_keys(*schema.names("unused")):
        table.needed("text")
    fields = {text: Field(table.names[text], "text", "text")} | fields
    if not labelled:
        return fields

    label = _guess_label_column(table, [text, weight, group]) if label is None else label
    if label in fields:
        both = "both texts and labels" if label == text else "two things"
        raise table.error(f"{table.cite(label)} is given for {both}. Choose among {table.listing()}.")
    fields[label] = label_field(table.names[label], schema)
    others: dict[Any, Any] = {answer: "answer", group: "group", weight: "weight"}
    return fields | {at: Field(table.names[at], others[at]) for at in others if at not in (None, *fields)}


def _given_inputs(table: Table) -> Fields:
    """The texts and features of a model that reads several columns, or else those in the settings."""
    if len(known := [each for each in table.schema.fields if each.role in ("text", "feature")]) > 1:
        table.needed("text")
        table.needed("feature")
        return {table.require(each.name): each for each in known}
    texts, features = table.given(table.options.text_column, table.options.feature_column)
    fields = {at: Field(table.names[at], "text", "text") for at in texts}
    for at in features:
        cells = [cell for cell in set(table.columns[at]) if not is_missing(cell)]
        are_numbers = all(map(is_truth, cells)) or sum(map(is_number, cells)) >= MOSTLY_NUMBERS * len(cells)
        fields[at] = Field(table.names[at], "feature", "number" if are_numbers else "category")
    return fields


def _named_column(table: Table, preferred: str | None, usual: Sequence[str], taken: Taken) -> int | None:
    for names in ([preferred] if preferred else [], usual[:1], usual[1:]):
        found = {table.find(name) for name in names} - {None, *taken}
        if len(found) == 1:
            return found.pop()
    return None


def _candidates(table: Table, taken: Taken) -> list[int]:
    free = (at for at in range(len(table.names)) if at not in taken)
    return [at for at in free if name_key(table.names[at]) not in COUNTER_NAMES and any(table.columns[at])]


def _guess_text_column(table: Table, label: int | None, taken: Taken) -> int:
    cells = {at: set(table.columns[at]) for at in _candidates(table, [label, *taken])}
    writing = {at: sum(len(cell) for cell in cells[at] if any(map(str.isalpha, cell))) for at in cells}
    match sorted(filter(writing.get, writing), key=writing.__getitem__):
        case [only]:
            return only
        case [lesser, greater] if label is None and writing[greater] >= TEXT_MARGIN * writing[lesser]:
            return greater
    raise table.error(UNCLEAR.format("text", table.listing()))


def _guess_label_column(table: Table, taken: Taken) -> int:
    rows = len(table.lines)
    match _candidates(table, taken):
        case [only] if rows <= MOST_ROWS_WITHOUT_REPEATS or len(set(table.columns[only])) < rows:
            return only
    raise table.error(UNCLEAR.format("label", table.listing()))
