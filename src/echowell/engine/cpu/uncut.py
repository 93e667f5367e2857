"""Runs each sequence of a batch from its start to its end: in groups across threads, in chunks along time."""

from collections.abc import Iterator

import numpy as np

from echowell.engine.batch import Batch
from echowell.engine.cpu.groups import Group, form_groups, run_groups
from echowell.engine.cpu.input_drive import Feeder
from echowell.engine.cpu.kernel import LENGTH, ROW, SEQUENCE, START, Sink, advance
from echowell.engine.cpu.layout import Memory, Weights, full_lanes
from echowell.engine.cpu.step import RUNNING
from echowell.engine.network import Network
from echowell.engine.poolings import POOLINGS
from echowell.engine.request import Request, Result


def run(network: Network, batch: Batch, request: Request) -> Result:
    dtype, units, lengths = network.dtype, network.units, batch.lengths
    groups, feeder = form_groups(lengths, full_lanes(dtype)), Feeder(network, batch, request.noise)
    running = [name for name in dict.fromkeys(request.pooling) if POOLINGS[name].reduction != "last"]
    running.sort(key=RUNNING.index)
    sink = _sink(network, len(batch), request, running)
    layouts = {lanes: Weights.of(network, lanes, feeder.narrow) for lanes in {each.lanes for each in groups}}
    by_unit = np.empty((0, units)) if request.readout is None else request.readout.T
    readouts = {lanes: weights.placed(by_unit) for lanes, weights in layouts.items()}

    def advance_group(group: Group) -> Iterator[None]:
        sequences, weights, count = group.sequences, layouts[group.lanes], len(group.sequences)
        memory = Memory.of(weights, len(running), len(by_unit))
        if request.state is not None:
            memory.state[:, :count] = weights.placed(request.state[sequences]).T
        for slot, name in enumerate(running):
            if POOLINGS[name].reduction == "max":
                memory.pools.reshape(len(running), -1)[slot] = -np.inf
        plan = np.zeros((ROW + 1, group.lanes), np.int64)
        plan[SEQUENCE, :count], plan[START, :count] = sequences, batch.offsets[sequences]
        plan[LENGTH, :count] = lengths[sequences]
        for feed, begin, end in feeder.chunks(plan):
            advance(weights, readouts[group.lanes], memory, plan, feed, sink, begin, end)
            yield

    run_groups(groups, units, advance_group)
    pooled = sink.pooled.reshape(len(batch), len(request.pooling) * units)
    for index, name in enumerate(request.pooling):
        if POOLINGS[name].reduction == "mean":
            pooled[:, index * units : (index + 1) * units] /= lengths[:, None].astype(dtype)
    return Result(sink.state, pooled, sink.kept)


def _sink(network: Network, sequences: int, request: Request, running: list[str]) -> Sink:
    dtype, units = network.dtype, network.units
    destinations, kept = np.empty(0, np.int64), 0
    if request.keep is not None:
        destinations, kept = np.where(request.keep, np.cumsum(request.keep) - 1, -1), request.keep.sum()

    def slots(names: tuple[str, ...]) -> np.ndarray:
        return np.array([running.index(name) if name in running else -1 for name in names], np.int64)

    return Sink(
        state=np.empty((sequences, units), dtype),
        pooled=np.empty((sequences * len(request.pooling), units), dtype),
        pool_slots=slots(RUNNING),
        pool_sources=slots(request.pooling),
        kept=np.empty((kept, units if request.readout is None else request.readout.shape[1]), dtype),
        destinations=destinations,
    )
