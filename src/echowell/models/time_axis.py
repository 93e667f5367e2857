"""The dates, or numbers, of a series' steps, in plain values that a model file can hold."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from echowell.arrays import Array, Integers
from echowell.errors import EchowellError

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["dates", "periods", "durations", "numbers"]
# Fewer dates than these cannot tell days from business days.
FEWEST_DATES = 8
KEPT_DATES = 1000


@dataclass(frozen=True)
class TimeAxis:
    kind: Kind
    places: Array
    """Steps 0, 1 and so on: dates since 1970 in `unit`, ordinals of periods, nanoseconds, or numbers."""
    name: Any
    unit: str | None = None
    zone: str | None = None

    @property
    def follows_calendar(self) -> bool:
        """Otherwise the steps are even, and may be counted back before 0."""
        if self.kind != "dates" or len(self.places) < 2:
            return self.kind == "dates"
        return bool(np.diff(self.places[:2]).astype(f"m8[{self.unit}]")[0] >= np.timedelta64(1, "s"))

    def index(self, steps: Integers) -> "pd.Index":
        """The pandas index of these steps. Raises `EchowellError` if they cannot be dated."""
        import pandas as pd

        places = self.places_at(steps)
        if self.kind == "periods":
            return pd.PeriodIndex.from_ordinals(places, freq=self.unit, name=self.name)
        if self.kind == "dates":
            dates = pd.DatetimeIndex(places.astype(f"M8[{self.unit}]"), name=self.name)
            return dates.tz_localize("UTC").tz_convert(self.zone) if self.zone else dates
        return pd.Index(places.astype("m8[ns]") if self.kind == "durations" else places, name=self.name)

    def places_at(self, steps: Integers) -> Array:
        """As `places`, for steps that may lie beyond those."""
        held = len(self.places)
        if steps.min() >= 0 and steps.max() < held:
            return self.places[steps]
        if held < (FEWEST_DATES if self.follows_calendar else 2):
            raise EchowellError(
                f"this model holds the dates of only {held} step(s): pass the series as history, or fit again"
            )
        if not self.follows_calendar:
            span = self.places[-1] - self.places[0]
            step = span / (held - 1) if self.places.dtype.kind == "f" else span // (held - 1)
            return np.asarray(self.places[0] + step * steps)
        from echowell.calendars import continue_dates

        later = continue_dates(self.index(np.arange(held)), int(steps.max()) + 1 - held)
        return np.asarray(np.concatenate([self.places, self.places_of(later)])[steps])

    def places_of(self, index: "pd.Index") -> Array:
        """An index of this kind, in the numbers of `places`."""
        import pandas as pd

        if self.kind in ("numbers", "periods"):
            return np.asarray(index if self.kind == "numbers" else index.asi8)
        try:
            return np.asarray(index.as_unit(self.unit or "ns").asi8)
        except pd.errors.OutOfBoundsDatetime:
            raise EchowellError(
                f"dates in nanoseconds end in 2262, before {index[-1]}: ask for fewer steps, or convert "
                "the dates with as_unit('s')"
            ) from None

    def takes(self, index: "pd.Index", numbers: bool) -> bool:
        """Whether the index is of this kind. Numbers may only count rows, so they must be asked for."""
        kinds = {"dates": index.dtype.kind == "M", "periods": getattr(index, "freqstr", None) == self.unit}
        return bool(kinds.get(self.kind, self.kind == "numbers" and numbers and index.dtype.kind in "iuf"))

    def steps_of(self, index: "pd.Index", first: int, last: int, beyond: int) -> Integers:
        """The step of each date from `first` to at least `beyond` past `last`. Others get `first` - 1."""
        import pandas as pd

        places = self.places_of(index)
        later = len(np.unique(places[places >= self.places_at(np.array([last]))]))
        grid = self.places_at(np.arange(first, last + max(later, beyond)))
        tolerance = np.diff(grid).min() / 4 if len(grid) > 1 else 0
        return np.asarray(first + pd.Index(grid).get_indexer(places, "nearest", tolerance=tolerance))

    def since(self, step: int) -> tuple[Self, int]:
        """The axis without the dates that lie long before this step, and how many were dropped."""
        dropped = max(0, step - KEPT_DATES) if self.follows_calendar else 0
        return replace(self, places=self.places[dropped:]), dropped
