"""A fitted text classifier."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from echowell import checks
from echowell.arrays import Floats
from echowell.embeddings import ngrams
from echowell.errors import EchowellError
from echowell.estimators.classification import ClassReadout
from echowell.estimators.text.ngram_model import NgramModel
from echowell.estimators.text.text_batch import bounded
from echowell.estimators.text.text_features import TextFeatures, characters
from echowell.estimators.text.text_input import texts_of
from echowell.estimators.text.text_statistics import Sample, Summary
from echowell.runtime import progress

# One label for each text; or any number, given as sets or as a matrix of 0 and 1.
LABELLINGS = ("single", "sets", "indicator")


@dataclass(frozen=True)
class TextModel:
    """A text's scores are the readout's plus the n-grams'. Each has its share worked into its weights."""

    features: TextFeatures
    readout: ClassReadout
    labelling: str = "single"
    ngrams: NgramModel | None = None
    ngram_share: float = 0.0
    summary: Summary | None = None
    """Kept by an updatable model."""
    validation: Sample | None = None
    """Likewise, if it was given validation data."""

    def __post_init__(self) -> None:
        self.readout.linear.check_features(self.features.size)
        checks.choice("labelling", self.labelling, LABELLINGS)
        classes, samples = len(self.readout.classes), [self.validation]
        samples += [self.summary.sample] if self.summary else []
        if (self.ngrams and len(self.ngrams.intercept) != classes) or any(
            (sample.features.shape[1], sample.targets.shape[1]) != (self.features.size, classes)
            for sample in samples
            if sample is not None
        ):
            raise EchowellError("the n-grams or the statistics do not fit the readout")

    def scores(self, inputs: Any) -> Floats:
        """The texts of an iterator or a file are held a shard at a time."""
        texts, parts = texts_of(inputs), [np.empty((0, len(self.readout.classes)))]
        whole = list(texts) if isinstance(inputs, Sized) else None
        title = "Reading texts" if whole is None else f"Reading {len(whole):,} texts"
        with progress.stage(title, None if whole is None else characters(whole)) as advance:
            for part in bounded(zip(texts if whole is None else whole)):
                shard = [text for (text,) in part]
                parts.append(np.empty((len(shard), len(self.readout.classes))))
                for rows, batch in self.features.blocks(shard, advance):
                    parts[-1][rows] = self.readout.linear(self.features.pooled(batch))
                if self.ngrams:
                    parts[-1] += self.ngrams.scores(ngrams.present(shard, self.features.max_tokens))
        return np.concatenate(parts)
