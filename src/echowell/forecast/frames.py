"""Taking arrays, frames, lists and dicts of series apart into numbers, dates and ids."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from echowell import checks
from echowell.arrays import NONE, Floats, Integers
from echowell.core.series_input import SERIES, Names, agreed_names, holds_many, is_numeric
from echowell.data.answer import Curve
from echowell.data.cells import spelling_key
from echowell.errors import EchowellError
from echowell.forecast.layout import ID, TIME, VALUE, WORD_MARK, Container, Form, Layout
from echowell.forecast.timeline import runs
from echowell.reservoir.inputs import with_channels, wrong_channels

FLAT, WITH_CHANNELS = Form("numpy", flat=True), Form("numpy", flat=False)
MOST_WORDS = 50


class Parts(NamedTuple):
    form: Form
    values: Floats
    """(rows, channels), with NaN for what is missing."""
    times: pd.Index | None = None
    ids: pd.Index | None = None
    """Only a long frame has them."""
    unused: tuple[Any, ...] = ()
    """The columns of a long frame that stand beside its `y`."""


def take_apart(name: str, table: Any, *, as_inputs: bool = False) -> Parts:
    """Raises `EchowellError` for what is not numbers, and names the column at fault."""
    if isinstance(table, Parts):
        parts = table
    elif isinstance(table, pd.Series | pd.DataFrame):
        parts = _of_pandas(name, table, as_inputs)
    elif isinstance(table, np.ndarray | list | tuple):
        parts = _of_array(name, table)
    else:
        parts = _of_other_frame(name, table, as_inputs) or _of_array(name, table)
    with_channels(name, parts.values)  # It refuses an empty table.
    return parts


def _of_array(name: str, table: Any) -> Parts:
    if table is None:
        raise checks.refuse(name, table, SERIES)
    values = checks.numeric(name, table)
    return Parts(FLAT if values.ndim == 1 else WITH_CHANNELS, with_channels(name, values))


def _of_pandas(name: str, table: Any, as_inputs: bool) -> Parts:
    is_flat = table.ndim == 1
    frame, names = (table.to_frame(), [table.name]) if is_flat else (table, list(table.columns))
    time = None if is_flat else _time_column(frame)
    times, unused = frame.index if time is None else pd.Index(frame[time]), ()
    if not is_flat and ID in names:
        if time is None:
            raise EchowellError(f"{name} has a column {ID!r} but no {TIME!r}: put the dates or steps in one")
        ids = pd.Index(frame[ID])
    else:
        ids, times = _ids_and_times(times)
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
    return Parts(form, _numbers(name, frame), times, ids, unused)


def _spread_words(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """With a column for each word in place of each column of words. A blank cell is none of the words."""
    columns = {}
    for title, column in frame.items():
        codes, cells = pd.factorize(column) if column.dtype.kind == "O" else (NONE, NONE)
        words = [spelling_key(cell) for cell in cells if isinstance(cell, str)]
        if (
            len(words) < len(cells)
            or pd.to_numeric(pd.Series(words, dtype=object), errors="coerce").notna().all()
        ):
            columns[title] = column
            continue
        if len(set(words)) > MOST_WORDS:
            raise EchowellError(
                f"column {title!r} of {name} has over {MOST_WORDS} different words: group or drop them"
            )
        columns |= {
            f"{title}{WORD_MARK}{word}": np.array([*words, ""])[codes] == word
            for word in sorted(set(words) - {""})
        }
    return frame if columns.keys() == set(frame.columns) else pd.DataFrame(columns, frame.index)


def _time_column(frame: pd.DataFrame) -> Any:
    """None if the index holds the dates. A column of dates is then a mistake, which `_numbers` names."""
    if _holds_dates(frame.index.dtype) or frame.index.nlevels > 1:
        return None
    dated = (column for column, dtype in frame.dtypes.items() if _holds_dates(dtype))
    return TIME if TIME in list(frame.columns) else next(dated, None)


def _ids_and_times(index: pd.Index) -> tuple[pd.Index | None, pd.Index]:
    """Where several levels come before the times, an id is a tuple, and so is the name of the ids."""
    if index.nlevels == 1:
        return None, index
    ids, times = index.droplevel(-1), index.get_level_values(-1)
    return ids if ids.nlevels == 1 else ids.to_flat_index().rename(tuple(ids.names)), times


def as_read(frame: pd.DataFrame, in_columns: bool = False) -> Parts:
    """A frame of a `History`, in which every column is a channel whatever its name."""
    (ids, times), frame = _ids_and_times(frame.index), _spread_words("inputs", frame)
    form = Form("pandas", False, tuple(frame.columns), in_columns, None if ids is None else ids.name)
    return Parts(form, frame.to_numpy(float), times, ids)


def has_spare_text(frame: pd.DataFrame) -> bool:
    """Whether a column holds text that only the reader of tables can make sense of."""
    if {ID, VALUE} <= set(frame.columns):
        return False
    others = [name not in (ID, TIME) and not _holds_dates(dtype) for name, dtype in frame.dtypes.items()]
    return not is_numeric(frame.iloc[:, np.flatnonzero(others)])


def _holds_dates(dtype: Any) -> bool:
    return dtype.kind == "M" or str(dtype).startswith("period")


def _numbers(name: str, frame: pd.DataFrame) -> Floats:
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind in "biuf":
            continue
        column = frame.iloc[:, place]
        try:
            if dtype.kind == "O" and not _holds_dates(dtype):
                column.to_numpy(float, na_value=np.nan)
                continue
        except (TypeError, ValueError):
            pass
        raise EchowellError(
            f"column {column.name!r} of {name} holds {dtype}, such as {column.iloc[0]!r}, and not numbers: "
            f"drop it, or rename it {TIME!r} if it holds the dates, or {ID!r} if it tells the series apart"
        )
    return np.asarray(frame.to_numpy(float, na_value=np.nan))


def _times(name: str, index: pd.Index, required: bool) -> pd.Index | None:
    """An index of dates, periods, durations or numbers, backed by NumPy."""
    if index.nlevels == 1 and index.hasnans and required:
        row = index.isna().argmax()
        raise EchowellError(f"{name} has no date in row {row}: fill it in or remove the row")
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


def _of_other_frame(name: str, table: Any, as_inputs: bool) -> Parts | None:
    """A series or frame of polars or Arrow, by way of pandas. None for anything else."""
    import narwhals.stable.v2 as nw

    given = nw.from_native(table, allow_series=True, pass_through=True)
    if isinstance(given, nw.LazyFrame):
        given = given.collect()
    if not isinstance(given, nw.Series | nw.DataFrame) or given.implementation.is_pandas_like():
        return None
    frame, columns = given.to_frame() if isinstance(given, nw.Series) else given, {}
    for column, dtype in frame.schema.items():
        values = pd.Series(frame[column].to_numpy(), copy=False)
        zone = getattr(dtype, "time_zone", None)
        columns[column] = values.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else values
    parts = _of_pandas(name, pd.DataFrame(columns, copy=False), as_inputs)
    form = replace(
        parts.form,
        library="polars" if frame.implementation.is_polars() else "pyarrow",
        flat=isinstance(given, nw.Series),
        whole_days=nw.Date in frame.schema.dtypes(),
    )
    return parts._replace(form=form, times=parts.times if form.in_columns else None)


class Block(NamedTuple):
    """Series whose indexes are of one type, so that they can be dated together."""

    series: Integers
    times: pd.Index


class Rows(NamedTuple):
    """The rows of one series after another."""

    values: Floats
    counts: Integers
    blocks: list[Block]
    layout: Layout
    """It has no axes yet."""
    unused: tuple[Any, ...]

    @property
    def starts(self) -> Integers:
        return np.cumsum(self.counts) - self.counts

    def of(self, series: Integers) -> Integers:
        """The places of these series' rows."""
        return runs(self.starts[series], self.counts[series])

    def curves(self, name: str, like: "Rows", count: int) -> list[Curve]:
        """Those that match the first `count` in `like`, which must have as many channels."""
        channels, layout, curves = like.values.shape[1], self.layout, []
        if self.values.shape[1] != channels:
            raise wrong_channels(name, self.values, channels)
        sources = places_in(name, layout, like.layout)
        for series, channel in (divmod(place, channels) for place in range(count)):
            rows, times = self.of(sources[[series]]), None
            for block in (block for block in self.blocks if sources[series] in block.series):
                times = block.times[np.searchsorted(self.of(block.series), rows)]
            words = [] if layout.container == "one" else [like.layout.key(series)]
            if channels > 1 or not words:
                words.append((layout.forms[0].names or range(channels))[channel])
            curves.append(Curve(": ".join(map(str, words)), times, self.values[rows, channel]))
        return curves

    def only(self, names: Names) -> "Rows":
        """Just these columns, in this order, if the series are frames that have them all."""
        form = self.layout.forms[0]
        if not (names and form.names and len(self.layout.forms) == 1 and set(names) <= set(form.names)):
            return self
        columns = slice(None) if names == form.names else [form.names.index(name) for name in names]
        layout = replace(self.layout, forms=[replace(form, names=names)])
        return self._replace(values=self.values[:, columns], layout=layout)

    def like(self, names: Names, past: Sequence[int]) -> "Rows":
        """As `only`, for a model's inputs. The `past` inputs, and words that do not occur, may be absent."""
        form = self.layout.forms[0]
        if not (names and form.names) or self.layout.forms[1:] or set(names) <= set(form.names) <= set(names):
            return self.only(names)
        columns = dict(zip(map(str, form.names), self.values.T, strict=True))
        given, blank = {name.partition(WORD_MARK)[0] for name in columns}, np.full(len(self.values), np.nan)
        for at, name in enumerate(names):
            group, is_word, word = name.partition(WORD_MARK)
            for new in (each for each in columns if each.startswith(group + WORD_MARK) and each not in names):
                seen = [each.partition(WORD_MARK)[2] for each in names if each.startswith(group + WORD_MARK)]
                raise EchowellError(
                    f"inputs has {new}, and the model was fitted on {seen or 'numbers'}: use those"
                )
            if is_word and group in given:  # A column whose words are all numbers was read as numbers.
                columns.setdefault(name, columns.get(group, blank) == pd.to_numeric(word, errors="coerce"))
            elif at in past:
                columns.setdefault(name, blank)
        layout = replace(
            self.layout, forms=[replace(form, names=tuple(columns), flat=form.flat and len(columns) == 1)]
        )
        return self._replace(values=np.column_stack(list(columns.values())), layout=layout).only(names)

    def names(self, name: str, expected: Names = None) -> Names:
        """The column names that the series share with each other and `expected`. Raises if they differ."""
        tables = (SimpleNamespace(columns=form.names or ()) for form in self.layout.forms if not form.flat)
        return agreed_names(name, tables, expected)


