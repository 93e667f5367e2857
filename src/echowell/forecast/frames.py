"""Taking arrays, frames, lists and dicts of series apart into numbers, dates and ids."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.core.series_input import SERIES, Names, agreed_names, holds_many, is_numeric
from echowell.data.answer import Curve
from echowell.data.cells import spelling_key
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.forecast.layout import ID, TIME, VALUE, WORD_MARK, Form, Layout
from echowell.forecast.timeline import runs
from echowell.reservoir.inputs import with_channels, wrong_channels

MOST_WORDS = 50


class Rows(NamedTuple):
    """The rows of one series after another, with NaN for what is missing. The layout has no axes yet."""

    batch: Batch
    blocks: Sequence[tuple[Integers, pd.Index]]
    """The series whose indexes are of one type, so that they can be dated together; and their times."""
    layout: Layout
    unused: tuple[Any, ...] = ()
    """The columns of a long frame that stand beside its `y`."""

    def of(self, series: Integers) -> Integers:
        """The places of these series' rows."""
        return runs(self.batch.offsets[series], self.batch.lengths[series])

    def with_form(self, **changes: Any) -> "Rows":
        return self._replace(layout=replace(self.layout, forms=[replace(self.layout.forms[0], **changes)]))

    def curves(self, name: str, like: "Rows", count: int) -> list[Curve]:
        """The first `count` series and channels of `like`, as these rows have them."""
        channels, values, curves = like.batch.channels, self.batch.values, []
        if self.batch.channels != channels:
            raise wrong_channels(name, values, channels)
        sources = places_in(name, self.layout, like.layout)
        for series, channel in (divmod(place, channels) for place in range(count)):
            rows, times = self.of(sources[[series]]), None
            for members, its_times in self.blocks:
                if sources[series] in members:
                    times = its_times[np.searchsorted(self.of(members), rows)]
            words = [] if self.layout.container == "one" else [like.layout.key(series)]
            if channels > 1 or not words:
                words.append((self.layout.forms[0].names or range(channels))[channel])
            curves.append(Curve(": ".join(map(str, words)), times, values[rows, channel]))
        return curves

    def only(self, names: Names, past: Sequence[int] = ()) -> "Rows":
        """Just these columns, in this order, if the series are frames that have them all.

        The `past` inputs may be absent, and so may words that do not occur. A new word is refused.
        """
        form = self.layout.forms[0]
        if not (names and form.names) or self.layout.forms[1:] or names == form.names:
            return self
        columns = dict(zip(map(str, form.names), self.batch.values.T, strict=True))
        given, blank = {name.partition(WORD_MARK)[0] for name in columns}, np.full(self.batch.steps, np.nan)
        for group, is_word, word in (name.partition(WORD_MARK) for name in columns.keys() - set(names)):
            if is_word and (seen := [name for name in names if name.partition(WORD_MARK)[0] == group]):
                raise EchowellError(f"inputs has {group} = {word}, but only {seen} can be used: correct it")
        for at, name in enumerate(names):
            group, is_word, word = name.partition(WORD_MARK)
            if is_word and group in given:  # A column whose words are all numbers was read as numbers.
                columns.setdefault(name, columns.get(group, blank) == pd.to_numeric(word, errors="coerce"))
            elif at in past:
                columns.setdefault(name, blank)
        if not columns.keys() >= set(names):
            return self
        batch = replace(self.batch, values=np.array([columns[name] for name in names], float).T)
        return self._replace(batch=batch).with_form(names=names, flat=False)

    def names(self, name: str, expected: Names = None) -> Names:
        """The column names that the series share with each other and `expected`. Raises if they differ."""
        tables = (SimpleNamespace(columns=form.names or ()) for form in self.layout.forms if not form.flat)
        return agreed_names(name, tables, expected)


def read_rows(name: str, panel: Any, *, as_inputs: bool = False) -> Rows:
    """Raises `EchowellError` for what is not a series or a panel, and for infinity."""
    if isinstance(panel, Rows):
        return panel
    if not (isinstance(panel, Mapping) or holds_many(panel)):
        return _of_table(name, panel, as_inputs)
    if not len(panel):
        raise EchowellError(f"{name} is empty: pass at least one series")
    keys = list(panel) if isinstance(panel, Mapping) else []
    parts, forms, form_of, alike = list[Rows](), dict[Form, int](), [], defaultdict(list)
    for place, (key, table) in enumerate(panel.items() if keys else enumerate(panel)):
        label = f"{name}[{key!r}]"
        parts.append(part := _of_table(label, table, as_inputs))
        if part.layout.container == "long":
            raise EchowellError(f"{label} is a long frame of many series: join such frames with concat")
        if part.batch.channels != parts[0].batch.channels:
            raise wrong_channels(label, part.batch.values, parts[0].batch.channels)
        form_of.append(forms.setdefault(part.layout.forms[0], len(forms)))
        for _, times in part.blocks:
            # Joining indexes loses their frequency, and one with holidays cannot be found again.
            has_holidays = bool(getattr(getattr(times, "freq", None), "holidays", ()))
            alike[times.dtype, times.name, has_holidays * (place + 1)].append(place)
    blocks = []
    for places in alike.values():
        first, *others = (parts[place].blocks[0][1] for place in places)
        blocks.append((np.array(places), first.append(others) if others else first))
    layout = Layout.undated("dict" if keys else "list", keys, list(forms), form_of)
    return Rows(Batch.of([part.batch.values for part in parts]), blocks, layout)


