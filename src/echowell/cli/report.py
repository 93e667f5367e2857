"""A model's scores, as tables for people, as a picture and as a model card."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import echowell
from echowell.console import plain, print_facts, print_rows, print_table, printable

SUBJECTS = {"Text": "each text", "Sequence": "each time series", "ESN": "each step of a time series"}
DOES = {f"{job}Classifier": f"gives a label to {subject}" for job, subject in SUBJECTS.items()}
DOES |= {f"{job}Regressor": f"predicts numbers for {subject}" for job, subject in SUBJECTS.items()}
DOES |= {"AnomalyDetector": f"scores how unusual {SUBJECTS['ESN']} is", "Forecaster": "forecasts time series"}
CAVEAT = (
    "These figures come from parts of the training data that were held out in turn, or from validation data. "
    "They also chose the model's settings, so they may be a little high, and other data may differ."
)


def estimates(facts: dict[str, Any]) -> dict[str, float]:
    """Of the facts that `describe` gives, how well the model did on rows that it had not learnt from."""
    return {name: value for name, value in facts.items() if name.startswith("held_out_")}


def print_held_out(report: dict[str, Any]) -> None:
    if report:
        print("\nOn held-out rows:")
        _print_classes(report["held_out_per_class"], report["held_out_coverage"])


def _print_classes(per_class: dict[str, Any], coverage: list[dict[str, Any]]) -> None:
    print_table(["class", "precision", "recall", "F1", "rows"], _class_rows(per_class))
    print()
    print_table(["threshold", "answered", "right"], _coverage_rows(coverage))


def _class_rows(per_class: dict[str, Any]) -> Iterable[list[Any]]:
    for label, own in per_class.items():
        scores = [f"{own[name]:.3f}" if own["rows"] else "-" for name in ("precision", "recall", "f1")]
        yield [label, *scores, own["rows"]]


def _coverage_rows(coverage: list[dict[str, Any]]) -> Iterable[list[str]]:
    """Without the thresholds that answer no row, or the same rows as the one before."""
    rows: dict[tuple[str, str], str] = {}
    for each in (each for each in coverage if each["answered"]):
        rows.setdefault((f"{each['answered']:.1%}", f"{each['accuracy']:.1%}"), f"{each['threshold']:g}")
    return [[threshold, *rest] for rest, threshold in rows.items()]


def print_score(result: dict[str, Any]) -> None:
    if "per_class" not in result:
        print_facts(result)
        return
    _print_classes(result["per_class"], result["coverage"])
    if result["mistakes"]:
        _print_mistakes(result["mistakes"])
    print(f"\nexpected calibration error {result['expected_calibration_error']:.3f}")
    if "micro_f1" in result:
        print(f"micro F1 {result['micro_f1']:.3f}; Hamming loss {result['hamming_loss']:.4f}")
    if "learnt_rows" in result:
        counts = f"{result['learnt_rows']:,} rows were learnt from, and {result['new_rows']:,} are new"
        print(f"{counts}; the accuracy on them all is {result['accuracy_of_all_rows']:.2%}")
    name = "accuracy of whole sets of labels" if "micro_f1" in result else "accuracy"
    print(f"{name} {result['accuracy']:.2%} on {result['rows']:,} rows; macro F1 {result['macro_f1']:.3f}")


def _print_mistakes(mistakes: list[dict[str, Any]]) -> None:
    has_text = "text" in mistakes[0]
    others = list(dict.fromkeys(name for each in mistakes for name in each.get("columns", ())))
    rows = [["row", "label", "prediction", "confidence", *["text"] * has_text, *others]]
    for each in mistakes:
        labels = [plain(each[name]) or "(none)" for name in ("label", "prediction")]
        cells = [each.get("text")] * has_text + [each.get("columns", {}).get(name, "") for name in others]
        rows.append([str(each["row"]), *labels, f"{each['confidence']:.3f}", *cells])
    print("\nThe most confident mistakes:")
    print_rows(rows)


def draw_coverage(coverage: list[dict[str, Any]], path: Path) -> None:
    figure = echowell.plots.new_figure()
    echowell.plots.coverage(coverage, axes=figure.subplots())
    echowell.plots.save_figure(figure, path)


def card(name: str, kind: str, facts: dict[str, Any], report: dict[str, Any], notes: dict[str, Any]) -> str:
    """A model card in Markdown, from the `facts` and the `report` that `info` shows."""
    scores = estimates(facts)
    embedding = {key: value for key, value in facts.items() if key.startswith(("embedding", "bundled"))}
    settings = {key: value for key, value in facts.items() if key not in {*scores, *embedding, "estimator"}}
    blocks = [f"# {_text(name)}", f"This echowell `{kind}` {DOES[kind]}. Open it with `echowell.load`."]
    if notes:
        blocks += ["## Notes", _pairs(notes)]
    if scores:
        blocks += ["## Held-out figures", CAVEAT, _pairs(scores)]
    if report:
        per_class, coverage = report["held_out_per_class"], report["held_out_coverage"]
        blocks.append(_table(["Label", "Precision", "Recall", "F1", "Rows"], _class_rows(per_class)))
        blocks.append(_table(["Least probability", "Rows answered", "Right"], _coverage_rows(coverage)))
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
