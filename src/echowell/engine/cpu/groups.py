"""Runs whole sequences on the CPU: in groups across lanes and threads, and in chunks along time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.cpu.kernel import FEED, LENGTH, ROW, RUNNING, SEQUENCE, START, Feed, Sink, advance
from echowell.engine.cpu.layout import Memory, Weights, full_lanes, plain
from echowell.engine.cpu.simd import VECTOR_BYTES
from echowell.engine.network import Network
from echowell.engine.poolings import POOLINGS
from echowell.engine.request import Noise, Request, Result
from echowell.runtime import threads

# A group's step takes as long as a step of this share of its sequences would on their own; more with runs.
GROUP_SHARE, GROUP_SHARE_WITH_RUNS = 0.35, 0.7
# A group whose state is larger than this outgrows the cache, and with runs it then gains nothing.
CACHED_BYTES = 2**19
# Fewer units times steps than this are done before threads could be started.
THREADED_SIZE = 2**17
# Up to this many channels, multiplying by the input weights inside the kernel beats BLAS.
NARROW_CHANNELS = 32
# The table holds the drives of the commonest tokens that fit in this.
TABLE_BYTES = 2**28
# Units times lanes times steps in a chunk. It bounds the drives in memory and the wait after Ctrl-C.
CHUNK_SIZE = 2**22


class Group(NamedTuple):
    sequences: Integers
    """Longest first, and no more than there are lanes."""
    lanes: int
    cost: int
    """The time that the group takes, in steps of a sequence on its own."""


def form_groups(lengths: Integers, network: Network) -> list[Group]:
    """Group sequences of like length, costliest first. Each runs alone if lanes or cores would idle."""
    order, lanes = np.argsort(-lengths, kind="stable"), full_lanes(network.dtype)
    share = GROUP_SHARE_WITH_RUNS if network.units * VECTOR_BYTES <= CACHED_BYTES else 1
    step_cost = round(lanes * (share if network.has_runs else GROUP_SHARE))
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


def lay_out(network: Network, groups: list[Group], fuse_inputs: bool) -> dict[int, Weights]:
    """The weights, for each number of lanes that a group has."""
    return {lanes: Weights.of(network, lanes, fuse_inputs) for lanes in {group.lanes for group in groups}}


def run_groups(groups: list[Group], units: int, work: Callable[[Group], Iterator[None]]) -> None:
    threads.work_through(groups, work, parallel=units * sum(group.cost for group in groups) >= THREADED_SIZE)


class Feeder:
    """Supplies the drive W_in u.

    The kernel multiplies narrow inputs as it goes. BLAS multiplies wide inputs: once, into a table, for rows
    that several steps share, and otherwise chunk by chunk.
    """

    def __init__(self, network: Network, batch: Batch, noise: Noise | None) -> None:
        self.network, self.batch, self.noise = network, batch, noise
        self.narrow = noise is None and batch.channels <= NARROW_CHANNELS
        # Whether the table serves every step. If not, `rows` is -1 for the others.
        self.complete = noise is None
        nothing = np.empty((0, network.units), network.dtype)
        rows: Integers = np.empty(0, np.int64)
        if self.narrow:
            table = plain(checks.narrowed("the inputs", batch.values, network.dtype), network.dtype)
            rows = rows if batch.ids is None else plain(batch.ids, np.int64)
        elif noise is None and batch.ids is not None:
            most = TABLE_BYTES // nothing.itemsize // network.units
            tokens, rows = _commonest(batch.ids, len(batch.values), most)
            table, self.complete = self._drives(batch.values[tokens]), bool(rows.min() >= 0)
        elif noise is None and batch.steps * network.units <= CHUNK_SIZE:
            table = self._drives(batch.values)
        else:
            table, self.complete = nothing, False
        self.feed = Feed(table, nothing, rows)

    def chunks(self, plan: Integers) -> Iterator[tuple[Feed, int, int]]:
        """A group's feed for each chunk, with its start and stop. It sets the plan's `FEED` row."""
        longest, stride = int(plan[LENGTH, 0]), max(1, CHUNK_SIZE // (self.network.units * plan.shape[1]))
        sequences = plan[SEQUENCE, plan[LENGTH] > 0].tolist() if self.noise else []
        generators = [self.noise.generator(sequence) for sequence in sequences if self.noise]
        plan[FEED] = plan[START]
        for begin in range(0, longest, stride):
            end = min(begin + stride, longest)
            yield self.feed if self.complete else self._fresh(plan, begin, end, generators), begin, end

    def _fresh(self, plan: Integers, begin: int, end: int, generators: list[np.random.Generator]) -> Feed:
        counts = np.clip(plan[LENGTH] - begin, 0, end - begin)
        firsts = np.cumsum(counts) - counts
        plan[FEED] = firsts - begin
        steps = np.repeat(plan[START] - plan[FEED], counts) + np.arange(counts.sum())
        rows = self.feed.rows[steps] if len(self.feed.rows) else np.full(len(steps), -1)
        missing = np.flatnonzero(rows < 0)
        rows[missing] = ~np.arange(len(missing))
        fresh = self._drives(self.batch.values[self.batch.rows(steps[missing])])
        for generator, first, count in zip(generators, firsts, counts, strict=False):
            assert self.noise is not None
            fresh[first : first + count] += self.noise.draw(generator, count)
        return Feed(self.feed.table, fresh, rows)

    def _drives(self, inputs: Floats) -> Floats:
        inputs = checks.narrowed("the inputs", inputs, self.network.dtype)
        with np.errstate(over="ignore", invalid="ignore"):  # An overflow is reported once, by `engine.run`.
            return plain(inputs @ self.network.input_weights.T, self.network.dtype)


def _commonest(ids: Integers, vocabulary: int, most: int) -> tuple[Integers, Integers]:
    """The `most` commonest ids, and for each step the place of its id among them, or -1."""
    if vocabulary > len(ids):
        tokens, ids = np.unique(ids, return_inverse=True)
    else:
        tokens = np.arange(vocabulary)
    counts = np.bincount(ids.astype(np.int64, copy=False))
    chosen = np.flatnonzero(counts)
    if len(chosen) > most:
        chosen = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts > 1))]
    places = np.full(len(counts), -1)
    places[chosen] = np.arange(len(chosen))
    return tokens[chosen], places[ids]


def run_uncut(network: Network, batch: Batch, request: Request) -> Result:
    dtype, units, lengths = network.dtype, network.units, batch.lengths
    groups, feeder = form_groups(lengths, network), Feeder(network, batch, request.noise)
    running = [name for name in RUNNING if name in request.pooling]
    sink = _sink(network, len(batch), request, running)
    layouts = lay_out(network, groups, feeder.narrow)
    by_unit = np.empty((0, units)) if request.readout is None else request.readout.T
    readouts = {lanes: weights.placed(by_unit) for lanes, weights in layouts.items()}

    def advance_group(group: Group) -> Iterator[None]:
        sequences, weights, count = group.sequences, layouts[group.lanes], len(group.sequences)
        memory = Memory.of(weights, len(running), len(by_unit))
        if request.state is not None:
            memory.state[:, :count] = weights.placed(request.state[sequences]).T
        if "max" in running:
            memory.pools.reshape(len(running), -1)[running.index("max")] = -np.inf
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
