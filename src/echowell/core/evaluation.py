"""Scoring a model on the labelled examples of files, a piece at a time."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from echowell import metrics
from echowell.arrays import Floats
from echowell.core.classifier import coverage_scores, label_scores
from echowell.core.targets import meaning, truth_table
from echowell.errors import EchowellError, warn

MOST_UNKNOWN_LABELS = 10_000


class Examples(Protocol):
    @property
    def inputs(self) -> list[Any]: ...

    @property
    def answers(self) -> Any: ...

    def other_cells(self, row: int) -> dict[str, Any]:
        """Those of the row's cells that are neither its text nor its label."""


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
    """Accuracy, F1, calibration, each class's figures, and the most confident `mistakes`."""
    classes = [str(label) for label in model.classes_.tolist()]
    tally = _Tally(classes, getattr(model, "multilabel_", False), getattr(model, "threshold_", 0.5), mistakes)
    for piece in pieces:
        tally.add(piece, model.predict_proba(piece.inputs))
    return tally.result()


class _Tally:
    def __init__(self, classes: list[str], multilabel: bool, threshold: float, most_mistakes: int) -> None:
        self.classes, self.multilabel, self.most_mistakes = classes, multilabel, most_mistakes
        self.threshold, self.coverage = threshold, np.zeros((3, len(metrics.THRESHOLDS)))
        self.spellings = {label: label for label in classes}
        self.by_meaning = {meaning(label): label for label in classes}
        self.rows = self.wrong_rows = self.unknown_rows = self.decisions = 0
        self.counts: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(3))
        self.confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.overconfidence = np.zeros(metrics.CALIBRATION_BINS)
        self.mistakes: list[dict[str, Any]] = []

    def add(self, piece: Examples, probabilities: Floats) -> None:
        labels, known = list(map(self._matched, piece.answers)), len(self.classes)
        decided = metrics.decide(probabilities, self.multilabel, usual=self.threshold)
        truth, chosen, columns = truth_table(labels, self.classes, decided)
        for label, counts in zip(columns, metrics.label_counts(truth, chosen).T, strict=True):
            self.counts[label] += counts
        self.coverage += metrics.coverage_counts(truth[:, :known], probabilities, self.multilabel)
        is_right = metrics.correctness(truth, chosen) > 0

        if self.multilabel:
            judged, outcomes = probabilities.ravel(), truth[:, :known].ravel()
            # A row's mistake is as confident as its most confident wrong decision.
            certainty = np.where(decided, probabilities, 1 - probabilities)
            confidence = np.where(decided == truth[:, :known], 0, certainty).max(axis=1)
        else:
            judged = confidence = probabilities.max(axis=1)
            outcomes = is_right
            for (label,), column in zip(labels, chosen.argmax(axis=1), strict=True):
                self.confusion[label][columns[column]] += 1
        self.overconfidence += metrics.overconfidence(judged, outcomes)

        def named(row: Any) -> list[str] | str:
            names = sorted(columns[column] for column in np.flatnonzero(row))
            return names if self.multilabel else names[0]

        wrong = np.flatnonzero(~is_right).tolist()
        for row in heapq.nlargest(self.most_mistakes, wrong, confidence.item):
            mistake = {
                "row": self.rows + row + 1,
                "label": named(truth[row]),
                "prediction": named(chosen[row]),
            }
            text = {"text": piece.inputs[row]} if isinstance(piece.inputs[row], str) else {}
            cells = {"columns": others} if (others := piece.other_cells(row)) else {}
            self.mistakes.append(mistake | {"confidence": float(confidence[row])} | text | cells)
        self.mistakes = heapq.nlargest(self.most_mistakes, self.mistakes, lambda row: row["confidence"])
        self.rows, self.wrong_rows = self.rows + len(labels), self.wrong_rows + len(wrong)
        self.unknown_rows += int(truth[:, known:].any(axis=1).sum())
        self.decisions += len(judged)

    def result(self) -> dict[str, Any]:
        self._warn_of_unknown_labels()
        per_class = {
            label: label_scores(counts) for label, counts in sorted(self.counts.items()) if counts.any()
        }
        result: dict[str, Any] = {
            "rows": self.rows,
            "accuracy": (self.rows - self.wrong_rows) / self.rows,
            "macro_f1": sum(scores["f1"] for scores in per_class.values()) / max(len(per_class), 1),
            "expected_calibration_error": float(np.abs(self.overconfidence).sum() / self.decisions),
        }
        if self.multilabel:
            true, chosen, both = totals = np.sum(list(self.counts.values()), axis=0)
            result["micro_f1"] = metrics.f1(totals)
            result["hamming_loss"] = float(true + chosen - 2 * both) / (self.rows * len(self.counts))
        else:
            result["confusion"] = {
                true: dict(sorted(row.items())) for true, row in sorted(self.confusion.items())
            }
        return result | {
            "per_class": per_class,
            "coverage": coverage_scores(self.coverage, self.rows),
            "mistakes": self.mistakes,
        }

    def _matched(self, answer: str | Sequence[str]) -> frozenset[str]:
        """A row's labels, spelt as the classes are."""
        given = [answer] if isinstance(answer, str) else answer
        for label in given:
            if label not in self.spellings:
                self.spellings[label] = self.by_meaning.get(meaning(label), label)
            if len(self.spellings) > len(self.classes) + MOST_UNKNOWN_LABELS:
                raise EchowellError(
                    f"over {MOST_UNKNOWN_LABELS:,} different labels, such as {label!r}, are unknown: "
                    "pass --label-column with the column of labels"
                )
        labels = frozenset(map(self.spellings.__getitem__, given))
        if len(labels) != 1 and not self.multilabel:
            raise EchowellError(
                f"a row has the labels {list(given)}, and the model predicts exactly one for each text: "
                "give each row one label, or train on multi-label data"
            )
        return labels

    def _warn_of_unknown_labels(self) -> None:
        if unknown := list(self.counts)[len(self.classes) :]:
            warn(
                f"{self.unknown_rows:,} of {self.rows:,} rows have a label that the model never saw, such as "
                f"{max(unknown, key=lambda label: self.counts[label][0])!r}. They count as mistakes"
                + (". If a cell holds several labels, pass --label-separator" if self.multilabel else "")
            )
