"""The peers of benchmarks/series.py, each used as its own documentation suggests."""

import os
from itertools import product
from pathlib import Path
from typing import Any

import aeon.datasets
import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from numpy.lib.stride_tricks import sliding_window_view
from reservoirpy.nodes import Reservoir, Ridge

from echowell.arrays import Floats
from echowell.io.cases import Cases

AEON_DATA = Path(aeon.datasets.__file__).parent / "data"
UNITS, WASHOUT = 500, 50
LEAKS, INPUT_SCALINGS, RIDGES = (0.3, 1.0), (0.3, 1.0), (1e-6, 1e-3, 1, 1e3)


def minirocket(train: Cases, test: Cases, seed: int) -> Any:
    """On every core. It takes only equal lengths, so shorter cases are padded with zeros."""
    longest = max(map(len, train.sequences + test.sequences))
    train_cases, test_cases = (
        np.array([np.pad(case, ((0, longest - len(case)), (0, 0))).T for case in part.sequences])
        for part in (train, test)
    )
    model = MiniRocketClassifier(random_state=seed, n_jobs=os.cpu_count())
    return model.fit(train_cases, np.array(train.labels)).predict(test_cases)


def reservoirpy_classifier(train: Cases, test: Cases, seed: int) -> Any:
    """The tutorial's settings, with the mean state."""
    reservoir = Reservoir(UNITS, sr=0.9, lr=0.1, seed=seed)
    reservoir.initialize(train.sequences[0])

    def mean_states(cases: Cases) -> Floats:
        reservoir.reset()
        return np.array([states.mean(axis=0) for states in reservoir.run(cases.sequences)])

    classes, indices = np.unique(train.labels, return_inverse=True)
    readout = Ridge(ridge=1e-6).fit(mean_states(train), np.eye(len(classes))[indices])
    return classes[readout.run(mean_states(test)).argmax(axis=1)]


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
