"""The commands that go through a file row by row: `predict`, `evaluate`, `audit` and `suggest`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import echowell
from echowell.cli import flags
from echowell.cli.flags import DATA, JSON, LABELLED, LEARNING, MODEL, OPENING, TO_TABLE, Flag, Given, takes
from echowell.cli.report import draw_coverage, print_score
from echowell.console import print_json, print_rows, stage
from echowell.errors import EchowellError

ROWS_LISTED = 20
PREDICTIONS = [
    Flag("--keep-columns/--labels-only", bool, "Repeat the input's own columns. [default: with -o]"),
    Flag("--top K", int, "Add the K likeliest labels and their probabilities.", 1),
    Flag("--probabilities", bool, "Add every label's probability."),
    Flag("--explain", bool, "Add how much each word counted."),
    Flag("--threshold P", float, "Answer 'unsure' below this probability.", 0, 1),
    Flag("--max-novelty SHARE", float, "Answer 'unsure' for odd rows. 0.95 rejects 5% of usual ones.", 0, 1),
    flags.STATE,
]
SCORING = [
    Flag("--mistakes N", int, "Show the N most confident mistakes.", 0, default=5),
    Flag("--confusion PICTURE", Path, "Draw which labels are confused: a .png, .svg or .pdf file."),
    flags.COVERAGE,
    Flag("--trained-on DATA", list[str], "The training data, whose rows are then not scored."),
]
SHEET = [TO_TABLE, Flag("--overwrite", bool, "Replace the -o file, even if it holds labels."), JSON]
SUSPECTS = Flag("--count N", int, "List N rows. [default: 20, or all with -o or --json]", 1)
PICKS = Flag("--count N", int, "Pick N rows.", 1, default=ROWS_LISTED)


@takes(MODEL, DATA, TO_TABLE, *PREDICTIONS, JSON, *OPENING, *flags.ROWS, flags.SEPARATOR)
def predict(given: Given) -> None:
    """Print a saved model's prediction for each row."""
    is_workbook = echowell.Answer.format_of(given.output, given.json) == ".xlsx"
    given.check_files("output", "workbook" if is_workbook else "text file")
    model = given.saved_model("predict")
    asked = ({"keep_columns": True} if given.output else {}) | given.of(PREDICTIONS)
    follow = given.data == ["-"] and not (given.output or given.json)
    # A bar that stayed on the terminal would be drawn over the results.
    with stage("Predicting") if given.output or not sys.stderr.isatty() else nullcontext():
        answer = model.answer(given.table(given.data), **asked, lazy=True, follow=follow)
        answer.write(given.output, as_json=given.json)


@takes(MODEL, DATA, *SCORING, JSON, *OPENING, *LABELLED)
def evaluate(given: Given) -> None:
    """Score a saved model on labelled data."""
    model = given.saved_model("predict")
    given.check_files("confusion coverage")
    if given.confusion and (model.schema_.learns_numbers or model.describe().get("multilabel")):
        given.refuse("confusion", "is for models that predict one label for each row")
    if model.schema_.learns_numbers:
        given.refuse("coverage", f"is for classifiers, and {given.model} predicts numbers")
    training = given.table(given.trained_on) if given.trained_on else None
    result = model.evaluate(given.table(given.data), given.mistakes, trained_on=training)
    if given.confusion:
        cells = [(true, *pair) for true, row in result["confusion"].items() for pair in row.items()]
        figure = echowell.plots.new_figure(echowell.plots.confusion_size(len(result["per_class"])))
        echowell.plots.confusion(*zip(*cells, strict=True), axes=figure.subplots())
        echowell.plots.save_figure(figure, given.confusion)
    if given.coverage:
        draw_coverage(result["coverage"], given.coverage)
    (print_json if given.json else print_score)(result)


@takes(DATA, SUSPECTS, *SHEET, *LEARNING, *LABELLED, flags.FEATURES)
def audit(given: Given) -> None:
    """List the rows whose label is probably wrong, worst first."""
    _check_sheet(given)
    if (kind := (table := given.table(given.data)).suits()) == "SequenceRegressor":
        raise EchowellError(f"{given.data[0]} has numeric targets, and `audit` checks the labels of classes")
    count = given.count or (None if given.output or given.json else ROWS_LISTED)
    _write_sheet(given, echowell.labelling.suspect_rows(given.new_model(kind, LEARNING), table, count))


@takes(MODEL, DATA, PICKS, *SHEET, *OPENING, *flags.ROWS)
def suggest(given: Given) -> None:
    """Pick the rows to label next: doubtful, and varied."""
    _check_sheet(given)
    model = given.saved_model("predict", whole=True)
    if model.schema_.learns_numbers:
        raise EchowellError(f"`suggest` is for classifiers, and {given.model} predicts numbers")
    if model.schema_.reads_steps:
        raise EchowellError(f"`suggest` is for texts and whole recordings, and {given.model} labels steps")
    _write_sheet(given, echowell.labelling.suggested_rows(model, given.table(given.data), given.count))


def _check_sheet(given: Given) -> None:
    echowell.Answer.format_of(given.output, given.json)
    given.check_files("output", None if given.overwrite else "labelling sheet")


def _write_sheet(given: Given, answer: Any) -> None:
    if given.output or given.json:
        answer.write(given.output, as_json=given.json, overwrite=given.overwrite)
    else:
        print_rows(answer.rows())
