"""Lay out a file of measurements as a table: find its header and its rows, and which way its time runs."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest

import numpy as np
import pandas as pd

from echowell.data.cases import TSF_TAGS, is_tagged, split_tags
from echowell.data.cells import Values, take
from echowell.data.containers import json_tables, parquet_tables, typed_table, workbook_rows
from echowell.data.dates import CLOCK, WORDS, YEAR, is_date, is_written_date
from echowell.data.delimited import (
    NO_DELIMITER,
    SAMPLE_ROWS,
    Row,
    count_names,
    find_delimiter,
    name_keys,
    stream_rows,
)
from echowell.data.numbers import is_missing, is_number
from echowell.data.schema import Settings
from echowell.data.source import PARQUET_MAGIC, ZIP_MAGIC, File, Notes, Source, quote, read_source, some
from echowell.data.table import NO_DATA, Table, fill_table

# Under these names even plain numbers, such as 2024 or 45322, are dates.
DATE_NAMES = frozenset({"date", "datetime", "date time", "timestamp", "ds", "datum", "year", "month"})
SUMMARY = re.compile(r"(?:grand )?(?:totals?|sum|average|mean):?", re.IGNORECASE)
FAILED_VALUE = re.compile(r"[-+]?inf(?:inity)?|#\S+[!?]", re.IGNORECASE)
COMMA_NUMBER = re.compile(r"-?\d+(?:\.\d{3})*(?:,\d+)?")
LOWEST_HEADER, WIDEST_LONE_ROW = 1000, 12
# Delimited text is gathered in columns this many rows at a time, and the first of them settle its layout.
GATHERED_ROWS = 2**15
SKIPPED = "rows of titles, units or totals were skipped"
ID, VALUE = "id", "value"
FEWEST_PERIODS = 4
TSF_START = re.compile(r":(\d{4}-\d\d-\d\d) ([01]\d|2[0-3])-([0-5]\d)-([0-5]\d):", re.ASCII)
# The steps of a .tsf file in NumPy's units. Others are written like "10_minutes".
FREQUENCIES = {"yearly": "12M", "quarterly": "3M", "monthly": "1M", "weekly": "7D", "daily": "1D"}
FREQUENCIES |= {"hourly": "1h", "half_hourly": "30m", "minutely": "1m"}


def read_table(file: File, options: Settings, notes: Notes) -> Table:
    """A file's cells, with the codes for missing blanked."""
    known = [each.name for each in options.schema.fields]
    given = [*options.column, *options.input_column, *options.date_column, *options.id_column]
    table = _split(file, Source.of(file, options, notes), name_keys(*given, *known, *DATE_NAMES))
    if not len(table.lines):
        raise table.source.no_rows(NO_DATA)
    for at, cells in enumerate(table.columns if options.missing else ()):
        if not isinstance(cells, Values):
            table.columns[at] = ["" if cell in options.missing else cell for cell in cells]
        elif cells.form == "s":
            table.columns[at] = Values(cells.array.where(~cells.array.isin(options.missing), ""), "s")
    return with_known_names(table)


def with_known_names(table: Table) -> Table:
    """A table without a header gets the training table's, with or without its labels, or the channels'."""
    schema = table.schema
    unlabelled = [name for name in schema.header if name != schema.name("label")]
    for names in () if table.has_header else (schema.header, unlabelled, schema.names("value")):
        if len(names) == len(table.names):
            return replace(table, names=list(names))
    return table


def _split(file: File, source: Source, names: set[str]) -> Table:
    if file.is_typed:
        return typed_table(source, file.content)
    if (head := file.head()).startswith((ZIP_MAGIC, PARQUET_MAGIC)):
        with file.open() as stream:
            if head.startswith(PARQUET_MAGIC):
                return next(parquet_tables(source, stream, whole=True))
            source = replace(source, unit="row")
            return _lay_out(source, list(chain(*workbook_rows(source, stream, names))), iter(()), names)
    source = read_source(file, source.options, source.notes)
    if (top := next(source.blocks(), None)) is None:
        raise source.no_rows()
    if source.is_json:
        return next(json_tables([source]), Table.of_rows(source, [], []))
    if is_tagged(top):
        return _read_tsf(source)
    delimiter = _find_delimiter(top, names)
    rows = chain.from_iterable(stream_rows(source.blocks(), delimiter))
    return replace(_lay_out(source, list(islice(rows, GATHERED_ROWS)), rows, names), delimiter=delimiter)


