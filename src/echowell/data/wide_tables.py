"""Read files in which time runs along the lines as long tables, of a key, a period and a value."""

import re
from dataclasses import replace

import numpy as np

from echowell.data.cases import TSF_TAGS, split_tags
from echowell.data.dates import CLOCK, WORDS, YEAR, is_date, is_written_date
from echowell.data.source import Source, quote
from echowell.data.table import Table

ID, VALUE = "id", "value"
FEWEST_PERIODS = 4
TSF_START = re.compile(r":(\d{4}-\d\d-\d\d) ([01]\d|2[0-3])-([0-5]\d)-([0-5]\d):", re.ASCII)
# The steps of a .tsf file in NumPy's units. Others are written like "10_minutes".
FREQUENCIES = {"yearly": "12M", "quarterly": "3M", "monthly": "1M", "weekly": "7D", "daily": "1D"}
FREQUENCIES |= {"hourly": "1h", "half_hourly": "30m", "minutely": "1m"}


def periods(names: list[str]) -> list[int]:
    """The columns named for even years, months, quarters, times of day or dates, if most of them are."""
    found = [at for at, name in enumerate(names) if YEAR.fullmatch(name)]
    if len(set(np.diff([int(names[at]) for at in found]))) != 1:
        found = [at for at, name in enumerate(map(str.lower, names)) if name in WORDS or CLOCK.match(name)]
        found = found or [at for at, name in enumerate(names) if is_written_date(name)]
    return found if len({names[at] for at in found}) >= max(FEWEST_PERIODS, len(names) / 2) else []


def unfold(table: Table) -> Table | None:
    """Years by months, or days by hours, as one series, and names by dates as a panel. Otherwise None."""
    if not (across := periods(table.names)):
        return None
    period, before = table.names[across[0]], table.columns[: across[0]]
    days = [cells for cells in before if is_written_date(cells[0])]
    years = [cells for cells in before if YEAR.fullmatch(cells[0])]
    # Beside a column of dates, names such as 2001 and 2002 are those of sensors or products.
    labels = [] if days else before
    larger = days if ":" in period else years
    if not (keys := labels if is_date(period) else larger):
        return None
    rule = f"only the columns from {quote(period)} to {quote(table.names[across[-1]])} were read, as time"
    table.source.warn(f"{rule}; pass --column to read down the columns", table.lines[:1])
    key = max(keys, key=lambda cells: len(set(cells)))
    rows = np.arange(len(table.lines)).repeat(len(across)).tolist()
    values = [cell for row in zip(*(table.columns[at] for at in across), strict=True) for cell in row]
    columns = [[key[row] for row in rows], [table.names[at] for at in across] * len(key), values]
    names = [ID if is_date(period) else "date", "period", VALUE]
    return replace(table, names=names, columns=[*columns], lines=[table.lines[row] for row in rows])


def read_tsf(source: Source) -> Table:
    """A file of the Monash forecasting archive: on each line a name, perhaps a start, and the values."""
    if source.suffix != ".tsf" and not TSF_TAGS.search(source.text):
        raise source.error("a forecast needs a row for each step: for cases, use `echowell train`.")
    tags, body = split_tags(source)
    frequency = "".join(tags.get("@frequency", []))
    step = re.fullmatch(r"([1-9]\d{0,3})_?([MDhms])[a-z]*", FREQUENCIES.get(frequency, frequency))
    ids, dates, values, lines = list[str](), list[str](), list[str](), list[int]()
    for line, text in body:
        cells = text.rpartition(":")[2].replace(" ", "").split(",")
        ids += [text.partition(":")[0]] * len(cells)
        values += cells
        lines += [line] * len(cells)
        if step and (start := TSF_START.search(text)) and is_date(start[1]):
            first = np.datetime64("{}T{}:{}:{}".format(*start.groups()))
            whole = first.astype(f"M8[{step[2]}]")
            steps = whole + int(step[1]) * np.arange(len(cells))
            dates += np.datetime_as_string(steps + (first - whole)).tolist()
    if len(dates) < len(ids):
        return Table(source, [ID, VALUE], [ids, values], lines)
    return Table(source, [ID, "period", VALUE], [ids, dates, values], lines)
