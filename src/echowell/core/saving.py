"""Estimators to model files and to pickles, and back."""

import os
from typing import Any

import echowell
from echowell import checks, modelfile
from echowell.errors import EchowellError
from echowell.modelfile.migrations import schema_from_notes
from echowell.modelfile.parts import ESTIMATORS, KINDS, SavedEstimator, SavedStream, imported

# A model file leaves these out: the machine that loads it may have no GPU, and a generator is used up.
ONLY_PICKLED = ("device", "random_state")


def load(path: str | os.PathLike[str], *, embedding: str | os.PathLike[str] | None = None) -> Any:
    """Open a model that `save` or `echowell train` wrote, in any release. Loading runs no code from the file.

    `embedding` is the folder, or file of vectors, that holds a copy of a text model's embedding. It is not
    needed for a bundle, for a copy that lies beside the model, or where the original is still in reach.

    Returns the fitted estimator, set to work on the CPU, or the stream that was saved. Raises
    `FileNotFoundError` if there is no such file, and `EchowellError` if it is damaged, is not a model or
    needs a newer echowell, or if `embedding` is not the one that it was trained with.
    """
    if not isinstance(embedding, str | os.PathLike | None):
        raise checks.refuse("embedding", embedding, "the path of a folder or of a file of vectors")
    saved = modelfile.read(path, embedding)
    with modelfile.refusing_faults(path):
        if isinstance(saved, SavedStream):
            return imported("signals.stream", "resumed")(_restored(saved.estimator), saved)
        return _restored(saved)


def save(estimator: Any, path: str | os.PathLike[str], notes: dict[str, Any], bundle: bool | None) -> None:
    saved = as_saved(estimator, notes)
    if (kind := type(estimator)) is not _public_class(estimator):
        raise EchowellError(
            f"cannot save a {kind.__name__}: a model file holds only echowell's own classes. Use pickle"
        )
    modelfile.write(path, saved, bundle)


def pickled(estimator: Any) -> tuple[Any, ...]:
    """For `__reduce_ex__`: the bytes of a model file, beside any attributes that such a file lacks."""
    saved = as_saved(estimator, estimator.notes_)
    in_file = {*saved.settings, "_model", "_schema", "_statistics", "_notes"}.difference(ONLY_PICKLED)
    subclass = None if type(estimator) is _public_class(estimator) else type(estimator)
    others = {name: value for name, value in vars(estimator).items() if name not in in_file}
    return unpickled, (modelfile.to_bytes(saved), subclass), others


def unpickled(content: bytes, subclass: type | None) -> Any:
    """Pickles refer to this function by its module and name, so it must never move."""
    estimator = _restored(modelfile.from_bytes(content, "the pickle"))
    if subclass is not None:
        estimator.__class__ = subclass
    return estimator


def upgraded_state(estimator: Any, state: dict[str, Any]) -> dict[str, Any]:
    """A pickle's attributes, with the defaults of any later settings, and the schema that format 3 lacks."""
    if "_notes" in state and "_schema" not in state:
        model, schema, notes = schema_from_notes(state.get("_model") or estimator._model, state["_notes"])
        state = state | {"_model": model, "_schema": schema, "_notes": notes}
    return {**vars(_public_class(estimator)()), **vars(estimator), **state}


def kind_of(estimator: Any) -> str:
    """The name of the estimator, or of the one that it is derived from."""
    return str(_public_class(estimator).__name__)


def _public_class(estimator: Any) -> Any:
    """The class of echowell's that the estimator is, or is derived from."""
    own = (kind for kind in type(estimator).__mro__ if kind.__module__.startswith("echowell."))
    return next(kind for kind in own if kind.__name__ in KINDS)


def as_saved(estimator: Any, notes: dict[str, Any]) -> SavedEstimator:
    own = _public_class(estimator)
    settings = {name: getattr(estimator, name) for name in own._get_param_names() if name != "device"}
    learnt = estimator._fitted, estimator.schema_, estimator._statistics
    return SavedEstimator(KINDS[own.__name__], settings, *learnt, notes, echowell.__version__)


def _restored(saved: SavedEstimator) -> Any:
    estimator = getattr(echowell, ESTIMATORS[saved.kind][0])(**saved.settings)
    estimator._model, estimator._schema = saved.model, saved.schema
    estimator._statistics, estimator._notes = saved.statistics, saved.notes
    return estimator
