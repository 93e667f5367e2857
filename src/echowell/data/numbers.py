"""Numbers as people and spreadsheets write them, with the decimal mark settled from whole columns."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from echowell.arrays import Integers
from echowell.data.cells import array_of
from echowell.data.delimited import name_key
from echowell.data.schema import MARKS
from echowell.data.source import Source, quote
from echowell.data.table import Table

# A model takes differences, and those must be finite too.
LARGEST = sys.float_info.max / 2
DASHES = {"-", "--", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}"}
MISSING = DASHES | {"", "?", ".", "..", "***", "na", "n/a", "nan", "null", "none", "#n/a", "<na>"}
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
GROUPED = {mark: re.compile(rf"(?:(?:nan|[-+]?{digits})(?:\0|\Z))++") for mark, digits in DIGITS.items()}
TO_PYTHON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
BOUND = re.compile(r"[<>≤≥][^>]*$")
NINES = r"(?:-99|-?999)9*(?:\.9+)?|99\.9+|-999\.25"
# Also runs of other digits, the limits of 16 and 32 bits, and the huge fills of scientific formats.
CODE = re.compile(rf"{NINES}|-([678])\1\1+|-?3276[78]|65535|-?214748364[78]|4294967295|-?[\d.]+e\+[23]\d")
# How a spreadsheet's accounting format writes zero.
ACCOUNTING_ZERO = re.compile(r"(?<=[$€£¥₹]) *-$|^- *(?=[$€£¥₹]$)")
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t?ember|ober)?"
YEARLESS = re.compile(rf"\d\d?[- ]{MONTH}|{MONTH} \d\d?", re.IGNORECASE)
# Fewer doubtful cells or rows than this, or than this share of all, hardly change a result.
FEW, SMALL_SHARE = 3, 0.1
ZERO_OR_UNKNOWN = "Pass --absent 'zero' or --absent 'unknown' to say what they stand for"

Numbers = NDArray[np.float64]


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return any(parse_number(cell, mark) for mark in MARKS)


def is_truth(cell: str) -> bool:
    return cell.casefold() in TRUTH


class ReadNumbers(NamedTuple):
    values: Numbers
    """(rows, columns), with NaN for what is missing."""
    units: list[str]
    decimal: str | None
    """The decimal mark, if the numbers show it or it was given."""


def read_numbers(table: Table, columns: Sequence[int]) -> ReadNumbers:
    """The columns' numbers. True and yes are 1. Raises for another unit than the model was fitted on."""
    options = table.options
    marks = [options.decimal] if options.decimal else MARKS
    readings, units = zip(*(_readings(table, column, marks) for column in columns), strict=True)
    proven = {mark for by_mark in readings if len(by_mark) == 1 for mark in by_mark}
    chosen = [_choose(table, *each, proven) for each in zip(columns, readings, strict=True)]
    numbers = np.column_stack([values for values, _ in chosen])
    codes = (parse_number(code, options.decimal or ".") for code in options.missing)
    numbers[np.isin(numbers, [value for value, _ in filter(None, codes)])] = np.nan

    expected = {name_key(each.name): each.unit for each in options.schema.fields}
    for column, values, unit in zip(columns, numbers.T, units, strict=True):
        if units_differ(unit, usual := expected.get(name_key(table.names[column]), "")):
            problem = f"{table.cite(column)} is in {quote(unit)}, and the model was fitted on {quote(usual)}"
            raise table.error(f"{problem}. Convert it.", np.isnan(values).argmin())
        check_codes(table.source, values, table.lines, table.cite(column))
        if options.schema.kind == "Forecaster":
            _settle_dashes(table, column, values)
    used = {mark for _, mark in chosen if mark}
    return ReadNumbers(numbers, list(units), used.pop() if len(used) == 1 else options.decimal)


def units_differ(unit: str, other: str) -> bool:
    return bool(unit and other) and unit.casefold() != other.casefold()


def are_many(count: Any, total: Any) -> Any:
    """Whether so many doubtful cells or rows would change a result. Takes numbers or arrays."""
    return (count >= FEW) & (count > SMALL_SHARE * total)


def likely_codes(values: NDArray[Any]) -> list[float]:
    """The usual codes for missing, such as -999, that are far from the others or the only negative ones."""
    ends = np.fmin.reduce(values), np.fmax.reduce(values)
    codes = [end for end in ends if CODE.fullmatch(f"{end:.15g}")]
    if not codes or len(rest := values[~np.isin(values, codes) & ~np.isnan(values)]) < 2:
        return []
    if min(codes) > 0 and all(f"{price:.15g}".endswith("9") for price in np.unique(rest)):  # 499 and 999.
        return []
    gaps = {code: np.abs(rest - code).min() for code in codes}
    return [code for code in codes if code < 0 <= rest.min() or gaps[code] > max(np.ptp(rest), abs(code) / 2)]


def check_codes(source: Source, values: Numbers, lines: Integers, name: str) -> None:
    for code in () if "codes" in source.options.literal else likely_codes(values):
        found = np.unique(lines[values == code])
        fix = f"Pass --missing {code:.15g} if it is one, or --literal 'codes' if it is a real value"
        raise source.refuse(f"{code:.15g} in {name} looks like a code for missing", found, fix)


def _settle_dashes(table: Table, column: int, values: Numbers) -> None:
    """Set dashes to zero if the settings say so. Among amounts that are never 0, they may mean either."""
    cells, absent = table.columns[column], table.options.absent
    dashes = [row for row in np.flatnonzero(np.isnan(values)).tolist() if cells[row] in DASHES]
    if absent == "zero":
        values[dashes] = 0
    elif dashes and not absent and values.all() and not are_many(np.sum(values < 0), len(values)):
        problem = f"{table.cite(column)} has dashes and no zeros, and spreadsheets write zero as a dash"
        raise table.source.refuse(problem, table.lines[dashes], ZERO_OR_UNKNOWN)


