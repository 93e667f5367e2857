"""Echo state networks for text and time series."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from echowell.errors import EchowellError, EchowellWarning
from echowell.progress import show_progress

if TYPE_CHECKING:
    from echowell import datasets, diagnostics, distributed, plots
    from echowell.estimators.forecast.forecaster import Forecaster
    from echowell.estimators.loading import load
    from echowell.estimators.merging import merge
    from echowell.estimators.regressor import ESNRegressor
    from echowell.estimators.sequences import SequenceClassifier, SequenceRegressor
    from echowell.estimators.text import TextClassifier
    from echowell.reservoir import Reservoir
    from echowell.reservoir.lags import nvar_features
    from echowell.text.cache import embedding_cache
    from echowell.tuning.search import tune

__version__ = "0.1.0"
__all__ = [
    "ESNRegressor",
    "EchowellError",
    "EchowellWarning",
    "Forecaster",
    "Reservoir",
    "SequenceClassifier",
    "SequenceRegressor",
    "TextClassifier",
    "datasets",
    "diagnostics",
    "distributed",
    "embedding_cache",
    "load",
    "merge",
    "nvar_features",
    "plots",
    "show_progress",
    "tune",
]

# Imported on first use: scikit-learn and Numba take a second, which `echowell --help` should not wait for.
_HOMES = {
    "ESNRegressor": "estimators.regressor",
    "Forecaster": "estimators.forecast.forecaster",
    "SequenceClassifier": "estimators.sequences",
    "SequenceRegressor": "estimators.sequences",
    "Reservoir": "reservoir",
    "TextClassifier": "estimators.text",
    "embedding_cache": "text.cache",
    "load": "estimators.loading",
    "merge": "estimators.merging",
    "nvar_features": "reservoir.lags",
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
