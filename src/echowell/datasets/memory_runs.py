"""How one run of each long short-term memory task is made, as defined in Jaeger (2012).

The report counts steps from 1, and so do the times here. Each function returns a run's input and its
target. An input of whole numbers names the one channel that is 1 at each step.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from echowell.arrays import Array, Floats

Run = tuple[Array, Floats]
ORDER_DISTRACTORS = 4
PERMUTATION_SYMBOLS = 100


def _between(generator: Generator, low_tenths: int, high_tenths: int) -> int:
    """A whole number from a real interval. Its ends come in tenths, because 0.1 * 30 is more than 3."""
    return int(generator.integers(-(-low_tenths // 10), high_tenths // 10, endpoint=True))


def marked_pair(
    generator: Generator, length: int, combine: Callable[[float, float], float], binary: bool
) -> Run:
    """Two values of a random stream are marked on a second channel, and combined at the end."""
    steps = _between(generator, 10 * length, 11 * length)
    first, second = _between(generator, 10, length), _between(generator, steps + 10, 5 * steps)
    inputs = np.zeros((steps, 2))
    inputs[:, 0] = generator.integers(2, size=steps) if binary else generator.random(steps)
    inputs[[first - 1, second - 1], 1] = 1
    return inputs, np.array([combine(inputs[first - 1, 0], inputs[second - 1, 0])], float)


def temporal_order(generator: Generator, length: int, windows: tuple[int, ...]) -> Run:
    """A or B comes once in each of these tenths of the run. The target's channels are AA, AB, BA, BB."""
    symbols = generator.integers(ORDER_DISTRACTORS, size=length)
    order, previous = 0, 0
    for tenth in windows:
        time = _between(generator, max(tenth * length, 10 * previous + 1), (tenth + 1) * length)
        event = int(generator.integers(2))
        symbols[time - 1] = ORDER_DISTRACTORS + event
        order, previous = 2 * order + event, time
    return symbols, np.eye(2 ** len(windows))[order]


def permutation(generator: Generator, length: int) -> Run:
    """The first symbol is one of two, the rest are any of the others, and the target is the first."""
    symbols = generator.integers(2, PERMUTATION_SYMBOLS, size=length)
    symbols[0] = generator.integers(2)
    return symbols, (np.arange(PERMUTATION_SYMBOLS) == symbols[0]).astype(float)


def recall(pattern: Array, alphabet: int, length: int) -> Run:
    """A pattern, a wait, a cue `length` steps after the pattern's end, and then the pattern as the target."""
    distractor, cue, size = alphabet, alphabet + 1, len(pattern)
    symbols = np.full(length + 2 * size, distractor)
    expected = symbols.copy()
    symbols[:size] = expected[-size:] = pattern
    symbols[size + length - 1] = cue
    return symbols, np.eye(alphabet + 2)[expected]
