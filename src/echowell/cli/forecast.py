"""`echowell forecast`."""

import warnings
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from echowell.cli.data import Device, refuse_ts
from echowell.cli.options import Seed, Units, apply_settings
from echowell.cli.output import AsJson, check_picture, print_csv, print_json, print_message
from echowell.errors import EchowellError, EchowellWarning

PLOTTED_HORIZONS, FEWEST_PLOTTED_STEPS, MOST_PLOTTED_COLUMNS = 5, 150, 12
PARTS = {"forecast": "", "lower": "_lower", "upper": "_upper"}


def forecast(
    data: Annotated[
        str,
        Argument(metavar="DATA", help="A CSV or TSV file with a row for each step; - for standard input."),
    ],
    horizon: Annotated[int, Option(min=1, max=10**6, help="The steps to forecast.")],
    column: Annotated[
        list[str] | None, Option(help="A column to forecast; repeat for more. [default: all numbers]")
    ] = None,
    input_column: Annotated[
        list[str] | None,
        Option(help="A column known in advance, filled in for the rows to forecast; repeat for more."),
    ] = None,
    date_column: Annotated[str | None, Option(help="The column of dates. [default: found]")] = None,
    date_order: Annotated[str | None, Option(help="dmy, mdy or ymd, where the dates leave it open.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, where the numbers leave it open.")] = None,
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
    from echowell import Forecaster
    from echowell.io.series import read_series

    if plot is not None:
        check_picture("--plot", plot, data)
    refuse_ts(data, "a forecast needs a table with a row for each step: for cases, use `echowell train`")
    table = read_series(
        data, column or (), input_column or (), date_column, cast(Any, date_order), cast(Any, decimal)
    )
    steps = len(table.values)
    if table.inputs is not None and len(table.inputs) < steps + horizon:
        raise EchowellError(
            f"{data} has inputs for {len(table.inputs) - steps} steps after its last value, and --horizon is "
            f"{horizon}: add rows with only the date and the inputs filled in"
        )
    future = range(steps, steps + horizon)
    labels = (
        table.calendar.labels(future.start, future.stop) if table.calendar else [step + 1 for step in future]
    )
    print_message(
        f"Forecasting {', '.join(table.names)} from {steps:,} steps, {table.calendar or 'with no dates'}"
    )

    model = Forecaster(horizon, mode=mode)
    apply_settings(model, seed=seed, units=units, device=device)
    parts = {"forecast": model.fit(table.values, table.inputs).forecast()}
    try:
        parts["lower"], parts["upper"] = model.forecast_interval(coverage)
    except EchowellError as error:
        warnings.warn(str(error), EchowellWarning, stacklevel=1)

    if plot is not None:
        _draw(table, parts, plot)
    index = "date" if table.calendar else "step"
    if as_json:
        columns = {
            name: {part: values[:, place] for part, values in parts.items()}
            for place, name in enumerate(table.names)
        }
        covered = coverage if "lower" in parts else None
        print_json(
            {f"{index}s": labels, "columns": columns, "coverage": covered, "settings": model.describe()}
        )
        return
    header = [index, *(name + PARTS[part] for name in table.names for part in parts)]
    cells = (
        [f"{values[row, place]:.10g}" for place in range(len(table.names)) for values in parts.values()]
        for row in range(horizon)
    )
    print_csv([header, *([label, *row] for label, row in zip(labels, cells, strict=True))])


def _draw(table: Any, parts: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    from echowell import plots

    steps, horizon, names = len(table.values), len(parts["forecast"]), table.names[:MOST_PLOTTED_COLUMNS]
    first = max(0, steps - max(PLOTTED_HORIZONS * horizon, FEWEST_PLOTTED_STEPS))
    times = (
        table.calendar.dates(first, steps + horizon)
        if table.calendar
        else range(first + 1, steps + horizon + 1)
    )
    figure = Figure(figsize=(10, 1.5 + 2 * len(names)), layout="constrained")
    if len(names) < len(table.names):
        figure.suptitle(f"the first {len(names)} of {len(table.names)} columns")
    for place, (axes,) in enumerate(figure.subplots(len(names), sharex=True, squeeze=False)):
        interval = (parts["lower"][:, place], parts["upper"][:, place]) if "lower" in parts else None
        plots.forecast(
            table.values[first:, place], parts["forecast"][:, place], interval, times=times, axes=axes
        )
        axes.set_ylabel(names[place], parse_math=False)
    figure.savefig(path, dpi=120)
