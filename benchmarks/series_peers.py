"""The peers of benchmarks/series.py, each used as its own documentation suggests."""

from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from reservoirpy.nodes import Reservoir, Ridge

from echowell.arrays import Floats

UNITS, WASHOUT = 500, 50
LEAKS, INPUT_SCALINGS, RIDGES = (0.3, 1.0), (0.3, 1.0), (1e-6, 1e-3, 1, 1e3)


def reservoirpy_forecasts(
    series: Floats, train: int, horizon: int, origins: range, seed: int, free_run: bool
) -> Floats:
    """With the best of a small grid on the last fifth of the training series."""
    mean, spread = series[:train].mean(axis=0), series[:train].std(axis=0)
    values, reach = (series - mean) / spread, 1 if free_run else horizon
    targets = (
        sliding_window_view(values[1:], reach, axis=0).transpose(0, 2, 1).reshape(len(values) - reach, -1)
    )
    split, end = train * 4 // 5, train - reach

    def forecast(reservoir: Any, readout: Any, state: Floats) -> Floats:
        steps = [readout.step(state)]
        reservoir.state = {"out": state}
        while free_run and len(steps) < horizon:
            steps.append(readout.step(reservoir.step(steps[-1])))
        return np.reshape(steps, (horizon, -1))

    candidates = []
    for leak, scaling in product(LEAKS, INPUT_SCALINGS):
        bias = np.random.default_rng(seed).uniform(-0.3, 0.3, UNITS)
        reservoir = Reservoir(
            UNITS, sr=0.9, lr=leak, input_scaling=scaling, input_connectivity=1, bias=bias, seed=seed
        )
        states = reservoir.run(values)
        for ridge in RIDGES:
            readout = Ridge(ridge=ridge).fit(
                states[WASHOUT : split - reach], targets[WASHOUT : split - reach]
            )
            if free_run:
                errors = [
                    forecast(reservoir, readout, states[origin - 1]) - values[origin : origin + horizon]
                    for origin in range(split, train - horizon + 1, horizon // 10)
                ]
            else:
                errors = states[split:end] @ readout.Wout + readout.bias - targets[split:end]
            candidates.append((np.square(errors).mean(), ridge, reservoir, states))
    _, ridge, reservoir, states = min(candidates, key=lambda candidate: candidate[0])
    readout = Ridge(ridge=ridge).fit(states[WASHOUT:end], targets[WASHOUT:end])
    return np.array([forecast(reservoir, readout, states[origin - 1]) for origin in origins]) * spread + mean


def seasonal_naive(series: Floats, train: int, horizon: int, origins: range, season: int) -> Floats:
    return np.array([series[origin - season + np.arange(horizon) % season] for origin in origins])
