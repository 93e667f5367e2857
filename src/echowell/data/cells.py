"""A table's cells. Each reads as text, and a cell of JSON, Parquet, a workbook or a frame keeps its value."""

import datetime
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from echowell.arrays import Integers

# Rows to a table, where a format is not read in blocks of text.
BATCH_ROWS = 4096
MIDNIGHT = " 00:00:00"
# What replies and forwards put around a text, in several languages, and whatever is no part of a word.
DRESSING = re.compile(
    r"\A(?s:.*)(?:wrote:|(?:forwarded|original) message)\W*(?:(?:from|to|cc|sent|date|subject):.*\W*)*"
    r"|\A(?:(?!>).*\n)+(?=>)|\b(?:re|fwd?|aw|wg|tr|rv|sv|enc)(?:\[\d+])? ?:|\[[^]]{,30}]|\nsent from my.*|\W"
)


class Typed(str):
    """A cell that was a number, a truth value, a date, a null, a list or an object, and still knows it."""

    value: Any


def typed(text: str, value: Any) -> Typed:
    cell = Typed(text)
    cell.value = value
    return cell


NULL = typed("", None)


def value_of(cell: str) -> Any:
    return getattr(cell, "value", cell)


def as_cell(value: Any) -> str:
    if isinstance(value, str):
        return value.strip() if value.isascii() and "\r" not in value and "\0" not in value else _clean(value)
    if isinstance(value, np.ndarray | np.generic):
        return as_cell(value.tolist())
    if value is None or value != value:  # NaN and NaT.
        return NULL
    if isinstance(value, bytes):
        return _clean(value.decode(errors="replace"))
    if isinstance(value, set | frozenset | tuple):
        return as_cell(sorted(value, key=str))
    if isinstance(value, list | dict):
        return typed(_clean(json.dumps(value, ensure_ascii=False, default=str)), value)
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return typed(str(value) if isinstance(value, bool) else _spelt(value), value)
    if isinstance(value, datetime.date | datetime.time):
        return typed(str(value).removesuffix(MIDNIGHT), value)  # A workbook's days are midnights.
    return str(value)


def _spelt(number: float) -> str:
    """Without a final ".0": a column of whole numbers with a gap in it is saved as floats."""
    return "" if number != number else str(number or abs(number)).removesuffix(".0")


class Values(Sequence[str]):
    """A column that stays an array. Its cells are spelt when asked for, in the `form` if it has one.

    The form "s" is for texts, which a pandas index holds in a fraction of the memory of a list.
    """

    def __init__(self, array: Any, form: str | None = None) -> None:
        self.array, self.form = array, form

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[str]:
        parts = (self[start : start + BATCH_ROWS] for start in range(0, len(self), BATCH_ROWS))
        cells = (own.texts() if self.form == "s" else map(self._cell, own.array.tolist()) for own in parts)
        return chain.from_iterable(cells)

    def __getitem__(self, rows: Any) -> Any:
        taken = self.array[rows]
        return Values(taken, self.form) if np.ndim(taken) else self._cell(taken)

    def texts(self) -> list[str]:
        """The cells as plain strings, which are several times quicker to make than `Typed` ones."""
        array, kind = self.array, self.array.dtype.kind
        if self.form == "s":
            return list(np.asarray(array).tolist())
        if self.form is not None or kind in "biu":
            return [format(number, self.form or "") for number in array.tolist()]
        if kind == "f":
            return [_spelt(number) for number in array.tolist()]
        if kind == "M" and not array.microsecond.any():
            return [date.removesuffix(MIDNIGHT) for date in np.asarray(array.astype(str))]
        return list(self)

    def _cell(self, value: Any) -> str:
        return as_cell(value) if self.form in (None, "s") else typed(format(value, self.form), value)


def rounded(numbers: Any, form: str) -> Values:
    """A column that prints its numbers in this format, and keeps them whole for JSON and frames."""
    return Values(np.asarray(numbers), form)


def array_of(cells: Sequence[str], kinds: str) -> Any:
    """The column's own array, if it has one of these NumPy kinds. Otherwise None."""
    return cells.array if isinstance(cells, Values) and cells.array.dtype.kind in kinds else None


def values_of(cells: Sequence[str]) -> Any:
    """A column's own values, for a frame."""
    return cells.array if isinstance(cells, Values) else list(map(value_of, cells))


def take(cells: Sequence[str], rows: Integers) -> Sequence[str]:
    return cells[rows] if isinstance(cells, Values) else [cells[row] for row in rows.tolist()]


@lru_cache(maxsize=8)
def differ_in_spelling(names: tuple[Any, ...]) -> bool:
    """Whether two of these are told apart by their spelling alone."""
    return len({spelling_key(str(name)) for name in names}) < len(names)


def spelling_key(name: str) -> str:
    """The same for names that differ only in letter case, spaces, brackets, or a final "." or ".0"."""
    name = re.sub(r"^(-?\d+)\.0$", r"\1", name)
    words = unicodedata.normalize("NFKC", name).casefold().rstrip(".").strip("[]").split()
    return (" " if sum(map(str.isdigit, words)) > 1 else "").join(words) or name


def undressed(text: str) -> str:
    """The same for near copies of a text, such as a reply or a forward."""
    return DRESSING.sub("", text.casefold()) or text


def _clean(text: str) -> str:
    """As the text of a CSV file would be. JSON can spell half of a character, which becomes a "?"."""
    text = text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text.replace("\0", "")).strip()
