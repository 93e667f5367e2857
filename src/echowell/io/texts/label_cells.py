"""Read the cells of labels and weights, and notice labels that look like slips of the pen."""

import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

from echowell.errors import EchowellWarning
from echowell.io.source import LINES_NAMED, quote
from echowell.io.table import Table
from echowell.io.texts.cells import Typed, as_cell

Label = str | tuple[str, ...]

# More spellings than this are a column of ids, and would fill the memory.
MOST_SPELLINGS = 100_000
QUOTED_ITEM = re.compile(r"""'([^'\\]*)'|"([^"\\]*)\"""")
# A list as pandas saves one in a CSV file.
WRITTEN_LIST = re.compile(rf"\[\s*(?:(?:{QUOTED_ITEM.pattern}),?\s*)*\]")
# A comma before three digits may as well mark thousands.
DECIMAL_COMMA = re.compile(r"(?<=^0),|,(?!\d{3}$)")


def read_labels(table: Table, column: int, separator: str | None) -> list[Label | None]:
    """None for an empty cell. An empty list is a row to which no label applies."""
    cells, labels = table.columns[column], dict[str, Label | None]()
    for cell in dict.fromkeys(cells):
        try:
            labels[cell] = _label(cell, separator)
        except ValueError as error:
            raise table.source.error(f"{quote(cell)} {error}", table.lines[cells.index(cell)]) from None
    return [labels[cell] for cell in cells]


def _label(cell: str, separator: str | None) -> Label | None:
    value = cell.value if isinstance(cell, Typed) else None
    if isinstance(value, dict) or (isinstance(value, list) and {*map(type, value)} & {list, dict}):
        raise ValueError("is neither a label nor a list of labels. Pass another --label-column.")
    if isinstance(value, list):
        items = [str(as_cell(item)) for item in value]
        if len(items) > len(set(items)) and set(items) <= {"0", "1", "False", "True"}:
            raise ValueError("marks labels by their places. List the names of those that apply.")
    elif WRITTEN_LIST.fullmatch(cell):
        items = [single or double for single, double in QUOTED_ITEM.findall(cell)]
    elif separator and cell:
        items = cell.split(separator)
    else:
        return str(cell) or None
    return tuple(dict.fromkeys(filter(None, map(str.strip, items))))


def read_weight(table: Table, column: int, row: int) -> float:
    cell = table.columns[column][row]
    try:
        weight = float(DECIMAL_COMMA.sub(".", cell))
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise table.source.error(
            f"{quote(cell)} in column {quote(table.names[column])} is not a weight. "
            "Write a number that is 0 or more, such as 1.5.",
            table.lines[row],
        )
    return weight


class Spellings:
    """How often each label occurs in a stream, and where it first does."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._places: dict[str, tuple[str, str]] = {}

    def add(self, table: Table, labels: Sequence[Label | None]) -> None:
        if len(self._counts) > MOST_SPELLINGS:
            return
        first_lines = dict(zip(reversed(labels), reversed(table.lines), strict=True))
        for label, count in Counter(labels).items():
            for name in (label,) if isinstance(label, str) else label or ():
                self._counts[name] += count
                self._places.setdefault(
                    name, (table.source.name, f"{table.source.unit} {first_lines[label]}")
                )

    def warn_of_slips(self) -> None:
        by_file: dict[str, list[str]] = {}
        for spelling, usual in self._slips():
            file, place = self._places[spelling]
            by_file.setdefault(file, []).append(f"{quote(spelling)} and {quote(usual)} ({place})")
        for file, slips in by_file.items():
            more = f"; and {len(slips) - LINES_NAMED:,} more" if len(slips) > LINES_NAMED else ""
            listing = "; ".join(slips[:LINES_NAMED]) + more
            message = f"{file}: labels that differ only in spelling were kept apart: {listing}."
            warnings.warn(message, EchowellWarning, stacklevel=2)

    def _slips(self) -> Iterator[tuple[str, str]]:
        commonest: dict[str, str] = {}
        for spelling, _ in self._counts.most_common():
            key = "".join(unicodedata.normalize("NFKC", spelling).casefold().split()).rstrip(".")
            if (usual := commonest.setdefault(key, spelling)) != spelling:
                yield spelling, usual
