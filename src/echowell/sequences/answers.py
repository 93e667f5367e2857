"""A sequence model's answer: a prediction for each recording."""

from dataclasses import replace
from functools import partial
from typing import Any

from echowell.core.answers import Asked, Scored, channel_curves, row_answer, scored_piece
from echowell.core.outputs import Classes
from echowell.core.series_input import checked, is_table
from echowell.data.answer import Answer, Curve
from echowell.data.examples import Piece
from echowell.data.numbers import is_number
from echowell.data.reader import read
from echowell.data.schema import Schema
from echowell.errors import EchowellError, warn
from echowell.reservoir.inputs import as_batch
from echowell.sequences.model import SequenceModel


def answer(model: SequenceModel, schema: Schema, data: Any, asked: Asked) -> Answer:
    classes = model.outputs if isinstance(model.outputs, Classes) else None
    if is_table(data, schema):
        pieces = list(read(data, schema, labelled=False))
    else:
        pieces = [Piece(schema, checked(data, schema))]

    def scored(piece: Piece) -> Scored:
        _check_skipped(piece.skipped or [], classes.labels.tolist() if classes else [])
        batch = as_batch(piece.inputs, schema.channels, gaps=True)
        return scored_piece(piece, model.outputs, partial(model.scores, batch), asked)

    def curves() -> list[Curve]:
        first = as_batch(pieces[0].inputs[:1], gaps=True).values
        return channel_curves(replace(pieces[0], inputs=first))

    if asked.keep_columns is None:
        asked = replace(asked, keep_columns=bool(schema.names("value")))
    return row_answer(map(scored, pieces), classes, asked, curves)


def _check_skipped(skipped: list[str], classes: list[Any]) -> None:
    """A UCR table has no way to say that it is unlabelled, and would lose its first step unnoticed."""
    if skipped and all(map(is_number, skipped)) and set(skipped).isdisjoint(map(str, classes)):
        problem = f"the first cell of each line, such as {skipped[0]!r}, stands for its label"
        if classes:
            raise EchowellError(f"{problem}, and is none of the model's classes. Put a column of ? before it")
        warn(f"{problem}, and was skipped. If it is a value, put a column of ? before it")
