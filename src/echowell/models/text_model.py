"""A fitted text classifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from echowell.arrays import Floats
from echowell.embeddings import ngrams
from echowell.models.ngram_model import NgramModel
from echowell.models.outputs import Classes
from echowell.models.text_features import TextFeatures
from echowell.readout.linear import Linear


@dataclass(frozen=True)
class TextModel:
    """A text's scores are the sum of two heads'. Each head's share of the vote is worked into its weights."""

    features: TextFeatures
    linear: Linear
    ridge: float
    outputs: Classes
    ngrams: NgramModel | None = None
    ngram_share: float = 0.0
    """How much of the variation of the held-out scores came from the n-grams."""

    def scores(self, texts: Sequence[str], advance: Callable[[float], None] = lambda _: None) -> Floats:
        """(texts, classes). `advance` is told of the characters that have been read."""
        scores = np.empty((len(texts), len(self.outputs.labels)))
        for rows, tokens in self.features.blocks(texts, advance):
            scores[rows] = self.linear(self.features.pooled(tokens))
        if self.ngrams:
            scores += self.ngrams.scores(ngrams.present(texts, self.features.max_tokens))
        return scores
