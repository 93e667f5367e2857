"""What a forecaster makes of its inputs and its calendar, before the heads and after them.

A mark is what the dates say of a step, such as that it holds the first of a month or a public holiday.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.errors import EchowellError
from echowell.forecast.timeline import Timeline, per_series, runs
from echowell.forecast.unusual import unusual_steps

# An input counts as having varied by at least this share of its size. Far beyond its range, intervals are
# wider by up to this share.
LEAST_RANGE, MOST_WIDENING = 0.05, 0.5
MOST_CHANNELS_READ = 8
# The marks that all holidays share, and the days from a holiday to each.
AROUND_HOLIDAYS = {"holiday": 0, "holiday -1": -1, "holiday +1": 1, "holiday -2": -2, "holiday +2": 2}
SPARE_DAYS, SHORTEST_MONTH = 2, 28


@dataclass(frozen=True)
class Inputs:
    """Inputs are given by their places. The heads ignore an input that is not in `telling` or `others`."""

    past: tuple[int, ...] = ()
    """Those that are not known in advance."""
    telling: tuple[int, ...] = ()
    """Those that are known in advance, and have shown an effect."""
    others: tuple[int, ...] = ()
    """Those that only the head of memories reads: they are past, or fixed for each series."""
    closing: tuple[tuple[int, float], ...] = ()
    """Each input and value that has always meant zero."""
    holidays: str | None = None
    marks: tuple[str, ...] = ()

    def marked(self, timeline: Timeline) -> Timeline:
        """The timeline with the marks beside its dates, unless it has them. An undated step has none."""
        if self.marks and timeline.marks:
            return timeline
        days = np.full(1, np.nan) if timeline.dates is None else timeline.dates[:, 0]
        found = marks_of(days, self.holidays) if self.marks else {}
        marks = [found.get(name, np.zeros(len(days))) for name in self.marks]
        return replace(timeline, dates=np.column_stack([days, *marks]))

    def chosen(self, timeline: Timeline) -> Timeline:
        """With the marks, and with only `telling` and `others` of the inputs."""
        return self.marked(timeline).with_known(timeline.known.values[:, [*self.telling, *self.others]])

    def cleaned(self, timeline: Timeline, seasons: tuple[int, ...], origins: Integers) -> Timeline:
        """With NaN at closed steps, and at the unusual steps of each series up to its first origin."""
        timeline, values = self.marked(timeline), timeline.values
        if self.closing:
            is_closed = self.closed(timeline.known_so_far().values)
            is_closed &= np.repeat(per_series(np.logical_or, values, ~is_closed), values.lengths)
            timeline = timeline.with_values(np.where(is_closed[:, None], np.nan, values.values))
        is_unusual = unusual_steps(timeline, seasons, origins)
        return timeline.with_values(np.where(is_unusual, np.nan, timeline.values.values))

    def without_past(self, timeline: Timeline) -> Timeline:
        """With 0 for the inputs that are not known in advance."""
        is_past = np.isin(np.arange(timeline.known.channels), self.past)
        return timeline.with_known(np.where(is_past, 0, timeline.known.values)) if self.past else timeline

    def closed(self, inputs: Floats) -> Booleans:
        """For (..., inputs), whether the series is zero at that step."""
        is_closed = np.zeros(inputs.shape[:-1], bool)
        for column, value in self.closing:
            is_closed |= inputs[..., column] == value
        return is_closed

    def widening(self, timeline: Timeline, series: Integers, coming: Floats) -> Floats:
        """(series, horizon): the share by which intervals widen where an input is far outside its range."""
        past = timeline.known_so_far()
        least, most = (per_series(each, past)[series, None] for each in (np.fmin, np.fmax))
        ranges = np.maximum(most - least, LEAST_RANGE * np.maximum(-least, most)) + 1e-300
        beyond = np.delete(np.maximum(least - coming, coming - most) / ranges - 1, self.past, axis=2)
        return np.asarray(MOST_WIDENING * np.tanh(np.fmax.reduce(beyond, axis=2, initial=0)))


def with_channels_as_inputs(timeline: Timeline) -> Timeline:
    """A few channels may tell of each other, so each also reads all of them, as inputs of the past."""
    values, known = timeline.values, timeline.known
    if not 1 < values.channels <= MOST_CHANNELS_READ:
        return timeline
    columns = np.full((known.steps, values.channels), np.nan)
    columns[runs(known.offsets[:-1], values.lengths)] = values.values
    return replace(timeline, known=replace(known, values=np.c_[known.values, columns]))


def _holidays_of(place: str, years: list[int]) -> Any:
    """The names of the holidays by date. `place` is a country, such as "DE", or a region, such as "DE-BY"."""
    import holidays

    country, _, region = place.partition("-")
    try:
        return holidays.country_holidays(country.upper(), region.upper() or None, years, language="en_US")
    except NotImplementedError as error:
        fix = "give a country's code, such as 'DE', or a region's, such as 'DE-BY'"
        raise EchowellError(f"--holidays is {place!r}. {error}: {fix}") from None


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
        known = _holidays_of(holidays, sorted({each.year for each in dates[::SPARE_DAYS].tolist()}))
        names = [known.get_list(each) for each in dates.tolist()]
        is_holiday = np.array(list(map(bool, names)))
        found |= {mark: np.roll(is_holiday, shift) for mark, shift in AROUND_HOLIDAYS.items()}
        for name in sorted(set().union(*names)):
            is_it = np.array([name in each for each in names])
            found |= {name: is_it, f"{name} -1": np.roll(is_it, -1), f"{name} +1": np.roll(is_it, 1)}
    totals = np.pad(np.cumsum(list(found.values()), axis=1, dtype=float), ((0, 0), (1, 0)))
    return dict(zip(found, (totals[:, stops - first] - totals[:, starts - first]) * is_dated, strict=True))
