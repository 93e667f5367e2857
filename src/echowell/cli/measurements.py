"""The flags for a table of measurements, and the account of how it was read."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from echowell.cli.options import Encoding as Encoding
from echowell.cli.options import Sheet as Sheet
from echowell.cli.output import print_message

if TYPE_CHECKING:
    import pandas as pd

    from echowell.data.calendars import Calendar
    from echowell.data.series import Measurements, SeriesOptions

Columns = Annotated[
    list[str] | None, Option(help="A column of values; repeat for more. [default: all numbers]")
]
DateColumns = Annotated[
    list[str] | None, Option(help="The column of dates; repeat for a date in parts. [default: found]")
]
DateOrder = Annotated[str | None, Option(help="dmy, mdy or ymd, where the dates leave it open.")]
IgnoreDates = Annotated[bool, Option("--ignore-dates", help="Take the rows in order, one step each.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, where the numbers leave it open.")]
Missing = Annotated[
    list[str] | None,
    Option(metavar="CODE", help="A code for missing, such as -999; repeat for more."),
]
RecordingId = Annotated[
    str | None, Option(help="In a long table, the column that names each row's recording.")
]
Channels = Annotated[
    list[str] | None, Option(help="A channel of the recordings; repeat for more. [default: all readings]")
]
TimeColumns = Annotated[list[str] | None, Option(help="The recordings' column of time. [default: found]")]
RECORDING_FLAGS = ("id_column", "per_step", "column", "date_column", "decimal", "missing")
COLUMNS_NAMED = 12


def recording_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that are for recordings, and were given."""
    return {name: flags[name] for name in RECORDING_FLAGS if flags.get(name)}


def series_options(flags: dict[str, Any]) -> "SeriesOptions":
    """The reader's options among a command's arguments. The flag `column` fills `columns`, and so on."""
    from dataclasses import fields

    from echowell.data.series import SeriesOptions

    given = {each.name: flags.get(each.name) or flags.get(each.name[:-1]) for each in fields(SeriesOptions)}
    return SeriesOptions(**{name: value for name, value in given.items() if value})


def announce(verb: str, read: "Measurements", steps: int, calendar: "Calendar | None") -> dict[str, Any]:
    """Say on standard error how the file was read, and return the same for --json."""
    when = f"{calendar.name}, dated by {read.dates}" if calendar else "with no dates"
    lines = [f"{verb} {some(read.names)} from {steps:,} steps, {when}"]
    if read.inputs:
        lines.append(f"Known in advance: {some(read.inputs)}")
    if read.left_out:
        lines.append(f"Columns left out: {some([f'{name} ({why})' for name, why in read.left_out.items()])}")
    if read.skipped:
        lines.append(f"Rows skipped: {len(read.skipped):,}")
    print_message("\n".join(lines))
    return {
        "columns": read.names,
        "input_columns": read.inputs,
        "columns_left_out": read.left_out,
        "date_columns": read.date_columns,
        "frequency": calendar and calendar.name,
        "steps": steps,
        "rows_skipped": len(read.skipped),
    }


def write_dates(dates: "pd.DatetimeIndex", first: int = 0) -> list[str]:
    """Those from `first` on, as short as all of them allow: 2024, 2024-03, 2024-03-31 or longer."""
    wall = dates.tz_localize(None)
    if (wall != wall.normalize()).any():
        precision = "microseconds" if wall.microsecond.any() else "seconds"
        return [date.isoformat(timespec=precision) for date in dates[first:].to_pydatetime()]
    unit = "D" if (wall.day > 1).any() else "M" if (wall.month > 1).any() else "Y"
    return list(map(str, wall[first:].to_numpy().astype(f"datetime64[{unit}]")))


def some(names: list[str]) -> str:
    """The first few, for a message."""
    more = f" and {len(names) - COLUMNS_NAMED:,} more" if len(names) > COLUMNS_NAMED else ""
    return ", ".join(names[:COLUMNS_NAMED]) + more
