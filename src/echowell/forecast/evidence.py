"""Learning which seasons, inputs and marks have an effect, and how large an effect the evidence allows.

For an input, evidence is t², the squared ratio of a regression's slope to its standard error. For a season,
each harmonic has a mean over c cycles, whose power is F times what the cycles' disagreement would give by
chance. Its evidence is (c - 1) log(1 + F / (c - 1)). Both kinds are about 1 by chance.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from echowell.arrays import Booleans, Floats
from echowell.data.calendars import DAY
from echowell.engine import Batch
from echowell.forecast.inputs import AROUND_HOLIDAYS, LEAST_RANGE, Inputs, marks_of
from echowell.forecast.layout import TimeAxis, stamped
from echowell.forecast.panel import Panel
from echowell.forecast.smoothers.families import TINY, counts, harmonics, profiles, repeated
from echowell.forecast.smoothers.head import Effects, own_scale, surprises
from echowell.forecast.timeline import Timeline, evenly, filled, means_of, per_series

LONGEST_SEARCHED, SEARCHED_STEPS, SEARCHED_VALUES = 400, 4200, 30_000
# The cycles that it takes to find a season in the values, and to learn one that is known.
FEWEST_CYCLES, CYCLES_TO_LEARN = 3, 1.5
LONGEST_DATED, YEAR = 2016, 365.25 * DAY
# In standard deviations of the evidence. Its tail is long, so more is asked where more periods are tried.
STEPS_TRIED, SIGNIFICANT = (100, 1000), (4.5, 6.0)
# Over thousands of values a trace of a season is significant. It must also beat chance by this factor.
LEAST_EVIDENCE = 1.25
# Taking away a moving average of two steps makes plain noise alternate, so a period of 2 needs more.
LEAST_FOR_TWO = 4.0
# The year that goes with a week of days, or of business days. It is too smooth and long to stand out in
# the test above, so it is offered to the smoothers, which weigh it for each series.
YEARS = {7: 365, 5: 261}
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
SMALLEST = np.finfo(float).tiny


def choose_seasons(season: int | tuple[int, ...] | None, panel: Panel) -> tuple[int, ...]:
    """The seasons, shortest first. `season` is the setting, or None for "auto"."""
    if isinstance(season, tuple) or season == 1:
        return tuple(sorted({*(season if isinstance(season, tuple) else ())} - {1}))
    commonest, longest = int(np.bincount(panel.layout.axis_of + 1).argmax()) - 1, panel.timeline.lengths.max()
    if season is None and commonest >= 0 and (dated := _seasons_of(panel.layout.axes[commonest])):
        return dated[0], *(each for each in dated[1:] if CYCLES_TO_LEARN * each <= longest)
    return _find_seasons(panel.timeline.by_channel(), season)


def _seasons_of(axis: TimeAxis) -> list[int]:
    """The day, week and year in steps, as far as each suits the frequency."""
    if axis.kind == "numbers":
        return []
    index = stamped(axis.index(np.arange(len(axis.places))[-5 * LONGEST_DATED :]))
    gaps = np.diff(index.as_unit("us").asi8)
    usual, mean = float(np.median(gaps)), float(gaps.mean())
    if usual <= 0 or mean > YEAR / 1.9:
        return []
    if usual > 1.1 * DAY and (usual > 6.9 * DAY or np.ptp(gaps) < DAY / 2):
        return [round(YEAR / mean)]
    day, week = round(DAY / usual), round(7 * DAY / usual)
    if axis.kind != "durations" and gaps.max() > usual + DAY / 23:  # A working week, or opening hours.
        day = round(float(index.normalize().value_counts().median()))
        week = day * index.day_of_week.nunique()
    seasons = (day, week) if day > 1 else (week, round(week * YEAR / (7 * DAY)))
    return sorted({season for season in seasons if 1 < season <= LONGEST_DATED})


def _find_seasons(timeline: Timeline, first: int | None) -> tuple[int, ...]:
    """For a timeline of one channel. Given a `first` season, only a longer week or year is looked for."""
    longest = int(timeline.lengths.max())
    width = min(longest, max(SEARCHED_STEPS, 7 * (FEWEST_CYCLES + 1) * (first or 1)))
    ends = timeline.ends[2 * timeline.lengths >= width]
    chosen = ends[evenly(len(ends), SEARCHED_VALUES // width)]
    gaps = np.isnan(timeline.shard(chosen, width).windows)
    windows = filled(timeline, ()).shard(chosen, width).windows
    is_positive = np.nanmin(windows, axis=1) > 0  # Such a season is likely to grow with its series.
    windows[is_positive] = np.log(windows[is_positive])
    windows = windows - windows[:, -1:]
    windows /= np.maximum(np.nanmax(np.abs(windows), axis=1, keepdims=True), SMALLEST)

    found = [first] if first else _best_period(windows, gaps, list(range(2, LONGEST_SEARCHED + 1)))
    if not found:
        return ()
    period = found[0]
    # The strongest may be a week of days, which holds the day within it.
    if not first and period % 7 == 0 and (day := _best_period(windows, gaps, [period // 7] * (period > 7))):
        return day[0], period
    held = (~gaps).sum(axis=1) >= 2 * period
    if held.any():
        windows, gaps = windows[held], gaps[held]
        windows -= repeated(profiles(windows, period, gaps)[0], width)
        found += _best_period(windows, gaps, [7 * period] * (period > 4 and period not in YEARS))
    if period in YEARS and longest >= 2 * YEARS[period]:
        found.append(YEARS[period])
    return tuple(found)


def _best_period(windows: Floats, gaps: Booleans, periods: list[int]) -> list[int]:
    """The period with the most evidence, or none if none is significant."""
    scores, observed = {}, (~gaps).sum(axis=1)
    significant = np.interp(windows.shape[1], STEPS_TRIED, SIGNIFICANT)
    for period in periods:
        held = observed >= FEWEST_CYCLES * period
        if not held.any():
            break
        coefficients, noise, cycles = harmonics(windows[held], period, gaps=gaps[held])
        power, spare = np.square(np.abs(coefficients[:, 1:])), cycles - 1
        # Rounding must not count as a season: hence the floor under the noise.
        evidence = spare * np.log1p(power / (noise[:, 1:] + 1e-12 * period + TINY) / spare)
        chance, least = (LEAST_FOR_TWO,) * 2 if period == 2 else (1, LEAST_EVIDENCE)
        if (evidence.mean() - chance) * np.sqrt(evidence.size) > significant and evidence.mean() > least:
            scores[period] = (evidence - least).sum()
    return [max(scores, key=scores.__getitem__)] if scores else []


def fit_inputs(panel: Panel, seasons: tuple[int, ...], holidays: str | None) -> tuple[Inputs, Timeline]:
    """The inputs, and the panel's timeline as they prepare it."""
    timeline, past = panel.timeline, panel.past
    known, period = timeline.known_so_far(), min(seasons, default=1)
    least, most = per_series(np.fmin, known), per_series(np.fmax, known)
    fixed = np.flatnonzero((least == most).all(axis=0) & (np.ptp(least, axis=0) > 0)).tolist()
    changes = (np.abs(np.diff(known.values, axis=0)) > 0)[known.times[1:] > 0].sum(axis=0)
    has_moved = (most - least > LEAST_RANGE * np.fmax(-least, most)).any(axis=0) | (changes >= FEWEST_CHANGES)
    ahead = [at for at in np.flatnonzero(has_moved).tolist() if at not in (*past, *fixed)]
    others = tuple(dict.fromkeys([*past, *fixed]))[:MOST_OTHERS]
    marks = tuple(AROUND_HOLIDAYS) if holidays else ()
    inputs = Inputs(past, (), others, _closing(timeline, ahead), holidays, marks)
    cleaned = Inputs().marked(inputs.cleaned(timeline, seasons, timeline.ends))  # Without the marks.

    tried = cleaned.with_known(timeline.known.values[:, ahead]).by_channel()
    telling = _strongest(_Sample.of(tried).evidence(period), FOR_INPUT, MOST_INPUTS) if ahead else []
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
        width, lengths = min(int(timeline.lengths.max()), SAMPLED_STEPS), timeline.lengths
        series = evenly(len(lengths), SAMPLED_VALUES // (width * timeline.columns))
        observed = timeline.spans(series, np.maximum(lengths[series] - width, 0), lengths[series])
        windows, known, _ = filled(observed, ()).shard(observed.ends, width)
        largest = np.abs(known).max(axis=1).T
        sizes = np.array([np.median(each[each > 0]) if each.any() else 1.0 for each in largest])
        values = windows / np.maximum(np.nanmean(np.abs(windows), axis=1, keepdims=True), SMALLEST)
        is_gap = np.isnan(observed.shard(observed.ends, width).windows)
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
    sizes = means_of(batch, np.nan_to_num(np.abs(batch.values))) + SMALLEST
    series = np.repeat(np.arange(len(batch)), batch.lengths)
    days = np.floor(timeline.dated(series, batch.times[:, None])[:, 0, 0])
    means = pd.Series(batch.values[:, 0] / sizes[series, 0]).groupby(days).mean()
    if means.count() < FEWEST_DATES:
        return []
    one, dates = Batch.of([means.to_numpy()[:, None]]), np.r_[np.nan, means.index][:, None]
    daily = Timeline(one, replace(one, values=one.values[:, :0]), dates, np.ones(1, int))
    marks = tuple(marks_of(dates[:, 0], holidays))
    period = 7 if (days[1:] == days[:-1]).mean() > 0.4 else period
    rows, targets = _Sample.of(Inputs(holidays=holidays, marks=marks).marked(daily)).regression(period)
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
            has_it = (values == value) & is_seen
            zeros, rest = (per_series(np.add, batch, each & ~has_it) for each in (is_zero, is_seen))
            chance = np.log((zeros + 1) / (rest + 1)) @ per_series(np.add, batch, has_it)
            if is_zero[has_it].all() and chance < np.log(CHANCE_OF_CLOSING):
                found.append((column, float(value)))
    return tuple(found)
