"""Rows under a header, with columns found by name or by number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from echowell.data.delimited import Row, name_key
from echowell.data.source import Source, quote

# How far down a header is looked for, below titles and export details.
MOST_TITLE_ROWS = 30
COLUMNS_LISTED = 20
NO_DATA = "there is a header but no data"
# Names of columns that only tell rows apart, as keys.
COUNTER_NAMES = frozenset(
    {"id", "idx", "index", "row", "no", "no.", "nr", "#", "unnamed: 0", "index level 0"}
)
Rows = dict[int, list[str]]


@dataclass(frozen=True)
class Table:
    """Columns of equal length. One without a name is named by its number, counted from 1."""

    source: Source
    names: list[str]
    columns: list[list[str]]
    lines: list[int]
    delimiter: str | None = ","
    """The one to write it back with. None for lines of text, which have no columns of their own."""

    @staticmethod
    def of_rows(source: Source, names: list[str], rows: Rows, delimiter: str | None = ",") -> "Table":
        """The table of rows, by their lines, that each have a cell for every name."""
        columns = [[cells[index] for cells in rows.values()] for index in range(len(names))]
        return Table(source, names, columns, list(rows), delimiter)

    @staticmethod
    def joined(parts: Sequence["Table"]) -> "Table":
        columns = [list(chain(*pieces)) for pieces in zip(*(part.columns for part in parts), strict=True)]
        return replace(parts[0], columns=columns, lines=[line for part in parts for line in part.lines])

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

    def take(self, rows: Sequence[int]) -> "Table":
        """The table of the rows with those indices."""
        columns = [[column[row] for row in rows] for column in self.columns]
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows])

    def only(self, is_kept: list[bool], rule: str) -> "Table":
        """The table of the marked rows. The others, unless they are empty, give the warning `rule`."""
        lost = (row for row, kept in enumerate(is_kept) if not kept)
        self.source.warn(rule, [self.lines[row] for row in lost if any(own[row] for own in self.columns)])
        return self if all(is_kept) else self.take([row for row, kept in enumerate(is_kept) if kept])

    def listing(self) -> str:
        """The columns' names, for a message."""
        more = ", ..." if len(self.names) > COLUMNS_LISTED else ""
        return ", ".join(map(quote, self.names[:COLUMNS_LISTED])) + more


def build_table(source: Source, header: Row | None, body: Sequence[Row]) -> Table:
    """A whole file's table, less empty columns at the right."""
    if not body or (header and all(row.cells == header.cells for row in body)):
        raise source.no_rows(NO_DATA)
    table = fill_table(source, header or body[0], body, has_header=header is not None)
    while len(table.names) > 1 and table.names[-1] == str(len(table.names)) and not any(table.columns[-1]):
        del table.names[-1], table.columns[-1]
    return table


def fill_table(source: Source, top: Row, body: Sequence[Row], *, has_header: bool) -> Table:
    """Rows as wide as `top`, the header or else the first row. Short ones are padded, long ones refused."""
    width = len(top.cells)
    if has_header and (repeats := [row.line for row in body if row.cells == top.cells]):
        source.warn("repeats of the header were skipped", repeats)
        body = [row for row in body if row.cells != top.cells]
    rows = {row.line: row.cells if len(row.cells) == width else _fit(source, top, row) for row in body}
    names = [(has_header and name) or str(number) for number, name in enumerate(top.cells, 1)]
    return Table.of_rows(source, names, rows)


def _fit(source: Source, top: Row, row: Row) -> list[str]:
    width = len(top.cells)
    if any(row.cells[width:]):
        raise source.error(
            f"{len(row.cells)} cells, where {source.unit} {top.line} has {width}; the last is "
            f"{quote(row.cells[-1])}. Put quotes around any cell that holds the delimiter.",
            row.line,
        )
    return row.cells[:width] + [""] * (width - len(row.cells))
