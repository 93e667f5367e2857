"""Recordings of sensors: a file for each, a long table that names them, or a stream on standard input."""

import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from echowell.arrays import Array
from echowell.data import series_columns as columns
from echowell.data import source as sources
from echowell.data.cells import array_of, take
from echowell.data.dates import is_written_date, read_dates
from echowell.data.delimited import CODE_FENCE, find_delimiter, name_keys, sample_rows
from echowell.data.examples import Piece
from echowell.data.numbers import ReadNumbers, is_missing, is_number, read_numbers, units_differ
from echowell.data.schema import Settings, Step, Type
from echowell.data.series_columns import Roles
from echowell.data.series_table import SUMMARY, mostly, read_table, with_known_names
from echowell.data.source import File, Notes, Source, quote, some
from echowell.data.table import Table
from echowell.data.texts.formats import TEXT_NAMES, has_text_header
from echowell.errors import EchowellError, tell
from echowell.runtime.progress import stage

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".parquet")
# The columns' roles are settled on this many files, spread over all.
SAMPLED_FILES = 10
WHOLE_LABEL = re.compile(r"(-?\d+)\.0+")
# The rate of a stream is checked on this many rows.
TIMED_ROWS = 12
NO_TIMES = None, None, None
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]*)?")


def holds_measurements(given: File, options: Settings) -> bool:
    """Whether the file is a table of numbers, dates and a few short names, and so holds no texts."""
    if not (files := _files(given)):
        return False
    source = sources.peek_source(file := files[0], options)
    if not source.text:  # A workbook or Parquet: in a class's folder, that is no text.
        return source.suffix in (".xlsx", ".parquet") and Path(file.name).parent.parent == given.path
    if source.is_json or has_text_header(source, name_keys(*TEXT_NAMES)):
        return False
    rows = sample_rows(source.lines, find_delimiter(source))
    table = list(zip_longest(*rows[len(rows) // 2 : -1], fillvalue=""))
    words = [cells for cells in table if not mostly(lambda cell: is_number(cell.strip()), cells, 0.9)]
    return len(rows) > 5 and len(words) < len(table) and all(map(_is_no_text, words))


def read_steps(given: list[File], options: Settings, labelled: bool, notes: Notes) -> list[Piece]:
    """A piece for each recording, whose inputs are its steps in order of time. A gap is NaN."""
    if not (files := [file for each in given for file in _files(each)]):
        fix = f"Add files that end in {', '.join(SUFFIXES)}."
        raise EchowellError(f"{given[0].name} holds no recordings. {fix}")
    model, pieces = options.schema, list[Piece]()
    reading = stage("Reading", len(files)) if len(files) > SAMPLED_FILES else nullcontext(int)
    with reading as advance:
        sampled = files[:: len(files) // SAMPLED_FILES + 1]
        tables = {file: read_table(file, options, notes) for file in sampled}
        if labelled and not (model.channels or model.reads_steps or files[1:] or options.id_column):
            raise tables[files[0]].error(
                "this is a table of measurements. Pass --id-column if it holds many recordings, --per-step "
                "to learn a label for each row, or --text-column if it does hold texts."
            )
        by_folder = given[0].is_folder and not model.reads_steps
        roles = _announced(columns.recording_roles([*tables.values()], labelled, by_folder), labelled)
        for file in files:
            table = tables.pop(file, None) or read_table(file, options, notes)
            if not model.channels and (extra := name_keys(*table.names) - name_keys(*roles.table.names)):
                table.source.warn(f"{quote(min(extra))} is not in the first file, and was left out", [1])
            pieces += _split(table, roles, labelled, is_alone=len(files) == 1)
            advance(1)
    notes.issue()
    first = pieces[0].schema
    if labelled and model.reads_steps and all(each is None for piece in pieces for each in piece.labels):
        problem = f"no step has a label in {roles.table.cite(*roles.labels)}"
        raise EchowellError(f"{problem}: pass another --label-column")
    for piece in pieces:
        for usual, own in zip(first.fields, piece.schema.fields, strict=True):
            if units_differ(usual.unit, own.unit):
                problem = f"column {quote(own.name)} is in {quote(own.unit)}, and in {quote(usual.unit)}"
                raise EchowellError(f"{piece.name}: {problem} in {pieces[0].name}. Convert one of them.")
    schema = replace(first, step=Step.shared(piece.schema.step for piece in pieces))
    return [replace(piece, schema=schema) for piece in pieces]


def _announced(roles: Roles, labelled: bool) -> Roles:
    """The roles, once they have been checked against the model and told to the user."""
    roles.check_count()
    table = roles.table
    parts = [f"Channels {some(map(quote, table.named(roles.values)))}"]
    parts += [f"time from {table.cite(*roles.times)}"] if roles.times else []
    parts += [f"recordings named by {table.cite(*roles.ids)}"] if roles.ids else []
    if labelled:
        parts += ["labels from " + (table.cite(*roles.labels) if roles.labels else "the folders' names")]
    if roles.left_out and not (labelled and table.schema.channels is None):  # Training lists them itself.
        parts += [f"left out {some(f'{name} ({why})' for name, why in roles.reasons.items())}"]
    tell("; ".join(parts))
    return roles


def read_whole(given: list[File], options: Settings, labelled: bool, notes: Notes) -> Piece:
    """One piece, whose inputs are whole recordings, and whose table has their names."""
    recordings = read_steps(given, options, labelled, notes)
    schema = recordings[0].schema
    tables = [each.table.take(each.rows[:1]) for each in recordings if each.table]
    for recording, table in zip(recordings, tables, strict=True):
        for at in np.flatnonzero(np.isnan(recording.inputs).all(axis=0)):
            problem = f"the recording has no readings of {quote(schema.names('value')[at])}"
            raise table.error(f"{problem}. Remove it, or choose with --column.", 0)
    names = schema.names("id") or ["recording"]
    cells: list[Sequence[str]] = [[each.name for each in recordings]]
    if len(names) > 1:
        cells = [[table.columns[table.require(name)][0] for table in tables] for name in names]
    named = Table(tables[0].source, names, cells, np.concatenate([each.lines for each in tables]))
    labels = [_label(*each, given) for each in zip(recordings, tables, strict=True)] if labelled else None
    if labels and schema.learns_numbers and not schema.name("label"):  # They are the folders' names.
        labels = read_numbers(replace(named, names=["folder"], columns=[labels]), [0]).values[:, 0].tolist()
    return Piece(schema, [each.inputs for each in recordings], labels, named, left_out=recordings[0].left_out)


def _files(given: File) -> list[File]:
    if not (given.is_folder and (folder := given.path)):
        return [given]
    found = (file for file in folder.rglob("*") if File.at(file).suffix in SUFFIXES and file.is_file())
    shown = [own for own in found if not any(map(sources.HIDDEN.fullmatch, own.relative_to(folder).parts))]
    # A README beside the classes' folders is no recording.
    notes = {file for file in shown if file.parent == folder and file.suffix == ".txt"}
    return [File.at(name) for name in sorted(map(str, set(shown) - notes or notes))]


def _is_no_text(cells: tuple[str, ...]) -> bool:
    names = {cell for cell in map(str.strip, cells) if not (is_missing(cell) or is_number(cell))}
    is_short = all(len(name.split()) <= 2 and len(name) <= 40 for name in names)
    is_time = all(is_written_date(name) or re.fullmatch(r"[\d:.,]+", name) for name in names)
    return is_time or (is_short and len(names) <= max(1, len(cells) / 4))


def _split(table: Table, roles: Roles, labelled: bool, is_alone: bool) -> Iterator[Piece]:
    """A file's recordings, each in order of time. It has the columns that have `roles`, in any order."""
    source, options, named = table.source, table.options, roles.table.named
    channels, ids = (list(map(table.require, named(own))) for own in (roles.values, roles.ids))
    clock = [at for at in map(table.find, named(roles.times)) if at is not None]
    values, units, decimal = read_numbers(table, channels)
    for name, gaps in zip(named(roles.values), np.isnan(values).T, strict=True):
        if gaps.any() and table.schema.kind == "ESNRegressor":
            raise table.error(f"{quote(name)} is missing, and the model needs every reading.", gaps.argmax())
        source.warn(f"{quote(name)} is missing", table.lines[gaps] if table.schema.reads_steps else [])
    times = columns.join_date_parts(table.names, table.columns, clock) if clock else None
    instants, local, order = read_times(table, times) if times and not options.ignore_dates else NO_TIMES
    if table.schema.kind != "AnomalyDetector":  # Only a detector knows the time of day.
        local, order = instants, None
    labels = _step_labels(table, table.require(*named(roles.labels))) if labelled and roles.labels else None
    kind: Type = "date" if instants is not None and instants.dtype.kind == "M" else "number"
    schema = roles.schema(units, kind, decimal=decimal, date_order=order, header=tuple(table.names))

    for found in pd.Series(table.lines).groupby(columns.series_numbers(table, ids)).indices.values():
        rows = _in_order(table, found, instants)
        name = " ".join(table.columns[at][rows[0]] for at in ids)
        own = None if local is None else local[rows]
        options.schema.check_step(step := Step.of(own), source.name)
        yield Piece(
            replace(schema, step=step),
            values[rows],
            labels and [labels[row] for row in rows],
            table,
            left_out=roles.reasons,
            name=(name if is_alone else f"{source.name}: {name}") if ids else source.name,
            times=times and take(times, rows),
            instants=own,
            rows=rows,
        )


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


def read_times(table: Table, times: Sequence[str]) -> tuple[Array | None, Array | None, str | None]:
    """The times to sort by, those that the local clock showed, and the order of day and month."""
    with suppress(ValueError):
        if array_of(times, "M") is None:
            numbers = np.fromiter((float(time.replace(",", ".")) for time in times), float)
            return numbers, numbers, None
    with suppress(EchowellError):
        dates, local, order = read_dates(table, times)
        # Where the clocks go back in autumn, only universal time keeps the rows in order.
        plain = dates.tz_localize(None)
        instants = plain if plain.is_monotonic_increasing or not dates.tz else dates.tz_convert(None)
        return np.asarray(instants), np.asarray(local), order
    return NO_TIMES


def _in_order(table: Table, rows: Array, instants: Array | None) -> Array:
    """Rows that are shuffled or newest first are sorted. A clock that is set back now and then is not."""
    if instants is None or not (back := rows[1:][instants[rows[1:]] < instants[rows[:-1]]]).size:
        return rows
    lines = table.lines[back]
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
        raise table.error(f"{problem}. Give each recording one, or train with --per-step.", 0)
    return labels[0]


def follow(file: File, options: Settings) -> Iterator[Piece]:
    """A piece of one step for each line below the header, if there is one.

    Once the first rows have been accepted, nothing stops the stream: what cannot be read is missing.
    """
    stream: Any = sys.stdin.buffer
    stream = stream if isinstance(stream, io.BufferedReader) else io.BufferedReader(stream)
    if (head := stream.peek()).startswith((*sources.PACKED, b"{", b"[{")):
        yield from read_steps([File(file.name, content=stream.read())], options, False, Notes())
        return
    lines = io.TextIOWrapper(stream, options.encoding or sources.encoding_of(head), "replace")
    # One row seldom shows its decimal mark, so the last mark that was seen stands in.
    schema, timed = replace(options.schema, decimal=options.schema.decimal or "."), list[tuple[str, str]]()
    for number, table in enumerate(_rows(Source.of(file, options), lines)):
        if not number:
            roles = _announced(columns.roles_of_one_row(table), labelled=False)
            channels, clock, ids = roles.values, roles.times, roles.ids
            found = roles.schema([""] * len(channels), "number")
        cells = [table.columns[at][0] for at in channels]
        if (options.decimal or schema.decimal) == "." and all(map(PLAIN_NUMBER.fullmatch, cells)):
            values = found.masked(np.array([cells], float))
        else:
            source = replace(table.source, options=replace(options, schema=schema))
            values, _, decimal = _readings(replace(table, source=source), channels, is_first=not number)
            schema = replace(schema, decimal=decimal or schema.decimal)
        if schema.kind == "ESNRegressor" and np.isnan(values).any():
            table.source.warn("a reading is missing, so the one before it was used", table.lines)
        name = " ".join(table.columns[at][0] for at in ids)
        time = columns.join_date_parts(table.names, table.columns, clock)[0] if clock else ""
        is_timed = time and not options.ignore_dates and len(timed) < TIMED_ROWS
        if is_timed and (not timed or timed[0][0] == name):
            timed.append((name, time))
            if len(timed) == TIMED_ROWS:
                _check_rate(table, [own for _, own in timed])
        yield Piece(found, values, table=table, name=name or file.name, times=[time] if clock else None)


def _rows(source: Source, lines: Iterable[str]) -> Iterator[Table]:
    header, first, keys = list[str](), None, name_keys(*source.options.schema.names("value"))
    for number, line in enumerate(map(sources.composed, lines), 1):
        if not (line := line.strip("\r\n")).strip() or CODE_FENCE.fullmatch(line):
            continue
        delimiter = first.delimiter if first else find_delimiter(replace(source, text=line), keys)
        cells = [cell.strip() for cell in sample_rows([line], delimiter or ",")[0]]
        if first is None:
            is_named = bool(keys) and keys <= name_keys(*header)
            if not any(map(is_number, cells if all(map(columns.is_reading, cells[1:])) else cells[1:])):
                header = header if is_named else cells  # A row of units must not displace the names.
                continue
            names = ["row", *header] if len(header) == len(cells) - 1 > 0 else header
            if len(names) != len(cells) and not is_named:
                names = [str(at + 1) for at in range(len(cells))]
            table = with_known_names(Table.of_rows(source, names, [], delimiter))
            if number == 1 and not keys <= name_keys(*table.names):  # A serial port may open in mid-line.
                source.warn("a row without the model's channels was skipped", [number])
                continue
            first = table
        if any(cells) and cells != header and not SUMMARY.fullmatch(cells[0]):
            if len(cells) != len(first.names):
                source.warn(f"a row has not {len(first.names)} cells, so it was taken as missing", [number])
                cells = [""] * len(first.names)
            yield replace(first, columns=[[cell] for cell in cells], lines=np.array([number]))
    if first is None:
        raise source.error("there are no rows of numbers. Write one step a line.")


def _check_rate(table: Table, times: list[str]) -> None:
    instants, _, _ = read_times(replace(table, lines=table.lines.repeat(len(times))), times)
    if instants is not None and (instants[1:] < instants[:-1]).all():
        problem = "the newest rows come first, and a stream cannot be sorted"
        raise table.error(f"{problem}. Give it as a file, or pass --ignore-dates.")
    table.schema.check_step(Step.of(instants), table.source.name)


def _readings(table: Table, channels: list[int], is_first: bool) -> ReadNumbers:
    source, table = table.source, replace(table, columns=list(table.columns))
    for at in channels:
        is_code = (cell := table.columns[at][0]) in source.options.missing
        if is_code or not columns.is_reading(cell):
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
