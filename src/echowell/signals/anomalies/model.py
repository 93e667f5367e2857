"""A fitted detector, which scores how unusual each step is. `scores` weighs its heads.

Errors: a reservoir predicts each channel's next change from the changes so far.
States: leaky units average each channel's value, its change, and the sizes of that change and of its error.
Levels: the values themselves, less what is usual at that time of the week.
Each of these three is a Mahalanobis distance from normal running. The fourth head is in `shapes`.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.core.scaler import Scaler
from echowell.core.stack import Stack
from echowell.data.schema import Schema, Step
from echowell.errors import EchowellError
from echowell.readout.linear import Linear
from echowell.signals.anomalies.scores import SCORE_TIMESCALE, Evidence, average, combined
from echowell.signals.anomalies.shapes import Shapes
from echowell.signals.sensors import Sampling, Sensors, gap_lengths, seconds

SIGNALS = 4
# In steps: how long the leaky units remember.
STATE_TIMESCALE = 3
# As a share of the usual change.
SMALLEST_SIZE = 0.02
# A missing reading is taken to move by at most this many usual changes, so that a long gap cannot diverge.
LARGEST_GUESS = 4.0
# A standardised reading counts as no more than this, so that an alarm ends soon after a wild one.
LARGEST_READING = 1e3
# Nor does a compressed signal count as more than this.
LARGEST_SIGNAL = 8
# A gap of more steps than this is an outage, and after this many times as long the channel is silent.
OUTAGE, SILENCE = 5, 4
# Times that are more than this many steps apart have leapt an outage.
LEAP = OUTAGE + 1.5
WEEK = 7 * 24 * 3600
BLOCK_STEPS = 2**12
TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class Distance:
    """A Mahalanobis distance. Column i belongs to channel i modulo the number of channels."""

    mean: Floats
    precision: Floats
    channels: int

    def __call__(self, rows: Floats) -> Floats:
        """(rows, 1)"""
        centred = rows - self.mean
        squares: Floats = (centred @ self.precision * centred).sum(axis=1, keepdims=True)
        return np.sqrt(squares)

    def blame(self, rows: Floats) -> Floats:
        """(rows, channels): how far the squared distance would fall if that channel alone were put right."""
        parts = ((rows - self.mean) @ self.to_blame).reshape(len(rows), self.channels, -1)
        return np.asarray(np.square(parts).sum(axis=2))

    @cached_property
    def to_blame(self) -> Floats:
        precision, slices = self.precision, [slice(at, None, self.channels) for at in range(self.channels)]
        blocks = [np.linalg.solve(np.linalg.cholesky(precision[own, own]), precision[own]) for own in slices]
        return np.hstack([block.T for block in blocks])


class Memory(NamedTuple):
    """The state that a series carries from step to step."""

    steps: int
    reading: Floats | None
    expected: Floats
    """The next change, as predicted."""
    predictor: Floats | None
    state: Floats
    averages: Floats
    """The moving averages of `Evidence.live`."""
    drift: Floats | None = None
    windows: Any = ()
    """For each width, the state of its `Shapes`."""
    gaps: Integers | int = 0
    """For how many steps each channel has been missing."""
    time: float = np.nan
    has_leapt: bool = False
    """Whether that time followed a leap."""
    windows_from: int = 0
    """The step at which the windows began."""


class Assessment(NamedTuple):
    """A detector's answer for each step."""

    scores: Floats
    """The higher, the more unusual."""
    alarms: Booleans
    """Whether the score is above the threshold."""
    blame: Floats
    """(steps, channels): each channel's share of what is unusual. A step's shares add up to 1."""


def signals(values: Floats, changes: Floats, errors: Floats) -> Floats:
    """The state head's four signals. Sizes are logs, so a stuck channel is as unusual as a wild channel."""
    rows = np.concatenate([values, changes, changes, errors], axis=1)
    sizes = rows[:, 2 * values.shape[1] :]
    np.log(np.abs(sizes) + SMALLEST_SIZE, out=sizes)
    return rows


