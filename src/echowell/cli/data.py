"""Reading a file as whatever a model needs: texts, or time-series cases."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from echowell.errors import EchowellError, EchowellWarning

if TYPE_CHECKING:
    from echowell.io.cases import Cases

TextColumn = Annotated[str | None, Option(help="The column of texts, by name or number from 1.")]
LabelColumn = Annotated[str | None, Option(help="The column of labels. In TREC's format: coarse or fine.")]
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


@dataclass(frozen=True)
class Examples:
    inputs: list[Any]
    answers: Any
    needs: Needs
    """Those of a model that learns from these examples."""


def load_model(path: Path) -> tuple[Any, Needs]:
    """A model that predicts row by row, and what it needs of a file."""
    from echowell.estimators.loading import load_with_notes

    model, notes = load_with_notes(path)
    if (kind := type(model).__name__) in ("ESNRegressor", "Forecaster"):
        raise EchowellError(
            f"{path} holds a model of steps ({kind}), not of rows: open it in Python with echowell.load"
        )
    if kind == "TextClassifier":
        return model, Needs(kind, columns=notes.get("columns"))
    classes = model.classes_.tolist() if kind == "SequenceClassifier" else None
    return model, Needs(kind, channels=model._fitted.features.channels, classes=classes)


def read_examples(
    path: str, text_column: str | None, label_column: str | None, needs: Needs | None = None
) -> Examples:
    """Examples with their answers. `needs` are those of the model, if there is one yet."""
    from echowell.io.cases import holds_cases
    from echowell.io.texts import read_labelled_texts

    kind, has_columns = needs and needs.kind, text_column is not None or label_column is not None
    if kind == "TextClassifier" or (kind is None and (has_columns or not holds_cases(path))):
        refuse_ts(path, "the model reads texts: pass a file of texts" if kind else NO_COLUMNS)
        texts = read_labelled_texts(
            path, text_column, label_column, preferred=needs.columns if needs else None
        )
        columns = texts.text_column, texts.label_column
        return Examples(texts.texts, texts.labels, Needs("TextClassifier", columns))
    cases = _read_cases(path, has_columns, needs)
    channels = cases.sequences[0].shape[1]
    if cases.labels is not None and kind != "SequenceRegressor":
        return Examples(cases.sequences, cases.labels, Needs("SequenceClassifier", channels=channels))
    if cases.targets is not None and kind != "SequenceClassifier":
        return Examples(cases.sequences, cases.targets, Needs("SequenceRegressor", channels=channels))
    missing = "numeric targets" if kind == "SequenceRegressor" else "class labels"
    raise EchowellError(f"{path} has no {missing}: pass a file that has them, or use `echowell predict`")


def read_inputs(path: str, text_column: str | None, needs: Needs) -> list[Any]:
    from echowell.io.cases import is_ts_file
    from echowell.io.texts import stream_texts

    if needs.kind == "TextClassifier":
        refuse_ts(path, "the model reads texts: pass a file of texts")
        return [
            text for piece in stream_texts(path, text_column, preferred=needs.columns) for text in piece.texts
        ]
    is_table = not is_ts_file(path)
    cases = _read_cases(path, text_column is not None, needs)
    # A table has no way to say that it is unlabelled, and would lose its first step unnoticed.
    if is_table and cases.labels and _look_like_values(cases.labels, needs.classes or []):
        warnings.warn(
            f"{path}: the first cell of each line, such as {cases.labels[0]!r}, was skipped as its label. "
            "If it is a value, put a column of ? before it",
            EchowellWarning,
            stacklevel=1,
        )
    return cases.sequences


def refuse_ts(path: str, because: str) -> None:
    """The other readers would take its tags for a title, and its cases for texts or steps."""
    from echowell.io.cases import is_ts_file

    if is_ts_file(path):
        raise EchowellError(f"{path} holds time-series cases in the .ts format, and {because}")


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
