"""A fitted text classifier or regressor."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import cast

import numpy as np

from echowell.arrays import NONE, Floats, Integers
from echowell.models.ngram_model import NgramModel
from echowell.models.outputs import Classes, Outputs
from echowell.models.text_features import TextFeatures
from echowell.readout.linear import Linear
from echowell.runtime import threads

FEW_TEXTS = 256


@dataclass(frozen=True)
class TextModel:
    """A text's scores are the sum of two readouts'. The heads' shares of the vote are in the weights."""

    features: TextFeatures
    linear: Linear
    ridge: float
    outputs: Outputs
    ngrams: NgramModel | None = None
    ngram_share: float = 0.0
    """How much of the variation of the held-out scores came from the n-grams."""

    @property
    def classes(self) -> Classes:
        """The outputs of a classifier."""
        return cast(Classes, self.outputs)

    def scores(
        self, texts: Sequence[str], advance: Callable[[float], None] = lambda _: None, beside: Integers = NONE
    ) -> Floats:
        """(texts, outputs), and then the features at the columns `beside`.

        `advance` is told of the characters that have been read.
        """
        classes = len(self.linear.intercept)
        scores = np.empty((len(texts), classes + len(beside)))
        # BLAS's threads spin for a while after a product, and would take the cores from the encoder.
        with threads.serial_blas() if len(texts) <= FEW_TEXTS else nullcontext():
            for rows, table in self.features.blocks(texts, advance):
                scores[rows] = np.hstack([self.linear(table), table[:, beside]])
        if self.ngrams:
            scores[:, :classes] += self.ngrams.scores(self.features.ngrams(texts))
        return scores
