"""What a forecaster makes of its inputs and its calendar, before the heads and after them."""

from dataclasses import dataclass, replace

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.forecast.marks import with_marks
from echowell.forecast.timeline import Timeline, runs
from echowell.forecast.unusual import unusual_steps

# An input counts as having varied by at least this share of its size. Far beyond its range, intervals are
# wider by up to this share.
LEAST_RANGE, MOST_WIDENING = 0.05, 0.5
MOST_CHANNELS_READ = 8


@dataclass(frozen=True)
class Inputs:
    """Inputs are given by their places. The heads ignore an input that is not in `telling` or `others`."""

    past: tuple[int, ...] = ()
    """Those that are not known in advance."""
    telling: tuple[int, ...] = ()
    """Those that are known in advance, and have shown an effect."""
    others: tuple[int, ...] = ()
    """Those that only the head of memories reads: they are past, or fixed for each series."""
    closing: tuple[tuple[int, float], ...] = ()
    """Each input and value that has always meant zero."""
    holidays: str | None = None
    marks: tuple[str, ...] = ()

    def chosen(self, timeline: Timeline) -> Timeline:
        """With the marks, and with only `telling` and `others` of the inputs."""
        timeline = with_marks(timeline, self.marks, self.holidays)
        return timeline.with_known(timeline.known.values[:, [*self.telling, *self.others]])

    def cleaned(self, timeline: Timeline, seasons: tuple[int, ...], lengths: Integers) -> Timeline:
        """With NaN at closed steps, and at the unusual steps among the first `lengths` of each series."""
        timeline, values = with_marks(timeline, self.marks, self.holidays), timeline.values
        if self.closing:
            is_closed = self.closed(timeline.known_so_far().values)
            is_closed &= np.repeat(np.logical_or.reduceat(~is_closed, values.offsets[:-1]), values.lengths)
            timeline = timeline.with_values(np.where(is_closed[:, None], np.nan, values.values))
        if (is_unusual := unusual_steps(timeline, seasons, lengths)).any():
            timeline = timeline.with_values(np.where(is_unusual, np.nan, timeline.values.values))
        return timeline

    def without_past(self, timeline: Timeline) -> Timeline:
        """With 0 for the inputs that are not known in advance."""
        is_past = np.isin(np.arange(timeline.known.channels), self.past)
        return timeline.with_known(np.where(is_past, 0, timeline.known.values)) if self.past else timeline

    def closed(self, inputs: Floats) -> Booleans:
        """For (..., inputs), whether the series is zero at that step."""
        is_closed = np.zeros(inputs.shape[:-1], bool)
        for column, value in self.closing:
            is_closed |= inputs[..., column] == value
        return is_closed

    def widening(self, timeline: Timeline, series: Integers, coming: Floats) -> Floats:
        """(series, horizon): the share by which intervals widen where an input is far outside its range."""
        past = timeline.known_so_far()
        least, most = (
            each.reduceat(past.values, past.offsets[:-1])[series, None] for each in (np.fmin, np.fmax)
        )
        ranges = np.maximum(most - least, LEAST_RANGE * np.maximum(-least, most)) + 1e-300
        beyond = np.delete(np.maximum(least - coming, coming - most) / ranges - 1, self.past, axis=2)
        return np.asarray(MOST_WIDENING * np.tanh(np.fmax.reduce(beyond, axis=2, initial=0)))


def with_channels_as_inputs(timeline: Timeline) -> Timeline:
    """A few channels may tell of each other, so each also reads all of them, as inputs of the past."""
    values, known = timeline.values, timeline.known
    if not 1 < values.channels <= MOST_CHANNELS_READ:
        return timeline
    columns = np.full((known.steps, values.channels), np.nan)
    columns[runs(known.offsets[:-1], values.lengths)] = values.values
    return replace(timeline, known=replace(known, values=np.c_[known.values, columns]))
