"""Measures of a reservoir or of a trained loop, apart from any task: its memory, and its chaos."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from sklearn.base import clone

from echowell import checks, engine
from echowell.arrays import Floats
from echowell.engine import Batch, Loop, Network, Origins, Request
from echowell.errors import EchowellError
from echowell.forecast.estimator import Forecaster
from echowell.readout.accumulators import QRAccumulator
from echowell.readout.linear import Linear
from echowell.reservoir.inputs import as_sequence
from echowell.reservoir.reservoir import Reservoir
from echowell.runtime import progress
from echowell.signals.regression.estimator import ESNRegressor
from echowell.signals.regression.model import StepModel

__all__ = [
    "EchoStateCheck",
    "MemoryCapacity",
    "echo_state_check",
    "lyapunov_spectrum",
    "memory_capacity",
    "valid_time",
]
sys.modules[f"{__name__}.memory"] = sys.modules[__name__]  # Released pickles of the results name it.

WASHOUT = 200
LONGEST_DEFAULT_DELAY = 1000
STARTING_STATES = 8
# The noise that an unfitted reservoir is fitted to, which only plasticity makes use of.
SAMPLE_STEPS = 1000
USUAL_COUNT = 10
# The distance of the neighbouring runs. Rounding spoils a smaller distance, and curvature a larger.
NUDGE = 1e-7
# This share of the steps lets the directions settle, and is not counted.
SETTLING = 0.1


@dataclass(frozen=True)
class MemoryCapacity:
    by_delay: Floats
    """For delays of 1, 2, ...: the squared correlation of the recalled input with the true input."""

    @property
    def total(self) -> float:
        return float(self.by_delay.sum())


@dataclass(frozen=True)
class EchoStateCheck:
    distances: Floats
    """After each step, the largest difference in any unit between runs that started apart."""
    forgotten_after: int | None
    """The steps after which the distance stays within the tolerance, or None if it never does."""

    @property
    def holds(self) -> bool:
        return self.forgotten_after is not None


def memory_capacity(
    reservoir: Reservoir | ArrayLike,
    delays: int | None = None,
    steps: int | None = None,
    random_state: Any = 0,
    *,
    inputs: ArrayLike | None = None,
) -> MemoryCapacity:
    """How well readouts recall white noise, uniform in [-1, 1], from each number of steps ago.

    Readouts are fitted on `steps` steps, and scored on as many more. By default `delays` is twice the units,
    up to 1,000, and `steps` is ten times the units, at least 5,000. The noise goes into the first channel.

    For a reservoir that runs elsewhere, pass its (time, units) states as `reservoir`, and the random `inputs`
    that drove it, one for each step. Readouts are fitted on the first half, and scored on the second.
    """
    if inputs is not None:
        states = as_sequence("states", reservoir)
        return _from_states(states, as_sequence("inputs", inputs, 1)[:, 0], delays, steps)
    if not isinstance(reservoir, Reservoir):
        raise checks.refuse("reservoir", reservoir, "a Reservoir, or states with inputs= beside them")
    seed, sample = checks.seed(random_state), np.zeros((SAMPLE_STEPS, _channels_of(reservoir) or 1))
    sample[:, 0] = np.random.default_rng(0).uniform(-1, 1, SAMPLE_STEPS)
    reservoir = _fitted_on(reservoir, sample, seed)
    units, channels = reservoir.input_weights_.shape
    delays = min(2 * units, LONGEST_DEFAULT_DELAY) if delays is None else checks.whole("delays", delays)
    steps = max(10 * units, 5000) if steps is None else checks.whole("steps", steps, least=2)
    noise = np.zeros((WASHOUT + delays + 2 * steps, channels))
    noise[:, 0] = np.random.default_rng(seed).uniform(-1, 1, len(noise))
    return _from_states(reservoir.run([noise])[0], noise[:, 0], delays, steps)


def _from_states(states: Floats, inputs: Floats, delays: int | None, steps: int | None) -> MemoryCapacity:
    """Readouts are scored on the last `steps` steps, and fitted on as many earlier steps."""
    if len(inputs) != len(states):
        raise EchowellError(f"states has {len(states)} steps and inputs has {len(inputs)}: give one for each")
    units = states.shape[1]
    usual = max(1, min(2 * units, LONGEST_DEFAULT_DELAY, len(states) // 10))
    delays = usual if delays is None else checks.whole("delays", delays)
    if (most := (len(states) - delays) // 2) < 2:
        raise EchowellError(f"{len(states)} steps are too few to measure {delays} delays: give more")
    steps = most if steps is None else checks.whole("steps", steps, least=2, most=most)
    states, past = states[-2 * steps :], sliding_window_view(inputs[:-1], delays)[-2 * steps :, ::-1]
    readout = QRAccumulator.empty(units, delays, intercept=True).add(states[:steps], past[:steps]).solve(0)
    recalled, true = (values - values.mean(axis=0) for values in (readout(states[steps:]), past[steps:]))
    products = np.square(recalled).sum(axis=0) * np.square(true).sum(axis=0)
    covariances = (recalled * true).sum(axis=0)
    return MemoryCapacity(np.square(covariances) / np.maximum(products, np.finfo(float).tiny))


def echo_state_check(
    reservoir: Reservoir, series: ArrayLike, tolerance: float = 1e-6, random_state: Any = 0
) -> EchoStateCheck:
    """Whether, driven by this series, the reservoir forgets the state that it started from.

    The answer depends on the input as well as on the radius: a strong input makes a radius above 1 forget.
    """
    inputs = as_sequence("series", series, _channels_of(reservoir))
    seed, tolerance = checks.seed(random_state), checks.number("tolerance", tolerance, above=True)
    fitted = _fitted_on(reservoir, inputs, seed)
    weights = fitted.recurrent_weights_.astype(float), fitted.input_weights_, fitted.bias_, fitted.leak_rate_
    quiet = Reservoir.from_weights(*weights, activation=fitted.activation)
    state = np.random.default_rng(seed).uniform(-1, 1, (STARTING_STATES, len(quiet.bias_)))
    pieces = []
    for piece in np.array_split(inputs, -(-len(inputs) // WASHOUT)):
        states, state = quiet.run(np.stack([piece] * STARTING_STATES), state=state, return_state=True)
        pieces.append(np.ptp(states, axis=0).max(axis=1))
    apart = np.flatnonzero((distances := np.concatenate(pieces)) > tolerance)
    forgotten_after = int(apart[-1]) + 2 if len(apart) else 1
    return EchoStateCheck(distances, forgotten_after if forgotten_after <= len(inputs) else None)


def _channels_of(reservoir: Reservoir) -> int | None:
    """How many channels the reservoir takes, unless that is still open."""
    if not isinstance(reservoir, Reservoir):
        raise checks.refuse("reservoir", reservoir, "a Reservoir, such as a fitted estimator's reservoir_")
    if reservoir.__sklearn_is_fitted__():
        return int(reservoir.input_weights_.shape[1])
    if reservoir.input_weights is not None:
        return int(as_sequence("input_weights", reservoir.input_weights).shape[1])
    scaling = reservoir.input_scaling
    return checks.numeric("input_scaling", scaling).size if reservoir._is_per_channel else None


def _fitted_on(reservoir: Reservoir, series: Floats, seed: int) -> Reservoir:
    """The reservoir itself if it is fitted, or else a fitted copy, with `seed` if it has no seed."""
    if reservoir.__sklearn_is_fitted__():
        return reservoir
    copy: Reservoir = clone(reservoir)
    if copy.random_state is None:
        copy.random_state = seed
    return copy.fit([series])


class _System(NamedTuple):
    start: Floats
    advance: Callable[[Floats, Floats], Floats]
    """From (runs, dimensions) points and one step's inputs to the next points."""
    inputs: Floats


