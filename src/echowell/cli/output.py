"""Results on standard output: tables for people, JSON and CSV for programs."""

import csv
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from echowell.console import AsJson, plain, print_facts, print_json, print_message, print_table  # noqa: F401
from echowell.data.escaping import no_formula, no_sequences
from echowell.data.texts.folders import find_files
from echowell.errors import EchowellError
from echowell.runtime.files import check_writable


def print_csv(rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows(
        [no_sequences(no_formula(str(cell))) for cell in row] for row in rows
    )


def check_output(output: Path, *sources: str | None) -> None:
    """Raise if `output` cannot be written, or is one of the files of data."""
    check_writable(output)
    files = (file for source in sources if source and output.exists() for file, _ in find_files(source))
    if any(Path(file).exists() and output.samefile(file) for file in files):
        raise EchowellError(f"{output} is the data itself, and would be overwritten: choose another name")


def check_training_files(output: Path | None, checkpoint: Path | None, *sources: str | None) -> None:
    for path in filter(None, (output, checkpoint)):
        check_output(path, *sources)
    if output and checkpoint and checkpoint.resolve() == output.resolve():
        raise EchowellError("--output and --checkpoint name the same file: give each its own")
    if sources.count("-") > 1:
        raise EchowellError("standard input can be read only once: give the other data as files")


def check_picture(flag: str, picture: Path, *sources: str) -> None:
    check_output(picture, *sources)
    if picture.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise EchowellError(f"{flag} must name a .png, .svg or .pdf file; got {picture}")
