"""Echo state networks for text and time series."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from echowell.core import old_pickles  # noqa: F401  (It lets pickles find the classes that moved.)
from echowell.errors import EchowellError, EchowellWarning
from echowell.runtime.limits import limit_work
from echowell.runtime.progress import show_progress

if TYPE_CHECKING:
    from echowell import datasets, diagnostics, distributed, labelling, plots
    from echowell.core.answers import Predictor
    from echowell.core.saving import load
    from echowell.data.answer import Answer
    from echowell.data.reader import Data
    from echowell.data.schema import Schema
    from echowell.forecast.estimator import Forecaster
    from echowell.reservoir.nvar import nvar_features
    from echowell.reservoir.reservoir import Reservoir
    from echowell.sequences.estimator import SequenceClassifier, SequenceRegressor
    from echowell.signals.anomalies.estimator import AnomalyDetector
    from echowell.signals.labels.estimator import ESNClassifier
    from echowell.signals.regression.estimator import ESNRegressor
    from echowell.text.classifier import TextClassifier, merge
    from echowell.text.embeddings.cache import embedding_cache
    from echowell.text.estimator import TextRegressor
    from echowell.tuning.search import tune

__version__ = "0.1.0"
__all__ = [
    "AnomalyDetector",
    "Answer",
    "Data",
    "ESNClassifier",
    "ESNRegressor",
    "EchowellError",
    "EchowellWarning",
    "Forecaster",
    "Predictor",
    "Reservoir",
    "Schema",
    "SequenceClassifier",
    "SequenceRegressor",
    "TextClassifier",
    "TextRegressor",
    "datasets",
    "diagnostics",
    "distributed",
    "embedding_cache",
    "labelling",
    "limit_work",
    "load",
    "merge",
    "nvar_features",
    "plots",
    "show_progress",
    "tune",
]

# Imported on first use: scikit-learn and Numba take a second, which `echowell --help` should not wait for.
_HOMES = {
    "Answer": "data.answer",
    "Data": "data.reader",
    "Predictor": "core.answers",
    "Schema": "data.schema",
    "AnomalyDetector": "signals.anomalies.estimator",
    "ESNClassifier": "signals.labels.estimator",
    "ESNRegressor": "signals.regression.estimator",
    "Forecaster": "forecast.estimator",
    "SequenceClassifier": "sequences.estimator",
    "SequenceRegressor": "sequences.estimator",
    "Reservoir": "reservoir.reservoir",
    "TextClassifier": "text.classifier",
    "TextRegressor": "text.estimator",
    "embedding_cache": "text.embeddings.cache",
    "load": "core.saving",
    "merge": "text.classifier",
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
