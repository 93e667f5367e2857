"""Printing for the commands: tables for people, JSON for programs, and messages on standard error."""

import json
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Any

import typer

from echowell.data.escaping import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
# Released names for keys, which scripts may still read.
ALIASES = {"held_out_accuracy": "leave_one_out_accuracy"}


def print_json(result: dict[str, Any]) -> None:
    result = result | {alias: result[name] for name, alias in ALIASES.items() if name in result}
    print(json.dumps(result, indent=2, allow_nan=False, default=_for_json))


def _for_json(value: Any) -> Any:
    """An array's numbers, or the text of a date."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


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
