"""Dates as people and spreadsheets write them, with the order of day and month settled from a whole column.

dateutil's parser is not used on cells: it swaps day and month cell by cell, and fills gaps from today's date.
"""

import re
from datetime import UTC, datetime, time, timedelta
from typing import Literal

from dateutil.parser import parserinfo

from echowell.io.calendar import find_calendar
from echowell.io.source import Source, quote

DateOrder = Literal["dmy", "mdy", "ymd"]
ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

ENGLISH = parserinfo()
CLOCK = re.compile(
    r"(?:t|(?<=\s))(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?(?P<half>[ap]m)?"
    r"\s?(?:(?P<utc>z|utc|gmt)|(?P<offset>[-+]\d\d(?::?\d\d)?))?$"
)
WORD = re.compile(r"q[1-4]|\d+|[^\W\d]+|[^-/.,\s]")
# The suffixes of "1st" and the like, and the letter in "2024M03".
FILLERS = frozenset({"st", "nd", "rd", "th", "m"})
# From the kinds of word in a date (a four-digit Year, a Month's name, a Quarter or a short number)
# to what they stand for. The kinds "nnY" and "nnn" depend on the order.
LAYOUTS = {
    **{"Ynn": "ymd", "YMn": "ymd", "nMY": "dmy", "MnY": "mdy", "nMn": "dmy", "Mnn": "mdy"},
    **{"Yn": "ym", "nY": "my", "YM": "ym", "MY": "my", "Mn": "my", "YQ": "ym", "QY": "my", "Y": "y"},
}
# As in POSIX, 69 is 1969 and 68 is 2068.
FIRST_SHORT_YEAR = 1969
ISO_WEEK = re.compile(r"\d{4}-w\d\d(?:-\d)?")
COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)?(?:(\d\d)(\d\d)(\d\d)?)?")
# Dates that are plain counts, told apart by their number of digits: the origin and the unit.
COUNTS = {
    re.compile(r"\d{5}(?:\.\d+)?"): (datetime(1899, 12, 30), timedelta(days=1)),
    re.compile(r"\d{9,10}"): (datetime(1970, 1, 1, tzinfo=UTC), timedelta(seconds=1)),
    re.compile(r"\d{13}"): (datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)),
}


def is_date(cell: str) -> bool:
    """Whether the cell is a date in some order. Some plain numbers are."""
    return any(_parse(cell, order) for order in ORDERS)


def read_dates(source: Source, cells: list[str], lines: list[int], order: DateOrder | None) -> list[datetime]:
    """The dates of a column, in the one order of day, month and year that suits all of them."""
    parsed = {each: [_parse(cell, each) for cell in cells] for each in ([order] if order else ORDERS)}
    readings: dict[tuple[datetime, ...], DateOrder] = {}
    for each, dates in parsed.items():
        if all(dates):
            readings.setdefault(_in_one_zone(source, list(filter(None, dates)), lines), each)
    if not readings:
        closest = min(parsed, key=lambda each: parsed[each].count(None))
        row = parsed[closest].index(None)
        problem = f"a date in the order {closest}" if is_date(cells[row]) else "a date"
        raise source.error(f"{quote(cells[row])} is not {problem}. Write it like 2024-01-31.", lines[row])
    plausible = list(readings) if len(readings) == 1 else list(filter(_is_mostly_regular, readings))
    if len(plausible) == 1:
        return list(plausible[0])
    row = next(row for row, dates in enumerate(zip(*readings, strict=True)) if len(set(dates)) > 1)
    choices = " or ".join(f"--date-order {each} for {dates[row].date()}" for dates, each in readings.items())
    raise source.error(f"{quote(cells[row])} can be read in more than one way. Pass {choices}.", lines[row])


def _is_mostly_regular(dates: tuple[datetime, ...]) -> bool:
    """Whether the dates fill most of their calendar. Years of months, misread, are twelve days a year."""
    distinct = sorted(set(dates))
    return len(distinct) < 2 or find_calendar(distinct).index(distinct[-1]) < 2 * len(distinct)


def _in_one_zone(source: Source, dates: list[datetime], lines: list[int]) -> tuple[datetime, ...]:
    for date, line in zip(dates, lines, strict=True):
        if (date.tzinfo is None) != (dates[0].tzinfo is None):
            raise source.error(
                f"only one of {date} and {dates[0]} has a time zone. Give all one, or none.", line
            )
    # Daily data keeps to the wall clock when summer time begins, and hourly data does not.
    if dates[0].tzinfo is None or len({date.time() for date in dates}) == 1:
        return tuple(date.replace(tzinfo=None) for date in dates)
    zone = max(dates).tzinfo
    try:
        return tuple(date.astimezone(zone) for date in dates)
    except OverflowError:
        raise source.error("the dates leave the years 1 to 9999. Correct the first or the last.") from None


def _parse(cell: str, order: DateOrder) -> datetime | None:
    text = cell.lower()
    for digits, (origin, unit) in COUNTS.items():
        if digits.fullmatch(text):
            # Spreadsheets hold a time of day as a rounded fraction.
            seconds = (float(text) * unit).total_seconds()
            return origin + timedelta(seconds=round(seconds) if "." in text else seconds)
    try:
        if compact := COMPACT.fullmatch(text):
            year, month, _, hour, minute, second = map(int, compact.groups("0"))
            return datetime(year, month, int(compact[3] or 1), hour, minute, second)
        if clock := CLOCK.search(text):
            return datetime.combine(_parse_day(text[: clock.start()], order), _parse_clock(clock))
        return _parse_day(text, order)
    except ValueError:
        return None


def _parse_clock(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "pm" else 0)
    return time.fromisoformat(f"{hour:02}{clock['rest']}{'Z' if clock['utc'] else clock['offset'] or ''}")


def _parse_day(text: str, order: DateOrder) -> datetime:
    if ISO_WEEK.fullmatch(text):
        return datetime.fromisoformat(text.upper())
    words = [
        _read_word(word)
        for word in WORD.findall(text)
        if word not in FILLERS and ENGLISH.weekday(word) is None
    ]
    kinds = "".join(kind for kind, _ in words)
    layout = order if kinds == "nnn" or (kinds == "nnY" and order != "ymd") else LAYOUTS.get(kinds)
    # "Jan-24" is how Excel shows a month, whereas "Jan 24" is a day of no known year.
    if layout is None or (kinds == "Mn" and "-" not in text):
        raise ValueError(text)
    parts = {part: number for part, (_, number) in zip(layout, words, strict=True)}
    year = parts["y"] if "Y" in kinds else FIRST_SHORT_YEAR + (parts["y"] - FIRST_SHORT_YEAR) % 100
    return datetime(year, parts.get("m", 1), parts.get("d", 1))


def _read_word(word: str) -> tuple[str, int]:
    if month := ENGLISH.month(word):
        return "M", month
    if word.startswith("q"):
        return "Q", 3 * int(word[1:]) - 2
    return {1: "n", 2: "n", 4: "Y"}.get(len(word), "?"), int(word)
