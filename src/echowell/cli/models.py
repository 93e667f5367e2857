"""The commands that read only saved models: `info`, with its model card, `merge` and `export`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import echowell
from echowell.cli.options import (
    MODEL_OUTPUT,
    CoveragePicture,
    ModelPath,
    check_files,
    check_picture,
    load_model,
)
from echowell.cli.report import draw_coverage, estimates, held_out_report, print_held_out
from echowell.console import AsJson, plain, print_facts, print_json, printable
from echowell.errors import EchowellError

DOES = {
    "TextClassifier": "gives labels to texts",
    "TextRegressor": "gives a number to each text",
    "SequenceClassifier": "gives a label to each time series",
    "SequenceRegressor": "gives numbers to each time series",
    "ESNClassifier": "gives a label to each step of a time series",
    "ESNRegressor": "gives numbers to each step of a time series",
    "AnomalyDetector": "scores how unusual each step of a time series is",
    "Forecaster": "forecasts time series",
}
CAVEAT = (
    "These figures come from parts of the training data that were held out in turn, or from validation data. "
    "They also chose the model's settings, so they may be a little high, and other data may differ."
)


def info(
    model_path: ModelPath,
    card: Annotated[bool, Option("--card", help="Print a model card in Markdown instead.")] = False,
    coverage: CoveragePicture = None,
    as_json: AsJson = False,
) -> None:
    """Show a saved model's settings, labels, embedding and held-out scores."""
    if card and as_json:
        raise EchowellError("--card and --json are two forms of the same facts: drop one")
    model = load_model(model_path)
    notes = {name: note for name, note in model.notes_.items() if note is not None}
    facts, report = model.describe() | {"bytes": model_path.stat().st_size}, held_out_report(model)
    if coverage is not None:
        check_picture("--coverage", coverage, model_path)
        if not report:
            raise EchowellError(f"{model_path} has no held-out report of classes: use `evaluate --coverage`")
        draw_coverage(report["held_out_coverage"], coverage)
    if card:
        print(_card(model_path.name, facts, report, notes))
    elif as_json:
        print_json(facts | report)
    else:
        print_facts(facts | {f"note {name}": note for name, note in notes.items()})
        print_held_out(report)


def merge(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="Text models trained with --updatable or --like.")
    ],
    output: Annotated[Path, MODEL_OUTPUT],
    as_json: AsJson = False,
) -> None:
    """Combine models of separate shards into the model of all their rows."""
    check_files([output])
    merged = echowell.merge(map(load_model, models))
    merged.save(output)
    summary: dict[str, Any] = {"model": str(output), "train_rows": merged.n_samples_seen_}
    summary |= {"classes": merged.classes_.tolist()} | estimates(merged)
    (print_json if as_json else print_facts)(summary)


def export(
    model_path: ModelPath,
    output: Annotated[Path, Option("--output", "-o", metavar="NAME.h", help="The header to write.")],
) -> None:
    """Write a model of steps, or a detector, as one C header for a microcontroller."""
    if not hasattr(model := load_model(model_path), "export"):
        raise EchowellError(
            f"{model_path} holds a {model.schema_.kind}: only an ESNRegressor, an ESNClassifier or an "
            "AnomalyDetector can be exported"
        )
    model.export(output)


def _card(name: str, facts: dict[str, Any], report: dict[str, Any], notes: dict[str, Any]) -> str:
    """A model card in Markdown, from the `facts` and the `report` that `info` shows."""
    kind = facts["estimator"]
    scores = {key: value for key, value in facts.items() if key.startswith("held_out_")}
    embedding = {key: value for key, value in facts.items() if key.startswith(("embedding", "bundled"))}
    settings = {key: value for key, value in facts.items() if key not in {*scores, *embedding, "estimator"}}
    blocks = [f"# {_text(name)}", f"This echowell `{kind}` {DOES[kind]}. Open it with `echowell.load`."]
    if notes:
        blocks += ["## Notes", _pairs(notes)]
    if scores:
        blocks += ["## Held-out figures", CAVEAT, _pairs(scores)]
    if report:
        rows = (
            [label, *(f"{own[key]:.3f}" for key in ("precision", "recall", "f1")), own["rows"]]
            for label, own in report["held_out_per_class"].items()
        )
        blocks.append(_table(["Label", "Precision", "Recall", "F1", "Rows"], rows))
        rows = (
            [each["threshold"], f"{each['answered']:.1%}", f"{each['accuracy']:.1%}"]
            for each in report["held_out_coverage"]
            if each["answered"]
        )
        blocks.append(_table(["Least probability", "Rows answered", "Right"], rows))
    if embedding:
        blocks += ["## Embedding", _pairs(embedding)]
    return "\n\n".join([*blocks, "## Settings", _pairs(settings)])


def _pairs(facts: dict[str, Any]) -> str:
    return _table(["Name", "Value"], ([str(key).replace("_", " "), value] for key, value in facts.items()))


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *([_text(plain(cell)) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(text: str) -> str:
    """The text on one line, with nothing that Markdown would take for markup or HTML."""
    escaped = re.sub(r"[\\`*_\[\]|~#$]", r"\\\g<0>", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")
