"""What normal running is, before the heads learn it: without its incidents, and with its drift and week."""

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from echowell.arrays import Booleans, Floats
from echowell.engine.filters import RECENT, leaky_average
from echowell.errors import tell
from echowell.signals.anomalies.kernel import WEEK
from echowell.signals.sensors import gap_lengths

STRETCHES = 10
# The weeks that it takes to learn a usual week.
FEWEST_WEEKS = 3
# Wild readings that last fewer steps are a burst of glitches.
BURST = 12


def without_glitches(values: Floats, share: float) -> Floats:
    """With NaN for readings far from all the others, unless they recur as a way of running."""
    low, high = pd.DataFrame(values).quantile([share, 1 - share]).to_numpy()
    for _ in range(8):  # The range grows to take in whatever lies within its own length of it.
        near = (values >= 2 * low - high) & (values <= 2 * high - low)
        low, high = np.where(near, values, low).min(axis=0), np.where(near, values, high).max(axis=0)
    lengths = gap_lengths(wild := ((values < low) | (values > high)) & (low < high), 0)
    runs, long_runs = (lengths == 1).sum(axis=0), (lengths == BURST).sum(axis=0)
    is_code = pd.DataFrame(values).where(wild).nunique().to_numpy() == 1  # Such as 6553.5, however often.
    wild &= (wild.mean(axis=0) <= share) & (long_runs <= 1) & (is_code | (runs <= 10 + len(values) / 300))
    if wild.any():
        tell(f"Left out {wild.sum():,} reading(s) that are far from all the others in the normal data")
    return np.where(wild, np.nan, values)


def incident(distances: Floats, share: float) -> Booleans:
    """The steps, if any, at which a column of `distances` is far above its peaks in all but two stretches."""
    distances = leaky_average(distances, RECENT, np.zeros(2))
    usual = np.sort([part.max(axis=0) for part in np.array_split(distances, STRETCHES)], axis=0)[-3]
    peaks, is_high = distances.max(axis=0), (distances > 1.2 * usual) & (usual > 0)
    # A milder one counts too, if it is the only one and far beyond how the other stretches vary.
    is_alone = np.array([own.any() and np.ptp(own.nonzero()) <= share * len(own) for own in is_high.T])
    is_far = (peaks > 2 * usual) | is_alone & (peaks > 3 * usual - 2 * np.median(distances, axis=0))
    steps = (is_high & is_far).any(axis=1)
    if is_short := 0 < steps.mean() <= share:
        tell(f"Left out {steps.sum():,} step(s) that are unlike the rest of the normal data")
    return np.asarray(steps & is_short)


def fit_drift(values: Floats) -> Floats:
    """A row for `remove_drift` for each channel. It is 0 unless the level wanders, by moves that add up."""
    steps, smooth = len(values), uniform_filter1d(values, len(values) // STRETCHES, axis=0)
    levels = np.array([part.mean(axis=0) for part in np.array_split(smooth, STRETCHES)])
    moves, middle, spread = np.abs(np.diff(levels, axis=0)), levels.mean(axis=0), levels.std(axis=0)
    wanders = spread**2 > max(0.02, 25 / steps) * values.var(axis=0)
    wanders &= np.square(moves).mean(axis=0) < 1.2 * spread**2
    wanders &= np.median(moves, axis=0) > moves.max(axis=0) / 8  # One step between two levels is no drift.
    timescale, span = max(2 * RECENT, steps / 20), np.ptp(levels, axis=0)
    strays = np.abs(leaky_average(values, RECENT, levels[0]) - leaky_average(values, timescale, levels[0]))
    # A new series may begin within one span of the middle. Any further out, it may have begun in a fault.
    limits = middle - 2 * spread, middle + 2 * spread, strays.max(axis=0), span / steps, timescale
    return np.where(wanders, np.broadcast_arrays(*limits, middle, span, 0, 0), 0).T.copy()


def fit_week(
    values: Floats, clock: Floats, step: float, shortest_slot: int, counted: Booleans
) -> tuple[Floats | None, Floats]:
    """The usual week, if it explains a channel; and the values less what is usual in the other weeks."""
    if not (step < WEEK / 6 and np.ptp(clock) + step >= FEWEST_WEEKS * WEEK):
        return None, values
    count = round(WEEK / max(step, shortest_slot))
    slot = (clock % WEEK * count // WEEK).astype(int)
    folds = ((clock - clock.min()) // WEEK % 5).astype(int)

    def usual(chosen: Booleans) -> Floats:
        medians = pd.DataFrame(values[chosen]).groupby(slot[chosen]).median()
        return np.array(medians.reindex(range(count), fill_value=0))

    levels = values - np.array([usual(counted & (folds != fold)) for fold in range(5)])[folds, slot]
    helps = np.abs(levels).mean(axis=0) < 0.8 * np.abs(values - np.median(values, axis=0)).mean(axis=0)
    return (usual(counted) * helps, np.where(helps, levels, values)) if helps.any() else (None, values)
