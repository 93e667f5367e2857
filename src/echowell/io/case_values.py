"""From the cells of time-series cases to arrays: padding is trimmed and missing values are filled."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from echowell.io.numbers import LARGEST, is_missing
from echowell.io.source import Source, quote


class WrittenCase(NamedTuple):
    """One line of a file: the cells of each channel, and the label or target, if any."""

    line: int
    channels: list[list[str]]
    answer: str


def read_sequences(source: Source, cases: list[WrittenCase]) -> list[NDArray[np.float64]]:
    """Each case as (time, channels), with finite values only."""
    sequences, filled = [], []
    for case in cases:
        if len(case.channels) != len(cases[0].channels):
            raise source.error(
                f"{len(case.channels)} channels, where line {cases[0].line} has {len(cases[0].channels)}. "
                "Give every case the same channels, separated by colons.",
                case.line,
            )
        sequence = _unpadded(source, case)
        if np.isnan(sequence).any():
            filled.append(case.line)
            steps = np.arange(len(sequence))
            for channel in sequence.T:
                known = ~np.isnan(channel)
                channel[:] = np.interp(steps, steps[known], channel[known])
        sequences.append(sequence)
    source.warn("missing values were interpolated linearly", filled)
    return sequences


def _unpadded(source: Source, case: WrittenCase) -> NDArray[np.float64]:
    """The case as (time, channels), less the steps at its end at which no channel has a value."""
    lengths = sorted({len(channel) for channel in case.channels})
    if len(lengths) > 1:
        raise source.error(
            f"the channels have from {lengths[0]} to {lengths[-1]} values. Pad the short ones with '?'.",
            case.line,
        )
    sequence = np.column_stack(
        [[read_value(source, case.line, cell) for cell in cells] for cells in case.channels]
    )
    known = ~np.isnan(sequence)
    if not known.any(axis=0).all():
        raise source.error(
            f"{quote(source.lines[case.line - 1])} has a channel with no values. Delete the line.", case.line
        )
    return sequence[: np.flatnonzero(known.any(axis=1))[-1] + 1]


def read_value(source: Source, line: int, cell: str) -> float:
    """A plain number, or NaN for a missing one."""
    try:
        value = float(cell)
    except ValueError:
        value = math.nan if is_missing(cell.strip()) else math.inf
    if abs(value) > LARGEST:
        raise source.error(
            f"{quote(cell)} is not a finite number. Write numbers like -1234.5, and '?' for a missing one.",
            line,
        )
    return value
