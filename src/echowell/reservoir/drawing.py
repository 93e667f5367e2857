"""From a reservoir's settings to its weights."""

from contextlib import suppress
from typing import Any, cast

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, issparse

from echowell import checks
from echowell.arrays import Floats
from echowell.checks import is_auto
from echowell.engine import ACTIVATIONS, Network
from echowell.engine.network import Activation, OwnStep
from echowell.engine.windows import ORDER
from echowell.errors import EchowellError
from echowell.reservoir import topologies
from echowell.runtime import limits

WINDOWS = ("legendre", "delay")
TOPOLOGIES = ("runs", "random", "oscillator", "cycle", "orthogonal", "multiscale", *WINDOWS)
PLAIN_CONNECTIONS = 10
UNITS_PER_OSCILLATOR = 10


def draw_network(given: Any, channels: int, seed: int, input_connections: int | None) -> Network:
    """Check the settings of the `Reservoir` that is `given`, and draw its weights."""
    # A generator for each matrix, so that changing one setting leaves the other matrices as they were.
    for_recurrent, for_inputs, for_bias, for_blocks = np.random.default_rng(seed).spawn(4)
    units, dtype = checks.whole("units", given.units, most=limits.MOST_UNITS), _dtype(given.dtype)
    _check_topology_settings(given)
    drawn = given.recurrent_weights is None and given.topology not in ("cycle", *WINDOWS)
    links = _connections(given, units) if drawn else 1
    limits.require_reservoir_memory(units, links, channels)

    inputs, activation = given.input_weights, given.activation
    if given.topology in WINDOWS and given.recurrent_weights is None:
        recurrent, own_inputs = _window(given, units, channels)
        inputs = own_inputs if inputs is None else inputs
        activation = "identity" if activation == "tanh" else activation
    else:
        recurrent = _recurrent(given, units, for_recurrent)
    gains: Floats = np.ones(units)
    leak: Floats = np.ones(units)
    if given.topology == "multiscale":
        connections = _connections(given, units)
        gains, leak = topologies.block_gains_and_leaks(for_blocks, units, connections, float(given.timescale))
    if isinstance(given.leak_rate, float) and 0 < given.leak_rate <= 1:  # Checked once, not for each unit.
        leak = np.full(units, given.leak_rate)
    elif not is_auto(given.leak_rate):
        leak = checks.number_for_each("leak_rate", given.leak_rate, units, "units", most=1, above=True)

    if inputs is not None:
        inputs = _supplied("input_weights", inputs, (units, channels))
    elif input_connections is None:
        inputs = for_inputs.uniform(-1, 1, (units, channels))
        inputs *= gains[:, None]
    else:
        sparse = topologies.sparse_uniform(for_inputs, units, channels, min(input_connections, channels))
        inputs = gains[:, None] * sparse.toarray()
    if not is_auto(given.input_scaling):
        inputs = inputs * checks.number_for_each("input_scaling", given.input_scaling, channels, "channels")

    bias = for_bias.uniform(-1, 1, units) if given.bias is None else _supplied("bias", given.bias, (units,))
    if not is_auto(given.bias_scaling):
        # Adding 0 turns -0 into 0. Otherwise like reservoirs would differ in their checksums.
        bias = bias * checks.number("bias_scaling", given.bias_scaling) + 0.0
    for weights in recurrent.data, np.array([inputs.min(initial=0), inputs.max(initial=0)]), bias:
        checks.narrowed("the reservoir's weights", weights, dtype)
    recurrent, inputs, bias, leak = (each.astype(dtype) for each in (recurrent, inputs, bias, leak))
    return Network(recurrent, inputs, bias, leak, (units,), (_activation(activation, units),))


def _activation(value: Any, units: int) -> Activation:
    if not callable(value):
        return checks.choice("activation", value, ACTIVATIONS)
    try:
        is_elementwise = isinstance(value, OwnStep) or np.shape(value(np.zeros(units))) == (units,)
    except TypeError:
        is_elementwise = False
    if not is_elementwise:
        raise checks.refuse("activation", value, "a function from an array to an array of the same shape")
    return cast(Activation, value)


def _dtype(value: Any) -> str:
    with suppress(TypeError, ValueError):
        value = np.dtype(value).name
    return checks.choice("dtype", value, ("float32", "float64"))


