"""A fitted forecaster: its heads, and the ends of the series that it was fitted on.

The heads' means and quantiles are averaged by their shares. The lags' quantiles are taken as distances from
their median, and mixed by the squares of the shares: lags with a small share have large and unsteady errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.core.stack import Stack
from echowell.data.schema import Field, Schema
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.forecast.inputs import Inputs, with_channels_as_inputs
from echowell.forecast.lags.head import DIRECT, LagHead, LagStarts, Plan
from echowell.forecast.layout import WORD_MARK, Layout
from echowell.forecast.memories.head import MemoryHead
from echowell.forecast.smoothers.head import SmootherHead
from echowell.forecast.timeline import Timeline, filled, means_of, per_series
from echowell.runtime import limits

# Fewer equal values than this may be chance, and get an interval like any others.
STEPS_FOR_CONSTANT = 8
# The least that is kept of each series. A backtest recognises the training series by it.
KEPT_STEPS = 32
# Sales may have this share of lone steps below zero, or four times as many within this share of their peak.
RETURNS = 0.03
# Where a series is mostly zeros and no step stands out, the quantiles up to this level are zero.
LOW_LEVEL, STANDS_OUT = 0.25, 2.0


@dataclass(frozen=True)
class Starts:
    """The origins of some forecasts: each follows one of `steps` in `timeline`."""

    timeline: Timeline
    """As it was observed, with NaN in its gaps."""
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
    inputs: Inputs | None = None
    """None is for models of formats 1 to 3. Those take every step as it comes, and forecast the median."""
    with_inputs: SmootherHead | None = None
    """The smoothers with the effects of inputs and marks. Beside it, `smoothers` ignore those."""
    memories: MemoryHead | None = None
    votes: tuple[float, float] = (0.0, 0.0)
    """The share of `with_inputs` among the smoothers, and of `memories` beside the smoothers."""

    @property
    def schema(self) -> Schema:
        columns = dict(name.partition(WORD_MARK)[:2] for name in self.input_names or ())
        inputs = [Field(name, "input", "category" if mark else "number") for name, mark in columns.items()]
        return Schema("Forecaster", (*self.layout.fields, *inputs), len(self.shares), self.layout.step)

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
        return next(head.ridge for head in (self.lags, self.smoothers) if head)

    @property
    def past_inputs(self) -> tuple[int, ...]:
        """The inputs whose coming values are not needed."""
        return tuple({*self.inputs.past, *self.inputs.others}) if self.inputs else ()

    def starts(self, timeline: Timeline, steps: Integers) -> Starts:
        """At these ascending steps. Each series' scales and limits are measured up to its first."""
        series, seen = timeline.locate(steps)[0], timeline.until(steps)
        floored = np.full((len(steps), len(self.shares)), bool(self.nonnegative))
        if self.nonnegative == "auto":
            floored = _are_nonnegative(seen.values, but_for_returns=bool(self.inputs))[series]
        bounds = np.array([np.where(floored, 0, -np.inf), np.full(floored.shape, np.inf)])
        if self.nonnegative is not None:
            least = per_series(np.fmin, seen.values)[series]
            bounds = np.where(_unchanged(timeline, steps), np.maximum(least, bounds[0]), bounds)
        lags = self.lags.starts(self._for_lags(timeline), steps, self._for_lags(seen)) if self.lags else None
        return Starts(timeline, steps, bounds[:, :, None], lags)

    def ending_of(self, timeline: Timeline) -> Starts:
        """The starts at the end of each series, with no more of its past than the heads read."""
        starts = self.starts(timeline, timeline.ends)
        smoothed = self.smoothers.window if self.smoothers else KEPT_STEPS
        tail = timeline.latest(max(smoothed, self.memories.recipe.window if self.memories else 0))
        return replace(starts, timeline=tail, steps=tail.ends)

    def predict(self, starts: Starts, horizon: int, levels: Sequence[float] = ()) -> Floats:
        """(1 + levels, origins, horizon, channels): the expected value, and the quantiles at the levels."""
        shares, asked = self.shares, np.array([0.5, *levels])
        require_forecast_memory(len(starts.steps) * len(shares) * (1 + len(levels) // 3), horizon)
        parts: Floats = np.zeros((1 + len(asked), len(starts.steps), horizon, len(shares)))
        with np.errstate(over="ignore", invalid="ignore"):
            if (shares < 1).any():
                self._add_voted(parts, starts, asked)
            if self.lags and starts.lags and shares.any():
                lagged, say = np.zeros_like(parts), shares**2 / (shares**2 + (1 - shares) ** 2)
                arguments = starts.lags, self._for_lags(starts.timeline), starts.steps, horizon
                lagged[..., self.lags.scaling.columns] = self.lags.predict(*arguments, np.r_[0.5, asked])
                medians = shares * lagged[1] + (1 - shares) * parts[1]
                parts = medians + say * (lagged - lagged[1]) + (1 - say) * (parts - parts[1])
            if self.inputs:
                _apply_rules(parts, self.inputs, asked, starts)
            else:
                parts[0] = parts[1]
        if not np.isfinite(parts).all():
            raise EchowellError("the forecast overflowed: scale the history down, or shorten the horizon")
        return np.asarray(np.clip(np.delete(parts, 1, axis=0), *starts.limits))

    def prepared(self, starts: Starts) -> Timeline:
        """The timeline as the smoothers and the memories read it."""
        inputs, timeline = self.inputs, starts.timeline
        return inputs.chosen(inputs.cleaned(timeline, self.seasons, starts.steps)) if inputs else timeline

    def _for_lags(self, timeline: Timeline) -> Timeline:
        return filled(self.inputs.without_past(timeline) if self.inputs else timeline, self.seasons)

    def _add_voted(self, parts: Floats, starts: Starts, levels: Floats) -> None:
        """The mean and the quantiles by all heads but the lags. The memories fade out beyond their reach."""
        prepared, steps, horizon, rest = self.prepared(starts), starts.steps, parts.shape[2], np.ones(1)
        if self.memories:
            own = self.memories.predict(with_channels_as_inputs(prepared), steps, horizon, levels)
            fading = np.minimum(self.memories.recipe.reach / np.arange(1, horizon + 1), 1)[:, None]
            rest = 1 - self.votes[1] * fading * np.isfinite(own).all(axis=0)
            parts += (1 - rest) * np.nan_to_num(own)
        for head, share in (self.smoothers, 1 - self.votes[0]), (self.with_inputs, self.votes[0]):
            if head and share and rest.any():
                prepared = filled(prepared, self.seasons)
                parts += rest * share * head.predict(prepared, steps, horizon, levels)


def _are_nonnegative(batch: Batch, *, but_for_returns: bool) -> Booleans:
    """(series, channels). Returns are a few steps below zero, which stand alone or are tiny."""
    below, lengths = batch.values < 0, batch.lengths[:, None]
    counts = per_series(np.add, batch, below)
    stays = per_series(np.logical_or, batch, below & np.roll(below, 1, axis=0) & (batch.times > 0)[:, None])
    are_tiny = -per_series(np.fmin, batch) <= RETURNS * per_series(np.fmax, batch)
    are_few = np.where(are_tiny, counts <= 4 * RETURNS * lengths, ~stays & (counts <= RETURNS * lengths + 1))
    return np.asarray((counts == 0) | (are_few & (lengths > STEPS_FOR_CONSTANT) & but_for_returns))


def _apply_rules(parts: Floats, inputs: Inputs, levels: Floats, starts: Starts) -> None:
    """What no head needs to learn. `parts` are the mean, the median and the other quantiles."""
    seen, series = starts.timeline.until(starts.steps), starts.timeline.locate(starts.steps)[0]
    batch, coming = seen.values, starts.timeline.inputs(starts.steps, parts.shape[2])[:, 1:]
    if coming.shape[2]:
        parts[2:] += (parts[2:] - parts[1]) * inputs.widening(seen, series, coming)[..., None]
    zeros, means = means_of(batch, batch.values == 0), means_of(batch, np.nan_to_num(batch.values))
    may_be_zero = (zeros[series, None] > 0.5) & (parts[0] < STANDS_OUT * means[series, None])
    low = 1 + np.flatnonzero(levels <= LOW_LEVEL)
    parts[low] = np.minimum(parts[low], np.where(may_be_zero, 0, np.inf))
    parts[:, inputs.closed(coming)] = 0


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
