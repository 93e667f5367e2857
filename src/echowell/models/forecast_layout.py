"""The form in which a series came, for its forecast to go back in: pandas, with the dates continued."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from echowell.arrays import Array, Floats
from echowell.errors import EchowellError


@dataclass(frozen=True)
class Continuation:
    """The pandas index of the steps to forecast, in plain values that a model file can hold."""

    kind: str
    """"dates", "periods", "durations" or "numbers"."""
    places: Array
    name: Any
    unit: str | None = None
    zone: str | None = None

    @classmethod
    def of(cls, index: Any, name: str, horizon: int) -> Self:
        import pandas as pd

        label, ahead = None if index.name is None else str(index.name), np.arange(1, horizon + 1)
        if isinstance(index, pd.PeriodIndex):
            _check_even(name, index, np.diff(index.asi8) == index.freq.n)
            return cls("periods", index.asi8[-1] + index.freq.n * ahead, label, index.freqstr)
        if index.dtype.kind == "M":
            from echowell.io.calendar import find_calendar

            index = pd.DatetimeIndex(index)
            _check_even(name, index, index[1:] > index[:-1])
            if index.nanosecond.any():  # Finer than a calendar counts.
                _check_even(name, index, np.diff(index.asi8) == index.asi8[1] - index.asi8[0])
                dates = index[-1] + pd.to_timedelta((index[1] - index[0]) * ahead)
            else:
                calendar = find_calendar(index)
                steps = calendar.steps(index)
                _check_even(name, index, (np.diff(steps) == 1) & (calendar.errors(index)[1:] == 0))
                dates = calendar.dates(steps[-1] + ahead).as_unit(index.unit)
            return cls("dates", dates.asi8, label, index.unit, _zone(index[-1]))
        if index.dtype.kind not in "iufm":
            raise EchowellError(
                f"{name} has an index of {index.dtype}, which cannot be continued: convert it with "
                "pandas.to_datetime, or drop it with reset_index(drop=True)"
            )
        timed = index.dtype.kind == "m"
        places = index.as_unit("ns").asi8 if timed else index.to_numpy()
        steps = np.diff(places)
        step = np.sort(steps)[(len(steps) - 1) // 2].item() if len(steps) else 1
        _check_even(name, index, np.isclose(steps, step, rtol=1e-3, atol=0) & (places[1:] > places[:-1]))
        return cls("durations" if timed else "numbers", places[-1].item() + step * ahead, label)

    @property
    def index(self) -> Any:
        import pandas as pd

        if self.kind == "periods":
            return pd.PeriodIndex.from_ordinals(self.places, freq=self.unit, name=self.name)
        if self.kind == "dates":
            dates = pd.DatetimeIndex(self.places.astype(f"M8[{self.unit}]"), name=self.name)
            return dates.tz_localize("UTC").tz_convert(self.zone) if self.zone else dates
        return pd.Index(
            self.places.astype("m8[ns]") if self.kind == "durations" else self.places, name=self.name
        )


@dataclass(frozen=True)
class Layout:
    flat: bool
    names: list[Any] | None = None
    continuation: Continuation | None = None

    @classmethod
    def of(cls, series: Any, name: str, horizon: int) -> Self:
        if not hasattr(series, "iloc"):
            return cls(np.ndim(series) == 1)
        names = [series.name] if series.ndim == 1 else list(series.columns)
        return cls(series.ndim == 1, names, Continuation.of(series.index, name, horizon))

    def check_future_dates(self, inputs: Any) -> None:
        if self.continuation is not None:
            check_same_dates(self.continuation.index, inputs)

    def dress(self, values: Floats) -> Any:
        if self.continuation is None or self.names is None:
            return values[:, 0] if self.flat else values
        import pandas as pd

        index = self.continuation.index
        return (
            pd.Series(values[:, 0], index, name=self.names[0])
            if self.flat
            else pd.DataFrame(values, index, self.names)
        )


def check_same_dates(index: Any, inputs: Any) -> None:
    """Inputs are matched to steps by position, so where both have dates, those must agree."""
    theirs: Any = getattr(inputs, "index", None)
    if {type(index).__name__, type(theirs).__name__} in ({"DatetimeIndex"}, {"PeriodIndex"}):
        for row in np.flatnonzero(theirs[: len(index)] != index):
            raise EchowellError(
                f"inputs has {theirs[row]} in row {row}, where the step is {index[row]}: reindex it"
            )


def _zone(date: Any) -> str | None:
    """Its name, or failing that its offset."""
    if date.tz is None:
        return None
    return str(getattr(date.tz, "key", None) or getattr(date.tz, "zone", None) or date.isoformat()[-6:])


def _check_even(name: str, index: Any, is_even: Any) -> None:
    for row in np.flatnonzero(~np.asarray(is_even)) + 1:
        raise EchowellError(
            f"{name} must advance in even steps, but {index[row]} in row {row} follows {index[row - 1]}: "
            "sort it, drop repeats and fill gaps, as with sort_index, asfreq and interpolate"
        )
