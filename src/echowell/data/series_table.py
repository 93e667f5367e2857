"""Lay out a file of measurements as a table: find its header and its rows, and which way its time runs."""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np
import pandas as pd

from echowell.data import delimited
from echowell.data.cases import TSF_TAGS, is_tagged, split_tags
from echowell.data.cells import Values, take
from echowell.data.containers import json_tables, parquet_tables, typed_table, workbook_rows
from echowell.data.dates import CLOCK, WORDS, YEAR, is_date, is_written_date
from echowell.data.delimited import NO_DELIMITER, SAMPLE_ROWS, Row, count_names, name_keys, stream_rows
from echowell.data.escaping import ESCAPE
from echowell.data.numbers import is_missing, is_number
from echowell.data.schema import Settings
from echowell.data.source import PARQUET_MAGIC, ZIP_MAGIC, File, Notes, Source, quote, read_source, some
from echowell.data.table import Table, fill_table

# Under these names even plain numbers, such as 2024 or 45322, are dates.
DATE_NAMES = frozenset({"date", "datetime", "date time", "timestamp", "ds", "datum", "year", "month"})
SUMMARY = re.compile(r"(?:grand )?(?:totals?|sum|average|mean):?", re.IGNORECASE)
FAILED_VALUE = re.compile(r"[-+]?inf(?:inity)?|#\S+[!?]", re.IGNORECASE)
COMMA_NUMBER = re.compile(r"-?\d+(?:\.\d{3})*(?:,\d+)?")
LOWEST_HEADER, WIDEST_LONE_ROW = 1000, 12
SIMPLY_QUOTED = re.compile(r'"[^"\n]*"(?![^,;|\t\n])')
AS_TEXTS = {"dtype": str, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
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
        raise table.source.no_rows()
    for at, cells in enumerate(table.columns if options.missing else ()):
        if not isinstance(cells, Values):
            table.columns[at] = ["" if cell in options.missing else cell for cell in cells]
        elif cells.form == "s":
            table.columns[at] = Values(cells.array.where(~cells.array.isin(options.missing), ""), "s")
    if options.schema.kind != "Forecaster":  # Only a forecast looks at the text again, for empty rows.
        table = replace(table, source=replace(table.source, text=""))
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
    """`names` are the keys of likely column names."""
    if file.is_typed:
        return typed_table(source, file.content)
    if (magic := file.head()).startswith((ZIP_MAGIC, PARQUET_MAGIC)):
        with file.open() as stream:
            if magic.startswith(PARQUET_MAGIC):
                return next(parquet_tables(source, stream, whole=True))
            source = replace(source, unit="row")
            return _lay_out(source, workbook_rows(source, stream, names), names)
    if (source := read_source(file, source.options, source.notes)).is_json:
        return next(json_tables([source]), Table.of_rows(source, [], []))
    head = replace(source, text="\n".join(source.text.split("\n", LOWEST_HEADER)[:LOWEST_HEADER]))
    if is_tagged(head):
        return _read_tsf(source)
    delimiter = _find_delimiter(head, names)
    table = _long_table(source, head, delimiter, names)
    return replace(table or _lay_out(source, stream_rows([source], delimiter), names), delimiter=delimiter)


def _long_table(source: Source, head: Source, delimiter: str, names: set[str]) -> Table | None:
    """The ends of a long file settle its layout, and pandas splits the lines between, ten times as fast.

    None for a short file, or one with rows that pandas would read otherwise than `stream_rows` does.
    """
    text = source.text
    lines = np.arange(LOWEST_HEADER + 1, text.count("\n") + 2 - SAMPLE_ROWS)
    if not len(lines) or ESCAPE.search(text) or '"' in SIMPLY_QUOTED.sub("", text):
        return None
    place = {"sep": delimiter.replace(NO_DELIMITER, "\x1f"), "skiprows": LOWEST_HEADER, "nrows": len(lines)}
    try:
        with pd.read_csv(
            io.BytesIO(text.encode()), header=None, chunksize=2**16, **place, **AS_TEXTS
        ) as chunks:
            frame = pd.concat(chunk.apply(lambda cells: cells.str.strip()) for chunk in chunks)
    except ValueError:  # A row has more cells than the first.
        return None
    between = [pd.Index(cells) for _, cells in frame.items()]
    tail = replace(source, text="\n".join(text.rsplit("\n", SAMPLE_ROWS)[1:]), first_line=int(lines[-1]) + 1)
    ends = list(stream_rows([head, tail], delimiter))
    table = _lay_out(replace(source, notes=Notes()), ends, names)
    cut = int(np.searchsorted(table.lines, lines[0]))
    is_data = 0 < cut < len(table.lines) and frame.shape == (len(lines), len(table.names))
    if not is_data or (between[0] == "").any() or (between[-1] == table.names[-1]).any():
        return None
    _lay_out(source, ends, names)  # Only now do its warnings count.
    columns = [
        Values(pd.Index(own[:cut]).append([more, pd.Index(own[cut:])]), "s")
        for own, more in zip(table.columns, between, strict=True)
    ]
    return Table(source, table.names, [*columns], np.insert(table.lines, cut, lines))


def _find_delimiter(source: Source, names: set[str]) -> str:
    """As `find_delimiter`, but the commas in one column of numbers such as 1,5 split nothing."""
    delimiter, decimal = delimited.find_delimiter(source, names), source.options.decimal
    lines = (line.strip() for line in source.lines if not is_missing(line.strip()))
    first = next(lines, "")
    if delimiter != "," or not all(map(COMMA_NUMBER.fullmatch, lines)):
        return delimiter
    if "," in first and (decimal == "." or not COMMA_NUMBER.fullmatch(first)):
        return delimiter
    if "," in first and decimal is None:
        raise source.error(f"{quote(first)} may be one number or two. Add a header, or pass --decimal.", 1)
    return NO_DELIMITER


def _lay_out(source: Source, batches: Iterable[list[Row]], names: set[str]) -> Table:
    """The table, less its titles, units, totals and empty last columns."""
    if not (rows := list(chain(*batches))):
        raise source.no_rows()
    line, last = rows[-1]
    is_lone_row = len(rows) < 3 and len(last) > WIDEST_LONE_ROW and mostly(is_number, last)
    if is_lone_row and (len(rows) == 1 or not _periods(rows[0].cells)):
        raise source.error(f"there is one row of {len(last):,} numbers: write one step a row.", line)
    top, start, stop = _find_header(source, rows, names), 0, len(rows)
    if top is not None:
        # A row of units has no values. One that has is data, and a slip in it is refused later.
        start = next((at for at in range(top + 1, stop) if any(map(_is_value, rows[at].cells))), stop)
    notes = [row for row in rows[-SAMPLE_ROWS:] if not any(row.cells[1:]) and _is_word(row.cells[0])]
    notes = notes if any(row.cells[1:] for row in rows[:SAMPLE_ROWS]) else []  # A lone column has only slips.
    while stop > start + 1 and (SUMMARY.fullmatch(rows[stop - 1].cells[0]) or rows[stop - 1] in notes):
        stop -= 1
    body, header, used = rows[start:stop], None, list[Row]()
    if top is not None:
        cells, used = _join_header(rows[top], rows[max(0, top - 1) : start], names)
        header = Row(rows[top].line, ["row", *cells] if _lacks_first_name(cells, body, names) else cells)
    source.warn(SKIPPED, [row.line for row in rows[:start] + rows[stop:] if row not in used])
    table = fill_table(source, header, rows[0], body)
    while len(table.names) > 1 and table.names[-1] == str(len(table.names)) and not any(table.columns[-1]):
        del table.names[-1], table.columns[-1]
    return table


def mostly(test: Callable[[str], object], cells: Sequence[str], share: float = 0.5) -> bool:
    """Whether this share of an even sample of the filled cells pass, so that a slip hides no column."""
    filled = [cell for cell in cells[:: len(cells) // SAMPLE_ROWS + 1] if not is_missing(cell)]
    filled = filled or [cell for cell in cells if not is_missing(cell)][:SAMPLE_ROWS]
    return bool(filled) and sum(bool(test(cell)) for cell in filled) >= share * len(filled)


def _find_header(source: Source, rows: list[Row], names: set[str]) -> int | None:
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


def _join_header(top: Row, near: list[Row], names: set[str]) -> tuple[list[str], list[Row]]:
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


def _lacks_first_name(header: list[str], rows: list[Row], names: set[str]) -> bool:
    """R writes no name above the rows' own names. A decimal comma after a date also adds a cell."""
    body = [row.cells for row in rows[:SAMPLE_ROWS]]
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
        raise source.error("the model needs a row for each step: for cases, use `echowell train`.")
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
