"""Splitting a forecast into its level, its season, the calendar and each input, which add up to it."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from echowell.arrays import Floats
from echowell.data.table import distinct
from echowell.forecast.layout import WORD_MARK
from echowell.forecast.marks import with_marks
from echowell.forecast.model import ForecastModel, Starts
from echowell.forecast.timeline import Timeline, filled, runs
from echowell.runtime import progress


@progress.stage("Explaining")
def explain(model: ForecastModel, starts: Starts, forecast: Floats) -> dict[str, Floats]:
    """The parts of a (series, horizon, channels) forecast, for starts at the series' ends.

    Each input in turn is set to its median in the series' past, and its part is what that takes from the
    forecast. Then the same is done for the marks of the calendar. The rest is the level and the season.
    """
    timeline, horizon, rest, parts = starts.timeline, forecast.shape[1], forecast, list[Floats]()
    names = model.input_names or [f"input {at + 1}" for at in range(timeline.known.channels)]
    groups = np.array([name.partition(WORD_MARK)[0] for name in names])
    for group in dict.fromkeys(groups):
        timeline = _with_usual_inputs(timeline, np.flatnonzero(groups == group).tolist(), model.past_inputs)
        without = model.predict(replace(starts, timeline=timeline), horizon)[0]
        parts.append(rest - without)
        rest = without
    before_marks = rest
    if model.inputs and model.inputs.marks:
        marked = with_marks(timeline, model.inputs.marks, model.inputs.holidays)
        rest = model.predict(replace(starts, timeline=_with_usual_marks(marked, horizon)), horizon)[0]

    level = rest
    if model.smoothers and model.seasons:
        whole = filled(model.prepared(starts), model.seasons)
        level = rest - model.smoothers.season(whole, starts.steps, horizon)
        # The other heads' seasons differ a little from the smoothers', and that must not ripple the level.
        level = uniform_filter1d(level, min(horizon, *model.seasons), axis=1)
    titles = distinct(["level", "season", "calendar", *map(str, dict.fromkeys(groups))])
    return dict(zip(titles, [level, rest - level, before_marks - rest, *parts], strict=True))


def _with_usual_inputs(timeline: Timeline, columns: list[int], past: tuple[int, ...]) -> Timeline:
    """An input that is known in advance is replaced in the future, and a past input everywhere."""
    known, bridged = timeline.known.values.copy(), filled(timeline, ()).known.sequences()
    for own, whole, length in zip(timeline.known.split(known), bridged, timeline.values.lengths, strict=True):
        own[0 if columns[0] in past else length :, columns] = np.median(whole[:length, columns], axis=0)
    return timeline.with_known(known)


def _with_usual_marks(timeline: Timeline, horizon: int) -> Timeline:
    if timeline.dates is None or timeline.firsts is None:
        return timeline
    dates, ends = timeline.dates.copy(), np.unique(timeline.firsts + timeline.values.lengths)
    dates[np.maximum(runs(ends, np.full(len(ends), horizon)), 0), 1:] = np.median(dates[:, 1:], axis=0)
    return replace(timeline, dates=dates)
