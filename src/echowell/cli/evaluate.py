"""`echowell evaluate`."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

from echowell.cli.data import Examples, LabelColumn, TextColumn, load_model, read_examples
from echowell.cli.options import Data, ModelPath
from echowell.cli.output import AsJson, print_facts, print_json, print_table
from echowell.errors import EchowellError, EchowellWarning


def evaluate(
    model_path: ModelPath,
    data: Data,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data, class by class."""
    model, needs = load_model(model_path)
    result = score(model, read_examples(data, text_column, label_column, needs))
    (print_json if as_json else print_score)(result)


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