def _find_delimiter(source: Source, names: Collection[str]) -> str:
    """As `find_delimiter`, but the commas in one column of numbers such as 1,5 split nothing."""
    delimiter, decimal = find_delimiter(source, names), source.options.decimal
    lines = (line.strip() for line in source.lines if not is_missing(line.strip()))
    first = next(lines, "")
    if delimiter != "," or not all(map(COMMA_NUMBER.fullmatch, lines)):
        return delimiter
    if "," in first and (decimal == "." or not COMMA_NUMBER.fullmatch(first)):
        return delimiter
    if "," in first and decimal is None:
        raise source.error(f"{quote(first)} may be one number or two. Add a header, or pass --decimal.", 1)
    return NO_DELIMITER


def _lay_out(source: Source, rows: list[Row], later: Iterator[Row], names: Collection[str]) -> Table:
    """The table less its titles, units, totals and empty last columns. `names` are keys of likely names."""
    if not rows:
        raise source.no_rows("every row is empty")
    header, body = _split_header(source, rows, names)
    parts, has_columns = [], any(any(row.cells[1:]) for row in rows[:SAMPLE_ROWS])
    while more := list(islice(later, GATHERED_ROWS)):
        parts.append(_frame(fill_table(source, header, rows[0], body[:-SAMPLE_ROWS])))
        body = body[-SAMPLE_ROWS:] + more
    # Below a lone column, a word is no note but a slip.
    notes = [
        row
        for row in body[-SAMPLE_ROWS:]
        if has_columns and not any(row.cells[1:]) and _is_word(row.cells[0])
    ]
    stop = len(body)
    while stop > 1 and (SUMMARY.fullmatch(body[stop - 1].cells[0]) or body[stop - 1] in notes):
        stop -= 1
    source.warn(SKIPPED, [row.line for row in body[stop:]])
    table = fill_table(source, header, rows[0], body[:stop])
    if parts:
        whole = pd.concat([*parts, _frame(table)])
        columns: list[Sequence[str]] = [
            Values(pd.Index(cells).rename(None), "s") for _, cells in whole.items()
        ]
        table = Table(source, table.names, columns, whole.index.to_numpy())
    while len(table.names) > 1 and table.names[-1] == str(len(table.names)) and not any(table.columns[-1]):
        del table.names[-1], table.columns[-1]
    return table


def _frame(table: Table) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(table.columns)), table.lines)


