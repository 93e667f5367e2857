"""The public reservoir: its settings, and running sequences through it."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from echowell import checks, engine
from echowell.arrays import Floats, Integers
from echowell.checks import is_auto
from echowell.engine import POOLINGS, Batch, Network, Noise, Request
from echowell.engine.network import Activation, OwnStep
from echowell.errors import EchowellError
from echowell.reservoir.drawing import draw_network
from echowell.reservoir.inputs import as_batch, check_order, note_columns
from echowell.reservoir.plasticity import adapt
from echowell.runtime import limits

Auto = Literal["auto"]

# What "auto" means where no estimator has chosen otherwise.
PLAIN_VALUES = {
    "units": 500,
    "spectral_radius": 0.9,
    "timescale": 100.0,
    "input_scaling": 1.0,
    "bias_scaling": 0.0,
    "topology": "runs",
    "dtype": "float64",
}
# Supplied weights are used as they are, unless their scale is set to a number.
SCALES = {"recurrent_weights": "spectral_radius", "input_weights": "input_scaling", "bias": "bias_scaling"}


@dataclass(eq=False, repr=False)
class Reservoir(BaseEstimator):  # type: ignore[misc]
    """A fixed random recurrent network: x(t) = (1 - leak) x(t-1) + leak f(W x(t-1) + W_in u(t) + b).

    A setting left at "auto" is chosen by the estimator that the reservoir is given to. On its own, it
    takes the plain value in brackets.

    Args:
        units: The size of the state [500].
        connections: Nonzero recurrent weights into each unit [10].
        density: `connections` as a share of all units, from 0 to 1. Give this or `connections`.
        spectral_radius: The largest absolute eigenvalue of W; 0 and values above 1 are allowed [0.9].
        leak_rate: Above 0 and at most 1, for all units or for each [1].
        input_scaling: W_in is uniform between minus and plus this, for all channels or for each [1].
        bias_scaling: b is uniform between minus and plus this [0].
        topology: Which units are connected ["runs"]. "random" draws each unit's sources separately. "runs"
            is as accurate and runs one sequence twice as fast: neighbouring units read neighbouring sources.
            There are also "oscillator", "cycle", "orthogonal" and "multiscale", which is separate blocks
            of `connections` units, each with its own input gain and, by default, leak.
            "legendre" and "delay" are windows on the latest inputs. They fix W and W_in, ignore
            `connections` and `spectral_radius`, and are linear where `activation` is left at "tanh".
        timescale: In steps: the slowest time constant of "multiscale", or the widest "legendre" window [100].
        oscillators: For "oscillator": how many to draw, or a list of their periods [a tenth of `units`].
        period_range: The shortest and longest period of drawn oscillators, in steps.
        bulk_radius: The radius of the units that the oscillators feed, as a share of `spectral_radius`.
        activation: f: "tanh", "identity", "relu" or "sigmoid". A function of an array also works, but
            it runs in plain NumPy, which is much slower, and `save` refuses it.
        noise: The standard deviation of Gaussian noise inside f. Estimators apply it only in training.
        plasticity: Adapt each unit's gain and bias in `fit`, so that its output is nearly Gaussian with
            this standard deviation, such as 0.2. That changes the spectral radius.
        recurrent_weights, input_weights, bias: Weights to use instead of drawing them: (units, units),
            (units, channels) and (units,).
        dtype: "float32" or "float64" ["float64"].
        random_state: The seed of the weights.
    """

    units: int | Auto = "auto"
    _: KW_ONLY
    connections: float | Auto = "auto"
    density: float | None = None
    spectral_radius: float | Auto = "auto"
    leak_rate: ArrayLike | Auto = "auto"
    input_scaling: ArrayLike | Auto = "auto"
    bias_scaling: float | Auto = "auto"
    topology: str = "auto"
    timescale: float | Auto = "auto"
    oscillators: int | ArrayLike | Auto = "auto"
    period_range: tuple[float, float] = (2, 10)
    bulk_radius: float = 0.9
    activation: Activation = "tanh"
    noise: float = 0.0
    plasticity: float | None = None
    recurrent_weights: Any = None
    input_weights: Any = None
    bias: ArrayLike | None = None
    dtype: DTypeLike | Auto = "auto"
    random_state: Any = None

    @classmethod
    def from_weights(
        cls,
        recurrent: Any,
        inputs: Any,
        bias: ArrayLike | None = None,
        leak_rate: ArrayLike = 1.0,
        *,
        activation: Activation = "tanh",
    ) -> Self:
        """A reservoir that is ready to run, with these weights, dense or sparse, and in their dtype."""
        inputs = checks.finite("inputs", inputs)
        if inputs.ndim not in (1, 2):
            raise EchowellError(f"inputs must have shape (units, channels); got {inputs.shape}")
        single = inputs.dtype == getattr(recurrent, "dtype", None) == np.float32
        reservoir = cls(
            recurrent_weights=recurrent,
            input_weights=inputs,
            bias=bias,
            bias_scaling=0.0 if bias is None else "auto",
            leak_rate=leak_rate,
            activation=activation,
            dtype="float32" if single else "float64",
        )
        return reservoir._draw(channels=inputs.shape[1] if inputs.ndim == 2 else 1)

    @classmethod
    def from_function(cls, step: Callable[[Floats, Floats], ArrayLike], units: int) -> Self:
        """A reservoir with your own dynamics: `step(state, inputs)` returns the next state, all 1-D arrays.

        The state starts at zero, and must hold all that `step` remembers. The reservoir runs in plain NumPy,
        and `save` refuses a model that has it.
        """
        if not callable(step):
            raise checks.refuse("step", step, "a function from a state and inputs to the next state")
        unweighted: dict[str, Any] = dict.fromkeys(SCALES.values(), 0.0) | {"topology": "random"}
        return cls(checks.whole("units", units), activation=OwnStep(step), leak_rate=1.0, **unweighted)

    def fit(self, sequences: Any, y: None = None) -> Self:
        """Draw the weights for these sequences' channels, and adapt them if `plasticity` is set."""
        check_order(sequences)
        note_columns(self._fit(as_batch(sequences)), sequences)
        return self

    def run(
        self,
        sequences: Any,
        *,
        pooling: str | Sequence[str] | None = None,
        steps: Sequence[int] | None = None,
        state: ArrayLike | None = None,
        return_state: bool = False,
    ) -> Any:
        """Drive the reservoir with a batch of sequences. This never changes the reservoir.

        Args:
            sequences: A list of (time, channels) arrays of any lengths, a 3-D array, or a 2-D array
                of one-channel cases.
            pooling: "last", "mean", "max", "positive" (the share of steps above zero), "change" (the
                mean absolute change), "positive_mean" and "position" (the mean state, and the mean time,
                of the steps above zero), "longest_run" and "crossings" (the longest run above zero, and
                the number of runs, over the length), "highest" and "lowest" (a unit's wins in a group of
                eight), or a list of these to put side by side.
            steps: The steps whose states to keep, as indices; negative indices count from the end.
            state: The state to start from, (sequences, units) or (units,). Zero by default.
            return_state: Whether to return a pair, with the last states second, to continue from.

        Returns:
            With `pooling`, (sequences, units); with `steps`, (sequences, steps, units). Otherwise
            every state: a list of (time, units) arrays for a list, or a 3-D array for an array.
        """
        network = self._fitted_network()
        batch = as_batch(sequences, network.channels)
        start = None if state is None else _starting_states(state, len(batch), network.units)
        if pooling is not None and steps is not None:
            raise EchowellError("give pooling or steps, not both")

        request = Request(state=start, noise=self._noise(start))
        states: Any
        if pooling is not None:
            request = replace(request, pooling=checks.choices("pooling", pooling, POOLINGS))
            _require_states(network, len(batch) * len(request.pooling), "fewer sequences at a time")
            result = engine.run(network, batch, request)
            states = result.pooled
        elif steps is not None:
            chosen, keep = _chosen_steps(steps, batch), np.zeros(batch.steps, bool)
            keep[chosen] = True
            _require_states(network, 2 * chosen.size, "fewer steps, or fewer sequences at a time")
            result = engine.run(network, batch, replace(request, keep=keep))
            states = result.kept[np.searchsorted(np.flatnonzero(keep), chosen)]
        else:
            _require_states(network, batch.steps, "pooling or steps, or a piece at a time with state")
            result = engine.run(network, batch, replace(request, keep=np.ones(batch.steps, bool)))
            states = batch.split(result.kept)
            if getattr(checks.plain(sequences), "ndim", 1) > 1:
                states = result.kept.reshape(len(batch), -1, network.units)
        return (states, result.state) if return_state else states

    @property
    def recurrent_weights_(self) -> csr_array:
        return self._fitted_network().recurrent

    @property
    def input_weights_(self) -> Floats:
        return self._fitted_network().input_weights

    @property
    def bias_(self) -> Floats:
        return self._fitted_network().bias

    @property
    def leak_rate_(self) -> Floats:
        return self._fitted_network().leak

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_network")

    def _fitted_network(self) -> Network:
        check_is_fitted(self)
        return self._network

    def _with_defaults(self, **defaults: Any) -> Self:
        """An unfitted copy in which `defaults` replace "auto". Estimators choose settings through it."""
        settings = self.get_params(deep=False)
        for weights, scale in SCALES.items():
            if (given := settings[weights]) is not None:
                shape = given.shape if hasattr(given, "shape") else checks.numeric(weights, given).shape
                if not shape:
                    expected = f"an array with a row for each unit (for a scale, set {scale})"
                    raise checks.refuse(weights, given, expected)
                defaults = {**defaults, "units": shape[0], scale: "auto"}
        if self.recurrent_weights is not None:
            defaults["topology"] = "auto"
        chosen = {name: value for name, value in defaults.items() if is_auto(settings[name])}
        return type(self)(**settings | chosen)

    @property
    def _is_per_channel(self) -> bool:
        """Whether the settings are tied to the channels, so that an estimator must not rearrange them."""
        return self.input_weights is not None or isinstance(self.input_scaling, list | tuple | np.ndarray)

    def _fit(self, sample: Batch, input_connections: int | None = None) -> Self:
        settings = self._with_defaults(**PLAIN_VALUES)
        checks.number("noise", self.noise)
        network = draw_network(settings, sample.channels, checks.seed(self.random_state), input_connections)
        if self.plasticity is not None:
            checks.choice("activation, for plasticity,", self.activation, ("tanh",))
            network = adapt(network, sample, checks.number("plasticity", self.plasticity, most=1, above=True))
        self._network: Network = network
        return self

    @classmethod
    def _with_network(cls, settings: dict[str, Any], network: Network | None) -> Self:
        """A reservoir with these settings that has already drawn these weights, if any."""
        reservoir = cls(**settings)
        if network is not None:
            reservoir._network = network
        return reservoir

    def _draw(self, channels: int) -> Self:
        """Fit without data."""
        return self._fit(Batch.of([np.zeros((1, channels))]))

    def _noise(self, state: Floats | None) -> Noise | None:
        if not checks.number("noise", self.noise):
            return None
        # Salted with the state, so that a run which is continued does not meet the same noise again.
        salt = 0 if state is None else zlib.crc32(state.tobytes())
        return Noise(np.full(self._network.units, self.noise), (checks.seed(self.random_state), salt))


