"""What every estimator has in common."""

from abc import ABC, abstractmethod
from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, SupportsIndex, TypeVar

from numpy.lib.stride_tricks import as_strided
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

import echowell
from echowell import checks, modelfile
from echowell.arrays import NONE, Floats
from echowell.core.answers import Answering
from echowell.core.saving import as_saved, embedding_facts, kind_of, unpickled
from echowell.core.settings import PASSTHROUGH, ReservoirSetting, describe_reservoirs
from echowell.data.cells import differ_in_spelling
from echowell.data.schema import Schema
from echowell.errors import EchowellError
from echowell.modelfile import AnyPath
from echowell.modelfile.migrations import schema_from_notes
from echowell.reservoir.reservoir import Reservoir

Model = TypeVar("Model")
NESTED = "reservoir__"
UNDESCRIBED = ("reservoir", "random_state", "updatable", "device")


def learnt(path: str) -> Any:
    """A read-only attribute that shows one part of the fitted model."""
    return property(lambda self: attrgetter(path)(self._fitted))


class Estimator(Answering, BaseEstimator, Generic[Model]):  # type: ignore[misc]
    """An estimator holds settings. `fit` assigns what it learnt last, so a call that fails changes nothing.

    Attributes:
        reservoir_: The fitted `Reservoir`, a list of them, or "passthrough".
        ridge_: The ridge that was used.
        schema_: The columns, units and step of time that it reads.
        notes_: Facts of your own, as `save` was given them.
    """

    reservoir: ReservoirSetting
    device: str
    _model: Model
    _schema: Schema | None = None
    """What was learnt from reading a table, beyond what the frozen model knows."""
    _statistics: Any = None
    """What an updatable estimator keeps of its training data, to learn further from."""
    _stack_path: ClassVar[str] = "features.stack"
    ridge_ = learnt("ridge")

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. `reservoir__units` and the like also work when `reservoir` is "auto"."""
        reservoir = params.get("reservoir", self.reservoir)
        nested = {name.removeprefix(NESTED): params[name] for name in params if name.startswith(NESTED)}
        if nested and checks.is_auto(reservoir):
            # Set here as well, so that a misspelt name fails before "auto" is replaced.
            params["reservoir"] = Reservoir().set_params(**nested)
        elif nested and not isinstance(reservoir, Reservoir):
            raise checks.refuse("reservoir", reservoir, f"'auto' or one Reservoir for {NESTED}{min(nested)}")
        super().set_params(**params)
        return self

    def save(self, path: AnyPath, *, notes: dict[str, Any] | None = None, bundle: bool | None = None) -> None:
        """Write the model to one file, for `echowell.load`. An old file is replaced whole or not at all.

        `notes` are strings, numbers and lists of your own, which come back as `notes_`. By default the
        present `notes_` are kept. With `bundle`, the file also holds a text model's tokenizer and encoder, or
        its vectors, and so needs no download. By default, a model that was loaded from a bundle stays one.

        Raises `EchowellError` for a subclass, a setting that no file can hold, an encoder that cannot be
        bundled, or a `path` that holds anything but a model.
        """
        bundle = None if bundle is None else checks.flag("bundle", bundle)
        saved = as_saved(self, self.notes_ if notes is None else notes)
        if subclass := self._subclass:
            raise EchowellError(f"cannot save a {subclass.__name__}: a model file holds no code. Use pickle")
        facts, unsaved = self.describe(), embedding_facts(self)
        description = {name: fact for name, fact in facts.items() if name not in unsaved}
        modelfile.write(path, replace(saved, description=description), bundle)

    def describe(self) -> dict[str, Any]:
        """The settings that the fitted model uses, with what each "auto" came to, and its held-out score."""
        given = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        used = {name: getattr(self, f"{name}_", given[name]) for name in given if name not in UNDESCRIBED}
        stack = attrgetter(self._stack_path)(self._fitted)
        return {"estimator": type(self).__name__} | used | describe_reservoirs(stack)

    @property
    def reservoir_(self) -> ReservoirSetting:
        layers = attrgetter(self._stack_path)(self._fitted).layers
        reservoirs = [Reservoir._with_network(layer.settings, layer.network) for layer in layers]
        return reservoirs[0] if len(reservoirs) == 1 else reservoirs or PASSTHROUGH

    @property
    def schema_(self) -> Schema:
        schema: Schema = self._schema or attrgetter("schema")(self._fitted)
        classes = tuple(getattr(self, "classes_", NONE).tolist())
        if "spellings" in schema.literal or not differ_in_spelling(classes):
            return schema
        return replace(schema, literal=(*schema.literal, "spellings"))

    @property
    def notes_(self) -> dict[str, Any]:
        self._fitted  # noqa: B018  (It raises if there is no model.)
        return dict(getattr(self, "_notes", {}))

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def _subclass(self) -> type | None:
        """The estimator's class, if that is a user's own."""
        return None if type(self) is getattr(echowell, kind_of(self)) else type(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A fitted model is pickled as the bytes of its file, beside the attributes that a file lacks."""
        layers = self.reservoir if isinstance(self.reservoir, list | tuple) else [self.reservoir]
        has_function = any(callable(getattr(layer, "activation", None)) for layer in layers)
        if has_function or not self.__sklearn_is_fitted__():
            return super().__reduce_ex__(protocol)
        saved = as_saved(self, self.notes_)
        # A file keeps no generator of random numbers.
        in_file = {*saved.settings, "_model", "_schema", "_statistics", "_notes"} - {"random_state"}
        others = {name: value for name, value in vars(self).items() if name not in in_file}
        return unpickled, (modelfile.to_bytes(saved), self._subclass), others

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle gets the defaults of any later settings, and the schema that format 3 lacks."""
        if "_notes" in state and "_schema" not in state:
            model, schema, notes = schema_from_notes(state.get("_model") or self._model, state["_notes"])
            state = state | {"_model": model, "_schema": schema, "_notes": notes}
        super().__setstate__(vars(getattr(echowell, kind_of(self))()) | vars(self) | state)

    def __copy__(self) -> Self:
        """A copy that shares the frozen model. Without this, `copy` would pickle it."""
        twin = object.__new__(type(self))
        twin.__dict__ = vars(self).copy()
        return twin


class SeriesEstimator(Estimator[Model]):
    """An estimator that learns from series, which come as arrays, frames or a table."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


class PublicReadout(ABC):
    """Shows an estimator's linear readout, laid out as scikit-learn's linear models are."""

    @property
    def coef_(self) -> Floats:
        """The readout's weights, (outputs, features) or (features,), in the data's own units. Read-only."""
        weights, _, flat = self._readout()
        return as_strided(weights[:, 0] if flat else weights.T, writeable=False)

    @property
    def intercept_(self) -> Floats | float:
        """What the readout adds to each output. Read-only."""
        _, intercept, flat = self._readout()
        return float(intercept[0]) if flat else as_strided(intercept, writeable=False)

    @abstractmethod
    def _readout(self) -> tuple[Floats, Floats, bool]:
        """The (features, outputs) weights, the intercept, and whether the outputs lack their own axis."""


def given_ridge(ridge: float | str) -> float | None:
    """The `ridge` setting as a number, or None if it is to be chosen."""
    return None if checks.is_auto(ridge) else checks.number("ridge", ridge)
