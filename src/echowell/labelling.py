"""Help for the person who labels: which labels are probably wrong, and which rows to label next."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from echowell import checks, metrics
from echowell.arrays import Array, Floats, Integers
from echowell.core.answers import SEPARATOR, label_cell
from echowell.core.classifier import Classifier
from echowell.core.novelty import spaced_columns, standardised_view, unit
from echowell.core.saving import kind_of
from echowell.core.series_input import ARE_CODES_SETTLED
from echowell.core.targets import as_labels, each_label, indicators, is_column, taken
from echowell.data.answer import Answer, Part
from echowell.data.cells import rounded, typed
from echowell.data.delimited import name_key
from echowell.data.examples import Piece
from echowell.data.reader import is_path, read
from echowell.data.schema import Schema
from echowell.data.table import distinct
from echowell.errors import EchowellError, tell, warn
from echowell.readout.leave_one_out import SCORED_ROWS
from echowell.runtime import holding
from echowell.text.classifier import TextClassifier
from echowell.text.inputs import labels_of, open_batches

__all__ = ["suggest", "suggested_rows", "suspect_rows", "suspects"]

# One fit holds the features of this many texts. More are dealt into several fits.
MOST_TEXTS = 10_000
# Where the copies of a text disagree, the model's opinion counts as this many of them.
MODEL_VOTES = 2
# A batch is chosen from this many times as many of the least certain rows.
CANDIDATES_EACH, MOST_CANDIDATES = 10, 5000


def suspects(estimator: Any, X: Any, y: Any = None) -> pd.DataFrame:
    """The rows whose label is probably wrong, worst first.

    A copy of the estimator is fitted once, and each row is judged by a readout that has not seen it.

    Args:
        estimator: A `TextClassifier` or a `SequenceClassifier`, for its settings. It is not changed.
        X: The texts or the sequences. Without `y`, a table that has their labels too.
        y: Their labels, as `fit` takes them.

    Returns a table with these columns. Raises `EchowellError` for whatever `fit` refuses.

        row: The position in `X`, from 0.
        label: The label that was given.
        suggested: The likeliest label. With multi-label, both are sets.
        score: 1 minus the probability of the given label. With multi-label, of the most doubtful tag.
        conflict: Whether the same text also has another label. All its copies are listed.
    """
    _check_classifier("estimator", estimator)
    kind, is_text = kind_of(estimator), isinstance(estimator, TextClassifier)
    is_read = y is None or is_path(X)
    X, y = read(X, kind).joined() if y is None else (_indexable(X, Schema(kind)), y)
    labels = list(labels_of(y)) if is_text else as_labels(checks.plain(y), len(X))
    keys = np.arange(len(labels))
    if is_text:
        keys = open_batches(X, labels).total(lambda batch: batch.keys, np.append)
    found = []
    for rows in _dealt(keys, labels, MOST_TEXTS if is_text else SCORED_ROWS):
        own = [labels[row] for row in rows]
        with holding(ARE_CODES_SETTLED, is_read):
            model = clone(estimator)._fit_leaving_out(taken(X, rows), own)
        table = _doubted(model, keys[rows] if is_text else np.arange(len(rows)), own)
        found.append(table.assign(row=rows[table["row"]]))
    return pd.concat(found).sort_values(["score", "row"], ascending=[False, True], ignore_index=True)


def suggest(model: Any, X: Any, count: int = 20) -> Integers:
    """The positions in `X` of the rows to label next, the most useful first.

    They are rows that the model is unsure of, chosen to be typical of such rows and unlike each other.

    Args:
        model: A fitted `TextClassifier` or `SequenceClassifier`.
        X: Texts or sequences that have no label yet. Of identical texts, only the first is suggested.
        count: How many rows to pick, if `X` has that many.

    Raises `EchowellError` for whatever `predict` refuses.
    """
    _check_classifier("model", model)
    X, count, classes = _indexable(X, model.schema_), checks.whole("count", count), model._classes
    rows = np.arange(len(X))
    if isinstance(model, TextClassifier):
        keys = open_batches(X, [0] * len(X)).total(lambda batch: batch.keys, np.append)
        rows = np.sort(np.unique(keys, return_index=True)[1])
    if not len(rows):
        return rows
    columns = classes.novelty.view.columns if classes.novelty else spaced_columns(model._fitted.features.size)
    scores, values = np.hsplit(model._scores(taken(X, rows), columns), [len(classes.labels)])
    doubt = _doubt(classes.probabilities(scores), classes.multilabel)
    wanted = max(count, min(CANDIDATES_EACH * count, MOST_CANDIDATES))
    candidates = np.argsort(-doubt, kind="stable")[:wanted]
    points = unit(standardised_view(columns, values).points(values[candidates])[:, :-1])
    return np.asarray(rows[candidates[_covering(points, doubt[candidates], count)]])


def suspect_rows(estimator: Any, data: Any, count: int | None = None) -> Answer:
    """The table that `echowell audit` writes: the worst `count` of the `suspects`, with their columns."""
    _check_classifier("estimator", estimator)
    examples = read(data, kind_of(estimator)).stored()
    listed = (found := suspects(estimator, examples))[:count]
    rest = f"; here are the worst {len(listed):,}" if len(listed) < len(found) else ""
    tell(f"{len(found):,} of {examples.rows:,} labels may be wrong{rest}")
    separator = examples.schema.label_separator or SEPARATOR
    labels = [label_cell(sorted(own) if isinstance(own, set) else own, separator) for own in listed.suggested]
    added: dict[str, Sequence[str]] = {"suggested": labels, "score": rounded(listed.score, ".3f")}
    if found.conflict.any():
        added["conflict"] = [typed("yes" if each else "", each) for each in listed.conflict.tolist()]
    return _with_own_columns("suspects", list(examples), listed.row.tolist(), added)


def suggested_rows(model: Any, data: Any, count: int = 20) -> Answer:
    """The table that `echowell suggest` writes: the unlabelled rows to label next, with their columns."""
    _check_classifier("model", model)
    pieces, column = list(read(data, model.schema_, labelled=False)), model.schema_.name("label") or "label"
    inputs = [each for piece in pieces for each in piece.inputs]
    cells = [
        next((cell for name, cell in _cells(piece, row).items() if name_key(name) == name_key(column)), "")
        for piece in pieces
        for row in range(len(piece.inputs))
    ]
    if not (rows := [row for row, cell in enumerate(cells) if cell in ("", "[]")]):
        warn(f"every row already has a label in column {column!r}, so any may be suggested")
    elif len(rows) < len(cells):
        tell(f"Choosing among the {len(rows):,} of {len(cells):,} rows with no label in column {column!r}")
    rows = rows or list(range(len(cells)))
    chosen = [rows[at] for at in suggest(model, [inputs[row] for row in rows], count)]
    shares = model.predict_proba([inputs[row] for row in chosen])
    best = list(map(label_cell, model.classes_[shares.argmax(axis=1)].tolist()))
    added: dict[str, Sequence[str]] = {"best_guess": best, "probability": rounded(shares.max(axis=1), ".3f")}
    return _with_own_columns("suggestions", pieces, chosen, added)


def _cells(piece: Piece, row: int) -> dict[str, str]:
    """A row's own cells. A line of plain text has only its text, and a recording its name and its label."""
    columns = zip(distinct(piece.table.names), piece.table.columns, strict=True) if piece.table else ()
    cells = {name: column[row] for name, column in columns}
    if not piece.schema.reads_texts and piece.labels is not None:
        cells["label"] = str(piece.labels[row])
    return cells


