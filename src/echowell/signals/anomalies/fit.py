"""Fitting a detector, from top to bottom. `model` describes the heads."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri
from scipy.ndimage import uniform_filter1d

from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.core.scaler import Scaler, per_channel
from echowell.core.settings import ReservoirSetting, draw_stack
from echowell.data.schema import Step
from echowell.engine import Batch
from echowell.engine.cpu.sample import LANES
from echowell.engine.filters import RECENT, leaky_average, remember, remove_drift
from echowell.engine.windows import legendre_steps
from echowell.errors import EchowellError, tell
from echowell.reservoir.inputs import interpolated
from echowell.signals.anomalies import kernel, model, scores
from echowell.signals.cross_fitting import FOLDS, UNUSED, cross_fit, stretches
from echowell.signals.sensors import fit_sensors, gap_lengths, seconds

INPUT_SCALING = 0.3
RESERVOIR = {"spectral_radius": 0.7, "bias_scaling": 0.3}
LONGEST_WASHOUT, FEWEST_STEPS = 30, 20
# Nothing is taken to vary by less than this share of its usual size, or to move on fewer of its steps.
LEAST_SPREAD, LEAST_MOVING = 0.01, 0.1
# For each distance: how far correlations are trusted; the spread of a column that never varied; and, if it is
# averaged, the margin that it needs to raise an alarm.
Kind = tuple[float, float, float | None]
ERRORS, STATES, LEVELS = (0.98, LEAST_SPREAD, None), (0.98, 0.6, 1), (0.9999, LEAST_SPREAD, 1.8)
# The share of normal steps at which a head is 1.
RARE = 0.01
# However low the rate of false alarms, it is an alarm to stay this many times as odd as is rare.
LASTING = 1.2
# Each width of the shapes judges about this many windows, and keeps at most this many of one source.
JUDGED_WINDOWS, KEPT_WINDOWS = 4096, 1024
# A channel needs about this many steps to show half of what is normal for it.
STEPS_PER_CHANNEL = 70
STRETCHES = 10
# The weeks that it takes to learn a usual week.
FEWEST_WEEKS = 3
# Wild readings that last fewer steps are a burst of glitches.
BURST = 12


class Sizes(NamedTuple):
    units: int
    sources: int
    """The shapes are those of this many channels, the smoothest."""
    windows: int
    """Each width keeps at most this many windows of all sources together."""
    slot: int
    """The seconds in the shortest slot of the usual week."""


class Settings(NamedTuple):
    false_alarm_rate: float
    incident_share: float
    reservoir: ReservoirSetting
    ridge: float | None
    seed: int
    sizes: Sizes


PRESETS = {"default": Sizes(100, 16, 4096, 900), "small": Sizes(50, 8, 128, 3600)}


def fit_detector(X: Any, readings: Batch, times: list[Array | None], given: Settings) -> model.AnomalyModel:
    """A detector for the normal `readings` of `X`."""
    rate, share, reservoir, ridge, seed, sizes = given
    channels, gaps = readings.channels, gap_lengths(np.isnan(readings.values), 0)
    readings = replace(readings, values=_without_glitches(readings.values, share))
    # A straight line across a gap disturbs the steps after it less than a held reading does.
    sensors, values = fit_sensors(X, readings, interpolated, mute_constants=False)
    washout = int(np.clip(np.median(values.lengths) // 10, 2, LONGEST_WASHOUT))
    counted = values.times >= washout
    complete = counted & ~np.isnan(readings.values).any(axis=1)
    if complete.sum() >= counted.sum() / 2:  # Filled-in steps are learnt from only if they are the rule.
        counted = complete
    if (steps := counted.sum()) < FEWEST_STEPS:
        raise EchowellError(
            f"X has {steps} steps to learn from, after the first few of each series: give at least "
            f"{FEWEST_STEPS}, and better a few hundred"
        )
    sources = [at for at in np.argsort(sensors.usual_change) if len(np.unique(values.values[:, at])) > 2]
    drift, folds = _fit_drift(values.values[counted]), stretches(np.where(counted, 0, UNUSED))
    for series in values.sequences():
        remove_drift(series, drift, drift[:, -4:].copy())

    changes = Batch.of([sensors.changes(own, None) for own in values.sequences()])
    scaling, following = per_channel(INPUT_SCALING, changes.values), np.roll(changes.values, -1, axis=0)
    stack = draw_stack(reservoir, changes, seed, **RESERVOIR, units=sizes.units, input_scaling=scaling)
    fitted = cross_fit(stack, changes, following, np.ones(values.steps), np.roll(folds, -1), ridge)
    errors = changes.values - np.roll(fitted.held_out, 1, axis=0)
    # A channel that is sampled more slowly holds its value in between, and is judged by the steps that move.
    moving = (changes.values[counted] != 0).mean(axis=0).clip(LEAST_MOVING)
    error_distance, by_error = _fit_distance(errors, folds, channels, ERRORS, 1 / moving)

    magnitudes = np.log(np.abs([changes.values, errors]) + kernel.SMALLEST_SIZE)
    watched = np.hstack([values.values, changes.values, *magnitudes])
    scaler = Scaler(watched[counted].mean(axis=0), watched[counted].std(axis=0).clip(LEAST_SPREAD))
    watched = scaler.apply(watched)
    watched[:, : 2 * channels] = scores.squeezed(watched[:, : 2 * channels])
    of_changes = watched[:, 2 * channels : 3 * channels]
    recent = leaky_average(of_changes, kernel.STATE_TIMESCALE, np.zeros(channels))
    of_changes[1:] *= 1 + (changes.values[1:] == 0) * (recent[:-1] < kernel.STUCK)
    watched[~counted, channels:] = 0
    clipped = values.split(watched.clip(-kernel.LARGEST_SIGNAL, kernel.LARGEST_SIGNAL))
    states = [leaky_average(own, kernel.STATE_TIMESCALE, 0 * own[0]) for own in clipped]
    state_distance, by_state = _fit_distance(np.concatenate(states), folds, channels, STATES)

    times = [own if own is None else own[:length] for own, length in zip(times, values.lengths, strict=True)]
    step = Step.shared(map(Step.of, times))
    clock = np.concatenate(list(map(seconds, times, [step] * len(times), values.lengths)))
    step_seconds = step.size if step and step.is_dated else np.inf
    week, levels = _fit_week(values.values, clock, step_seconds, sizes.slot, counted)
    level_distance, by_level = _fit_distance(levels, folds, channels, LEVELS)
    if (incident := _incident(np.hstack([by_state, by_level]), share)).any():
        without = replace(readings, values=np.where(incident[:, None], np.nan, readings.values))
        return fit_detector(X, without, times, given._replace(incident_share=0))

    shapes, by_shape = _fit_shapes(values, np.array(sources[: sizes.sources], int), counted, sizes)
    heads = values.split(np.column_stack([by_error, by_state, by_level, *by_shape]))
    centred = np.concatenate(list(map(scores.centred_signs, heads)))[counted]
    live = np.concatenate(list(map(_live_signs, heads)))[counted]
    seen = steps / (steps + STEPS_PER_CHANNEL * channels)
    # Among many channels, some shape is always new.
    of_shapes = 3 / np.sqrt(len(shapes.sources)) if shapes else 0
    return model.AnomalyModel(
        *(sensors, stack, fitted.linear, fitted.ridge, washout, scaler, error_distance, state_distance),
        threshold=max(0.5, _limit(live[:, 0], rate * seen)),
        lasting=max(LASTING * max(1, _limit(live[:, 0], RARE * seen)), _limit(live[:, 1], rate * seen)),
        live=_fit_evidence(live, [(1, 100), (1, 1)], (of_shapes, 1), rate * seen),
        centred=_fit_evidence(centred, [(0.25, 4)] * len(scores.SPANS), (1, 2), rate * seen),
        level_distance=level_distance,
        week=week,
        shapes=shapes,
        drift=drift,
        outage=np.maximum(model.OUTAGE, 2 * np.quantile(gaps, 0.75, axis=0)),
        step=step,
    )


def _without_glitches(values: Floats, share: float) -> Floats:
    """With NaN for readings far from all the others, unless they recur as a way of running."""
    low, high = pd.DataFrame(values).quantile([share, 1 - share]).to_numpy()
    for _ in range(8):  # The range grows to take in whatever lies within its own length of it.
        near = (values >= 2 * low - high) & (values <= 2 * high - low)
        low, high = np.where(near, values, low).min(axis=0), np.where(near, values, high).max(axis=0)
    lengths = gap_lengths(wild := (values < low) | (values > high), 0)
    runs, long_runs = (lengths == 1).sum(axis=0), (lengths == BURST).sum(axis=0)
    is_code = pd.DataFrame(values).where(wild).nunique().to_numpy() == 1  # Such as 6553.5, however often.
    wild &= (wild.mean(axis=0) <= share) & (long_runs <= 1) & (is_code | (runs <= 10 + len(values) / 300))
    # A constant channel may have real pulses, such as commands. Only a few, of a huge size, are glitches.
    wild &= (low < high) | ((runs <= 10) & (np.abs(values - low) > 100 * np.maximum(np.abs(low), 1)))
    if wild.any():
        tell(f"Left out {wild.sum():,} reading(s) that are far from all the others in the normal data")
    return np.where(wild, np.nan, values)


def _incident(distances: Floats, share: float) -> Booleans:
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


def _fit_drift(values: Floats) -> Floats:
    """A row for `remove_drift` for each channel. It is 0 unless the level wanders, by moves that add up."""
    steps, smooth = len(values), uniform_filter1d(values, len(values) // STRETCHES, axis=0)
    levels = np.array([part.mean(axis=0) for part in np.array_split(smooth, STRETCHES)])
    moves, middle, spread = np.abs(np.diff(levels, axis=0)), levels.mean(axis=0), levels.std(axis=0)
    wanders = spread**2 > max(0.02, 25 / steps) * values.var(axis=0)
    wanders &= np.square(moves).mean(axis=0) < 1.2 * spread**2
    wanders &= np.median(moves, axis=0) > moves.max(axis=0) / 8  # One step between two levels is no drift.
    timescale, span = max(2 * RECENT, steps / 20), np.ptp(levels, axis=0)
    strays = np.abs(leaky_average(values, RECENT, levels[0]) - leaky_average(values, timescale, levels[0]))
    limits = middle - 2 * spread, middle + 2 * spread, strays.max(axis=0), span / steps, timescale
    # A series that begins further from the middle than a span, or a reading's noise, may be in a fault.
    slack = np.clip(3 * strays.max(axis=0), span, 3 * span)
    return np.where(wanders, np.broadcast_arrays(*limits, middle, slack, 0, 0), 0).T.copy()


def _fit_week(
    values: Floats, clock: Floats, step: float, shortest_slot: int, counted: Booleans
) -> tuple[Floats | None, Floats]:
    """The usual week, if it explains a channel; and the values less what is usual in the other weeks."""
    if not (step < kernel.WEEK / 6 and np.ptp(clock) + step >= FEWEST_WEEKS * kernel.WEEK):
        return None, values
    count = round(kernel.WEEK / max(step, shortest_slot))
    slot = (clock % kernel.WEEK * count // kernel.WEEK).astype(int)
    folds = ((clock - clock.min()) // kernel.WEEK % 5).astype(int)

    def usual(chosen: Booleans) -> Floats:
        medians = pd.DataFrame(values[chosen]).groupby(slot[chosen]).median()
        return np.array(medians.reindex(range(count), fill_value=0))

    levels = values - np.array([usual(counted & (folds != fold)) for fold in range(5)])[folds, slot]
    helps = np.abs(levels).mean(axis=0) < 0.8 * np.abs(values - np.median(values, axis=0)).mean(axis=0)
    return (usual(counted) * helps, np.where(helps, levels, values)) if helps.any() else (None, values)


def _live_signs(heads: Floats) -> Floats:
    """The signs that the kernel weighs: the plain score, its slow average and the shapes."""
    by_state = heads[:, 1:3].max(axis=1, keepdims=True).clip(0, scores.LARGE)
    by_state = leaky_average(by_state, scores.SCORE_TIMESCALE, np.zeros(1))
    plain = scores.combined(scores.tempered(heads[:, :1]), by_state)
    return np.hstack([plain, leaky_average(plain, scores.SLOW_TIMESCALE, np.zeros(1)), heads[:, 3:]])


def _limit(scores: Floats, rate: float) -> float:
    """The score that this share of normal steps exceeds. Beyond the ten highest, the tail is exponential."""
    start = np.quantile(scores, 1 - (share := max(rate, min(0.1, 10 / len(scores)))))
    return float(start + np.maximum(scores - start, 0).mean() / share * np.log(share / rate))


def _rarity(columns: Floats, least_spread: float) -> Scaler:
    """The scaler that makes each column 0 at its median, and about 1 where it is rare."""
    usual, rare = np.median(columns, axis=0), np.array([_limit(each, RARE) for each in columns.T])
    return Scaler(usual, np.maximum(1.05 * rare - usual, 0) + least_spread)


def _fit_distance(
    rows: Floats, folds: Integers, channels: int, kind: Kind, widening: Floats | float = 1
) -> tuple[model.Distance, Floats]:
    """The distance from these rows, and each step's from the earlier folds or, if too few, all others."""
    trust, if_constant, margin = kind
    counted, distances = folds != UNUSED, np.zeros((len(rows), 1))
    mean, variances = rows[counted].mean(axis=0), rows[counted].var(axis=0)
    floor = (widening - trust) * variances + np.where(variances > 1e-12, LEAST_SPREAD, if_constant) ** 2
    parts = [rows[folds == fold] - mean for fold in range(FOLDS)]
    moments = [(len(part), part.sum(axis=0), part.T @ part) for part in parts]

    def learnt(chosen: list[Any]) -> tuple[Any, Floats]:
        count, total, gram = map(sum, zip(*chosen, strict=True))
        covariance = (gram - np.outer(total, total / count)) * (trust / count)
        covariance.flat[:: len(floor) + 1] += floor
        return total / count, cholesky(covariance.T, overwrite_a=True)

    for fold, part in enumerate(parts):
        is_later = fold > 1 and fold * len(part) > 4 * len(floor)
        centre, factor = learnt(moments[:fold] + ([] if is_later else moments[fold + 1 :]))
        distances[folds == fold, 0] = np.linalg.norm(solve_triangular(factor, (part - centre).T, "T"), axis=0)
    held_out = leaky_average(distances[counted], scores.SCORE_TIMESCALE if margin else 1, np.zeros(1))[:, 0]
    unit = max(1.0, _limit(held_out, RARE))  # Below 1, the rows never really varied.
    if margin:  # Normal may go on to move several times as far as it did between the folds.
        medians = np.array([np.median(part) + 0.1 for part in np.array_split(held_out, FOLDS)])
        unit *= margin * min(1.15, medians.max() / np.median(medians)) ** 4
    root = dtrtri(learnt(moments)[1])[0] / unit
    return model.Distance(mean, root @ root.T, channels), distances / unit


