"""The flags that commands share, how a command declares flags and is given them, and its `--help`."""

from collections import Counter
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from typer import Argument, Option
from typer.core import TyperCommand

import echowell
from echowell.console import Kind, check_writable
from echowell.errors import EchowellError


class Flag(NamedTuple):
    """An option or an argument. `usage` is as `--help` shows it, and a `default` of ... makes it required."""

    usage: str
    kind: Any
    help: str
    least: float | None = None
    most: float | None = None
    default: Any = None

    @property
    def name(self) -> str:
        return self.usage.split()[0].partition("/")[0].strip("-.").replace("-", "_").lower()

    def parameter(self) -> Parameter:
        """The flag as Typer reads it from a function's signature."""
        names = [word for word in self.usage.split() if word.startswith("-")]
        meaning = self.help + " Repeatable." * (bool(names) and hasattr(self.kind, "__args__"))
        facts: dict[str, Any] = {"help": meaning, "min": self.least, "max": self.most}
        facts["metavar"] = None if self.kind is bool else self.usage.split()[-1]
        declared = Option(self.default, *names, **facts) if names else Argument(self.default, **facts)
        return Parameter(self.name, Parameter.KEYWORD_ONLY, default=declared, annotation=self.kind)


MODEL = Flag("MODEL", Path, "A saved model.", default=...)
DATA = Flag("DATA...", list[str], "Files, folders or patterns, or - for standard input.", default=...)
TO_MODEL = Flag("--output -o MODEL", Path, "Where to save the model.")
TO_TABLE = Flag("--output -o FILE", Path, "Write to a .csv, .tsv, .xlsx, .jsonl or .json file.")
JSON = Flag("--json", bool, "Print one JSON object instead.")
COVERAGE = Flag("--coverage PICTURE", Path, "Draw accuracy against rows answered: a .png, .svg or .pdf file.")
STATE = Flag("--state FILE", Path, "Resume the stream from this file, and keep saving it there.")
DEVICE = Flag("--device DEVICE", str, "cpu, or cuda or cuda:N for a GPU. [default: cpu]")
OPENING = [Flag("--embedding PATH", Path, "A copy of the model's encoder or word vectors."), DEVICE]
RESERVOIR = [
    Flag("--units N", int, "The size of the reservoir. [default: automatic]", 1, 10**6),
    Flag("--seed N", int, "The seed of the random weights. [default: 0]", 0),
]
LEARNING = [
    Flag("--preset NAME", str, "default or fast. For texts: accurate or multilingual. For steps: small."),
    Flag(
        "--embedding SOURCE",
        str,
        "What turns words into vectors: an encoder's Hugging Face id or folder, static:ID for that encoder's "
        "table of tokens, a file of word vectors, or hash, which needs no download. [default: by --preset]",
    ),
    *RESERVOIR,
    DEVICE,
]
LONG_JOBS = [
    Flag("--checkpoint FILE", Path, "Save progress in this file, and resume from it."),
    Flag("--scheduler ADDRESS", str, "Work on this Dask scheduler's workers."),
]

# The settings of `echowell.Data`, by the kind of table that they suit.
SERIES = [
    Flag("--column COLUMN", list[str], "A series' values, if not every column of numbers."),
    Flag("--id-column COLUMN", list[str], "Names each row's series or recording."),
    Flag("--date-column COLUMN", list[str], "The dates or times, or a part of them."),
    Flag("--date-order ORDER", str, "How to read 01/02/03: dmy, mdy or ymd."),
    Flag("--ignore-dates", bool, "Take the rows in order, one step each."),
    Flag("--decimal MARK", str, "The decimal mark, which settles numbers like 1,250."),
    Flag("--missing CODE", list[str], "A code for a missing value, such as -999."),
    Flag("--literal KIND", list[str], "Take as written: codes, bounds, quotes, spellings or labels."),
    Flag("--encoding NAME", str, "The files' encoding, such as cp1251."),
    Flag("--sheet SHEET", str, "The workbook's sheet, by name or number from 1."),
]
ROWS = [
    Flag("--text-column COLUMN", list[str], "The texts. Usually found for you."),
    Flag("--header-row LINE", list[int], "For texts: the header's line, or 0 for none."),
    *SERIES,
]
SEPARATOR = Flag("--label-separator MARK", str, "What separates several labels in one cell.")
LABELLED = [
    Flag("--label-column COLUMN", str, "The labels. Usually found for you. For TREC: coarse or fine."),
    Flag("--skip-unlabelled", bool, "Skip texts whose list of labels is empty."),
    SEPARATOR,
    *ROWS,
]
FEATURES = Flag("--feature-column COLUMN", list[str], "Categories or numbers beside the texts.")
DATES = [
    Flag("--absent MEANING", str, "What a dash or a date with no row means: zero or unknown."),
    Flag("--repeats ACTION", str, "What to do with rows that repeat a date: add or drop."),
]

# A long command's help has these headings. The flags that most people need are under none, and come first.
COLUMNS = "Columns, by name or number from 1"
CELLS = "If a file is misread or refused"
SECTIONS = {
    COLUMNS: "",
    CELLS: " ".join(flag.name for flag in [*LABELLED, *DATES]),
    "The model": "embedding units seed layer precision max_tokens ngrams input_scaling ridge balanced labels "
    "validation bundle season mode",
    "Learning from more texts later": "updatable update forget like",
    "Following standard input": "episodes state",
    "Large jobs": "device checkpoint cache scheduler",
}
FEW_FLAGS = 12

