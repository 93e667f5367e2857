"""A text model's answer: a prediction for each text."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from echowell.arrays import Booleans
from echowell.core.answers import Asked, Scored, row_answer, scored_piece
from echowell.core.evaluation import like_classes
from echowell.core.outputs import Classes
from echowell.data.answer import Answer
from echowell.data.examples import Piece
from echowell.data.reader import is_rows, read
from echowell.data.schema import Schema
from echowell.runtime.limits import require_allowed
from echowell.text.batch import TextBatch
from echowell.text.inputs import is_files, texts_of
from echowell.text.model import TextModel, explain


def answer(model: TextModel, schema: Schema, data: Any, asked: Asked) -> Answer:
    explained, classes = 0, model.outputs if isinstance(model.outputs, Classes) else None

    def scored(piece: Piece) -> Scored:
        nonlocal explained
        if asked.explain:
            require_allowed("explained", explained := explained + sum(map(len, piece.inputs)))
        found = scored_piece(piece, model.outputs, partial(model.scores, piece.inputs), asked)
        if classes and asked.max_novelty is None:
            found = replace(found, unreadable=model.unreadable(piece.inputs))
        if not asked.explain:
            return found
        return replace(found, explain=lambda row, way: explain(model, piece.inputs[row], way))

    is_table = is_files(data) or is_rows(data)
    pieces = read(data, schema, labelled=False) if is_table else [Piece(schema, list(texts_of(data, schema)))]
    return row_answer(map(scored, pieces), classes, asked)


def are_in_ledger(model: TextModel, ledger: Any, piece: Piece) -> Booleans:
    """Which of these labelled rows an updatable model has learnt."""
    labels = [like_classes(label, model.classes.labels) for label in piece.labels]
    return np.isin(TextBatch(piece.inputs, labels, np.ones(len(labels)), None).entries, ledger.keys)
