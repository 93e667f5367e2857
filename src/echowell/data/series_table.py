"""Lay out a file of measurements as a table: find its header and its rows of data."""

import io
import re
from bisect import bisect
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

import pandas as pd

from echowell.data import delimited
from echowell.data.cases import is_tagged
from echowell.data.cells import Values
from echowell.data.containers import parquet_tables, typed_table, workbook_rows
from echowell.data.dates import is_date, is_written_date
from echowell.data.delimited import NO_DELIMITER, SAMPLE_ROWS, Row, count_names, name_keys, split_rows
from echowell.data.json_rows import json_tables
from echowell.data.numbers import is_missing, is_number
from echowell.data.opening import PARQUET_MAGIC, ZIP_MAGIC, File
from echowell.data.settings import Settings
from echowell.data.source import Notes, Source, quote, read_source
from echowell.data.table import Table, build_table
from echowell.data.wide_tables import periods, read_tsf

# Under these names even plain numbers, such as 2024 or 45322, are dates.
DATE_NAMES = frozenset({"date", "datetime", "date time", "timestamp", "ds", "datum", "year", "month"})
SUMMARY = re.compile(r"(?:grand )?(?:totals?|sum|average|mean):?", re.IGNORECASE)
FAILED_VALUE = re.compile(r"[-+]?inf(?:inity)?|#\S+[!?]", re.IGNORECASE)
COMMA_NUMBER = re.compile(r"-?\d+(?:\.\d{3})*(?:,\d+)?")
HAS_DIGIT = re.compile(r"\d").search
LOWEST_HEADER, WIDEST_LONE_ROW = 1000, 12


def read_table(file: File, options: Settings) -> tuple[Table, list[int]]:
    """A file's cells, with the codes for missing blanked, and the lines of its titles, units and totals."""
    known = (each.name for each in options.schema.fields)
    table, skipped = _split(file, options, name_keys(*options.series_columns, *known, *DATE_NAMES))
    if not table.lines:
        raise table.source.no_rows()
    for at, cells in enumerate(table.columns if (codes := set(options.missing)) else ()):
        if not isinstance(cells, Values):
            table.columns[at] = ["" if cell in codes else cell for cell in cells]
    return with_known_names(table), skipped


def with_known_names(table: Table) -> Table:
    """A table without a header gets the training table's, with or without its labels, or the channels'."""
    schema = table.schema
    unlabelled = [name for name in schema.header if name != schema.name("label")]
    for names in () if table.has_header else (schema.header, unlabelled, schema.names("value")):
        if len(names) == len(table.names):
            return replace(table, names=list(names))
    return table


def _split(file: File, options: Settings, names: set[str]) -> tuple[Table, list[int]]:
    source = replace(Source.of(file, options), unit="row")
    if file.is_typed:
        return typed_table(source, file.content), []
    if (head := file.head()).startswith((ZIP_MAGIC, PARQUET_MAGIC)):
        with file.open() as stream:
            if head.startswith(PARQUET_MAGIC):
                (table,) = parquet_tables(source, stream, whole=True)
                return table, []
            if not (rows := list(chain(*workbook_rows(source, stream, names)))):
                raise source.no_rows("every row is empty")
            return _lay_out(source, rows, names)
    if not (source := read_source(file, options)).text:
        raise source.no_rows()
    if source.is_json:
        parts = list(json_tables([source]))
        return parts[0] if parts else Table(source, [], [], []), []
    return (read_tsf(source), []) if is_tagged(source) else _split_text(source, names)


def _split_text(source: Source, names: Collection[str]) -> tuple[Table, list[int]]:
    """The ends of a long, plain file settle its layout, and pandas splits the lines between them."""
    delimiter, lines = _find_delimiter(source, names, source.options.decimal), source.lines
    start, stop = LOWEST_HEADER, len(lines) - SAMPLE_ROWS
    is_plain = '"' not in source.text and "'" not in source.text
    if stop > start and is_plain and all(map(HAS_DIGIT, (lines[start - 1], lines[stop]))):
        head = replace(source, text="\n".join(lines[:start]), notes=(notes := Notes()))
        tail = replace(head, text="\n".join(lines[stop:]), first_line=stop + 1)
        table, skipped = _lay_out(head, split_rows(head, delimiter) + split_rows(tail, delimiter), names)
        middle = _columns_by_pandas(lines[start:stop], delimiter)
        # Rows of another width, empty rows and repeats of the header are left to the slower way.
        if len(middle) == len(table.names) and all(middle[0]) and table.names[-1] not in middle[-1]:
            notes.issue()
            cut = bisect(table.lines, start)
            columns = [
                [*own[:cut], *more, *own[cut:]] for own, more in zip(table.columns, middle, strict=True)
            ]
            numbers = [*table.lines[:cut], *range(start + 1, stop + 1), *table.lines[cut:]]
            return Table(source, table.names, [*columns], numbers, delimiter), skipped
    table, skipped = _lay_out(source, split_rows(source, delimiter), names)
    return replace(table, delimiter=delimiter), skipped


def _columns_by_pandas(lines: list[str], delimiter: str) -> list[list[str]]:
    """No columns at all if a row has more cells than the first."""
    text = io.StringIO("\n".join(lines))
    plain = {"header": None, "na_filter": False, "skip_blank_lines": False}
    try:
        frame = pd.read_csv(text, sep=delimiter.replace(NO_DELIMITER, "\x1f"), dtype=object, **plain)
    except ValueError:
        return []
    return [list(map(str.strip, column.to_numpy())) for _, column in frame.items()]


def _find_delimiter(source: Source, names: Collection[str], decimal: str | None) -> str:
    """As `find_delimiter`, but the commas in one column of numbers such as 1,5 split nothing."""
    delimiter = delimited.find_delimiter(source, names)
    lines = (line.strip() for line in source.lines if not is_missing(line.strip()))
    first = next(lines, "")
    if delimiter != "," or not all(map(COMMA_NUMBER.fullmatch, lines)):
        return delimiter
    if "," in first and (decimal == "." or not COMMA_NUMBER.fullmatch(first)):
        return delimiter
    if "," in first and decimal is None:
        raise source.error(f"{quote(first)} may be one number or two. Add a header, or pass --decimal.", 1)
    return NO_DELIMITER


def _lay_out(source: Source, rows: list[Row], names: Collection[str]) -> tuple[Table, list[int]]:
    """The table, and the lines of its titles, units and totals. `names` are keys of likely column names."""
    line, last = rows[-1]
    is_lone_row = len(rows) < 3 and len(last) > WIDEST_LONE_ROW and mostly(is_number, last)
    if is_lone_row and (len(rows) == 1 or not periods(rows[0].cells)):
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
        if body and _lacks_first_name(cells, [row.cells for row in body[:SAMPLE_ROWS]], names):
            cells = ["row", *cells]
        header = Row(rows[top].line, cells)
    skipped = [row.line for row in rows[:start] + rows[stop:] if row not in used]
    source.warn("rows of titles, units or totals were skipped", skipped)
    return build_table(source, header, body), skipped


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
        if periods(cells) and not periods(tail[-1]):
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


def _lacks_first_name(header: list[str], body: list[list[str]], names: Collection[str]) -> bool:
    """R writes no name above the rows' own names. A decimal comma after a date also adds a cell."""
    if {len(cells) for cells in body} != {len(header) + 1} or not any(cells[-1] for cells in body):
        return False
    return not (is_written_date(body[0][0]) and (count_names(header[:1], names) or body[0][-1].isdigit()))


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell) or bool(FAILED_VALUE.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return not (is_missing(cell) or _is_value(cell))
