"""Rows under a header, with columns found by name or by number."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from echowell.arrays import Integers
from echowell.data.cells import take
from echowell.data.delimited import Row, name_key
from echowell.data.schema import Role, Schema, Settings
from echowell.data.source import Source, quote, some
from echowell.errors import EchowellError

# How far down a header is looked for, below titles and export details.
MOST_TITLE_ROWS = 30
# Names of columns that only tell rows apart, as keys.
COUNTER_NAMES = {"id", "idx", "index", "row", "no", "no.", "nr", "#", "unnamed: 0", "index level 0"}


@dataclass(frozen=True)
class Table:
    """Columns of equal length. One without a name is named by its number, counted from 1."""

    source: Source
    names: list[str]
    columns: list[Sequence[str]]
    lines: Integers
    delimiter: str | None = ","
    """The one to write it back with. None for lines of text, which have no columns of their own."""

    @staticmethod
    def of_rows(source: Source, names: list[str], rows: list[Row], delimiter: str | None = ",") -> "Table":
        """The table of rows that each have a cell for every name."""
        lines, cells = [row.line for row in rows], list(chain.from_iterable(row.cells for row in rows))
        columns: list[Sequence[str]] = [cells[at :: len(names)] for at in range(len(names))]
        return Table(source, names, columns, np.array(lines, int), delimiter)

    @property
    def options(self) -> Settings:
        return self.source.options

    @property
    def schema(self) -> Schema:
        """That of the model for which the table is read."""
        return self.options.schema

    def named(self, columns: Sequence[int]) -> list[str]:
        return [self.names[at] for at in columns]

    def cite(self, *columns: int) -> str:
        """For a message: "column 'year' + 'month'"."""
        return "column " + " + ".join(quote(self.names[at]) for at in columns)

    def error(self, problem: str, row: int | np.integer | None = None) -> EchowellError:
        return self.source.error(problem, None if row is None else self.lines[row])

    def bad_cell(self, column: int, row: int | np.integer, problem: str) -> EchowellError:
        return self.error(f"{quote(self.columns[column][int(row)])} in {self.cite(column)} {problem}", row)

    def find(self, name: str) -> int | None:
        """The index of the column of that name, if there is one. An exact match wins."""
        matches = [at for at, own in enumerate(self.names) if own == name]
        matches = matches or [at for at, own in enumerate(self.names) if name_key(own) == name_key(name)]
        if len(matches) > 1:
            problem = f"columns {' and '.join(str(at + 1) for at in matches)} are each named {quote(name)}"
            raise self.error(f"{problem}. Rename one, or give its number.")
        return matches[0] if matches else None

    def require(self, column: str) -> int:
        """The index of a column that the user gave by name or by number."""
        if (index := self._locate(column)) is None:
            raise self.error(f"there is no column {quote(column)}. Choose among {self.listing()}.")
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
            raise self.error(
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
                raise self.error(f"{self.cite(index)} is given twice. Give it one role.")
        return found

    def take(self, rows: Integers) -> "Table":
        """The table of the rows with those indices."""
        return replace(self, columns=[take(column, rows) for column in self.columns], lines=self.lines[rows])

    def only(self, is_kept: Sequence[bool], rule: str) -> "Table":
        """The table of the marked rows. The others, unless they are empty, give the warning `rule`."""
        lost = np.flatnonzero(np.logical_not(is_kept)).tolist()
        self.source.warn(rule, [self.lines[row] for row in lost if any(own[row] for own in self.columns)])
        return self.take(np.flatnonzero(is_kept)) if lost else self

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


def fill_table(source: Source, header: Row | None, first: Row, body: list[Row]) -> Table:
    """Rows as wide as the header, or else as the `first` row. Short ones are padded, long ones refused."""
    top, width = header or first, len((header or first).cells)
    if header and (repeats := [row.line for row in body if row.cells == header.cells]):
        source.warn("repeats of the header were skipped", repeats)
        body = [row for row in body if row.cells != header.cells]
    for line, cells in (row for row in body if len(row.cells) != width):
        if any(cells[width:]):
            problem = f"{len(cells)} cells, where {source.unit} {top.line} has {width}"
            fix = "Put quotes around any cell that holds the delimiter."
            raise source.error(f"{problem}; the last is {quote(cells[-1])}. {fix}", line)
        cells[:] = cells[:width] + [""] * (width - len(cells))
    names = [name if header and name else str(number) for number, name in enumerate(top.cells, 1)]
    return Table.of_rows(source, names, body)
