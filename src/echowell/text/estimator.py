"""The settings and the methods of every text estimator, and the regressor, which adds little to them."""

import os
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin, is_regressor
from sklearn.utils import TransformerTags

from echowell import checks
from echowell.arrays import NONE, Floats, Integers
from echowell.core.estimator import Estimator, PublicReadout, learnt
from echowell.core.evaluation import Evaluated
from echowell.core.saving import kind_of
from echowell.core.settings import ReservoirSetting
from echowell.data.examples import Examples
from echowell.data.reader import is_path, is_rows, read
from echowell.data.schema import Field, Schema
from echowell.errors import EchowellError
from echowell.runtime import cluster, devices, limits, progress
from echowell.text import inputs
from echowell.text.batch import bounded
from echowell.text.columns import without_marks
from echowell.text.embeddings.hub import Pretrained
from echowell.text.features import characters
from echowell.text.fit import fit_texts
from echowell.text.model import TextModel, explain
from echowell.text.settings import Start, TextSettings
from echowell.text.summarising import Checkpoint


@dataclass(eq=False, repr=False, kw_only=True)
class TextEstimator(PublicReadout, Estimator[TextModel]):
    """`TextClassifier` explains the settings."""

    preset: str = "default"
    embedding: str = "auto"
    layer: int | None = None
    precision: str = "float32"
    max_tokens: int | None = None
    reservoir: ReservoirSetting = "auto"
    pooling: str | list[str] = "auto"
    bidirectional: bool = False
    direct: bool | str = "auto"
    ngrams: bool | str = "auto"
    ridge: float | str = "auto"
    device: str = "cpu"
    random_state: Any = None

    embedding_ = learnt("features.embedding.name")
    pooling_ = learnt("features.pooling")
    ngram_share_ = learnt("ngram_share")

    @property
    def columns_(self) -> dict[str, str] | None:
        """If it was fitted on a table, each column's name with "text", "category" or "number"."""
        columns = self._fitted.features.columns
        return {column.name: column.kind for column in columns.columns} if columns else None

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
        like: Self | None = None,
    ) -> Self:
        """Learn from texts and their labels, or for a regressor their scores.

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
            like: A fitted model whose embedding and reservoir to use. Classifiers can then be merged.

        Returns the estimator. Raises `EchowellError` for a bad setting or row, naming it.
        """
        if like is not None and not (isinstance(like, TextEstimator) and kind_of(like) == kind_of(self)):
            raise checks.refuse("like", like, f"a fitted {kind_of(self)}")
        start = Start() if like is None else Start(like._fitted, like.schema_)
        return self._fit(start, (X, y, sample_weight, groups), validation_data, checkpoint, keep_checkpoint)

    def transform(self, X: Any) -> Floats:
        """(texts, features): what `coef_` weighs. The n-grams, which have their own readout, are left out.

        Raises `EchowellError` for texts that `predict` would refuse, or a table too large for memory.
        """
        features, texts = self._fitted.features, list(inputs.texts_of(X, self.schema_))
        purpose = f"a table of {features.size:,} features for {len(texts):,} texts"
        limits.require_memory(4 * features.size * len(texts), purpose, "transform fewer at a time")
        with devices.using(self.device), _reading(texts) as advance:
            return features.table(texts, advance)

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> Floats:
        """`fit`, and then `transform` of the same texts."""
        if is_path(X):
            texts = read(X, kind_of(self), labelled=y is None).stored()
        else:
            texts = X if isinstance(X, Sized) else list(inputs.texts_of(X))
        return self.fit(texts, y, **options).transform(texts)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Names for the columns of `transform`, as scikit-learn's pipelines ask for them."""
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{index}" for index in range(self._fitted.features.size)], object)

    def describe(self) -> dict[str, Any]:
        model, facts = self._fitted, super().describe()
        embedding = model.features.embedding
        layer = getattr(embedding, "layer", None)
        return facts | {
            **(embedding.describe() if isinstance(embedding, Pretrained) else {}),
            **({} if layer is None else {"layer": layer}),
            **({"columns": self.columns_} if self.columns_ else {}),
            "direct": model.features.direct is not None,
            "ngrams": len(model.ngrams.buckets) if model.ngrams else 0,
            "ngram_share": self.ngram_share_,
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags

    def _readout(self) -> tuple[Floats, Floats, bool]:
        linear = self._fitted.linear
        return linear.weights, linear.intercept, is_regressor(self)

    def _settings(self) -> TextSettings:
        return TextSettings(self, Start())

    def _fit(
        self, start: Start, columns: Any, validation: Any = None, path: Any = None, keep: bool = False
    ) -> Self:
        """`columns` are the texts, labels, weights and groups. `path` and `keep` are of the checkpoint."""
        X, y, weights, groups = columns
        start = start._replace(matrix_width=inputs.indicator_width(y))
        settings = TextSettings(self, start)
        if settings.regression and (outputs := start.matrix_width):
            raise EchowellError(f"y has {outputs} scores for each text: fit a TextRegressor for each of them")
        checkpoint = None if path is None else Checkpoint(path, self, settings.updatable, start)
        classes, schema = self.classes_ if start.kept else None, start.schema or Schema(kind_of(self))
        with devices.using(self.device):
            if y is not None and (is_rows(X := checks.plain(X)) or hasattr(X, "iloc")):
                X = _learnt_columns(X, start)
            if examples := inputs.labelled_table(X, y, schema):
                schema = examples.schema
            elif inputs.is_files(X):
                X = read(X, schema, labelled=False)
                schema = X.schema
            elif start.model is None and len(checks.column_names(X)) < 2:
                schema = _named_columns(schema, X, y)
            if validation is not None:
                validation = inputs.validation_batches(validation, schema, classes)
            if start.model is None and (y is None or isinstance(X, Iterator)):
                # A stream may be long and cannot be read again, so find any bad setting first.
                _ = settings.planned_features, settings.embedding
            if examples:
                pieces = examples if start.forgets else examples.for_training(is_new=start.model is None)
                batches = inputs.table_batches(pieces, classes, weights, groups)
            else:
                batches = inputs.open_batches(X, y, weights, groups, start.schema)
            self._model, self._statistics = fit_texts(settings, start, batches, validation, checkpoint)
        self._schema = _schema_after(start, examples) or _named_columns(self._model.schema, X, y)
        if path is not None and not keep:
            Path(path).unlink(missing_ok=True)
        return self

    def _scores(self, X: Any, beside: Integers = NONE) -> Floats:
        """The texts of an iterator or a file are held only a shard at a time."""
        model, texts = self._fitted, inputs.texts_of(X, self.schema_)
        listed = list(texts) if isinstance(X, Sized) else None
        with devices.using(self.device), _reading(listed) as advance:
            shards = ([text for (text,) in part] for part in bounded(zip(listed or texts)))
            return np.concatenate([model.scores(shard, advance, beside) for shard in shards])

    def _one_text(self, text: Any) -> str:
        """A string, or for a model of a table one row: a dictionary, a Series or a frame."""
        if self.columns_ and not isinstance(text := checks.plain(text), str):
            row = text.where(text.notna(), None).to_dict() if getattr(text, "ndim", 0) == 1 else text
            rows = list(inputs.texts_of([row] if isinstance(row, Mapping) else row, self.schema_))
            text = rows[0] if len(rows) == 1 else text
        if not isinstance(text, str):
            raise checks.refuse("text", text, "one row of the table" if self.columns_ else "one string")
        return text

    def _explain(self, text: str, direction: Floats) -> list[tuple[str, float]]:
        with devices.using(self.device):
            return explain(self._fitted, text, direction)

    def _on_dask(self, method: str, texts: Any, **arguments: Any) -> Any:
        """A lazy Bag or Series of Dask's, with the method's result for each text."""
        if getattr(texts, "ndim", 0) == 2 and hasattr(texts, "columns") and not self.columns_:
            if (name := self.schema_.name("text") or "text") not in texts.columns:
                raise EchowellError(f"the DataFrame has no column {name!r}: select the column of texts")
            texts = texts[name]
        cluster.check_collection(texts)
        function = cluster.constant(partial(getattr(self._for_workers(), method), **arguments))
        options = {"meta": ("prediction", object)} if hasattr(texts, "ndim") else {}
        return texts.map_partitions(_for_partition, function, **options)

    def _for_workers(self) -> Self:
        """A copy without the statistics, which are most of an updatable model."""
        lean = copy(self)
        lean._model, lean._statistics = self._fitted, None
        return lean


class TextRegressor(RegressorMixin, TextEstimator, Evaluated):  # type: ignore[misc]
    """Gives each text a number, such as a rating. The settings are those of `TextClassifier`.

    Attributes:
        held_out_rmse_: The root mean squared error on the validation data, held-out groups or left-out rows.
        ngram_share_: The n-grams' share of the predictions, from 0 to 1.
        embedding_, reservoir_, pooling_, ridge_: The settings that were used.
    """

    def predict(self, X: Any) -> Any:
        """A number for each text. It may lie a little beyond the range of the training scores."""
        return self._on_dask("predict", X) if cluster.is_collection(X) else self._scores(X)[:, 0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R², as in scikit-learn. Without `y`, the scores are the table's own."""
        if examples := inputs.labelled_table(X, y, self.schema_):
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


def _reading(texts: list[str] | None) -> AbstractContextManager[Callable[[float], None]]:
    title = f"Reading {len(texts):,} texts" if texts else "Reading texts"
    return progress.stage(title, characters(texts) if texts else None)


def _learnt_columns(rows: Any, start: Start) -> Any:
    """Rows are known again by their cells, so those that the model does not read must not count."""
    frame = pd.DataFrame(list(rows), dtype=object).infer_objects() if isinstance(rows, list | tuple) else rows
    if not (isinstance(frame, pd.DataFrame) and frame.columns.is_unique):
        return rows
    if not start.model:
        return rows if (kept := without_marks(frame)) is frame else kept
    columns = start.model.features.columns
    names = [each.name for each in columns.columns] if columns else []
    return frame[names] if names and set(names) <= set(frame.columns) else rows


def _schema_after(start: Start, examples: Examples | None) -> Schema | None:
    """The schema of the rows that have been learnt, if a table or an earlier model gives one."""
    # Which pieces held a forgotten row is not known, so none of their checksums may stay.
    learnt = start.schema.checksums if start.schema and start.kept and not start.forgets else ()
    if not examples or start.forgets:
        return start.schema and replace(start.schema, checksums=learnt)
    found = replace(examples.schema, checksums=learnt + examples.schema.checksums)
    if not (start.kept and start.schema and (fields := start.schema.fields)):
        return found
    # More rows, under other names, do not change which columns the model looks for.
    roles, names = {each.role for each in fields}, {each.name for each in fields}
    fields += tuple(each for each in found.fields if each.role not in roles and each.name not in names)
    return replace(found, fields=fields, header=start.schema.header or found.header)


def _named_columns(schema: Schema, X: Any, y: Any) -> Schema:
    """With the names of the columns that the texts and labels came in, so that they are found later."""
    if isinstance(X, Examples):
        return X.schema.with_label(y)
    names = [getattr(X, "name", None)] if getattr(X, "ndim", 0) == 1 else list(checks.column_names(X))
    if schema.fields or not names or not all(isinstance(name, str) for name in names):
        return schema
    roles: dict[Any, Any] = {"text": "text", "label": "label"} if names[1:] else {names[0]: "text"}
    fields = (Field(name, roles.get(name, "unused"), "text") for name in map(str, names))
    return replace(schema, fields=tuple(fields)).with_label(y)


def _for_partition(texts: Any, function: Callable[[Any], Any]) -> Any:
    """A list of results for a part of a Bag, and a Series for a part of a Series or a frame."""
    with cluster.own_core():
        results = function(texts if getattr(texts, "ndim", 1) == 2 else list(texts))
    results = results.tolist() if hasattr(results, "tolist") else results
    return pd.Series(results, texts.index, object, "prediction") if hasattr(texts, "iloc") else results
