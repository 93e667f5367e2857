"""The regular dates of a series: find them in a pandas index, number them, and continue them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from echowell.errors import EchowellError

# Durations are counted in microseconds, which reach from the year 1 to 9999.
DAY = 86_400_000_000
UNITS = {"week": 7 * DAY, "day": DAY, "hour": DAY // 24, "minute": 60_000_000, "second": 1_000_000}
# A date belongs to a step if it is within this share of a step's length from it.
MOST_JITTER = 0.25
# If more dates than these, and than this share, lie between the steps of a calendar, it is not theirs.
FEW_ASTRAY, SCATTERED = 3, 0.1


@dataclass(frozen=True)
class Calendar:
    """Gives each step of a series its date. `name` is for people, such as "every business day"."""

    name: str
    start: pd.Timestamp  # Step 0, as read on the `clock`.
    step: int  # The usual length of a step.
    # A pandas offset, or the times of the steps within a cycle, such as a week, followed by its length.
    rule: pd.DateOffset | NDArray[np.int64]
    clock: tzinfo | None = None
    zone: tzinfo | None = None

    def dates(self, steps: ArrayLike) -> pd.DatetimeIndex:
        """The dates of these steps, counted from 0. Raises `EchowellError` beyond the year 9999."""
        steps = np.asarray(steps, np.int64)
        _check_year(self.start, int(steps.max()) * self.step)
        if isinstance(self.rule, np.ndarray):
            cycles, slot = np.divmod(steps, len(self.rule) - 1)
            dates = self.start + pd.to_timedelta(cycles * self.rule[-1] + self.rule[slot], "us")
        else:
            dates = pd.date_range(self.start, periods=steps.max() + 1, freq=self.rule, unit="us")[steps]
        # A time that the clocks skip becomes the next that exists, and one that they repeat is the first.
        dates = dates.as_unit("us").tz_localize(self.clock, np.ones(len(steps), bool), "shift_forward")
        return dates.tz_convert(self.zone) if self.zone else dates

    def steps(self, dates: pd.Index) -> NDArray[np.int64]:
        """The nearest step to each date."""
        times = _on_clock(pd.DatetimeIndex(dates), self.clock)
        if not isinstance(self.rule, np.ndarray):
            grid = pd.date_range(self.start, times.max() + self.rule, freq=self.rule, unit="us")
            return np.asarray(grid.get_indexer(times, method="nearest"))
        cycles, rest = np.divmod((times - self.start).asi8, self.rule[-1])
        slot = np.searchsorted((self.rule[:-1] + self.rule[1:]) / 2, rest)
        return np.asarray(cycles * (len(self.rule) - 1) + slot)

    def errors(self, dates: pd.Index) -> NDArray[np.float64]:
        """How far each date is from its step, in steps. Up to `MOST_JITTER` is a logger's jitter."""
        errors = pd.DatetimeIndex(dates).as_unit("us") - self.dates(self.steps(dates))
        return np.asarray(np.abs(errors.asi8) / self.step)


def find_calendar(dates: pd.Index) -> Calendar:
    """The calendar that suits the dates best. They may be in any order, and have gaps and repeats.

    Check the fit with `Calendar.errors`. Raises `EchowellError` for fewer than two distinct dates.
    """
    given = getattr(dates, "freq", None)
    dates = pd.DatetimeIndex(dates).as_unit("us").unique().sort_values()
    if len(dates) < 2:
        raise EchowellError("one date does not make a series: add more rows")
    step, wall = int(np.quantile(np.diff(dates.asi8), 0.5, method="lower")), dates.tz_localize(None)
    _check_year(dates[-1], 3 * step)
    if given and given.n > 0 and not isinstance(given, pd.offsets.Tick | pd.offsets.Day):
        return Calendar(f"at the frequency {given.freqstr}", wall[0], step, given, dates.tz, dates.tz)
    tried, months = [], _monthly(wall, step) if step > 26 * DAY else ()
    for calendar in chain(months, _even(dates, step), _working(wall, step) if step < 7 * DAY else ()):
        calendar = replace(calendar, clock=calendar.clock or dates.tz, zone=dates.tz)
        errors, misses = calendar.errors(dates), np.abs(np.diff(calendar.steps(dates)) - 1).sum()
        # A working week must explain gaps: jitter that repeats from day to day does not make one.
        faults = misses + np.sum(errors > MOST_JITTER), np.size(calendar.rule) > 2, np.sum(errors > 0)
        if not any(faults):
            return calendar
        tried.append((faults, calendar))
    best, common = min(tried, key=lambda trial: trial[0])[1], int(np.gcd.reduce(np.diff(wall.asi8)))
    # A slow seller's rows are mostly several days or weeks apart, and no two gaps need be alike.
    is_scattered = np.sum(best.errors(dates) > MOST_JITTER) > max(FEW_ASTRAY, SCATTERED * len(dates))
    if is_scattered and common in (DAY, 7 * DAY) and step < 26 * DAY:
        return replace(next(_even(dates, common)), clock=dates.tz, zone=dates.tz)
    return best


