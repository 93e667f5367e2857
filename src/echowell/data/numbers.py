"""Numbers as people and spreadsheets write them, with the decimal mark settled from whole columns."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from statistics import mode

import numpy as np
from numpy.typing import ArrayLike, NDArray

from echowell.data.source import Source, quote
from echowell.data.table import Table

MARKS = (".", ",")
# Interpolation takes differences, and those must be finite too.
LARGEST = sys.float_info.max / 2
MISSING = {"", "?", "-", "--", ".", "..", "***", "na", "n/a", "nan", "null", "none", "#n/a", "<na>"}
DRESSED_NUMBER = re.compile(
    r"(?:[<>≤≥]=?)?(?P<before>[-+($€£¥₹ ]*+)(?P<digits>[\d.,](?:[\d.,' ]*[\d.,])?+(?:[eE][-+]?\d+)?)"
    r"(?P<after> ?[-)]?(?: ?(?:[^\W\d_]|[$€£¥₹%°])[^\d\s)]*)?\)?)"
)
# Thousands come in threes, or in India in twos before the last three.
DIGITS = {
    mark: rf"(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}(?:[{other}' ]\d\d\d?)*[{other}' ]\d{{3}}|\d*)"
    rf"(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    for mark, other in zip(MARKS, reversed(MARKS), strict=True)
}
TO_PYTHON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
TO_SHAPE = str.maketrans("23456789", "11111111")
TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
BOUND = re.compile(r"[<>≤≥][^>]*$")
NINES = re.compile(r"(?:-99|-?999)9*(?:\.9+)?|99\.9+")

Numbers = NDArray[np.float64]


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return any(parse_number(cell, mark) for mark in MARKS)


def read_numbers(table: Table, columns: Sequence[int], decimal: str | None, codes: Sequence[str]) -> Numbers:
    """The columns as (rows, columns), with NaN for missing values and for numbers that are among `codes`."""
    readings = {column: _readings(table, column, (decimal,) if decimal else MARKS) for column in columns}
    proven = {mark for by_mark in readings.values() if len(by_mark) == 1 for mark in by_mark}
    numbers = np.column_stack([_choose(table, column, readings[column], proven) for column in columns])
    parsed = (parse_number(code, decimal or ".") for code in codes)
    numbers[np.isin(numbers, [value for value, _ in filter(None, parsed)])] = np.nan
    for column, values in zip(columns, numbers.T, strict=True):
        advice = f"pass --missing {{}} for {quote(table.names[column])}"
        warn_of_codes(table.source, values, table.lines, advice)
    return numbers


def warn_of_codes(source: Source, values: Numbers, lines: ArrayLike, fix: str) -> None:
    """Warn of a value made of nines, such as -999, that is further from the others than they spread.

    `lines` has one line for each value, and `fix` has "{}" where the value goes.
    """
    for code in {np.fmin.reduce(values), np.fmax.reduce(values)}:
        rest, text = values[(values != code) & ~np.isnan(values)], f"{code:.15g}"
        if NINES.fullmatch(text) and len(rest) > 1 and np.abs(rest - code).min() > np.ptp(rest):
            rule = f"{text} is far from all other values; if it means missing, {fix.replace('{}', text, 1)}"
            source.warn(rule, np.unique(np.asarray(lines)[values == code]).tolist())


def interpolate(numbers: Numbers, steps: NDArray[np.int64]) -> Numbers:
    """A row for every step, with straight lines across NaN and across gaps in the rows' `steps`."""
    every, pairs = np.arange(steps[0], steps[-1] + 1), zip(numbers.T, ~np.isnan(numbers.T), strict=True)
    return np.column_stack([np.interp(every, steps[known], column[known]) for column, known in pairs])


def parse_number(cell: str, mark: str) -> tuple[float, str] | None:
    """The value and its unit, such as (-1200.5, "$") for "($1,200.50)"."""
    match = DRESSED_NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).translate(TYPOGRAPHY))
    if not match or not re.fullmatch(DIGITS[mark], match["digits"]):
        return None
    dress = match["before"] + match["after"]
    signs = "".join(character for character in dress if character in "+-()")
    value = float(match["digits"].translate(TO_PYTHON[mark]))
    if signs not in ("", "+", "-", "()") or value > LARGEST:
        return None
    return -value if signs in ("-", "()") else value, dress.strip("+-() ")


def _readings(table: Table, column: int, marks: Sequence[str]) -> dict[str, Numbers]:
    """The column's values under each mark that suits all of its cells."""
    cells = table.columns[column]
    # Bare numbers have few shapes, such as 11.1, so they are checked and converted by whole columns.
    text = "\0".join([cell if len(cell) > 4 or not is_missing(cell) else "nan" for cell in cells])
    shapes = set(re.sub(r"0(?<=\d0)", "1", text).translate(TO_SHAPE).split("\0")) - {"nan"}
    bare = [mark for mark in marks if all(re.fullmatch(f"-?{DIGITS[mark]}", shape) for shape in shapes)]
    readings = {mark: np.array(text.translate(TO_PYTHON[mark]).split("\0"), float) for mark in bare}
    if readings and not any((np.abs(values) > LARGEST).any() for values in readings.values()):
        return readings
    distinct, readings, misfits = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)], {}, []
    for mark in marks:
        parsed = {cell: number for cell in distinct if (number := parse_number(cell, mark))}
        # "12k" among plain numbers, or grams among kilograms, would be off by a factor.
        usual = mode([parsed[cell][1] for cell in cells if cell in parsed] or [""])
        values = {cell: value for cell, (value, unit) in parsed.items() if unit == usual}
        misfits.append([cell for cell in distinct if cell not in values])
        if not misfits[-1]:
            readings[mark] = np.array([values.get(cell, np.nan) for cell in cells])
    name = quote(table.names[column])
    if not readings:
        cell = min(misfits, key=len)[0]
        problem = "has another unit or decimal mark than the rest" if is_number(cell) else "is not a number"
        problem += ". Correct it, or pass it to --missing if it stands for a missing value."
        raise table.source.error(f"{quote(cell)} in column {name} {problem}", table.lines[cells.index(cell)])
    bounds = [line for line, cell in zip(table.lines, cells, strict=True) if BOUND.match(cell)]
    table.source.warn(f"bounds in column {name} were read as values, so that <5 is 5", bounds)
    return readings


def _choose(table: Table, column: int, readings: dict[str, Numbers], proven: set[str]) -> Numbers:
    """The one reading of a column. `proven` are the marks that other columns leave no doubt about."""
    if len(readings) == 1:
        return next(iter(readings.values()))
    cells, point, comma = table.columns[column], readings["."], readings[","]
    doubtful = np.flatnonzero((point != comma) & ~np.isnan(point))
    # A workbook's or Parquet file's own numbers, which are `Typed` cells, always have a point.
    if not doubtful.size or hasattr(cells[row := doubtful[0]], "value"):
        return point
    if len(proven) == 1:
        return readings[next(iter(proven))]
    # This is what "%.3f" writes, and those who group with points separate cells with semicolons.
    if table.delimiter == "," and all("." in cell or is_missing(cell) for cell in cells):
        return point
    raise table.source.error(
        f"{quote(cells[row])} in column {quote(table.names[column])} may be {point[row]:g} or "
        f"{comma[row]:g}. Pass --decimal . for the first or --decimal , for the second.",
        table.lines[row],
    )
