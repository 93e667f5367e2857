"""`echowell forecast`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from echowell.cli import measurements as table
from echowell.cli.options import Device, Seed, Units, apply_settings
from echowell.cli.output import (
    AsJson,
    check_output,
    check_picture,
    print_csv,
    print_json,
    print_message,
)
from echowell.errors import EchowellError, warn

PLOTTED_HORIZONS, FEWEST_PLOTTED_STEPS = 5, 150
PARTS = {"forecast": "", "lower": "_lower", "upper": "_upper"}
# The flags that a saved model remembers.
NOTED = ("column", "input_column", "id_column")


def forecast(
    data: Annotated[
        str,
        Argument(metavar="DATA", help="A table with a row for each step; - for standard input."),
    ],
    horizon: Annotated[
        int | None, Option(min=1, max=10**6, help="The steps to forecast. [default: that of --model]")
    ] = None,
    column: table.Columns = None,
    input_column: Annotated[
        list[str] | None,
        Option(help="A column known in advance, filled in for the rows to forecast; repeat for more."),
    ] = None,
    id_column: Annotated[
        str | None, Option(help="In a long table, the column that names each row's series.")
    ] = None,
    date_column: table.DateColumns = None,
    date_order: table.DateOrder = None,
    ignore_dates: table.IgnoreDates = False,
    decimal: table.Decimal = None,
    missing: table.Missing = None,
    encoding: table.Encoding = None,
    sheet: table.Sheet = None,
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
    save: Annotated[Path | None, Option(metavar="MODEL", help="Write the fitted model to this file.")] = None,
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="Forecast with this saved model, without fitting."),
    ] = None,
    units: Units = None,
    seed: Seed = 0,
    device: Device = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the forecast, as .png, .svg or .pdf.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Forecast the columns of a table, or the series of a long one, with intervals, and print them as CSV."""
    flags = dict(locals())
    if plot is not None:
        check_picture("--plot", plot, data)
    if save is not None:
        check_output(save, data)
    forecaster = _forecaster(flags)
    horizon = horizon or forecaster.horizon
    if model is not None:
        flags |= {name: flags[name] or forecaster.notes_.get(name) for name in NOTED}
    history, inputs, understood = read_history(data, table.series_options(flags), horizon)

    # A model that is fitted here goes on from where it ended. A saved one is given the history.
    given = {"history": history, "inputs": inputs, "horizon": horizon} if model else {}
    if model is None:
        forecaster.fit(history, inputs)
    try:
        parts = dict(zip(PARTS, forecaster.forecast_with_interval(coverage, **given), strict=True))
    except EchowellError as error:
        parts = {"forecast": forecaster.forecast(**given)}
        warn(str(error))
    if save is not None:
        forecaster.save(save, notes={name: flags[name] for name in NOTED})
    result = {"coverage": coverage if "lower" in parts else None, "settings": forecaster.describe()}
    if backtest:
        result["backtest"] = _scores(
            forecaster.set_params(horizon=horizon), history, inputs, backtest, coverage
        )

    labels = _labels(history.index, parts["forecast"].index)
    columns = {
        name: {part: frame.to_numpy()[:, at] for part, frame in parts.items()}
        for at, name in enumerate(understood["columns"])
    }
    if as_json:
        print_json(
            {f"{name}s": each for name, each in labels.items()}
            | {"columns": columns, **result, "data": understood}
        )
    else:
        names = [flags["id_column"] or name if name == "id" else name for name in labels]
        header = [*names, *(name + PARTS[part] for name in columns for part in parts)]
        cells = (map("{:.10g}".format, values) for own in columns.values() for values in own.values())
        print_csv([header, *zip(*labels.values(), *cells, strict=True)])
    if plot is not None:  # Last, so that a full disk does not cost the forecast.
        _draw(history, list(parts.values()), horizon, plot)


def _forecaster(flags: dict[str, Any]) -> Any:
    from echowell import Forecaster, load

    if flags["model"] is None:
        if flags["horizon"] is None:
            raise EchowellError("--horizon is missing: give the steps to forecast, or a saved --model")
        seasons = flags["season"] or ["auto"]
        forecaster = Forecaster(
            flags["horizon"], season=tuple(seasons) if seasons[1:] else seasons[0], mode=flags["mode"]
        )
        apply_settings(forecaster, seed=flags["seed"], units=flags["units"], device=flags["device"])
        return forecaster
    for name in "season", "mode", "units", "save":
        if flags[name] not in (None, [], "auto"):
            raise EchowellError(f"--{name} is for a new fit, and --model is fitted already: leave one out")
    if not isinstance(forecaster := load(flags["model"]), Forecaster):
        raise EchowellError(
            f"{flags['model']} is a {type(forecaster).__name__}: use `echowell predict` for it"
        )
    apply_settings(forecaster, device=flags["device"])
    return forecaster


