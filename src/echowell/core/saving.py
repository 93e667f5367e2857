"""Estimators as what a model file holds, and back; and a saved model on its own, as a `Predictor`."""

from typing import Any

import echowell
from echowell import modelfile
from echowell.core.answers import Answering
from echowell.core.evaluation import Evaluated
from echowell.engine.dispatch import quick_start
from echowell.errors import EchowellError
from echowell.modelfile import AnyPath
from echowell.modelfile.parts import ESTIMATORS, KINDS, SavedEstimator, SavedStream, imported


def load(path: AnyPath, *, embedding: AnyPath | None = None, allow_stream: bool = True) -> Any:
    """Open a model that `save` or `echowell train` wrote, in any release. Loading runs no code from the file.

    `embedding` is the folder, or file of vectors, that holds a copy of a text model's embedding. It is not
    needed for a bundle, for a copy that lies beside the model, or where the original is still in reach.

    Returns the fitted estimator, set to work on the CPU, or with `allow_stream` a saved stream. Raises
    `FileNotFoundError` if there is no such file. Raises `EchowellError` if the file is damaged, is not a
    model or needs a newer echowell, or if the model was trained with another `embedding`.
    """
    saved = modelfile.read(path, embedding, allow_stream=allow_stream)
    with modelfile.refusing_faults(path):
        if isinstance(saved, SavedStream):
            return imported("signals.stream", "resumed")(_restored(saved.estimator), saved)
        return _restored(saved)


class Predictor(Answering, Evaluated):
    """A saved model that cannot be fitted again. It opens sooner than by `load`, without scikit-learn.

    Args:
        path: A file that `save` or a command wrote.
        embedding: A copy of a text model's embedding, as in `load`.
        device: "cpu", "cuda" or "cuda:N".
    """

    def __init__(self, path: AnyPath, *, embedding: AnyPath | None = None, device: str = "cpu") -> None:
        saved = modelfile.read(path, embedding, allow_stream=False, with_settings=False)
        self._path, self._embedding, self.device = path, embedding, device
        self._fitted, self._statistics, self._description = saved.model, saved.statistics, saved.description
        self.schema_, self.notes_ = saved.schema, saved.notes

    # Small inputs are run without compiling anything.
    answer = quick_start()(Answering.answer)
    evaluate = quick_start()(Evaluated.evaluate)

    def describe(self) -> dict[str, Any]:
        """As an estimator's `describe`. For a file of formats 1 to 3, this takes as long as `load`."""
        facts: dict[str, Any] = self._description or load(self._path, embedding=self._embedding).describe()
        return facts | embedding_facts(self)

    def export(self, path: AnyPath) -> None:
        """As the `export` of an `ESNRegressor`, an `ESNClassifier` or an `AnomalyDetector`."""
        if not self.schema_.reads_steps:
            kinds = "only an ESNRegressor, an ESNClassifier or an AnomalyDetector can be exported"
            raise EchowellError(f"{self._path} holds a {self.schema_.kind}: {kinds}")
        imported("signals.export.header", "Exporting").export(self, path)


def embedding_facts(model: Any) -> dict[str, Any]:
    """Where a text model's embedding is, and its revision. They are not saved, since a file may be moved."""
    embedding = model._fitted.features.embedding if model.schema_.reads_texts else None
    return dict(getattr(embedding, "describe", dict)())


def unpickled(content: bytes, subclass: type | None) -> Any:
    """Pickles refer to this function by its module and name, so it must never move."""
    estimator = _restored(modelfile.from_bytes(content, "the pickle"))
    estimator.__class__ = subclass or type(estimator)
    return estimator


def kind_of(estimator: Any) -> str:
    """The name of echowell's class that the estimator is, or is derived from."""
    own = (kind for kind in type(estimator).__mro__ if kind.__module__.startswith("echowell."))
    return next(kind.__name__ for kind in own if kind.__name__ in KINDS)


def as_saved(estimator: Any, notes: dict[str, Any]) -> SavedEstimator:
    own = getattr(echowell, kind_of(estimator))
    settings = {name: getattr(estimator, name) for name in own._get_param_names() if name != "device"}
    learnt = estimator._fitted, estimator.schema_, estimator._statistics
    return SavedEstimator(KINDS[own.__name__], settings, *learnt, notes, echowell.__version__)


def _restored(saved: SavedEstimator) -> Any:
    estimator = getattr(echowell, ESTIMATORS[saved.kind])(**saved.settings)
    estimator._model, estimator._schema = saved.model, saved.schema
    estimator._statistics, estimator._notes = saved.statistics, saved.notes
    return estimator
