"""The one way in: `Data` names a table, and reads it as a model's schema says."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar

from echowell import checks
from echowell.data.cases import holds_cases, is_tagged, read_cases
from echowell.data.examples import Examples, Piece
from echowell.data.schema import Field, Schema, Settings
from echowell.data.source import File, Notes, find_files, peek_source, quote, shards
from echowell.data.texts import read_texts
from echowell.errors import EchowellError

FOR_TEXTS = ("text_column", "feature_column", "label_separator", "weight_column", "group_column")
FOR_RECORDINGS = ("id_column", "column", "date_column", "date_order", "ignore_dates")


class Data:
    """A table, and how to read it. Every estimator takes one wherever it takes data.

    A `Path` or a frame alone is enough where no setting is needed. The settings are the flags of the command
    line. A column is given by its name, or by its number from 1, and a list gives several. A fitted model
    remembers the settings of its training data.

    Args:
        source: A path, a pattern or a folder; "-" for standard input; a file's bytes; a frame; a list of
            dictionaries, one for each row; or a list of paths or of frames.
        name: What messages call bytes or a frame. Its suffix may tell the format, as a file's does.
        **settings: Any of the following.

    Other Args:
        text_column, feature_column: The texts, and the categories or numbers beside them.
        label_column, label_separator: The labels, and the mark between several labels in one cell.
        weight_column, group_column: Each text's weight, and what marks the texts to hold out together.
        skip_unlabelled: Skip texts whose list of labels is empty.
        column, input_column: The values of a series, and the columns that are known in advance.
        id_column: In a long table, what names each row's series or recording.
        date_column, date_order: The column of dates or its parts, and "dmy", "mdy" or "ymd".
        ignore_dates: Take the rows in order, one step each.
        decimal, missing: The decimal mark, and the codes that stand for a missing value.
        absent, repeats: For a forecast, whether a dash or a date without a row is "zero" or "unknown", and
            whether to "add" or "drop" the rows that repeat a date.
        literal: What to take as it is written: "codes", "bounds", "quotes", "spellings" or "labels".
        header_row: For texts, the line of the header, or 0 for none.
        encoding, sheet: The text's encoding, and the workbook's sheet.
    """

    SETTINGS: ClassVar = {each.name: each.type for each in fields(Settings) if each.name != "schema"}
    """Each setting's name, with its type."""

    def __init__(self, source: Any, *, name: str = "the table", **settings: Any) -> None:
        for unknown in settings.keys() - self.SETTINGS:
            raise checks.refuse("a setting of Data", unknown, f"one of {', '.join(self.SETTINGS)}")
        self._options = Settings(**{key: value for key, value in settings.items() if value is not None})
        self._files = _files_of(source, name)

    @property
    def paths(self) -> list[os.PathLike[str]]:
        """The files that will be read, as far as they are on disk."""
        return [each.path for file in self._files for each in shards(file) if each.path]

    def suits(self, *, regression: bool = False, per_step: bool = False) -> str:
        """The name of the estimator that learns from this data, for labels or else for numbers."""
        options, outputs = self._options, "Regressor" if regression else "Classifier"
        if per_step:
            return f"ESN{outputs}"
        if options.text_column or options.feature_column:
            return f"Text{outputs}"
        if is_tagged(head := peek_source(self._files[0], options)):
            return "SequenceRegressor" if "@targetlabel true" in head.text.lower() else "SequenceClassifier"
        is_series = options.has(FOR_RECORDINGS) or (holds_cases(head) and not options.label_column)
        if not (is_series or regression):
            from echowell.data.recordings import holds_measurements

            is_series = not holds_cases(head) and holds_measurements(self._files[0], options)
        return f"Sequence{outputs}" if is_series else f"Text{outputs}"

    def read(self, schema: Schema | str, *, labelled: bool = True, follow: bool = False) -> Any:
        """The data as `Examples`, or as a `History` for a forecaster. An estimator takes either.

        Args:
            schema: A fitted model's `schema_`, or the name of the estimator that is to be fitted.
            labelled: Whether to read the labels too.
            follow: For a model of steps, take standard input line by line, as the lines arrive.

        Raises `EchowellError`, with the file and the line, for data that is faulty or contradicts the schema.
        """
        schema = Schema(schema) if isinstance(schema, str) else schema
        options, files, notes = self._options.following(schema), self._files, Notes()
        if schema.kind == "Forecaster":
            from echowell.data.history import read_history

            self._options.refuse([*FOR_TEXTS, "label_column"], "is for texts, and this is a forecast")
            if len(files) > 1:
                raise EchowellError(f"a forecast reads one table, and there are {len(files)}: join them")
            return read_history(files[0], options)
        self._options.refuse(["input_column"], "is for forecasts")
        if schema.reads_texts:
            self._options.refuse(FOR_RECORDINGS, "is for recordings in tables")
            if is_tagged(peek_source(files[0], options)):
                problem = "holds time-series cases in the .ts format, and the model reads texts"
                raise EchowellError(f"{files[0].name} {problem}: pass a file of texts")
            files = [each for file in files for each in shards(file)]
            pieces = read_texts(files, options, labelled, notes)
        else:
            self._options.refuse(FOR_TEXTS, "is for texts, and the model reads time series")
            pieces = self._series(options, labelled and schema.kind != "AnomalyDetector", follow, notes)
        return Examples(pieces, [file.name for file in files], notes)

    def descriptions(self) -> dict[str, str]:
        """For `label_descriptions`: from a table of labels and what they mean, or of labels alone."""
        schema = Schema("TextClassifier", (Field("description", "text"), Field("label", "label")))
        table = next(read_texts(self._files, replace(self._options, text_column=["1"]), False, Notes())).table
        if table and len(table.names) == 1:
            return {label: label.replace("_", " ") for label in map(str, table.columns[0]) if label}
        found: dict[str, str] = {}
        for piece in read_texts(self._files, self._options.following(schema), True, Notes()):
            for label, text in zip(piece.labels, piece.inputs, strict=True):
                if not isinstance(label, str) or found.setdefault(label, text) != text:
                    raise EchowellError(f"{self._files[0].name}: give {quote(str(label))} one row of its own")
        return found

    def _series(self, options: Settings, labelled: bool, follow: bool, notes: Notes) -> Iterator[Piece]:
        schema, files = options.schema, self._files
        for_tables = [*FOR_RECORDINGS, "label_column"]
        if not schema.reads_steps:
            is_table = schema.header or options.has(for_tables)
            if is_tagged(head := peek_source(files[0], options)) or (not is_table and holds_cases(head)):
                self._options.refuse(for_tables, "is for tables, and this is a file of cases")
                return (read_cases(file, options, labelled) for file in files)

        from echowell.data import recordings

        if not schema.reads_steps:
            return iter([recordings.read_whole(files, options, labelled, notes)])
        if follow and len(files) == 1 and files[0].path is None and files[0].content is None:
            return recordings.follow(files[0], options)
        return iter(recordings.read_steps(files, options, labelled, notes))


