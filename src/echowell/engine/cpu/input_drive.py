"""Where the drive W_in u comes from.

Narrow inputs are multiplied by the kernel as it goes. Wide ones are multiplied by BLAS: once, into a table,
for rows that several steps share; and otherwise chunk by chunk, when their turn comes.
"""

from collections.abc import Iterator

import numpy as np

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.cpu.kernel import FEED, LENGTH, SEQUENCE, START, Feed
from echowell.engine.cpu.layout import plain
from echowell.engine.network import Network
from echowell.engine.request import Noise

# Up to this many channels, multiplying by the input weights inside the kernel beats BLAS.
NARROW_CHANNELS = 32
# The table holds the drives of the commonest tokens that fit in this.
TABLE_BYTES = 2**28
# Units times lanes times steps in a chunk. It bounds the drives in memory and the wait after Ctrl-C.
CHUNK_SIZE = 2**22


class Feeder:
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
            tokens, rows = _commonest(
                batch.ids, len(batch.values), TABLE_BYTES // nothing.itemsize // network.units
            )
            table, self.complete = self._drives(batch.values[tokens]), bool(rows.min() >= 0)
        elif noise is None and batch.steps * network.units <= CHUNK_SIZE:
            table = self._drives(batch.values)
        else:
            table, self.complete = nothing, False
        self.feed = Feed(table, nothing, rows)

    def chunks(self, plan: Integers) -> Iterator[tuple[Feed, int, int]]:
        """A group's feed for each stretch of time, with the stretch. This sets the plan's `FEED` row."""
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
    """At most this many of the ids in use, and for each step its id's place among them, or -1."""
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
