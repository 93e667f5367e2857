"""The time-series estimators, with their defaults, beside the peers. docs/series.md has the protocols.

make bench-series DATA=path/to/series
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import numpy as np
import series_peers as peers

from echowell import EchowellWarning, Forecaster, SequenceClassifier
from echowell.arrays import Floats
from echowell.cli.output import print_table
from echowell.io.cases import Cases, read_cases
from echowell.io.steps import read_series

CLASSIFICATION = ("JapaneseVowels", "BasicMotions", "GunPoint", "ItalyPowerDemand", "OSULeaf")
# Shipped with aeon: short training sets, very unequal lengths, and 1,460 steps.
OTHER_SETS = ("ArrowHead", "PickupGestureWiimoteZ", "ACSF1")
STABILITY_SEEDS = 20


def ours(**settings: Any) -> Callable[[Cases, Cases, int], Any]:
    def classify(train: Cases, test: Cases, seed: int) -> Any:
        model = SequenceClassifier(random_state=seed, **settings).fit(train.sequences, train.labels)
        return model.predict(test.sequences)

    return classify


CLASSIFIERS = {
    "echowell": ours(),
    "no reservoir": ours(reservoir="passthrough", differences=True),
    "MiniRocket": peers.minirocket,
    "ReservoirPy": peers.reservoirpy_classifier,
}


def classification(folder: Path, names: tuple[str, ...], seeds: int) -> dict[str, Any]:
    results: dict[str, Any] = {model: {} for model in CLASSIFIERS}
    for name in names:
        train, test = (
            read_cases(next((folder / name).glob(f"{name}_{part}.ts*"))) for part in ("TRAIN", "TEST")
        )
        runs: dict[str, list[tuple[float, float]]] = {model: [] for model in CLASSIFIERS}
        # The first round only warms up. Models take turns, to share any noise.
        for seed in 0, *range(seeds):
            for model, classify in CLASSIFIERS.items():
                started = time.perf_counter()
                predicted = classify(train, test, seed)
                runs[model].append(
                    (100 * np.mean(predicted == np.array(test.labels)), time.perf_counter() - started)
                )
        for model, outcomes in runs.items():
            accuracies, seconds = zip(*outcomes[1:], strict=True)
            results[model][name] = {"accuracy": median(accuracies), "seconds": median(seconds)}
    rows = []
    for model, sets in results.items():
        accuracies = [each["accuracy"] for each in sets.values()]
        seconds = sum(each["seconds"] for each in sets.values())
        rows.append(
            [model, *(f"{value:.1f}" for value in accuracies), f"{mean(accuracies):.2f}", f"{seconds:.2f}"]
        )
    print_table(["accuracy, %", *names, "mean", "seconds"], rows)
    return results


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
        read_series(folder / name).values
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
    chosen = f"{model.mode_}, {model.lags_} lags, {reservoir} reservoir"
    facts = {"90% coverage": test.coverage, "fit seconds": seconds, "clipped": bool(caught), "chosen": chosen}
    return scored(task, test.forecasts) | facts


def scored(task: Task, forecasts: Floats) -> dict[str, Any]:
    actuals = np.array([task.series[origin : origin + task.horizon] for origin in task.origins])
    return {name: float(score(forecasts - actuals, actuals)) for name, score in task.scores.items()}


def forecasting(folder: Path, seeds: int) -> dict[str, Any]:
    results = {}
    for name, task in forecasting_tasks(folder).items():
        free_run = name == "laser free run"
        arguments = task.series, task.train, task.horizon, task.origins
        runs = {
            "echowell": [
                run_forecaster(task, seed) for seed in range(STABILITY_SEEDS if free_run else seeds)
            ],
            "no reservoir": [run_forecaster(task, seed, reservoir="passthrough") for seed in range(seeds)],
            "ReservoirPy": [
                scored(task, peers.reservoirpy_forecasts(*arguments, seed, free_run)) for seed in range(seeds)
            ],
            "seasonal naive": [scored(task, peers.seasonal_naive(*arguments, task.season))],
        }
        measures = [*task.scores, "90% coverage", "fit seconds"]
        rows = [
            [
                model,
                *(
                    f"{median(run[key] for run in each[:seeds]):.4g}" if key in each[0] else ""
                    for key in measures
                ),
            ]
            for model, each in runs.items()
        ]
        print_table([name, *measures], rows)
        print("chosen:", "; ".join(sorted({run["chosen"] for run in runs["echowell"][:seeds]})))
        if free_run:
            errors, clipped = zip(*((run["NMSE"], run["clipped"]) for run in runs["echowell"]), strict=True)
            print(
                f"over {len(errors)} seeds: median NMSE {median(errors):.3g}, worst {max(errors):.3g}, "
                f"{sum(clipped)} clipped"
            )
        print(flush=True)
        results[name] = runs
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of series")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", choices=("classification", "other-sets", "forecasting"))
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    parts = {
        "classification": lambda: classification(arguments.data, CLASSIFICATION, arguments.seeds),
        "other-sets": lambda: classification(peers.AEON_DATA, OTHER_SETS, arguments.seeds),
        "forecasting": lambda: forecasting(arguments.data, arguments.seeds),
    }
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, run in parts.items():
        if arguments.only in (None, name):
            (arguments.out / f"series-{name}.json").write_text(json.dumps(run(), indent=2))
            print(flush=True)


if __name__ == "__main__":
    main()
