"""From the forms in which users hold sequences to a checked batch."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from echowell import checks
from echowell.arrays import Floats
from echowell.engine import Batch
from echowell.errors import EchowellError, warn

MOST_CHANNELS_A_STEP = 4


def as_sequence(name: str, value: Any, channels: int | None = None, *, gaps: bool = False) -> Floats:
    """One sequence, as (time, channels). A 1-D array is one channel. Only with `gaps` may it hold NaN."""
    sequence = checks.numeric(name, value) if gaps else checks.finite(name, value)
    if gaps and np.isinf(sequence).any():
        checks.finite(name, np.where(np.isnan(sequence), 0, sequence))
    sequence = with_channels(name, sequence)
    if channels is not None and sequence.shape[1] != channels:
        raise wrong_channels(name, sequence, channels)
    return sequence


def with_channels(name: str, values: Floats) -> Floats:
    """The values as (time, channels). Raises `EchowellError` for more axes, or for no values."""
    if values.ndim not in (1, 2):
        raise EchowellError(f"{name} must be (time, channels) or (time,); got shape {values.shape}")
    if values.size == 0:
        raise EchowellError(f"{name} is empty: give it at least one step, or leave it out")
    return values[:, None] if values.ndim == 1 else values


def wrong_channels(name: str, values: Floats, expected: int) -> EchowellError:
    return EchowellError(
        f"{name} has {values.shape[1]} channels where {expected} are expected: "
        f"pass it as (time, {expected}), not {values.shape}"
    )


def as_batch(sequences: Any, channels: int | None = None, *, gaps: bool = False) -> Batch:
    """A batch from a list of sequences, a 3-D array, or a 2-D array or table of one-channel cases.

    NaN is refused, unless `gaps` are allowed: see `without_gaps`.
    """
    sequences = checks.plain(sequences)
    if isinstance(sequences, str | bytes) or not np.iterable(sequences):
        raise checks.refuse("sequences", sequences, "a list of sequences, or a 2-D or 3-D array")
    cases = checks.numeric("sequences", sequences) if getattr(sequences, "ndim", 1) > 1 else list(sequences)
    if len(cases) == 0:
        raise EchowellError("sequences is empty: pass at least one sequence")
    if np.isscalar(cases[0]):
        raise EchowellError("sequences must be a batch of them: for one sequence, pass [sequence]")

    is_whole = isinstance(cases, np.ndarray) and np.isfinite(cases).all()
    if gaps and not is_whole:
        names = [f"sequences[{index}]" for index in range(len(cases))]
        cases = without_gaps(names, map(checks.numeric, names, cases))

    first = as_sequence("sequences[0]", cases[0], channels)
    if isinstance(cases, np.ndarray) and is_whole:
        return Batch.of_lengths(cases.reshape(-1, first.shape[1]), np.full(len(cases), len(first)))
    if all(_is_like(case, first) for case in cases):  # One check of them all is far quicker than one of each.
        batch = Batch.of([case.reshape(len(case), -1) for case in cases])
        if np.isfinite(batch.values).all():
            return batch
    return Batch.of([as_sequence(f"sequences[{at}]", case, first.shape[1]) for at, case in enumerate(cases)])


def note_columns(estimator: Any, sequences: Any) -> None:
    """Set scikit-learn's `n_features_in_` if the cases came as one table. Other batches have none."""
    vars(estimator).pop("n_features_in_", None)
    shape: tuple[int, ...] = getattr(checks.plain(sequences), "shape", ())
    if len(shape) == 2:
        estimator.n_features_in_ = shape[1]


def _is_like(case: Any, sequence: Floats) -> bool:
    if type(case) is not np.ndarray or case.dtype != sequence.dtype or case.ndim == 0 or case.size == 0:
        return False
    return (case.shape[1:] or (1,)) == sequence.shape[1:]


def check_order(X: Any) -> None:
    """Refuse a 3-D array that is likelier to be (cases, channels, steps). A list states its order."""
    if isinstance(X, np.ndarray) and X.ndim == 3 and X.shape[2] > MOST_CHANNELS_A_STEP * X.shape[1]:
        raise EchowellError(
            f"an array of shape {X.shape} has far more channels than steps. If it is (cases, channels, "
            "steps), as in aeon, pass X.swapaxes(1, 2); if it is (cases, steps, channels), pass list(X)"
        )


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
                sequence = interpolated(np.array(sequence, float, order="C"))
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


def interpolated(values: Floats) -> Floats:
    """Close the gaps in (steps, channels) with straight lines, in place. An empty channel becomes 0."""
    steps = np.arange(len(values))
    for channel in np.flatnonzero(np.isnan(values).any(axis=0)):
        known = ~np.isnan(values[:, channel])
        values[:, channel] = np.interp(steps, steps[known], values[known, channel]) if known.any() else 0
    return values
