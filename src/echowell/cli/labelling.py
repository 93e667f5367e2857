"""`echowell audit` and `echowell suggest`: rows for a person to look at, with all their columns."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from echowell.cli import measurements as tables
from echowell.cli import results
from echowell.cli.account import Account
from echowell.cli.data import joined, stream_examples
from echowell.cli.examples import STEPS, Examples, Reading
from echowell.cli.loading import load_model
from echowell.cli.options import (
    Device,
    Embedding,
    EmbeddingCopy,
    Encoding,
    FeatureColumns,
    Files,
    HeaderRows,
    LabelColumn,
    LabelSeparator,
    ModelPath,
    Preset,
    Seed,
    Sheet,
    SkipUnlabelled,
    TextColumn,
    TextColumns,
    Units,
    apply_settings,
)
from echowell.cli.output import AsJson, print_message
from echowell.cli.predict import LABEL_SEPARATOR
from echowell.data.delimited import name_key
from echowell.data.source import ReadOptions
from echowell.data.texts.cells import as_cell, typed
from echowell.errors import EchowellError, warn

SUSPECTS_SHOWN = 20


def audit(
    data: Files,
    output: results.Output = None,
    count: Annotated[
        int | None,
        Option(min=1, metavar="N", help="How many rows to list. [default: 20; all with -o or --json]"),
    ] = None,
    preset: Preset = None,
    embedding: Embedding = None,
    units: Units = None,
    seed: Seed = 0,
    text_column: TextColumns = None,
    feature_column: FeatureColumns = None,
    label_column: LabelColumn = None,
    label_separator: LabelSeparator = None,
    skip_unlabelled: SkipUnlabelled = False,
    id_column: tables.RecordingId = None,
    column: tables.Channels = None,
    decimal: tables.Decimal = None,
    missing: tables.Missing = None,
    date_column: tables.TimeColumns = None,
    header_rows: HeaderRows = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """List the rows whose label is probably wrong, worst first."""
    series = tables.recording_flags(locals())
    import echowell

    suffix = results.output_format(output, data, as_json)
    options = ReadOptions(encoding, sheet, tuple(header_rows or ()), skip_unlabelled)
    reading = Reading(None, label_column, label_separator, options=options, series=series)
    reading = reading.with_columns(text_column, feature_column)
    account = Account(data)
    pieces = list(account.follow(stream_examples(data, reading, None, notes=account.notes)))
    every = joined(pieces)
    if every.needs.kind == "SequenceRegressor":
        raise EchowellError(f"{data[0]} has numeric targets, and `audit` checks the labels of classes")
    model = getattr(echowell, every.needs.kind)()
    apply_settings(model, preset=preset, embedding=embedding, units=units, seed=seed, device=device)
    labels = [set(own) if isinstance(own, tuple) else own for own in every.answers]
    found = echowell.labelling.suspects(model, every.inputs, labels)

    listed = found.head(count or (len(found) if output or as_json else SUSPECTS_SHOWN))
    rest = f"; here are the worst {len(listed):,}" if len(listed) < len(found) else ""
    print_message(f"{len(found):,} of {len(labels):,} labels may be wrong{rest}")
    added: dict[str, list[str]] = {
        "suggested": [_labels(own, label_separator) for own in listed["suggested"]],
        "score": [typed(f"{score:.3f}", score) for score in listed["score"]],
    }
    if found["conflict"].any():
        added["conflict"] = [typed("yes" if each else "", each) for each in listed["conflict"].tolist()]
    _write("suspects", pieces, listed["row"].tolist(), added, output, suffix)


def suggest(
    model_path: ModelPath,
    data: Files,
    output: results.Output = None,
    count: Annotated[int, Option(min=1, metavar="N", help="How many rows to pick.")] = 20,
    text_column: TextColumn = None,
    id_column: tables.RecordingId = None,
    column: tables.Channels = None,
    decimal: tables.Decimal = None,
    missing: tables.Missing = None,
    header_rows: HeaderRows = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    embedding: EmbeddingCopy = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Pick the rows to label next: those that the model is unsure of, and that are unlike each other."""
    series = tables.recording_flags(locals())
    from echowell import labelling

    suffix = results.output_format(output, [*data, str(model_path)], as_json)
    model, needs = load_model(model_path, device, embedding)
    if not hasattr(model, "classes_"):
        raise EchowellError(f"`suggest` is for classifiers, and {model_path} predicts numbers")
    if needs.kind == STEPS:
        raise EchowellError(f"`suggest` is for texts and whole recordings, and {model_path} labels steps")
    options = ReadOptions(encoding, sheet, tuple(header_rows or ()))
    reading = Reading(text_column, options=options, series=series)
    pieces = list(stream_examples(data, reading, needs, labelled=False))
    inputs = [each for piece in pieces for each in piece.inputs]
    rows = _unlabelled(pieces, needs.columns[1] if needs.columns else "label") or range(len(inputs))
    chosen = [rows[at] for at in labelling.suggest(model, [inputs[row] for row in rows], count)]

    probabilities = model.predict_proba([inputs[row] for row in chosen])
    added: dict[str, list[str]] = {
        "best_guess": list(map(as_cell, model.classes_[probabilities.argmax(axis=1)].tolist())),
        "probability": [typed(f"{share:.3f}", share) for share in probabilities.max(axis=1).tolist()],
    }
    _write("suggestions", pieces, chosen, added, output, suffix)


def _unlabelled(pieces: list[Examples], column: str) -> list[int]:
    """The rows that have nothing in the column of labels, if there is one."""
    cells = [
        next((cell for name, cell in piece.record(row).items() if name_key(name) == name_key(column)), "")
        for piece in pieces
        for row in range(len(piece.inputs))
    ]
    rows = [row for row, cell in enumerate(cells) if cell in ("", "[]")]
    if not rows:
        warn(f"every row already has a label in column {column!r}, so any may be suggested")
    elif len(rows) < len(cells):
        print_message(
            f"Choosing among the {len(rows):,} of {len(cells):,} rows with no label in column {column!r}"
        )
    return rows


def _labels(labels: Any, separator: str | None) -> str:
    if isinstance(labels, set):
        return typed((separator or LABEL_SEPARATOR).join(sorted(labels)), sorted(labels))
    return str(labels)


def _write(
    key: str,
    pieces: list[Examples],
    rows: list[int],
    added: dict[str, list[str]],
    output: Path | None,
    suffix: str,
) -> None:
    """These rows of the data: each with its number, what is `added`, and its own columns."""
    places = [(piece, row) for piece in pieces for row in range(len(piece.inputs))]
    records = [piece.record(at) for piece, at in map(places.__getitem__, rows)]
    own = list(dict.fromkeys(name for piece in pieces for name in piece.record(0)))
    # The user's columns keep their names, so that the file can be labelled and trained on.
    names = results.distinct([*own, "row", *added])[len(own) :] + own
    cells = [
        [as_cell(row + 1), *new, *(record.get(name, "") for name in own)]
        for row, record, *new in zip(rows, records, *added.values(), strict=True)
    ]
    results.write_rows(
        key, names, cells, output, suffix, pieces[0].table.delimiter if pieces[0].table else None
    )
