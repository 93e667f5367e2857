"""Follow a recording on standard input, handing on each line as it arrives."""

import io
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from echowell.data.dates import is_written_date
from echowell.data.delimited import CODE_FENCE, find_delimiter, name_key, name_keys, sample_rows
from echowell.data.examples import Piece
from echowell.data.numbers import ReadNumbers, is_missing, is_number, is_truth, read_numbers
from echowell.data.opening import GZIP_MAGIC, PARQUET_MAGIC, ZIP_MAGIC, File
from echowell.data.recording_columns import LABEL_NAMES, TIME_NAME, Roles, check_channel_count, given_columns
from echowell.data.recordings import instants_of, read_steps
from echowell.data.schema import Step
from echowell.data.series_table import SUMMARY, with_known_names
from echowell.data.settings import Settings
from echowell.data.source import Source, composed, encoding_of, quote
from echowell.data.table import Table
from echowell.errors import EchowellError

# The rate of a stream is checked on this many rows.
TIMED_ROWS = 12


def follow(file: File, options: Settings) -> Iterator[Piece]:
    """A piece of one step for each line below the header, if there is one.

    Once the first rows have been accepted, nothing stops the stream: what cannot be read is missing.
    """
    stream: Any = sys.stdin.buffer
    stream = stream if isinstance(stream, io.BufferedReader) else io.BufferedReader(stream)
    if (head := stream.peek()).startswith((GZIP_MAGIC, ZIP_MAGIC, PARQUET_MAGIC, b"{", b"[{")):
        yield from read_steps([File(file.name, content=stream.read())], options, labelled=False)
        return
    lines = io.TextIOWrapper(stream, options.encoding or encoding_of(head), "replace")
    # One row seldom shows its decimal mark, so the last mark that was seen stands in.
    schema, timed = replace(options.schema, decimal=options.schema.decimal or "."), list[tuple[str, str]]()
    for number, table in enumerate(_rows(Source.of(file, options), lines)):
        table = replace(table, source=replace(table.source, options=replace(options, schema=schema)))
        if not number:
            (roles := _roles(table)).announce(labelled=False)
            channels, clock, ids = (
                [*map(table.require, own)] for own in (roles.channels, roles.times, roles.ids)
            )
            found = options.found(roles.fields([""] * len(channels), False, False))
        values, _, decimal = _readings(table, channels, is_first=not number)
        if schema.kind == "ESNRegressor" and np.isnan(values).any():
            table.source.warn("a reading is missing, so the one before it was used", table.lines)
        schema = replace(schema, decimal=decimal or schema.decimal)
        name, time = (" ".join(table.columns[at][0] for at in own) for own in (ids, clock))
        if (
            len(timed) < TIMED_ROWS
            and time
            and not options.ignore_dates
            and (not timed or timed[0][0] == name)
        ):
            timed.append((name, time))
            if len(timed) == TIMED_ROWS:
                instants = instants_of(
                    replace(table, lines=table.lines * TIMED_ROWS), [own for _, own in timed]
                )
                if instants is not None and (instants[1:] < instants[:-1]).all():
                    problem = "the newest rows come first, and a stream cannot be sorted"
                    raise table.source.error(f"{problem}. Give it as a file, or pass --ignore-dates.")
                schema.check_step(Step.of(instants), file.name)
        yield Piece(found, values, table=table, name=name or file.name, times=[time] if clock else None)


def _rows(source: Source, lines: Iterable[str]) -> Iterator[Table]:
    header, first, keys = list[str](), None, name_keys(*source.options.schema.names("value"))
    for number, line in enumerate(map(composed, lines), 1):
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
            table = with_known_names(Table(source, names, [], [], delimiter))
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
    return not (is_number(cell) or is_missing(cell) or is_truth(cell))


def _roles(table: Table) -> Roles:
    """With one row to go by, a model that knows no names takes the numbers that are no time or label."""
    channels, times, ids, _ = ([table.names[at] for at in own] for own in given_columns(table))
    cells = {name: column[0] for name, column in zip(table.names, table.columns, strict=True)}
    clocks = [name for name in cells if TIME_NAME.fullmatch(name_key(name)) or is_written_date(cells[name])]
    free = [
        name for name in cells if name not in [*clocks, *times, *ids] and name_key(name) not in LABEL_NAMES
    ]
    channels = channels or [name for name in free if not _is_name(cells[name])]
    check_channel_count(table, channels, table.source.options.schema.channels)
    return Roles(channels, times or clocks[:1], ids)


def _readings(table: Table, channels: list[int], is_first: bool) -> ReadNumbers:
    source, table = table.source, replace(table, columns=list(table.columns))
    for at in channels:
        if (is_code := (cell := table.columns[at][0]) in source.options.missing) or _is_name(cell):
            table.columns[at] = [""]
            rule = f"{quote(cell)} in column {quote(table.names[at])} was taken as missing"
            source.warn(rule, [] if is_code else table.lines)
    try:
        return read_numbers(table, channels)
    except EchowellError:
        if is_first:
            raise
    source.warn("a row with another unit or decimal mark was taken as missing", table.lines)
    return ReadNumbers(np.full((1, len(channels)), np.nan), [], None)
