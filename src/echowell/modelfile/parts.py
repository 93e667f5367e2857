"""The parts that a file can hold: the tag of each, and the class that it becomes.

Tags and fields are the format, and docs/model-file.md gives their meaning. A part's fields are the arguments
of its class, with the types that it annotates. A file may lack a field that has a default. Classes are
imported on first use, so opening one job's model loads no other job.
"""

import inspect
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

from echowell.data.schema import Schema
from echowell.readout.row_summary import Summary


@dataclass(frozen=True)
class SavedEstimator:
    kind: str
    """A key of `ESTIMATORS`."""
    settings: dict[str, object]
    model: Any
    schema: Schema
    statistics: object
    """What an updatable estimator learns further from, or None."""
    notes: dict[str, object]
    written_by: str
    description: dict[str, object] | None = None
    """What `describe` gave, so that it can be shown without building the estimator."""


@dataclass(frozen=True)
class SavedCheckpoint:
    """A text fit that has read its first `shards`. `data` is the digest of its rows."""

    data: str
    settings: dict[str, str] | str
    """A digest for each setting. Formats 2 and 3 had one for all."""
    features: Any
    shards: int = 0
    summaries: tuple[Summary, ...] = ()


@dataclass(frozen=True)
class SavedStream:
    """A model at work. `memories` and a detector's `watches` are by the name of the series."""

    estimator: SavedEstimator
    memories: dict[str, Any]
    watches: dict[str, object] = field(default_factory=dict)
    forgetting: float = 1.0
    readout: Any = None


Saved = SavedEstimator | SavedCheckpoint | SavedStream
# For each kind of estimator, its name in `echowell`.
ESTIMATORS = {
    "text_classifier": "TextClassifier",
    "text_regressor": "TextRegressor",
    "sequence_classifier": "SequenceClassifier",
    "sequence_regressor": "SequenceRegressor",
    "step_regressor": "ESNRegressor",
    "step_classifier": "ESNClassifier",
    "anomaly_detector": "AnomalyDetector",
    "forecaster": "Forecaster",
}
KINDS = {name: kind for kind, name in ESTIMATORS.items()}
# For each module: the tags of its parts, and the names of their classes.
MODULES = {
    "modelfile.parts": {
        "estimator": "SavedEstimator",
        "checkpoint": "SavedCheckpoint",
        "stream": "SavedStream",
    },
    "data.schema": {"schema": "Schema", "field": "Field", "step": "Step"},
    "engine.batch": {"batch": "Batch"},
    "engine.network": {"network": "Network"},
    "engine.windows": {"windows": "Windows"},
    "readout.accumulators": {"gram": "GramAccumulator", "qr": "QRAccumulator"},
    "readout.linear": {"linear": "Linear"},
    "readout.recursive_least_squares": {"online_readout": "OnlineReadout"},
    "readout.row_summary": {"kept_rows": "KeptRows", "summary": "Summary", "sample": "Sample"},
    "readout.split_statistics": {"split_statistics": "SplitStatistics"},
    "core.novelty": {"novelty": "Novelty", "view": "View"},
    "core.outputs": {"classes": "Classes", "report": "Report", "numbers": "Numbers"},
    "core.scaler": {"scaler": "Scaler"},
    "core.stack": {"layer": "Layer", "stack": "Stack"},
    "text.model": {"text_model": "TextModel", "ngrams": "NgramModel"},
    "text.features": {"text_features": "TextFeatures", "direct_features": "DirectFeatures"},
    "text.columns": {"columns": "Columns", "column": "Column"},
    "text.embeddings.onnx_encoder": {"onnx_encoder": "OnnxEncoder"},
    "text.embeddings.subwords": {"static_table": "StaticTable"},
    "text.embeddings.torch_encoder": {"torch_encoder": "TorchEncoder"},
    "text.embeddings.words": {"hash_embedding": "HashEmbedding", "word_vectors": "WordVectors"},
    "sequences.model": {"sequence_model": "SequenceModel", "head": "Head"},
    "sequences.features": {
        "sequence_features": "RecurrentFeatures",
        "window_features": "WindowFeatures",
        "event_features": "EventFeatures",
    },
    "signals.sensors": {"sensors": "Sensors"},
    "signals.anomalies.model": {"anomaly_model": "AnomalyModel", "distance": "Distance", "shapes": "Shapes"},
    "signals.anomalies.episodes": {"watch": "Watch", "episode": "Episode"},
    "signals.anomalies.scores": {"evidence": "Evidence"},
    "signals.labels.model": {"step_class_model": "StepClassModel", "label_filter": "LabelFilter"},
    "signals.regression.model": {"step_model": "StepModel", "step_features": "StepFeatures"},
    "forecast.model": {"forecast_model": "ForecastModel", "starts": "Starts"},
    "forecast.layout": {"layout": "Layout", "form": "Form", "time_axis": "TimeAxis"},
    "forecast.inputs": {"inputs": "Inputs"},
    "forecast.memories.features": {"recipe": "Recipe"},
    "forecast.memories.head": {"memory_head": "MemoryHead", "memory_network": "Network"},
    "forecast.timeline": {"timeline": "Timeline"},
    "forecast.lags.head": {
        "lag_head": "LagHead",
        "scaling": "Scaling",
        "lag_starts": "LagStarts",
        "design": "Design",
        "plan": "Plan",
        "warp": "Warp",
    },
    "forecast.smoothers.head": {"smoother_head": "SmootherHead", "effects": "Effects"},
}
PARTS = {tag: (module, name) for module, classes in MODULES.items() for tag, name in classes.items()}
_TAGS = {(f"echowell.{module}", name): tag for tag, (module, name) in PARTS.items()}


def imported(module: str, name: str) -> Any:
    return getattr(import_module(f"echowell.{module}"), name)


def tag_of(value: object) -> str | None:
    return _TAGS.get((type(value).__module__, type(value).__qualname__))


@cache
def fields_of(tag: str) -> list[str]:
    """The arguments of the part's class, except dataclass fields with `metadata={"saved": False}`."""
    kind = imported(*PARTS[tag])
    fields = getattr(kind, "__dataclass_fields__", {})
    unsaved = [name for name, each in fields.items() if not each.metadata.get("saved", True)]
    return [name for name in inspect.signature(kind).parameters if name not in unsaved]
