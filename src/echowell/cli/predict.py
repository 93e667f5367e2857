"""`echowell predict`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

from typer import Option

from echowell.cli import measurements as tables
from echowell.cli.data import (
    Device,
    Examples,
    LabelSeparator,
    Reading,
    TextColumn,
    load_frozen_model,
    stream_examples,
)
from echowell.cli.options import EmbeddingCopy, Encoding, Files, HeaderRows, ModelPath, Sheet
from echowell.cli.output import AsJson, check_output
from echowell.errors import EchowellError
from echowell.io import writers
from echowell.io.atomic import open_atomically
from echowell.io.escaping import no_sequences, printable
from echowell.io.source import ReadOptions
from echowell.io.table import Table
from echowell.runtime.progress import stage

if TYPE_CHECKING:
    from echowell.cli.predictions import Predictor

LABEL_SEPARATOR = "|"
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")
UNWRITTEN_SUFFIXES = (".parquet", ".xls", ".ods", ".gz", ".zip", ".esn")


def predict(
    model_path: ModelPath,
    data: Files,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write to a .csv, .tsv, .xlsx, .jsonl or .json file."),
    ] = None,
    text_column: TextColumn = None,
    keep_columns: Annotated[
        bool | None,
        Option("--keep-columns/--labels-only", help="Repeat the input's own columns. [default: with -o]"),
    ] = None,
    top: Annotated[
        int | None, Option(min=1, metavar="K", help="Add the K likeliest labels and their probabilities.")
    ] = None,
    threshold: Annotated[
        float | None, Option(min=0, max=1, metavar="P", help="Answer 'unsure' below this probability.")
    ] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add every class's probability.")] = False,
    explain: Annotated[bool, Option("--explain", help="Add what each token gave to the score.")] = False,
    label_separator: LabelSeparator = None,
    id_column: tables.RecordingId = None,
    column: tables.Channels = None,
    decimal: tables.Decimal = None,
    missing: tables.Missing = None,
    header_rows: HeaderRows = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    embedding: EmbeddingCopy = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Print a prediction for each row or line. With -o or --keep-columns, add it to the table."""
    series = tables.recording_flags(locals())
    from echowell.cli.predictions import Predictor
    from echowell.engine.dispatch import quick_start
    from echowell.runtime import devices

    suffix = _format(output, [*data, str(model_path)], as_json)
    model, needs = load_frozen_model(model_path, embedding)
    separator = label_separator or needs.label_separator or LABEL_SEPARATOR
    predictor = Predictor(model, top, threshold, probabilities, explain, separator)
    _check(predictor, model_path)
    reading = Reading(
        text_column, options=ReadOptions(encoding, sheet, tuple(header_rows or ())), series=series
    )
    inputs = stream_examples(data, reading, needs, labelled=False)
    if not (bool(output or needs.recordings) if keep_columns is None else keep_columns):
        inputs = (replace(piece, table=None) for piece in inputs)
    with devices.using(device or "cpu"), quick_start(), ExitStack() as stack:
        # A bar that stayed on the terminal would be drawn over the results.
        if output or not sys.stderr.isatty():
            stack.enter_context(stage("Predicting"))
        _write(predictor, inputs, suffix, stack.enter_context(open_atomically(output)) if output else None)


def _format(output: Path | None, sources: list[str], as_json: bool) -> str:
    """The suffix that stands for the format to write."""
    suffix = output.suffix.lower() if output else ""
    if suffix in UNWRITTEN_SUFFIXES:
        raise EchowellError(f"cannot write {output}: name a .csv, .tsv, .xlsx, .jsonl or .json file")
    if output:
        check_output(output, *sources)
    if as_json and suffix in TABLE_SUFFIXES:
        raise EchowellError(f"--json writes one JSON object, and {output} names another format: drop one")
    return ".json" if as_json else suffix


def _check(predictor: "Predictor", model_path: Path) -> None:
    flags = {
        "--probabilities": predictor.probabilities,
        "--top": predictor.top is not None,
        "--threshold": predictor.threshold is not None,
    }
    for flag in filter(flags.get, flags):
        if not predictor.classes:
            raise EchowellError(f"{flag} is for classifiers, and {model_path} predicts numbers: leave it out")
    if predictor.explain and not predictor.reads_texts:
        raise EchowellError(f"--explain is for texts, and {model_path} reads time series: leave it out")


def _write(predictor: "Predictor", inputs: Iterable[Examples], suffix: str, file: IO[bytes] | None) -> None:
    write = _writer(file)
    if suffix == ".json":
        fixed = {"classes": predictor.classes} if predictor.probabilities else {}
        writers.write_json_lists(write, fixed, (predictor.answers(piece.inputs) for piece in inputs))
        return
    rest = _results(predictor, inputs)
    table, names, first = next(rest)
    pieces = (zip(*columns, strict=True) for columns in chain([first], (later for _, _, later in rest)))
    if suffix in (".jsonl", ".ndjson"):
        writers.write_json_lines(write, names, pieces)
    elif file and suffix == ".xlsx":
        writers.write_workbook(file, names, pieces)
    elif table is None and predictor.is_brief and suffix not in TABLE_SUFFIXES:
        for rows in pieces:
            write("".join(printable(cell) + "\n" for (cell,) in rows))
    else:
        own = (table and table.delimiter) or ","
        delimiter = {".tsv": "\t", ".csv": ";" if own == ";" else ","}.get(suffix, own)
        writers.write_delimited(write, names, pieces, delimiter)


def _writer(file: IO[bytes] | None) -> writers.Write:
    if file is None:
        return lambda text: print(no_sequences(text), end="", flush=True)
    return lambda text: file.write(text.encode(errors="replace"))


def _results(
    predictor: "Predictor", inputs: Iterable[Examples]
) -> Iterator[tuple[Table | None, list[str], list[list[str]]]]:
    """Each piece's table, if it has one, and the names and columns to write for it."""
    expected = None
    for piece in inputs:
        table = piece.table
        own = table.names if table else []
        expected = own if expected is None else expected
        if own != expected:
            raise EchowellError(
                f"{table.source.name if table else 'a later file'} has other columns than the first file: "
                "predict them one at a time, or pass --labels-only"
            )
        names, added = zip(*predictor.columns(predictor.answers(piece.inputs)), strict=True)
        yield table, _distinct([*own, *names]), [*(table.columns if table else []), *added]


def _distinct(names: list[str]) -> list[str]:
    """With a number after each name that came before, such as an earlier run's `prediction`."""
    seen: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in seen:
            candidate = f"{name}_{(number := number + 1)}"
        seen[candidate] = None
    return list(seen)