def lyapunov_spectrum(
    system: Reservoir | Forecaster | ESNRegressor,
    series: ArrayLike | None = None,
    *,
    count: int | None = None,
    steps: int = 5000,
    time_step: float = 1.0,
    random_state: Any = 0,
) -> Floats:
    """The largest Lyapunov exponents, in falling order: how fast nearby runs diverge (converge if negative).

    The exponents are exact for a linear reservoir. Otherwise they are measured on runs side by side, by
    Benettin's method, and an exponent below about -20 a step is lost in rounding.

    Args:
        system: A `Reservoir`, or an `ESNRegressor` with feedback: `series` drives it. Or an `ESNRegressor`
            that predicts its next input: it runs freely from the end of `series`. Or a `Forecaster` with
            `mode="closed_loop"`: it runs freely from the end of its training series.
        count: How many exponents to give. The default is 10, or all if there are fewer.
        steps: How long a loop runs freely.
        time_step: The time from one step to the next. The exponents are per unit of that time.
    """
    seed, time_step = checks.seed(random_state), checks.number("time_step", time_step, above=True)
    steps = checks.whole("steps", steps, most=10**7)
    if series is None and isinstance(system, Reservoir | ESNRegressor):
        raise EchowellError("the exponents depend on the input: give the series that drives the system")
    if isinstance(system, Reservoir):
        inputs = as_sequence("series", series, _channels_of(system))
        network = _in_float64(_fitted_on(system, inputs, seed)._fitted_network())
        if network.activations == ("identity",):
            return _linear_spectrum(network)[: _count(count, network.units)] / time_step
        dynamics = _driven(network, inputs)
    elif isinstance(system, Forecaster):
        if series is not None:
            raise EchowellError("a forecaster's loop goes on from its training series: leave series out")
        dynamics = _of_forecaster(system, steps)
    elif isinstance(system, ESNRegressor):
        dynamics = _of_regressor(system._fitted, as_sequence("series", series, system.n_features_in_), steps)
    else:
        raise checks.refuse("system", system, "a Reservoir, a Forecaster or an ESNRegressor")
    return _measured(dynamics, _count(count, len(dynamics.start)), seed) / time_step


