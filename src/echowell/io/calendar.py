"""The regular dates of a series: fixed durations, business days or months."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from itertools import pairwise
from statistics import multimode

from dateutil.relativedelta import relativedelta

from echowell.errors import EchowellError

DAY = timedelta(days=1)
SHORTEST_MONTH = timedelta(days=28)
# As a day of the month, this is clipped to the last one.
MONTH_END = 31
WORKING_DAYS = 5
FRIDAY = 4


@dataclass(frozen=True)
class Calendar(ABC):
    """Gives each step of a series its date. Step 0 is `start`; `str()` says how far apart steps are."""

    start: datetime

    def dates(self, start: int, stop: int) -> list[datetime]:
        """The dates of the steps in `range(start, stop)`, which may lie beyond the series."""
        try:
            return [self.date(index) for index in range(start, stop)]
        except (OverflowError, ValueError):
            raise EchowellError(
                f"Steps {start} to {stop} leave the years 1 to 9999. Ask for fewer."
            ) from None

    def labels(self, start: int, stop: int) -> list[str]:
        """The same dates in ISO form, as short as the series allows: 2024, 2024-03, 2024-03-31 or longer."""
        return [self._label(date) for date in self.dates(start, stop)]

    @abstractmethod
    def date(self, index: int) -> datetime:
        """The date of one step."""

    @abstractmethod
    def index(self, date: datetime) -> int:
        """The inverse of `date`. A date between steps gives a step nearby."""

    def _label(self, date: datetime) -> str:
        return date.date().isoformat() if self.start.time() == time() else date.isoformat()


@dataclass(frozen=True)
class FixedSteps(Calendar):
    step: timedelta

    def date(self, index: int) -> datetime:
        return self.start + index * self.step

    def index(self, date: datetime) -> int:
        return (date - self.start) // self.step

    def _label(self, date: datetime) -> str:
        if not self.step % DAY:
            return super()._label(date)
        return date.isoformat(timespec="microseconds" if self.step.microseconds else "auto")

    def __str__(self) -> str:
        return f"every {str(self.step).removesuffix(', 0:00:00')}"


@dataclass(frozen=True)
class BusinessDays(Calendar):
    """Monday to Friday, holidays included."""

    def date(self, index: int) -> datetime:
        weeks, weekday = divmod(self.start.weekday() + index, WORKING_DAYS)
        return self.start + timedelta(weeks=weeks, days=weekday - self.start.weekday())

    def index(self, date: datetime) -> int:
        weeks, weekday = divmod(self.start.weekday() + (date - self.start).days, 7)
        return weeks * WORKING_DAYS + weekday - self.start.weekday()

    def __str__(self) -> str:
        return "every business day"


@dataclass(frozen=True)
class Months(Calendar):
    """Every `step` months (3 for quarters, 12 for years), on one `day` of the month."""

    step: int
    day: int

    def date(self, index: int) -> datetime:
        return self.start + relativedelta(months=index * self.step, day=self.day)

    def index(self, date: datetime) -> int:
        return _months_between(self.start, date) // self.step

    def _label(self, date: datetime) -> str:
        label = super()._label(date)
        if self.day != 1 or self.start.time() != time():
            return label
        is_yearly = self.step % 12 == 0 and self.start.month == 1
        return label.removesuffix("-01-01" if is_yearly else "-01")

    def __str__(self) -> str:
        return "every month" if self.step == 1 else f"every {self.step} months"


def find_calendar(dates: Sequence[datetime]) -> Calendar:
    """The calendar that most of the dates keep to. They are sorted and distinct, and at least two."""
    start = dates[0]
    step = min(multimode(later - earlier for earlier, later in pairwise(dates)))
    if step >= SHORTEST_MONTH:
        months = min(multimode(_months_between(earlier, later) for earlier, later in pairwise(dates)))
        on_day = {
            day: sum(date == date + relativedelta(day=day) for date in dates)
            for day in (MONTH_END, *multimode(date.day for date in dates)[:1])
        }
        day = max(on_day, key=on_day.__getitem__)
        if months and on_day[day] > len(dates) / 2:
            return Months(start, months, day)
    skips_a_weekend = any(
        earlier.weekday() == FRIDAY and later - earlier == 3 * DAY for earlier, later in pairwise(dates)
    )
    if step == DAY and skips_a_weekend and all(date.weekday() < WORKING_DAYS for date in dates):
        return BusinessDays(start)
    return FixedSteps(start, step)


def _months_between(earlier: datetime, later: datetime) -> int:
    return (later.year - earlier.year) * 12 + later.month - earlier.month
