"""The eight long short-term memory tasks of Jaeger (2012), with their criteria of success.

The report counts steps from 1, and so do the times here. A run is an input and its target. An input of whole
numbers names the one channel that is 1 at each step.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from echowell import checks
from echowell.arrays import Array, Booleans, Floats
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.runtime import limits

SHORTEST, LONGEST = 10, 10**9
REAL_TOLERANCE, BINARY_TOLERANCE = 0.04, 0.5
# A trial succeeds if no more than this share of its runs fail.
ALLOWED_FAILURES = 0.01
BLOCK_STEPS = 2**21
# A block is a multiple of this, so that it fills the engine's lanes.
BLOCK_RUNS = 32
ORDER_DISTRACTORS, PERMUTATION_SYMBOLS = 4, 100

Run = tuple[Array, Floats]
Runs = tuple[Batch, Floats]


def _between(generator: Generator, low_tenths: int, high_tenths: int) -> int:
    """A whole number from a real interval. Its ends come in tenths, because 0.1 * 30 is more than 3."""
    return int(generator.integers(-(-low_tenths // 10), high_tenths // 10, endpoint=True))


def _marked_pair(generator: Generator, length: int, _: int, combine: Any, binary: bool = False) -> Run:
    """Two values of a random stream are marked on a second channel, and combined at the end."""
    steps = _between(generator, 10 * length, 11 * length)
    first, second = _between(generator, 10, length), _between(generator, steps + 10, 5 * steps)
    inputs = np.zeros((steps, 2))
    inputs[:, 0] = generator.integers(2, size=steps) if binary else generator.random(steps)
    inputs[[first - 1, second - 1], 1] = 1
    return inputs, np.array([combine(inputs[first - 1, 0], inputs[second - 1, 0])], float)


def _temporal_order(generator: Generator, length: int, _: int, windows: tuple[int, ...]) -> Run:
    """A or B comes once in each of these tenths of the run. The target's channels are AA, AB, BA, BB."""
    symbols = generator.integers(ORDER_DISTRACTORS, size=length)
    order, previous = 0, 0
    for tenth in windows:
        time = _between(generator, max(tenth * length, 10 * previous + 1), (tenth + 1) * length)
        event = int(generator.integers(2))
        symbols[time - 1] = ORDER_DISTRACTORS + event
        order, previous = 2 * order + event, time
    return symbols, np.eye(2 ** len(windows))[order]


def _permutation(generator: Generator, length: int, _: int) -> Run:
    """The first symbol is one of two, the rest are any of the others, and the target is the first."""
    symbols = generator.integers(2, PERMUTATION_SYMBOLS, size=length)
    symbols[0] = generator.integers(2)
    return symbols, (np.arange(PERMUTATION_SYMBOLS) == symbols[0]).astype(float)


def _recall(pattern: Array, alphabet: int, length: int) -> Run:
    """A pattern, a wait, a cue `length` steps after the pattern's end, and then the pattern as the target."""
    distractor, cue, size = alphabet, alphabet + 1, len(pattern)
    symbols = np.full(length + 2 * size, distractor)
    expected = symbols.copy()
    symbols[:size] = expected[-size:] = pattern
    symbols[size + length - 1] = cue
    return symbols, np.eye(alphabet + 2)[expected]


def _five_bits(_: Generator, length: int, index: int) -> Run:
    return _recall(index >> np.arange(4, -1, -1) & 1, 2, length)


def _twenty_bits(generator: Generator, length: int, _: int) -> Run:
    return _recall(generator.integers(5, size=10), 5, length)


class _Definition(NamedTuple):
    make: Callable[[Generator, int, int], Run]
    """Makes a run from a generator, the length and the run's index."""
    channels: int
    outputs: int
    tolerance: float = BINARY_TOLERANCE
    pattern_steps: int = 0


_DEFINITIONS = {
    "addition": _Definition(partial(_marked_pair, combine=lambda a, b: (a + b) / 2), 2, 1, REAL_TOLERANCE),
    "multiplication": _Definition(partial(_marked_pair, combine=operator.mul), 2, 1, REAL_TOLERANCE),
    "xor": _Definition(partial(_marked_pair, combine=operator.ne, binary=True), 2, 1),
    "order2": _Definition(partial(_temporal_order, windows=(1, 5)), 6, 4),
    "order3": _Definition(partial(_temporal_order, windows=(1, 3, 6)), 6, 8),
    "permutation": _Definition(_permutation, 100, 100),
    "memory5": _Definition(_five_bits, 4, 4, pattern_steps=5),
    "memory20": _Definition(_twenty_bits, 7, 7, pattern_steps=10),
}
MEMORY_TASKS = tuple(_DEFINITIONS)


