"""Scoring a model on a labelled table, a piece at a time."""

import heapq
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from echowell import checks, metrics
from echowell.arrays import Array, Booleans, Floats
from echowell.core.outputs import Classes
from echowell.core.targets import meaning, truth_table
from echowell.data.cells import spelling_key
from echowell.data.delimited import name_key
from echowell.data.examples import Piece
from echowell.data.reader import read
from echowell.data.schema import Schema
from echowell.data.table import distinct
from echowell.errors import EchowellError, warn
from echowell.modelfile.parts import imported
from echowell.reservoir.inputs import as_batch
from echowell.runtime import devices, progress

CALIBRATION_BINS = 15


class Evaluated:
    """Gives a classifier or a regressor its `evaluate`."""

    def evaluate(self: Any, data: Any, mistakes: int = 5, *, trained_on: Any = None) -> dict[str, Any]:
        """Score the model on a labelled table: a `Path`, a `Data` or a frame.

        Returns what `echowell evaluate --json` prints. For a classifier that is the accuracy, F1,
        calibration, each class's figures, and the most confident `mistakes`. For a regressor, the errors.

        Rows that were learnt from are left out, and counted under "learnt_rows". A model knows its training
        file, and if it is updatable each row. Give the table that it was `trained_on` to find any others.
        """
        model, schema = self._fitted, self.schema_
        if not schema.kind.endswith(("Classifier", "Regressor")):
            raise EchowellError(f"evaluate is for classifiers and regressors, not for {schema.kind}")
        as_written = replace(schema, literal=(*schema.literal, "spellings"))  # The classes settle spellings.
        examples, mistakes = read(data, as_written), checks.whole("mistakes", mistakes, least=0)
        classes, shared = None if schema.learns_numbers else model.outputs, set[int]()
        if trained_on is not None and not schema.reads_steps:  # Single steps are alike by chance.
            shared = set(chain.from_iterable(map(Piece.hashes, examples.stored())))
            shared = shared.intersection(chain.from_iterable(map(Piece.hashes, read(trained_on, as_written))))
        every, new = (_Tally(classes, most) if classes else _Errors() for most in (mistakes, 0))
        washout = getattr(model, "washout", 0)
        with progress.stage("Evaluating"), devices.using(self.device):
            for piece in examples:
                rows = [row for row, label in enumerate(piece.labels) if label is not None and row >= washout]
                if rows:
                    every.add(piece, rows, (scores := _scores(model, schema, piece.inputs))[rows])
                    is_learnt = self._are_learnt(piece)
                    is_learnt |= [key in shared for key in piece.hashes()] if shared else False
                    if rows := [row for row in rows if not is_learnt[row]]:
                        new.add(piece, rows, scores[rows])
        if not every.rows:
            raise EchowellError("no row with a label is left to score, after the model's washout")
        if shared and not new.rows:
            raise EchowellError(f"all {every.rows:,} rows to score were learnt from: give other rows")
        whole, name = every.result(), "accuracy" if classes else "rmse"
        if isinstance(every, _Tally):
            every.warn_of_unknown_labels()
            whole["mistakes"] = every.mistakes
        if new.rows == every.rows:
            return whole
        if not new.rows:
            warn(f"all {every.rows:,} rows are the training data, so new rows will score worse")
        counts = {"learnt_rows": every.rows - new.rows, "new_rows": new.rows}
        return whole | (new.result() if new.rows else {}) | counts | {f"{name}_of_all_rows": whole[name]}

    def held_out_scores(self: Any) -> dict[str, Any]:
        """A classifier's `report_` and `coverage_`, as `echowell info --json` prints them. Otherwise {}."""
        classes: Any = getattr(self._fitted, "outputs", None)
        if not (report := getattr(classes, "report", None)):
            return {}
        labels = map(str, classes.labels.tolist())
        return {
            "held_out_per_class": dict(zip(labels, map(label_scores, report.labels.T), strict=True)),
            "held_out_coverage": coverage_scores(report.coverage, report.rows),
        }

    def _are_learnt(self: Any, piece: Piece) -> Booleans:
        """Which of the rows the model itself knows to have learnt. An updatable text model knows each."""
        if ledger := getattr(self._statistics, "ledger", None):
            return np.asarray(imported("text.answers", "are_in_ledger")(self._fitted, ledger, piece))
        return np.full(len(piece.inputs), piece.checksum() in self.schema_.checksums)


def _scores(model: Any, schema: Schema, inputs: Any) -> Any:
    """A frozen model's scores for the texts, the recordings or the steps of one piece."""
    if schema.reads_steps:
        return model.advance(inputs, model.rest)[0]
    return model.scores(inputs if schema.reads_texts else as_batch(inputs, schema.channels, gaps=True))


def like_classes(label: Any, classes: Array) -> Any:
    """A file's label, or tuple of labels, as the same kind of value as a model's classes."""
    if isinstance(label, tuple):
        return frozenset(like_classes(each, classes) for each in label)
    if isinstance(label, str) and isinstance(classes[0], str) and label not in classes:
        usual = {spelling_key(each): each for each in classes.tolist()}
        return usual.get(spelling_key(label), label) if len(usual) == len(classes) else label
    if label is None or isinstance(classes[0], str):
        return label if label is None else str(label)
    value, kind = meaning(label := str(label)), classes.dtype.kind
    if isinstance(value, str) or kind == "f" or not value.is_integer():
        return value
    if kind == "b" and value in (0, 1):
        return bool(value)
    return int(label) if label.isdigit() else int(value)


