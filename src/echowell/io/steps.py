"""Put a table's rows on even steps: sort them, drop repeats and fill short gaps."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from echowell.io.calendar import Calendar, find_calendar
from echowell.io.source import Source, quote

# A straight line across a longer gap would teach the model something that never happened.
LONGEST_GAP_STEPS = 3
LONGEST_GAP_SHARE = 0.02
MOST_FILLED_SHARE = 1 / 3


@dataclass(frozen=True)
class Observations:
    """Rows of `numbers` (NaN where missing), each with the step it belongs to and its line in the file."""

    source: Source
    names: list[str]
    numbers: NDArray[np.float64]
    steps: NDArray[np.int64]
    lines: NDArray[np.int64]

    def rows(self, chosen: slice | list[int]) -> Self:
        return replace(self, numbers=self.numbers[chosen], steps=self.steps[chosen], lines=self.lines[chosen])

    def columns(self, chosen: slice) -> Self:
        return replace(self, names=self.names[chosen], numbers=self.numbers[:, chosen])

    def gappy_lines(self) -> set[int]:
        """The lines on which a value is missing."""
        return set(self.lines[np.isnan(self.numbers).any(axis=1)].tolist())


def place_on_calendar(observed: Observations, dates: list[datetime]) -> tuple[Observations, Calendar]:
    """The rows in the order of their dates, one for each, with steps that count along their calendar."""
    kept = _sorted_without_repeats(observed, dates)
    observed, dates = observed.rows(kept), [dates[row] for row in kept]
    if len(dates) < 2:
        raise observed.source.error("one date does not make a series. Add more rows.")
    calendar = find_calendar(dates)
    steps = [calendar.index(date) for date in dates]
    for date, step, line in zip(dates, steps, observed.lines, strict=True):
        if calendar.date(step) != date:
            raise observed.source.error(
                f"{date} falls between the steps of a series that runs {calendar} from {calendar.start}. "
                "Correct the date, or resample the series to even steps.",
                line,
            )
    return replace(observed, steps=np.array(steps)), calendar


def _sorted_without_repeats(observed: Observations, dates: list[datetime]) -> list[int]:
    source, lines = observed.source, observed.lines.tolist()
    first_rows: dict[datetime, int] = {}
    repeats = []
    for row, date in enumerate(dates):
        first = first_rows.setdefault(date, row)
        if first == row:
            continue
        if not np.array_equal(observed.numbers[first], observed.numbers[row], equal_nan=True):
            raise source.error(
                f"{date} is also on line {lines[first]}, with other values. "
                "Keep one row for each date, and give each series a column of its own.",
                lines[row],
            )
        repeats.append(lines[row])
    source.warn("exact repeats of earlier rows were dropped", repeats)
    backward = [lines[first_rows[date]] for previous, date in pairwise(first_rows) if date < previous]
    source.warn("dates were out of order, so the rows were sorted", backward)
    return [first_rows[date] for date in sorted(first_rows)]


def fill_gaps(observed: Observations) -> NDArray[np.float64]:
    """One row for every step from the first to the last. Gaps at either end take the nearest value."""
    known = ~np.isnan(observed.numbers)
    for name, column in zip(observed.names, known.T, strict=True):
        _check_gaps(observed, name, column)
    steps = observed.steps - observed.steps[0]
    every_step = np.arange(steps[-1] + 1)
    return np.column_stack(
        [
            np.interp(every_step, steps[present], column[present])
            for column, present in zip(observed.numbers.T, known.T, strict=True)
        ]
    )


def _check_gaps(observed: Observations, name: str, known: NDArray[np.bool_]) -> None:
    steps = observed.steps
    edges = np.concatenate([[steps[0] - 1], steps[known], [steps[-1] + 1]])
    gaps = np.diff(edges) - 1
    longest = max(LONGEST_GAP_STEPS, int(LONGEST_GAP_SHARE * len(steps)))
    total = steps[-1] - steps[0] + 1
    line = observed.lines[np.searchsorted(steps, edges[gaps.argmax()], side="right").clip(max=len(steps) - 1)]
    fix = "Supply the values, or leave out the column or that part of the series."
    if gaps.max() > longest:
        raise observed.source.error(
            f"column {quote(name)} has a gap of {gaps.max()} steps; at most {longest} are filled. {fix}",
            line,
        )
    if gaps.sum() > MOST_FILLED_SHARE * total:
        raise observed.source.error(
            f"column {quote(name)} has no value here, nor at {gaps.sum()} of its {total} steps in all. {fix}",
            line,
        )
