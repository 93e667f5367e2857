"""Results on standard output: tables for people, JSON and CSV for programs."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from echowell.errors import EchowellError

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False, default=lambda value: value.tolist()))


def print_csv(rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows(rows)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The first column is set to the left and the rest to the right. No cell is ever cut or wrapped."""
    from rich.cells import cell_len

    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for first, *rest in lines:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip([first, *rest], widths, strict=True)]
        print(first + pads[0], *(pad + cell for pad, cell in zip(pads[1:], rest, strict=True)), sep="  ")


def print_facts(facts: dict[str, Any]) -> None:
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):{width}}  {plain(value)}")


def plain(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(plain, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def check_output(output: Path, *sources: str | None) -> None:
    from echowell.io.atomic import check_writable

    check_writable(output)
    if output.exists() and any(
        source and Path(source).exists() and output.samefile(source) for source in sources
    ):
        raise EchowellError(f"{output} is the data itself, and would be overwritten: choose another name")
