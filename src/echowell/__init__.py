"""Echo state networks for text and time series."""

import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from echowell.core import old_pickles  # noqa: F401  (It lets pickles find the classes that moved.)

__version__ = "0.1.0"

# The public names. They are imported on first use, since scikit-learn and Numba take seconds to load.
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
    # Each name's module is read from the lines above, so that the names are listed only once.
    _source = Path(__file__).read_text(encoding="utf-8")
    _HOMES = {name: home for home, name in re.findall(r"from ([\w.]+) import \w+ as (\w+)", _source)}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if not (home := _HOMES.get(name)):
            raise AttributeError(f"module 'echowell' has no attribute {name!r}")
        return import_module(f"{home}.{name}") if home == __name__ else getattr(import_module(home), name)

    def __dir__() -> list[str]:
        return __all__
