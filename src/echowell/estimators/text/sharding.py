"""From columns, iterators, files or Dask's collections to shards, each of which holds one `TextBatch`."""

import os
from collections.abc import Iterable, Iterator, Sized
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

from echowell import checks
from echowell.arrays import Array
from echowell.errors import EchowellError
from echowell.estimators.targets import meaning
from echowell.estimators.text.text_batch import TextBatch, bounded, hashes
from echowell.estimators.text.text_input import checked_rows
from echowell.io.texts import LabelledTexts, stream_labelled_texts
from echowell.runtime import cluster
from echowell.runtime.shards import InMemory, OnDisk, Shards


class Pieces(NamedTuple):
    """Stands for a file, as an argument of `fit`: what `stream_labelled_texts` gave with chosen columns."""

    pieces: Iterable[LabelledTexts]


def open_batches(
    X: Any, y: Any, sample_weight: Any = None, groups: Any = None, classes: Array | None = None
) -> Shards[TextBatch]:
    """Columns stay in memory. Files and iterators are read once, and set aside on disk.

    A file's labels are read as the same kind as a fitted model's `classes`.
    """
    if cluster.is_collection(X):
        return _on_cluster(X, y, sample_weight, groups)
    if y is None and (isinstance(X, Pieces) or _names_files(X)):
        if sample_weight is not None or groups is not None:
            raise EchowellError("sample_weight and groups go with texts and labels, not with a file")
        pieces = X.pieces if isinstance(X, Pieces) else stream_labelled_texts(_as_paths(X))
        return OnDisk(_shards(chain.from_iterable(_piece_rows(piece, classes) for piece in pieces)))
    shards = _shards(checked_rows(X, y, sample_weight, groups))
    return InMemory(shards) if isinstance(X, Sized) else OnDisk(shards)


def _names_files(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) or (
        isinstance(X, list) and bool(X) and isinstance(X[0], os.PathLike)
    )


def _as_paths(X: Any) -> Any:
    return list(map(os.fspath, X)) if isinstance(X, list) else os.fspath(X)


def _piece_rows(piece: LabelledTexts, classes: Array | None) -> Iterator[tuple[Any, ...]]:
    read = str if classes is None or isinstance(classes[0], str) else partial(_as_number, classes.dtype.kind)
    labels = (
        frozenset(map(read, label)) if isinstance(label, tuple) else read(label) for label in piece.labels
    )
    return zip(piece.texts, labels, piece.weights or repeat(1.0), piece.groups or repeat(None), strict=False)


def _as_number(kind: str, label: str) -> Any:
    value = meaning(str(label))
    if isinstance(value, str) or kind == "f" or not value.is_integer():
        return value
    return bool(value) if kind == "b" and value in (0, 1) else int(label) if label.isdigit() else int(value)


def _shards(rows: Iterable[tuple[Any, ...]]) -> Iterator[TextBatch]:
    is_empty = True
    for part in bounded(rows):
        is_empty = False
        yield _as_batch(part)
    if is_empty:
        yield _as_batch([])


def _as_batch(rows: list[tuple[Any, ...]]) -> TextBatch:
    texts, labels, weights, groups = ([row[column] for row in rows] for column in range(4))
    checked = checks.finite("sample_weight", weights).astype(float)
    if checked.ndim != 1 or (checked < 0).any():
        raise checks.refuse("sample_weight", weights, "a number for each row, and none negative")
    return TextBatch(texts, labels, checked, hashes(groups) if groups and groups[0] is not None else None)


def _on_cluster(*columns: Any) -> Shards[TextBatch]:
    import dask

    count = columns[0].npartitions
    for column in columns:
        if column is not None and not (cluster.is_collection(column) and column.npartitions == count):
            raise EchowellError(
                "beside Dask's texts, the labels, weights and groups must be Dask's too, in the same "
                "partitions: take them from one DataFrame"
            )
    partitions = [[None] * count if column is None else cluster.partitions_of(column) for column in columns]
    shards = cluster.OnCluster[TextBatch](
        [dask.delayed(_partition)(*parts) for parts in zip(*partitions, strict=True)]
    )
    return shards.persisted()


def _partition(X: Any, y: Any, sample_weight: Any, groups: Any) -> TextBatch:
    # As an iterator, so that the weights of one partition may all be zero.
    weights = None if sample_weight is None else iter(sample_weight)
    return _as_batch(list(checked_rows(X, y, weights, groups)))