def valid_time(
    forecast: ArrayLike, actual: ArrayLike, threshold: float = 0.4, *, time_step: float = 1.0
) -> float:
    """How long a forecast stays right: the steps before its error exceeds `threshold`, times `time_step`.

    The error at a step is the distance from the actual values, over their root mean square distance from
    their own mean. For Lyapunov times, multiply `time_step` by the largest exponent. Both series are
    (time, channels). Where the forecast is not finite, it is wrong.
    """
    truth, predicted = as_sequence("actual", actual), checks.numeric("forecast", forecast)
    if predicted.shape not in (truth.shape, truth.shape[:1] * (truth.shape[1] == 1)):
        raise EchowellError(f"forecast must have the shape of actual, {truth.shape}; got {predicted.shape}")
    if not (size := np.sqrt(truth.var(axis=0).sum())):
        raise EchowellError("actual never varies, so there is nothing to measure the error against")
    with np.errstate(over="ignore"):
        errors = np.linalg.norm(predicted.reshape(truth.shape) - truth, axis=1) / size
    right = np.append(errors <= checks.number("threshold", threshold, above=True), False)
    return int(right.argmin()) * checks.number("time_step", time_step, above=True)


def _count(count: int | None, dimensions: int) -> int:
    return min(USUAL_COUNT, dimensions) if count is None else checks.whole("count", count, most=dimensions)


def _in_float64(network: Network) -> Network:
    names = "recurrent", "input_weights", "bias", "leak"
    return replace(network, **{name: getattr(network, name).astype(float) for name in names})


def _linear_spectrum(network: Network) -> Floats:
    jacobian = np.diag(1 - network.leak) + network.leak[:, None] * network.recurrent.toarray()
    with np.errstate(divide="ignore"):
        return np.sort(np.log(np.abs(np.linalg.eigvals(jacobian))))[::-1]


