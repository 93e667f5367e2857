"""A classifier's scores by label and by threshold, as tables and as a picture."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from echowell.cli.output import print_table

CoveragePicture = Annotated[
    Path | None,
    Option(metavar="PICTURE", help="Draw the rows answered and their accuracy, as .png, .svg or .pdf."),
]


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


def draw_coverage(coverage: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    from echowell import plots

    figure = Figure(layout="constrained")
    plots.coverage(coverage, axes=figure.subplots())
    plots.save_figure(figure, path)
