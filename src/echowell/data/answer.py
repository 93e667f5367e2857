"""The one way out: a model's answer, as a frame, as JSON, or written as CSV, JSON Lines or a workbook."""

import csv
import datetime
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ClassVar, NamedTuple

from echowell.data.cells import BATCH_ROWS, Values, value_of, values_of
from echowell.data.containers import MOST_SHEET_ROWS
from echowell.data.escaping import no_formulas, no_sequences, printable
from echowell.errors import EchowellError, require
from echowell.runtime.files import Kind, open_atomically

if TYPE_CHECKING:
    import pandas as pd

LONGEST_SHEET_CELL = 32_767
# A spreadsheet keeps 15 digits, and would round a longer id.
LARGEST_SHEET_NUMBER = 10**15
# What XML cannot hold, and what would be mistaken for the workbook's spelling of it.
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

UNWRITTEN_SUFFIXES = (".parquet", ".xls", ".ods", ".gz", ".zip", ".esn")


class Part(NamedTuple):
    """Some rows of an answer."""

    names: list[str]
    columns: list[Sequence[str]]
    lists: dict[str, Any] | None = None
    """The same rows as `Answer.json` gives them, each as a list or an array."""


@dataclass(frozen=True)
class Curve:
    """One series to draw, on a scale of its own.

    Attributes:
        times: Dates or numbers, for the values and then for the forecast.
        values: What was observed, with NaN for a gap.
        forecast: Nothing, or the forecast, or the forecast and its lower and upper limits.
        spans: Stretches to mark: the first step, the last step, and a label. An episode's label is "alarm"
            on a channel that is to blame, and "" on the others.
        threshold: The level above which a value is an alarm.
        parts: What the forecast is the sum of, by name, if it was explained.
    """

    name: str
    times: Any
    values: Any
    forecast: Sequence[Any] = ()
    spans: Sequence[tuple[int, int, str]] = ()
    threshold: float | None = None
    parts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Answer:
    """What `answer` gives: a table with the user's own ids, dates and names.

    Attributes:
        curves: Gives a list of the series to draw, each with its `name`, `times` and `values`.
    """

    TABLE_SUFFIXES: ClassVar = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")

    _parts: Iterable[Part]
    _facts: Callable[[], dict[str, Any]] = dict
    _delimiter: str | None = None
    """The input's own, if it had one."""
    _is_bare: bool = False
    """Whether it is printed as one prediction a line."""
    curves: Callable[[], list[Curve]] = field(default=list)
    _is_sheet: bool = False
    """Whether a person is to fill it in."""
    _finish: Callable[[], None] | None = None
    """Is called when printing ends, even by an error or a signal."""

    def frame(self) -> "pd.DataFrame":
        """The table, with numbers and dates in full."""
        import pandas as pd

        parts = (zip(part.names, map(values_of, part.columns), strict=True) for part in self._parts)
        return pd.concat([pd.DataFrame(dict(columns)) for columns in parts], ignore_index=True)

    def rows(self) -> Iterator[Sequence[str]]:
        """The columns' names and then each row, as they are printed."""
        return chain.from_iterable(zip(*columns, strict=True) for columns in self._batches())

    def records(self) -> Iterator[dict[str, Any]]:
        """A dictionary of plain values for each row. Dates are text."""
        names = next(rows := self.rows())
        return (dict(zip(names, map(_for_json, row), strict=True)) for row in rows)

    def json(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        lists: dict[str, list[Any]] = {}
        for part in self._parts:
            for key, items in (part.lists or {}).items():
                lists.setdefault(key, []).extend(items if isinstance(items, list) else items.tolist())
        return lists | self._facts()

    def csv(self) -> str:
        """The table as the command line prints it. No cell is a formula to a spreadsheet."""
        if self._is_bare:
            return _delimited([[printable(row[0]) for row in islice(self.rows(), 1, None)]], ",")
        return no_sequences("".join(self._texts("")))

    def write(
        self, path: str | os.PathLike[str] | None = None, *, as_json: bool = False, overwrite: bool = False
    ) -> None:
        """Write a .csv, .tsv, .xlsx, .jsonl or .json file, whole or not at all. Without a path, print it.

        Only with `overwrite` does it replace a file of another kind, or a labelling sheet.
        """
        suffix = self.format_of(path, as_json)
        if not path:
            try:
                for text in self._texts(suffix):
                    print(no_sequences(text), end="", flush=True)
            finally:
                if self._finish:
                    self._finish()
            return
        kind: Kind = "workbook" if suffix == ".xlsx" else "text file"
        kind = "labelling sheet" if self._is_sheet else kind
        with open_atomically(path, None if overwrite else kind) as file:
            if suffix == ".xlsx":
                _write_workbook(file, self.rows())
            else:
                file.writelines(text.encode(errors="replace") for text in self._texts(suffix))

    @classmethod
    def format_of(cls, path: str | os.PathLike[str] | None, as_json: bool = False) -> str:
        """The suffix of the format that `write` would use. Raises `EchowellError` if it has none."""
        suffix = Path(path).suffix.lower() if path else ""
        if suffix in UNWRITTEN_SUFFIXES:
            raise EchowellError(f"cannot write {path}: name a .csv, .tsv, .xlsx, .jsonl or .json file")
        if as_json and suffix in cls.TABLE_SUFFIXES:
            raise EchowellError(f"--json writes one JSON object, and {path} names another format: drop one")
        return ".json" if as_json else suffix

    def __repr__(self) -> str:
        is_made = isinstance(self._parts, list)
        return repr(self.frame()) if is_made else "an answer that is made as it is written"

    def _batches(self) -> Iterator[list[Sequence[str]]]:
        """The columns of the header, and then of a few thousand rows at a time."""
        for number, part in enumerate(self._parts):
            if not number:
                yield [[name] for name in part.names]
            for start in range(0, len(part.columns[0]), BATCH_ROWS):
                yield [column[start : start + BATCH_ROWS] for column in part.columns]

    def _texts(self, suffix: str) -> Iterable[str]:
        if suffix == ".json":
            return [as_json(self.json(), 2), "\n"]
        if suffix in (".jsonl", ".ndjson"):
            return (json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in self.records())
        if self._is_bare and suffix not in self.TABLE_SUFFIXES:
            batches = islice(self._batches(), 1, None)
            return ("".join(printable(cell) + "\n" for cell in columns[0]) for columns in batches)
        own = self._delimiter or ","
        delimiter = {".tsv": "\t", ".csv": ";" if own == ";" else ","}.get(suffix, own)
        return (_delimited(columns, delimiter) for columns in self._batches())


def as_json(value: Any, indent: int | None = None) -> str:
    """With an array as a list, and a date as its text."""
    return json.dumps(
        value, indent=indent, default=lambda own: own.tolist() if hasattr(own, "tolist") else str(own)
    )


def _delimited(columns: list[Sequence[str]], delimiter: str) -> str:
    texts = (no_formulas(cells.texts() if isinstance(cells, Values) else cells) for cells in columns)
    rows = list(zip(*texts, strict=True))
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _for_json(cell: str) -> Any:
    return str(cell) if isinstance(value_of(cell), datetime.date | datetime.time) else value_of(cell)


def _write_workbook(file: IO[bytes], rows: Iterable[Sequence[str]]) -> None:
    book = require("openpyxl", extra="tables", purpose="writing an Excel workbook").Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    try:
        for number, row in enumerate(rows, 1):
            if number > MOST_SHEET_ROWS:
                raise EchowellError(f"a sheet holds {MOST_SHEET_ROWS:,} rows at most: write a .csv file")
            sheet.append([_sheet_cell(sheet, cell) for cell in row])
    finally:
        book.save(file)  # Nothing else closes and removes openpyxl's own temporary file.


def _sheet_cell(sheet: Any, cell: str) -> Any:
    from openpyxl.cell import WriteOnlyCell

    value = value_of(cell)
    if not cell or (isinstance(value, int | float) and abs(value) < LARGEST_SHEET_NUMBER):
        return value if cell else None
    if isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None):
        return value.date() if isinstance(value, datetime.datetime) and " " not in cell else value
    text = NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", cell)
    if len(text) > LONGEST_SHEET_CELL:
        raise EchowellError(f"a cell has over Excel's {LONGEST_SHEET_CELL:,} characters: write a .csv file")
    written = WriteOnlyCell(sheet, text)
    written.data_type = "s"  # Left to itself, openpyxl makes a formula of whatever begins with "=".
    return written