def _measured(system: _System, count: int, seed: int) -> Floats:
    """Follow a point and a neighbour in each of `count` directions, made orthogonal at each step."""
    point, growth = system.start, np.empty((len(system.inputs), count))
    directions = np.linalg.qr(np.random.default_rng(seed).normal(size=(len(point), count))).Q
    with progress.stage("Following nearby runs", len(growth)) as advance, np.errstate(divide="ignore"):
        for step, inputs in enumerate(system.inputs):
            points = system.advance(np.vstack([point, point + NUDGE * directions.T]), inputs)
            point, (directions, stretch) = points[0], np.linalg.qr((points[1:] - points[0]).T / NUDGE)
            growth[step] = np.log(np.abs(stretch.diagonal()))
            advance(1)
    return np.sort(growth[int(SETTLING * len(growth)) :].mean(axis=0))[::-1]


def _driven(network: Network, inputs: Floats) -> _System:
    def advance(states: Floats, step: Floats) -> Floats:
        batch = Batch.of_lengths(np.tile(step, (len(states), 1)), np.ones(len(states), int))
        return engine.run(network, batch, Request(state=states)).state

    return _System(np.zeros(network.units), advance, inputs)


def _looped(network: Network, loop: Loop, state: Floats, recent: Floats, known: Floats) -> _System:
    """A point is the reservoir's state and then the latest outputs, which are (lags, outputs)."""
    network = _in_float64(network)

    def advance(points: Floats, step: Floats) -> Floats:
        runs, lags = len(points), points[:, network.units :]
        coming = np.tile(step, (runs, 1, 1))
        origins = Origins(points[:, : network.units], lags.reshape(runs, *recent.shape), coming)
        run = engine.generate(network, loop, origins)
        return np.hstack([run.state, lags[:, recent.shape[1] :], run.outputs[:, 0]])

    return _System(np.append(state, recent), advance, known)


def _of_forecaster(forecaster: Forecaster, steps: int) -> _System:
    head, start = forecaster._fitted.lags, forecaster._fitted.ending.lags
    if head is None or start is None or head.design.plan.reach > 1 or head.design.inputs:
        raise EchowellError('the forecaster is no free loop: fit it with mode="closed_loop" and no inputs')
    # A committee's loops each read a part of the reservoir. Their mean is one loop that reads all of it.
    weights, intercepts = zip(*((linear.weights, linear.intercept) for linear in head.readouts), strict=True)
    loop = head.design.loop(Linear(np.mean(weights, axis=0), np.mean(intercepts, axis=0)), head.bounds)
    stack = head.design.stack
    return _looped(stack.network, loop, stack.padded(start.state)[0], start.recent[0], np.empty((steps, 0)))


def _of_regressor(model: StepModel, series: Floats, steps: int) -> _System:
    inputs, outputs, stack = model.features.inputs, model.features.outputs, model.features.stack
    if model.features.feedback:
        rest = np.zeros(stack.network.units), np.zeros((1, outputs.channels))
        return _looped(stack.network, model.loop, *rest, inputs.apply(series))
    if inputs.channels != outputs.channels:
        raise EchowellError(
            "the regressor is no loop: it needs feedback=True, or outputs that are its next inputs. "
            "For its reservoir alone, pass its reservoir_"
        )
    # The loop's one known input is 1, which makes room for the shift from the outputs' scale to the inputs'.
    feedback = np.vstack([np.diag(outputs.spread / inputs.spread), inputs.apply(outputs.mean)])
    on_state, on_inputs = np.split(model.loop.weights, [stack.network.units])
    weights = np.vstack([on_state, feedback @ on_inputs])
    loop = model.loop._replace(feedback=feedback, level=np.zeros_like(feedback), weights=weights)
    predicted, state = model.run(Batch.of([series]))
    return _looped(stack.network, loop, stack.padded(state)[0], predicted[-1:], np.ones((steps, 1)))
