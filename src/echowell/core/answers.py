"""From a frozen model and a table to an answer. Python, the command line and the server all come here."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np

from echowell import checks, metrics
from echowell.arrays import Booleans, Floats
from echowell.core.outputs import Classes
from echowell.data.answer import Answer, Curve, Part
from echowell.data.cells import NULL, rounded, typed
from echowell.data.examples import Piece
from echowell.data.table import Table, distinct
from echowell.errors import EchowellError
from echowell.runtime import devices

Lists = dict[str, list[Any]]
"""An answer's rows as its JSON has them. `Columns` are the same rows as its table has them."""
Columns = list[tuple[str, Any]]

UNSURE, SEPARATOR, TOKENS_SHOWN = "unsure", "|", 10
FOR_CLASSES = ("keep_columns", "top", "threshold", "probabilities")
FOR_ALARMS = ("hindsight", "threshold", "min_steps", "episodes")
# For each kind of model: the module whose `answer` makes its answer, and the options that it takes.
JOBS = {
    "TextClassifier": ("text.answers", (*FOR_CLASSES, "max_novelty", "explain")),
    "TextRegressor": ("text.answers", ("keep_columns", "explain")),
    "SequenceClassifier": ("sequences.answers", (*FOR_CLASSES, "max_novelty")),
    "SequenceRegressor": ("sequences.answers", ("keep_columns",)),
    "ESNClassifier": ("signals.answers", FOR_CLASSES),
    "ESNRegressor": ("signals.answers", ("keep_columns",)),
    "AnomalyDetector": ("signals.anomalies.answers", ("per_step", *FOR_ALARMS)),
    "Forecaster": ("forecast.answers", ("horizon", "coverage", "quantiles", "explain", "totals")),
}


@dataclass(frozen=True)
class Asked:
    """The options of `answer`, which explains them."""

    top: int | None = None
    threshold: float | None = None
    max_novelty: float | None = None
    probabilities: bool = False
    explain: bool = False
    keep_columns: bool | None = None
    per_step: bool = False
    hindsight: bool = False
    min_steps: int | None = None
    episodes: bool = False
    horizon: int | None = None
    coverage: float | None = None
    quantiles: str | None = None
    totals: bool = False
    lazy: bool = False
    follow: bool = False
    state: str | os.PathLike[str] | None = None


def _checked(kind: str, options: dict[str, Any]) -> Asked:
    """Raises `EchowellError` for an option that does not suit this kind of model, or for a bad value."""
    module, suitable = JOBS[kind]
    for name, value in options.items():
        if name not in Asked.__annotations__:
            raise checks.refuse("an option of answer", name, f"one of {', '.join(suitable)}")
        if value is None or value is getattr(Asked, name):
            continue
        if name not in (*suitable, "lazy", "follow", "state"):
            takers = " and ".join(other for other in JOBS if name in JOBS[other][1])
            raise EchowellError(f"--{name.replace('_', '-')} is for {takers}, not for {kind}: leave it out")
        if name in ("top", "horizon", "min_steps"):
            checks.whole(name, value)
        elif name in ("threshold", "max_novelty", "coverage"):
            most = np.inf if kind == "AnomalyDetector" else 1
            checks.number(name, value, most=most, above=name == "coverage")
        elif name not in ("quantiles", "state"):
            checks.flag(name, value)
    asked = Asked(**options)
    if asked.state is not None and (asked.hindsight or not (asked.follow and module.startswith("signals"))):
        fix = "give - as the data, without -o, --json, --hindsight or --plot"
        raise EchowellError(f"--state is for a model of steps that follows standard input: {fix}")
    return replace(asked, lazy=asked.lazy or asked.follow)


