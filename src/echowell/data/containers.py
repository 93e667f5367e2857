"""Tables whose cells have types: frames, lists of rows, JSON, Parquet files and Excel workbooks."""

import json
import os
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice
from typing import IO, Any

import numpy as np

from echowell.data import size_limits
from echowell.data.cells import BATCH_ROWS, Values, as_cell
from echowell.data.delimited import Row, count_names
from echowell.data.source import Source, quote, some
from echowell.data.table import MOST_TITLE_ROWS, Table
from echowell.errors import failing_as, require
from echowell.runtime.limits import allowed, require_allowed

MOST_SHEET_ROWS = 2**20
PARQUET_BUFFER_SIZE = 2**16
DAMAGED = "is damaged or cut short, so save it again"
# With the fence of a Markdown code block.
BETWEEN_VALUES = re.compile(r"[\s,]*(?:```\w*\s*)?")
ROWS_WANTED = 'Write an object for each row, such as {"text": "Fine", "label": "pos"}.'


def typed_table(source: Source, content: Any) -> Table:
    """The table of a pandas frame, or of a list of dictionaries. Its rows are counted from 0."""
    source = replace(source, unit="row")
    if isinstance(content, list):
        keys = list(dict.fromkeys(chain.from_iterable(content)))
        return _table_of_objects(source, keys, content, range(len(content)))

    index, is_numbered = content.index, list(content.columns) == list(range(content.shape[1]))
    named = [(str(name + 1 if is_numbered else name), column) for name, column in content.items()]
    for level in reversed(range(index.nlevels)):
        cells = index.get_level_values(level)
        if cells.name not in content and (cells.name or index.nlevels > 1 or cells.dtype.kind not in "iu"):
            place = "id" if level < index.nlevels - 1 else "index"
            name = cells.name or ("date" if cells.dtype.kind == "M" else place)
            named.insert(0, (str(name), cells.to_series()))
    columns = [_typed_column(column) for _, column in named]
    return Table(source, [name for name, _ in named], columns, np.arange(len(content)))


def _table_of_objects(source: Source, keys: list[Any], rows: list[Any], lines: Sequence[int]) -> Table:
    columns: list[Sequence[str]] = [[as_cell(row.get(key)) for row in rows] for key in keys]
    return Table(source, [as_cell(str(key)) for key in keys], columns, np.array(lines, int))


def _typed_column(column: Any) -> Sequence[str]:
    import pandas as pd

    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if (kind := column.dtype.kind) in "Mm":
        return Values(pd.DatetimeIndex(column) if kind == "M" else column.dt.total_seconds().to_numpy())
    if kind == "f" or (kind in "biu" and not column.hasnans):
        return Values(column.to_numpy(float, na_value=float("nan")) if kind == "f" else column.to_numpy())
    return list(map(as_cell, column.astype(object).where(column.notna(), None)))


