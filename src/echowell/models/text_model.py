"""A fitted text classifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from echowell.arrays import NONE, Floats, Integers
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

    def scores(
        self, texts: Sequence[str], advance: Callable[[float], None] = lambda _: None, beside: Integers = NONE
    ) -> Floats:
        """(texts, classes), and then the features at the columns `beside`.

        `advance` is told of the characters that have been read.
        """
        classes = len(self.outputs.labels)
        scores = np.empty((len(texts), classes + len(beside)))
        for rows, tokens in self.features.blocks(texts, advance):
            table = self.features.pooled(tokens)
            scores[rows] = np.hstack([self.linear(table), table[:, beside]])
        if self.ngrams:
            scores[:, :classes] += self.ngrams.scores(ngrams.present(texts, self.features.max_tokens))
        return scores
