"""`echowell audit` and `echowell suggest`: rows for a person to look at, with all their columns."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import echowell
from echowell.cli import options
from echowell.cli.options import Device, EmbeddingCopy, Files, ModelPath, Output, Reader, reads
from echowell.console import AsJson, print_rows
from echowell.errors import EchowellError

SUSPECTS_SHOWN = 20
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output, with any labels filled in.")]


@reads(f"{options.LABELLED} feature_column")
def audit(
    read: Reader,
    data: Files,
    output: Output = None,
    overwrite: Overwrite = False,
    count: Annotated[
        int | None,
        Option(min=1, metavar="N", help="How many rows to list. [default: 20; all with -o or --json]"),
    ] = None,
    preset: options.Preset = None,
    embedding: options.Embedding = None,
    units: options.Units = None,
    seed: options.Seed = 0,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """List the rows whose label is probably wrong, worst first."""
    options.check_sheet(output, as_json, overwrite, *data)
    if (kind := (table := read(data)).suits()) == "SequenceRegressor":
        raise EchowellError(f"{data[0]} has numeric targets, and `audit` checks the labels of classes")
    model = getattr(echowell, kind)()
    options.apply_settings(model, preset=preset, embedding=embedding, units=units, seed=seed, device=device)
    count = count or (None if output or as_json else SUSPECTS_SHOWN)
    _write(echowell.labelling.suspect_rows(model, table, count), output, as_json, overwrite)


@reads(options.ROWS)
def suggest(
    read: Reader,
    model_path: ModelPath,
    data: Files,
    output: Output = None,
    overwrite: Overwrite = False,
    count: Annotated[int, Option(min=1, metavar="N", help="How many rows to pick.")] = 20,
    embedding: EmbeddingCopy = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Pick the rows to label next: those that the model is unsure of, and that are unlike each other."""
    options.check_sheet(output, as_json, overwrite, *data, model_path)
    model = options.open_model(model_path, device, embedding)
    if not hasattr(model, "classes_"):
        raise EchowellError(f"`suggest` is for classifiers, and {model_path} predicts numbers")
    if model.schema_.reads_steps:
        raise EchowellError(f"`suggest` is for texts and whole recordings, and {model_path} labels steps")
    _write(echowell.labelling.suggested_rows(model, read(data), count), output, as_json, overwrite)


def _write(answer: Any, output: Path | None, as_json: bool, overwrite: bool) -> None:
    if output or as_json:
        answer.write(output, as_json=as_json, overwrite=overwrite)
    else:
        print_rows(answer.rows())
