"""The public text classifier, and the merging of classifiers that were fitted on separate shards."""

import os
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from operator import add, attrgetter
from pathlib import Path
from typing import Any, Self

import numpy as np

from echowell import checks
from echowell.arrays import Floats
from echowell.core.answers import top_labels
from echowell.core.classifier import Classifier
from echowell.core.estimator import learnt
from echowell.core.fingerprint import fingerprint
from echowell.core.settings import describe_reservoirs
from echowell.core.targets import as_labels
from echowell.data.reader import is_path
from echowell.errors import EchowellError
from echowell.modelfile.codec import encode
from echowell.readout.accumulators import SMALLEST_GRAM_RIDGE
from echowell.readout.row_summary import KeptRows
from echowell.runtime import cluster, devices
from echowell.text import inputs, ledger, ngram_fitting, solving
from echowell.text.batch import TextBatch
from echowell.text.embeddings.subwords import PREFIX
from echowell.text.estimator import TextEstimator
from echowell.text.model import TextModel
from echowell.text.settings import Start

# The same settings give the same weights to this, on any processor.
ROUNDING = 1e-4


@dataclass(eq=False, repr=False, kw_only=True)
class TextClassifier(TextEstimator, Classifier[TextModel]):
    """Classifies texts by a reservoir that reads their token vectors, and by their n-grams.

    Args:
        preset: What "auto" means. "fast" looks tokens up in a table, "default" runs MiniLM-L6, and
            "accurate" runs E5-base, which needs the extra `torch`. "multilingual" reads about 50
            languages. Each is downloaded once.
        embedding: "auto"; the Hugging Face id or folder of an encoder; "static:" and such an id, for its
            table of tokens alone; a GloVe, fastText or word2vec file; or "hash", which needs no download.
        layer: The encoder's layer to read, counted from 1. Higher layers are not run. By default the last
            layer is read, and with `direct` two middle layers too.
        precision: How the encoder computes: "float32"; "int8", which is faster and needs a quantised ONNX
            export; or "bfloat16", which needs the extra `torch` and is faster on a processor that has it.
        max_tokens: Cut each text to this many tokens. By default a text is read in full.
        reservoir: "auto", a `Reservoir`, a list of them for a deep stack, or "passthrough" to pool the
            token vectors themselves.
        pooling: How a text's states become its features, as in `Reservoir.run`. "auto" is "mean".
        bidirectional: Also read each text backwards, with the same weights.
        direct: Whether to add the token vectors' mean and maximum to the features, and to use the classes'
            means and names. "auto" is True, unless `pooling` is set or `ngrams` is False.
        label_descriptions: A phrase for each label, to use in place of its name. False uses no names.
        ngrams: Whether to add a readout of n-grams, weighted by its held-out score. "auto" is True.
        ridge: The penalty on the weights of the reservoir's readout. "auto" chooses it on held-out rows.
        class_weight: A weight for each label, or "balanced" to weigh every class alike.
        updatable: Keep the statistics that `partial_fit`, `forget` and `merge` need.
        device: "cpu", "cuda" or "cuda:N". It is not saved.
        random_state: The seed, for a reservoir that has none.

    Attributes:
        classes_: The labels, sorted.
        multilabel_: Whether a text may have any number of labels.
        threshold_: With multi-label, the probability above which a label is given. `fit` chooses it.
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

        `classes` may name labels that are yet to come. The other arguments are as in `fit`.
        Raises `EchowellError` if the model is not updatable, or has already learnt the file.
        """
        expected = () if classes is None else tuple(as_labels(classes, len(classes)))
        start = Start(updates=True, expected_labels=expected, only_new=is_path(X))
        if self.__sklearn_is_fitted__() and self.held_out_accuracy_ is not None:  # It has learnt from rows.
            start = start._replace(model=self._model, schema=self.schema_, kept=_kept_rows(self))
        return self._fit(start, (X, y, sample_weight, None), None, checkpoint, keep_checkpoint)

    def forget(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take rows out of an updatable model, as if it had never learnt them.

        The arguments are as in `fit`: each text with the label and the weight that it was learnt with. A
        label whose last row is forgotten leaves `classes_`. Raises `EchowellError`, and changes nothing, if
        the model is not updatable, never learnt one of the rows, or stores a value that only they have.
        """
        start = Start(self._fitted, self.schema_, _kept_rows(self), updates=True, forgets=True)
        return self._fit(start, (X, y, sample_weight, None))

    def predict(self, X: Any, *, max_novelty: float | None = None) -> Any:
        """The most likely label of each text. With multi-label, all whose probability is above `threshold_`.

        `X` may also be an iterator, the `Path` of a file, or a Dask collection, for a lazy result. A text
        whose `novelty` is above `max_novelty` gets None, or with multi-label no labels.
        """
        if cluster.is_collection(X):
            return self._on_dask("predict", X, max_novelty=max_novelty)
        return super().predict(X, max_novelty=max_novelty)

    def novelty(self, X: Any) -> Any:
        """How unusual each text is, from 0 to 1: the share of held-out training texts that are less unusual.

        It is high for a text that fits no label. About 5% of the texts that do fit one score above 0.95.
        """
        return self._on_dask("novelty", X) if cluster.is_collection(X) else super().novelty(X)

    def predict_proba(self, X: Any) -> Any:
        """(texts, classes) probabilities, in the order of `classes_`, calibrated on held-out rows."""
        return self._on_dask("predict_proba", X) if cluster.is_collection(X) else super().predict_proba(X)

    def decision_function(self, X: Any) -> Any:
        """(texts, classes) raw scores. With two classes, one number a text: the second minus the first."""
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

        The parts add up to the label's score, or with two classes to its lead over the other label. In a row
        of a table, each word follows its column's name, as in "subject: refund". The other cells come last.
        """
        text, labels = self._one_text(text), self.classes_.tolist()
        if label is not None and label not in labels:
            raise checks.refuse("label", label, "one of classes_")
        index = int(self._scores([text]).argmax()) if label is None else labels.index(label)
        return self._explain(text, self._classes.direction(index))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, on anything that `fit` takes. With multi-label, a text's whole set must be right."""
        if examples := inputs.labelled_table(X, y, self.schema_):
            batches = inputs.table_batches(examples, self.classes_, sample_weight)
        else:
            batches = inputs.open_batches(X, y, sample_weight, schema=self.schema_)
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

    def _fit_leaving_out(self, X: list[Any], y: list[Any]) -> Self:
        return self._fit(Start(whole=True), (X, y, None, None))

    def _tally(self, batch: TextBatch) -> Floats:
        right = self._correctness(self._scores(batch.texts), batch.labels)
        return np.array([batch.weights @ right, batch.weights.sum()])


def merge(models: Iterable[TextClassifier]) -> TextClassifier:
    """The classifier of all the rows that these updatable classifiers were fitted on. They are not changed.

    They must have the same settings and `random_state`, and may have seen different labels. A row that two
    of them saw counts twice. Given an iterator, only the first and one other are held at a time.
    Raises `EchowellError` for models that do not match, or that learnt mostly the same rows.
    """
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise checks.refuse("models", models, "a list of fitted TextClassifiers")
    if (first := next(models := iter(models), None)) is None:
        raise EchowellError("there are no models to merge")
    merged, classes, checksums = _kept_rows(first, "model 1"), first.classes_, first.schema_.checksums
    features, settings = first._fitted.features, first._settings()
    validated = set(classes.tolist() if merged.validation else ())
    for number, model in enumerate(models, 2):
        kept = _kept_rows(model, f"model {number}")
        if difference := _difference(_makeup(first), _makeup(model)):
            raise EchowellError(
                f"model {number} cannot be merged with model 1: they differ in {difference}. Fit every shard "
                "with the same settings and random_state, or with like= (`train --like`)"
            )
        rows = kept.summary.rows
        if set(checksums) & set(model.schema_.checksums) or ledger.are_learnt(merged, kept.ledger, rows):
            raise EchowellError(
                f"many rows of model {number} are already learnt by an earlier model, and would count twice: "
                "leave it out. To make rows count more, give them weights"
            )
        settings.require_memory(merged.summary.rows + rows, features.size, len(classes))
        checksums += model.schema_.checksums
        validated.update(model.classes_.tolist() if kept.validation else ())
        classes, merged = ledger.joined((classes, merged), (model.classes_, kept))

    result = copy(first)
    result._statistics = ledger.with_valid_validation(merged, len(validated))
    with devices.using(first.device):
        split = ledger.split_for_judging(result._statistics)
        ngrams = ngram_fitting.by_counts(split)
        result._model = solving.solve(features, classes, first._classes.labelling, settings, split, ngrams)
    result._schema = replace(first.schema_, checksums=checksums)
    return result


def _kept_rows(model: Any, name: str = "this model") -> KeptRows:
    if not isinstance(model, TextClassifier):
        raise EchowellError(f"only TextClassifiers can be merged; {name} is a {type(model).__name__}")
    if not (model._fitted and isinstance(model._statistics, KeptRows)):
        raise EchowellError(f"{name} kept no statistics: fit it with updatable=True (--updatable)")
    return model._statistics


def _makeup(model: TextClassifier) -> dict[str, Any]:
    """All that two models must share to be merged, under the names that a message gives it."""
    features, embedding = model._fitted.features, model._fitted.features.embedding
    # A file may lie elsewhere on another machine: its checksum says what it is.
    is_file = Path(embedding.name.removeprefix(PREFIX)).is_absolute()
    identity = "digest", "layer", "precision", "skips_final_norm", "prefix"
    weights = "recurrent.indices", "recurrent.data", "input_weights", "bias", "leak"
    return {
        "embedding": "a file" if is_file else embedding.name,
        **{f"the embedding's {name}": getattr(embedding, name, None) for name in identity},
        **{name: getattr(features, name) for name in ("pooling", "bidirectional", "max_tokens")},
        "ngrams": model._fitted.ngrams is not None,
        "direct": features.direct is not None,
        "the encoder's middle layers": getattr(embedding, "middle", ()),
        "the number of reservoirs": len(features.stack.layers),
        **describe_reservoirs(features.stack),
        "noise and activation": [(each.noise, each.network.activations) for each in features.stack.layers],
        **{f"the reservoir's {name}": attrgetter(name)(features.stack.network) for name in weights},
        "the columns": model.columns_,
        "the digest of the columns' values and scales": fingerprint(encode(features.columns))[:8],
        **{name: getattr(model, name) for name in ("label_descriptions", "ridge", "class_weight")},
        f"being fitted with a ridge below {SMALLEST_GRAM_RIDGE:g}": model._statistics.summary.tiny_ridge,
        "the form of the labels": model._classes.labelling,
    }


def _difference(first: dict[str, Any], second: dict[str, Any]) -> str | None:
    for name, own in first.items():
        if isinstance(other := second[name], np.ndarray):
            tolerance = ROUNDING * np.abs(own).max(initial=0)
            if own.shape != other.shape or not np.allclose(own, other, ROUNDING, tolerance):
                return name
        elif own != other:
            return f"{name} ({other} against {own})"
    return None
