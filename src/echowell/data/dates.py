"""Dates as people and spreadsheets write them, with the order of day and month settled from a whole column.

pandas parses them, in formats found here: left to guess, it swaps day and month from one cell to the next.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd

from echowell.data.calendars import find_calendar
from echowell.data.cells import Values, array_of
from echowell.data.numbers import is_number
from echowell.data.schema import ORDERS
from echowell.data.source import quote
from echowell.data.table import Table

MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
# Each word's kind and number. A quarter counts as its first month, and a week as its Monday.
WORDS = {name[:end]: ("M", str(at)) for at, name in enumerate(MONTHS.split(), 1) for end in (3, 4, None)}
WORDS |= {f"q{quarter}": ("M", str(3 * quarter - 2)) for quarter in (1, 2, 3, 4)}
WORDS |= {"w": ("W", "1"), "doy": ("J", "1")}
FILLERS = {"st", "nd", "rd", "th", "m", *(name[:end] for name in WEEKDAYS.split() for end in (3, None))}
# From the kinds of word in a day (a Year, a Month's name, a short number and so on) to strptime's letters.
LAYOUTS = {"Ynn": "Ymd", "YMn": "Ymd", "nMY": "dmY", "MnY": "mdY", "nMn": "dmy", "Mnn": "mdy", "Y": "Y"}
LAYOUTS |= {"Yn": "Ym", "nY": "mY", "YM": "Ym", "MY": "mY", "Mn": "my"}
LAYOUTS |= {"YWn": "GuV", "YWnn": "GwVu", "YJn": "Ywj"}
WORD = re.compile(r"q[1-4]|\d+|[^\W\d]+|[^-/.,\s]")
DAY_AND_CLOCK = re.compile(r"([^:]*)[Tt\s](\d\d?:.*)")
CLOCK = re.compile(
    r"([01]?\d|2[0-4]):([0-5]?\d)(?::([0-5]?\d(?:[.,]\d+)?))?\s?([ap]m)?"
    r"\s?(z|utc|gmt|([-+])([01]\d):?([0-5]\d)?)?"
)
ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d){0,2}(?:\.\d+)?)?"
COMPACT = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-3]\d(?:[0-2]\d(?:[0-5]\d){0,2})?)?")
# Dates that are counts, told apart by their digits: a spreadsheet's days, and Unix times.
COUNTS = {re.compile(r"\d{5}(?:\.\d+)?"): "D", re.compile(r"\d{9,10}"): "s", re.compile(r"\d{13}"): "ms"}
UNIX_EPOCH_SERIAL = 25_569
YEAR = re.compile(r"(?:1[89]|20)\d\d")
TWO_YEARS = re.compile(rf"({YEAR.pattern})[-/\N{{EN DASH}}](?:19|20)?(\d\d)")
WRITE_IN_FULL = "Write it like 2024-01-31, or pass --date-column or --ignore-dates"


def is_date(cell: str) -> bool:
    """Whether the cell is a date in some order. Some plain numbers are."""
    text, kinds = _spell(_split(cell)[0])
    for order in ORDERS:
        with suppress(ValueError):
            return bool(datetime.strptime(text, _format(kinds, order)))
    return _is_fiscal_year(cell) or any(digits.fullmatch(cell) for digits in (COMPACT, *COUNTS))


def _is_fiscal_year(cell: str) -> bool:
    return (match := TWO_YEARS.fullmatch(cell)) is not None and (int(match[1]) + 1) % 100 == int(match[2])


def fiscal_form(cells: Sequence[str]) -> str:
    """What follows the first year of fiscal years, such as "/yy" for 2023/24. Other dates have ""."""
    is_fiscal = _is_fiscal_year(cells[0]) and all(map(_is_fiscal_year, cells))
    return re.sub(r"\d", "y", cells[0][4:]) if is_fiscal else ""


def is_written_date(cell: str) -> bool:
    return not is_number(cell) and is_date(cell)


def read_dates(table: Table, cells: Sequence[str], name: str = "") -> tuple[pd.Index, pd.Index, str | None]:
    """The dates; the same as the local clock showed them; and their order, if only one suits them."""

    def refuse(row: Any, problem: str) -> Exception:
        return table.error(f"{quote(cells[row])} in {name} {problem}.", row)

    if (own := array_of(cells, "M")) is not None:
        if own.hasnans:
            raise refuse(own.isna().argmax(), "is not a date. Fill it in")
        return own, own.tz_localize(None), None
    order, usual = table.options.date_order, table.schema.date_order
    days = [cell[:4] for cell in cells] if fiscal_form(cells) else cells
    texts = days.array if isinstance(days, Values) and days.form == "s" else pd.Index([*map(str, days)])
    parsed, offsets = _parse(texts, [order] if order else ORDERS)
    readings: dict[str, pd.DatetimeIndex] = {}
    for each, dates in parsed.items():
        if not dates.hasnans and not any(map(dates.equals, readings.values())):
            readings[each] = dates
    if not readings:
        closest = min(parsed, key=lambda each: parsed[each].isna().sum())
        row = parsed[closest].isna().argmax()
        kind = f"a date in the order {closest}" if len(parsed) > 1 and is_date(cells[row]) else "a date"
        kind = "an ISO week of that year" if "W" in _spell(cells[row])[1] else kind
        raise refuse(row, f"is not {kind}. {WRITE_IN_FULL}")
    plausible = [each for each in readings if len(readings) == 1 or _is_mostly_regular(readings[each])]
    if len(plausible) != 1 and usual in readings:
        plausible = [usual]
    if len(plausible) != 1:
        row = np.not_equal(*list(readings.values())[:2]).argmax()
        ways = " or ".join(f"--date-order '{each}' for {readings[each][row].date()}" for each in readings)
        raise refuse(row, f"can be read in more than one way. Pass {ways}")
    if (odd := offsets.isna() != offsets.isna()[0]).any():
        raise refuse(odd.argmax(), "and the first date must both have a time zone, or neither")
    dates = readings[found := plausible[0]]
    # Months follow each other, whereas the days in "Jan-01" and "Jan-02" share their month.
    if _spell(cells[0])[1] == "Mn" and np.sum(np.diff(dates.unique().month) == 0) > dates.nunique() / 2:
        raise refuse(0, f"may be a month of a year, or a day without one. {WRITE_IN_FULL}")
    if not order and sum(map(dates.equals, parsed.values())) == 1 and found != "ymd":
        order = found
    return dates if offsets.hasnans else _in_one_zone(dates, offsets), dates, order


def _is_mostly_regular(dates: pd.DatetimeIndex) -> bool:
    """Whether the dates fill most of their calendar. Years of months, misread, are twelve days a year."""
    dates = dates.unique()
    return len(dates) < 2 or bool(find_calendar(dates).steps(dates).max() < 2 * len(dates))


def _in_one_zone(local: pd.DatetimeIndex, offsets: pd.TimedeltaIndex) -> pd.DatetimeIndex:
    """Days and opening hours keep to the local clock in summer time. Other dates take the last offset."""
    universal = local - offsets
    local_times, universal_times = ((dates - dates.normalize()).nunique() for dates in (local, universal))
    if local_times < max(2, universal_times):
        return local
    return universal.tz_localize("UTC").tz_convert(timezone(offsets[universal.argmax()].to_pytimedelta()))


def _parse(cells: pd.Index, orders: Sequence[str]) -> tuple[dict[str, pd.DatetimeIndex], pd.TimedeltaIndex]:
    """The local times in each order, with NaT for what is no date, and the offsets from UTC, if written."""
    no_offsets = pd.to_timedelta([None]).as_unit("us").repeat(len(cells))
    if COMPACT.fullmatch(cells[0]) or cells.str.fullmatch(ISO).all():
        form = "%Y%m%d%H%M%S"[: len(cells[0]) - 2] if cells[0].isdigit() else "ISO8601"
        return {"ymd": pd.to_datetime(cells, format=form, errors="coerce")}, no_offsets
    for digits, unit in COUNTS.items():
        if digits.fullmatch(cells[0]):
            counts = cells.where(cells.str.fullmatch(digits.pattern)).astype(float).to_numpy()
            if unit == "D":  # A spreadsheet holds the time of day as a rounded fraction.
                return {"ymd": pd.to_datetime(counts - UNIX_EPOCH_SERIAL, unit="D").round("s")}, no_offsets
            return {"ymd": pd.to_datetime(counts, unit=unit)}, no_offsets.fillna(timedelta())
    # Days and times of day repeat, so each is parsed once.
    halves = np.array([half for cell in cells.to_numpy() for half in _split(cell)], object)
    (day, days), (clock, clocks) = pd.factorize(halves[0::2]), pd.factorize(halves[1::2])
    times, offsets = (pd.to_timedelta(part)[clock] for part in zip(*map(_clock, clocks), strict=True))
    kinds = pd.DataFrame(map(_spell, days)).groupby(1)[0]
    parsed = {}
    for order in orders:
        parts = [pd.to_datetime(texts, format=_format(kind, order), errors="coerce") for kind, texts in kinds]
        parsed[order] = pd.DatetimeIndex(pd.concat(parts).sort_index())[day] + times
    return parsed, offsets


def _split(cell: str) -> tuple[str, ...]:
    return match.groups() if (match := DAY_AND_CLOCK.fullmatch(cell)) else (cell, "0:00")


def _spell(day: str) -> tuple[str, str]:
    """The day's numbers and the kinds of its words, such as ("31 1 2024", "nMY") for "31st Jan 2024"."""
    if len(day) == 5 and day.isdecimal():
        day = str(np.datetime64(int(day) - UNIX_EPOCH_SERIAL, "D"))
    words = WORD.findall(f"{day[:4]} {day[4:6]} {day[6:]}" if COMPACT.fullmatch(day) else day.lower())
    known = [WORDS.get(word, ("Y" if len(word) == 4 else "n", word)) for word in words if word not in FILLERS]
    kinds = "".join(kind for kind, _ in known)
    # "Jan-24" is how Excel shows a month, whereas "Jan 24" is a day of no known year.
    return " ".join(number for _, number in known), "?" if kinds == "Mn" and "-" not in day else kinds


def _format(kinds: str, order: str) -> str:
    layout = {"nnn": order, "nnY": order.replace("y", "Y")}.get(kinds) or LAYOUTS.get(kinds)
    return " ".join(f"%{letter}" for letter in layout) if layout else "no date"


def _clock(text: str) -> tuple[timedelta | None, timedelta | None]:
    """The time since midnight, and the offset from UTC."""
    if not (match := CLOCK.fullmatch(text.lower())):
        return None, None
    hour, minute, second, half, zone, sign, hours, minutes = match.groups("0")
    whole = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "pm")
    offset = timedelta(hours=int(sign + hours), minutes=int(sign + minutes)) if zone != "0" else None
    return timedelta(hours=whole, minutes=int(minute), seconds=float(second.replace(",", "."))), offset
