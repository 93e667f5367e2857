"""The public text classifier."""

import os
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from operator import add
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import expit

from echowell import checks
from echowell.arrays import Array
from echowell.errors import EchowellError
from echowell.estimators.base import learnt
from echowell.estimators.classification import Classifier
from echowell.estimators.targets import as_labels, check_same_kind
from echowell.estimators.text.dask_predictions import map_texts
from echowell.estimators.text.explanations import explain
from echowell.estimators.text.sharding import open_examples
from echowell.estimators.text.text_batch import Rows, each
from echowell.estimators.text.text_features import check_settings
from echowell.estimators.text.text_input import indicator_width
from echowell.estimators.text.text_model import TextModel
from echowell.estimators.text.training import Job, train
from echowell.readout.calibration import probabilities
from echowell.runtime import cluster, devices


class TextClassifier(Classifier[TextModel]):
    """Classifies texts by a reservoir that reads their token vectors, and by their n-grams.

    Args:
        preset: What "auto" means. "fast" looks tokens up in a table, "default" runs MiniLM-L6, and
            "accurate" runs E5-base, which needs the extra `torch`. Each is downloaded once.
        embedding: "auto"; the Hugging Face id or folder of an encoder; "static:" and such an id, for its
            table of tokens alone; a GloVe, fastText or word2vec file; or "hash", which needs no download.
        layer: The encoder's layer to read, from 1. Those above it are not run. By default, the last.
        precision: The encoder's: "float32", or "bfloat16", which is faster on a processor that has it.
        max_tokens: Read only so many tokens of each text. By default a text is read in full.
        reservoir: "auto", a `Reservoir`, a list of them for a deep stack, or "passthrough" to pool the
            token vectors themselves.
        pooling: How a text's states become its features, as in `Reservoir.run`. "auto" is "mean".
        bidirectional: Also read each text backwards, with the same weights.
        ngrams: Whether to add a readout of n-grams, whose share is learnt on held-out rows. "auto" does.
        ridge: The penalty on the weights of the reservoir's readout. "auto" chooses it on held-out rows.
        class_weight: A weight for each label, or "balanced" to weigh every class alike.
        updatable: Keep the statistics that `partial_fit` and `merge` go on from.
        device: "cpu", "cuda" or "cuda:N". It is not saved.
        random_state: The seed, for a reservoir that has none.

    Attributes:
        classes_: The labels, sorted.
        multilabel_: Whether a text may have any number of labels.
        ngram_share_: The n-grams' share of the scores, from 0 to 1.
        held_out_accuracy_: On the validation data, held-out groups or left-out rows, with their weights.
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
        reservoir: Any = "auto",
        pooling: str | list[str] = "auto",
        bidirectional: bool = False,
        ngrams: bool | str = "auto",
        ridge: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        updatable: bool = False,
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
        self.ngrams = ngrams
        self.ridge = ridge
        self.class_weight = class_weight
        self.updatable = updatable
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
    ) -> Self:
        """Learn from texts and their labels.

        Args:
            X: Texts. Without `y`: a file or a pattern such as "data/*.csv", (text, label) pairs, or a
                table with the columns "text" and "label". Files, iterators and Dask's collections need
                not fit in memory.
            y: Strings, numbers or booleans. Sets of them, or a matrix of 0 and 1, mean multi-label.
            sample_weight: A weight for each row.
            validation_data: (texts, labels), or a file, on which to choose the ridge and the n-grams'
                share and to calibrate. It is not learnt from.
            groups: A value for each row. Rows that share one, such as the phrases of a sentence, are held
                out together.
            checkpoint: A file in which to keep the work so far, and from which the same call resumes.
        """
        self._start(X, y, sample_weight, groups, validation_data, checkpoint=checkpoint)
        if checkpoint is not None:
            Path(checkpoint).unlink(missing_ok=True)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, classes: Any = None) -> Self:
        """Learn from more rows, which may bring new labels. The earlier rows are not needed.

        `classes`, which scikit-learn's learners require, is optional: it names labels that are yet to come.
        """
        earlier = self._updatable_model() if self.__sklearn_is_fitted__() else None
        expected = () if classes is None else tuple(as_labels(classes, len(classes)))
        return self._start(X, y, sample_weight, updatable=True, earlier=earlier, expected_labels=expected)

    def predict(self, X: Any) -> Any:
        """The most likely label of each text. With multi-label, all that are likelier than not.

        `X` may also be an iterator, the `Path` of a file, or a Dask collection, for a lazy result.
        """
        if cluster.is_collection(X):
            return map_texts(self._for_workers().predict, X)
        scores, labelling = self._scores(X), self._fitted.labelling
        if labelling == "sets":
            return [set(self.classes_[row > 0].tolist()) for row in scores]
        return (scores > 0).astype(int) if labelling == "indicator" else self.classes_[scores.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Any:
        """(texts, classes), in the order of `classes_`, calibrated on held-out rows."""
        if cluster.is_collection(X):
            return map_texts(self._for_workers().predict_proba, X)
        scores, sharpness = self._scores(X), self._fitted.readout.sharpness
        return expit(sharpness * scores) if self.multilabel_ else probabilities(scores, sharpness)

    def decision_function(self, X: Any) -> Any:
        """(texts, classes) raw scores. For one of two classes, the second's minus the first's."""
        if cluster.is_collection(X):
            return map_texts(self._for_workers().decision_function, X)
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if self._is_binary else scores

    def predict_top(self, X: Any, k: int = 3, threshold: float = 0.0) -> Any:
        """Each text's `k` likeliest (label, probability) pairs that reach `threshold`. None means unsure."""
        k, threshold = checks.whole("k", k), checks.number("threshold", threshold, most=1)
        if cluster.is_collection(X):
            return map_texts(partial(self._for_workers().predict_top, k=k, threshold=threshold), X)
        labels = self.classes_.tolist()
        return [
            [
                (labels[column], float(row[column]))
                for column in np.argsort(-row, kind="stable")[:k]
                if row[column] >= threshold
            ]
            for row in self.predict_proba(X)
        ]

    def explain(self, text: str, label: Any = None) -> list[tuple[str, float]]:
        """Each word or mark of the text, with its contribution to the score of `label`, or of the likeliest.

        They add up to its `decision_function`; of two classes, to its lead over the other.
        """
        if not isinstance(text, str):
            raise checks.refuse("text", text, "one string")
        labels = self.classes_.tolist()
        if label is not None and label not in labels:
            raise checks.refuse("label", label, "one of classes_")
        direction = np.zeros(len(labels)) - self._is_binary
        direction[self._scores([text]).argmax() if label is None else labels.index(label)] = 1
        with devices.using(self.device):
            return explain(self._fitted, text, direction)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, on anything that `fit` takes. With multi-label, a text's whole set must be right."""
        examples = open_examples(X, y, sample_weight, classes=self.classes_)
        right, total = examples.total(self._for_workers()._tally, add)
        if not total:
            raise EchowellError("there are no texts to score")
        return float(right / total)

    embedding_ = learnt("features.embedding.name")
    reservoir_ = learnt("features.stack.as_setting")
    pooling_ = learnt("features.pooling")
    ngram_share_ = learnt("ngram_share")
    held_out_accuracy_ = learnt("readout.held_out_accuracy")

    @property
    def multilabel_(self) -> bool:
        return self._fitted.labelling != "single"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_label = True
        return tags

    def _start(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        validation: Any = None,
        **job: Any,
    ) -> Self:
        job.setdefault("updatable", checks.flag("updatable", self.updatable))
        with devices.using(self.device):
            if validation is not None:
                is_pair = type(validation) in (tuple, list) and len(validation) == 2
                validation = open_examples(*validation) if is_pair else open_examples(validation, None)
            earlier = job.get("earlier")
            if earlier is None and "like" not in job and (y is None or isinstance(X, Iterator)):
                check_settings(self)  # Now, since a stream may be long and cannot be read again.
            shards = open_examples(X, y, sample_weight, groups, earlier and earlier.readout.classes)
            self._model = train(Job(self, shards, indicator_width(y), validation=validation, **job))
        return self

    @property
    def _is_binary(self) -> bool:
        return len(self.classes_) == 2 and not self.multilabel_

    def _tally(self, rows: Rows) -> Array:
        check_same_kind([self.classes_[0], *(label for own in rows.labels[:1] for label in each(own))])
        scores, labels = self._scores(rows.texts), self.classes_.tolist()
        chosen = scores > 0 if self.multilabel_ else np.arange(len(labels)) == scores.argmax(axis=1)[:, None]
        right = [
            {labels[column] for column in np.flatnonzero(row)} == set(each(own))
            for row, own in zip(chosen, rows.labels, strict=True)
        ]
        return np.array([rows.weights @ right, rows.weights.sum()])

    def _updatable_model(self) -> TextModel:
        if self._fitted.summary is None:
            raise EchowellError(
                "this model kept no statistics to learn further from: fit with updatable=True (--updatable)"
            )
        return self._fitted

    def _for_workers(self) -> Self:
        """Without the statistics, which are most of an updatable model."""
        lean = copy(self)
        lean._model = (
            replace(self._fitted, summary=None, validation=None) if self._fitted.summary else self._fitted
        )
        return lean
