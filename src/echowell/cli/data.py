"""Reading a file as whatever a model needs: texts, or time-series cases."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Self

from typer import Option

from echowell.cli import text_tables
from echowell.cli.output import print_message, warn
from echowell.cli.results import Record, distinct
from echowell.errors import EchowellError
from echowell.io.opening import Paths, expand
from echowell.io.source import DEFAULTS, Notes, ReadOptions
from echowell.io.table import Table
from echowell.io.texts import stream_labelled_texts, stream_texts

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
TEXTS, SCORES, STEPS, DETECTOR = "TextClassifier", "TextRegressor", "ESNClassifier", "AnomalyDetector"
ROLES = {
    "text": "texts",
    "category": "categories",
    "number": "numbers",
    "label": "labels",
    "weight": "weights",
    "group": "groups",
}
READER_FLAGS = "text_column", "label_column", "label_separator", "weight_column", "group_column", "options"
NO_COLUMNS = "--text-column and --label-column are for texts: leave them out"


@dataclass(frozen=True)
class Reading:
    """What the flags say about how to read the data."""

    text_column: str | None = None
    label_column: str | None = None
    label_separator: str | None = None
    weight_column: str | None = None
    group_column: str | None = None
    options: ReadOptions = DEFAULTS
    series: dict[str, Any] = field(default_factory=dict)
    """The flags for recordings that were given, by the names of the command's arguments."""
    more_texts: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    regression: bool = False

    def with_columns(self, texts: list[str] | None, features: list[str] | None) -> Self:
        first = texts[0] if texts else None
        return replace(
            self, text_column=first, more_texts=tuple(texts or ())[1:], features=tuple(features or ())
        )

    def settled(self) -> Self:
        """For further files, once a model or the first file has settled which columns are read."""
        return self.with_columns(None, None) if self.more_texts or self.features else self

    @property
    def has_columns(self) -> bool:
        return self.text_column is not None or self.label_column is not None or bool(self.features)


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
    recordings: dict[str, Any] | None = None
    """For recordings: the columns that it was trained on, as the fields of `recordings.Roles`."""
    table: dict[str, Any] | None = None
    """For texts in several columns: what each column holds, as in `columns_`."""

    @property
    def reads_texts(self) -> bool:
        return self.kind in (TEXTS, SCORES)


@dataclass(frozen=True)
class Examples:
    """A piece of the data. If it was read for prediction it has no answers. Texts may have their `table`."""

    inputs: Any
    answers: Any
    needs: Needs
    """Those of a model that learns from these examples."""
    weights: list[float] | None = None
    groups: list[str] | None = None
    columns: list[tuple[str, str | None]] = field(default_factory=list)
    """As in `LabelledTexts`."""
    table: Table | None = None
    reasons: dict[str, str] = field(default_factory=dict)
    """Why columns were left out, where the reader knows."""

    def record(self, row: int) -> Record:
        """All the row's cells. A line of plain text has only itself, and a case its label and any name."""
        if self.needs.reads_texts:
            return self._cells(row) or {"text": self.inputs[row]}
        return self._cells(row) | ({} if self.answers is None else {"label": str(self.answers[row])})

    def other_cells(self, row: int) -> Record:
        """Those that are neither the text nor the label."""
        used = {name for name, role in self.columns if role in ("text", "label", "category", "number")}
        return {name: cell for name, cell in self._cells(row).items() if name not in used}

    def _cells(self, row: int) -> Record:
        names, columns = (self.table.names, self.table.columns) if self.table else ([], [])
        return dict(zip(distinct(names), (column[row] for column in columns), strict=True))

    def fingerprint(self) -> str:
        """The same whenever the same rows are read, whatever the file is called."""
        digest = hashlib.sha256(repr(list(self.answers)).encode())
        for each in self.inputs:
            digest.update(each.encode() if isinstance(each, str) else each.tobytes())
        return digest.hexdigest()[:16]


def load_model(path: Path, device: str | None, embedding: Path | None = None) -> tuple[Any, Needs]:
    """An estimator that predicts row by row, and what it needs of a file."""
    from echowell import load

    model = load(path, embedding=embedding)
    if device is not None:
        model.set_params(device=device)
    return model, _needs(path, type(model).__name__, model._fitted, model.notes_)


def load_frozen_model(path: Path, embedding: Path | None) -> tuple[Any, Needs]:
    """As `load_model`, but only the part that predicts, which is far quicker to import."""
    from echowell.modelfile import read_estimator
    from echowell.modelfile.schema import ESTIMATORS

    saved = read_estimator(path, embedding, to_predict=True)
    return saved.model, _needs(path, ESTIMATORS[saved.kind][0], saved.model, saved.notes)