def read_rows(name: str, panel: Any, *, as_inputs: bool = False) -> Rows:
    """Raises `EchowellError` for what is not a series or a panel, and for infinity."""
    keys = list(panel) if isinstance(panel, Mapping) else []
    if not isinstance(panel, Parts) and (isinstance(panel, Mapping) or holds_many(panel)):
        if not len(panel):
            raise EchowellError(f"{name} is empty: pass at least one series")
        items = panel.items() if keys else enumerate(panel)
        labelled = {f"{name}[{key!r}]": item for key, item in items}
        parts = {label: take_apart(label, item, as_inputs=as_inputs) for label, item in labelled.items()}
        rows = _joined("dict" if keys else "list", keys, parts)
    elif (table := take_apart(name, panel, as_inputs=as_inputs)).ids is None:
        rows = _joined("one", [], {name: table})
    else:
        rows = _sorted(table)
    for row in np.flatnonzero(np.isinf(rows.values).any(axis=1))[:1]:
        series = np.searchsorted(rows.starts, row, side="right") - 1
        raise EchowellError(
            f"{name}{rows.layout.label(series)} has infinity in row {row - rows.starts[series]}: "
            "fill it in or remove it"
        )
    return rows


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


def _undated(container: Container, keys: list[Any], forms: list[Form], form_of: Integers) -> Layout:
    return Layout(container, keys, forms, form_of, [], np.full(len(form_of), -1), np.zeros(len(form_of), int))


