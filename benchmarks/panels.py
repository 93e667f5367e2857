"""The forecaster on public panels, with known inputs, and beside statsforecast's AutoETS.

make bench-panels                           # Errors and coverage.
make bench-panels ARGS="--parts time"       # Beside AutoETS, and on 100,000 series.

docs/results/forecasting.md has the protocols.
"""

import argparse
import json
import os
import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from echowell import Forecaster
from echowell.arrays import Floats
from echowell.console import print_table

KNOWN_INPUTS = ["holiday", "workingday", "weathersit", "temp", "hum", "windspeed"]


def read_panel(folder: Path, name: str) -> list[Floats]:
    table = pd.read_csv(folder / f"forecast/{name}.csv.gz")
    return [own.to_numpy(float) for _, own in table.groupby("id", sort=False).value]


def mase(panel: list[Floats], forecasts: Any, season: int) -> float:
    """The last steps of each series are the truth. A series that never changes over a season is left out."""
    horizon = len(forecasts[0])
    scales = np.array([np.abs(own[season:-horizon] - own[: -horizon - season]).mean() for own in panel])
    errors = np.abs(np.array([own[-horizon:] for own in panel]) - forecasts).mean(axis=1)
    return float((errors[scales > 0] / scales[scales > 0]).mean())


def accuracy(folder: Path) -> None:
    rows = []
    for name, _, season, horizon in pd.read_csv(folder / "forecast/INDEX.csv").itertuples(index=False):
        panel = read_panel(folder, name)
        past, truth = [own[:-horizon] for own in panel], np.array([own[-horizon:] for own in panel])
        model = Forecaster(horizon, season=season, random_state=0).fit(past)
        table = model.forecast_quantiles([0.5, 0.05, 0.95])
        means, forecasts, lower, upper = table.iloc[:, -4:].to_numpy().T.reshape(4, -1, horizon)
        naive = [np.resize(own[-season:], horizon) for own in past]
        errors = (f"{mase(panel, each, season):.3f}" for each in (forecasts, means, naive))
        covered, share = np.mean((lower <= truth) & (truth <= upper)), model.shares_["memories"].mean()
        rows.append([name, *errors, f"{covered:.1%}", str(model.season_), f"{share:.0%}"])
    print_table(["", "MASE", "of the mean", "seasonal naive", "covered", "seasons", "memories"], rows)


def known_inputs(folder: Path) -> None:
    days = pd.read_csv(folder / "series/bike_sharing/day.csv")
    for title, inputs in ("with inputs", days[KNOWN_INPUTS].to_numpy(float)), ("without", None):
        table = Forecaster(14, random_state=0).cross_validate(days.cnt.to_numpy(float), inputs, windows=8)
        print(f"bike rentals, {title}: mean absolute error {(table.y - table.forecast).abs().mean():.0f}")


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def speed(folder: Path) -> None:
    panel = read_panel(folder, "m3_monthly")
    past = [own[:-18] for own in panel]

    def ours(series: list[Floats]) -> Any:
        return Forecaster(18, season=12, random_state=0).fit(series).forecast()

    ours(past[:50])
    random = np.random.default_rng(0)
    for count in 10_000, 100_000:
        many = [own * random.lognormal(0, 0.02, len(own)) for own in (past * 71)[:count]]
        seconds, peak = timed(partial(ours, many))[1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"{count:,} series: {seconds:.1f} s, and a peak of {peak / 2**10:.0f} MiB", flush=True)

    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    def theirs(series: list[Floats]) -> Any:
        parts = (pd.DataFrame({"unique_id": at, "ds": range(len(y)), "y": y}) for at, y in enumerate(series))
        engine = StatsForecast([AutoETS(season_length=12)], freq=1, n_jobs=os.cpu_count())
        return engine.forecast(df=pd.concat(parts), h=18).AutoETS.to_numpy().reshape(-1, 18)

    theirs(past[:4])
    results = {}
    for name, method in ("echowell", ours), ("AutoETS", theirs):
        forecasts, seconds = timed(partial(method, past))
        results[name] = {"MASE": mase(panel, np.array(forecasts), 12), "seconds": seconds}
        print(f"m3_monthly, {name}: MASE {results[name]['MASE']:.3f} in {seconds:.1f} s")
    Path("results").mkdir(exist_ok=True)
    Path("results/panels.json").write_text(json.dumps(results))


PARTS = {"accuracy": accuracy, "inputs": known_inputs, "time": speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds forecast and series")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["accuracy", "inputs"])
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.data)


if __name__ == "__main__":
    main()
