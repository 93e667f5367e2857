"""Rows under a header, with columns found by name or by number."""

from collections.abc import Sequence
from dataclasses import dataclass

from echowell.io.rows import Row, name_key
from echowell.io.source import Source, quote

# How far down a header is looked for, below titles and export details.
MOST_TITLE_ROWS = 30
COLUMNS_LISTED = 20
# Names of columns that only tell rows apart, as keys.
COUNTER_NAMES = frozenset({"id", "idx", "index", "row", "no", "no.", "nr", "#", "unnamed: 0"})


@dataclass(frozen=True)
class Table:
    """Columns of equal length. One without a name is named by its number, counted from 1."""

    source: Source
    names: list[str]
    columns: list[list[str]]
    lines: list[int]

    def find(self, name: str) -> int | None:
        """The index of the column of that name, if there is one. An exact match wins."""
        matches = [index for index, own in enumerate(self.names) if own == name] or [
            index for index, own in enumerate(self.names) if name_key(own) == name_key(name)
        ]
        if len(matches) > 1:
            numbers = " and ".join(str(index + 1) for index in matches)
            raise self.source.error(
                f"columns {numbers} are each named {quote(name)}. Rename one, or give its number."
            )
        return matches[0] if matches else None

    def require(self, column: str) -> int:
        """The index of a column that the user gave by name or by number."""
        index = self.find(column)
        if index is not None:
            return index
        if column in [str(number) for number in range(1, len(self.names) + 1)]:
            return int(column) - 1
        raise self.source.error(f"there is no column {quote(column)}. Choose among {self.listing()}.")

    def listing(self) -> str:
        """The columns' names, for a message."""
        more = ", ..." if len(self.names) > COLUMNS_LISTED else ""
        return ", ".join(map(quote, self.names[:COLUMNS_LISTED])) + more


def build_table(source: Source, header: Row | None, body: Sequence[Row]) -> Table:
    """Pad short rows, refuse long ones and leave out empty columns at the right."""
    if header:
        source.warn(
            "repeats of the header were skipped", [row.line for row in body if row.cells == header.cells]
        )
        body = [row for row in body if row.cells != header.cells]
    if not body:
        raise source.error("there is a header but no data. Add rows below it.")
    first = header or body[0]
    for row in body:
        if any(row.cells[len(first.cells) :]):
            raise source.error(
                f"{len(row.cells)} cells, where line {first.line} has {len(first.cells)}; the last is "
                f"{quote(row.cells[-1])}. Put quotes around any cell that holds the delimiter.",
                row.line,
            )
    names = list(header.cells) if header else [""] * len(first.cells)
    columns = [
        [row.cells[index] if index < len(row.cells) else "" for row in body] for index in range(len(names))
    ]
    while len(names) > 1 and not names[-1] and not any(columns[-1]):
        del names[-1], columns[-1]
    names = [name or str(number) for number, name in enumerate(names, 1)]
    return Table(source, names, columns, [row.line for row in body])