def _split_header(source: Source, rows: list[Row], names: Collection[str]) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows of data below it."""
    line, last = rows[-1]
    is_lone_row = len(rows) < 3 and len(last) > WIDEST_LONE_ROW and mostly(is_number, last)
    if is_lone_row and (len(rows) == 1 or not _periods(rows[0].cells)):
        raise source.error(f"there is one row of {len(last):,} numbers: write one step a row.", line)
    if (top := _find_header(source, rows, names)) is None:
        return None, rows
    # A row of units has no values. One that has is data, and a slip in it is refused later.
    start = next((at for at in range(top + 1, len(rows)) if any(map(_is_value, rows[at].cells))), len(rows))
    cells, used = _join_header(rows[top], rows[max(0, top - 1) : start], names)
    source.warn(SKIPPED, [row.line for row in rows[:start] if row not in used])
    if _lacks_first_name(cells, rows[start : start + SAMPLE_ROWS], names):
        cells = ["row", *cells]
    return Row(rows[top].line, cells), rows[start:]


def mostly(test: Callable[[str], object], cells: Sequence[str], share: float = 0.5) -> bool:
    """Whether this share of an even sample of the filled cells pass, so that a slip hides no column."""
    filled = [cell for cell in cells[:: len(cells) // SAMPLE_ROWS + 1] if not is_missing(cell)]
    filled = filled or [cell for cell in cells if not is_missing(cell)][:SAMPLE_ROWS]
    return bool(filled) and sum(bool(test(cell)) for cell in filled) >= share * len(filled)


def _find_header(source: Source, rows: list[Row], names: Collection[str]) -> int | None:
    """The row with the most distinct names, of those above the first that looks like the last rows."""
    tail = [row.cells for row in rows[max(len(rows) // 2, len(rows) - SAMPLE_ROWS) :]]
    columns = enumerate(zip_longest(*tail, fillvalue=""))
    if (key := next((at for at, cells in columns if mostly(_is_value, cells)), None)) is None:
        fix = "Write one step a row, with commas, semicolons or tabs between columns."
        raise source.error(f"there are no rows of numbers. {fix}", rows[-1].line)

    def shape(cells: list[str]) -> tuple[bool, int, bool]:
        cell = "".join(cells[key : key + 1])
        return bool(cell) and not _is_word(cell), sum(map(bool, cells)), is_number(cell)

    usual, width, scores = max(map(shape, tail)), max(map(len, tail)), dict[int, tuple[int, ...]]()
    for at, (_, cells) in enumerate(rows[:LOWEST_HEADER]):
        if _periods(cells) and not _periods(tail[-1]):
            return at
        if shape(cells) == usual:
            break
        if not shape(cells)[0] and all(cells != rows[other].cells for other in scores):
            scores[at] = min(width, len(set(filter(_is_word, cells)))), count_names(cells, names), at
    return max(scores, key=scores.__getitem__, default=None)


def _join_header(top: Row, near: list[Row], names: Collection[str]) -> tuple[list[str], list[Row]]:
    """The columns' names and the rows that they came from: several, where names repeat under groups."""
    levels = [row for row in near if len(row.cells) == len(top.cells) and any(map(_is_word, row.cells[1:]))]
    cells = top.cells
    is_whole, repeats = len(set(cells[1:]) - {""}) == len(cells) - 1, len(set(near[-1].cells)) < len(cells)
    if len(levels) > 1 and repeats and not is_whole and all(levels[-1].cells[1:]):
        # A merged cell names the empty ones to its right.
        filled = (pd.Series(row.cells).mask(lambda cell: cell == "").ffill().fillna("") for row in levels)
        cells = [" ".join(parts).strip() for parts in zip(*filled, strict=True)]
    else:
        levels = [top]
    # pandas writes the name of the index on a row of its own.
    if not any(near[-1].cells[1:]) and count_names(near[-1].cells, names):
        return [near[-1].cells[0], *cells[1:]], [*levels, near[-1]]
    return cells, levels


