"""What `predict` says of each input, as lists for JSON and as columns for a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from echowell import metrics
from echowell.arrays import NONE, Integers
from echowell.core.outputs import Classes
from echowell.data.texts.cells import NULL, typed
from echowell.reservoir.inputs import as_batch
from echowell.signals.labels.model import StepClassModel
from echowell.text.model import TextModel, explain

UNSURE = "unsure"
TOKENS_SHOWN = 10

Answers = dict[str, list[Any]]
Columns = list[tuple[str, list[str]]]


@dataclass(frozen=True)
class Predictor:
    model: Any
    """A frozen model of texts or of whole sequences; or one of steps, whose inputs are its scores."""
    top: int | None
    threshold: float | None
    probabilities: bool
    explain: bool
    separator: str
    max_novelty: float | None = None

    @cached_property
    def classes(self) -> list[Any]:
        return list(self.model.outputs.labels.tolist()) if isinstance(self.model.outputs, Classes) else []

    @property
    def reads_texts(self) -> bool:
        return isinstance(self.model, TextModel)

    @property
    def is_brief(self) -> bool:
        """Whether there is nothing to say but the prediction."""
        return not (self.top or self.probabilities or self.explain)

    def answers(self, inputs: list[Any]) -> Answers:
        """A prediction is a label, None if unsure, a list of labels, or a regressor's numbers."""
        outputs = self.model.outputs

        def score(beside: Integers = NONE) -> Any:
            if isinstance(self.model, StepClassModel):
                return inputs
            return self.model.scores(
                inputs if self.reads_texts else as_batch(inputs, gaps=True), beside=beside
            )

        if not self.classes:
            scores = score()
            parts = (
                {"explanations": [explain(self.model, text, np.ones(1)) for text in inputs]}
                if self.explain
                else {}
            )
            return {"predictions": (scores[:, 0] if outputs.flat else scores).tolist()} | parts
        scores, novelty = (score(), None) if self.max_novelty is None else outputs.with_novelty(score)
        table, multilabel = outputs.probabilities(scores), outputs.multilabel
        rows = metrics.decide(table, multilabel, self.threshold, outputs.threshold)
        if novelty is not None:
            rows[novelty > self.max_novelty] = False
        chosen = [[self.classes[index] for index in np.flatnonzero(row)] for row in rows]
        answers: Answers = {
            "predictions": [each if multilabel else next(iter(each), None) for each in chosen]
        }
        if self.top:
            answers["top"] = [self._ranked(row) for row in table]
        if self.probabilities:
            answers["probabilities"] = table.tolist()
        if self.threshold is not None or self.max_novelty is not None:
            answers["best_guesses"] = [self.classes[index] for index in table.argmax(axis=1)]
        if novelty is not None:
            answers["novelty"] = novelty.tolist()
        if self.explain:
            answers["explanations"] = [
                explain(self.model, text, outputs.direction(best))
                for text, best in zip(inputs, table.argmax(axis=1), strict=True)
            ]
        return answers

    def columns(self, answers: Answers) -> Columns:
        columns: Columns = [("prediction", [self._cell(each) for each in answers["predictions"]])]
        for rank in range(min(self.top or 0, len(self.classes))):
            pairs = [ranked[rank] if rank < len(ranked) else None for ranked in answers["top"]]
            columns.append((f"top_{rank + 1}", [_label(pair[0]) if pair else NULL for pair in pairs]))
            columns.append((f"probability_{rank + 1}", [_share(pair[1]) if pair else NULL for pair in pairs]))
        if self.probabilities:
            shares = zip(*answers["probabilities"], strict=True)
            columns += [(str(name), list(map(_share, next(shares)))) for name in self.classes]
        if self.explain:
            columns.append(("explanation", [_explanation(parts) for parts in answers["explanations"]]))
        if "best_guesses" in answers:
            columns.append(("best_guess", list(map(_label, answers["best_guesses"]))))
        if "novelty" in answers:
            columns.append(("novelty", list(map(_share, answers["novelty"]))))
        return columns

    def _ranked(self, row: Any) -> list[tuple[Any, float]]:
        order = np.argsort(-row, kind="stable")[: self.top]
        return [(self.classes[at], float(row[at])) for at in order if row[at] >= (self.threshold or 0)]

    @cached_property
    def _unsure(self) -> str:
        word = UNSURE
        while word in self.classes:
            word = f"({word})"
        return typed(word, None)

    def _cell(self, prediction: Any) -> str:
        if isinstance(prediction, list):
            return typed((self.separator if self.classes else ",").join(map(str, prediction)), prediction)
        return self._unsure if prediction is None else _label(prediction)


def _label(label: Any) -> str:
    return label if isinstance(label, str) else typed(str(label), label)


def _share(probability: float) -> str:
    return typed(f"{probability:.4f}", probability)


def _explanation(parts: list[tuple[str, float]]) -> str:
    """The weightiest tokens, and the sum of the rest, so that it still adds up to the score."""
    ranked = sorted(parts, key=lambda part: -abs(part[1]))
    shown = [f"{token} ({contribution:+.3f})" for token, contribution in ranked[:TOKENS_SHOWN]]
    if rest := ranked[TOKENS_SHOWN:]:
        shown.append(f"{len(rest):,} more ({sum(contribution for _, contribution in rest):+.3f})")
    return typed(", ".join(shown), parts)
