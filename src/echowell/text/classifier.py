"""The public text classifier."""

import os
from dataclasses import dataclass, replace
from operator import add
from typing import Any, Self

import numpy as np

from echowell import checks
from echowell.arrays import Floats
from echowell.core.answers import top_labels
from echowell.core.classifier import Classifier
from echowell.core.estimator import learnt
from echowell.core.targets import as_labels
from echowell.data.reader import is_path
from echowell.errors import EchowellError
from echowell.readout.row_summary import KeptRows
from echowell.runtime import cluster
from echowell.text.batch import TextBatch
from echowell.text.estimator import TextEstimator
from echowell.text.fit import Start
from echowell.text.inputs import indicator_width, labelled_table, open_batches, table_batches
from echowell.text.label_names import checked_descriptions
from echowell.text.model import TextModel
from echowell.text.settings import TextSettings


@dataclass(eq=False, repr=False, kw_only=True)
class TextClassifier(TextEstimator, Classifier[TextModel]):
    """Classifies texts by a reservoir that reads their token vectors, and by their n-grams.

    Args:
        preset: What "auto" means. "fast" looks tokens up in a table, "default" runs MiniLM-L6, and
            "accurate" runs E5-base, which needs the extra `torch`. "multilingual" reads about 50
            languages. Each is downloaded once.
        embedding: "auto"; the Hugging Face id or folder of an encoder; "static:" and such an id, for its
            table of tokens alone; a GloVe, fastText or word2vec file; or "hash", which needs no download.
        layer: The encoder's layer to read, from 1. Those above it are not run. By default, the last
            and, if `direct`, two middle ones.
        precision: The encoder's: "float32"; "int8", which is faster and needs a quantised ONNX export;
            or "bfloat16", which needs the extra `torch` and is faster on a processor that has it.
        max_tokens: Read only so many tokens of each text. By default a text is read in full.
        reservoir: "auto", a `Reservoir`, a list of them for a deep stack, or "passthrough" to pool the
            token vectors themselves.
        pooling: How a text's states become its features, as in `Reservoir.run`. "auto" is "mean".
        bidirectional: Also read each text backwards, with the same weights.
        direct: Whether to pool the token vectors themselves beside the states, and to use the classes'
            means and names. "auto" does, unless `pooling` is set or `ngrams` is False.
        label_descriptions: A phrase for each label, to use in place of its name. False uses no names.
        ngrams: Whether to add a readout of n-grams, whose share is learnt on held-out rows. "auto" does.
        ridge: The penalty on the weights of the reservoir's readout. "auto" chooses it on held-out rows.
        class_weight: A weight for each label, or "balanced" to weigh every class alike.
        updatable: Keep the statistics that `partial_fit`, `forget` and `merge` go on from.
        device: "cpu", "cuda" or "cuda:N". It is not saved.
        random_state: The seed, for a reservoir that has none.

    Attributes:
        classes_: The labels, sorted.
        multilabel_: Whether a text may have any number of labels.
        threshold_: If so, the probability above which a label is given, chosen on held-out rows.
        report_, coverage_: Held-out scores by label, and by threshold of probability, as tables.
        ngram_share_: The n-grams' share of the scores, from 0 to 1.
        held_out_accuracy_: On the validation data, held-out groups or left-out rows, with their weights.
            None for a model that had only `label_descriptions`.
        n_samples_seen_: The rows that an updatable model has learnt from; otherwise None.
        embedding_, reservoir_, pooling_, ridge_: The settings that were used.
    """

    label_descriptions: dict[Any, str] | bool | None = None
    class_weight: dict[Any, float] | str | None = None
    updatable: bool = False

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
        like: "TextClassifier | None" = None,
    ) -> Self:
        """Learn from texts and their labels.

        Args:
            X: Texts, or a table of texts, categories and numbers. Without `y`: a file or a pattern such
                as "data/*.csv", (text, label) pairs, a `Data`, or a table with a column of labels.
                Files, iterators and Dask's collections need not fit in memory. With `label_descriptions`
                it may be empty, for a first model that is not calibrated.
            y: Strings, numbers or booleans. Sets of them, or a matrix of 0 and 1, mean multi-label.
            sample_weight: A weight for each row.
            validation_data: (texts, labels), or a file, on which to choose the ridge and the n-grams'
                share and to calibrate. It is not learnt from.
            groups: A value for each row. Rows that share one, such as the phrases of a sentence, are held
                out together.
            checkpoint: A file in which to keep the work so far, and from which the same call resumes.
            keep_checkpoint: Leave that file when the fit ends, to delete it yourself once the model is saved.
            like: A fitted classifier whose embedding and reservoir to use, so that the two can be merged.

        Returns the estimator. Raises `EchowellError` for a bad setting or row, naming it.
        """
        if not isinstance(like, TextClassifier | None):
            raise checks.refuse("like", like, "a fitted TextClassifier")
        settings, start = self._settings(), Start(matrix_width=indicator_width(y))
        if like is not None:
            start = start._replace(model=like._fitted, schema=like.schema_)
        columns = X, y, sample_weight, groups
        return self._fit(settings, start, columns, validation_data, checkpoint, keep_checkpoint)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        classes: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        keep_checkpoint: bool = False,
    ) -> Self:
        """Learn from more rows, which may bring new labels. The earlier rows are not needed.

        `classes`, which scikit-learn's learners require, is optional: it names labels that are yet to come.
        The other arguments are as in `fit`. Raises `EchowellError` unless updatable, or for a learnt file.
        """
        expected = () if classes is None else tuple(as_labels(classes, len(classes)))
        start = Start(matrix_width=indicator_width(y), expected_labels=expected, only_new=is_path(X))
        if self.__sklearn_is_fitted__() and self.held_out_accuracy_ is not None:  # It has learnt from rows.
            start = start._replace(model=self._model, kept=self._kept_rows("this model"), schema=self.schema_)
        settings = replace(self._settings(), updatable=True)
        return self._fit(settings, start, (X, y, sample_weight, None), None, checkpoint, keep_checkpoint)

    def forget(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take rows out of an updatable model, as if it had never learnt them.

        The arguments are as in `fit`: each text with the label and the weight that it was learnt with. A
        label whose last row is forgotten leaves `classes_`. Raises `EchowellError`, and changes nothing, if
        the model is not updatable, never learnt one of the rows, or stores a value that only they have.
        """
        kept = self._kept_rows("this model")
        start = Start(self._fitted, kept, indicator_width(y), forgets=True, schema=self.schema_)
        return self._fit(replace(self._settings(), updatable=True), start, (X, y, sample_weight, None))

    def predict(self, X: Any, *, max_novelty: float | None = None) -> Any:
        """The most likely label of each text. With multi-label, all whose probability is above `threshold_`.

        `X` may also be an iterator, the `Path` of a file, or a Dask collection, for a lazy result. A text
        whose `novelty` is above `max_novelty` gets None, or with multi-label no labels.
        """
        if cluster.is_collection(X):
            return self._on_dask("predict", X, max_novelty=max_novelty)
        return super().predict(X, max_novelty=max_novelty)

    def novelty(self, X: Any) -> Any:
        """For each text, from 0 to 1: the share of held-out training texts that are less strange.

        It is high for a text that belongs to no label. Above 0.95 are about 5% of those that belong to one.
        """
        return self._on_dask("novelty", X) if cluster.is_collection(X) else super().novelty(X)

    def predict_proba(self, X: Any) -> Any:
        """(texts, classes) probabilities, in the order of `classes_`, calibrated on held-out rows."""
        return self._on_dask("predict_proba", X) if cluster.is_collection(X) else super().predict_proba(X)

    def decision_function(self, X: Any) -> Any:
        """(texts, classes) raw scores. For one of two classes, the second's minus the first's."""
        if cluster.is_collection(X):
            return self._on_dask("decision_function", X)
        return super().decision_function(X)

    def predict_top(self, X: Any, k: int = 3, threshold: float = 0.0) -> Any:
        """Each text's `k` likeliest (label, probability) pairs that reach `threshold`: there may be none."""
        k, threshold = checks.whole("k", k), checks.number("threshold", threshold, most=1)
        if cluster.is_collection(X):
            return self._on_dask("predict_top", X, k=k, threshold=threshold)
        return top_labels(self.predict_proba(X), self.classes_.tolist(), k, threshold)

    def explain(self, text: Any, label: Any = None) -> list[tuple[str, float]]:
        """Each word or mark of the text, with its contribution to the score of `label`, or of the likeliest.

        They add up to its `decision_function`; of two classes, to its lead over the other. For a row of a
        table, each word has its column's name before it, as in "subject: refund", and the other cells follow.
        """
        text, labels = self._one_text(text), self.classes_.tolist()
        if label is not None and label not in labels:
            raise checks.refuse("label", label, "one of classes_")
        index = int(self._scores([text]).argmax()) if label is None else labels.index(label)
        return self._explain(text, self._classes.direction(index))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, on anything that `fit` takes. With multi-label, a text's whole set must be right."""
        if examples := labelled_table(X, y, self.schema_):
            batches = table_batches(examples, self.classes_, sample_weight)
        else:
            batches = open_batches(X, y, sample_weight, schema=self.schema_)
        right, total = batches.total(self._for_workers()._tally, add)
        if not total:
            raise EchowellError("there are no texts to score")
        return float(right / total)

    def describe(self) -> dict[str, Any]:
        accuracy = self.held_out_accuracy_
        return super().describe() | {
            "multilabel": self.multilabel_,
            **({"threshold": self.threshold_} if self.multilabel_ else {}),
            "updatable": self._statistics is not None,
            **({"calibrated": False} if accuracy is None else {"held_out_accuracy": accuracy}),
        }

    multilabel_ = learnt("outputs.multilabel")
    threshold_ = learnt("outputs.threshold")

    @property
    def n_samples_seen_(self) -> int | None:
        return self._statistics.summary.rows if self._fitted and self._statistics else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _settings(self) -> TextSettings:
        descriptions, settings = checked_descriptions(self.label_descriptions), super()._settings()
        if descriptions and not settings.direct:
            raise EchowellError("label_descriptions are read by the direct features: leave direct at 'auto'")
        settings = replace(settings, descriptions=descriptions, class_weight=self.class_weight)
        return replace(settings, updatable=checks.flag("updatable", self.updatable))

    def _fit_leaving_out(self, X: list[Any], y: list[Any]) -> Self:
        return self._fit(self._settings(), Start(whole=True), (X, y, None, None))

    def _tally(self, batch: TextBatch) -> Floats:
        right = self._correctness(self._scores(batch.texts), batch.labels)
        return np.array([batch.weights @ right, batch.weights.sum()])

    def _kept_rows(self, name: str) -> KeptRows:
        if not (self._fitted and isinstance(self._statistics, KeptRows)):
            raise EchowellError(
                f"{name} kept no statistics to learn further from: fit it with updatable=True (--updatable)"
            )
        return self._statistics
