"""Numbers as people and spreadsheets write them, with the decimal mark settled from whole columns."""

import math
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from echowell.io.source import quote
from echowell.io.table import Table

DecimalMark = Literal[".", ","]
MARKS: tuple[DecimalMark, ...] = (".", ",")

# Interpolation takes differences, and those must be finite too.
LARGEST = sys.float_info.max / 2
MISSING = frozenset({"", "?", "-", "--", ".", "..", "na", "n/a", "nan", "null", "none", "#n/a", "<na>"})
DRESSED_NUMBER = re.compile(
    r"(?P<before>[-+($€£¥₹ ]*+)(?P<digits>[\d.,](?:[\d.,' ]*[\d.,])?+(?:[eE][-+]?\d+)?)"
    r"(?P<after> ?[-)]?(?: ?(?:[^\W\d_]|[$€£¥₹%°])[^\d\s)]*)?\)?)"
)
# Thousands come in threes, or in India in twos before the last three.
DIGITS = {
    mark: re.compile(
        rf"(?:[1-9]\d{{0,2}}(?:[{other}' ]\d\d\d?)*[{other}' ]\d{{3}}|\d*)(?:[{mark}]\d*)?(?:[eE].+)?"
    )
    for mark, other in zip(MARKS, reversed(MARKS), strict=True)
}
TYPOGRAPHY = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
)


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return any(_parse(cell, mark) for mark in MARKS)


def read_numbers(
    table: Table, columns: Sequence[int], decimal: DecimalMark | None, comma_separated: bool
) -> NDArray[np.float64]:
    """The columns as (rows, columns), with NaN for missing values."""
    readings = {column: _readings(table, column, (decimal,) if decimal else MARKS) for column in columns}
    proven = {mark for by_mark in readings.values() if len(by_mark) == 1 for mark in by_mark}
    chosen = [_choose(table, column, readings[column], proven, comma_separated) for column in columns]
    return np.column_stack(chosen)


def _parse(cell: str, mark: DecimalMark) -> tuple[float, str] | None:
    """The value and its unit, such as (-1200.5, "$") for "($1,200.50)"."""
    match = DRESSED_NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).translate(TYPOGRAPHY))
    if not match or not DIGITS[mark].fullmatch(match["digits"]):
        return None
    dress = match["before"] + match["after"]
    signs = "".join(character for character in dress if character in "+-()")
    try:
        value = float(re.sub(rf"[^\deE+\-{mark}]", "", match["digits"]).replace(mark, "."))
    except ValueError:
        return None
    if signs not in ("", "+", "-", "()") or value > LARGEST:
        return None
    return -value if signs in ("-", "()") else value, dress.strip("+-() ")


def _readings(
    table: Table, column: int, marks: Sequence[DecimalMark]
) -> dict[DecimalMark, NDArray[np.float64]]:
    """The column's values under each mark that suits all of its cells."""
    cells = table.columns[column]
    distinct = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
    readings = {}
    misfits = {}
    for mark in marks:
        parsed = {cell: number for cell in distinct if (number := _parse(cell, mark))}
        units = Counter(parsed[cell][1] for cell in cells if cell in parsed)
        # "12k" among plain numbers, or grams among kilograms, would be off by a factor.
        values = {
            cell: value for cell, (value, unit) in parsed.items() if unit == max(units, key=units.__getitem__)
        }
        misfits[mark] = [cell for cell in distinct if cell not in values]
        if not misfits[mark]:
            readings[mark] = np.array([values.get(cell, math.nan) for cell in cells])
    if not readings:
        misfit = min(misfits.values(), key=len)[0]
        problem = "has another unit or decimal mark than the rest" if is_number(misfit) else "is not a number"
        raise table.source.error(
            f"{quote(misfit)} in column {quote(table.names[column])} {problem}. "
            "Correct it, or leave the cell empty if the value is missing.",
            table.lines[cells.index(misfit)],
        )
    return readings


def _choose(
    table: Table,
    column: int,
    readings: dict[DecimalMark, NDArray[np.float64]],
    proven: set[DecimalMark],
    comma_separated: bool,
) -> NDArray[np.float64]:
    """The one reading of a column. `proven` are the marks that other columns leave no doubt about."""
    if len(readings) == 1:
        return next(iter(readings.values()))
    point, comma = readings["."], readings[","]
    doubtful = np.flatnonzero((point != comma) & ~np.isnan(point))
    if not doubtful.size:
        return point
    if len(proven) == 1:
        return readings[next(iter(proven))]
    cells = table.columns[column]
    # This is what "%.3f" writes, and those who group with points separate cells with semicolons.
    if comma_separated and all("." in cell or is_missing(cell) for cell in cells):
        return point
    row = doubtful[0]
    raise table.source.error(
        f"{quote(cells[row])} in column {quote(table.names[column])} may be {point[row]:g} or "
        f"{comma[row]:g}. Pass --decimal . for the first or --decimal , for the second.",
        table.lines[row],
    )
