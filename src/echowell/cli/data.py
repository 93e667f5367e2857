"""Reading a file as whatever a model needs: texts, or time-series cases."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from echowell.errors import EchowellError

TextColumn = Annotated[str | None, Option(help="The column of texts, by name or number from 1.")]
LabelColumn = Annotated[str | None, Option(help="The column of labels. In TREC's format: coarse or fine.")]


@dataclass(frozen=True)
class Examples:
    inputs: list[Any]
    answers: Any
    kind: str
    """The name of the estimator that learns from such examples."""
    columns: tuple[str, str] | None = None
    """For texts: the names of the text and label columns."""


def read_examples(
    path: str, text_column: str | None, label_column: str | None, kind: str | None = None, columns: Any = None
) -> Examples:
    """Examples with their answers. `kind` and `columns` are those of the model, if there is one yet."""
    from echowell.io.cases import holds_cases, read_cases
    from echowell.io.texts import read_labelled_texts

    if kind == "TextClassifier" or (kind is None and (text_column or label_column or not holds_cases(path))):
        texts = read_labelled_texts(path, text_column, label_column, preferred=columns and tuple(columns))
        return Examples(texts.texts, texts.labels, "TextClassifier", (texts.text_column, texts.label_column))
    cases = read_cases(path)
    if cases.labels is not None and kind != "SequenceRegressor":
        return Examples(cases.sequences, cases.labels, "SequenceClassifier")
    if cases.targets is not None and kind != "SequenceClassifier":
        return Examples(cases.sequences, cases.targets, "SequenceRegressor")
    missing = "numeric targets" if kind == "SequenceRegressor" else "class labels"
    raise EchowellError(f"{path} has no {missing}: pass a file that has them, or use `echowell predict`")


def read_inputs(path: str, text_column: str | None, kind: str, columns: Any) -> list[Any]:
    from echowell.io.cases import read_cases
    from echowell.io.texts import read_texts

    if kind == "TextClassifier":
        return read_texts(path, text_column, preferred=columns and tuple(columns))
    return read_cases(path).sequences
