"""How much a reservoir remembers, and whether it forgets where it started."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from sklearn.base import clone

from echowell import checks
from echowell.arrays import Floats
from echowell.errors import EchowellError
from echowell.readout.accumulators import QRAccumulator
from echowell.reservoir.inputs import as_sequence
from echowell.reservoir.reservoir import Reservoir

WASHOUT = 200
LONGEST_DEFAULT_DELAY = 1000
STARTING_STATES = 8
# The noise that an unfitted reservoir is fitted to, which only plasticity makes use of.
SAMPLE_STEPS = 1000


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

    Readouts are fitted on `steps` steps and scored on as many others. The defaults are twice as many delays
    as units, up to 1,000, and ten times as many steps, at least 5,000. The noise goes into the first channel.

    For a reservoir that runs elsewhere, pass its (time, units) states in its place, with the `inputs` that
    drove it, one for each step. They should be independent of each other. The first half is fitted on.
    """
    if inputs is not None:
        states = as_sequence("states", reservoir)
        return _from_states(states, as_sequence("inputs", inputs, 1)[:, 0], delays, steps)
    if not isinstance(reservoir, Reservoir):
        raise checks.refuse("reservoir", reservoir, "a Reservoir, or states with inputs= beside them")
    seed, sample = checks.seed(random_state), np.zeros((SAMPLE_STEPS, channels_of(reservoir) or 1))
    sample[:, 0] = np.random.default_rng(0).uniform(-1, 1, SAMPLE_STEPS)
    reservoir = fitted_on(reservoir, sample, seed)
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
    inputs = as_sequence("series", series, channels_of(reservoir))
    seed, tolerance = checks.seed(random_state), checks.number("tolerance", tolerance, above=True)
    fitted = fitted_on(reservoir, inputs, seed)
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


def channels_of(reservoir: Reservoir) -> int | None:
    """How many channels the reservoir takes, unless that is still open."""
    if not isinstance(reservoir, Reservoir):
        raise checks.refuse("reservoir", reservoir, "a Reservoir, such as a fitted estimator's reservoir_")
    if reservoir.__sklearn_is_fitted__():
        return int(reservoir.input_weights_.shape[1])
    if reservoir.input_weights is not None:
        return int(as_sequence("input_weights", reservoir.input_weights).shape[1])
    scaling = reservoir.input_scaling
    return checks.numeric("input_scaling", scaling).size if reservoir._is_per_channel else None


def fitted_on(reservoir: Reservoir, series: Floats, seed: int) -> Reservoir:
    """The reservoir itself, or a fitted copy. The copy takes `seed` if it has no seed of its own."""
    if reservoir.__sklearn_is_fitted__():
        return reservoir
    copy: Reservoir = clone(reservoir)
    if copy.random_state is None:
        copy.random_state = seed
    return copy.fit([series])