def read_history(data: str, options: Any, horizon: int) -> tuple[Any, Any, dict[str, Any]]:
    """The series and their inputs, as frames with an index of dates or of (id, date); and the account."""
    import pandas as pd

    from echowell.data.calendars import find_calendar
    from echowell.data.series import read_measurements
    from echowell.data.steps import even_series
    from echowell.data.wide_tables import ID, TIME

    read = read_measurements(data, options)
    if ID in read.frame and (options.id_column or not options.columns):
        rows = read.frame.sort_values(TIME, kind="stable")
        rows = rows.iloc[pd.Index(read.frame[ID].unique()).get_indexer(rows[ID]).argsort(kind="stable")]
        steps = rows[TIME] + 1 if rows[TIME].dtype.kind == "i" else rows[TIME]  # Rows are counted from 1.
        rows = rows.set_index([rows[ID], steps])
        # Rows after a series' last value are its future.
        is_past = rows[read.names].notna().any(axis=1)[::-1].groupby(level=0).cummax()[::-1].to_numpy()
        for name in rows.index.unique(0).difference(rows.index[is_past].unique(0)):
            warn(f"the series {name!r} has no values, and was left out")
        history, inputs = rows.loc[is_past, read.names], rows[read.inputs]
        calendar = find_calendar(pd.Index(rows[TIME].unique())) if read.dates else None
        count, future = len(history.index.unique(0)), pd.Series(~is_past).groupby(rows[ID].array).sum().min()
        understood = table.announce(f"Forecasting {count:,} series of", read, len(history), calendar) | {
            "series": count
        }
    else:
        series = even_series(read, options)
        read, calendar, steps = series.read, series.calendar, len(series.values)
        places = pd.RangeIndex(steps if series.inputs is None else len(series.inputs))
        index = calendar.dates(places + series.first) if calendar else places + 1
        history, future = pd.DataFrame(series.values, index[:steps], read.names), len(index) - steps
        inputs = pd.DataFrame(series.inputs, index, read.inputs)
        understood = table.announce("Forecasting", read, steps, calendar)
    if read.inputs and future < horizon:
        raise EchowellError(
            f"{data} has inputs for {future} steps after its last value, "
            f"and --horizon is {horizon}: add rows with only the date and the inputs filled in"
        )
    if history.index.nlevels > 1 and len(read.names) > 1:  # A forecaster would read `y` alone.
        history = history.rename(columns={"y": "y "})
    return history, inputs if read.inputs else None, understood


def _scores(forecaster: Any, history: Any, inputs: Any, windows: int, coverage: float) -> dict[str, Any]:
    """Say on standard error how well the last stretches were forecast, and return the same for --json."""
    rows = forecaster.cross_validate(history, inputs, windows=windows, coverage=coverage).dropna(subset="y")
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


def _labels(past: Any, future: Any) -> dict[str, list[Any]]:
    """For each row of the forecast, its id if it has one, and its date or step."""
    labels = {"id": future.get_level_values(0).tolist()} if future.nlevels > 1 else {}
    if (times := future.get_level_values(-1)).dtype.kind != "M":
        return labels | {"step": [int(step) if step % 1 == 0 else step for step in times]}
    (codes, dates), earlier = times.factorize(), past.get_level_values(-1).unique()
    written = table.write_dates(earlier.append(dates), len(earlier))
    return labels | {"date": [written[code] for code in codes]}


def _draw(history: Any, parts: list[Any], horizon: int, path: Path) -> None:
    from matplotlib.figure import Figure

    from echowell import plots

    steps, count = max(PLOTTED_HORIZONS * horizon, FEWEST_PLOTTED_STEPS), parts[0].size // horizon
    history = (history.groupby(level=0) if history.index.nlevels > 1 else history).tail(steps)
    shown = min(count, plots.MOST_SERIES_DRAWN)
    figure = Figure(figsize=(10, 1.5 + 2 * shown), layout="constrained")
    if shown < count:
        figure.suptitle(f"the first {shown} of {count:,} series")
    axes = figure.subplots(shown, squeeze=False)[:, 0]
    plots.forecast(history, parts[0], (parts[1], parts[2]) if parts[1:] else None, axes=axes)
    plots.save_figure(figure, path)
