"""Fitted models to bytes, and back. docs/model-file.md specifies the format.

bytes  <-container->  a tree of JSON values and arrays  -migrations->  today's tree  <-codec->  objects
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from echowell import checks
from echowell.errors import EchowellError
from echowell.modelfile import codec, container, migrations
from echowell.modelfile.parts import Saved, SavedCheckpoint, SavedStream
from echowell.runtime.files import write_atomically

AnyPath = str | os.PathLike[str]
# What a tree that makes no sense can raise.
FAULTS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def to_bytes(saved: Saved, bundle: bool | None = None) -> bytes:
    """With `bundle`, the embedding's files are included. By default, only if they came from a bundle."""
    tree = codec.encode(saved)
    codec.bundle_files(tree, bundle)
    return container.pack(tree)


def from_bytes(content: bytes, name: AnyPath, *, with_settings: bool = True, **places: Any) -> Any:
    """What was `Saved`. Raises `EchowellError`, naming `name`, for anything else.

    An estimator's settings may hold a `Reservoir`, which needs scikit-learn, so they can be left out.
    The `places` at which to look for an embedding are those of `codec.locate_files`.
    """
    with refusing_faults(name, passing=EchowellError):
        version, tree = container.unpack(content, name)
        codec.locate_files(tree := migrations.upgraded(tree, version), **places)
    with refusing_faults(name):
        if not with_settings and tree["part"] == "estimator":
            tree["settings"] = codec.encode({})
        if not isinstance(saved := codec.decode(migrations.with_schema(tree, version)), Saved):
            raise TypeError("it holds no fitted estimator")
    return saved


def write(path: AnyPath, saved: Saved, bundle: bool | None = None) -> None:
    write_atomically(path, to_bytes(saved, bundle), "stream" if isinstance(saved, SavedStream) else "model")


def read(path: AnyPath, embedding: AnyPath | None = None, allow_stream: bool = True, **options: bool) -> Any:
    """The `SavedEstimator` or `SavedStream` in a file, whose embedding is at `embedding`, in it or nearby."""
    if not isinstance(embedding, str | os.PathLike | None):
        raise checks.refuse("embedding", embedding, "the path of a folder or of a file of vectors")
    saved = from_bytes(container.content_of(path), path, model_path=Path(path), chosen=embedding, **options)
    if isinstance(saved, SavedCheckpoint):
        raise EchowellError(f"{path} is the checkpoint of an unfinished fit: repeat that fit to finish it")
    if isinstance(saved, SavedStream) and not allow_stream:
        raise EchowellError(f"{path} is the state of a stream: give the model's own file")
    return saved


def are_alike(first: Any, second: Any) -> bool:
    """Whether two parts would be saved as the same bytes."""
    return container.pack(codec.encode(first)) == container.pack(codec.encode(second))


@contextmanager
def refusing_faults(name: AnyPath, passing: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Report any fault in what a file holds as one error. Errors of the type `passing` are left alone."""
    try:
        yield
    except passing:
        raise
    except FAULTS as error:
        raise container.damaged(name, f"it is inconsistent, or needs a newer echowell ({error})") from error