def continue_dates(dates: pd.Index, count: int) -> pd.DatetimeIndex:
    """The `count` dates that follow the last of these, on their calendar and in their time zone."""
    calendar = find_calendar(dates)
    return calendar.dates(calendar.steps(dates).max() + 1 + np.arange(count)).rename(dates.name)


def _monthly(wall: pd.DatetimeIndex, step: int) -> Iterator[Calendar]:
    months, day = round(step / (30.44 * DAY)), int(np.bincount(wall.day).argmax())
    week, weekday = min(3, (day - 1) // 7), wall[0].day_of_week
    for where, rule in {
        ", on the last day": pd.offsets.MonthEnd(months),
        "": pd.DateOffset(months=months, day=day),
        ", on the last business day": pd.offsets.BMonthEnd(months),
        ", on the first business day": pd.offsets.BMonthBegin(months),
        ", on one weekday": pd.offsets.WeekOfMonth(months, week=week, weekday=weekday),
    }.items():
        start = rule.rollforward(wall[0] + pd.DateOffset(day=1 if where else day))
        yield Calendar(_every(months, "month") + where, start, step, rule)


def _even(dates: pd.DatetimeIndex, step: int) -> Iterator[Calendar]:
    rounded = [round(step / unit) * unit for unit in UNITS.values()]
    lengths = [length for length in dict.fromkeys([*rounded, step]) if abs(length - step) <= step / 10]
    # When the clocks change, hours go on evenly, whereas days keep to the clock on the wall.
    clocks = [UTC, dates.tz] if step < 0.9 * DAY else [dates.tz, UTC]
    for clock in [None] if dates.tz is None else clocks:
        times = _on_clock(dates, clock)
        for length in lengths:
            # The first date may be off its step like any other.
            shift = np.sort(((times - times[0]).asi8 + length // 2) % length)[len(times) // 2] - length // 2
            unit = next((unit for unit in UNITS if length % UNITS[unit] == 0), "second")
            start = times[0] + np.timedelta64(shift, "us")
            yield Calendar(_every(length / UNITS[unit], unit), start, length, np.array([0, length]), clock)


def _working(wall: pd.DatetimeIndex, step: int) -> Iterator[Calendar]:
    """Opening hours and working weeks. It takes two cycles to tell a closed hour or day from a gap."""
    elapsed = (wall - wall[0]).asi8
    daily, weekly = pd.unique(elapsed % DAY), pd.unique(elapsed % (7 * DAY))
    weeks, often = {}, "every" if len(daily) == 1 else f"{len(daily)} times a"
    if len(wall) >= 2 * len(daily):
        weeks[f"{often} day"] = slots = (DAY * np.arange(7)[:, None] + daily).ravel()
        if wall.day_of_week.max() < 5:
            weeks[f"{often} business day"] = slots[(wall[0] + pd.to_timedelta(slots, "us")).day_of_week < 5]
    if len(wall) >= 2 * len(weekly):
        weeks[f"{len(weekly)} times a week"] = weekly
    for name, slots in weeks.items():
        yield Calendar(name, wall[0], step, np.append(np.sort(slots), 7 * DAY))


def _on_clock(dates: pd.DatetimeIndex, clock: tzinfo | None) -> pd.DatetimeIndex:
    return (dates.tz_convert(clock).tz_localize(None) if clock else dates).as_unit("us")


def _check_year(date: pd.Timestamp, later: int) -> None:
    if date.year + later / (365 * DAY) > 9999:
        raise EchowellError("the dates would pass the year 9999: correct the last, or ask for fewer steps")


def _every(count: float, unit: str) -> str:
    return f"every {unit}" if count == 1 else f"every {count:g} {unit}s"
