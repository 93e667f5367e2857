"""Follow a recording on standard input, handing on each line as it arrives."""

import io
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from echowell.data.delimited import CODE_FENCE, find_delimiter, name_keys, sample_rows
from echowell.data.examples import Piece
from echowell.data.numbers import ReadNumbers, is_number, read_numbers
from echowell.data.opening import GZIP_MAGIC, PARQUET_MAGIC, ZIP_MAGIC, File
from echowell.data.recording_columns import is_reading, roles_of_one_row
from echowell.data.recordings import instants_of, read_steps
from echowell.data.schema import Step
from echowell.data.series_table import SUMMARY, with_known_names
from echowell.data.settings import Settings
from echowell.data.source import Source, composed, encoding_of, quote
from echowell.data.table import Table
from echowell.errors import EchowellError

# The rate of a stream is checked on this many rows.
TIMED_ROWS = 12
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]*)?")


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
        if not number:
            (roles := roles_of_one_row(table)).announce(labelled=False)
            channels, clock, ids = roles.places(table)
            found = options.found(roles.fields([""] * len(channels), False, schema))
        cells = [table.columns[at][0] for at in channels]
        if (options.decimal or schema.decimal) == "." and all(map(PLAIN_NUMBER.fullmatch, cells)):
            values = found.masked(np.array([cells], float))
        else:
            source = replace(table.source, options=replace(options, schema=schema))
            values, _, decimal = _readings(replace(table, source=source), channels, is_first=not number)
            schema = replace(schema, decimal=decimal or schema.decimal)
        if schema.kind == "ESNRegressor" and np.isnan(values).any():
            table.source.warn("a reading is missing, so the one before it was used", table.lines)
        name, time = (" ".join(table.columns[at][0] for at in own) for own in (ids, clock))
        is_timed = time and not options.ignore_dates and len(timed) < TIMED_ROWS
        if is_timed and (not timed or timed[0][0] == name):
            timed.append((name, time))
            if len(timed) == TIMED_ROWS:
                _check_rate(table, [own for _, own in timed])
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
            if not any(map(is_number, cells if all(map(is_reading, cells[1:])) else cells[1:])):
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


def _check_rate(table: Table, times: list[str]) -> None:
    instants = instants_of(replace(table, lines=table.lines * len(times)), times)
    if instants is not None and (instants[1:] < instants[:-1]).all():
        problem = "the newest rows come first, and a stream cannot be sorted"
        raise table.source.error(f"{problem}. Give it as a file, or pass --ignore-dates.")
    table.schema.check_step(Step.of(instants), table.source.name)


def _readings(table: Table, channels: list[int], is_first: bool) -> ReadNumbers:
    source, table = table.source, replace(table, columns=list(table.columns))
    for at in channels:
        if (is_code := (cell := table.columns[at][0]) in source.options.missing) or not is_reading(cell):
            table.columns[at] = [""]
            rule = f"{quote(cell)} in {table.cite(at)} was taken as missing"
            source.warn(rule, [] if is_code else table.lines)
    try:
        return read_numbers(table, channels)
    except EchowellError:
        if is_first:
            raise
    source.warn("a row with another unit or decimal mark was taken as missing", table.lines)
    return ReadNumbers(np.full((1, len(channels)), np.nan), [], None)
