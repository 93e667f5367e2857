"""A detector's answer: the episodes of alarms in each recording, or every step's score."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from echowell.arrays import Floats
from echowell.core.answers import Asked, channel_curves, channel_names, label_cell
from echowell.data.answer import Answer, Curve, Part
from echowell.data.cells import Values, rounded, typed, value_of
from echowell.data.examples import Piece
from echowell.data.schema import Schema
from echowell.errors import tell
from echowell.signals.anomalies.model import AnomalyModel, Assessment, Memory
from echowell.signals.sensors import recordings_of

EPISODE_COLUMNS = ["recording", "start", "end", "steps", "peak", "score", "channels"]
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


def find_episodes(assessment: Assessment, threshold: float, names: Sequence[str] | None) -> list[Episode]:
    scores, alarms, blame = assessment
    steps, found = np.flatnonzero(alarms), []
    for run in np.split(steps, np.flatnonzero(np.diff(steps) > LONGEST_PAUSE) + 1) if len(steps) else ():
        peak, shares = run[scores[run].argmax()], np.square(scores[run] - threshold) @ blame[run]
        channels = tuple(names[at] if names else at for at in _worst(shares))
        found.append(Episode(int(run[0]), int(run[-1]), int(peak), float(scores[peak]), channels))
    return found


def _worst(blame: Floats) -> list[int]:
    return [int(at) for at in np.argsort(-blame) if blame[at] >= BLAMED * blame.max()]


def answer(model: AnomalyModel, schema: Schema, data: Any, asked: Asked) -> Answer:
    pieces = recordings_of(data, schema, asked.follow)
    if not isinstance(pieces, list):
        return Answer(_followed(model, pieces))
    assessed = [(piece, model.advance(piece.inputs, model.rest, True)[0]) for piece in pieces]
    found = [find_episodes(own, model.threshold, channel_names(piece)) for piece, own in assessed]
    rows = [_row(piece, episode) for piece, own in zip(pieces, found, strict=True) for episode in own]
    steps, first = sum(len(piece.inputs) for piece in pieces), pieces[0]

    def facts() -> dict[str, Any]:
        read: dict[str, Any] = {"columns": channel_names(first), "date_columns": first.schema.names("time")}
        read |= {"columns_left_out": first.left_out, "steps": steps}
        episodes = [dict(zip(EPISODE_COLUMNS, map(value_of, row), strict=True)) for row in rows]
        scores = {"scores": {piece.name: own.scores for piece, own in assessed}} if asked.per_step else {}
        return {"episodes": episodes, "threshold": model.threshold, "data": read} | scores

    def spans(name: str | None) -> list[tuple[int, int, str]]:
        return [(run.start, run.end, "alarm" if name in (None, *run.channels) else "") for run in found[0]]

    def curves() -> list[Curve]:
        channels, scores = channel_curves(first, spans), assessed[0][1].scores
        return [*channels, Curve("score", channels[0].times, scores, (), spans(None), model.threshold)]

    if asked.per_step:
        return Answer([_steps(*each, 0, len(pieces) > 1) for each in assessed], facts, curves=curves)
    tell(f"{len(rows):,} episode(s) in {steps:,} steps, at a threshold of {model.threshold:.3g}")
    shown = range(0 if pieces[1:] else 1, len(EPISODE_COLUMNS))
    table = Part([EPISODE_COLUMNS[at] for at in shown], [[row[at] for row in rows] for at in shown])
    return Answer([table], facts, curves=curves)


def _followed(model: AnomalyModel, pieces: Iterable[Piece]) -> Iterator[Part]:
    memories: dict[str, Memory] = {}
    for piece in pieces:
        before = memories.get(piece.name, model.rest)
        assessment, memories[piece.name] = model.advance(piece.inputs, before, True)
        yield _steps(piece, assessment, before.steps, is_named=bool(piece.schema.names("id")))


def _times(piece: Piece, done: int = 0) -> Sequence[str]:
    """As the file writes them, or else the steps from 1."""
    return piece.times or Values(np.arange(1, len(piece.inputs) + 1) + done)


def _steps(piece: Piece, assessment: Assessment, done: int, is_named: bool) -> Part:
    (scores, alarms, blame), names = assessment, channel_names(piece)
    blamed = [
        label_cell([names[at] for at in _worst(own)] if alarm else [])
        for alarm, own in zip(alarms, blame, strict=True)
    ]
    columns: dict[str, Any] = {"recording": [piece.name] * len(scores)} if is_named else {}
    columns["time" if piece.times else "step"] = _times(piece, done)
    columns |= {"score": rounded(scores, ".3f"), "alarm": Values(alarms.astype(int)), "channels": blamed}
    return Part(list(columns), list(columns.values()))


def _row(piece: Piece, episode: Episode) -> list[str]:
    times, steps = _times(piece), label_cell(episode.end - episode.start + 1)
    score, channels = typed(f"{episode.score:.3f}", episode.score), label_cell(list(episode.channels))
    return [piece.name, times[episode.start], times[episode.end], steps, times[episode.peak], score, channels]
