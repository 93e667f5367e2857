"""Objects to trees of JSON values and arrays, and back. Only the classes of `parts` are ever built.

An object becomes {"part": its tag, and its fields}. So does a value that JSON lacks, such as a tuple.
"""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any, get_type_hints

import msgspec
import numpy as np
from scipy.sparse import csr_array, issparse

from echowell.arrays import Array, Booleans, Floats, Integers
from echowell.errors import EchowellError
from echowell.modelfile.parts import PARTS, fields_of, imported, tag_of
from echowell.modelfile.validation import validate

# Only settings hold a `Reservoir`. It is imported when one does, since it brings in scikit-learn.
RESERVOIR = "reservoir.reservoir", "Reservoir"
ARRAY_TYPES: dict[Any, tuple[type, ...]] = {
    Array: (np.generic,),
    Floats: (np.float32, np.float64),
    Integers: (np.integer,),
    Booleans: (np.bool_,),
}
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
