"""Tell the channels of a recording from its time, its name and its labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from echowell.cli.measurements import some
from echowell.data import series_columns
from echowell.data.delimited import name_key
from echowell.data.numbers import is_missing, is_number
from echowell.data.series import SeriesOptions
from echowell.data.source import quote
from echowell.data.table import Table

# In order of preference. A column of one of these names is never a channel unless it is asked for.
LABEL_NAMES = ("label", "class", "target", "activity", "gesture", "anomaly", "is anomaly", "changepoint")
# A name that says time, with or without a unit; and one that does only if the column never falls.
TIME_NAME = re.compile(r"(?:elapsed )?(?:date ?)?time ?(?:stamp)?(?: ?[(\[]? ?(?:[mnuµ]?s|sec\w*)[)\]]?)?")
RISING_NAME = re.compile(r"\b(?:time\w*|ts?|elapsed|[mnu]s|sec(?:ond)?s?|millis|step|sample|frame|epoch)\b")
MOST_STEP_CLASSES = 100
TIME, LABELS = "the time", "labels"


@dataclass(frozen=True)
class Roles:
    """The names of a recording's columns. A model keeps them in its notes."""

    channels: list[str]
    times: list[str] = field(default_factory=list)
    id: str | None = None
    label: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    """The codes for a missing reading."""
    header: list[str] = field(default_factory=list)
    """All the columns, in the file's order."""


def find_roles(tables: Sequence[Table], options: SeriesOptions, label: str | None) -> Roles:
    """The roles that the flags give, and for the other columns those that suit all these tables."""
    first = tables[0]

    def named(*columns: str | None) -> list[str]:
        return [first.names[first.require(column)] for column in columns if column]

    channels, times = named(*options.columns), named(*options.date_columns)
    ids, labels = named(options.id_column), named(label)
    given = [*channels, *times, *ids, *labels]
    for name in (name for name in given if given.count(name) > 1):
        raise first.source.error(f"column {quote(name)} is given twice. Give it one role.")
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
    others = {name: why or "not chosen" for name, why in reasons.items() if name not in channels + times}
    id_, label = next(iter(ids), None), next(iter(labels), None)
    return Roles(channels, times, id_, label, others, [*options.missing], first.names)


def with_known_names(table: Table, known: Roles | None) -> Table:
    """A table without a header gets the training file's, with or without labels, or the channels'."""
    if not known or table.names != [str(at + 1) for at in range(len(table.names))]:
        return table
    headers = known.header, [name for name in known.header if name != known.label], known.channels
    return replace(
        table, names=next((each for each in headers if len(each) == len(table.names)), table.names)
    )


def check_channels(table: Table, channels: list[str]) -> list[str]:
    """The same channels. Raises `EchowellError` if the table lacks one."""
    for name in (name for name in channels if table.find(name) is None):
        raise table.source.error(
            f"the channel {quote(name)} is not among the columns {table.listing()}. Channels are matched by "
            f"name, so give every file the columns {some(channels)}."
        )
    return channels


def find_label_column(table: Table, options: SeriesOptions, guess: bool) -> str | None:
    """The column with a usual name for labels. With `guess`, else the last, if it has a few whole values."""
    taken = [table.names[table.require(column)] for column in options.given]
    free = {name_key(name): name for name in table.names if name not in taken}
    if usual := [free[key] for key in LABEL_NAMES if key in free]:
        return usual[0]
    if not guess:
        return None
    for name in reversed(free.values()):
        values = {cell for cell in table.columns[table.require(name)] if not is_missing(cell)}
        has_decimals = any(is_number(cell) and not re.fullmatch(r"-?\d+(\.0*)?", cell) for cell in values)
        is_plain = name == table.names[-1] or not any(map(is_number, values))
        if is_plain and not has_decimals and 1 < len(values) <= min(MOST_STEP_CLASSES, len(table.lines) / 4):
            return name
    raise table.source.error(f"no column looks like labels. Pass --label-column, one of {table.listing()}.")


def _reasons(table: Table, given: list[str], id_names: list[str]) -> dict[str, str | None]:
    """Why each column that was not given is no channel, by its key. None for a channel."""
    ids = [table.require(name) for name in id_names]
    free = [at for at, name in enumerate(table.names) if name not in given]
    keys = {at: name_key(table.names[at]) for at in free}
    reasons = {at: series_columns.why_left_out(table, at, ids) for at in free}
    clocks = [at for at in free if TIME_NAME.fullmatch(keys[at]) or _rises(table, at, ids)]
    reasons |= {at: reasons[at] or "another time" for at in clocks}
    clocks.sort(key=lambda at: not RISING_NAME.search(keys[at]))
    dates = series_columns.find_date_columns(table, free, ids)
    reasons |= dict.fromkeys(dates or clocks[:1], TIME)
    return {keys[at]: LABELS if keys[at] in LABEL_NAMES else why for at, why in reasons.items()}


def _rises(table: Table, column: int, ids: list[int]) -> bool:
    """Whether a column rises through each recording: in even steps, or in any way under a name for time."""
    cells = pd.Series(table.columns[column][:10_000]).str.replace(",", ".")
    numbers = pd.to_numeric(cells, errors="coerce")
    steps = (numbers.groupby(np.array(table.columns[ids[0]][:10_000])) if ids else numbers).diff().dropna()
    if len(steps) < 2 or steps.min() < 0 or not steps.any():
        return False
    return bool(RISING_NAME.search(name_key(table.names[column])) or np.ptp(steps) < 1e-3 * steps.mean())
