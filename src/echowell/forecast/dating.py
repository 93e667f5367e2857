"""Numbering the dated rows of many series, on as few time axes as they need, and the seasons of each axis."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from echowell.arrays import Array, Booleans, Integers
from echowell.data.calendars import DAY, MOST_JITTER, find_calendar
from echowell.errors import EchowellError
from echowell.forecast.layout import FEWEST_DATES, KEPT_DATES, Kind, TimeAxis

# A series may have this many steps for each row, and a few more. Beyond that, a date is likelier to be wrong.
MOST_STEPS_PER_ROW, SPARE_STEPS = 5, 100
YEAR = 365.25 * DAY
LONGEST_SEASON = 2016


class UnevenError(EchowellError):
    """A time repeats, goes back, or lies off the steps. `row` is its place among the rows of all series."""

    row: int


class Grid(NamedTuple):
    """Distinct times, ascending, as steps of one axis."""

    steps: Integers
    astray: Booleans
    """Which lie between two steps."""
    axis: Callable[[int], TimeAxis]
    """The axis, with its dates written out this many steps beyond the last."""


def number_rows(
    times: pd.Index, counts: Integers, horizon: int, name: Callable[[int], str]
) -> Iterator[tuple[TimeAxis, Booleans, Integers]]:
    """Each axis, which series lie on it, and the steps of their rows.

    `times` holds the rows of one series after another, `counts` of each, and `name` names a series. Raises
    `EchowellError`, with the row, for times that repeat, go back, or lie between the steps.
    """
    codes, distinct = pd.factorize(times, sort=True)
    distinct = times if len(distinct) == len(times) and times.is_monotonic_increasing else distinct
    starts, remaining = np.cumsum(counts) - counts, np.ones(len(counts), bool)

    def refusal(row: int, fix: str) -> EchowellError:
        series = int(np.searchsorted(starts, row, side="right")) - 1
        error = UnevenError(
            f"{name(series)} must advance in even steps, but {times[row]} in row {row - starts[series]} "
            f"follows {times[row - 1]}: {fix}"
        )
        error.row = row
        return error

    backwards = np.diff(codes, prepend=0) <= 0
    backwards[starts] = False
    if backwards.any():
        raise refusal(int(backwards.argmax()), "sort it, and drop or add up rows that repeat a date")
    first_round, lacks_frequency = True, isinstance(times, pd.DatetimeIndex) and times.freq is None
    while remaining.any():
        # The longest series leads. It shares an axis with all, or with those that share a date, or with none.
        lead = int(np.argmax(counts * remaining))
        own = slice(starts[lead], starts[lead] + counts[lead])
        if counts[lead] == 1 and lacks_frequency and not first_round:
            raise EchowellError(
                f"{name(lead)} has one date, which does not tell its frequency: add more rows"
            )
        for group in _groups(codes, starts, remaining, lead, own, first_round):
            rows = np.repeat(group, counts)
            used = np.flatnonzero(np.bincount(codes[rows], minlength=len(distinct)))
            grid = _grid(distinct if len(used) == len(distinct) else distinct[used], times.name)
            places = np.searchsorted(used, codes[rows])
            steps, firsts = grid.steps[places], np.cumsum(counts[group]) - counts[group]
            fits = group.copy()
            fits[group] = _fitting(steps, grid.astray[places], firsts, counts[group], alone=group.sum() == 1)
            if fits[lead] and np.ptp(steps) <= MOST_STEPS_PER_ROW * len(steps) + SPARE_STEPS:
                break
        else:
            wrong = grid.astray[places][1:] | (np.diff(steps) < 1)
            row = 1 + int(wrong.argmax() if wrong.any() else np.diff(steps).argmax())
            raise refusal(own.start + row, "correct that date, or put the series on even steps with resample")
        axis = grid.axis(int(np.clip(horizon, FEWEST_DATES, KEPT_DATES)))
        yield axis, fits, steps[np.repeat(fits[group], counts[group])]
        remaining, first_round = remaining & ~fits, False


def seasons_of(axis: TimeAxis) -> tuple[int, ...] | None:
    """The day, week and year in steps, as far as each suits the frequency. None if it suggests none."""
    if axis.kind == "numbers":
        return None
    index = axis.index(np.arange(len(axis.places))[-5 * LONGEST_SEASON :])
    index = index.to_timestamp() if axis.kind == "periods" else index
    gaps = np.diff(index.as_unit("us").asi8)
    usual, mean = float(np.median(gaps)), float(gaps.mean())
    if usual <= 0 or mean > YEAR / 1.9:
        return None
    if usual > 1.1 * DAY and (usual > 6.9 * DAY or np.ptp(gaps) < DAY / 2):
        return (round(YEAR / mean),)
    day, week = round(DAY / usual), round(7 * DAY / usual)
    if axis.kind != "durations" and gaps.max() > usual + DAY / 23:  # A working week, or opening hours.
        day = round(float(pd.Series(index.normalize()).value_counts().median()))
        week = day * index.day_of_week.nunique()
    seasons = (day, week) if day > 1 else (week, round(week * YEAR / (7 * DAY)))
    return tuple(sorted({season for season in seasons if 1 < season <= LONGEST_SEASON})) or None


def _groups(
    codes: Integers, starts: Integers, remaining: Booleans, lead: int, own: slice, first_round: bool
) -> Iterator[Booleans]:
    if remaining.sum() > 1:
        if first_round:
            yield remaining
        yield remaining & np.logical_or.reduceat(np.isin(codes, codes[own]), starts)
    yield np.arange(len(starts)) == lead


def _fitting(steps: Integers, astray: Booleans, firsts: Integers, counts: Integers, alone: bool) -> Booleans:
    """Whether each series lies on the steps. A series that always skips steps has a lower frequency."""
    strides = np.diff(steps, prepend=0)
    strides[firsts] = 0
    most = np.maximum.reduceat(strides, firsts)
    strides[firsts] = np.iinfo(int).max
    least = np.minimum.reduceat(strides, firsts)
    on_steps = ~np.logical_or.reduceat(astray, firsts) & (least > 0)
    return np.asarray(on_steps & (alone | (least == 1) | (counts < 3) | (most > 1.2 * least)))


def _grid(times: pd.Index, name: object) -> Grid:
    label, none = None if name is None else str(name), np.zeros(0, int)
    if isinstance(times, pd.PeriodIndex):
        return _even_grid(TimeAxis("periods", none, label, times.freqstr), times.asi8, times.freq.n)
    if not isinstance(times, pd.DatetimeIndex):
        kind: Kind = "durations" if times.dtype.kind == "m" else "numbers"
        axis = TimeAxis(kind, none, label)
        return _even_grid(axis, axis.places_of(times))
    axis = TimeAxis("dates", none, label, times.unit, _zone(times[-1]))
    if len(times) > 1 and (times[1:] - times[:-1]).median() < pd.Timedelta(1, "s"):
        return _even_grid(axis, times.asi8)
    calendar = find_calendar(times)
    steps = calendar.steps(times)

    def written_out(beyond: int) -> TimeAxis:
        return replace(axis, places=axis.places_of(calendar.dates(np.arange(steps.max() + 1 + beyond))))

    return Grid(steps, calendar.errors(times) > MOST_JITTER, written_out)


def _even_grid(axis: TimeAxis, places: Array, step: float | None = None) -> Grid:
    """Step 0 follows the last of the places."""
    gaps = np.diff(places)
    usual = step or (np.sort(gaps)[(len(gaps) - 1) // 2].item() if len(gaps) else 1)
    strides = np.round(gaps / usual).astype(np.int64)
    steps = np.cumsum(np.r_[0, strides])
    if places.dtype.kind == "f" and steps[-1]:
        usual = (places[-1] - places[0]) / steps[-1]
    return Grid(
        steps - steps[-1] - 1,
        np.r_[False, np.abs(gaps / usual - strides) > MOST_JITTER],
        lambda _: replace(axis, places=places[-1].item() + usual * np.arange(1, FEWEST_DATES + 1)),
    )


def _zone(date: pd.Timestamp) -> str | None:
    """Its name, or failing that its offset."""
    if date.tz is None:
        return None
    return str(getattr(date.tz, "key", None) or getattr(date.tz, "zone", None) or date.isoformat()[-6:])