def is_path(value: Any) -> bool:
    """Whether it is a `Path` or a list of them, or a `Data` or what that has read."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, os.PathLike) or isinstance(value, Data | Examples | bytes)


def is_rows(value: Any) -> bool:
    """Whether it is a frame of any library, or a list of dictionaries."""
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(row, Mapping) for row in value)
    return bool(checks.column_names(value))


def read(data: Any, schema: Schema | str, **options: bool) -> Any:
    """As `Data.read`, for any source. What has been read already is given back as it is."""
    if hasattr(data, "summary") and isinstance(getattr(data, "schema", None), Schema):
        return data
    return (data if isinstance(data, Data) else Data(data)).read(schema, **options)


def _files_of(source: Any, name: str) -> list[File]:
    source = checks.plain(source) if not isinstance(source, str | os.PathLike | bytes) else source
    items = list(source) if isinstance(source, list | tuple) else [source]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return find_files(items)
    if isinstance(source, bytes):
        return [File(name, content=source)]
    if isinstance(source, list | tuple) and all(isinstance(item, Mapping) for item in items):
        return [File(name, content=items)]
    frames = [each.to_frame() if hasattr(each, "to_frame") else each for each in map(checks.plain, items)]
    if not all(hasattr(frame, "iloc") for frame in frames):
        raise checks.refuse("the data", source, "a path, bytes, a frame, or a list of dictionaries")
    names = [f"{name}[{at}]" for at in range(len(frames))] if isinstance(source, list | tuple) else [name]
    return [File(own, content=frame) for own, frame in zip(names, frames, strict=True)]
