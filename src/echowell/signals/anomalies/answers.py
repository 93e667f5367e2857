"""A detector's answer: the episodes of alarms in each recording, or every step's score."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np

from echowell.core.answers import Asked, channel_curves, channel_names, label_cell
from echowell.data.answer import Answer, Curve, Part
from echowell.data.cells import Values, rounded, typed, value_of
from echowell.data.examples import Piece
from echowell.data.recordings import read_times
from echowell.data.schema import Schema
from echowell.errors import EchowellError, tell
from echowell.signals.anomalies.episodes import Episode, Watch, worst
from echowell.signals.anomalies.model import AnomalyModel, Assessment
from echowell.signals.sensors import recordings_of
from echowell.signals.state_file import StateFile, series_name

EPISODE_COLUMNS = ["recording", "start", "end", "steps", "peak", "score", "channels", "silent"]


def answer(model: AnomalyModel, schema: Schema, data: Any, asked: Asked) -> Answer:
    threshold = model.threshold if asked.threshold is None else asked.threshold
    follow, state = asked.follow and not asked.hindsight, StateFile(asked.state, model, schema)
    per_step = asked.per_step or (follow and not asked.episodes)
    if per_step and (asked.episodes or asked.min_steps):
        fix = "leave out --per-step" if asked.per_step else "on a stream, add --episodes"
        raise EchowellError(f"--min-steps and --episodes are not for single steps: {fix}")
    if not isinstance(pieces := recordings_of(data, schema, follow), list) or asked.state is not None:
        return Answer(_followed(model, pieces, state, asked), _finish=state.save)
    assessed, found, rows = [], [], []
    for piece in pieces:
        own = model.advance(piece.inputs, model.rest, True, piece.instants, asked.hindsight, threshold)[0]
        assessed.append((piece, own))
        found.append(_watch(model, piece, asked).episodes(own, piece.inputs))
        rows += [_row(piece.name, _times(piece), run) for run in found[-1]]
    steps, first, is_named = sum(len(piece.inputs) for piece in pieces), pieces[0], len(pieces) > 1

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
        return Answer([_steps(*each, 0, is_named) for each in assessed], facts, curves=curves)
    tell(f"{len(rows):,} episode(s) in {steps:,} steps, at a threshold of {threshold:.3g}")
    return Answer([_table(EPISODE_COLUMNS, rows, is_named)], facts, curves=curves)


def _followed(model: AnomalyModel, pieces: Iterable[Piece], state: StateFile, asked: Asked) -> Iterator[Part]:
    """A row for each step, or else for each episode as it opens and as it closes."""

    def table(name: str, watch: Watch, events: Iterable[tuple[str, Episode]]) -> Part:
        rows = [[event, *_row(name, watch.times, run)] for event, run in events]
        return _table(["event", *EPISODE_COLUMNS], rows, is_named)

    for piece in state.saving(pieces):
        (memory, before), name = state.of(piece), series_name(piece)
        watch, is_named = _watch(model, piece, asked), bool(piece.schema.names("id"))
        if before:
            watch.steps, watch.run, watch.blame = before.steps, before.run, before.blame
            if run := before.run:
                watch.times = {step: before.times[step] for step in (run.start, run.peak, run.end)}
        instants, done = _instants(piece) if model.step else None, watch.steps
        found, memory = model.advance(piece.inputs, memory, True, instants, False, watch.threshold)
        watch.times |= enumerate(_times(piece, done), done)
        events = table(name, watch, watch.events(found, piece.inputs))
        state.series[name] = memory, watch
        yield events if asked.episodes else _steps(piece, found, done, is_named)
    if asked.episodes and asked.state is None:  # With a saved state, an open episode goes on in the next run.
        yield from (table(name, watch, watch.close()) for name, (_, watch) in state.series.items())


def _watch(model: AnomalyModel, piece: Piece, asked: Asked) -> Watch:
    threshold = model.threshold if asked.threshold is None else asked.threshold
    return Watch(threshold, asked.min_steps or 1, channel_names(piece))


def _instants(piece: Piece) -> Any:
    """The times of a piece that is followed. ISO dates are read the quick way."""
    if piece.instants is not None or not (piece.times and piece.table) or piece.schema.ignore_dates:
        return piece.instants
    with suppress(ValueError):
        if "-" in piece.times[0]:  # Or a count of seconds could pass for a date.
            return np.array([datetime.fromisoformat(piece.times[0]).replace(tzinfo=None)], "M8[us]")
    return read_times(piece.table, piece.times)[0]


def _table(names: list[str], rows: list[list[str]], is_named: bool) -> Part:
    shown = [at for at, name in enumerate(names) if is_named or name != "recording"]
    return Part([names[at] for at in shown], [[row[at] for row in rows] for at in shown])


def _times(piece: Piece, done: int = 0) -> Sequence[str]:
    """As the file writes them, or else the steps from 1."""
    return piece.times or Values(np.arange(1, len(piece.inputs) + 1) + done)


def _steps(piece: Piece, assessment: Assessment, done: int, is_named: bool) -> Part:
    (scores, alarms, blame), names = assessment, channel_names(piece)
    blamed = [
        label_cell([names[at] for at in worst(own)] if alarm else [])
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
