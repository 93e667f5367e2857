"""Objects to trees of JSON values and arrays, and back. Only the classes of `parts` are ever built.

An object becomes {"part": its tag, and its fields}. So does a value that JSON lacks, such as a tuple.
The node of a text model's embedding also says where its files are, or holds them in a bundle.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any, get_type_hints

import msgspec
import numpy as np
from scipy.sparse import csr_array, issparse

from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.errors import EchowellError
from echowell.modelfile.parts import PARTS, fields_of, imported, tag_of
from echowell.modelfile.validation import validate
from echowell.runtime.unpacking import unpacked

# Only settings hold a `Reservoir`. It is imported when one does, since it brings in scikit-learn.
RESERVOIR = "reservoir.reservoir", "Reservoir"
ARRAY_TYPES = {Array: np.generic, Floats: np.float32 | np.float64, Integers: np.integer, Booleans: np.bool_}
# The embeddings that are read from files. Each is a `text.embeddings.hub.Pretrained`.
PRETRAINED = ("onnx_encoder", "torch_encoder", "static_table", "word_vectors")
Node = dict[str, Any]
_field_types = cache(get_type_hints)


def encode(value: Any) -> Any:
    """The tree of a part or a setting. Raises `EchowellError` for what a file cannot hold."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if tag := tag_of(value):
        return _node(tag, **{name: getattr(value, name) for name in fields_of(tag)})
    if isinstance(value, Mapping):
        return _node("mapping", items=[list(item) for item in value.items()])
    if isinstance(value, tuple | range):
        return _node("tuple", items=list(value))
    if issparse(value):
        rows = csr_array(value)
        return _node("sparse", data=rows.data, indices=rows.indices, indptr=rows.indptr, shape=rows.shape)
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # It has been used up: the weights that it drew are saved.
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        is_numeric = array.dtype.kind in "biuf"
        return array if is_numeric else _node("objects", items=array.tolist(), dtype=array.dtype.str)
    if isinstance(value, reservoir := imported(*RESERVOIR)):
        settings = {name: getattr(value, name) for name in reservoir._get_param_names()}
        return _node("reservoir", settings=settings, network=getattr(value, "_network", None))
    if callable(value):
        raise EchowellError(f"cannot save the function {value!r}: a model file holds no code. Use pickle")
    raise EchowellError(f"cannot save {value!r}: settings and labels must be numbers, strings or arrays")


def decode(node: Any) -> Any:
    """The object of a tree. Each part's types and shapes are checked as it is built."""
    if isinstance(node, list):
        return [decode(item) for item in node]
    if not isinstance(node, dict):
        return node
    fields = {name: decode(value) for name, value in node.items() if name != "part"}
    match tag := node["part"]:
        case "tuple":
            return tuple(fields["items"])
        case "mapping":
            return dict(fields["items"])
        case "objects":
            return np.array(fields["items"], fields["dtype"])
        case "sparse":
            return _sparse(**fields)
        case "reservoir":
            return imported(*RESERVOIR)._with_network(**fields)
    if unknown := fields.keys() - fields_of(tag):
        raise ValueError(f"the part {tag} has no field {min(unknown)}")
    part = imported(*PARTS[tag])(**{name: _typed(value, tag, name) for name, value in fields.items()})
    validate(part)
    return part


def _node(tag: str, /, **fields: Any) -> dict[str, Any]:
    """A field that is a tuple is written as a list, since its annotation restores it."""
    plain = {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}
    return {"part": tag} | {name: encode(value) for name, value in plain.items()}


def _typed(value: Any, tag: str, field: str) -> Any:
    try:
        return msgspec.convert(value, _field_types(imported(*PARTS[tag]))[field], dec_hook=_checked_array)
    except msgspec.ValidationError as error:
        raise TypeError(f"{tag}.{field} is of the wrong type: {error}") from None


def _checked_array(hint: Any, value: Any) -> Any:
    """msgspec checks that it is an array, but not what it is an array of."""
    if hint in ARRAY_TYPES and not (value.ndim and issubclass(value.dtype.type, ARRAY_TYPES[hint])):
        raise TypeError(f"it has {value.ndim} axes of {value.dtype}")
    return value


def _sparse(data: Array, indices: Array, indptr: Array, shape: list[int]) -> csr_array:
    # SciPy's check trusts the starts of the rows when the last is 0, and its products check nothing.
    if {indices.dtype.kind, indptr.dtype.kind} != {"i"} or len(shape) != 2 or (np.diff(indptr) < 0).any():
        raise ValueError("a sparse matrix has invalid indices")
    matrix = csr_array((data, indices, indptr), tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def bundle_files(tree: Node, bundle: bool | None) -> None:
    """Put the embeddings' files into the tree. If `bundle` is None, only those that came from a bundle."""
    packed: dict[Any, Node] = {}
    for node, embedding in _embeddings(tree):
        if embedding in packed:  # The files are written once.
            node.update(packed[embedding])
        elif embedding.is_bundled if bundle is None else bundle:
            saved, files = embedding.bundled()
            packed[embedding] = encode(saved) | {"location": None}
            listed = [[name, np.frombuffer(content, np.uint8)] for name, content in sorted(files.items())]
            node.update(packed[embedding], files=listed)
        elif embedding.is_bundled:
            node["location"] = None


def locate_files(tree: Node, model_path: Path | None = None, chosen: Any = None) -> None:
    """Take any bundled files out of the tree, and point each embedding to where its files are.

    Raises `EchowellError` if a path is `chosen` that is not a copy of the embedding.
    """
    found: dict[Any, str | None] = {}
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


def _beside(embedding: Any, model_path: Path) -> Any:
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


def _embeddings(node: Any) -> Iterator[tuple[Node, Any]]:
    """Each embedding that is read from files, beside its node."""
    if isinstance(node, dict) and node.get("part") in PRETRAINED:
        yield node, decode({name: value for name, value in node.items() if name != "files"})
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            if isinstance(child, dict | list):
                yield from _embeddings(child)
