"""Models to trees of JSON values and arrays, and back. Only the classes passed in are ever built.

An object becomes {"type": its class's name, "fields": {...}}. So the names of saved classes and of
their fields are part of the file format: renaming one needs a migration.
"""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from echowell.arrays import Array
from echowell.errors import EchowellError
from echowell.modelfile.field_types import check_fields

# What decoding a tree that makes no sense can raise.
FAULTS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return _node("mapping", items=[list(item) for item in value.items()])
    if isinstance(value, tuple | range):
        return _node("tuple", items=list(value))
    if issparse(value):
        matrix = csr_array(value)
        return _node(
            "sparse", data=matrix.data, indices=matrix.indices, indptr=matrix.indptr, shape=matrix.shape
        )
    if hasattr(value, "get_params"):
        settings = value.get_params(deep=False)
        return _node(
            _class_name(value),
            **settings,
            **{value._fitted_field: getattr(value, value._fitted_field, None)},
        )
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _node(_class_name(value), **fields)
    return _encode_other(value)


def _class_name(value: Any) -> str:
    kind = type(value)
    if not kind.__module__.startswith("echowell."):
        raise EchowellError(
            f"cannot save a {kind.__name__}: a model file holds only echowell's own classes. Use pickle"
        )
    return kind.__name__


def _encode_other(value: Any) -> Any:
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # It has been used up: the weights that it drew are saved.
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return (
            array
            if array.dtype.kind in "biuf"
            else _node("objects", items=array.tolist(), dtype=array.dtype.str)
        )
    raise EchowellError(f"cannot save {value!r}: settings and labels must be numbers, strings or arrays")


def _node(kind: str, /, **fields: Any) -> dict[str, Any]:
    return {"type": kind, "fields": {name: encode(value) for name, value in fields.items()}}


def decode(node: Any, classes: Mapping[str, Any]) -> Any:
    if isinstance(node, list):
        return [decode(item, classes) for item in node]
    if not isinstance(node, dict):
        return node
    fields = {name: decode(value, classes) for name, value in node["fields"].items()}
    match node["type"]:
        case "tuple":
            return tuple(fields["items"])
        case "mapping":
            return dict(fields["items"])
        case "objects":
            return np.array(fields["items"], fields["dtype"])
        case "sparse":
            return _sparse(**fields)
    kind = classes[node["type"]]
    if not hasattr(kind, "_fitted_field"):
        check_fields(kind, fields)
        return kind(**fields)
    fitted = fields.pop(kind._fitted_field)
    estimator = kind(**fields)
    if fitted is not None:
        setattr(estimator, kind._fitted_field, fitted)
    return estimator


def _sparse(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> csr_array:
    # SciPy's check trusts the starts of the rows when the last is 0, and its products check nothing.
    if {indices.dtype.kind, indptr.dtype.kind} != {"i"} or len(shape) != 2 or (np.diff(indptr) < 0).any():
        raise ValueError("a sparse matrix has invalid indices")
    matrix = csr_array((data, indices, indptr), shape)
    matrix.check_format(full_check=True)
    return matrix