def _defined(field: str) -> Any:
    return property(lambda task: getattr(_DEFINITIONS[task.name], field))


@dataclass(frozen=True)
class MemoryTask:
    """One of `MEMORY_TASKS` at a length, which is the report's T0 or T.

    A run's input is (time, channels). Its target is (outputs,), due at the last step; or, for
    "memory5" and "memory20", (time, outputs). Any 32 runs in a row of "memory5" are its 32 patterns.
    """

    name: str
    length: int

    channels = _defined("channels")
    outputs = _defined("outputs")
    tolerance = _defined("tolerance")
    """The absolute error at which a run fails."""
    pattern_steps = _defined("pattern_steps")
    """The length of the pattern to recall; 0 if the task has a target only at the last step."""

    def __post_init__(self) -> None:
        checks.choice("name", self.name, MEMORY_TASKS)
        checks.whole("length", self.length, least=SHORTEST, most=LONGEST)

    def generate(self, runs: int, random_state: Any = None) -> tuple[list[Floats], Floats]:
        """A list of inputs, and their targets in one array."""
        return next(self.blocks(runs, random_state, block_runs=runs))

    def blocks(
        self, runs: int, random_state: Any = None, *, block_runs: int | None = None
    ) -> Iterator[tuple[list[Floats], Floats]]:
        """The same runs as `generate` gives, a block at a time, for lengths that would not fit in memory."""
        if block_runs is None:
            block_runs = max(1, BLOCK_STEPS // (self.length * self.channels))
        runs, block_runs = checks.whole("runs", runs), checks.whole("block_runs", block_runs)
        batches = self._batches(runs, checks.seed(random_state), block_runs, self.channels)
        return ((batch.sequences(), targets) for batch, targets in batches)

    def successes(self, outputs: ArrayLike, targets: ArrayLike, criterion: str = "threshold") -> Booleans:
        """Whether each run succeeded. A trial succeeds if at least 99% of its runs do.

        By "threshold", every error must be within the tolerance. By "argmax", for binary targets, the
        largest output must be on the target's channel at every step; for a single binary output,
        and for real targets, that is the threshold again.
        """
        given, wanted = checks.numeric("outputs", outputs), checks.finite("targets", targets)
        run_shape = (self.length + 2 * self.pattern_steps,) * bool(self.pattern_steps) + (self.outputs,)
        if not (wanted.ndim and wanted.size and (wanted.shape[1:] or (1,)) == run_shape):
            raise EchowellError(
                f"targets must have shape (runs, {', '.join(map(str, run_shape))}), as they come from "
                f"generate; got {wanted.shape}"
            )
        if given.shape != wanted.shape and (*given.shape, 1) != wanted.shape:
            raise EchowellError(f"outputs must have the targets' shape, {wanted.shape}; got {given.shape}")
        given = given.reshape(wanted.shape)
        if checks.choice("criterion", criterion, ("threshold", "argmax")) == "argmax" and self.outputs > 1:
            right = (given.argmax(axis=-1) == wanted.argmax(axis=-1)) & np.isfinite(given).all(axis=-1)
        else:
            within = np.less if self.tolerance == BINARY_TOLERANCE else np.less_equal
            right = within(np.abs(given - wanted), self.tolerance)
        return np.asarray(right.reshape(len(wanted), -1).all(axis=1))

    def _batches(self, runs: int, seed: int, block: int = 0, width: int = 1) -> Iterator[Runs]:
        """Blocks as the engine takes them, with symbols as ids. The caller keeps `width` values a step."""
        block = min(runs, block or BLOCK_RUNS * max(1, BLOCK_STEPS // (self.length * BLOCK_RUNS)))
        size = 8 * block * self.length * (1 + width)  # A step is held as it is drawn, and in the block.
        purpose = f"a block of {block:,} run(s) of length {self.length:,}"
        limits.require_memory(size, purpose, "lower the length, or use smaller blocks")
        return (self._batch(range(runs)[start : start + block], seed) for start in range(0, runs, block))

    def _batch(self, indices: Iterable[int], seed: int) -> Runs:
        # A generator for each run, so that the size of the blocks makes no difference.
        make = _DEFINITIONS[self.name].make
        runs = [make(np.random.default_rng([seed, index]), self.length, index) for index in indices]
        batch = Batch.of([inputs for inputs, _ in runs])
        if batch.values.ndim == 1:
            batch = Batch(np.eye(self.channels), batch.offsets, ids=batch.values.astype(np.int64, copy=False))
        return batch, np.array([targets for _, targets in runs])
