"""The names of a table's channels, so that pandas columns in another order are never read in silence."""

from collections.abc import Iterable
from typing import Any

from echowell.errors import EchowellError

Names = tuple[str, ...] | None


def agreed_names(name: str, tables: Iterable[Any], expected: Names = None) -> Names:
    """The column names that these tables share with each other and with `expected`.

    Arrays have none, and neither a single column nor pandas' default numbers can be mixed up.
    """
    for table in tables:
        names = tuple(getattr(table, "columns", ()))
        if len(names) < 2 or not all(isinstance(column, str) for column in names):
            continue
        expected = expected or names
        if names != expected:
            raise EchowellError(
                f"{name} must have the columns {list(expected)}, in that order; got {list(names)}"
            )
    return expected
