"""What `train`, `predict` and `evaluate` do differently for a label at every step."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from types import SimpleNamespace
from typing import Any

import numpy as np

from echowell.cli.examples import STEPS, Examples, Needs, Reading
from echowell.cli.following import follow
from echowell.cli.recordings import Recording, read_recordings, take_rows, training_examples
from echowell.data.opening import Paths
from echowell.data.table import Table
from echowell.errors import EchowellError
from echowell.signals.labels.model import Memory, StepClassModel


def step_examples(paths: Paths, reading: Reading, needs: Needs | None) -> Iterator[Examples]:
    """A piece for each recording, whose inputs are its steps. A step's answer may be None."""
    recordings, roles = read_recordings(paths, reading, needs, labelled=True)
    if not any(any(each.labels or ()) for each in recordings):
        raise EchowellError(f"no step has a label in column {roles.label!r}: pass another --label-column")
    return (training_examples(each.values, each.labels, STEPS, roles) for each in recordings)


def labelled_steps(model: Any, pieces: Iterable[Examples]) -> tuple[Any, Iterator[Examples]]:
    """Stand-ins for the model and the pieces, in which the steps without a label are run but not scored."""

    def answered() -> Iterator[Examples]:
        for piece in pieces:
            if known := [step for step, label in enumerate(piece.answers) if label is not None]:
                inputs = model.predict_proba(piece.inputs)[known]
                yield replace(piece, inputs=inputs, answers=[piece.answers[step] for step in known])

    return SimpleNamespace(classes_=model.classes_, predict_proba=np.asarray), answered()


def scored_steps(
    model: StepClassModel, paths: Paths, reading: Reading, needs: Needs, is_live: bool
) -> Iterator[Examples]:
    """Each file's table, or each line's if `is_live`, with the classes' scores for its rows as the inputs."""
    memories: dict[str, Memory] = {}

    def scores(recording: Recording) -> Any:
        found, memories[recording.name] = model.advance(
            recording.values, memories.get(recording.name, Memory())
        )
        return found

    if is_live:
        yield from (Examples(scores(step), None, needs, table=step.table) for step in follow(reading, needs))
        return
    recordings, _ = read_recordings(paths, reading, needs, labelled=False)
    for _, group in groupby(recordings, lambda each: id(each.table.source)):
        parts = list(group)
        table = Table.joined([each.table for each in parts])
        order = np.argsort(table.lines).tolist()  # Back in the file's order.
        yield Examples(
            np.concatenate(list(map(scores, parts)))[order], None, needs, table=take_rows(table, order)
        )
        memories.clear()
