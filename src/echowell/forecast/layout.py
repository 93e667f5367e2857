"""The layout and the dates that series came with, in which their forecasts are given back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from echowell.arrays import Array, Floats, Integers
from echowell.data.schema import Field, Step
from echowell.errors import EchowellError
from echowell.forecast.timeline import Timeline

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["dates", "periods", "durations", "numbers"]
Container = Literal["one", "list", "dict", "wide", "long"]
ID, TIME, VALUE = "unique_id", "ds", "y"
# An input of words becomes a column of 0 and 1 for each word, named by the input, this mark and the word.
WORD_MARK = " = "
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

    def step(self, average: Callable[[Any], Any] = np.median) -> Step | None:
        """The usual step of dates, periods or durations. The mean step of business days is 1.4 days."""
        if self.kind == "numbers" or len(self.places) < 2:
            return None
        index = stamped(self.index(np.arange(len(self.places))[-KEPT_DATES:]))
        return Step(float(average((index[1:] - index[:-1]).total_seconds())))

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
        from echowell.data.calendars import continue_dates

        later = continue_dates(self.index(np.arange(held)), int(steps.max()) + 1 - held)
        return np.asarray(np.concatenate([self.places, self.places_of(later)])[steps])

    def places_of(self, index: "pd.Index") -> Array:
        """An index of this kind, in the numbers of `places`."""
        if self.kind in ("numbers", "periods"):
            return np.asarray(index if self.kind == "numbers" else index.asi8)
        try:
            return np.asarray(index.as_unit(self.unit or "ns").asi8)
        except ValueError:  # As `OutOfBoundsDatetime` is.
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
        places = self.places_of(index)
        later = len(np.unique(places[places >= self.places_at(np.array([last]))]))
        grid = self.places_at(np.arange(first, last + max(later, beyond)))
        tolerance = np.diff(grid).min() / 4 if len(grid) > 1 else 0
        return np.asarray(first + _as_index(grid).get_indexer(places, "nearest", tolerance=tolerance))


@dataclass(frozen=True)
class Form:
    """One array, series or frame, without its values and dates."""

    library: Literal["numpy", "pandas", "polars", "pyarrow"]
    flat: bool
    """Whether it has no axis for channels."""
    names: tuple[Any, ...] | None = None
    in_columns: bool = False
    """Whether the dates and ids are columns, and not the index."""
    id_name: Any = None
    whole_days: bool = False
    """Whether its library holds the dates without times."""

    @property
    def id_names(self) -> list[Any]:
        """`id_name` has several names where several columns together name a series."""
        return list(self.id_name) if isinstance(self.id_name, list | tuple) else [self.id_name]

    def id_columns(self, ids: "pd.Index") -> list["pd.Index"]:
        """The ids, with an index for each of `id_names`."""
        return list(map(_as_index, zip(*ids, strict=True))) if self.id_names[1:] else [ids]

    def to_user_format(self, values: Floats, index: Any, ids: "pd.Index | None" = None) -> Any:
        if self.names is None:
            return values[:, 0] if self.flat else values
        import pandas as pd

        if ids is not None:
            levels, names = [*self.id_columns(ids), index], [*self.id_names, index.name]
            index = pd.MultiIndex.from_arrays(levels, names=names)
        if self.flat and self.library == "pandas":
            return pd.Series(values[:, 0], index, name=self.names[0])
        frame = pd.DataFrame(values, index, list(self.names))
        table = self.native(frame.reset_index() if self.in_columns else frame)
        return table[self.names[0]] if self.flat else table

    def native(self, frame: "pd.DataFrame") -> Any:
        """The frame's columns in this form's library."""
        if self.library in ("numpy", "pandas"):
            return frame
        import narwhals.stable.v2 as narwhals

        columns = {}
        for name, column in frame.items():
            zone = getattr(column.dtype, "tz", None)
            cells = (column.dt.tz_convert(None) if zone else column).to_numpy()
            if column.dtype == object and str in map(type, cells):  # Ids that are numbers, and "total".
                cells = cells.astype(str).astype(object)
            cells = cells.astype("M8[D]") if self.whole_days and cells.dtype.kind == "M" else cells
            cells = cells.tolist() if cells.dtype == object else cells
            own = narwhals.new_series(name, cells, backend=self.library)
            columns[name] = own.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone)) if zone else own
        return narwhals.from_dict(columns).to_native()


@dataclass(frozen=True)
class Layout:
    container: Container
    """A "wide" table has a series in each column. "one" series may have several channels."""
    keys: list[Any]
    """Each series' key, id or column. There are none for "one" and "list"."""
    forms: list[Form]
    form_of: Integers
    axes: list[TimeAxis]
    axis_of: Integers
    """For each series, its place in `axes`, or -1 if it has no index."""
    nexts: Integers
    """For each series, the step of its axis that follows its last row."""

    @classmethod
    def undated(cls, container: Container, keys: list[Any], forms: list[Form], form_of: list[int]) -> Self:
        zeros = np.zeros(len(form_of), int)
        return cls(container, keys, forms, np.array(form_of), [], zeros - 1, zeros)

    def __len__(self) -> int:
        return len(self.form_of)

    @property
    def fields(self) -> list[Field]:
        """The columns of ids, times and values, as far as they have names."""
        form, role = self.forms[0], "series" if self.container == "wide" else "value"
        fields = [Field(name, "id", "text") for name in form.id_names]
        for axis in self.axes[:1]:
            fields.append(Field(axis.name, "time", "number" if axis.kind == "numbers" else "date"))
        fields += [Field(name, role) for name in form.names or ()]  # type: ignore[arg-type]
        return [each for each in fields if isinstance(each.name, str)]

    @property
    def step(self) -> Step | None:
        """The step of time, if all the series are dated alike."""
        return Step.shared(axis.step() for axis in self.axes)

    def key(self, series: Any) -> Any:
        """A series' key, or else its number."""
        return self.keys[series] if self.keys else int(series)

    def label(self, series: Any) -> str:
        """What follows an argument's name to name one of its series."""
        return "" if self.container == "one" else f"[{self.key(series)!r}]"

    def repeated(self, series: Integers, keys: list[Any]) -> Self:
        """A layout of series with these keys, each of which is formed and dated like one of `series`."""
        form_of, axis_of, nexts = self.form_of[series], self.axis_of[series], self.nexts[series]
        return replace(self, keys=keys, form_of=form_of, axis_of=axis_of, nexts=nexts)

    def as_wide(self, channels: int) -> Self:
        """This layout of one series, with each of its channels as a series."""
        columns = list(self.forms[0].names or range(channels))
        return replace(self.repeated(np.zeros(channels, int), columns), container="wide")

    def times(self, series: Integers, steps: Integers) -> "pd.Index":
        """For each of these series, the date of that many steps after its first forecast."""
        axis_of, steps = self.axis_of[series], self.nexts[series] + steps
        order = np.argsort(axis_of, kind="stable")
        first, *others = (
            _as_index(steps[rows]) if axis_of[rows[0]] < 0 else self.axes[axis_of[rows[0]]].index(steps[rows])
            for rows in np.split(order, np.flatnonzero(np.diff(axis_of[order])) + 1)
        )
        return first.append(others)[np.argsort(order)] if others else first

    def labels(self, series: Integers, channels: int, steps: Integers) -> dict[str, "pd.Index"]:
        """The ids, channels and dates of a long table of these series and steps ahead, in that order."""
        place, channel, step = np.indices((len(series), channels, len(steps))).reshape(3, -1)
        labels = {}
        if self.container != "one":
            labels[ID] = _as_index(self.keys or range(len(self)))[series[place]]
        if channels > 1:
            labels["column"] = _as_index(self.forms[0].names or range(channels))[channel]
        return labels | {TIME: self.times(series[place], steps[step])}

    def dated(self, timeline: Timeline, horizon: int) -> Timeline:
        """The timeline of these series with its dates, if it has any, up to a step past the horizon."""
        starts, firsts, days = self.nexts - timeline.lengths, np.full(len(self), -(2**40)), [[np.nan]]
        for number, axis in enumerate(self.axes):
            if (axis.kind == "periods" or axis.follows_calendar) and (on_it := self.axis_of == number).any():
                steps = np.arange(starts[on_it].min(), self.nexts[on_it].max() + horizon + 1)
                firsts[on_it] = sum(map(len, days)) + starts[on_it] - steps[0]
                days += [stamped(axis.index(steps)).tz_localize(None).as_unit("s").asi8 / 86_400, [np.nan]]
        return replace(timeline, dates=np.concatenate(days)[:, None], firsts=firsts) if days[1:] else timeline

    def to_user_format(self, values: Floats) -> Any:
        """Forecasts, (series, horizon, channels), in this layout."""
        count, horizon, channels = values.shape
        if self.container == "long":
            ids, times = self.labels(np.arange(count), 1, np.arange(horizon)).values()
            return self.forms[0].to_user_format(values.reshape(-1, channels), times, ids)
        tables, indexes = [], dict[tuple[int, int], "pd.Index"]()
        for at, each in enumerate([values[:, :, 0].T] if self.container == "wide" else values):
            axis, first = place = self.axis_of[at], self.nexts[at]
            if axis >= 0 and place not in indexes:
                indexes[place] = self.axes[axis].index(first + np.arange(horizon))
            tables.append(self.forms[self.form_of[at]].to_user_format(each, indexes.get(place)))
        if self.container == "dict":
            return dict(zip(self.keys, tables, strict=True))
        return tables if self.container == "list" else tables[0]


def stamped(index: "pd.Index") -> "pd.Index":
    """With the date on which each period begins in its place."""
    return index.to_timestamp() if hasattr(index, "to_timestamp") else index


def _as_index(cells: Any) -> "pd.Index":
    import pandas as pd  # It is slow to import, and opening a model does not need it.

    return pd.Index(cells, tupleize_cols=False)
