"""A model card in Markdown."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from echowell.cli.output import plain
from echowell.data.escaping import printable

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
HELD_OUT = ("held_out_", "leave_one_out_")
CAVEAT = (
    "These figures come from parts of the training data that were held out in turn, or from validation data. "
    "They also chose the model's settings, so they may be a little high, and other data may differ."
)


def model_card(name: str, facts: dict[str, Any], report: dict[str, Any], notes: dict[str, Any]) -> str:
    """`facts` and `report` are those that `info` shows."""
    kind = facts["estimator"]
    scores = {key: value for key, value in facts.items() if key.startswith(HELD_OUT)}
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
