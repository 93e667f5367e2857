"""Recordings of sensors: a file for each, a long table that names them, or a stream on standard input."""

import io
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from echowell.arrays import Array
from echowell.data.cells import array_of, take
from echowell.data.dates import is_written_date, read_dates
from echowell.data.delimited import CODE_FENCE, find_delimiter, name_keys, sample_rows
from echowell.data.examples import Piece
from echowell.data.numbers import ReadNumbers, is_missing, is_number, read_numbers
from echowell.data.opening import GZIP_MAGIC, LEFT_BY_SYSTEMS, PARQUET_MAGIC, ZIP_MAGIC, File
from echowell.data.recording_columns import Roles, find_roles, is_reading, roles_of_one_row
from echowell.data.schema import Schema, Step
from echowell.data.series_columns import check_ids, group_numbers, join_date_parts
from echowell.data.series_table import SUMMARY, mostly, read_table, with_known_names
from echowell.data.settings import Settings
from echowell.data.source import Source, composed, encoding_of, peek_source, quote, some
from echowell.data.table import Table
from echowell.data.texts.column_choice import TEXT_NAMES
from echowell.data.texts.headers import has_text_header
from echowell.errors import EchowellError, warn
from echowell.runtime.progress import stage

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".parquet")
# The columns' roles are settled on this many files, spread over all.
SAMPLED_FILES = 10
WARNINGS_SHOWN = 5
WHOLE_LABEL = re.compile(r"(-?\d+)\.0+")
# The rate of a stream is checked on this many rows.
TIMED_ROWS = 12
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]*)?")


