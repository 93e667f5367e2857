"""The public text regressor."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from echowell.arrays import Floats
from echowell.core.estimator import learnt
from echowell.core.settings import ReservoirSetting
from echowell.errors import EchowellError
from echowell.runtime import cluster
from echowell.text.estimator import TextEstimator
from echowell.text.fit import Start
from echowell.text.inputs import indicator_width


class TextRegressor(RegressorMixin, TextEstimator):  # type: ignore[misc]
    """Gives each text a number, such as a rating. The settings are those of `TextClassifier`.

    Attributes:
        held_out_rmse_: The root mean squared error on the validation data, held-out groups or left-out rows.
        ngram_share_: The n-grams' share of the predictions, from 0 to 1.
        embedding_, reservoir_, pooling_, ridge_: The settings that were used.
    """

    def __init__(
        self,
        *,
        preset: str = "default",
        embedding: str = "auto",
        layer: int | None = None,
        precision: str = "float32",
        max_tokens: int | None = None,
        reservoir: ReservoirSetting = "auto",
        pooling: str | list[str] = "auto",
        bidirectional: bool = False,
        direct: bool | str = "auto",
        ngrams: bool | str = "auto",
        ridge: float | str = "auto",
        device: str = "cpu",
        random_state: Any = None,
    ) -> None:
        self.preset = preset
        self.embedding = embedding
        self.layer = layer
        self.precision = precision
        self.max_tokens = max_tokens
        self.reservoir = reservoir
        self.pooling = pooling
        self.bidirectional = bidirectional
        self.direct = direct
        self.ngrams = ngrams
        self.ridge = ridge
        self.device = device
        self.random_state = random_state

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
