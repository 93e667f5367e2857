"""The forecaster on single long series, beside ReservoirPy. docs/results/forecasting.md has the figures.

make bench-series

Sunspots are fitted on 2,400 months, and scored at step 12 from 409 origins. ETTh1's 7 standardised columns
are fitted on 8,640 rows, and scored over 96 steps from 2,785 origins, starting at row 11,520. ReservoirPy has
500 units and the best of 16 settings on the last fifth of the training series. Its figures are medians of
3 seeds.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import series_peers as peers

from echowell import Data, EchowellWarning, Forecaster
from echowell.arrays import Floats
from echowell.console import print_table

STABILITY_SEEDS = 20


class Task(NamedTuple):
    series: Floats
    train: int
    horizon: int
    origins: range
    season: int
    scores: dict[str, Callable[[Floats, Floats], float]]
    """From errors and actual values, each (origins, horizon, channels)."""


def forecasting_tasks(folder: Path) -> dict[str, Task]:
    laser, sunspots, ett = (
        Data(folder / name).read("Forecaster").on_even_steps()[0].interpolate().to_numpy()
        for name in ("santafe_laser.csv", "monthly-sunspots.csv", "ETTh1.csv.gz")
    )
    ett = (ett[:14_400] - ett[:8640].mean(axis=0)) / ett[:8640].std(axis=0)

    def normalised(errors: Floats, actuals: Floats) -> Floats:
        return (errors**2).mean(axis=(1, 2)) / actuals.var(axis=(1, 2))

    return {
        "laser": Task(
            laser[:7000],
            5000,
            1,
            range(5000, 7000),
            8,
            {"one-step NRMSE": lambda e, a: np.sqrt((e**2).mean()) / a.std()},
        ),
        "laser free run": Task(
            laser[:2000],
            1000,
            100,
            range(1000, 2000, 100),
            8,
            {
                "NMSE": lambda e, a: normalised(e, a)[0],
                "median NMSE of ten origins": lambda e, a: np.median(normalised(e, a)),
                "mean NMSE of ten origins": lambda e, a: normalised(e, a).mean(),
            },
        ),
        "sunspots": Task(
            sunspots,
            2400,
            12,
            range(2400, 2809),
            132,
            {"RMSE of step 12": lambda e, _: np.sqrt((e[:, -1] ** 2).mean())},
        ),
        "ETTh1": Task(ett, 8640, 96, range(11_520, 14_305), 24, {"MSE": lambda e, _: (e**2).mean()}),
    }


def run_forecaster(task: Task, seed: int, **settings: Any) -> dict[str, Any]:
    started = time.perf_counter()
    model = Forecaster(task.horizon, random_state=seed, **settings).fit(task.series[: task.train])
    seconds = time.perf_counter() - started
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", EchowellWarning)
        model.forecast()
    with warnings.catch_warnings(action="ignore", category=EchowellWarning):
        test = model.backtest(task.series, start=task.origins.start, stride=task.origins.step)
    reservoir = "no" if model.reservoir_ == "passthrough" else "with"
    share = model.shares_["lags"].mean()
    chosen = f"{model.mode_}, {model.lags_} lags, {reservoir} reservoir, lags' share {share:.0%}"
    facts = {"90% coverage": test.coverage, "fit seconds": seconds, "clipped": bool(caught), "chosen": chosen}
    return scored(task, test.forecasts) | facts


def scored(task: Task, forecasts: Floats) -> dict[str, Any]:
    actuals = np.array([task.series[origin : origin + task.horizon] for origin in task.origins])
    return {name: float(score(forecasts - actuals, actuals)) for name, score in task.scores.items()}


def report(name: str, task: Task, seeds: int, with_peers: bool) -> None:
    free_run, arguments = name == "laser free run", (task.series, task.train, task.horizon, task.origins)
    runs = {
        "echowell": [run_forecaster(task, seed) for seed in range(STABILITY_SEEDS if free_run else seeds)]
    }
    if with_peers:
        runs |= {
            "no reservoir": [run_forecaster(task, 0, reservoir="passthrough")],
            "ReservoirPy": [
                scored(task, peers.reservoirpy_forecasts(*arguments, seed, free_run)) for seed in range(seeds)
            ],
            "seasonal naive": [scored(task, peers.seasonal_naive(*arguments, task.season))],
        }
    measures = [*task.scores, "90% coverage", "fit seconds"]
    rows = [
        [
            model,
            *(f"{median(run[key] for run in own[:seeds]):.4g}" if key in own[0] else "" for key in measures),
        ]
        for model, own in runs.items()
    ]
    print_table([name, *measures], rows)
    print("chosen:", "; ".join(sorted({run["chosen"] for run in runs["echowell"][:seeds]})))
    if free_run:
        errors, clipped = zip(*((run["NMSE"], run["clipped"]) for run in runs["echowell"]), strict=True)
        print(
            f"{len(errors)} seeds: median NMSE {median(errors):.3g}, worst {max(errors):.3g}, "
            f"{sum(clipped)} clipped"
        )
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of series")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tasks", nargs="+", help="by default, all")
    parser.add_argument("--no-peers", action="store_true", help="run only echowell's default")
    arguments = parser.parse_args()
    for name, task in forecasting_tasks(arguments.data).items():
        if name in (arguments.tasks or [name]):
            report(name, task, arguments.seeds, not arguments.no_peers)


if __name__ == "__main__":
    main()
