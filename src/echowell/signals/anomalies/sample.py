"""`AnomalyModel.advance` for one sample, in one compiled call. A gap, or a leap in time, is left to NumPy."""

from typing import Any, NamedTuple

import numpy as np

from echowell.arrays import Array, Floats, Integers
from echowell.engine import filters
from echowell.engine.cpu.sample import LANES, Stepper, as_columns, nearest_column, take_step
from echowell.runtime.compiling import as_part, kernel, part, pinned
from echowell.signals.anomalies import model as limits
from echowell.signals.anomalies.model import LEAP, SIGNALS, AnomalyModel, Assessment, Distance, Memory, slots
from echowell.signals.anomalies.scores import FATIGUE_TIMESCALE, LARGE, SCORE_TIMESCALE, SLOW_TIMESCALE
from echowell.signals.anomalies.shapes import ORDER, Shapes, rates
from echowell.signals.sensors import Sampler, seconds

remove_drift = as_part(filters.remove_drift)
# The rows of a step's `work`, which has a column for each of the state head's signals.
CHANGES, ERRORS, LEVELS, CENTRED, PRODUCT, SIGNS, WINDOW, ROWS = range(8)
ROOTS = np.sqrt(2 * np.arange(ORDER) + 1)


class Windows(NamedTuple):
    """The heads of shapes, stacked by width. Normal windows repeat, so that every width has as many."""

    widths: Integers
    sources: Integers
    rates: Floats
    scales: Floats
    """(widths, sources, 5): the mean of each view's distance, the spread of each, and the least size."""
    normal: Floats
    columns: Floats


def _windows(heads: tuple[Shapes, ...]) -> Windows:
    count, sources = len(heads), len(heads[0].sources) if heads else 0
    most = max((head.normal.shape[2] for head in heads), default=0)
    kept = np.arange(most + -most % LANES)
    scales = [
        np.r_[head.scaler.mean, head.scaler.spread, head.least_sizes].reshape(5, -1).T for head in heads
    ]
    normal = np.array([head.normal.take(kept, axis=2, mode="wrap") for head in heads], float)
    return Windows(
        np.array([head.width for head in heads], int),
        np.array([head.sources for head in heads], int).reshape(count, sources),
        np.array([rates(head.width) for head in heads]).reshape(count, ORDER, ORDER + 1),
        np.array(scales).reshape(count, sources, 5),
        normal := normal.reshape(count, 2, sources, len(kept), ORDER - 1),
        as_columns(normal),
    )


def sampler(model: AnomalyModel) -> Sampler:
    if not (model.live and model.level_distance) or model.drift is None:
        return lambda *_: None
    distances: list[Distance] = [model.error_distance, model.state_distance, model.level_distance]
    stepper = Stepper.of(model.stack.network, model.linear.weights, model.linear.intercept)
    tables = (
        model.sensors.scales,
        np.array(model.drift, order="C"),
        np.column_stack([model.signal_scaler.mean, model.signal_scaler.spread]),
        np.column_stack([model.live.scaler.mean, model.live.scaler.spread, model.live.weights]),
        *(np.array([each.mean, *each.precision, *each.to_blame]) for each in distances),
    )
    shapes = _windows(model.shapes)
    constants, run = (stepper, tables, shapes, float(model.threshold)), pinned(_step)
    channels, week = model.sensors.scaler.channels, None if model.week is None else model.week.astype(float)
    room, rows, no_week = stepper.room, (ROWS, max(SIGNALS * channels, ORDER)), np.zeros(channels)
    searched, interval = ORDER + shapes.columns.shape[-1], model.step.size if model.step else 1

    def step(
        reading: Floats, memory: Any, blames: bool, times: Array | None
    ) -> tuple[Assessment, Memory] | None:
        time = np.nan if times is None else seconds(times, model.step, 1)[0]
        if memory.steps < max(1, model.washout) or (time - memory.time) / interval > LEAP:
            return None
        usual = no_week if week is None else week[slots(np.array([time]), len(week))[0]] + 0 * time
        carried: Any = tuple(map(np.ndarray.copy, memory[1:8]))
        blame, work = (
            np.empty(channels if blames else 0),
            (np.empty(room), np.empty(rows), np.empty(searched, "f")),
        )
        start = memory.windows_from
        score = run(constants, work, memory.steps - start, memory.gaps, reading, usual, carried, blame)
        if not score >= 0:
            return None
        found: Any = np.float64(score), np.bool_(score > model.threshold), blame
        return Assessment(*found), Memory._make((memory.steps + 1, *carried, memory.gaps, time, False, start))

    return step


