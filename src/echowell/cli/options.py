"""The flags that several commands share, and the checks of the files that they write."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import echowell
from echowell.console import Kind, check_writable
from echowell.errors import EchowellError

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file written by `echowell train`.")]
DATA = Argument(
    metavar="DATA...",
    help="Files, patterns or folders of texts, recordings or cases (.ts, UCR); - for standard input.",
)
Files = Annotated[list[str], DATA]
EmbeddingCopy = Annotated[
    Path | None,
    Option("--embedding", metavar="PATH", help="A copy of the model's encoder or vectors, to read instead."),
]
Preset = Annotated[
    str | None, Option(help="default or fast; for texts, accurate or multilingual; for steps, small.")
]
Embedding = Annotated[
    str | None,
    Option(
        help="An encoder's Hugging Face id or folder, static:ID for its table of tokens, a file of word "
        "vectors, or hash (no download). [default: the preset's]"
    ),
]
Units = Annotated[
    int | None, Option(min=1, max=10**6, help="The size of the reservoir. [default: automatic]")
]
Seed = Annotated[int, Option(min=0, help="The seed of the reservoir.")]
State = Annotated[
    Path | None, Option(metavar="FILE", help="On standard input, go on from this file and save to it.")
]
Device = Annotated[str | None, Option(help="cpu, or cuda for a GPU. [default: cpu]")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Write to a .csv, .tsv, .xlsx, .jsonl or .json file."),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask scheduler's workers.")]
Checkpoint = Annotated[
    Path | None, Option(metavar="FILE", help="Keep the work so far in this file, and resume from it.")
]
MODEL_OUTPUT = Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
SAVE = Option(metavar="MODEL", help="Where to save the fitted model.")


def picture(subject: str) -> Any:
    return Option(metavar="PICTURE", help=f"Draw {subject}, as .png, .svg or .pdf.")


CoveragePicture = Annotated[Path | None, picture("the rows answered and their accuracy")]

# Flags whose settings have other names.
SETTINGS = {"seed": "random_state", "units": "reservoir__units", "input_scaling": "reservoir__input_scaling"}
SETTINGS |= {"balanced": "class_weight"}

# The settings of `echowell.Data`, as flags. A list may be repeated, and a column is given by name or number.
READING: dict[str, tuple[Any, str]] = {
    "text_column": (list[str], "The column of texts, by name or number from 1."),
    "feature_column": (list[str], "A column of categories or numbers to read beside the texts."),
    "label_column": (str, "The column of labels. In TREC's format: coarse or fine."),
    "label_separator": (str, "What stands between the labels of a text that has several."),
    "skip_unlabelled": (bool, "Skip texts whose list of labels is empty, as not yet labelled."),
    "weight_column": (str, "A column with each text's weight."),
    "group_column": (str, "A column whose like values mark texts to hold out together."),
    "header_row": (list[int], "For texts: the line of the header, or 0 for none."),
    "column": (list[str], "A column of a series' values. By default, every column of numbers."),
    "input_column": (list[str], "A column that is known in advance, and filled in for the rows to forecast."),
    "id_column": (list[str], "In a long table, a column that names each row's series or recording."),
    "date_column": (list[str], "The column of dates or times, or one of its parts. By default it is found."),
    "date_order": (str, "dmy, mdy or ymd, where the dates leave it open."),
    "ignore_dates": (bool, "Take the rows in order, one step each."),
    "decimal": (str, "The decimal mark, where the numbers leave it open."),
    "missing": (list[str], "A code for a missing value, such as -999."),
    "absent": (str, "zero or unknown: what a dash, or a date without a row, stands for in a forecast."),
    "repeats": (str, "add or drop: what to do with rows that repeat a date in a forecast."),
    "literal": (list[str], "Take as written: codes (-999), bounds (>100), quotes, spellings or labels."),
    "encoding": (str, "Of the files, such as cp1251. By default it is detected."),
    "sheet": (str, "The sheet of a workbook, by name or number from 1."),
}
SERIES = "column id_column date_column date_order ignore_dates decimal missing literal encoding sheet"
ROWS = f"text_column header_row {SERIES}"
LABELLED = f"label_column label_separator skip_unlabelled {ROWS}"

Command = Callable[..., None]
Reader = partial[Any]
"""Makes a `Data` of some paths, with the command's flags as its settings."""


