"""The values of JSON, Parquet and workbooks as cells, which are text as in every other format."""

import datetime
import json
import math
import unicodedata
from typing import Any

# Rows to a table, where a format is not read in blocks of text.
BATCH_ROWS = 4096
# Beyond this a float's digits are not all its own.
LARGEST_WHOLE_FLOAT = 2**53


class Typed(str):
    """A cell that was a number, a truth value, a date, a null, a list or an object, and still knows it."""

    value: Any


def typed(text: str, value: Any) -> Typed:
    cell = Typed(text)
    cell.value = value
    return cell


NULL = typed("", None)


def as_cell(value: Any) -> str:
    if isinstance(value, str):
        return value.strip() if value.isascii() and "\r" not in value and "\0" not in value else _clean(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return NULL
    if isinstance(value, bytes):
        return _clean(value.decode(errors="replace"))
    if isinstance(value, list | dict):
        return typed(_clean(json.dumps(value, ensure_ascii=False, default=str)), value)
    if isinstance(value, float) and value.is_integer() and abs(value) < LARGEST_WHOLE_FLOAT:
        return typed(str(int(value)), value)  # A column of whole numbers with a gap in it is saved as floats.
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return typed(str(value), value)
    if isinstance(value, datetime.date | datetime.time):
        return typed(str(value).removesuffix(" 00:00:00"), value)  # A workbook's days are midnights.
    return str(value)


def _clean(text: str) -> str:
    """As the text of a CSV file would be. JSON can spell half of a character, which becomes a "?"."""
    text = text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text.replace("\0", "")).strip()