# Flags whose settings have other names.
SETTINGS = {"seed": "random_state", "units": "reservoir__units", "input_scaling": "reservoir__input_scaling"}
SETTINGS |= {"balanced": "class_weight"}
COMMANDS = {"AnomalyDetector": "detect", "Forecaster": "forecast"}
SOURCES = "data test validation forget labels normal trained_on model"


class Given(SimpleNamespace):
    """The value of each of a command's flags, by name. It is None if the flag was not given."""

    def of(self, flags: str | Iterable[Any]) -> dict[str, Any]:
        """Those of these flags that were given. They are `Flag`s, or names in a list or between spaces."""
        names = flags.split() if isinstance(flags, str) else [getattr(flag, "name", flag) for flag in flags]
        return {name: value for name in names if (value := vars(self).get(name)) not in (None, [])}

    def refuse(self, flags: str | Iterable[Any], because: str) -> None:
        """Raise if one of these flags was given."""
        for name in self.of(flags):
            raise EchowellError(f"--{name.replace('_', '-')} {because}: leave it out")

    def table(self, paths: str | list[str], **changes: Any) -> Any:
        """These files as `Data`, to be read as the flags say."""
        return echowell.Data(paths, **self.of(echowell.Data.SETTINGS) | changes)

    def new_model(self, kind: str, flags: Iterable[Any]) -> Any:
        """An estimator, with the settings that these flags stand for."""
        model = getattr(echowell, kind)(random_state=0)
        for flag, value in self.of(flags).items():
            if (name := SETTINGS.get(flag, flag)).partition("__")[0] not in model.get_params():
                self.refuse(flag, "is for texts, and the data is time series")
            model.set_params(**{name: "balanced" if flag == "balanced" else value})
        return model

    def saved_model(self, command: str | None = None, whole: bool = False) -> Any:
        """MODEL as a `Predictor`, or as the `whole` estimator. It must be one for this `command`, if any."""
        if whole:
            model = echowell.load(self.model, **self.of("embedding"), allow_stream=False)
            model.set_params(**self.of("device"))
        else:
            model = echowell.Predictor(self.model, **self.of("embedding device"))
        if command and (right := COMMANDS.get(kind := model.schema_.kind, "predict")) != command:
            arguments = f"{self.model} DATA" if right == "predict" else f"DATA --model {self.model}"
            raise EchowellError(f"{self.model} holds a {kind}: use `echowell {right} {arguments}`")
        return model

    def check_files(self, flags: str, kind: Kind | None = "model") -> None:
        """Raise before the work if these flags' files cannot be written. The first is of this `kind`."""
        outputs, lists = self.of(flags), self.of(SOURCES).values()
        sources = [path for own in lists for path in (own if isinstance(own, list) else [own]) if path]
        if sources.count("-") > 1:
            raise EchowellError("standard input can be read only once: give the other data as files")
        for at, (flag, output) in enumerate(outputs.items()):
            if output.resolve() in [path.resolve() for path in outputs.values()][:at]:
                raise EchowellError(f"{output} is named for two of the files to write: give each its own")
            is_picture = flag in ("plot", "confusion", "coverage")
            if is_picture and output.suffix.lower() not in (".png", ".svg", ".pdf"):
                raise EchowellError(f"--{flag} must name a .png, .svg or .pdf file; got {output}")
            files = echowell.Data(sources).paths if sources and output.exists() else ()
            if any(Path(file).exists() and output.samefile(file) for file in files):
                raise EchowellError(f"{output} is the data itself, and would be lost: choose another name")
            check_writable(output, "picture" if is_picture else kind if flag == flags.split()[0] else None)


def takes(*flags: Flag) -> Callable[[Callable[[Given], None]], Callable[..., None]]:
    """Make a command for Typer of a function, which gets the values of these flags as one `Given`."""

    def decorate(function: Callable[[Given], None]) -> Callable[..., None]:
        def command(**values: Any) -> None:
            function(Given(**values))

        command.__name__, command.__doc__ = function.__name__, function.__doc__
        vars(command)["__signature__"] = Signature([flag.parameter() for flag in flags])
        command.__annotations__ = {flag.name: flag.kind for flag in flags}
        return command

    return decorate


class Sectioned(TyperCommand):
    """A command whose help is in `SECTIONS`."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(str(each.metavar) for each in self.params if _section(each) == "Arguments"), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {title: [] for title in ("Arguments", "Options", *SECTIONS)}
        for each in self.get_params(ctx):
            if (title := _section(each)) == "Arguments":
                sections[title].append((each.metavar, vars(each)["help"]))
            else:
                sections[title if self.params[FEW_FLAGS:] else "Options"].append(each.get_help_record(ctx))
        for title in filter(sections.get, sections):
            with formatter.section(title):
                formatter.write_dl(sections[title], col_max=24)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer keeps an option's last value. That may override a setting, but would pass over data."""
        for option, count in Counter(self.make_parser(ctx).parse_args(args.copy())[2]).items():
            is_of_data = option.metavar == "DATA" or _section(option) in (COLUMNS, CELLS)
            if count > 1 and is_of_data and not option.multiple:
                raise EchowellError(f"{option.opts[0]} takes one value, and was given {count}: give it once")
        return super().parse_args(ctx, args)


def _section(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return "Arguments"
    listed = (title for title, names in SECTIONS.items() if parameter.name in names.split())
    return COLUMNS if parameter.metavar == "COLUMN" else next(listed, "Options")
