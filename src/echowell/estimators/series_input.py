"""For estimators that work step by step: reading one series or many, and sweeping a reservoir over them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from echowell import checks, engine
from echowell.arrays import Floats, Integers
from echowell.engine import Batch, Request
from echowell.errors import EchowellError
from echowell.estimators.channel_names import Names, agreed_names
from echowell.reservoir.inputs import as_sequence
from echowell.reservoir.stack import Stack

# States are held for only this many units times steps at once.
BLOCK_SIZE = 2**23
BLOCK_SERIES = 64
FEW_CHANNELS = 16


def holds_many(series: Any) -> bool:
    """An array is one series; a list of arrays, or a 3-D array, is many."""
    if isinstance(series, list | tuple):
        return any(getattr(item, "ndim", 0) > 0 for item in series)
    return getattr(series, "ndim", 0) == 3


def by_channel(values: Floats) -> Floats:
    """A few channels, each in one run of memory: NumPy then sums and scales them ten times as fast."""
    return np.asfortranarray(values) if values.shape[1] <= FEW_CHANNELS else values


def as_series(name: str, series: Any, channels: int | None = None) -> Batch:
    if series is None:
        raise checks.refuse(name, series, "an array with a row for each step, or a list of such arrays")
    if not holds_many(series):
        values = as_sequence(name, series, channels)
        return Batch.of_lengths(values, [len(values)])
    if len(series) == 0:
        raise EchowellError(f"{name} is empty: pass at least one series")
    channels = as_sequence(f"{name}[0]", series[0], channels).shape[1]
    return Batch.of([as_sequence(f"{name}[{index}]", each, channels) for index, each in enumerate(series)])


def series_names(name: str, series: Any, expected: Names = None) -> Names:
    return agreed_names(name, series if holds_many(series) else [series], expected)


def is_flat(series: Any) -> bool:
    """Whether the series came without an axis for channels."""
    return np.ndim(series[0] if holds_many(series) else series) == 1


def sweep(
    stack: Stack, batch: Batch, *, noisy: bool = False, state: Floats | None = None, other_columns: int = 0
) -> Iterator[tuple[Integers, Floats]]:
    """Every step, as its place in the batch, with its state, a bounded block at a time.

    With no reservoir, states have no columns. `other_columns` is how many the caller will put beside them.
    """
    block_steps = max(BLOCK_SERIES, BLOCK_SIZE // (stack.units + other_columns + batch.channels))
    by_length = np.argsort(-batch.lengths, kind="stable")
    for first in range(0, len(batch), BLOCK_SERIES):
        members = by_length[first : first + BLOCK_SERIES]
        starts, ends = batch.offsets[members], batch.offsets[members + 1]
        carried = None if state is None else state[members]
        while len(starts):
            lengths = np.minimum(ends - starts, block_steps // len(starts))
            steps = np.concatenate(
                [np.arange(start, start + length) for start, length in zip(starts, lengths, strict=True)]
            )
            unfinished = starts + lengths < ends
            if stack.layers:
                noise = stack.noise(int(steps[0])) if noisy else None
                request = Request(keep=np.ones(len(steps), bool), state=carried, noise=noise)
                result = engine.run(stack.network, Batch.of_lengths(batch.values[steps], lengths), request)
                carried = result.state[unfinished]
                yield steps, result.kept
                del result
            else:
                yield steps, np.empty((len(steps), 0))
            starts, ends = (starts + lengths)[unfinished], ends[unfinished]
