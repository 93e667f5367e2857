"""Rows under a header, with columns found by name or by number."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from echowell.data.cells import take
from echowell.data.delimited import Row, name_key
from echowell.data.schema import Role, Schema
from echowell.data.settings import Settings
from echowell.data.source import Source, quote, some

# How far down a header is looked for, below titles and export details.
MOST_TITLE_ROWS = 30
NO_DATA = "there is a header but no data"
# Names of columns that only tell rows apart, as keys.
COUNTER_NAMES = frozenset(
    {"id", "idx", "index", "row", "no", "no.", "nr", "#", "unnamed: 0", "index level 0"}
)


@dataclass(frozen=True)
class Table:
    """Columns of equal length. One without a name is named by its number, counted from 1."""

    source: Source
    names: list[str]
    columns: list[Sequence[str]]
    lines: list[int]
    delimiter: str | None = ","
    """The one to write it back with. None for lines of text, which have no columns of their own."""

    @staticmethod
    def of_rows(
        source: Source, names: list[str], rows: dict[int, list[str]], delimiter: str | None = ","
    ) -> "Table":
        """The table of rows, by their lines, that each have a cell for every name."""
        columns = [[cells[index] for cells in rows.values()] for index in range(len(names))]
        return Table(source, names, [*columns], list(rows), delimiter)

    @property
    def options(self) -> Settings:
        return self.source.options

    @property
    def schema(self) -> Schema:
        """That of the model for which the table is read."""
        return self.options.schema

    def cite(self, *columns: int) -> str:
        """For a message: "column 'year' + 'month'"."""
        return "column " + " + ".join(quote(self.names[at]) for at in columns)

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
        if (index := self._locate(column)) is None:
            raise self.source.error(f"there is no column {quote(column)}. Choose among {self.listing()}.")
        return index

    def _locate(self, column: str) -> int | None:
        index, numbers = self.find(column), [str(number + 1) for number in range(len(self.names))]
        return numbers.index(column) if index is None and column in numbers else index

    def known(self, role: Role) -> list[int]:
        """The indices of those columns that have this role in the model's schema."""
        # A model of format 3 has its ids and inputs as the user gave them, which may be by number.
        find = self._locate if role in ("id", "input") else self.find
        return [at for at in map(find, self.schema.names(role)) if at is not None]

    def needed(self, role: Role) -> list[int]:
        """As `known`, but raises unless the table has them all."""
        names, found = self.schema.names(role), self.known(role)
        if len(found) < len(names):
            absent = next(name for name in names if self.find(name) is None)
            otherwise = {"value": ", or choose with --column", "input": ", or choose with --input-column"}
            raise self.source.error(
                f"the model reads the column {quote(absent)}, which is not among {self.listing()}. "
                f"Give the table the columns {some(map(quote, names))}{otherwise.get(role, '')}."
            )
        return found

    @property
    def has_header(self) -> bool:
        return self.names != [str(at + 1) for at in range(len(self.names))]

    def given(self, *settings: Sequence[str]) -> list[list[int]]:
        """The indices of the columns that each setting names. Raises if a column is named twice."""
        found = [list(map(self.require, names)) for names in settings]
        for index, count in Counter(chain(*found)).most_common(1):
            if count > 1:
                raise self.source.error(f"{self.cite(index)} is given twice. Give it one role.")
        return found

    def take(self, rows: Sequence[int]) -> "Table":
        """The table of the rows with those indices."""
        columns = [take(column, rows) for column in self.columns]
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows])

    def only(self, is_kept: list[bool], rule: str) -> "Table":
        """The table of the marked rows. The others, unless they are empty, give the warning `rule`."""
        lost = (row for row, kept in enumerate(is_kept) if not kept)
        self.source.warn(rule, [self.lines[row] for row in lost if any(own[row] for own in self.columns)])
        return self if all(is_kept) else self.take([row for row, kept in enumerate(is_kept) if kept])

    def listing(self) -> str:
        """The columns' names, for a message."""
        return some(map(quote, self.names))


def distinct(names: Sequence[str]) -> list[str]:
    """With a number after each name that came before, as in `sales_2`."""
    seen: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in seen:
            candidate = f"{name}_{(number := number + 1)}"
        seen[candidate] = None
    return list(seen)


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
