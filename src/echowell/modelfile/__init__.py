"""Fitted models to bytes, and back. docs/model-file.md specifies the format.

bytes  <-container->  a tree of JSON values and arrays  -migrations->  today's tree  <-codec->  objects
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from echowell.errors import EchowellError
from echowell.modelfile import bundling, codec, container, migrations
from echowell.modelfile.parts import Saved, SavedCheckpoint, SavedEstimator, SavedStream
from echowell.runtime.files import write_atomically

AnyPath = str | os.PathLike[str]
# What a tree that makes no sense can raise.
FAULTS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def to_bytes(saved: Saved, bundle: bool | None = None) -> bytes:
    """With `bundle`, the embedding's files are included. By default, only if they came from a bundle."""
    tree = codec.encode(saved)
    bundling.pack(tree, bundle)
    return container.pack(tree)


def from_bytes(content: bytes, name: AnyPath) -> Any:
    """What was `Saved`. Raises `EchowellError`, naming `name`, for anything else."""
    version, tree = container.unpack(content, name)
    with refusing_faults(name):
        tree = migrations.upgraded(tree, version)
        bundling.locate(tree, None, None)
        return _decoded(tree, version)


def write(path: AnyPath, saved: Saved, bundle: bool | None = None) -> None:
    write_atomically(path, to_bytes(saved, bundle), "stream" if isinstance(saved, SavedStream) else "model")


def are_alike(first: Any, second: Any) -> bool:
    """Whether two parts would be saved as the same bytes."""
    return container.pack(codec.encode(first)) == container.pack(codec.encode(second))


def read_estimator(path: AnyPath, embedding: AnyPath | None, *, to_predict: bool = False) -> SavedEstimator:
    if isinstance(saved := read(path, embedding, to_predict), SavedStream):
        raise EchowellError(f"{path} is the state of a stream: give the model's own file")
    return saved


def read(
    path: AnyPath, embedding: AnyPath | None = None, to_predict: bool = False
) -> SavedEstimator | SavedStream:
    """The estimator or stream in a file, with any embedding at `embedding`, in the file, or beside it.

    `to_predict` leaves out the statistics, and the settings, which may need scikit-learn.
    """
    version, tree = container.unpack(container.content_of(path), path)
    with refusing_faults(path):
        tree = migrations.upgraded(tree, version)
        if to_predict and tree["part"] == "estimator":
            tree |= {"settings": codec.encode({}), "statistics": None}
    with refusing_faults(path, passing=EchowellError):
        bundling.locate(tree, Path(path), embedding)
    with refusing_faults(path):
        saved = _decoded(tree, version)
    if isinstance(saved, SavedCheckpoint):
        raise EchowellError(f"{path} is the checkpoint of an unfinished fit: repeat that fit to finish it")
    return saved


def _decoded(tree: Any, version: int) -> Saved:
    saved = codec.decode(migrations.with_schema(tree, version))
    if not isinstance(saved, Saved):
        raise TypeError("it holds no fitted estimator")
    return saved


@contextmanager
def refusing_faults(name: AnyPath, passing: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Report any fault in what a file holds as one error. Errors of the type `passing` are left alone."""
    try:
        yield
    except passing:
        raise
    except FAULTS as error:
        raise container.damaged(name, f"it is inconsistent, or needs a newer echowell ({error})") from error
