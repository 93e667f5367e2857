"""A detector's step, compiled. It serves a whole recording and a single sample alike.

`export/detector.h` is the same in C, and `tests/estimators/test_single_samples.py` has a plain reference.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.core.scaler import Scaler
from echowell.core.stack import Stack
from echowell.engine import filters
from echowell.engine.cpu.sample import Stepper, aligned, nearest_distance, take_step
from echowell.engine.windows import legendre_steps
from echowell.runtime.compiling import as_part, kernel, part, pinned
from echowell.signals.anomalies import scores
from echowell.signals.anomalies.model import ORDER, OUTAGE, SIGNALS, SILENCE, AnomalyModel, Memory
from echowell.signals.anomalies.scores import LARGE, LARGEST_STEADY, SCORE_TIMESCALE, SLOW_TIMESCALE

# In steps: how long the leaky units remember.
STATE_TIMESCALE = 3
# Sizes count by their logs, down to this share of the usual change, so that a stuck channel stands out.
SMALLEST_SIZE = 0.02
# A reading that repeats exactly counts double, once the average size of the changes is this far below usual.
STUCK = -2.3
# A missing reading is taken to move by at most this many usual changes, so that a long gap cannot diverge.
LARGEST_GUESS = 4.0
# A standardised reading, or a signal, counts as no more than this, so that a wild one is soon forgotten.
LARGEST_READING, LARGEST_SIGNAL = 1e3, 8.0
# Times that are more than this many steps apart have leapt an outage.
LEAP = OUTAGE + 1.5
WEEK = 7 * 24 * 3600
# While `LATELY` is above this, the long windows may still hold a fault that is over.
STALE = 0.1
BLOCK_STEPS = 2**14
TINY = np.finfo(float).tiny
ROOTS = np.sqrt(2 * np.arange(1, ORDER) + 1)
# The places in a memory's `clock` and `averages`, and the rows of `work`.
STEPS, WINDOW_STEPS, HAS_LEAPT, TIME, IS_TIMED = range(5)
BY_STATE, SLOW, STEADY, FATIGUE, LATELY, STILL = range(6)
VALUES, UNKNOWN, CHANGES, MOVES, ERRORS, LEVELS, SPARE, EQUATIONS = range(8)

remove_drift = as_part(filters.remove_drift)
squeezed, tempered = part(scores.squeezed), part(scores.tempered)
combined, higher = part(scores.combined), part(scores.higher)


class Tables(NamedTuple):
    """An `AnomalyModel`, as the kernel and C read it. A scaler's last axis is a mean and a spread."""

    washout: int
    threshold: float
    lasting: float
    interval: float
    usual_changes: Floats
    outages: Floats
    drift_limits: Floats
    usual_week: Floats
    error_precision: Floats
    signal_scalers: Floats
    of_errors: Floats
    of_states: Floats
    of_levels: Floats
    sign_scalers: Floats
    """With each sign's weight last. A detector of formats 1 to 3 has none."""
    widths: Integers = np.zeros(0, int)
    sources: Integers = np.zeros(0, int)
    rates: Floats = np.zeros((0, 0, 0))
    least_sizes: Floats = np.zeros((0, 0))
    shape_scalers: Floats = np.zeros((0, 0, 0, 0))
    windows: Floats = np.zeros((0, 0, 0, 0, 0), np.float32)


def _paired(scaler: Scaler, *others: Floats) -> Floats:
    return np.column_stack([scaler.mean, scaler.spread, *others]).astype(float)


def tables_of(model: AnomalyModel) -> Tables:
    channels, levels, live = model.sensors.scaler.channels, model.level_distance, model.live
    tables = Tables(
        *(model.washout, float(model.threshold), float(model.lasting)),
        interval=float(model.step.size if model.step else np.inf),
        usual_changes=model.sensors.usual_change.astype(float),
        outages=np.full(channels, np.inf if model.outage is None else model.outage, float),
        drift_limits=np.full((channels, 5), 0 if model.drift is None else model.drift[:, :5], float),
        usual_week=np.zeros((0, 0)) if model.week is None else aligned(model.week, float),
        error_precision=aligned(model.error_distance.precision, float),
        signal_scalers=_paired(model.signal_scaler),
        of_errors=model.error_distance.table(),
        of_states=model.state_distance.table(),
        of_levels=levels.table() if levels else np.zeros((1 + 2 * channels, channels)),
        sign_scalers=_paired(live.scaler, live.weights) if live else np.zeros((0, 3)),
    )
    if not (shapes := model.shapes):
        return tables
    return tables._replace(
        widths=shapes.widths.astype(int),
        sources=shapes.sources.astype(int),
        rates=aligned(legendre_steps(shapes.widths, ORDER)[:, :, :-1], float),
        least_sizes=aligned(shapes.least_sizes, float),
        shape_scalers=_paired(shapes.scaler).reshape(len(shapes.widths), 2, -1, 2),
        windows=aligned(shapes.normal, np.float32),
    )


