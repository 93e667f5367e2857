"""`echowell forecast` and `echowell detect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import echowell
from echowell.cli import options
from echowell.cli.options import Device, Reader, Seed, Units, reads
from echowell.console import AsJson, print_json, print_message, stage
from echowell.errors import EchowellError

NORMAL_SHARE = 1 / 3
# Nobody has said that the first third is normal, so it may hold a long fault.
GUESSED: dict[str, Any] = {"incident_share": 0.45}


@reads(f"{options.SERIES} input_column absent repeats")
def forecast(
    read: Reader,
    data: Annotated[
        str, Argument(metavar="DATA", help="A table with a row for each step; - for standard input.")
    ],
    horizon: Annotated[
        int | None, Option(min=1, max=10**6, help="The steps to forecast. [default: that of --model]")
    ] = None,
    season: Annotated[
        list[int] | None,
        Option(min=1, help="The steps in a season; repeat for more; 1 for none. [default: found]"),
    ] = None,
    mode: Annotated[str, Option(help="direct, closed_loop or auto.")] = "auto",
    coverage: Annotated[
        float, Option(min=0.01, max=1, help="The share of outcomes that the interval should hold.")
    ] = 0.9,
    backtest: Annotated[
        int | None, Option(min=1, metavar="N", help="Also refit and score on each of the last N horizons.")
    ] = None,
    save: Annotated[Path | None, options.SAVE] = None,
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="Forecast with this saved model, without fitting."),
    ] = None,
    units: Units = None,
    seed: Seed = 0,
    device: Device = None,
    plot: Annotated[Path | None, options.picture("the forecast")] = None,
    as_json: AsJson = False,
) -> None:
    """Forecast the columns of a table, or the series of a long one, with intervals, and print them as CSV."""
    options.check_picture("--plot", plot, data)
    options.check_files([save, plot], data)
    if model:
        for_fits = {"season": season or None, "mode": None if mode == "auto" else mode, "units": units}
        options.refuse(
            "is for a new fit, and --model is fitted already", **for_fits, save=save, seed=seed or None
        )
        forecaster = _load(model, "Forecaster").set_params(device=device or "cpu")
    elif horizon is None:
        raise EchowellError("--horizon is missing: give the steps to forecast, or a saved --model")
    else:
        forecaster = echowell.Forecaster(horizon, mode=mode)
        if season:
            forecaster.set_params(season=tuple(season) if season[1:] else season[0])
        options.apply_settings(forecaster, seed=seed, units=units, device=device)

    history = read(data).read(forecaster.schema_ if model else "Forecaster")
    if not model:
        forecaster.fit(history)
    # A model that was fitted here goes on from where it ended, but keeps too little of its past to draw.
    answer = forecaster.answer(history if model or plot else None, horizon=horizon, coverage=coverage)
    if save:
        forecaster.save(save)
    facts = {"settings": forecaster.describe(), "data": history.summary}
    if backtest:
        forecaster.set_params(horizon=horizon or forecaster.horizon)
        facts["backtest"] = _backtest(forecaster, history, backtest, coverage)
    print_json(answer.json() | facts) if as_json else answer.write()
    if plot:  # Last, so that a full disk does not cost the forecast.
        echowell.plots.save_figure(echowell.plots.answer(answer), plot)


def _backtest(forecaster: Any, history: Any, windows: int, coverage: float) -> dict[str, Any]:
    """Say on standard error how well the last stretches were forecast, and return the same for --json."""
    rows = forecaster.cross_validate(history, windows=windows, coverage=coverage).dropna(subset="y")
    scores = {"windows": windows, "mae": (rows.y - rows.forecast).abs().mean()}
    scores |= {
        name: rows[name].mean() if rows[name].count() else None for name in ("mase", "seasonal_naive_mase")
    }
    message = f"Over the last {windows} × {forecaster.horizon} steps: mean absolute error {scores['mae']:.4g}"
    if scores["mase"] is not None:
        message += f", MASE {scores['mase']:.3f} (seasonal naive {scores['seasonal_naive_mase']:.3f})"
    if "lower" in rows and rows.lower.notna().all():
        scores["coverage"] = rows.y.between(rows.lower, rows.upper).mean()
        message += f"; the {coverage:.0%} intervals held {scores['coverage']:.0%}"
    print_message(message)
    return scores


@reads(options.SERIES)
def detect(
    read: Reader,
    data: Annotated[
        list[str] | None,
        Argument(metavar="DATA...", help="Recordings to check; - to follow standard input line by line."),
    ] = None,
    normal: Annotated[
        list[str] | None, Option(metavar="DATA", help="Recordings of normal running; repeat for more.")
    ] = None,
    normal_steps: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Learn from the first N steps of DATA. [default: a third]"),
    ] = None,
    model_path: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Use a saved detector, and learn nothing.")
    ] = None,
    save: Annotated[Path | None, options.SAVE] = None,
    false_alarm_rate: Annotated[
        float | None, Option(min=0, max=0.5, help="The share of normal steps with an alarm. [default: 0.01]")
    ] = None,
    per_step: Annotated[
        bool, Option("--per-step", help="Print every step's score and alarm, instead of the episodes.")
    ] = False,
    hindsight: Annotated[bool, Option("--hindsight", help="Judge each step by later steps too.")] = False,
    threshold: Annotated[
        float | None, Option(min=0, metavar="X", help="The score above which a step is an alarm.")
    ] = None,
    min_steps: Annotated[int | None, Option(min=1, metavar="N", help="Leave out shorter episodes.")] = None,
    episodes: Annotated[
        bool, Option("--episodes", help="On standard input, print each episode as it opens and closes.")
    ] = False,
    plot: Annotated[Path | None, options.picture("the episodes")] = None,
    units: Units = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Learn how sensors behave in normal running, and print the episodes in which they do not, as CSV."""
    data, normal = data or [], normal or []
    if sum(map(bool, (normal, normal_steps, model_path))) > 1:
        raise EchowellError("--normal, --normal-steps and --model each say what is normal: give one of them")
    if not data and (plot or not (normal and save)):
        raise EchowellError("give the DATA to check, or --normal and --save to learn a detector for later")
    if not data:
        options.refuse("is not saved: give it with the DATA", threshold=threshold, min_steps=min_steps)
    options.check_files([save, plot], *data, *normal)
    options.check_picture("--plot", plot, *data, *normal, model_path)

    checked: Any = read(data) if data else None
    if model_path:
        options.refuse(
            f"is settled by {model_path}", false_alarm_rate=false_alarm_rate, units=units, seed=seed or None
        )
        model = _load(model_path, "AnomalyDetector")
    else:
        usual = (read(normal) if normal else checked).read("AnomalyDetector").stored()
        if not normal:
            checked, usual = usual, usual.beginnings(normal_steps or NORMAL_SHARE).stored()
        at_the_start = " at the start, taken to be normal: --normal or --normal-steps gives others"
        print_message(f"Learning from {usual.rows:,} steps{'' if normal else at_the_start}")
        model = echowell.AnomalyDetector(**{} if normal or normal_steps else GUESSED)
        options.apply_settings(model, false_alarm_rate=false_alarm_rate, units=units, seed=seed)
        with stage("Learning"):
            model.fit(usual)
    if save:
        model.save(save)
    if data:
        follow = data == ["-"] and bool(normal or model_path) and not (plot or as_json)
        asked = {"per_step": per_step, "hindsight": hindsight, "threshold": threshold, "min_steps": min_steps}
        (answer := model.answer(checked, **asked, episodes=episodes, follow=follow)).write(as_json=as_json)
        if plot:
            echowell.plots.save_figure(echowell.plots.answer(answer), plot)


def _load(path: Path, kind: str) -> Any:
    model = echowell.load(path)
    if model.schema_.kind != kind:
        options.check_predicts_rows(path, model.schema_.kind)
        raise EchowellError(f"{path} holds a {model.schema_.kind}: use `echowell predict` for it")
    return model
