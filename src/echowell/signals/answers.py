"""The answer of a model of steps: a label, or numbers, for each row of a recording."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from echowell.arrays import Floats
from echowell.core.answers import Asked, Scored, channel_curves, row_answer
from echowell.data.answer import Answer, Curve
from echowell.data.examples import Piece, in_file_order
from echowell.data.schema import Schema
from echowell.signals.labels.model import StepClassModel
from echowell.signals.regression.model import StepModel
from echowell.signals.sensors import recordings_of
from echowell.signals.state_file import StateFile, series_name


def answer(model: StepClassModel | StepModel, schema: Schema, data: Any, asked: Asked) -> Answer:
    state, pieces = StateFile(asked.state, model, schema), recordings_of(data, schema, asked.follow)
    is_stream = asked.state is not None or not isinstance(pieces, list)
    classes = model.outputs if isinstance(model, StepClassModel) else None

    def scores(piece: Piece) -> Floats:
        found, memory = model.advance(piece.inputs, state.of(piece)[0])
        if is_stream:  # Its pieces continue each other.
            state.series[series_name(piece)] = memory, None
        return found

    def curves() -> list[Curve]:
        found = scores(first := next(iter(pieces)))
        if classes:
            spans = list(_runs(classes.labels[found.argmax(axis=1)].tolist()))
            return channel_curves(first, lambda _: spans)
        channels = channel_curves(first)
        return channels + [Curve("prediction", channels[0].times, own) for own in np.atleast_2d(found.T)]

    scored = (Scored(*each) for each in in_file_order(state.saving(pieces), scores))
    return replace(row_answer(scored, classes, asked, curves), _finish=state.save)


def _runs(labels: list[Any]) -> Iterable[tuple[int, int, str]]:
    for label, run in groupby(range(len(labels)), labels.__getitem__):
        steps = list(run)
        yield steps[0], steps[-1], str(label)
