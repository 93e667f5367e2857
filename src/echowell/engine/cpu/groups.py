"""Runs whole sequences on the CPU: in groups across lanes and threads, and in chunks along time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from echowell import checks
from echowell.arrays import NONE, Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.cpu.kernel import FEED, LENGTH, ROW, RUNNING, SEQUENCE, START, Feed, Sink, advance
from echowell.engine.cpu.layout import Memory, Weights, full_lanes, plain
from echowell.engine.network import Network
from echowell.engine.poolings import POOLINGS
from echowell.engine.reference import Noise, Request, Result
from echowell.runtime import threads

# A group's step takes as long as a step of this share of its sequences would on their own; more with runs.
GROUP_SHARE, GROUP_SHARE_WITH_RUNS = 0.35, 0.7
# Fewer units times steps than this are done before threads could be started.
THREADED_SIZE = 2**17
# Up to this many channels, multiplying by the input weights inside the kernel beats BLAS.
NARROW_CHANNELS = 32
# The most that a table of the drives of distinct tokens may take.
TABLE_BYTES = 2**28
# Units times lanes times steps in a chunk. It bounds the drives in memory and the wait after Ctrl-C.
CHUNK_SIZE = 2**22

Work = Callable[[Integers, Weights], Iterator[None]]


class Group(NamedTuple):
    sequences: Integers
    """Longest first, and no more than there are lanes."""
    lanes: int
    cost: int
    """The time that the group takes, in steps of a sequence on its own."""


def form_groups(lengths: Integers, network: Network) -> list[Group]:
    """Group sequences of like length, costliest first. Each runs alone if lanes or cores would idle."""
    order, lanes = np.argsort(-lengths, kind="stable"), full_lanes(network.dtype)
    step_cost = round(lanes * (GROUP_SHARE_WITH_RUNS if network.has_runs else GROUP_SHARE))
    groups, rest = [], order
    while len(rest):
        longest = int(lengths[rest[0]])
        together = lengths[rest[:lanes]].sum() > step_cost * longest
        size, cost = (lanes, step_cost * longest) if together else (1, longest)
        groups.append(Group(rest[:size], size, cost))
        rest = rest[size:]
    if len(groups) < len(order) and duration(groups) > lengths.sum() / threads.available() + lengths.max():
        return [Group(order[index : index + 1], 1, int(cost)) for index, cost in enumerate(lengths[order])]
    return sorted(groups, key=lambda group: -group.cost)


def duration(groups: list[Group]) -> float:
    """About how long all cores take, in steps of a sequence on its own."""
    costs = [group.cost for group in groups]
    return max(max(costs), sum(costs) / threads.available())


def run_in_groups(network: Network, lengths: Integers, work: Work, size: int, *, fuse_inputs: bool) -> None:
    """Call `work` with each group's sequences and the weights in its layout. A step has `size` numbers."""
    groups = form_groups(lengths, network)
    layouts = {lanes: Weights.of(network, lanes, fuse_inputs) for lanes in {group.lanes for group in groups}}
    parallel = size * sum(group.cost for group in groups) >= THREADED_SIZE
    threads.work_through(groups, lambda group: work(group.sequences, layouts[group.lanes]), parallel=parallel)


