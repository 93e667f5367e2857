"""A data set as the study uses it: in three parts, and cut to size."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from echowell.arrays import Integers
from echowell.core.fingerprint import fingerprint
from echowell.datasets.text_benchmarks import Split, load_texts
from echowell.errors import EchowellError
from echowell.studies.text import slides
from echowell.studies.text.plan import Plan

# One training row in this many is held out, as in the authors' search.
FOLDS = 5


@dataclass(frozen=True)
class Corpus:
    name: str
    fit: Split
    validation: Split
    test: Split
    rejoins: bool
    """Whether `validation` came out of the training rows, and goes back in once the settings are chosen."""
    caveats: tuple[str, ...]

    @classmethod
    def load(cls, name: str, plan: Plan) -> Self:
        train, validation, test = load_texts(name, plan.data_dir)
        title, caveats, rejoins = slides.TITLES[name], [], validation is None
        fit = train = _sample(train, plan.train_rows.get(name))
        if validation is None:
            fit, validation = _divided(train, FOLDS)
        if test is None:
            test, validation = _divided(validation, 2)
            caveats.append(f"{title} has no test labels here: half of its dev set chose, and half is scored.")
        test = _sample(test, plan.test_rows.get(name))
        if not (len(set(fit.labels)) > 1 and validation.texts and test.texts):
            raise EchowellError(f"{len(train.texts)} rows of {title} are too few to validate on: use more")
        for verb, split, rows in zip(("trained", "tested"), (train, test), slides.ROWS[name], strict=True):
            if len(split.texts) != rows:
                caveats.append(f"{title} was {verb} on {len(split.texts):,} rows; the slides used {rows:,}.")
        if (cut := plan.max_tokens.get(name, slides.MAX_TOKENS)) != slides.MAX_TOKENS:
            caveats.append(f"{title} was cut at {cut} tokens; the authors cut at {slides.MAX_TOKENS}.")
        return cls(name, fit, validation, test, rejoins, tuple(caveats))

    @property
    def training(self) -> list[Split]:
        return [self.fit, self.validation] if self.rejoins else [self.fit]

    @cached_property
    def classes(self) -> list[str]:
        return sorted({label for split in self.training for label in split.labels})

    @cached_property
    def digest(self) -> str:
        return fingerprint([self.fit, self.validation, self.test, self.rejoins])

    def indices(self, labels: list[str]) -> Integers:
        """-1, which no model predicts, for a label that training never saw."""
        places = {label: place for place, label in enumerate(self.classes)}
        return np.array([places.get(label, -1) for label in labels])


def _number(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def _sample(split: Split, rows: int | None) -> Split:
    """Shuffled by the texts alone. So TREC's two label sets share their encoder pass, and a larger sample
    begins with a smaller one."""
    return _take(split, sorted(range(len(split.texts)), key=lambda row: _number(split.texts[row]))[:rows])


def _divided(split: Split, folds: int) -> tuple[Split, Split]:
    held = np.array([_number(text) % folds == 0 for text in split.texts])
    return _take(split, np.flatnonzero(~held).tolist()), _take(split, np.flatnonzero(held).tolist())


def _take(split: Split, rows: list[int]) -> Split:
    return Split([split.texts[row] for row in rows], [split.labels[row] for row in rows])
