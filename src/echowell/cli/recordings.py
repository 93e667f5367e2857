"""Recordings of sensors in tables: a file for each, or a long table with a column that names them."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from echowell.arrays import Array
from echowell.cli.examples import Examples, Needs, Reading
from echowell.cli.measurements import series_options, some
from echowell.cli.output import print_message
from echowell.cli.recording_columns import (
    Roles,
    check_channels,
    find_label_column,
    find_roles,
    with_known_names,
)
from echowell.data.dates import is_written_date, read_dates
from echowell.data.delimited import find_delimiter, name_keys, sample_rows
from echowell.data.numbers import Numbers, interpolate, is_missing, is_number, read_numbers
from echowell.data.opening import Paths, expand, name_of, suffix_of
from echowell.data.series import SeriesOptions, read_table
from echowell.data.series_columns import join_date_parts
from echowell.data.series_table import mostly
from echowell.data.source import JSON_OPENING, ReadOptions, peek_source, quote
from echowell.data.table import Table
from echowell.data.texts.column_choice import TEXT_NAMES
from echowell.data.texts.folders import LEFT_BY_SYSTEMS, is_folder
from echowell.data.texts.headers import has_text_header
from echowell.errors import EchowellError, warn
from echowell.runtime.progress import stage

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".parquet")
# The columns' roles are settled on this many files, spread over all.
SAMPLED_FILES = 10
WARNINGS_SHOWN = 5
WHOLE_LABEL = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True)
class Recording:
    """`values` is (time, channels), with NaN for a missing reading. `labels` has None for a missing one."""

    name: str
    values: Numbers
    table: Table
    times: list[str] | None
    instants: Array | None = None
    """The times as numbers or dates, if they are in a known form."""
    labels: list[str | None] | None = None


def holds_measurements(paths: Paths, options: ReadOptions) -> bool:
    """Whether the first file is a table of numbers, dates and a few short names, and so holds no texts."""
    if not (files := _files(expand(paths)[0])):
        return False
    source = peek_source(files[0], options)
    if not source.text:  # A workbook or Parquet: in a class's folder, that is no text.
        return source.suffix in (".xlsx", ".parquet") and Path(files[0]).parent.parent == Path(
            expand(paths)[0]
        )
    if JSON_OPENING.match(source.text) or has_text_header(source, name_keys(*TEXT_NAMES)):
        return False
    rows = sample_rows(source.lines, find_delimiter(source))
    columns = list(zip_longest(*rows[len(rows) // 2 : -1], fillvalue=""))
    words = [cells for cells in columns if not mostly(lambda cell: is_number(cell.strip()), cells, 0.9)]
    return len(rows) > 5 and len(words) < len(columns) and all(map(_is_no_text, words))


def remembered(reading: Reading, needs: Needs | None) -> tuple[Roles | None, SeriesOptions]:
    """The model's columns, if it knows them; and the flags, with its codes for missing."""
    known = Roles(**needs.recordings) if needs and needs.recordings else None
    if known and "column" in reading.series:
        raise EchowellError(f"the model reads the channels {some(known.channels)}: leave out --column")
    codes = {"missing": known.missing} if known else {}
    return known, series_options(codes | vars(reading.options) | reading.series)