def parse_number(cell: str, mark: str) -> tuple[float, str] | None:
    """The value and its unit, such as (-1200.5, "$") for "($1,200.50)"."""
    cell = ACCOUNTING_ZERO.sub("0", unicodedata.normalize("NFKC", cell).translate(TYPOGRAPHY))
    match = DRESSED_NUMBER.fullmatch(cell)
    if not match or YEARLESS.fullmatch(cell) or not re.fullmatch(DIGITS[mark], match["digits"]):
        return None
    dress = match["before"] + match["after"]
    signs = "".join(character for character in dress if character in "+-()")
    value = float(match["digits"].translate(TO_PYTHON[mark]))
    if signs not in ("", "+", "-", "()") or value > LARGEST:
        return None
    return -value if signs in ("-", "()") else value, dress.strip("+-() ")


def _plain(text: str) -> Numbers | None:
    """The values of bare numbers with decimal points, with NULs between them. NumPy reads those quickly."""
    with suppress(ValueError):
        values = np.array(text.split("\0"), float)
        return None if "_" in text or (np.abs(values) > LARGEST).any() else values
    return None


def _readings(table: Table, column: int, marks: Sequence[str]) -> tuple[dict[str, Numbers], str]:
    """The column's values under each mark that suits all of its cells, and its unit."""
    cells = table.columns[column]
    if (own := array_of(cells, "biuf")) is not None and not np.isinf(own).any():
        return dict.fromkeys(MARKS, own.astype(float)), ""
    text, unit = "\0".join([cell if len(cell) > 4 or not is_missing(cell) else "nan" for cell in cells]), ""
    for mark, other in zip(MARKS, reversed(MARKS), strict=True):
        if mark in marks and other not in text and (values := _plain(text.replace(",", "."))) is not None:
            if mark not in text:
                return dict.fromkeys(MARKS, values), ""
            # In a column such as 1.234 and 987, the mark may as well stand between the thousands.
            is_grouped = other in marks and GROUPED[other].fullmatch(text)
            grouped = _plain(text.replace(mark, "")) if is_grouped else None
            return {mark: values} | ({} if grouped is None else {other: grouped}), ""
    if all(is_truth(cell) or is_missing(cell) or cell in ("0", "1") for cell in cells):
        truths = TRUTH | {"0": 0.0, "1": 1.0}
        return dict.fromkeys(MARKS, np.array([truths.get(cell.casefold(), np.nan) for cell in cells])), ""

    distinct, readings, misfits = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)], {}, []
    for mark in marks:
        parsed = {cell: number for cell in distinct if (number := parse_number(cell, mark))}
        # "12k" among plain numbers, or grams among kilograms, would be off by a factor.
        usual = mode([parsed[cell][1] for cell in cells if cell in parsed] or [""])
        fitting = {cell: value for cell, (value, own_unit) in parsed.items() if own_unit == usual}
        misfits.append([cell for cell in distinct if cell not in fitting])
        if not misfits[-1]:
            readings[mark], unit = np.array([fitting.get(cell, np.nan) for cell in cells]), usual
    if not readings:
        cell = min(misfits, key=len)[0]
        problem = "has another unit or decimal mark than the rest" if is_number(cell) else "is not a number"
        fix = "Correct it, or pass it to --missing if it stands for a missing value."
        raise table.bad_cell(column, cells.index(cell), f"{problem}. {fix}")
    if "bounds" not in table.options.literal and any(map(BOUND.match, distinct)):
        _check_bounds(table, column, next(iter(readings.values())))
    return readings, unit


def _check_bounds(table: Table, column: int, values: Numbers) -> None:
    """A bound is its value only where that cannot be far wrong, as for <0.05 among values of about 5."""
    slight, cells = SMALL_SHARE * np.nanmedian(values), enumerate(table.columns[column])
    bounds = {row: cell for row, cell in cells if BOUND.match(cell)}
    if wide := [row for row in bounds if bounds[row][0] in ">≥" or not 0 <= values[row] <= slight]:
        fix = "Write the values, leave the cells empty, or pass --literal 'bounds' to read <5 as 5"
        raise table.source.refuse(f"{table.cite(column)} has bounds, not values", table.lines[wide], fix)


def _choose(table: Table, column: int, readings: dict[str, Numbers], proven: set[str]) -> tuple[Numbers, str]:
    """The one reading of a column, and its mark if that matters. `proven` marks are other columns' own."""
    if len(readings) == 1:
        return next((values, mark) for mark, values in readings.items())
    cells, point, comma = table.columns[column], readings["."], readings[","]
    doubtful = np.flatnonzero((point != comma) & ~np.isnan(point))
    # The numbers of a workbook or of JSON, which are `Typed` cells, always have a point.
    if not doubtful.size or hasattr(cells[row := doubtful[0]], "value"):
        return point, ""
    # This is what "%.3f" writes, and those who group with points separate cells with semicolons.
    is_fixed = table.delimiter == "," and all("." in cell or is_missing(cell) for cell in cells)
    usual = "." if is_fixed else table.schema.decimal
    if mark := min(proven) if len(proven) == 1 else usual:
        return readings[mark], mark
    fix = "Pass --decimal '.' for the first or --decimal ',' for the second."
    raise table.bad_cell(column, row, f"may be {point[row]:g} or {comma[row]:g}. {fix}")