def as_read(name: str, frame: pd.DataFrame, in_columns: bool = False) -> Rows:
    """A frame of a `History`, in which every column is a channel whatever its name."""
    (ids, times), frame = _ids_and_times(frame.index), _spread_words(name, frame)
    form = Form("pandas", False, tuple(frame.columns), in_columns, None if ids is None else ids.name)
    return _rows(name, form, frame.to_numpy(float), times, ids)


def places_in(name: str, given: Layout, series: Layout) -> Integers:
    """For each series, the place of its counterpart in `given`: by key, by position, or the only one."""
    if given.container == "one":
        return np.zeros(len(series), int)
    if given.keys and series.keys:
        place = {key: at for at, key in enumerate(given.keys)}
        for key in (key for key in series.keys if key not in place):
            raise EchowellError(f"{name} has no rows for the series {key!r}: add them")
        return np.array([place[key] for key in series.keys])
    if len(given) != len(series):
        raise EchowellError(f"{name} must have rows for each of the {len(series)} series; got {len(given)}")
    return np.arange(len(series))


def has_spare_text(frame: pd.DataFrame) -> bool:
    """Whether a column holds text that only the reader of tables can make sense of."""
    if {ID, VALUE} <= set(frame.columns):
        return False
    others = [name not in (ID, TIME) and not _holds_dates(dtype) for name, dtype in frame.dtypes.items()]
    return not is_numeric(frame.iloc[:, np.flatnonzero(others)])


def _rows(name: str, form: Form, values: Floats, times: Any = None, ids: pd.Index | None = None) -> Rows:
    """One series. Given `ids`, a long frame's series as they first appear, each in the order of its times."""
    values = with_channels(name, values)
    if ids is None:
        batch, layout = Batch(values, np.array([0, len(values)])), Layout.undated("one", [], [form], [0])
    else:
        codes, keys = pd.factorize(ids)
        ranks = codes * (len(codes) + 1) + pd.factorize(times, sort=True)[0]
        order = slice(None) if (ranks[1:] >= ranks[:-1]).all() else np.argsort(ranks, kind="stable")
        batch, times = Batch.of_lengths(values[order], np.bincount(codes)), times[order]
        layout = Layout.undated("long", keys.tolist(), [form], [0] * len(keys))
    for row in np.nonzero(np.isinf(batch.values))[0][:1]:
        label = name + layout.label(np.searchsorted(batch.offsets, row, side="right") - 1)
        raise EchowellError(f"{label} has infinity in row {batch.times[row]}: fill it in or remove it")
    return Rows(batch, [] if times is None else [(np.arange(len(batch)), times)], layout)


def _of_table(name: str, table: Any, as_inputs: bool) -> Rows:
    """Raises `EchowellError` for what is not numbers, and names the column at fault."""
    if table is None:
        raise checks.refuse(name, table, SERIES)
    if isinstance(table, pd.Series | pd.DataFrame):
        return _of_pandas(name, table, as_inputs)
    if not isinstance(table, np.ndarray | list | tuple) and (rows := _of_other_frame(name, table, as_inputs)):
        return rows
    values = checks.numeric(name, table)
    return _rows(name, Form("numpy", flat=values.ndim == 1), values)


def _of_pandas(name: str, table: Any, as_inputs: bool) -> Rows:
    is_flat = table.ndim == 1
    frame, names = (table.to_frame(), [table.name]) if is_flat else (table, list(table.columns))
    time, unused = None, ()
    # Beside an index of dates, a column of dates is a mistake, which `_numbers` names.
    if not (is_flat or _holds_dates(frame.index.dtype) or frame.index.nlevels > 1):
        dated = (column for column, dtype in frame.dtypes.items() if _holds_dates(dtype))
        time = TIME if TIME in names else next(dated, None)
    ids, times = _ids_and_times(frame.index if time is None else pd.Index(frame[time]))
    if not is_flat and ID in names:
        if time is None:
            raise EchowellError(f"{name} has a column {ID!r} but no {TIME!r}: put the dates or steps in one")
        ids = pd.Index(frame[ID])
    if ids is not None and ids.hasnans:
        raise EchowellError(f"{name} has no id in row {ids.isna().argmax()}: fill it in or remove the row")
    kept = [place for place, column in enumerate(names) if time is None or column not in (ID, time)]
    if ids is not None and VALUE in names and not is_flat:
        others = [place for place in kept if names[place] != VALUE]
        unused = tuple(names[place] for place in others)
        kept = others if as_inputs and others else [names.index(VALUE)]
    frame = frame if len(kept) == len(names) else frame.iloc[:, kept]
    channels, id_name = tuple(names[place] for place in kept), None if ids is None else ids.name
    if as_inputs and (spread := _spread_words(name, frame)) is not frame:
        frame, channels, is_flat = spread, tuple(spread.columns), False
    form = Form("pandas", is_flat, channels, time is not None, id_name)
    # Inputs are matched by position where their index is of no use.
    times = _times(name, times, required=not as_inputs or ids is not None)
    return _rows(name, form, _numbers(name, frame), times, ids)._replace(unused=unused)


