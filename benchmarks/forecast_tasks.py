"""The forecaster on dated tasks of fev-bench and GIFT-Eval, beside the published figures.

python benchmarks/forecast_tasks.py FOLDER                   # The table.
python benchmarks/forecast_tasks.py FOLDER --earlier         # The same, on the stretches before the tests.
python benchmarks/forecast_tasks.py FOLDER --parts planner   # Totals, and WAPE beside mlforecast's LightGBM.
python benchmarks/forecast_tasks.py FOLDER --parts speed     # Beside Chronos-2, which it downloads.

docs/results/forecasting.md has the protocols.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from echowell import Forecaster
from echowell.console import print_table
from echowell.forecast.memories import fit as memories

LEVELS, REFIT_EVERY = np.arange(1, 10) / 10, 4
PUBLISHED = "tabpfn-ts-3", "tirex-2", "tirex"
PLANNERS = "rohlik_orders_1D", "walmart_1W", "hierarchical_sales_1D", "car_parts_1M"
KEYS = ["unique_id", "ds"]


class Window(NamedTuple):
    history: pd.DataFrame
    inputs: pd.DataFrame | None
    """Those of the history and of the steps to forecast, where the past-only ones are blank."""
    future: pd.DataFrame
    """With the truth in `y`."""


def windows_of(task: Any, folder: Path, earlier: bool = False) -> Iterator[Window]:
    table = pd.read_parquet(folder / f"{task.name}.parquet").rename(columns={"id": KEYS[0], "time": KEYS[1]})
    table = table.sort_values(KEYS, ignore_index=True)
    known, past = ([name for name in names.split(";") if name] for names in (task.known, task.past_only))
    by_id, span = table.groupby(KEYS[0]), task.horizon + (task.windows - 1) * task.step
    step, length = by_id.cumcount(), by_id.y.transform("size")
    first = length - span
    if task.first_cutoff:
        first = (table.ds <= task.first_cutoff).groupby(table.unique_id).transform("sum")
    count = min(task.windows, max(1, first.max() // 3 // task.step)) if earlier else task.windows
    for window in range(count):
        seen = first + (window - count * earlier) * task.step
        rows = table[(seen > 0) & (seen + task.horizon <= length) & (step < seen + task.horizon)]
        is_past = (step < seen)[rows.index]
        inputs = rows[KEYS + known].join(rows[past].astype(float).where(is_past, axis=0))
        yield Window(rows.loc[is_past, [*KEYS, "y"]], inputs if known + past else None, rows[~is_past])


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def forecasts(task: Any, folder: Path, earlier: bool = False) -> Iterator[tuple[Window, pd.DataFrame, dict]]:
    """Each window, its quantiles, and facts about the fit."""
    for number, window in enumerate(windows_of(task, folder, earlier)):
        if number % REFIT_EVERY == 0:
            model, seconds = timed(Forecaster(task.horizon, random_state=0).fit, *window[:2])
        facts = {"fit": seconds, "memories": model.shares_["memories"].mean(), "model": model}
        yield window, model.forecast_quantiles(LEVELS, *window[:2]), facts


def scored(task: Any, folder: Path, earlier: bool) -> dict[str, float]:
    """fev-bench averages over windows and channels, and GIFT-Eval pools everything."""
    tables = []
    for number, ((history, _, future), answer, facts) in enumerate(forecasts(task, folder, earlier)):
        changes = history.groupby(KEYS[0]).y.diff(task.season).abs().groupby(history.unique_id).mean()
        quantiles, truth = answer.iloc[:, -len(LEVELS) :].to_numpy(), future.y.astype(float)
        misses = truth.to_numpy()[:, None] - quantiles
        losses = 2 * np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean(axis=1)
        is_pooled, covered = task.benchmark == "gift", truth.between(quantiles[:, 0], quantiles[:, -1])
        figures = {"loss": losses, "size": truth.abs(), "covered": covered.where(truth.notna()).astype(float)}
        figures["SQL"] = losses / future.unique_id.map(changes.where(changes > 0)).astype(float)
        channel = "" if is_pooled else future.unique_id.str.partition("/")[2]
        figures |= {name: facts[name] for name in ("fit", "memories")}
        tables.append(pd.DataFrame(figures).assign(window=number * (not is_pooled), channel=channel))
    means = (rows := pd.concat(tables)).groupby(["window", "channel"]).mean()
    means = means.assign(WQL=means.loss / means["size"]).groupby("window").mean().mean()
    return {
        "loss": means[task.loss],
        "covered": means.covered,
        "memories": means.memories,
        "fit": rows.fit.max(),
    }


def accuracy(tasks: pd.DataFrame, folder: Path, earlier: bool) -> None:
    published = pd.read_csv(folder / "published.csv").pivot(
        index="task", columns="method", values="quantile_loss"
    )
    table = pd.DataFrame({name: scored(task, folder, earlier) for name, task in tasks.iterrows()}).T
    ratios = published.reindex(table.index)[list(PUBLISHED)].assign(echowell=table.loss)
    ratios = ratios.div(published["chronos-2"][table.index], axis=0)[["echowell", *PUBLISHED]]
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean(skipna=False))
    table.loc["geometric mean", "covered"] = table.covered.mean()
    table = ratios.join(table[["covered", "memories", "fit"]]).map("{:.3f}".format).replace("nan", "")
    print_table(
        ["loss over Chronos-2's", *table.columns[:-3], "80% covered", "memories", "fit, s"],
        table.reset_index().values.tolist(),
    )


def lightgbm(task: Any, window: Window) -> np.ndarray:
    """mlforecast with recent and seasonal lags, rolling means, the calendar and the known inputs."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean
    from mlforecast.target_transforms import LocalStandardScaler

    known = [name for name in task.known.split(";") if name]
    history = window.history.assign(
        y=window.history.groupby(KEYS[0]).y.transform(
            lambda own: own.astype(float).interpolate(limit_direction="both")
        )
    )
    history = history.merge(window.inputs[KEYS + known]) if known else history
    lags = {"D": [*range(1, 8), 14, 21, 28, 364], "W": [1, 2, 3, 4, 51, 52, 53], "M": [1, 2, 3, 6, 12]}[
        task.freq[0]
    ]
    dates = {"D": ["dayofweek", "day", "dayofyear"], "W": ["dayofyear"], "M": ["month"]}[task.freq[0]]
    means = {1: [RollingMean(size, min_samples=1) for size in ((7, 28) if task.freq == "D" else (4, 13))]}
    learner = LGBMRegressor(n_estimators=300, learning_rate=0.05, num_leaves=63, random_state=0, verbose=-1)
    model = MLForecast([learner], task.freq, lags, means, dates, target_transforms=[LocalStandardScaler()])
    model.fit(history, static_features=[], dropna=False)
    found = model.predict(task.horizon, X_df=window.future[KEYS + known] if known else None)
    return window.future[KEYS].merge(found, how="left").iloc[:, -1].clip(lower=0).fillna(0).to_numpy()


