"""The closed loop, compiled, with one run in each lane."""

from collections.abc import Iterator

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.engine.cpu import simd
from echowell.engine.cpu.groups import CHUNK_SIZE, run_in_groups
from echowell.engine.cpu.kernel import NO_POOLS, read_out, step
from echowell.engine.cpu.layout import Memory, Weights, aligned_zeros, plain, room_for
from echowell.engine.cpu.simd import broadcast, constant, item, load, put, store
from echowell.engine.network import Network
from echowell.engine.reference import Generated, Loop, Origins
from echowell.errors import EchowellError
from echowell.runtime.compiling import kernel, part


def generate(network: Network, loop: Loop, origins: Origins) -> Generated:
    """Run the loop from every origin. `reference.generate` says what that means."""
    dtype, units = network.dtype, network.units
    runs, steps, known = origins.known.shape
    _, lags, outputs = origins.recent.shape
    entries = lags * outputs + known
    if not (
        origins.state.shape == (runs, units)
        and loop.feedback.shape == (entries, network.channels)
        and loop.level.shape == (entries, outputs)
        and loop.weights.shape == (units + entries + len(loop.products), outputs)
        and loop.bounds.shape == (2, len(loop.intercept)) == (2, outputs)
        and ((loop.products >= -1) & (loop.products < entries)).all()
        and lags > 0
    ):
        raise EchowellError("the loop or its origins do not fit the reservoir")

    generated, clipped = np.empty((runs, steps, outputs), dtype), np.zeros((runs, steps), bool)
    states = np.empty((runs, units))
    known_inputs = plain(origins.known, dtype)

    def run_group(members: Integers, weights: Weights) -> Iterator[None]:
        readout = _laid_out(loop, weights, units)
        # The state is the head of the features, so that one product reads them all out.
        features, places = aligned_zeros(dtype, readout.weights.shape[1], weights.lanes), len(weights.leak)
        recent = origins.recent[members].reshape(len(members), -1)
        start = np.hstack([weights.placed(origins.state[members]), recent])
        features[: start.shape[1], : len(members)] = start.T
        memory = Memory.of(weights, outputs=2 * outputs)._replace(state=features[:places])
        stride = max(1, CHUNK_SIZE // features.size)
        for begin in range(0, steps, stride):
            times = begin, min(begin + stride, steps)
            data = members, known_inputs, generated, clipped
            _advance(weights, readout, memory, features, lags, times, *data)
            yield
        for unit, size, place, _ in weights.layers:
            states[members, unit : unit + size] = features[place : place + size, : len(members)].T

    run_in_groups(network, np.full(runs, steps), run_group, len(loop.weights), fuse_inputs=True)
    return Generated(generated, clipped, states)


def _laid_out(loop: Loop, weights: Weights, units: int) -> Loop:
    """The loop as the kernel reads it, with each matrix as (outputs, places)."""
    dtype, entries = weights.leak.dtype, len(loop.level)

    def padded(matrix: Floats) -> Floats:
        rows = np.zeros((matrix.shape[1], room_for(len(matrix), weights.lanes, dtype)), dtype)
        rows[:, : len(matrix)] = matrix.T
        return rows

    of_state, of_z, of_products = np.split(loop.weights, [units, units + entries])
    return Loop(
        padded(loop.feedback),
        padded(loop.level),
        plain(np.hstack([weights.placed(of_state.T), padded(of_z), padded(of_products)]), dtype),
        plain(loop.intercept, dtype),
        plain(loop.products, np.int64),
        plain(loop.bounds, dtype),
    )


@kernel
def _advance(
    weights: Weights,
    readout: Loop,
    memory: Memory,
    features: Floats,
    lags: int,
    times: tuple[int, int],
    members: Integers,
    known: Floats,
    generated: Floats,
    clipped: Booleans,
) -> None:
    places, outputs, lanes = len(memory.state), len(readout.intercept), weights.lanes
    z, products = features[places:], features[places + readout.level.shape[1] :]
    levels, changes = memory.outputs, memory.outputs[outputs:]
    first_known, mode = lags * outputs, simd.start_flushing()
    for time in range(times[0], times[1]):
        for lane in range(len(members)):
            for index in range(known.shape[2]):
                z[first_known + index, lane] = known[members[lane], time, index]
        read_out(readout.feedback, z, memory.inputs)
        step(weights, memory, NO_POOLS)
        _multiply(readout.products, z, products)
        read_out(readout.level, z, levels)
        read_out(readout.weights, features, changes)

        for index in range((first_known - outputs) * lanes):
            put(z, index, item(z, index + outputs * lanes))
        for output in range(outputs):
            least, most = readout.bounds[0, output], readout.bounds[1, output]
            for lane in range(len(members)):
                change = changes[output, lane] + readout.intercept[output]
                if not least <= change <= most:
                    clipped[members[lane], time] = True
                    change = least if change < least else most
                value = levels[output, lane] + change
                generated[members[lane], time, output] = z[first_known - outputs + output, lane] = value
    simd.stop_flushing(mode)


@part
def _multiply(factors: Integers, z: Floats, products: Floats) -> None:
    lanes = z.shape[1]
    for index in range(len(factors)):
        product = constant(1, z)
        for place in range(factors.shape[1]):
            if factors[index, place] >= 0:
                at = factors[index, place] * lanes
                product = product * (broadcast(z, at) if lanes == 1 else load(z, at))
        if lanes == 1:
            products[index, 0] = simd.extract(product, 0)
        else:
            store(products, index * lanes, product)
