"""Reading a file as whatever a model needs: texts, or time-series cases."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from echowell.cli.output import print_message
from echowell.errors import EchowellError, EchowellWarning

if TYPE_CHECKING:
    from echowell.io.cases import Cases
    from echowell.io.opening import Paths
    from echowell.io.table import Table

Files = Annotated[
    list[str],
    Argument(
        metavar="DATA...",
        help="Files, patterns or folders of texts, or series (.ts, UCR's TSV); - for standard input.",
    ),
]
TextColumn = Annotated[str | None, Option(help="The column of texts, by name or number from 1.")]
LabelColumn = Annotated[str | None, Option(help="The column of labels. In TREC's format: coarse or fine.")]
LabelSeparator = Annotated[
    str | None, Option(metavar="MARK", help="What stands between the labels of a text that has several.")
]
Device = Annotated[str | None, Option(help="cpu, or cuda for a GPU. [default: cpu]")]
NO_COLUMNS = "--text-column and --label-column are for texts: leave them out"


@dataclass(frozen=True)
class Needs:
    """What a model needs of a file."""

    kind: str
    """The name of its estimator."""
    columns: tuple[str, str] | None = None
    """For texts: the names of the text and label columns that it was trained on."""
    channels: int | None = None
    classes: list[Any] | None = None
    label_separator: str | None = None


@dataclass(frozen=True)
class Examples:
    inputs: list[Any]
    answers: Any
    needs: Needs
    """Those of a model that learns from these examples."""
    weights: list[float] | None = None
    groups: list[str] | None = None


def load_model(path: Path, device: str | None) -> tuple[Any, Needs]:
    """A model that predicts row by row, and what it needs of a file."""
    from echowell import load

    model = load(path)
    if (kind := type(model).__name__) in ("ESNRegressor", "Forecaster"):
        raise EchowellError(
            f"{path} holds a model of steps ({kind}), not of rows: open it in Python with echowell.load"
        )
    if device is not None:
        model.set_params(device=device)
    if kind == "TextClassifier":
        return model, Needs(
            kind, model.notes_.get("columns"), label_separator=model.notes_.get("label_separator")
        )
    classes = model.classes_.tolist() if kind == "SequenceClassifier" else None
    return model, Needs(kind, channels=model.channels_, classes=classes)


def stream_examples(
    paths: "Paths",
    text_column: str | None,
    label_column: str | None,
    needs: Needs | None = None,
    label_separator: str | None = None,
    weight_column: str | None = None,
    group_column: str | None = None,
) -> Iterator[Examples]:
    """Examples with their answers, in pieces. `needs` are those of the model, if there is one yet."""
    from echowell.io.cases import holds_cases
    from echowell.io.opening import expand
    from echowell.io.texts import stream_labelled_texts

    kind, has_columns = needs and needs.kind, text_column is not None or label_column is not None
    if kind != "TextClassifier" and (kind is not None or (not has_columns and holds_cases(paths))):
        if label_separator is not None:
            raise EchowellError("--label-separator is for texts: leave it out")
        yield from (_case_examples(path, has_columns, needs) for path in expand(paths))
        return
    refuse_ts(paths, "the model reads texts: pass a file of texts" if kind else NO_COLUMNS)
    if needs and label_separator is None:
        label_separator = needs.label_separator
    announced = None
    for piece in stream_labelled_texts(
        paths,
        text_column,
        label_column,
        preferred=needs.columns if needs else None,
        label_separator=label_separator,
        weight_column=weight_column,
        group_column=group_column,
    ):
        columns = piece.text_column, piece.label_column
        if columns != announced:
            announce_columns(*(announced := columns))
        own = Needs("TextClassifier", columns, label_separator=label_separator)
        yield Examples(piece.texts, piece.labels, own, piece.weights, piece.groups)


def read_examples(
    paths: "Paths",
    text_column: str | None,
    label_column: str | None,
    needs: Needs | None = None,
    label_separator: str | None = None,
) -> Examples:
    """All that `stream_examples` gives."""
    pieces = list(stream_examples(paths, text_column, label_column, needs, label_separator))
    inputs = [each for piece in pieces for each in piece.inputs]
    return Examples(inputs, [each for piece in pieces for each in piece.answers], pieces[0].needs)


def stream_inputs(
    paths: "Paths", text_column: str | None, needs: Needs
) -> Iterator[tuple[list[Any], "Table | None"]]:
    """What to predict for, in pieces, each with its rows if the file is a table of texts."""
    from echowell.io.opening import expand
    from echowell.io.texts import stream_texts

    if needs.kind != "TextClassifier":
        yield from ((_case_inputs(path, text_column is not None, needs), None) for path in expand(paths))
        return
    refuse_ts(paths, "the model reads texts: pass a file of texts")
    announced = None
    for piece in stream_texts(paths, text_column, preferred=needs.columns):
        table = piece.table if piece.table.delimiter else None
        if table and piece.text_column != announced:
            announce_columns(announced := piece.text_column)
        yield piece.texts, table


def announce_columns(text: str, label: str | None = None) -> None:
    print_message(
        f"Texts from column {text!r}" + ("" if label is None else f", labels from column {label!r}")
    )


def refuse_ts(paths: "Paths", because: str) -> None:
    """The other readers would take its tags for a title, and its cases for texts or steps."""
    from echowell.io.cases import is_ts_file
    from echowell.io.opening import expand

    if is_ts_file(path := expand(paths)[0]):
        raise EchowellError(f"{path} holds time-series cases in the .ts format, and {because}")


def _case_examples(path: str, has_columns: bool, needs: Needs | None) -> Examples:
    kind = needs and needs.kind
    cases = _read_cases(path, has_columns, needs)
    channels = cases.sequences[0].shape[1]
    if cases.labels is not None and kind != "SequenceRegressor":
        return Examples(cases.sequences, cases.labels, Needs("SequenceClassifier", channels=channels))
    if cases.targets is not None and kind != "SequenceClassifier":
        return Examples(cases.sequences, cases.targets, Needs("SequenceRegressor", channels=channels))
    missing = "numeric targets" if kind == "SequenceRegressor" else "class labels"
    raise EchowellError(f"{path} has no {missing}: pass a file that has them, or use `echowell predict`")


def _case_inputs(path: str, has_columns: bool, needs: Needs) -> list[Any]:
    from echowell.io.cases import is_ts_file

    is_table = not is_ts_file(path)
    cases = _read_cases(path, has_columns, needs)
    # A table has no way to say that it is unlabelled, and would lose its first step unnoticed.
    if is_table and cases.labels and _look_like_values(cases.labels, needs.classes or []):
        warnings.warn(
            f"{path}: the first cell of each line, such as {cases.labels[0]!r}, was skipped as its label. "
            "If it is a value, put a column of ? before it",
            EchowellWarning,
            stacklevel=1,
        )
    return cases.sequences


def _read_cases(path: str, has_columns: bool, needs: Needs | None) -> "Cases":
    from echowell.io.cases import holds_cases, read_cases

    if has_columns:
        raise EchowellError(f"the model reads time series, and {NO_COLUMNS}")
    looks_right = holds_cases(path)
    try:
        cases = read_cases(path)
    except EchowellError as error:
        if looks_right:
            raise
        raise EchowellError(f"{error} The model reads time series: .ts files, or UCR's tables.") from None
    channels = cases.sequences[0].shape[1]
    if needs and channels != needs.channels:
        raise EchowellError(
            f"{path} has cases of {channels} channel(s), and the model reads {needs.channels}: "
            "pass a file with the channels of the training file"
        )
    return cases


def _look_like_values(labels: Sequence[str], classes: Sequence[Any]) -> bool:
    from echowell.io.numbers import is_number

    return all(map(is_number, labels)) and not set(labels) <= set(map(str, classes))
