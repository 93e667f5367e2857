"""Tables of results, in the format that the name of the output file asks for."""

from pathlib import Path
from typing import IO, Annotated

from typer import Option

from echowell.cli.output import check_output, print_json, print_table
from echowell.data import writers
from echowell.data.escaping import no_sequences
from echowell.errors import EchowellError
from echowell.runtime.files import open_atomically

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")
UNWRITTEN_SUFFIXES = (".parquet", ".xls", ".ods", ".gz", ".zip", ".esn")
# On a terminal.
CHARACTERS_SHOWN, COLUMNS_SHOWN = 80, 10

Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Write to a .csv, .tsv, .xlsx, .jsonl or .json file."),
]
Record = dict[str, str]
"""A row's cells, by the names of their columns."""


def output_format(output: Path | None, sources: list[str], as_json: bool) -> str:
    """The suffix that stands for the format to write."""
    suffix = output.suffix.lower() if output else ""
    if suffix in UNWRITTEN_SUFFIXES:
        raise EchowellError(f"cannot write {output}: name a .csv, .tsv, .xlsx, .jsonl or .json file")
    if output:
        check_output(output, *sources)
    if as_json and suffix in TABLE_SUFFIXES:
        raise EchowellError(f"--json writes one JSON object, and {output} names another format: drop one")
    return ".json" if as_json else suffix


def writer(file: IO[bytes] | None) -> writers.Write:
    """Without a file, for standard output."""
    if file is None:
        return lambda text: print(no_sequences(text), end="", flush=True)
    return lambda text: file.write(text.encode(errors="replace"))


def write_table(
    file: IO[bytes] | None, suffix: str, names: list[str], pieces: writers.Pieces, delimiter: str | None
) -> None:
    """`delimiter` is the input's own, if it had one."""
    if suffix in (".jsonl", ".ndjson"):
        writers.write_json_lines(writer(file), names, pieces)
    elif file and suffix == ".xlsx":
        writers.write_workbook(file, names, pieces)
    else:
        own = delimiter or ","
        delimiter = {".tsv": "\t", ".csv": ";" if own == ";" else ","}.get(suffix, own)
        writers.write_delimited(writer(file), names, pieces, delimiter)


def write_rows(
    key: str, names: list[str], rows: list[list[str]], output: Path | None, suffix: str, delimiter: str | None
) -> None:
    """To the file, or else as JSON or a table for people. In JSON the rows are a list under `key`."""
    values = [dict(zip(names, (getattr(cell, "value", cell) for cell in row), strict=True)) for row in rows]
    if output is None:
        print_json({key: values}) if suffix else print_rows(names, rows)
        return
    with open_atomically(output) as file:
        if suffix == ".json":
            writers.write_json_lists(writer(file), {}, [{key: values}])
        else:
            write_table(file, suffix, names, [rows], delimiter)


def print_rows(names: list[str], rows: list[list[str]]) -> None:
    """With long cells cut short, and without the later columns of a wide table."""
    shown = [[_short(cell) for cell in row[:COLUMNS_SHOWN]] for row in rows]
    is_number = [isinstance(getattr(cell, "value", None), int | float) for cell in (rows[0] if rows else ())]
    print_table(names[:COLUMNS_SHOWN], shown, left=[at for at, own in enumerate(is_number) if not own])


def distinct(names: list[str]) -> list[str]:
    """With a number after each name that came before, such as an earlier run's `prediction`."""
    seen: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in seen:
            candidate = f"{name}_{(number := number + 1)}"
        seen[candidate] = None
    return list(seen)


def _short(cell: str) -> str:
    text = " ".join(cell.split())
    return text if len(text) <= CHARACTERS_SHOWN else text[: CHARACTERS_SHOWN - 3] + "..."