def _with_own_columns(
    key: str, pieces: list[Piece], rows: list[int], added: dict[str, Sequence[str]]
) -> Answer:
    """These rows of the data, each with its number from 1, what is `added`, and its own columns."""
    places = [(piece, row) for piece in pieces for row in range(len(piece.inputs))]
    records = [_cells(*places[row]) for row in rows]
    own = list(dict.fromkeys(name for piece in pieces for name in _cells(piece, 0)))
    # The user's columns keep their names, so that the file can be labelled and trained on.
    names = distinct([*own, "row", *added])[len(own) :] + own
    kept = ([each.get(name, "") for each in records] for name in own)
    part = Part(names, [[label_cell(row + 1) for row in rows], *added.values(), *kept])
    part = part._replace(lists={key: list(Answer([part]).records())})
    return Answer([part], dict, getattr(pieces[0].table, "delimiter", None), _is_sheet=True)


def _check_classifier(name: str, given: Any) -> None:
    if not isinstance(given, Classifier):
        raise checks.refuse(name, given, "a TextClassifier or a SequenceClassifier")


def _indexable(X: Any, schema: Schema) -> Any:
    if is_path(X := checks.plain(X)):
        return read(X, schema, labelled=False).joined(announce=False)[0]
    if not is_column(X):
        raise checks.refuse("X", X, "a list of texts or of sequences")
    return X if isinstance(X, np.ndarray | pd.Series | pd.DataFrame) else list(X)


