"""The closed loop, compiled, with one run in each lane."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from echowell import threads
from echowell.arrays import Booleans, Floats, Integers
from echowell.compiling import entry_point, part
from echowell.engine.cpu.driver import CHUNK_SIZE
from echowell.engine.cpu.groups import Group, form_groups
from echowell.engine.cpu.lanes import Width, broadcast, load, store
from echowell.engine.cpu.layout import Memory, Weights, aligned_zeros, plain, width_of
from echowell.engine.cpu.step import RUNNING, read_out, step
from echowell.engine.loop import Generated, Loop, Origins
from echowell.engine.network import Network
from echowell.errors import EchowellError


class _Readout(NamedTuple):
    """A `Loop`, with each matrix as (outputs, features)."""

    feedback: Floats
    level: Floats
    weights: Floats
    intercept: Floats
    products: Integers
    bounds: Floats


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

    weights = Weights.of(network, fuse_inputs=True)
    matrices = (
        plain(matrix.T, dtype) for matrix in (loop.feedback, loop.level, loop.weights, loop.intercept)
    )
    readout = _Readout(*matrices, plain(loop.products, np.int64), plain(loop.bounds, dtype))  # type: ignore[call-arg]
    result = Generated(
        np.empty((runs, steps, outputs), dtype), np.zeros((runs, steps), bool), np.empty((runs, units))
    )
    known_inputs, no_pools = plain(origins.known, dtype), np.full(len(RUNNING), -1)

    def run_group(group: Group) -> Iterator[None]:
        members, lanes = group
        # The state is the head of the features, so that one product reads them all out.
        features = aligned_zeros(dtype, len(loop.weights), lanes)
        start = np.hstack([origins.state[members], origins.recent[members].reshape(len(members), -1)])
        features[: start.shape[1], : len(members)] = start.T
        memory = Memory.of(weights, lanes, outputs=2 * outputs)._replace(state=features[:units])
        stride = max(1, CHUNK_SIZE // features.size)
        for begin in range(0, steps, stride):
            times = begin, min(begin + stride, steps)
            data = members, known_inputs, result.outputs, result.clipped
            _advance(width_of(lanes, dtype), weights, readout, memory, features, no_pools, times, *data)
            yield
        result.state[members] = memory.state[:, : len(members)].T

    threads.work_through(form_groups(np.full(runs, steps), dtype.itemsize), run_group)
    return result


@entry_point
def _advance(
    width: Width,
    weights: Weights,
    readout: _Readout,
    memory: Memory,
    features: Floats,
    no_pools: Integers,
    times: tuple[int, int],
    members: Integers,
    known: Floats,
    generated: Floats,
    clipped: Booleans,
) -> None:
    units, outputs, entries = len(memory.state), len(readout.intercept), readout.level.shape[1]
    z, products = features[units : units + entries], features[units + entries :]
    levels, changes = memory.outputs[:outputs], memory.outputs[outputs:]
    first_known = entries - known.shape[2]
    for time in range(times[0], times[1]):
        for lane in range(len(members)):
            for index in range(known.shape[2]):
                z[first_known + index, lane] = known[members[lane], time, index]
        read_out(width, readout.feedback, z, memory.inputs)
        step(width, weights, memory, no_pools, features, members)
        _multiply(width, readout.products, z, products)
        read_out(width, readout.level, z, levels)
        read_out(width, readout.weights, features, changes)

        for index in range(first_known - outputs):
            store(z, index, load(z, index + outputs, width))
        for output in range(outputs):
            least, most = readout.bounds[0, output], readout.bounds[1, output]
            for lane in range(len(members)):
                change = changes[output, lane] + readout.intercept[output]
                if not least <= change <= most:
                    clipped[members[lane], time] = True
                    change = least if change < least else most
                value = levels[output, lane] + change
                generated[members[lane], time, output] = z[first_known - outputs + output, lane] = value


@part
def _multiply(width: Width, factors: Integers, z: Floats, products: Floats) -> None:
    for index in range(len(factors)):
        product = broadcast(1, width)
        for place in range(factors.shape[1]):
            if factors[index, place] >= 0:
                product = product * load(z, factors[index, place], width)
        store(products, index, product)
