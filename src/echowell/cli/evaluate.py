"""`echowell evaluate`."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from echowell.cli import measurements as tables
from echowell.cli.data import stream_examples
from echowell.cli.examples import STEPS, Examples, Reading
from echowell.cli.loading import load_model
from echowell.cli.options import (
    Device,
    EmbeddingCopy,
    Encoding,
    Files,
    HeaderRows,
    LabelColumn,
    LabelSeparator,
    ModelPath,
    Sheet,
    SkipUnlabelled,
    TextColumn,
)
from echowell.cli.output import AsJson, check_picture, plain, print_facts, print_json
from echowell.cli.report import CoveragePicture, draw_coverage, print_coverage, print_per_class
from echowell.cli.results import print_rows
from echowell.data.source import ReadOptions
from echowell.data.texts.cells import as_cell, typed
from echowell.errors import EchowellError, warn
from echowell.runtime.progress import stage

MISTAKES = 5


def evaluate(
    model_path: ModelPath,
    data: Files,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    label_separator: LabelSeparator = None,
    id_column: tables.RecordingId = None,
    column: tables.Channels = None,
    decimal: tables.Decimal = None,
    missing: tables.Missing = None,
    skip_unlabelled: SkipUnlabelled = False,
    header_rows: HeaderRows = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    mistakes: Annotated[
        int, Option(min=0, metavar="N", help="How many of the most confident mistakes to show.")
    ] = MISTAKES,
    confusion: Annotated[
        Path | None, Option(metavar="PICTURE", help="Draw the confusion matrix, as .png, .svg or .pdf.")
    ] = None,
    coverage: CoveragePicture = None,
    embedding: EmbeddingCopy = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data, class by class."""
    series = tables.recording_flags(locals())
    model, needs = load_model(model_path, device, embedding)
    if confusion is not None:
        check_picture("--confusion", confusion, *data)
        if not hasattr(model, "classes_") or getattr(model, "multilabel_", False):
            raise EchowellError("--confusion is for models that predict one label for each row: leave it out")
    if coverage is not None:
        check_picture("--coverage", coverage, *data)
        if not hasattr(model, "classes_"):
            raise EchowellError(f"--coverage is for classifiers, and {model_path} predicts numbers")
    options = ReadOptions(encoding, sheet, tuple(header_rows or ()), skip_unlabelled)
    pieces = stream_examples(
        data, Reading(text_column, label_column, label_separator, options=options, series=series), needs
    )
    result = score(model, unseen(pieces, model.notes_.get("fingerprints", ())), mistakes)
    if confusion is not None:
        _draw(result, confusion)
    if coverage is not None:
        draw_coverage(result["coverage"], coverage)
    (print_json if as_json else print_score)(result)


def unseen(pieces: Iterable[Examples], learnt: Collection[str]) -> Iterator[Examples]:
    """The same pieces, with a warning after the last if some have the fingerprints of the training data."""
    seen = 0
    for piece in pieces:
        seen += len(piece.inputs) if piece.fingerprint() in learnt else 0
        yield piece
    if seen:
        warn(f"{seen:,} of the scored rows are the training data, so the score is too high: pass other rows")


def score(model: Any, pieces: Iterable[Examples], mistakes: int = MISTAKES) -> dict[str, Any]:
    """The model's measures on examples."""
    from echowell.core.evaluation import class_scores, regression_scores

    if type(model).__name__ == STEPS:
        from echowell.cli.steps import labelled_steps

        model, pieces = labelled_steps(model, pieces)
    with stage("Evaluating"):
        if hasattr(model, "classes_"):
            return class_scores(model, pieces, mistakes)
        return regression_scores(model, pieces)


def print_score(result: dict[str, Any]) -> None:
    if "per_class" not in result:
        print_facts(result)
        return
    print_per_class(result["per_class"])
    print()
    print_coverage(result["coverage"])
    if result["mistakes"]:
        print("\nThe most confident mistakes:")
        _print_mistakes(result["mistakes"])
    print(f"\nexpected calibration error {result['expected_calibration_error']:.3f}")
    if "micro_f1" in result:
        print(f"micro F1 {result['micro_f1']:.3f}; Hamming loss {result['hamming_loss']:.4f}")
    name = "accuracy of whole sets of labels" if "micro_f1" in result else "accuracy"
    print(f"{name} {result['accuracy']:.2%} on {result['rows']:,} rows; macro F1 {result['macro_f1']:.3f}")


def _print_mistakes(mistakes: list[dict[str, Any]]) -> None:
    others = list(dict.fromkeys(name for mistake in mistakes for name in mistake.get("columns", ())))
    text = ["text"] if "text" in mistakes[0] else []
    rows = [
        [
            as_cell(mistake["row"]),
            *(plain(mistake[name]) or "(none)" for name in ("label", "prediction")),
            typed(f"{mistake['confidence']:.3f}", mistake["confidence"]),
            *(mistake[name] for name in text),
            *(mistake.get("columns", {}).get(name, "") for name in others),
        ]
        for mistake in mistakes
    ]
    print_rows(["row", "label", "prediction", "confidence", *text, *others], rows)


def _draw(result: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    from echowell import plots

    cells = [(true, *pair) for true, row in result["confusion"].items() for pair in row.items()]
    figure = Figure(figsize=plots.confusion_size(len(result["per_class"])), layout="constrained")
    plots.confusion(*zip(*cells, strict=True), axes=figure.subplots())
    plots.save_figure(figure, path)
