"""A first, quick pass over the rows: their labels, and what else must be known before the slow one."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from echowell.arrays import Array
from echowell.errors import EchowellError
from echowell.estimators.targets import as_scores, check_class_limit, each_label
from echowell.estimators.text.text_batch import TextBatch
from echowell.models.table_columns import Row
from echowell.models.text_features import characters

SAMPLE_TEXTS, SAMPLE_CHARACTERS = 64, 1000
# Beyond this many groups, a share of all hashes holds that share of the groups closely enough.
COUNTED_GROUPS = 1000
HELD_GROUPS = 0.2


@dataclass(frozen=True)
class Counts:
    rows: int
    characters: int
    labels: Counter[Any]
    multilabel: bool
    groups: Array
    """The smallest of the groups' hashes."""
    texts: list[tuple[int, str]]
    """The hash and the beginning of a few texts, or a few whole rows of a table."""
    digest: bytes
    """Of all the rows. Released checkpoints hold it, so it must never change."""

    @classmethod
    def of(cls, batch: TextBatch) -> Self:
        keys, groups = batch.keys, np.empty(0, np.uint64) if batch.groups is None else batch.groups
        _, least = np.unique(keys, return_index=True)
        counts = Counter(batch.labels)
        names = {label: repr(sorted(map(str, each_label(label)))) for label in counts}
        labels = "".join(map(names.__getitem__, batch.labels)).encode(errors="replace")
        multilabel = any(isinstance(label, frozenset) for label in counts)
        return cls(
            rows=len(keys),
            characters=characters(batch.texts),
            labels=Counter(label for own in batch.labels for label in each_label(own))
            if multilabel
            else counts,
            multilabel=multilabel,
            groups=np.unique(groups[batch.weights > 0] if len(groups) else groups)[:COUNTED_GROUPS],
            texts=[(int(keys[row]), _beginning(batch.texts[row])) for row in least[:SAMPLE_TEXTS]],
            digest=hashlib.sha256(
                keys.tobytes() + labels + batch.weights.tobytes() + groups.tobytes()
            ).digest(),
        )

    @classmethod
    def of_scores(cls, batch: TextBatch) -> Self:
        """Of the labels, only the least and the greatest are kept."""
        scores = as_scores(batch.labels).tolist()
        return replace(cls.of(batch), labels=Counter([min(scores), max(scores)] if scores else []))

    def plus(self, other: Self) -> Self:
        check_class_limit(len(labels := self.labels + other.labels))
        return type(self)(
            self.rows + other.rows,
            self.characters + other.characters,
            labels,
            self.multilabel or other.multilabel,
            np.union1d(self.groups, other.groups)[:COUNTED_GROUPS],
            sorted({*self.texts, *other.texts})[:SAMPLE_TEXTS],
            hashlib.sha256(self.digest + other.digest).digest(),
        )

    @property
    def sample(self) -> list[str]:
        return [text for _, text in self.texts]

    def last_held_group(self) -> int | None:
        """Groups up to this hash are held out while the settings are chosen."""
        if len(self.groups) == 1:
            raise EchowellError("groups has only one value, so none can be held out: give two or more")
        if len(self.groups) == COUNTED_GROUPS:
            return int(HELD_GROUPS * 2**64)
        return int(self.groups[round(HELD_GROUPS * (len(self.groups) - 1))]) if len(self.groups) else None


def _beginning(text: str) -> str:
    return text if isinstance(text, Row) else text[:SAMPLE_CHARACTERS]