def holds_measurements(given: File, options: Settings) -> bool:
    """Whether the file is a table of numbers, dates and a few short names, and so holds no texts."""
    if not (files := _files(given)):
        return False
    source = peek_source(file := files[0], options)
    if not source.text:  # A workbook or Parquet: in a class's folder, that is no text.
        return source.suffix in (".xlsx", ".parquet") and Path(file.name).parent.parent == given.path
    if source.is_json or has_text_header(source, name_keys(*TEXT_NAMES)):
        return False
    rows = sample_rows(source.lines, find_delimiter(source))
    columns = list(zip_longest(*rows[len(rows) // 2 : -1], fillvalue=""))
    words = [cells for cells in columns if not mostly(lambda cell: is_number(cell.strip()), cells, 0.9)]
    return len(rows) > 5 and len(words) < len(columns) and all(map(_is_no_text, words))


def read_steps(given: list[File], options: Settings, labelled: bool) -> list[Piece]:
    """A piece for each recording, whose inputs are its steps in order of time. A gap is NaN."""
    if not (files := [file for each in given for file in _files(each)]):
        fix = f"Add files that end in {', '.join(SUFFIXES)}."
        raise EchowellError(f"{given[0].name} holds no recordings. {fix}")
    model, pieces = options.schema, list[Piece]()
    is_new = model.channels is None
    reading = stage("Reading", len(files)) if len(files) > SAMPLED_FILES else nullcontext(int)
    with _few_warnings(), reading as advance:
        tables = {file: read_table(file, options)[0] for file in files[:: len(files) // SAMPLED_FILES + 1]}
        if is_new and labelled and not (model.reads_steps or files[1:] or options.id_column):
            raise tables[files[0]].source.error(
                "this is a table of measurements. Pass --id-column if it holds many recordings, --per-step "
                "to learn a label for each row, or --text-column if it does hold texts."
            )
        roles = find_roles([*tables.values()], labelled, given[0].is_folder and not model.reads_steps)
        roles.announce(labelled, lists_the_rest=not (labelled and is_new))
        for file in files:
            table = tables.pop(file, None) or read_table(file, options)[0]
            usual = name_keys(*roles.channels, *roles.times, *roles.ids, roles.label, *roles.left_out)
            if is_new and (extra := [name for name in table.names if not name_keys(name) <= usual]):
                warn(f"{file.name}: {some(map(quote, extra))} is not in the first file, and was left out")
            pieces += _split(table, roles, labelled, is_alone=len(files) == 1)
            advance(1)
    if labelled and model.reads_steps and all(each is None for piece in pieces for each in piece.labels):
        raise EchowellError(f"no step has a label in column {roles.label!r}: pass another --label-column")
    schema = _shared_schema(pieces)
    return [replace(piece, schema=schema) for piece in pieces]


def read_whole(given: list[File], options: Settings, labelled: bool) -> Piece:
    """One piece, whose inputs are whole recordings, and whose table has their names."""
    recordings = read_steps(given, options, labelled)
    schema = recordings[0].schema
    tables = [each.table.take([each.rows[0]]) for each in recordings if each.table]
    for recording, table in zip(recordings, tables, strict=True):
        for at in np.flatnonzero(np.isnan(recording.inputs).all(axis=0)):
            problem = f"the recording has no readings of {quote(schema.names('value')[at])}"
            raise table.source.error(f"{problem}. Remove it, or choose with --column.", table.lines[0])
    names, columns = schema.names("id") or ["recording"], [[each.name for each in recordings]]
    if len(names) > 1:
        columns = [[table.columns[table.require(name)][0] for table in tables] for name in names]
    named = Table(tables[0].source, names, [*columns], [table.lines[0] for table in tables])
    labels = [_label(*each, given) for each in zip(recordings, tables, strict=True)] if labelled else None
    if labels and schema.learns_numbers and not schema.name("label"):  # They are the folders' names.
        labels = read_numbers(replace(named, names=["folder"], columns=[labels]), [0]).values[:, 0].tolist()
    return Piece(schema, [each.inputs for each in recordings], labels, named, left_out=recordings[0].left_out)


def _files(given: File) -> list[File]:
    if not (given.is_folder and (folder := given.path)):
        return [given]
    found = (file for file in folder.rglob("*") if File.at(file).suffix in SUFFIXES and file.is_file())
    shown = [own for own in found if not any(map(LEFT_BY_SYSTEMS.fullmatch, own.relative_to(folder).parts))]
    # A README beside the classes' folders is no recording.
    notes = {file for file in shown if file.parent == folder and file.suffix == ".txt"}
    return [File.at(name) for name in sorted(map(str, set(shown) - notes or notes))]


def _is_no_text(cells: tuple[str, ...]) -> bool:
    names = {cell for cell in map(str.strip, cells) if not (is_missing(cell) or is_number(cell))}
    is_short = all(len(name.split()) <= 2 and len(name) <= 40 for name in names)
    is_time = all(is_written_date(name) or re.fullmatch(r"[\d:.,]+", name) for name in names)
    return is_time or (is_short and len(names) <= max(1, len(cells) / 4))


def _split(table: Table, roles: Roles, labelled: bool, is_alone: bool) -> Iterator[Piece]:
    """A file's recordings, each in order of time."""
    source, options = table.source, table.options
    if not options.column:
        table.needed("value")
    channels, clock, ids = roles.places(table)
    values, units, decimal = read_numbers(table, channels)
    if options.schema.reads_steps:
        _report_gaps(table, roles.channels, values)
    times = join_date_parts(table, clock) if clock else None
    instants = instants_of(table, times) if times and not options.ignore_dates else None
    labels = _step_labels(table, table.require(roles.label)) if labelled and roles.label else None
    is_dated = instants is not None and instants.dtype.kind == "M"
    fields = roles.fields(units, is_dated, table.schema)
    schema = options.found(fields, channels=len(roles.channels), decimal=decimal, header=tuple(table.names))
    if schema.kind == "AnomalyDetector" and options.schema.channels is None and is_dated:
        schema = replace(schema, date_order=read_dates(source, "", times or [], table.lines)[1])

    local = (
        _on_the_wall(table, times) if times and is_dated and schema.kind == "AnomalyDetector" else instants
    )
    check_ids(table, ids)
    for found in pd.Series(table.lines).groupby(group_numbers(table, ids)).indices.values():
        rows = _in_order(table, found, instants)
        name = " ".join(table.columns[at][rows[0]] for at in ids)
        if not is_alone and ids:
            name = f"{source.name}: {name}"
        own = None if local is None else local[rows]
        options.schema.check_step(step := Step.of(own), source.name)
        yield Piece(
            replace(schema, step=step),
            values[rows],
            labels and [labels[row] for row in rows],
            table,
            left_out=roles.left_out,
            name=name if ids else source.name,
            times=times and take(times, rows.tolist()),
            instants=own,
            rows=rows,
        )


def _report_gaps(table: Table, names: list[str], values: Array) -> None:
    for name, gaps in zip(names, np.isnan(values).T, strict=True):
        lines, problem = np.array(table.lines)[gaps].tolist(), f"{quote(name)} is missing"
        if lines and table.schema.kind == "ESNRegressor":
            raise table.source.error(f"{problem}, and the model needs every reading.", lines[0])
        table.source.warn(problem, lines)


def _shared_schema(pieces: list[Piece]) -> Schema:
    """The first recording's schema. Raises if another recording has other units."""
    first = pieces[0].schema
    for piece in pieces:
        for usual, own in zip(first.fields, piece.schema.fields, strict=True):
            if usual.unit and own.unit and usual.unit.casefold() != own.unit.casefold():
                problem = f"column {quote(own.name)} is in {quote(own.unit)}, and in {quote(usual.unit)}"
                raise EchowellError(f"{piece.name}: {problem} in {pieces[0].name}. Convert one of them.")
    return replace(first, step=Step.shared(piece.schema.step for piece in pieces))


def _step_labels(table: Table, column: int) -> list[Any]:
    """Each row's label or number, or None if it has none."""
    cells = table.columns[column]
    own = array_of(cells, "biuf") if table.source.is_frame else None
    if table.schema.learns_numbers:
        own = read_numbers(table, [column]).values[:, 0]
    if own is not None:
        return [None if each != each else each for each in own.tolist()]
    known = [cell for cell in set(cells) if not is_missing(cell) or cell.lower() == "none"]
    spelt = {cell: match[1] if (match := WHOLE_LABEL.fullmatch(cell)) else str(cell) for cell in known}
    return list(map(spelt.get, cells))


def instants_of(table: Table, times: Sequence[str]) -> Array | None:
    """The times as numbers or dates, if they are in a known form."""
    with suppress(ValueError):
        if array_of(times, "M") is None:
            return np.array([time.replace(",", ".") for time in times], float)
    with suppress(EchowellError):
        dates = pd.DatetimeIndex(read_dates(table.source, "", times, table.lines)[0])
        # Where the clocks go back in autumn, only universal time keeps the rows in order.
        local = dates.tz_localize(None)
        return np.asarray(local if local.is_monotonic_increasing or not dates.tz else dates.tz_convert(None))
    return None


def _on_the_wall(table: Table, times: Sequence[str]) -> Array | None:
    """Dates as the local clock showed them, in summer time too."""
    if (dates := array_of(times, "M")) is not None:
        return np.asarray(dates.tz_localize(None))
    return instants_of(table, [re.sub(r"(:\d\d(\.\d+)?) ?[+-]\d\d:?\d\d$", r"\1", time) for time in times])


def _in_order(table: Table, rows: Array, instants: Array | None) -> Array:
    """Rows that are shuffled or newest first are sorted. A clock that is set back now and then is not."""
    if instants is None or not (back := rows[1:][instants[rows[1:]] < instants[rows[:-1]]]).size:
        return rows
    lines = [table.lines[row] for row in back]
    if len(back) > len(rows) / 4:
        table.source.warn("the times were out of order, so rows were sorted", lines)
        return rows[np.argsort(instants[rows], kind="stable")]
    if (instants[back] == instants[rows[0]]).any():
        fix = "Pass --id-column if a new recording begins there, or else --ignore-dates"
        raise table.source.refuse("the time starts again", lines, fix)
    table.source.warn("the time goes back, and the rows keep their order", lines)
    return rows


def _label(recording: Piece, table: Table, given: list[File]) -> Any:
    source, column = table.source, recording.schema.name("label")
    if column is None:
        file, paths = Path(source.name), [each.path for each in given]
        if file not in paths and file.parent.parent not in paths:
            raise source.error("give a folder with a subfolder for each class, and the recordings in those.")
        return file.absolute().parent.name
    if len(labels := sorted({label for label in recording.labels if label is not None})) != 1:
        has = f"the labels {some(quote(str(label)) for label in labels)}" if labels else "no label"
        problem = f"the recording {quote(recording.name)} has {has} in {column!r}"
        raise source.error(f"{problem}. Give each recording one, or train with --per-step.", table.lines[0])
    return labels[0]


@contextmanager
def _few_warnings() -> Iterator[None]:
    """A thousand files with the same fault would give a thousand warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    for each in (caught or [])[:WARNINGS_SHOWN]:
        warnings.warn(each.message, stacklevel=1)
    if (more := len(caught or []) - WARNINGS_SHOWN) > 0:
        warn(f"{more:,} more warnings about the recordings are not shown")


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
