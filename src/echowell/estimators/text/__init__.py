"""Text classification: embedding, reservoir, pooling and readout, with n-grams beside them."""

from echowell.estimators.text.classifier import TextClassifier

__all__ = ["TextClassifier"]
