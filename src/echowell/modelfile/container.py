"""The container: one safetensors file, which holds a tree of JSON values and arrays under a checksum."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from echowell.arrays import Array
from echowell.errors import EchowellError
from echowell.runtime.files import LONGEST_HEADER

FORMAT_VERSION = 4
# In the JSON, {ARRAY: name} stands for the array of that name, and {TRANSPOSED: name} for its transpose.
ARRAY, TRANSPOSED = "$array", "$transposed"
# A safetensors file opens with the size of its JSON header, in this many bytes.
SIZE_BYTES = 8
ENTRY_BYTES = 256  # More than the header's entry for an array takes.


def pack(tree: Any, version: int = FORMAT_VERSION) -> bytes:
    """The same tree always gives the same bytes."""
    arrays: dict[str, Array] = {}

    def set_aside(array: Array) -> dict[str, str]:
        name = str(len(arrays))
        # BLAS rounds differently in each order, so a Fortran array must come back as one to predict the same.
        is_fortran = np.isfortran(array)
        arrays[name] = np.asarray(array.T if is_fortran else array, order="C")
        return {TRANSPOSED if is_fortran else ARRAY: name}

    model = json.dumps(tree, default=set_aside)
    metadata = {"format": "echowell", "version": str(version), "model": model}
    if len(json.dumps(metadata)) + ENTRY_BYTES * (len(arrays) + 1) > LONGEST_HEADER:
        raise EchowellError(f"a model's notes, labels and ids may take {LONGEST_HEADER:,} bytes: use fewer")
    content = safetensors.numpy.save(arrays, metadata | {"checksum": _checksum(model, arrays)})
    # safetensors writes the metadata in a random order. Sorting it leaves the header's length as it was.
    header, end = _header(content)
    in_order = json.dumps(header, sort_keys=True, separators=(",", ":")).encode().ljust(end - SIZE_BYTES)
    return b"".join([content[:SIZE_BYTES], in_order, memoryview(content)[end:]])


def content_of(path: str | os.PathLike[str]) -> bytes:
    if not Path(path).exists():
        raise FileNotFoundError(f"there is no model file {path}: check the path, or train a model first")
    if Path(path).is_dir():
        raise EchowellError(f"cannot load {path}: it is a folder; give the name of a model file")
    return Path(path).read_bytes()


def unpack(content: bytes, path: str | os.PathLike[str]) -> tuple[int, Any]:
    """The format's version, and the tree. Raises `EchowellError`, naming `path`, unless it is intact."""
    try:
        arrays = safetensors.numpy.load(content)
        metadata = _header(content)[0].get("__metadata__") or {}
    except (SafetensorError, KeyError, ValueError):
        raise damaged(path, "it is cut short, or is not a model file") from None

    if metadata.get("format") != "echowell":
        raise EchowellError(f"{path} is not an echowell model: pass a file written by `save` or by a command")
    if (version := metadata.get("version")) not in [str(number + 1) for number in range(FORMAT_VERSION)]:
        newer = f"has format version {version}, and this echowell reads up to {FORMAT_VERSION}"
        raise EchowellError(f"{path} {newer}: upgrade echowell")
    model = metadata.get("model", "")
    if metadata.get("checksum") != _checksum(model, arrays):
        raise damaged(path, "its checksum does not match")

    def restore(node: dict[str, Any]) -> Any:
        if TRANSPOSED in node:
            return arrays[node[TRANSPOSED]].T
        return arrays[node[ARRAY]] if ARRAY in node else node

    return int(metadata["version"]), json.loads(model, object_hook=restore)


def damaged(path: str | os.PathLike[str], cause: str) -> EchowellError:
    return EchowellError(f"cannot load {path}: {cause}. Copy it again from its source, or train again")


def _header(content: bytes) -> tuple[dict[str, Any], int]:
    """The safetensors header, and where it ends."""
    end = SIZE_BYTES + int.from_bytes(content[:SIZE_BYTES], "little")
    return json.loads(content[SIZE_BYTES:end]), end


def _checksum(model: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(model.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()
