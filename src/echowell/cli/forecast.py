"""`echowell forecast`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from echowell.cli import measurements as table
from echowell.cli.data import Device
from echowell.cli.options import Seed, Units, apply_settings
from echowell.cli.output import AsJson, check_picture, print_csv, print_json
from echowell.errors import EchowellError, EchowellWarning
from echowell.io.escaping import printable

PLOTTED_HORIZONS, FEWEST_PLOTTED_STEPS, MOST_PLOTTED_COLUMNS = 5, 150, 12
PARTS = {"forecast": "", "lower": "_lower", "upper": "_upper"}


def forecast(
    data: Annotated[
        str,
        Argument(metavar="DATA", help="A table with a row for each step; - for standard input."),
    ],
    horizon: Annotated[int, Option(min=1, max=10**6, help="The steps to forecast.")],
    column: table.Columns = None,
    input_column: Annotated[
        list[str] | None,
        Option(help="A column known in advance, filled in for the rows to forecast; repeat for more."),
    ] = None,
    date_column: table.DateColumns = None,
    date_order: table.DateOrder = None,
    ignore_dates: table.IgnoreDates = False,
    decimal: table.Decimal = None,
    missing: table.Missing = None,
    encoding: table.Encoding = None,
    sheet: table.Sheet = None,
    mode: Annotated[str, Option(help="direct, closed_loop or auto.")] = "auto",
    coverage: Annotated[
        float, Option(min=0.01, max=1, help="The share of outcomes that the interval should hold.")
    ] = 0.9,
    units: Units = None,
    seed: Seed = 0,
    device: Device = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the forecast, as .png, .svg or .pdf.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Forecast the columns of a table, with intervals, and print them as CSV."""
    options = table.series_options(locals())
    from echowell import Forecaster
    from echowell.io.steps import read_series

    if plot is not None:
        check_picture("--plot", plot, data)
    series = read_series(data, options)
    names, steps = series.read.names, len(series.values)
    if series.inputs is not None and len(series.inputs) < steps + horizon:
        raise EchowellError(
            f"{data} has inputs for {len(series.inputs) - steps} steps after its last value, "
            f"and --horizon is {horizon}: add rows with only the date and the inputs filled in"
        )
    understood = table.announce("Forecasting", series.read, steps, series.calendar)
    times: Any = range(1, steps + horizon + 1)
    if series.calendar:
        times = series.calendar.dates(range(series.first, series.first + steps + horizon))
    labels = table.write_dates(times, steps) if series.calendar else list(times[steps:])

    model = Forecaster(horizon, mode=mode)
    apply_settings(model, seed=seed, units=units, device=device)
    parts = {"forecast": model.fit(series.values, series.inputs).forecast()}
    try:
        parts["lower"], parts["upper"] = model.forecast_interval(coverage)
    except EchowellError as error:
        warnings.warn(str(error), EchowellWarning, stacklevel=1)

    index = "date" if series.calendar else "step"
    columns = {name: {part: values[:, at] for part, values in parts.items()} for at, name in enumerate(names)}
    if as_json:
        result = {f"{index}s": labels, "columns": columns, "coverage": coverage if "lower" in parts else None}
        print_json(result | {"settings": model.describe(), "data": understood})
    else:
        header = [index, *(name + PARTS[part] for name in names for part in parts)]
        cells = (map("{:.10g}".format, values) for own in columns.values() for values in own.values())
        print_csv([header, *zip(labels, *cells, strict=True)])
    if plot is not None:  # Last, so that a full disk does not cost the forecast.
        _draw(series.values, columns, times, plot)


def _draw(history: Any, columns: dict[str, Any], times: Any, path: Path) -> None:
    from matplotlib.figure import Figure

    from echowell import plots

    names = list(columns)[:MOST_PLOTTED_COLUMNS]
    first = max(0, len(history) - max(PLOTTED_HORIZONS * (len(times) - len(history)), FEWEST_PLOTTED_STEPS))
    figure = Figure(figsize=(10, 1.5 + 2 * len(names)), layout="constrained")
    if len(names) < len(columns):
        figure.suptitle(f"the first {len(names)} of {len(columns)} columns")
    for at, (axes,) in enumerate(figure.subplots(len(names), sharex=True, squeeze=False)):
        own = columns[names[at]]
        interval = (own["lower"], own["upper"]) if "lower" in own else None
        plots.forecast(history[first:, at], own["forecast"], interval, times=times[first:], axes=axes)
        axes.set_ylabel(printable(names[at]), parse_math=False)
    plots.save_figure(figure, path)
