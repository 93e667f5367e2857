"""Tell the channels of a recording from its time, its name and its labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from echowell.data import series_columns
from echowell.data.dates import is_written_date
from echowell.data.delimited import name_key
from echowell.data.numbers import is_missing, is_number, is_truth
from echowell.data.schema import Field, Schema, label_field
from echowell.data.source import quote, some
from echowell.data.table import COUNTER_NAMES, Table
from echowell.errors import tell

# In order of preference. A column of one of these names is never a channel unless it is asked for.
LABEL_NAMES = ("label", "class", "target", "activity", "gesture", "anomaly", "is anomaly", "changepoint")
# A name that says time, with or without a unit; and one that does only if the column never falls.
TIME_NAME = re.compile(r"(?:elapsed )?(?:date ?)?time ?(?:stamp)?(?: ?[(\[]? ?(?:[mnuµ]?s|sec\w*)[)\]]?)?")
RISING_NAME = re.compile(r"\b(?:time\w*|ts?|elapsed|[mnu]s|sec(?:ond)?s?|millis|step|sample|frame|epoch)\b")
MOST_STEP_CLASSES = 100
TIME, LABELS = "the time", "labels"


@dataclass(frozen=True)
class Roles:
    """The names of a recording's columns, by what they hold."""

    channels: list[str]
    times: list[str]
    ids: list[str]
    label: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)

    def places(self, table: Table) -> tuple[list[int], list[int], list[int]]:
        """The indices of the channels, the times and the ids. A table may lack the times."""
        clock = [at for at in map(table.find, self.times) if at is not None]
        return [*map(table.require, self.channels)], clock, [*map(table.require, self.ids)]

    def fields(self, units: list[str], is_dated: bool, schema: Schema) -> list[Field]:
        return [
            *(Field(name, "value", unit=unit) for name, unit in zip(self.channels, units, strict=True)),
            *(Field(name, "time", "date" if is_dated else "number") for name in self.times),
            *(Field(name, "id", "text") for name in self.ids),
            *([label_field(self.label, schema)] if self.label else []),
            *(Field(name, "unused", "text") for name in self.left_out),
        ]

    def announce(self, labelled: bool, lists_the_rest: bool = True) -> None:
        parts = [f"Channels {some(map(quote, self.channels))}"]
        parts += [f"time from column {' + '.join(map(quote, self.times))}"] if self.times else []
        parts += [f"recordings named by column {' + '.join(map(quote, self.ids))}"] if self.ids else []
        if labelled:
            origin = f"column {quote(self.label)}" if self.label else "the folders' names"
            parts += [f"labels from {origin}"]
        if self.left_out and lists_the_rest:
            parts += [f"left out {some(f'{name} ({why})' for name, why in self.left_out.items())}"]
        tell("; ".join(parts))


def given_columns(table: Table) -> list[list[str]]:
    """The channels, times, ids and labels, as far as the settings or else the model's schema name them."""
    options = table.options
    label = [options.label_column] if options.label_column else []
    given = table.given(options.column, options.date_column, options.id_column, label)
    known = given[0] or table.needed("value"), table.known("time"), table.known("id"), table.known("label")
    taken = [at for columns in given for at in columns]
    found = (own or [at for at in usual if at not in taken] for own, usual in zip(given, known, strict=True))
    return [[table.names[at] for at in columns] for columns in found]


def find_roles(tables: Sequence[Table], labelled: bool, by_folder: bool) -> Roles:
    """The roles that are given, and for the other columns the roles that suit all these tables.

    With `by_folder`, the names of the folders are the labels unless a column of labels is given.
    """
    channels, times, ids, labels = given_columns(first := tables[0])
    if labelled and not labels and (ids or not by_folder):
        is_needed = bool(ids) or first.schema.reads_steps
        labels = _find_labels(first, [*channels, *times, *ids], is_needed)
    given = [*channels, *times, *ids, *labels]
    each = [_reasons(table, given, ids) for table in tables]
    # A sensor may be dead, or may rise evenly, in one recording alone.
    reasons = {name: each[0][name_key(name)] for name in first.names if name not in given}
    reasons |= {name: None for name in reasons if not all(own.get(name_key(name), True) for own in each)}
    times = times or [name for name in reasons if reasons[name] == TIME]
    if not (channels := channels or [name for name in reasons if not reasons[name]]):
        raise first.source.error(f"there is no column of readings among {first.listing()}. Pass --column.")
    series_columns.check_channel_count(first, channels)
    others = {name: why or "not chosen" for name, why in reasons.items() if name not in channels + times}
    return Roles(channels, times, ids, next(iter(labels), None), others)