class _Errors:
    rows, _squares, _sizes = 0, 0.0, 0.0

    def add(self, piece: Piece, rows: list[int], predicted: Floats) -> None:
        if predicted.size != len(predicted):
            fault = f"the model predicts {predicted.shape[1]} numbers for each row, and a table holds one"
            raise EchowellError(f"{fault}: score it on arrays")
        errors = predicted.ravel() - [piece.labels[row] for row in rows]
        self.rows, self._squares = self.rows + len(errors), self._squares + float(errors @ errors)
        self._sizes += float(np.abs(errors).sum())

    def result(self) -> dict[str, Any]:
        return {"rows": self.rows, "rmse": (self._squares / self.rows) ** 0.5, "mae": self._sizes / self.rows}


class _Tally:
    def __init__(self, outputs: Classes, most_mistakes: int) -> None:
        classes = list(map(str, outputs.labels.tolist()))
        self.classes, self.multilabel, self.most_mistakes = classes, outputs.multilabel, most_mistakes
        self.outputs, self.coverage = outputs, np.zeros((3, len(metrics.THRESHOLDS)))
        self.by_meaning = {meaning(spelling_key(label)): label for label in classes}
        self.rows = self.wrong_rows = self.unknown_rows = self.decisions = 0
        self.counts: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(3))
        self.confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.overconfidence = np.zeros(CALIBRATION_BINS)  # In each bin: probabilities less outcomes.
        self.mistakes: list[dict[str, Any]] = []

    def add(self, piece: Piece, rows: list[int], scores: Floats) -> None:
        matched, known = cache(self._matched), len(self.classes)
        labels = [matched(piece.labels[row]) for row in rows]
        probabilities = self.outputs.probabilities(scores)
        decided = metrics.decide(probabilities, self.multilabel, usual=self.outputs.threshold)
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
        bins = np.minimum((judged * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        self.overconfidence += np.bincount(bins, judged - outcomes, CALIBRATION_BINS)

        def named(row: Any) -> list[str] | str:
            names = sorted(columns[column] for column in np.flatnonzero(row))
            return names if self.multilabel else names[0]

        wrong = np.flatnonzero(~is_right).tolist()
        for row in heapq.nlargest(self.most_mistakes, wrong, confidence.item):
            mistake: dict[str, Any] = {"row": self.rows + row + 1, "label": named(truth[row])}
            mistake |= {"prediction": named(chosen[row]), "confidence": float(confidence[row])}
            self.mistakes.append(mistake | _about_row(piece, rows[row]))
        self.mistakes = heapq.nlargest(self.most_mistakes, self.mistakes, lambda row: row["confidence"])
        self.rows, self.wrong_rows = self.rows + len(labels), self.wrong_rows + len(wrong)
        self.unknown_rows += int(truth[:, known:].any(axis=1).sum())
        self.decisions += len(judged)

    def result(self) -> dict[str, Any]:
        per_class = {label: label_scores(own) for label, own in sorted(self.counts.items()) if own.any()}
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
            confusion = sorted(self.confusion.items())
            result["confusion"] = {true: dict(sorted(row.items())) for true, row in confusion}
        return result | {"per_class": per_class, "coverage": coverage_scores(self.coverage, self.rows)}

    def _matched(self, answer: Any) -> frozenset[str]:
        """A row's labels, spelt as the classes are."""
        given = answer if isinstance(answer, tuple) else [str(answer)]
        unknown = set(given).difference(self.classes)
        respelt = {label: self.by_meaning.get(meaning(spelling_key(label)), label) for label in unknown}
        labels = frozenset(respelt.get(label, label) for label in given)
        if len(labels) != 1 and not self.multilabel:
            fault = f"a row has the labels {list(given)}, and the model predicts exactly one for each text"
            raise EchowellError(f"{fault}: give each row one label, or train on multi-label data")
        return labels

    def warn_of_unknown_labels(self) -> None:
        if unknown := list(self.counts)[len(self.classes) :]:
            warn(
                f"{self.unknown_rows:,} of {self.rows:,} rows have a label that the model never saw, such as "
                f"{max(unknown, key=lambda label: self.counts[label][0])!r}. They count as mistakes"
                + (". If a cell holds several labels, pass --label-separator" if self.multilabel else "")
            )


def _about_row(piece: Piece, row: int) -> dict[str, Any]:
    """The row's text, and the "columns" that the model does not read, such as its id."""
    text = {"text": piece.inputs[row]} if piece.schema.reads_texts else {}
    if not piece.table or piece.schema.reads_steps:
        return text
    used = set(map(name_key, piece.schema.names("text", "feature", "label")))
    named = zip(distinct(piece.table.names), piece.table.columns, strict=True)
    others = {name: cells[row] for name, cells in named if name_key(name) not in used}
    return text | {"columns": others} if others else text


def label_scores(counts: Floats) -> dict[str, Any]:
    """From one column of `metrics.label_counts`."""
    true, chosen, both = counts.tolist()
    recall, f1 = (both / true, metrics.f1(counts)) if true else (0.0, 0.0)
    return {"precision": both / chosen if chosen else 0.0, "recall": recall, "f1": f1, "rows": round(true)}


def coverage_scores(counts: Floats, rows: int) -> list[dict[str, Any]]:
    """From `metrics.coverage_counts`. Where no row is answered, there is no accuracy."""
    return [
        {"threshold": threshold, "answered": answered / rows, "accuracy": right / given if given else None}
        for threshold, (answered, given, right) in zip(metrics.THRESHOLDS, counts.T.tolist(), strict=True)
    ]
