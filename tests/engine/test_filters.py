"""Each compiled filter beside its reference in NumPy."""

import numpy as np
from numpy.testing import assert_allclose

from echowell.engine.filters import RECENT, leaky_average, remember, remove_drift
from echowell.engine.windows import BANK, ORDER, Windows, reference_memories

VALUES = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=0)


def test_a_memory_is_that_of_the_window_reservoirs():
    banks = np.array([24]), np.array([False]), np.array([[0, 1, 2]])
    windows = Windows("legendre", *banks, np.zeros((1, 3, ORDER, BANK)), np.zeros((1, 1)))
    first = remember(VALUES[:7], windows.legendre_steps[0], np.zeros((3, ORDER)))
    rest = remember(VALUES[7:], windows.legendre_steps[0], first[-1])
    assert_allclose(np.vstack([first, rest]), reference_memories(windows, 0, VALUES, 300), atol=1e-12)


def test_a_leaky_average():
    states = [np.ones(3)]
    for row in VALUES:
        states.append(states[-1] + (row - states[-1]) / 5)
    assert_allclose(leaky_average(VALUES, 5, np.ones(3)), states[1:], atol=1e-12)


def reference_remove_drift(values, limits, state):
    (low, high, reach, pace, timescale), (level, slack, recent, count), rows = limits.T, state.T, []
    for row in values:
        slack, known = slack + pace, ~np.isnan(row)
        recent = np.where(known, recent + (row - recent) / np.minimum(count + 1, RECENT), recent)
        follows = known & (np.abs(recent - level) < reach + slack)
        count = np.where(follows, np.minimum(count + 1, timescale), count)
        gain = follows / np.maximum(count, 1)
        level, slack = level + gain * np.nan_to_num(row - level), slack * (1 - gain)
        rows.append(row - (level - level.clip(low, high)))
    return np.array(rows), np.column_stack([level, slack, recent, count])


def test_drift_is_removed_as_the_reference_does():
    values = VALUES + 40 * (np.arange(300)[:, None] > 150)
    values[np.r_[0, 60:90], 0] = np.nan
    limits = np.array([[-1, 1, 6, 0.5, 20], [0, 2, 3, 0.01, 16.5], [0, 0, 0, 0, 0]])
    state = np.array([[0, 5, 0, 0], [1, 5, 0, 0], [0, 0, 0, 0]], float)
    expected, after = reference_remove_drift(values, limits, state)
    remove_drift(values, limits, state)
    assert_allclose(values, expected, atol=1e-12)
    assert_allclose(state, after, atol=1e-12)
