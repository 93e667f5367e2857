"""`echowell forecast` and `echowell detect`."""

from pathlib import Path
from typing import Any

import echowell
from echowell.cli import flags
from echowell.cli.flags import JSON, SERIES, Flag, Given, takes
from echowell.console import print_json, print_message, stage
from echowell.errors import EchowellError

NORMAL_SHARE = 1 / 3
WORST_SHOWN = 10
# Nobody has said that the first third is normal, so it may hold a long fault.
GUESSED = {"incident_share": 0.45}

FILES = [
    Flag("--plot PICTURE", Path, "Draw the result: a .png, .svg or .pdf file."),
    Flag("--save MODEL", Path, "Save the fitted model."),
    Flag("--model MODEL", Path, "Use a saved model, and fit nothing."),
]
HISTORY = [
    Flag("DATA", str, "A table with a row for each date, or - for standard input.", default=...),
    Flag("--input-column COLUMN", list[str], "An input that is known in advance, such as a price."),
]
FORECASTER = [
    Flag("--holidays PLACE", str, "Learn the public holidays of a country or region: DE, DE-BY."),
    Flag("--past-inputs COLUMN", list[str], "An input that is not known in advance."),
    Flag("--season STEPS", list[int], "The length of a season, or 1 for none. Usually found for you.", 1),
    Flag("--mode MODE", str, "direct or closed_loop, to forecast from lags alone. [default: auto]"),
    *flags.RESERVOIR,
]
FORECASTS = [
    Flag("--horizon N", int, "The steps to forecast. It is optional with --model.", 1, 10**6),
    Flag("--coverage SHARE", float, "The share of outcomes in the interval. [default: 0.9]", 0.01, 1),
    Flag("--quantiles LEVELS", str, "Print these, such as 0.1,0.5,0.9, instead of the interval."),
    Flag("--explain", bool, "Split each forecast into level, season, calendar and inputs."),
    Flag("--totals", bool, "Add the totals for each id, and for all series."),
]
BACKTEST = Flag("--backtest N", int, "Also measure the errors on the last N horizons, by refitting.", 1)
RECORDINGS = [
    Flag("DATA...", list[str], "Recordings to check, or - to follow standard input line by line."),
    Flag("--normal DATA", list[str], "A recording of normal running, to learn from."),
    Flag("--normal-steps N", int, "Learn from the first N steps of DATA. [default: a third]", 1),
]
DETECTOR = [
    Flag("--false-alarm-rate SHARE", float, "The share of normal steps that alarm. [default: 0.01]", 0, 0.5),
    Flag("--preset NAME", str, "default, or small for a microcontroller."),
    *flags.RESERVOIR,
]
ALARMS = [
    Flag("--per-step", bool, "Print every step's score and alarm, instead of the episodes."),
    Flag("--hindsight", bool, "Judge each step by later steps too."),
    Flag("--threshold SCORE", float, "Raise an alarm above this score.", 0),
    Flag("--min-steps N", int, "Leave out episodes of fewer steps.", 1),
    Flag("--episodes", bool, "Print each episode as it opens and closes, instead of every step."),
    flags.STATE,
]


@takes(*HISTORY, *FORECASTS, BACKTEST, *FILES, *FORECASTER, JSON, flags.DEVICE, *SERIES, *flags.DATES)
def forecast(given: Given) -> None:
    """Forecast the series in a table, with intervals.

    The table has a column for each series, or an --id-column that tells the series apart.
    """
    given.check_files("save plot")
    if given.model:
        given.refuse([*FORECASTER, "save"], "is for a new fit, and --model is fitted already")
        model = given.saved_model("forecast", whole=bool(given.backtest))
    elif given.horizon is None:
        raise EchowellError("--horizon is missing: give the steps to forecast, or a saved --model")
    else:
        model = given.new_model("Forecaster", [*FORECASTER, "horizon", "device"])
        model.set_params(past_inputs=tuple(given.past_inputs or ()))
        if season := given.season:
            model.set_params(season=tuple(season) if season[1:] else season[0])

    inputs = [*(given.input_column or ()), *(given.past_inputs or ())]
    table = given.table(given.data, input_column=inputs)
    history = table.read(model.schema_ if given.model else "Forecaster")
    if not given.model:
        model.fit(history)
    # A model that was fitted here goes on from where it ended, but keeps too little of its past to draw.
    answer = model.answer(history if given.model or given.plot else None, **given.of(FORECASTS))
    if given.save:
        model.save(given.save)
    facts = {"settings": model.describe(), "data": history.summary} if given.json else {}
    if given.backtest:
        model.set_params(**given.of("horizon"))
        facts["backtest"] = _backtest(model, history, given.backtest, given.coverage or 0.9)
    print_json(answer.json() | facts) if given.json else answer.write()
    if given.plot:  # Last, so that a full disk does not cost the forecast.
        echowell.plots.save_figure(echowell.plots.answer(answer), given.plot)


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
    scores = {name: total[name] for name in total if name not in names}
    return {"windows": windows, **scores, "series": series}


def _figures(scores: dict[str, Any]) -> str:
    shares = "" if scores["wape"] is None else f", WAPE {scores['wape']:.1%}, bias {scores['bias']:+.1%}"
    return f"mean absolute error {scores['mae']:.4g}{shares}"


@takes(*RECORDINGS, *FILES, *ALARMS, *DETECTOR, JSON, *SERIES)
def detect(given: Given) -> None:
    """Find where sensor readings stop being normal.

    Each run of alarms is an episode, and is printed as a row of CSV.
    """
    if len(given.of("normal normal_steps model")) > 1:
        raise EchowellError("--normal, --normal-steps and --model each say what is normal: give one of them")
    if not given.data:
        if given.plot or not (given.normal and given.save):
            raise EchowellError("give the DATA to check, or --normal and --save to learn a detector")
        given.refuse("threshold min_steps", "is not saved: give it with the DATA")
    has_detector = bool(given.normal or given.model)
    if given.state and not (given.data and has_detector):
        raise EchowellError("--state needs - as the DATA, and a detector from --model or --normal")
    given.check_files("save plot state")

    checked = given.table(given.data) if given.data else None
    if given.model:
        given.refuse(DETECTOR, f"is settled by {given.model}")
        model = given.saved_model("detect", whole=bool(given.save))
    else:
        usual = given.table(given.normal or given.data).read("AnomalyDetector").stored()
        if not given.normal:
            checked, usual = usual, usual.beginnings(given.normal_steps or NORMAL_SHARE).stored()
        at_the_start = " at the start, taken to be normal: --normal or --normal-steps gives others"
        print_message(f"Learning from {usual.rows:,} steps{'' if given.normal else at_the_start}")
        model = given.new_model("AnomalyDetector", DETECTOR)
        with stage("Learning"):
            model.set_params(**{} if given.normal or given.normal_steps else GUESSED).fit(usual)
    if given.save:
        model.save(given.save)
    if given.data:
        follow = given.data == ["-"] and has_detector and not (given.plot or given.json)
        (answer := model.answer(checked, **given.of(ALARMS), follow=follow)).write(as_json=given.json)
        if given.plot:
            echowell.plots.save_figure(echowell.plots.answer(answer), given.plot)
