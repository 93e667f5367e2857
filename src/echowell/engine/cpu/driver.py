"""Runs a batch through the kernel: in groups across threads, and in chunks along time."""

from collections.abc import Iterator

import numpy as np

from echowell import checks, threads
from echowell.arrays import Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.cpu.groups import Group, form_groups
from echowell.engine.cpu.kernel import Chunk, Sink, advance
from echowell.engine.cpu.layout import Memory, Weights, plain, width_of
from echowell.engine.cpu.step import RUNNING
from echowell.engine.network import Network
from echowell.engine.request import Request, Result

# Up to this many channels, multiplying by the input weights inside the kernel beats BLAS.
NARROW_CHANNELS = 32
# The drives of a table of tokens are computed once, if they fit in this.
TABLE_BYTES = 2**28
# Units times lanes times steps in a chunk. It bounds the drives in memory and the wait after Ctrl-C.
CHUNK_SIZE = 2**22


def run(network: Network, batch: Batch, request: Request) -> Result:
    """`engine.run` without its checks, which must have been made."""
    job = _Job(network, batch, request)
    threads.work_through(form_groups(job.lengths, network.dtype.itemsize), job.advance_group)
    return job.result()


class _Job:
    def __init__(self, network: Network, batch: Batch, request: Request) -> None:
        self.network, self.batch, self.request, self.lengths = network, batch, request, batch.lengths
        dtype, units = network.dtype, network.units

        # The drive has three sources: narrow inputs that the kernel multiplies as it goes, a table
        # multiplied here, or neither, in which case each chunk is multiplied when its turn comes.
        narrow = request.noise is None and batch.channels <= NARROW_CHANNELS
        self.weights = Weights.of(network, fuse_inputs=narrow)
        table_rows = min(batch.steps, TABLE_BYTES // (units * dtype.itemsize))
        self.source: Floats | None = None
        if narrow:
            self.source = plain(checks.narrowed("the inputs", batch.values, dtype), dtype)
        elif request.noise is None and batch.ids is not None and len(batch.values) <= table_rows:
            self.source = self._drives(batch.values)

        self.running = [name for name in RUNNING if name in request.pooling]
        keep = np.zeros(0, bool) if request.keep is None else request.keep
        self.destinations = np.where(keep, np.cumsum(keep) - 1, -1)
        readout = np.empty((0, units)) if request.readout is None else request.readout.T
        self.sink = Sink(
            state=np.empty((len(batch), units), dtype),
            pools=np.empty((len(self.running), len(batch), units), dtype),
            pool_slots=np.array(
                [self.running.index(name) if name in self.running else -1 for name in RUNNING]
            ),
            kept=np.empty((np.count_nonzero(keep), len(readout) or units), dtype),
            readout=plain(readout, dtype),
        )

    def _drives(self, inputs: Floats) -> Floats:
        inputs = checks.narrowed("the inputs", inputs, self.network.dtype)
        with np.errstate(over="ignore", invalid="ignore"):  # An overflow is reported once, by `engine.run`.
            return inputs @ self.network.input_weights.T

    def advance_group(self, group: Group) -> Iterator[None]:
        sequences, lanes = group
        memory = Memory.of(self.weights, lanes, len(self.running), len(self.sink.readout))
        if self.request.state is not None:
            memory.state[:, : len(sequences)] = self.request.state[sequences].T
        if "max" in self.running:
            memory.pools[self.running.index("max")] = -np.inf
        width = width_of(lanes, self.network.dtype)
        for chunk in self._chunks(group):
            advance(width, self.weights, memory, chunk, self.sink)
            yield

    def _chunks(self, group: Group) -> Iterator[Chunk]:
        sequences, lanes = group
        starts, lengths = self.batch.offsets[sequences], self.lengths[sequences]
        noise = self.request.noise
        generators = [] if noise is None else [noise.generator(int(sequence)) for sequence in sequences]
        stride = max(1, CHUNK_SIZE // (self.network.units * lanes))
        for begin in range(0, lengths[0], stride):
            times = np.arange(begin, min(begin + stride, lengths[0]))[:, None]
            live = times < lengths
            steps = starts + np.minimum(times, lengths - 1)
            rows = np.zeros((len(times), lanes), np.int64)
            if self.source is not None:
                source = self.source
                rows[:, : len(sequences)] = self.batch.rows(steps)
            else:
                source = self._drives(self.batch.values[self.batch.rows(steps[live])])
                rows[:, : len(sequences)][live] = np.arange(len(source))
                for lane, generator in enumerate(generators):
                    assert noise is not None
                    own = rows[live[:, lane], lane]
                    source[own] += noise.draw(generator, len(own))
            yield Chunk(source, rows, self._destinations(steps, live), sequences, lengths - 1 - begin)

    def _destinations(self, steps: Integers, live: np.ndarray) -> Integers:
        if self.request.keep is None:
            return steps[:0]
        return np.where(live, self.destinations[steps], -1)

    def result(self) -> Result:
        state, lengths = self.sink.state, self.lengths[:, None].astype(self.network.dtype)
        pools = {"last": state}
        for name, total in zip(self.running, self.sink.pools, strict=True):
            pools[name] = total if name == "max" else total / lengths
        pooled = np.hstack([state[:, :0], *(pools[name] for name in self.request.pooling)])
        return Result(state, pooled, self.sink.kept)