def planner(tasks: pd.DataFrame, folder: Path, earlier: bool) -> None:
    """Both are fitted anew for every window, and timed from the frames to the forecast."""

    def ours(task: Any, window: Window) -> np.ndarray:
        model = Forecaster(task.horizon, random_state=0).fit(*window[:2])
        return model.forecast_quantiles([0.5])[["mean", "0.5"]].to_numpy().T

    rows = []
    for name, task in tasks[tasks.index.isin(PLANNERS)].iterrows():
        windows = list(windows_of(task, folder, earlier))
        truth = np.concatenate([each.future.y.to_numpy(float) for each in windows])
        for title, method in ("echowell", ours), ("LightGBM", lightgbm):
            found, seconds = zip(*(timed(method, task, each) for each in windows), strict=True)
            errors = np.atleast_2d(np.hstack(found) - truth) / np.nansum(np.abs(truth))
            for own, kind in zip(errors, ("", "'s median"), strict=False):
                figures = (
                    f"{np.nansum(np.abs(own)):.2%}",
                    f"{np.nansum(own):+.1%}",
                    f"{np.median(seconds):.1f}",
                )
                rows.append([name, title + kind, *figures])
    print_table(["", "", "WAPE", "bias", "seconds a window"], rows)


def speed(tasks: pd.DataFrame, folder: Path, earlier: bool) -> None:
    """The first window of each task, from a model that is fitted or loaded already."""
    from chronos import Chronos2Pipeline

    pipeline, rows = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu"), []
    for name, task in tasks.iterrows():
        (history, inputs, future), _, facts = next(forecasts(task, folder, earlier))
        known = [each for each in task.known.split(";") if each]
        ours = timed(facts["model"].forecast_quantiles, LEVELS, history, inputs)[1]
        names = {
            "id_column": KEYS[0],
            "timestamp_column": KEYS[1],
            "target": "y",
            "prediction_length": task.horizon,
        }
        context, coming = (
            history if inputs is None else history.merge(inputs),
            future[KEYS + known] if known else None,
        )
        started = time.perf_counter()
        pipeline.predict_df(context, coming, quantile_levels=LEVELS.tolist(), **names)
        theirs = time.perf_counter() - started
        rows.append([name, f"{ours:.3f}", f"{theirs:.2f}", f"{theirs / ours:.0f}"])
    print_table(["seconds", "echowell", "Chronos-2", "ratio"], rows)


PARTS = {"accuracy": accuracy, "planner": planner, "speed": speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds forecast_tasks")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["accuracy"])
    parser.add_argument("--tasks", nargs="+", help="by default, all")
    parser.add_argument("--earlier", action="store_true", help="use the stretches before the test windows")
    parser.add_argument("--no-layer", action="store_true", help="leave out the memories' random layer")
    arguments = parser.parse_args()
    folder = arguments.data / "forecast_tasks"
    tasks = pd.read_csv(folder / "tasks.csv", keep_default_na=False, index_col="name")
    if arguments.no_layer:
        memories.LAYER_GAIN = 0.0
    warnings.simplefilter("ignore", UserWarning)  # Of gaps, from echowell and from mlforecast.
    for part in arguments.parts:
        PARTS[part](tasks.loc[arguments.tasks or tasks.index], folder, arguments.earlier)


if __name__ == "__main__":
    main()
