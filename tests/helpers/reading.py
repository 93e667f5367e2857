"""Files read whole by `Data`, in forms that are easy to compare."""

from dataclasses import dataclass, field
from types import SimpleNamespace

from echowell import Data
from echowell.data import cases
from echowell.data.schema import Field, Schema, Settings
from echowell.data.source import File, peek_source


@dataclass
class LabelledTexts:
    texts: list
    labels: list
    text_column: str
    label_column: str
    weights: list | None = None
    groups: list | None = None
    columns: dict = field(default_factory=dict, compare=False)


def text_pieces(source, text_column=None, label_column=None, *, labelled=False, preferred=(), **settings):
    """`preferred` are the columns of texts and of labels that a model was trained on."""
    schema = Schema("TextClassifier", tuple(map(Field, preferred, ["text", "label"])))
    data = Data(source, text_column=text_column, label_column=label_column, **settings)
    return iter(data.read(schema, labelled=labelled))


def read_labelled_texts(*arguments, **settings):
    pieces = list(text_pieces(*arguments, labelled=True, **settings))
    texts, labels, weights, groups = (
        getattr(pieces[0], name) and [row for piece in pieces for row in getattr(piece, name)]
        for name in ("inputs", "labels", "weights", "groups")
    )
    schema = pieces[0].schema
    roles = {each.name: each.role for each in schema.fields}
    return LabelledTexts(texts, labels, schema.name("text"), schema.name("label"), weights, groups, roles)


def read_series(source, **settings):
    """One series on even steps, with NaN in its gaps."""
    history = Data(source, **settings).read("Forecaster")
    values, *inputs = history.on_even_steps()
    return SimpleNamespace(
        values=values.to_numpy(),
        inputs=inputs[0].to_numpy() if inputs else None,
        names=list(values),
        summary=history.summary,
        calendar=history.calendar,
        first=history.calendar and history.calendar.steps(values.index[:1])[0],
    )


def read_cases(path, kind="SequenceClassifier", labelled=True):
    return cases.read_cases(File.at(path), Settings(schema=Schema(kind)), labelled)


def holds_cases(path):
    return cases.holds_cases(peek_source(File.at(path), Settings()))