def reads(flags: str, gathered: type | None = None) -> Callable[[Command], Command]:
    """Give a command these flags of `READING`. It gets them as its first argument, a `Reader`.

    A command with many flags takes one dataclass, `gathered`, whose fields are the `Reader` and the others.
    """
    names = [name for name in READING if name in flags.split()]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_reader(**given: Any) -> None:
            read = partial(echowell.Data, **{name: given.pop(name) for name in names})
            return command(gathered(read, **given)) if gathered else command(read, **given)

        _, *own = inspect.signature(gathered or command).parameters.values()
        parameters = [*own, *map(_parameter, names)]
        with_reader.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_reader.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_reader

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    kind, meaning = READING[name]
    option = Option(_spelt(name), help=meaning + " Repeat it for more." * hasattr(kind, "__args__"))
    default = False if kind is bool else None
    annotation = Annotated[kind if kind is bool else kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _spelt(flag: str) -> str:
    return "--" + flag.replace("_", "-")


def apply_settings(model: Any, **flags: Any) -> None:
    """Those flags that were given, which are not None."""
    for flag, value in flags.items():
        if (name := SETTINGS.get(flag, flag)).partition("__")[0] not in model.get_params():
            refuse("is for texts, and the data is time series", **{flag: value})
        elif value is not None:
            model.set_params(**{name: "balanced" if flag == "balanced" else value})


def refuse(because: str, **flags: Any) -> None:
    """Raise if one of these flags was given."""
    for name in (name for name, value in flags.items() if value is not None):
        raise EchowellError(f"{_spelt(name)} {because}: leave it out")


def check_files(written: list[Path | None], *sources: str | Path | None, kind: Kind | None = "model") -> None:
    """Raise before the work if a file cannot be written, or is named twice. The first is of this `kind`."""
    outputs, given = list(filter(None, written)), list(filter(None, sources))
    if given.count("-") > 1:
        raise EchowellError("standard input can be read only once: give the other data as files")
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise EchowellError(f"{outputs[-1]} is named for two of the files to write: give each its own")
    for output in outputs:
        files = echowell.Data(given).paths if given and output.exists() else ()
        if any(Path(file).exists() and output.samefile(file) for file in files):
            raise EchowellError(f"{output} is the data itself, and would be overwritten: choose another name")
        check_writable(output, kind if output is written[0] else None)


def check_answer(output: Path | None, as_json: bool, *sources: str | Path) -> None:
    is_workbook = echowell.Answer.format_of(output, as_json) == ".xlsx"
    check_files([output], *sources, kind="workbook" if is_workbook else "text file")


def check_sheet(output: Path | None, as_json: bool, overwrite: bool, *sources: str | Path) -> None:
    echowell.Answer.format_of(output, as_json)
    check_files([output], *sources, kind=None if overwrite else "labelling sheet")


def check_picture(flag: str, path: Path | None, *sources: str | Path | None) -> None:
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise EchowellError(f"{flag} must name a .png, .svg or .pdf file; got {path}")
    check_files([path], *sources, kind="picture")


def load_model(path: Path, embedding: Path | None = None) -> Any:
    if not hasattr(model := echowell.load(path, embedding=embedding), "schema_"):
        raise EchowellError(f"{path} is the state of a stream: give the model's own file")
    return model


def open_model(path: Path, device: str | None, embedding: Path | None = None) -> Any:
    """A saved estimator that predicts row by row."""
    model = load_model(path, embedding)
    check_predicts_rows(path, model.schema_.kind)
    return model.set_params(device=device or "cpu")


def check_predicts_rows(path: Path, kind: str) -> None:
    if command := {"AnomalyDetector": "detect", "Forecaster": "forecast"}.get(kind):
        raise EchowellError(f"{path} holds a {kind}: use `echowell {command} DATA --model {path}`")
