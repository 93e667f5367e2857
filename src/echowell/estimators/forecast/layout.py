"""The form in which a series came, for its forecast to go back in: pandas, with the dates continued."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from echowell.arrays import Floats
from echowell.errors import EchowellError


@dataclass(frozen=True)
class Continuation:
    """How a pandas index goes on, in plain values that a model file can hold."""

    kind: str
    """"dates", "periods", "durations" or "numbers"."""
    last: Any
    step: Any
    name: Any
    zone: str | None = None
    unit: str | None = None

    @classmethod
    def of(cls, index: Any, name: str) -> Self:
        import pandas as pd

        label = None if index.name is None else str(index.name)
        if isinstance(index, pd.PeriodIndex):
            _check_even(name, index, np.diff(index.asi8) == index.freq.n)
            return cls("periods", int(index.asi8[-1]), index.freqstr, label)
        if isinstance(index, pd.DatetimeIndex):
            frequency = _frequency(index, name)
            return cls(
                "dates", index[-1].isoformat(), frequency, label, index.tz and _zone(index.tz), index.unit
            )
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
        return cls("durations" if timed else "numbers", places[-1].item(), step, label)

    def following(self, count: int) -> Any:
        import pandas as pd

        if self.kind == "periods":
            last = pd.Period(ordinal=self.last, freq=self.step)
            return pd.period_range(last + 1, periods=count, name=self.name)
        if self.kind == "dates":
            last = pd.Timestamp(self.last).tz_convert(self.zone) if self.zone else pd.Timestamp(self.last)
            return pd.date_range(last, periods=count + 1, freq=self.step, name=self.name, unit=self.unit)[1:]
        places = self.last + self.step * np.arange(1, count + 1)
        return pd.Index(places.astype("m8[ns]") if self.kind == "durations" else places, name=self.name)


@dataclass(frozen=True)
class Layout:
    flat: bool
    names: list[Any] | None = None
    continuation: Continuation | None = None

    @classmethod
    def of(cls, series: Any, name: str) -> Self:
        if not hasattr(series, "iloc"):
            return cls(np.ndim(series) == 1)
        names = [series.name] if series.ndim == 1 else list(series.columns)
        return cls(series.ndim == 1, names, Continuation.of(series.index, name))

    def dress(self, values: Floats) -> Any:
        if self.continuation is None or self.names is None:
            return values[:, 0] if self.flat else values
        import pandas as pd

        index = self.continuation.following(len(values))
        return (
            pd.Series(values[:, 0], index, name=self.names[0])
            if self.flat
            else pd.DataFrame(values, index, self.names)
        )


def _zone(zone: Any) -> str:
    return str(getattr(zone, "key", None) or getattr(zone, "zone", None) or zone)


def _frequency(index: Any, name: str) -> str:
    _check_even(name, index, index[1:] > index[:-1])
    if frequency := index.freqstr or _inferred(index):
        return str(frequency)
    # Find the longest start that has a frequency; the row after it is the one to name.
    even, uneven = 2, len(index)
    while uneven - even > 1:
        middle = (even + uneven) // 2
        even, uneven = (middle, uneven) if _inferred(index[:middle]) else (even, middle)
    _check_even(name, index, np.arange(1, len(index)) < even)
    raise EchowellError(f"{name} has too few dates to tell their frequency: set one with asfreq")


def _inferred(index: Any) -> str | None:
    """Not `infer_freq`, whose return type differs between versions of pandas."""
    frequency: str | None = type(index)(index, freq="infer").freqstr
    return frequency


def _check_even(name: str, index: Any, is_even: Any) -> None:
    for row in np.flatnonzero(~np.asarray(is_even)) + 1:
        raise EchowellError(
            f"{name} must advance in even steps, but {index[row]} in row {row} follows {index[row - 1]}: "
            "sort it, drop repeats and fill gaps, as with sort_index, asfreq and interpolate"
        )
