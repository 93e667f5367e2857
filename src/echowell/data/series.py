"""Read a file of measurements into a pandas frame, with an account of what was understood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from echowell.data import series_columns as roles
from echowell.data.cases import is_tagged
from echowell.data.dates import ORDERS, read_dates
from echowell.data.delimited import name_key, name_keys
from echowell.data.numbers import MARKS, read_numbers
from echowell.data.opening import PARQUET_MAGIC, ZIP_MAGIC, name_of, open_bytes, suffix_of
from echowell.data.series_table import lay_out_series, split_series
from echowell.data.source import ReadOptions, Source, quote, read_source
from echowell.data.table import Table
from echowell.data.texts.containers import parquet_tables, workbook_rows
from echowell.data.wide_tables import ID, TIME, read_tsf, unfold
from echowell.errors import EchowellError


@dataclass(frozen=True)
class SeriesOptions(ReadOptions):
    """The flags of `echowell forecast`. Columns are given by name, or by number from 1."""

    columns: Sequence[str] = ()
    input_columns: Sequence[str] = ()
    date_columns: Sequence[str] = ()
    id_column: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()
    ignore_dates: bool = False

    def __post_init__(self) -> None:
        if self.date_order not in (None, *ORDERS):
            raise EchowellError(f"--date-order is {self.date_order!r}. Pass dmy, mdy or ymd.")
        if self.decimal not in (None, *MARKS):
            raise EchowellError(f"--decimal is {self.decimal!r}. Pass '.' or ','.")

    @property
    def given(self) -> list[str]:
        return [*self.columns, *self.input_columns, *self.date_columns, *filter(None, [self.id_column])]


@dataclass(frozen=True)
class Measurements:
    """A file's rows, in its own order. `frame` is indexed by their lines, and has NaN for missing values.

    Its columns are `unique_id` if the file is a panel, `ds` (dates, or else steps), `names` and `inputs`.
    """

    source: Source
    frame: pd.DataFrame
    names: list[str]
    inputs: list[str]
    date_columns: list[str]
    left_out: dict[str, str]  # Each other column, with the reason.
    skipped: list[int]  # The lines of titles, units and totals.

    @property
    def dates(self) -> str:
        """The date's columns as messages name them, or "" if there are none."""
        return roles.cite(self.date_columns) if self.date_columns else ""


def read_measurements(path: str | Path, options: SeriesOptions) -> Measurements:
    """Read delimited text, a workbook, Parquet or a .tsf file. Raises `EchowellError` with the cause.

    A table with `options.id_column`, one with a column for each date, and a .tsf file are panels.
    """
    table, skipped = read_table(path, options)
    is_laid_out = any(name.isdigit() or table.find(name) is not None for name in options.given)
    unfolded = None if is_laid_out else unfold(table)
    if unfolded or is_tagged(table.source):
        table = unfolded or table
        if table.names[0] == ID:
            options = replace(options, columns=["value"], id_column=ID)
        options = replace(options, date_columns=[name for name in table.names[:-1] if name != ID])
    return _read_columns(table, options, skipped)


def read_table(path: str | Path, options: SeriesOptions) -> tuple[Table, list[int]]:
    """A file's cells, with the codes for missing blanked, and the lines of its titles, units and totals."""
    table, skipped = _split(path, options, name_keys(*options.given, *roles.DATE_NAMES))
    if codes := set(options.missing):
        table.columns[:] = [["" if cell in codes else cell for cell in cells] for cells in table.columns]
    return table, skipped


def _split(path: str | Path, options: SeriesOptions, names: set[str]) -> tuple[Table, list[int]]:
    with open_bytes(path, peek=True) as stream:
        head = stream.peek()
    if not head.startswith((ZIP_MAGIC, PARQUET_MAGIC)):
        source = read_source(path, options)
        return (read_tsf(source), []) if is_tagged(source) else split_series(source, names, options.decimal)
    source = Source(name_of(path), suffix_of(path), unit="row", options=options)
    with open_bytes(path) as file:
        if head.startswith(PARQUET_MAGIC):
            if parts := list(parquet_tables(source, file)):
                return Table.joined(parts), []
        elif rows := list(chain(*workbook_rows(source, file, names))):
            return lay_out_series(source, rows, names)
    raise source.no_rows("every row is empty")


def _read_columns(table: Table, options: SeriesOptions, skipped: list[int]) -> Measurements:
    asked = options.columns, options.input_columns, options.date_columns, filter(None, [options.id_column])
    values, inputs, dates, ids = ([table.require(name) for name in names] for names in asked)
    given, source = values + inputs + dates + ids, table.source
    for at in (at for at in given if given.count(at) > 1):
        raise source.error(f"column {quote(table.names[at])} is given twice. Give it one role.")
    free = [at for at in range(len(table.names)) if at not in given]
    dates = dates or roles.find_date_columns(table, free, ids)
    reasons = {at: roles.why_left_out(table, at, ids) for at in free if at not in dates}
    counters = [at for at in reasons if reasons[at] == roles.COUNTER]
    if not (values := values or [at for at in reasons if not reasons[at]] or counters[-1:]):
        raise source.error(f"there is no column of numbers to forecast among {table.listing()}. Add one.")
    steps = [at for at in reasons if name_key(table.names[at]) in roles.STEP_NAMES][:1]
    if options.ignore_dates:
        reasons, dates, steps = reasons | dict.fromkeys(dates, "ignored dates"), [], []

    names, date_names = roles.distinct_names(table, values + inputs), [table.names[at] for at in dates]
    numbers = read_numbers(table, values + inputs, options.decimal, options.missing)
    frame = pd.DataFrame(numbers, np.array(table.lines), [names[at] for at in values + inputs])
    if dates:
        cells = roles.join_date_parts(table, dates)
        times = read_dates(source, roles.cite(date_names), cells, table.lines, options.date_order)
    elif ids and set(steps) & set(counters):
        times = read_numbers(table, steps, options.decimal, ()).ravel()
    else:
        times = frame.groupby(pd.Index(table.columns[ids[0]])).cumcount().array if ids else range(len(frame))
    if not ids and not (dates and times.is_unique):
        roles.check_one_series(table, dates or steps, is_dated=bool(dates))
    frame.insert(0, TIME, times)
    if ids:
        frame.insert(0, ID, table.columns[ids[0]])
    left_out = {names[at]: reasons[at] or "not chosen" for at in sorted(reasons) if at not in values}
    value_names, input_names = [names[at] for at in values], [names[at] for at in inputs]
    return Measurements(source, frame, value_names, input_names, date_names, left_out, skipped)
