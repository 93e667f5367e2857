"""The forecaster on chaotic systems, beside context parroting. docs/results/forecasting.md has the protocols.

python benchmarks/chaos.py chaos.npz
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from echowell import EchowellWarning, Forecaster, Reservoir
from echowell.arrays import Floats
from echowell.console import print_table
from echowell.datasets import lorenz
from echowell.diagnostics import valid_time

CONTEXT, HORIZON, STARTS, PERIOD = 512, 300, (256, 768, 1280), 30
LARGEST_SMAPE, PARROTED_STEPS = 30, 5
# The channels that are given, and their noise in standard deviations.
INPUTS = {"all": (slice(None), 0.0), "first": (slice(1), 0.0), "noisy": (slice(None), 0.01)}
MODELS: dict[str, dict[str, Any]] = {
    "default": {},
    "no-memory": {"reservoir": Reservoir(spectral_radius=0, leak_rate=1)},
    "no-reservoir": {"reservoir": "passthrough"},
}
LORENZ_STEP, LORENZ_EXPONENT, LORENZ_TRAINING, LORENZ_HORIZON = 0.02, 0.906, 5000, 1100


def valid_periods(truth: Floats, forecast: Floats) -> float:
    """The time until a channel's running sMAPE passes the limit, averaged over the channels."""
    smape = 200 * np.abs(truth - forecast) / (np.abs(truth) + np.abs(forecast) + 1e-10)
    is_valid = smape.cumsum(axis=0) <= LARGEST_SMAPE * np.arange(1, len(truth) + 1)[:, None]
    return float(is_valid.cumprod(axis=0).sum(axis=0).mean() / PERIOD)


def parrot(channel: Floats) -> Floats:
    """Repeat what followed the earlier stretch that is most like the latest (Zhang and Gilpin, 2025)."""
    stretches = sliding_window_view(channel, PARROTED_STEPS)
    nearest = np.linalg.norm(stretches[:-PARROTED_STEPS] - stretches[-1], axis=1).argmin()
    return np.resize(channel[nearest + PARROTED_STEPS : -1], HORIZON)


def cases(path: Path, inputs: str) -> Iterator[tuple[Floats, Floats]]:
    """For each system and start: the context, and the steps that follow it, without noise."""
    (channels, noise), generator = INPUTS[inputs], np.random.default_rng(0)
    for series in np.load(path).values():
        series = ((series - series.mean(axis=0)) / series.std(axis=0))[:, channels]
        for start in STARTS:
            context, truth = np.split(series[start : start + CONTEXT + HORIZON], [CONTEXT])
            yield generator.normal(context, noise), truth


def scores(context: Floats, truth: Floats, settings: dict[str, Any]) -> dict[str, float]:
    started = time.process_time()
    model = Forecaster(HORIZON, random_state=0, **settings).fit(context)
    seconds = time.process_time() - started
    forecast, lower, upper = model.forecast_with_interval(0.9)
    return {
        "echowell": valid_periods(truth, forecast),
        "parroting": valid_periods(truth, np.apply_along_axis(parrot, 0, context)),
        "loop closed": float(model.shares_["lags"].any()),
        "90% coverage": float(((lower <= truth) & (truth <= upper)).mean()),
        "CPU seconds": seconds,
    }


def long_lorenz(seed: int) -> None:
    series = lorenz(LORENZ_TRAINING + 11 * LORENZ_HORIZON, random_state=0)
    started, step = time.process_time(), LORENZ_STEP * LORENZ_EXPONENT
    model = Forecaster(LORENZ_HORIZON, random_state=seed).fit(series[:LORENZ_TRAINING])
    seconds = time.process_time() - started
    times = [
        valid_time(model.forecast(series[:origin]), series[origin:][:LORENZ_HORIZON], time_step=step)
        for origin in LORENZ_TRAINING + LORENZ_HORIZON * np.arange(10)
    ]
    print(f"Lorenz, seed {seed}: valid for {np.median(times):.1f} Lyapunov times; {seconds:.1f} CPU seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="an .npz file with a (steps, channels) array for each system")
    parser.add_argument("--inputs", nargs="*", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--model", choices=MODELS, default="default")
    parser.add_argument("--seeds", type=int, default=3, help="for the long Lorenz series")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", EchowellWarning)
    for inputs in arguments.inputs:
        runs = [scores(*case, MODELS[arguments.model]) for case in cases(arguments.data, inputs)]
        table = np.array([list(run.values()) for run in runs])
        by_system = table.reshape(-1, len(STARTS), table.shape[1]).mean(axis=1)
        rows = {"mean": by_system.mean(axis=0), "median": np.median(by_system, axis=0)}
        print_table([inputs, *runs[0]], [[name, *map("{:.2f}".format, row)] for name, row in rows.items()])
        print(flush=True)
    for seed in range(arguments.seeds):
        long_lorenz(seed)


if __name__ == "__main__":
    main()
