"""`echowell predict` and `echowell evaluate`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

import echowell
from echowell.cli import options
from echowell.cli.options import Device, EmbeddingCopy, Files, ModelPath, Output, Reader, reads
from echowell.cli.report import draw_coverage, print_score
from echowell.console import AsJson, print_json, stage
from echowell.errors import EchowellError


@reads(f"{options.ROWS} label_separator")
def predict(
    read: Reader,
    model_path: ModelPath,
    data: Files,
    output: Output = None,
    keep_columns: Annotated[
        bool | None,
        Option("--keep-columns/--labels-only", help="Repeat the input's own columns. [default: with -o]"),
    ] = None,
    top: Annotated[
        int | None, Option(min=1, metavar="K", help="Add the K likeliest labels and their probabilities.")
    ] = None,
    threshold: Annotated[
        float | None, Option(min=0, max=1, metavar="P", help="Answer 'unsure' below this probability.")
    ] = None,
    max_novelty: Annotated[
        float | None,
        Option(min=0, max=1, metavar="SHARE", help="Answer 'unsure' above this novelty, such as 0.95."),
    ] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add every class's probability.")] = False,
    explain: Annotated[bool, Option("--explain", help="Add what each token gave to the score.")] = False,
    state: options.State = None,
    embedding: EmbeddingCopy = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Print a prediction for each row or line. With -o or --keep-columns, add it to the table."""
    options.check_answer(output, as_json, *data, model_path)
    model = echowell.Predictor(model_path, embedding=embedding, device=device or "cpu")
    options.check_predicts_rows(model_path, model.schema_.kind)
    # A bar that stayed on the terminal would be drawn over the results.
    with stage("Predicting") if output or not sys.stderr.isatty() else nullcontext():
        answer = model.answer(
            read(data),
            top=top,
            threshold=threshold,
            max_novelty=max_novelty,
            probabilities=probabilities,
            explain=explain,
            keep_columns=True if output and keep_columns is None else keep_columns,
            lazy=True,
            follow=data == ["-"] and not (output or as_json),
            state=state,
        )
        answer.write(output, as_json=as_json)


@reads(options.LABELLED)
def evaluate(
    read: Reader,
    model_path: ModelPath,
    data: Files,
    mistakes: Annotated[
        int, Option(min=0, metavar="N", help="How many of the most confident mistakes to show.")
    ] = 5,
    confusion: Annotated[Path | None, options.picture("the confusion matrix")] = None,
    coverage: options.CoveragePicture = None,
    trained_on: Annotated[
        list[str] | None, Option(metavar="DATA", help="The training data, whose rows are not to be scored.")
    ] = None,
    embedding: EmbeddingCopy = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data, class by class."""
    model = options.open_model(model_path, device, embedding)
    options.check_picture("--confusion", confusion, *data)
    options.check_picture("--coverage", coverage, *data)
    if confusion and (not hasattr(model, "classes_") or getattr(model, "multilabel_", False)):
        raise EchowellError("--confusion is for models that predict one label for each row: leave it out")
    if coverage and not hasattr(model, "classes_"):
        raise EchowellError(f"--coverage is for classifiers, and {model_path} predicts numbers")
    result = model.evaluate(read(data), mistakes, trained_on=read(trained_on) if trained_on else None)
    if confusion:
        cells = [(true, *pair) for true, row in result["confusion"].items() for pair in row.items()]
        figure = echowell.plots.new_figure(echowell.plots.confusion_size(len(result["per_class"])))
        echowell.plots.confusion(*zip(*cells, strict=True), axes=figure.subplots())
        echowell.plots.save_figure(figure, confusion)
    if coverage:
        draw_coverage(result["coverage"], coverage)
    (print_json if as_json else print_score)(result)
