"""A fitted forecaster: one or two heads, and the ends of the series that it was fitted on.

    forecast = clip(share lags + (1 - share) smoothers)

Each head also says how far the limits of an interval lie from its forecast. Those distances are mixed by
the squares of the shares: a head with a small share is one whose errors are large and unsteady.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.core.stack import Stack
from echowell.data.schema import Field, Schema
from echowell.errors import EchowellError
from echowell.forecast.lags.design import DIRECT, Plan
from echowell.forecast.lags.head import LagHead, LagStarts
from echowell.forecast.layout import Layout
from echowell.forecast.smoothers.head import SmootherHead
from echowell.forecast.timeline import Timeline
from echowell.runtime import limits

# Fewer equal values than this may be chance, and get an interval like any others.
STEPS_FOR_CONSTANT = 8
# The least that is kept of each series. A backtest recognises the training series by it.
KEPT_STEPS = 32


@dataclass(frozen=True)
class Starts:
    """The origins of some forecasts: each follows one of `steps` in `timeline`."""

    timeline: Timeline
    steps: Integers
    limits: Floats
    """(2, origins, 1, channels): the least and the most that may be forecast."""
    lags: LagStarts | None


@dataclass(frozen=True)
class ForecastModel:
    horizon: int
    smoothers: SmootherHead | None
    lags: LagHead | None
    shares: Floats
    """(channels,): how much the head of lags counts."""
    nonnegative: bool | Literal["auto"] | None
    """None is for models of formats 1 and 2, which set no limits, not even for a constant."""
    names: tuple[str, ...] | None
    input_names: tuple[str, ...] | None
    layout: Layout
    trained_steps: Integers
    """(series,): the length of each training series."""
    ending: Starts

    @property
    def schema(self) -> Schema:
        fields = self.layout.fields + [Field(name, "input") for name in self.input_names or ()]
        return Schema("Forecaster", tuple(fields), len(self.shares), self.layout.step)

    @property
    def seasons(self) -> tuple[int, ...]:
        return self.smoothers.seasons if self.smoothers else ()

    @property
    def has_intervals(self) -> bool:
        return not self.shares.any() or (self.lags is not None and self.lags.margins is not None)

    @property
    def plan(self) -> Plan:
        """That of the head of lags. Without one, it has no lags."""
        without_lags = Plan(self.horizon, DIRECT, 0, 1, False, True, False, 0.0)
        return self.lags.design.plan if self.lags else without_lags

    @property
    def stack(self) -> Stack:
        return self.lags.design.stack if self.lags else Stack((), len(self.shares))

    @property
    def ridge(self) -> float:
        head = self.lags or self.smoothers
        assert head is not None
        return head.ridge

    def starts(self, timeline: Timeline, steps: Integers, seen: Timeline) -> Starts:
        """At these ascending steps. Each series' scales and limits are measured on its part in `seen`."""
        series = timeline.locate(steps)[0]
        least = np.minimum.reduceat(seen.values.values, seen.values.offsets[:-1])[series]
        floored = least >= 0 if self.nonnegative == "auto" else np.full(least.shape, bool(self.nonnegative))
        bounds = np.array([np.where(floored, 0, -np.inf), np.full(least.shape, np.inf)])
        if self.nonnegative is not None:
            bounds = np.where(_unchanged(timeline, steps), np.maximum(least, bounds[0]), bounds)
        lags = self.lags.starts(timeline, steps, seen) if self.lags else None
        return Starts(timeline, steps, bounds[:, :, None], lags)

    def ending_of(self, timeline: Timeline) -> Starts:
        """The starts at the end of each series, with no more of its past than the heads read."""
        starts = self.starts(timeline, timeline.values.offsets[1:] - 1, timeline)
        tail = timeline.latest(self.smoothers.window if self.smoothers else KEPT_STEPS)
        return replace(starts, timeline=tail, steps=tail.values.offsets[1:] - 1)

    def predict(self, starts: Starts, horizon: int, coverage: float | None = None) -> Floats:
        """(parts, origins, horizon, channels): the forecast and, given a coverage, its two limits."""
        timeline, steps, shares = starts.timeline, starts.steps, self.shares
        require_forecast_memory(len(steps) * len(shares), horizon)
        levels = np.array([0.5] if coverage is None else [0.5, (1 - coverage) / 2, (1 + coverage) / 2])
        heads = np.zeros((2, len(levels), len(steps), horizon, len(shares)))
        with np.errstate(over="ignore", invalid="ignore"):
            if self.lags and starts.lags and shares.any():
                columns = self.lags.scaling.columns
                heads[0][..., columns] = self.lags.predict(starts.lags, timeline, steps, horizon, levels)
            if self.smoothers and len(columns := np.flatnonzero(shares < 1)):
                smoothed = timeline.select(columns)
                heads[1][..., columns] = self.smoothers.predict(smoothed, steps, horizon, levels)
            result = shares * heads[0, :1] + (1 - shares) * heads[1, :1]
            heads -= heads[:, :1].copy()
            say = shares**2 / (shares**2 + (1 - shares) ** 2)
            result = result + say * heads[0] + (1 - say) * heads[1]
        if not np.isfinite(result).all():
            raise EchowellError(
                "the forecast overflowed: the history is far larger than the training series, "
                "or the horizon is far too long"
            )
        return np.asarray(np.clip(result, *starts.limits, out=result))


def require_forecast_memory(series: int, horizon: int) -> None:
    """A forecast value is held a few times over, and a few series at once have hundreds of working values."""
    size = horizon * (200 * series + 3000 * min(series, 4))
    purpose = f"a forecast of {horizon:,} steps for {series:,} series"
    limits.require_memory(size, purpose, "shorten the horizon")


def _unchanged(timeline: Timeline, steps: Integers) -> Booleans:
    """(steps, channels): whether a series has been constant from its start to each step."""
    values, times = timeline.values.values, timeline.locate(steps)[1]
    changes = np.zeros(values.shape, np.int64)
    np.cumsum(values[1:] != values[:-1], axis=0, out=changes[1:])
    return np.asarray((changes[steps] == changes[steps - times]) & (times[:, None] + 1 >= STEPS_FOR_CONSTANT))