def parquet_tables(source: Source, file: IO[bytes], whole: bool = False) -> Iterator[Table]:
    """A table for each batch of rows, or one for the `whole` file."""
    parquet = require("pyarrow.parquet", extra="tables", purpose=f"reading {source.name}, a Parquet file,")
    with failing_as(f"{source.name}: the Parquet file {DAMAGED}"):
        size = file.seek(0, os.SEEK_END)
        # Without a buffer, a whole group of rows is read at once, and that may be the whole file.
        reader = parquet.ParquetFile(file, buffer_size=PARQUET_BUFFER_SIZE, pre_buffer=False)
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        encoded = sum(group.total_byte_size for group in groups)
        size_limits.check_expansion(source.name, size, encoded)
        if most := allowed("unpacked"):
            # A repeated value is stored once, so only decoding shows the size. No value is over `encoded`.
            require_allowed("unpacked", reader.metadata.num_rows, source.name)
            batches = reader.iter_batches(min(BATCH_ROWS, 8 * most // max(encoded, 1)), use_threads=False)
            for unpacked in accumulate(batch.nbytes for batch in batches):
                require_allowed("unpacked", unpacked, source.name)
        source, done = replace(source, unit="row"), 0
        for batch in [reader.read()] if whole else reader.iter_batches(BATCH_ROWS, use_threads=False):
            names, columns = map(as_cell, batch.schema.names), map(_arrow_column, batch.columns)
            yield Table(source, list(names), list(columns), done + 1 + np.arange(len(batch)))
            done += len(batch)


def _arrow_column(array: Any) -> Sequence[str]:
    kind = str(array.type)
    is_exact = kind.startswith(("int", "uint", "bool")) and not array.null_count
    if is_exact or kind.startswith(("timestamp", "date", "float", "double")):
        return _typed_column(array.to_pandas(date_as_object=False))
    # Python's own times of day cannot hold nanoseconds.
    return list(map(as_cell, (array.cast("string") if kind.startswith("time") else array).to_pylist()))


def workbook_rows(source: Source, file: IO[bytes], names: Collection[str]) -> Iterator[list[Row]]:
    """Batches of the rows that hold something.

    The sheet is the one in the source's options, else the only visible one with one of the keys `names`
    near its top, else the only visible one with rows.
    """
    openpyxl = require("openpyxl", extra="tables", purpose=f"reading {source.name}, an Excel workbook,")
    problem = f"{source.name}: the workbook {DAMAGED}. If it is a zip archive of other files, unpack it"
    # openpyxl warns of styles and extensions that it would lose on saving.
    with failing_as(problem), warnings.catch_warnings(action="ignore"):
        unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
        size_limits.check_whole(source.name, unpacked)
        require_allowed("unpacked", unpacked, source.name)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = _wanted_sheets(source, book.worksheets)
        tops = {sheet: list(islice(_sheet_rows(sheet, source), MOST_TITLE_ROWS)) for sheet in sheets}
        named = [sheet for sheet in tops if any(count_names(row.cells, names) for row in tops[sheet])]
        if len(fitting := named or [sheet for sheet in tops if tops[sheet]]) > 1:
            listing = some(quote(sheet.title) for sheet in fitting)
            raise source.error(f"the sheets {listing} may each hold the table. Pass --sheet, or join them.")
        rows = [row for sheet in fitting for row in _sheet_rows(sheet, source)]
    # A sheet leaves out the empty cells that end a row, even those of the header.
    width = max((len(row.cells) for row in rows[:BATCH_ROWS]), default=0)
    for batch in (rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS)):
        yield [Row(line, cells + [""] * (width - len(cells))) for line, cells in batch]


def _wanted_sheets(source: Source, sheets: list[Any]) -> list[Any]:
    if (given := source.options.sheet) is None:
        return [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    named = [sheet for sheet in sheets if sheet.title.casefold() == given.casefold()]
    if found := named or [sheet for number, sheet in enumerate(sheets, 1) if str(number) == given]:
        return found
    listing = ", ".join(quote(sheet.title) for sheet in sheets)
    raise source.error(f"there is no sheet {quote(given)}. Pass --sheet with one of {listing}.")


def _sheet_rows(sheet: Any, source: Source) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs write a wrong size, and the rows beyond it would be lost.
    size = 0  # A workbook stores a repeated text once, and an empty cell not at all.
    for number, values in enumerate(islice(sheet.values, MOST_SHEET_ROWS), 1):
        cells = [as_cell(unescape(value) if isinstance(value, str) else value) for value in values]
        require_allowed("unpacked", size := size + len(cells) + sum(map(len, cells)), source.name)
        if any(cells):
            yield Row(number, cells)


def json_tables(blocks: Iterable[Source]) -> Iterator[Table]:
    """The columns are the keys that occur in the first block."""
    names: list[str] = []
    for block, values in _json_values(blocks):
        if not names and block.is_last and len(values) == 1:
            values = [(values[0][0], row) for row in _unwrapped(values[0][1])]
        rows = [_as_row(block, line, value) for line, value in values]
        if names := names or list(dict.fromkeys(chain.from_iterable(rows))):
            lines, known = [line for line, _ in values], set(names)
            late = [line for line, row in zip(lines, rows, strict=True) if row.keys() - known]
            block.warn("keys that are not in the first rows were left out", late)
            yield _table_of_objects(block, names, rows, lines)


def _json_values(blocks: Iterable[Source]) -> Iterator[tuple[Source, list[tuple[int, Any]]]]:
    """The values that end in each block, with their lines. Those of an array come one by one."""
    decode = json.JSONDecoder(strict=False).raw_decode
    text, line, in_array = "", 1, False
    for block in blocks:
        text, position, counted = text + block.text, 0, 0
        values = []
        while (position := BETWEEN_VALUES.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            line, counted = line + text.count("\n", counted, position), position
            if text[position] == ("]" if in_array else "["):
                in_array, position = not in_array, position + 1
                continue
            try:
                value, position = decode(text, position)
            except (ValueError, RecursionError):
                if not block.is_last and len(text) - position <= size_limits.LONGEST_CELL:
                    break
                shown = quote(text[position:].partition("\n")[0])
                otherwise = "" if block.is_last else f" Or else {size_limits.TOO_LONG}"
                raise block.error(f"{shown} is not valid JSON. {ROWS_WANTED}{otherwise}", line) from None
            values.append((line, value))
        line, text = line + text.count("\n", counted, position), text[position:]
        if block.is_last and in_array:
            raise block.error("the JSON array is not closed. Check that the data was saved in full.")
        yield block, values


def _unwrapped(value: Any) -> list[Any]:
    """The rows in a file of one object: {"data": [rows]}, or one of the layouts that pandas writes."""
    match value:
        case {"columns": list(names), "data": list(rows)} if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
        case {"data": dict(), "annotations": list()}:
            return [value]
    parts = list(value.values()) if isinstance(value, dict) else []
    lists = [part for part in parts if isinstance(part, list) and part]
    if len(lists) == 1 and isinstance(lists[0][0], dict) and "text" not in value:
        return lists[0]
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        is_by_row = all(map(str.isdigit, value)) and not all(map(str.isdigit, parts[0]))
        return parts if is_by_row else [{name: value[name][key] for name in value} for key in parts[0]]
    if parts and len(lists) == len(parts) and len(set(map(len, lists))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*lists, strict=True)]
    return [value]


def _as_row(block: Source, line: int, value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        raise block.error(f"{quote(as_cell(value) or 'null')} is not an object. {ROWS_WANTED}", line)
    if "annotations" in value and isinstance(value.get("data"), dict):
        return {"id": value.get("id"), **value["data"], **dict(_choices(value["annotations"]))}
    return value


def _choices(value: Any) -> Iterator[tuple[str, Any]]:
    """The questions and answers among a Label Studio task's annotations, less those that were cancelled."""
    match value:
        case {"from_name": str(name), "value": {"choices": list(chosen)}}:
            yield name, chosen[0] if len(chosen) == 1 else chosen
        case {"result": list(parts)} if not value.get("was_cancelled"):
            yield from _choices(parts)
        case list():
            yield from chain.from_iterable(map(_choices, value))
