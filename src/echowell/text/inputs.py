"""From the texts and labels that users give, in any form, to checked batches."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import chain, count, repeat, zip_longest
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array, issparse

from echowell import checks
from echowell.arrays import Array
from echowell.core.evaluation import like_classes
from echowell.core.targets import check_label, is_column
from echowell.data.examples import Examples, Piece
from echowell.data.reader import is_path, is_rows, read
from echowell.data.schema import Schema
from echowell.errors import EchowellError
from echowell.runtime import cluster
from echowell.runtime.shards import OnDisk, Shards
from echowell.text.batch import TextBatch, bounded, hashes
from echowell.text.columns import row_of, rows_of

SETS = (set, frozenset, list, tuple, np.ndarray)
NUMBERS = (int, float, np.number, np.bool_)
MISSING = object()
SPELT_SET = re.compile(r"[\[({](?:'.*'|\d+(?:,? \d+)+),?[\])}]")
Rows = Iterator[tuple[Any, ...]]


def is_files(X: Any) -> bool:
    """Whether only the reader of tables takes it: paths, or a list of frames."""
    return is_path(X) or (isinstance(X, list | tuple) and bool(X) and hasattr(X[0], "columns"))


def texts_of(X: Any, schema: Schema | None = None) -> Iterator[str]:
    """The texts of a column, an iterator or a file; or the rows of a table. `schema` is a fitted model's."""
    schema = schema or Schema("")
    if is_files(X) or (schema.kind and is_rows(X) and _has_spare_columns(X, schema)):
        pieces = read(X, schema if schema.kind else "TextClassifier", labelled=False)
        return (text for piece in pieces for text in piece.inputs)
    X = checks.plain(X)
    if not is_column(X):
        raise checks.refuse("texts", X, "a list of strings (for one text, pass [text]; for a file, a Path)")
    if getattr(X, "ndim", 1) > 1:
        if X.ndim > 2 or issparse(X) or not X.shape[1]:
            raise EchowellError(f"texts must be one column, or a table with texts; got shape {X.shape}")
        if X.shape[1] > 1:
            return rows_of(X)
        X = np.asarray(X)[:, 0]
    return map(_checked_text, count(), X)


def _has_spare_columns(rows: Any, schema: Schema) -> bool:
    """A model that was fitted on a frame reads a frame's cells as they are, and needs no reader."""
    chooses = schema.name("label") or len(schema.names("text", "feature")) < 2
    return bool(chooses and (len(checks.column_names(rows)) != 1 or schema.names("unused")) and len(rows))


def indicator_width(y: Any) -> int | None:
    """How many labels there are, if `y` is a matrix of 0 and 1 with a column for each."""
    y = checks.plain(y)
    if isinstance(y, list) and y and all(isinstance(row, list | np.ndarray) for row in y):
        is_binary = all(isinstance(cell, NUMBERS) and cell in (0, 1) for row in y for cell in row)
        return len(y[0]) if is_binary and len(y[0]) > 1 and len(set(map(len, y))) == 1 else None
    is_matrix = getattr(y, "ndim", 1) == 2 and y.shape[1] > 1
    return int(y.shape[1]) if is_matrix else None


def _rows(X: Any, y: Any, sample_weight: Any, groups: Any, schema: Schema | None = None) -> Rows:
    """Each row's text, label, weight and group."""
    X, y, sample_weight, groups = map(checks.plain, (X, y, sample_weight, groups))
    if y is None and {"text", "label"} <= set(checks.column_names(X)):
        X, y = X["text"], X["label"]
    if y is not None:
        pairs = _beside(zip(texts_of(X, schema)), labels_of(y), "label")
    elif is_column(X) and not hasattr(X, "columns"):
        pairs = map(_checked_pair, count(), X)
    else:
        raise checks.refuse("labels", y, "given, unless X is a file, pairs, or a table of 'text' and 'label'")
    for name, column in ("sample_weight", sample_weight), ("groups", groups):
        if column is not None and not is_column(column):
            raise checks.refuse(name, column, "a list with one value for each row")
    unweighted = ((*row, 1.0) for row in pairs)
    rows = unweighted if sample_weight is None else _beside(pairs, sample_weight, "sample_weight")
    return ((*row, None) for row in rows) if groups is None else _beside(rows, map(str, groups), "group")


def _beside(rows: Iterator[Any], column: Iterable[Any], noun: str) -> Rows:
    """Each row with its value from one more column, which must be as long."""
    for at, pair in enumerate(zip_longest(rows, values := iter(column), fillvalue=MISSING)):
        if pair[0] is MISSING or pair[1] is MISSING:
            wanted, given = (at + (own is not MISSING) for own in pair)
            wanted, given = wanted + sum(1 for _ in rows), given + sum(1 for _ in values)
            raise EchowellError(f"there are {given} {noun}s for {wanted} rows: give one {noun} for each row")
        yield *cast(Any, pair[0]), pair[1]


