"""Follow a recording on standard input, handing on each line as it arrives."""

import io
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from echowell.cli.examples import Needs, Reading
from echowell.cli.recording_columns import LABEL_NAMES, TIME_NAME, Roles, check_channels, with_known_names
from echowell.cli.recordings import Recording, announce_roles, remembered
from echowell.data.dates import is_written_date
from echowell.data.delimited import CODE_FENCE, find_delimiter, name_key, name_keys, sample_rows
from echowell.data.numbers import is_missing, is_number, parse_number
from echowell.data.opening import STANDARD_INPUT, name_of
from echowell.data.series import SeriesOptions
from echowell.data.series_table import SUMMARY
from echowell.data.source import Source, quote
from echowell.data.table import Table


def follow(reading: Reading, needs: Needs) -> Iterator[Recording]:
    """A recording of one step for each line below the header, if there is one.

    Once the first row is understood, nothing stops the stream: what cannot be read is missing, and warns.
    """
    known, options = remembered(reading, needs)
    roles, channels = None, list[int]()
    for table in _rows(options, known):
        if roles is None:
            roles = _roles(table, options, known, needs.channels or 0)
            channels = [table.require(name) for name in roles.channels]
            clock, ids = (
                [at for at in map(table.find, names) if at is not None]
                for names in (roles.times, [roles.id or ""])
            )
            announce_roles(roles, labelled=False, is_new=False)
        yield Recording(
            table.columns[ids[0]][0] if ids else table.source.name,
            np.array([[_reading(table, at, options) for at in channels]]),
            table,
            [" ".join(table.columns[at][0] for at in clock)] if clock else None,
        )


def _rows(options: SeriesOptions, known: Roles | None) -> Iterator[Table]:
    source, header, first = Source(name_of(STANDARD_INPUT), ""), list[str](), None
    keys = name_keys(*known.channels) if known else set()
    try:
        lines = io.TextIOWrapper(sys.stdin.buffer, options.encoding or "utf-8-sig", "replace")
    except LookupError:
        raise source.error(
            f"--encoding {options.encoding!r} is not known. Pass one such as cp1251."
        ) from None
    for number, line in enumerate(lines, 1):
        if not (line := line.strip("\r\n")).strip() or CODE_FENCE.fullmatch(line):
            continue
        delimiter = first.delimiter if first else find_delimiter(replace(source, text=line), keys)
        cells = [cell.strip() for cell in sample_rows([line], delimiter or ",")[0]]
        if first is None:
            is_named = bool(keys) and keys <= name_keys(*header)
            if not any(map(is_number, cells[1:] if any(map(_is_name, cells[1:])) else cells)):
                header = header if is_named else cells  # A row of units must not displace the names.
                continue
            names = ["row", *header] if len(header) == len(cells) - 1 > 0 else header
            if len(names) != len(cells) and not is_named:
                names = [str(at + 1) for at in range(len(cells))]
            table = with_known_names(Table(source, names, [], [], delimiter), known)
            if number == 1 and not keys <= name_keys(*table.names):  # A serial port may open in mid-line.
                source.warn("a row without the model's channels was skipped", [number])
                continue
            first = table
        if any(cells) and cells != header and not SUMMARY.fullmatch(cells[0]):
            if len(cells) != len(first.names):
                source.warn(f"a row has not {len(first.names)} cells, so it was taken as missing", [number])
                cells = [""] * len(first.names)
            yield replace(first, columns=[[cell] for cell in cells], lines=[number])
    if first is None:
        raise source.no_rows("there are no rows of numbers")


def _is_name(cell: str) -> bool:
    return not (is_number(cell) or is_missing(cell))


def _roles(table: Table, options: SeriesOptions, known: Roles | None, count: int) -> Roles:
    """With one row to go by, a model that knows no names takes the numbers that are no time or label."""
    if known:
        check_channels(table, known.channels)
    cells = {name: column[0] for name, column in zip(table.names, table.columns, strict=True)}
    times = [name for name in cells if TIME_NAME.fullmatch(name_key(name)) or is_written_date(cells[name])]
    free = [
        name
        for name in cells
        if name not in [*times, options.id_column] and name_key(name) not in LABEL_NAMES
    ]
    channels = [*options.columns] or [name for name in free if not _is_name(cells[name])]
    roles = known or Roles(channels)
    if len(roles.channels) != count:
        problem = f"the row has {len(channels)} readings, and the model reads {count}. Choose with --column."
        raise table.source.error(problem, table.lines[0])
    ids = options.id_column and table.names[table.require(options.id_column)]
    times = [name for name in roles.times if table.find(name) is not None] or times[:1]
    return Roles(roles.channels, times, ids or (None if table.find(roles.id or "") is None else roles.id))


def _reading(table: Table, column: int, options: SeriesOptions) -> float:
    cell = table.columns[column][0]
    if is_missing(cell) or cell in options.missing:
        return np.nan
    mark = options.decimal or ("," if table.delimiter != "," and cell.rfind(",") > cell.rfind(".") else ".")
    if not (parsed := parse_number(cell, mark)):
        table.source.warn(
            f"{quote(cell)} in column {quote(table.names[column])} was taken as missing", table.lines
        )
        return np.nan
    return np.nan if parsed in (parse_number(code, mark) for code in options.missing) else parsed[0]
