"""Measures of a model's predictions, added up over pieces of data."""

import heapq
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from echowell.arrays import Array, Floats
from echowell.errors import EchowellError, EchowellWarning
from echowell.estimators.targets import meaning

CALIBRATION_BINS = 15
MOST_UNKNOWN_LABELS = 10_000


class Examples(Protocol):
    @property
    def inputs(self) -> list[Any]: ...

    @property
    def answers(self) -> Any: ...


def regression_scores(model: Any, pieces: Iterable[Examples]) -> dict[str, Any]:
    rows, squares, sizes = 0, 0.0, 0.0
    for piece in pieces:
        predicted = model.predict(piece.inputs)
        if predicted.size != len(predicted):
            raise EchowellError(
                f"the model predicts {predicted.shape[1]} numbers for each case, and a .ts file holds one: "
                "score it in Python"
            )
        errors = predicted.ravel() - piece.answers
        rows, squares, sizes = rows + len(errors), squares + errors @ errors, sizes + np.abs(errors).sum()
    return {"rows": rows, "rmse": float(np.sqrt(squares / rows)), "mae": float(sizes / rows)}


def class_scores(model: Any, pieces: Iterable[Examples], mistakes: int) -> dict[str, Any]:
    tally = _Tally([str(label) for label in model.classes_.tolist()], mistakes)
    add = tally.add_multilabel if (is_multilabel := getattr(model, "multilabel_", False)) else tally.add
    for piece in pieces:
        add(piece, model.predict_proba(piece.inputs))
    tally.labels.warn(tally.rows, is_multilabel)
    return tally.result(is_multilabel)


class _Labels:
    """Matches a file's labels to the classes."""

    def __init__(self, classes: list[str]) -> None:
        self._known = set(classes)
        self._by_meaning = {meaning(label): label for label in classes}
        self._unknown: Counter[str] = Counter()
        self._unknown_rows = 0

    def match(self, answer: str | Sequence[str]) -> list[str]:
        labels = [answer] if isinstance(answer, str) else list(answer)
        if self._known.issuperset(labels):
            return labels
        labels = [
            each if each in self._known else self._by_meaning.get(meaning(each), each) for each in labels
        ]
        unknown = [label for label in labels if label not in self._known]
        self._unknown.update(unknown)
        self._unknown_rows += bool(unknown)
        if len(self._unknown) > MOST_UNKNOWN_LABELS:
            raise EchowellError(
                f"over {MOST_UNKNOWN_LABELS:,} different labels, such as {unknown[0]!r}, are unknown: "
                "pass --label-column with the column of labels"
            )
        return list(dict.fromkeys(labels))

    def warn(self, rows: int, is_multilabel: bool) -> None:
        if self._unknown:
            warnings.warn(
                f"{self._unknown_rows:,} of {rows:,} rows have a label that the model never saw, such as "
                f"{self._unknown.most_common(1)[0][0]!r}. They count as mistakes"
                + (". If a cell holds several labels, pass --label-separator" if is_multilabel else ""),
                EchowellWarning,
                stacklevel=1,
            )


class _Tally:
    def __init__(self, classes: list[str], mistakes: int) -> None:
        self.classes, self.labels, self.most_mistakes = classes, _Labels(classes), mistakes
        self.rows = self.right_rows = self.decisions = 0
        self.true: Counter[str] = Counter()
        self.predicted: Counter[str] = Counter()
        self.right: Counter[str] = Counter()
        self.confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.overconfidence = np.zeros(CALIBRATION_BINS)
        self.mistakes: list[dict[str, Any]] = []

    def add(self, piece: Examples, table: Floats) -> None:
        matched = list(map(self.labels.match, piece.answers))
        for labels in matched:
            if len(labels) != 1:
                raise EchowellError(
                    f"a row has the labels {labels}, and the model predicts exactly one for each text: "
                    "give each row one label, or train on multi-label data"
                )
        true = [label for (label,) in matched]
        predicted = [self.classes[index] for index in table.argmax(axis=1)]
        for (label, prediction), count in Counter(zip(true, predicted, strict=True)).items():
            self.confusion[label][prediction] += count
            self.right[label] += count * (label == prediction)
        self.true.update(true)
        self.predicted.update(predicted)
        confidence = table.max(axis=1)
        self._calibrate(confidence, np.array([a == b for a, b in zip(true, predicted, strict=True)]))
        self._add_rows(piece, true, predicted, confidence)

    def add_multilabel(self, piece: Examples, table: Floats) -> None:
        true = [sorted(self.labels.match(answer)) for answer in piece.answers]
        chosen, applies = table > 0.5, np.zeros(table.shape, bool)
        predicted = [sorted(self.classes[index] for index in np.flatnonzero(row)) for row in chosen]
        place = {label: index for index, label in enumerate(self.classes)}
        for row, labels in enumerate(true):
            applies[row, [place[label] for label in labels if label in place]] = True
            self.true.update(labels)
            self.predicted.update(predicted[row])
            self.right.update(set(labels).intersection(predicted[row]))
        self._calibrate(table.ravel(), applies.ravel())
        # A row's mistake is as confident as its most confident wrong decision.
        confidence = np.where(chosen == applies, 0, np.maximum(table, 1 - table)).max(axis=1)
        self._add_rows(piece, true, predicted, confidence)

    def _calibrate(self, probabilities: Floats, outcomes: Array) -> None:
        bins = np.minimum((probabilities * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        self.overconfidence += np.bincount(bins, probabilities - outcomes, CALIBRATION_BINS)
        self.decisions += len(bins)

    def _add_rows(self, piece: Examples, true: list[Any], predicted: list[Any], confidence: Floats) -> None:
        wrong = [
            {
                "row": self.rows + row + 1,
                "label": true[row],
                "prediction": predicted[row],
                "confidence": float(confidence[row]),
                **({"text": each} if isinstance(each, str) else {}),
            }
            for row, each in enumerate(piece.inputs)
            if true[row] != predicted[row]
        ]
        self.mistakes = heapq.nlargest(
            self.most_mistakes, self.mistakes + wrong, lambda row: row["confidence"]
        )
        self.rows += len(true)
        self.right_rows += len(true) - len(wrong)

    def result(self, is_multilabel: bool) -> dict[str, Any]:
        per_class = {
            label: {
                "precision": self.right[label] / max(self.predicted[label], 1),
                "recall": self.right[label] / max(self.true[label], 1),
                "f1": 2 * self.right[label] / (self.true[label] + self.predicted[label]),
                "rows": self.true[label],
            }
            for label in sorted({*self.true, *self.predicted})
        }
        result: dict[str, Any] = {
            "rows": self.rows,
            "accuracy": self.right_rows / self.rows,
            "macro_f1": sum(scores["f1"] for scores in per_class.values()) / max(len(per_class), 1),
            "expected_calibration_error": float(np.abs(self.overconfidence).sum() / self.decisions),
        }
        if is_multilabel:
            marks, agreed = self.true.total() + self.predicted.total(), 2 * self.right.total()
            result["micro_f1"] = agreed / max(marks, 1)
            result["hamming_loss"] = (marks - agreed) / (self.rows * len({*self.classes, *per_class}))
        else:
            result["confusion"] = {
                true: dict(sorted(row.items())) for true, row in sorted(self.confusion.items())
            }
        return result | {"per_class": per_class, "mistakes": self.mistakes}
