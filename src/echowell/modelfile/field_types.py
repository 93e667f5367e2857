"""Whether what a file holds for a dataclass's fields is of the types that they are annotated with."""

from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Any, Protocol, Union, get_args, get_origin, get_type_hints

import numpy as np

from echowell.arrays import Array, Booleans, Floats, Integers

ARRAY_TYPES: dict[Any, tuple[type, ...]] = {
    Array: (np.generic,),
    Floats: (np.float32, np.float64),
    Integers: (np.integer,),
    Booleans: (np.bool_,),
}
_hints = cache(get_type_hints)


def check_fields(kind: type, fields: Mapping[str, Any]) -> None:
    for name, hint in _hints(kind).items():
        if name in fields and not _is_of(fields[name], hint):
            raise TypeError(f"{kind.__name__}.{name} is of the wrong type")


def _is_of(value: Any, hint: Any) -> bool:
    if hint is Any:
        return True
    if hint in ARRAY_TYPES:
        return (
            isinstance(value, np.ndarray)
            and value.ndim > 0
            and issubclass(value.dtype.type, ARRAY_TYPES[hint])
        )
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_is_of(value, option) for option in arguments)
    if origin in (list, tuple):
        return isinstance(value, origin) and all(_is_of(item, arguments[0]) for item in value)
    if Protocol in hint.__bases__:
        return all(hasattr(value, name) for name in vars(hint) if not name.startswith("_"))
    if hint in (int, float):
        return type(value) in (int, hint)
    return isinstance(value, hint)
