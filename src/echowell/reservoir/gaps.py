"""Missing values in whole sequences: NaN at the end is padding, and NaN before that is filled."""

from collections.abc import Iterable

import numpy as np

from echowell.arrays import Floats
from echowell.errors import EchowellError, warn


def without_gaps(names: Iterable[str], sequences: Iterable[Floats]) -> list[Floats]:
    """Each sequence without its padding, and with straight lines across its gaps. There is one warning.

    Infinity and wrong shapes are left for the caller to refuse. Raises `EchowellError` for a sequence, or a
    channel of one, that has no values.
    """
    whole, filled = [], []
    for name, sequence in zip(names, sequences, strict=True):
        if sequence.ndim in (1, 2) and np.isnan(sequence).any() and not np.isinf(sequence).any():
            sequence = _unpadded(name, sequence.reshape(len(sequence), -1))
            if np.isnan(sequence).any():
                filled.append(name)
                sequence = np.column_stack([_filled(channel) for channel in sequence.T])
        whole.append(sequence)
    if filled:
        others = f" and {len(filled) - 1:,} more" if filled[1:] else ""
        warn(f"NaN in {filled[0]}{others} was filled in with straight lines between the known values")
    return whole


def _unpadded(name: str, sequence: Floats) -> Floats:
    known = ~np.isnan(sequence)
    if not known.any():
        raise EchowellError(f"{name} has no values, only NaN: leave it out")
    for channel in np.flatnonzero(~known.any(axis=0)):
        raise EchowellError(
            f"{name} has only NaN in channel {channel}: fill it in, or leave the sequence out"
        )
    return sequence[: np.flatnonzero(known.any(axis=1))[-1] + 1]


def _filled(channel: Floats) -> Floats:
    known = np.flatnonzero(~np.isnan(channel))
    return np.asarray(np.interp(np.arange(len(channel)), known, channel[known]))