def compiled(model: AnomalyModel) -> Callable[..., tuple[Floats, Floats, Floats, bool]]:
    """A function that moves a memory on in place. It gives the scores, heads and blame, and `is_done`."""
    stack, linear, channels = model.stack, model.linear, model.stack.channels
    is_inside = stack.network.has_kernel  # A reservoir that runs a Python function steps outside the kernel.
    inner, tables, run = stack if is_inside else Stack((), channels), tables_of(model), pinned(_judge)
    stepper = Stepper.of(inner.network, linear.weights[-inner.units - channels :], linear.intercept)
    constants, room = (tables, stepper, _paired(model.sensors.scaler)), stepper.room
    rows, columns = (EQUATIONS + channels, max(SIGNALS * channels, ORDER)), 3 + 2 * len(tables.widths)

    def judge(readings: Floats, times: Floats, memory: Memory, blames: bool) -> Any:
        steps, work, is_done = len(readings), np.empty(rows), True
        results = np.empty(steps), np.empty((steps, columns)), np.empty((steps, channels * blames))
        given = np.array(readings, float, order="C"), times.astype(float), np.zeros(room)
        for start in range(0, steps, block := BLOCK_STEPS if is_inside else 1):
            is_done &= run(constants, given, work, memory, results, start, min(start + block, steps))
            if not is_inside:
                outputs, state = stack.read_out(linear, work[[CHANGES], :channels], memory.predictor)
                memory.expected[:], memory.predictor[:] = outputs[0], state
        return *results, is_done

    return judge


@kernel
def _judge(
    constants: Any, given: Any, work: Floats, memory: Memory, results: Any, start: int, end: int
) -> bool:
    """Fills in the results. They are done, unless something overflowed or a channel was silent."""
    tables, stepper, scalers = constants
    (readings, times, room), (found, all_heads, blames) = given, results
    channels, is_done = readings.shape[1], True
    for step in range(start, end):
        heads, blame = all_heads[step], blames[step]
        _resume(tables, memory, readings[step], times[step])
        for at in range(channels):
            work[VALUES, at] = _clipped(_scaled(readings[step, at], scalers[at]), LARGEST_READING)
        remove_drift(work[VALUES : VALUES + 1, :channels], tables.drift_limits, memory.drift)
        _find_changes(tables, memory, work)
        for at in range(channels):
            _watch(tables, memory, work, at)
            is_done &= memory.gaps[at] <= SILENCE * tables.outages[at]
        is_finite = take_step(stepper, room, work[CHANGES], memory.predictor, memory.expected)
        is_done &= is_finite

        blame[:] = TINY
        heads[0] = _distance(work[ERRORS], tables.of_errors, work[SPARE], blame) if is_finite else np.nan
        heads[1] = _distance(memory.state, tables.of_states, work[SPARE], blame)
        heads[2] = _distance(work[LEVELS], tables.of_levels, work[SPARE], blame)
        for width in range(len(tables.widths)):
            _compare(tables, memory, width, work, heads[3 + 2 * width :], blame)
        total = blame.sum()
        for at in range(len(blame)):
            blame[at] /= total
        found[step] = _score(tables, heads, memory.averages)
        memory.clock[STEPS] += 1
        memory.clock[WINDOW_STEPS] += 1
    return is_done


@part
def _clipped(value: float, limit: float) -> Any:
    return np.minimum(np.maximum(value, -limit), limit)  # NaN stays.


@part
def _scaled(value: float, scaler: Floats) -> Any:
    return (value - scaler[0]) / scaler[1]


@part
def _average(averages: Floats, at: int, value: float, timescale: float) -> Any:
    averages[at] += (value - averages[at]) / timescale
    return averages[at]


