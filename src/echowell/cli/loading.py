"""Opening a model for a command, with what it needs of a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from echowell.cli.examples import DETECTOR, STEPS, Needs
from echowell.errors import EchowellError


def load_model(path: Path, device: str | None, embedding: Path | None = None) -> tuple[Any, Needs]:
    """An estimator that predicts row by row, and what it needs of a file."""
    from echowell import load

    model = load(path, embedding=embedding)
    if device is not None:
        model.set_params(device=device)
    return model, _needs(path, type(model).__name__, model._fitted, model.notes_)


def load_frozen_model(path: Path, embedding: Path | None) -> tuple[Any, Needs]:
    """As `load_model`, but only the part that predicts, which is far quicker to import."""
    from echowell.modelfile import read_estimator
    from echowell.modelfile.parts import ESTIMATORS

    saved = read_estimator(path, embedding, to_predict=True)
    return saved.model, _needs(path, ESTIMATORS[saved.kind][0], saved.model, saved.notes)


def _needs(path: Path, kind: str, frozen: Any, notes: dict[str, Any]) -> Needs:
    if kind.startswith("Text"):
        columns = frozen.features.columns
        table = columns and {column.name: column.kind for column in columns.columns}
        return Needs(kind, notes.get("columns"), label_separator=notes.get("label_separator"), table=table)
    if kind == STEPS:
        return sensor_needs(kind, frozen, notes)
    if kind == DETECTOR:
        raise EchowellError(f"{path} holds a detector: use `echowell detect DATA --model {path}`")
    if not kind.startswith("Sequence"):
        raise EchowellError(
            f"{path} holds a model of steps ({kind}), not of rows: open it in Python with echowell.load"
        )
    classes = frozen.outputs.labels.tolist() if kind == "SequenceClassifier" else None
    channels = frozen.features.channels  # With one, a file may as well be a UCR table, which has no names.
    recordings = _recordings(notes, frozen.names if channels > 1 else None)
    return Needs(kind, channels=channels, classes=classes, recordings=recordings)


def sensor_needs(kind: str, frozen: Any, notes: dict[str, Any]) -> Needs:
    """Those of a model of a live signal."""
    return Needs(
        kind, channels=frozen.sensors.scaler.channels, recordings=_recordings(notes, frozen.sensors.names)
    )


def _recordings(notes: dict[str, Any], names: Sequence[str] | None) -> dict[str, Any] | None:
    """A model that was fitted in Python on frames has no notes, but knows its channels' names."""
    return notes.get("recordings") or ({"channels": list(names)} if names else None)