def _lacks_first_name(header: list[str], rows: list[Row], names: Collection[str]) -> bool:
    """R writes no name above the rows' own names. A decimal comma after a date also adds a cell."""
    body = [cells for _, cells in rows if any(cells[1:]) and not SUMMARY.fullmatch(cells[0])]
    if {len(cells) for cells in body} != {len(header) + 1} or not any(cells[-1] for cells in body):
        return False
    return not (is_written_date(body[0][0]) and (count_names(header[:1], names) or body[0][-1].isdigit()))


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell) or bool(FAILED_VALUE.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return not (is_missing(cell) or _is_value(cell))


def _periods(names: list[str]) -> list[int]:
    """The columns named for even years, months, quarters, times of day or dates, if most of them are."""
    found = [at for at, name in enumerate(names) if YEAR.fullmatch(name)]
    if len(set(np.diff([int(names[at]) for at in found]))) != 1:
        found = [at for at, name in enumerate(map(str.lower, names)) if name in WORDS or CLOCK.match(name)]
        found = found or [at for at, name in enumerate(names) if is_written_date(name)]
    return found if len({names[at] for at in found}) >= max(FEWEST_PERIODS, len(names) / 2) else []


def _unfold(table: Table) -> Table | None:
    """Years by months, or days by hours, as one series, and names by dates as a panel. Otherwise None."""
    if not (across := _periods(table.names)):
        return None
    period, before = table.names[across[0]], table.columns[: across[0]]
    days = [cells for cells in before if is_written_date(cells[0])]
    years = [cells for cells in before if YEAR.fullmatch(cells[0])]
    # Beside a column of dates, names such as 2001 and 2002 are those of sensors or products.
    labels = [] if days else before
    larger = days if ":" in period else years
    if not (keys := labels if is_date(period) else larger):
        return None
    rule = f"only the columns from {quote(period)} to {quote(table.names[across[-1]])} were read, as time"
    table.source.warn(f"{rule}; pass --column to read down the columns", table.lines[:1])
    key, rows = max(keys, key=lambda cells: len(set(cells))), np.arange(len(table.lines)).repeat(len(across))
    values = [cell for row in zip(*(table.columns[at] for at in across), strict=True) for cell in row]
    columns = [take(key, rows), [table.names[at] for at in across] * len(key), values]
    names = [ID if is_date(period) else "date", "period", VALUE]
    return replace(table, names=names, columns=columns, lines=table.lines[rows])


def as_long_table(table: Table) -> Table:
    """Where time runs along the lines, a table with a row for each step, and settings for its columns."""
    options = table.options
    wanted = options.column or options.schema.names("value")
    given = [*wanted, *options.input_column, *options.date_column, *options.id_column]
    is_laid_out = any(name.isdigit() or table.find(name) is not None for name in given)
    unfolded = _unfold(table) if table.delimiter and not is_laid_out else None
    if not (long := unfolded if table.delimiter else table):  # Only a .tsf file has no delimiter.
        return table
    if long.names[0] != ID:
        options = replace(options, date_column=long.names[:-1])
    elif list(wanted) in ([], [VALUE]):
        options = replace(options, column=[VALUE], id_column=[ID], date_column=long.names[1:-1])
    else:
        long, options = _side_by_side(long, wanted), replace(options, date_column=long.names[1:-1])
    return replace(long, source=replace(long.source, options=options), delimiter=table.delimiter or ",")


def _side_by_side(long: Table, wanted: Sequence[str]) -> Table:
    """A column for each series that is chosen by name."""
    rows, dates = pd.DataFrame({"id": list(long.columns[0]), "value": long.columns[-1]}), long.names[1:-1]
    rows["time"] = long.columns[1] if dates else rows.groupby("id").cumcount()
    for name in (name for name in wanted if name not in long.columns[0]):
        raise long.error(f"there is no series {quote(name)}. Choose among {some(rows.id.unique())}.")
    chosen = rows[rows.id.isin(wanted)]
    if chosen.duplicated(["id", "time"]).any():
        raise long.error("two of the chosen series have the same name. Rename one.")
    wide = chosen.pivot(index="time", columns="id", values="value").reindex(chosen.time.unique()).fillna("")
    columns = [wide.index.tolist()] * len(dates) + [wide[name].tolist() for name in wanted]
    return Table(long.source, [*dates, *wanted], columns, np.full(len(wide), long.lines[chosen.index[0]]))


def _read_tsf(source: Source) -> Table:
    """A file of the Monash forecasting archive: on each line a name, perhaps a start, and the values."""
    if source.suffix != ".tsf" and not TSF_TAGS.search(source.text):
        raise source.error("a forecast needs a row for each step: for cases, use `echowell train`.")
    tags, body = split_tags(source)
    frequency = "".join(tags.get("@frequency", []))
    step = re.fullmatch(r"([1-9]\d{0,3})_?([MDhms])[a-z]*", FREQUENCIES.get(frequency, frequency))
    ids, dates, values, lines = list[str](), list[str](), list[str](), list[int]()
    for line, text in body:
        cells = text.rpartition(":")[2].replace(" ", "").split(",")
        ids += [text.partition(":")[0]] * len(cells)
        values += cells
        lines += [line] * len(cells)
        if step and (start := TSF_START.search(text)) and is_date(start[1]):
            first = np.datetime64("{}T{}:{}:{}".format(*start.groups()))
            whole = first.astype(f"M8[{step[2]}]")
            steps = whole + int(step[1]) * np.arange(len(cells))
            dates += np.datetime_as_string(steps + (first - whole)).tolist()
    if len(dates) < len(ids):
        return Table(source, [ID, VALUE], [ids, values], np.array(lines), None)
    return Table(source, [ID, "period", VALUE], [ids, dates, values], np.array(lines), None)
