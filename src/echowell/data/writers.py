"""Write results a piece at a time: rows as CSV, JSON Lines or a workbook, and lists in one JSON object."""

import csv
import datetime
import io
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import IO, Any

from echowell.data.escaping import no_formula
from echowell.data.texts.containers import MOST_SHEET_ROWS
from echowell.errors import EchowellError, require

LONGEST_SHEET_CELL = 32_767
# A spreadsheet keeps 15 digits, and would round a longer id.
LARGEST_SHEET_NUMBER = 10**15
# What XML cannot hold, and what would be mistaken for the workbook's spelling of it.
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

Write = Callable[[str], object]
Pieces = Iterable[Iterable[Sequence[str]]]


def write_delimited(write: Write, names: list[str], pieces: Pieces, delimiter: str) -> None:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(no_formula, names))
    for rows in pieces:
        writer.writerows(map(no_formula, row) for row in rows)
        write(text.getvalue())
        text.truncate(text.seek(0))


def write_json_lines(write: Write, names: list[str], pieces: Pieces) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for rows in pieces:
        values = ([getattr(cell, "value", cell) for cell in row] for row in rows)
        write("".join(encode(dict(zip(names, row, strict=True))) + "\n" for row in values))


def write_workbook(file: IO[bytes], names: list[str], pieces: Pieces) -> None:
    book = require("openpyxl", extra="tables", purpose="writing an Excel workbook").Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    try:
        sheet.append([_sheet_cell(sheet, name) for name in names])
        for number, row in enumerate((row for rows in pieces for row in rows), 2):
            if number > MOST_SHEET_ROWS:
                raise EchowellError(f"a sheet holds {MOST_SHEET_ROWS:,} rows at most: write a .csv file")
            sheet.append([_sheet_cell(sheet, cell) for cell in row])
    finally:
        book.save(file)  # Nothing else closes and removes openpyxl's own temporary file.


def write_json_lists(write: Write, fixed: dict[str, Any], pieces: Iterable[dict[str, list[Any]]]) -> None:
    """One object, whose lists each join those of the pieces. They wait on disk for the last piece."""
    with ExitStack() as stack:
        lists: dict[str, IO[str]] = {}
        for piece in pieces:
            for key, items in piece.items():
                separator = "," if key in lists else ""
                if not separator:
                    lists[key] = stack.enter_context(tempfile.TemporaryFile("w+", encoding="ascii"))
                lists[key].write(
                    separator + ",".join(f"\n    {json.dumps(item, default=str)}" for item in items)
                )
        write("{" + "".join(f"\n  {json.dumps(key)}: {json.dumps(value)}," for key, value in fixed.items()))
        for place, (key, file) in enumerate(lists.items()):
            write(f"{',' if place else ''}\n  {json.dumps(key)}: [")
            file.seek(0)
            while text := file.read(io.DEFAULT_BUFFER_SIZE):
                write(text)
            write("\n  ]")
        write("\n}\n")


def _sheet_cell(sheet: Any, cell: str) -> Any:
    from openpyxl.cell import WriteOnlyCell

    value = getattr(cell, "value", cell)
    if not cell or (isinstance(value, int | float) and abs(value) < LARGEST_SHEET_NUMBER):
        return value if cell else None
    if isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None):
        return value.date() if isinstance(value, datetime.datetime) and " " not in cell else value
    text = NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", cell)
    if len(text) > LONGEST_SHEET_CELL:
        raise EchowellError(
            f"a cell has {len(text):,} characters, over Excel's {LONGEST_SHEET_CELL:,}: write a .csv file"
        )
    written = WriteOnlyCell(sheet, text)
    written.data_type = "s"  # Left to itself, openpyxl makes a formula of whatever begins with "=".
    return written