def _fit_shapes(
    values: Batch, sources: Integers, counted: Booleans, most: Sizes
) -> tuple[model.Shapes | None, list[Floats]]:
    """The head; and for each width, each step's two scores against the windows that do not overlap it."""
    widths = np.array([each for each in scores.WIDTHS if (values.times[counted] >= each).sum() > 2 * each])
    if not (len(widths) and len(sources)):
        return None, []
    count = min(KEPT_WINDOWS, most.windows // len(sources), values.steps)
    fitted, heads = [], []
    for width, rates in zip(widths, legendre_steps(widths, model.ORDER), strict=True):
        steps, rest = np.flatnonzero(counted & (values.times >= width)), np.zeros((1, model.ORDER))
        steps = steps[:: 1 + len(steps) * len(sources) // JUDGED_WINDOWS]
        kept = np.linspace(0, len(steps) - 1, count - count % LANES).round().astype(int)
        windows = np.array([remember(values.values[:, [at]], rates, rest)[steps, 0, 1:] for at in sources])
        sizes = np.linalg.norm(windows := windows / kernel.ROOTS, axis=2, keepdims=True)
        least_sizes = 0.3 * np.median(sizes, axis=1, keepdims=True) + 1e-6
        views = np.concatenate([windows, windows / (sizes + least_sizes)])
        overlaps = np.abs(steps[:, None] - steps[kept]) < width
        distances = np.column_stack([_nearest(own, own[kept], overlaps) for own in views])
        scaler = _rarity(distances, 0.005)
        squares = np.square(scaler.apply(distances).clip(0)).reshape(len(steps), 2, -1).mean(axis=2)
        heads.append(np.sqrt(squares)[np.searchsorted(steps[:-1], range(values.steps))])
        columns = np.split(views[:, kept].swapaxes(1, 2).astype(np.float32), 2)
        fitted.append((least_sizes.ravel(), columns, scaler.mean, scaler.spread))
    least_sizes, normal, means, spreads = map(np.array, zip(*fitted, strict=True))
    return model.Shapes(widths, sources, least_sizes, normal, Scaler(means.ravel(), spreads.ravel())), heads


def _nearest(windows: Floats, normal: Floats, barred: Booleans) -> Any:
    """Each window's distance from the nearest `normal` window that is not `barred` to it."""
    likeness = windows @ normal.T - np.square(normal).sum(axis=1) / 2
    likeness[barred] = -np.inf
    return np.linalg.norm(windows - normal[likeness.argmax(axis=1)], axis=1)


def _fit_evidence(
    signs: Floats, plain: list[tuple[float, float]], shape: tuple[float, float], rate: float
) -> scores.Evidence:
    """Each sign has a weight, and a knee beyond which it counts by its log. The shapes share their weight."""
    count, scaler = signs.shape[1] - len(plain), _rarity(signs, 0.03)
    weights, knees = np.transpose(plain + [(shape[0] / max(1, count), shape[1])] * count)
    evidence = scores.Evidence(Scaler(scaler.mean, scaler.spread * knees), weights * knees)
    margin = 1 + 12 / np.sqrt(len(signs))  # Its long windows have had few chances to vary.
    return replace(evidence, weights=evidence.weights / (margin * max(1, _limit(evidence(signs), rate))))
