"""A fitted detector, which scores how unusual each step is. `kernel` takes the steps.

Errors: a reservoir predicts each channel's next change from the changes so far.
States: leaky units average each channel's value, its change, and the sizes of that change and of its error.
Levels: the values themselves, less what is usual at that time of the week.
Each of these three is a Mahalanobis distance from normal running.
Shapes: how far a channel's latest window is from the nearest windows of normal running.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.core.scaler import Scaler
from echowell.core.stack import Stack, require_finite_outputs
from echowell.data.schema import Schema, Step
from echowell.errors import EchowellError
from echowell.readout.linear import Linear
from echowell.signals.anomalies import scores
from echowell.signals.sensors import Compiling, Sensors, gap_lengths, seconds

SIGNALS = 4
# The coefficients of a window. It is compared this many times while it passes.
ORDER = 12
# A gap of more steps than this is an outage, and after this many times as long the channel is silent.
OUTAGE, SILENCE = 5, 4


@dataclass(frozen=True)
class Distance:
    """A Mahalanobis distance. Column i belongs to channel i modulo the number of channels."""

    mean: Floats
    precision: Floats
    channels: int

    def table(self) -> Floats:
        """The mean, and two square matrices. The distance is the length of a centred row times the first.

        Times the second, the row gives a part for each channel. A part's squared length is how far the
        squared distance would fall if that channel alone were put right.
        """
        precision, slices = self.precision, [slice(at, None, self.channels) for at in range(self.channels)]
        blocks = [np.linalg.solve(np.linalg.cholesky(precision[own, own]), precision[own]) for own in slices]
        return np.array([self.mean, *np.linalg.cholesky(precision), *np.vstack(blocks).T], float)


@dataclass(frozen=True)
class Shapes:
    """Normal windows of the channels `sources`. A window is a Legendre memory, without its level."""

    widths: Integers
    sources: Integers
    least_sizes: Floats
    """(widths, sources): added to a window's size, so that a flat window is not magnified."""
    normal: Floats
    """(widths, 2, sources, ORDER - 1, windows), in two views: as they stand, and at unit size."""
    scaler: Scaler
    """For each width, view and source, it makes a distance 0 if usual and 1 if rare."""


class Memory(NamedTuple):
    """The state that a series carries from step to step. A release's pickle has only the first six fields."""

    clock: Floats
    """The steps since rest and since the windows began; 1 after a leap; the last time; 1 if that is known."""
    reading: Floats
    expected: Floats
    """The next change, as predicted."""
    predictor: Floats
    state: Floats
    averages: Floats
    drift: Any = None
    windows: Any = None
    """For each width and source: its memory, less its latest value; and its squared rarity in each view."""
    gaps: Any = None
    """For how many steps each channel has been missing."""


class Assessment(NamedTuple):
    """A detector's answer for each step."""

    scores: Floats
    """The higher, the more unusual."""
    alarms: Booleans
    """Whether the score is above the threshold. With hindsight, a step that is only near a fault has none."""
    blame: Floats
    """(steps, channels): each channel's share of what is unusual. A step's shares add up to 1."""


@dataclass(frozen=True)
class AnomalyModel(Compiling):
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
    lasting: float = 1.0
    """The threshold of the steady score."""
    live: scores.Evidence | None = None
    centred: scores.Evidence | None = None
    level_distance: Distance | None = None
    week: Floats | None = None
    """(slots, channels): the usual values through the week, if they depend on it."""
    shapes: Shapes | None = None
    drift: Floats | None = None
    """(channels, 9): the limits of `remove_drift`, and then its state at rest."""
    outage: Floats | None = None
    """(channels,): a gap of more steps is an outage."""
    step: Step | None = None

    @property
    def rest(self) -> Memory:
        channels = self.sensors.scaler.channels
        windows = *(self.shapes.least_sizes.shape if self.shapes else (0, 0)), ORDER + 2
        first = 5, channels, channels, self.stack.units, SIGNALS * channels, 6
        memory = Memory._make(map(np.zeros, (*first, (channels, 4), windows, channels)))
        memory.drift[:] = 0 if self.drift is None else self.drift[:, -4:]
        return memory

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
        after, clock = Memory._make(map(np.ndarray.copy, memory)), seconds(times, self.step, len(readings))
        found, heads, blame, is_done = self.compiled(readings, clock, after, blames)
        threshold = self.threshold if threshold is None else threshold
        if is_done and not hindsight:
            return Assessment(found, found > threshold, blame), after
        require_finite_outputs(heads)
        missing, is_placed = np.isnan(readings), np.ones(len(readings), bool)
        longest = np.inf if self.outage is None else self.outage
        outages = gap_lengths(missing, memory.gaps)[1:] / longest
        if hindsight and self.centred:  # A gap counts by its whole length.
            outages += (gap_lengths(missing[::-1], 0)[:0:-1] - missing) / longest
            heads[(outages > 1).all(axis=1)] = heads[(outages > 1).any(axis=1), 3:] = 0
            found, is_placed = scores.hindsight(heads, self.centred, self.threshold, self.lasting)
        is_silent = (silent := outages > SILENCE).any(axis=1)
        if blames:
            blame = silent + blame * ((found > self.threshold) | ~is_silent)[:, None]
            blame /= blame.sum(axis=1, keepdims=True)
        found = np.maximum(found, is_silent * self.threshold * outages.max(axis=1) / SILENCE)
        return Assessment(found, (found > threshold) & (is_placed | is_silent), blame), after
