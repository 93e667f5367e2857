"""A model's scores, as tables for people and as a picture."""

from pathlib import Path
from typing import Any

import echowell
from echowell.console import plain, print_facts, print_rows, print_table


def estimates(model: Any) -> dict[str, float]:
    """How well the model did on rows that it had not learnt from."""
    return {name: value for name, value in model.describe().items() if name.startswith("held_out_")}


def held_out_report(model: Any) -> dict[str, Any]:
    """`report_` and `coverage_` for JSON, if the model has them."""
    if (report := getattr(model, "report_", None)) is None:
        return {}
    coverage = model.coverage_.reset_index()
    return {
        "held_out_per_class": report.rename(index=str).to_dict("index"),
        "held_out_coverage": coverage.astype(object).where(coverage.notna(), None).to_dict("records"),
    }


def print_held_out(report: dict[str, Any], most_labels: int | None = None) -> None:
    """Of more than `most_labels`, only the weakest are shown."""
    if not report:
        return
    per_class, title = report["held_out_per_class"], "On held-out rows"
    if most_labels and len(per_class) > most_labels:
        title += f", the {most_labels} weakest of {len(per_class):,} classes (`echowell info` has them all)"
        weakest = sorted(per_class.items(), key=lambda item: (not item[1]["rows"], item[1]["f1"]))
        per_class = dict(weakest[:most_labels])
    print(f"\n{title}:")
    print_per_class(per_class)
    print()
    print_coverage(report["held_out_coverage"])


def print_per_class(per_class: dict[str, dict[str, Any]]) -> None:
    def shown(scores: dict[str, Any], name: str) -> str:
        return f"{scores[name]:.3f}" if scores["rows"] else "-"

    rows = (
        [label, *(shown(scores, name) for name in ("precision", "recall", "f1")), scores["rows"]]
        for label, scores in per_class.items()
    )
    print_table(["class", "precision", "recall", "F1", "rows"], rows)


def print_coverage(coverage: list[dict[str, Any]]) -> None:
    """Without the thresholds that answer no row, or the same rows as the one before."""
    rows: dict[tuple[str, str], str] = {}
    for each in coverage:
        if each["answered"]:
            rows.setdefault((f"{each['answered']:.1%}", f"{each['accuracy']:.1%}"), f"{each['threshold']:g}")
    print_table(["threshold", "answered", "right"], ([threshold, *rest] for rest, threshold in rows.items()))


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
    if "learnt_rows" in result:
        counts = f"{result['learnt_rows']:,} rows were learnt from, and {result['new_rows']:,} are new"
        print(f"{counts}; the accuracy on them all is {result['accuracy_of_all_rows']:.2%}")
    name = "accuracy of whole sets of labels" if "micro_f1" in result else "accuracy"
    print(f"{name} {result['accuracy']:.2%} on {result['rows']:,} rows; macro F1 {result['macro_f1']:.3f}")


def _print_mistakes(mistakes: list[dict[str, Any]]) -> None:
    rows = [
        {"row": str(each["row"])}
        | {name: plain(each[name]) or "(none)" for name in ("label", "prediction")}
        | {"confidence": f"{each['confidence']:.3f}"}
        | ({"text": each["text"]} if "text" in each else {})
        for each in mistakes
    ]
    others = list(dict.fromkeys(name for each in mistakes for name in each.get("columns", ())))
    cells = ([each.get("columns", {}).get(name, "") for name in others] for each in mistakes)
    print_rows([[*rows[0], *others], *([*row.values(), *own] for row, own in zip(rows, cells, strict=True))])


def draw_coverage(coverage: list[dict[str, Any]], path: Path) -> None:
    figure = echowell.plots.new_figure()
    echowell.plots.coverage(coverage, axes=figure.subplots())
    echowell.plots.save_figure(figure, path)
