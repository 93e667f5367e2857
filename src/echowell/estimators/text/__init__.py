"""Text classification: embedding, reservoir, pooling and readout, with n-grams beside them."""

from echowell.estimators.text.classifier import TextClassifier
from echowell.estimators.text.regressor import TextRegressor

__all__ = ["TextClassifier", "TextRegressor"]
