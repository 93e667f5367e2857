"""Where a saved model's embedding is: inside its file, where the user says, or beside the file.

These functions change a file's tree in place, so they serve any model that holds an embedding.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from echowell.errors import EchowellError
from echowell.modelfile import codec
from echowell.runtime.unpacking import unpacked

Node = dict[str, Any]
Pretrained = Any
"""An embedding that is read from files: `text.embeddings.hub.Pretrained`."""
TAGS = ("onnx_encoder", "torch_encoder", "static_table", "word_vectors")


def pack(tree: Node, bundle: bool | None) -> None:
    """Put the embeddings' files into the tree. If `bundle` is None, only those that came from a bundle."""
    packed: dict[Pretrained, Node] = {}
    for node, embedding in _embeddings(tree):
        if embedding in packed:  # The files are written once.
            node.update(packed[embedding])
        elif embedding.is_bundled if bundle is None else bundle:
            saved, files = embedding.bundled()
            packed[embedding] = codec.encode(saved) | {"location": None}
            listed = [[name, np.frombuffer(content, np.uint8)] for name, content in sorted(files.items())]
            node.update(packed[embedding], files=listed)
        elif embedding.is_bundled:
            node["location"] = None


def locate(tree: Node, model_path: Path | None = None, chosen: str | os.PathLike[str] | None = None) -> None:
    """Take any bundled files out of the tree, and point each embedding to where its files are.

    Raises `EchowellError` if a path is `chosen` that is not a copy of the embedding.
    """
    found: dict[Pretrained, str | None] = {}
    for node, embedding in _embeddings(tree):
        files = node.pop("files", None)
        if embedding in found:
            pass
        elif chosen is not None:
            found[embedding] = embedding.at(Path(chosen)).location
        elif files is not None:
            found[embedding] = unpacked({name: array.data for name, array in files})
        else:
            found[embedding] = (_beside(embedding, model_path) if model_path else embedding).location
        node["location"] = found[embedding]
    if chosen is not None and not found:
        raise EchowellError(f"{model_path} reads no embedding from files, so {chosen} is of no use: drop it")


def _beside(embedding: Pretrained, model_path: Path) -> Pretrained:
    """The embedding at a true copy near the model, if there is one.

    For /old/encoders/mini, that is `mini`, `encoders/mini` and so on, in the model's folder or the one above.
    """
    names = filter(None, [embedding.location, embedding.origin[0]])
    paths = [PureWindowsPath(name) for name in names]  # It splits the paths of every system.
    tails = [path.parts[start:] for path in paths for start in range(bool(path.anchor), len(path.parts))]
    for folder in model_path.resolve().parents[:2]:
        for candidate in (folder.joinpath(*tail) for tail in tails):
            if str(candidate) == embedding.source[0]:
                return embedding
            with suppress(EchowellError, OSError):
                return embedding.at(candidate)
    return embedding


def _embeddings(node: Any) -> Iterator[tuple[Node, Pretrained]]:
    """Each embedding that is read from files, beside its node."""
    if isinstance(node, dict) and node.get("part") in TAGS:
        yield node, codec.decode({name: value for name, value in node.items() if name != "files"})
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            if isinstance(child, dict | list):
                yield from _embeddings(child)
