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
from echowell.cli.data import stream_examples
from echowell.cli.examples import STEPS, Examples, Reading
from echowell.cli.loading import load_frozen_model
from echowell.cli.options import (
    Device,
    EmbeddingCopy,
    Encoding,
    Files,
    HeaderRows,
    LabelSeparator,
    ModelPath,
    Sheet,
    TextColumn,
)
from echowell.cli.output import AsJson
from echowell.cli.results import TABLE_SUFFIXES, Output, distinct, output_format, write_table, writer
from echowell.data import writers
from echowell.data.escaping import printable
from echowell.data.source import ReadOptions
from echowell.data.table import Table
from echowell.errors import EchowellError
from echowell.runtime.files import open_atomically
from echowell.runtime.progress import stage

if TYPE_CHECKING:
    from echowell.cli.predictions import Predictor

LABEL_SEPARATOR = "|"


def predict(
    model_path: ModelPath,
    data: Files,
    output: Output = None,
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
    max_novelty: Annotated[
        float | None,
        Option(min=0, max=1, metavar="SHARE", help="Answer 'unsure' above this novelty, such as 0.95."),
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

    suffix = output_format(output, [*data, str(model_path)], as_json)
    model, needs = load_frozen_model(model_path, embedding)
    separator = label_separator or needs.label_separator or LABEL_SEPARATOR
    predictor = Predictor(model, top, threshold, probabilities, explain, separator, max_novelty)
    _check(predictor, model_path)
    if needs.kind == STEPS and max_novelty is not None:
        raise EchowellError(f"{model_path} labels steps, and has no --max-novelty: use `echowell detect`")
    reading = Reading(
        text_column, options=ReadOptions(encoding, sheet, tuple(header_rows or ())), series=series
    )
    if needs.kind == STEPS:
        from echowell.cli.steps import scored_steps

        inputs = scored_steps(model, data, reading, needs, is_live=data == ["-"] and not (output or as_json))
    else:
        inputs = stream_examples(data, reading, needs, labelled=False)
    has_names = needs.kind != STEPS and needs.recordings
    if not (bool(output or has_names) if keep_columns is None else keep_columns):
        inputs = (replace(piece, table=None) for piece in inputs)
    with devices.using(device or "cpu"), quick_start(), ExitStack() as stack:
        # A bar that stayed on the terminal would be drawn over the results.
        if output or not sys.stderr.isatty():
            stack.enter_context(stage("Predicting"))
        _write(predictor, inputs, suffix, stack.enter_context(open_atomically(output)) if output else None)


def _check(predictor: "Predictor", model_path: Path) -> None:
    flags = {
        "--probabilities": predictor.probabilities,
        "--top": predictor.top is not None,
        "--threshold": predictor.threshold is not None,
        "--max-novelty": predictor.max_novelty is not None,
    }
    for flag in filter(flags.get, flags):
        if not predictor.classes:
            raise EchowellError(f"{flag} is for classifiers, and {model_path} predicts numbers: leave it out")
    if predictor.explain and not predictor.reads_texts:
        raise EchowellError(f"--explain is for texts, and {model_path} reads time series: leave it out")


def _write(predictor: "Predictor", inputs: Iterable[Examples], suffix: str, file: IO[bytes] | None) -> None:
    write = writer(file)
    if suffix == ".json":
        fixed = {"classes": predictor.classes} if predictor.probabilities else {}
        writers.write_json_lists(write, fixed, (predictor.answers(piece.inputs) for piece in inputs))
        return
    rest = _results(predictor, inputs)
    table, names, first = next(rest)
    pieces = (zip(*columns, strict=True) for columns in chain([first], (later for _, _, later in rest)))
    if table is None and predictor.is_brief and suffix not in TABLE_SUFFIXES:
        for rows in pieces:
            write("".join(printable(row[0]) + "\n" for row in rows))
    else:
        write_table(file, suffix, names, pieces, table.delimiter if table else None)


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
        yield table, distinct([*own, *names]), [*(table.columns if table else []), *added]
