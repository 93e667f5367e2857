"""Choosing a panel's seasons: from the setting, from its dates, or from its values.

A harmonic of a period has a mean over c cycles, whose power is F times what the cycles' disagreement would
give by chance. For noise of any colour, (c - 1) log(1 + F / (c - 1)) is exponential with mean 1.
"""

import numpy as np

from echowell.arrays import Booleans, Floats
from echowell.forecast.dating import seasons_of
from echowell.forecast.panel import Panel
from echowell.forecast.smoothers.families import TINY, harmonics, profiles, repeated
from echowell.forecast.smoothers.fit import FEWEST_CYCLES as CYCLES_TO_LEARN
from echowell.forecast.timeline import Timeline, evenly, filled
from echowell.forecast.windows import shard_of

LONGEST_SEARCHED, SEARCHED_STEPS, SEARCHED_VALUES = 400, 4200, 30_000
FEWEST_CYCLES = 3
# In standard deviations of the evidence. Its tail is long, so more is asked where more periods are tried.
STEPS_TRIED, SIGNIFICANT = (100, 1000), (4.5, 6.0)
# Over thousands of values a trace of a season is significant. It must also beat chance by this factor.
LEAST_EVIDENCE = 1.25
# Taking away a moving average of two steps makes plain noise alternate, so a period of 2 needs more.
LEAST_FOR_TWO = 4.0
# The year that goes with a week of days, or of business days. It is too smooth and long to stand out in
# the test above, so it is offered to the smoothers, which weigh it for each series.
YEARS = {7: 365, 5: 261}


def choose_seasons(season: int | tuple[int, ...] | None, panel: Panel) -> tuple[int, ...]:
    """The seasons, shortest first. `season` is the setting, or None for "auto"."""
    if isinstance(season, tuple) or season == 1:
        return tuple(sorted({*(season if isinstance(season, tuple) else ())} - {1}))
    layout = panel.layout
    commonest = int(np.bincount(layout.axis_of + 1).argmax()) - 1
    if season is None and commonest >= 0 and (dated := seasons_of(layout.axes[commonest])):
        return dated[0], *(
            each for each in dated[1:] if CYCLES_TO_LEARN * each <= panel.timeline.values.lengths.max()
        )
    return find_seasons(panel.timeline.by_channel(), season)


def find_seasons(timeline: Timeline, first: int | None) -> tuple[int, ...]:
    """The seasons of a timeline of one channel, shortest first.

    Given a `first` season, only a longer weekly or yearly season is looked for.
    """
    longest = int(timeline.values.lengths.max())
    width = min(longest, max(SEARCHED_STEPS, 7 * (FEWEST_CYCLES + 1) * (first or 1)))
    ends = timeline.values.offsets[1:][2 * timeline.values.lengths >= min(longest, width)] - 1
    chosen = ends[evenly(len(ends), SEARCHED_VALUES // width)]
    gaps = np.isnan(shard_of(timeline, chosen, width, 0).windows)
    windows = shard_of(filled(timeline, ()), chosen, width, 0).windows
    is_positive = np.nanmin(windows, axis=1) > 0  # Such a season is likely to grow with its series.
    windows[is_positive] = np.log(windows[is_positive])
    windows = windows - windows[:, -1:]
    windows /= np.maximum(np.nanmax(np.abs(windows), axis=1, keepdims=True), np.finfo(float).tiny)

    found = [first] if first else _strongest(windows, gaps, list(range(2, LONGEST_SEARCHED + 1)))
    if not found:
        return ()
    period = found[0]
    # The strongest may be a week of days, which holds the day within it.
    if not first and period % 7 == 0 and (day := _strongest(windows, gaps, [period // 7] * (period > 7))):
        return day[0], period
    held = (~gaps).sum(axis=1) >= 2 * period
    if held.any():
        windows, gaps = windows[held], gaps[held]
        windows -= repeated(profiles(windows, period, gaps)[0], width)
        found += _strongest(windows, gaps, [7 * period] * (period > 4 and period not in YEARS))
    if period in YEARS and longest >= 2 * YEARS[period]:
        found.append(YEARS[period])
    return tuple(found)


def _strongest(windows: Floats, gaps: Booleans, periods: list[int]) -> list[int]:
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