def compressed(standardised: Floats) -> Floats:
    """Values and changes beyond half a standard deviation are squeezed, in place, almost to their logs.

    A gentle slope remains, so that a gross fault still stands out.
    """
    signed = standardised[:, : standardised.shape[1] // 2]
    signed[:] = np.arcsinh(2 * signed) + 0.15 * signed
    return standardised


def slots(times: Floats, count: int) -> Integers:
    """Which of `count` equal parts of the week each time, in seconds, falls in."""
    return (np.nan_to_num(times) % WEEK * count // WEEK).astype(int)


@dataclass(frozen=True)
class AnomalyModel(Sampling):
    """Detectors of formats 1 to 3 have only errors and states, and none of the fields that have defaults."""

    sensors: Sensors
    stack: Stack
    linear: Linear
    """Maps the state, followed by the latest change, to the next change."""
    ridge: float
    washout: int
    """The predictor is not trusted for this many steps after rest."""
    signal_scaler: Scaler
    error_distance: Distance
    state_distance: Distance
    threshold: float
    live: Evidence | None = None
    centred: Evidence | None = None
    level_distance: Distance | None = None
    week: Floats | None = None
    """(slots, channels): the usual values through the week, if they depend on it."""
    shapes: tuple[Shapes, ...] = ()
    drift: Floats | None = None
    """(channels, 9): the limits of `remove_drift`, and then its state at rest."""
    outage: Floats | None = None
    """(channels,): a gap of more steps is an outage."""
    step: Step | None = None

    @property
    def rest(self) -> Memory:
        channels, windows = self.sensors.scaler.channels, (None,) * len(self.shapes)
        zeros, drift = np.zeros(SIGNALS * channels), None if self.drift is None else self.drift[:, -4:]
        return Memory(0, None, zeros[:channels], None, zeros, np.zeros(5), drift, windows)

    @property
    def schema(self) -> Schema:
        return Schema.of_channels("AnomalyDetector", self.sensors.scaler.channels, self.sensors.names)

    def advance(
        self,
        readings: Floats,
        memory: Memory,
        blames: bool = False,
        times: Array | None = None,
        hindsight: bool = False,
        threshold: float | None = None,
    ) -> tuple[Assessment, Memory]:
        """Judge the next steps of one series, and give the memory after them. Blame is optional."""
        if hindsight and not self.centred:
            raise EchowellError("this detector is from a release without hindsight: fit it again")
        values = self.sensors.scaler.apply(readings).clip(-LARGEST_READING, LARGEST_READING)
        clock, missing = seconds(times, self.step, len(values)), np.isnan(values)
        gaps, outage = gap_lengths(missing, memory.gaps), np.inf if self.outage is None else self.outage
        is_back = (gaps[:-1] > outage) & ~missing
        resumes = is_back.any(axis=1) & (gaps[:-1] > OUTAGE).all(axis=1)
        resumes |= (is_back & (gaps[:-1] > SILENCE * outage)).any(axis=1)
        elapsed = np.diff(clock, prepend=memory.time) / self.step.size if self.step else clock
        leaps = np.append(memory.has_leapt, elapsed > LEAP)
        resumes |= leaps[1:] & ~leaps[:-1]  # Leap after leap is a slower clock.
        starts, parts = resumes | missing.any(axis=1) | gaps[:-1].any(axis=1), []
        starts[::BLOCK_STEPS] = True
        for start, stop in pairwise([*starts.nonzero()[0], len(values)]):
            if resumes[start] and self.drift is not None:  # As a new series, but for the drift.
                drift, skipped = np.array(memory.drift), elapsed[start] - 1 if leaps[1 + start] else 0
                drift[:, 1] += skipped * self.drift[:, 3]
                # The slack has grown meanwhile, and the level rests on fewer readings.
                drift[:, 3] = np.maximum(drift[:, 3] - skipped - gaps[start], 0)
                memory = self.rest._replace(drift=drift)
            elif is_back[start].any():  # The other channels go on. Only the windows hold guesses for long.
                memory = memory._replace(windows=self.rest.windows, windows_from=memory.steps)
            unknown = missing[start] | (gaps[start] > 0) & bool(self.live)
            *part, memory = self._judge(values[start:stop], clock[start:stop], unknown, memory, blames)
            parts.append(part)
        scores, heads, blame = map(np.concatenate, zip(*parts, strict=True))
        memory, gaps = memory._replace(gaps=gaps[-1], time=clock[-1], has_leapt=leaps[-1]), gaps[1:]
        is_placed: Any = True
        if hindsight and self.centred:
            gaps = gaps + gap_lengths(missing[::-1], 0)[:0:-1] - missing
            is_out = gaps > outage
            heads[is_out.all(axis=1)] = heads[is_out.any(axis=1), 3:] = 0
            scores, is_placed = self.centred.hindsight(heads, self.threshold)
        if (silent := gaps > SILENCE * outage).any():
            has_cause = (scores > self.threshold) | ~silent.any(axis=1)
            blame = np.where(silent, 1, blame * has_cause[:, None]) if blames else blame
            scores = np.maximum(scores, self.threshold * (silent * gaps / (SILENCE * outage)).max(axis=1))
        alarms = scores > (self.threshold if threshold is None else threshold)
        alarms &= is_placed | silent.any(axis=1)
        return Assessment(scores, alarms, blame / blame.sum(axis=1, keepdims=True)), memory

    def _judge(
        self, values: Floats, clock: Floats, unknown: Booleans, memory: Memory, blames: bool
    ) -> tuple[Floats, Floats, Floats, Memory]:
        """The scores, heads, blame and memory. Only the first step may have channels of `unknown` change."""
        from echowell.engine.filters import leaky_average, remove_drift  # Numba is slow to import.

        channels, drift = values.shape[1], np.array(memory.drift, order="C")
        if self.drift is not None:
            remove_drift(values := values.copy(), self.drift, drift)
        before = self._bridge(values[0], unknown, memory) if unknown.any() else memory.reading
        changes = self.sensors.changes(values, before)
        predicted, predictor = self.stack.read_out(self.linear, changes, memory.predictor)
        errors = changes - np.concatenate([memory.expected[None], predicted[:-1]])
        watched = compressed(self.signal_scaler.apply(signals(values, changes, errors)))
        watched = watched.clip(-LARGEST_SIGNAL, LARGEST_SIGNAL) if self.live else watched
        # What is not known counts as usual.
        if (washing := self.washout - memory.steps) > 0:
            errors[:washing], watched[:washing, channels:] = self.error_distance.mean, 0
        watched[0, 2 * channels :].reshape(2, -1)[:, unknown] = 0
        states = leaky_average(watched, STATE_TIMESCALE, memory.state)

        measured, windows = [(self.error_distance, errors), (self.state_distance, states)], list[Any]()
        if self.level_distance:
            levels = values if self.week is None else values - self.week[slots(clock, len(self.week))]
            if self.week is not None:
                levels[np.isnan(clock)] = self.level_distance.mean
            measured.append((self.level_distance, levels))
        heads = [distance(rows) for distance, rows in measured]
        blame: Any = sum(each.blame(rows) for each, rows in measured) + TINY if blames else values[:, :0]
        for shapes, window in zip(self.shapes, memory.windows, strict=False):
            distances, window = shapes.advance(values, memory.steps - memory.windows_from, window)
            by_shape, shares = shapes.scaled(distances)
            heads, windows = [*heads, by_shape], [*windows, window]
            if blames:
                blame[:, shapes.sources] += shares / len(self.shapes)
        if self.live:
            scores, averages = self.live.live(np.hstack(heads), self.threshold, memory.averages)
        else:
            by_state = average(heads[1][:, 0], SCORE_TIMESCALE, memory.averages[0])
            scores, averages = combined(heads[0][:, 0], by_state), by_state[-1:]
        stacked = np.array(windows, ndmin=3)
        carried = values[-1], predicted[-1], predictor, states[-1], averages, drift, stacked
        after = Memory(memory.steps + len(values), *carried, windows_from=memory.windows_from)
        return scores, np.hstack(heads), blame, after

    def _bridge(self, values: Floats, unknown: Booleans, memory: Memory) -> Floats | None:
        """Fill one step's missing values in place, from its prediction and its other channels.

        Returns the step before, moved so that a channel that has just come back makes its likeliest change.
        """
        missing, usual, before = np.isnan(values), self.sensors.usual_change, memory.reading
        if before is None:
            values[missing] = 0
            return None
        precision, change = self.error_distance.precision[unknown], (values - before) / usual
        errors = (change - memory.expected)[~unknown]
        surprise = -np.linalg.solve(precision[:, unknown], precision[:, ~unknown] @ errors)
        change[unknown] = (memory.expected[unknown] + surprise).clip(-LARGEST_GUESS, LARGEST_GUESS)
        values[missing] = (before + usual * change)[missing]
        return np.asarray(values - usual * change)
