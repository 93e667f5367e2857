"""Episodes: the runs of alarms in a series, gathered as its steps arrive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from echowell.arrays import Floats
from echowell.signals.anomalies.model import Assessment

LONGEST_PAUSE = 10
# A channel is named in an episode if it has at least this part of the largest share of the blame.
BLAMED = 1 / 3


@dataclass(frozen=True)
class Episode:
    """A run of alarms. Steps count from 0."""

    start: int
    end: int
    """The last step with an alarm."""
    peak: int
    """The step with the highest score."""
    score: float
    """That score."""
    channels: tuple[str | int, ...]
    """The channels to blame, worst first: their names or, for an array, their numbers."""
    silent: tuple[str | int, ...] = ()
    """The channels that are to blame for giving no readings."""


@dataclass
class Watch:
    """Follows one series. An episode opens once it has lasted `min_steps`."""

    threshold: float
    min_steps: int
    names: Sequence[str] | None
    steps: int = 0
    run: Episode | None = None
    blame: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    """(2, channels): the run's blame, and the part of it that fell on missing readings."""
    times: dict[int, str] = field(default_factory=dict)
    """The times of the run's steps, as a file that is followed wrote them."""

    def events(self, found: Assessment, readings: Floats) -> Iterator[tuple[str, Episode]]:
        """The episodes that "open" or "close" during the next steps."""
        for at in np.flatnonzero(found.alarms).tolist():
            step, score = self.steps + at, float(found.scores[at])
            yield from self.close(step)
            if not (run := self.run):
                run, self.blame = Episode(step, step - 1, step, score, ()), np.zeros((2, readings.shape[1]))
            self.run = replace(run, end=step, peak=step if score > run.score else run.peak)
            self.run = replace(self.run, score=max(score, run.score))
            blame = (score - self.threshold) ** 2 * found.blame[at]
            self.blame = self.blame + np.array([blame, blame * np.isnan(readings[at])])
            if run.end < run.start + self.min_steps - 1 <= step:
                yield "open", self._blamed(self.run)
        self.steps += len(readings)
        yield from self.close(self.steps)

    def close(self, step: float = np.inf) -> Iterator[tuple[str, Episode]]:
        """The open episode, if the pause up to this step ends it."""
        if (run := self.run) and step - run.end > LONGEST_PAUSE:
            self.run = None
            if run.end - run.start + 1 >= self.min_steps:
                yield "close", self._blamed(run)

    def episodes(self, found: Assessment, readings: Floats) -> list[Episode]:
        """The episodes of a whole series."""
        return [run for event, run in [*self.events(found, readings), *self.close()] if event == "close"]

    def _blamed(self, run: Episode) -> Episode:
        names, places = self.names or range(self.blame.shape[1]), worst(self.blame[0])
        silent = tuple(names[at] for at in places if self.blame[1, at] > self.blame[0, at] / 2)
        return replace(run, channels=tuple(names[at] for at in places), silent=silent)


def worst(blame: Floats) -> list[int]:
    return [int(at) for at in np.argsort(-blame) if blame[at] >= BLAMED * blame.max()]
