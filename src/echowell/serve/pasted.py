"""A CSV file from the page, read by the same rules as a file on the command line."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

SeriesOptions = EvenSeries = read_series = None
from echowell.errors import EchowellError, EchowellWarning


def read_csv(text: str, reads: dict[str, Any]) -> dict[str, Any]:
    """A `messages.Table`, for a model that `reads` these channels. Raises `EchowellError` with the cause."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", EchowellWarning)
        (path := Path(folder, "table.csv")).write_bytes(text.encode(errors="replace"))
        try:
            series = _read(path, reads)
        except EchowellError as error:
            raise EchowellError("csv: " + _nameless(error, path)) from None
    notes = [_nameless(each.message, path) for each in caught if each.category is EchowellWarning]
    notes += [f"column {name!r} was left out: {reason}" for name, reason in series.read.left_out.items()]
    return {"names": series.read.names, "sequence": series.values, "inputs": series.inputs, "notes": notes}


def _read(path: Path, reads: dict[str, Any]) -> EvenSeries:
    """The columns that have the model's names or, where it or the file has none, all that hold numbers."""
    names, inputs = reads["channel_names"] or (), reads.get("input_names") or ()
    try:
        series = read_series(path, SeriesOptions(columns=names, input_columns=inputs))
    except EchowellError as error:
        if not names:
            raise
        series = read_series(path)
        if not all(map(str.isdigit, series.read.names)):
            raise error from None
    if len(series.read.names) != reads["channels"]:
        raise EchowellError(
            f"the model reads {reads['channels']} column(s) of numbers, and the table has "
            f"{len(series.read.names)}. Give it a row for each step, and a column for each channel."
        )
    return series


def _nameless(message: object, path: Path) -> str:
    return str(message).removeprefix(str(path)).lstrip(":, ")
