"""Results on standard output: tables for people, JSON and CSV for programs."""

import csv
import json
import sys
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from echowell.errors import EchowellError
from echowell.io.atomic import check_writable
from echowell.io.escaping import no_formula, no_sequences, printable
from echowell.io.texts.folders import find_files

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
# Released names for keys, which scripts may still read.
ALIASES = {"held_out_accuracy": "leave_one_out_accuracy"}


def print_json(result: dict[str, Any]) -> None:
    result = result | {alias: result[name] for name, alias in ALIASES.items() if name in result}
    print(json.dumps(result, indent=2, allow_nan=False, default=_for_json))


def _for_json(value: Any) -> Any:
    """An array's numbers, or the text of a date."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def print_csv(rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows(
        [no_sequences(no_formula(str(cell))) for cell in row] for row in rows
    )


def print_message(message: str) -> None:
    """On standard error, which keeps it out of the results."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], left: Collection[int] = (0,)) -> None:
    """The columns in `left` are set to the left and the rest to the right. No cell is cut or wrapped."""
    from rich.cells import cell_len

    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = (cell + pads[at] if at in left else pads[at] + cell for at, cell in enumerate(line))
        print("  ".join(cells).rstrip())


def print_facts(facts: dict[str, Any]) -> None:
    width = max(map(len, facts))
    for name, value in facts.items():
        print(printable(f"{name.replace('_', ' '):{width}}  {plain(value)}"))


def plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {plain(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(plain, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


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
