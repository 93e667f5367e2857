"""Echo state networks for text and time series."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from echowell.errors import EchowellError, EchowellWarning
from echowell.runtime.progress import show_progress

if TYPE_CHECKING:
    from echowell import datasets, diagnostics, distributed, labelling, plots
    from echowell.embeddings.cache import embedding_cache
    from echowell.estimators.forecast.forecaster import Forecaster
    from echowell.estimators.saving import load
    from echowell.estimators.sequence.sequence_estimators import SequenceClassifier, SequenceRegressor
    from echowell.estimators.stepwise.anomalies import AnomalyDetector
    from echowell.estimators.stepwise.classifier import ESNClassifier
    from echowell.estimators.stepwise.regressor import ESNRegressor
    from echowell.estimators.text import TextClassifier, TextRegressor
    from echowell.estimators.text.merging import merge
    from echowell.reservoir.nvar import nvar_features
    from echowell.reservoir.reservoir import Reservoir
    from echowell.tuning.search import tune

__version__ = "0.1.0"
__all__ = [
    "AnomalyDetector",
    "ESNClassifier",
    "ESNRegressor",
    "EchowellError",
    "EchowellWarning",
    "Forecaster",
    "Reservoir",
    "SequenceClassifier",
    "SequenceRegressor",
    "TextClassifier",
    "TextRegressor",
    "datasets",
    "diagnostics",
    "distributed",
    "embedding_cache",
    "labelling",
    "load",
    "merge",
    "nvar_features",
    "plots",
    "show_progress",
    "tune",
]

# Imported on first use: scikit-learn and Numba take a second, which `echowell --help` should not wait for.
_HOMES = {
    "AnomalyDetector": "estimators.stepwise.anomalies",
    "ESNClassifier": "estimators.stepwise.classifier",
    "ESNRegressor": "estimators.stepwise.regressor",
    "Forecaster": "estimators.forecast.forecaster",
    "SequenceClassifier": "estimators.sequence.sequence_estimators",
    "SequenceRegressor": "estimators.sequence.sequence_estimators",
    "Reservoir": "reservoir.reservoir",
    "TextClassifier": "estimators.text",
    "TextRegressor": "estimators.text",
    "embedding_cache": "embeddings.cache",
    "load": "estimators.saving",
    "merge": "estimators.text.merging",
    "nvar_features": "reservoir.nvar",
    "tune": "tuning.search",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"echowell.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"echowell.{name}")
    raise AttributeError(f"module 'echowell' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