def _check_topology_settings(given: Any) -> None:
    """Check every topology's settings, so that no mistake lies hidden until the topology is changed."""
    if not (is_auto(given.topology) and given.recurrent_weights is not None):
        checks.choice("topology", given.topology, TOPOLOGIES)
    checks.number("timescale", given.timescale, least=1)
    checks.number("bulk_radius", given.bulk_radius, most=1)
    checks.number_for_each("period_range", given.period_range, 2, "ends of the range", above=True)
    if _is_listed(given.oscillators):
        count = max(1, len(given.oscillators))
        checks.number_for_each("oscillators", given.oscillators, count, "periods", above=True)
    elif not is_auto(given.oscillators):
        checks.whole("oscillators", given.oscillators)


def _is_listed(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _supplied(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    array = checks.finite(name, value)
    if array.shape not in (shape, (*shape, 1)) and (*array.shape, 1) != shape:
        raise EchowellError(
            f"{name} must have shape {shape}, to match the units and the data; got {array.shape}"
        )
    return array.reshape(shape)


def _window(given: Any, units: int, channels: int) -> tuple[csr_array, Floats]:
    if units < (least := 1 + (channels - 1) * (ORDER if given.topology == "legendre" else 1)):
        raise checks.refuse("units", units, f"at least {least}, for a window on each of {channels} channels")
    if given.topology == "delay":
        return topologies.delay(units, channels)
    return topologies.legendre(units, channels, float(given.timescale))


def _recurrent(given: Any, units: int, generator: Generator) -> csr_array:
    if given.recurrent_weights is not None:
        return _supplied_recurrent(given.recurrent_weights, units, given.spectral_radius)
    radius = checks.number("spectral_radius", given.spectral_radius)
    topology, connections = given.topology, _connections(given, units)
    if radius == 0:
        return csr_array((units, units))
    if topology == "cycle":
        return radius * topologies.cycle(units)
    if topology == "orthogonal":
        return radius * topologies.orthogonal(generator, units, connections)
    if topology == "multiscale":
        return radius * topologies.blocks(generator, units, connections)
    if topology == "oscillator":
        periods, bulk_radius = _periods(given, units, generator), float(given.bulk_radius)
        return radius * topologies.oscillator(generator, units, connections, periods, bulk_radius)
    if topology == "runs":
        return radius * topologies.runs(generator, units, connections)
    return radius * topologies.random(generator, units, connections)


def _supplied_recurrent(value: Any, units: int, spectral_radius: Any) -> csr_array:
    if not issparse(value):
        value = checks.numeric("recurrent_weights", value)
    if value.shape != (units, units):
        raise EchowellError(f"recurrent_weights must have shape {(units, units)}; got {value.shape}")
    matrix = csr_array(value, dtype=np.float64, copy=True)
    if not np.isfinite(matrix.data).all():
        checks.finite("recurrent_weights", matrix)
    if is_auto(spectral_radius):
        return matrix
    radius = checks.number("spectral_radius", spectral_radius)
    return matrix * (radius and radius / topologies.nonzero_radius(matrix))


def _connections(given: Any, units: int) -> float:
    connections, density = given.connections, given.density
    if density is None:
        if is_auto(connections):
            return min(PLAIN_CONNECTIONS, units)
        return checks.number("connections", connections, most=units)
    if not is_auto(connections):
        raise EchowellError(f"give connections or density, not both; got {connections!r} and {density!r}")
    return units * checks.number("density", density, most=1)


def _periods(given: Any, units: int, generator: Generator) -> Floats:
    """`oscillators` is the periods themselves, or how many to draw from `period_range`."""
    usual = max(1, units // UNITS_PER_OSCILLATOR)
    oscillators: Any = usual if is_auto(given.oscillators) else given.oscillators
    count = len(oscillators) if _is_listed(oscillators) else int(oscillators)
    if 2 * count > units:
        raise EchowellError(
            f"oscillators take two units each, so {count} of them need {2 * count} units; got units={units}"
        )
    if _is_listed(oscillators):
        return np.array(oscillators, float)
    return topologies.stratified(generator, count, *np.full(2, given.period_range, float))