def _dealt(keys: Array, labels: list[Any], most: int) -> list[Integers]:
    """The rows in as few parts as can be, each with a like share of every label. Copies stay together."""
    _, first, owners = np.unique(keys, return_index=True, return_inverse=True)
    if not len(first):
        raise EchowellError("X is empty: give examples of at least two classes")
    count = -(-len(first) // most)
    order = np.argsort([repr(sorted(each_label(labels[row]))) for row in first], kind="stable")
    parts = (np.argsort(order) % count)[owners]
    return [np.flatnonzero(parts == part) for part in range(count)]


def _doubted(model: Any, keys: Array, labels: list[Any]) -> pd.DataFrame:
    """The suspects among the rows of one fit."""
    classes, held = model._classes, model._classes.left_out
    # A class whose weight is 0 takes no part in the fit.
    rows = np.flatnonzero(np.isin(keys, held.keys))
    places = np.searchsorted(held.keys, keys[rows])
    given = indicators([labels[row] for row in rows], classes.labels).toarray() > 0
    shares, copies = held.targets[places], np.bincount(places)[places, None]
    conflict = (np.abs(shares - given) > 1e-6).any(axis=1)
    probabilities = classes.probabilities(held.scores)[places]
    voted = (MODEL_VOTES * probabilities + copies * shares) / (MODEL_VOTES + copies)
    probabilities[conflict] = voted[conflict]

    chosen = metrics.decide(probabilities, classes.multilabel, usual=classes.threshold)
    if classes.multilabel:
        # On a scale where the model's threshold for a tag is 0.5.
        odds = probabilities * (1 - classes.threshold), (1 - probabilities) * classes.threshold
        score = np.abs(odds[0] / np.add(*odds) - given).max(axis=1)
        suggested = [set(classes.labels[row].tolist()) for row in chosen]
    else:
        # The lead of the best other label puts fewer wrong labels first, above all with many classes.
        score, suggested = 1 - probabilities[given], classes.labels[chosen.argmax(axis=1)].tolist()
    own = [set(each_label(labels[row])) if classes.multilabel else labels[row] for row in rows]
    table = {"row": rows, "label": own, "suggested": suggested, "score": score, "conflict": conflict}
    return pd.DataFrame(table)[(chosen != given).any(axis=1) | conflict]


def _doubt(probabilities: Floats, multilabel: bool) -> Floats:
    """1 less the lead of the likeliest label; with multi-label, that of every yes or no, added up."""
    if multilabel:
        return np.asarray((1 - np.abs(2 * probabilities - 1)).sum(axis=1))
    second, best = np.sort(np.pad(probabilities, ((0, 0), (1, 0))), axis=1)[:, -2:].T
    return np.asarray(1 - best + second)


def _covering(points: Floats, weights: Floats, count: int) -> list[int]:
    """Greedily, the points that most raise the weighted sum of each point's cosine to a chosen one.

    A point's gain can only fall as others are chosen, so only the best needs to be worked out anew.
    """
    nearest, chosen = np.zeros(len(points)), list[int]()
    queue = [(-np.inf, index) for index in range(len(points))]
    while queue and len(chosen) < count:
        _, index = heapq.heappop(queue)
        cosines = points @ points[index]
        entry = -float(weights @ np.maximum(cosines - nearest, 0)), index
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            chosen.append(index)
            nearest = np.maximum(nearest, cosines)
    return chosen