def labels_of(y: Any) -> Iterator[Any]:
    y = checks.plain(y)
    if indicator_width(y):
        matrix = csr_array(y if issparse(y) else checks.finite("labels", y), copy=True)
        matrix.eliminate_zeros()
        if (matrix.data != 1).any():
            raise checks.refuse("labels", y, "one column, or a matrix of 0 and 1 with a column for each tag")
        return (frozenset(row.tolist()) for row in np.split(matrix.indices, matrix.indptr[1:])[:-1])
    if not is_column(y):
        raise checks.refuse("labels", y, "a list with one label for each row")
    return map(_checked_label, count(), np.asarray(y).ravel() if hasattr(y, "shape") else y)


def _checked_text(row: int, text: Any) -> str:
    if isinstance(text, Mapping):
        return row_of(text)
    if not isinstance(text, str):
        raise checks.refuse(f"texts[{row}]", text, 'a string (use "" for a missing text)')
    return text


def _checked_label(row: int, label: Any) -> Any:
    if not isinstance(label, SETS):
        return check_label(row, label)
    own = frozenset(check_label(row, each) for each in label)
    if len(own) < len(label) and own <= {0, 1}:
        expected = "a set of labels (for rows of 0 and 1, give np.array(list(y)))"
        raise checks.refuse(f"labels[{row}]", label, expected)
    return own


def _checked_pair(row: int, pair: Any) -> tuple[str, Any]:
    if isinstance(pair, dict) and {"text", "label"} <= pair.keys():
        pair = pair["text"], pair["label"]
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise checks.refuse(f"X[{row}]", pair, "a (text, label) pair, as no labels are given beside it")
    return _checked_text(row, pair[0]), _checked_label(row, pair[1])


def labelled_table(X: Any, y: Any, schema: Schema) -> Examples | None:
    """The examples, if `X` holds the labels too and is for the reader of tables."""
    if y is not None or cluster.is_collection(X):
        return None
    is_records = isinstance(X, list) and bool(X) and isinstance(X[0], Mapping)
    columns = set(X[0] if is_records else checks.column_names(X))
    is_plain = columns >= {"text", "label"} >= set(schema.names("text", "feature", "label"))
    return read(X, schema) if isinstance(X, str) or is_files(X) or (columns and not is_plain) else None


def open_batches(
    X: Any, y: Any, sample_weight: Any = None, groups: Any = None, schema: Schema | None = None
) -> Shards[TextBatch]:
    """Columns stay in memory. Iterators are read once, and set aside on disk."""
    if cluster.is_collection(X):
        return _on_cluster(X, y, sample_weight, groups)
    shards = map(_as_batch, bounded(_rows(X, y, sample_weight, groups, schema)))
    return Shards(shards) if isinstance(X, Sized) else OnDisk(shards)


def table_batches(pieces: Iterable[Piece], classes: Array | None, *columns: Any) -> Shards[TextBatch]:
    """A table's labels are read as the same kind as a fitted model's `classes`."""
    if any(column is not None for column in columns):
        raise EchowellError("sample_weight and groups go with texts and labels, not with a file")

    def rows(piece: Piece) -> Rows:
        labels = [frozenset(label) if isinstance(label, tuple) else label for label in piece.labels]
        labels = labels if classes is None else [like_classes(label, classes) for label in piece.labels]
        weights, groups = piece.weights or repeat(1.0), piece.groups or repeat(None)
        return zip(piece.inputs, labels, weights, groups, strict=False)

    return OnDisk(map(_as_batch, bounded(chain.from_iterable(map(rows, pieces)))))


def validation_batches(validation: Any, schema: Schema, classes: Array | None) -> Shards[TextBatch]:
    """From (texts, labels), or from anything that holds both."""
    is_pair = type(validation) in (tuple, list) and len(validation) == 2 and not is_path(validation[1])
    X, y = validation if is_pair else (validation, None)
    if examples := labelled_table(X, y, schema):
        return table_batches(examples, classes)
    return open_batches(X, y, schema=schema if schema.fields else None)


def _as_batch(rows: list[tuple[Any, ...]]) -> TextBatch:
    texts, labels, weights, groups = ([row[column] for row in rows] for column in range(4))
    checked = checks.finite("sample_weight", weights).astype(float)
    if checked.ndim != 1 or (checked < 0).any():
        raise checks.refuse("sample_weight", weights, "a number for each row, and none negative")
    return TextBatch(texts, labels, checked, hashes(groups) if groups and groups[0] is not None else None)


def _on_cluster(*columns: Any) -> Shards[TextBatch]:
    import dask

    size = columns[0].npartitions
    if not all(own is None or (cluster.is_collection(own) and own.npartitions == size) for own in columns):
        raise EchowellError(
            "beside Dask's texts, the labels, weights and groups must be Dask's too, in the same "
            "partitions: take them from one DataFrame"
        )
    partitions = [[None] * size if column is None else cluster.partitions_of(column) for column in columns]
    return cluster.persisted(map(dask.delayed(_partition), *partitions))


def _partition(*columns: Any) -> TextBatch:
    batch = _as_batch(list(_rows(*columns)))
    if spelt := [own for own in set(batch.labels) if isinstance(own, str) and SPELT_SET.fullmatch(own)]:
        raise EchowellError(
            f"Dask has turned a set of labels into the string {spelt[0]!r}: call "
            'dask.config.set({"dataframe.convert-string": False}) before making the DataFrame'
        )
    return batch
