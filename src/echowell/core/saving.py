"""Estimators to model files and to pickles, and back."""

import os
from typing import Any

import echowell
from echowell import checks, modelfile
from echowell.errors import EchowellError
from echowell.modelfile.parts import ESTIMATORS, SavedEstimator

# A model file leaves these out: the machine that loads it may have no GPU, and a generator is used up.
ONLY_PICKLED = ("device", "random_state")


def load(path: str | os.PathLike[str], *, embedding: str | os.PathLike[str] | None = None) -> Any:
    """Open a model that `save` or `echowell train` wrote, in any release. Loading runs no code from the file.

    `embedding` is the folder, or file of vectors, that holds a copy of a text model's embedding. It is not
    needed for a bundle, for a copy that lies beside the model, or where the original is still in reach.

    Returns the fitted estimator, set to work on the CPU. Raises `FileNotFoundError` if there is no such file,
    and `EchowellError` if it is damaged, is not a model or needs a newer echowell, or if `embedding` is not
    the one that it was trained with.
    """
    if not isinstance(embedding, str | os.PathLike | None):
        raise checks.refuse("embedding", embedding, "the path of a folder or of a file of vectors")
    saved = modelfile.read_estimator(path, embedding)
    with modelfile.refusing_faults(path):
        return _restored(saved)


def save(estimator: Any, path: str | os.PathLike[str], notes: dict[str, Any], bundle: bool | None) -> None:
    saved = _saved(estimator, notes)
    if type(estimator) is not _class_of(saved):
        raise EchowellError(
            f"cannot save a {type(estimator).__name__}: a model file holds only echowell's own classes. "
            "Use pickle"
        )
    modelfile.write(path, saved, bundle)


def pickled(estimator: Any) -> tuple[Any, ...]:
    """For `__reduce_ex__`: the bytes of a model file, beside any attributes that such a file lacks."""
    saved = _saved(estimator, {})
    in_file = {*saved.settings, "_model", "_statistics"}.difference(ONLY_PICKLED)
    subclass = None if type(estimator) is _class_of(saved) else type(estimator)
    others = {name: value for name, value in vars(estimator).items() if name not in in_file}
    return unpickled, (modelfile.to_bytes(saved), subclass), others


def unpickled(content: bytes, subclass: type | None) -> Any:
    """Pickles refer to this function by its module and name, so it must never move."""
    estimator = _restored(modelfile.from_bytes(content, "the pickle"))
    if subclass is not None:
        estimator.__class__ = subclass
    return estimator


def _saved(estimator: Any, notes: dict[str, Any]) -> SavedEstimator:
    kind, own = next(
        (kind, own)
        for kind, (name, _) in ESTIMATORS.items()
        if isinstance(estimator, own := getattr(echowell, name))
    )
    settings = {name: getattr(estimator, name) for name in own._get_param_names() if name != "device"}
    return SavedEstimator(
        kind, settings, estimator._fitted, estimator._statistics, notes, echowell.__version__
    )


def _restored(saved: SavedEstimator) -> Any:
    estimator = _class_of(saved)(**saved.settings)
    estimator._model, estimator._statistics, estimator._notes = saved.model, saved.statistics, saved.notes
    return estimator


def _class_of(saved: SavedEstimator) -> Any:
    return getattr(echowell, ESTIMATORS[saved.kind][0])


def upgraded_state(estimator: Any, state: dict[str, Any]) -> dict[str, Any]:
    return state
