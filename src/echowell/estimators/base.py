"""What every estimator has in common."""

import os
from copy import copy
from operator import attrgetter
from typing import Any, Generic, Self, TypeVar

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from echowell import __version__, checks
from echowell.modelfile.container import write_tree
from echowell.modelfile.schema import encode
from echowell.reservoir import Reservoir

Model = TypeVar("Model")
NESTED = "reservoir__"


class Estimator(BaseEstimator, Generic[Model]):  # type: ignore[misc]
    """All that `fit` learns is one frozen object, assigned last: a call that fails changes nothing."""

    reservoir: Any
    device: Any
    _model: Model
    _fitted_field = "_model"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._model

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. `reservoir__units` and the like also work when `reservoir` is "auto"."""
        reservoir = params.get("reservoir", self.reservoir)
        nested = {
            name.removeprefix(NESTED): value for name, value in params.items() if name.startswith(NESTED)
        }
        if nested and checks.is_auto(reservoir):
            # Set here as well, so that a misspelt name fails before "auto" is replaced.
            params["reservoir"] = Reservoir().set_params(**nested)
        elif nested and not isinstance(reservoir, Reservoir):
            raise checks.refuse(
                "reservoir", reservoir, f"'auto' or one Reservoir for {NESTED}{min(nested)} to apply"
            )
        super().set_params(**params)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, for `echowell.load`. An old file is replaced whole or not at all."""
        self._save(path, notes={})

    def _save(self, path: str | os.PathLike[str], notes: dict[str, Any]) -> None:
        """`notes` are the command line's own, such as the names of the columns that it trained on."""
        self._fitted  # noqa: B018
        portable = copy(self)
        portable.device = "cpu"  # The machine that loads it may have no GPU.
        write_tree(path, {"estimator": encode(portable), "notes": notes, "written_by": __version__})


def learnt(path: str) -> Any:
    """A read-only attribute that shows one part of the fitted model."""
    return property(lambda self: attrgetter(path)(self._fitted))


def given_ridge(ridge: Any) -> float | None:
    """The `ridge` setting as a number, or None if it is to be chosen."""
    return None if checks.is_auto(ridge) else checks.number("ridge", ridge)
