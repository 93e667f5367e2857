"""Digests of data and settings, by which a checkpoint knows that it belongs to the same job.

Released checkpoints and journals hold these digests, so the digest of a given value must never change.
"""

import hashlib
import inspect
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
from scipy.sparse import issparse


def released_settings(estimator: Any) -> dict[str, Any]:
    """The settings that its results depend on, as a release that wrote a checkpoint would have listed them.

    So a setting that is named in the class's `_later_settings` is left out while it has its default.
    """
    settings: dict[str, Any] = estimator.get_params(deep=False)
    for name in getattr(estimator, "_later_settings", ()):
        if fingerprint(settings[name]) == fingerprint(
            inspect.signature(type(estimator)).parameters[name].default
        ):
            del settings[name]
    return settings | {"device": None} if "device" in settings else settings


def fingerprint(value: Any) -> str:
    """Of the contents alone: a pickle also depends on which parts happen to be the same object."""
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(b"%d:" % len(piece) + piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.generic):
        value = value.item()
    elif hasattr(value, "get_params"):
        value = [type(value).__name__, released_settings(value)]
    elif isinstance(value, np.random.Generator | np.random.RandomState):
        value = None  # The seed that it gave is taken from the checkpoint.
    elif issparse(value):
        value = [value.shape, *value.nonzero(), value.tocsr().data]
    elif isinstance(value, Mapping):
        value = sorted(value.items())
    elif isinstance(value, Set):
        value = sorted(map(fingerprint, value))
    elif hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            yield from (str(array.shape).encode(), array.astype(float).tobytes())
            return
        value = array.tolist()
    if isinstance(value, list | tuple):
        yield b"[%d" % len(value)
        for item in value:
            yield from _pieces(item)
    else:
        yield ascii(value).encode()
