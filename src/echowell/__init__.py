"""Echo state networks for text and time series."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from echowell.core import old_pickles  # noqa: F401  (It lets pickles find the classes that moved.)

__version__ = "0.1.0"
# The public names are imported on first use, since scikit-learn and Numba take seconds to load.
_MODULES = ("datasets", "diagnostics", "distributed", "labelling", "plots")
_HOMES = {
    "AnomalyDetector": "signals.anomalies.estimator",
    "Answer": "data.answer",
    "Data": "data.reader",
    "ESNClassifier": "signals.labels.estimator",
    "ESNRegressor": "signals.regression.estimator",
    "EchowellError": "errors",
    "EchowellWarning": "errors",
    "Forecaster": "forecast.estimator",
    "Predictor": "core.saving",
    "Reservoir": "reservoir.reservoir",
    "Schema": "data.schema",
    "SequenceClassifier": "sequences.estimator",
    "SequenceRegressor": "sequences.estimator",
    "TextClassifier": "text.classifier",
    "TextRegressor": "text.estimator",
    "embedding_cache": "text.embeddings.cache",
    "limit_work": "runtime.limits",
    "load": "core.saving",
    "merge": "text.classifier",
    "nvar_features": "reservoir.nvar",
    "show_progress": "runtime.progress",
    "tune": "tuning.search",
}

if TYPE_CHECKING:
    from echowell import datasets as datasets
    from echowell import diagnostics as diagnostics
    from echowell import distributed as distributed
    from echowell import labelling as labelling
    from echowell import plots as plots
    from echowell.core.saving import Predictor as Predictor
    from echowell.core.saving import load as load
    from echowell.data.answer import Answer as Answer
    from echowell.data.reader import Data as Data
    from echowell.data.schema import Schema as Schema
    from echowell.errors import EchowellError as EchowellError
    from echowell.errors import EchowellWarning as EchowellWarning
    from echowell.forecast.estimator import Forecaster as Forecaster
    from echowell.reservoir.nvar import nvar_features as nvar_features
    from echowell.reservoir.reservoir import Reservoir as Reservoir
    from echowell.runtime.limits import limit_work as limit_work
    from echowell.runtime.progress import show_progress as show_progress
    from echowell.sequences.estimator import SequenceClassifier as SequenceClassifier
    from echowell.sequences.estimator import SequenceRegressor as SequenceRegressor
    from echowell.signals.anomalies.estimator import AnomalyDetector as AnomalyDetector
    from echowell.signals.labels.estimator import ESNClassifier as ESNClassifier
    from echowell.signals.regression.estimator import ESNRegressor as ESNRegressor
    from echowell.text.classifier import TextClassifier as TextClassifier
    from echowell.text.classifier import merge as merge
    from echowell.text.embeddings.cache import embedding_cache as embedding_cache
    from echowell.text.estimator import TextRegressor as TextRegressor
    from echowell.tuning.search import tune as tune
else:
    __all__ = sorted([*_HOMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"echowell.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"echowell.{name}")
    raise AttributeError(f"module 'echowell' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])
