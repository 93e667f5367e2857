"""The parts that a file can hold: the tag of each, the class that it becomes, and the fields that are saved.

Tags and fields are the format, and docs/model-file.md gives their meaning. Classes can be renamed and moved
freely. A field's type is its annotation in the class. A file may lack a field that has a default.
"""

from dataclasses import dataclass

from echowell.core.novelty import Novelty, View
from echowell.core.outputs import Classes, Numbers, Report
from echowell.core.scaler import Scaler
from echowell.core.stack import Layer, Stack
from echowell.engine import Batch, Network
from echowell.engine.windows import Windows
from echowell.forecast.lags.design import Design, Plan, Warp
from echowell.forecast.lags.head import LagHead, LagStarts, Scaling
from echowell.forecast.layout import Form, Layout, TimeAxis
from echowell.forecast.model import ForecastModel, Starts
from echowell.forecast.smoothers.effects import Effects
from echowell.forecast.smoothers.head import SmootherHead
from echowell.forecast.timeline import Timeline
from echowell.readout.accumulators import GramAccumulator, QRAccumulator
from echowell.readout.linear import Linear
from echowell.readout.row_summary import KeptRows, Sample, Summary
from echowell.readout.split_statistics import SplitStatistics
from echowell.sequences.features import EventFeatures, RecurrentFeatures, WindowFeatures
from echowell.sequences.model import Head, SequenceModel
from echowell.signals.anomalies.model import AnomalyModel, Distance
from echowell.signals.labels.model import LabelFilter, StepClassModel
from echowell.signals.regression.model import StepFeatures, StepModel
from echowell.signals.sensors import Sensors
from echowell.text.columns import Column, Columns
from echowell.text.direct_features import DirectFeatures
from echowell.text.embeddings.onnx_encoder import OnnxEncoder
from echowell.text.embeddings.static_table import StaticTable
from echowell.text.embeddings.torch_encoder import TorchEncoder
from echowell.text.embeddings.word_vectors import WordVectors
from echowell.text.embeddings.words import HashEmbedding
from echowell.text.features import TextFeatures
from echowell.text.model import NgramModel, TextModel


@dataclass(frozen=True)
class SavedEstimator:
    kind: str
    """A key of `ESTIMATORS`."""
    settings: dict[str, object]
    model: object
    statistics: object
    """What an updatable estimator learns further from, or None."""
    notes: dict[str, object]
    written_by: str


@dataclass(frozen=True)
class SavedCheckpoint:
    """A text fit that has read its first `shards`. `data` and `settings` are digests of what it was given."""

    data: str
    settings: str
    features: TextFeatures
    shards: int = 0
    summaries: tuple[Summary, ...] = ()


# For each kind of estimator: its name in `echowell`, and the class of its model.
ESTIMATORS: dict[str, tuple[str, type]] = {
    "text_classifier": ("TextClassifier", TextModel),
    "text_regressor": ("TextRegressor", TextModel),
    "sequence_classifier": ("SequenceClassifier", SequenceModel),
    "sequence_regressor": ("SequenceRegressor", SequenceModel),
    "step_regressor": ("ESNRegressor", StepModel),
    "step_classifier": ("ESNClassifier", StepClassModel),
    "anomaly_detector": ("AnomalyDetector", AnomalyModel),
    "forecaster": ("Forecaster", ForecastModel),
}

PARTS: dict[str, tuple[type, str]] = {
    "estimator": (SavedEstimator, "kind settings model statistics notes written_by"),
    "checkpoint": (SavedCheckpoint, "data settings features shards summaries"),
    # In every kind of model.
    "network": (Network, "recurrent input_weights bias leak layer_sizes activations"),
    "layer": (Layer, "network noise seed settings"),
    "stack": (Stack, "layers channels"),
    "scaler": (Scaler, "mean spread"),
    "linear": (Linear, "weights intercept"),
    "classes": (Classes, "labels labelling sharpness held_out_accuracy threshold report novelty"),
    "report": (Report, "rows labels coverage"),
    "novelty": (Novelty, "view prototypes factors highest_score marks"),
    "view": (View, "columns mean spread lift"),
    "numbers": (Numbers, "flat held_out_rmse"),
    # Texts.
    "text_model": (TextModel, "features linear ridge outputs ngrams ngram_share"),
    "text_features": (TextFeatures, "embedding stack pooling bidirectional max_tokens direct columns"),
    "columns": (Columns, "columns width centres scales"),
    "column": (Column, "name kind levels knots"),
    "direct_features": (DirectFeatures, "mix mean_scales max_scales max_centres"),
    "ngrams": (NgramModel, "buckets scales weights intercept"),
    "hash_embedding": (HashEmbedding, "width"),
    "onnx_encoder": (OnnxEncoder, "name revision digest width window middle prefix graph location"),
    "torch_encoder": (
        TorchEncoder,
        "name revision digest width window middle layer precision skips_final_norm prefix checksum location",
    ),
    "static_table": (StaticTable, "model revision digest width weighted location"),
    "word_vectors": (WordVectors, "name digest width location"),
    # Whole sequences.
    "sequence_model": (SequenceModel, "heads outputs names"),
    "head": (Head, "name features linear ridge share bounds"),
    "sequence_features": (RecurrentFeatures, "scaler differences stack pooling bidirectional"),
    "window_features": (WindowFeatures, "scaler windows"),
    "windows": (Windows, "memory widths centred sources mixes thresholds"),
    "event_features": (EventFeatures, "scaler tolerances sources stack"),
    # An output at every step.
    "step_model": (StepModel, "features linear ridge washout flat_outputs extremes"),
    "step_features": (StepFeatures, "inputs outputs feedback stack input_names output_names"),
    "sensors": (Sensors, "scaler usual_change names"),
    "step_class_model": (StepClassModel, "sensors stack linear ridge smoothing outputs"),
    "label_filter": (LabelFilter, "transitions prior stickiness"),
    "anomaly_model": (
        AnomalyModel,
        "sensors stack linear ridge washout signal_scaler error_distance state_distance threshold",
    ),
    "distance": (Distance, "mean precision channels"),
    # Forecasts.
    "forecast_model": (
        ForecastModel,
        "horizon smoothers lags shares nonnegative names input_names layout trained_steps ending",
    ),
    "smoother_head": (SmootherHead, "seasons reach effects weights ridge usual_error growth quantiles"),
    "effects": (Effects, "sizes usual stiffness"),
    "lag_head": (LagHead, "scaling design readouts ridge bounds margins relative_margins"),
    "scaling": (Scaling, "columns own values inputs"),
    "design": (Design, "plan warp stack inputs"),
    "plan": (Plan, "horizon mode lags degree detrend shared square_root jitter"),
    "warp": (Warp, "applies before after"),
    "starts": (Starts, "timeline steps limits lags"),
    "lag_starts": (LagStarts, "state recent own_scales margin_scales"),
    "timeline": (Timeline, "values known"),
    "batch": (Batch, "values offsets ids"),
    "layout": (Layout, "container keys forms form_of axes axis_of nexts"),
    "form": (Form, "library flat names in_columns id_name whole_days"),
    "time_axis": (TimeAxis, "kind places name unit zone"),
    # Statistics to learn further from.
    "gram": (GramAccumulator, "features centred weight mean triangle"),
    "qr": (QRAccumulator, "features centred weight mean triangle"),
    "split_statistics": (SplitStatistics, "kept held"),
    "kept_rows": (KeptRows, "summary validation"),
    "summary": (Summary, "rows sample statistics counts tiny_ridge complete_counts"),
    "sample": (Sample, "keys features targets weights ngrams"),
}
