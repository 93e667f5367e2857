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
WORST_SHOWN = 10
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
        float | None,
        Option(min=0.01, max=1, help="The share of outcomes that the interval should hold. [default: 0.9]"),
    ] = None,
    quantiles: Annotated[
        str | None, Option(metavar="LEVELS", help="Print these in place of the interval, as 0.1,0.5,0.9.")
    ] = None,
    holidays: Annotated[
        str | None,
        Option(metavar="PLACE", help="Learn the public holidays of a country or region: DE, DE-BY."),
    ] = None,
    past_inputs: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="An input that is not known in advance; repeat for more."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each forecast's level, season, calendar and inputs.")
    ] = False,
    totals: Annotated[bool, Option("--totals", help="Add the totals of each id column, and of all.")] = False,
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
        for_fits: dict[str, Any] = {
            "season": season or None,
            "mode": None if mode == "auto" else mode,
            "units": units,
        }
        for_fits |= {"holidays": holidays, "past_inputs": past_inputs or None}
        options.refuse(
            "is for a new fit, and --model is fitted already", **for_fits, save=save, seed=seed or None
        )
        forecaster = _load(model, "Forecaster").set_params(device=device or "cpu")
    elif horizon is None:
        raise EchowellError("--horizon is missing: give the steps to forecast, or a saved --model")
    else:
        forecaster = echowell.Forecaster(
            horizon, mode=mode, holidays=holidays, past_inputs=tuple(past_inputs or ())
        )
        if season:
            forecaster.set_params(season=tuple(season) if season[1:] else season[0])
        options.apply_settings(forecaster, seed=seed, units=units, device=device)

    history = read(data, input_column=[*(read.keywords["input_column"] or ()), *(past_inputs or ())]).read(
        forecaster.schema_ if model else "Forecaster"
    )
    if not model:
        forecaster.fit(history)
    # A model that was fitted here goes on from where it ended, but keeps too little of its past to draw.
    asked = {"coverage": coverage, "quantiles": quantiles, "explain": explain, "totals": totals}
    answer = forecaster.answer(history if model or plot else None, horizon=horizon, **asked)
    if save:
        forecaster.save(save)
    facts = {"settings": forecaster.describe(), "data": history.summary}
    if backtest:
        forecaster.set_params(horizon=horizon or forecaster.horizon)
        facts["backtest"] = _backtest(forecaster, history, backtest, coverage or 0.9)
    print_json(answer.json() | facts) if as_json else answer.write()
    if plot:  # Last, so that a full disk does not cost the forecast.
        echowell.plots.save_figure(echowell.plots.answer(answer), plot)


def _backtest(forecaster: Any, history: Any, windows: int, coverage: float) -> dict[str, Any]:
    """Say on standard error how well the last stretches were forecast, and return the same for --json."""
    table = forecaster.cross_validate(history, windows=windows, coverage=coverage, by_series=True)
    *series, total = table.astype(object).where(table.notna(), None).to_dict("records")
    names = [name for name in ("unique_id", "column") if name in total]
    message = f"Over the last {windows} × {forecaster.horizon} steps: {_figures(total)}"
    if total["mase"] is not None:
        message += f", MASE {total['mase']:.3f} (seasonal naive {total['seasonal_naive_mase']:.3f})"
    if total["coverage"] is not None:
        message += f"; the {coverage:.0%} intervals held {total['coverage']:.0%}"
    print_message(message)
    for own in sorted(series, key=lambda own: -own["mae"])[:WORST_SHOWN]:
        print_message(f"  {' '.join(str(own[name]) for name in names)}: {_figures(own)}")
    if series[WORST_SHOWN:]:
        print_message(f"  These have the largest errors. --json has all {len(series):,} series.")
    return (
        {"windows": windows} | {name: total[name] for name in total if name not in names} | {"series": series}
    )


def _figures(scores: dict[str, Any]) -> str:
    shares = "" if scores["wape"] is None else f", WAPE {scores['wape']:.1%}, bias {scores['bias']:+.1%}"
    return f"mean absolute error {scores['mae']:.4g}{shares}"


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
    state: options.State = None,
    plot: Annotated[Path | None, options.picture("the episodes")] = None,
    preset: Annotated[str | None, Option(help="default, or small for a microcontroller.")] = None,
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
    if state and not (data and (normal or model_path)):
        raise EchowellError("--state needs - as the DATA, and a detector from --model or --normal")
    options.check_files([save, plot, state], *data, *normal)
    options.check_picture("--plot", plot, *data, *normal, model_path)

    checked: Any = read(data) if data else None
    settings: dict[str, Any] = {"false_alarm_rate": false_alarm_rate, "preset": preset, "units": units}
    if model_path:
        options.refuse(f"is settled by {model_path}", **settings, seed=seed or None)
        model = _load(model_path, "AnomalyDetector")
    else:
        usual = (read(normal) if normal else checked).read("AnomalyDetector").stored()
        if not normal:
            checked, usual = usual, usual.beginnings(normal_steps or NORMAL_SHARE).stored()
        at_the_start = " at the start, taken to be normal: --normal or --normal-steps gives others"
        print_message(f"Learning from {usual.rows:,} steps{'' if normal else at_the_start}")
        model = echowell.AnomalyDetector(**{} if normal or normal_steps else GUESSED)
        options.apply_settings(model, **settings, seed=seed)
        with stage("Learning"):
            model.fit(usual)
    if save:
        model.save(save)
    if data:
        follow = data == ["-"] and bool(normal or model_path) and not (plot or as_json)
        asked = {"per_step": per_step, "hindsight": hindsight, "threshold": threshold, "min_steps": min_steps}
        answer = model.answer(checked, **asked, episodes=episodes, follow=follow, state=state)
        answer.write(as_json=as_json)
        if plot:
            echowell.plots.save_figure(echowell.plots.answer(answer), plot)


def _load(path: Path, kind: str) -> Any:
    model = options.load_model(path)
    if model.schema_.kind != kind:
        options.check_predicts_rows(path, model.schema_.kind)
        raise EchowellError(f"{path} holds a {model.schema_.kind}: use `echowell predict` for it")
    return model
