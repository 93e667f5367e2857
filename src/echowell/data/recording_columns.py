"""Tell the channels of a recording from its time, its name and its labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from echowell.data import series_columns
from echowell.data.delimited import name_key
from echowell.data.numbers import is_missing, is_number
from echowell.data.schema import Field
from echowell.data.source import quote, some
from echowell.data.table import Table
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

    def fields(self, units: list[str], is_dated: bool, learns_numbers: bool) -> list[Field]:
        return [
            *(Field(name, "value", unit=unit) for name, unit in zip(self.channels, units, strict=True)),
            *(Field(name, "time", "date" if is_dated else "number") for name in self.times),
            *(Field(name, "id", "text") for name in self.ids),
            *(
                Field(name, "label", "number" if learns_numbers else "category")
                for name in [self.label]
                if name
            ),
            *(Field(name, "unused", "text") for name in self.left_out),
        ]

    def announce(self, labelled: bool, lists_the_rest: bool = True) -> None:
        parts = [f"Channels {some(map(quote, self.channels))}"]
        parts += [f"time from column {' + '.join(map(quote, self.times))}"] if self.times else []
        parts += [f"recordings named by column {' + '.join(map(quote, self.ids))}"] if self.ids else []
        if labelled:
            parts += [
                f"labels from column {quote(self.label)}" if self.label else "labels from the folders' names"
            ]
        if self.left_out and lists_the_rest:
            parts += [f"left out {some(f'{name} ({why})' for name, why in self.left_out.items())}"]
        tell("; ".join(parts))


def given_columns(table: Table) -> list[list[int]]:
    """The channels, times, ids and labels, as far as the settings or else the model's schema name them."""
    options = table.source.options
    label = [options.label_column] if options.label_column else []
    given = table.given(options.column, options.date_column, options.id_column, label)
    known = given[0] or table.needed("value"), table.known("time"), table.known("id"), table.known("label")
    taken = [at for columns in given for at in columns]
    return [own or [at for at in usual if at not in taken] for own, usual in zip(given, known, strict=True)]


def find_roles(tables: Sequence[Table], labelled: bool, by_folder: bool) -> Roles:
    """The roles that are given, and for the other columns the roles that suit all these tables.

    With `by_folder`, the names of the folders are the labels unless a column of labels is given.
    """
    first, expected = tables[0], tables[0].source.options.schema.channels
    channels, times, ids, labels = ([first.names[at] for at in own] for own in given_columns(first))
    if labelled and not labels and (ids or not by_folder):
        is_needed = bool(ids) or first.source.options.schema.reads_steps
        labels = _find_labels(first, [*channels, *times, *ids], is_needed)
    given = [*channels, *times, *ids, *labels]
    each = [_reasons(table, given, ids) for table in tables]
    # A sensor may be dead, or may rise evenly, in one recording alone.
    reasons = {
        name: why if all(own.get(name_key(name), why) for own in each) else None
        for name in first.names
        if name not in given
        for why in [each[0][name_key(name)]]
    }
    times = times or [name for name in reasons if reasons[name] == TIME]
    if not (channels := channels or [name for name in reasons if not reasons[name]]):
        raise first.source.error(f"there is no column of readings among {first.listing()}. Pass --column.")
    check_channel_count(first, channels, expected)
    others = {name: why or "not chosen" for name, why in reasons.items() if name not in channels + times}
    return Roles(channels, times, ids, next(iter(labels), None), others)


def check_channel_count(table: Table, channels: list[str], expected: int | None) -> None:
    if expected not in (None, len(channels)):
        raise table.source.error(
            f"there are {len(channels)} channel(s), {some(channels)}, and the model reads {expected}. "
            "Name them in the model's order with --column."
        )


def _find_labels(table: Table, taken: list[str], is_needed: bool) -> list[str]:
    """The column with a usual name for labels. If one `is_needed`, else the last that has a few values."""
    free = {name_key(name): name for name in table.names if name not in taken}
    if (usual := [free[key] for key in LABEL_NAMES if key in free]) or not is_needed:
        return usual[:1]
    for name in reversed(free.values()):
        values = {cell for cell in table.columns[table.require(name)] if not is_missing(cell)}
        has_decimals = any(is_number(cell) and not re.fullmatch(r"-?\d+(\.0*)?", cell) for cell in values)
        is_plain = name == table.names[-1] or not any(map(is_number, values))
        if is_plain and not has_decimals and 1 < len(values) <= min(MOST_STEP_CLASSES, len(table.lines) / 4):
            return [name]
    raise table.source.error(f"no column looks like labels. Pass --label-column, one of {table.listing()}.")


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


def _rises(table: Table, column: int, ids: list[int]) -> bool:
    """Whether a column rises through each recording: in even steps, or in any way under a name for time."""
    cells = pd.Series(list(table.columns[column][:10_000])).str.replace(",", ".")
    numbers = pd.to_numeric(cells, errors="coerce")
    steps = (
        (numbers.groupby(series_columns.group_numbers(table, ids)[:10_000]) if ids else numbers)
        .diff()
        .dropna()
    )
    if len(steps) < 2 or steps.min() < 0 or not steps.any():
        return False
    return bool(RISING_NAME.search(name_key(table.names[column])) or np.ptp(steps) < 1e-3 * steps.mean())