@part
def _resume(tables: Tables, memory: Memory, reading: Floats, time: float) -> None:
    """After an outage, forget all but the drift. If other channels went on, forget only the windows."""
    clock, outages, were_all_out = memory.clock, 0.0, True
    elapsed = (time - clock[TIME]) / tables.interval if clock[IS_TIMED] else 0.0
    skipped = elapsed - 1 if elapsed > LEAP else 0.0
    for at in range(len(reading)):
        outages = max(outages, 0 if np.isnan(reading[at]) else memory.gaps[at] / tables.outages[at])
        were_all_out &= memory.gaps[at] > OUTAGE
    resumes = skipped > 0 and not clock[HAS_LEAPT]  # Leap after leap is a slower clock.
    if resumes or outages > SILENCE or (outages > 1 and were_all_out):
        clock[STEPS] = 0
        for forgotten in memory.reading, memory.expected, memory.predictor, memory.state, memory.averages:
            forgotten[:] = 0
        for at in range(len(reading)):  # The slack has grown, and the level rests on fewer readings.
            memory.drift[at, 1] += skipped * tables.drift_limits[at, 3]
            memory.drift[at, 3] = max(memory.drift[at, 3] - skipped - memory.gaps[at], 0)
    if resumes or outages > 1:
        clock[WINDOW_STEPS] = memory.windows[:] = 0
    clock[HAS_LEAPT], clock[IS_TIMED] = skipped > 0, np.isfinite(time)
    clock[TIME] = time if clock[IS_TIMED] else 0


@part
def _find_changes(tables: Tables, memory: Memory, work: Floats) -> None:
    """A channel that is missing, or has just come back, gets its likeliest change given the others."""
    last, changes, unknown, rows = len(memory.gaps), work[CHANGES], work[UNKNOWN], work[EQUATIONS:]
    for at in range(last):
        is_missing, moved = np.isnan(work[VALUES, at]), work[VALUES, at] - memory.reading[at]
        unknown[at] = is_missing or (memory.gaps[at] > 0 and len(tables.sign_scalers) > 0)
        memory.gaps[at] = (memory.gaps[at] + 1) * is_missing
        changes[at] = moved / tables.usual_changes[at] if memory.clock[STEPS] else 0
    if not (memory.clock[STEPS] and unknown[:last].sum()):
        return
    for row in range(last):
        for at in range(last):
            rows[row, at] = tables.error_precision[row, at] if unknown[row] else at == row
        rows[row, last] = 0 if unknown[row] else changes[row] - memory.expected[row]
    for pivot in range(last):  # Gauss-Jordan elimination.
        for row in range(last):
            factor = rows[row, pivot] / rows[pivot, pivot]
            for at in range(last + 1 if unknown[row] and row != pivot else 0):
                rows[row, at] -= factor * rows[pivot, at]
    for row in range(last):
        if unknown[row]:
            changes[row] = _clipped(memory.expected[row] + rows[row, last] / rows[row, row], LARGEST_GUESS)