def read_recordings(
    paths: Paths, reading: Reading, needs: Needs | None, *, labelled: bool, by_folder: bool = False
) -> tuple[list[Recording], Roles]:
    """The recordings, with the channels that the model `needs` if there is one. Says which columns it reads.

    With `by_folder`, the folders' names may stand for a column of labels.
    """
    known, options = remembered(reading, needs)
    given = expand(paths)
    if not (files := [file for path in given for file in _files(path)]):
        raise EchowellError(f"{given[0]} holds no recordings. Add files that end in {', '.join(SUFFIXES)}.")
    recordings: list[Recording] = []

    reading_stage = stage("Reading", len(files)) if len(files) > SAMPLED_FILES else nullcontext(int)

    def table_of(file: str) -> Table:
        return with_known_names(read_table(file, options)[0], known)

    with _few_warnings(), reading_stage as advance:
        tables = {file: table_of(file) for file in files[:: len(files) // SAMPLED_FILES + 1]}
        first, label = tables[files[0]], reading.label_column
        if by_folder and needs is None and len(files) == 1 and not options.id_column:
            raise first.source.error(
                "this is a table of measurements. Pass --id-column if it holds many recordings, --per-step "
                "to learn a label for each row, or --text-column if it does hold texts."
            )
        if known and known.id and not options.id_column and first.find(known.id) is not None:
            options = replace(options, id_column=known.id)
        if known and known.label and not label and first.find(known.label) is not None:
            label = known.label
        elif labelled and not label and (options.id_column or not by_folder or not is_folder(given[0])):
            label = find_label_column(first, options, guess=bool(options.id_column) or not by_folder)
        if known:
            options = replace(options, columns=check_channels(first, known.channels))
        roles = find_roles(list(tables.values()), options, label)
        roles = replace(roles, channels=known.channels) if known else roles
        if needs and len(roles.channels) != needs.channels:
            raise first.source.error(
                f"there are {len(roles.channels)} channel(s), {some(roles.channels)}, and the model reads "
                f"{needs.channels}. Name them in the model's order with --column."
            )
        announce_roles(roles, labelled, is_new=needs is None)
        for file in files:
            table = tables.pop(file, None) or table_of(file)
            recordings += _split(table, roles, options, is_alone=len(files) == 1, is_new=needs is None)
            advance(1)
    return recordings, roles


def recorded_examples(
    paths: Paths, reading: Reading, needs: Needs | None, labelled: bool
) -> Iterator[Examples]:
    """Whole recordings as examples, with their gaps filled."""
    if reading.label_separator is not None:
        raise EchowellError("--label-separator is for texts: leave it out")
    recordings, roles = read_recordings(paths, reading, needs, labelled=labelled, by_folder=True)
    with _few_warnings():
        inputs = [_filled(each, roles.channels) for each in recordings]
    table = Table(
        recordings[0].table.source, [roles.id or "recording"], [[each.name for each in recordings]], []
    )
    if needs and not labelled:
        yield Examples(inputs, None, needs, table=table)
        return
    labels = [_label(each, roles, expand(paths)) for each in recordings]
    if needs and needs.kind == "SequenceRegressor":
        column = Table(
            recordings[0].table.source, ["label"], [labels], [own.table.lines[0] for own in recordings]
        )
        yield Examples(inputs, read_numbers(column, [0], None, ())[:, 0], needs)
    else:
        yield replace(training_examples(inputs, labels, "SequenceClassifier", roles), table=table)


def training_examples(inputs: Any, answers: Any, kind: str, roles: Roles) -> Examples:
    """With what a new model of this kind will need, and the columns for the account."""
    used: dict[str | None, Sequence[str | None]]
    used = {"channel": roles.channels, "time": roles.times, "id": [roles.id], "label": [roles.label]}
    columns = [
        (name, role) for role, names in [*used.items(), (None, roles.left_out)] for name in names if name
    ]
    needs = Needs(kind, channels=len(roles.channels), recordings=asdict(roles))
    return Examples(inputs, answers, needs, columns=columns, reasons=roles.left_out)


def take_rows(table: Table, rows: list[int]) -> Table:
    columns = [[cells[row] for row in rows] for cells in table.columns]
    return replace(table, columns=columns, lines=[table.lines[row] for row in rows])


def _files(path: str) -> list[str]:
    if not is_folder(path):
        return [path]
    found = (file for file in Path(path).rglob("*") if suffix_of(file) in SUFFIXES and file.is_file())
    shown = [file for file in found if not any(map(LEFT_BY_SYSTEMS.fullmatch, file.relative_to(path).parts))]
    # A README beside the classes' folders is no recording.
    notes = {file for file in shown if file.parent == Path(path) and file.suffix == ".txt"}
    return sorted(map(str, set(shown) - notes or notes))


def _is_no_text(cells: tuple[str, ...]) -> bool:
    names = {cell for cell in map(str.strip, cells) if not (is_missing(cell) or is_number(cell))}
    is_short = all(len(name.split()) <= 2 and len(name) <= 40 for name in names)
    is_time = all(is_written_date(name) or re.fullmatch(r"[\d:.,]+", name) for name in names)
    return is_time or (is_short and len(names) <= max(1, len(cells) / 4))


def announce_roles(roles: Roles, labelled: bool, is_new: bool) -> None:
    """Say on standard error which columns are read as what."""
    parts = [f"Channels {some([*map(quote, roles.channels)])}"]
    parts += [f"time from column {' + '.join(map(quote, roles.times))}"] if roles.times else []
    parts += [f"recordings named by column {quote(roles.id)}"] if roles.id else []
    if labelled:
        parts += [
            f"labels from column {quote(roles.label)}" if roles.label else "labels from the folders' names"
        ]
    if roles.left_out and not (labelled and is_new):  # `train` says it in its own account.
        parts += [f"left out {some([f'{name} ({why})' for name, why in roles.left_out.items()])}"]
    print_message("; ".join(parts))


def _split(
    table: Table, roles: Roles, options: SeriesOptions, is_alone: bool, is_new: bool
) -> list[Recording]:
    """A file's recordings, each in order of time."""
    channels = [table.require(name) for name in check_channels(table, roles.channels)]
    values, source = read_numbers(table, channels, options.decimal, options.missing), table.source
    usual = name_keys(*roles.channels, *roles.times, roles.id, roles.label, *roles.left_out)
    if is_new and (extra := [name for name in table.names if not name_keys(name) <= usual]):
        warn(f"{source.name}: {some([*map(quote, extra)])} is not in the first file, and was left out")
    clock = [at for at in map(table.find, roles.times) if at is not None]
    times = join_date_parts(table, clock) if clock else None
    instants = _instants(table, times) if times else None
    cells = table.columns[table.require(roles.label)] if roles.label else []
    spelt = {
        cell: None if is_missing(cell) and cell.lower() != "none" else _whole(cell) for cell in set(cells)
    }
    ids = table.columns[table.require(roles.id)] if roles.id else [source.name] * len(values)
    if "" in ids:
        raise source.error("the row has no id. Fill in every row's.", table.lines[ids.index("")])
    recordings = []
    for name, found in pd.Series(ids).groupby(np.array(ids, object), sort=False).indices.items():
        rows = _in_order(table, found, instants).tolist()
        recordings.append(
            Recording(
                str(name) if is_alone or not roles.id else f"{source.name}: {name}",
                values[rows],
                take_rows(table, rows),
                times and [times[row] for row in rows],
                None if instants is None else instants[rows],
                [spelt[cells[row]] for row in rows] if cells else None,
            )
        )
    return recordings


def _whole(label: str) -> str:
    return match[1] if (match := WHOLE_LABEL.fullmatch(label)) else str(label)


def _instants(table: Table, times: list[str]) -> Array | None:
    with suppress(ValueError):
        return np.array([time.replace(",", ".") for time in times], float)
    with suppress(EchowellError):
        dates = pd.DatetimeIndex(read_dates(table.source, "", times, table.lines, None))
        return np.asarray(dates.tz_localize(None))
    return None


def _in_order(table: Table, rows: Array, instants: Array | None) -> Array:
    """Rows that are shuffled or newest first are sorted. A clock that is set back now and then is not."""
    if instants is None or not (back := rows[1:][instants[rows[1:]] < instants[rows[:-1]]]).size:
        return rows
    lines = [table.lines[row] for row in back]
    if len(back) > len(rows) / 4:
        table.source.warn("the times were out of order, so rows were sorted", lines)
        return rows[np.argsort(instants[rows], kind="stable")]
    table.source.warn("the time goes back; if a new recording begins there, pass --id-column", lines)
    return rows


def _filled(recording: Recording, channels: list[str]) -> Numbers:
    table, gaps = recording.table, np.isnan(recording.values)
    for at in np.flatnonzero(gaps.all(axis=0)):
        problem = (
            f"the recording has no readings of {quote(channels[at])}. Remove it, or choose with --column."
        )
        raise table.source.error(problem, table.lines[0])
    table.source.warn(
        "missing values were interpolated linearly", np.array(table.lines)[gaps.any(axis=1)].tolist()
    )
    return interpolate(recording.values, np.arange(len(gaps))) if gaps.any() else recording.values


def _label(recording: Recording, roles: Roles, given: list[str]) -> str:
    source, line = recording.table.source, recording.table.lines[0]
    if recording.labels is None:
        file = Path(source.name)
        if source.name not in map(name_of, given) and file.parent.parent not in map(Path, given):
            raise source.error("give a folder with a subfolder for each class, and the recordings in those.")
        return file.absolute().parent.name
    if len(labels := sorted(set(filter(None, recording.labels)))) != 1:
        has = f"the labels {some([*map(quote, labels)])}" if labels else "no label"
        fix = "Give each recording one, or train with --per-step."
        raise source.error(f"the recording {quote(recording.name)} has {has} in {roles.label!r}. {fix}", line)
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