@kernel
def _step(
    constants: Any,
    rooms: Any,
    window_steps: int,
    gaps: Integers,
    reading: Floats,
    usual: Floats,
    carried: Any,
    blame: Floats,
) -> float:
    """The score, or NaN if a reading is or was missing. `usual` is NaN at an unknown time of the week."""
    stepper, tables, shapes, threshold = constants
    scales, drift_limits, signal_scales, sign_scales, of_errors, of_states, of_levels = tables
    values, expected, predictor, states, averages, drift, windows = carried
    (room, work, search), channels = rooms, len(reading)
    for at in range(channels):
        if gaps[at] or not np.isfinite(reading[at]):
            return np.nan
        work[LEVELS, at] = _clipped((reading[at] - scales[at, 0]) / scales[at, 1], limits.LARGEST_READING)
    remove_drift(work[LEVELS : LEVELS + 1, :channels], drift_limits, drift)
    for at in range(channels):
        value = work[LEVELS, at]
        work[CHANGES, at] = change = (value - values[at]) / scales[at, 2]
        work[ERRORS, at] = error = change - expected[at]
        values[at], work[LEVELS, at] = value, of_levels[0, at] if np.isnan(usual[at]) else value - usual[at]
        sizes = np.log(abs(change) + limits.SMALLEST_SIZE), np.log(abs(error) + limits.SMALLEST_SIZE)
        for kind, signal in enumerate((value, change, sizes[0], sizes[1])):
            own = kind * channels + at
            scaled = (signal - signal_scales[own, 0]) / signal_scales[own, 1]
            scaled = np.arcsinh(2 * scaled) + 0.15 * scaled if kind < 2 else scaled
            _average(states, own, _clipped(scaled, limits.LARGEST_SIGNAL), limits.STATE_TIMESCALE)
    if not take_step(stepper, room, work[CHANGES], predictor, expected):
        return np.nan

    for at in range(len(blame)):
        blame[at] = limits.TINY
    by_error = _distance(work[ERRORS], of_errors, work, blame)
    by_state = max(_distance(states, of_states, work, blame), _distance(work[LEVELS], of_levels, work, blame))
    for width in range(len(shapes.widths)):
        _judge_shapes(shapes, width, window_steps, values, windows[width], work, search, blame)
    total = blame.sum()
    for at in range(len(blame)):
        blame[at] /= total
    return _score(by_error, by_state, work[SIGNS], sign_scales, averages, threshold)


@part
def _clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@part
def _average(averages: Floats, at: int, value: float, timescale: float) -> Any:
    averages[at] += (value - averages[at]) / timescale
    return averages[at]


@part
def _distance(values: Floats, table: Floats, work: Floats, blame: Floats) -> Any:
    """The table's rows are a `Distance`'s mean, precision and `to_blame`. It adds to any `blame`."""
    size, centred, product, squares = table.shape[1], work[CENTRED], work[PRODUCT], 0.0
    for at in range(size):
        centred[at] = values[at] - table[0, at]
    for first in range(1, len(table) if len(blame) else 2, size):
        for at in range(size):
            product[at] = 0
        for row in range(size):
            factor, weights = centred[row], table[first + row]
            for at in range(size):
                product[at] += factor * weights[at]
        for at in range(size):
            if first == 1:
                squares += product[at] * centred[at]
            else:
                blame[at // (size // len(blame))] += product[at] ** 2
    return np.sqrt(squares)


@part
def _judge_shapes(
    shapes: Windows,
    width: int,
    steps: int,
    values: Floats,
    states: Floats,
    work: Floats,
    search: Floats,
    blame: Floats,
) -> None:
    """Sets this width's two signs, and adds to any `blame`."""
    span, rates, window, signs = (
        shapes.widths[width],
        shapes.rates[width],
        work[WINDOW],
        work[SIGNS, 2 + 2 * width :],
    )
    signs[0] = signs[1] = 0
    for source in range(len(states)):
        state, channel, scales = states[source], shapes.sources[width, source], shapes.scales[width, source]
        for row in range(ORDER):
            change = rates[row, ORDER] * values[channel]
            for column in range(ORDER):
                change += rates[row, column] * state[column]
            window[row] = change
        for row in range(ORDER):
            state[row] += window[row]
        if steps >= span and steps % (span // ORDER) == 0:
            size = 0.0
            for at in range(ORDER - 1):
                window[at] = state[at + 1] / ROOTS[at + 1]
                size += window[at] ** 2
            for view in range(2):
                factor, squares = 1 / (np.sqrt(size) + scales[4]) if view else 1.0, 0.0
                for at in range(ORDER - 1):
                    search[at] = factor * window[at]
                best = nearest_column(search, shapes.columns[width, view, source], search[ORDER:])
                for at in range(ORDER - 1):
                    squares += (factor * window[at] - shapes.normal[width, view, source, best, at]) ** 2
                state[ORDER + view] = np.sqrt(squares)
        for view in range(2):
            rarity = max((state[ORDER + view] - scales[view]) / scales[2 + view], 0.0) ** 2
            signs[view] += rarity / len(states)
            if len(blame):
                blame[channel] += rarity / (2 * len(shapes.widths))
    signs[0], signs[1] = np.sqrt(signs[0]), np.sqrt(signs[1])


@part
def _score(
    by_error: float, by_state: float, signs: Floats, scales: Floats, averages: Floats, threshold: float
) -> float:
    """`Evidence.live` for one step."""
    by_error = LARGE * np.arcsinh(by_error / LARGE)
    by_state = _average(averages, 0, min(by_state, LARGE), SCORE_TIMESCALE)
    signs[0] = max(by_state, by_error * min(by_error, 1) ** 7)
    signs[1] = _average(averages, 1, signs[0], SLOW_TIMESCALE)
    plain, evidence = signs[0] / threshold, 0.0
    for at in range(len(scales)):
        evidence += scales[at, 2] * np.arcsinh(max((signs[at] - scales[at, 0]) / scales[at, 1], 0.0))
    is_odd = plain > 1 or (len(scales) > 2 and max(signs[2], signs[3]) > 1)
    evidence /= 1 + 5 * _average(averages, 2, evidence > 1, FATIGUE_TIMESCALE)
    lately = _average(averages, 3, (plain > 1) * min(plain**2, 12), 100)
    if _average(averages, 4, is_odd, 10) < 0.15 and lately > 0.1:
        evidence /= (1 + evidence**8) ** (1 / 8)
    return float(threshold * max(min(plain**3, plain**0.2), evidence))
