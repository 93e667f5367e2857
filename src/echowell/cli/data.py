"""Reading a file as whatever a model needs: texts, or time-series cases."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from echowell.cli import text_tables
from echowell.cli.examples import SCORES, STEPS, TEXTS, Examples, Needs, Reading
from echowell.cli.output import print_message
from echowell.data.opening import Paths, expand
from echowell.data.source import DEFAULTS, Notes, ReadOptions
from echowell.data.texts import stream_labelled_texts, stream_texts
from echowell.errors import EchowellError, warn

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


def stream_examples(
    paths: Paths, reading: Reading, needs: Needs | None, *, labelled: bool = True, notes: Notes | None = None
) -> Iterator[Examples]:
    """The data in pieces, for a model with these `needs`, or for a new one. Says which columns it reads."""
    from echowell.data.cases import holds_cases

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
    from echowell.data.cases import is_ts_file

    if is_ts_file(path := expand(paths)[0], options):
        raise EchowellError(f"{path} holds time-series cases in the .ts format, and {because}")


def _holds_recordings(paths: Paths, reading: Reading, needs: Needs | None) -> bool:
    if needs and needs.reads_texts:
        return False
    from echowell.data.cases import holds_cases, is_ts_file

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
    from echowell.data.cases import holds_cases, is_ts_file, read_cases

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
    from echowell.data.numbers import is_number

    if all(map(is_number, labels)) and not set(labels) <= set(map(str, classes)):
        warn(
            f"{path}: the first cell of each line, such as {labels[0]!r}, was skipped as its label. "
            "If it is a value, put a column of ? before it"
        )
