"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from echowell.errors import EchowellError

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file written by `echowell train`.")]
DATA = Argument(
    metavar="DATA...",
    help="Files, patterns or folders of texts, recordings or cases (.ts, UCR); - for standard input.",
)
Files = Annotated[list[str], DATA]
Encoding = Annotated[str | None, Option(help="Of the files, such as cp1251. [default: Unicode or cp1252]")]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook, by name or number from 1.")]
HeaderRows = Annotated[
    list[int] | None,
    Option("--header-row", min=0, metavar="N", help="The line of the header; repeat for two; 0 for none."),
]
SkipUnlabelled = Annotated[
    bool, Option("--skip-unlabelled", help="Skip texts whose list of labels is empty, as not yet labelled.")
]
EmbeddingCopy = Annotated[
    Path | None,
    Option("--embedding", metavar="PATH", help="A copy of the model's encoder or vectors, to read instead."),
]
Preset = Annotated[str | None, Option(help="fast, default or, for texts, accurate or multilingual.")]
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
TextColumn = Annotated[str | None, Option(help="The column of texts, by name or number from 1.")]
TextColumns = Annotated[
    list[str] | None,
    Option("--text-column", help="The column of texts, by name or number from 1. Repeat it for more."),
]
FeatureColumns = Annotated[
    list[str] | None,
    Option("--feature-column", help="A column of categories or numbers to read beside the texts; repeat it."),
]
LabelColumn = Annotated[str | None, Option(help="The column of labels. In TREC's format: coarse or fine.")]
LabelSeparator = Annotated[
    str | None, Option(metavar="MARK", help="What stands between the labels of a text that has several.")
]
Device = Annotated[str | None, Option(help="cpu, or cuda for a GPU. [default: cpu]")]
# Flags whose settings have other names.
SETTINGS = {"seed": "random_state", "units": "reservoir__units", "input_scaling": "reservoir__input_scaling"}


def apply_settings(model: Any, **flags: Any) -> None:
    """Those flags that were given, which are not None."""
    for flag, value in flags.items():
        if value is not None:
            name, value = (
                ("class_weight", "balanced") if flag == "balanced" else (SETTINGS.get(flag, flag), value)
            )
            if name.partition("__")[0] not in model.get_params():
                raise EchowellError(
                    f"--{flag.replace('_', '-')} is for texts, and the data is time series: leave it out"
                )
            model.set_params(**{name: value})