def _require_states(network: Network, count: int, instead: str) -> None:
    size = count * network.units * network.dtype.itemsize
    limits.require_memory(size, f"keeping {count:,} states of {network.units:,} units", f"run with {instead}")


def _starting_states(state: ArrayLike, sequences: int, units: int) -> Floats:
    states = checks.finite("state", state)
    if states.shape not in ((units,), (sequences, units)):
        raise EchowellError(f"state must have shape {(sequences, units)} or {(units,)}; got {states.shape}")
    return np.broadcast_to(states, (sequences, units))


def _chosen_steps(steps: Any, batch: Batch) -> Integers:
    """(sequences, steps): each chosen step's place in the flat batch."""
    try:
        indices, shortest = np.asarray(steps), int(batch.lengths.min())
    except ValueError:  # Nested lists of unequal lengths.
        raise checks.refuse("steps", steps, "a list of whole numbers") from None
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or not len(indices):
        raise checks.refuse("steps", steps, "a list of whole numbers")
    if indices.min() < -shortest or indices.max() >= shortest:
        expected = f"within sequence {batch.lengths.argmin()}, which has {shortest} steps"
        raise checks.refuse("steps", steps, expected)
    return batch.offsets[:-1, None] + indices.astype(np.int64) % batch.lengths[:, None]
