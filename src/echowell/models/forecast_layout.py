"""The layout in which series came, for their forecasts to go back in, with the dates continued."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.models.time_axis import TimeAxis

if TYPE_CHECKING:
    import pandas as pd

Container = Literal["one", "list", "dict", "wide", "long"]
ID, TIME, VALUE = "unique_id", "ds", "y"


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

    def dress(self, values: Floats, times: "pd.Index | None", ids: "pd.Index | None" = None) -> Any:
        if self.names is None:
            return values[:, 0] if self.flat else values
        import pandas as pd

        index = times if ids is None else pd.MultiIndex.from_arrays([ids.rename(self.id_name), times])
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
            cells = cells.astype("M8[D]") if self.whole_days and cells.dtype.kind == "M" else cells
            own = narwhals.new_series(
                name, cells.tolist() if cells.dtype == object else cells, backend=self.library
            )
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

    def __len__(self) -> int:
        return len(self.form_of)

    def label(self, series: int) -> str:
        """What follows an argument's name to name one of its series."""
        return "" if self.container == "one" else f"[{self.keys[series] if self.keys else int(series)!r}]"

    def latest(self) -> Self:
        """Without the dates that lie long before the series' ends."""
        axes, nexts = [], self.nexts.copy()
        for number, whole in enumerate(self.axes):
            axis, dropped = whole.since(int(nexts[on_it := self.axis_of == number].min()))
            nexts[on_it] -= dropped
            axes.append(axis)
        return replace(self, axes=axes, nexts=nexts)

    def times(self, series: Integers, steps: Integers) -> "pd.Index":
        """For each of these series, the date of that many steps after its first forecast."""
        import pandas as pd

        axis_of, steps = self.axis_of[series], self.nexts[series] + steps
        order = np.argsort(axis_of, kind="stable")
        first, *others = (
            pd.Index(steps[rows]) if axis_of[rows[0]] < 0 else self.axes[axis_of[rows[0]]].index(steps[rows])
            for rows in np.split(order, np.flatnonzero(np.diff(axis_of[order])) + 1)
        )
        return first.append(others)[np.argsort(order)] if others else first

    def dress(self, values: Floats) -> Any:
        """Forecasts, (series, horizon, channels), in this layout."""
        count, horizon, channels = values.shape
        if self.container == "long":
            import pandas as pd

            series, steps = np.divmod(np.arange(count * horizon), horizon)
            ids = pd.Index(self.keys, tupleize_cols=False)[series]
            return self.forms[0].dress(values.reshape(-1, channels), self.times(series, steps), ids)
        dressed, indexes = [], dict[tuple[int, int], "pd.Index"]()
        for at, each in enumerate([values[:, :, 0].T] if self.container == "wide" else values):
            axis, first = place = self.axis_of[at], self.nexts[at]
            if axis >= 0 and place not in indexes:
                indexes[place] = self.axes[axis].index(first + np.arange(horizon))
            dressed.append(self.forms[self.form_of[at]].dress(each, indexes.get(place)))
        if self.container == "dict":
            return dict(zip(self.keys, dressed, strict=True))
        return dressed if self.container == "list" else dressed[0]
