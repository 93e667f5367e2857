"""The one way from a model and a question to forecasts, which every method and every door then lays out."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from echowell import checks
from echowell.arrays import Floats
from echowell.data.schema import Schema
from echowell.data.table import distinct
from echowell.forecast import explaining, totals
from echowell.forecast.layout import ID, TIME, Layout
from echowell.forecast.model import ForecastModel
from echowell.forecast.starting import forecast_starts
from echowell.forecast.timeline import Timeline
from echowell.runtime.limits import require_allowed

MOST_LEVELS = 999


class Question(NamedTuple):
    history: Any = None
    inputs: Any = None
    horizon: int | None = None
    levels: Sequence[float] = ()
    explain: bool = False
    totals: bool = False


class Forecasts(NamedTuple):
    """The arrays end in (series, horizon, channels). Totals follow the series, as in `layout`."""

    layout: Layout
    past: Timeline
    values: Floats
    """The expected value, and then each quantile."""
    parts: dict[str, Floats]
    """The explanation, if one was asked for."""

    def frame(self, columns: Mapping[str, Floats]) -> Any:
        """A long frame of the ids, the channel if there are several, the date, and these columns."""
        layout, (_, count, horizon, channels) = self.layout, self.values.shape
        series, channel, ahead = np.indices((count, channels, horizon)).reshape(3, -1)
        keys, names = pd.Index(layout.keys or range(count), tupleize_cols=False), layout.forms[0].id_names
        ids = map(pd.Index, zip(*keys, strict=True)) if names[1:] else [keys] * (layout.container != "one")
        table = [(name or ID, each[series]) for name, each in zip(names, ids, strict=False)]
        if channels > 1:
            table.append(
                ("column", pd.Index(layout.forms[0].names or range(channels), tupleize_cols=False)[channel])
            )
        table.append((next((axis.name for axis in layout.axes), None) or TIME, layout.times(series, ahead)))
        table += [(name, values.transpose(0, 2, 1).ravel()) for name, values in columns.items()]
        titles, cells = zip(*table, strict=True)
        return layout.forms[0].native(
            pd.DataFrame(dict(zip(distinct(list(map(str, titles))), cells, strict=True)))
        )


def forecasts(model: ForecastModel, schema: Schema, question: Question) -> Forecasts:
    """Raises `EchowellError` for a question that the model cannot answer."""
    horizon = model.horizon if question.horizon is None else checks.whole("horizon", question.horizon)
    starts, layout, past = forecast_starts(model, schema, question.history, question.inputs, horizon)
    if question.history is not None or question.horizon is not None:
        require_allowed(
            "forecast", horizon * len(layout) * len(model.shares) * (1 + len(question.levels) // 3)
        )
    values = model.predict(starts, horizon, question.levels)
    parts = explaining.explain(model, starts, values[0]) if question.explain else {}
    if checks.flag("totals", question.totals):
        if layout.container == "one" and (channels := values.shape[3]) > 1:
            layout, past = layout.as_wide(list(layout.forms[0].names or range(channels))), past.by_channel()
            values, parts = values.swapaxes(1, 3), {name: each.swapaxes(0, 2) for name, each in parts.items()}
        layout, adding = totals.groups_of(layout)
        sums = totals.added(adding, values[0])[None]
        if len(levels := np.array(question.levels)):
            sums = np.r_[sums, totals.total_quantiles(model, starts, horizon, levels, adding)]
        values = np.concatenate([values, sums], axis=1)
        parts = {name: np.r_[each, totals.added(adding, each)] for name, each in parts.items()}
    return Forecasts(layout, past, values, parts)


def interval(coverage: float) -> tuple[float, float]:
    """The levels of an interval's limits."""
    coverage = checks.number("coverage", coverage, most=1, above=True)
    return (1 - coverage) / 2, (1 + coverage) / 2


def levels_of(quantiles: Any) -> dict[str, float]:
    """Each level by its name. They may be a number, a list, or text such as "0.1,0.5,0.9"."""
    try:
        levels = np.array(quantiles.split(",") if isinstance(quantiles, str) else quantiles, float, ndmin=1)
    except (TypeError, ValueError):
        levels = np.zeros(0)
    if levels.ndim > 1 or not 0 < len(levels) <= MOST_LEVELS or not ((levels > 0) & (levels < 1)).all():
        raise checks.refuse(
            "quantiles", quantiles, f"up to {MOST_LEVELS} numbers between 0 and 1, such as 0.1,0.5,0.9"
        )
    return {f"{level:.12g}": level for level in levels.tolist()}