def _joined(container: Container, keys: list[Any], labelled: dict[str, Parts]) -> Rows:
    parts, alike = list(labelled.values()), defaultdict(list)
    forms: dict[Form, int] = {}
    for place, (label, part) in enumerate(labelled.items()):
        channels, expected = part.values.shape[1], parts[0].values.shape[1]
        if part.ids is not None:
            raise EchowellError(f"{label} is a long frame of many series: join such frames with concat")
        if channels != expected:
            raise wrong_channels(label, part.values, expected)
        forms.setdefault(part.form, len(forms))
        if part.times is not None:
            # Joining indexes loses their frequency, and one with holidays cannot be found again.
            has_holidays = bool(getattr(getattr(part.times, "freq", None), "holidays", ()))
            alike[part.times.dtype, part.times.name, has_holidays * (place + 1)].append(place)
    blocks = []
    for places in alike.values():
        first, *others = (times for place in places if (times := parts[place].times) is not None)
        blocks.append(Block(np.array(places), first.append(others) if others else first))
    layout = _undated(container, keys, list(forms), np.array([forms[part.form] for part in parts]))
    values = parts[0].values if len(parts) == 1 else np.concatenate([part.values for part in parts])
    return Rows(values, np.array([len(part.values) for part in parts]), blocks, layout, ())


def _sorted(long: Parts) -> Rows:
    """A long frame's series in the order in which they first appear, each in the order of its dates."""
    assert long.times is not None
    codes, keys = pd.factorize(long.ids)
    ranks = codes * (len(codes) + 1) + pd.factorize(long.times, sort=True)[0]
    order = slice(None) if (ranks[1:] >= ranks[:-1]).all() else np.argsort(ranks, kind="stable")
    layout = _undated("long", keys.tolist(), [long.form], np.zeros(len(keys), int))
    blocks = [Block(np.arange(len(keys)), long.times[order])]
    return Rows(long.values[order], np.bincount(codes), blocks, layout, long.unused)
