"""Learning which inputs and marks have an effect, and how large an effect the evidence allows.

Evidence is t², the squared ratio of a regression's slope to its standard error. It is about 1 by chance.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from echowell.arrays import Floats
from echowell.engine import Batch
from echowell.forecast.inputs import LEAST_RANGE, Inputs
from echowell.forecast.marks import AROUND_HOLIDAYS, marks_of, with_marks
from echowell.forecast.smoothers.effects import Effects, own_scale, surprises
from echowell.forecast.smoothers.families import counts
from echowell.forecast.timeline import Timeline, evenly, filled, means_of
from echowell.forecast.windows import shard_of

SAMPLED_VALUES, SAMPLED_STEPS = 2_000_000, 2200
# The evidence that an input needs. A mark is one of dozens that are tried, and needs more.
FOR_INPUT, FOR_MARK = 4.0, 18.0
# For a mark, a surprise counts as at most this many median surprises, so that one odd day is no evidence.
MOST_SURPRISE, FEWEST_DATES = 5.0, 12
MOST_INPUTS, MOST_MARKS, MOST_OTHERS = 24, 12, 32
# An input that has moved little must have moved this often, or it would get the credit for a shift of level.
FEWEST_CHANGES = 20
# The panel's usual effect of an input counts as at least this many steps of a series' own.
PRIOR_STEPS = 8
# An input means zero if chance would give its zeros less often than this.
CHANCE_OF_CLOSING = 1e-3


def fit_inputs(
    timeline: Timeline, seasons: tuple[int, ...], past: tuple[int, ...], holidays: str | None
) -> tuple[Inputs, Timeline]:
    """The inputs, and the observed timeline as they prepare it. `past` are not known in advance."""
    known, period = timeline.known_so_far(), min(seasons, default=1)
    least, most = (each.reduceat(known.values, known.offsets[:-1]) for each in (np.fmin, np.fmax))
    fixed = np.flatnonzero((least == most).all(axis=0) & (np.ptp(least, axis=0) > 0)).tolist()
    changes = (np.abs(np.diff(known.values, axis=0)) > 0)[known.times[1:] > 0].sum(axis=0)
    has_moved = (most - least > LEAST_RANGE * np.fmax(-least, most)).any(axis=0) | (changes >= FEWEST_CHANGES)
    ahead = [at for at in np.flatnonzero(has_moved).tolist() if at not in (*past, *fixed)]
    others = tuple(dict.fromkeys([*past, *fixed]))[:MOST_OTHERS]
    marks = tuple(AROUND_HOLIDAYS) if holidays else ()
    inputs = Inputs(past, (), others, _closing(timeline, ahead), holidays, marks)
    cleaned = with_marks(inputs.cleaned(timeline, seasons, timeline.values.lengths), (), None)

    tried = cleaned.with_known(timeline.known.values[:, ahead]).by_channel()
    telling = _strongest(_Sample.of(tried).evidence(period), FOR_INPUT, MOST_INPUTS) if ahead else []
    if tried.dates is not None:
        marks = tuple(dict.fromkeys([*marks, *_telling_marks(tried, period, holidays)]))
    inputs = replace(inputs, telling=tuple(ahead[at] for at in telling), marks=marks)
    return inputs, inputs.chosen(cleaned)


def fit_effects(timeline: Timeline, period: int) -> Effects:
    """The usual effects of a timeline's marks and inputs. It has one channel, and NaN in its gaps."""
    sample = _Sample.of(timeline)
    positive, usual = np.nanmin(sample.values, axis=1) > 0, np.zeros((2, sample.inputs.shape[2]))
    forms = sample, sample._replace(values=np.log(sample.values[positive]), inputs=sample.inputs[positive])
    regressions = [form.regression(period) for form in forms if len(form.values)]
    for logged, (rows, targets) in enumerate(regressions):
        rows, targets = rows.reshape(1, -1, rows.shape[2]), targets.reshape(1, -1)
        squares = np.square(rows[0]).sum(axis=0)
        ridges = np.where(squares > 1e-20, squares / np.maximum(_evidence(rows, targets)[0] - 2, 1e-3), 1.0)
        usual[logged] = np.linalg.solve(rows[0].T @ rows[0] + np.diag(ridges), rows[0].T @ targets[0])
    # A series departs from the usual effect only as far as the series are seen to differ.
    (rows, targets), steps = regressions[0], counts(sample.values)
    excess = _evidence(rows, (targets - rows @ usual[0]) * (targets != 0)).mean(axis=0) - 1
    variances = np.square(surprises(sample.values, sample.inputs, period)[0]).sum(axis=(0, 1)) / steps.sum()
    prior_steps = np.maximum(steps.mean() / np.maximum(excess, 0.1), PRIOR_STEPS)
    reaches = np.ptp(sample.inputs[..., : len(sample.sizes)], axis=1).max(axis=0)
    return Effects(sample.sizes, usual, np.where(variances > 1e-20, prior_steps * variances, 1.0), reaches)