def _needs(path: Path, kind: str, frozen: Any, notes: dict[str, Any]) -> Needs:
    if kind.startswith("Text"):
        columns = frozen.features.columns
        table = columns and {column.name: column.kind for column in columns.columns}
        return Needs(kind, notes.get("columns"), label_separator=notes.get("label_separator"), table=table)
    if kind == STEPS:
        return sensor_needs(kind, frozen, notes)
    if kind == DETECTOR:
        raise EchowellError(f"{path} holds a detector: use `echowell detect DATA --model {path}`")
    if not kind.startswith("Sequence"):
        raise EchowellError(
            f"{path} holds a model of steps ({kind}), not of rows: open it in Python with echowell.load"
        )
    classes = frozen.outputs.labels.tolist() if kind == "SequenceClassifier" else None
    channels = frozen.features.channels  # With one, a file may as well be a UCR table, which has no names.
    recordings = _recordings(notes, frozen.names if channels > 1 else None)
    return Needs(kind, channels=channels, classes=classes, recordings=recordings)


def sensor_needs(kind: str, frozen: Any, notes: dict[str, Any]) -> Needs:
    """Those of a model of a live signal."""
    return Needs(
        kind, channels=frozen.sensors.scaler.channels, recordings=_recordings(notes, frozen.sensors.names)
    )


def _recordings(notes: dict[str, Any], names: Sequence[str] | None) -> dict[str, Any] | None:
    """A model that was fitted in Python on frames has no notes, but knows its channels' names."""
    return notes.get("recordings") or ({"channels": list(names)} if names else None)


def stream_examples(
    paths: Paths, reading: Reading, needs: Needs | None, *, labelled: bool = True, notes: Notes | None = None
) -> Iterator[Examples]:
    """The data in pieces, for a model with these `needs`, or for a new one. Says which columns it reads."""
    from echowell.io.cases import holds_cases

    if needs.kind == STEPS if needs else "per_step" in reading.series:
        from echowell.cli.steps import step_examples

        yield from step_examples(paths, reading, needs)
        return
    is_for_texts = reading.text_column is not None or reading.features or reading.regression
    if not is_for_texts and _holds_recordings(paths, reading, needs):
        from echowell.cli.recordings import recorded_examples

        yield from recorded_examples(paths, reading, needs, labelled)
        return
    for flag in reading.series:
        raise EchowellError(f"--{flag.replace('_', '-')} is for recordings in tables: leave it out")
    is_text = needs.reads_texts if needs else reading.has_columns or not holds_cases(paths, reading.options)
    if not is_text:
        yield from (_cases(path, reading, needs, labelled) for path in expand(paths))
        return
    refuse_ts(paths, "the model reads texts: pass a file of texts" if needs else NO_COLUMNS, reading.options)
    if needs and (reading.more_texts or reading.features or (needs.table and reading.text_column)):
        raise EchowellError("the model's columns are settled: leave out --text-column and --feature-column")
    needs, said = needs or Needs(SCORES if reading.regression else TEXTS), None
    if needs.table:
        reading = replace(
            reading, text_column=next(name for name in needs.table if needs.table[name] == "text")
        )
    for piece in _labelled_texts(paths, reading, needs, notes) if labelled else _texts(paths, reading, needs):
        found = {role: [repr(name) for name, own in piece.columns if own == role] for role in ROLES}
        roles = (f"{ROLES[role]} from column {' and '.join(names)}" for role, names in found.items() if names)
        if (message := ", ".join(roles)) and message != said:
            print_message((said := message)[0].upper() + message[1:])
        yield piece


def joined(pieces: Iterable[Examples]) -> Examples:
    """The inputs and answers of all the pieces, as one."""
    every = list(pieces)
    inputs = [each for piece in every for each in piece.inputs]
    return Examples(inputs, [each for piece in every for each in piece.answers], every[0].needs)


def refuse_ts(paths: Paths, because: str, options: ReadOptions = DEFAULTS) -> None:
    """Raise for a .ts file, whose tags the other readers would take for a title."""
    from echowell.io.cases import is_ts_file

    if is_ts_file(path := expand(paths)[0], options):
        raise EchowellError(f"{path} holds time-series cases in the .ts format, and {because}")


