"""The weights that the engine runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import ismethod
from itertools import accumulate
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import csr_array

from echowell.arrays import Floats
from echowell.errors import EchowellError

ACTIVATIONS = ("tanh", "identity", "relu", "sigmoid")
if TYPE_CHECKING:
    Activation = str | Callable[..., Floats]
    """One of `ACTIVATIONS`; or a function of an array or an `OwnStep`, which only the reference can run."""
else:
    Activation = str  # A model file's fields are checked by their annotations, and no file holds a function.


@dataclass(frozen=True)
class OwnStep:
    """In place of an activation: a user's function from a layer's state and inputs to its next state."""

    function: Callable[[Floats, Floats], ArrayLike]

    def __repr__(self) -> str:
        """A checkpoint knows the function by this, so it has no address if a name can tell it."""
        name = getattr(self.function, "__qualname__", "<")
        return repr(self.function) if "<" in name or ismethod(self.function) else name

    def __call__(self, state: Floats, inputs: Floats) -> Floats:
        following = np.asarray(self.function(state.copy(), inputs.copy()), state.dtype)
        if following.shape != state.shape:
            raise EchowellError(f"step must return a state of shape {state.shape}; got {following.shape}")
        return following


@dataclass(frozen=True)
class Network:
    """One reservoir, or a stack of them as consecutive layers of units.

    Layers are updated in order within a step, so a weight from an earlier layer carries that
    layer's new state, as in a deep echo state network.
    """

    recurrent: csr_array
    input_weights: Floats
    bias: Floats
    leak: Floats
    layer_sizes: tuple[int, ...]
    activations: tuple[Activation, ...]

    def __post_init__(self) -> None:
        # The kernel checks no bounds, so nothing inconsistent may get this far.
        units = sum(self.layer_sizes)
        self.recurrent.check_format(full_check=True)
        arrays = self.recurrent.data, self.input_weights, self.bias, self.leak
        if not (
            self.recurrent.shape == (units, units)
            and self.input_weights.ndim == 2
            and self.input_weights.shape[:1] == self.bias.shape == self.leak.shape == (units,)
            and min(self.layer_sizes) > 0
            and len(self.layer_sizes) == len(self.activations)
            and all(callable(each) or each in ACTIVATIONS for each in self.activations)
            and self.dtype in (np.float32, np.float64)
            and all(array.dtype == self.dtype and np.isfinite(array).all() for array in arrays)
        ):
            raise EchowellError("the reservoir's weights must be finite and agree in shape and type")

    def astype(self, dtype: DTypeLike) -> Self:
        names = "recurrent", "input_weights", "bias", "leak"
        return replace(self, **{name: getattr(self, name).astype(dtype) for name in names})

    @property
    def units(self) -> int:
        return len(self.leak)

    @property
    def channels(self) -> int:
        return int(self.input_weights.shape[1])

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.leak.dtype

    @property
    def has_kernel(self) -> bool:
        return not any(map(callable, self.activations))

    @cached_property
    def has_runs(self) -> bool:
        """Whether most units read their first source from just after the place where their neighbour does."""
        firsts = np.append(self.recurrent.indices, 0)[self.recurrent.indptr[:-1]]
        return bool(np.count_nonzero(np.diff(firsts) == 1) > 0.9 * self.units)

    @property
    def layer_bounds(self) -> list[int]:
        """Layer i is units `layer_bounds[i]` to `layer_bounds[i + 1]`."""
        return [0, *accumulate(self.layer_sizes)]
