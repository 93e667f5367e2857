"""Fitted models to bytes, and back. docs/model-file.md specifies the format.

bytes  <-container->  a tree of JSON values and arrays  -migrations->  today's tree  <-codec->  objects
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from echowell.io.atomic import write_atomically
from echowell.modelfile import codec, container, migrations
from echowell.modelfile.schema import SavedCheckpoint, SavedEstimator

# What a tree that makes no sense can raise.
FAULTS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def to_bytes(saved: SavedEstimator | SavedCheckpoint) -> bytes:
    return container.pack(codec.encode(saved))


def from_bytes(content: bytes, name: str | os.PathLike[str]) -> Any:
    """The `SavedEstimator` or `SavedCheckpoint`. Raises `EchowellError`, naming `name`, for anything else."""
    version, tree = container.unpack(content, name)
    with refusing_faults(name):
        saved = codec.decode(migrations.upgraded(tree, version))
        if not isinstance(saved, SavedEstimator | SavedCheckpoint):
            raise TypeError("it holds no fitted estimator")
        return saved


def write(path: str | os.PathLike[str], saved: SavedEstimator | SavedCheckpoint) -> None:
    write_atomically(path, to_bytes(saved))


def read(path: str | os.PathLike[str]) -> Any:
    return from_bytes(container.content_of(path), path)


@contextmanager
def refusing_faults(name: str | os.PathLike[str]) -> Iterator[None]:
    """Report any fault in what a file holds as one error."""
    try:
        yield
    except FAULTS as error:
        raise container.damaged(name, f"it is inconsistent, or needs a newer echowell ({error})") from error
