"""The folder that a study writes to."""

from pathlib import Path
from typing import Annotated

from typer import Option

from echowell.errors import EchowellError

Out = Annotated[Path, Option(help="The folder for results and figures. A run resumes from it.")]


def prepare(out: Path) -> None:
    from echowell.runtime.files import check_writable

    if out.is_file():
        raise EchowellError(f"cannot write results to {out}: it is a file; give --out a folder")
    out.mkdir(parents=True, exist_ok=True)
    check_writable(out / "results.json")
