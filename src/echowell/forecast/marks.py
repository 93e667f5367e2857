"""Marks: what the dates say of each step, such as that it holds the first of a month or a public holiday."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from echowell.arrays import Floats
from echowell.errors import EchowellError
from echowell.forecast.timeline import Timeline

# The marks that all holidays share, and the days from a holiday to each.
AROUND_HOLIDAYS = {"holiday": 0, "holiday -1": -1, "holiday +1": 1, "holiday -2": -2, "holiday +2": 2}
SPARE_DAYS, SHORTEST_MONTH = 2, 28


def holidays_of(place: str, years: Sequence[int] = ()) -> Any:
    """The names of the holidays by date. `place` is a country, such as "DE", or a region, such as "DE-BY"."""
    import holidays

    country, _, region = place.partition("-")
    try:
        return holidays.country_holidays(country.upper(), region.upper() or None, years, language="en_US")
    except NotImplementedError as error:
        raise EchowellError(
            f"--holidays is {place!r}. {error}: give a country's code, such as 'DE', or one with a region's, "
            "such as 'DE-BY'"
        ) from None


def marks_of(days: Floats, holidays: str | None) -> dict[str, Floats]:
    """For each mark, how many of the days of each step have it. `days` are the starts of the steps."""
    if not (is_dated := np.isfinite(days)).any():
        return {}
    starts = np.where(is_dated, days, days[is_dated][0]).astype("m8[D]").astype(int)
    is_followed = is_dated & np.roll(is_dated, -1)
    step = np.median(np.diff(days, append=0)[is_followed]) if is_followed.any() else 1
    # A business day does not stand for the weekend that follows it.
    stops = np.where(is_followed & (step > 1.5), np.roll(starts, -1), starts + 1)
    first = starts.min() - SPARE_DAYS
    dates = np.arange(first, stops.max() + SPARE_DAYS).astype("M8[D]")
    months, found = dates.astype("M8[M]"), {"days": np.ones(len(dates), bool)}
    if step < SHORTEST_MONTH:
        week = np.isin(np.arange(7), (starts + 3) % 7) | (step > 1.5)  # The weekdays that have steps.
        found["first day"] = dates == np.busday_offset(months.astype("M8[D]"), 0, "forward", week)
        found["last day"] = dates == np.busday_offset((months + 1).astype("M8[D]"), -1, "forward", week)
        found |= {f"day {each}": (dates - months).astype(int) == each - 1 for each in range(2, 32)}
    if holidays:
        known = holidays_of(holidays, sorted({each.year for each in dates[::SPARE_DAYS].tolist()}))
        names = [known.get_list(each) for each in dates.tolist()]
        is_holiday = np.array(list(map(bool, names)))
        found |= {mark: np.roll(is_holiday, shift) for mark, shift in AROUND_HOLIDAYS.items()}
        for name in sorted(set().union(*names)):
            is_it = np.array([name in each for each in names])
            found |= {name: is_it, f"{name} -1": np.roll(is_it, -1), f"{name} +1": np.roll(is_it, 1)}
    totals = {name: np.append(0, np.cumsum(each)) for name, each in found.items()}
    return {
        name: (each[stops - first] - each[starts - first]) * 1.0 * is_dated for name, each in totals.items()
    }


def with_marks(timeline: Timeline, names: Sequence[str], holidays: str | None) -> Timeline:
    """The timeline with these marks beside its dates, unless it has them. An undated step has none."""
    if names and timeline.marks:
        return timeline
    days = np.full(1, np.nan) if timeline.dates is None else timeline.dates[:, 0]
    found = marks_of(days, holidays) if names else {}
    return replace(
        timeline, dates=np.column_stack([days, *(found.get(name, np.zeros(len(days))) for name in names)])
    )