def _find_labels(table: Table, taken: list[str], is_needed: bool) -> list[str]:
    """The column with a usual name for labels. If one `is_needed`, else the last that has a few values."""
    free = {name_key(name): name for name in table.names if name not in taken}
    if (usual := [free[key] for key in LABEL_NAMES if key in free]) or not is_needed:
        return usual[:1]
    schema = table.schema
    may_guess = not (schema.name("label") or (schema.channels and schema.learns_numbers))
    for name in reversed(free.values()) if may_guess else ():
        values = {cell for cell in table.columns[table.require(name)] if not is_missing(cell)}
        has_decimals = any(is_number(cell) and not re.fullmatch(r"-?\d+(\.0*)?", cell) for cell in values)
        is_plain = name == table.names[-1] or not any(map(is_number, values))
        if is_plain and not has_decimals and 1 < len(values) <= min(MOST_STEP_CLASSES, len(table.lines) / 4):
            return [name]
    problem = (
        f"there is no column {quote(own)}" if (own := schema.name("label")) else "no column looks like labels"
    )
    raise table.source.error(f"{problem}. Pass --label-column, one of {table.listing()}.")


def _reasons(table: Table, given: list[str], id_names: list[str]) -> dict[str, str | None]:
    """Why each column that was not given is no channel, by its key. None for a channel."""
    ids = [table.require(name) for name in id_names]
    free = [at for at, name in enumerate(table.names) if name not in given]
    keys = {at: name_key(table.names[at]) for at in free}
    reasons = {at: series_columns.why_left_out(table, at, ids) for at in free}
    reasons |= {at: None for at in free if reasons[at] == series_columns.TRUE_OR_FALSE}
    clocks = [at for at in free if TIME_NAME.fullmatch(keys[at]) or _rises(table, at, ids)]
    reasons |= {at: reasons[at] or "another time" for at in clocks}
    clocks.sort(key=lambda at: not RISING_NAME.search(keys[at]))
    dates = series_columns.find_date_columns(table, free, ids)
    reasons |= dict.fromkeys(dates or clocks[:1], TIME)
    return {keys[at]: LABELS if keys[at] in LABEL_NAMES else why for at, why in reasons.items()}


def roles_of_one_row(table: Table) -> Roles:
    """With one row to go by, a model that knows no names takes the numbers that are no time or label."""
    channels, times, ids, _ = given_columns(table)
    cells = {name: column[0] for name, column in zip(table.names, table.columns, strict=True)}
    clocks = [name for name in cells if TIME_NAME.fullmatch(name_key(name)) or is_written_date(cells[name])]
    free = [name for name in cells if name not in clocks + times + ids and name_key(name) not in LABEL_NAMES]
    channels = channels or [name for name in free if is_reading(cells[name])]
    series_columns.check_channel_count(table, channels)
    return Roles(channels, times or clocks[:1], ids)


def is_no_channel(name: str, numbers: pd.Series, may_be_labels: bool) -> bool:
    """Whether a frame's column is named as a time or as labels, or as a counter and does count."""
    if (key := name_key(name)) in series_columns.STEP_NAMES | COUNTER_NAMES and key != "time":
        return bool(numbers.is_monotonic_increasing and numbers.is_unique)
    return bool(TIME_NAME.fullmatch(key)) or (may_be_labels and key in LABEL_NAMES)


def is_reading(cell: str) -> bool:
    return is_number(cell) or is_missing(cell) or is_truth(cell)


def _rises(table: Table, column: int, ids: list[int]) -> bool:
    """Whether a column rises through each recording: in even steps, or in any way under a name for time."""
    numbers = series_columns.plain_numbers(table.columns[column][:10_000])
    runs = numbers.groupby(series_columns.group_numbers(table, ids)[:10_000]) if ids else numbers
    steps = runs.diff().dropna()
    if len(steps) < 2 or steps.min() < 0 or not steps.any():
        return False
    return bool(RISING_NAME.search(name_key(table.names[column])) or np.ptp(steps) < 1e-3 * steps.mean())
