"""What a stream remembers of each series, and the file that keeps it across a restart."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

import echowell
from echowell import modelfile
from echowell.data.examples import Piece
from echowell.data.schema import Schema
from echowell.errors import EchowellError
from echowell.modelfile.parts import KINDS, SavedEstimator, SavedStream
from echowell.runtime.files import check_writable

SAVE_SECONDS = 60


def bare(model: Any, schema: Schema) -> SavedEstimator:
    """A frozen model, without the settings that fitted it."""
    return SavedEstimator(KINDS[schema.kind], {}, model, schema, None, {}, echowell.__version__)


def memories_of(saved: SavedStream) -> dict[str, Any]:
    """The memory of each series. The kernels check no bounds, so it must be laid out as the model's own."""
    model = saved.estimator.model
    moved = model.advance(np.zeros((2, model.schema.channels)), model.rest)[1]
    make: Any = getattr(model.rest, "_make", tuple)
    memories = {name: make(map(_widened, memory)) for name, memory in saved.memories.items()}
    if any(_layout(memory) not in map(_layout, (model.rest, moved)) for memory in memories.values()):
        raise ValueError("the stream's memory does not fit its model")
    return memories


def _widened(part: Any) -> Any:
    if isinstance(part, np.ndarray) and not np.isfinite(part).all():
        raise ValueError("the stream's memory is not finite")
    return np.array(part, float, order="C") if isinstance(part, np.ndarray) else part


def _layout(memory: Any) -> Any:
    return [(type(part), np.shape(part)) for part in memory]


def series_name(piece: Piece) -> str:
    return piece.name if piece.schema.names("id") else ""


class StateFile:
    """The memory of each series that is followed, and a detector's `Watch` of it. `path` may be None."""

    def __init__(self, path: str | os.PathLike[str] | None, model: Any, schema: Schema) -> None:
        self._path, self._estimator = path, bare(model, schema)
        # One assignment moves a series on, so a signal finds it before a step or after it.
        self.series: dict[str, tuple[Any, Any]] = {}
        if path is None:
            return
        check_writable(path, "stream")
        if Path(path).is_file() and Path(path).stat().st_size:
            saved = modelfile.read(path)
            if not isinstance(saved, SavedStream) or not modelfile.are_alike(saved.estimator.model, model):
                raise EchowellError(f"{path} is the state of another model: delete it, or name another file")
            with modelfile.refusing_faults(path):
                memories = memories_of(saved)
            self.series = {name: (own, saved.watches.get(name)) for name, own in memories.items()}
            self._estimator = replace(saved.estimator, written_by=echowell.__version__)

    def of(self, piece: Piece) -> tuple[Any, Any]:
        return self.series.get(series_name(piece)) or (self._estimator.model.rest, None)

    def saving(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """The `pieces`, with a save between them at intervals, and after the last."""
        due = monotonic()
        for piece in pieces:
            yield piece
            if monotonic() >= due:
                self.save()
                due = monotonic() + SAVE_SECONDS
        self.save()

    def save(self) -> None:
        if self._path is not None and self.series:
            memories = {name: memory for name, (memory, _) in self.series.items()}
            watches = {name: watch for name, (_, watch) in self.series.items() if watch}
            modelfile.write(self._path, SavedStream(self._estimator, memories, watches))