def _holds_recordings(paths: Paths, reading: Reading, needs: Needs | None) -> bool:
    if needs and needs.reads_texts:
        return False
    from echowell.io.cases import holds_cases, is_ts_file

    if is_ts_file(paths, reading.options):
        return False
    # Only a model that was trained on recordings has their header.
    if reading.series or (needs and "header" in (needs.recordings or ())):
        return True
    if holds_cases(paths, reading.options):
        return False
    from echowell.cli.recordings import holds_measurements

    return holds_measurements(paths, reading.options)


def _texts(paths: Paths, reading: Reading, needs: Needs) -> Iterator[Examples]:
    for piece in stream_texts(paths, reading.text_column, preferred=needs.columns, options=reading.options):
        examples = Examples(
            piece.texts, None, needs, columns=[(piece.text_column, "text")], table=piece.table
        )
        is_plain = piece.table.delimiter is None and not needs.table
        yield Examples(piece.texts, None, needs) if is_plain else _as_needed(examples)


def _labelled_texts(paths: Paths, reading: Reading, needs: Needs, notes: Notes | None) -> Iterator[Examples]:
    if reading.label_separator is None:
        reading = replace(reading, label_separator=needs.label_separator)
    flags, kinds = {name: getattr(reading, name) for name in READER_FLAGS}, needs.table
    for piece in stream_labelled_texts(paths, **flags, preferred=needs.columns, notes=notes):
        if piece.table and not kinds and (reading.more_texts or reading.features):
            texts = piece.text_column, *reading.more_texts
            kinds = text_tables.column_kinds(piece.table, texts, reading.features, piece.label_column)
        names = piece.text_column, piece.label_column
        own = Needs(needs.kind, names, label_separator=reading.label_separator, table=kinds)
        yield _as_needed(
            Examples(piece.texts, piece.labels, own, piece.weights, piece.groups, piece.columns, piece.table)
        )


def _as_needed(piece: Examples) -> Examples:
    """With rows of several columns in place of the texts, and scores in place of the labels, if need be."""
    needs, table = piece.needs, piece.table
    if table and needs.table:
        roles = dict(piece.columns) | {
            table.names[table.require(name)]: kind for name, kind in needs.table.items()
        }
        piece = replace(piece, inputs=text_tables.table_rows(table, needs.table), columns=list(roles.items()))
    if table and needs.kind == SCORES and needs.columns and piece.answers is not None:
        piece = replace(piece, answers=text_tables.scores(table, needs.columns[1]))
    return piece


def _cases(path: str, reading: Reading, needs: Needs | None, labelled: bool) -> Examples:
    from echowell.io.cases import holds_cases, is_ts_file, read_cases

    if reading.label_separator is not None:
        raise EchowellError("--label-separator is for texts: leave it out")
    if reading.has_columns:
        raise EchowellError(f"the model reads time series, and {NO_COLUMNS}")
    is_table, looks_right = not is_ts_file(path, reading.options), holds_cases(path, reading.options)
    try:
        cases = read_cases(path, reading.options)
    except EchowellError as error:
        if looks_right:
            raise
        raise EchowellError(f"{error} The model reads time series: .ts files, or UCR's tables.") from None
    kind, channels = needs and needs.kind, cases.sequences[0].shape[1]
    if needs and channels != needs.channels:
        raise EchowellError(
            f"{path} has cases of {channels} channel(s), and the model reads {needs.channels}: "
            "pass a file with the channels of the training file"
        )
    if needs and not labelled:
        if is_table and cases.labels:
            _warn_if_values(path, cases.labels, needs.classes or [])
        return Examples(cases.sequences, None, needs)
    if cases.labels is not None and kind != "SequenceRegressor":
        return Examples(cases.sequences, cases.labels, Needs("SequenceClassifier", channels=channels))
    if cases.targets is not None and kind != "SequenceClassifier":
        return Examples(cases.sequences, cases.targets, Needs("SequenceRegressor", channels=channels))
    missing = "numeric targets" if kind == "SequenceRegressor" else "class labels"
    raise EchowellError(f"{path} has no {missing}: pass a file that has them, or use `echowell predict`")


def _warn_if_values(path: str, labels: Sequence[str], classes: Sequence[Any]) -> None:
    """A UCR table has no way to say that it is unlabelled, and would lose its first step unnoticed."""
    from echowell.io.numbers import is_number

    if all(map(is_number, labels)) and not set(labels) <= set(map(str, classes)):
        warn(
            f"{path}: the first cell of each line, such as {labels[0]!r}, was skipped as its label. "
            "If it is a value, put a column of ? before it"
        )