class _Sample(NamedTuple):
    """The latest windows of some series, as `Effects` reads them."""

    values: Floats
    inputs: Floats
    sizes: Floats

    @classmethod
    def of(cls, timeline: Timeline) -> "_Sample":
        width, lengths = min(int(timeline.values.lengths.max()), SAMPLED_STEPS), timeline.values.lengths
        series = evenly(len(lengths), SAMPLED_VALUES // (width * timeline.columns))
        observed = timeline.spans(series, np.maximum(lengths[series] - width, 0), lengths[series])
        ends = observed.values.offsets[1:] - 1
        windows, known, _ = shard_of(filled(observed, ()), ends, width, 0)
        largest = np.abs(known).max(axis=1).T
        sizes = np.array([np.median(each[each > 0]) if each.any() else 1.0 for each in largest])
        values = windows / np.maximum(
            np.nanmean(np.abs(windows), axis=1, keepdims=True), np.finfo(float).tiny
        )
        is_gap = np.isnan(shard_of(observed, ends, width, 0).windows)
        values[is_gap & ~is_gap.all(axis=1, keepdims=True)] = np.nan
        return cls(values, own_scale(known, windows, sizes), sizes)

    def regression(self, period: int) -> tuple[Floats, Floats]:
        """The surprises of the inputs and of the series. Noisy series count less."""
        rows, targets = surprises(self.values, self.inputs, period)
        noise = np.square(targets).sum(axis=1, keepdims=True) / np.maximum(counts(self.values), 1)[:, None]
        trust = np.sqrt(1 / (1 + noise / max(float(np.median(noise)), 1e-20))) * (noise > 0)
        return rows * trust[..., None], targets * trust

    def evidence(self, period: int) -> Floats:
        """For each input: of its slope or its bend, in all series together or in each for itself."""
        rows, targets = self.regression(period)
        together = _evidence(rows.reshape(1, -1, rows.shape[2]), targets.reshape(1, -1))[0]
        apart = (_evidence(rows, targets).mean(axis=0) - 1) * np.sqrt(len(rows) / 2)
        return np.asarray(np.maximum(together, apart).reshape(2, -1).max(axis=0))


def _evidence(rows: Floats, targets: Floats) -> Floats:
    """(series, inputs): t² of each input alone."""
    squares = np.square(rows).sum(axis=1)
    explained = np.square(targets[:, None] @ rows)[:, 0] / np.where(squares > 1e-20, squares, np.inf)
    left = np.maximum(np.square(targets).sum(axis=1, keepdims=True) - explained, 1e-20)
    return np.asarray(explained / left * np.maximum((targets != 0).sum(axis=1, keepdims=True) - 2, 0))


def _strongest(evidence: Floats, least: float, most: int) -> list[int]:
    return sorted(at for at in np.argsort(-evidence)[:most].tolist() if evidence[at] > least)


def _telling_marks(timeline: Timeline, period: int, holidays: str | None) -> list[str]:
    """All series, and all hours of a day, meet the same marks. So the evidence is in the daily means."""
    batch = timeline.values
    sizes = means_of(batch, np.nan_to_num(np.abs(batch.values))) + np.finfo(float).tiny
    series = np.repeat(np.arange(len(batch)), batch.lengths)
    days = np.floor(timeline.dated(series, batch.times[:, None])[:, 0, 0])
    means = pd.Series(batch.values[:, 0] / sizes[series, 0]).groupby(days).mean()
    if means.count() < FEWEST_DATES:
        return []
    one, dates = Batch.of([means.to_numpy()[:, None]]), np.r_[np.nan, means.index][:, None]
    daily = Timeline(one, replace(one, values=one.values[:, :0]), dates, np.ones(1, int))
    marks = list(marks_of(dates[:, 0], holidays))
    period = 7 if (days[1:] == days[:-1]).mean() > 0.4 else period
    rows, targets = _Sample.of(with_marks(daily, marks, holidays)).regression(period)
    most = MOST_SURPRISE * np.median(np.abs(targets))
    evidence = _evidence(rows[..., : len(marks)], np.clip(targets, -most, most) if most else targets)[0]
    return [marks[at] for at in _strongest(evidence, FOR_MARK, MOST_MARKS)]


def _closing(timeline: Timeline, columns: list[int]) -> tuple[tuple[int, float], ...]:
    """Each input's least or greatest value, if every channel of every series was zero whenever it had it."""
    batch, known, found = timeline.values, timeline.known_so_far(), []
    is_zero, is_seen = (batch.values == 0).all(axis=1), np.isfinite(batch.values).all(axis=1)
    for column in columns if is_zero.any() else ():
        values = known.values[:, column]
        for value in np.nanmin(values), np.nanmax(values):
            if is_zero[has_it := (values == value) & is_seen].all():
                zeros, rest = (
                    np.add.reduceat(each & ~has_it, batch.offsets[:-1], dtype=int)
                    for each in (is_zero, is_seen)
                )
                chance = np.log((zeros + 1) / (rest + 1)) @ np.add.reduceat(
                    has_it, batch.offsets[:-1], dtype=int
                )
                found += [(column, float(value))] * bool(chance < np.log(CHANCE_OF_CLOSING))
    return tuple(found)