def _spread_words(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """With a column for each word in place of each column of words. A blank cell is none of the words."""
    columns = {}
    for title, column in frame.items():
        codes, cells = pd.factorize(column if column.dtype.kind == "O" else column[:0])
        words = [spelling_key(cell) for cell in cells if isinstance(cell, str)]
        if len(words) < len(cells) or not pd.isna(pd.to_numeric(words, errors="coerce")).any():
            columns[title] = column
        elif len(set(words)) > MOST_WORDS:
            raise EchowellError(f"{name} has over {MOST_WORDS} different words in {title!r}: use fewer")
        else:
            for word in sorted(set(words) - {""}):
                columns[f"{title}{WORD_MARK}{word}"] = np.array([*words, ""])[codes] == word
    return frame if columns.keys() == set(frame.columns) else pd.DataFrame(columns, frame.index)


def _ids_and_times(index: pd.Index) -> tuple[pd.Index | None, pd.Index]:
    """Where several levels come before the times, an id is a tuple, and so is the name of the ids."""
    if index.nlevels == 1:
        return None, index
    ids, times = index.droplevel(-1), index.get_level_values(-1)
    return ids if ids.nlevels == 1 else ids.to_flat_index().rename(tuple(ids.names)), times


def _holds_dates(dtype: Any) -> bool:
    return dtype.kind == "M" or str(dtype).startswith("period")


def _numbers(name: str, frame: pd.DataFrame) -> Floats:
    for title, column in frame.items():
        if column.dtype.kind not in "biuf" and not is_numeric(column.dropna().to_frame()):
            raise EchowellError(
                f"column {title!r} of {name} holds {column.dtype}, such as {column.iloc[0]!r}, not numbers: "
                f"drop it, or rename it {TIME!r} if it holds the dates, or {ID!r} if it names the series"
            )
    return np.asarray(frame.to_numpy(float, na_value=np.nan))


def _times(name: str, index: pd.Index, required: bool) -> pd.Index | None:
    """An index of dates, periods, durations or numbers, backed by NumPy."""
    if index.nlevels == 1 and index.hasnans and required:
        raise EchowellError(f"{name} has no date in row {index.isna().argmax()}: fill it in or remove it")
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return index
    if index.dtype.kind in "Mm":
        return (pd.DatetimeIndex if index.dtype.kind == "M" else pd.TimedeltaIndex)(index)
    if index.dtype.kind in "iuf":
        return pd.Index(index.to_numpy(float if index.dtype.kind == "f" else np.int64), name=index.name)
    try:
        return pd.to_datetime(index.astype(object), format="ISO8601").rename(index.name)
    except (TypeError, ValueError):
        if not required:
            return None
        raise EchowellError(
            f"{name} has an index of {index.dtype}, such as {index[0]!r}, which cannot be continued: convert "
            "it with pandas.to_datetime, or drop it with reset_index(drop=True)"
        ) from None


def _of_other_frame(name: str, table: Any, as_inputs: bool) -> Rows | None:
    """A series or frame of polars or Arrow, by way of pandas. None for anything else."""
    import narwhals.stable.v2 as nw

    given = nw.from_native(table, allow_series=True, pass_through=True)
    if isinstance(given, nw.LazyFrame):
        given = given.collect()
    if not isinstance(given, nw.Series | nw.DataFrame) or given.implementation.is_pandas_like():
        return None
    frame, columns = given.to_frame() if isinstance(given, nw.Series) else given, {}
    for column, dtype in (schema := frame.schema).items():
        values = pd.Series(frame[column].to_numpy(), copy=False)
        zone = getattr(dtype, "time_zone", None)
        columns[column] = values.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else values
    rows = _of_pandas(name, pd.DataFrame(columns, copy=False), as_inputs)
    library = "polars" if frame.implementation.is_polars() else "pyarrow"
    rows = rows.with_form(library=library, flat=given is not frame, whole_days=nw.Date in schema.dtypes())
    return rows if rows.layout.forms[0].in_columns else rows._replace(blocks=[])
