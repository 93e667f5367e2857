"""The public text regressor."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from echowell.arrays import Floats
from echowell.core.estimator import learnt
from echowell.core.evaluation import Evaluated
from echowell.errors import EchowellError
from echowell.runtime import cluster
from echowell.text.estimator import TextEstimator
from echowell.text.fit import Start
from echowell.text.inputs import indicator_width, labelled_table


class TextRegressor(RegressorMixin, TextEstimator, Evaluated):  # type: ignore[misc]
    """Gives each text a number, such as a rating. The settings are those of `TextClassifier`.

    Attributes:
        held_out_rmse_: The root mean squared error on the validation data, held-out groups or left-out rows.
        ngram_share_: The n-grams' share of the predictions, from 0 to 1.
        embedding_, reservoir_, pooling_, ridge_: The settings that were used.
    """

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        validation_data: Any = None,
        groups: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        keep_checkpoint: bool = False,
    ) -> Self:
        """Learn from texts, or a table, and a number for each. The rest is as in `TextClassifier.fit`.

        Returns the estimator. Raises `EchowellError` for a bad setting or row, naming it.
        """
        if outputs := indicator_width(y):
            raise EchowellError(f"y has {outputs} scores for each text: fit a TextRegressor for each of them")
        settings, columns = replace(self._settings(), regression=True), (X, y, sample_weight, groups)
        return self._fit(settings, Start(), columns, validation_data, checkpoint, keep_checkpoint)

    def predict(self, X: Any) -> Any:
        """A number for each text. It may lie a little beyond the range of the training scores."""
        return self._on_dask("predict", X) if cluster.is_collection(X) else self._scores(X)[:, 0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R², as in scikit-learn. Without `y`, the scores are the table's own."""
        if examples := labelled_table(X, y, self.schema_):
            X, y = examples.joined(announce=False)
        return float(super().score(X, y, sample_weight))

    def explain(self, text: Any) -> list[tuple[str, float]]:
        """Each word or mark of the text, with its part of the prediction. The parts add up to it.

        For a row of a table, each word has its column's name before it, as in "title: late".
        """
        return self._explain(self._one_text(text), np.ones(1))

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"held_out_rmse": self.held_out_rmse_}

    held_out_rmse_ = learnt("outputs.held_out_rmse")

    def _readout(self) -> tuple[Floats, Floats, bool]:
        return *super()._readout()[:2], True