class Answering:
    """Gives a model its `answer`."""

    def answer_options(self: Any) -> dict[str, Any]:
        """The name and type of each option of `answer` that shapes this model's table."""
        return {each.name: each.type for each in fields(Asked) if each.name in JOBS[self.schema_.kind][1]}

    def answer(self: Any, data: Any = None, **options: Any) -> Answer:
        """The table that the command line prints, and the server sends, for this model and this data.

        Args:
            data: A `Path`, a `Data`, a frame, or whatever `predict` takes. Without it, a forecaster continues
                its training series.
            **options: Those of the following that suit the model.

        Other Args:
            top: Add the likeliest labels, this many, with their probabilities.
            threshold, max_novelty: Answer "unsure" below this probability, or above this novelty.
            probabilities, explain: Add every class's probability, or what each word gave to the score.
            keep_columns: Repeat the table's own columns. By default only the names of recordings are.
            per_step: For a detector, give every step's score and alarm, and not the episodes.
            hindsight, threshold, min_steps: For a detector, as in its `episodes`.
            episodes: For a detector that follows standard input, give each episode as it opens and closes.
            horizon, coverage: For a forecaster, the steps to forecast, and the share of outcomes that the
                interval should hold. By default they are the model's own horizon, and 0.9.
            quantiles, totals: For a forecaster, give these quantiles, such as "0.1,0.5,0.9", in place of the
                interval; and add the series' totals. `explain` adds the parts of each forecast.
            lazy: Read and answer a piece at a time, while the answer is written. It can then be used once.
            follow: As `lazy`, and a model of steps answers each line of standard input as it arrives.
            state: With `follow`, a file that keeps the stream across a restart.

        Raises `EchowellError`, with the file and the line, for data that is faulty or contradicts `schema_`.
        """
        schema = self.schema_
        asked, job = _checked(schema.kind, options), import_module(f"echowell.{JOBS[schema.kind][0]}")
        with devices.using(self.device):
            answer: Answer = job.answer(self._fitted, schema, data, asked)
            if not asked.lazy:
                return replace(answer, _parts=list(answer._parts))
            # A part that is made later is still made on this device.
            next_part = partial(copy_context().run, next, iter(answer._parts), None)
            return replace(answer, _parts=iter(next_part, None))


@dataclass(frozen=True)
class Scored:
    """A model's scores for the rows of one piece. `explain` is given a row's number and a direction."""

    piece: Piece
    scores: Floats
    novelty: Floats | None = None
    explain: Callable[[int, Floats], list[tuple[str, float]]] | None = None
    unreadable: Booleans | None = None
    """The rows to be unsure of, whatever their scores."""


def row_answer(
    scored: Iterator[Scored], classes: Classes | None, asked: Asked, curves: Callable[[], list[Curve]] = list
) -> Answer:
    """A prediction for each row: a label, a list of labels, None if unsure, or else numbers."""

    def own_table(piece: Piece) -> Table | None:
        return piece.table if asked.keep_columns and piece.table and piece.table.delimiter else None

    first = next(scored)
    kept = own_table(first.piece)
    kept_names = kept.names if kept else []

    def part(each: Scored) -> Part:
        table = own_table(each.piece)
        if (table.names if table else []) != kept_names:
            fault = f"{table.source.name if table else 'a later file'} has other columns than the first file"
            raise EchowellError(f"{fault}: predict them one at a time, or pass --labels-only")
        lists, columns = _labels(each, classes, asked) if classes else _numbers(each)
        names, added = zip(*columns, strict=True)
        return Part(distinct([*kept_names, *names]), [*(table.columns if table else []), *added], lists)

    facts = {"classes": classes.labels.tolist()} if classes and asked.probabilities else {}
    is_bare = not (kept or asked.top or asked.probabilities or asked.explain)
    parts = map(part, chain([first], scored))
    return Answer(parts, facts.copy, kept.delimiter if kept else None, is_bare, curves)


def _numbers(scored: Scored) -> tuple[Lists, Columns]:
    scores = scored.scores.astype(float)
    cells = rounded(scores, "") if scores.ndim == 1 else [label_cell(row, ",") for row in scores.tolist()]
    lists, columns = {"predictions": scores.tolist()}, [("prediction", cells)]
    if scored.explain:
        lists["explanations"] = [scored.explain(row, np.ones(1)) for row in range(len(scores))]
        columns.append(("explanation", list(map(_explanation, lists["explanations"]))))
    return lists, columns