@part
def _watch(tables: Tables, memory: Memory, work: Floats, at: int) -> None:
    """Takes in a channel's value, error and level, and averages its signals. The unknown counts as usual."""
    before, value, change, clock = memory.reading[at], work[VALUES, at], work[CHANGES, at], memory.clock
    value = before + change * tables.usual_changes[at] if np.isnan(value) else value
    error, is_washing = change - memory.expected[at], clock[STEPS] < tables.washout
    memory.reading[at] = work[LEVELS, at] = value
    work[MOVES, at] = value - before if clock[WINDOW_STEPS] else 0
    work[ERRORS, at] = tables.of_errors[0, at] if is_washing else error
    if len(tables.usual_week):
        usual = tables.usual_week[int(clock[TIME] // 1) % WEEK * len(tables.usual_week) // WEEK, at]
        work[LEVELS, at] = value - usual if clock[IS_TIMED] else tables.of_levels[0, at]
    if tables.drift_limits[at, 2] and not memory.drift[at, 3]:  # It began too far out: that counts double.
        work[LEVELS, at] += work[LEVELS, at] - tables.of_levels[0, at]
    known = 1 if is_washing else 2 if work[UNKNOWN, at] else SIGNALS
    sizes = np.log(abs(change) + SMALLEST_SIZE), np.log(abs(error) + SMALLEST_SIZE)
    for kind, signal in enumerate((value, change, sizes[0], sizes[1])):
        own = kind * len(memory.reading) + at
        scaled = _scaled(signal, tables.signal_scalers[own]) if kind < known else 0.0
        scaled = squeezed(scaled) if kind < 2 else scaled
        if len(tables.sign_scalers):
            is_stuck = kind == 2 and change == 0 and memory.state[own] < STUCK
            scaled = _clipped(scaled * (1 + is_stuck), LARGEST_SIGNAL)
        _average(memory.state, own, scaled, STATE_TIMESCALE)


@part
def _distance(values: Floats, table: Floats, product: Floats, blame: Floats) -> Any:
    """The distance by a `Distance.table`. It adds to any `blame`."""
    size, squares = table.shape[1], 0.0
    for is_blame in range(2 if len(blame) else 1):
        product[:size] = 0
        for row in range(size):
            factor, weights = values[row] - table[0, row], table[1 + is_blame * size + row]
            for at in range(size if is_blame else row + 1):
                product[at] += factor * weights[at]
        for at in range(size):
            if is_blame:
                blame[at // (size // len(blame))] += product[at] ** 2
            else:
                squares += product[at] ** 2
    return np.sqrt(squares)


@part
def _compare(tables: Tables, memory: Memory, width: int, work: Floats, own: Floats, blame: Floats) -> None:
    """Sets this width's `own` head for each view, and adds to any `blame`."""
    span, rates, window = tables.widths[width], tables.rates[width], work[SPARE]
    steps, scalers = int(memory.clock[WINDOW_STEPS]), tables.shape_scalers[width]
    own[:2] = 0
    for source, channel in enumerate(tables.sources):
        state = memory.windows[width, source]
        state[0] -= work[MOVES, channel]
        for row in range(ORDER):
            change = 0.0
            for column in range(ORDER):
                change += rates[row, column] * state[column]
            window[row] = change
        for row in range(ORDER):
            state[row] += window[row]
        if steps >= span and steps % (span // ORDER) == 0:
            size = 0.0
            for at in range(ORDER - 1):
                window[at] = state[at + 1] / ROOTS[at]
                size += window[at] ** 2
            for view, factor in enumerate((1.0, 1 / (np.sqrt(size) + tables.least_sizes[width, source]))):
                distance = nearest_distance(window, factor, tables.windows[width, view, source])
                state[ORDER + view] = max(_scaled(distance, scalers[view, source]), 0) ** 2
        for view in range(2):
            own[view] += state[ORDER + view] / len(tables.sources)
            if len(blame):  # After a fault, the long windows may blame a channel that is usual again.
                is_stale = memory.averages[LATELY] > STALE
                most = memory.windows[0, source, ORDER + view] if is_stale else np.inf
                blame[channel] += min(state[ORDER + view], most) / (2 * len(tables.widths))
    own[0], own[1] = np.sqrt(own[0]), np.sqrt(own[1])


@part
def _score(tables: Tables, heads: Floats, averages: Floats) -> Any:
    """The live score. `scores` describes it."""
    if not len(tables.sign_scalers):
        return combined(heads[0], _average(averages, BY_STATE, heads[1], SCORE_TIMESCALE))
    by_state = _average(averages, BY_STATE, min(max(heads[1], heads[2]), LARGE), SCORE_TIMESCALE)
    plain, evidence = combined(tempered(heads[0]), by_state), 0.0
    slow = _average(averages, SLOW, plain, SLOW_TIMESCALE)
    for at, scaler in enumerate(tables.sign_scalers):
        sign = plain if at == 0 else slow if at == 1 else heads[1 + at]
        evidence += scaler[2] * np.arcsinh(max(_scaled(sign, scaler), 0.0))
    evidence /= 1 + 5 * _average(averages, FATIGUE, evidence > 1, scores.FATIGUE_TIMESCALE)
    plain, by_shape = plain / tables.threshold, max(heads[3], heads[4]) if len(heads) > 3 else 0.0
    lately = _average(averages, LATELY, (plain > 1) * min(plain**2, 12), 100)
    if _average(averages, STILL, max(plain, by_shape) > 1, 10) < 0.15 and lately > STALE:
        evidence /= (1 + evidence**8) ** (1 / 8)  # The fault is over, so the long windows raise no alarm.
    odd = max(by_state, scores.STEADY_SHAPE * by_shape) / tables.lasting
    steady = min(odd, _average(averages, STEADY, min(odd, LARGEST_STEADY), SLOW_TIMESCALE))
    return tables.threshold * higher(max(plain, steady**3), evidence, 3)