class Feeder:
    """Supplies the drive W_in u.

    The kernel multiplies narrow inputs as it goes. BLAS multiplies wide inputs: each distinct token once,
    into a table, if that fits and no noise is added. Otherwise it multiplies them chunk by chunk.
    """

    def __init__(self, network: Network, batch: Batch, noise: Noise | None) -> None:
        self.network, self.batch, self.noise = network, batch, noise
        self.narrow = noise is None and batch.channels <= NARROW_CHANNELS
        self.whole: Feed | None = None
        if self.narrow:
            table = plain(checks.narrowed("the inputs", batch.values, network.dtype), network.dtype)
            self.whole = Feed(table, plain(NONE if batch.ids is None else batch.ids, np.int64))
        elif noise is None and batch.ids is not None:
            tokens, rows = np.unique(batch.ids, return_inverse=True)
            if len(tokens) * network.units * network.dtype.itemsize <= TABLE_BYTES:
                self.whole = Feed(self._drives(batch.values[tokens]), plain(rows, np.int64))

    def chunks(self, plan: Integers) -> Iterator[tuple[Feed, int, int]]:
        """A group's feed for each chunk, with its start and stop. It sets the plan's `FEED` row."""
        longest, stride = int(plan[LENGTH, 0]), max(1, CHUNK_SIZE // (self.network.units * plan.shape[1]))
        noise, sequences = self.noise, plan[SEQUENCE, plan[LENGTH] > 0]
        draws = [partial(noise.draw, noise.generator(each)) for each in sequences] if noise else []
        plan[FEED] = plan[START]
        for begin in range(0, longest, stride):
            end = min(begin + stride, longest)
            yield self.whole or self._fresh(plan, begin, end, draws), begin, end

    def _fresh(self, plan: Integers, begin: int, end: int, draws: Sequence[Callable[[int], Floats]]) -> Feed:
        counts = np.clip(plan[LENGTH] - begin, 0, end - begin)
        firsts = np.cumsum(counts) - counts
        plan[FEED] = firsts - begin
        steps = np.repeat(plan[START] - plan[FEED], counts) + np.arange(counts.sum())
        drives = self._drives(self.batch.values[self.batch.rows(steps)])
        for draw, first, count in zip(draws, firsts, counts, strict=False):
            drives[first : first + count] += draw(count)
        return Feed(drives, plain(NONE, np.int64))

    def _drives(self, inputs: Floats) -> Floats:
        inputs = checks.narrowed("the inputs", inputs, self.network.dtype)
        with np.errstate(over="ignore", invalid="ignore"):  # An overflow is reported once, by `engine.run`.
            return plain(inputs @ self.network.input_weights.T, self.network.dtype)


def run_uncut(network: Network, batch: Batch, request: Request) -> Result:
    dtype, units, lengths = network.dtype, network.units, batch.lengths
    feeder = Feeder(network, batch, request.noise)
    by_unit = np.empty((0, units)) if request.readout is None else request.readout.T
    keep = np.empty(0, bool) if request.keep is None else request.keep
    slots = {name: slot for slot, name in enumerate(set(RUNNING) & set(request.pooling))}
    sink = Sink(
        state=np.empty((len(batch), units), dtype),
        pooled=np.empty((len(batch) * len(request.pooling), units), dtype),
        pool_slots=np.array([slots.get(name, -1) for name in RUNNING], np.int64),
        pool_sources=np.array([slots.get(name, -1) for name in request.pooling], np.int64),
        kept=np.empty((keep.sum(), units if request.readout is None else len(by_unit)), dtype),
        destinations=np.where(keep, np.cumsum(keep) - 1, -1),
    )

    def advance_group(sequences: Integers, weights: Weights) -> Iterator[None]:
        count, readout = len(sequences), weights.placed(by_unit)
        memory = Memory.of(weights, len(slots), len(by_unit))
        if request.state is not None:
            memory.state[:, :count] = weights.placed(request.state[sequences]).T
        if "max" in slots:
            memory.pools.reshape(len(slots), -1)[slots["max"]] = -np.inf
        plan = np.zeros((ROW + 1, weights.lanes), np.int64)
        plan[SEQUENCE, :count], plan[START, :count] = sequences, batch.offsets[sequences]
        plan[LENGTH, :count] = lengths[sequences]
        for feed, begin, end in feeder.chunks(plan):
            advance(weights, readout, memory, plan, feed, sink, begin, end)
            yield

    run_in_groups(network, lengths, advance_group, units, fuse_inputs=feeder.narrow)
    pooled = sink.pooled.reshape(len(batch), len(request.pooling) * units)
    for index, name in enumerate(request.pooling):
        if POOLINGS[name].reduction == "mean":
            pooled[:, index * units : (index + 1) * units] /= lengths[:, None].astype(dtype)
    return Result(sink.state, pooled, sink.kept)