def _labels(scored: Scored, classes: Classes, asked: Asked) -> tuple[Lists, Columns]:
    labels, table = classes.labels.tolist(), classes.probabilities(scored.scores).astype(float)
    best = table.argmax(axis=1)
    lists, columns = _decisions(scored, classes, table, asked)
    if asked.top:
        lists["top"] = top_labels(table, labels, asked.top, asked.threshold or 0)
        for rank in range(min(asked.top, len(labels))):
            pairs = [ranked[rank] if rank < len(ranked) else None for ranked in lists["top"]]
            columns.append((f"top_{rank + 1}", [label_cell(pair[0]) if pair else NULL for pair in pairs]))
            shares = [typed(f"{pair[1]:.4f}", pair[1]) if pair else NULL for pair in pairs]
            columns.append((f"probability_{rank + 1}", shares))
    if asked.probabilities:
        lists["probabilities"] = table.tolist()
        columns += [(str(label), rounded(table[:, at], ".4f")) for at, label in enumerate(labels)]
    if scored.explain:
        lists["explanations"] = [scored.explain(row, classes.direction(at)) for row, at in enumerate(best)]
        columns.append(("explanation", list(map(_explanation, lists["explanations"]))))
    if asked.threshold is not None or scored.novelty is not None:
        lists["best_guesses"] = classes.labels[best].tolist()
        columns.append(("best_guess", list(map(label_cell, lists["best_guesses"]))))
    if scored.novelty is not None:
        lists["novelty"] = scored.novelty.tolist()
        columns.append(("novelty", rounded(lists["novelty"], ".4f")))
    return lists, columns


def _decisions(scored: Scored, classes: Classes, table: Floats, asked: Asked) -> tuple[Lists, Columns]:
    """From a table of probabilities: each row's label, list of labels, or None if it is unsure."""
    labels, unsure = classes.labels.tolist(), UNSURE
    decided = metrics.decide(table, classes.multilabel, asked.threshold, classes.threshold)
    if scored.novelty is not None and asked.max_novelty is not None:
        decided[scored.novelty > asked.max_novelty] = False
    if scored.unreadable is not None:
        decided[scored.unreadable] = False
    if classes.multilabel:
        sets = [classes.labels[row].tolist() for row in decided]
        joiner = scored.piece.schema.label_separator or SEPARATOR
        return {"predictions": sets}, [("prediction", [label_cell(own, joiner) for own in sets])]
    while unsure in labels:
        unsure = f"({unsure})"
    values, cells = [*labels, None], [*map(label_cell, labels), typed(unsure, None)]
    places = np.where(decided.any(axis=1), decided.argmax(axis=1), len(labels)).tolist()
    return {"predictions": [values[at] for at in places]}, [("prediction", [cells[at] for at in places])]


def top_labels(table: Floats, labels: list[Any], count: int, least: float) -> list[list[tuple[Any, float]]]:
    """For each row of probabilities, the likeliest labels that reach the `least` probability."""
    ranked = zip(table.tolist(), np.argsort(-table, kind="stable")[:, :count].tolist(), strict=True)
    return [[(labels[at], row[at]) for at in order if row[at] >= least] for row, order in ranked]


def label_cell(label: Any, separator: str = SEPARATOR) -> str:
    if isinstance(label, list):
        return typed(separator.join(map(str, label)), label)
    return label if isinstance(label, str) else typed(str(label), label)


def _explanation(parts: list[tuple[str, float]]) -> str:
    """The weightiest tokens, and the sum of the rest, so that it still adds up to the score."""
    ranked = sorted(parts, key=lambda part: -abs(part[1]))
    shown = [f"{token} ({contribution:+.3f})" for token, contribution in ranked[:TOKENS_SHOWN]]
    if rest := ranked[TOKENS_SHOWN:]:
        shown.append(f"{len(rest):,} more ({sum(contribution for _, contribution in rest):+.3f})")
    return typed(", ".join(shown), parts)


def scored_piece(piece: Piece, outputs: Any, score: Callable[..., Floats], asked: Asked) -> Scored:
    """`score` gives a model's scores, with the features at the columns `beside` after them."""
    if asked.max_novelty is not None:
        return Scored(piece, *outputs.with_novelty(lambda columns: score(beside=columns)))
    return Scored(piece, score()[:, 0] if getattr(outputs, "flat", False) else score())


def channel_curves(
    piece: Piece, spans: Callable[[str], Sequence[tuple[int, int, str]]] = lambda _: ()
) -> list[Curve]:
    """A curve for each channel of a recording. `spans` is given the channel's name."""
    times = np.arange(1, len(piece.inputs) + 1) if piece.instants is None else piece.instants
    channels = zip(channel_names(piece), piece.inputs.T, strict=True)
    return [Curve(name, times, values, spans=spans(name)) for name, values in channels]


def channel_names(piece: Piece) -> list[str]:
    return piece.schema.names("value") or [str(at + 1) for at in range(piece.inputs.shape[1])]
