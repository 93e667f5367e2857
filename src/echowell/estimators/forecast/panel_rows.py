"""A list, dict or frame of series as one run of rows, with their dates and the layout that they came in."""

from collections import defaultdict
from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.errors import EchowellError
from echowell.estimators.forecast.frames import Parts, take_apart
from echowell.estimators.series_input import Names, agreed_names, holds_many
from echowell.models.forecast_layout import Container, Form, Layout
from echowell.models.timeline import runs

if TYPE_CHECKING:
    import pandas as pd


class Block(NamedTuple):
    """Series whose indexes are of one type, so that they can be dated together."""

    series: Integers
    times: "pd.Index"


class Curve(NamedTuple):
    """One channel of one series, to draw."""

    label: str
    times: "pd.Index | None"
    values: Floats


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
            key = (
                []
                if layout.container == "one"
                else [like.layout.keys[series] if like.layout.keys else series]
            )
            column = [(layout.forms[0].names or range(channels))[channel]] if channels > 1 or not key else []
            curves.append(Curve(": ".join(map(str, key + column)), times, self.values[rows, channel]))
        return curves

    def names(self, name: str, expected: Names = None) -> Names:
        """The column names that the series share with each other and `expected`. Raises if they differ."""
        tables = (SimpleNamespace(columns=form.names or ()) for form in self.layout.forms)
        return agreed_names(name, tables, expected)


def read_rows(name: str, panel: Any, *, as_inputs: bool = False) -> Rows:
    """Raises `EchowellError` for what is not a series or a panel, and for infinity."""
    keys = list(panel) if isinstance(panel, Mapping) else []
    if isinstance(panel, Mapping) or holds_many(panel):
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
    import pandas as pd

    assert long.times is not None
    codes, keys = pd.factorize(long.ids)
    ranks = codes * (len(codes) + 1) + pd.factorize(long.times, sort=True)[0]
    order = slice(None) if (ranks[1:] >= ranks[:-1]).all() else np.argsort(ranks, kind="stable")
    layout = _undated("long", keys.tolist(), [long.form], np.zeros(len(keys), int))
    blocks = [Block(np.arange(len(keys)), long.times[order])]
    return Rows(long.values[order], np.bincount(codes), blocks, layout, long.unused)


def wrong_channels(name: str, values: Floats, expected: int) -> EchowellError:
    return EchowellError(
        f"{name} has {values.shape[1]} channels where {expected} are expected: "
        f"pass it as (time, {expected}), not {values.shape}"
    )
