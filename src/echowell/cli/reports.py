"""What the command line says about a model, and about its predictions."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

from echowell.cli.data import Examples
from echowell.cli.output import print_facts, print_table
from echowell.errors import EchowellError, EchowellWarning

RESERVOIR_FACTS = (
    "units",
    "topology",
    "spectral_radius",
    "leak_rate",
    "input_scaling",
    "bias_scaling",
    "dtype",
)


def describe(model: Any) -> dict[str, Any]:
    """The settings that a fitted model uses, with whatever "auto" came to."""
    facts: dict[str, Any] = {"estimator": type(model).__name__}
    for name, value in model.get_params(deep=False).items():
        if name not in ("reservoir", "random_state", "updatable"):
            facts[name] = getattr(model, f"{name}_", value)
    if model.reservoir_ == "passthrough":
        facts["reservoir"] = "passthrough"
    else:
        layers = model.reservoir_ if isinstance(model.reservoir_, list) else [model.reservoir_]
        for name in *RESERVOIR_FACTS, "random_state":
            values = [_setting(layer, name) for layer in layers]
            facts[name] = values if len(values) > 1 else values[0]
    if hasattr(model, "classes_"):
        facts["classes"] = model.classes_.tolist()
        facts["leave_one_out_accuracy"] = model._fitted.readout.held_out_accuracy
    elif hasattr(model._fitted, "held_out_rmse"):
        facts["leave_one_out_rmse"] = model._fitted.held_out_rmse
    return facts


def _setting(reservoir: Any, name: str) -> Any:
    import numpy as np

    value = reservoir.leak_rate_ if name == "leak_rate" else getattr(reservoir, name)
    if name == "dtype":
        return reservoir.leak_rate_.dtype.name
    if np.ndim(value) == 0:
        return "as supplied" if value == "auto" else value  # Fitting settles all that it draws.
    least, most = float(np.min(value)), float(np.max(value))
    return float(f"{least:.6g}") if least == most else f"{least:.3g} to {most:.3g}"


def score(model: Any, examples: Examples) -> dict[str, Any]:
    from sklearn import metrics

    predicted = model.predict(examples.inputs)
    if not hasattr(model, "classes_"):
        if predicted.size != len(predicted):
            raise EchowellError(
                f"the model predicts {predicted.shape[1]} numbers for each case, and a .ts file holds one: "
                "score it in Python"
            )
        return {
            "rows": len(predicted),
            "rmse": float(metrics.root_mean_squared_error(examples.answers, predicted)),
            "mae": float(metrics.mean_absolute_error(examples.answers, predicted)),
        }
    classes = [str(label) for label in model.classes_.tolist()]
    true, predicted = _as_classes(examples.answers, classes), [str(label) for label in predicted.tolist()]
    labels = sorted({*true, *predicted})
    columns = metrics.precision_recall_fscore_support(true, predicted, labels=labels, zero_division=0.0)
    return {
        "rows": len(true),
        "accuracy": float(metrics.accuracy_score(true, predicted)),
        "macro_f1": float(columns[2].mean()),
        "per_class": {
            label: {
                "precision": float(precision),
                "recall": float(recall),
                "f1": float(f1),
                "rows": int(rows),
            }
            for label, precision, recall, f1, rows in zip(labels, *columns, strict=True)
        },
    }


def _as_classes(labels: Sequence[str], classes: list[str]) -> list[str]:
    """A file holds only text, so its 1.0 or TRUE is the model's 1 or True."""

    def meaning(label: str) -> float | str:
        try:
            return float({"true": "1", "false": "0"}.get(label.lower(), label))
        except ValueError:
            return label

    by_meaning, known = {meaning(label): label for label in classes}, set(classes)
    matched = [label if label in known else by_meaning.get(meaning(label), label) for label in labels]
    if unknown := Counter(label for label in matched if label not in known):
        warnings.warn(
            f"{unknown.total():,} of {len(labels):,} rows have a label that the model never saw, such as "
            f"{unknown.most_common(1)[0][0]!r}. They count as mistakes",
            EchowellWarning,
            stacklevel=1,
        )
    return matched


def print_score(result: dict[str, Any]) -> None:
    if "per_class" not in result:
        print_facts(result)
        return
    rows = (
        [label, *(f"{scores[name]:.3f}" for name in ("precision", "recall", "f1")), scores["rows"]]
        for label, scores in result["per_class"].items()
    )
    print_table(["class", "precision", "recall", "F1", "rows"], rows)
    print(
        f"\naccuracy {result['accuracy']:.2%} on {result['rows']:,} rows; macro F1 {result['macro_f1']:.3f}"
    )
