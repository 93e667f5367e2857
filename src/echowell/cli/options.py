"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file written by `echowell train`.")]
Data = Annotated[
    str,
    Argument(metavar="DATA", help="Texts (CSV, TSV, TREC) or series (.ts, UCR's TSV); - for standard input."),
]
Units = Annotated[
    int | None, Option(min=1, max=10**6, help="The size of the reservoir. [default: automatic]")
]
Seed = Annotated[int, Option(min=0, help="The seed of the reservoir.")]
