"""A detector's answer: the episodes of alarms in each recording, or every step's score."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from typing import Any

import numpy as np

from echowell.arrays import Array, Floats
from echowell.core.answers import Asked, channel_curves, channel_names, label_cell
from echowell.data.answer import Answer, Curve, Part
from echowell.data.cells import Values, rounded, typed, value_of
from echowell.data.examples import Piece
from echowell.data.recordings import instants_of
from echowell.data.schema import Schema
from echowell.errors import EchowellError, tell
from echowell.signals.anomalies.model import AnomalyModel, Assessment, Memory
from echowell.signals.sensors import recordings_of

EPISODE_COLUMNS = ["recording", "start", "end", "steps", "peak", "score", "channels", "silent"]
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


class Watch:
    """Gathers the alarms of one series into episodes, as its steps arrive."""

    def __init__(self, threshold: float, min_steps: int, names: Sequence[str] | None) -> None:
        self.threshold, self.min_steps, self.names, self.steps = threshold, min_steps, names, 0
        self.run: Episode | None = None

    def events(self, assessment: Assessment, readings: Floats) -> Iterator[tuple[str, Episode]]:
        """The episodes that "open" or "close" during the next steps."""
        first, self.steps = self.steps, self.steps + len(readings)
        for at in np.flatnonzero(assessment.scores > self.threshold).tolist():
            step, score = first + at, float(assessment.scores[at])
            if self.run and step - self.run.end > LONGEST_PAUSE:
                yield from self.close()
            if not self.run:
                self.run, self.is_open = Episode(step, step, step, score, ()), False
                self.blame = self.while_missing = np.zeros(readings.shape[1])
            self.run = replace(
                self.run, end=step, **{"peak": step, "score": score} if score > self.run.score else {}
            )
            blame = (score - self.threshold) ** 2 * assessment.blame[at]
            self.blame, self.while_missing = (
                self.blame + blame,
                self.while_missing + blame * np.isnan(readings[at]),
            )
            if not self.is_open and step - self.run.start + 1 >= self.min_steps:
                self.is_open = True
                yield "open", self._blamed(self.run)
        if self.run and self.steps - self.run.end > LONGEST_PAUSE:
            yield from self.close()

    def close(self) -> Iterator[tuple[str, Episode]]:
        if self.run and self.is_open:
            yield "close", self._blamed(self.run)
        self.run = None

    def episodes(self, assessment: Assessment, readings: Floats) -> list[Episode]:
        """The episodes of a whole series."""
        return [
            run for event, run in chain(self.events(assessment, readings), self.close()) if event == "close"
        ]

    def _blamed(self, run: Episode) -> Episode:
        names, worst = self.names or range(len(self.blame)), _worst(self.blame)
        silent = tuple(names[at] for at in worst if self.while_missing[at] > self.blame[at] / 2)
        return replace(run, channels=tuple(names[at] for at in worst), silent=silent)


def _worst(blame: Floats) -> list[int]:
    return [int(at) for at in np.argsort(-blame) if blame[at] >= BLAMED * blame.max()]


def answer(model: AnomalyModel, schema: Schema, data: Any, asked: Asked) -> Answer:
    threshold, min_steps = (
        model.threshold if asked.threshold is None else asked.threshold,
        asked.min_steps or 1,
    )
    follow = asked.follow and not asked.hindsight
    pieces, per_step = recordings_of(data, schema, follow), asked.per_step or (follow and not asked.episodes)
    if per_step and (asked.episodes or asked.min_steps):
        raise EchowellError(
            "--min-steps and --episodes are for episodes: give --episodes, without --per-step"
        )
    if not isinstance(pieces, list):
        return Answer(_followed(model, pieces, threshold, None if per_step else min_steps))
    assessed = [
        (own, model.advance(own.inputs, model.rest, True, own.instants, asked.hindsight)[0]) for own in pieces
    ]
    found = [
        Watch(threshold, min_steps, channel_names(piece)).episodes(own, piece.inputs)
        for piece, own in assessed
    ]
    rows = [
        _row(piece.name, _times(piece), run) for piece, own in zip(pieces, found, strict=True) for run in own
    ]
    steps, first = sum(len(piece.inputs) for piece in pieces), pieces[0]

    def facts() -> dict[str, Any]:
        read: dict[str, Any] = {"columns": channel_names(first), "date_columns": first.schema.names("time")}
        read |= {"columns_left_out": first.left_out, "steps": steps}
        episodes = [dict(zip(EPISODE_COLUMNS, map(value_of, row), strict=True)) for row in rows]
        scores = {"scores": {piece.name: own.scores for piece, own in assessed}} if asked.per_step else {}
        return {"episodes": episodes, "threshold": threshold, "data": read} | scores

    def spans(name: str | None) -> list[tuple[int, int, str]]:
        return [(run.start, run.end, "alarm" if name in (None, *run.channels) else "") for run in found[0]]

    def curves() -> list[Curve]:
        channels, scores = channel_curves(first, spans), assessed[0][1].scores
        return [*channels, Curve("score", channels[0].times, scores, (), spans(None), threshold)]

    if asked.per_step:
        return Answer(
            [_steps(*each, threshold, 0, len(pieces) > 1) for each in assessed], facts, curves=curves
        )
    tell(f"{len(rows):,} episode(s) in {steps:,} steps, at a threshold of {threshold:.3g}")
    return Answer([_table(EPISODE_COLUMNS, rows, len(pieces) > 1)], facts, curves=curves)


def _followed(
    model: AnomalyModel, pieces: Iterable[Piece], threshold: float, min_steps: int | None
) -> Iterator[Part]:
    """A row for each step or, given `min_steps`, for each episode as it opens and as it closes."""
    series, columns = dict[str, tuple[Memory, Watch, dict[int, str], int]](), ["event", *EPISODE_COLUMNS]

    def table(name: str, events: Iterable[tuple[str, Episode]]) -> Part:
        rows = [[event, *_row(name, series[name][2], run)] for event, run in events]
        return _table(columns, rows, is_named)

    for piece in pieces:
        new = model.rest, Watch(threshold, min_steps or 1, channel_names(piece)), dict[int, str](), 0
        (memory, watch, times, done), is_named = series.get(piece.name, new), bool(piece.schema.names("id"))
        assessment, memory = model.advance(
            piece.inputs, memory, True, _instants(piece) if model.step else None
        )
        kept = (
            {step: times[step] for step in (watch.run.start, watch.run.peak, watch.run.end)}
            if watch.run
            else {}
        )
        series[piece.name] = (
            memory,
            watch,
            kept | dict(enumerate(_times(piece, done), done)),
            done + len(piece.inputs),
        )
        if min_steps:
            yield table(piece.name, watch.events(assessment, piece.inputs))
        else:
            yield _steps(piece, assessment, threshold, done, is_named)
    yield from (table(name, own[1].close()) for name, own in series.items() if min_steps)


def _instants(piece: Piece) -> Array | None:
    """The times of a piece that is followed. ISO dates without a zone are read the quick way."""
    if piece.instants is not None or not (piece.times and piece.table) or piece.schema.ignore_dates:
        return piece.instants
    with suppress(ValueError):
        return np.array([datetime.fromisoformat(piece.times[0]).replace(tzinfo=None)], "M8[us]")
    return instants_of(piece.table, piece.times)


def _table(names: list[str], rows: list[list[str]], is_named: bool) -> Part:
    shown = [at for at, name in enumerate(names) if is_named or name != "recording"]
    return Part([names[at] for at in shown], [[row[at] for row in rows] for at in shown])


def _times(piece: Piece, done: int = 0) -> Sequence[str]:
    """As the file writes them, or else the steps from 1."""
    return piece.times or Values(np.arange(1, len(piece.inputs) + 1) + done)


def _steps(piece: Piece, assessment: Assessment, threshold: float, done: int, is_named: bool) -> Part:
    (scores, _, blame), alarms, names = assessment, assessment.scores > threshold, channel_names(piece)
    blamed = [
        label_cell([names[at] for at in _worst(own)] if alarm else [])
        for alarm, own in zip(alarms, blame, strict=True)
    ]
    columns: dict[str, Any] = {"recording": [piece.name] * len(scores)} if is_named else {}
    columns["time" if piece.times else "step"] = _times(piece, done)
    columns |= {"score": rounded(scores, ".3f"), "alarm": Values(alarms.astype(int)), "channels": blamed}
    return Part(list(columns), list(columns.values()))


def _row(name: str, times: Any, run: Episode) -> list[str]:
    steps, channels, silent = map(label_cell, (run.end - run.start + 1, list(run.channels), list(run.silent)))
    score = typed(f"{run.score:.3f}", run.score)
    return [name, times[run.start], times[run.end], steps, times[run.peak], score, channels, silent]
